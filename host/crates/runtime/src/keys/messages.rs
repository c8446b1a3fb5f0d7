//! What the key table takes and gives at each step of a key's life.

use std::{sync::Arc, time::Duration};

use pintle_core::{Digest, Key, request::Outcome, status::FanOut};

use super::{canary::Content, expectations::PendingWrite, record::Next, subscriptions::Subscription};
use crate::fault::Fault;

/// Why a guest cannot have one more key or subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Full {
    /// There are [`super::MAX_KEYS_HELD`] keys, or the run has [`super::MAX_SUBSCRIPTIONS`].
    AtLimit,
    OverQuota,
}

/// A key that has left the queue, and is the caller's alone until it is finished.
pub struct Taken<S> {
    pub key: Arc<Key>,
    /// How long it had been due.
    pub waited: Duration,
    /// The run should not begin before the caches show these.
    pub pending_writes: Vec<PendingWrite<S>>,
}

pub struct Begun<V> {
    /// The canary's version, if this run is to use it.
    pub canary: Option<V>,
    /// Whether it runs on the old version because the canary's has failed.
    pub is_control: bool,
    /// How many runs in a row, before this one, read from a cache that proved stale.
    pub stale_runs: u32,
}

pub struct Ended<'a> {
    pub result: &'a Result<Outcome, Fault>,
    /// Of the component that ran.
    pub digest: Digest,
    pub is_object_gone: bool,
    /// The server no longer serves the key's kind.
    pub is_kind_gone: bool,
    /// Of the key's object now. Only a [control](Begun::is_control) needs it.
    pub content: Option<Content>,
}

pub struct Finished {
    pub next: Next,
    pub failure: Option<String>,
    /// Since the key was taken.
    pub worked: Duration,
    /// Whether the run counted for a canary.
    pub was_for_canary: bool,
}

/// One key, as `explain` sees it.
pub struct KeyState<S> {
    pub is_known: bool,
    pub is_running: bool,
    /// None unless it is queued.
    pub due_in: Option<Duration>,
    pub retries: u32,
    pub failure: Option<String>,
    pub is_slowed: bool,
    pub topics: Vec<Subscription<S>>,
}

/// All keys, as status and metrics see them.
#[derive(Default)]
pub struct Summary {
    /// Keys that are due.
    pub depth: usize,
    /// How often a key that was not queued has been.
    pub adds: u64,
    /// The time so far of all runs in progress, and of the longest.
    pub unfinished: Duration,
    pub longest: Duration,
    pub subscriptions: usize,
    pub failing: usize,
    pub last_failure: Option<String>,
    /// The keys that keep waking themselves, sorted.
    pub looping: Vec<Key>,
    pub fan_outs: Vec<FanOut>,
}
