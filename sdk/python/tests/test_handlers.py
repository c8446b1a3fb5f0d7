import pytest

import pintle
from pintle import Event, Key
from pintle.http import Response
from pintle.testing import FakeCluster, make_object

WIDGET = ("example.com/v1", "Widget")
KEY = Key(group="example.com", kind="Widget", namespace="ns", name="a")


def widget(name="a", spec=None, **metadata):
    metadata = {"namespace": "ns", "name": name, **metadata}
    return {"apiVersion": WIDGET[0], "kind": WIDGET[1], "metadata": metadata, "spec": spec or {}}


def stored(cluster):
    return cluster.api.get(*WIDGET, "a", namespace="ns")


def test_a_patch_sends_only_what_differs_and_the_status_apart():
    @pintle.on.reconcile(*WIDGET)
    def mirror(spec, patch, **_):
        patch.status.update(size=spec["size"], absent=None)
        patch.labels["seen"] = "yes"

    with FakeCluster() as cluster:
        cluster.api.create(widget(spec={"size": 1}))
        cluster.settle()
        assert cluster.take_writes() == ["patch Widget ns/a/status", "patch Widget ns/a"]
        cluster.api.patch(widget(), {"spec": {"size": 2}})
        cluster.settle()
        assert cluster.take_writes() == ["patch Widget ns/a/status"]
        assert (stored(cluster)["status"], stored(cluster).labels) == ({"size": 2}, {"seen": "yes"})


def test_a_patch_is_sent_even_when_its_handler_fails():
    @pintle.on.reconcile(*WIDGET)
    def fail(patch):
        patch.set_condition("Ready", False, "Broken")
        raise pintle.PermanentError("broken")

    with FakeCluster() as cluster:
        cluster.api.create(widget())
        with pytest.raises(pintle.PermanentError):
            cluster.reconcile(KEY)
        assert stored(cluster).field("/status/conditions/0/reason") == "Broken"


def test_a_condition_keeps_others_and_its_time_until_it_flips():
    @pintle.on.reconcile(*WIDGET)
    def judge(spec, patch):
        patch.set_condition("Ready", spec["size"] < 3, "Judged")

    with FakeCluster() as cluster:
        cluster.api.create({**widget(), "status": {"conditions": [{"type": "Theirs"}]}})
        times = []
        for size in (1, 2, 3):
            cluster.api.patch(widget(), {"spec": {"size": size}})
            cluster.settle()
            theirs, ours = stored(cluster)["status"]["conditions"]
            times.append(ours["lastTransitionTime"])
            cluster.advance(60)
        assert theirs == {"type": "Theirs"}
        assert times == ["2030-01-01T00:00:00Z", "2030-01-01T00:00:00Z", "2030-01-01T00:02:00Z"]


def test_a_condition_goes_in_one_write_with_the_rest_of_the_status():
    @pintle.on.reconcile(*WIDGET)
    def work(patch):
        patch.status["phase"] = "Up"
        patch.set_condition("Ready", True, "Done")

    with FakeCluster() as cluster:
        cluster.api.create(widget())
        cluster.settle()
        assert len(cluster.take_writes()) == 1
        assert stored(cluster).field("/status/phase") == "Up"
        assert stored(cluster).field("/status/conditions/0/reason") == "Done"


def test_a_finalizer_comes_first_and_goes_only_after_the_cleanup():
    seen, results = [], [None, pintle.Requeue(5)]

    @pintle.on.reconcile(*WIDGET)
    def work(body, patch):
        seen.append(body.finalizers)
        patch.set_condition("Ready", True, "Done")

    @pintle.on.delete(*WIDGET, finalizer="example.com/ours")
    def clean_up():
        return results.pop()

    with FakeCluster() as cluster:
        cluster.api.create(widget(finalizers=["example.com/theirs"]))
        cluster.reconcile(KEY)
        cluster.api.delete(widget())
        assert cluster.reconcile(KEY) == 5
        assert stored(cluster).finalizers == ["example.com/theirs", "example.com/ours"]
        cluster.settle()
        assert stored(cluster).finalizers == ["example.com/theirs"]
        assert seen == [["example.com/theirs", "example.com/ours"]]


def test_keys_without_a_watched_object_go_to_the_key_handler():
    calls = set()

    @pintle.on.reconcile(pintle.EVERYTHING, labels="wanted", skip=[("v1", "Event")], interval=60)
    def each(name):
        calls.add(f"object {name}")
        pintle.enqueue(Key(name="all"))

    @pintle.on.map(*WIDGET, labels="points")
    def pointed(labels):
        yield Key(name=labels["points"])

    @pintle.on.key
    def other(name):
        calls.add(f"key {name}")

    with FakeCluster() as cluster:
        cluster.api.create(widget(labels={"wanted": ""}))
        cluster.api.create(widget("b", labels={"points": "there"}))
        cluster.api.delete(cluster.api.create(widget("c", labels={"wanted": ""})))
        cluster.settle()
        assert calls == {"object a", "key all", "key there", "key c"}
        assert cluster.reconcile(KEY) == 60


def test_a_plugin_reaches_its_surroundings():
    @pintle.on.reconcile(*WIDGET)
    def call_out(body):
        pintle.add_to_counter("calls", labels={"to": "api"})
        pintle.warn(body, reason="Calling", message="now")
        pintle.http.post("https://example.com", json=pintle.secret("token").decode()).raise_for_status()

    with FakeCluster() as cluster:
        cluster.secrets["token"] = b"open"
        cluster.http = lambda request: Response(429 if request.body == b'"open"' else 400, headers={"Retry-After": "7"})
        cluster.api.create(widget())
        with pytest.raises(pintle.TemporaryError, match="429") as failure:
            cluster.settle()
        assert failure.value.delay == 7
        assert cluster.metrics == {"calls{to=api}": 1}
        assert [(event.regarding, event.warning) for event in cluster.events] == [(KEY, True)]


def test_the_description_has_each_watch_once():
    @pintle.on.startup
    def configure(settings):
        settings.resync = 1.5
        settings.gates.append((lambda new: True, [("*/", "*")]))

    @pintle.on.delete(*WIDGET, finalizer="example.com/ours", namespace="ns")
    @pintle.on.reconcile(*WIDGET, namespace="ns", owns=[("v1", "Secret")], when=[pintle.LABELS_CHANGED, lambda: True])
    def handler(): ...

    def watch(group, kind, **rest):
        return {"kind": {"cluster": "", "group": group, "version": "v1", "kind": kind}, "namespace": "ns", **rest}

    assert FakeCluster()._plugin.description.document == {
        "watches": [
            watch(
                "example.com",
                "Widget",
                predicates=[{"builtin": "labels-changed"}, {"callback": "lambda"}],
                route={"to": "self"},
            ),
            watch("", "Secret", predicates=[], route={"to": "owner", "group": "example.com", "kind": "Widget"}),
        ],
        "predicates": [{"callback": "lambda-2", "kinds": [{"group": "*", "version": "", "kind": "*"}]}],
        "finalizers": ["example.com/ours"],
        "grants": [],
        "resyncSeconds": 2,
    }


async def _coroutine(): ...


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: pintle.on.create, "level-triggered"),
        (lambda: pintle.on.reconcile("widgets"), "an API version and a kind"),
        (lambda: pintle.on.reconcile(*WIDGET, lables="a"), "no option 'lables'"),
        (lambda: pintle.on.reconcile(*WIDGET)(lambda diff: None), "takes 'diff'"),
        (lambda: pintle.on.reconcile(*WIDGET)(_coroutine), "is async"),
        (pintle.now, "there is no host"),
    ],
)
def test_a_mistake_is_explained_at_import(mistake, advice):
    with pytest.raises((AttributeError, TypeError, RuntimeError), match=advice):
        mistake()


def test_a_result_of_the_wrong_type_is_an_error():
    pintle.predicate(lambda: None)
    pintle.on.reconcile(*WIDGET)(lambda: {"as": "in kopf"})
    with FakeCluster() as cluster:
        with pytest.raises(TypeError, match="not bool"):
            cluster.accept(Event("create", make_object(widget())))
        cluster.api.create(widget())
        with pytest.raises(TypeError, match=r"patch\.status"):
            cluster.settle()
