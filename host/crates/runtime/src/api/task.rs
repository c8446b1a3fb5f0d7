//! What a guest can ask the host to do in many steps, and the answers. `wit/children.wit` and
//! `wit/edits.wit` say what each part means.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use pintle_core::{ApiError, Key, KindRef, Object, request::Target};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smol_str::SmolStr;

#[derive(Clone, Copy)]
pub enum Task<'a> {
    Sync(&'a SyncRequest),
    CleanUp(&'a Key),
    Ensure(&'a EnsureRequest),
}

#[derive(Clone, Copy)]
pub enum TaskResult<'a> {
    Synced(&'a [ChildEntry]),
    CleanedUp,
    Ensured(&'a Ensured),
}

pub struct SyncRequest {
    pub owner: Owner,
    pub wanted: Vec<Wanted>,
    pub keep: Vec<Key>,
    pub options: SyncOptions,
}

#[derive(Default)]
pub struct Owner {
    pub key: Key,
    pub version: SmolStr,
    pub uid: String,
    pub deleting: bool,
}

/// One body, under one name in many namespaces.
pub struct Wanted {
    pub kind: KindRef,
    pub namespaces: Vec<SmolStr>,
    pub name: SmolStr,
    /// JSON, which is parsed only when its turn comes.
    pub body: String,
    pub options: WantedOptions,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WantedOptions {
    pub copy: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct SyncOptions {
    pub exact: bool,
    pub replace_immutable: bool,
    pub adopt: bool,
    pub keep_all: bool,
    pub namespaces: Option<BTreeSet<SmolStr>>,
}

/// What became of one child.
pub struct ChildEntry {
    pub key: Key,
    pub state: ChildState,
}

pub enum ChildState {
    Current(Arc<Object>),
    Written(Arc<Object>),
    Foreign(Arc<Object>),
    Waiting,
    Pruned,
    Terminating,
    Deferred,
    Released,
    Failed(ApiError),
    Unlisted(ApiError),
}

impl ChildState {
    /// Its name in the contract, with its object or its error.
    pub fn parts(&self) -> (&'static str, Option<&Arc<Object>>, Option<&ApiError>) {
        match self {
            Self::Current(object) => ("current", Some(object), None),
            Self::Written(object) => ("written", Some(object), None),
            Self::Foreign(object) => ("foreign", Some(object), None),
            Self::Waiting => ("waiting", None, None),
            Self::Pruned => ("pruned", None, None),
            Self::Terminating => ("terminating", None, None),
            Self::Deferred => ("deferred", None, None),
            Self::Released => ("released", None, None),
            Self::Failed(error) => ("failed", None, Some(error)),
            Self::Unlisted(error) => ("unlisted", None, Some(error)),
        }
    }
}

pub struct EnsureRequest {
    pub target: Target,
    pub body: Value,
    pub options: EnsureOptions,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct EnsureOptions {
    pub uid: String,
    pub resource_version: String,
    pub exact: bool,
    pub replace_immutable: bool,
    pub compare_only: bool,
}

pub struct Ensured {
    pub object: Option<Arc<Object>>,
    pub written: bool,
    pub differences: Vec<String>,
}

/// What the host saw of an owner's end.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Departure {
    /// Of the object that it saw go. Empty if it saw none.
    pub uid: String,
    pub orphaned: bool,
    /// How much longer the children of an owner that went unseen are kept.
    pub grace_left_ms: u64,
}

impl Departure {
    pub fn grace_left(&self) -> Duration {
        Duration::from_millis(self.grace_left_ms)
    }
}

/// Where an owner stands, as of the last look at its children.
#[derive(Clone, Copy)]
pub enum OwnerState {
    Watched,
    /// It exists outside the watches, and has this many children.
    Unwatched(usize),
    /// It is absent, and this many children wait out the grace period.
    Missing(usize),
    /// It is gone or orphaning, and no child is left to deal with.
    Settled,
}
