//! What a running host says of one object: the JSON of `pintle explain -o json`.

use pintle_core::Digest;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ObjectQuery {
    /// As kubectl takes it.
    pub kind: String,
    /// Ignored for a cluster-scoped kind.
    pub namespace: String,
    pub name: String,
    /// One of the manifests' `clusters`. Empty: the host's own.
    pub cluster: String,
    /// Empty: all of them.
    pub controller: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Explanation {
    pub cluster: String,
    pub group: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// None if the API server would not tell the host.
    pub exists: Option<bool>,
    pub leader: bool,
    pub controllers: Vec<ControllerExplanation>,
}

/// What one controller has made of the object.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ControllerExplanation {
    pub name: String,
    /// The first that stops the object, such as `selector`. None if nothing does.
    pub gate: Option<String>,
    /// Which one, if the gate is `predicate`.
    pub predicate: Option<String>,
    /// Its place in the manifest's `predicates`. None for one that the reconciler brings.
    pub predicate_index: Option<usize>,
    pub message: String,
    /// Whether its key is among a canary's.
    pub canary: bool,
    /// Whether this host runs its key's shard. None unless the controller is sharded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holds_shard: Option<bool>,
    pub last_event: Option<LastEvent>,
    pub last_reconcile: Option<LastReconcile>,
    /// The last two may be missing only because the controller's history was full.
    pub history_dropped: bool,
    /// Why its key's last reconcile failed.
    pub error: Option<String>,
    /// Until its key is due, if it is queued.
    pub due_in_seconds: Option<f64>,
    /// The other keys that a change to it is for.
    pub wakes: Excerpt,
    /// Other keys that are stuck and may be the cause, such as its owner's, each with the reason.
    pub see_also: Excerpt,
    /// What its key has read.
    pub subscriptions: Excerpt,
    /// One for each role in which the plugin has a hook for its kind.
    pub hooks: Vec<HookAccount>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HookAccount {
    /// `convert`, `mutate` or `validate`.
    pub hook: String,
    /// When it is called, or why never.
    pub message: String,
    /// The last that this replica served. Of conversions, only failures are kept.
    pub last_call: Option<LastCall>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LastCall {
    /// For people.
    pub request: String,
    /// `passed`, `changed`, `refused` or `failed`.
    pub result: String,
    pub message: String,
    pub seconds_ago: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LastEvent {
    /// `create`, `update`, `delete`, `initialList` or `resync`.
    pub event: String,
    pub seconds_ago: f64,
    pub refused_by: Option<String>,
    pub keys_woken: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LastReconcile {
    /// `done`, `requeueAfter`, `error`, `terminal`, `trap` or `timeout`.
    pub result: String,
    pub seconds_ago: f64,
    pub seconds: f64,
    /// Of the reconciler that ran.
    pub digest: Option<Digest>,
    /// For people.
    pub woken_by: Option<String>,
}

/// The start of a list that may be long.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Excerpt {
    pub count: usize,
    /// For people.
    pub first: Vec<String>,
}

impl Excerpt {
    const LENGTH: usize = 20;

    pub fn of(items: impl IntoIterator<Item = String>) -> Self {
        let mut first: Vec<_> = items.into_iter().collect();
        first.sort();
        first.dedup();
        let count = first.len();
        first.truncate(Self::LENGTH);
        Self { count, first }
    }

    /// Items that both have left out may be counted twice.
    pub fn join(self, other: Self) -> Self {
        let left_out = (self.count + other.count).saturating_sub(self.first.len() + other.first.len());
        let joined = Self::of(self.first.into_iter().chain(other.first));
        Self { count: joined.count + left_out, ..joined }
    }
}
