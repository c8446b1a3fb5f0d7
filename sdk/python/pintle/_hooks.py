"""A request's way to a plugin's webhooks."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ._callback import OF_OBJECT
from ._errors import AdmissionError
from ._json import InvalidObject
from ._model import Object
from ._patch import Patch, differences, merged
from ._registry import Hook

#: The arguments of a hook that validates. One that mutates has `patch` too.
OF_REQUEST = (*OF_OBJECT, "old", "new", "operation", "subresource", "userinfo", "dryrun", "warnings")
OF_CONVERSION = tuple(name for name in OF_OBJECT if name != "cluster")


@dataclass
class Verdict:
    """What hooks have made of a request."""

    #: None if it is admitted.
    refusal: AdmissionError | None = None
    warnings: list[str] = field(default_factory=list)
    #: The object, if it was changed.
    changed: dict[str, Any] | None = None


def admit(hook: Hook, config: Any, new: Object | None, old: Object | None, details: Mapping[str, Any]) -> Verdict:
    subject, verdict = old if new is None else new, Verdict()
    if subject is None or (hook.operations and details["operation"] not in hook.operations):
        return verdict
    patch = Patch(subject)
    given = {
        "operation": details["operation"],
        "subresource": details.get("subResource") or None,
        "userinfo": details.get("userInfo") or {},
        "dryrun": bool(details.get("dryRun")),
        # A subresource's object may lack these.
        "namespace": subject.namespace or details.get("namespace", ""),
        "name": subject.name or details.get("name", ""),
    }
    try:
        result = hook.callback(
            subject, config=config, old=old, new=new, warnings=verdict.warnings, patch=patch, **given
        )
        if result is not None:
            raise TypeError(f"{hook.callback.name} must return None; to refuse, raise pintle.AdmissionError")
        # `subject.body` will not do: the handler may have changed it.
        if patch and (changes := differences(patch, whole := subject.field(""))):
            verdict.changed = merged(whole, changes)
    except AdmissionError as refusal:
        verdict.refusal = refusal
    except InvalidObject as error:
        # Or it would pass unjudged where failures are ignored.
        verdict.refusal = AdmissionError(str(error), 400)
    return verdict


def convert(hook: Hook, config: Any, subject: Object) -> str:
    converted = hook.callback(subject, config=config)
    if not isinstance(converted, Mapping):
        raise TypeError(f"{hook.callback.name} must return the converted object")
    return json.dumps(dict(converted), allow_nan=False)
