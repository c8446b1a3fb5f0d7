//! A change of an object, on its way to the keys that it concerns.

use std::{sync::Arc, time::Duration};

use pintle_core::{Event, Key, Query};

use super::expectations::Changes;

/// An event that is a change.
#[derive(Clone)]
pub struct Trigger<S> {
    pub source: S,
    /// The key of the event's object.
    pub object: Arc<Key>,
    pub event: Event,
    pub changes: Changes,
}

/// An update of an object that a running key has read.
pub(super) struct Held<S> {
    pub trigger: Trigger<S>,
    pub path: Path,
    /// The lists that have the object, and none for a get.
    pub reads: Vec<Option<Arc<Query>>>,
}

/// How a change came to a key.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Path {
    Handler,
    /// Through the handler, in a fan-out whose next round is this far off.
    Coalesced(Duration),
    /// The event buffer merged it away, so neither grants nor predicates were asked.
    Merged,
}
