//! Accounts, roles and bindings, as they are printed and applied.

use std::{collections::BTreeSet, fmt, sync::Arc};

use pintle_core::{Grant, Resource, manifest::ServiceAccount};
use serde::Serialize;
use serde_json::{Value, json};
use smol_str::SmolStr;

/// The chart's role takes in the rules of every ClusterRole with this label.
pub const AGGREGATE_LABEL: &str = "pintle.dev/aggregate-to-host";
const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// Of the roles for what the plugin does, and for what the host does on an account's behalf.
pub fn role_names(controller: &str) -> [String; 2] {
    ["plugin", "host"].map(|holder| format!("pintle-{holder}-{controller}"))
}

/// The fields are in the order in which people expect them.
#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RbacObject {
    api_version: String,
    kind: String,
    metadata: Value,
    #[serde(flatten)]
    content: Value,
}

impl RbacObject {
    /// A role or a binding. An empty namespace is none.
    pub fn new(kind: &str, namespace: &str, name: &str, content: Value) -> Self {
        let mut metadata = json!({"name": name});
        if !namespace.is_empty() {
            metadata["namespace"] = namespace.into();
        }
        Self { api_version: format!("{RBAC_GROUP}/v1"), kind: kind.into(), metadata, content }
    }

    pub fn account(ServiceAccount { namespace, name }: &ServiceAccount) -> Self {
        Self { api_version: "v1".into(), ..Self::new("ServiceAccount", namespace, name, json!({})) }
    }

    /// The same role with no rules, or binding with no subjects. `kubectl apply` deletes nothing.
    pub fn emptied(self) -> Self {
        let content = match &self.content["roleRef"] {
            Value::Null => json!({"rules": []}),
            role => json!({"roleRef": role, "subjects": []}),
        };
        Self { content, ..self }
    }

    /// Whether it is the binding of this role, and the role has rules.
    pub fn binds(&self, role: &Self) -> bool {
        let is_namesake = ["namespace", "name"].iter().all(|field| self.metadata[field] == role.metadata[field]);
        is_namesake && self.content["roleRef"]["kind"] == role.kind && role.content["rules"] != json!([])
    }

    pub fn is_namesake(&self, other: &Self) -> bool {
        (&self.kind, self.namespace(), self.name()) == (&other.kind, other.namespace(), other.name())
    }

    /// Unless a namesake is there.
    pub fn add_to(self, documents: &mut Vec<Self>) {
        if !documents.iter().any(|other| other.is_namesake(&self)) {
            documents.push(self);
        }
    }

    /// With the other's rules or subjects as well.
    pub fn joined_with(mut self, other: &Self) -> Self {
        for field in ["rules", "subjects"] {
            if let (Some(Value::Array(ours)), Value::Array(theirs)) =
                (self.content.get_mut(field), &other.content[field])
            {
                ours.extend(Vec::from_iter(theirs.iter().filter(|entry| !ours.contains(entry)).cloned()));
            }
        }
        self
    }

    pub fn set_label(&mut self, key: &str, value: &str) {
        self.metadata["labels"][key] = value.into();
    }

    pub fn name(&self) -> &str {
        self.metadata["name"].as_str().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.metadata["namespace"].as_str().unwrap_or_default()
    }

    pub fn is_account(&self) -> bool {
        self.kind == "ServiceAccount"
    }

    pub fn is_binding(&self) -> bool {
        self.kind.ends_with("Binding")
    }

    pub fn resource(&self) -> Arc<Resource> {
        let (group, version) = self.api_version.split_once('/').unwrap_or(("", &self.api_version));
        let [group, version, kind, plural] =
            [group, version, &self.kind, &(self.kind.to_lowercase() + "s")].map(SmolStr::new);
        Arc::new(Resource { group, version, kind, plural, namespaced: !self.namespace().is_empty() })
    }
}

impl fmt::Display for RbacObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace().is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind, self.namespace(), self.name())
    }
}

/// Who is to have some rules.
pub struct Holder<'a> {
    /// With none, the roles get no bindings.
    pub accounts: &'a [ServiceAccount],
    /// Its ClusterRole is labelled for the chart's, and not bound.
    pub is_aggregated: bool,
}

impl Holder<'_> {
    /// A role for each namespace that the rules name. That of the cluster is always there, so that applying a narrower
    /// manifest empties it.
    pub fn documents(&self, name: &str, rules: &[Grant]) -> Vec<RbacObject> {
        let namespaces: BTreeSet<_> = rules.iter().flat_map(|rule| &rule.namespaces).map(SmolStr::as_str).collect();
        [""].into_iter().chain(namespaces).flat_map(|namespace| self.in_namespace(name, namespace, rules)).collect()
    }

    /// The role with those rules that name this namespace, or with an empty one those that name none, and its binding.
    pub fn in_namespace(&self, name: &str, namespace: &str, rules: &[Grant]) -> Vec<RbacObject> {
        let is_here = |rule: &&Grant| match namespace {
            "" => rule.namespaces.is_empty(),
            _ => rule.namespaces.iter().any(|named| named == namespace),
        };
        let mut here = Vec::new();
        // A grant without the two fields of our own is an RBAC rule.
        for rule in rules.iter().filter(is_here) {
            let rule = Grant { namespaces: Vec::new(), cluster: SmolStr::default(), ..rule.clone() };
            here.extend((!here.contains(&rule)).then_some(rule));
        }
        let kind = if namespace.is_empty() { "ClusterRole" } else { "Role" };
        let mut role = RbacObject::new(kind, namespace, name, json!({"rules": here}));
        if namespace.is_empty() && self.is_aggregated {
            role.set_label(AGGREGATE_LABEL, "true");
            return vec![role];
        }
        let subject =
            |it: &ServiceAccount| json!({"kind": "ServiceAccount", "namespace": it.namespace, "name": it.name});
        let subjects: Vec<_> = self.accounts.iter().map(subject).collect();
        let binding = json!({"roleRef": {"apiGroup": RBAC_GROUP, "kind": kind, "name": name}, "subjects": subjects});
        let binding = RbacObject::new(&format!("{kind}Binding"), namespace, name, binding);
        if subjects.is_empty() { vec![role] } else { vec![role, binding] }
    }
}
