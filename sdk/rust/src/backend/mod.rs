//! The one seam between the SDK and whatever runs the plugin.
//!
//! In a component, [`backend`] is the host's imports. Natively it is what the test cluster
//! installed on this thread.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use crate::model::{Condition, Error, Event, Key, Kind, Object, Result, StringMap, http};

#[cfg(not(target_family = "wasm"))]
pub mod native;
#[cfg(target_family = "wasm")]
pub mod wasm;

#[cfg(not(target_family = "wasm"))]
pub use native::backend;
#[cfg(target_family = "wasm")]
pub use wasm::backend;

/// The contract's imports, in the SDK's types.
pub trait Backend {
    fn get(&self, from: Source, target: &Target, options: &ReadOptions) -> Result<Option<Object>>;
    /// The target has no name.
    fn list(&self, from: Source, target: &Target, options: &ReadOptions) -> Result<Vec<Object>>;
    fn kinds(&self, cluster: &str, group: Option<&str>) -> Result<Vec<ServedKind>>;
    fn stale_groups(&self, cluster: &str) -> Result<Vec<String>>;
    fn confirm(&self) -> Result<bool>;
    fn changes(&self) -> Option<Vec<Event>>;
    fn discard_changes(&self);

    fn write(&self, verb: Verb, target: &Target, body: &str, options: &WriteOptions) -> Result<Object>;
    fn delete(&self, target: &Target, options: &WriteOptions) -> Result<()>;
    fn record_event(&self, target: &Target, uid: &str, note: &Note) -> Result<()>;

    fn sync(&self, owner: &Owner, wanted: Vec<Child>, keep: Vec<Key>, options: SyncOptions) -> Result<Vec<Entry>>;
    fn clean_up(&self, owner: &Key) -> Result<()>;

    /// Gives the new object if it wrote.
    fn edit(&self, subject: &Subject, edit: Edit) -> Result<Option<Object>>;
    fn ensure(&self, target: &Target, body: &str, options: &WriteOptions) -> Result<Ensured>;

    fn http(&self, request: http::Request) -> Result<http::Response>;

    fn controller_name(&self) -> String;
    fn config(&self) -> String;
    fn secret(&self, name: &str) -> Result<Vec<u8>>;
    fn log(&self, level: Level, message: &str, fields: &[(&str, &str)]);
    /// Nanoseconds since the Unix epoch.
    fn now(&self) -> u64;
    fn random_bytes(&self, count: u32) -> Vec<u8>;
    fn enqueue(&self, key: &Key, delay: Duration) -> Result<()>;
    fn add_to_counter(&self, name: &str, labels: &[(&str, &str)], amount: f64) -> Result<()>;
    fn set_gauge(&self, name: &str, labels: &[(&str, &str)], value: f64) -> Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Cache,
    Server,
}

#[derive(Clone, Debug, Default)]
pub struct Target {
    pub cluster: String,
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    pub subresource: String,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReadOptions {
    #[serde(skip_serializing_if = "is_default")]
    pub label_selector: String,
    #[serde(skip_serializing_if = "is_default")]
    pub field_selector: String,
    #[serde(skip_serializing_if = "is_default")]
    pub metadata_only: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub managed_fields: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub unsubscribed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Create,
    Update,
    Apply,
    MergePatch,
    JsonPatch,
    StrategicPatch,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WriteOptions {
    #[serde(skip_serializing_if = "is_default")]
    pub uid: String,
    #[serde(skip_serializing_if = "is_default")]
    pub resource_version: String,
    #[serde(skip_serializing_if = "is_default")]
    pub force: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub propagation: Option<Propagation>,
    #[serde(skip_serializing_if = "is_default")]
    pub grace_period_seconds: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub dry_run: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub reason: String,
    #[serde(skip_serializing_if = "is_default")]
    pub exact: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub replace_immutable: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub compare_only: bool,
}

/// The host refuses an option that does not apply to a call, so those left alone are not sent.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// What becomes of the dependents of a deleted object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Propagation {
    /// They go after it. The default.
    Background,
    /// They go before it.
    Foreground,
    /// They stay.
    Orphan,
}

pub struct Owner {
    pub key: Key,
    pub version: String,
    /// Empty if the key names no object, or one that is gone.
    pub uid: String,
    pub deleting: bool,
}

impl Owner {
    pub fn of_key(key: &Key) -> Self {
        Self { key: key.clone(), version: String::new(), uid: String::new(), deleting: false }
    }
}

/// All of a wanted child but its namespace.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Body {
    pub cluster: String,
    pub kind: Kind,
    pub name: String,
    pub copy: bool,
    pub json: String,
}

pub struct Child {
    pub body: Body,
    pub namespaces: Vec<String>,
}

impl Child {
    pub fn keys(&self) -> impl Iterator<Item = Key> {
        let Body { cluster, kind, name, .. } = &self.body;
        self.namespaces.iter().map(|namespace| Key::new(kind, namespace, name).in_cluster(cluster))
    }
}

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SyncOptions {
    #[serde(skip_serializing_if = "is_default")]
    pub exact: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub replace_immutable: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub adopt: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub keep_all: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespaces: Option<BTreeSet<String>>,
}

/// What became of one child.
pub struct Entry {
    pub key: Key,
    pub state: String,
    pub object: Option<Object>,
    pub error: Option<Error>,
}

/// The object whose status or finalizers are to change.
pub struct Subject {
    pub target: Target,
    pub uid: String,
    /// That part of it, as the plugin read it.
    pub known: Option<Value>,
}

#[derive(Clone, Copy)]
pub enum Edit<'a> {
    SetStatus(&'a Value),
    SetConditions(&'a [Condition]),
    AddFinalizer(&'a str),
    RemoveFinalizer(&'a str),
}

/// What [`Write::ensure`](crate::Write::ensure) found and did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ensured {
    /// `None` only if it is absent and [`compare_only`](crate::Write::compare_only) was set.
    pub object: Option<Object>,
    pub written: bool,
    /// Where the object differed from the body, as JSON pointers into the body.
    pub differences: Vec<String>,
}

/// What a Kubernetes Event says.
pub struct Note<'a> {
    pub warning: bool,
    pub reason: &'a str,
    pub message: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Trace,
    Debug,
    Info,
    Warn,
    Error,
}

/// A kind that the server offers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServedKind {
    /// In the version that the server prefers.
    pub kind: Kind,
    /// The resource's name in URLs and RBAC rules, such as `deployments`.
    pub plural: String,
    pub namespaced: bool,
    /// In the server's order of preference.
    pub versions: Vec<String>,
    pub verbs: Vec<String>,
    /// The labels of its CRD, if one defines it.
    pub crd_labels: Option<StringMap>,
    /// Its API is down, and this is the last good answer.
    pub stale: bool,
    /// The manifest grants list and watch on it, in at least one namespace.
    pub granted: bool,
    /// The server refuses the host one of this controller's informers on it.
    pub forbidden: bool,
    /// This controller has informers on it, and all of them can answer.
    pub synced: bool,
}

impl ServedKind {
    /// Whether the server can list and watch it, as a cached read needs.
    pub fn watchable(&self) -> bool {
        ["list", "watch"].iter().all(|verb| self.verbs.iter().any(|served| served == verb))
    }
}
