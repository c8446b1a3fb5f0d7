//! A host that runs the fixture `scripted` on the Widgets of one namespace.
//!
//! tests/fixtures/scripted lists the config and the steps that it takes.

use super::{Api, Cluster, Component, Host, Value, eventually, json, patiently, unique, yaml};

/// The name of the controller, unless a test gives another.
pub const SCRIPTED: &str = "scripted";

/// Changes to the spec that put the fixture `gate` in front of the Widgets.
pub const GATED: &str = "predicates: [{file: gate.wasm, kinds: [{group: example.com, kind: Widget}]}]";

/// With one worker, keys run in the order in which they were queued. `settle` relies on that.
const DEFAULT_SPEC: &str = r#"
    reconciler: {file: scripted.wasm}
    workers: 1
    config: {describe: {watches: [{kind: Widget}]}}
    grants:
      - {apiGroups: [example.com], resources: [widgets, widgets/status], verbs: ["*"]}
      - {apiGroups: [""], resources: [configmaps, events], verbs: ["*"]}
"#;

pub struct Bench {
    pub cluster: Cluster,
    /// In this test's namespace.
    pub api: Api,
    pub host: Host,
}

impl Bench {
    /// On the shared cluster, with no controller yet.
    pub fn new() -> Self {
        Self::with(Host::new(&Cluster::shared()))
    }

    /// Starts this host, with the fixtures as `scripted.wasm` and `gate.wasm`, and no controller yet.
    pub fn with(host: Host) -> Self {
        host.write("scripted.wasm", Component::fixture("scripted"));
        host.write("gate.wasm", Component::fixture("gate"));
        let cluster = host.cluster().clone();
        Self { api: cluster.new_namespace(), host: host.start(), cluster }
    }

    /// On the shared cluster, with the controller running.
    pub fn running(changes: &str) -> Self {
        let bench = Self::new();
        bench.load(changes);
        bench
    }

    /// The default spec with a merge patch in YAML applied, and these short forms spelled out:
    ///
    /// - `watches` stands for `config.describe.watches`.
    /// - A watch's `kind` may be a string, for Widget and the core kinds.
    /// - Watches and grants that name no namespace get this test's. Write `""` or `[]` for all.
    pub fn spec(&self, changes: &str) -> Value {
        let mut spec = yaml(DEFAULT_SPEC);
        if !changes.is_empty() {
            merge(&mut spec, yaml(changes));
        }
        if let Some(watches) = spec.as_object_mut().unwrap().remove("watches") {
            spec["config"]["describe"]["watches"] = watches;
        }
        let namespace = &self.api.namespace;
        for watch in items(&mut spec, "/config/describe/watches") {
            if let Some(kind) = watch.get("kind").and_then(Value::as_str) {
                let group = if kind == "Widget" { "example.com" } else { "" };
                watch["kind"] = json!({"group": group, "kind": kind});
            }
            default_to(watch, "namespace", json!(namespace), json!(""));
        }
        for grant in items(&mut spec, "/grants") {
            default_to(grant, "namespaces", json!([namespace]), json!([]));
        }
        spec
    }

    /// Writes the controller's manifest from [`Self::spec`], and does not wait.
    pub fn write(&self, changes: &str) {
        self.host.write_manifest(SCRIPTED, &self.spec(changes));
    }

    /// The same, and waits until it runs. Returns the config's `note`, which tells it from others.
    pub fn load(&self, changes: &str) -> Value {
        self.load_as(SCRIPTED, changes)
    }

    pub fn load_as(&self, name: &str, changes: &str) -> Value {
        let mut spec = self.spec(changes);
        let note = &mut spec["config"]["note"];
        if note.is_null() {
            *note = json!(unique("load"));
        }
        let note = note.clone();
        self.host.write_manifest(name, &spec);
        // Until the host has read the file, `ready` speaks of the manifest before.
        self.wait_for(json!({"call": "describe", "controller": name, "note": note}));
        self.host.wait_until_ready(name);
        note
    }

    /// Applies a Widget with this spec in YAML, such as `{value: 1, steps: [writeStatus]}`.
    pub fn widget(&self, name: &str, spec: &str) -> Value {
        let widget = json!({"kind": "Widget", "metadata": {"name": name}, "spec": yaml(spec)});
        self.api.apply(widget)
    }

    /// Applies a Widget with these labels in YAML.
    pub fn labelled_widget(&self, name: &str, labels: &str) -> Value {
        let metadata = json!({"name": name, "labels": yaml(labels)});
        self.api.apply(json!({"kind": "Widget", "metadata": metadata, "spec": {"value": name}}))
    }

    /// Applies a ConfigMap whose data is `value: VALUE`.
    pub fn config_map(&self, name: &str, value: &str) -> Value {
        let data = json!({"value": value});
        self.api.apply(json!({"kind": "ConfigMap", "metadata": {"name": name}, "data": data}))
    }

    pub fn status_of(&self, widget: &str) -> Value {
        self.api.get("Widget", widget)["status"].take()
    }

    /// The fixtures' reports since the host's last start that have all that `pattern` has.
    pub fn reports(&self, pattern: Value) -> Vec<Value> {
        let report = |line: &Value| {
            let text = line["message"].as_str()?.strip_prefix("report ")?;
            Some(serde_json::from_str(text).expect("a whole report"))
        };
        let lines = self.host.log_lines(&["report {"]);
        let reports = lines.iter().filter_map(report);
        reports.filter(|report| has(report, &pattern)).collect()
    }

    /// Waits for a report that has all that `pattern` has, and returns the first.
    pub fn wait_for(&self, pattern: Value) -> Value {
        eventually(|| {
            let first = self.reports(pattern.clone()).into_iter().next();
            first.unwrap_or_else(|| panic!("no report has {pattern}"))
        })
    }

    /// The finished reconciles of keys of this name.
    pub fn reconciles(&self, name: &str) -> Vec<Value> {
        self.reports(json!({"call": "reconcile", "name": name}))
    }

    /// Waits until a key has run at least this often, and returns its reports.
    pub fn wait_for_reconciles(&self, name: &str, count: usize) -> Vec<Value> {
        eventually(|| {
            let reports = self.reconciles(name);
            let seen = reports.len();
            assert!(seen >= count, "{name} ran {seen} times, not {count}");
            reports
        })
    }

    /// Waits for the reconcile that sees this very version of a Widget.
    pub fn reconciled(&self, widget: &Value) -> Value {
        let metadata = &widget["metadata"];
        let (name, version) = (&metadata["name"], &metadata["resourceVersion"]);
        self.wait_for(json!({"call": "reconcile", "name": name, "resourceVersion": version}))
    }

    /// Has a new Widget take these steps, and returns their results.
    pub fn results_of(&self, steps: &str) -> Value {
        let widget = self.widget(&unique("probe"), &format!("steps: {steps}"));
        patiently(|| self.reconciled(&widget))["results"].take()
    }

    /// Waits until the controller has dealt with every change to a Widget so far. Its predicates
    /// must pass the creation of a Widget with the label `marker`.
    pub fn settle(&self) {
        let metadata = json!({"name": unique("marker"), "labels": {"marker": "true"}});
        patiently(|| self.reconciled(&self.api.apply(json!({"kind": "Widget", "metadata": metadata}))));
    }

    /// The same for ConfigMaps, whose changes travel apart from the Widgets'.
    pub fn settle_config_maps(&self) {
        let name = unique("marker");
        self.reconciled(&self.widget(&name, "steps: [{get: {kind: ConfigMap}}]"));
        self.config_map(&name, "");
        self.wait_for(json!({"call": "reconcile", "results": [{"name": name}]}));
    }
}

/// Whether `value` has all that `pattern` has. Lists must be of one length.
fn has(value: &Value, pattern: &Value) -> bool {
    match (value, pattern) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, part)| has(&value[name], part)),
        (Value::Array(items), Value::Array(parts)) => {
            items.len() == parts.len() && items.iter().zip(parts).all(|(a, b)| has(a, b))
        }
        _ => value == pattern,
    }
}

fn merge(target: &mut Value, patch: Value) {
    match (target, patch) {
        (Value::Object(fields), Value::Object(changes)) => {
            for (name, change) in changes {
                if change.is_null() {
                    fields.remove(&name);
                } else {
                    merge(fields.entry(name).or_insert(Value::Null), change);
                }
            }
        }
        (target, patch) => *target = patch,
    }
}

fn items<'a>(spec: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> {
    let list = spec.pointer_mut(pointer).and_then(Value::as_array_mut);
    list.into_iter().flatten()
}

/// Gives an absent field its default, and makes one that is `unset` absent.
fn default_to(object: &mut Value, field: &str, default: Value, unset: Value) {
    let fields = object.as_object_mut().unwrap();
    if *fields.entry(field).or_insert(default) == unset {
        fields.remove(field);
    }
}
