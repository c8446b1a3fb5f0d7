"""What a handler wants changed in its own object."""

import copy
from collections.abc import Mapping
from typing import Any

from . import _conditions
from ._cluster import Cluster
from ._errors import ApiError
from ._model import Condition, Object
from ._runtime import now


class Patch(dict[str, Any]):
    """A merge patch, in which None removes a field. It is sent when the handler ends, even by an exception.

    Only what differs from the object is sent, so a handler can state all that it wants on every run.
    """

    def __init__(self, target: Object) -> None:
        super().__init__()
        self._target = target
        self._conditions: dict[str, Condition] = {}

    @property
    def spec(self) -> dict[str, Any]:
        return _section(self, "spec")

    @property
    def status(self) -> dict[str, Any]:
        """It goes to the status subresource."""
        return _section(self, "status")

    @property
    def metadata(self) -> dict[str, Any]:
        return _section(self, "metadata")

    @property
    def labels(self) -> dict[str, str | None]:
        return _section(self.metadata, "labels")

    @property
    def annotations(self) -> dict[str, str | None]:
        return _section(self.metadata, "annotations")

    def set_condition(self, type: str, status: bool | None, reason: str, message: str = "") -> None:
        """Keeps the other conditions, and moves `lastTransitionTime` only when the status flips. None is Unknown."""
        self._conditions[type] = Condition(type, status, reason, message, self._target.generation)

    def clear(self) -> None:
        super().clear()
        self._conditions.clear()


def send(patch: Patch) -> Object:
    """Returns the object's latest known version."""
    target = patch._target
    if not (patch or patch._conditions):
        return target
    # `target.body` will not do: the handler may have changed it.
    current = {name: target.field(f"/{name}") for name in patch}
    changes = differences(patch, current)
    status = {"status": changes.pop("status")} if "status" in changes else {}
    cluster = Cluster(target.kind.cluster)
    try:
        if status:
            # One write, since a schema may require both the conditions and the rest.
            if patch._conditions:
                status["status"] = {**(status["status"] or {}), **_changed_conditions(patch)}
            # A list is replaced whole, so another's condition must not have come in since the read.
            version = target.resource_version if "conditions" in (status["status"] or {}) else ""
            target = cluster.patch(target, status, subresource="status", resource_version=version)
        elif patch._conditions:
            target = cluster.set_conditions(target, *patch._conditions.values()) or target
    except ApiError as error:
        if error.reason != "NotFound":
            raise
        raise ApiError("NotFound", f"{error}: it is gone, or its CRD has no status subresource", code=404) from None
    return cluster.patch(target, changes) if changes else target


def _changed_conditions(patch: Patch) -> dict[str, Any]:
    stored = patch._target.field("/status/conditions") or []
    wanted = [_conditions.as_json(it, None) for it in patch._conditions.values()]
    old = (patch["status"] or {}).get("conditions", stored) or []
    conditions = _conditions.updated(old, wanted, now().strftime("%Y-%m-%dT%H:%M:%SZ"))
    return {} if conditions == stored else {"conditions": conditions}


def _section(parent: dict[str, Any], name: str) -> dict[str, Any]:
    section: dict[str, Any] = parent.setdefault(name, {})
    return section


def merged(document: Any, patch: dict[str, Any]) -> dict[str, Any]:
    """RFC 7386."""
    result: dict[str, Any] = copy.deepcopy(document) if isinstance(document, dict) else {}
    for name, value in patch.items():
        if value is None:
            result.pop(name, None)
        else:
            result[name] = merged(result.get(name), value) if isinstance(value, dict) else value
    return result


def differences(patch: Mapping[str, Any], current: Mapping[str, Any]) -> dict[str, Any]:
    changes = {}
    for name, wanted in patch.items():
        found = current.get(name)
        if isinstance(wanted, Mapping):
            if nested := differences(wanted, found if isinstance(found, Mapping) else {}):
                changes[name] = nested
        elif wanted != found or isinstance(wanted, bool) != isinstance(found, bool):
            changes[name] = wanted
    return changes
