"""The host's `children`, for `pintle.testing`. The cases in tests/fixtures/family hold it to the real one."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from . import _fake_edits
from ._description import Description
from ._errors import ApiError
from ._host import Child, Entry, Host, Options, Parent, Subject, Target
from ._model import Key, Kind, Object
from ._patch import merged
from ._plugin import read
from ._registry import Registry, Watch
from ._store import Document, Store

#: The seconds for which the children of an owner stay, if nobody saw it go.
_GRACE = 600

_CONTROLLER, _OWNER, _PLACE = "pintle.dev/controller", "pintle.dev/owner", "pintle.dev/child"
_OWNER_KEY, _OWNER_UID, _KIND = "pintle.dev/owner-key", "pintle.dev/owner-uid", "pintle.dev/child-kind"
_NO_MARKS = {
    "labels": dict.fromkeys((_CONTROLLER, _OWNER, _PLACE)),
    "annotations": dict.fromkeys((_OWNER_KEY, _OWNER_UID, _KIND)),
}
#: Patterns of `NAME=VALUE`, for the labels and annotations that a copy does not get.
_CLAIMS = (
    "kubectl.kubernetes.io/last-applied-configuration=*",
    "applyset.kubernetes.io/*",
    "argocd.argoproj.io/*",
    "app.kubernetes.io/instance=*",
    "kustomize.toolkit.fluxcd.io/*",
    "helm.toolkit.fluxcd.io/*",
    "meta.helm.sh/*",
    "helm.sh/hook*",
    "app.kubernetes.io/managed-by=Helm",
    "configmanagement.gke.io/*",
    "configsync.gke.io/*",
    "config.k8s.io/owning-inventory=*",
    "app.kubernetes.io/managed-by=configmanagement.gke.io",
)


@dataclass
class FakeChildren:
    host: Host
    store: Store
    registry: Registry
    description: Description
    #: The owners whose children the current reconcile has synced.
    synced: set[Key] = field(default_factory=set)
    #: When each owner that nobody saw go was first missed.
    _missed: dict[Key, float] = field(default_factory=dict)

    def owners(self) -> set[Key]:
        """The keys that children wake."""
        paths = {it.annotation(_OWNER_KEY) for it in self._labelled()}
        names = ("cluster", "group", "kind", "namespace", "name")
        return {Key(**dict(zip(names, path.split("/", 4), strict=True))) for path in paths if path}

    def sync(self, owner: Parent, wanted: list[Child], keep: list[Key], options: Options) -> list[Entry]:
        self.synced.add(owner.key)
        self._missed.pop(owner.key, None)
        entries = self._release_orphans(owner.key)
        spared = {*keep, *(key for child in wanted for key in child.places())}
        for child in wanted:
            for namespace in child.namespaces:
                target = Target(child.kind, namespace, child.name)
                try:
                    entries.append(self._bring_about(owner, target, child, options))
                except ApiError as error:
                    entries.append(Entry(target.key, "failed", error=error))
        if not options.get("keepAll"):
            entries += [self._prune(it) for it in self._children_of(owner.key) if it.key not in spared]
        return sorted(entries, key=lambda entry: entry.key)

    def clean_up(self, key: Key) -> None:
        watches = [it.watch for it in (*self.registry.reconcilers, *self.registry.finalizers) if it.watch.covers(key)]
        owner = Object(self.store.objects[key]) if key in self.store.objects else None
        pruning = [watch for watch in watches if watch.prune_on_leave]

        def has_left(watches: list[Watch]) -> bool:
            return owner is not None and not any(read(watch, key) for watch in watches)

        if key not in self.synced:
            self._release_orphans(key)
            if self._is_gone(key) or (pruning and has_left(pruning)):
                for entry in [self._prune(it) for it in self._children_of(key)]:
                    if entry.error:
                        raise entry.error
        if owner and watches and has_left(watches):
            for handler in self.registry.finalizers:
                self.host.edit("remove-finalizer", Subject(_target(owner), owner.uid, None), handler.finalizer)

    def _is_gone(self, key: Key) -> bool:
        if key in self.store.objects:
            self._missed.pop(key, None)
            return False
        now = self.host.now()
        return key in self.store.removed or now >= self._missed.setdefault(key, now) + _GRACE

    def _bring_about(self, owner: Parent, target: Target, child: Child, options: Options) -> Entry:
        key, found = target.key, self.host.get(target, {}, True)
        if not self._is_declared(key):
            raise ApiError("InvalidChild", "the controller declares no children of this kind, namespace and cluster")
        if found and not _may_take(owner, found, options.get("adopt", False)):
            return Entry(key, "foreign", found)
        if found.deleting if found else owner.deleting:
            return Entry(key, "waiting")
        body = json.loads(child.body)
        body = _fake_edits.normalized(target, _as_copy(body) if child.copy else body)
        body = merged(body, {"metadata": self._marks(owner, key, body, found)})
        latest, is_written = _fake_edits.converge(self.host, self.store, target, found, body, options)
        return Entry(key, "written" if is_written else "current", latest)

    def _marks(self, owner: Parent, key: Key, body: Document, found: Object | None) -> Document:
        references = {
            reference["uid"]: reference
            for source in (found or {}, body)
            for reference in source.get("metadata", {}).get("ownerReferences", [])
        }
        may_refer = key.cluster == owner.key.cluster and owner.key.namespace in ("", key.namespace)
        if owner.uid and may_refer and not any(it.get("controller") for it in references.values()):
            api_version = Kind(owner.key.group, owner.version, owner.key.kind).api_version
            named = {"apiVersion": api_version, "kind": owner.key.kind, "name": owner.key.name, "uid": owner.uid}
            references[owner.uid] = {**named, "controller": True}
        path = _path(owner.key)
        return {
            "labels": {_CONTROLLER: self.host.controller_name(), _OWNER: _digest(path), _PLACE: _place(key)},
            "annotations": {_OWNER_KEY: path, _OWNER_UID: owner.uid or None, _KIND: f"{key.group}/{key.kind}"},
            "ownerReferences": list(references.values()) or None,
        }

    def _prune(self, child: Object) -> Entry:
        if child.deleting:
            return Entry(child.key, "terminating")
        if not self.host.confirm():
            return Entry(child.key, "deferred")
        try:
            self.host.delete(_target(child), {})
        except ApiError as error:
            return Entry(child.key, "failed", error=error)
        return Entry(child.key, "pruned")

    def _release_orphans(self, owner: Key) -> list[Entry]:
        orphans = [it for it in self._children_of(owner) if it.annotation(_OWNER_UID) in self.store.orphaning]
        for orphan in orphans:
            self.host.write("merge", _target(orphan), json.dumps({"metadata": _NO_MARKS}), {})
        return [Entry(it.key, "released") for it in orphans]

    def _children_of(self, owner: Key) -> list[Object]:
        return [it for it in self._labelled() if _is_marked(owner, it) and not _has_rival(owner, it)]

    def _labelled(self) -> Iterator[Object]:
        for key, stored in self.store.objects.items():
            if self._is_declared(key) and stored.label(_CONTROLLER) == self.host.controller_name():
                yield Object(stored)

    def _is_declared(self, key: Key) -> bool:
        return any(watch.covers(key) for watch in self.description.children)


def _may_take(owner: Parent, found: Object, adopt: bool) -> bool:
    if _has_rival(owner.key, found):
        return False
    is_controlled = any(it.controller and it.uid == owner.uid for it in found.owners)
    return is_controlled or _is_marked(owner.key, found) or (adopt and found.annotation(_OWNER_KEY) is None)


def _is_marked(owner: Key, found: Object) -> bool:
    """A clone of a child has its marks under another name, and an heir under another kind."""
    key = found.key
    kind = f"{key.group}/{key.kind}"
    is_original = found.label(_PLACE) in (None, _place(key)) and found.annotation(_KIND) in (None, kind)
    if found.annotation(_OWNER_KEY) is None:
        return is_original and found.label(_OWNER) == _digest(_path(owner))
    return is_original and found.annotation(_OWNER_KEY) == _path(owner)


def _has_rival(owner: Key, found: Object) -> bool:
    return any(it.controller and (it.kind, it.name) != (owner.kind, owner.name) for it in found.owners)


def _as_copy(body: Document) -> Document:
    metadata = {part: _unclaimed(body["metadata"].get(part) or {}) for part in ("labels", "annotations")}
    return {**body, "metadata": merged(metadata, _NO_MARKS)}


def _unclaimed(marks: dict[str, str]) -> dict[str, str]:
    return {name: it for name, it in marks.items() if not any(fnmatchcase(f"{name}={it}", c) for c in _CLAIMS)}


def _target(found: Object) -> Target:
    return Target(found.kind, found.namespace, found.name)


def _path(key: Key) -> str:
    return f"{key.cluster}/{key.group}/{key.kind}/{key.namespace}/{key.name}"


def _place(key: Key) -> str:
    return _digest(f"{key.namespace}/{key.name}")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
