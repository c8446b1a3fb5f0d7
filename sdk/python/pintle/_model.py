"""The plain data of the contract. As in Kubernetes, an empty string means "none" or "the default"."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol

from . import _json


@dataclass(frozen=True)
class Kind:
    """A kind of object in one cluster. With no version, it is in the one that the server prefers."""

    group: str
    version: str
    kind: str
    cluster: str = ""

    @classmethod
    def of(cls, api_version: str, kind: str, cluster: str = "") -> "Kind":
        """From the two fields by which an object names its kind. `apps/` leaves the version open."""
        group, _, version = api_version.rpartition("/")
        return cls(group, version, kind, cluster)

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version


@dataclass(frozen=True, order=True, kw_only=True)
class Key:
    """One unit of work. It usually names an object, which need not exist.

    With no kind it names none, and can gather many events into one sync.
    """

    cluster: str = ""
    group: str = ""
    kind: str = ""
    namespace: str = ""
    name: str


@dataclass(frozen=True)
class Owner:
    api_version: str
    kind: str
    name: str
    uid: str
    controller: bool


class Handle(Protocol):
    """The contract's resource `object`."""

    def kind(self) -> Any: ...
    def name(self) -> str: ...
    def namespace(self) -> str: ...
    def uid(self) -> str: ...
    def generation(self) -> int: ...
    def resource_version(self) -> str: ...
    def label(self, key: str) -> str | None: ...
    def labels(self) -> list[tuple[str, str]]: ...
    def annotation(self, key: str) -> str | None: ...
    def annotations(self) -> list[tuple[str, str]]: ...
    def owners(self) -> list[Any]: ...
    def finalizers(self) -> list[str]: ...
    def deleting(self) -> bool: ...
    def field(self, pointer: str) -> str | None: ...
    def to_json(self) -> str: ...


class Object(Mapping[str, Any]):
    """One version of an object of any kind, good until the plugin returns to the host.

    It stays in the host, and each property copies only its answer. Reading it as a mapping, as in
    `secret["data"]`, copies and parses it whole, once.
    """

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    @property
    def kind(self) -> Kind:
        kind = self._handle.kind()
        return Kind(kind.group, kind.version, kind.kind, kind.cluster)

    @property
    def key(self) -> Key:
        kind = self.kind
        return Key(cluster=kind.cluster, group=kind.group, kind=kind.kind, namespace=self.namespace, name=self.name)

    @property
    def name(self) -> str:
        return self._handle.name()

    @property
    def namespace(self) -> str:
        return self._handle.namespace()

    @property
    def uid(self) -> str:
        return self._handle.uid()

    @property
    def generation(self) -> int:
        """Zero if the kind keeps none."""
        return self._handle.generation()

    @property
    def resource_version(self) -> str:
        return self._handle.resource_version()

    @property
    def labels(self) -> dict[str, str]:
        return dict(self._handle.labels())

    @property
    def annotations(self) -> dict[str, str]:
        return dict(self._handle.annotations())

    @property
    def owners(self) -> list[Owner]:
        return [Owner(it.api_version, it.kind, it.name, it.uid, it.controller) for it in self._handle.owners()]

    @property
    def finalizers(self) -> list[str]:
        return self._handle.finalizers()

    @property
    def deleting(self) -> bool:
        """Whether it has a deletion timestamp."""
        return self._handle.deleting()

    def label(self, key: str) -> str | None:
        return self._handle.label(key)

    def annotation(self, key: str) -> str | None:
        return self._handle.annotation(key)

    def field(self, pointer: str, default: Any = None) -> Any:
        """The value at a JSON pointer (RFC 6901), such as `/spec/replicas`."""
        text = self._handle.field(pointer)
        return default if text is None else _json.load(text, self, pointer)

    @cached_property
    def body(self) -> dict[str, Any]:
        """The whole object. Change it at will, and pass it to `Cluster.update`."""
        body: dict[str, Any] = _json.load(self._handle.to_json(), self)
        return body

    def __getitem__(self, name: str) -> Any:
        return self.body[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.body)

    def __len__(self) -> int:
        return len(self.body)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        # Never the content, which may be a Secret's.
        return f"<{self.kind.kind} {self.namespace}/{self.name}>"


@dataclass(frozen=True)
class Condition:
    """One of `status.conditions`. Its `lastTransitionTime` moves only when the status flips."""

    type: str
    #: None is Unknown.
    status: bool | None
    reason: str
    message: str = ""
    #: None: the generation of the object at hand.
    observed_generation: int | None = None


@dataclass(frozen=True)
class Ensured:
    """What `Cluster.ensure` found and did."""

    #: None only if it is absent, and was only compared.
    object: Object | None
    written: bool
    #: Where the object differed from the body, as JSON pointers.
    differences: list[str]


@dataclass(frozen=True)
class Event:
    """What a predicate judges. When the plugin lags, several updates of one object arrive as one.

    An object that enters or leaves a watch's selectors is created or deleted, as far as that watch
    can tell. `generic` is a periodic resync.
    """

    type: Literal["create", "update", "delete", "generic"]
    object: Object
    #: In an update, the version before.
    old: Object | None = None
    #: In a create: the object was there when the watch began, or this version of the plugin.
    initial_list: bool = False
    #: In a delete: the watch missed it, so the object may have changed before it went.
    final_state_unknown: bool = False


@dataclass(frozen=True, kw_only=True)
class ServedKind:
    """A kind that the API server offers."""

    group: str
    kind: str
    plural: str
    namespaced: bool = True
    #: In the server's order of preference.
    versions: tuple[str, ...] = ()
    verbs: tuple[str, ...] = ()
    #: None if no CRD defines it.
    crd_labels: Mapping[str, str] | None = None
    #: Its API is down, and this is the last good answer.
    stale: bool = False
    #: The manifest grants list and watch on it somewhere.
    granted: bool = False
    #: The server refuses one of this controller's informers on it.
    forbidden: bool = False
    #: This controller has informers on it, and all of them can answer.
    synced: bool = False
