import re
from dataclasses import dataclass, field
from typing import Literal

import pytest

import pintle
from pintle import _config
from pintle.testing import FakeCluster


@dataclass
class Rule:
    mode: Literal["copy", "move"]
    weight: float = 1.0


@dataclass
class Config:
    source: str = field(metadata={"name": "sourceNamespace", "description": "Where from."})
    limit: int | None = None
    rules: list[Rule] = field(default_factory=list)


def test_a_handler_gets_the_config_as_its_dataclass():
    pintle.config(Config)
    seen = []
    pintle.on.startup(lambda config: seen.append(config))
    FakeCluster({"sourceNamespace": "a", "rules": [{"mode": "copy", "weight": 2}]})
    assert seen == [Config("a", None, [Rule("copy", 2.0)])]


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({}, "missing field 'sourceNamespace'"),
        ({"source": "a"}, "unknown field 'source'; there are sourceNamespace"),
        ({"sourceNamespace": "a", "limit": True}, "config.limit: expected integer"),
        ({"sourceNamespace": "a", "rules": [{"mode": "drop"}]}, "config.rules[0].mode: expected ['copy', 'move']"),
    ],
)
def test_a_config_that_does_not_fit_is_told_where(config, cause):
    pintle.config(Config)
    with pytest.raises(ValueError, match=re.escape(cause)):
        FakeCluster(config)


def test_a_plugin_that_declares_no_config_takes_none():
    with pytest.raises(ValueError, match="takes no config"):
        FakeCluster({"a": 1})


def test_the_schema_follows_the_dataclass():
    schema = _config.schema(Config)
    assert schema["required"] == ["sourceNamespace"]
    assert schema["properties"]["sourceNamespace"] == {"type": "string", "description": "Where from."}
    assert schema["properties"]["limit"] == {"anyOf": [{"type": "integer"}, {"type": "null"}]}
    assert schema["properties"]["rules"]["items"]["properties"]["mode"] == {"enum": ["copy", "move"]}
    with pytest.raises(TypeError, match="cannot hold"):
        _config.schema(set[str])
