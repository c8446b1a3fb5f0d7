//! All of one key's state.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::Arc,
    time::{Duration, Instant},
};

use pintle_core::{Backoff, Key, request::Outcome};

use super::{
    canary::Role,
    change_log::{ChangeLog, Events},
    expectations::{Changes, Expectations},
    health::LastFailure,
    history::WakeReason,
    queue::{Place, Priority},
    subscriptions::{MAX_SUBSCRIPTIONS, Narrowed, Seen, Subscription, Subscriptions, Topic},
    trigger::Held,
};
use crate::fault::Fault;

/// Most keys are at rest and have only subscriptions, so the other parts are boxed.
pub(super) struct Record<S> {
    /// Set while it is owed a run. A running key's place enters the queue when that run ends.
    pub place: Option<Box<Place>>,
    pub run: Option<Box<Run<S>>>,
    pub expectations: Option<Box<Expectations<S>>>,
    /// What its last run read.
    pub topics: Box<[Subscription<S>]>,
    /// Only for a key whose last run asked what had changed.
    pub log: Option<Box<ChangeLog>>,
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
    pub is_unlisted: bool,
    pub taken: Instant,
    /// None while it waits for a worker, or for the cache to show its writes.
    pub began: Option<Instant>,
    /// Its part in a canary.
    pub role: Option<Role>,
    pub woken_by: Option<WakeReason>,
    /// What it has read so far.
    pub topics: HashMap<Topic<S>, Seen>,
    /// Set when its guest returns.
    pub narrowed: Narrowed<S>,
    /// Updates that wake the key only if it turns out to have looked at what they change.
    pub held: Vec<Held<S>>,
    pub held_bytes: usize,
    /// The events that it runs for, if nothing else has queued it.
    pub changes: Option<Events>,
    pub coverage: Coverage,
}

/// How much of its key's work a run does.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Coverage {
    /// All of it, without asking what has changed.
    #[default]
    Unasked,
    Full,
    /// Only what its changes call for.
    Incremental,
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
    pub fn new(&Place { priority, is_unlisted, .. }: &Place, now: Instant) -> Self {
        let (began, role, woken_by, topics, narrowed, held, held_bytes, changes, coverage) = Default::default();
        Self {
            priority,
            is_unlisted,
            taken: now,
            began,
            role,
            woken_by,
            topics,
            narrowed,
            held,
            held_bytes,
            changes,
            coverage,
        }
    }
}

impl<S> Default for Record<S> {
    fn default() -> Self {
        let (place, run, expectations, topics, log, finished, failure, retries, stale_runs) = Default::default();
        Self { place, run, expectations, topics, log, finished, failure, retries, stale_runs }
    }
}

impl<S: Clone + Eq + Hash> Record<S> {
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
        let changes = self.log.as_mut().and_then(|log| log.begin(self.place.is_some(), self.topics.len()));
        run.changes = changes.filter(|_| role.is_none() && self.stale_runs == 0);
        self.expectations.get_or_insert_with(|| Box::new(Expectations::default())).begin();
        std::mem::take(&mut self.stale_runs)
    }

    pub fn is_about_to_begin(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.began.is_none())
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

    /// Replaces its subscriptions with those of a run that has ended. Up to a total of `keep`, the earlier ones stay,
    /// and then count whole.
    pub fn resubscribe(
        &mut self,
        key: &Arc<Key>,
        (mut read, mut narrowed): (HashMap<Topic<S>, Seen>, Narrowed<S>),
        keep: usize,
        index: &mut Subscriptions<S>,
    ) {
        for (topic, seen) in read.iter_mut().filter(|(_, seen)| **seen == Seen::Pending) {
            *seen = narrowed.remove(topic).into();
            index.insert(key, topic, seen);
            index.remove(key, topic.clone(), &Seen::Pending);
        }
        for Subscription { topic, fields } in std::mem::take(&mut self.topics) {
            if read.len() < keep && !read.contains_key(&topic) {
                fields.iter().for_each(|_| index.insert(key, &topic, &Seen::Whole));
                read.insert(topic.clone(), Seen::Whole);
            }
            let earlier = Seen::from(fields);
            if read.get(&topic) != Some(&earlier) {
                index.remove(key, topic, &earlier);
            }
        }
        let settle = |(topic, seen)| Subscription {
            topic,
            fields: if let Seen::Fields(fields) = seen { Some(fields) } else { None },
        };
        self.topics = read.into_iter().map(settle).collect();
    }

    pub fn unsubscribe(&mut self, key: &Arc<Key>, index: &mut Subscriptions<S>) {
        self.resubscribe(key, Default::default(), 0, index);
    }

    /// Has the objects of a topic count whole, for the last run and for one in progress. Gives the bytes that this frees.
    pub fn widen(&mut self, key: &Arc<Key>, topic: &Topic<S>, index: &mut Subscriptions<S>) -> usize {
        let settled = self.topics.iter_mut().find(|it| it.topic == *topic).and_then(|it| it.fields.take());
        let running = self.run.as_mut().and_then(|run| run.topics.get_mut(topic));
        let running = running.map(|seen| std::mem::replace(seen, Seen::Whole));
        for narrow in running.into_iter().chain(settled.clone().map(Seen::Fields)).filter(|it| *it != Seen::Whole) {
            index.insert(key, topic, &Seen::Whole);
            index.remove(key, topic.clone(), &narrow);
        }
        settled.map_or(0, |fields| fields.bytes())
    }

    /// How many subscriptions a run may end with, if it is to keep earlier ones.
    pub fn subscriptions_to_keep(coverage: Coverage, has_failed: bool) -> usize {
        match coverage {
            // A run that failed may not have got to read all that matters.
            _ if has_failed => MAX_SUBSCRIPTIONS,
            Coverage::Incremental => usize::MAX,
            Coverage::Unasked | Coverage::Full => 0,
        }
    }

    /// Keeps the outcome of a run. `is_done` if it succeeded and left nothing for later.
    pub fn finish(&mut self, failure: Option<LastFailure>, coverage: Coverage, is_done: bool, now: Instant) {
        (self.failure, self.finished) = (failure.map(Box::new), Some(now));
        self.log.take_if(|_| coverage == Coverage::Unasked);
        match &mut self.log {
            Some(log) if !is_done => log.void(),
            Some(log) if coverage == Coverage::Full => log.subscriptions = self.topics.len(),
            _ => {}
        }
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
