"""The decorators that make a plugin a controller.

A handler names the arguments that it wants, among `body`, `spec`, `status`, `meta`, `name`, `namespace`,
`uid`, `labels`, `annotations`, `key`, `patch`, `cluster`, `config` and `logger`.
A reconcile handler that declares `children=` may take `children` too.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from . import _host, _registry
from ._callback import OF_OBJECT, Callback
from ._children import ChildKind
from ._cluster import ViewOptions
from ._hooks import OF_CONVERSION, OF_REQUEST
from ._model import Kind
from ._registry import EVERYTHING, OF_EVENT, F, Handler, Hook, KindName, Predicate, Watch

__all__ = ["WatchOptions", "convert", "delete", "key", "map", "mutate", "reconcile", "startup", "validate"]

_OF_HANDLER = (*OF_OBJECT, "patch")


class WatchOptions(ViewOptions, total=False):
    #: One of the manifest's `clusters`.
    cluster: str
    #: What an event must pass to wake a key. A function may take `event`, `old` and `new` too.
    when: Predicate | Sequence[Predicate]
    #: With `EVERYTHING`: only these kinds.
    allow: Sequence[KindName]
    #: With `EVERYTHING`: never these.
    skip: Sequence[KindName]
    #: With `EVERYTHING`: only kinds whose CRD matches this label selector.
    crd_labels: str


def reconcile(
    api_version: str,
    kind: str = "",
    *,
    children: Sequence[KindName | ChildKind] = (),
    prune_on_leave: bool = False,
    owns: Sequence[KindName] = (),
    interval: float | None = None,
    **options: Unpack[WatchOptions],
) -> Callable[[F], F]:
    """Runs the handler for each object that exists and is not being deleted.

    It runs at the start, after each swap, and whenever the object changes or anything else that it read.
    It is not told what changed, so it must bring about all that the object asks for, every time.

    `children` declares the kinds that it adds to its argument `children`. An object that leaves the selectors
    keeps its children, unless `prune_on_leave` is set.

    A change to an object of the kinds in `owns` runs it for that object's controlling owner. With an
    `interval`, it also runs so many seconds after each success. It returns None or a `Requeue`.
    """
    watch = _watch(api_version, kind, options)
    if owns and watch.is_wildcard:
        raise TypeError("`owns` needs an owner of one kind")
    if prune_on_leave and not children:
        raise TypeError("`prune_on_leave` goes with `children`")
    watch.prune_on_leave = prune_on_leave
    owned = [Kind.of(*name, watch.kind.cluster) for name in owns]
    child_watches = [_registry.child_watch(name, watch.kind.cluster) for name in children]

    def register(function: F) -> F:
        callback = Callback(function, (*_OF_HANDLER, "children") if children else _OF_HANDLER)
        handler = Handler(watch, callback, owned, interval, children=child_watches)
        for other in _registry.current.reconcilers:
            _check_sharing(handler, other)
        _registry.current.reconcilers.append(handler)
        return function

    return register


def delete(
    api_version: str,
    kind: str,
    *,
    finalizer: str,
    namespace: str = "",
    cluster: str = "",
    labels: str | Mapping[str, str] = "",
    fields: str | Mapping[str, str] = "",
) -> Callable[[F], F]:
    """Runs the handler before an object goes.

    Each object gets the finalizer before its first reconcile, and loses it once the handler returns None.
    One that leaves the selectors loses it too, and the handler does not run.
    """
    watch = _watch(api_version, kind, {"namespace": namespace, "cluster": cluster, "labels": labels, "fields": fields})
    watch.view = watch.selectors

    def register(function: F) -> F:
        if any(it.finalizer == finalizer and it.watch == watch for it in _registry.current.finalizers):
            raise TypeError(f"two delete handlers have the finalizer {finalizer}")
        _registry.current.finalizers.append(Handler(watch, Callback(function, _OF_HANDLER), finalizer=finalizer))
        return function

    return register


def map(api_version: str, kind: str = "", **options: Unpack[WatchOptions]) -> Callable[[F], F]:
    """Wakes the keys that the function returns or yields for an object. It sees both versions of an update.

    Most controllers need none of these, since a read is a subscription.
    """
    watch = _watch(api_version, kind, options)

    def register(function: F) -> F:
        _registry.current.mappers.append(Handler(watch, Callback(function, OF_EVENT)))
        return function

    return register


def validate(api_version: str, kind: str = "", *, operations: Sequence[str] = ()) -> Callable[[F], F]:
    """Judges each request for this kind that the manifest's `admission` covers, or only these `operations`.

    To refuse, it raises `pintle.AdmissionError`. Beside the object's parts, it may take `old`, `new`, `operation`,
    `subresource`, `userinfo`, `dryrun`, and `warnings`, a list to add to. For a delete, `body` is the object that is
    to go. It may read from the cache, and can neither write nor send HTTP.
    """
    return _admission("validate", api_version, kind, operations, OF_REQUEST)


def mutate(api_version: str, kind: str = "", *, operations: Sequence[str] = ()) -> Callable[[F], F]:
    """As `validate`, but it runs first, and what it puts in `patch` is changed in the object.

    It needs an entry of `admission` with `mutate`, and may be called again on its own result.
    """
    return _admission("mutate", api_version, kind, operations, (*OF_REQUEST, "patch"))


def convert(api_version: str, kind: str, *, to: str) -> Callable[[F], F]:
    """Returns the object as the version `to` has it, such as `v2`, for a CRD in the manifest's `conversion`.

    Declare both directions. The host chains them, sets `apiVersion` and `kind`, and takes only labels and annotations
    from `metadata`. A server-side apply converts parts of objects too, so any field may be absent. It cannot read from
    the cluster.
    """
    _registry.check_kind(api_version, kind)

    def register(function: F) -> F:
        callback = Callback(function, OF_CONVERSION)
        _registry.current.hooks.append(Hook("convert", Kind.of(api_version, kind), callback, to=to.rpartition("/")[2]))
        return function

    return register


def _admission(
    role: str, api_version: str, kind: str, operations: Sequence[str], offered: Sequence[str]
) -> Callable[[F], F]:
    _registry.check_kind(api_version, kind)
    if not set(operations) <= {"CREATE", "UPDATE", "DELETE", "CONNECT"}:
        raise TypeError('`operations` takes a list of "CREATE", "UPDATE", "DELETE" and "CONNECT"')
    pattern = Kind("*", "", "*") if api_version == EVERYTHING else Kind.of(api_version, kind)

    def register(function: F) -> F:
        _registry.current.hooks.append(Hook(role, pattern, Callback(function, offered), operations))
        return function

    return register


def key(function: F) -> F:
    """Runs the handler for each `key` that has no watched object: one that is gone, or that names none."""
    _registry.current.key_handlers.append(Callback(function, ("key", "name", "namespace", "cluster")))
    return function


def startup(function: F) -> F:
    """Runs the handler once in each instance, with `config` and `settings`. An exception refuses the load.

    It may use the other decorators, for watches that depend on the config. It must declare the same each
    time, and cannot reach the cluster.
    """
    _registry.current.startups.append(Callback(function, ("settings",)))
    return function


def _check_sharing(handler: Handler, other: Handler) -> None:
    """An object has one set of children, so each handler would prune those of an object that left the other."""
    ours, theirs = handler.watch, other.watch
    if not (handler.makes_children and other.makes_children and ours.overlaps(theirs)):
        return
    if ours.prune_on_leave != theirs.prune_on_leave or (ours.selectors != theirs.selectors and not ours.prune_on_leave):
        raise TypeError(
            f"{other.callback.name} and {handler.callback.name} share their objects' children: "
            "set prune_on_leave on both, or on neither and give them the same selectors"
        )


def _watch(api_version: str, kind: str, options: WatchOptions) -> Watch:
    _host.check_names(options, WatchOptions)
    _registry.check_kind(api_version, kind)
    if kind and options.keys() & {"allow", "skip", "crd_labels"}:
        raise TypeError("`allow`, `skip` and `crd_labels` go with pintle.EVERYTHING")
    when = options.get("when", ())
    return Watch(
        kind=Kind.of(api_version, kind, options.get("cluster", "")),
        namespace=options.get("namespace", ""),
        view=_host.bag(options),
        predicates=[_registry.as_rule(rule) for rule in (when if isinstance(when, Sequence) else [when])],
        allow=[Kind.of(*name) for name in options["allow"]] if "allow" in options else None,
        skip=[Kind.of(*name) for name in options.get("skip", ())],
        crd_labels=options.get("crd_labels", ""),
    )


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        advice = ""
        if name in ("create", "update", "resume", "field", "event"):
            advice = ": handlers are level-triggered, so use pintle.on.reconcile, which runs for all of these"
        raise AttributeError(f"there is no pintle.on.{name}{advice}")
