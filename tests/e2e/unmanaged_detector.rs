//! The stock plugin `unmanaged-detector`.

use crate::rig::*;

const PLUGIN: &str = "unmanaged-detector";
const CRD: &str = "CustomResourceDefinition";
const KCC_LABEL: &str = "cnrm.cloud.google.com/managed-by-kcc";
const CRD_LABEL: &str = "example.com/operator";
const SCOPE_LABEL: &str = "example.com/serves";

/// An operator of one test's own, with the kind `Bucket`, and a detector configured for it.
struct Operator {
    host: Host,
    cluster: Cluster,
    group: String,
    /// Where its StatefulSets are.
    system: Api,
    bucket: String,
}

impl Operator {
    fn new() -> Self {
        Self::on(Host::new(&Cluster::shared()))
    }

    fn on(host: Host) -> Self {
        let (cluster, host) = (host.cluster().clone(), host.start());
        let (group, system) = (unique("operator") + ".example.com", cluster.new_namespace());
        let operator = Self { host, cluster, bucket: format!("Bucket.{group}"), group, system };
        operator.cluster.apply(operator.crd("Bucket", Scope::Namespaced));
        operator.host.install(PLUGIN, |spec| {
            spec["config"] = json!({
                "crdLabels": {CRD_LABEL: operator.group},
                "skippedKinds": [{"group": operator.group, "kind": "Skipped"}],
                "operatorNamespace": operator.system.namespace,
                "operatorLabels": {"app": "manager"},
                "namespaceLabel": SCOPE_LABEL,
                "advice": "Ask for a Tenant.",
            });
            // As the README says to narrow them, and to the one namespace that this operator uses.
            for grant in spec["grants"].as_array_mut().unwrap() {
                if grant["apiGroups"] == json!(["*"]) {
                    grant["apiGroups"] = json!([operator.group]);
                } else if grant["resources"] == json!(["statefulsets"]) {
                    grant["namespaces"] = json!([operator.system.namespace]);
                }
            }
        });
        operator.host.wait_until_ready(PLUGIN);
        operator
    }

    fn crd(&self, kind: &str, scope: Scope) -> Value {
        let mut crd = Api::crd(&self.group, kind, scope);
        crd["metadata"]["labels"] = json!({CRD_LABEL: self.group});
        crd
    }

    fn serve(&self, tenant: &Api) {
        self.system.apply(stateful_set(&tenant.namespace, json!({"app": "manager", SCOPE_LABEL: tenant.namespace})));
    }

    /// Returns once all earlier events of buckets have been dealt with.
    fn settle(&self) {
        let marker = unique("marker");
        create(&self.system, &self.bucket, &marker);
        wait_for_mark(&self.system, &self.bucket, &marker);
        self.host.wait_until_idle(PLUGIN);
    }

    fn requests_in(&self, tenant: &Api) -> Requests {
        self.host.requests().matching(|request| request.namespace == tenant.namespace)
    }

    fn informers(&self) -> Vec<Value> {
        let mut informers = self.host.status()["informers"].as_array().unwrap().clone();
        informers.retain(|informer| informer["group"] == self.group);
        informers
    }
}

fn stateful_set(name: &str, labels: Value) -> Value {
    let pods = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    let spec = json!({"selector": {"matchLabels": {"a": "b"}}, "template": pods});
    json!({"kind": "StatefulSet", "metadata": {"name": name, "labels": labels}, "spec": spec})
}

fn create(api: &Api, kind: &str, name: &str) {
    api.apply(json!({"kind": kind, "metadata": {"name": name}, "spec": {"size": 1}}));
}

/// Returns the status.
fn wait_for_mark(api: &Api, kind: &str, name: &str) -> Value {
    eventually(|| {
        let status = api.get(kind, name)["status"].take();
        let ready = condition(&status, "Ready");
        assert_eq!((&ready["status"], &ready["reason"]), (&json!("False"), &json!("Unmanaged")), "{status}");
        status
    })
}

#[test]
fn as_shipped_it_marks_config_connectors_resources_where_no_manager_runs() {
    let cluster = Cluster::shared();
    let host = Host::new(&cluster).start();
    host.install(PLUGIN, |_| {});
    let (served, unserved) = (cluster.within("payments"), cluster.within("research"));
    for kind in ["ServiceMapping", "GameServicesRealm"] {
        let mut crd = Api::crd("core.cnrm.example.com", kind, Scope::Namespaced);
        crd["metadata"]["labels"] = json!({KCC_LABEL: "true"});
        cluster.apply(crd);
    }
    cluster.apply(plugin_dir(PLUGIN).join("example"));

    let status = wait_for_mark(&unserved, "Bucket.storage.example.com", "logs");
    assert_eq!(status["observedGeneration"], 1);
    let ready = condition(&status, "Ready");
    assert_contains(ready["message"].clone(), &["research", "ConfigConnectorContext"]);
    assert!(ready["lastTransitionTime"].is_string(), "{ready}");
    let event = eventually(|| unserved.events("logs").pop().unwrap());
    assert_eq!([&event["type"], &event["reason"]], ["Warning", "Unmanaged"]);
    assert_eq!([&event["involvedObject"]["kind"], &event["message"]], [&json!("Bucket"), &ready["message"]]);

    host.wait_until_idle(PLUGIN);
    assert_eq!(served.get("Bucket.storage.example.com", "logs")["status"], Value::Null);
    let writes = host.requests().writes();
    let writes: Vec<_> = writes.iter().map(|write| (&*write.namespace, &*write.resource)).collect();
    assert_eq!(writes, [("research", "buckets/status"), ("research", "events")]);
    let skipped = host.requests().matching(|request| request.group == "core.cnrm.example.com");
    assert!(skipped.is_empty(), "{skipped:?}");
}

#[test]
fn the_mark_follows_the_stateful_set_and_leaves_other_conditions() {
    let operator = Operator::new();
    let (tenant, bucket) = (operator.cluster.new_namespace(), &operator.bucket);
    operator.serve(&tenant);
    create(&tenant, bucket, "logs");
    let theirs = json!({"url": "gs://logs", "conditions": [{"type": "Audited", "status": "True", "by": "someone"}]});
    tenant.patch(bucket, "logs/status", json!({"status": theirs}));
    operator.settle();
    assert_eq!(operator.requests_in(&tenant).writes().len(), 0);

    operator.system.delete("StatefulSet", &tenant.namespace);
    let status = wait_for_mark(&tenant, bucket, "logs");
    assert_eq!(condition(&status, "Audited"), theirs["conditions"][0]);
    let ready = condition(&status, "Ready");
    assert_contains(ready["message"].clone(), &[&tenant.namespace, "Ask for a Tenant."]);
    assert_eq!(ready["observedGeneration"], Value::Null);

    operator.serve(&tenant);
    eventually(|| assert_eq!(tenant.get(bucket, "logs")["status"], theirs));

    operator.system.label("StatefulSet", &tenant.namespace, SCOPE_LABEL, "elsewhere");
    wait_for_mark(&tenant, bucket, "logs");
}

#[test]
fn a_stateful_set_that_the_cache_has_not_seen_yet_counts() {
    let proxy = Proxy::to(&Cluster::shared());
    let operator = Operator::on(Host::new(&Cluster::shared()).through(&proxy));
    let tenant = operator.cluster.new_namespace();
    proxy.freeze("statefulsets watch=true");
    operator.serve(&tenant);
    create(&tenant, &operator.bucket, "logs");

    eventually(|| assert_ne!(operator.host.reconciles(PLUGIN), 0));
    assert_eq!(operator.requests_in(&tenant).writes().len(), 0);
}

#[test]
fn the_operators_own_verdict_is_not_cleared() {
    let operator = Operator::new();
    let (tenant, bucket) = (operator.cluster.new_namespace(), &operator.bucket);
    for name in ["marked", "judged"] {
        create(&tenant, bucket, name);
        wait_for_mark(&tenant, bucket, name);
    }
    let verdict = json!({"conditions": [{"type": "Ready", "status": "False", "reason": "UpdateFailed"}]});
    let judged = tenant.patch(bucket, "judged/status", json!({"status": verdict}));

    operator.serve(&tenant);
    eventually(|| assert_eq!(tenant.get(bucket, "marked")["status"], json!({})));
    operator.settle();
    assert_eq!(tenant.get(bucket, "judged"), judged);
}

#[test]
fn only_a_stateful_set_with_both_labels_in_the_operators_namespace_counts() {
    let operator = Operator::new();
    let tenant = operator.cluster.new_namespace();
    tenant.apply(stateful_set("misplaced", json!({"app": "manager", SCOPE_LABEL: tenant.namespace})));
    operator.system.apply(stateful_set("webhook", json!({"app": "webhook", SCOPE_LABEL: tenant.namespace})));
    operator.system.apply(stateful_set("unscoped", json!({"app": "manager"})));
    operator.serve(&operator.cluster.new_namespace());

    create(&tenant, &operator.bucket, "logs");
    operator.settle();
    wait_for_mark(&tenant, &operator.bucket, "logs");
}

#[test]
fn edits_deletions_and_a_stateful_sets_status_wake_nothing() {
    let operator = Operator::new();
    let (tenant, bucket) = (operator.cluster.new_namespace(), &operator.bucket);
    operator.serve(&tenant);
    create(&tenant, bucket, "edited");
    create(&tenant, bucket, "deleted");
    operator.settle();
    let before = operator.host.reconciles(PLUGIN);

    tenant.patch(bucket, "edited", json!({"spec": {"size": 2}}));
    tenant.delete(bucket, "deleted");
    operator.system.patch("StatefulSet", &format!("{}/status", tenant.namespace), json!({"status": {"replicas": 1}}));
    operator.settle();
    assert_eq!(operator.host.reconciles(PLUGIN), before + 1, "only the marker's");
}

#[test]
fn the_host_forgets_a_deleted_resource_although_the_predicate_hides_that() {
    let operator = Operator::new();
    let subscriptions = || operator.host.controller(PLUGIN)["subscriptions"].take();
    create(&operator.system, &operator.bucket, "logs");
    wait_for_mark(&operator.system, &operator.bucket, "logs");
    eventually(|| assert_ne!(subscriptions(), 0));

    operator.system.delete(&operator.bucket, "logs");
    eventually(|| assert_eq!(subscriptions(), 0));
}

#[test]
fn a_restart_repeats_neither_write_nor_event_and_catches_up() {
    let operator = Operator::new();
    let [unserved, served, changing] = [(); 3].map(|()| operator.cluster.new_namespace());
    let bucket = &operator.bucket;
    operator.serve(&served);
    for tenant in [&unserved, &served, &changing] {
        create(tenant, bucket, "logs");
    }
    create(&unserved, bucket, "edited");
    operator.settle();

    operator.host.stop();
    let before = operator.host.requests().writes().len();
    operator.serve(&changing);
    create(&unserved, bucket, "new");
    unserved.patch(bucket, "edited", json!({"spec": {"size": 2}}));
    operator.host.restart();
    eventually(|| assert!(operator.host.reconciles(PLUGIN) >= 6));
    operator.host.wait_until_idle(PLUGIN);

    wait_for_mark(&unserved, bucket, "new");
    assert_eq!(wait_for_mark(&unserved, bucket, "edited")["observedGeneration"], 2);
    assert_eq!(changing.get(bucket, "logs")["status"], json!({}));
    assert_eq!(unserved.events("new").len(), 1);
    let writes = &operator.host.requests().writes()[before..];
    assert_eq!(writes.len(), 4, "those three, and one Event: {writes:#?}");
}

#[test]
fn kinds_are_watched_by_metadata_in_any_version_as_their_crds_come_and_go() {
    let operator = Operator::new();
    let (cluster, group) = (&operator.cluster, &operator.group);
    let tenant = cluster.new_namespace();
    let watched = || {
        let used = operator.informers().into_iter().filter(|informer| informer["users"] != 0);
        let mut resources: Vec<_> = used.map(|informer| informer["resource"].as_str().unwrap().to_owned()).collect();
        resources.sort();
        resources
    };
    let mut topics = operator.crd("Topic", Scope::Namespaced);
    topics["spec"]["versions"][0]["name"] = json!("v7alpha3");
    cluster.apply(operator.crd("Skipped", Scope::Namespaced));
    cluster.apply(Api::crd(group, "Queue", Scope::Namespaced));
    cluster.apply(&topics);
    let [topic, queue] = ["Topic", "Queue"].map(|kind| format!("{kind}.{group}"));
    create(&tenant, &queue, "jobs");
    create(&tenant, &topic, "news");
    wait_for_mark(&tenant, &topic, "news");
    assert_eq!(watched(), ["buckets", "topics"]);
    assert_eq!(tenant.get(&queue, "jobs")["status"], Value::Null);

    cluster.label(CRD, &format!("queues.{group}"), CRD_LABEL, group.as_str());
    wait_for_mark(&tenant, &queue, "jobs");
    let informers = operator.informers();
    assert!(informers.iter().all(|informer| informer["metadataOnly"] == true), "{informers:#?}");

    cluster.delete(CRD, &format!("topics.{group}"));
    eventually(|| assert_eq!(watched(), ["buckets", "queues"]));
    eventually(|| assert!(!cluster.exists(CRD, &format!("topics.{group}"))));
    cluster.apply(&topics);
    create(&tenant, &topic, "news");
    wait_for_mark(&tenant, &topic, "news");
}

#[test]
fn a_kind_whose_crd_loses_its_label_is_no_longer_marked() {
    let operator = Operator::new();
    let (tenant, bucket) = (operator.cluster.new_namespace(), &operator.bucket);
    operator.serve(&tenant);
    create(&tenant, bucket, "logs");
    operator.settle();

    operator.cluster.label(CRD, &format!("buckets.{}", operator.group), CRD_LABEL, Value::Null);
    eventually(|| assert!(operator.informers().iter().all(|informer| informer["users"] == 0)));
    operator.system.delete("StatefulSet", &tenant.namespace);
    let topic = format!("Topic.{}", operator.group);
    operator.cluster.apply(operator.crd("Topic", Scope::Namespaced));
    create(&tenant, &topic, "marker");
    wait_for_mark(&tenant, &topic, "marker");
    operator.host.wait_until_idle(PLUGIN);
    assert_eq!(tenant.get(bucket, "logs")["status"], Value::Null);
}

#[test]
fn kinds_that_cannot_be_marked_hold_up_no_other() {
    let operator = Operator::new();
    let (cluster, group) = (&operator.cluster, &operator.group);
    let mut plain = operator.crd("Plain", Scope::Namespaced);
    plain["spec"]["versions"][0]["subresources"] = json!({});
    cluster.apply(operator.crd("Global", Scope::Cluster));
    cluster.apply(plain);
    create(cluster, &format!("Global.{group}"), "everywhere");
    create(&operator.system, &format!("Plain.{group}"), "statusless");

    operator.host.wait_for_log(&["statusless", "has no status subresource"]);
    operator.settle();
    assert_eq!(cluster.get(&format!("Global.{group}"), "everywhere")["status"], Value::Null);
}

#[test]
fn a_recording_replays() {
    let operator = Operator::new();
    let tenant = operator.cluster.new_namespace();
    create(&tenant, &operator.bucket, "photos");
    wait_for_mark(&tenant, &operator.bucket, "photos");
    let recorded = operator.host.record(&[PLUGIN, &format!("{}/{}/photos", operator.bucket, tenant.namespace)]);
    recorded.assert_replays(&Component::plugin(PLUGIN), &["cache.get", "cache.list-objects"]);
}

#[test]
fn the_mark_follows_a_contexts_manager_namespace_and_cluster_mode_once_those_kinds_are_served() {
    // On the shared cluster, cluster mode would reach the detectors of other tests.
    let cluster = Cluster::named("examples");
    let host = Host::new(&cluster).start();
    // It takes no grant that the first release's manifest lacks.
    let manifest = std::fs::read_to_string(released(PLUGIN).join("controller.yaml")).unwrap();
    host.install(PLUGIN, |spec| *spec = yaml(&manifest)["spec"].take());
    let (tenant, home) = (cluster.new_namespace(), cluster.new_namespace());
    let (group, bucket) = ("core.cnrm.cloud.google.com", "Bucket.storage.example.com");
    cluster.apply(plugin_dir(PLUGIN).join("example/1-kind.yaml"));
    let labels = json!({
        "cnrm.cloud.google.com/component": "cnrm-controller-manager",
        "cnrm.cloud.google.com/scoped-namespace": tenant.namespace,
    });
    home.apply(stateful_set("manager", labels));
    cluster.apply(Api::crd(group, "ConfigConnector", Scope::Cluster));
    tenant.apply(json!({"kind": bucket, "metadata": {"name": "logs"}}));
    wait_for_mark(&tenant, bucket, "logs");

    let configure = |kind: &str, spec: Value| {
        let name = format!("{}.{group}", kind.to_lowercase());
        tenant.apply(json!({"kind": kind, "metadata": {"name": name}, "spec": spec}));
    };
    let wait_until_cleared = || eventually(|| assert_eq!(tenant.get(bucket, "logs")["status"], json!({})));
    cluster.apply(Api::crd(group, "ConfigConnectorContext", Scope::Namespaced));
    configure("ConfigConnectorContext", json!({"managerNamespace": home.namespace}));
    wait_until_cleared();
    home.delete("StatefulSet", "manager");
    wait_for_mark(&tenant, bucket, "logs");
    configure("ConfigConnector", json!({"mode": "cluster"}));
    wait_until_cleared();
}
