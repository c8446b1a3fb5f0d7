from dataclasses import dataclass, field

import pytest

import pintle
from pintle import _registry
from pintle.testing import FakeCluster

WIDGET = ("example.com/v1", "Widget")


def widget(**spec):
    return {"apiVersion": WIDGET[0], "kind": WIDGET[1], "metadata": {"namespace": "ns", "name": "a"}, "spec": spec}


def test_validation_sees_what_mutation_made():
    @pintle.on.validate(*WIDGET)
    def report(spec, old, operation, userinfo, dryrun, warnings):
        warnings.append(f"{operation} by {userinfo['username']}, {dryrun}: {old['spec']} to {spec}")

    @pintle.on.mutate(*WIDGET)
    def default(spec, patch):
        patch.spec.update(size=spec.get("size", 1), legacy=None)
        patch.labels.clear()

    with FakeCluster() as cluster:
        verdict = cluster.admit(widget(legacy=1, kept=1), widget(size=2), userinfo={"username": "ops"}, dryrun=True)
        assert (verdict.refusal, verdict.changed) == (None, widget(kept=1, size=1))
        assert verdict.warnings == ["UPDATE by ops, True: {'size': 2} to {'kept': 1, 'size': 1}"]


def test_only_an_admission_error_refuses_and_only_for_the_hooks_operations():
    @pintle.on.validate(pintle.EVERYTHING, operations=["DELETE"])
    def protect(spec):
        if spec["locked"]:
            raise pintle.AdmissionError("it is locked", code=409)

    with FakeCluster() as cluster:
        assert cluster.admit(widget(locked=True)).refusal is None
        refusal = cluster.admit(None, widget(locked=True)).refusal
        assert (str(refusal), refusal.code) == ("it is locked", 409)
        with pytest.raises(KeyError):
            cluster.admit(None, widget())


def test_a_hook_that_returns_a_verdict_fails_rather_than_admits():
    pintle.on.validate(*WIDGET)(lambda: False)
    with FakeCluster() as cluster, pytest.raises(TypeError, match=r"raise pintle\.AdmissionError"):
        cluster.admit(widget())


def test_a_converter_returns_only_what_differs_between_versions():
    pintle.on.convert(*WIDGET, to="v2")(lambda spec: {"spec": {"replicas": spec.get("size")}})
    with FakeCluster() as cluster:
        assert cluster.convert(widget(size=2), "v2") == widget(replicas=2) | {"apiVersion": "example.com/v2"}


def test_a_dataclass_gives_descriptions_defaults_rules_and_typed_columns():
    @dataclass
    class Spec:
        """What is wanted."""

        size: int = field(default=1, metadata={"name": "maxSize", "rules": {"self > 0": "be positive"}})

    @pintle.resource("example.com/v1", columns={"Size": ".spec.maxSize"})
    @dataclass
    class Widget:
        spec: Spec = field(default_factory=Spec)

    [entry] = _registry.current.resources
    spec = entry["schema"]["properties"]["spec"]
    assert (entry["kind"], entry["columns"][0]["type"], "description" in entry["schema"]) == (
        "Widget",
        "integer",
        False,
    )
    assert (spec["description"], spec["default"]) == ("What is wanted.", {"maxSize": 1})
    rules = [{"rule": "self > 0", "message": "be positive"}]
    assert spec["properties"]["maxSize"] == {"type": "integer", "default": 1, "x-kubernetes-validations": rules}
