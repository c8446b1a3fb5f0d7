//! The queue's rules, with no clock and no waiting.

use std::{
    collections::{BTreeMap, HashMap},
    hash::Hash,
    time::Duration,
};

use prometheus_client::metrics::counter::Counter;
use tokio::time::Instant;

use super::{Backoff, LONGEST_DELAY};

/// While both priorities wait, one key in this many is a low one.
pub(super) const LOW_TURN: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Initial lists, resyncs and swaps: probably nothing to do.
    Low,
    /// Something changed.
    High,
}

/// How a run ended.
#[derive(Clone, Copy, Debug)]
pub enum Finish {
    Success,
    RequeueAfter(Duration),
    Failure {
        max_retries: Option<u32>,
        min_delay: Duration,
    },
    /// Retrying cannot help.
    Terminal,
}

/// What the end of a run led to. The key may run sooner if it was added meanwhile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Nothing,
    Requeue(Duration),
    Retry(Duration),
    /// The failure was terminal, or the retries are used up.
    GiveUp,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    /// Keys that are due.
    pub depth: usize,
    pub running: usize,
    /// The time so far of all runs in progress, and of the longest.
    pub unfinished: Duration,
    pub longest: Duration,
}

/// Where one key is.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    pub is_running: bool,
    /// None unless it is owed a run.
    pub due_in: Option<Duration>,
    /// In a row, and each with a retry.
    pub failures: u32,
}

/// A key's place in a line: when it is due, then the order of arrival.
type Turn = (Instant, u64);

/// The one run that a key is owed.
#[derive(Clone, Copy)]
struct Wait {
    turn: Turn,
    priority: Priority,
}

#[derive(Clone, Copy)]
struct Run {
    since: Instant,
    priority: Priority,
}

pub(super) struct Schedule<K> {
    waiting: HashMap<K, Wait>,
    /// The waiting keys that are not running, one line for each priority.
    lines: [BTreeMap<Turn, K>; 2],
    running: HashMap<K, Run>,
    failures: HashMap<K, u32>,
    backoff: Backoff,
    arrivals: u64,
    highs_in_a_row: u32,
    adds: Counter,
}

impl<K: Clone + Eq + Hash> Schedule<K> {
    pub fn new(backoff: Backoff, adds: Counter) -> Self {
        Self {
            waiting: HashMap::new(),
            lines: Default::default(),
            running: HashMap::new(),
            failures: HashMap::new(),
            backoff,
            arrivals: 0,
            highs_in_a_row: 0,
            adds,
        }
    }

    pub fn add(&mut self, key: K, priority: Priority, due: Instant, now: Instant) {
        self.arrivals += 1;
        let mut wait = Wait { turn: (due.max(now), self.arrivals), priority };
        match self.waiting.get(&key) {
            Some(earlier) => {
                self.lines[earlier.priority as usize].remove(&earlier.turn);
                wait = Wait { turn: wait.turn.min(earlier.turn), priority: priority.max(earlier.priority) };
                // A promoted key joins the back of its new line, behind changes that came first.
                if priority > earlier.priority && earlier.turn.0 <= now {
                    wait.turn = (now, self.arrivals);
                }
            }
            None => {
                self.adds.inc();
            }
        }
        if !self.running.contains_key(&key) {
            self.lines[wait.priority as usize].insert(wait.turn, key.clone());
        }
        self.waiting.insert(key, wait);
    }

    /// Starts the next key that is due, and tells how long it has been.
    pub fn take(&mut self, now: Instant) -> Option<(K, Duration)> {
        let [low_is_due, high_is_due] =
            self.lines.each_ref().map(|line| line.first_key_value().is_some_and(|((due, _), _)| *due <= now));
        let priority = match (low_is_due, high_is_due) {
            (false, false) => return None,
            (true, true) if self.highs_in_a_row + 1 < LOW_TURN => Priority::High,
            (false, true) => Priority::High,
            (true, _) => Priority::Low,
        };
        self.highs_in_a_row = if low_is_due && priority == Priority::High { self.highs_in_a_row + 1 } else { 0 };
        let ((due, _), key) = self.lines[priority as usize].pop_first()?;
        self.waiting.remove(&key);
        if self.waiting.is_empty() {
            self.waiting.shrink_to(64);
        }
        self.running.insert(key.clone(), Run { since: now, priority });
        Some((key, now - due))
    }

    /// Ends the key's run, and tells how long that took.
    pub fn finish(&mut self, key: &K, finish: Finish, now: Instant) -> (Next, Duration) {
        let run = self.running.remove(key).expect("only a key that was taken is finished");
        if let Some(wait) = self.waiting.get(key) {
            self.lines[wait.priority as usize].insert(wait.turn, key.clone());
        }
        let next = self.next(key, finish);
        let earlier_failures = self.failures.remove(key).unwrap_or(0);
        if let Next::Retry(_) = next {
            self.failures.insert(key.clone(), earlier_failures.saturating_add(1));
        }
        if let Next::Requeue(delay) | Next::Retry(delay) = next {
            self.add(key.clone(), run.priority, now + delay.min(LONGEST_DELAY), now);
        }
        (next, now - run.since)
    }

    pub fn next(&self, key: &K, finish: Finish) -> Next {
        let earlier_failures = self.failures.get(key).copied().unwrap_or(0);
        match finish {
            Finish::Success => Next::Nothing,
            Finish::RequeueAfter(delay) => Next::Requeue(delay),
            Finish::Terminal => Next::GiveUp,
            Finish::Failure { max_retries: Some(cap), .. } if earlier_failures >= cap => Next::GiveUp,
            Finish::Failure { min_delay, .. } => Next::Retry(self.backoff.delay(earlier_failures).max(min_delay)),
        }
    }

    pub fn reset_backoff(&mut self, key: &K) {
        self.failures.remove(key);
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.lines.iter().filter_map(|line| line.first_key_value()).map(|((due, _), _)| *due).min()
    }

    pub fn waiting_count(&self) -> usize {
        self.waiting.len()
    }

    pub fn is_waiting(&self, key: &K) -> bool {
        self.waiting.contains_key(key)
    }

    pub fn standing(&self, key: &K, now: Instant) -> Standing {
        Standing {
            is_running: self.running.contains_key(key),
            due_in: self.waiting.get(key).map(|wait| wait.turn.0.saturating_duration_since(now)),
            failures: self.failures.get(key).copied().unwrap_or(0),
        }
    }

    pub fn load(&self, now: Instant) -> Load {
        let run_times = || self.running.values().map(|run| now - run.since);
        Load {
            depth: self.lines.iter().map(|line| line.range(..=(now, u64::MAX)).count()).sum(),
            running: self.running.len(),
            unfinished: run_times().sum(),
            longest: run_times().max().unwrap_or_default(),
        }
    }
}
