//! An entry of `spec.admission`. The doc comments of its fields are the descriptions in the CRD.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::units;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a map")]
pub struct AdmissionRule {
    /// "" is the core group. "*" is every group but pintle.dev and those of access reviews.
    #[schemars(length(min = 1))]
    pub api_groups: Vec<SmolStr>,
    /// Plural names such as deployments or deployments/scale, or "*".
    #[schemars(length(min = 1), inner(length(min = 1)))]
    pub resources: Vec<SmolStr>,
    /// CREATE, UPDATE, DELETE and CONNECT, or "*".
    #[schemars(length(min = 1))]
    pub operations: Vec<Operation>,
    /// Only in these namespaces. If left out, everywhere but in the host's own, kube-system and kube-node-lease.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<SmolStr>,
    /// Whether the plugin may change the objects, beside refusing them. False if left out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mutate: bool,
    /// What becomes of a request if the hook fails. Fail if left out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure_policy: FailurePolicy,
    /// How long the hook may take, from 1ms to 30s. 10s if left out.
    #[serde(default = "default_timeout", with = "units::duration", skip_serializing_if = "is_default_timeout")]
    #[schemars(schema_with = "units::duration::schema")]
    pub timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    Delete,
    Connect,
    #[serde(rename = "*")]
    Any,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FailurePolicy {
    #[default]
    Fail,
    Ignore,
}

impl AdmissionRule {
    /// With every other field at its default.
    pub fn new(group: SmolStr, resource: SmolStr, operations: &[Operation]) -> Self {
        Self {
            api_groups: vec![group],
            resources: vec![resource],
            operations: operations.into(),
            namespaces: Vec::new(),
            mutate: false,
            failure_policy: FailurePolicy::Fail,
            timeout: default_timeout(),
        }
    }

    pub fn has(&self, operation: Operation) -> bool {
        self.operations.contains(&operation) || self.operations.contains(&Operation::Any)
    }
}

impl Operation {
    pub const ALL: [Self; 4] = [Self::Create, Self::Update, Self::Delete, Self::Connect];

    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Connect => "CONNECT",
            Self::Any => "*",
        }
    }
}

fn default_timeout() -> Duration {
    Duration::from_secs(10)
}

fn is_default_timeout(timeout: &Duration) -> bool {
    *timeout == default_timeout()
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
