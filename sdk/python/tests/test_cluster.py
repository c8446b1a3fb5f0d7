import pytest

import pintle
from pintle.testing import FakeCluster


@pytest.fixture
def api():
    with FakeCluster() as cluster:
        yield cluster.api


def config_map(name="a", **data):
    metadata = {"namespace": "ns", "name": name, "labels": data}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, "abc"),
        ({"namespace": "other"}, ""),
        ({"labels": {"x": "1"}}, "ac"),
        ({"labels": "x in (1, 2), y"}, "ab"),
        ({"labels": "!y"}, "c"),
        ({"labels": "x notin (1),y!=2"}, "b"),
        ({"fields": "data.x=2"}, "b"),
    ],
)
def test_a_list_is_selected_and_sorted(api, options, names):
    for body in (config_map("c", x="1"), config_map("a", x="1", y="1"), config_map("b", x="2", y="1")):
        api.create(body)
    assert "".join(found.name for found in api.list("v1", "ConfigMap", **options)) == names


def test_a_write_spares_a_later_namesake(api):
    old = api.create(config_map())
    api.delete(old)
    api.delete(old, missing_ok=True)
    api.create(config_map())
    for write in (api.delete, api.update, lambda target: api.patch(target, {})):
        with pytest.raises(pintle.ApiError) as failure:
            write(old)
        assert (failure.value.code, failure.value.reason) == (409, "Conflict")


def test_an_apply_drops_only_what_the_last_one_had(api):
    api.create(config_map(theirs="1"))
    api.apply(config_map(first="1"))
    api.apply(config_map(rehearsed="1"), dry_run=True)
    assert api.apply(config_map(second="1"))["data"] == {"theirs": "1", "second": "1"}


def test_a_child_has_one_controlling_owner_in_its_own_namespace(api):
    owner, child = api.create(config_map("owner")), {}
    pintle.adopt(child, owner)
    pintle.adopt(child, owner)
    assert (child["metadata"]["namespace"], child["metadata"]["name"]) == ("ns", "owner")
    assert [reference["uid"] for reference in child["metadata"]["ownerReferences"]] == [owner.uid]
    with pytest.raises(ValueError, match="already controlled"):
        pintle.adopt(child, api.create(config_map("rival")))
    with pytest.raises(ValueError, match="outside"):
        pintle.adopt({"metadata": {"namespace": "other"}}, owner)


def test_an_object_never_prints_its_content(api):
    assert repr(api.create(config_map(password="open"))) == "<ConfigMap ns/a>"


def test_ensure_changes_only_the_object_that_was_meant(api: pintle.Cluster) -> None:
    made = api.ensure(config_map(k="1", old="1"))
    assert (made.written, api.ensure(config_map(k="1", old="1"), uid=made.object.uid).written) == (True, False)
    with pytest.raises(pintle.ApiError, match="not the object that was meant"):
        api.ensure(config_map(k="2"))
    compared = api.ensure(config_map(k="2"), compare_only=True)
    assert (compared.written, compared.differences) == (False, ["/metadata/labels/k", "/data/k"])
    assert api.ensure(config_map(k="1"), uid=made.object.uid).object["data"] == {"k": "1"}
