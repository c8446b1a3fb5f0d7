//! The order in which queued keys run.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use pintle_core::Key;

/// While both priorities wait, one key in this many is a low one.
pub(super) const LOW_TURN: u32 = 8;

/// Longer delays are cut to this, so that no instant overflows.
const LONGEST_DELAY: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

pub(super) fn due_after(delay: Duration, now: Instant) -> Instant {
    now + delay.min(LONGEST_DELAY)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Initial lists, resyncs and swaps: probably nothing to do.
    Low,
    /// Something changed.
    High,
}

/// When a key is due, then the order of arrival.
type Turn = (Instant, u64);

/// A key's place in the queue.
pub(super) struct Place {
    turn: Turn,
    pub priority: Priority,
    /// No list would find the key: it was enqueued, or its object was deleted.
    pub is_unlisted: bool,
}

impl Place {
    pub fn due(&self) -> Instant {
        self.turn.0
    }
}

#[derive(Default)]
pub(super) struct Schedule {
    /// One for each priority.
    lines: [BTreeMap<Turn, Arc<Key>>; 2],
    arrivals: u64,
    highs_in_a_row: u32,
}

impl Schedule {
    /// The place of a key that is added. It leaves its `earlier` one, and keeps the better time and priority.
    pub fn next_place(&mut self, earlier: Option<&Place>, priority: Priority, due: Instant, now: Instant) -> Place {
        self.arrivals += 1;
        let Some(earlier) = earlier else { return Place { turn: (due, self.arrivals), priority, is_unlisted: false } };
        self.remove(earlier);
        // A promoted key joins the back of its new line, behind changes that came first.
        let is_promoted = priority > earlier.priority && earlier.due() <= now;
        let turn = if is_promoted { (now, self.arrivals) } else { earlier.turn.min((due, self.arrivals)) };
        Place { turn, priority: priority.max(earlier.priority), ..*earlier }
    }

    pub fn insert(&mut self, place: &Place, key: Arc<Key>) {
        self.lines[place.priority as usize].insert(place.turn, key);
    }

    pub fn remove(&mut self, place: &Place) {
        self.lines[place.priority as usize].remove(&place.turn);
    }

    /// Removes the next key that is due.
    pub fn pop(&mut self, now: Instant) -> Option<Arc<Key>> {
        let [low_is_due, high_is_due] =
            self.lines.each_ref().map(|line| line.first_key_value().is_some_and(|((due, _), _)| *due <= now));
        let priority = match (low_is_due, high_is_due) {
            (false, false) => return None,
            (true, true) if self.highs_in_a_row + 1 < LOW_TURN => Priority::High,
            (false, true) => Priority::High,
            (true, _) => Priority::Low,
        };
        self.highs_in_a_row = if low_is_due && priority == Priority::High { self.highs_in_a_row + 1 } else { 0 };
        self.lines[priority as usize].pop_first().map(|(_, key)| key)
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.lines.iter().filter_map(|line| line.first_key_value()).map(|((due, _), _)| *due).min()
    }

    pub fn due_count(&self, now: Instant) -> usize {
        self.lines.iter().map(|line| line.range(..=(now, u64::MAX)).count()).sum()
    }
}
