"""What the Python SDK adds to the host's children. test_family.py has the rules that all SDKs share."""

import json
import re
import tracemalloc
from pathlib import Path
from typing import Any

import pytest

import pintle
from pintle import Children, Key, Object
from pintle.testing import FakeCluster

WIDGET = ("example.com/v1", "Widget")
KINDS = [("v1", "ConfigMap")]
KEY = Key(group="example.com", kind="Widget", namespace="ns", name="w")


def widget(*names: str, **spec: Any) -> dict[str, Any]:
    metadata = {"namespace": "ns", "name": "w", "labels": {"ours": "yes"}}
    return {"apiVersion": WIDGET[0], "kind": WIDGET[1], "metadata": metadata, "spec": {"names": names, **spec}}


def config_map(name: str, **data: str) -> dict[str, Any]:
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "other", "name": name}, "data": data}


def names(cluster: FakeCluster) -> str:
    return "".join(it.name for it in cluster.api.list("v1", "ConfigMap"))


def stored(cluster: FakeCluster) -> Object:
    return cluster.api.list(*WIDGET)[0]


def add_each(spec: Any, children: Children) -> None:
    for name in spec["names"]:
        children.add(config_map(name))


def start(cluster: FakeCluster, *wanted: str) -> None:
    cluster.api.create(widget(*wanted))
    cluster.settle()


def leave(cluster: FakeCluster) -> None:
    cluster.api.patch(widget(), {"metadata": {"labels": None}})
    cluster.settle()


def test_the_reflector_of_the_manual_copies_repairs_and_prunes() -> None:
    manual = (Path(__file__).parents[3] / "docs/python.md").read_text()
    exec(re.findall(r"## Children\n.*?```python\n(.*?)```", manual, re.DOTALL)[0], {"pintle": pintle})

    with FakeCluster() as cluster:
        api = cluster.api

        def copies() -> dict[str, Any]:
            cluster.settle()
            return {it.namespace: it["data"] for it in api.list("v1", "Secret") if it.namespace != "platform"}

        shop, _, _ = (
            api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"tier": tier}}})
            for name, tier in [("shop", "web"), ("blog", "web"), ("vault", "data")]
        )
        metadata = {"namespace": "platform", "name": "token", "annotations": {"example.com/reflect-to": "tier=web"}}
        data = {"key": "MQ=="}
        source = api.create({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})
        assert copies() == {"blog": data, "shop": data}

        api.patch(api.list("v1", "Secret", namespace="blog")[0], {"data": {"key": "Mg=="}})
        api.patch(shop, {"metadata": {"labels": None}})
        assert copies() == {"blog": data}

        api.patch(source, {"metadata": {"annotations": {"example.com/reflect-to": "tier in"}}})
        with pytest.raises(pintle.ApiError, match="cannot parse the selector"):
            cluster.settle()
        assert len(api.list("v1", "Secret")) == 2

        api.delete(source)
        assert copies() == {}


@pytest.mark.parametrize("ending", ["raise", "apply and raise", "wrong result"])
def test_a_handler_that_fails_prunes_nothing(ending: str) -> None:
    @pintle.on.reconcile(*WIDGET, children=KINDS)
    def handler(spec: Any, children: Children) -> str | None:
        add_each(spec, children)
        if "a" in spec["names"]:
            return None
        if ending == "wrong result":
            return "done"
        if ending == "apply and raise":
            children.apply()
        raise TypeError("halfway")

    with FakeCluster() as cluster:
        start(cluster, "a")
        cluster.api.patch(widget(), widget("b"))
        with pytest.raises(TypeError):
            cluster.settle()
        assert names(cluster) == ("ab" if ending == "apply and raise" else "a")


def test_a_child_that_fails_stops_neither_the_others_nor_the_pruning_and_fails_the_key() -> None:
    pintle.on.reconcile(*WIDGET, children=KINDS)(add_each)

    def refuse(request: str) -> None:
        if request.endswith(("/b", "/c")):
            raise pintle.ApiError("Forbidden", "over quota", code=403)

    with FakeCluster() as cluster:
        start(cluster, "a")
        cluster.api.patch(widget(), widget(*"bcd"))
        cluster.intercept = refuse
        with pytest.raises(pintle.ApiError, match=r"ConfigMap other/b \(and 1 more\): over quota") as failure:
            cluster.settle()
        assert (failure.value.reason, names(cluster)) == ("Forbidden", "d")


def test_stale_caches_defer_a_prune() -> None:
    pintle.on.reconcile(*WIDGET, children=KINDS)(add_each)
    with FakeCluster() as cluster:
        start(cluster, "a")
        cluster.api.patch(widget(), widget("b"))
        for cluster.caches_are_current, left in [(False, "ab"), (True, "b")]:
            cluster.settle()
            assert (pintle.confirm(), names(cluster)) == (cluster.caches_are_current, left)


def test_handlers_share_one_set_of_children_and_options_go_by_child() -> None:
    pintle.on.reconcile(*WIDGET, children=KINDS)(add_each)

    @pintle.on.reconcile(*WIDGET, children=KINDS)
    def second(children: Children) -> None:
        children.add(config_map("x"), adopt=True)
        children.add(config_map("y"))

    with FakeCluster() as cluster:
        for name in "xy":
            cluster.api.create(config_map(name))
        start(cluster, "a", "b")
        cluster.api.patch(widget(), widget("a"))
        cluster.settle()
        applies = [f"apply ConfigMap other/{name}" for name in "abx"]
        assert cluster.take_writes() == [*applies, "delete ConfigMap other/b"]


def test_a_body_that_is_added_in_a_loop_is_held_once() -> None:
    size, children = 100_000, Children(KEY)
    tracemalloc.start()
    for number in range(200):
        body = config_map("big", text="x" * size)
        body["metadata"]["namespace"] = f"ns{number}"
        children.add(body)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10 * size

    sent = []
    with FakeCluster() as cluster:
        cluster._host.sync_children = lambda owner, wanted, keep, options: sent.extend(wanted) or []
        children.apply()
    assert [len(child.namespaces) for child in sent] == [200]


@pytest.mark.parametrize(("prune_on_leave", "left"), [(False, "a"), (True, "")])
def test_an_owner_that_only_the_delete_handler_still_selects_has_left(prune_on_leave: bool, left: str) -> None:
    pintle.on.reconcile(*WIDGET, labels="ours", children=KINDS, prune_on_leave=prune_on_leave)(add_each)
    pintle.on.delete(*WIDGET, finalizer="example.com/ours")(lambda: None)
    with FakeCluster() as cluster:
        start(cluster, "a")
        leave(cluster)
        assert (names(cluster), stored(cluster).finalizers) == (left, ["example.com/ours"])
        cluster.api.delete(widget())
        cluster.settle()
        assert names(cluster) == ""


def test_an_object_that_only_the_reconcile_handler_still_selects_loses_the_finalizer() -> None:
    pintle.on.reconcile(*WIDGET)(lambda: None)
    pintle.on.delete(*WIDGET, labels="ours", finalizer="example.com/ours")(lambda: pytest.fail("it is not deleted"))
    with FakeCluster() as cluster:
        start(cluster)
        cluster.caches_are_current = False
        leave(cluster)
        assert stored(cluster).finalizers == ["example.com/ours"]
        cluster.caches_are_current = True
        cluster.settle()
        assert stored(cluster).finalizers == []


def test_orphans_are_released_even_while_the_delete_handler_fails() -> None:
    pintle.on.reconcile(*WIDGET, children=KINDS)(add_each)
    pintle.on.delete(*WIDGET, finalizer="example.com/ours")(lambda: 1 / 0)
    with FakeCluster() as cluster:
        start(cluster, "a")
        cluster.api.delete(widget(), propagation="Orphan")
        with pytest.raises(ZeroDivisionError):
            cluster.settle()
        assert [it.labels for it in cluster.api.list("v1", "ConfigMap")] == [{}]


def test_the_children_of_an_owner_that_nobody_saw_go_outlast_the_grace_period_only() -> None:
    pintle.on.reconcile(*WIDGET, children=KINDS)(add_each)
    with FakeCluster() as cluster:
        with Children(Key(group="earlier.example.com", kind="Gadget", name="g")) as children:
            children.add(config_map("a"))
        for seconds, left in [(0, "a"), (599, "a"), (1, "")]:
            cluster.advance(seconds)
            cluster.settle()
            assert names(cluster) == left


def test_a_key_that_names_no_object_has_children_in_a_with_block() -> None:
    wanted, reports = ["a", "b"], []

    @pintle.on.startup
    def declare(settings: pintle.Settings) -> None:
        settings.children.append(pintle.ChildKind("v1", "ConfigMap", namespace="other"))

    @pintle.on.key
    def gather(key: Key) -> None:
        with Children(key) as children:
            add_each({"names": wanted}, children)
        reports.append(children.report)

    with FakeCluster() as cluster:
        cluster.reconcile(Key(name="all"))
        wanted.pop()
        cluster.reconcile(Key(name="all"))
        parts = [[[it.name for it in part] for part in (r.current, r.written, r.pruned)] for r in reports]
        assert parts == [[["a", "b"], ["a", "b"], []], [["a"], [], ["b"]]]


def test_an_immutable_child_is_replaced_only_if_asked() -> None:
    @pintle.on.reconcile(*WIDGET, children=KINDS)
    def handler(spec: Any, children: Children) -> None:
        children.add(config_map("a", k=spec["names"][0]), replace_immutable=spec.get("replace", False))

    def refuse(request: str) -> None:
        if request.startswith("apply") and names(cluster):
            raise pintle.ApiError("Invalid", "immutable", code=422)

    with FakeCluster() as cluster:
        cluster.intercept = refuse
        start(cluster, "1")
        cluster.api.patch(widget(), widget("2"))
        with pytest.raises(pintle.ApiError, match="immutable"):
            cluster.settle()
        cluster.api.patch(widget(), widget("2", replace=True))
        cluster.settle()
        assert cluster.api.list("v1", "ConfigMap")[0]["data"] == {"k": "2"}


def test_an_object_too_deep_to_load_gets_a_warning_with_the_path_and_no_finalizer() -> None:
    pintle.on.delete(*WIDGET, finalizer="example.com/ours")(lambda spec: None)
    with FakeCluster() as cluster:
        cluster.api.create(widget(text='\\"' + "[" * 300, values={"deep": json.loads("[" * 300 + "]" * 300)}))
        with pytest.raises(pintle.PermanentError, match="Widget ns/w>: /spec/values/deep is nested") as failure:
            cluster.settle()
        events = [(it.regarding, it.warning, it.reason, it.message) for it in cluster.events]
        assert events == [(KEY, True, "InvalidObject", str(failure.value))]
        assert stored(cluster).finalizers == []

        cluster.api.patch(widget(), {"spec": {"values": None}})
        cluster.settle()
        assert stored(cluster).finalizers == ["example.com/ours"]


def test_the_description_has_each_kind_of_children_once() -> None:
    in_hub = pintle.ChildKind("v1", "Secret", namespace="shop", cluster="hub")
    pintle.on.reconcile(*WIDGET, labels="ours", children=[*KINDS, in_hub], prune_on_leave=True)(add_each)
    pintle.on.reconcile("v1", "Service", children=KINDS)(add_each)
    pintle.on.delete(*WIDGET, labels="ours", finalizer="example.com/ours")(lambda: None)
    pintle.on.delete("v1", "Service", labels="ours", finalizer="example.com/ours")(lambda: None)
    watches = FakeCluster()._plugin.description.document["watches"]
    assert [
        (it["kind"]["cluster"], it["kind"]["kind"], it["namespace"], it["route"]["to"], it.get("pruneOnLeave"))
        for it in watches
    ] == [
        ("", "Widget", "", "self", True),
        ("", "Service", "", "self", None),
        ("", "ConfigMap", "", "children", None),
        ("hub", "Secret", "shop", "children", None),
        ("", "Service", "", "self", None),
    ]


def test_no_other_handler_keeps_the_host_from_pruning_on_leave() -> None:
    pintle.on.reconcile(*WIDGET, labels="ours", children=KINDS, prune_on_leave=True)(add_each)
    pintle.on.reconcile(*WIDGET, labels="ours")(lambda: None)
    watches = FakeCluster()._plugin.description.document["watches"]
    assert [it.get("pruneOnLeave") for it in watches if it["route"]["to"] == "self"] == [True, True]

    pintle.on.delete(*WIDGET, labels="other", finalizer="example.com/ours")(lambda: None)
    with pytest.raises(TypeError, match="add_each has prune_on_leave, so give lambda the same selectors"):
        FakeCluster()


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: pintle.on.reconcile(*WIDGET)(add_each), "declare their kinds"),
        (lambda: pintle.on.reconcile(*WIDGET, children=("v1", "Secret")), "a list of kinds"),
        (lambda: pintle.on.reconcile(*WIDGET, prune_on_leave=True), "goes with `children`"),
        (lambda: [pintle.on.reconcile(*WIDGET, labels=it, children=KINDS)(add_each) for it in "ab"], "same selectors"),
        (lambda: list(map(Children(KEY).add, [config_map("a"), config_map("a", k="2")])), "other/a was added twice"),
        (lambda: Children(KEY).add(config_map("a"), namespace=[widget()]), "takes a name"),
        (lambda: Children(KEY).add({"data": {}}), "needs an apiVersion"),
    ],
)
def test_a_mistake_is_explained(mistake: Any, advice: str) -> None:
    with pytest.raises((TypeError, ValueError), match=advice):
        mistake()
