"""The seam between the SDK and the outside: the contract's imports, as one protocol."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from ._errors import ApiError
from ._model import Ensured, Event, Key, Kind, Object, ServedKind

Verb = Literal["create", "update", "apply", "merge", "json", "strategic"]
Edit = Literal["set-status", "set-conditions", "add-finalizer", "remove-finalizer"]
#: One of the contract's option bags.
Options = dict[str, Any]
Pairs = list[tuple[str, str]]


@dataclass(frozen=True)
class Target:
    """What a request is about."""

    kind: Kind
    namespace: str
    name: str = ""
    subresource: str = ""

    @property
    def key(self) -> Key:
        kind = self.kind
        return Key(cluster=kind.cluster, group=kind.group, kind=kind.kind, namespace=self.namespace, name=self.name)


@dataclass(frozen=True)
class Subject:
    """The object whose status or finalizers are to change."""

    target: Target
    uid: str
    #: That part's JSON as the plugin read it, which may spare a request.
    known: str | None


@dataclass(frozen=True)
class Parent:
    """The owner of children. It has no UID if the key names no object."""

    key: Key
    version: str = ""
    uid: str = ""
    deleting: bool = False


@dataclass(frozen=True)
class Child:
    """One body, wanted under one name in one or more namespaces."""

    kind: Kind
    namespaces: list[str]
    name: str
    body: str
    copy: bool

    def places(self) -> Iterator[Key]:
        return (Target(self.kind, namespace, self.name).key for namespace in self.namespaces)


@dataclass(frozen=True)
class Entry:
    """What became of one child."""

    key: Key
    state: str
    object: Object | None = None
    error: ApiError | None = None


class Host(Protocol):
    """Each method may raise `ApiError`."""

    def get(self, target: Target, options: Options, live: bool) -> Object | None: ...
    def list_objects(self, target: Target, options: Options, live: bool) -> list[Object]: ...
    def write(self, verb: Verb, target: Target, body: str, options: Options) -> Object: ...
    def delete(self, target: Target, options: Options) -> None: ...
    def confirm(self) -> bool: ...
    def changes(self) -> list[Event] | None: ...
    def discard_changes(self) -> None: ...
    def sync_children(self, owner: Parent, wanted: list[Child], keep: list[Key], options: Options) -> list[Entry]: ...
    def clean_up(self, owner: Key) -> None: ...
    def edit(self, edit: Edit, subject: Subject, argument: str) -> Object | None: ...
    def ensure(self, target: Target, body: str, options: Options) -> Ensured: ...
    def record_event(self, regarding: Target, uid: str, warning: bool, reason: str, message: str) -> None: ...
    def kinds(self, cluster: str, group: str | None) -> list[ServedKind]: ...
    def stale_groups(self, cluster: str) -> list[str]: ...
    def controller_name(self) -> str: ...
    def secret(self, name: str) -> bytes: ...
    def now(self) -> float: ...
    def random_bytes(self, count: int) -> bytes: ...
    def enqueue(self, key: Key, delay: float) -> None: ...
    def add_to_counter(self, name: str, labels: Mapping[str, str], amount: float) -> None: ...
    def set_gauge(self, name: str, labels: Mapping[str, str], value: float) -> None: ...
    def send(
        self, method: str, url: str, headers: Pairs, body: bytes, options: Options
    ) -> tuple[int, Pairs, bytes]: ...


#: The real host in a component, and a fake in a test.
active: Host | None = None


def get() -> Host:
    if active is None:
        raise RuntimeError(
            "there is no host while the module is imported, or outside a component: "
            "move this into a handler, or in a test use pintle.testing.FakeCluster"
        )
    return active


def millis(seconds: float) -> int:
    """Rounds up, so that no delay becomes none, and keeps within the contract's 64 bits."""
    return math.ceil(min(max(seconds, 0), 1e15) * 1000)


def check_names(options: Mapping[str, object], declared: type) -> None:
    """Does for `**options` what Python does for named parameters."""
    for name in options.keys() - declared.__annotations__.keys():
        raise TypeError(f"there is no option {name!r} here; there are {', '.join(declared.__annotations__)}")


def selector(value: str | Mapping[str, str]) -> str:
    return value if isinstance(value, str) else ",".join(f"{name}={wanted}" for name, wanted in value.items())


def bag(options: Mapping[str, Any]) -> Options:
    """The contract's form of those options that it knows, and that are set."""
    return {
        _WIRE_NAMES[name]: selector(value) if name in ("labels", "fields") else value
        for name, value in options.items()
        if name in _WIRE_NAMES and value is not None
    }


_WIRE_NAMES = {
    "labels": "labelSelector",
    "fields": "fieldSelector",
    "metadata_only": "metadataOnly",
    "managed_fields": "managedFields",
    "unsubscribed": "unsubscribed",
    "uid": "uid",
    "resource_version": "resourceVersion",
    "force": "force",
    "propagation": "propagation",
    "grace_period": "gracePeriodSeconds",
    "reason": "reason",
    "dry_run": "dryRun",
    "exact": "exact",
    "adopt": "adopt",
    "replace_immutable": "replaceImmutable",
    "keep_all": "keepAll",
    "compare_only": "compareOnly",
    "follow_redirects": "followRedirects",
}
