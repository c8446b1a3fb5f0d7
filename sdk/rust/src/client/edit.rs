//! Status, conditions and finalizers: parts of an object that several writers share.
//!
//! An edit that changes nothing in the object at hand costs no request. Any other is worked out on
//! a live read, since the object at hand may be old or of a type that leaves fields out, and is
//! patched in on the condition that nobody wrote in between. The host does that, except for
//! [`Cluster::update_status`], whose closure it cannot call.

use serde::Serialize;
use serde_json::{Value, json};

use super::{Cluster, NOTES, Query, Write, note_written};
use crate::backend::{Edit, ReadOptions, Subject, backend};
use crate::model::{AnyObject, Condition, Object, Result, json};

/// After this many conflicts in a row, the key's back-off takes over.
const ATTEMPTS: usize = 4;

/// Each needs get on the resource, and patch on it or on its status. Each returns whether it wrote.
impl Cluster {
    /// Edits the status as JSON, and writes it through the subresource if it changed. `edit` may
    /// be called more than once. An object that is gone is no error.
    pub fn update_status(&self, object: &dyn AnyObject, mut edit: impl FnMut(&mut Value)) -> Result<bool> {
        Ok(matches!(STATUS.edit(&self.status_of(object)?, &mut edit)?, Edited::Written(_)))
    }

    /// Replaces the status. Its `conditions` stay, unless the new status has its own.
    pub fn set_status(&self, object: &dyn AnyObject, status: &impl Serialize) -> Result<bool> {
        Ok(send(&self.status_of(object)?, Edit::SetStatus(&serde_json::to_value(status)?))?.is_some())
    }

    /// Sets one condition as [`Condition::set_in`] does. Unless it has an `observedGeneration`, it
    /// gets the object's generation.
    pub fn set_condition(&self, object: &dyn AnyObject, condition: Condition) -> Result<bool> {
        self.set_conditions(object, &[condition])
    }

    /// As [`set_condition`](Self::set_condition), in one write.
    pub fn set_conditions(&self, object: &dyn AnyObject, conditions: &[Condition]) -> Result<bool> {
        let observing = |it: &Condition| it.clone().observing(it.observed_generation.unwrap_or(object.generation()));
        let conditions: Vec<_> = conditions.iter().map(observing).collect();
        Ok(send(&self.status_of(object)?, Edit::SetConditions(&conditions))?.is_some())
    }

    /// Declare the name with [`Controller::finalizer`](crate::Controller::finalizer), or let
    /// [`Controller::finalize`](crate::Controller::finalize) do all of it. An object that is gone
    /// is the error `NotFound`, since nothing would clean up after what the caller does next.
    pub fn add_finalizer(&self, object: &dyn AnyObject, name: &str) -> Result<bool> {
        Ok(self.hold(object, name)?.is_some())
    }

    /// Adds a finalizer, and returns the new object if that took a write.
    pub(crate) fn hold(&self, object: &dyn AnyObject, name: &str) -> Result<Option<Object>> {
        send(&self.finalizers_of(object), Edit::AddFinalizer(name))
    }

    /// Leaves every other finalizer in place.
    pub fn remove_finalizer(&self, object: &dyn AnyObject, name: &str) -> Result<bool> {
        Ok(send(&self.finalizers_of(object), Edit::RemoveFinalizer(name))?.is_some())
    }

    /// A missing status is unknown, since the object's type or watch may only have left it out.
    fn status_of(&self, object: &dyn AnyObject) -> Result<Subject> {
        Ok(self.subject(object, object.value_at(STATUS.pointer)?.filter(|status| !status.is_null())))
    }

    fn finalizers_of(&self, object: &dyn AnyObject) -> Subject {
        self.subject(object, Some(object.finalizers().into()))
    }

    fn subject(&self, object: &dyn AnyObject, known: Option<Value>) -> Subject {
        Subject { target: self.target_of(object), uid: object.uid().into(), known }
    }
}

fn send(subject: &Subject, edit: Edit) -> Result<Option<Object>> {
    Ok(backend().edit(subject, edit)?.inspect(note_written))
}

/// A part of an object, to edit with a closure.
pub(crate) struct Part {
    pub pointer: &'static str,
    pub subresource: &'static str,
    pub empty: fn() -> Value,
    pub wrap: fn(Value) -> Value,
}

pub(crate) const STATUS: Part =
    Part { pointer: "/status", subresource: "status", empty: || json!({}), wrap: |patch| json!({ "status": patch }) };

pub(crate) enum Edited {
    Unchanged,
    #[cfg_attr(target_family = "wasm", expect(dead_code, reason = "only the test kit needs the object"))]
    Written(Object),
    Gone,
}

impl Part {
    /// Makes the same requests as the host's `edits`, so the test kit models those with it.
    pub fn edit(&self, Subject { target, uid, known }: &Subject, edit: &mut dyn FnMut(&mut Value)) -> Result<Edited> {
        let mut patch_for = |mut before: Value| {
            json::drop_nulls(&mut before);
            let mut after = before.clone();
            edit(&mut after);
            json::drop_nulls(&mut after);
            json::merge_patch(&before, &after)
        };
        let outdated = NOTES.with_borrow(|notes| notes.written.contains(uid));
        if !outdated && known.clone().is_some_and(|known| patch_for(known).is_none()) {
            return Ok(Edited::Unchanged);
        }

        let server = Query::<Object>::new(target.clone(), ReadOptions::default()).live();
        let mut attempt = 1;
        loop {
            let Some(live) = server.get(&target.name)?.filter(|live| uid.is_empty() || live.uid() == uid) else {
                return Ok(Edited::Gone);
            };
            let Some(patch) = patch_for(live.field(self.pointer)?.unwrap_or_else(self.empty)) else {
                return Ok(Edited::Unchanged);
            };
            let write = Write::new(target.clone()).subresource(self.subresource);
            let write = write.if_uid(live.uid()).if_version(live.resource_version());
            match write.merge_patch(&(self.wrap)(patch)) {
                // NotFound also means that there is no such subresource: the next read tells.
                Err(error) if attempt < ATTEMPTS && (error.is("Conflict") || error.is("NotFound")) => {
                    attempt += 1;
                }
                other => return other.map(Edited::Written),
            }
        }
    }
}
