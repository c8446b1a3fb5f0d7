//! The stock plugin `import-policy`.

mod examples;
mod kinds;
mod lifecycles;
mod mistakes;
mod ownership;
mod policies;
mod replays;

use std::{fs, ops::Deref, sync::LazyLock};

use base64::{Engine, engine::general_purpose::STANDARD};
use parking_lot::{Mutex, MutexGuard};
use reqwest::Method;

use crate::rig::*;

const PLUGIN: &str = "import-policy";
const POLICY: &str = "ClusterImportPolicy";
const LIFECYCLE: &str = "PediaClusterLifecycle";
const PEDIA: &str = "PediaCluster";
const CAPI: &str = "Cluster.cluster.x-k8s.io";
const KARMADA: &str = "Cluster.cluster.karmada.io";

/// A host with the plugin, on a cluster that has no policies or sources yet. It derefs to the API in
/// the namespace `default`.
struct Fleet {
    host: Host,
    cluster: Cluster,
    _turn: Option<MutexGuard<'static, ()>>,
}

impl Fleet {
    fn new() -> Self {
        Self::with(Host::new, |_| {})
    }

    /// Policies are cluster-scoped, so tests take turns.
    fn with(host: impl FnOnce(&Cluster) -> Host, edit_manifest: impl FnOnce(&mut Value)) -> Self {
        static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| with_sources(Cluster::private_with_gc()));
        static TURN: Mutex<()> = Mutex::new(());
        let (turn, cluster) = (TURN.lock(), CLUSTER.clone());
        let host = host(&cluster);
        host.install(PLUGIN, edit_manifest);
        for kind in [POLICY, LIFECYCLE, PEDIA, CAPI, KARMADA, "Widget", "Secret", "ConfigMap", "Event"] {
            cluster.request(Method::DELETE, &cluster.path(kind, ""), None).unwrap();
        }
        let host = host.start();
        host.wait_until_ready(PLUGIN);
        Self { host, cluster, _turn: Some(turn) }
    }

    fn apply_example(&self, name: &str) {
        self.apply(plugin_dir(PLUGIN).join(format!("example/{name}.yaml")));
    }

    /// Imports every Widget as `NAME-WIDGET`, with the token of the Secret of the widget's name.
    /// `changes` is YAML that replaces top-level fields of that spec.
    fn policy(&self, name: &str, changes: &str) -> Value {
        let mut spec = json!({
            "source": {"group": "example.com", "resource": "widgets"},
            "references": [{"key": "auth", "group": "", "resource": "secrets", "nameTemplate": "{{ .source.metadata.name }}"}],
            "nameTemplate": format!("{name}-{{{{ .source.metadata.name }}}}"),
            "creationCondition": "true",
            "template": "spec:\n  apiserver: {{ .source.spec.url }}\n  tokenData: {{ .references.auth.data.token }}",
        });
        for (field, value) in yaml(changes).as_object().unwrap() {
            spec[field] = value.clone();
        }
        self.apply(json!({"kind": POLICY, "metadata": {"name": name}, "spec": spec}))
    }

    /// A Widget and its Secret.
    fn source(&self, name: &str) {
        self.secret(name, json!({"token": "first"}));
        self.widget(name, json!({"url": format!("https://{name}.example.com")}));
    }

    fn widget(&self, name: &str, spec: Value) {
        self.apply(json!({"kind": "Widget", "metadata": {"name": name}, "spec": spec}));
    }

    fn secret(&self, name: &str, texts: Value) {
        let entries = texts.as_object().unwrap().iter();
        let data: Value = entries.map(|(key, text)| (key.clone(), encoded(text.as_str().unwrap()))).collect();
        self.apply(json!({"kind": "Secret", "metadata": {"name": name}, "data": data}));
    }

    /// Waits until a condition tells of the object's current generation with this reason.
    fn wait_for(&self, kind: &str, name: &str, type_: &str, reason: &str) -> Value {
        eventually(|| {
            let object = self.get(kind, name);
            let found = condition(&object["status"], type_);
            assert_eq!(found["reason"], reason, "{kind} {name}: {:#}", object["status"]);
            assert_eq!(found["observedGeneration"], object["metadata"]["generation"]);
            let good = ["Success", "PediaClusterCreated", "PediaClusterUpdated"].contains(&reason);
            assert_eq!(found["status"], if good { "True" } else { "False" });
            found
        })
    }

    fn wait_for_problem(&self, kind: &str, name: &str, type_: &str, reason: &str, parts: &[&str]) {
        eventually(|| assert_contains(self.wait_for(kind, name, type_, reason)["message"].take(), parts));
    }

    /// Returns the PediaCluster.
    fn wait_for_import(&self, name: &str) -> Value {
        self.wait_for(LIFECYCLE, name, "Updating", "PediaClusterUpdated");
        self.wait_for(LIFECYCLE, name, "Created", "PediaClusterCreated");
        eventually(|| Some(self.get(PEDIA, name)).filter(Value::is_object).expect(name))
    }

    fn wait_for_token(&self, name: &str, token: &str) {
        eventually(|| assert_eq!(self.get(PEDIA, name)["spec"]["tokenData"], encoded(token)));
    }

    /// Waits until there are just these lifecycles and PediaClusters.
    fn wait_for_only(&self, names: &[&str]) {
        eventually(|| assert_eq!([self.names(LIFECYCLE), self.names(PEDIA)], [names, names]));
    }

    fn wait_for_warning(&self, name: &str, reason: &str, parts: &[&str]) {
        eventually(|| {
            let event = self.events(name).into_iter().find(|event| event["reason"] == reason).expect(reason);
            assert_eq!(event["type"], "Warning");
            assert_contains(event["message"].clone(), parts);
        });
    }

    #[track_caller]
    fn assert_nothing_was_deleted(&self) {
        self.host.wait_until_idle(PLUGIN);
        let deletes = self.host.requests().verb("delete");
        assert!(deletes.is_empty(), "{deletes:#?}");
    }
}

impl Deref for Fleet {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.cluster
    }
}

/// With stand-ins for the kinds of Cluster API and Karmada.
fn with_sources(cluster: Cluster) -> Cluster {
    cluster.apply(crd("cluster.x-k8s.io", "Cluster", Scope::Namespaced, &["v1beta1", "v1beta2", "v1alpha4"]));
    cluster.apply(crd("cluster.karmada.io", "Cluster", Scope::Cluster, &["v1alpha1"]));
    cluster
}

/// The first version is the stored one.
fn crd(group: &str, kind: &str, scope: Scope, versions: &[&str]) -> Value {
    let mut crd = Api::crd(group, kind, scope);
    let model = crd["spec"]["versions"][0].take();
    let version = |name: &&str| {
        let mut version = model.clone();
        (version["name"], version["storage"]) = (json!(name), json!(*name == versions[0]));
        version
    };
    crd["spec"]["versions"] = versions.iter().map(version).collect();
    crd
}

fn encoded(text: &str) -> String {
    STANDARD.encode(text)
}

fn uid(object: &Value) -> &Value {
    &object["metadata"]["uid"]
}

fn owner_reference(owner: &Value) -> Value {
    let name = &owner["metadata"]["name"];
    json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid(owner), "controller": true})
}

/// One that the plugin did not make.
fn lifecycle(name: &str, widget: &str) -> Value {
    let spec = json!({
        "source": {"group": "example.com", "version": "v1", "resource": "widgets", "namespace": "default", "name": widget},
        "creationCondition": "true",
        "template": "spec: {apiserver: '{{ .source.spec.url }}'}",
    });
    json!({"kind": LIFECYCLE, "metadata": {"name": name}, "spec": spec})
}
