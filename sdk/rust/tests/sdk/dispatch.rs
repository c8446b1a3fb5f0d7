use std::time::Duration;

use pintle_sdk::k8s_openapi::api::core::v1::Secret;
use pintle_sdk::testing::object;

use crate::*;

/// Fails with what it was called as, and for what.
fn tell(who: &'static str) -> impl Fn(&Context, &Object) -> Result<Action> {
    move |_, object| Err(Error::new(who, object.to_json()))
}

#[test]
fn each_key_goes_to_its_own_function_and_named_kinds_win_over_a_wildcard() {
    let cluster = TestCluster::new();
    let controller = Controller::new()
        .reconcile(Watch::every(EveryKind::new()), tell("Any"))
        .reconcile(Watch::of::<Widget>(), tell("Local"))
        .reconcile(Watch::of::<Widget>().in_cluster("hub"), tell("Hub"))
        .reconcile_keys(Watch::of::<Secret>(), |_, _| Err(Error::new("Key", "")))
        .other_keys(|_, _| Err(Error::new("Other", "")));
    let controller = load(&cluster, controller);
    for (key, expected) in [
        (cluster.put(widget("w", json!({}))), "Local"),
        (cluster.put_in("hub", widget("w", json!({}))), "Hub"),
        (cluster.put(config_map("shop", "m", json!({}))), "Any"),
        (Key::of::<Secret>("shop", "absent"), "Key"),
        (Key::synthetic("all"), "Other"),
    ] {
        assert_eq!(controller.reconcile(&key).unwrap_err().reason(), expected);
    }
}

#[test]
fn the_primary_is_read_as_its_watch_sees_it() {
    let cluster = TestCluster::new();
    let watch = Watch::of::<Widget>().labels(&Selector::parse("on").unwrap()).fields("spec.size=1").metadata_only();
    let controller = load(&cluster, Controller::new().reconcile(watch, tell("Called")));
    let key = cluster.put(widget("w", json!({"size": 1})));
    assert_eq!(controller.reconcile(&key).unwrap(), Action::Done);

    cluster.patch(&key, json!({"metadata": {"labels": {"on": ""}}}));
    let seen = controller.reconcile(&key).unwrap_err();
    assert!(seen.is("Called") && !seen.message().contains("spec"), "{seen}");

    cluster.patch(&key, json!({"spec": {"size": 2}}));
    assert_eq!(controller.reconcile(&key).unwrap(), Action::Done);
}

#[test]
fn a_wildcards_member_is_read_in_the_best_version_that_is_allowed() {
    let cluster = TestCluster::new();
    let kind = |version| Kind::new("example.com", version, "Widget");
    for version in ["v3", "v2", "v1"] {
        cluster.serve(&kind(version), "widgets", true);
    }
    let watch = Watch::every(EveryKind::new().allow([kind("v1"), kind("v2")]));
    let controller = load(&cluster, Controller::new().reconcile(watch, tell("Called")));
    cluster.intercept(|_, request| Err(Error::new("Read", &*request.version)));
    assert_eq!(controller.reconcile(&Key::of::<Widget>("shop", "w")).unwrap_err().message(), "v2");
}

#[test]
fn a_malformed_object_is_set_aside_from_a_list_and_is_an_error_alone() {
    let cluster = TestCluster::new();
    cluster.put(widget("bad", json!({"size": "big"})));
    cluster.put(widget("good", json!({"size": 1})));

    let list = Cluster::local().list::<Widget>(&Selector::everything()).unwrap();
    assert_eq!(list.iter().map(AnyObject::name).collect::<Vec<_>>(), ["good"]);
    assert_eq!(list.malformed()[0].0.name(), "bad");
    assert!(list.complete().unwrap_err().is("Malformed"));
    assert!(cluster.take_log()[0].1.contains("Widget.example.com shop/bad has an unexpected shape"));
    assert!(Cluster::local().get::<Widget>("shop", "bad").unwrap_err().is("Malformed"));
}

#[test]
fn an_object_that_either_function_cannot_parse_gets_a_warning_and_no_finalizer() {
    fn done<T>(_: &Context, _: &T) -> Result<Action> {
        Ok(Action::Done)
    }
    let widgets = Watch::of::<Widget>;
    for controller in [
        Controller::new().reconcile(widgets(), done::<Widget>).finalize("example.com/a", done::<Object>),
        Controller::new().reconcile(widgets(), done::<Object>).finalize("example.com/a", done::<Widget>),
    ] {
        let cluster = TestCluster::new();
        let key = cluster.put(widget("w", json!({"size": "big"})));
        let error = load(&cluster, controller).reconcile(&key).unwrap_err();
        assert!(error.is("Malformed") && error.is_terminal());
        assert_eq!(cluster.take_writes(), NOTHING);
        let [event] = cluster.take_events().try_into().unwrap();
        assert!(event.warning && event.reason == "Malformed");
        assert!(event.message.ends_with(r#"at spec.size: invalid type: string "big", expected u32"#), "{event:?}");
    }
}

#[test]
fn the_warning_about_a_secret_has_the_path_and_no_value() {
    let cluster = TestCluster::new();
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": named("shop", "s"), "data": {"pin": 4711}});
    let key = cluster.put(secret);
    load(&cluster, Controller::of::<Secret>(|_, _| Ok(Action::Done))).reconcile(&key).unwrap_err();
    assert_eq!(cluster.take_events()[0].message, "Secret shop/s has an unexpected shape at data.pin");
}

#[test]
fn an_orphaned_owners_children_are_released_even_if_its_cleanup_fails() {
    let cluster = TestCluster::new();
    let reconcile = |cx: &Context, widget: &Widget| {
        let mut children = cx.children(widget);
        children.add(ConfigMap { metadata: named("far", "a"), ..ConfigMap::default() });
        children.sync().map(|_| Action::Done)
    };
    let controller = Controller::of(reconcile).finalize("example.com/a", tell("Stuck")).owns::<ConfigMap>();
    let (controller, key) = (load(&cluster, controller), cluster.put(widget("w", json!({}))));
    controller.settle().unwrap();

    cluster.orphan(&key);
    assert!(controller.reconcile(&key).unwrap_err().is("Stuck"));
    let metadata = cluster.get(&map_key("far", "a"))["metadata"].take();
    assert!(metadata["uid"].is_string() && metadata["labels"].is_null(), "{metadata}");
}

#[test]
fn the_children_of_an_owner_that_no_watch_covers_stay_until_it_goes() {
    let cluster = TestCluster::new();
    let key = cluster.put(widget("w", json!({})));
    let earlier = Controller::of::<Widget>(|cx, widget| {
        let mut children = cx.children(widget);
        children.add(ConfigMap { metadata: named("far", "a"), ..ConfigMap::default() });
        children.sync().map(|_| Action::Done)
    });
    load(&cluster, earlier.owns::<ConfigMap>()).settle().unwrap();

    let controller = load(&cluster, Controller::new().owns::<ConfigMap>());
    controller.settle().unwrap();
    assert!(!cluster.get(&map_key("far", "a")).is_null());
    cluster.delete(&key);
    controller.settle().unwrap();
    assert_eq!(cluster.keys(&Kind::any()), []);
}

#[test]
fn a_parse_error_shows_nothing_of_a_secret() {
    let secret = object(json!({"apiVersion": "v1", "kind": "Secret", "data": {"pin": "aHVudGVy"}}));
    let error = secret.field::<u32>("/data/pin").unwrap_err();
    assert!(error.message().contains("/data/pin") && !error.message().contains("aHVudGVy"), "{error}");
}

#[test]
fn a_write_of_what_was_read_spares_a_later_namesake_and_revives_nothing() {
    let cluster = TestCluster::new();
    let key = cluster.put(config_map("shop", "m", json!({})));
    let api = Cluster::local();
    let read: ConfigMap = api.get("shop", "m").unwrap().unwrap();

    cluster.delete(&key);
    assert!(api.apply(&read).is_err());
    api.delete(&read).unwrap();
    assert!(cluster.get(&key).is_null());

    cluster.put(config_map("shop", "m", json!({"new": "1"})));
    assert!(api.patch(&read, &json!({"data": null})).unwrap_err().is("Invalid"));
    assert!(api.delete(&read).unwrap_err().is("Conflict"));
    assert_eq!(cluster.get(&key)["data"], json!({"new": "1"}));
}

#[test]
fn a_handle_is_written_in_the_cluster_that_it_came_from() {
    let cluster = TestCluster::new();
    cluster.put_in("hub", config_map("shop", "m", json!({})));
    let found = Cluster::named("hub").objects(&Kind::of::<ConfigMap>()).list().unwrap();
    Cluster::local().delete(&found[0]).unwrap();
    assert_eq!(cluster.take_writes(), ["delete ConfigMap shop/m in cluster hub"]);
}

#[test]
fn the_clock_metrics_and_queue_are_the_tests() {
    let cluster = TestCluster::new();
    let controller = Controller::new().other_keys(|cx, key| {
        runtime::set_gauge("second", &[("key", &key.name)], runtime::now().as_second() as f64)?;
        cx.enqueue_after(key, Duration::from_secs(5))?;
        Ok(Action::Done)
    });
    cluster.advance(Duration::from_secs(7));
    load(&cluster, controller).reconcile(&Key::synthetic("a")).unwrap();
    assert_eq!(cluster.metric("second", &[("key", "a")]), Some(1_893_456_007.0));
    assert_eq!(cluster.take_enqueued(), [(Key::synthetic("a"), Duration::from_secs(5))]);
}

#[test]
fn settling_gives_up_on_a_controller_that_always_writes() {
    let cluster = TestCluster::new();
    cluster.put(widget("w", json!({})));
    let grow =
        |cx: &Context, it: &Widget| cx.patch(it, &json!({"spec": {"size": it.spec.size + 1}})).map(|_| Action::Done);
    assert!(load(&cluster, Controller::of(grow)).settle().unwrap_err().is("NeverSettles"));
}

#[test]
fn an_object_has_left_a_watch_by_crd_label_when_its_crd_loses_the_label() {
    let cluster = TestCluster::new();
    let widgets = Kind::of::<Widget>();
    cluster.serve(&widgets, "widgets", true);
    let object = widget("w", json!({}));
    let key = Key::new(&widgets, object["metadata"]["namespace"].as_str().unwrap(), "w");
    cluster.put(object);
    let watch = Watch::every(EveryKind::new().crd_labels(&Selector::parse("team=a").unwrap()));
    let touch = |cx: &Context, it: &Object| cx.patch(it, &json!({"spec": {"size": 1}})).map(|_| Action::Done);
    let controller = load(&cluster, Controller::new().reconcile(watch, touch));

    for (team, writes) in [("a", 1), ("b", 0)] {
        cluster.label_crd(&widgets, &[("team", team)]);
        controller.reconcile(&key).unwrap();
        assert_eq!(cluster.take_writes().len(), writes, "{team}");
    }
}
