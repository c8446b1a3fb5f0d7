"""Holds `FakeCluster` to the cases that a real host passes. tests/fixtures/family/README.md describes them."""

import json
from pathlib import Path
from typing import Any

import pytest

import pintle
from pintle.testing import FakeCluster

CASES = json.loads((Path(__file__).parents[3] / "tests/fixtures/family/cases.json").read_text())
WIDGET = ("example.com/v1", "Widget")


def parts_of(name: str) -> tuple[str, str, str, str]:
    """The API version, kind, namespace and name in `KIND NAMESPACE/NAME`."""
    kind, namespace, name = name.replace("/", " ").split()
    return WIDGET[0] if kind == "Widget" else "v1", kind, namespace, name


def named(name: str, rest: dict[str, Any]) -> dict[str, Any]:
    api_version, kind, namespace, name = parts_of(name)
    metadata = {**rest.get("metadata", {}), "namespace": namespace, "name": name}
    return {**rest, "apiVersion": api_version, "kind": kind, "metadata": metadata}


def get(cluster: pintle.Cluster, name: str) -> pintle.Object | None:
    api_version, kind, namespace, name = parts_of(name)
    return cluster.get(api_version, kind, name, namespace=namespace)


def reconcile(
    body: pintle.Object, spec: Any, cluster: pintle.Cluster, children: pintle.Children, patch: pintle.Patch
) -> pintle.Requeue | None:
    options = {name: spec.get(name, False) for name in ("exact", "adopt")}
    for name, rest in spec.get("children", {}).items():
        children.add(named(name, rest), **options)
    for name, namespaces in spec.get("copies", {}).items():
        if source := get(cluster, name):
            children.add(source, namespace=namespaces, copy=True, **options)
    for api_version, kind, namespace, name in map(parts_of, spec.get("keep", [])):
        children.keep(api_version, kind, name, namespace=namespace)
    if spec.get("keepAll"):
        children.keep_all()
    report = children.apply(check=False)

    names = {part: [it.name for it in getattr(report, part)] for part in ("foreign", "waiting", "failed")}
    cluster.set_status(body, {**spec.get("status", {}), "generation": body.generation, **names})
    for condition in spec.get("conditions", []):
        patch.set_condition(**condition)
    return pintle.Requeue(1) if report.failed else None


def finalize(spec: Any) -> pintle.Requeue | None:
    return pintle.Requeue(3600) if spec.get("hold") else None


def filled(value: Any, variables: dict[str, Any]) -> Any:
    if isinstance(value, dict):
        return {name: filled(it, variables) for name, it in value.items()}
    if isinstance(value, list):
        return [filled(it, variables) for it in value]
    return variables[value[1:]] if isinstance(value, str) and value.startswith("$") else value


def compare(found: Any, pattern: Any, variables: dict[str, Any], path: str) -> None:
    if isinstance(pattern, dict):
        for name, it in pattern.items():
            compare((found or {}).get(name), it, variables, f"{path}.{name}")
    elif isinstance(pattern, list):
        assert isinstance(found, list), path
        assert len(found) == len(pattern), f"{path} is {found}"
        for index, it in enumerate(pattern):
            compare(found[index], it, variables, f"{path}[{index}]")
    elif isinstance(pattern, str) and pattern.startswith("$"):
        assert found is not None, path
        assert variables.setdefault(pattern[1:], found) == found, path
    elif isinstance(pattern, str) and pattern.startswith("!"):
        assert found not in (None, variables[pattern[1:]]), path
    else:
        assert found == pattern, path


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_fake_does_as_a_real_host(case: Any) -> None:
    config, kinds = case.get("config", {}), [("v1", "ConfigMap"), ("v1", "Secret")]
    prunes = config.get("pruneOnLeave", False)
    pintle.on.reconcile(*WIDGET, labels="family=yes", children=kinds, prune_on_leave=prunes)(reconcile)
    if config.get("finalizer"):
        pintle.on.delete(*WIDGET, labels="family=yes", finalizer="example.com/family")(finalize)

    variables: dict[str, Any] = {}
    with FakeCluster() as cluster:
        for number, step in enumerate(case["steps"], 1):
            body = filled(step.get("with"), variables)
            match step:
                case {"put": name}:
                    cluster.api.create(named(name, body))
                case {"patch": name}:
                    cluster.api.patch(named(name, {}), body, subresource="status" if "status" in body else "")
                case {"delete": name}:
                    cluster.api.delete(named(name, {}), propagation="Orphan" if step.get("orphan") else "Background")
                case {"expect": patterns}:
                    cluster.settle()
                    for name, pattern in patterns.items():
                        found = get(cluster.api, name)
                        assert (found is None) == (pattern is None), f"step {number}: {name}"
                        compare(found and found.body, pattern, variables, f"step {number}: {name}")
                case _:
                    pytest.fail(f"step {number} is of no known kind")
