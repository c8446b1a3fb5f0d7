//! What a reconcile is given, and what it gives back.

use std::any::{Any, type_name};
use std::time::Duration;

use crate::backend::{Owner, backend};
use crate::children::Children;
use crate::client::{Cluster, Scope};
use crate::model::{AnyObject, Error, Event, FromObject, Key, Result};

/// How a reconcile succeeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Nothing to do until something changes.
    Done,
    /// Run again after this long, or sooner if something changes.
    RequeueAfter(Duration),
}

/// One reconcile. It derefs to the [`Cluster`] of its key, which has the reads and writes; for any
/// other, use [`Cluster::local`] or [`Cluster::named`].
pub struct Context {
    pub(super) key: Key,
    pub(super) cluster: Cluster,
    pub(super) config: &'static dyn Any,
    /// The primary watch that the key belongs to.
    pub(super) watched: Option<Scope>,
}

impl Context {
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// The config, as the type that the `#[controller]` function takes. Any other type panics.
    pub fn config<C: 'static>(&self) -> &'static C {
        config_as(self.config)
    }

    /// The key's own object, as its primary watch sees it.
    pub fn object<T: FromObject>(&self) -> Result<Option<T>> {
        let Some(scope) = &self.watched else {
            let message = format!("{} belongs to no primary watch", self.key);
            return Err(Error::new("InvalidArgument", message));
        };
        let Some(kind) = scope.member(&self.key)? else { return Ok(None) };
        match scope.query(&kind).in_namespace(&self.key.namespace).get(&self.key.name) {
            // A member that left a wildcard took its objects along, unless its API is merely down.
            Err(error) if error.is("UnknownKind") && scope.is_wildcard() => {
                if self.stale_groups()?.contains(&self.key.group) { Err(error) } else { Ok(None) }
            }
            found => found?.as_ref().map(T::from_object).transpose(),
        }
    }

    /// Starts the set of all children that this object should have.
    pub fn children(&self, owner: &dyn AnyObject) -> Children {
        let key = owner.key().in_cluster(owner.origin().unwrap_or(&self.key.cluster));
        Children::new(Owner { key, version: owner.kind().version, uid: owner.uid().into(), deleting: owner.deleting() })
    }

    /// As [`children`](Self::children), for a synthetic key or an object that is gone. They get no
    /// owner reference.
    pub fn children_of(&self, owner: &Key) -> Children {
        Children::new(Owner::of_key(owner))
    }

    /// Asks the server whether all that this reconcile has read from caches is still so, at the cost
    /// of a request for each read. Call it before a delete of your own that rests on those reads.
    ///
    /// If it is false, delete nothing: the key runs again, with reads that go to the server.
    pub fn confirm(&self) -> Result<bool> {
        backend().confirm()
    }

    /// The events that have woken the key since its last reconcile began, so that this one can do only what they
    /// call for. It then keeps the key's subscriptions, and adds to them. The cache may be ahead of the events, so
    /// read their objects again. The list may be empty, since the writes of such reconciles are mostly left out.
    ///
    /// `None` means to go over everything, as after a start, a failure or a change of the key's own object.
    pub fn changes(&self) -> Option<Vec<Event>> {
        backend().changes()
    }

    /// For a reconcile that got [`changes`](Self::changes), and goes over everything after all. Its reads replace the
    /// key's subscriptions, as usual.
    pub fn discard_changes(&self) {
        backend().discard_changes();
    }

    /// Queues a key of this controller.
    pub fn enqueue(&self, key: &Key) -> Result<()> {
        self.enqueue_after(key, Duration::ZERO)
    }

    pub fn enqueue_after(&self, key: &Key, delay: Duration) -> Result<()> {
        backend().enqueue(key, delay)
    }
}

impl std::ops::Deref for Context {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

pub(super) fn config_as<C: 'static>(config: &'static dyn Any) -> &'static C {
    config.downcast_ref().unwrap_or_else(|| panic!("the controller's config is no {}", type_name::<C>()))
}
