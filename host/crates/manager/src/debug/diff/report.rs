//! What a candidate would do: the JSON of `pintle diff -o json`. docs/upgrades.md describes it.

use pintle_core::{Digest, HookRole, Key};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What the shadow could not follow. The list is open.
pub mod gap {
    pub const APPROXIMATE: &str = "Approximate";
    pub const ENQUEUED: &str = "Enqueued";
    pub const EVENT: &str = "Event";
    pub const FAILED: &str = "Failed";
    pub const HTTP: &str = "HTTP";
    pub const NOT_GRANTED: &str = "NotGranted";
    pub const NOT_SENT: &str = "NotSent";
    pub const REFUSED: &str = "Refused";
    pub const TRAPPED: &str = "Trapped";
    pub const UNANSWERED: &str = "Unanswered";
    pub const UNCHECKED: &str = "Unchecked";
    pub const UNREAD: &str = "Unread";
    pub const WITHHELD: &str = "Withheld";
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DiffReport {
    pub controller: String,
    /// Of the two reconcilers.
    pub running: Digest,
    pub candidate: Digest,
    /// Whether there is a change, a verdict, something new of a webhook, or a gap that may hide any of those.
    pub differs: bool,
    /// How many keys the candidate reconciled.
    pub keys: usize,
    pub changes: Vec<DiffedWrite>,
    pub verdicts: Vec<Disagreement>,
    pub gaps: Vec<Gap>,
    #[serde(default)]
    pub hooks: Vec<HookFinding>,
    /// How many objects its webhooks were tried on.
    #[serde(default)]
    pub hooked: usize,
    /// How many more entries those four would have, were the report's size not limited.
    pub omitted: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DiffedWrite {
    /// `create`, `update`, `replace` or `delete`.
    pub action: String,
    pub object: Key,
    /// Empty, or `scale`. The status is part of the object.
    pub subresource: String,
    /// Whose reconcile would make it.
    pub key: Key,
    /// Unified, of YAML. Empty for a delete.
    pub diff: String,
    /// The same as a merge patch. Null for a delete.
    #[serde(skip_deserializing)]
    pub patch: Value,
}

/// What one of the candidate's webhooks would do to a live object.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HookFinding {
    pub object: Key,
    pub hook: HookRole,
    /// Such as `UPDATE`, `v1 to v2`, or `v1 to v2 and back`.
    pub request: String,
    /// `refused`, `changed` or `failed`.
    pub result: String,
    pub message: String,
    /// Unified, of YAML.
    pub diff: String,
    /// False if the running version does the same.
    pub differs: bool,
}

/// An object that one version's predicates pass and the other's do not.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Disagreement {
    pub object: Key,
    pub running: bool,
    pub candidate: bool,
    /// The one that says no.
    pub predicate: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Gap {
    /// One of [`gap`].
    pub reason: String,
    /// None if it is about the candidate as a whole.
    pub key: Option<Key>,
    pub message: String,
    /// Whether it may hide a difference.
    pub differs: bool,
}

impl Gap {
    /// One that is about the candidate as a whole.
    pub fn new(reason: &str, message: impl std::fmt::Display) -> Self {
        Self { reason: reason.into(), key: None, message: message.to_string(), differs: true }
    }

    /// Whether the candidate crashed or failed where the running version does not.
    pub fn is_new_failure(&self) -> bool {
        self.differs && [gap::FAILED, gap::TRAPPED].contains(&self.reason.as_str())
    }
}
