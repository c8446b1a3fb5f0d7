//! The deletes that a sharded controller has lately seen. A shard's next holder finds every other change by a replay of
//! its caches, but a delete that came between two holders would get no reconcile.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use pintle_core::Event;

/// Longer than a shard is without a holder, even if it waits for a slow reconcile.
const MEMORY: Duration = Duration::from_secs(600);
const CAPACITY: usize = 4096;

/// `S` is a source of events.
pub struct RecentDeletes<S>(VecDeque<(Instant, S, Event)>);

impl<S> Default for RecentDeletes<S> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<S: Clone> RecentDeletes<S> {
    pub fn note(&mut self, source: &S, event: &Event, now: Instant) {
        self.0.truncate(CAPACITY - 1);
        self.0.push_front((now, source.clone(), event.clone()));
    }

    /// Oldest first.
    pub fn all(&self) -> Vec<(S, Event)> {
        self.0.iter().rev().map(|(_, source, event)| (source.clone(), event.clone())).collect()
    }

    pub fn sweep(&mut self, now: Instant) {
        self.0.retain(|(seen, ..)| now < *seen + MEMORY);
        self.0.shrink_to_fit();
    }
}
