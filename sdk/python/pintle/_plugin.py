"""A plugin with its config applied: the way of each of the host's calls to its handlers."""

import contextlib
from collections.abc import Mapping
from typing import Any

from . import _children, _config, _hooks, _host, _patch, _registry
from ._callback import Callback
from ._children import Children
from ._cluster import Cluster, warn
from ._description import Description
from ._errors import ApiError
from ._host import Target
from ._json import InvalidObject
from ._model import Event, Key, Object
from ._registry import Handler, Requeue, Settings, Watch
from ._runtime import confirm

#: A handler, and the object as its watch has it.
_Match = tuple[Handler, Object]
#: The object's latest known version, and the seconds until the next run.
_Step = tuple[Object, float | None]


class Plugin:
    def __init__(self, config: Any) -> None:
        """An exception refuses the load."""
        declared = _registry.current
        if declared.config_type is None and config != {}:
            raise ValueError("this plugin takes no config")
        self._config = declared.config_type and _config.parse(declared.config_type, config)

        # What startup handlers declare belongs to this load alone.
        settings = Settings()
        self.registry = _registry.current = declared.copy()
        try:
            for startup in declared.startups:
                startup(None, config=self._config, settings=settings)
        finally:
            _registry.current = declared
        self.description = Description(self.registry, settings)

    def accept(self, callback: str, event: Event) -> bool:
        predicate = self.description.callbacks[callback] if callback else self.registry.predicate
        if predicate is None:
            raise TypeError("the plugin has no @pintle.predicate")
        verdict = self._ask(predicate, event, event.object)
        # A forgotten `return` must not drop every event.
        if not isinstance(verdict, bool):
            raise TypeError(f"{predicate.name} returned {type(verdict).__name__}, not bool")
        return verdict

    def map(self, callback: Callback, event: Event) -> list[Key]:
        versions = [event.object] if event.old is None else [event.object, event.old]
        keys = [key for version in versions for key in self._ask(callback, event, version) or ()]
        if not all(isinstance(key, Key) for key in keys):
            raise TypeError(f"{callback.name} must give pintle.Key objects")
        return keys

    def admit(self, hook: int, new: Object | None, old: Object | None, details: Mapping[str, Any]) -> _hooks.Verdict:
        return _hooks.admit(self.registry.hooks[hook], self._config, new, old, details)

    def convert(self, hook: int, subject: Object) -> str:
        return _hooks.convert(self.registry.hooks[hook], self._config, subject)

    def reconcile(self, key: Key) -> float | None:
        """Returns the seconds until the next run, if a handler asked for one."""
        finalizers = _with_objects(self.registry.finalizers, key)
        reconcilers = _with_objects(self.registry.reconcilers, key)
        objects = [found for _, found in (*finalizers, *reconcilers)]
        if not objects:
            given = {"key": key, "name": key.name, "namespace": key.namespace, "cluster": Cluster(key.cluster)}
            delays = [_delay(it, it(None, config=self._config, **given)) for it in self.registry.key_handlers]
            self._clean_up(key)
            return _soonest(delays)
        try:
            self._let_go(key, objects[0], [handler for handler, _ in (*finalizers, *reconcilers)])
            return self._run_handlers(finalizers, reconcilers)
        except InvalidObject as error:
            # The failure is in the controller's status and log, even if Events are not granted.
            with contextlib.suppress(ApiError):
                warn(objects[0], reason=error.reason, message=str(error))
            raise
        finally:
            # A delete handler that fails must not keep an orphaning delete from releasing the children.
            if any(found.deleting for found in objects):
                self._clean_up(key)

    def _ask(self, callback: Callback, event: Event, subject: Object) -> Any:
        return callback(subject, config=self._config, event=event, old=event.old, new=event.object)

    def _clean_up(self, key: Key) -> None:
        if key.kind and (self.description.children or self.registry.finalizers):
            _host.get().clean_up(key)

    def _let_go(self, key: Key, subject: Object, selecting: list[Handler]) -> None:
        """Deals with an object that has left some handlers' selectors, but not all."""
        finalizers = {it.finalizer for it in self.registry.finalizers if it.watch.covers(key)}
        for name in sorted(finalizers - {it.finalizer for it in selecting}):
            if name in subject.finalizers and confirm():
                Cluster(key.cluster).remove_finalizer(subject, name)
        prunes = any(it.watch.prune_on_leave and it.watch.covers(key) for it in self.registry.reconcilers)
        if prunes and not any(it.children for it in selecting):
            self._clean_up(key)

    def _run_handlers(self, finalizers: list[_Match], reconcilers: list[_Match]) -> float | None:
        # An object has one set of children, which is whole when the last handler that adds to it returns.
        parents = [(handler, found) for handler, found in reconcilers if handler.makes_children]
        children = Children(parents[0][1]) if parents else None
        # The version that this run last wrote, which the cache does not have yet.
        written: Object | None = None
        delays = []
        for handler, found in (*finalizers, *reconcilers):
            subject = written or found
            if handler.finalizer:
                latest, delay = self._finalize(handler, subject)
            elif subject.deleting:
                break
            else:
                is_last = bool(parents) and handler is parents[-1][0]
                latest, delay = self._run(handler, subject, children, is_last)
            written = written if latest is subject else latest
            delays.append(delay)
        return _soonest(delays)

    def _finalize(self, handler: Handler, subject: Object) -> _Step:
        cluster, is_held = Cluster(subject.kind.cluster), handler.finalizer in subject.finalizers
        if not subject.deleting and not is_held:
            # A handler that cannot be called would never remove the finalizer.
            handler.callback.check(subject)
            return cluster.add_finalizer(subject, handler.finalizer) or subject, None
        if not subject.deleting or not is_held:
            return subject, None
        latest, delay = self._run(handler, subject)
        if delay is None:
            latest = cluster.remove_finalizer(latest, handler.finalizer) or latest
        return latest, delay

    def _run(self, handler: Handler, subject: Object, children: Children | None = None, is_last: bool = False) -> _Step:
        patch = _patch.Patch(subject)
        try:
            result = handler.callback(subject, config=self._config, patch=patch, children=children)
            delay = handler.interval if result is None else _delay(handler.callback, result)
            if children and is_last:
                _children.finish(children)
        finally:
            latest = _patch.send(patch)
        return latest, delay


def _with_objects(handlers: list[Handler], key: Key) -> list[_Match]:
    found = ((handler, read(handler.watch, key)) for handler in handlers)
    return [(handler, subject) for handler, subject in found if subject is not None]


def read(watch: Watch, key: Key) -> Object | None:
    """With the watch's own selectors, so that its informer answers."""
    if not watch.covers(key):
        return None
    return _host.get().get(Target(watch.kind_of(key), key.namespace, key.name), watch.view, False)


def _soonest(delays: list[float | None]) -> float | None:
    return min((delay for delay in delays if delay is not None), default=None)


def _delay(callback: Callback, result: Any) -> float | None:
    if result is None:
        return None
    if not isinstance(result, Requeue):
        raise TypeError(f"{callback.name} must return None or pintle.Requeue; results go into `patch.status`")
    return result.after
