use std::cell::Cell;
use std::time::Duration;

use crate::*;

fn read() -> Widget {
    Cluster::local().get("shop", "w").unwrap().unwrap()
}

fn set_ready(widget: &Widget, status: bool, message: &str) -> bool {
    Cluster::local().set_condition(widget, Condition::new("Ready", status, "Checked", message)).unwrap()
}

/// Has someone else patch the object just before the plugin's first patch.
fn race(cluster: &TestCluster, patch: Value) {
    let patch = Cell::new(Some(patch));
    cluster.intercept(move |cluster, request| {
        if let Some(patch) = (request.verb == "patch").then(|| patch.take()).flatten() {
            cluster.patch(&request.key, patch);
        }
        Ok(())
    });
}

#[test]
fn a_condition_is_written_only_when_it_changes_and_its_time_only_with_its_status() {
    let cluster = TestCluster::new();
    let key = cluster.put(widget("w", json!({})));
    let time = || cluster.get(&key)["status"]["conditions"][0]["lastTransitionTime"].clone();

    assert!(set_ready(&read(), false, "one"));
    cluster.advance(Duration::from_secs(60));
    assert!(!set_ready(&read(), false, "one"));
    assert_eq!(cluster.take_writes(), ["patch Widget.example.com shop/w status"]);

    assert!(set_ready(&read(), false, "two"));
    assert_eq!(time(), "2030-01-01T00:00:00Z");
    assert!(set_ready(&read(), true, "two"));
    assert_eq!(time(), "2030-01-01T00:01:00Z");
}

#[test]
fn a_condition_keeps_what_others_write_meanwhile_and_observes_the_generation_that_was_read() {
    let cluster = TestCluster::new();
    let key = cluster.put(widget("w", json!({})));
    let theirs = json!({"type": "Theirs", "status": "True", "extra": 1});
    race(&cluster, json!({"spec": {"size": 2}, "status": {"count": 3, "conditions": [theirs]}}));

    set_ready(&read(), true, "");
    let status = &cluster.get(&key)["status"];
    assert_eq!((&status["count"], &status["conditions"][0]), (&json!(3), &theirs));
    assert_eq!(Condition::find(status, "Ready"), Some(Condition::new("Ready", true, "Checked", "").observing(1)));
}

#[test]
fn an_unchanged_status_costs_no_request_unless_this_reconcile_wrote_it() {
    let cluster = TestCluster::new();
    let key = cluster.put(widget("w", json!({})));
    let set = |counts: &'static [u32]| {
        let reconcile = move |cx: &Context, widget: &Object| {
            counts.iter().try_for_each(|count| cx.set_status(widget, &json!({"count": count})).map(drop))?;
            Ok(Action::Done)
        };
        load(&cluster, Controller::new().reconcile(Watch::of::<Widget>(), reconcile)).reconcile(&key).unwrap();
    };
    set(&[1]);
    set(&[2, 1]);
    assert_eq!(cluster.get(&key)["status"]["count"], 1);

    cluster.intercept(|_, request| if request.cached { Ok(()) } else { Err(Error::new("Request", request.verb)) });
    set(&[1]);
}

#[test]
fn a_new_status_drops_old_fields_and_keeps_the_conditions() {
    let cluster = TestCluster::new();
    let key = cluster.put(widget("w", json!({})));
    cluster.patch(&key, json!({"status": {"old": 1, "conditions": [{"type": "A"}]}}));
    for expected in [true, false] {
        assert_eq!(Cluster::local().set_status(&read(), &json!({"new": 1, "none": null})).unwrap(), expected);
    }
    assert_eq!(cluster.get(&key)["status"], json!({"new": 1, "conditions": [{"type": "A"}]}));
}

#[test]
fn a_later_namesake_gets_neither_status_nor_finalizer() {
    let cluster = TestCluster::new();
    let key = cluster.put(widget("w", json!({})));
    let old = read();
    cluster.delete(&key);
    cluster.put(widget("w", json!({})));

    assert!(!set_ready(&old, true, ""));
    assert!(Cluster::local().add_finalizer(&old, "example.com/ours").unwrap_err().is("NotFound"));
    assert_eq!(cluster.take_writes(), NOTHING);
}

#[test]
fn a_finalizer_comes_before_the_reconcile_and_goes_after_the_cleanup_and_others_stay() {
    let cluster = TestCluster::new();
    let key = cluster.put(widget("w", json!({"size": 1})));
    let finalizers = || cluster.get(&key)["metadata"]["finalizers"].clone();
    let controller = Controller::of::<Widget>(|_, widget| {
        assert!(widget.has_finalizer("example.com/ours") && !widget.deleting());
        Ok(Action::Done)
    });
    let controller = controller.finalize("example.com/ours", |_, widget: &Widget| match widget.spec.size {
        1 => Err(Error::new("Busy", "")),
        2 => Ok(Action::RequeueAfter(Duration::from_secs(1))),
        _ => Ok(Action::Done),
    });
    let controller = load(&cluster, controller);

    race(&cluster, json!({"metadata": {"finalizers": ["example.com/theirs"]}}));
    controller.settle().unwrap();
    let both = json!(["example.com/theirs", "example.com/ours"]);
    assert_eq!(finalizers(), both);

    cluster.delete(&key);
    assert!(controller.settle().unwrap_err().is("Busy"));
    cluster.patch(&key, json!({"spec": {"size": 2}}));
    controller.settle().unwrap();
    assert_eq!(finalizers(), both);

    cluster.patch(&key, json!({"spec": {"size": 0}}));
    controller.settle().unwrap();
    assert_eq!(finalizers(), json!(["example.com/theirs"]));
}

#[test]
fn ensure_creates_or_changes_only_the_object_that_is_meant_and_only_if_it_differs() {
    let cluster = TestCluster::new();
    let write = || Cluster::local().write_to(&Kind::of::<ConfigMap>(), "shop", "m");
    let body = |value: &str| json!({"data": {"a/b": value}});
    assert!(write().compare_only().ensure(&body("1")).unwrap().object.is_none());
    let created = write().ensure(&body("1")).unwrap().object.unwrap();
    assert!(write().ensure(&body("2")).unwrap_err().is("Conflict"));
    assert!(write().if_uid("another").ensure(&body("2")).unwrap_err().is("Conflict"));

    cluster.take_writes();
    assert!(!write().if_uid(created.uid()).ensure(&body("1")).unwrap().written);
    assert_eq!(write().compare_only().ensure(&body("2")).unwrap().differences, ["/data/a~1b"]);
    assert_eq!(cluster.take_writes(), NOTHING);

    cluster.patch(&created.key(), json!({"data": {"theirs": "1"}}));
    let as_read = || write().if_uid(created.uid()).if_version(created.resource_version());
    assert!(!as_read().ensure(&body("1")).unwrap().written);
    assert!(as_read().ensure(&body("2")).unwrap_err().is("Conflict"));
    assert!(write().if_uid(created.uid()).exact().ensure(&body("2")).unwrap().written);
    assert_eq!(cluster.get(&created.key())["data"], json!({"a/b": "2"}));
}
