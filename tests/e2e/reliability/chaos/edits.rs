//! What users do. There is a fixed set of objects, and a script gives each of them a random state
//! at least once, so a seed's outcome owes nothing to the seeds before it.
//!
//! The plugins feed one another: copies and buckets in the namespace `t0` are placed on the member.

use std::fmt;

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use fastrand::Rng;

use super::{
    model::{Id, LIFECYCLE, PEDIA, POLICY},
    world::{Clusters, unless_absent},
};
use crate::rig::*;

pub const SELECTOR: &str = "configmanagement.gke.io/namespace-selector";

/// How the names of orphaned owners and their children begin. Each seed has its own, which then stay.
pub const ORPHANED: &str = "orphaned";

const IMPORTS: &str = r#"
    source: {group: "", resource: configmaps, selectorTemplate: '{{ eq (get .source.metadata.labels "import") "on" }}'}
    references:
      - {key: login, group: "", resource: secrets, namespaceTemplate: imports, nameTemplate: "{{ .source.data.login }}"}
    nameTemplate: "{{ .source.metadata.name }}"
    creationCondition: "true"
    template: 'spec: {apiserver: "https://{{ .source.data.value }}", tokenData: "{{ .references.login.data.value }}"}'
"#;

const PLACEMENT: &str = r#"
    resourceSelectors:
      - {group: "", version: v1, kind: Namespace, name: t0}
      - {group: "", version: v1, kind: Namespace, name: marked}
"#;

const TIERS: [&str; 2] = ["web", "db"];

pub struct Edit {
    pub id: Id,
    pub action: Action,
}

pub enum Action {
    Apply(Value),
    /// Deletes the object and makes another of its name.
    Replace(Value),
    /// These two do nothing to an object that is not there.
    Patch(Value),
    Delete,
    /// As `kubectl delete --cascade=orphan`.
    Orphan,
}

/// What is there before the first seed.
pub fn foundations() -> Vec<Edit> {
    let namespace = |name| Edit::new("Namespace", "", name, Action::Apply(json!({})));
    let with_spec = |kind, name, spec: &str| Edit::new(kind, "", name, Action::Apply(json!({"spec": yaml(spec)})));
    let mut edits = Vec::from(["platform", "cnrm-system", "imports", "t0", "t1", "t2"].map(namespace));
    edits.extend([
        marked_namespace("marked"),
        selector("marked", "marked"),
        marked_source("ConfigMap", "marker", "none"),
        Edit::new("Secret", "imports", "login0", Action::Apply(json!({"data": {"value": "YQ=="}}))),
        Edit::new("Widget", "imports", "only", Action::Apply(json!({}))),
        with_spec(POLICY, "imports", IMPORTS),
        with_spec("MemberCluster", "member-1", "{identity: {kind: User, name: member-1}, heartbeatPeriodSeconds: 2}"),
        with_spec("ClusterResourcePlacement", "namespaces", PLACEMENT),
        Edit::new("ClusterRole", "", "steady", Action::Apply(json!({"metadata": {"labels": {"place": "steady"}}}))),
        Edit::new("ClusterResourcePlacement", "", "steady", Action::Apply(role_placement("steady"))),
    ]);
    edits
}

/// Each calls for new children, which a cache that misses the edit cannot account for.
pub fn additions(seed: u64) -> [Edit; 6] {
    let orphaned = format!("{ORPHANED}-{seed}");
    let policy = json!({"spec": {
        "source": {"group": "example.com", "resource": "widgets"},
        "nameTemplate": orphaned,
        "creationCondition": "true",
        "template": "spec: {apiserver: 'https://orphaned'}",
    }});
    [
        marked_namespace("fresh"),
        marked_source("ConfigMap", "fresh", "a"),
        marked_source("Secret", "fresh", "YQ=="),
        import("fresh", "a"),
        marked_source("ConfigMap", &orphaned, "a"),
        Edit::new(POLICY, "", &orphaned, Action::Apply(policy)),
    ]
}

/// Its copies have no owner reference, so the host must see this happen.
pub fn orphan_the_source(seed: u64) -> Edit {
    Edit::new("ConfigMap", "platform", &format!("{ORPHANED}-{seed}"), Action::Orphan)
}

/// It takes the additions away again.
pub fn script(random: &mut Rng, seed: u64) -> Vec<Edit> {
    let mut edits = [(); 2].map(|()| one_of_each(random));
    edits.iter_mut().for_each(|edits| random.shuffle(edits));
    let [mut edits, more] = edits;
    edits.extend(more.into_iter().take(15));

    // A namespace takes 5 s to go, so it goes early.
    edits.insert(random.usize(..10), Edit::new("Namespace", "", "fresh", Action::Delete));
    for removal in [
        Edit::new(POLICY, "", &format!("{ORPHANED}-{seed}"), Action::Orphan),
        Edit::new("ConfigMap", "platform", "fresh", Action::Delete),
        Edit::new("Secret", "platform", "fresh", Action::Delete),
        Edit::new("ConfigMap", "imports", "fresh", Action::Delete),
    ] {
        edits.insert(random.usize(..edits.len()), removal);
    }

    // Which copies stay while their selector is missing depends on timing.
    edits.extend(TIERS.map(|name| selector(name, TIERS[random.usize(..2)])));
    let value = format!("seed-{seed}");
    edits.extend([
        marked_source("ConfigMap", "marker", &value),
        import("marker", &value),
        Edit::new("Bucket", "marked", "marker", Action::Replace(json!({}))),
    ]);
    edits
}

fn selector(name: &str, tier: &str) -> Edit {
    let spec = json!({"mode": "dynamic", "selector": {"matchLabels": {"tier": tier}}});
    Edit::new("NamespaceSelector", "", name, Action::Apply(json!({"spec": spec})))
}

fn role_placement(label: &str) -> Value {
    let roles = json!({
        "group": "rbac.authorization.k8s.io",
        "version": "v1",
        "kind": "ClusterRole",
        "labelSelector": {"matchLabels": {"place": label}},
    });
    json!({"spec": {"resourceSelectors": [roles]}})
}

fn marked_namespace(name: &str) -> Edit {
    Edit::new("Namespace", "", name, Action::Apply(json!({"metadata": {"labels": {"tier": "marked"}}})))
}

fn marked_source(kind: &'static str, name: &str, value: &str) -> Edit {
    let source = json!({"metadata": {"annotations": {SELECTOR: "marked"}}, "data": {"value": value}});
    Edit::new(kind, "platform", name, Action::Apply(source))
}

pub fn import(name: &str, value: &str) -> Edit {
    let source = json!({"metadata": {"labels": {"import": "on"}}, "data": {"login": "login0", "value": value}});
    Edit::new("ConfigMap", "imports", name, Action::Apply(source))
}

/// Asserts that every plugin has acted on the last edits of this seed's script.
pub fn assert_marked(Clusters { hub, member }: &Clusters, seed: u64) {
    assert_eq!(member.within("marked").get("ConfigMap", "marker")["data"]["value"], format!("seed-{seed}"));
    assert_eq!(hub.get(PEDIA, "marker")["spec"]["apiserver"], format!("https://seed-{seed}"));
    assert_eq!(condition(&hub.within("marked").get("Bucket", "marker")["status"], "Ready")["reason"], "Unmanaged");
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
    let values = ["a", "b", "c"];
    let mut edits = Vec::new();

    for tenant in ["t0", "t1", "t2"] {
        let annotations = json!({
            "configmanagement.gke.io/managed": one_of(&["enabled", "disabled", "disabled"]),
            "configsync.gke.io/resource-id": format!("_namespace_{tenant}"),
        });
        let namespace = json!({"metadata": {"labels": {"tier": one_of(&TIERS)}, "annotations": annotations}});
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
    for (n, tier) in TIERS.into_iter().enumerate() {
        let selector = json!({"spec": {"mode": "dynamic", "selector": {"matchLabels": {"tier": one_of(&TIERS)}}}});
        let [plain, secret] = [(); 2].map(|()| json!({"annotations": {SELECTOR: one_of(&TIERS)}}));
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
    edits.push(Edit::new("ClusterResourcePlacement", "", "roles", any(role_placement("on"))));

    // Meddling with what the plugins made.
    let meddle = |how, patch| if how == "patch" { Action::Patch(patch) } else { Action::Delete };
    let (ways, clusters, copies) = (["patch", "delete"], ["cluster0", "cluster1"], ["source0", "source1"]);
    for on_hub in [true, false] {
        let action = meddle(one_of(&ways), json!({"data": {"value": "drift"}}));
        edits.push(Edit { id: Id { on_hub, ..Id::hub("ConfigMap", "t0", one_of(&copies)) }, action });
    }
    let action = meddle(one_of(&ways), json!({"spec": {"apiserver": "drift"}}));
    edits.extend([
        Edit::new(PEDIA, "", one_of(&clusters), action),
        Edit::new(LIFECYCLE, "", one_of(&clusters), Action::Delete),
        // A deleted Work takes its orders with it, and the member then keeps those objects. This one never has any.
        Edit::new("Work", "fleet-member-member-1", "steady-work", Action::Delete),
    ]);
    edits
}

impl Edit {
    fn new(kind: &'static str, namespace: &str, name: &str, action: Action) -> Self {
        Self { id: Id::hub(kind, namespace, name), action }
    }

    /// `mend` is called if the edit has to wait for a finalizer, which faults could hold up.
    pub fn make(&self, clusters: &Clusters, mend: impl FnOnce()) {
        let (api, Id { kind, name, .. }) = (clusters.api(&self.id), &self.id);
        if let Action::Delete | Action::Replace(_) = self.action {
            clusters.delete(&self.id, "Background");
        }
        match &self.action {
            Action::Apply(object) | Action::Replace(object) => {
                let is_terminating = || !clusters.get(&self.id)["metadata"]["deletionTimestamp"].is_null();
                if is_terminating() {
                    mend();
                    eventually(|| assert!(!is_terminating(), "{:?} does not go", self.id));
                }
                let mut object = object.clone();
                (object["kind"], object["metadata"]["name"]) = (json!(kind), json!(name));
                api.apply(object);
            }
            Action::Patch(patch) => unless_absent(api.try_patch(kind, name, patch)),
            Action::Orphan => clusters.delete(&self.id, "Orphan"),
            Action::Delete => {}
        }
    }
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: ", self.id)?;
        match &self.action {
            Action::Apply(object) => write!(f, "apply {object}"),
            Action::Replace(object) => write!(f, "replace with {object}"),
            Action::Patch(patch) => write!(f, "patch {patch}"),
            Action::Delete => write!(f, "delete"),
            Action::Orphan => write!(f, "delete, and orphan its children"),
        }
    }
}
