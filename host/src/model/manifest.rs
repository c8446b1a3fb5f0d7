//! The `Controller` document, which is the same as a file and as an object.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use serde_json::Value;
use smol_str::SmolStr;

use super::{Grants, KindPattern};

#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    /// Null when the manifest has none.
    pub config: Value,
    pub predicates: Vec<PredicateSpec>,
    pub grants: Grants,
    pub clusters: BTreeMap<SmolStr, ClusterSource>,
    pub workers: u32,
    pub limits: Limits,
    pub suspend: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PredicateSpec {
    pub builtin: Option<SmolStr>,
    pub kinds: Vec<KindPattern>,
    pub config: Value,
}

impl PredicateSpec {
    /// What logs and metrics call it: its file or built-in name.
    pub fn name(&self) -> SmolStr {
        self.builtin.clone().unwrap_or_default()
    }
}

/// Where another cluster's kubeconfig is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ClusterSource {
    Kubeconfig(PathBuf),
    Secret(KeyRef),
}

/// One entry of a Secret or a ConfigMap.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KeyRef {
    pub namespace: String,
    pub name: String,
    pub key: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub memory: u64,
    pub timeout: Duration,
}

impl Limits {
    pub fn memory_bytes(&self) -> u64 {
        self.memory
    }

    pub fn call_timeout(&self) -> Duration {
        self.timeout
    }
}
