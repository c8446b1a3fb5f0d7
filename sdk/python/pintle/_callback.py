"""Calls a plugin's function with the arguments that it names, and works out no others."""

import inspect
import logging
from collections.abc import Callable, Collection, Mapping
from typing import Any

from ._cluster import Cluster
from ._model import Object

#: The arguments that come from the object at hand.
OF_OBJECT: Mapping[str, Callable[[Object], Any]] = {
    "body": lambda it: it,
    "name": lambda it: it.name,
    "namespace": lambda it: it.namespace,
    "uid": lambda it: it.uid,
    "labels": lambda it: it.labels,
    "annotations": lambda it: it.annotations,
    "meta": lambda it: it.field("/metadata"),
    "spec": lambda it: it.field("/spec") or {},
    "status": lambda it: it.field("/status") or {},
    "key": lambda it: it.key,
    "cluster": lambda it: Cluster(it.kind.cluster),
}
#: Those that are loaded from its JSON, with their pointers.
_PARTS = {"body": "", "meta": "/metadata", "spec": "/spec", "status": "/status"}
_ADVICE = {"children": "only a reconcile handler may, and it must declare their kinds with `children=`"}


class Callback:
    def __init__(self, function: Callable[..., Any], offered: Collection[str]) -> None:
        self.function = function
        self.name = getattr(function, "__name__", "callback").strip("<>")
        if inspect.iscoroutinefunction(function):
            raise TypeError(f"{self.name} is async, but a plugin's calls block: make it a plain def")
        offered = [*offered, "config", "logger"]
        self._wanted = set[str]()
        for parameter in inspect.signature(function).parameters.values():
            if parameter.kind is parameter.VAR_KEYWORD:
                # By custom, `**_` is never looked at.
                self._wanted.update(() if parameter.name.startswith("_") else offered)
            elif parameter.name in offered and parameter.kind is not parameter.POSITIONAL_ONLY:
                self._wanted.add(parameter.name)
            elif parameter.default is parameter.empty:
                advice = _ADVICE.get(parameter.name) or f"here there are: {', '.join(offered)}"
                raise TypeError(f"{self.name} takes {parameter.name!r}, but {advice}")

    def takes(self, argument: str) -> bool:
        return argument in self._wanted

    def check(self, subject: Object) -> None:
        """Raises `InvalidObject` unless all that the function takes of this object can be loaded."""
        for name in self._wanted & _PARTS.keys():
            subject.field(_PARTS[name])

    def __call__(self, subject: Object | None, **given: Any) -> Any:
        if "logger" in self._wanted:
            given["logger"] = logging.getLogger(self.name)
        if subject is not None:
            given.update({name: OF_OBJECT[name](subject) for name in self._wanted - given.keys()})
        return self.function(**{name: given[name] for name in self._wanted})
