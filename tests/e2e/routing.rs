//! Which keys an event wakes.

use sha2::{Digest, Sha256};

use crate::rig::*;

/// Widgets that route to themselves, and ConfigMaps that take this route.
fn with_config_maps_to(route: &str) -> Bench {
    Bench::running(&format!("watches: [{{kind: Widget}}, {{kind: ConfigMap, route: {route}}}]"))
}

fn reference(owner: &Value, controller: bool) -> Value {
    json!({
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": controller,
    })
}

/// Two reconciled Widgets, and then a ConfigMap that both own and the first controls.
fn make_child(bench: &Bench) {
    let [controlling, other] = ["controlling", "other"].map(|name| bench.widget(name, "value: 1"));
    bench.settle();
    let owners = [reference(&controlling, true), reference(&other, false)];
    bench.api.apply(json!({"kind": "ConfigMap", "metadata": {"name": "child", "ownerReferences": owners}}));
}

#[test]
fn by_default_an_event_wakes_the_objects_own_key() {
    let bench = Bench::running("watches: [{kind: Widget}, {kind: ConfigMap}]");
    bench.config_map("a", "1");
    bench.wait_for(json!({"call": "reconcile", "kind": "ConfigMap", "namespace": bench.api.namespace, "name": "a"}));
    bench.settle();
    assert_eq!(bench.reconciles("a").len(), 1);
}

#[test]
fn a_watch_routed_to_none_wakes_nothing_and_serves_reads() {
    let bench = with_config_maps_to("{to: none}");
    bench.config_map("a", "1");
    bench.settle_config_maps();
    assert_eq!(bench.reports(json!({"kind": "ConfigMap"})).len(), 0);
    assert_eq!(bench.host.requests().resource("configmaps").verb("list").len(), 1);
}

#[test]
fn a_childs_every_change_wakes_its_controlling_owner_alone() {
    let bench = with_config_maps_to("{to: owner, group: example.com, kind: Widget}");
    make_child(&bench);
    bench.wait_for_reconciles("controlling", 2);
    bench.api.label("ConfigMap", "child", "changed", "true");
    bench.wait_for_reconciles("controlling", 3);
    bench.api.delete("ConfigMap", "child");
    bench.wait_for_reconciles("controlling", 4);

    bench.settle_config_maps();
    assert_eq!(bench.reconciles("other").len(), 1);
    assert_eq!(bench.reconciles("child").len(), 0);
}

#[test]
fn any_owner_wakes_all_owners_also_as_they_lose_the_child() {
    let bench = with_config_maps_to("{to: owner, group: example.com, kind: Widget, anyOwner: true}");
    make_child(&bench);
    bench.wait_for_reconciles("controlling", 2);
    bench.wait_for_reconciles("other", 2);
    bench.api.patch("ConfigMap", "child", json!({"metadata": {"ownerReferences": []}}));
    bench.wait_for_reconciles("controlling", 3);
    bench.wait_for_reconciles("other", 3);
}

#[test]
fn owner_labels_cross_namespaces_and_are_for_one_controller() {
    let bench = Bench::new();
    let (here, there) = (&bench.api.namespace, bench.cluster.new_namespace());
    bench.load(&format!(
        "
        watches: [{{kind: Widget}}, {{kind: ConfigMap, namespace: {0}, route: {{to: owner-label}}}}]
        grants: [{{apiGroups: ['*'], resources: ['*'], verbs: ['*'], namespaces: [{here}, {0}]}}]
        ",
        there.namespace
    ));
    for (controller, owner) in [("another", "theirs"), (SCRIPTED, "ours")] {
        let key = format!("/example.com/Widget/{here}/{owner}");
        let hash = hex::encode(&Sha256::digest(&key)[..16]);
        there.apply(json!({"kind": "ConfigMap", "metadata": {
            "name": owner,
            "labels": {"pintle.dev/controller": controller, "pintle.dev/owner": hash},
            "annotations": {"pintle.dev/owner-key": key},
        }}));
    }
    bench.wait_for(json!({"call": "reconcile", "kind": "Widget", "namespace": here, "name": "ours"}));
    assert_eq!(bench.reconciles("theirs").len(), 0);
}

#[test]
fn a_guest_maps_an_event_to_any_keys() {
    let bench = with_config_maps_to("{to: map, callback: by-annotation}");
    bench.api.apply("{kind: ConfigMap, metadata: {name: source, annotations: {wakes: 'a,b'}}}");
    bench.wait_for(json!({"call": "map", "event": "create", "callback": "by-annotation"}));
    bench.wait_for_reconciles("a", 1);
    bench.wait_for_reconciles("b", 1);
    assert_eq!(bench.reconciles("source").len(), 0);
}

#[test]
fn an_event_whose_map_failed_is_tried_again() {
    let bench = Bench::running(
        "{watches: [{kind: ConfigMap, route: {to: map}}], config: {onMap: [{fail: {message: not yet}}]}}",
    );
    bench.api.apply("{kind: ConfigMap, metadata: {name: source, annotations: {wakes: a}}}");
    eventually(|| assert!(bench.reports(json!({"call": "map", "name": "source"})).len() >= 2));
    assert_eq!(bench.reconciles("a").len(), 0);
}

#[test]
fn an_object_that_leaves_a_narrowed_watch_is_deleted_for_it() {
    let bench = Bench::running("watches: [{kind: Widget, labelSelector: marker, predicates: [{callback: observe}]}]");
    bench.widget("outside", "value: 1");
    bench.reconciled(&bench.labelled_widget("inside", "marker: 'true'"));
    bench.api.label("Widget", "inside", "marker", Value::Null);
    bench.wait_for(json!({"event": "delete", "name": "inside"}));
    assert_eq!(bench.reports(json!({"name": "outside"})).len(), 0);
}
