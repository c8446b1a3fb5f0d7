//! Brings one object to a wanted state, with as few writes as that takes.
//!
//! Each write is conditional on the version that was judged, or on there being no object at all. So a
//! cache that lags can cost a retry, but never someone else's object.

pub mod body;
mod compare;
mod fields;
mod stored;

use std::sync::Arc;

use compare::{Difference, differences, excess};
use pintle_core::{
    ApiError, Object, marks,
    request::{ReadOptions, Target, Verb, Write, WriteOptions},
};
use serde_json::{Value, json};
pub use stored::Stored;
use stored::items;

use crate::{api::HostApi, redaction::is_secret};

/// After this many lost races in a row, the key's back-off takes over.
const MAX_ATTEMPTS: u32 = 5;

/// No stored object has this resource version, and the server checks none when an apply creates. So
/// an apply on this condition only ever creates. A plain create would not do: its fields belong to
/// another manager than those of later applies, which then could not remove them.
pub const ONLY_IF_ABSENT: &str = "1";

/// How the field manager of every controller starts.
pub const MANAGER_PREFIX: &str = "pintle/";

/// Constant across swaps, so that each version owns the fields of the one before.
pub fn field_manager(controller: &str) -> String {
    format!("{MANAGER_PREFIX}{controller}")
}

/// One object, as a controller wants it.
pub struct Applier<'a> {
    pub api: &'a dyn HostApi,
    pub manager: &'a str,
    pub target: &'a Target,
    /// As [`body`] prepares it.
    pub body: &'a Value,
    pub exact: bool,
    pub replace_immutable: bool,
}

/// What must change hands before an object is ours.
#[derive(Default)]
pub struct Takeover {
    /// The wanted fields pass to us from every other manager.
    pub is_adoption: bool,
    /// The manager that this controller had under an earlier name.
    pub predecessor: Option<String>,
    /// Of owner references that ours replaces.
    pub stale_owner_uids: Vec<String>,
}

pub enum Applied {
    Unchanged(Arc<Object>),
    Written(Arc<Object>),
    /// It must be replaced, and what the reconcile read could not be confirmed.
    Deferred,
}

impl Applier<'_> {
    pub async fn create(&self) -> Result<Arc<Object>, ApiError> {
        let only_if_absent = WriteOptions { resource_version: Some(ONLY_IF_ABSENT.into()), ..forced() };
        let created = match self.send(Verb::Apply, self.body, only_if_absent).await {
            Err(error) if has_repeated_keys(&error) => self.send(Verb::Create, self.body, Default::default()).await,
            created => created,
        };
        Ok(self.note_rewrites(created?).await?.object)
    }

    /// Where `stored` is not as wanted, as JSON pointers.
    pub fn differences(&self, stored: &Stored) -> Vec<String> {
        let differences = self.compare(stored);
        let are_rewrites = stored.annotation(marks::REWRITTEN) == Some(&compare::digest(&differences));
        differences.into_iter().filter(|_| !are_rewrites).map(|difference| difference.path).collect()
    }

    pub async fn repair(&self, mut stored: Stored, takeover: &Takeover) -> Result<Applied, ApiError> {
        let mut is_written = takeover.is_adoption || !self.differences(&stored).is_empty();
        if is_written {
            stored = self.inherit(stored, takeover).await?;
            stored = match self.apply(&stored).await {
                Ok(applied) => applied,
                Err(refusal) => return self.replace(&stored.object, refusal).await,
            };
            match self.remove_excess(&stored).await {
                Ok(patched) => stored = patched.unwrap_or(stored),
                Err(refusal) if stored.value["immutable"] == true => {
                    return self.replace(&stored.object, refusal).await;
                }
                // What cannot be removed, such as a claim's volume, would come back to a new object too.
                Err(refusal) if refusal.reason == "Invalid" => {}
                Err(error) => return Err(error),
            }
            stored = self.note_rewrites(stored).await?;
        }
        // An apply removes only the fields that no other manager owns.
        if let Some(entries) = stored.fields(self.manager).unshared(takeover.is_adoption) {
            stored = self.patch(&stored, &json!({"metadata": {"managedFields": entries}})).await?;
            is_written = true;
        }
        Ok(if is_written { Applied::Written(stored.object) } else { Applied::Unchanged(stored.object) })
    }

    fn compare(&self, stored: &Stored) -> Vec<Difference> {
        let mut found = differences(&stored.value, self.body, &stored.fields(self.manager));
        if self.exact {
            found.extend(excess(&stored.value, self.body));
        }
        found
    }

    /// Makes the fields that we wrote before our first apply, or under another name, those of our last apply.
    async fn inherit(&self, stored: Stored, takeover: &Takeover) -> Result<Stored, ApiError> {
        let mut metadata = json!({});
        let (fields, predecessor) = (stored.fields(self.manager), takeover.predecessor.as_deref());
        if let Some(entries) = fields.united(predecessor).filter(|_| predecessor.is_some() || !fields.has_applied()) {
            metadata["managedFields"] = entries.into();
        }
        if !takeover.stale_owner_uids.is_empty() {
            // In one write, or the object would look orphaned in between.
            let ours = items(&self.body["metadata"]["ownerReferences"]);
            let is_kept = |owner: &&Value| {
                takeover.stale_owner_uids.iter().all(|uid| owner["uid"] != **uid)
                    && ours.iter().all(|it| it["uid"] != owner["uid"])
            };
            metadata["ownerReferences"] = stored.owners().iter().filter(is_kept).chain(ours).cloned().collect();
        }
        if metadata == json!({}) { Ok(stored) } else { self.patch(&stored, &json!({"metadata": metadata})).await }
    }

    async fn apply(&self, stored: &Stored) -> Result<Stored, ApiError> {
        // The server will most likely rewrite the same values again.
        let body = self.body_with_rewrites(stored.annotation(marks::REWRITTEN));
        let refusal =
            match self.send(Verb::Apply, &body, WriteOptions { force: true, ..unchanged(&stored.object) }).await {
                Ok(applied) => return Ok(applied),
                Err(refusal) => refusal,
            };
        // Someone may have swapped one member of a union for another, such as a volume's source. An apply
        // would leave both, where a patch replaces the list.
        let may_be_a_union = || self.compare(stored).iter().any(Difference::is_missing_from_list_item);
        if !(has_repeated_keys(&refusal) || (refusal.reason == "Invalid" && may_be_a_union())) {
            return Err(refusal);
        }
        let patch = body::as_merge_patch(body, stored, &stored.fields(self.manager).dropped(self.body));
        let patched = self.patch(stored, &patch).await?;
        // Or a later apply could not remove what the patch wrote.
        match patched.fields(self.manager).united(None) {
            Some(entries) => self.patch(&patched, &json!({"metadata": {"managedFields": entries}})).await,
            None => Ok(patched),
        }
    }

    async fn remove_excess(&self, stored: &Stored) -> Result<Option<Stored>, ApiError> {
        let excess = if self.exact { excess(&stored.value, self.body) } else { Vec::new() };
        if excess.is_empty() {
            return Ok(None);
        }
        let patch: Value = excess.into_iter().map(|part| (part.path[1..].to_owned(), part.wanted)).collect();
        self.patch(stored, &patch).await.map(Some)
    }

    /// What still differs in the answer to our own write is the server's doing, and no drift.
    async fn note_rewrites(&self, written: Stored) -> Result<Stored, ApiError> {
        let rewrites = self.compare(&written);
        let digest = compare::digest(&rewrites);
        // A digest of a Secret's values would let whoever sees its metadata test guesses.
        let is_secret = is_secret(&written.value) && rewrites.iter().any(|it| it.path.starts_with("/data"));
        if rewrites.is_empty() || is_secret || written.annotation(marks::REWRITTEN) == Some(&digest) {
            return Ok(written);
        }
        // On any version, since a new object's own controller writes its status at once.
        let same = WriteOptions { uid: Some(written.object.uid().into()), ..WriteOptions::default() };
        let body = self.body_with_rewrites(Some(&digest));
        match self.send(Verb::Apply, &body, WriteOptions { force: true, ..same.clone() }).await {
            Err(error) if has_repeated_keys(&error) => {
                self.send(Verb::MergePatch, &json!({"metadata": {"annotations": {marks::REWRITTEN: digest}}}), same)
                    .await
            }
            noted => noted,
        }
    }

    fn body_with_rewrites(&self, digest: Option<&str>) -> Value {
        let mut body = self.body.clone();
        if let Some(digest) = digest {
            body["metadata"]["annotations"][marks::REWRITTEN] = digest.into();
        }
        body
    }

    /// Deletes the object and makes it anew, if that is allowed and would cure the refusal.
    async fn replace(&self, object: &Object, refusal: ApiError) -> Result<Applied, ApiError> {
        if !self.replace_immutable || !is_from_validation(&refusal, object.name()) {
            return Err(refusal);
        }
        // Validation comes before storage, so `AlreadyExists` means that only the change is invalid.
        let dry_run = self.send(Verb::Create, self.body, WriteOptions { dry_run: true, ..Default::default() }).await;
        if dry_run.is_err_and(|error| error.reason != "AlreadyExists") {
            return Err(refusal);
        }
        if !self.api.confirm().await? {
            return Ok(Applied::Deferred);
        }
        delete(self.api, self.target, object, "recreating it to change an immutable field").await?;
        self.create().await.map(Applied::Written)
    }

    async fn patch(&self, stored: &Stored, patch: &Value) -> Result<Stored, ApiError> {
        self.send(Verb::MergePatch, patch, unchanged(&stored.object)).await
    }

    async fn send(&self, verb: Verb, body: &Value, options: WriteOptions) -> Result<Stored, ApiError> {
        let options = WriteOptions { managed_fields: true, ..options };
        let answer = self.api.write(Write { verb, target: self.target.clone(), body: body.to_string(), options });
        Stored::new(answer.await?.ok_or_else(|| ApiError::invalid("the write gave no object"))?)
    }
}

/// Deletes this very version.
pub async fn delete(api: &dyn HostApi, target: &Target, object: &Object, reason: &str) -> Result<(), ApiError> {
    let options = WriteOptions { reason: Some(reason.into()), ..unchanged(object) };
    api.write(Write { verb: Verb::Delete, target: target.clone(), body: String::new(), options }).await.map(drop)
}

/// The conditions of a write that fails unless the object is still just as it was read.
pub fn unchanged(object: &Object) -> WriteOptions {
    let (uid, resource_version) = (Some(object.uid().into()), Some(object.resource_version().into()));
    WriteOptions { uid, resource_version, ..WriteOptions::default() }
}

fn forced() -> WriteOptions {
    WriteOptions { force: true, ..WriteOptions::default() }
}

/// Admission policies and webhooks also answer `Invalid`, in other words. What they forbid must not be done by a delete.
fn is_from_validation(error: &ApiError, name: &str) -> bool {
    let after_kind = error.message.split_once(' ').map(|(_, rest)| rest);
    error.reason == "Invalid" && after_kind.is_some_and(|rest| rest.starts_with(&format!("{name:?} is invalid")))
}

/// An apply refuses two list items with one key, such as a variable's name, where a create takes them.
fn has_repeated_keys(error: &ApiError) -> bool {
    error.message.contains("duplicate entries for key")
}

/// The versions of one object to act on: the cached one, and a live one after each lost race.
pub struct Retries<'a> {
    api: &'a dyn HostApi,
    target: &'a Target,
    cached: Option<Arc<Object>>,
    existed: bool,
    made: u32,
}

impl<'a> Retries<'a> {
    pub fn new(api: &'a dyn HostApi, target: &'a Target, cached: Option<Arc<Object>>) -> Self {
        Self { api, target, cached, existed: false, made: 0 }
    }

    pub async fn read(&mut self) -> Result<Option<Stored>, ApiError> {
        let options = ReadOptions { managed_fields: true, ..ReadOptions::default() };
        let found = match self.cached.take() {
            None => self.api.live_get(self.target.clone(), options).await?,
            cached => cached,
        };
        (self.existed, self.made) = (found.is_some(), self.made + 1);
        found.map(Stored::new).transpose()
    }

    /// Whether `result` is a lost race that is worth another read.
    pub fn should_retry<T>(&self, result: &Result<T, ApiError>) -> bool {
        let lost = |error: &ApiError| error.is_conflict() || (self.existed && error.is_not_found());
        self.made < MAX_ATTEMPTS && result.as_ref().is_err_and(lost)
    }
}
