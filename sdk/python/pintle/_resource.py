"""From dataclasses to what `pintle build` makes CRDs of."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from . import _config, _registry

T = TypeVar("T")


def resource(
    api_version: str,
    kind: str = "",
    *,
    plural: str | None = None,
    short_names: Sequence[str] = (),
    cluster_scoped: bool = False,
    storage: bool = False,
    columns: Mapping[str, str] | None = None,
    rules: Mapping[str, str] | None = None,
) -> Callable[[type[T]], type[T]]:
    """Has `pintle build` write a CRD for a dataclass with a `spec`, and perhaps a `status`.

    Handlers still get dictionaries. `kind` is by default the class's name. Of a kind's versions, one must be the
    `storage` version. `columns` are for `kubectl get`, as `{"Size": ".spec.size"}`. `rules` are CEL rules with their
    messages.

    Fields are as for `pintle.config`. Docstrings and defaults go into the CRD. A field's `metadata` may give its
    `name`, a `description`, its own `rules`, and under `schema` any further keywords, such as `{"minimum": 1}`.
    """

    def register(cls: type[T]) -> type[T]:
        if not dataclasses.is_dataclass(cls):
            raise TypeError("put @dataclass under @pintle.resource")
        schema = _config.schema(cls, _annotate) | _about(cls) | _rules(rules)
        entry = {
            "apiVersion": api_version,
            "kind": kind or cls.__name__,
            "plural": plural,
            "shortNames": list(short_names),
            "clusterScoped": cluster_scoped,
            "storage": storage,
            "columns": [
                {"name": name, "jsonPath": path, "type": _type_at(schema, path)}
                for name, path in (columns or {}).items()
            ],
            "schema": schema,
        }
        _registry.current.resources.append(entry)
        return cls

    return register


def _annotate(field: "dataclasses.Field[Any]", annotation: Any) -> dict[str, Any]:
    keywords = _about(annotation) | _rules(field.metadata.get("rules")) | dict(field.metadata.get("schema", {}))
    default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
    return keywords if default is None or default is dataclasses.MISSING else {"default": _plain(default), **keywords}


def _about(cls: Any) -> dict[str, Any]:
    # A dataclass with no docstring gets its signature as one.
    is_documented = dataclasses.is_dataclass(cls) and not (cls.__doc__ or "").startswith(
        f"{getattr(cls, '__name__', '')}("
    )
    return {"description": inspect.getdoc(cls)} if is_documented else {}


def _rules(rules: Mapping[str, str] | None) -> dict[str, Any]:
    return (
        {"x-kubernetes-validations": [{"rule": rule, "message": why} for rule, why in rules.items()]} if rules else {}
    )


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {it.metadata.get("name", it.name): _plain(getattr(value, it.name)) for it in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def _type_at(schema: Mapping[str, Any], path: str) -> str:
    for name in path.split(".")[1:]:
        schema = schema.get("properties", {}).get(name, {})
        schema = schema.get("anyOf", [schema])[0]
    kind: str = schema.get("type", "")
    return kind if kind in ("integer", "number", "boolean") else "string"
