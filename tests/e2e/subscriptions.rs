//! A cached read in a reconcile wakes that key when the answer changes.

use crate::rig::*;

/// A bench whose ConfigMap informer has synced, so that no key runs again merely for that.
fn warm(changes: &str) -> Bench {
    let bench = Bench::running(changes);
    bench.settle_config_maps();
    bench
}

/// Waits until the latest reconcile of `reader` has these results, by the objects' `data.value`.
fn reader_sees(bench: &Bench, value: Value) {
    eventually(|| assert_eq!(bench.reconciles("reader").pop().unwrap()["results"][0]["data"]["value"], value));
}

fn reader_lists(bench: &Bench, names: &[&str]) {
    eventually(|| assert_eq!(bench.reconciles("reader").pop().unwrap()["results"][0], json!(names)));
}

/// Asserts that `change` does not wake the Widget `reader`.
#[track_caller]
fn reader_sleeps_through<T>(bench: &Bench, change: impl FnOnce() -> T) {
    let before = bench.reconciles("reader").len();
    change();
    bench.settle_config_maps();
    assert_eq!(bench.reconciles("reader").len(), before);
}

#[test]
fn a_get_follows_an_object_from_before_its_creation_to_its_deletion() {
    let bench = warm("");
    let first = bench.reconciled(&bench.widget("reader", "steps: [{get: {kind: ConfigMap, name: a}}]"));
    assert_eq!(first["results"], json!([null]));

    bench.config_map("a", "1");
    reader_sees(&bench, json!("1"));
    bench.config_map("a", "2");
    reader_sees(&bench, json!("2"));
    reader_sleeps_through(&bench, || bench.config_map("unread", "1"));
    bench.api.delete("ConfigMap", "a");
    reader_sees(&bench, Value::Null);
}

#[test]
fn a_list_follows_objects_into_and_out_of_its_selector() {
    let bench = warm("");
    bench.widget("reader", "steps: [{list: {kind: ConfigMap, options: {labelSelector: colour=blue}}}]");
    reader_lists(&bench, &[]);

    reader_sleeps_through(&bench, || ["a", "b"].map(|name| bench.config_map(name, "1")));
    bench.api.label("ConfigMap", "b", "colour", "blue");
    reader_lists(&bench, &["b"]);
    bench.api.label("ConfigMap", "a", "colour", "blue");
    reader_lists(&bench, &["a", "b"]);
    bench.api.label("ConfigMap", "b", "colour", "red");
    reader_lists(&bench, &["a"]);
    bench.api.delete("ConfigMap", "a");
    reader_lists(&bench, &[]);
}

#[test]
fn a_list_by_field_follows_that_field() {
    let bench = warm("");
    bench.widget("reader", "steps: [{list: {kind: ConfigMap, options: {fieldSelector: data.value=wanted}}}]");
    reader_lists(&bench, &[]);
    reader_sleeps_through(&bench, || bench.config_map("a", "other"));
    bench.config_map("a", "wanted");
    reader_lists(&bench, &["a"]);
    bench.config_map("a", "other");
    reader_lists(&bench, &[]);
}

#[test]
fn each_method_of_an_object_subscribes_to_what_it_shows_and_explain_names_the_field() {
    let bench = warm("");
    let owner = bench.config_map("owner", "")["metadata"]["uid"].take();
    bench.widget("subject", "value: 1");
    let look = |methods: &str| format!("{{look: {{at: {{name: subject}}, methods: [{methods}]}}}}");
    let singles = ["generation", "label", "labels", "annotation", "annotations", "owners", "finalizers", "deleting"];
    let mut narrow = Vec::from(singles.map(|method| (method, look(method))));
    narrow.extend([("field", look("/spec/value")), ("identity", look("kind, name, namespace, uid"))]);
    let whole = [
        ("parsed", look("name, to-json")),
        ("version", look("resource-version")),
        ("unopened", look("")),
        ("live", format!("{}, {{liveGet: {{name: subject}}}}", look("name"))),
        ("written", format!("{}, {{patch: {{name: subject, body: {{}}}}}}", look("name"))),
        ("failed", format!("{}, {{terminal: never}}", look("name"))),
        ("selected", "{look: {at: {name: subject, options: {labelSelector: '!x'}}, methods: [name]}}".into()),
    ];
    let readers = || narrow.iter().chain(&whole).map(|(name, _)| *name);
    narrow.iter().chain(&whole).for_each(|(name, steps)| drop(bench.widget(name, &format!("steps: [{steps}]"))));
    bench.settle();

    let metadata = |metadata: Value| json!({ "metadata": metadata });
    let owners = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner}]);
    for (patch, expected) in [
        (metadata(json!({"labels": {"other": "1"}})), "labels"),
        (metadata(json!({"labels": {"asked": "1"}})), "label labels"),
        (metadata(json!({"annotations": {"other": "1"}})), "annotations"),
        (metadata(json!({"annotations": {"asked": "1"}})), "annotation annotations"),
        (metadata(json!({"ownerReferences": owners})), "owners"),
        (metadata(json!({"finalizers": ["example.com/hold"]})), "finalizers"),
        (json!({"spec": {"other": 1}}), "generation"),
        (json!({"spec": {"value": 2}}), "generation field"),
        (Value::Null, "generation deleting"),
    ] {
        let before: Vec<_> = readers().map(|name| bench.reconciles(name).len()).collect();
        match &patch {
            Value::Null => bench.api.delete("Widget", "subject"),
            _ => _ = bench.api.patch("Widget", "subject", patch.clone()),
        }
        bench.settle();
        let woken = readers().zip(before).filter(|(name, before)| bench.reconciles(name).len() > *before);
        let expected = expected.split(' ').chain(whole.iter().map(|(name, _)| *name));
        assert_eq!(Vec::from_iter(woken.map(|(name, _)| name)), Vec::from_iter(expected), "{patch}");
    }

    let subject = format!("Widget.example.com {}/subject", bench.api.namespace);
    let text = bench.host.ask(&["explain", "widget", "field", "-n", &bench.api.namespace]).success();
    assert_contains(
        text,
        &[&format!("an update of {subject}, at /spec/value"), &format!("{subject} (only /spec/value)")],
    );
}

#[test]
fn a_lasting_instance_is_woken_by_a_field_that_it_did_not_look_at() {
    let bench = warm("config: {describe: {lastingInstance: true}}");
    bench.config_map("a", "1");
    bench.settle_config_maps();
    bench.reconciled(&bench.widget("reader", "steps: [{look: {at: {kind: ConfigMap, name: a}, methods: [name]}}]"));
    bench.config_map("a", "2");
    eventually(|| assert_eq!(bench.reconciles("reader").len(), 2));
}

#[test]
fn keys_that_all_list_names_sleep_through_updates_and_a_flood_of_creations_is_coalesced_and_named() {
    const KEYS: usize = 110;
    let bench = warm("");
    bench.config_map("listed", "1");
    bench.api.label("ConfigMap", "listed", "listed", "yes");
    let steps = "steps: [{list: {kind: ConfigMap, options: {labelSelector: listed}}}, {waitFor: {name: open}}]";
    bench.widget("open", "value: 1");
    bench.settle_config_maps();
    in_parallel(KEYS, |number| bench.widget(&format!("lister{number}"), steps));
    bench.settle();
    let listings = |names: Value| bench.reports(json!({"call": "reconcile", "results": [names]})).len();
    bench.api.annotate("ConfigMap", "listed", "noise", "1");
    bench.settle_config_maps();
    assert_eq!(listings(json!(["listed"])), KEYS);

    // The one worker waits, so each creation finds the keys of the last still queued.
    bench.api.delete("Widget", "open");
    let names = ["a", "b", "c", "d", "e", "f", "listed"];
    for name in &names[..6] {
        bench.api.create(json!({"kind": "ConfigMap", "metadata": {"name": name, "labels": {"listed": "yes"}}}));
    }
    eventually(|| {
        assert_contains(bench.host.controller(SCRIPTED)["message"].clone(), &["coalesced: the kind ConfigMap"])
    });
    bench.widget("open", "value: 1");
    eventually(|| assert!(listings(json!(names)) >= KEYS));
}

#[test]
fn a_finished_reconcile_replaces_the_subscriptions() {
    let bench = warm("");
    bench.reconciled(&bench.widget("reader", "steps: [{get: {kind: ConfigMap, name: old}}]"));
    bench.reconciled(&bench.widget("reader", "steps: [{get: {kind: ConfigMap, name: new}}]"));
    bench.settle();
    reader_sleeps_through(&bench, || bench.config_map("old", "1"));
    bench.config_map("new", "2");
    reader_sees(&bench, json!("2"));
}

#[test]
fn a_failed_reconcile_keeps_the_earlier_subscriptions() {
    let bench = warm("");
    bench.reconciled(&bench.widget("reader", "steps: [{get: {kind: ConfigMap, name: old}}]"));
    bench.reconciled(&bench.widget("reader", "steps: [{fail: {message: later, minDelayMs: 3600000}}]"));
    bench.settle();
    bench.config_map("old", "1");
    bench.wait_for_reconciles("reader", 3);
}

#[test]
fn a_key_whose_object_is_gone_is_forgotten() {
    let bench = Bench::running("config: {onReconcile: [{get: {kind: ConfigMap, name: a}}]}");
    let subscriptions = || bench.host.controller(SCRIPTED)["subscriptions"].as_u64().unwrap();
    bench.widget("reader", "value: 1");
    eventually(|| assert!(subscriptions() > 0));
    bench.api.delete("Widget", "reader");
    eventually(|| assert_eq!(subscriptions(), 0));
}

#[test]
fn a_live_read_subscribes_to_nothing() {
    let bench = warm("");
    bench.config_map("a", "1");
    bench.widget("reader", "steps: [{liveGet: {kind: ConfigMap, name: a}}, {liveList: {kind: ConfigMap}}]");
    reader_sees(&bench, json!("1"));
    reader_sleeps_through(&bench, || bench.config_map("a", "2"));
}

#[test]
fn a_read_in_a_predicate_subscribes_to_nothing() {
    let bench = warm(
        "
        watches: [{kind: Widget, predicates: [{callback: reading}]}]
        config: {onAccept: [{get: {kind: ConfigMap, name: a}}]}
        ",
    );
    bench.reconciled(&bench.widget("reader", "value: 1"));
    bench.wait_for(json!({"call": "accept", "name": "reader", "results": [null]}));
    reader_sleeps_through(&bench, || bench.config_map("a", "1"));
}

#[test]
fn readers_in_all_controllers_share_one_informer_which_stops_after_the_last() {
    let bench = Bench::with(Host::new(&Cluster::shared()).timer("informer-linger", "200ms"));
    bench.load_as("first", "");
    bench.load_as("second", "");
    bench.config_map("a", "1");
    bench.widget("reader", "steps: [{get: {kind: ConfigMap, name: a}}]");
    for controller in ["first", "second"] {
        bench.wait_for(json!({"controller": controller, "results": [{"name": "a"}]}));
    }
    let requests = |resource| bench.host.requests().resource(resource);
    for resource in ["widgets", "configmaps"] {
        eventually(|| assert_eq!(requests(resource).open_watches().len(), 1));
        assert_eq!(requests(resource).verb("list").len(), 1);
        assert_eq!(requests(resource).verb("get").len(), 0);
    }

    bench.api.delete("Widget", "reader");
    eventually(|| assert_eq!(requests("configmaps").open_watches().len(), 0));
    assert_eq!(requests("widgets").open_watches().len(), 1);
}

#[test]
fn an_unsynced_cache_is_an_error_and_the_key_wakes_when_it_syncs() {
    let cluster = Cluster::shared();
    let proxy = Proxy::to(&cluster);
    let bench = Bench::with(Host::new(&cluster).through(&proxy).timer("sync-wait", "200ms"));
    bench.load("");
    bench.config_map("a", "1");
    proxy.freeze("configmaps");

    let first = bench.reconciled(&bench.widget("reader", "steps: [{list: {kind: ConfigMap}}]"));
    assert_eq!(first["results"][0]["error"], "NotSynced");
    proxy.heal();
    reader_lists(&bench, &["a"]);
}

#[test]
fn objects_that_came_by_watch_are_compressed_unnoticed() {
    let bench = warm("");
    let value = |number: usize| format!("{number} {}", "of a kind ".repeat(400));
    bench.config_map("c0", &value(0));
    bench.settle_config_maps();
    bench.reconciled(&bench.widget("reader", "steps: [{get: {kind: ConfigMap, name: c0}}]"));
    reader_sleeps_through(&bench, || {
        in_parallel(300, |number| bench.config_map(&format!("d{number}"), &value(number)))
    });

    let bytes = bench.host.informer("configmaps")["bytes"].as_u64().unwrap();
    assert!(bytes < 300 * 4000 / 2, "{bytes}");
    for (name, number) in [("c0", 0), ("d150", 150)] {
        let results = bench.results_of(&format!("[{{get: {{kind: ConfigMap, name: {name}}}}}]"));
        assert_eq!(results[0]["data"]["value"], value(number));
    }
}
