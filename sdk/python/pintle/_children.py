"""The objects that an owner should have. The host compares, writes, adopts and prunes them."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from . import _host
from ._cluster import Body, identity
from ._errors import ApiError
from ._host import Child, Entry, Parent, Target
from ._model import Key, Kind, Object


class ChildKind(NamedTuple):
    """A kind of children. A plain `("v1", "Secret")` will do where the defaults serve."""

    #: Or `pintle.EVERYTHING`, with no kind.
    api_version: str
    kind: str = ""
    #: Empty: all namespaces.
    namespace: str = ""
    #: None: the owner's.
    cluster: str | None = None


@dataclass
class Report:
    """What became of the children."""

    #: The wanted children that now are as wanted, with their status.
    current: list[Object] = field(default_factory=list)
    #: Those of them that took a write.
    written: list[Key] = field(default_factory=list)
    #: Objects that have a wanted name and are not ours. The key runs again when one goes.
    foreign: list[Object] = field(default_factory=list)
    #: Wanted children that must finish terminating first, or whose owner is terminating.
    waiting: list[Key] = field(default_factory=list)
    pruned: list[Key] = field(default_factory=list)
    #: Unwanted children that finalizers still hold.
    terminating: list[Key] = field(default_factory=list)
    #: Children that are to be deleted or replaced, but not yet. The key runs again.
    deferred: list[Key] = field(default_factory=list)
    #: Children that their owner's delete orphaned.
    released: list[Key] = field(default_factory=list)
    #: A key with no name stands for a kind that could not be listed.
    failed: dict[Key, ApiError] = field(default_factory=dict)
    #: Members of a wildcard that could not be listed. The key runs again when they can be.
    unlisted: dict[Key, ApiError] = field(default_factory=dict)

    def _note(self, entry: Entry) -> None:
        match entry:
            case Entry(state="current" | "written", object=Object() as found):
                self.current.append(found)
                if entry.state == "written":
                    self.written.append(entry.key)
            case Entry(state="foreign", object=Object() as found):
                self.foreign.append(found)
            case Entry(state="waiting" | "pruned" | "terminating" | "deferred" | "released"):
                getattr(self, entry.state).append(entry.key)
            case Entry(state="failed" | "unlisted", error=ApiError() as error):
                getattr(self, entry.state)[entry.key] = error


class _Policy(NamedTuple):
    exact: bool = False
    adopt: bool = False
    replace_immutable: bool = False


class _Template(NamedTuple):
    """A child, but for its namespace."""

    kind: Kind
    name: str
    body: str
    copy: bool


class Children:
    """All the children that one owner should have.

    A reconcile handler gets its object's as the argument `children`. When it returns, those that it added
    are written, and the owner's others are pruned. When it raises, neither happens.

    `with Children(owner) as children:` does the same for a block of any handler. The owner may be a key that
    names no object. Without `check`, a child that fails at the end of the block is only put in the report.
    """

    __slots__ = ("_check", "_keep_all", "_kept", "_named", "_owner", "_pending", "report")

    def __init__(self, owner: Object | Key, *, check: bool = True) -> None:
        #: All that was done so far.
        self.report = Report()
        if isinstance(owner, Object):
            self._owner = Parent(owner.key, owner.kind.version, owner.uid, owner.deleting)
        else:
            self._owner = Parent(owner)
        self._check = check
        #: With the namespaces in which each is wanted, so that equal bodies are held once.
        self._pending: defaultdict[_Policy, dict[_Template, list[str]]] = defaultdict(dict)
        #: Every child that was added.
        self._named = set[Key]()
        self._kept = set[Key]()
        self._keep_all = False

    def add(
        self,
        body: Body,
        *,
        namespace: str | Iterable[str] | None = None,
        name: str = "",
        cluster: str | None = None,
        copy: bool = False,
        exact: bool = False,
        adopt: bool = False,
        replace_immutable: bool = False,
    ) -> None:
        """Wants this child, in one namespace or in each of several. For a cluster-scoped kind, that is "".

        The namespace and the name are by default the body's, or else the owner's. The cluster is the owner's.

        - `copy`: the body is another object's. Of its metadata, only the labels and annotations are used,
          less the marks by which deploy tools claim objects.
        - `exact`: also remove what others added, outside metadata and status.
        - `adopt`: take over any object of this name that nothing else controls.
        - `replace_immutable`: delete and recreate the child if the server refuses to change it.
        """
        owner = self._owner.key
        api_version, kind_name, own_namespace, own_name, _ = identity(body)
        kind = Kind.of(api_version, kind_name, owner.cluster if cluster is None else cluster)
        name = name or own_name or owner.name
        if namespace is None:
            namespace = own_namespace if isinstance(body, Object) else own_namespace or owner.namespace
        namespaces = [namespace] if isinstance(namespace, str) else list(namespace)
        if isinstance(namespace, Mapping) or not all(isinstance(it, str) for it in namespaces):
            raise TypeError("`namespace` takes a name, or several names")

        metadata = {part: it for part, it in body.get("metadata", {}).items() if part not in ("namespace", "name")}
        template = _Template(kind, name, json.dumps({**body, "metadata": metadata}, allow_nan=False), copy)
        keys = {Target(kind, it, name).key for it in namespaces}
        if twice := keys & self._named:
            raise ValueError(f"the child {_path(min(twice))} was added twice")
        if keys:
            self._named |= keys
            self._pending[_Policy(exact, adopt, replace_immutable)].setdefault(template, []).extend(
                dict.fromkeys(namespaces)
            )

    def keep(
        self, api_version: str, kind: str, name: str, *, namespace: str | None = None, cluster: str | None = None
    ) -> None:
        """Spares a child that is not added, such as one whose body could not be worked out."""
        owner = self._owner.key
        of_kind = Kind.of(api_version, kind, owner.cluster if cluster is None else cluster)
        if namespace is None:
            # The kind may be cluster-scoped, and a name that is kept in vain does no harm.
            self._kept.add(Target(of_kind, "", name).key)
        self._kept.add(Target(of_kind, owner.namespace if namespace is None else namespace, name).key)

    def keep_all(self) -> None:
        """Prunes nothing, for when the wanted set is not known in full."""
        self._keep_all = True

    def apply(self, *, check: bool = True) -> Report:
        """Writes the children that were added so far, for a handler that needs the report. It prunes nothing.

        One that fails stops none of the others. With `check`, its `ApiError` is then raised.
        """
        self._sync(list(self._pending), prune=False, check=check)
        return self.report

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is None:
            finish(self)

    def _sync(self, policies: list[_Policy], *, prune: bool, check: bool) -> None:
        """The host takes one set of options in a call, so only the last call may prune."""
        failures: list[tuple[Key, ApiError]] = []
        for policy in policies:
            pending = self._pending.pop(policy, {})
            wanted = [Child(it.kind, namespaces, it.name, it.body, it.copy) for it, namespaces in pending.items()]
            prunes = prune and policy is policies[-1]
            keep = (self._kept | self._named).difference(*(it.places() for it in wanted)) if prunes else set()
            options = {name: True for name, it in {**policy._asdict(), "keep_all": not prunes}.items() if it}
            for entry in _host.get().sync_children(self._owner, wanted, sorted(keep), _host.bag(options)):
                self.report._note(entry)
                if entry.state == "failed" and entry.error:
                    failures.append((entry.key, entry.error))
        if check and failures:
            (key, error), *others = failures
            more = f" (and {len(others)} more)" if others else ""
            raise ApiError(error.reason, f"{_path(key)}{more}: {error}", code=error.code, delay=error.delay)


def finish(children: Children) -> None:
    """The wanted set is whole: writes what is left of it, and prunes."""
    children._sync(list(children._pending) or [_Policy()], prune=not children._keep_all, check=children._check)


def _path(key: Key) -> str:
    return f"{key.kind} {'/'.join(filter(None, (key.namespace, key.name)))}".rstrip()
