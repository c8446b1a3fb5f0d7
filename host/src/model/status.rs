//! What a running host says of itself: the JSON of `pintle status -o json`.

use serde::{Deserialize, Serialize};

use super::Digest;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HostStatus {
    pub version: String,
    /// Whether this host may reconcile. Without leader election it always may.
    pub leader: bool,
    pub controllers: Vec<ControllerStatus>,
    pub informers: Vec<InformerStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ControllerStatus {
    pub name: String,
    /// The wanted version runs, with its caches synced.
    pub ready: bool,
    /// Of the running reconciler's file.
    pub digest: Option<Digest>,
    /// One word for the state, such as `Running`, `NotGranted` or `HostForbidden`.
    pub reason: String,
    /// Why it is not ready, followed by any warnings.
    pub message: String,
    /// Troubles that leave it ready, such as one forbidden member of a wildcard.
    pub warnings: Vec<String>,
    /// The manifest's predicates, as they run.
    pub predicates: Vec<PredicateStatus>,
    pub suspended: bool,
    /// How many times one version has replaced another.
    pub swaps: u64,
    /// Keys that are due and wait for a worker.
    pub queued: usize,
    pub active: usize,
    /// Keys whose last reconcile failed.
    pub failing: usize,
    /// The latest failure among those keys.
    pub last_error: Option<String>,
    /// Events that wait for the predicates.
    pub mailbox: usize,
    pub subscriptions: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PredicateStatus {
    pub name: String,
    /// None for a built-in.
    pub digest: Option<Digest>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct InformerStatus {
    /// Empty for the host's own cluster; otherwise where the kubeconfig is.
    pub cluster: String,
    pub group: String,
    pub version: String,
    pub resource: String,
    pub namespace: String,
    pub label_selector: String,
    pub field_selector: String,
    pub metadata_only: bool,
    pub managed_fields: bool,
    pub synced: bool,
    /// Why its last list or watch failed, until one works.
    pub error: Option<String>,
    /// Zero while it lingers.
    pub users: usize,
    pub objects: usize,
    pub bytes: usize,
    /// How many lists it has completed.
    pub lists: u64,
    pub seconds_since_contact: f64,
}

/// Why a controller's wanted version does not run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    /// One word in CamelCase, fit for a condition.
    pub reason: &'static str,
    pub message: String,
}

impl Problem {
    pub fn new(reason: &'static str, message: impl std::fmt::Display) -> Self {
        Self { reason, message: message.to_string() }
    }
}
