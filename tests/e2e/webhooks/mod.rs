//! Admission and conversion, as a real API server calls them. tests/fixtures/hooks says what its plugin does.

mod admission;
mod certificates;
mod converters;
mod diff;
mod example;
mod replicas;
mod requests;

use std::sync::LazyLock;

use crate::rig::*;

const NAME: &str = "guard";

/// It collects no garbage, since the converters that tests leave dead would stall that.
pub fn cluster() -> Cluster {
    static CLUSTER: LazyLock<Cluster> = LazyLock::new(Cluster::private);
    CLUSTER.clone()
}

/// A host that leaves alone the Controller objects of other tests, which have the label `taken`.
fn apart(cluster: &Cluster) -> Host {
    Host::new(cluster).args(&["--controller-selector=!taken"])
}

/// Such a host, yet to start. Its webhooks have the name of `api`'s namespace.
pub fn serving(cluster: &Cluster, api: &Api) -> Host {
    let host = apart(cluster).timer("webhook-settle", "4s");
    host.args(&["--webhook-bind-address=127.0.0.1:0", &format!("--webhook-name={}", api.namespace)])
}

/// A CRD of a new group, whose `Gadget` is served as `v1` and `v2`, and stored as `v1`.
pub fn gadgets(api: &Api) -> Value {
    let mut crd = Api::crd(&format!("{}.example.com", api.namespace), "Gadget", Scope::Namespaced);
    let versions = crd["spec"]["versions"].as_array_mut().unwrap();
    versions.push(merged(versions[0].clone(), "{name: v2, storage: false}"));
    crd
}

/// The fixture's hooks that have a Gadget's `size` in v1 be its `replicas` in v2.
pub fn gadget_converters(group: &str) -> Vec<Value> {
    let hook = |from, to, callback| json!({"type": "convert", "kind": gadget_kind(group, from), "to": to, "callback": callback});
    vec![hook("v1", "v2", "size replicas"), hook("v2", "v1", "replicas size")]
}

fn gadget_kind(group: &str, version: &str) -> Value {
    json!({"group": group, "version": version, "kind": "Gadget"})
}

fn merged(mut base: Value, changes: &str) -> Value {
    if !changes.is_empty() {
        json_patch::merge(&mut base, &yaml(changes));
    }
    base
}

/// One namespace, and a host with the plugin's file.
struct Stage {
    api: Api,
    host: Host,
}

impl Stage {
    fn new() -> Self {
        Self::with(|host| host)
    }

    fn with(adjust: impl FnOnce(Host) -> Host) -> Self {
        Self::within(cluster().new_namespace(), adjust)
    }

    fn within(api: Api, adjust: impl FnOnce(Host) -> Host) -> Self {
        let host = adjust(serving(&cluster(), &api));
        host.write("hooks.wasm", Component::fixture("hooks").precompiled());
        Self { api, host: host.start() }
    }

    /// Has a Widget's size defaulted to 1 and limited to 10. `rule` and `changes` are merged into the entry and the spec.
    fn spec(&self, rule: &str, changes: &str) -> Value {
        let namespaces = json!([self.api.namespace]);
        let hooks = ["mutate", "validate"]
            .map(|role| json!({"type": role, "kind": {"group": "example.com", "kind": "Widget"}}));
        let entry = json!({
            "apiGroups": ["example.com"], "resources": ["widgets"], "operations": ["CREATE", "UPDATE"], "namespaces": namespaces, "mutate": true,
        });
        let spec = json!({
            "reconciler": {"file": "hooks.wasm"},
            "config": {"describe": {"hooks": hooks}, "size": 1, "maxSize": 10},
            "admission": [merged(entry, rule)],
            "grants": [{"apiGroups": ["", "example.com"], "resources": ["configmaps", "widgets"], "verbs": ["get", "list", "watch"], "namespaces": namespaces}],
        });
        merged(spec, changes)
    }

    /// Returns once the API server calls the hooks.
    fn load(&self, rule: &str, changes: &str) {
        let spec = self.spec(rule, changes);
        self.host.write_manifest(NAME, &spec);
        self.host.wait_until_ready(NAME);
        eventually(|| assert_contains(self.refusal_of("size: 99"), &["too large"]));
        if spec["admission"][0]["mutate"] == true {
            let defaulted = || self.api.rehearse(widget("probe", "", "{}")).0.unwrap()["spec"]["size"].take();
            eventually(|| assert_eq!(defaulted(), spec["config"]["size"]));
        }
    }

    fn refusal_of(&self, spec: &str) -> Value {
        self.api.rehearse(widget("probe", "", spec)).0.unwrap_err()["message"].take()
    }

    fn webhooks(&self, kind: &str) -> Vec<Value> {
        let mut configuration = self.api.get(&format!("{kind}WebhookConfiguration"), &self.api.namespace);
        serde_json::from_value::<Option<_>>(configuration["webhooks"].take()).unwrap().unwrap_or_default()
    }

    fn group(&self) -> String {
        format!("{}.example.com", self.api.namespace)
    }

    fn crd(&self) -> String {
        format!("gadgets.{}", self.group())
    }

    /// Converts Gadgets, and reconciles them as v2.
    fn converter(&self, changes: &str) -> Value {
        let (hooks, watched) = (gadget_converters(&self.group()), gadget_kind(&self.group(), "v2"));
        let spec = json!({
            "reconciler": {"file": "hooks.wasm"},
            "config": {"describe": {"hooks": hooks, "watches": [{"kind": watched}]}},
            "conversion": [self.crd()],
            "grants": [{"apiGroups": [self.group()], "resources": ["gadgets"], "verbs": ["get", "list", "watch"]}],
        });
        merged(spec, changes)
    }

    fn gadget(&self, version: &str, name: &str, spec: &str) -> Value {
        json!({"apiVersion": format!("{}/{version}", self.group()), "kind": "Gadget", "metadata": {"name": name}, "spec": yaml(spec)})
    }

    /// Its spec in this version, or the server's message.
    fn read(&self, version: &str, name: &str) -> Value {
        let path = format!("/apis/{}/{version}/namespaces/{}/gadgets/{name}", self.group(), self.api.namespace);
        match self.api.request(reqwest::Method::GET, &path, None) {
            Ok(mut gadget) => gadget["spec"].take(),
            Err(mut status) => status["message"].take(),
        }
    }
}

fn widget(name: &str, verdict: &str, spec: &str) -> Value {
    json!({"kind": "Widget", "metadata": {"name": name, "labels": {"verdict": verdict}}, "spec": yaml(spec)})
}
