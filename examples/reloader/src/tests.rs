use std::time::Duration;

use pintle_sdk::testing::{TestCluster, TestController};

use super::*;

/// A Deployment that uses the ConfigMap `settings`, and that the reloader has seen.
fn setup() -> (TestCluster, TestController, Key) {
    let cluster = TestCluster::new();
    put_config(&cluster, "settings", "1");
    let deployment = cluster.put(json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"namespace": "shop", "name": "web", "labels": {"example.com/reload": "true"}},
        "spec": {"template": {"spec": {"volumes": [{"configMap": {"name": "settings"}}]}}},
    }));
    let controller = cluster.load(reloader, json!({})).unwrap();
    controller.settle().unwrap();
    assert_eq!(cluster.take_writes(), ["patch Deployment.apps shop/web"]);
    (cluster, controller, deployment)
}

fn put_config(cluster: &TestCluster, name: &str, value: &str) -> Key {
    cluster.put(Dynamic::new(&Kind::of::<ConfigMap>(), "shop", name).with("data", json!({"value": value})))
}

fn use_optional(cluster: &TestCluster, deployment: &Key, name: &str) {
    let containers = json!([{"envFrom": [{"configMapRef": {"name": name, "optional": true}}]}]);
    cluster.patch(deployment, json!({"spec": {"template": {"spec": {"containers": containers}}}}));
}

/// As `kubectl rollout undo` does, it brings back a revision's annotations and Pod template.
fn undo(cluster: &TestCluster, deployment: &Key, revision: &Value) {
    let mut object = cluster.get(deployment);
    object["metadata"]["annotations"] = revision["metadata"]["annotations"].clone();
    object["spec"] = revision["spec"].clone();
    cluster.put(object);
}

fn reloaded_at(cluster: &TestCluster, deployment: &Key) -> Value {
    cluster.get(deployment)["spec"]["template"]["metadata"]["annotations"][RELOADED_AT].take()
}

#[test]
fn first_sight_rolls_nothing_and_each_change_rolls_once() {
    let (cluster, controller, deployment) = setup();
    assert_eq!(reloaded_at(&cluster, &deployment), Value::Null);

    for (value, time) in [("2", "2030-01-01T00:01:00Z"), ("1", "2030-01-01T00:02:00Z")] {
        cluster.advance(Duration::from_secs(60));
        put_config(&cluster, "settings", value);
        controller.settle().unwrap();
        assert_eq!(reloaded_at(&cluster, &deployment), time);
        assert_eq!((cluster.take_writes().len(), cluster.take_events().len()), (1, 1));
    }
}

#[test]
fn a_config_map_that_is_labelled_deleted_or_restored_rolls_nothing() {
    let (cluster, controller, _) = setup();
    let settings = Key::of::<ConfigMap>("shop", "settings");
    cluster.patch(&settings, json!({"metadata": {"labels": {"team": "a"}}}));
    controller.settle().unwrap();
    cluster.delete(&settings);
    controller.settle().unwrap();
    put_config(&cluster, "settings", "1");
    controller.settle().unwrap();
    assert!(cluster.take_writes().is_empty());
}

#[test]
fn a_new_reference_is_noted_and_not_rolled_a_second_time() {
    let (cluster, controller, deployment) = setup();
    put_config(&cluster, "extra", "1");
    let containers = json!([{"envFrom": [{"configMapRef": {"name": "extra"}}]}]);
    cluster.patch(&deployment, json!({"spec": {"template": {"spec": {"containers": containers}}}}));
    controller.settle().unwrap();
    assert_eq!(reloaded_at(&cluster, &deployment), Value::Null);

    put_config(&cluster, "extra", "2");
    controller.settle().unwrap();
    assert_eq!(cluster.take_events()[0].message, "Rolled out for a change of ConfigMap extra");
}

#[test]
fn a_cache_that_lags_cannot_roll_twice() {
    let (cluster, controller, deployment) = setup();
    put_config(&cluster, "settings", "2");
    cluster.freeze_cache();
    controller.reconcile(&deployment).unwrap();
    assert!(controller.reconcile(&deployment).unwrap_err().is("Conflict"));
    assert_eq!(cluster.take_events().len(), 1);
}

#[test]
fn every_way_to_use_a_config_map_is_found() {
    let spec = json!({
        "volumes": [{"configMap": {"name": "a"}}, {"projected": {"sources": [{"configMap": {"name": "b"}}]}}],
        "initContainers": [{"name": "init", "envFrom": [{"configMapRef": {"name": "c"}}, {"secretRef": {"name": "s"}}]}],
        "containers": [{"env": [{"name": "X", "valueFrom": {"configMapKeyRef": {"name": "d", "key": "x"}}}]}],
    });
    assert_eq!(Vec::from_iter(config_maps_in(&spec).into_keys()), ["a", "b", "c", "d"]);
}

#[test]
fn an_optional_config_map_rolls_when_it_comes_and_when_it_goes() {
    let (cluster, controller, deployment) = setup();
    use_optional(&cluster, &deployment, "extra");
    controller.settle().unwrap();
    assert_eq!(cluster.take_events(), []);

    let extra = put_config(&cluster, "extra", "1");
    controller.settle().unwrap();
    assert_eq!(cluster.take_events().len(), 1);
    cluster.delete(&extra);
    controller.settle().unwrap();
    assert_eq!(cluster.take_events().len(), 1);
}

#[test]
fn a_config_map_that_one_use_requires_is_not_optional() {
    let (cluster, controller, deployment) = setup();
    use_optional(&cluster, &deployment, "settings");
    cluster.delete(&Key::of::<ConfigMap>("shop", "settings"));
    controller.settle().unwrap();
    assert_eq!(reloaded_at(&cluster, &deployment), Value::Null);
}

#[test]
fn an_undo_stands_even_if_it_changes_which_config_maps_are_used() {
    for also_uses_another in [false, true] {
        let (cluster, controller, deployment) = setup();
        let first = cluster.get(&deployment);
        put_config(&cluster, "settings", "2");
        if also_uses_another {
            use_optional(&cluster, &deployment, "extra");
        }
        controller.settle().unwrap();
        undo(&cluster, &deployment, &first);
        controller.settle().unwrap();
        assert_eq!(cluster.get(&deployment)["spec"], first["spec"]);

        put_config(&cluster, "settings", "1");
        controller.settle().unwrap();
        assert_ne!(reloaded_at(&cluster, &deployment), Value::Null);
    }
}

#[test]
fn a_change_that_comes_with_an_undo_is_not_missed() {
    let (cluster, controller, deployment) = setup();
    let first = cluster.get(&deployment);
    put_config(&cluster, "settings", "2");
    controller.settle().unwrap();
    undo(&cluster, &deployment, &first);
    put_config(&cluster, "settings", "1");
    controller.settle().unwrap();
    assert_ne!(reloaded_at(&cluster, &deployment), Value::Null);
}

#[test]
fn what_a_version_without_the_label_noted_rolls_nothing_until_a_change() {
    let (cluster, controller, deployment) = setup();
    use_optional(&cluster, &deployment, "gone");
    // The digest of `settings` is as that version wrote it.
    let noted = json!({"settings": "aa1ba29b9712d959", "gone": "0123456789abcdef"}).to_string();
    cluster.patch(&deployment, json!({"metadata": {"labels": {SEEN: null}, "annotations": {SEEN: noted}}}));
    controller.settle().unwrap();
    assert_eq!(reloaded_at(&cluster, &deployment), Value::Null);

    cluster.patch(&deployment, json!({"metadata": {"labels": {SEEN: null}}}));
    put_config(&cluster, "settings", "2");
    controller.settle().unwrap();
    assert_ne!(reloaded_at(&cluster, &deployment), Value::Null);
}
