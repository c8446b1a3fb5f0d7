"""A plugin with its config applied: the way of each of the host's calls to its handlers."""

from typing import Any

from . import _config, _host, _patch, _registry
from ._callback import Callback
from ._cluster import Cluster
from ._description import Description
from ._host import Target
from ._model import Event, Key, Object
from ._registry import Handler, Requeue, Settings, Watch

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

    def reconcile(self, key: Key) -> float | None:
        """Returns the seconds until the next run, if a handler asked for one."""
        registry = self.registry
        finalizers = _with_objects(registry.finalizers, key)
        reconcilers = _with_objects(registry.reconcilers, key)
        # The version that this run last wrote, which the cache does not have yet.
        written: Object | None = None
        delays = []
        for handler, found in [*finalizers, *reconcilers]:
            subject = written or found
            latest, delay = (self._finalize if handler.finalizer else self._reconcile)(handler, subject)
            written = written if latest is subject else latest
            delays.append(delay)
        if not finalizers and not reconcilers:
            given = {"key": key, "name": key.name, "namespace": key.namespace, "cluster": Cluster(key.cluster)}
            delays = [_delay(it, it(None, config=self._config, **given)) for it in registry.key_handlers]
        return min((delay for delay in delays if delay is not None), default=None)

    def _ask(self, callback: Callback, event: Event, subject: Object) -> Any:
        return callback(subject, config=self._config, event=event, old=event.old, new=event.object)

    def _reconcile(self, handler: Handler, subject: Object) -> _Step:
        return (subject, None) if subject.deleting else self._run(handler, subject)

    def _finalize(self, handler: Handler, subject: Object) -> _Step:
        is_held = handler.finalizer in subject.finalizers
        if not subject.deleting and not is_held:
            return _set_finalizers(subject, [*subject.finalizers, handler.finalizer]), None
        if not subject.deleting or not is_held:
            return subject, None
        latest, delay = self._run(handler, subject)
        if delay is None:
            latest = _set_finalizers(latest, [name for name in latest.finalizers if name != handler.finalizer])
        return latest, delay

    def _run(self, handler: Handler, subject: Object) -> _Step:
        patch = _patch.Patch(subject)
        try:
            result = handler.callback(subject, config=self._config, patch=patch)
        finally:
            latest = _patch.send(patch) if patch else subject
        return latest, handler.interval if result is None else _delay(handler.callback, result)


def _with_objects(handlers: list[Handler], key: Key) -> list[tuple[Handler, Object]]:
    found = ((handler, read(handler.watch, key)) for handler in handlers)
    return [(handler, subject) for handler, subject in found if subject is not None]


def read(watch: Watch, key: Key) -> Object | None:
    """With the watch's own selectors, so that its informer answers."""
    if not watch.covers(key):
        return None
    return _host.get().get(Target(watch.kind_of(key), key.namespace, key.name), watch.view, False)


def _set_finalizers(subject: Object, names: list[str]) -> Object:
    patch = {"metadata": {"finalizers": names}}
    return Cluster(subject.kind.cluster).patch(subject, patch, resource_version=subject.resource_version)


def _delay(callback: Callback, result: Any) -> float | None:
    if result is None:
        return None
    if not isinstance(result, Requeue):
        raise TypeError(f"{callback.name} must return None or pintle.Requeue; results go into `patch.status`")
    return result.after
