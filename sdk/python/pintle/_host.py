"""The seam between the SDK and the outside: the contract's imports, as one protocol."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from ._model import Key, Kind, Object, ServedKind

Verb = Literal["create", "update", "apply", "merge", "json", "strategic"]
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


class Host(Protocol):
    """Each method may raise `ApiError`."""

    def get(self, target: Target, options: Options, live: bool) -> Object | None: ...
    def list_objects(self, target: Target, options: Options, live: bool) -> list[Object]: ...
    def write(self, verb: Verb, target: Target, body: str, options: Options) -> Object: ...
    def delete(self, target: Target, options: Options) -> None: ...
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
    "dry_run": "dryRun",
    "follow_redirects": "followRedirects",
}
