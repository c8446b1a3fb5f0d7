"""The exports that every plugin has. componentize-py finds the classes by their names."""

import contextlib
import functools
import importlib
import json
import logging
import traceback
from collections.abc import Callable
from typing import TypeVar

from componentize_py_types import Err
from wit_world.imports import objects, runtime

from . import _host, _registry
from ._errors import PermanentError, TemporaryError
from ._imports import LogHandler, RealHost, lift_event, text
from ._plugin import Plugin

T = TypeVar("T")

# The standard library imports these when it first needs them. Done here, no instance has to compile them.
for _module in (
    "_strptime",
    "ast",
    "tokenize",
    "unicodedata",
    "encodings.ascii",
    "encodings.idna",
    "encodings.latin_1",
):
    importlib.import_module(_module)
with contextlib.suppress(ImportError):
    importlib.import_module("_suggestions")
traceback.format_exception(ValueError())

_host.active = RealHost()
# The host decides on the level.
logging.basicConfig(handlers=[LogHandler()], format="%(message)s", level=logging.DEBUG, force=True)


@functools.cache
def plugin() -> Plugin:
    """An instance sees one config all its life."""
    return Plugin(json.loads(runtime.config()))


class Configurable:
    def config_schema(self) -> str | None:
        schema = _registry.current.config_schema
        return None if schema is None else json.dumps(schema)

    def check_config(self) -> None:
        answer(plugin)


class Predicate:
    def accept(self, event: objects.Event) -> bool:
        return answer(lambda: plugin().accept(runtime.callback(), lift_event(event)))


def answer(call: Callable[[], T]) -> T:
    """Turns an exception into the contract's error. Left alone, it would be a trap."""
    try:
        return call()
    except Exception as error:
        message = report(error)
    raise Err(message)


def report(error: Exception) -> str:
    """Logs the traceback of an exception that the plugin did not mean, and returns a line for the status."""
    if isinstance(error, TemporaryError | PermanentError):
        return text(error)
    logging.getLogger(__name__).error("a handler raised an exception", exc_info=error)
    return text(f"{type(error).__name__}: {error}")
