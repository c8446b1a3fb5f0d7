"""The host's `edits`, for `pintle.testing`."""

import json
from typing import Any

from . import _conditions
from ._errors import ApiError
from ._host import Edit, Host, Options, Subject, Target
from ._model import Ensured, Object
from ._patch import merged
from ._store import Document, Store

#: The host applies under a name of its own, so that it drops no field that a test applied.
_MANAGER = "host"
_SERVER_SET = ("uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "managedFields")


def edit(host: Host, edit: Edit, subject: Subject, argument: str, now: str) -> Object | None:
    target = subject.target
    found = host.get(target, {}, True)
    if found is None or subject.uid not in ("", found.uid):
        if edit == "add-finalizer":
            raise ApiError("NotFound", f"{target.kind.kind} {target.name!r} is gone", code=404)
        return None

    if edit.endswith("finalizer"):
        if (argument in found.finalizers) == (edit == "add-finalizer"):
            return None
        names = [it for it in found.finalizers if it != argument] + [argument] * (edit == "add-finalizer")
        return host.write("merge", target, json.dumps({"metadata": {"finalizers": names or None}}), {})

    old = found.field("/status") or {}
    if edit == "set-status":
        new = merged({"conditions": old["conditions"]} if "conditions" in old else {}, json.loads(argument))
    else:
        new = {**old, "conditions": _conditions.updated(old.get("conditions", []), json.loads(argument), now)}
    if new == old:
        return None
    patch = {"status": _overlaid(_excess(old, new), new)}
    return host.write("merge", Target(target.kind, target.namespace, target.name, "status"), json.dumps(patch), {})


def ensure(host: Host, store: Store, target: Target, body: Document, options: Options) -> Ensured:
    body, found = normalized(target, body), host.get(target, {}, True)
    differences = _differences(found and found.body, body)
    if options.get("compareOnly"):
        return Ensured(found, False, differences)
    if (found.uid if found else "") != options.get("uid", ""):
        raise ApiError("Conflict", f"{target.kind.kind} {target.name!r} is not the object that was meant", code=409)
    return Ensured(*converge(host, store, target, found, body, options), differences)


def normalized(target: Target, body: Document) -> Document:
    metadata = {**dict.fromkeys(_SERVER_SET), "namespace": target.namespace or None, "name": target.name}
    return merged(merged({}, body), {"status": None, "metadata": metadata})


def converge(
    host: Host, store: Store, target: Target, found: Object | None, body: Document, options: Options
) -> tuple[Object, bool]:
    """Gives the object as it is wanted, and whether that took a write."""

    def apply() -> Object:
        return host.write("apply", target, json.dumps(body), {"manager": _MANAGER})

    if found is None:
        return apply(), True
    try:
        is_stale = _differences(found.body, body) or _excess(store.applied.get((found.uid, "", _MANAGER), {}), body)
        latest = apply() if is_stale else found
        excess = _excess({**latest.body, "metadata": {}, "status": {}}, {"status": {}, **body})
        if options.get("exact") and excess:
            latest = host.write("merge", target, json.dumps(excess), {})
    except ApiError as error:
        if not (options.get("replaceImmutable") and error.reason == "Invalid" and host.confirm()):
            raise
        host.delete(target, {})
        latest = apply()
    return latest, latest is not found


def _differences(found: Any, wanted: Any, pointer: str = "") -> list[str]:
    """Where `wanted` is no subset of `found`."""
    if isinstance(wanted, dict) and isinstance(found, dict):
        parts = [(name.replace("~", "~0").replace("/", "~1"), found.get(name), it) for name, it in wanted.items()]
    elif isinstance(wanted, list) and isinstance(found, list) and len(found) == len(wanted):
        parts = [(str(index), found[index], it) for index, it in enumerate(wanted)]
    else:
        return [] if found == wanted else [pointer]
    return [path for step, old, new in parts for path in _differences(old, new, f"{pointer}/{step}")]


def _excess(found: Document, wanted: Document) -> Document:
    """A merge patch that removes what `found` has and `wanted` lacks."""
    patch: Document = dict.fromkeys(found.keys() - wanted.keys())
    for name in found.keys() & wanted.keys():
        if (
            isinstance(found[name], dict)
            and isinstance(wanted[name], dict)
            and (it := _excess(found[name], wanted[name]))
        ):
            patch[name] = it
    return patch


def _overlaid(removals: Document, values: Document) -> Document:
    """One merge patch that does both."""
    nested = {name: _overlaid(it, values[name]) for name, it in removals.items() if it is not None}
    return {**removals, **values, **nested}
