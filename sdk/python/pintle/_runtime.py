"""A plugin's surroundings. To log, use the standard `logging`."""

from collections.abc import Mapping
from datetime import UTC, datetime

from . import _host
from ._model import Event, Key


def controller_name() -> str:
    """The manifest's `metadata.name`."""
    return _host.get().controller_name()


def secret(name: str) -> bytes:
    """The value that the manifest's `secrets` name so. A key that read it runs again when it changes."""
    return _host.get().secret(name)


def now() -> datetime:
    """The time, in UTC. Unlike `datetime.now`, a test can move it."""
    return datetime.fromtimestamp(_host.get().now(), UTC)


def random_bytes(count: int) -> bytes:
    """Up to 1 MiB of bytes that are fit for keys and passwords."""
    if not 0 <= count <= 1 << 20:
        raise ValueError(f"cannot give {count} random bytes: the limit is 1 MiB")
    return _host.get().random_bytes(count)


def enqueue(key: Key, delay: float = 0) -> None:
    """Queues a key of this controller, in so many seconds. Only a reconcile may."""
    _host.get().enqueue(key, delay)


def confirm() -> bool:
    """Asks the server whether all that this reconcile read from caches is still so.

    Call it before a delete that rests on those reads. If it is False, delete nothing: the key runs again.
    """
    return _host.get().confirm()


def changes() -> list[Event] | None:
    """The events that have woken the key since its last reconcile began, so that this one can do only their work.

    It then keeps the key's subscriptions, and adds to them. The cache may be ahead of the events, so read their objects
    again. None means to go over everything, as after a start, a failure or a change of the key's own object.
    """
    return _host.get().changes()


def discard_changes() -> None:
    """For a reconcile that got `changes`, and goes over everything after all. Its reads replace the subscriptions."""
    _host.get().discard_changes()


def add_to_counter(name: str, amount: float = 1, labels: Mapping[str, str] | None = None) -> None:
    """Adds to the counter `pintle_plugin_NAME_total`."""
    _host.get().add_to_counter(name, labels or {}, amount)


def set_gauge(name: str, value: float, labels: Mapping[str, str] | None = None) -> None:
    """Sets the gauge `pintle_plugin_NAME`."""
    _host.get().set_gauge(name, labels or {}, value)
