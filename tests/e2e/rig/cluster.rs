//! Control planes, shared and private.

use std::{
    collections::BTreeMap,
    fs,
    net::SocketAddr,
    ops::Deref,
    path::PathBuf,
    process::Command,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use pintle_testenv::{Controllers, DevCluster, EtcdSnapshot, Options};
use reqwest::Method;

use super::{
    Api, Requests, Scope, User, Value, api::fetch, audit::AuditLog, eventually, in_parallel, json, rbac, run, run_dir,
    runtime, temp_dir, unique,
};

/// The server reads its token file only as it starts, so users are made in advance.
const SPARE_USERS: usize = 1000;

/// A control plane. It derefs to the administrator's [`Api`] in the namespace `default`.
///
/// Each serves the kind `Widget` (`example.com/v1`, namespaced, any fields, a status subresource).
#[derive(Clone)]
pub struct Cluster(Arc<Inner>);

struct Inner {
    servers: Mutex<DevCluster>,
    api: Api,
    audit: Mutex<AuditLog>,
    unrestricted_users: Mutex<Vec<User>>,
    users_without_rights: Mutex<Vec<User>>,
}

impl Cluster {
    /// The one that most tests use. Keep to a namespace and to CRD groups of your own.
    pub fn shared() -> Self {
        Self::named("shared")
    }

    /// One for all the tests that give this name. It collects garbage, and lasts the whole run.
    pub fn named(name: &'static str) -> Self {
        static NAMED: Mutex<BTreeMap<&str, Arc<OnceLock<Cluster>>>> = Mutex::new(BTreeMap::new());
        let slot = NAMED.lock().entry(name).or_default().clone();
        slot.get_or_init(Self::private_with_gc).clone()
    }

    /// One for this test alone, at a cost of several seconds of CPU. It collects no garbage, and
    /// never finishes deleting a namespace.
    pub fn private() -> Self {
        Self::start(false)
    }

    /// The same, with kube-controller-manager. That learns of a new kind within 30 s.
    pub fn private_with_gc() -> Self {
        Self::start(true)
    }

    fn start(controller_manager: bool) -> Self {
        let spare = |prefix: &str, new: fn(String) -> User| -> Vec<User> {
            let numbers = (0..SPARE_USERS).rev();
            numbers.map(|n| new(format!("{prefix}-{n}"))).collect()
        };
        let (unrestricted, without_rights) = (spare("host", User::unrestricted), spare("user", User::new));
        let servers = runtime().block_on(DevCluster::start(Options {
            controller_manager,
            users: [unrestricted.clone(), without_rights.clone()].concat(),
            workloads: false,
            audit: true,
            parent_dir: Some(run_dir().into()),
        }));
        let servers = servers.unwrap_or_else(|error| {
            let error = anyhow::Error::from(error);
            panic!("{error:#}\n`make test` and scripts/with-tools provide the programs.")
        });
        let api = Api::new(servers.client().clone(), servers.url(), servers.admin());
        api.apply(Api::crd("example.com", "Widget", Scope::Namespaced));
        Self(Arc::new(Inner {
            audit: Mutex::new(AuditLog::open(&servers.audit_log().unwrap())),
            servers: Mutex::new(servers),
            api,
            unrestricted_users: Mutex::new(unrestricted),
            users_without_rights: Mutex::new(without_rights),
        }))
    }

    /// A new user who may do anything, and whose requests are audited.
    pub fn unrestricted_user(&self) -> User {
        self.0.unrestricted_users.lock().pop().unwrap()
    }

    /// A new user who may do nothing until [`Self::allow`] says so.
    pub fn user_without_rights(&self) -> User {
        self.0.users_without_rights.lock().pop().unwrap()
    }

    /// Gives a user RBAC rules in every namespace, and waits until they hold. Returns the name of
    /// the ClusterRoleBinding.
    pub fn allow(&self, user: &User, rules: Value) -> String {
        let name = unique("role");
        self.apply(json!({"kind": "ClusterRole", "metadata": {"name": name}, "rules": rules}));
        self.apply(json!({
            "kind": "ClusterRoleBinding",
            "metadata": {"name": name},
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "User", "name": user.name}],
        }));
        let rule = &rules[0];
        let action = json!({
            "verb": rule["verbs"][0],
            "group": rule["apiGroups"][0],
            "resource": rule["resources"][0],
            "name": rule["resourceNames"][0],
        });
        let spec = json!({"user": user.name, "resourceAttributes": action});
        eventually(|| {
            let review = self.create(json!({"kind": "SubjectAccessReview", "spec": spec}));
            assert_eq!(review["status"]["allowed"], true, "{review}");
        });
        name
    }

    /// Every request so far by any of these users, in order of arrival.
    pub fn requests_by(&self, users: &[&str]) -> Requests {
        self.0.audit.lock().requests_by(users)
    }

    /// The text of a kubeconfig for this user.
    pub fn kubeconfig(&self, user: &User) -> String {
        self.0.servers.lock().kubeconfig(user)
    }

    /// The path of the administrator's kubeconfig, for kubectl and helm.
    pub fn admin_kubeconfig(&self) -> PathBuf {
        let servers = self.0.servers.lock();
        let path = servers.dir().join("admin.kubeconfig");
        if !path.exists() {
            fs::write(&path, servers.kubeconfig(servers.admin())).unwrap();
        }
        path
    }

    /// Pipes `pintle rbac` into `kubectl apply`, with both on this cluster.
    pub fn apply_rbac(&self, manifest: &Value, args: &[&str]) {
        let (dir, kubeconfig) = (temp_dir(), format!("--kubeconfig={}", self.admin_kubeconfig().display()));
        let file = dir.path().join("rbac.yaml");
        fs::write(&file, rbac(manifest, &[args, &[&kubeconfig]].concat()).success()).unwrap();
        run(Command::new("kubectl").env("HOME", dir.path()).args([&kubeconfig, "apply", "-f"]).arg(file)).success();
    }

    /// With its key, in PEM.
    pub fn client_certificate(&self, user: &User) -> (String, String) {
        self.0.servers.lock().client_certificate(user).unwrap()
    }

    pub fn address(&self) -> SocketAddr {
        self.0.servers.lock().address()
    }

    /// In PEM.
    pub fn ca(&self) -> String {
        self.0.servers.lock().ca().into()
    }

    /// Runs these of kube-controller-manager's controllers too, until the result is dropped.
    pub fn run_controllers(&self, names: &[&str]) -> Controllers {
        self.0.servers.lock().run_controllers(names).unwrap()
    }

    /// For private clusters only, as are those that follow.
    pub fn stop_api_server(&self) {
        self.0.servers.lock().stop_api_server();
    }

    /// Starts the API server, or restarts it.
    pub fn start_api_server(&self) {
        let mut servers = self.0.servers.lock();
        runtime().block_on(servers.start_api_server()).unwrap();
        drop(servers);
        self.wait_for_custom_resources();
    }

    pub fn snapshot_etcd(&self) -> EtcdSnapshot {
        // etcd may answer a write a moment before it is in its files, but not the one before.
        self.write_marker();
        self.0.servers.lock().snapshot_etcd().unwrap()
    }

    /// Makes more writes than an API server does as it starts, so that a restore leaves the revision behind.
    pub fn advance_revision(&self) {
        in_parallel(200, |_| self.write_marker());
    }

    pub fn restore_etcd(&self, snapshot: EtcdSnapshot) {
        runtime().block_on(self.0.servers.lock().restore_etcd(snapshot)).unwrap();
        self.wait_for_custom_resources();
    }

    fn write_marker(&self) -> Value {
        self.within("kube-system").apply(json!({"kind": "ConfigMap", "metadata": {"name": unique("marker")}}))
    }

    /// They are served a moment after the server calls itself ready.
    fn wait_for_custom_resources(&self) {
        let widgets = "/apis/example.com/v1/widgets?limit=1";
        eventually(|| self.request(Method::GET, widgets, None).unwrap());
    }

    /// Starts kube-controller-manager, or restarts it. It then knows at once of every kind, and is rid of
    /// the back-off that an outage of the API server cost it.
    pub fn start_controller_manager(&self) {
        runtime().block_on(self.0.servers.lock().start_controller_manager()).unwrap();
    }

    /// Makes the server forget its history, so that a watch from any earlier version gets a 410.
    /// To have a host miss changes, cut it off with a `Proxy` first.
    pub fn expire_watches(&self) {
        let marker = self.write_marker();
        let compaction = {
            let servers = self.0.servers.lock();
            let url = format!("http://{}/v3/kv/compaction", servers.etcd_address());
            let revision = &marker["metadata"]["resourceVersion"];
            servers.client().post(url).json(&json!({"revision": revision}))
        };
        let (code, answer) = fetch(compaction).unwrap();
        assert_eq!(code, 200, "etcd did not compact: {answer}");
        // Its watch cache has a history of its own.
        self.start_api_server();
    }

    pub fn client(&self) -> reqwest::Client {
        self.0.servers.lock().client().clone()
    }
}

impl Deref for Cluster {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.0.api
    }
}
