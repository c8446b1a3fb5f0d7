//! Writes and Events. Only a reconcile may make them.

use std::time::Duration;

use serde_json::Value;

use super::{Cluster, Ensured, Propagation, note_written};
use crate::backend::{Note, Target, Verb, WriteOptions, backend};
use crate::model::{AnyObject, Kind, Object, Result};
use crate::runtime;

impl Cluster {
    pub fn create(&self, object: &dyn AnyObject) -> Result<Object> {
        Write::new(self.target_of(object)).create(&object.to_value()?)
    }

    /// Replaces the whole object, so fields that its Rust type lacks are lost. It fails with
    /// `Conflict` if the object changed since it was read.
    pub fn update(&self, object: &dyn AnyObject) -> Result<Object> {
        self.write(object).update(&object.to_value()?)
    }

    /// Server-side apply, taking over the fields from any other manager.
    pub fn apply(&self, object: &dyn AnyObject) -> Result<Object> {
        self.write(object).force().apply(&object.to_value()?)
    }

    /// A JSON merge patch.
    pub fn patch(&self, object: &dyn AnyObject, patch: &Value) -> Result<Object> {
        self.write(object).merge_patch(patch)
    }

    /// An object that is already gone is no error.
    pub fn delete(&self, object: &dyn AnyObject) -> Result<()> {
        match self.write(object).delete() {
            Err(error) if error.is("NotFound") => Ok(()),
            other => other,
        }
    }

    /// A write with more options. If the object was read, the write carries its UID: it neither
    /// revives the object nor touches a later one of the same name.
    pub fn write(&self, object: &dyn AnyObject) -> Write {
        Write::new(self.target_of(object)).if_uid(object.uid())
    }

    /// A write to whichever object has this name.
    pub fn write_to(&self, kind: &Kind, namespace: &str, name: &str) -> Write {
        Write::new(self.target(kind, namespace, name))
    }

    /// Records a Normal Event. It needs create and patch on the core group's `events`. Events are
    /// best effort: a failure goes to the log, and fails nothing.
    pub fn event(&self, regarding: &dyn AnyObject, reason: &str, message: &str) {
        self.record(regarding, &Note { warning: false, reason, message });
    }

    /// As [`event`](Self::event), of the type Warning.
    pub fn warning(&self, regarding: &dyn AnyObject, reason: &str, message: &str) {
        self.record(regarding, &Note { warning: true, reason, message });
    }

    fn record(&self, regarding: &dyn AnyObject, note: &Note) {
        let target = self.target_of(regarding);
        if let Err(error) = backend().record_event(&target, regarding.uid(), note) {
            let Note { reason, message, .. } = note;
            runtime::warn(&format!("cannot record the Event {reason} ({message}): {error}"));
        }
    }
}

/// A write to one object: set options, then finish with a verb.
#[derive(Clone, Debug)]
#[must_use]
pub struct Write {
    target: Target,
    options: WriteOptions,
}

impl Write {
    pub(crate) fn new(target: Target) -> Self {
        Self { target, options: WriteOptions::default() }
    }

    /// Such as `status`, `scale` or `eviction`.
    pub fn subresource(mut self, subresource: &str) -> Self {
        self.target.subresource = subresource.into();
        self
    }

    /// Fail unless the object has this UID. Empty: any.
    pub fn if_uid(mut self, uid: &str) -> Self {
        self.options.uid = uid.into();
        self
    }

    /// Fail with `Conflict` unless the object has this resource version. Empty: any.
    pub fn if_version(mut self, resource_version: &str) -> Self {
        self.options.resource_version = resource_version.into();
        self
    }

    /// For `apply`: take over fields that other managers own.
    pub fn force(mut self) -> Self {
        self.options.force = true;
        self
    }

    /// Have the server check the write and store nothing.
    pub fn dry_run(mut self) -> Self {
        self.options.dry_run = true;
        self
    }

    /// For `delete`.
    pub fn propagation(mut self, propagation: Propagation) -> Self {
        self.options.propagation = Some(propagation);
        self
    }

    /// For `delete`, in whole seconds.
    pub fn grace_period(mut self, period: Duration) -> Self {
        self.options.grace_period_seconds = Some(period.as_secs());
        self
    }

    /// For `delete`: why, for the line that the host logs.
    pub fn reason(mut self, reason: &str) -> Self {
        self.options.reason = reason.into();
        self
    }

    /// For `ensure`: see [`Children::exact`](crate::Children::exact).
    pub fn exact(mut self) -> Self {
        self.options.exact = true;
        self
    }

    /// For `ensure`: see [`Children::replace_immutable`](crate::Children::replace_immutable). If a
    /// cache proves stale, nothing is deleted: the error is `NotSynced`, and the key runs again.
    pub fn replace_immutable(mut self) -> Self {
        self.options.replace_immutable = true;
        self
    }

    /// For `ensure`: write nothing, whatever the UID, and only tell the differences.
    pub fn compare_only(mut self) -> Self {
        self.options.compare_only = true;
        self
    }

    /// Brings the object to `body` as a sync would a child, and writes only if it differs. It is for
    /// a plugin that decides for itself what is its own: the object gets no owner's marks and is
    /// never pruned. It is read from the cache, which subscribes.
    ///
    /// With [`if_uid`](Self::if_uid) it changes that object, and without it only ever creates one.
    /// Any other object of the name, or none where one was meant, is the error `Conflict`.
    /// Add [`if_version`](Self::if_version) if `body` depends on what the object held.
    pub fn ensure(self, body: &Value) -> Result<Ensured> {
        let ensured = backend().ensure(&self.target, &body.to_string(), &self.options)?;
        if let Ensured { object: Some(object), written: true, .. } = &ensured {
            note_written(object);
        }
        Ok(ensured)
    }

    /// A create has no preconditions.
    pub fn create(self, body: &Value) -> Result<Object> {
        self.if_uid("").if_version("").send(Verb::Create, body)
    }

    pub fn update(self, body: &Value) -> Result<Object> {
        self.send(Verb::Update, body)
    }

    pub fn apply(self, body: &Value) -> Result<Object> {
        self.send(Verb::Apply, body)
    }

    /// RFC 7386.
    pub fn merge_patch(self, patch: &Value) -> Result<Object> {
        self.send(Verb::MergePatch, patch)
    }

    /// RFC 6902.
    pub fn json_patch(self, patch: &Value) -> Result<Object> {
        self.send(Verb::JsonPatch, patch)
    }

    /// For built-in kinds only.
    pub fn strategic_patch(self, patch: &Value) -> Result<Object> {
        self.send(Verb::StrategicPatch, patch)
    }

    /// An absent object is the error `NotFound`.
    pub fn delete(self) -> Result<()> {
        backend().delete(&self.target, &self.options)
    }

    fn send(self, verb: Verb, body: &Value) -> Result<Object> {
        backend().write(verb, &self.target, &body.to_string(), &self.options).inspect(note_written)
    }
}
