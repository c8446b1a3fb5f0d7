//! A host that runs one guest on the Widgets of one namespace.

use crate::rig::*;

pub const NAME: &str = "guest";

pub struct Stage {
    pub api: Api,
    pub host: Host,
}

impl Stage {
    pub fn running(guest: &Component) -> Self {
        let stage = Self::with(Host::new(&Cluster::shared()), guest);
        stage.load(|_| {});
        stage
    }

    /// With no controller yet.
    pub fn with(host: Host, guest: &Component) -> Self {
        host.write("guest.wasm", guest);
        Self { api: host.cluster().new_namespace(), host: host.start() }
    }

    /// Writes the manifest, once `edit` has seen the spec. It keeps the default limits.
    pub fn write(&self, edit: impl FnOnce(&mut Value)) {
        let namespace = &self.api.namespace;
        let grant = |group, resources| json!({"apiGroups": [group], "resources": resources, "verbs": ["*"], "namespaces": [namespace]});
        let mut spec = json!({
            "reconciler": {"file": "guest.wasm"},
            "workers": 1,
            "config": {"namespace": namespace},
            "grants": [grant("example.com", ["widgets", "widgets/status"]), grant("", ["configmaps", "events"])],
        });
        edit(&mut spec);
        self.host.write_manifest(NAME, &spec);
    }

    pub fn load(&self, edit: impl FnOnce(&mut Value)) {
        self.write(edit);
        self.host.wait_until_ready(NAME);
    }

    pub fn widget(&self, name: &str, spec: Value) -> Value {
        self.api.apply(json!({"kind": "Widget", "metadata": {"name": name}, "spec": spec}))
    }

    /// An object of this namespace, as a call takes it.
    pub fn object(&self, kind: &str, name: &str) -> Value {
        let api_version = if kind == "Widget" { "example.com/v1" } else { "v1" };
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": self.api.namespace, "name": name}})
    }

    pub fn config_map(&self, name: &str, data: Value) -> Value {
        let mut config_map = self.object("ConfigMap", name);
        config_map["data"] = data;
        config_map
    }

    /// Waits until the guest has seen this generation of a Widget, and returns its status.
    pub fn reconciled(&self, widget: &Value) -> Value {
        eventually(|| {
            let status = self.api.get("Widget", widget["metadata"]["name"].as_str().unwrap())["status"].take();
            assert_eq!(status["generation"], widget["metadata"]["generation"]);
            status
        })
    }

    /// Has the guest make these calls, for the Widget `caller`.
    pub fn results_of<const N: usize>(&self, calls: [Value; N]) -> [Value; N] {
        let caller = self.widget("caller", json!({"calls": calls[..], "nonce": unique("call")}));
        let status = patiently(|| self.reconciled(&caller));
        serde_json::from_str::<Vec<Value>>(status["results"].as_str().unwrap()).unwrap().try_into().unwrap()
    }

    /// Waits until the guest has dealt with every change to a Widget so far.
    pub fn settle(&self) {
        patiently(|| self.reconciled(&self.widget(&unique("marker"), json!({}))));
    }

    pub fn wait_for_message(&self, message: &str) -> Value {
        self.host.wait_for_log(&[&format!(r#""message":"{message}""#)])
    }

    /// When each reconcile of a key began, in milliseconds by the guest's clock.
    pub fn reconciles(&self, name: &str) -> Vec<u64> {
        let lines = self.host.log_lines(&[&format!(r#""message":"reconcile {name}""#)]);
        let time = |line: &Value| line["fields"].as_str()?.strip_prefix("at=")?.trim_matches('"').parse().ok();
        lines.iter().map(|line| time(line).unwrap_or_else(|| panic!("{line} has no time"))).collect()
    }

    pub fn wait_for_reconciles(&self, name: &str, count: usize) -> Vec<u64> {
        eventually(|| {
            let times = self.reconciles(name);
            assert!(times.len() >= count, "{name} ran {} times, not {count}", times.len());
            times
        })
    }
}
