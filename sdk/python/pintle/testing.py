"""Runs a plugin's logic under pytest, on a cluster and a clock in memory.

It models UIDs, versions, generations, preconditions, dry runs, finalizers, selectors, children, garbage
collection and the status subresource, which every kind has. An object is created with its status.

It does not model grants, subscriptions, back-off, `when=`, validation, defaults, foreground deletion,
version conversion, JSON and strategic patches, or conflicts between field managers. Test those on a
real API server.
"""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Self

from . import _fake_edits, _host, _plugin
from ._cluster import Cluster
from ._errors import ApiError
from ._fake_children import FakeChildren
from ._hooks import Verdict
from ._host import Child, Edit, Entry, Options, Pairs, Parent, Subject, Target, Verb
from ._model import Ensured, Event, Key, Object, ServedKind
from ._store import Store, Stored
from .http import Response

__all__ = ["FakeCluster", "RecordedEvent", "Request", "Verdict", "make_object"]

_MAX_ROUNDS = 50


def make_object(body: Mapping[str, Any]) -> Object:
    """What an `Event` carries, from a dictionary."""
    return Object(Stored(body))


@dataclass(frozen=True)
class Request:
    """An HTTP request that the plugin sent."""

    method: str
    url: str
    headers: Mapping[str, str]
    body: bytes


@dataclass(frozen=True)
class RecordedEvent:
    regarding: Key
    warning: bool
    reason: str
    message: str


class FakeCluster:
    """Stands in for the host and all of its clusters, inside a `with` block.

    It loads the handlers of the modules imported so far, with this config. An exception is a refused load.
    """

    def __init__(self, config: Mapping[str, Any] | None = None) -> None:
        #: For the test's own reads and writes.
        self.api = Cluster()
        #: The manifest's named secrets.
        self.secrets: dict[str, bytes] = {}
        #: Answers the plugin's requests.
        self.http: Callable[[Request], Response] | None = None
        #: What discovery finds.
        self.served_kinds: list[ServedKind] = []
        #: Sees each of the plugin's writes first, in the form of `take_writes`, and may raise `ApiError`.
        self.intercept: Callable[[str], None] | None = None
        #: What `pintle.confirm` answers. While it is False, no child is deleted.
        self.caches_are_current = True
        #: The Events that the plugin recorded.
        self.events: list[RecordedEvent] = []
        #: Its metrics, by names such as `copies` and `copies{kind=Secret}`.
        self.metrics: dict[str, float] = {}
        self.now = datetime(2030, 1, 1, tzinfo=UTC)
        #: What the last round of `settle` saw: the watched keys, and how many objects had been deleted.
        self._watched, self._removals = set[Key](), 0
        self._host = _FakeHost(self, Store(self._timestamp))
        with self:
            self._plugin = _plugin.Plugin(json.loads(json.dumps(config or {})))
        self._children = FakeChildren(self._host, self._host.store, self._plugin.registry, self._plugin.description)

    def __enter__(self) -> Self:
        self._previous, _host.active = _host.active, self._host
        return self

    def __exit__(self, *_: object) -> None:
        _host.active = self._previous

    def accept(self, event: Event) -> bool:
        """Asks the `@pintle.predicate`."""
        return self._plugin.accept("", event)

    def admit(
        self,
        new: Mapping[str, Any] | None,
        old: Mapping[str, Any] | None = None,
        *,
        userinfo: Mapping[str, Any] | None = None,
        dryrun: bool = False,
    ) -> Verdict:
        """Puts a create, an update or with no `new` a delete to the hooks that mutate, then to those that validate.

        It stores nothing, and raises what a hook raises, but for a refusal.
        """
        operation = "DELETE" if new is None else "CREATE" if old is None else "UPDATE"
        details, kind = (
            {"operation": operation, "userInfo": userinfo, "dryRun": dryrun},
            make_object(new or old or {}).kind,
        )
        verdict, hooks = Verdict(), list(enumerate(self._plugin.registry.hooks))
        roles = ["validate"] if new is None else ["mutate", "validate"]
        for index in [index for role in roles for index, hook in hooks if hook.takes(role, kind)]:
            objects = [None if it is None else make_object(it) for it in (verdict.changed or new, old)]
            own = self._plugin.admit(index, objects[0], objects[1], details)
            verdict = Verdict(own.refusal, verdict.warnings + own.warnings, own.changed or verdict.changed)
            if verdict.refusal:
                break
        return verdict

    def convert(self, body: Mapping[str, Any], to: str) -> dict[str, Any]:
        """Calls the converter from the object's version to another, such as `v2`."""
        subject = make_object(body)
        for index, hook in enumerate(self._plugin.registry.hooks):
            if hook.takes("convert", subject.kind) and hook.to == to:
                identity = {"apiVersion": f"{subject.kind.group}/{to}", "kind": subject.kind.kind}
                return {
                    "metadata": body.get("metadata", {}),
                    **json.loads(self._plugin.convert(index, subject)),
                    **identity,
                }
        raise AssertionError(f"no converter leads from {subject.kind.version} to {to}")

    def reconcile(self, key: Key) -> float | None:
        """Runs one key once. Returns the seconds until a requeue, and raises what a handler raises."""
        self._host.writer_is_plugin = True
        self._children.synced.clear()
        try:
            return self._plugin.reconcile(key)
        finally:
            self._host.writer_is_plugin = False

    def settle(self) -> None:
        """Reconciles every watched, gone, mapped, enqueued or owning key, whatever its delay, until nothing changes."""
        ran = set[Key]()
        for _ in range(_MAX_ROUNDS):
            version = self._host.store.version
            for key in sorted(self._due_keys()):
                ran.add(key)
                self.reconcile(key)
            if self._host.store.version == version and self._host.enqueued <= ran:
                return
        raise AssertionError(f"objects still change after {_MAX_ROUNDS} rounds")

    def take_writes(self) -> list[str]:
        """The plugin's writes since the last call, such as `apply Secret shop/token`."""
        writes, self._host.writes = self._host.writes, []
        return writes

    def advance(self, seconds: float) -> None:
        """Moves the clock of `pintle.now`."""
        self.now += timedelta(seconds=seconds)

    def _timestamp(self) -> str:
        return self.now.strftime("%Y-%m-%dT%H:%M:%SZ")

    def _due_keys(self) -> set[Key]:
        host, registry = self._host, self._plugin.registry
        watches = [handler.watch for handler in (*registry.reconcilers, *registry.finalizers)]
        watched = {key for key in host.store.objects if any(_plugin.read(watch, key) for watch in watches)}
        deleted = {key for key in host.store.removed[self._removals :] if any(it.covers(key) for it in watches)}
        # An object that has left the selectors runs once more.
        keys = host.enqueued | self._watched | watched | deleted | self._children.owners()
        host.enqueued, self._watched, self._removals = set(), watched, len(host.store.removed)
        for handler in registry.mappers:
            for found in filter(None, [_plugin.read(handler.watch, key) for key in host.store.objects]):
                keys.update(self._plugin.map(handler.callback, Event("generic", found)))
        return keys


@dataclass
class _FakeHost:
    cluster: FakeCluster
    store: Store
    writer_is_plugin: bool = False
    writes: list[str] = field(default_factory=list)
    enqueued: set[Key] = field(default_factory=set)

    def get(self, target: Target, options: Options, live: bool) -> Object | None:
        return next((found for found in self.store.select(target, options) if found.key == target.key), None)

    def list_objects(self, target: Target, options: Options, live: bool) -> list[Object]:
        return self.store.select(target, options)

    def write(self, verb: Verb, target: Target, body: str, options: Options) -> Object:
        self._note("patch" if verb == "merge" else verb, target)
        return self.store.write(verb, target, json.loads(body), options)

    def delete(self, target: Target, options: Options) -> None:
        self._note("delete", target)
        self.store.delete(target, options)

    def confirm(self) -> bool:
        return self.cluster.caches_are_current

    def changes(self) -> list[Event] | None:
        return None

    def discard_changes(self) -> None:
        pass

    def sync_children(self, owner: Parent, wanted: list[Child], keep: list[Key], options: Options) -> list[Entry]:
        return self.cluster._children.sync(owner, wanted, keep, options)

    def clean_up(self, owner: Key) -> None:
        self.cluster._children.clean_up(owner)

    def edit(self, edit: Edit, subject: Subject, argument: str) -> Object | None:
        return _fake_edits.edit(self, edit, subject, argument, self.cluster._timestamp())

    def ensure(self, target: Target, body: str, options: Options) -> Ensured:
        return _fake_edits.ensure(self, self.store, target, json.loads(body), options)

    def _note(self, verb: str, target: Target) -> None:
        if self.writer_is_plugin:
            path = "/".join(filter(None, (target.namespace, target.name, target.subresource)))
            request = f"{verb} {target.kind.kind} {path}"
            if self.cluster.intercept:
                self.cluster.intercept(request)
            self.writes.append(request)

    def record_event(self, regarding: Target, uid: str, warning: bool, reason: str, message: str) -> None:
        self.cluster.events.append(RecordedEvent(regarding.key, warning, reason, message))

    def kinds(self, cluster: str, group: str | None) -> list[ServedKind]:
        return [kind for kind in self.cluster.served_kinds if group in (None, kind.group)]

    def stale_groups(self, cluster: str) -> list[str]:
        return sorted({kind.group for kind in self.cluster.served_kinds if kind.stale})

    def controller_name(self) -> str:
        return "test"

    def secret(self, name: str) -> bytes:
        if name not in self.cluster.secrets:
            raise ApiError("NotGranted", f"FakeCluster.secrets has no {name!r}")
        return self.cluster.secrets[name]

    def now(self) -> float:
        return self.cluster.now.timestamp()

    def random_bytes(self, count: int) -> bytes:
        return os.urandom(count)

    def enqueue(self, key: Key, delay: float) -> None:
        self.enqueued.add(key)

    def add_to_counter(self, name: str, labels: Mapping[str, str], amount: float) -> None:
        self.set_gauge(name, labels, self.cluster.metrics.get(_series(name, labels), 0) + amount)

    def set_gauge(self, name: str, labels: Mapping[str, str], value: float) -> None:
        self.cluster.metrics[_series(name, labels)] = value

    def send(self, method: str, url: str, headers: Pairs, body: bytes, options: Options) -> tuple[int, Pairs, bytes]:
        if self.cluster.http is None:
            raise ApiError("NotGranted", "FakeCluster.http is not set")
        response = self.cluster.http(Request(method, url, dict(headers), body))
        return response.status, [(name.lower(), value) for name, value in response.headers.items()], response.body


def _series(name: str, labels: Mapping[str, str]) -> str:
    return f"{name}{{{_host.selector(dict(sorted(labels.items())))}}}" if labels else name
