//! Status, conditions and finalizers: parts of an object that several writers share.
//!
//! An edit that changes nothing in the object at hand costs no request. Any other is worked out on
//! a live read, since the object at hand may be old or of a type that leaves fields out, and is
//! patched in on the condition that nobody wrote in between.

use serde::Serialize;
use serde_json::{Value, json};

use super::{Cluster, NOTES, Query, Write};
use crate::backend::ReadOptions;
use crate::model::{AnyObject, Condition, Error, Object, Result, json};
use crate::runtime;

/// After this many conflicts in a row, the key's back-off takes over.
const ATTEMPTS: usize = 4;

struct Part {
    pointer: &'static str,
    subresource: &'static str,
    empty: fn() -> Value,
    wrap: fn(Value) -> Value,
}

const STATUS: Part =
    Part { pointer: "/status", subresource: "status", empty: || json!({}), wrap: |patch| json!({ "status": patch }) };

const FINALIZERS: Part = Part {
    pointer: "/metadata/finalizers",
    subresource: "",
    empty: || json!([]),
    wrap: |patch| json!({ "metadata": { "finalizers": patch } }),
};

enum Edit {
    Unchanged,
    Written(Object),
    Gone,
}

impl Edit {
    fn wrote(self) -> bool {
        matches!(self, Self::Written(_))
    }
}

/// Each needs get on the resource, and patch on it or on its status. Each returns whether it wrote.
impl Cluster {
    /// Edits the status as JSON, and writes it through the subresource if it changed. `edit` may
    /// be called more than once. An object that is gone is no error.
    pub fn update_status(&self, object: &dyn AnyObject, mut edit: impl FnMut(&mut Value)) -> Result<bool> {
        self.edit(object, &STATUS, &mut edit).map(Edit::wrote)
    }

    /// Replaces the status. Its `conditions` stay, unless the new status has its own.
    pub fn set_status(&self, object: &dyn AnyObject, status: &impl Serialize) -> Result<bool> {
        self.replace_status(object, &serde_json::to_value(status)?)
    }

    fn replace_status(&self, object: &dyn AnyObject, wanted: &Value) -> Result<bool> {
        if !wanted.is_object() {
            return Err(Error::new("InvalidArgument", "a status must be a JSON object"));
        }
        self.update_status(object, |status| {
            let old = std::mem::replace(status, wanted.clone());
            if status["conditions"].is_null() {
                status["conditions"] = old["conditions"].clone();
            }
        })
    }

    /// Sets one condition as [`Condition::set_in`] does. Unless it has an `observedGeneration`, it
    /// gets the object's generation.
    pub fn set_condition(&self, object: &dyn AnyObject, condition: Condition) -> Result<bool> {
        self.set_conditions(object, &[condition])
    }

    /// As [`set_condition`](Self::set_condition), in one write.
    pub fn set_conditions(&self, object: &dyn AnyObject, conditions: &[Condition]) -> Result<bool> {
        let now = runtime::now();
        self.update_status(object, |status| {
            for condition in conditions {
                let generation = condition.observed_generation.unwrap_or(object.generation());
                condition.clone().observing(generation).set_in(status, now);
            }
        })
    }

    /// Declare the name with [`Controller::finalizer`](crate::Controller::finalizer), or let
    /// [`Controller::finalize`](crate::Controller::finalize) do all of it. An object that is gone
    /// is the error `NotFound`, since nothing would clean up after what the caller does next.
    pub fn add_finalizer(&self, object: &dyn AnyObject, name: &str) -> Result<bool> {
        Ok(self.hold(object, name)?.is_some())
    }

    /// Adds a finalizer, and returns the new object if that took a write.
    pub(crate) fn hold(&self, object: &dyn AnyObject, name: &str) -> Result<Option<Object>> {
        let mut add = |finalizers: &mut Value| match finalizers.as_array_mut() {
            Some(held) if held.iter().all(|it| it != name) => held.push(name.into()),
            _ => {}
        };
        match self.edit(object, &FINALIZERS, &mut add)? {
            Edit::Unchanged => Ok(None),
            Edit::Written(object) => Ok(Some(object)),
            Edit::Gone => Err(Error::new("NotFound", format!("{} is gone", object.key()))),
        }
    }

    /// Leaves every other finalizer in place.
    pub fn remove_finalizer(&self, object: &dyn AnyObject, name: &str) -> Result<bool> {
        let mut remove = |finalizers: &mut Value| {
            if let Some(held) = finalizers.as_array_mut() {
                held.retain(|it| it != name);
            }
        };
        self.edit(object, &FINALIZERS, &mut remove).map(Edit::wrote)
    }

    fn edit(&self, object: &dyn AnyObject, part: &Part, edit: &mut dyn FnMut(&mut Value)) -> Result<Edit> {
        let mut patch_for = |object: &dyn AnyObject| -> Result<_> {
            let found = object.value_at(part.pointer)?.filter(|value| !value.is_null());
            let mut before = found.clone().unwrap_or_else(part.empty);
            json::drop_nulls(&mut before);
            let mut after = before.clone();
            edit(&mut after);
            json::drop_nulls(&mut after);
            Ok((json::merge_patch(&before, &after), found.is_some()))
        };
        let outdated = NOTES.with_borrow(|notes| notes.written.contains(object.uid()));
        // Metadata is always whole. A missing status may only have been left out of this view.
        let (patch, present) = patch_for(object)?;
        if patch.is_none() && !outdated && (present || part.subresource.is_empty()) {
            return Ok(Edit::Unchanged);
        }

        let target = self.target_of(object);
        let server = Query::<Object>::new(target.clone(), ReadOptions::default()).live();
        let same = |live: &Object| object.uid().is_empty() || live.uid() == object.uid();
        let mut attempt = 1;
        loop {
            let Some(live) = server.get(object.name())?.filter(same) else {
                return Ok(Edit::Gone);
            };
            let (Some(patch), _) = patch_for(&live)? else {
                return Ok(Edit::Unchanged);
            };
            let write = Write::new(target.clone()).subresource(part.subresource);
            let write = write.if_uid(live.uid()).if_version(live.resource_version());
            match write.merge_patch(&(part.wrap)(patch)) {
                // NotFound also means that there is no such subresource: the next read tells.
                Err(error) if attempt < ATTEMPTS && (error.is("Conflict") || error.is("NotFound")) => {
                    attempt += 1;
                }
                other => return other.map(Edit::Written),
            }
        }
    }
}
