//! A fleet for one test. The control planes are shared, so the tests take turns.

use std::{fs, ops::Deref};

use parking_lot::{Mutex, MutexGuard};

use crate::rig::*;

pub const CRP: &str = "ClusterResourcePlacement";
pub const CRD: &str = "CustomResourceDefinition";

/// Which build of a plugin a host starts with.
#[derive(Clone, Copy)]
pub enum Build {
    Current,
    Released,
}

/// It derefs to the hub. Each host has no more RBAC than its manifest's grants.
pub struct Fleet {
    pub placement: Host,
    /// The ClusterRole of that host.
    pub role: String,
    /// From that host to the hub.
    pub link: Proxy,
    pub hub: Cluster,
    _turn: MutexGuard<'static, ()>,
}

/// It derefs to the member's cluster.
pub struct Member {
    pub name: String,
    pub agent: Host,
    /// Who the agent is on the hub. Its only rights are from its MemberCluster.
    pub identity: User,
    pub hub_link: Proxy,
    pub own_link: Proxy,
}

impl Fleet {
    pub fn start() -> Self {
        Self::start_with(Build::Current)
    }

    pub fn start_with(build: Build) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock();
        let hub = Cluster::named("fleet-hub");
        let (placement, role, link) = host_for("placement", &hub);
        build.install(&placement, "placement", |_| {});
        clear(&hub);
        let placement = placement.start();
        placement.wait_until_ready("placement");
        Self { placement, role, link, hub, _turn }
    }

    /// Joins one of three member clusters, under a new name.
    pub fn join(&self, number: usize) -> Member {
        self.join_with(number, Build::Current)
    }

    pub fn join_with(&self, number: usize, build: Build) -> Member {
        let cluster = Cluster::named(["fleet-member-1", "fleet-member-2", "shared"][number]);
        let (name, identity) = (unique("member"), self.user_without_rights());
        self.admit(&name, &identity.name);

        let ((agent, _, own_link), hub_link) = (host_for("member-agent", &cluster), Proxy::to(&self.hub));
        fs::write(agent.dir().join("hub.kubeconfig"), hub_link.kubeconfig(&identity)).unwrap();
        install_agent(&agent, &name, build);
        let agent = agent.start();
        self.wait_for_member(&name, "Healthy", "True");
        Member { name, agent, identity, hub_link, own_link }
    }

    /// A member with no agent, whose heartbeats the test sends.
    pub fn pretend_member(&self, prefix: &str) -> String {
        let name = unique(prefix);
        self.admit(&name, "nobody");
        self.heartbeat(&name, 0);
        self.wait_for_member(&name, "Healthy", "True");
        name
    }

    fn admit(&self, name: &str, user: &str) {
        let spec = json!({"identity": {"kind": "User", "name": user}, "heartbeatPeriodSeconds": 2});
        self.apply(json!({"kind": "MemberCluster", "metadata": {"name": name}, "spec": spec}));
        eventually(|| assert!(self.get("MemberCluster", name)["status"]["conditions"].is_array()));
    }

    pub fn heartbeat(&self, member: &str, seconds_ago: u64) {
        let time = k8s_openapi::jiff::Timestamp::now() - std::time::Duration::from_secs(seconds_ago);
        let conditions =
            ["Joined", "Healthy", "TakesOrders"].map(|it| json!({"type": it, "status": "True", "reason": "Fine"}));
        let agent = json!({"type": "MemberAgent", "conditions": conditions, "lastReceivedHeartbeat": time.to_string()});
        self.patch("MemberCluster", &format!("{member}/status"), json!({"status": {"agentStatus": [agent]}}));
    }

    pub fn wait_for_member(&self, name: &str, type_: &str, state: &str) -> Value {
        eventually(|| {
            let found = condition(&self.get("MemberCluster", name)["status"], type_);
            assert_eq!(found["status"], state, "{type_} of {name}: {found}");
            found
        })
    }

    /// Places a namespace, under that namespace's name.
    pub fn place(&self, namespace: &Api, policy: Value) {
        self.place_as(&namespace.namespace, json!([by_name(&namespace.namespace)]), policy);
    }

    pub fn place_as(&self, name: &str, selectors: Value, mut policy: Value) {
        // The server fails an apply that empties a map.
        policy.as_object_mut().unwrap().entry("placementType").or_insert(json!("PickAll"));
        let spec = json!({"resourceSelectors": selectors, "policy": policy});
        self.apply(json!({"kind": CRP, "metadata": {"name": name}, "spec": spec}));
    }

    /// Places a namespace on every member, with this strategy.
    pub fn place_with(&self, namespace: &Api, strategy: Value) {
        let spec = json!({"resourceSelectors": [by_name(&namespace.namespace)], "strategy": strategy});
        self.apply(json!({"kind": CRP, "metadata": {"name": namespace.namespace}, "spec": spec}));
    }

    /// Waits for a condition of the placement's present generation, and returns its whole status.
    #[track_caller]
    pub fn wait_for(&self, placement: &str, type_: &str, state: &str) -> Value {
        eventually(|| {
            let mut stored = self.get(CRP, placement);
            let found = condition(&stored["status"], &format!("{CRP}{type_}"));
            let wanted = (&json!(state), &stored["metadata"]["generation"]);
            assert_eq!((&found["status"], &found["observedGeneration"]), wanted, "{type_}: {:#}", stored["status"]);
            stored["status"].take()
        })
    }

    pub fn works_of(&self, member: &str) -> Api {
        self.within(&format!("fleet-member-{member}"))
    }

    /// The placement of each reconcile since the host started, in order.
    pub fn reconciled(&self) -> Vec<String> {
        let name = |line: &Value| line["name"].as_str().unwrap().to_owned();
        self.placement.log_lines(&["reconciling a placement"]).iter().map(name).collect()
    }
}

impl Build {
    fn install(self, host: &Host, plugin: &str, edit: impl FnOnce(&mut Value)) {
        match self {
            Self::Current => host.install(plugin, edit),
            Self::Released => {
                stop_serving_v1(host.cluster(), plugin);
                host.install_released(plugin, edit);
            }
        }
    }
}

/// The rig remembers the preferred version that it sees once a CRD is applied, so `v1` must be gone by then.
fn stop_serving_v1(cluster: &Cluster, plugin: &str) {
    for file in fs::read_dir(released(plugin).join("crds")).unwrap() {
        let crd = yaml(&fs::read_to_string(file.unwrap().path()).unwrap());
        let name = crd["metadata"]["name"].as_str().unwrap();
        if cluster.exists(CRD, name) {
            cluster.patch(CRD, name, json!({"spec": crd["spec"]}));
        }
        let (plural, group) = name.split_once('.').unwrap();
        eventually(|| cluster.request(reqwest::Method::GET, &format!("/apis/{group}/v1/{plural}"), None).unwrap_err());
    }
}

pub fn install_agent(host: &Host, member: &str, build: Build) {
    build.install(host, "member-agent", |spec| {
        spec["config"]["memberName"] = json!(member);
        spec["clusters"]["hub"] = json!({"kubeconfig": host.dir().join("hub.kubeconfig")});
    });
}

impl Member {
    /// The member's side of a namespace of the hub.
    pub fn side_of(&self, namespace: &Api) -> Api {
        self.within(&namespace.namespace)
    }

    /// The names of the placed objects that the agent has ever tried to delete.
    pub fn deleted(&self) -> Vec<String> {
        let deletes = self.agent.requests().verb("delete").matching(|it| it.resource != "appliedworks");
        let mut names: Vec<_> = deletes.iter().map(|request| request.name.clone()).collect();
        names.sort();
        names.dedup();
        names
    }
}

impl Deref for Fleet {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.hub
    }
}

impl Deref for Member {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        self.agent.cluster()
    }
}

fn host_for(plugin: &str, cluster: &Cluster) -> (Host, String, Proxy) {
    let manifest = yaml(&fs::read_to_string(plugin_dir(plugin).join("controller.yaml")).unwrap());
    let rules = manifest["spec"]["grants"].as_array().unwrap().iter().filter(|grant| grant["cluster"].is_null());
    let (user, link) = (cluster.user_without_rights(), Proxy::to(cluster));
    let role = cluster.allow(&user, rules.cloned().collect());
    let host = Host::as_user(cluster, user).through(&link).args(&["--log-level=debug"]);
    // On a busy machine a first list may outlast the usual wait, and would show in a status.
    (host.timer("sync-wait", "20s").timer("retry-cap", "1s").timer("informer-linger", "1s"), role, link)
}

/// Takes away the last test's fleet. No host may be running.
fn clear(hub: &Cluster) {
    let held = hub.list(CRP).into_iter().filter(|placement| placement["metadata"]["finalizers"].is_array());
    for placement in held {
        hub.patch(CRP, placement["metadata"]["name"].as_str().unwrap(), json!({"metadata": {"finalizers": null}}));
    }
    hub.request(reqwest::Method::DELETE, &hub.path(CRP, ""), None).unwrap();
    for member in hub.names("MemberCluster") {
        let works = hub.within(&format!("fleet-member-{member}")).path("Work", "");
        hub.request(reqwest::Method::DELETE, &works, None).unwrap();
        hub.patch("MemberCluster", &member, json!({"metadata": {"finalizers": null}}));
    }
    hub.request(reqwest::Method::DELETE, &hub.path("MemberCluster", ""), None).unwrap();
}

pub fn by_name(namespace: &str) -> Value {
    json!({"group": "", "version": "v1", "kind": "Namespace", "name": namespace})
}

pub fn requiring(label: &str, value: &str) -> Value {
    let required = json!({"clusterSelectorTerms": [{"labelSelector": {"matchLabels": {label: value}}}]});
    json!({"affinity": {"clusterAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}})
}

/// The members that a placement's status lists.
pub fn picked(status: &Value) -> Vec<&str> {
    status["placementStatuses"].as_array().unwrap().iter().map(|it| it["clusterName"].as_str().unwrap()).collect()
}

pub fn set_map(namespace: &Api, name: &str, value: &str) {
    namespace.apply(json!({"kind": "ConfigMap", "metadata": {"name": name}, "data": {"value": value}}));
}

/// Waits for a ConfigMap to have this value, and returns its UID.
#[track_caller]
pub fn wait_for_map(namespace: &Api, name: &str, value: &str) -> Value {
    eventually(|| {
        let mut map = namespace.get("ConfigMap", name);
        assert!(map["data"]["value"] == value, "{name} has {:.40}", map["data"].to_string());
        map["metadata"]["uid"].take()
    })
}

#[track_caller]
pub fn wait_until_gone(api: &Api, kind: &str, name: &str) {
    eventually(|| assert!(!api.exists(kind, name), "{kind} {name} is still there"));
}

pub fn kib(size: usize) -> String {
    "x".repeat(size << 10)
}

pub const DEPLOYMENT: &str = "
    kind: Deployment
    metadata: {name: web}
    spec:
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}}
        spec: {containers: [{name: web, image: web}]}
";

pub fn job(name: &str, image: &str) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": image}]});
    json!({"kind": "Job", "metadata": {"name": name}, "spec": {"template": {"spec": pod}}})
}

pub const CLAIM: &str = "
    kind: PersistentVolumeClaim
    metadata: {name: ledger}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
";

/// A CronJob, and the Job `nightly-1` as its controller would make it.
pub fn add_cron_job(namespace: &Api) {
    let mut job = job("nightly-1", "report");
    let spec = json!({"schedule": "@yearly", "jobTemplate": {"spec": job["spec"]}});
    let uid =
        namespace.apply(json!({"kind": "CronJob", "metadata": {"name": "nightly"}, "spec": spec}))["metadata"]["uid"]
            .take();
    job["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "batch/v1", "kind": "CronJob", "name": "nightly", "uid": uid, "controller": true}]);
    namespace.apply(job);
}

/// Waits until the agent has been through the namespace's Work once more.
#[track_caller]
pub fn round_trip(on_hub: &Api, on_member: &Api) {
    let value = unique("marker");
    set_map(on_hub, "marker", &value);
    wait_for_map(on_member, "marker", &value);
}

/// Does what the Deployment controller would, were there nodes.
pub fn roll_out(namespace: &Api) {
    let generation = eventually(|| namespace.get("Deployment", "web")["metadata"]["generation"].as_i64().unwrap());
    let status = json!({
        "observedGeneration": generation,
        "replicas": 1,
        "updatedReplicas": 1,
        "readyReplicas": 1,
        "availableReplicas": 1,
    });
    namespace.patch("Deployment", "web/status", json!({ "status": status }));
}
