//! What users do. There is a fixed set of objects, and a script gives each of them a random state
//! at least once, so a seed's outcome owes nothing to the seeds before it.
//!
//! The plugins feed one another: copies and buckets in the namespace `t0` are placed on the member.

use std::fmt;

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use fastrand::Rng;
use reqwest::Method;

use super::World;
use crate::rig::*;

const FOUNDATIONS: &str = r#"
    kind: NamespaceSelector
    metadata: {name: marked}
    spec: {mode: dynamic, selector: {matchLabels: {kubernetes.io/metadata.name: marked}}}
    ---
    kind: ClusterImportPolicy
    metadata: {name: imports}
    spec:
      source: {group: "", resource: configmaps, selectorTemplate: '{{ eq (get .source.metadata.labels "import") "on" }}'}
      references:
        - {key: login, group: "", resource: secrets, namespaceTemplate: imports, nameTemplate: "{{ .source.data.login }}"}
      nameTemplate: "{{ .source.metadata.name }}"
      creationCondition: "true"
      template: 'spec: {apiserver: "https://{{ .source.data.value }}", tokenData: "{{ .references.login.data.value }}"}'
    ---
    kind: MemberCluster
    metadata: {name: member-1}
    spec: {identity: {kind: User, name: member-1}, heartbeatPeriodSeconds: 2}
    ---
    kind: ClusterResourcePlacement
    metadata: {name: namespaces}
    spec:
      resourceSelectors:
        - {group: "", version: v1, kind: Namespace, name: t0}
        - {group: "", version: v1, kind: Namespace, name: marked}
"#;

const SELECTOR: &str = "configmanagement.gke.io/namespace-selector";

pub fn lay_foundations(world: &World) {
    for cluster in [&world.hub, &world.member] {
        cluster.apply(plugin_dir("unmanaged-detector").join("example/1-kind.yaml"));
    }
    for name in ["platform", "cnrm-system", "imports", "marked", "t0", "t1", "t2"] {
        world.hub.apply(json!({"kind": "Namespace", "metadata": {"name": name}}));
    }
    world.hub.apply(FOUNDATIONS);
}

pub struct Edit {
    on_hub: bool,
    kind: &'static str,
    namespace: String,
    name: String,
    action: Action,
}

enum Action {
    Apply(Value),
    /// Deletes the object and makes another of its name.
    Replace(Value),
    /// These two do nothing to an object that is not there.
    Patch(Value),
    Delete,
}

pub fn script(random: &mut Rng, seed: u64) -> Vec<Edit> {
    let mut edits = [(); 2].map(|()| one_of_each(random));
    edits.iter_mut().for_each(|edits| random.shuffle(edits));
    let [mut edits, more] = edits;
    edits.extend(more.into_iter().take(20));

    let value = json!({"value": format!("seed-{seed}")});
    let source = json!({"metadata": {"annotations": {SELECTOR: "marked"}}, "data": value});
    let import =
        json!({"metadata": {"labels": {"import": "on"}}, "data": {"login": "login0", "value": value["value"]}});
    edits.extend([
        Edit::new("ConfigMap", "platform", "marker", Action::Apply(source)),
        Edit::new("ConfigMap", "imports", "marker", Action::Apply(import)),
        Edit::new("Bucket", "marked", "marker", Action::Replace(json!({}))),
    ]);
    edits
}

/// Asserts that every plugin has acted on the last edits of this seed's script.
pub fn assert_marked(world: &World, seed: u64) {
    assert_eq!(world.member.within("marked").get("ConfigMap", "marker")["data"]["value"], format!("seed-{seed}"));
    assert_eq!(world.hub.get("PediaCluster", "marker")["spec"]["apiserver"], format!("https://seed-{seed}"));
    assert_eq!(
        condition(&world.hub.within("marked").get("Bucket", "marker")["status"], "Ready")["reason"],
        "Unmanaged"
    );
}

/// Leaves out what a plugin decides once and keeps to, such as a PediaCluster whose reference is gone.
fn one_of_each(random: &mut Rng) -> Vec<Edit> {
    let mut fate = random.fork();
    let mut any = |object: Value| match fate.u8(..5) {
        0 => Action::Delete,
        1 => Action::Replace(object),
        _ => Action::Apply(object),
    };
    let mut one_of = |choices: &[&'static str]| choices[random.usize(..choices.len())];
    let (tiers, values) = (["web", "db"], ["a", "b", "c"]);
    let mut edits = Vec::new();

    for tenant in ["t0", "t1", "t2"] {
        let annotations = json!({
            "configmanagement.gke.io/managed": one_of(&["enabled", "disabled", "disabled"]),
            "configsync.gke.io/resource-id": format!("_namespace_{tenant}"),
        });
        let namespace = json!({"metadata": {"labels": {"tier": one_of(&tiers)}, "annotations": annotations}});
        let labels = json!({
            "cnrm.cloud.google.com/component": "cnrm-controller-manager",
            "cnrm.cloud.google.com/scoped-namespace": one_of(&[tenant, "elsewhere"]),
        });
        let pods = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
        let operator = json!({"metadata": {"labels": labels}, "spec": {"selector": {"matchLabels": {"a": "b"}}, "template": pods}});
        edits.extend([
            Edit::new("Namespace", "", tenant, Action::Apply(namespace)),
            Edit::new("StatefulSet", "cnrm-system", tenant, any(operator)),
            Edit::new("Bucket", tenant, "logs", any(json!({}))),
        ]);
    }
    for (n, tier) in tiers.into_iter().enumerate() {
        let selector = json!({"spec": {"mode": "dynamic", "selector": {"matchLabels": {"tier": one_of(&tiers)}}}});
        let [plain, secret] = [(); 2].map(|()| json!({"annotations": {SELECTOR: one_of(&tiers)}}));
        let [value, hidden, token] = [(); 3].map(|()| json!({"value": BASE64.encode(one_of(&values))}));
        let import = json!({
            "metadata": {"labels": {"import": one_of(&["on", "on", "off"])}},
            "data": {"login": one_of(&["login0", "login1"]), "value": one_of(&values)},
        });
        let role = json!({
            "metadata": {"labels": {"place": one_of(&["on", "on", "off"])}},
            "rules": [{"apiGroups": [""], "resources": [one_of(&values)], "verbs": ["get"]}],
        });
        edits.extend([
            Edit::new("NamespaceSelector", "", tier, any(selector)),
            Edit::new("ConfigMap", "platform", &format!("source{n}"), any(json!({"metadata": plain, "data": value}))),
            Edit::new("Secret", "platform", &format!("source{n}"), any(json!({"metadata": secret, "data": hidden}))),
            Edit::new("Secret", "imports", &format!("login{n}"), Action::Replace(json!({"data": token}))),
            Edit::new("ConfigMap", "imports", &format!("cluster{n}"), any(import)),
            Edit::new("ClusterRole", "", &format!("placed{n}"), any(role)),
        ]);
    }
    let roles = json!({
        "group": "rbac.authorization.k8s.io",
        "version": "v1",
        "kind": "ClusterRole",
        "labelSelector": {"matchLabels": {"place": "on"}},
    });
    edits.push(Edit::new(
        "ClusterResourcePlacement",
        "",
        "roles",
        any(json!({"spec": {"resourceSelectors": [roles]}})),
    ));

    // Meddling with what the plugins made.
    let meddle = |how, patch| if how == "patch" { Action::Patch(patch) } else { Action::Delete };
    let (ways, clusters, copies) = (["patch", "delete"], ["cluster0", "cluster1"], ["source0", "source1"]);
    for on_hub in [true, false] {
        let action = meddle(one_of(&ways), json!({"data": {"value": "drift"}}));
        edits.push(Edit { on_hub, ..Edit::new("ConfigMap", "t0", one_of(&copies), action) });
    }
    let action = meddle(one_of(&ways), json!({"spec": {"apiserver": "drift"}}));
    edits.extend([
        Edit::new("PediaCluster", "", one_of(&clusters), action),
        Edit::new("PediaClusterLifecycle", "", one_of(&clusters), Action::Delete),
        Edit::new("Work", "fleet-member-member-1", "roles-work", Action::Delete),
    ]);
    edits
}

impl Edit {
    fn new(kind: &'static str, namespace: &str, name: &str, action: Action) -> Self {
        Self { on_hub: true, kind, namespace: namespace.into(), name: name.into(), action }
    }

    pub fn make(&self, world: &World) {
        let api = if self.on_hub { &world.hub } else { &world.member }.within(&self.namespace);
        let unless_absent = |answer: Result<Value, Value>| {
            assert!(answer.as_ref().err().is_none_or(|status| status["code"] == 404), "{answer:?}");
        };
        if let Action::Delete | Action::Replace(_) = self.action {
            unless_absent(api.request(Method::DELETE, &api.path(self.kind, &self.name), None));
        }
        match &self.action {
            Action::Apply(object) | Action::Replace(object) => {
                let mut object = object.clone();
                (object["kind"], object["metadata"]["name"]) = (json!(self.kind), json!(self.name));
                api.apply(object);
            }
            Action::Patch(patch) => unless_absent(api.try_patch(self.kind, &self.name, patch)),
            Action::Delete => {}
        }
    }
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cluster = if self.on_hub { "hub" } else { "member" };
        write!(f, "{cluster} {} {}/{}: ", self.kind, self.namespace, self.name)?;
        match &self.action {
            Action::Apply(object) => write!(f, "apply {object}"),
            Action::Replace(object) => write!(f, "replace with {object}"),
            Action::Patch(patch) => write!(f, "patch {patch}"),
            Action::Delete => write!(f, "delete"),
        }
    }
}
