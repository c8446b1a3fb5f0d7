//! Who owns what, through restores, orphaning deletes and upgrades.

use std::time::Duration;

use pintle_sdk::k8s_openapi::api::core::v1::ConfigMap;
use pintle_sdk::serde_json::{Value, json};
use pintle_sdk::testing::{TestCluster, TestController};

use super::*;

fn policy() -> Key {
    Key::of::<ClusterImportPolicy>("", "maps")
}

fn source() -> Key {
    Key::of::<ConfigMap>("fleet", "edge")
}

fn lifecycle() -> Key {
    Key::of::<PediaClusterLifecycle>("", "edge")
}

fn pedia_cluster() -> Key {
    Key::new(&pedia_clusters(), "", "edge")
}

fn empty() -> (TestCluster, TestController) {
    let cluster = TestCluster::new();
    cluster.serve(&Kind::of::<ConfigMap>(), "configmaps", true);
    let controller = cluster.load(import_policy, json!({})).unwrap();
    (cluster, controller)
}

/// A ConfigMap that is imported with the spec that it holds.
fn imported() -> (TestCluster, TestController) {
    let (cluster, controller) = empty();
    let spec = json!({
        "source": {"resource": "configmaps"},
        "nameTemplate": "{{ .source.metadata.name }}",
        "creationCondition": "true",
        "template": "spec: {{ .source.data.spec }}",
    });
    cluster.put(Dynamic::new(&Kind::of::<ClusterImportPolicy>(), "", "maps").with("spec", spec));
    cluster.put(ConfigMap { metadata: named("fleet", "edge"), ..ConfigMap::default() });
    render(&cluster, &controller, json!({"apiserver": "first"}));
    (cluster, controller)
}

/// Has the template give this spec, and returns the PediaCluster's.
fn render(cluster: &TestCluster, controller: &TestController, spec: Value) -> Value {
    cluster.patch(&source(), json!({"data": {"spec": spec.to_string()}}));
    controller.settle().unwrap();
    cluster.get(&pedia_cluster())["spec"].take()
}

/// The policy, the source, the lifecycle and the PediaCluster, as a restore creates them.
fn back_up(cluster: &TestCluster) -> [Value; 4] {
    [policy(), source(), lifecycle(), pedia_cluster()].map(|key| {
        let mut object = cluster.get(&key);
        let metadata = object["metadata"].as_object_mut().unwrap();
        metadata.retain(|field, _| ["name", "namespace", "labels", "annotations"].contains(&field.as_str()));
        object["status"] = Value::Null;
        object
    })
}

fn updating(cluster: &TestCluster) -> String {
    Condition::find(&cluster.get(&lifecycle())["status"], "Updating").unwrap().reason
}

fn assert_owns(cluster: &TestCluster, owner: &Key, owned: &Key) {
    let uid = cluster.get(owner)["metadata"]["uid"].take();
    assert!(uid.is_string() && cluster.get(owned)["metadata"]["ownerReferences"][0]["uid"] == uid, "{owned}");
}

#[test]
fn a_restore_is_taken_up_again_whenever_the_policy_and_the_source_come() {
    for order in [[3, 2, 0, 1], [3, 2, 1, 0], [3, 0, 1, 2]] {
        let backup = back_up(&imported().0);
        let (cluster, controller) = empty();
        for index in order {
            cluster.put(&backup[index]);
            controller.settle().unwrap();
        }
        assert_owns(&cluster, &policy(), &lifecycle());
        assert_owns(&cluster, &lifecycle(), &pedia_cluster());
        assert_eq!(render(&cluster, &controller, json!({"apiserver": "second"}))["apiserver"], "second");
        let writes = cluster.take_writes();
        assert!(writes.iter().all(|it| !it.starts_with("delete") && !it.starts_with("create")), "{writes:?}");
    }
}

#[test]
fn a_restored_lifecycle_whose_source_never_comes_goes_after_ten_minutes() {
    let [restored_policy, _, restored_lifecycle, _] = back_up(&imported().0);
    let (cluster, controller) = empty();
    cluster.put(restored_policy);
    cluster.put(restored_lifecycle);
    cluster.advance(Duration::from_secs(599));
    controller.reconcile(&policy()).unwrap();
    assert_eq!(cluster.take_enqueued(), [(policy(), Duration::from_secs(1))]);
    assert!(!cluster.get(&lifecycle()).is_null());

    cluster.advance(Duration::from_secs(1));
    controller.settle().unwrap();
    assert!(cluster.get(&lifecycle()).is_null());
}

#[test]
fn a_restored_pedia_cluster_is_not_given_to_another_source() {
    let [policy, mut source, _, pedia_cluster] = back_up(&imported().0);
    let (cluster, controller) = empty();
    source["metadata"]["namespace"] = json!("elsewhere");
    for object in [policy, source, pedia_cluster] {
        cluster.put(object);
    }
    controller.settle().unwrap();
    assert_eq!(updating(&cluster), "NameConflict");
}

#[test]
fn an_orphaned_pedia_cluster_is_released_and_outlives_the_next_lifecycle() {
    let (cluster, controller) = imported();
    cluster.orphan(&lifecycle());
    controller.settle().unwrap();
    assert_eq!(updating(&cluster), "NameConflict");

    cluster.delete(&policy());
    controller.settle().unwrap();
    assert!(cluster.get(&lifecycle()).is_null());
    let orphan = cluster.get(&pedia_cluster());
    assert_eq!(orphan["spec"]["apiserver"], "first");
    assert_eq!(orphan["metadata"]["annotations"]["pintle.dev/import"], Value::Null);
}

#[test]
fn authentication_from_follows_the_template_unless_it_is_a_users_own() {
    let (cluster, controller) = imported();
    let secret = |name| json!({"name": name, "key": "value"});
    let theirs = json!({"token": secret("theirs")});
    cluster.patch(&pedia_cluster(), json!({"spec": {"authenticationFrom": theirs}}));
    assert_eq!(render(&cluster, &controller, json!({"apiserver": "second"}))["authenticationFrom"], theirs);

    for ours in [json!({"ca": secret("a"), "token": secret("a")}), json!({"kubeconfig": secret("b")}), Value::Null] {
        assert_eq!(render(&cluster, &controller, json!({"authenticationFrom": ours}))["authenticationFrom"], ours);
    }
}

#[test]
fn clusterpedias_finalizers_hold_up_no_delete() {
    let (cluster, controller) = imported();
    for (key, finalizer) in [
        (lifecycle(), "clusterpedia.io/pediacluster-lifecycle-controller"),
        (policy(), "clusterpedia.io/cluster-import-policy-controller"),
    ] {
        cluster.patch(&key, json!({"metadata": {"finalizers": [finalizer]}}));
        cluster.delete(&key);
        controller.reconcile(&key).unwrap();
        assert!(cluster.get(&key).is_null(), "{key}");
    }
}
