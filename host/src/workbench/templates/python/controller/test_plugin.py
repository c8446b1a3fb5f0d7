import plugin  # noqa: F401 (importing it registers its handlers)
from pintle.testing import FakeCluster

WORLD = {"namespace": "default", "name": "world"}


def test_a_greeting_gets_a_config_map_that_goes_with_it():
    with FakeCluster(config={"salutation": "Hello"}) as cluster:
        api = cluster.api
        api.create({"apiVersion": "example.com/v1", "kind": "Greeting", "metadata": WORLD, "spec": {"who": "you"}})
        cluster.settle()

        assert api.get("v1", "ConfigMap", **WORLD)["data"] == {"message": "Hello, you!"}
        assert api.get("example.com/v1", "Greeting", **WORLD).field("/status/conditions/0/status") == "True"
        assert cluster.take_writes() == ["apply ConfigMap default/world", "patch Greeting default/world/status"]

        api.delete(api.get("example.com/v1", "Greeting", **WORLD))
        cluster.settle()
        assert api.get("v1", "ConfigMap", **WORLD) is None
