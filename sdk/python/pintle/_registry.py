"""What a plugin's decorators have declared."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ._callback import OF_OBJECT, Callback
from ._children import ChildKind
from ._host import Options
from ._model import Key, Kind

F = TypeVar("F", bound=Callable[..., Any])

#: In place of an API version: every served kind, as far as it is granted.
EVERYTHING = "*"
#: The arguments of predicates and mappers.
OF_EVENT = (*OF_OBJECT, "event", "old", "new")


@dataclass(frozen=True)
class Builtin:
    """A predicate that runs in the host, and costs no call into the plugin."""

    name: str


#: It passes all events of a kind that keeps no generation.
GENERATION_CHANGED = Builtin("generation-changed")
RESOURCE_VERSION_CHANGED = Builtin("resource-version-changed")
LABELS_CHANGED = Builtin("labels-changed")
ANNOTATIONS_CHANGED = Builtin("annotations-changed")

Predicate = Builtin | Callable[..., bool]
#: An API version and a kind, such as `("apps/v1", "Deployment")`. As a pattern: `("*/", "*")`.
KindName = tuple[str, str]


@dataclass(frozen=True)
class Requeue:
    """Returned from a handler: run again after so many seconds, or sooner if something changes."""

    after: float


@dataclass
class Watch:
    kind: Kind
    namespace: str = ""
    #: Selectors and projection.
    view: Options = field(default_factory=dict)
    predicates: Sequence[Builtin | Callback] = ()
    #: These three narrow a watch of everything.
    allow: Sequence[Kind] | None = None
    skip: Sequence[Kind] = ()
    crd_labels: str = ""
    #: An object that leaves the selectors loses its children.
    prune_on_leave: bool = False

    @property
    def selectors(self) -> Options:
        return {name: it for name, it in self.view.items() if name.endswith("Selector") and it}

    @property
    def is_wildcard(self) -> bool:
        return self.kind.version == EVERYTHING

    def covers(self, key: Key) -> bool:
        """Whether a key may have come from this watch. Selectors are not looked at."""
        if not key.kind or key.cluster != self.kind.cluster or self.namespace not in ("", key.namespace):
            return False
        if not self.is_wildcard:
            return _matches(self.kind, key)
        skipped = any(_matches(pattern, key) for pattern in self.skip if not pattern.version)
        return not skipped and (self.allow is None or any(_matches(pattern, key) for pattern in self.allow))

    def overlaps(self, other: "Watch") -> bool:
        """Whether both may cover one key."""
        ours, theirs = self.kind, other.kind
        same_kind = self.is_wildcard or other.is_wildcard or (ours.group, ours.kind) == (theirs.group, theirs.kind)
        same_namespace = not (self.namespace and other.namespace) or self.namespace == other.namespace
        return ours.cluster == theirs.cluster and same_kind and same_namespace

    def kind_of(self, key: Key) -> Kind:
        """The kind of a key that it covers, in the version that is watched."""
        patterns = (self.allow or ()) if self.is_wildcard else [self.kind]
        version = next((pattern.version for pattern in patterns if _matches(pattern, key)), "")
        return Kind(key.group, version, key.kind, key.cluster)


def _matches(pattern: Kind, key: Key | Kind) -> bool:
    return pattern.group in ("*", key.group) and pattern.kind in ("*", key.kind)


@dataclass
class Handler:
    watch: Watch
    callback: Callback
    owns: Sequence[Kind] = ()
    interval: float | None = None
    finalizer: str = ""
    children: Sequence[Watch] = ()

    @property
    def makes_children(self) -> bool:
        return self.callback.takes("children")


@dataclass
class Hook:
    #: `validate`, `mutate` or `convert`.
    role: str
    kind: Kind
    callback: Callback
    #: Empty: all that the manifest covers.
    operations: Sequence[str] = ()
    #: The version that a converter gives.
    to: str = ""

    def takes(self, role: str, kind: Kind) -> bool:
        return self.role == role and self.kind.version in ("", kind.version) and _matches(self.kind, kind)


@dataclass
class Settings:
    """What a startup handler may set."""

    #: Send a generic event for every watched object every so many seconds.
    resync: float | None = None
    #: RBAC rules, as in the manifest, without which the plugin does not load.
    needs: list[Mapping[str, Any]] = field(default_factory=list)
    #: Predicates on every event of some kinds, even those that would wake a key that read the object.
    gates: list[tuple[Predicate, Sequence[KindName]]] = field(default_factory=list)
    #: The kinds of children that no reconcile handler declares, such as those of a key that names no object.
    children: list[KindName | ChildKind] = field(default_factory=list)


@dataclass
class Registry:
    config_type: type | None = None
    config_schema: Mapping[str, Any] | None = None
    predicate: Callback | None = None
    startups: list[Callback] = field(default_factory=list)
    reconcilers: list[Handler] = field(default_factory=list)
    finalizers: list[Handler] = field(default_factory=list)
    mappers: list[Handler] = field(default_factory=list)
    key_handlers: list[Callback] = field(default_factory=list)
    hooks: list[Hook] = field(default_factory=list)
    #: Entries of the contract's `custom-resources`.
    resources: list[Mapping[str, Any]] = field(default_factory=list)

    @property
    def is_controller(self) -> bool:
        has_handlers = bool(self.reconcilers or self.finalizers or self.mappers or self.key_handlers or self.hooks)
        return has_handlers or (bool(self.startups) and self.predicate is None)

    def copy(self) -> "Registry":
        fields: dict[str, Any] = {name: list(it) if isinstance(it, list) else it for name, it in vars(self).items()}
        return Registry(**fields)


#: Where decorators register.
current = Registry()


def predicate(function: F) -> F:
    """Makes the plugin a predicate, which a manifest can put in front of any reconciler.

    The function returns whether an event is worth waking for. An exception lets the event through.
    """
    if current.predicate is not None:
        raise TypeError(f"a plugin has one @pintle.predicate, and {current.predicate.name} is that")
    current.predicate = Callback(function, OF_EVENT)
    return function


def child_watch(name: KindName | ChildKind, owners_cluster: str = "") -> Watch:
    if isinstance(name, str):
        raise TypeError('`children` takes a list of kinds, such as [("v1", "Secret")]')
    api_version, kind, namespace, cluster = ChildKind(*name)
    check_kind(api_version, kind)
    return Watch(Kind.of(api_version, kind, owners_cluster if cluster is None else cluster), namespace)


def check_kind(api_version: str, kind: str) -> None:
    if (api_version == EVERYTHING) == bool(kind):
        raise TypeError('name an API version and a kind, such as "apps/v1", "Deployment", or pintle.EVERYTHING')


def as_rule(rule: Predicate) -> Builtin | Callback:
    return rule if isinstance(rule, Builtin) else Callback(rule, OF_EVENT)
