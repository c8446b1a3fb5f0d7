//! The events that have woken a key since its last run began, for a guest that works incrementally.
//!
//! A guest takes the log's word that nothing else needs doing. So any other cause of a run, and anything
//! that does not fit, voids the log, and the guest then goes over everything.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use pintle_core::Event;
use smol_str::SmolStr;

use super::{Changes, Fingerprint};

pub(super) const MAX_EVENTS: usize = 1000;
/// Of the objects in the logs of all of a controller's keys.
const MAX_BYTES: usize = 32 << 20;
const MAX_OWN_WRITES: usize = 256;
/// An incremental run only adds subscriptions. After this many, a full run sorts them out.
pub(super) const MAX_ADDED_SUBSCRIPTIONS: usize = 1000;

/// Each with the name of its cluster.
pub type Events = Vec<(SmolStr, Event)>;

/// The room that one controller's logs share.
#[derive(Clone)]
pub(super) struct LogBudget {
    used: Arc<AtomicUsize>,
    limit: usize,
}

impl LogBudget {
    pub fn new(quota: Option<usize>) -> Self {
        Self { used: Arc::default(), limit: quota.map_or(MAX_BYTES, |quota| quota.min(MAX_BYTES)) }
    }
}

pub(super) struct ChangeLog {
    /// None if it is void.
    entries: Option<Vec<(SmolStr, Event, Changes)>>,
    bytes: usize,
    budget: LogBudget,
    /// The latest writes of the last run, if it was incremental.
    own_writes: VecDeque<Fingerprint>,
    /// How many the key had after its last full run.
    pub subscriptions: usize,
}

impl ChangeLog {
    /// `is_void` if the key has already been woken again.
    pub fn new(budget: LogBudget, is_void: bool) -> Self {
        Self { entries: (!is_void).then(Vec::new), bytes: 0, budget, own_writes: VecDeque::new(), subscriptions: 0 }
    }

    pub fn void(&mut self) {
        self.budget.used.fetch_sub(std::mem::take(&mut self.bytes), Relaxed);
        self.entries = None;
    }

    pub fn note(&mut self, cluster: &SmolStr, event: &Event, changes: &Changes) {
        let Some(entries) = &mut self.entries else { return };
        let bytes: usize = event.versions().map(|version| version.stored_bytes()).sum();
        if entries.len() == MAX_EVENTS || self.budget.used.load(Relaxed) + bytes > self.budget.limit {
            return self.void();
        }
        entries.push((cluster.clone(), event.clone(), changes.clone()));
        self.budget.used.fetch_add(bytes, Relaxed);
        self.bytes += bytes;
    }

    pub fn note_own_write(&mut self, events: [Fingerprint; 2]) {
        self.own_writes.truncate(MAX_OWN_WRITES - events.len());
        events.into_iter().for_each(|event| self.own_writes.push_front(event));
    }

    /// Gives the events for a run that begins, and starts the log of the next. A key that `is_queued` again may owe
    /// that to what voided the log, and this run may be too early for it.
    pub fn begin(&mut self, is_queued: bool, subscriptions: usize) -> Option<Events> {
        let entries = self.entries.take();
        self.void();
        self.entries = (entries.is_some() || !is_queued).then(Vec::new);
        // This run may not see a write whose event is still to come. So that event will be news.
        let own_writes = std::mem::take(&mut self.own_writes);
        let is_own = |changes: &Changes| changes.is_complete() && changes.iter().all(|it| own_writes.contains(it));
        let foreign = entries?.into_iter().filter(|(_, _, changes)| !is_own(changes));
        let events = foreign.map(|(cluster, event, _)| (cluster, event)).collect();
        (subscriptions <= self.subscriptions + MAX_ADDED_SUBSCRIPTIONS).then_some(events)
    }
}

impl Drop for ChangeLog {
    fn drop(&mut self) {
        self.void();
    }
}
