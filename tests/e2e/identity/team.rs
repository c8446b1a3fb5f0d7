//! A host that runs NamespacedControllers, and the teams that give it some.

use std::fs;

use super::*;

const KIND: &str = "NamespacedController";
pub const NAME: &str = "web";

/// It has only the rights that the chart gives it for tenants, and selects only this test's objects.
pub struct Landlord {
    pub bench: Bench,
    label: String,
}

impl Landlord {
    /// `caps` are those of every namespace, in YAML.
    pub fn new(caps: &str, args: &[&str]) -> Self {
        let (cluster, label) = (Cluster::named("controller-objects"), unique("tenants"));
        cluster.apply(pintle(&["crd", "--namespaced"]).success());
        let user = cluster.user_without_rights();
        let rules = "
            - {apiGroups: [pintle.dev], resources: [controllers, namespacedcontrollers], verbs: [list, watch]}
            - {apiGroups: [pintle.dev], resources: [namespacedcontrollers/status], verbs: [patch]}
            - {apiGroups: [''], resources: [events], verbs: [create, patch]}
            - {apiGroups: [''], resources: [serviceaccounts], verbs: [get, list, watch, impersonate]}
            - {apiGroups: [rbac.authorization.k8s.io, apiextensions.k8s.io, apiregistration.k8s.io], resources: ['*'], verbs: [list, watch]}";
        cluster.allow(&user, yaml(rules));
        let host = Host::as_user(&cluster, user).args(args).timer("rescan", "300ms");
        fs::write(host.dir().join("tenants.yaml"), format!("caps: {caps}")).unwrap();
        Self {
            bench: Bench::with(host.args(&["--tenants=tenants.yaml", &format!("--controller-selector=test={label}")])),
            label,
        }
    }

    /// A new namespace with the fixture `scripted`, and an account that may do all with Widgets and ConfigMaps.
    pub fn team(&self) -> Team<'_> {
        let api = self.bench.cluster.new_namespace();
        set_rights(&api, &[WIDGETS, CONFIG_MAPS]);
        store_code(&api, &scripted(0));
        Team { landlord: self, api }
    }
}

pub struct Team<'a> {
    landlord: &'a Landlord,
    pub api: Api,
}

impl Team<'_> {
    /// Each field of `changes` replaces that of a spec which watches Widgets, and names no namespace.
    pub fn apply(&self, name: &str, changes: &str) {
        let mut spec = yaml(
            "
            reconciler: {configMap: {name: code, key: wasm}}
            serviceAccountName: plugin
            workers: 1
            config: {describe: {watches: [kind: {group: example.com, kind: Widget}]}}
            grants: [{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]",
        );
        spec.as_object_mut().unwrap().extend(yaml(&format!("{{{changes}}}")).as_object().unwrap().clone());
        let metadata = json!({"name": name, "labels": {"test": self.landlord.label}});
        self.api.apply(json!({"kind": KIND, "metadata": metadata, "spec": spec}));
    }

    pub fn run(&self, changes: &str) {
        self.apply(NAME, changes);
        self.wait_for(NAME, "Running", &[]);
    }

    pub fn status(&self, name: &str) -> Value {
        self.api.get(KIND, name)["status"].take()
    }

    /// Waits until the newest generation has this reason.
    pub fn wait_for(&self, name: &str, reason: &str, message: &[&str]) {
        eventually(|| {
            let object = self.api.get(KIND, name);
            let ready = condition(&object["status"], "Ready");
            assert!(
                ready["reason"] == reason && ready["observedGeneration"] == object["metadata"]["generation"],
                "{ready}"
            );
            assert_contains(ready["message"].clone(), message);
        });
    }

    pub fn delete(&self, name: &str) {
        self.api.delete(KIND, name);
    }

    pub fn widget(&self, name: &str, steps: &str) -> Value {
        self.api.apply(json!({"kind": "Widget", "metadata": {"name": name}, "spec": {"steps": yaml(steps)}}))
    }

    /// Has a new Widget take these steps, and returns their results.
    pub fn results_of(&self, steps: &str) -> Value {
        self.landlord.bench.reconciled(&self.widget(&unique("probe"), steps))["results"].take()
    }

    /// Of the controller `NAME`, as the host's status and metrics have it.
    pub fn id(&self) -> String {
        format!("{}/{NAME}", self.api.namespace)
    }

    /// The same, as its marks have it.
    pub fn mark(&self) -> String {
        self.id().replace('/', "_")
    }
}
