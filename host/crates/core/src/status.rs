//! What a running host says of itself: the JSON of `pintle status -o json`.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ApiError, Digest, Key};

/// The reasons that more than one place gives or looks for. docs/operating.md says what each means.
pub mod reason {
    pub const ACCOUNT_FORBIDDEN: &str = "AccountForbidden";
    pub const ALL_KEYS_FAIL: &str = "AllKeysFail";
    pub const CANARY: &str = "Canary";
    pub const COMPILE_FAILED: &str = "CompileFailed";
    pub const CONVERTER_NEEDED: &str = "ConverterNeeded";
    pub const DUPLICATE_NAME: &str = "DuplicateName";
    pub const FETCH_FAILED: &str = "FetchFailed";
    pub const HOST_FORBIDDEN: &str = "HostForbidden";
    pub const INVALID_ARTIFACT: &str = "InvalidArtifact";
    pub const INVALID_MANIFEST: &str = "InvalidManifest";
    pub const LOADING: &str = "Loading";
    pub const NO_HOST: &str = "NoHost";
    pub const NOT_SHARDED: &str = "NotSharded";
    pub const OTHER_INSTALLATION: &str = "OtherInstallation";
    pub const OVER_QUOTA: &str = "OverQuota";
    pub const PATH_NOT_ALLOWED: &str = "PathNotAllowed";
    pub const REGISTERING: &str = "Registering";
    pub const ROLLED_BACK: &str = "RolledBack";
    pub const SYNCING: &str = "Syncing";
    pub const TOO_MANY_WATCHES: &str = "TooManyWatches";
    pub const UNTRUSTED: &str = "Untrusted";
    pub const WAITING_FOR_LEASE: &str = "WaitingForLease";

    /// Whether it will pass without anything being mended.
    pub fn is_progress(reason: &str) -> bool {
        [LOADING, SYNCING, REGISTERING, CANARY].contains(&reason)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HostStatus {
    pub version: String,
    /// Whether this host runs the controllers that are not sharded. Without leader election it always does.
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
    /// Under a trust policy, who signed what runs.
    pub signatures: Vec<AcceptedSignature>,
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
    /// Set while failures last.
    pub degraded: Option<Degradation>,
    /// Events that wait for the predicates.
    pub mailbox: usize,
    pub subscriptions: usize,
    /// How the wanted version's canary stands, or how it ended.
    pub canary: Option<CanaryStatus>,
    /// Writes that wait for `limits.writesPerMinute`.
    pub braked: usize,
    pub fights: Vec<Fight>,
    /// Children whose owner is in no watch.
    pub uncovered_children: usize,
    pub usage: Usage,
    /// Set while it is sharded. Then `queued`, `active`, `failing`, `degraded` and `fights` cover all replicas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shards: Option<ShardsStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ShardsStatus {
    /// Zero while the keys move between the leader and the shards.
    pub count: u32,
    /// This host, and then the other replicas as they last reported.
    pub replicas: Vec<ReplicaStatus>,
}

/// One replica's part of a sharded controller.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplicaStatus {
    /// Its hostname, which in a cluster is the name of its Pod.
    pub name: String,
    pub shards: Vec<u32>,
    pub queued: usize,
    pub active: usize,
    pub failing: usize,
}

impl ControllerStatus {
    /// For people, to whom a controller whose keys keep failing is not just `Running`.
    pub fn shown_reason(&self) -> &str {
        match self.degraded.as_ref().filter(|_| self.ready && !self.suspended) {
            Some(Degradation { total: true, .. }) => reason::ALL_KEYS_FAIL,
            Some(_) => "Degraded",
            None => &self.reason,
        }
    }
}

/// What a controller has done on this host, and what it holds there now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    pub reconciles: u64,
    /// Those of them that failed.
    pub errors: u64,
    /// How long they all took.
    pub reconcile_seconds: f64,
    pub cpu_seconds: f64,
    pub memory_bytes: u64,
    /// Its share of the informers. One that serves several controllers is split evenly.
    pub cache_bytes: u64,
}

/// A controller's keys whose last reconcile failed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Failures {
    pub count: usize,
    /// Those that have been failing the longest.
    pub first: Vec<FailingKey>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FailingKey {
    pub key: Key,
    /// As in [`Degradation`].
    pub cause: String,
    pub message: String,
    /// Since the first of its failures in a row.
    pub seconds_failing: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CanaryStatus {
    /// Waiting, Running, Promoted or RolledBack.
    #[schemars(with = "String")]
    pub phase: CanaryPhase,
    /// The SHA-256 of its reconciler.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub digest: Option<Digest>,
    /// Its share of the keys.
    pub percent: u8,
    /// The keys that it ran, once it has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys: Option<Tally>,
    /// The same for people.
    pub message: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum CanaryPhase {
    Waiting,
    Running,
    Promoted,
    RolledBack,
    /// One of a later release.
    #[default]
    #[serde(other)]
    Unknown,
}

impl CanaryPhase {
    pub fn is_verdict(self) -> bool {
        matches!(self, Self::Promoted | Self::RolledBack)
    }
}

/// The keys that a canary has run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Tally {
    /// They succeeded.
    pub passed: usize,
    /// They failed, and then succeeded on the old version.
    pub failed: usize,
    /// They failed on both versions.
    pub excused: usize,
}

/// A signature that the trust policy has accepted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AcceptedSignature {
    /// The SHA-256 of a component.
    #[schemars(with = "String")]
    pub component: Digest,
    /// That of the signed artifact which holds it.
    #[schemars(with = "String")]
    pub artifact: Digest,
    /// The policy's name for a key, or a subject and its issuer.
    pub signer: String,
}

/// The keys that have been failing for a while.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Degradation {
    /// How many there are.
    pub keys: usize,
    /// Their commonest reason, or Crashed, TimedOut or Failed.
    pub cause: String,
    /// Whether every reconcile of the running version has failed.
    pub total: bool,
}

impl fmt::Display for Degradation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} key(s) keep failing, most often with {}", self.keys, self.cause)
    }
}

/// The change at which the coalescing of a kind began. Later ones do not replace it, so the status stays the same.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FanOut {
    pub object: Key,
    pub keys: usize,
}

impl FanOut {
    /// With its cluster and its group.
    pub fn kind(&self) -> [&str; 3] {
        [&self.object.cluster, &self.object.group, &self.object.kind]
    }
}

/// An object that the controller keeps putting back as it was.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Fight {
    /// Its kind, namespace and name.
    pub object: String,
    /// Left out if the fight is over whether the object exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// The other party's field manager, if that can be known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rival: Option<String>,
}

impl fmt::Display for Fight {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (rival, field) = (self.rival.as_deref(), self.field.as_deref());
        write!(
            f,
            "fights with {} over {} of {}",
            rival.unwrap_or("another writer"),
            field.unwrap_or("the existence"),
            self.object
        )
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PredicateStatus {
    pub name: String,
    /// None for a built-in.
    pub digest: Option<Digest>,
    /// Of the events that it has judged. One on which it failed counts as passed.
    pub passed: u64,
    pub refused: u64,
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
    /// Why its last list or watch failed, until a watch works.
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
    pub fn new(reason: &'static str, message: impl fmt::Display) -> Self {
        Self { reason, message: message.to_string() }
    }

    pub fn host_forbidden(refusal: &ApiError) -> Self {
        Self::new(reason::HOST_FORBIDDEN, format_args!("the host lacks RBAC: {}", refusal.message))
    }
}
