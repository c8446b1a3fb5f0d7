"""From a dataclass to a JSON Schema, and from the manifest's config to an instance of it."""

import dataclasses
import types
import typing
from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeVar, Union

from . import _registry

T = TypeVar("T")

_SCALARS = {str: "string", bool: "boolean", int: "integer", float: "number", types.NoneType: "null"}


def config(cls: type[T]) -> type[T]:
    """Declares the dataclass that the manifest's `config` must fit. Without one, any config is refused.

    Its fields may be `str`, `bool`, `int`, `float`, `Literal`, `Any`, other dataclasses, and lists,
    dictionaries and unions of those. A field's `metadata` may give a `description`, and its `name` in the
    manifest. A `ValueError` from `__post_init__` refuses the load.
    """
    if not dataclasses.is_dataclass(cls):
        raise TypeError("put @dataclass under @pintle.config")
    _registry.current.config_schema = schema(cls)
    _registry.current.config_type = cls
    return cls


def schema(
    annotation: Any, more: Callable[["dataclasses.Field[Any]", Any], dict[str, Any]] = lambda *_: {}
) -> dict[str, Any]:
    """`more` gives further keywords for a dataclass's field and its type."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation is Any:
        return {}
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin in (Union, types.UnionType):
        return {"anyOf": [schema(argument, more) for argument in arguments]}
    if origin is list:
        return {"type": "array", "items": schema(arguments[0], more)}
    if origin is dict and arguments[0] is str:
        return {"type": "object", "additionalProperties": schema(arguments[1], more)}
    if dataclasses.is_dataclass(annotation):
        properties, required = {}, []
        for name, field, field_type in _fields(annotation):
            properties[name] = schema(field_type, more) | more(field, field_type)
            if "description" in field.metadata:
                properties[name]["description"] = field.metadata["description"]
            if _is_required(field):
                required.append(name)
        return {"type": "object", "additionalProperties": False, "required": required, "properties": properties}
    if annotation in _SCALARS:
        return {"type": _SCALARS[annotation]}
    raise TypeError(f"a config cannot hold a {annotation}, nor can a resource")


def parse(annotation: Any, value: Any, path: str = "config") -> Any:
    """Raises `ValueError` with the path of what does not fit."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation is Any or type(value) is annotation or (origin is Literal and value in arguments):
        return value
    if annotation is float and type(value) is int:
        return float(value)
    if origin in (Union, types.UnionType):
        return _parse_union(arguments, value, path)
    if origin is list and isinstance(value, list):
        return [parse(arguments[0], item, f"{path}[{index}]") for index, item in enumerate(value)]
    if origin is dict and isinstance(value, dict):
        return {name: parse(arguments[1], item, f"{path}.{name}") for name, item in value.items()}
    if dataclasses.is_dataclass(annotation) and isinstance(value, dict):
        return _parse_dataclass(annotation, value, path)
    expected = schema(annotation)
    raise ValueError(f"{path}: expected {expected.get('type') or expected['enum']}")


def _parse_union(alternatives: tuple[Any, ...], value: Any, path: str) -> Any:
    failures = []
    for alternative in alternatives:
        try:
            return parse(alternative, value, path)
        except ValueError as failure:
            failures.append(failure)
    raise failures[0]


def _parse_dataclass(cls: Any, value: dict[str, Any], path: str) -> Any:
    fields = list(_fields(cls))
    known = [name for name, _, _ in fields]
    for name in value:
        if name not in known:
            raise ValueError(f"{path}: unknown field {name!r}; there are {', '.join(known)}")
    given = {}
    for name, field, field_type in fields:
        if name in value:
            given[field.name] = parse(field_type, value[name], f"{path}.{name}")
        elif _is_required(field):
            raise ValueError(f"{path}: missing field {name!r}")
    return cls(**given)


def _fields(cls: Any) -> Iterator[tuple[str, "dataclasses.Field[Any]", Any]]:
    hints = typing.get_type_hints(cls)
    for field in dataclasses.fields(cls):
        if field.init:
            yield field.metadata.get("name", field.name), field, hints[field.name]


def _is_required(field: "dataclasses.Field[Any]") -> bool:
    return field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
