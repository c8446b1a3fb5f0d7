//! All of one key's state.

use std::{
    collections::HashSet,
    hash::Hash,
    time::{Duration, Instant},
};

use pintle_core::{Backoff, request::Outcome};

use super::{
    canary::Role,
    expectations::{Changes, Expectations},
    health::LastFailure,
    history::WakeReason,
    queue::{Place, Priority},
    subscriptions::{MAX_SUBSCRIPTIONS, Topic},
};
use crate::api::Fault;

/// Most keys are at rest and have only subscriptions, so the other parts are boxed.
pub(super) struct Record<S> {
    /// Set while it is owed a run. A running key's place enters the queue when that run ends.
    pub place: Option<Box<Place>>,
    pub run: Option<Box<Run<S>>>,
    pub expectations: Option<Box<Expectations<S>>>,
    /// What its last run read.
    pub topics: Box<[Topic<S>]>,
    pub finished: Option<Instant>,
    pub failure: Option<Box<LastFailure>>,
    /// Failures in a row, each with a retry.
    pub retries: u32,
    /// Runs in a row that read from a stale cache.
    pub stale_runs: u32,
}

pub(super) struct Run<S> {
    /// A retry is queued with it.
    pub priority: Priority,
    pub is_enqueued: bool,
    pub taken: Instant,
    /// None while it waits for a worker, or for the cache to show its writes.
    pub began: Option<Instant>,
    /// Its part in a canary.
    pub role: Option<Role>,
    pub woken_by: Option<WakeReason>,
    /// What it has read so far.
    pub topics: HashSet<Topic<S>>,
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

impl<S> Run<S> {
    pub fn new(&Place { priority, is_enqueued, .. }: &Place, now: Instant) -> Self {
        Self { priority, is_enqueued, taken: now, began: None, role: None, woken_by: None, topics: HashSet::new() }
    }
}

impl<S> Default for Record<S> {
    fn default() -> Self {
        let (place, run, expectations, topics, finished, failure, retries, stale_runs) = Default::default();
        Self { place, run, expectations, topics, finished, failure, retries, stale_runs }
    }
}

impl<S: Eq + Hash> Record<S> {
    /// A key that failed counts even if it read nothing, so that a swap runs it again.
    pub fn is_known(&self) -> bool {
        self.run.is_some() || self.failure.is_some() || !self.topics.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        !self.is_known() && self.place.is_none() && self.expectations.is_none() && self.stale_runs == 0
    }

    pub fn has_run_since(&self, time: Instant) -> bool {
        self.run.as_ref().is_some_and(|run| run.began.is_some()) || self.finished >= Some(time)
    }

    /// Gives how many runs before this one read from a stale cache.
    pub fn begin(&mut self, role: Option<Role>, woken_by: Option<WakeReason>, now: Instant) -> u32 {
        let run = self.run.as_mut().expect("only a key that was taken begins");
        (run.began, run.role, run.woken_by) = (Some(now), role, woken_by);
        self.expectations.get_or_insert_with(|| Box::new(Expectations::default())).begin();
        std::mem::take(&mut self.stale_runs)
    }

    /// How soon these changes should wake the key. None: not at all, or not before its run ends.
    pub fn observe(&mut self, changes: &Changes, backoff: Backoff, now: Instant) -> Option<Duration> {
        let Some(expectations) = &mut self.expectations else { return Some(Duration::ZERO) };
        expectations.observe(changes, self.failure.is_some(), backoff, now)
    }

    pub fn count_attempt(&mut self, result: &Result<Outcome, Fault>, backoff: Backoff) -> Next {
        let next = self.next_after(result, backoff);
        self.retries = if matches!(next, Next::Retry(_)) { self.retries.saturating_add(1) } else { 0 };
        next
    }

    pub fn next_after(&self, result: &Result<Outcome, Fault>, backoff: Backoff) -> Next {
        let earlier = self.retries;
        let min_delay = match *result {
            Ok(Outcome::Done) => return Next::Nothing,
            Ok(Outcome::RequeueAfter(delay)) => return Next::Requeue(delay),
            Ok(Outcome::Terminal(_)) => return Next::GiveUp,
            Ok(Outcome::Error { max_retries: Some(cap), .. }) if earlier >= cap => return Next::GiveUp,
            Ok(Outcome::Error { min_delay, .. }) => min_delay,
            Err(_) => Duration::ZERO,
        };
        Next::Retry(backoff.delay(earlier).max(min_delay))
    }

    /// Keeps the outcome of a run that read `topics`. Gives the subscriptions that end with it.
    pub fn finish(
        &mut self,
        mut topics: HashSet<Topic<S>>,
        failure: Option<LastFailure>,
        is_last_run: bool,
        now: Instant,
    ) -> Vec<Topic<S>> {
        let mut ended = Vec::new();
        for earlier in std::mem::take(&mut self.topics) {
            // A run that failed may not have got to read all that matters.
            if failure.is_some() && topics.len() < MAX_SUBSCRIPTIONS {
                topics.insert(earlier);
            } else if !topics.contains(&earlier) {
                ended.push(earlier);
            }
        }
        self.finished = Some(now);
        if is_last_run {
            (self.failure, self.stale_runs) = (None, 0);
            ended.extend(topics);
        } else {
            self.failure = failure.map(Box::new);
            self.topics = topics.into_iter().collect();
        }
        ended
    }

    /// How soon the changes that came during the run should wake the key, if at all.
    pub fn observe_end(&mut self, backoff: Backoff, now: Instant) -> Option<Duration> {
        let has_failed = self.failure.is_some();
        let delay = self.expectations.as_mut()?.finish(has_failed, backoff, now);
        self.expectations.take_if(|expectations| !has_failed && expectations.is_empty());
        delay
    }

    pub fn expire(&mut self, now: Instant) {
        let is_needed = self.run.is_some() || self.failure.is_some();
        let since_run = self.finished.map_or(Duration::MAX, |finished| now - finished);
        self.expectations.take_if(|expectations| expectations.expire(since_run, now) && !is_needed);
    }

    /// Leaves only its place in the queue and its back-off.
    pub fn forget(&mut self) {
        *self = Self { place: self.place.take(), retries: self.retries, ..Self::default() };
    }
}
