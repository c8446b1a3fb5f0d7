"""The real host, over the bindings that componentize-py generates. Only a component can import this."""

import json
import logging
from collections.abc import Callable, Mapping
from typing import ParamSpec, TypeVar

from componentize_py_types import Err
from wit_world.imports import api, cache, children, edits, http, objects, runtime

from ._errors import ApiError
from ._host import Child, Edit, Entry, Options, Pairs, Parent, Subject, Target, Verb, millis
from ._model import Ensured, Event, Key, Kind, Object, ServedKind

P = ParamSpec("P")
T = TypeVar("T")

_WRITES = {"create": api.create, "update": api.update, "apply": api.apply}
_PATCHES = {"merge": api.PatchType.MERGE, "json": api.PatchType.JSON_PATCH, "strategic": api.PatchType.STRATEGIC}
_EDITS = {
    "set-status": edits.set_status,
    "set-conditions": edits.set_conditions,
    "add-finalizer": edits.add_finalizer,
    "remove-finalizer": edits.remove_finalizer,
}


class RealHost:
    def get(self, target: Target, options: Options, live: bool) -> Object | None:
        if live:
            found = _call(api.get, _target(target), _bag(options))
        else:
            found = _call(cache.get, _kind(target.kind), text(target.namespace), text(target.name), _bag(options))
        return _object(found)

    def list_objects(self, target: Target, options: Options, live: bool) -> list[Object]:
        function = api.list_objects if live else cache.list_objects
        return [Object(it) for it in _call(function, _kind(target.kind), text(target.namespace), _bag(options))]

    def write(self, verb: Verb, target: Target, body: str, options: Options) -> Object:
        if verb in _PATCHES:
            return Object(_call(api.patch, _target(target), _PATCHES[verb], body, _bag(options)))
        return Object(_call(_WRITES[verb], _target(target), body, _bag(options)))

    def delete(self, target: Target, options: Options) -> None:
        _call(api.delete, _target(target), _bag(options))

    def confirm(self) -> bool:
        return bool(_call(cache.confirm))

    def changes(self) -> list[Event] | None:
        events = cache.changes()
        return None if events is None else [*map(lift_event, events)]

    def discard_changes(self) -> None:
        cache.discard_changes()

    def sync_children(self, owner: Parent, wanted: list[Child], keep: list[Key], options: Options) -> list[Entry]:
        parent = children.Owner(lower_key(owner.key), owner.version, owner.uid, owner.deleting)
        entries = _call(children.sync, parent, [*map(_child, wanted)], [*map(lower_key, keep)], _bag(options))
        return [
            Entry(lift_key(it.key), it.state, _object(it.object), None if it.error is None else _error(it.error))
            for it in entries
        ]

    def clean_up(self, owner: Key) -> None:
        _call(children.clean_up, lower_key(owner))

    def edit(self, edit: Edit, subject: Subject, argument: str) -> Object | None:
        lowered = edits.Subject(_target(subject.target), text(subject.uid), subject.known)
        return _object(_call(_EDITS[edit], lowered, text(argument)))

    def ensure(self, target: Target, body: str, options: Options) -> Ensured:
        ensured = _call(edits.ensure, _target(target), body, _bag(options))
        return Ensured(_object(ensured.object), ensured.written, list(ensured.differences))

    def record_event(self, regarding: Target, uid: str, warning: bool, reason: str, message: str) -> None:
        event_type = api.EventType.WARNING if warning else api.EventType.NORMAL
        _call(api.record_event, _target(regarding), text(uid), event_type, text(reason), text(message))

    def kinds(self, cluster: str, group: str | None) -> list[ServedKind]:
        return [_served(it) for it in _call(cache.kinds, text(cluster), group and text(group))]

    def stale_groups(self, cluster: str) -> list[str]:
        return list(_call(cache.stale_groups, text(cluster)))

    def controller_name(self) -> str:
        return str(runtime.controller_name())

    def secret(self, name: str) -> bytes:
        return bytes(_call(runtime.secret, text(name)))

    def now(self) -> float:
        return float(runtime.now() / 1e9)

    def random_bytes(self, count: int) -> bytes:
        return bytes(runtime.random_bytes(count))

    def enqueue(self, key: Key, delay: float) -> None:
        _call(runtime.enqueue, lower_key(key), millis(delay))

    def add_to_counter(self, name: str, labels: Mapping[str, str], amount: float) -> None:
        _call(runtime.add_to_counter, text(name), _pairs(labels), float(amount))

    def set_gauge(self, name: str, labels: Mapping[str, str], value: float) -> None:
        _call(runtime.set_gauge, text(name), _pairs(labels), float(value))

    def send(self, method: str, url: str, headers: Pairs, body: bytes, options: Options) -> tuple[int, Pairs, bytes]:
        request = http.Request(text(method), text(url), _pairs(dict(headers)), bytes(body))
        response = _call(http.send, request, _bag(options))
        return response.status, response.headers, response.body


class LogHandler(logging.Handler):
    """Sends records to the host's log, with their `extra` as fields."""

    _LEVELS = (
        (logging.ERROR, runtime.Level.ERROR),
        (logging.WARNING, runtime.Level.WARN),
        (logging.INFO, runtime.Level.INFO),
        (logging.DEBUG, runtime.Level.DEBUG),
    )
    _STANDARD = frozenset(vars(logging.makeLogRecord({}))) | {"message", "asctime"}

    def emit(self, record: logging.LogRecord) -> None:
        level = next((ours for least, ours in self._LEVELS if record.levelno >= least), runtime.Level.TRACE)
        extra = {name: value for name, value in vars(record).items() if name not in self._STANDARD}
        runtime.log(level, text(self.format(record)), _pairs(extra))


def text(value: object) -> str:
    """The bindings trap on anything but a string, and on a lone surrogate, which Python's may hold."""
    return str(value).encode(errors="replace").decode()


def lower_key(key: Key) -> objects.Key:
    return objects.Key(*map(text, (key.cluster, key.group, key.kind, key.namespace, key.name)))


def lift_key(key: objects.Key) -> Key:
    return Key(cluster=key.cluster, group=key.group, kind=key.kind, namespace=key.namespace, name=key.name)


def _call(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    try:
        return function(*args, **kwargs)
    except Err as failure:
        error: objects.Error = failure.value
    raise _error(error)


def _error(error: objects.Error) -> ApiError:
    wait = error.retry_after_ms()
    return ApiError(error.reason(), error.message(), code=error.code(), delay=None if wait is None else wait / 1000)


def _object(handle: objects.Object | None) -> Object | None:
    return None if handle is None else Object(handle)


def _bag(options: Options) -> str:
    return json.dumps(options) if options else ""


def _pairs(mapping: Mapping[str, object]) -> Pairs:
    return [(text(name), text(value)) for name, value in mapping.items()]


def _kind(kind: Kind) -> objects.KindRef:
    return objects.KindRef(*map(text, (kind.cluster, kind.group, kind.version, kind.kind)))


def _target(target: Target) -> api.Target:
    return api.Target(_kind(target.kind), *map(text, (target.namespace, target.name, target.subresource)))


def _child(child: Child) -> children.Child:
    options = _bag({"copy": True} if child.copy else {})
    return children.Child(_kind(child.kind), [*map(text, child.namespaces)], text(child.name), child.body, options)


def _served(kind: cache.ServedKind) -> ServedKind:
    labels = kind.crd_labels()
    return ServedKind(
        group=kind.group(),
        kind=kind.kind(),
        plural=kind.plural(),
        namespaced=kind.namespaced(),
        versions=tuple(kind.versions()),
        verbs=tuple(kind.verbs()),
        crd_labels=None if labels is None else dict(labels),
        stale=kind.stale(),
        granted=kind.granted(),
        forbidden=kind.forbidden(),
        synced=kind.synced(),
    )


def lift_event(event: objects.Event) -> Event:
    if isinstance(event, objects.Event_Update):
        return Event("update", Object(event.value.new), Object(event.value.old))
    if isinstance(event, objects.Event_Create):
        return Event("create", Object(event.value.object), initial_list=event.value.initial_list)
    if isinstance(event, objects.Event_Delete):
        return Event("delete", Object(event.value.object), final_state_unknown=event.value.final_state_unknown)
    return Event("generic", Object(event.value))
