use pintle_sdk::serde_json::json;
use pintle_sdk::testing::{TestCluster, TestController, object};

use super::*;

/// Two namespaces of the web tier, one of another, and a Secret for the web tier.
fn setup() -> (TestCluster, TestController, Key) {
    let cluster = TestCluster::new();
    for (name, tier) in [("platform", "web"), ("shop", "web"), ("blog", "web"), ("batch", "jobs")] {
        cluster.put(
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"tier": tier}}}),
        );
    }
    let metadata = json!({"namespace": "platform", "name": "token", "annotations": {REFLECT_TO: "tier=web"}});
    let source =
        cluster.put(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"a": "1"}}));
    let controller = cluster.load(reflector, json!({"sourceNamespace": "platform"})).unwrap();
    (cluster, controller, source)
}

fn reflect_to(cluster: &TestCluster, source: &Key, selector: &str) {
    cluster.patch(source, json!({"metadata": {"annotations": {REFLECT_TO: selector}}}));
}

#[test]
fn each_selected_namespace_gets_a_copy_that_follows_the_source() {
    let (cluster, controller, source) = setup();
    controller.settle().unwrap();
    assert_eq!(cluster.take_writes(), ["apply Secret blog/token", "apply Secret shop/token"]);

    cluster.patch(&source, json!({"stringData": {"a": "2"}}));
    controller.settle().unwrap();
    assert_eq!(cluster.get(&Key::of::<Secret>("shop", "token"))["data"], cluster.get(&source)["data"]);
}

#[test]
fn copies_move_with_the_selector_and_go_with_the_source() {
    let (cluster, controller, source) = setup();
    controller.settle().unwrap();
    reflect_to(&cluster, &source, "tier=jobs");
    controller.settle().unwrap();
    assert_eq!(cluster.keys(&Kind::of::<Secret>()), [Key::of::<Secret>("batch", "token"), source.clone()]);

    cluster.delete(&source);
    controller.settle().unwrap();
    assert_eq!(cluster.keys(&Kind::of::<Secret>()), []);
}

#[test]
fn a_typo_in_the_selector_is_reported_and_costs_no_copy() {
    let (cluster, controller, source) = setup();
    controller.settle().unwrap();
    reflect_to(&cluster, &source, "tier in web");
    assert!(controller.settle().unwrap_err().is_terminal());
    assert_eq!(cluster.take_events()[0].reason, "InvalidSelector");
    assert_eq!(cluster.keys(&Kind::of::<Secret>()).len(), 3);
}

#[test]
fn a_secret_that_is_not_a_copy_is_left_alone() {
    let (cluster, controller, _) = setup();
    cluster.put(Secret { metadata: named("shop", "token"), ..Secret::default() });
    controller.settle().unwrap();
    assert_eq!(cluster.take_writes(), ["apply Secret blog/token"]);
    assert_eq!(cluster.take_events()[0].reason, "NameConflict");
}

#[test]
fn a_copy_has_the_users_labels_and_is_neither_a_source_nor_a_deploy_tools() {
    let (cluster, controller, source) = setup();
    cluster.patch(&source, json!({"metadata": {"labels": {"team": "a", "app.kubernetes.io/managed-by": "Helm"}}}));
    controller.settle().unwrap();
    let copy = object(cluster.get(&Key::of::<Secret>("shop", "token")));
    let keys = copy.labels().keys().chain(copy.annotations().keys());
    assert_eq!(Vec::from_iter(keys.filter(|key| !key.starts_with("pintle.dev/"))), ["team"]);
}
