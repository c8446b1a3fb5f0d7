"""Reads and writes of Kubernetes objects."""

import builtins
import json
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, Unpack

from . import _conditions, _host
from ._errors import ApiError
from ._host import Edit, Subject, Target, Verb
from ._model import Condition, Ensured, Kind, Object, ServedKind

#: An `Object`, or a dictionary with `apiVersion`, `kind` and `metadata`.
Body = Mapping[str, Any]


class ViewOptions(TypedDict, total=False):
    #: Empty, or left out: all namespaces, or a cluster-scoped kind.
    namespace: str
    #: A selector as for `kubectl get -l`, or the values that labels must have.
    labels: str | Mapping[str, str]
    #: The same for dotted paths. The cache takes any; the server only those that it indexes.
    fields: str | Mapping[str, str]
    #: `metadata` is enough.
    metadata_only: bool
    #: Keep `metadata.managedFields`, which is otherwise dropped.
    managed_fields: bool


class ReadOptions(ViewOptions, total=False):
    #: Ask the API server, and subscribe to nothing.
    live: bool
    #: A change of the answer wakes nothing.
    unsubscribed: bool


class WriteOptions(TypedDict, total=False):
    #: Such as `status`, `scale` or `eviction`.
    subresource: str
    #: The object whose subresource it is, where the body is of another kind, such as a Scale.
    of: Body
    #: Fail unless the object has this UID. The default is the body's, and "" is any.
    uid: str
    #: Fail with `Conflict` unless the object has this version.
    resource_version: str
    #: Have the server check the write and store nothing.
    dry_run: bool
    #: For `apply`: take over fields that other managers own.
    force: bool
    #: For `delete`.
    propagation: Literal["Background", "Foreground", "Orphan"]
    #: For `delete`, in seconds.
    grace_period: int
    #: For `delete`: why, for the line that the host logs.
    reason: str


class EnsureOptions(TypedDict, total=False):
    #: The object to change. The default is the body's, and without one the object is only ever created.
    uid: str
    #: Also remove what others added, outside metadata and status.
    exact: bool
    #: Delete and recreate the object if the server refuses to change it.
    replace_immutable: bool
    #: Write nothing, and only tell the differences.
    compare_only: bool


@dataclass(frozen=True)
class Cluster:
    """One of the manifest's `clusters`, or with no name the host's own.

    A cached read in a reconcile is a subscription: when the answer changes, the key runs again.

    Only a reconcile may write. A write to an object that has a UID is conditional on it, so it neither
    revives that object nor touches a later one of the same name.
    """

    name: str = ""

    def get(
        self, api_version: str, kind: str, name: str, *, subresource: str = "", **options: Unpack[ReadOptions]
    ) -> Object | None:
        """None if it is absent, or fails the selectors. A subresource is always read live."""
        _host.check_names(options, ReadOptions)
        target = Target(Kind.of(api_version, kind, self.name), options.get("namespace", ""), name, subresource)
        return _host.get().get(target, _host.bag(options), options.get("live", False) or bool(subresource))

    def list(self, api_version: str, kind: str, **options: Unpack[ReadOptions]) -> builtins.list[Object]:
        """Sorted by namespace and name."""
        _host.check_names(options, ReadOptions)
        target = Target(Kind.of(api_version, kind, self.name), options.get("namespace", ""))
        return _host.get().list_objects(target, _host.bag(options), options.get("live", False))

    def create(self, body: Body, **options: Unpack[WriteOptions]) -> Object:
        return self._write("create", body, dict(body), {"uid": "", **options})

    def update(self, body: Body, **options: Unpack[WriteOptions]) -> Object:
        """Replaces the object. It fails with `Conflict` if that changed since it was read."""
        return self._write("update", body, dict(body), options)

    def apply(self, body: Body, **options: Unpack[WriteOptions]) -> Object:
        """Server-side apply, as the field manager `pintle/NAME`."""
        return self._write("apply", body, dict(body), options)

    def patch(
        self,
        target: Body,
        patch: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        strategic: bool = False,
        **options: Unpack[WriteOptions],
    ) -> Object:
        """A mapping is a merge patch, or a strategic one. A list of operations is a JSON patch."""
        if isinstance(patch, Mapping):
            return self._write("strategic" if strategic else "merge", target, dict(patch), options)
        return self._write("json", target, patch, options)

    def delete(self, target: Body, *, missing_ok: bool = False, **options: Unpack[WriteOptions]) -> None:
        try:
            _host.get().delete(*self._aim(target, options))
        except ApiError as error:
            if not (missing_ok and error.reason == "NotFound"):
                raise

    def ensure(self, body: Body, **options: Unpack[EnsureOptions]) -> Ensured:
        """Writes the object if it differs, as is done for a child. It gets no owner, and is never pruned."""
        _host.check_names(options, EnsureOptions)
        target, bag = self._aim(body, {})
        bag = {name: it for name, it in (bag | _host.bag(options)).items() if it}
        return _host.get().ensure(target, json.dumps(dict(body), allow_nan=False), bag)

    def set_status(self, target: Body, status: Mapping[str, Any]) -> Object | None:
        """Replaces the status. Its conditions stay, unless the new status has its own.

        This and the next three write only if something differs, and then give the new object.
        """
        return self._edit("set-status", target, json.dumps(dict(status), allow_nan=False))

    def set_conditions(self, target: Body, *conditions: Condition) -> Object | None:
        """Other conditions stay."""
        known = target.generation if isinstance(target, Object) else target.get("metadata", {}).get("generation")
        return self._edit("set-conditions", target, json.dumps([_conditions.as_json(it, known) for it in conditions]))

    def add_finalizer(self, target: Body, name: str) -> Object | None:
        """For a handler's own object, use `pintle.on.delete`."""
        return self._edit("add-finalizer", target, name)

    def remove_finalizer(self, target: Body, name: str) -> Object | None:
        return self._edit("remove-finalizer", target, name)

    def record_event(self, regarding: Body, *, reason: str, message: str, warning: bool = False) -> None:
        """It needs the verbs create and patch on the core group's `events`."""
        target, options = self._aim(regarding, {})
        _host.get().record_event(target, options["uid"], warning, reason, message)

    def kinds(self, group: str | None = None) -> builtins.list[ServedKind]:
        """What the server offers, in one API group or in all. The key runs again when that changes."""
        return _host.get().kinds(self.name, group)

    def stale_groups(self) -> builtins.list[str]:
        """The groups whose API is down. A kind that is missing from one may not have been removed."""
        return _host.get().stale_groups(self.name)

    def _write(self, verb: Verb, about: Body, content: object, options: WriteOptions) -> Object:
        target, bag = self._aim(about, options)
        return _host.get().write(verb, target, json.dumps(content, allow_nan=False), bag)

    def _edit(self, edit: Edit, about: Body, argument: str) -> Object | None:
        target, options = self._aim(about, {})
        known = None
        if isinstance(about, Object):
            known = json.dumps(about.finalizers) if edit.endswith("finalizer") else about._handle.field("/status")
        return _host.get().edit(edit, Subject(target, options["uid"], known), argument)

    def _aim(self, about: Body, options: WriteOptions) -> tuple[Target, _host.Options]:
        _host.check_names(options, WriteOptions)
        api_version, kind, namespace, name, uid = identity(options.get("of", about))
        target = Target(Kind.of(api_version, kind, self.name), namespace, name, options.get("subresource", ""))
        return target, {"uid": uid} | _host.bag(options)


def identity(body: Body) -> tuple[str, str, str, str, str]:
    """Its API version, kind, namespace, name and UID."""
    if isinstance(body, Object):
        return body.kind.api_version, body.kind.kind, body.namespace, body.name, body.uid
    if not (body.get("apiVersion") and body.get("kind")):
        raise ValueError("the object needs an apiVersion and a kind")
    namespace, name, uid = (body.get("metadata", {}).get(field) or "" for field in ("namespace", "name", "uid"))
    return body["apiVersion"], body["kind"], namespace, name, uid


def adopt(child: MutableMapping[str, Any], owner: Body) -> None:
    """Makes `owner` the controlling owner of `child`, which gets its namespace and name unless it has its own.

    Then `owns=` wakes the owner for the child's changes, and the garbage collector deletes the child after it.
    """
    api_version, kind, namespace, name, uid = identity(owner)
    metadata = child.setdefault("metadata", {})
    if namespace and metadata.setdefault("namespace", namespace) != namespace:
        raise ValueError(f"an owner in the namespace {namespace} cannot own an object outside it")
    if "generateName" not in metadata:
        metadata.setdefault("name", name)
    others = [other for other in metadata.get("ownerReferences", []) if other["uid"] != uid]
    for other in others:
        if other.get("controller"):
            raise ValueError(f"the child is already controlled by the {other['kind']} {other['name']}")
    ours = {"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": True}
    metadata["ownerReferences"] = [*others, ours]


def info(regarding: Body, *, reason: str, message: str) -> None:
    """Records a Normal Event, in the object's own cluster."""
    _cluster_of(regarding).record_event(regarding, reason=reason, message=message)


def warn(regarding: Body, *, reason: str, message: str) -> None:
    """The same, of the type Warning."""
    _cluster_of(regarding).record_event(regarding, reason=reason, message=message, warning=True)


def _cluster_of(body: Body) -> Cluster:
    return Cluster(body.kind.cluster if isinstance(body, Object) else "")
