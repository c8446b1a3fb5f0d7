"""From a plugin's handlers to what `describe` returns, as wit/description.schema.json lays down."""

import math
from dataclasses import replace
from typing import Any

from ._callback import Callback
from ._model import Kind
from ._registry import LABELS_CHANGED, Builtin, Handler, Registry, Settings, Watch, as_rule, child_watch


class Description:
    def __init__(self, registry: Registry, settings: Settings) -> None:
        #: By the names under which the host calls back.
        self.callbacks: dict[str, Callback] = {}
        declared = [watch for handler in registry.reconcilers for watch in handler.children]
        declared += map(child_watch, settings.children)
        #: The kinds of children, each once.
        self.children = [watch for index, watch in enumerate(declared) if watch not in declared[:index]]
        self.document: dict[str, Any] = {
            "watches": self._watches(registry),
            "predicates": [
                self._predicate(as_rule(rule)) | {"kinds": [_pattern(Kind.of(*name)) for name in kinds]}
                for rule, kinds in settings.gates
            ],
            "finalizers": [handler.finalizer for handler in registry.finalizers],
            "grants": settings.needs,
        }
        if registry.hooks:
            self.document["hooks"] = [
                {"type": hook.role, "kind": _pattern(hook.kind), "callback": str(index)}
                | ({"to": hook.to} if hook.to else {})
                for index, hook in enumerate(registry.hooks)
            ]
        if settings.resync is not None:
            self.document["resyncSeconds"] = max(math.ceil(settings.resync), 1)

    def _watches(self, registry: Registry) -> list[dict[str, Any]]:
        watches = []
        for handler in registry.reconcilers:
            watch = handler.watch
            watches.append(self._watch(_beside_pruners(handler, registry), to="self"))
            for kind in handler.owns:
                owned = Watch(kind, watch.namespace)
                watches.append(self._watch(owned, to="owner", group=watch.kind.group, kind=watch.kind.kind))
        watches += [self._watch(watch, to="children") for watch in self.children]
        # A second watch of the same objects would let through what the first one's predicates stop.
        watched = [(it.watch.kind, it.watch.namespace, it.watch.view) for it in registry.reconcilers]
        for watch in (_beside_pruners(handler, registry) for handler in registry.finalizers):
            if (watch.kind, watch.namespace, watch.view) not in watched:
                # With selectors, it is there for the objects that enter and leave them.
                gated = replace(watch, predicates=[LABELS_CHANGED]) if watch.view else watch
                watches.append(self._watch(gated, to="self"))
        for handler in registry.mappers:
            watches.append(self._watch(handler.watch, to="map", callback=self._name(handler.callback)))
        return watches

    def _watch(self, watch: Watch, **route: str) -> dict[str, Any]:
        predicates = [self._predicate(rule) for rule in watch.predicates]
        entry = {"namespace": watch.namespace, **watch.view, "predicates": predicates, "route": route}
        if watch.prune_on_leave:
            entry["pruneOnLeave"] = True
        if not watch.is_wildcard:
            return {"kind": {"cluster": watch.kind.cluster, **_pattern(watch.kind)}, **entry}
        every: dict[str, Any] = {"cluster": watch.kind.cluster, "skip": [_pattern(kind) for kind in watch.skip]}
        if watch.allow is not None:
            every["allow"] = [_pattern(kind) for kind in watch.allow]
        if watch.crd_labels:
            every["crdLabels"] = watch.crd_labels
        return {"everyKind": every, **entry}

    def _predicate(self, rule: Builtin | Callback) -> dict[str, Any]:
        return {"builtin": rule.name} if isinstance(rule, Builtin) else {"callback": self._name(rule)}

    def _name(self, callback: Callback) -> str:
        """The function's own name, or NAME-2 and so on. It stands for a predicate in metrics."""
        name, count = callback.name, 1
        while name in self.callbacks:
            count += 1
            name = f"{callback.name}-{count}"
        self.callbacks[name] = callback
        return name


def _beside_pruners(handler: Handler, registry: Registry) -> Watch:
    """Its watch. The host prunes on leave only if all of a kind's watches that have selectors ask for it."""
    watch = handler.watch
    pruners = [it for it in registry.reconcilers if it.watch.prune_on_leave and it.watch.overlaps(watch)]
    if watch.prune_on_leave or not (watch.selectors and pruners):
        return watch
    if all(it.watch.selectors != watch.selectors for it in pruners):
        pruner = pruners[0].callback.name
        raise TypeError(f"{pruner} has prune_on_leave, so give {handler.callback.name} the same selectors, or none")
    return replace(watch, prune_on_leave=True)


def _pattern(kind: Kind) -> dict[str, str]:
    return {"group": kind.group, "version": kind.version, "kind": kind.kind}
