import plugin
from pintle import Event
from pintle.testing import FakeCluster, make_object


def namespace(tier):
    metadata = {"name": "shop", "labels": {"tier": tier}}
    return make_object({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})


def test_a_create_passes():
    with FakeCluster(config={"label": "tier"}) as cluster:
        assert cluster.accept(Event("create", namespace("web")))


def test_an_update_passes_only_if_it_changes_the_label():
    config = plugin.Config(label="tier")
    assert plugin.accept(namespace("web"), namespace("data"), config)
    assert not plugin.accept(namespace("web"), namespace("web"), config)
