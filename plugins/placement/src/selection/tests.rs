use fleet_api::crd_kind;
use pintle_sdk::serde_json::{from_value, json};
use pintle_sdk::testing::{TestCluster, object};

use super::*;

/// From `apps/v1 Deployment shop/web`, and its other fields.
fn manifest_of(text: &str, mut fields: Value) -> Value {
    let [api_version, kind, path] = text.split(' ').collect::<Vec<_>>()[..] else { panic!("{text}") };
    (fields["apiVersion"], fields["kind"]) = (json!(api_version), json!(kind));
    fields["metadata"]["name"] = json!(path.rsplit('/').next());
    if let Some((namespace, _)) = path.split_once('/') {
        fields["metadata"]["namespace"] = json!(namespace);
    }
    fields
}

fn hub() -> TestCluster {
    let hub = TestCluster::new();
    for (api_version, kind, namespaced) in [
        ("v1", "Namespace", false),
        ("v1", "Node", false),
        ("rbac.authorization.k8s.io/v1", "ClusterRole", false),
        ("v1", "ConfigMap", true),
        ("v1", "Secret", true),
        ("v1", "Pod", true),
    ] {
        hub.serve(&Kind::from_api_version(api_version, kind), kind, namespaced);
    }
    for namespace in ["shop", "blog", "default", "kube-system", "fleet-system", "private"] {
        let labels = json!({"metadata": {"labels": {"tier": if namespace == "blog" { "back" } else { "web" }}}});
        hub.put(manifest_of(&format!("v1 Namespace {namespace}"), labels));
        hub.put(manifest_of(&format!("v1 ConfigMap {namespace}/{namespace}-map"), json!({})));
    }
    hub.put(manifest_of("v1 Secret shop/key", json!({})));
    hub.put(manifest_of("v1 Pod shop/pod", json!({})));
    hub.put(manifest_of("rbac.authorization.k8s.io/v1 ClusterRole reader", json!({})));
    hub
}

fn select<T>(selectors: &Value, look: impl FnOnce(Selection) -> T) -> Result<T> {
    let config = from_value(json!({"skippedNamespaces": ["private"]})).unwrap();
    let selectors = ResourceSelector::parse_all(selectors)?;
    Selection::gather(&Cluster::local(), &config, &selectors).map(look)
}

fn names(selection: &Selection) -> String {
    let mut keys: Vec<_> = selection.manifests.keys().collect();
    keys.sort_by_key(|key| work::apply_order(key));
    keys.iter().map(|key| key.name.as_str()).collect::<Vec<_>>().join(" ")
}

fn fate_in(selection: &mut Selection, placed: &str) -> Fate {
    selection.fate_of(&manifest_of(placed, json!({})), &Definitions::default())
}

fn namespace(name: &str) -> Value {
    json!({"group": "", "version": "v1", "kind": "Namespace", "name": name})
}

#[test]
fn selectors_pick_what_they_say() {
    let _hub = hub();
    let web = json!({"version": "v1", "kind": "Namespace", "labelSelector": {"matchLabels": {"tier": "web"}}});
    let roles = json!({"group": "rbac.authorization.k8s.io", "version": "v1", "kind": "ClusterRole"});
    let alone = json!({"version": "v1", "kind": "Namespace", "name": "shop", "selectionScope": "NamespaceOnly"});
    for (selectors, expected) in [
        (json!([namespace("shop")]), "shop shop-map key"),
        (json!([namespace("absent")]), ""),
        (json!([web]), "shop shop-map key"),
        (json!([web, namespace("shop")]), "shop shop-map key"),
        (json!([namespace("")]), "blog shop blog-map shop-map key"),
        (json!([roles, namespace("blog")]), "blog blog-map reader"),
        (json!([alone]), "shop"),
    ] {
        assert_eq!(select(&selectors, |it| names(&it)).unwrap(), expected, "{selectors}");
    }
}

#[test]
fn a_selector_that_cannot_be_followed_is_refused_with_its_cause() {
    let _hub = hub();
    let bad_labels = json!({"matchExpressions": [{"key": "a", "operator": "Near"}]});
    for (selector, cause) in [
        (namespace("default"), "reserved"),
        (namespace("kube-public"), "reserved"),
        (namespace("fleet-member-a"), "reserved"),
        (namespace("private"), "reserved"),
        (json!({"version": "v1", "kind": "ConfigMap"}), "namespaced"),
        (json!({"version": "v1", "kind": "Gadget"}), "serves no Gadget"),
        (json!({"version": "v2", "kind": "Namespace"}), "serves no Namespace in v2"),
        (json!({"version": "v1", "kind": "Node"}), "never placed"),
        (json!({"version": "v1", "kind": "Namespace", "labelSelector": bad_labels}), "Near"),
        (json!({"version": "v1", "kind": "Namespace", "labelSelector": {"matchLabel": {"a": "b"}}}), "matchLabel`"),
    ] {
        let error = select(&json!([namespace("shop"), selector]), |_| ()).unwrap_err();
        let named = error.message().starts_with("resourceSelectors[1]") && error.message().contains(cause);
        assert!(error.is(INVALID) && named, "{selector}: {error}");
    }
}

#[test]
fn an_object_counts_as_gone_only_where_the_hub_could_look() {
    let hub = hub();
    let defining = json!({"spec": {"group": "late.io", "names": {"kind": "Late"}}});
    hub.put(manifest_of("apiextensions.k8s.io/v1 CustomResourceDefinition lates.late.io", defining));
    hub.put(manifest_of("apiregistration.k8s.io/v1 APIService v1.far.io", json!({"spec": {"group": "far.io"}})));
    let deep = (0..110).fold(json!(1), |inner, _| json!([inner]));
    hub.put(manifest_of("v1 ConfigMap shop/deep", json!({ "data": deep })));

    for (unreadable, placed, may_be_there) in [
        ("", "v1 Secret shop/old", false),
        ("Secret", "v1 Secret shop/old", true),
        ("Secret", "v1 Secret blog/old", false),
        ("Secret", "v1 ConfigMap shop/old", false),
        ("Namespace", "v1 Namespace shop", true),
        ("Namespace", "v1 ConfigMap shop/old", true),
        ("Namespace", "rbac.authorization.k8s.io/v1 ClusterRole old", false),
        ("", "v1 ConfigMap shop/deep", true),
        ("", "late.io/v1 Late shop/old", true),
        ("", "far.io/v1 Far shop/old", true),
        ("CustomResourceDefinition", "gone.io/v1 Gone shop/old", true),
    ] {
        hub.intercept(
            move |_, read| if read.key.kind == unreadable { Err(Error::new("Forbidden", "no")) } else { Ok(()) },
        );
        let found = select(&json!([namespace("shop")]), |mut it| fate_in(&mut it, placed));
        assert_eq!(
            found.unwrap(),
            if may_be_there { Fate::Keep } else { Fate::Delete },
            "{placed} with {unreadable:?} unreadable"
        );
    }
}

#[test]
fn what_is_skipped_generated_or_uninstalled_on_the_hub_is_released() {
    let hub = hub();
    hub.put(manifest_of("v1 ConfigMap shop/kube-root-ca.crt", json!({})));
    let gadget = Kind::new("going.io", "v1", "Gadget");
    hub.serve(&gadget, "gadgets", true);
    hub.label_crd(&gadget, &[]);
    hub.serve(&crd_kind(), "customresourcedefinitions", false);
    let held = json!({"metadata": {"finalizers": ["customresourcecleanup.apiextensions.k8s.io"]}});
    hub.delete(&hub.put(manifest_of("apiextensions.k8s.io/v1 CustomResourceDefinition gadgets.going.io", held)));

    let fate = |selectors: Value, placed| select(&selectors, |mut it| fate_in(&mut it, placed));
    let uninstalled = ["gone.io/v1 Gone shop/old", "going.io/v1 Gadget shop/old"];
    let others =
        ["v1 Pod shop/pod", "v1 Namespace private", "v1 Secret private/s", "v1 ConfigMap shop/kube-root-ca.crt"];
    for placed in others.into_iter().chain(uninstalled) {
        assert_eq!(fate(json!([namespace("shop")]), placed).unwrap(), Fate::Release, "{placed}");
    }
    let crds = json!({"group": "apiextensions.k8s.io", "version": "v1", "kind": "CustomResourceDefinition"});
    for placed in uninstalled {
        assert_eq!(fate(json!([namespace("shop"), crds]), placed).unwrap(), Fate::Release, "{placed}");
    }
}

#[test]
fn what_each_cluster_makes_for_itself_is_never_copied() {
    let hub = TestCluster::new();
    hub.put(manifest_of("v1 Service shop/web", json!({"spec": {"selector": {"app": "web"}}})));
    hub.put(manifest_of("v1 Service shop/outside", json!({})));
    let templates = json!({"spec": {"volumeClaimTemplates": [{"metadata": {"name": "data"}}]}});
    hub.put(manifest_of("apps/v1 StatefulSet shop/db", templates));
    let metadata = |field: &str, value: Value| json!({"metadata": {field: value}});
    let owned = || metadata("ownerReferences", json!([{"apiVersion": "v1", "kind": "K", "name": "n", "uid": "u"}]));
    let managed =
        metadata("labels", json!({"endpointslice.kubernetes.io/managed-by": "endpointslice-controller.k8s.io"}));
    let controller =
        json!([{"apiVersion": "batch/v1", "kind": "CronJob", "name": "n", "uid": "u", "controller": true}]);
    let controlled = || metadata("ownerReferences", controller.clone());
    let asked_for = json!({"metadata": {"ownerReferences": controller, "annotations": {"pintle.dev/place": "true"}}});
    let labelled = || metadata("labels", json!({"app": "db"}));
    for (name, fields, copied) in [
        ("v1 ConfigMap shop/kube-root-ca.crt", json!({}), false),
        ("v1 ConfigMap shop/default", owned(), true),
        ("v1 ConfigMap shop/going", metadata("deletionTimestamp", json!("2030-01-01T00:00:00Z")), false),
        ("v1 ServiceAccount shop/default", json!({}), false),
        ("v1 ServiceAccount shop/web", json!({}), true),
        ("v1 Secret shop/s", json!({"type": "kubernetes.io/service-account-token"}), false),
        ("v1 Secret shop/s", json!({"type": "Opaque"}), true),
        ("v1 Endpoints shop/web", json!({}), false),
        ("v1 Endpoints shop/outside", json!({}), true),
        ("batch/v1 Job shop/nightly-1", controlled(), false),
        ("v1 Secret shop/unsealed", asked_for, true),
        ("v1 Namespace tenant", controlled(), true),
        ("v1 PersistentVolumeClaim shop/data-db-0", labelled(), false),
        ("v1 PersistentVolume v", metadata("annotations", json!({"pv.kubernetes.io/provisioned-by": "p"})), false),
        ("v1 Endpoints blog/web", json!({}), true),
        ("discovery.k8s.io/v1 EndpointSlice shop/s", managed, false),
        ("discovery.k8s.io/v1 EndpointSlice shop/s", json!({}), true),
        ("apps/v1 ReplicaSet shop/r", owned(), false),
        ("apps/v1 ReplicaSet shop/r", json!({}), true),
        ("apps/v1 ControllerRevision shop/r", owned(), false),
    ] {
        let found = manifest::of(&Cluster::local(), &object(manifest_of(name, fields))).unwrap();
        assert_eq!(found.is_some(), copied, "{name}");
    }
}

#[test]
fn a_stateful_sets_claim_is_not_copied_once_the_set_is_gone() {
    let hub = TestCluster::new();
    let manages = |manager: &str, field: &str| json!({"manager": manager, "fieldsV1": {"f:spec": {field: {}}}});
    for (name, managers, copied) in [
        ("data-db-0", json!([manages("kube-controller-manager", "f:accessModes")]), false),
        (
            "ours-0",
            json!([manages("kubectl", "f:accessModes"), manages("kube-controller-manager", "f:volumeName")]),
            true,
        ),
    ] {
        let metadata = json!({"metadata": {"labels": {"app": "db"}, "managedFields": managers}});
        let key = hub.put(manifest_of(&format!("v1 PersistentVolumeClaim shop/{name}"), metadata));
        assert_eq!(manifest::of(&Cluster::local(), &object(hub.get(&key))).unwrap().is_some(), copied, "{name}");
    }
}

#[test]
fn a_manifest_lacks_what_is_true_of_the_hub_alone() {
    let _hub = TestCluster::new();
    let stored = json!({
        "metadata": {
            "uid": "u", "resourceVersion": "7", "generation": 2, "creationTimestamp": "2030-01-01T00:00:00Z",
            "managedFields": [{"manager": "m"}], "finalizers": ["example.com/hold"],
            "ownerReferences": [{"apiVersion": "v1", "kind": "K", "name": "n", "uid": "u"}],
            "labels": {"pintle.dev/controller": "namespace"},
            "annotations": {
                "note": "n", "deployment.kubernetes.io/revision": "3",
                "deprecated.daemonset.template.generation": "2",
                "kubectl.kubernetes.io/last-applied-configuration": "{}",
            },
        },
        "spec": {"replicas": 2},
        "status": {"replicas": 1},
    });
    let job = |manual: bool| {
        let labels = json!({"controller-uid": "u", "batch.kubernetes.io/controller-uid": "u", "job-name": "j"});
        let selector = json!({"matchLabels": {"batch.kubernetes.io/controller-uid": "u"}});
        let template = json!({"metadata": {"labels": labels}});
        json!({"metadata": {"labels": labels}, "spec": {"manualSelector": manual, "selector": selector, "template": template}})
    };
    let named = json!({"labels": {"job-name": "j"}});
    let service = |ip: &str| json!({"spec": {"clusterIP": ip, "clusterIPs": [ip]}});
    let ports = json!({"spec": {"healthCheckNodePort": 30001, "ports": [{"port": 80, "nodePort": 30000}]}});
    let binding = json!({"pv.kubernetes.io/bound-by-controller": "yes", "pv.kubernetes.io/bind-completed": "yes"});
    let bound = |spec: Value| json!({"metadata": {"annotations": binding}, "spec": spec});
    let (claim, volume) = ("v1 PersistentVolumeClaim shop/c", "v1 PersistentVolume v");
    let role = "rbac.authorization.k8s.io/v1 ClusterRole r";
    for (name, before, after) in [
        (
            "apps/v1 Deployment shop/d",
            stored,
            json!({"metadata": {"annotations": {"note": "n"}}, "spec": {"replicas": 2}}),
        ),
        ("v1 Service shop/s", service("10.0.0.9"), json!({"spec": {}})),
        ("v1 Service shop/s", service("None"), service("None")),
        ("v1 Service shop/s", ports, json!({"spec": {"ports": [{"port": 80}]}})),
        ("example.com/v1 Service shop/s", service("10.0.0.9"), service("10.0.0.9")),
        (
            "batch/v1 Job shop/j",
            job(false),
            json!({"metadata": named, "spec": {"manualSelector": false, "template": {"metadata": named}}}),
        ),
        ("batch/v1 Job shop/j", job(true), job(true)),
        (claim, bound(json!({"volumeName": "v"})), json!({"spec": {}})),
        (claim, json!({"spec": {"volumeName": "v"}}), json!({"spec": {"volumeName": "v"}})),
        (volume, bound(json!({"claimRef": {"name": "c"}})), json!({"spec": {}})),
        (
            volume,
            json!({"spec": {"claimRef": {"name": "c", "uid": "u"}}}),
            json!({"spec": {"claimRef": {"name": "c"}}}),
        ),
        (role, json!({"aggregationRule": {}, "rules": [{}]}), json!({"aggregationRule": {}})),
        (role, json!({"rules": [{}]}), json!({"rules": [{}]})),
    ] {
        let found = manifest::of(&Cluster::local(), &object(manifest_of(name, before))).unwrap();
        assert_eq!(found, Some(manifest_of(name, after)));
    }
}
