//! What a candidate would do: the JSON of `pintle diff -o json`. docs/upgrades.md describes it.

use pintle_core::{Digest, Key};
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
pub struct Report {
    pub controller: String,
    /// Of the two reconcilers.
    pub running: Digest,
    pub candidate: Digest,
    /// Whether there is a change, a verdict, or a gap that may hide either.
    pub differs: bool,
    /// How many keys the candidate reconciled.
    pub keys: usize,
    pub changes: Vec<Change>,
    pub verdicts: Vec<Verdict>,
    pub gaps: Vec<Gap>,
    /// How many more entries those three would have, were the report's size not limited.
    pub omitted: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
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

/// An object that one version's predicates pass and the other's do not.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Verdict {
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
}
