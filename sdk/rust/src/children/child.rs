//! Bringing one child to its wanted state, or removing it.
//!
//! Each write is conditional on the very version that was judged to be ours, or on there being no
//! object at all. So a cache that lags can cost a retry, but never someone else's object.

use std::time::Duration;

use serde_json::Value;

use super::marks::Owner;
use super::{Policy, diff};
use crate::backend::backend;
use crate::client::{Cluster, Query, Write};
use crate::model::{AnyObject, Error, Key, Kind, Object, Result};

/// After this many lost races in a row, the key's back-off takes over.
const ATTEMPTS: usize = 3;

/// No stored object has this resource version, and the server checks none when an apply creates.
/// So an apply on this condition only ever creates. A plain create would not do: its fields belong
/// to another manager than those of later applies, which then could not remove them.
const ONLY_IF_ABSENT: &str = "1";

pub struct Child {
    pub key: Key,
    pub kind: Kind,
    pub body: Value,
}

pub enum State {
    Current(Object),
    Written(Object),
    Foreign(Object),
    /// The child or its owner is being deleted. The end of either wakes the key.
    Waiting,
}

impl Child {
    pub fn converge(&self, cached: Option<Object>, owner: &Owner, policy: Policy) -> Result<State> {
        retrying(cached, &|| self.query().live().get(&self.key.name), &|found| match found {
            // Foreground deletion would remove a new child again, and never finish.
            None if owner.deleting => Ok(State::Waiting),
            None => self.create().map(State::Written),
            Some(found) if !owner.owns(&found) => self.watch_foreign(found, owner),
            Some(found) if found.deleting() => Ok(State::Waiting),
            Some(found) => self.repair(found, policy),
        })
    }

    fn create(&self) -> Result<Object> {
        self.write().if_version(ONLY_IF_ABSENT).force().apply(&self.body)
    }

    fn repair(&self, mut child: Object, policy: Policy) -> Result<State> {
        let mut live = child.to_value()?;
        let mut state: fn(Object) -> State = State::Current;
        if !diff::satisfies(&live, &self.body) {
            child = match unchanged(&child).force().apply(&self.body) {
                Ok(applied) => applied,
                Err(error) => return self.replace(&child, error, policy),
            };
            (live, state) = (child.to_value()?, State::Written);
        }
        if let Some(patch) = policy.exact.then(|| diff::excess(&live, &self.body)).flatten() {
            return match unchanged(&child).merge_patch(&patch) {
                Ok(patched) => Ok(State::Written(patched)),
                Err(error) => self.replace(&child, error, policy),
            };
        }
        Ok(state(child))
    }

    /// Deletes the child and makes it anew, if that is allowed and would cure the refusal.
    fn replace(&self, child: &Object, refusal: Error, policy: Policy) -> Result<State> {
        // Validation comes before storage, so `AlreadyExists` means that only the change is invalid.
        let valid_if_new = || {
            let rehearsal = self.write().dry_run().create(&self.body);
            rehearsal.err().is_none_or(|error| error.is("AlreadyExists"))
        };
        if !(policy.replace_immutable && refusal.is("Invalid") && valid_if_new()) {
            return Err(refusal);
        }
        unchanged(child).delete()?;
        self.create().map(State::Written)
    }

    /// The watch of our children never sees a foreign object, so subscribe to hear when it goes.
    fn watch_foreign(&self, foreign: Object, owner: &Owner) -> Result<State> {
        if self.query().metadata_only().get(&self.key.name)?.is_none() {
            // It is very new, or it went before the cache ever saw it.
            backend().enqueue(&owner.key, Duration::from_secs(1))?;
        }
        Ok(State::Foreign(foreign))
    }

    fn query(&self) -> Query<Object> {
        Cluster::named(&self.key.cluster).objects(&self.kind).in_namespace(&self.key.namespace)
    }

    fn write(&self) -> Write {
        Cluster::named(&self.key.cluster).write_to(&self.kind, &self.key.namespace, &self.key.name)
    }
}

/// Deletes a child that is no longer wanted, and says whether it did.
pub fn prune(child: &Object, owner: &Owner) -> Result<bool> {
    let key = child.key();
    let server = Cluster::named(&key.cluster).objects(&child.kind()).in_namespace(&key.namespace).live();
    retrying(Some(child.clone()), &|| server.get(&key.name), &|found| match found {
        Some(found) if owner.owns(&found) && !found.deleting() => unchanged(&found).delete().map(|()| true),
        _ => Ok(false),
    })
}

/// Acts on the cached object, and on a live read if there is none or it proves out of date.
fn retrying<T>(
    mut cached: Option<Object>,
    read: &dyn Fn() -> Result<Option<Object>>,
    act: &dyn Fn(Option<Object>) -> Result<T>,
) -> Result<T> {
    let mut attempt = 1;
    loop {
        let found = if cached.is_some() { cached.take() } else { read()? };
        let existed = found.is_some();
        match act(found) {
            Err(error) if attempt < ATTEMPTS && (error.is("Conflict") || (existed && error.is("NotFound"))) => {
                attempt += 1;
            }
            other => return other,
        }
    }
}

/// A write that fails unless the object is still just as it was read.
fn unchanged(object: &Object) -> Write {
    Cluster::local().write(object).if_version(object.resource_version())
}
