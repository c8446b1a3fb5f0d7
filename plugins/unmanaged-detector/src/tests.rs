use pintle_sdk::serde_json::json;
use pintle_sdk::testing::{TestCluster, TestController};

use super::*;

const GROUP: &str = "core.cnrm.cloud.google.com";

/// A cluster with Config Connector's kinds, and a bucket in the namespace `team`.
fn setup(config: Value) -> (TestCluster, TestController, Key) {
    let cluster = TestCluster::new();
    let buckets = Kind::new("storage.example.com", "v1", "Bucket");
    cluster.serve(&buckets, "buckets", true);
    cluster.label_crd(&buckets, &[("cnrm.cloud.google.com/managed-by-kcc", "true")]);
    cluster.serve(&Kind::new(GROUP, "v1beta1", "ConfigConnector"), "configconnectors", false);
    cluster.serve(&Kind::new(GROUP, "v1beta1", "ConfigConnectorContext"), "configconnectorcontexts", true);
    let bucket = cluster.put(Dynamic::new(&buckets, "team", "logs"));
    let controller = cluster.load(unmanaged_detector, config).unwrap();
    (cluster, controller, bucket)
}

fn configure(cluster: &TestCluster, kind: &str, namespace: &str, spec: Value) {
    let name = format!("{}.{GROUP}", kind.to_lowercase());
    cluster.put(Dynamic::new(&Kind::new(GROUP, "v1beta1", kind), namespace, &name).with("spec", spec));
}

fn run_manager_in(cluster: &TestCluster, namespace: &str) {
    let labels = json!({
        "cnrm.cloud.google.com/component": "cnrm-controller-manager",
        "cnrm.cloud.google.com/scoped-namespace": "team",
    });
    let metadata = json!({"namespace": namespace, "name": "manager", "labels": labels});
    cluster.put(json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata}));
}

fn is_marked(cluster: &TestCluster, controller: &TestController, bucket: &Key) -> bool {
    controller.reconcile(bucket).unwrap();
    mark::is_set(&cluster.get(bucket)["status"])
}

#[test]
fn the_manager_must_be_where_the_context_says() {
    for (manager_namespace, runs_in, marked) in [
        ("team-manager", "team-manager", false),
        ("team-manager", "cnrm-system", true),
        ("", "cnrm-system", false),
        ("", "team-manager", true),
    ] {
        let (cluster, controller, bucket) = setup(json!({}));
        configure(&cluster, "ConfigConnectorContext", "team", json!({"managerNamespace": manager_namespace}));
        run_manager_in(&cluster, runs_in);
        assert_eq!(is_marked(&cluster, &controller, &bucket), marked, "{manager_namespace:?}, {runs_in}");
    }
}

#[test]
fn cluster_mode_clears_the_mark_unless_another_operator_is_meant() {
    for follows in [true, false] {
        let (cluster, controller, bucket) = setup(json!({"followConfigConnector": follows}));
        configure(&cluster, "ConfigConnector", "", json!({"mode": "namespaced"}));
        assert!(is_marked(&cluster, &controller, &bucket));
        configure(&cluster, "ConfigConnector", "", json!({"mode": "cluster"}));
        assert_eq!(is_marked(&cluster, &controller, &bucket), !follows);
    }
}

#[test]
fn a_mode_that_the_cache_has_not_seen_yet_counts() {
    let (cluster, controller, bucket) = setup(json!({}));
    cluster.freeze_cache();
    configure(&cluster, "ConfigConnector", "", json!({"mode": "cluster"}));
    assert!(!is_marked(&cluster, &controller, &bucket));
}

#[test]
fn without_the_grant_for_contexts_a_managers_verdict_is_not_overwritten() {
    let (cluster, controller, bucket) = setup(json!({}));
    cluster.intercept(|_, request| match request.key.group == GROUP {
        true => Err(Error::new("NotGranted", "no rule allows this")),
        false => Ok(()),
    });
    assert!(is_marked(&cluster, &controller, &bucket));
    cluster.patch(&bucket, json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}));
    assert!(!is_marked(&cluster, &controller, &bucket));
}
