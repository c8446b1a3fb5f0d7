use pintle_sdk::k8s_openapi::api::core::v1::ConfigMap;
use pintle_sdk::serde_json::{Value, json};
use pintle_sdk::testing::{TestCluster, TestController, object};

use super::*;

const SELECTOR: &str = "configmanagement.gke.io/namespace-selector";

fn namespace_with(name: &str, labels: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
}

fn selector(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "configmanagement.gke.io/v1", "kind": "NamespaceSelector", "metadata": {"name": name}, "spec": spec})
}

fn dynamic(label: &str) -> Value {
    json!({"mode": "dynamic", "selector": {"matchLabels": {label: "yes"}}})
}

fn map_key(namespace: &str) -> Key {
    Key::of::<ConfigMap>(namespace, "settings")
}

/// The source `platform/settings`, with its one copy in `shop`.
fn converged() -> (TestCluster, TestController) {
    let cluster = TestCluster::new();
    cluster.put(selector("web", dynamic("web")));
    cluster.put(namespace_with("platform", json!({"web": "yes"})));
    cluster.put(namespace_with("shop", json!({"web": "yes"})));
    cluster.put(namespace_with("batch", json!({})));
    cluster.put(json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"namespace": "platform", "name": "settings", "annotations": {SELECTOR: "web"}},
        "data": {"k": "v"},
    }));
    let controller = cluster.load(namespace, json!({})).unwrap();
    controller.settle().unwrap();
    assert_eq!(cluster.take_writes(), ["apply ConfigMap shop/settings"]);
    assert_eq!(cluster.take_events(), []);
    (cluster, controller)
}

#[test]
fn a_copy_has_the_users_labels_and_annotations_and_none_of_a_tools() {
    let (cluster, controller) = converged();
    let metadata = json!({
        "labels": {"team": "a", "app.kubernetes.io/managed-by": "configmanagement.gke.io"},
        "annotations": {"note": "b", "configsync.gke.io/manager": ":root", "kubectl.kubernetes.io/last-applied-configuration": "{}"},
        "finalizers": ["example.com/hold"],
    });
    cluster.patch(&map_key("platform"), json!({"metadata": metadata}));
    controller.settle().unwrap();

    let copy = object(cluster.get(&map_key("shop")));
    let keys = copy.labels().keys().chain(copy.annotations().keys());
    assert_eq!(keys.filter(|key| !key.starts_with("pintle.dev/")).collect::<Vec<_>>(), ["team", "note"]);
    assert!(copy.finalizers().is_empty());
}

#[test]
fn an_unusable_selector_is_told_on_itself_and_on_the_source_and_prunes_nothing() {
    let expression = json!({"matchExpressions": [{"key": "a", "operator": "In"}]});
    for (spec, reason) in [
        (json!({"mode": "dynamic"}), "EmptySelector"),
        (json!({"mode": "dynamic", "selector": expression}), "InvalidSelector"),
        (json!({"mode": "dynamic", "selector": 7}), "InvalidSelector"),
        (json!({"mode": "eager", "selector": dynamic("other")["selector"]}), "InvalidSelector"),
        (json!({"selector": dynamic("other")["selector"]}), "StaticMode"),
    ] {
        let (cluster, controller) = converged();
        let key = cluster.put(selector("web", spec));
        let error = controller.settle().unwrap_err();
        assert!(error.is(reason) && error.is_terminal(), "{error}");

        let events: Vec<_> = cluster.take_events().into_iter().map(|it| (it.regarding, it.reason)).collect();
        assert_eq!(events, [(map_key("platform"), reason.into()), (key, reason.into())]);
        assert!(cluster.take_writes().is_empty());
    }
}

#[test]
fn a_terminating_source_loses_its_copies() {
    let (cluster, controller) = converged();
    cluster.patch(&map_key("platform"), json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    cluster.delete(&map_key("platform"));
    controller.settle().unwrap();
    assert_eq!(cluster.take_writes(), ["delete ConfigMap shop/settings"]);
}

#[test]
fn a_service_account_token_is_not_copied() {
    let (cluster, controller) = converged();
    cluster.put(json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"namespace": "platform", "name": "token", "annotations": {SELECTOR: "web"}},
        "type": "kubernetes.io/service-account-token",
    }));
    controller.settle().unwrap();
    assert_eq!(cluster.take_events()[0].reason, "NotCopyable");
    assert!(cluster.take_writes().is_empty());
}

#[test]
fn a_namespace_event_passes_only_if_the_set_of_selectors_that_pick_it_changes() {
    let (cluster, controller) = converged();
    cluster.put(selector("db", dynamic("db")));
    cluster.put(selector("broken", json!({"selector": 7})));
    let state = |labels| object(namespace_with("shop", labels));
    let passes = |event| controller.accepts("selection-changed", &event).unwrap();
    let update = |new| Event::Update { old: state(json!({"web": "yes"})), new: state(new) };

    assert!(passes(update(json!({}))));
    assert!(passes(update(json!({"web": "yes", "db": "yes"}))));
    assert!(!passes(update(json!({"web": "yes", "noise": "1"}))));
    assert!(passes(Event::Create { object: state(json!({"db": "yes"})), initial_list: false }));
    assert!(!passes(Event::Create { object: state(json!({})), initial_list: false }));
}

#[test]
fn a_changed_namespace_or_copy_is_synced_alone_and_a_changed_selector_syncs_all() {
    let (cluster, controller) = converged();
    let created = |key: Key| Event::Create { object: object(cluster.get(&key)), initial_list: false };
    let writes_for = |changes| {
        controller.reconcile_changes(&map_key("platform"), changes).unwrap();
        cluster.take_writes()
    };
    // Only a sync that covers `shop` would repair this.
    cluster.patch(&map_key("shop"), json!({"data": {"k": "drift"}}));
    assert!(writes_for(Vec::new()).is_empty());

    let new = cluster.put(namespace_with("new", json!({"web": "yes"})));
    assert_eq!(writes_for(vec![created(new)]), ["apply ConfigMap new/settings"]);
    cluster.patch(&map_key("new"), json!({"data": {"k": "drift"}}));
    assert_eq!(writes_for(vec![created(map_key("new"))]), ["apply ConfigMap new/settings"]);
    let unselected = cluster.put(namespace_with("new", json!({})));
    assert_eq!(writes_for(vec![created(unselected)]), ["delete ConfigMap new/settings"]);

    let selector = cluster.put(selector("web", dynamic("web")));
    assert_eq!(writes_for(vec![created(selector)]), ["apply ConfigMap shop/settings"]);
}

#[test]
fn a_bad_config_refuses_the_load() {
    for (config, cause) in [
        (json!({"sourceNamespace": ""}), "must name a namespace"),
        (json!({"source": "a"}), "unknown field `source`"),
        (json!({"kinds": [{"kind": "Secret"}, {"kind": "Secret", "version": "v1"}]}), "Secret twice"),
    ] {
        let error = TestCluster::new().load(namespace, config).err().unwrap();
        assert!(error.message().contains(cause), "{error}");
    }
}
