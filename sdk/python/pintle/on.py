"""The decorators that make a plugin a controller.

A handler names the arguments that it wants, among `body`, `spec`, `status`, `meta`, `name`, `namespace`,
`uid`, `labels`, `annotations`, `key`, `patch`, `cluster`, `config` and `logger`.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from . import _host, _registry
from ._callback import OF_OBJECT, Callback
from ._cluster import ViewOptions
from ._model import Kind
from ._registry import EVERYTHING, OF_EVENT, F, Handler, KindName, Predicate, Watch

__all__ = ["WatchOptions", "delete", "key", "map", "reconcile", "startup"]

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
    owns: Sequence[KindName] = (),
    interval: float | None = None,
    **options: Unpack[WatchOptions],
) -> Callable[[F], F]:
    """Runs the handler for each object that exists and is not being deleted.

    It runs at the start, after each swap, and whenever the object changes or anything else that it read.
    It is not told what changed, so it must bring about all that the object asks for, every time.

    A change to an object of the kinds in `owns` runs it for that object's controlling owner. With an
    `interval`, it also runs so many seconds after each success. It returns None or a `Requeue`.
    """
    watch = _watch(api_version, kind, options)
    if owns and watch.is_wildcard:
        raise TypeError("`owns` needs an owner of one kind")
    owned = [Kind.of(*name, watch.kind.cluster) for name in owns]

    def register(function: F) -> F:
        _registry.current.reconcilers.append(Handler(watch, Callback(function, _OF_HANDLER), owned, interval))
        return function

    return register


def delete(api_version: str, kind: str, *, finalizer: str, namespace: str = "", cluster: str = "") -> Callable[[F], F]:
    """Runs the handler before an object goes.

    Each object gets the finalizer before its first reconcile, and loses it once the handler returns None.
    """
    watch = _watch(api_version, kind, {"namespace": namespace, "cluster": cluster})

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


def _watch(api_version: str, kind: str, options: WatchOptions) -> Watch:
    _host.check_names(options, WatchOptions)
    if (api_version == EVERYTHING) == bool(kind):
        raise TypeError('name an API version and a kind, such as "apps/v1", "Deployment", or pintle.EVERYTHING')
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
