//! The keys' records, with the indexes that must agree with them: the queue, the subscriptions and the quota.
//!
//! What concerns one record alone, such as a running key's reads and writes, is asked here and not of the table.

use std::{
    collections::HashMap,
    hash::Hash,
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use pintle_core::{Backoff, Event, Key, request::Outcome, status::Failures};

use super::{
    change_log::{ChangeLog, Events, LogBudget},
    effect::WriteEffect,
    expectations::{Changes, Fingerprint, PendingWrite},
    health::{self, LastFailure},
    messages::{Full, KeyState, Summary, Taken},
    queue::{Place, Priority, Schedule, due_after},
    quota::Quota,
    record::{Coverage, Next, Record, Run},
    subscriptions::{Change, MAX_SUBSCRIPTIONS, Narrowed, Seen, Subscriptions, Topic},
};
use crate::fault::Fault;

/// `S` is a source of events.
pub struct Records<S> {
    by_key: HashMap<Arc<Key>, Record<S>>,
    queue: Schedule,
    subscriptions: Subscriptions<S>,
    /// Only a tenant's controller has one.
    quota: Option<Quota>,
    log_budget: LogBudget,
    backoff: Backoff,
    adds: u64,
}

pub(super) struct RunEnd<S> {
    pub run: Run<S>,
    pub next: Next,
    pub failure: Option<String>,
    /// Its object is gone, and it asks for no other run.
    pub is_last: bool,
    /// How soon the changes that came during the run should wake the key, if at all.
    pub changed_meanwhile: Option<Duration>,
}

impl<S: Clone + Eq + Hash> Records<S> {
    pub(super) fn new(backoff: Backoff, quota: Option<usize>) -> Self {
        Self {
            by_key: HashMap::new(),
            queue: Schedule::default(),
            subscriptions: Subscriptions::default(),
            quota: quota.map(Quota::new),
            log_budget: LogBudget::new(quota),
            backoff,
            adds: 0,
        }
    }

    pub(super) fn get(&self, key: &Key) -> Option<&Record<S>> {
        self.by_key.get(key)
    }

    pub(super) fn get_mut(&mut self, key: &Key) -> Option<&mut Record<S>> {
        self.by_key.get_mut(key)
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = (&Arc<Key>, &Record<S>)> {
        self.by_key.iter()
    }

    pub(super) fn quota(&self) -> Option<&Quota> {
        self.quota.as_ref()
    }

    pub(super) fn running(&mut self, key: &Key) -> &mut Record<S> {
        self.by_key.get_mut(key).expect("a running key has a record")
    }

    pub(super) fn schedule(&mut self, key: &Key, priority: Priority, delay: Duration, now: Instant) {
        let key = self.by_key.get_key_value(key).map_or_else(|| Arc::new(key.clone()), |(key, _)| key.clone());
        let record = self.by_key.entry(key.clone()).or_default();
        let earlier = record.place.take();
        self.adds += u64::from(earlier.is_none());
        let place = self.queue.next_place(earlier.as_deref(), priority, due_after(delay, now), now);
        if record.run.is_none() {
            self.queue.insert(&place, key);
        }
        record.place = Some(Box::new(place));
    }

    pub(super) fn unschedule(&mut self, key: &Key) -> Option<Box<Place>> {
        self.by_key.get_mut(key)?.place.take().inspect(|place| self.queue.remove(place))
    }

    /// How soon these changes should wake the key. None: not at all, or not before its run ends.
    pub(super) fn observe(&mut self, key: &Key, changes: &Changes, now: Instant) -> Option<Duration> {
        self.by_key.get_mut(key).map_or(Some(Duration::ZERO), |record| record.observe(changes, self.backoff, now))
    }

    /// The run that the key is owed will follow its shard.
    pub(super) fn mark_unlisted(&mut self, key: &Key) {
        match self.by_key.get_mut(key) {
            Some(Record { place: Some(place), .. }) => place.is_unlisted = true,
            Some(Record { run: Some(run), .. }) => run.is_unlisted = true,
            _ => {}
        }
    }

    /// When the next key is due, or was.
    pub fn next_due(&self) -> Option<Instant> {
        self.queue.next_due()
    }

    pub(super) fn take(&mut self, now: Instant) -> Option<Taken<S>> {
        let key = self.queue.pop(now)?;
        let record = self.by_key.get_mut(&key).expect("a queued key has a record");
        let place = record.place.take().expect("a queued key has a place");
        record.run = Some(Box::new(Run::new(&place, now)));
        let pending_writes = record.expectations.as_mut().map(|it| it.take_pending(now)).unwrap_or_default();
        Some(Taken { key, waited: now - place.due(), pending_writes })
    }

    /// Subscribes a running key to whole objects, from this moment.
    pub fn subscribe(&mut self, key: &Arc<Key>, topic: Topic<S>) -> Result<(), Full> {
        self.subscribe_to(key, topic, Seen::Whole)
    }

    /// The same, but only the fields that [`Self::narrow`] names will count, unless the run also subscribes otherwise.
    pub fn subscribe_to_fields(&mut self, key: &Arc<Key>, topic: Topic<S>) -> Result<(), Full> {
        self.subscribe_to(key, topic, Seen::Pending)
    }

    fn subscribe_to(&mut self, key: &Arc<Key>, topic: Topic<S>, seen: Seen) -> Result<(), Full> {
        let Some(run) = self.by_key.get_mut(key).and_then(|record| record.run.as_mut()) else { return Ok(()) };
        if let Some(earlier) = run.topics.get_mut(&topic) {
            if *earlier == Seen::Pending && seen == Seen::Whole {
                self.subscriptions.insert(key, &topic, &seen);
                self.subscriptions.remove(key, topic, &mem::replace(earlier, seen));
            }
            return Ok(());
        }
        if run.topics.len() == MAX_SUBSCRIPTIONS {
            return Err(Full::AtLimit);
        }
        if self.quota.as_mut().is_some_and(|quota| !quota.try_add(&topic)) {
            return Err(Full::OverQuota);
        }
        self.subscriptions.insert(key, &topic, &seen);
        run.topics.insert(topic, seen);
        Ok(())
    }

    /// Notes what a running key's guest has looked at. It takes effect if the run succeeds.
    pub fn narrow(&mut self, key: &Key, narrowed: Narrowed<S>) {
        if let Some(run) = &mut self.running(key).run {
            run.narrowed = narrowed;
        }
    }

    /// The events that a running key runs for, if nothing else has queued it and its last run left nothing to do.
    /// With them the run is incremental: it adds to the key's subscriptions.
    pub fn changes(&mut self, key: &Key) -> Option<Events> {
        let budget = self.log_budget.clone();
        let Record { run, log, place, expectations, .. } = self.running(key);
        let is_woken = place.is_some() || expectations.as_ref().is_some_and(|it| it.has_observed());
        log.get_or_insert_with(|| Box::new(ChangeLog::new(budget, is_woken)));
        let run = run.as_mut()?;
        run.coverage = if run.changes.is_some() { Coverage::Incremental } else { Coverage::Full };
        run.changes.clone()
    }

    /// For a running key that goes over everything after all.
    pub fn discard_changes(&mut self, key: &Key) {
        if let Some(run) = self.running(key).run.as_mut().filter(|run| run.coverage == Coverage::Incremental) {
            (run.coverage, run.changes) = (Coverage::Full, None);
        }
    }

    /// Notes a running key's write: the events that it may cause, and the caches that have yet to show it.
    pub fn expect(&mut self, key: &Key, events: [Fingerprint; 2], effect: WriteEffect, pending: Vec<PendingWrite<S>>) {
        let Record { expectations, log, run, .. } = self.running(key);
        if let Some(expectations) = expectations {
            expectations.expect(events, effect, pending);
        }
        if effect == WriteEffect::Changed && run.as_ref().is_some_and(|run| run.coverage == Coverage::Incremental) {
            log.iter_mut().for_each(|log| log.note_own_write(events));
        }
    }

    /// Slows a running key that has had this many rounds of a fight, as a key that wakes itself is slowed.
    pub fn slow_down(&mut self, key: &Key, rounds: u32, now: Instant) {
        let backoff = self.backoff;
        if let Some(expectations) = &mut self.running(key).expectations {
            expectations.slow_down(rounds, backoff, now);
        }
    }

    /// Has a running key's next run read from the server, since a cache differs from it.
    pub fn distrust_caches(&mut self, key: &Key) {
        let record = self.running(key);
        record.stale_runs = record.stale_runs.max(1);
    }

    /// Counts one more run of a key that read from a stale cache, and gives the back-off that follows.
    pub(super) fn note_stale_run(&mut self, key: &Key, earlier: u32) -> Duration {
        let record = self.running(key);
        record.stale_runs = record.stale_runs.max(earlier + 1);
        self.backoff.delay(earlier)
    }

    /// Whether a running key will get no retry after this result.
    pub fn would_give_up(&self, key: &Key, result: &Result<Outcome, Fault>) -> bool {
        self.by_key.get(key).is_some_and(|record| record.next_after(result, self.backoff) == Next::GiveUp)
    }

    /// The fields that a run which ends may be subscribed to. What it does not have counts whole.
    pub(super) fn take_narrowed(&mut self, key: &Key, has_failed: bool) -> Narrowed<S> {
        let mut room = self.quota.as_ref().map_or(usize::MAX, Quota::room);
        let run = self.running(key).run.as_mut().expect("the key runs");
        let mut narrowed = mem::take(&mut run.narrowed);
        let saw_all_it_needs = !has_failed && run.coverage != Coverage::Incremental;
        narrowed.retain(|topic, fields| {
            let is_kept = saw_all_it_needs && run.topics.get(topic) == Some(&Seen::Pending) && fields.bytes() <= room;
            room -= if is_kept { fields.bytes() } else { 0 };
            is_kept
        });
        narrowed
    }

    /// Keeps a run's outcome and what it read. `is_gone` if the key's object or its kind is.
    pub(super) fn end_run(
        &mut self,
        key: &Arc<Key>,
        result: &Result<Outcome, Fault>,
        narrowed: Narrowed<S>,
        is_gone: bool,
        now: Instant,
    ) -> RunEnd<S> {
        let record = self.by_key.get_mut(key).expect("only a key that was taken is finished");
        let mut run = *record.run.take().expect("the key runs");
        let next = record.count_attempt(result, self.backoff);
        let last_failure = LastFailure::of(result, record.failure.as_deref(), run.began.unwrap_or(run.taken), now);
        let failure = last_failure.as_ref().map(|it| it.message.clone());
        let is_last = matches!(next, Next::Nothing | Next::GiveUp) && is_gone;

        self.quota.iter_mut().for_each(|quota| quota.remove(&record.topics, run.topics.keys()));
        let keep = Record::<S>::subscriptions_to_keep(run.coverage, failure.is_some());
        record.resubscribe(key, (mem::take(&mut run.topics), narrowed), keep, &mut self.subscriptions);
        let is_done = failure.is_none() && next == Next::Nothing && run.role.is_none();
        record.finish(last_failure, run.coverage, is_done, now);
        if is_last {
            record.unsubscribe(key, &mut self.subscriptions);
            (record.failure, record.log, record.stale_runs) = (None, None, 0);
        }
        self.quota.iter_mut().for_each(|quota| quota.add(&record.topics));

        let changed_meanwhile = record.observe_end(self.backoff, now);
        if let Some(place) = &record.place {
            self.queue.insert(place, key.clone());
        }
        RunEnd { run, next, failure, is_last, changed_meanwhile }
    }

    /// For an event that a predicate hid from the object's readers. Those that it concerned are now out of date,
    /// so the next event that passes must wake them, whichever field that changes.
    pub fn note_hidden(&mut self, source: &S, event: &Event) {
        for (key, topic) in self.subscriptions.narrow_readers(source, Change::of(event)) {
            let Some(record) = self.by_key.get_mut(&key) else { continue };
            let freed = record.widen(&key, &topic, &mut self.subscriptions);
            self.quota.iter_mut().for_each(|quota| quota.release(freed));
        }
    }

    pub(super) fn void_log(&mut self, key: &Key) {
        self.by_key.get_mut(key).and_then(|record| record.log.as_mut()).into_iter().for_each(|log| log.void());
    }

    /// For a relist, where one event may stand for a key's own write and for someone's edit before it.
    pub fn void_logs(&mut self) {
        self.by_key.values_mut().filter_map(|record| record.log.as_mut()).for_each(|log| log.void());
    }

    /// For a key whose name now stands for another object, or for none.
    pub fn reset_backoff(&mut self, key: &Key) {
        if let Some(record) = self.by_key.get_mut(key) {
            record.retries = 0;
        }
    }

    pub(super) fn forget(&mut self, key: &Key) {
        let Some((key, record)) = self.by_key.get_key_value(key).filter(|(_, it)| it.run.is_none()) else { return };
        let key = key.clone();
        self.quota.iter_mut().for_each(|quota| quota.remove(&record.topics, []));
        self.by_key.entry(key.clone()).and_modify(|record| {
            record.unsubscribe(&key, &mut self.subscriptions);
            record.forget();
        });
        self.drop_if_empty(&key);
    }

    pub(super) fn drop_if_empty(&mut self, key: &Key) {
        if self.by_key.get(key).is_some_and(Record::is_empty) {
            self.by_key.remove(key);
        }
    }

    pub(super) fn sweep(&mut self, now: Instant) {
        self.by_key.retain(|_, record| {
            record.expire(now);
            !record.is_empty()
        });
        self.by_key.shrink_to_fit();
    }

    pub fn subscriptions(&self) -> &Subscriptions<S> {
        &self.subscriptions
    }

    /// Those that a swap runs again: every key that runs, has failed or has subscriptions.
    pub fn known_keys(&self) -> Vec<Arc<Key>> {
        self.by_key.iter().filter(|(_, record)| record.is_known()).map(|(key, _)| key.clone()).collect()
    }

    pub fn state_of(&self, key: &Key, now: Instant) -> KeyState<S> {
        let absent = Record::default();
        let record = self.by_key.get(key).unwrap_or(&absent);
        KeyState {
            is_known: record.is_known(),
            is_running: record.run.is_some(),
            due_in: record.place.as_ref().map(|place| place.due().saturating_duration_since(now)),
            retries: record.retries,
            failure: record.failure.as_ref().map(|it| it.message.clone()),
            is_slowed: record.expectations.as_ref().is_some_and(|it| !it.slowed_for(now).is_zero()),
            topics: record.topics.to_vec(),
        }
    }

    pub(super) fn summary(&self, now: Instant) -> Summary {
        let mut summary = Summary { depth: self.queue.due_count(now), adds: self.adds, ..Summary::default() };
        let mut latest = None;
        for (key, record) in &self.by_key {
            let running_for = record.run.as_ref().map_or(Duration::ZERO, |run| now - run.taken);
            summary.unfinished += running_for;
            summary.longest = summary.longest.max(running_for);
            summary.subscriptions += record.topics.len();
            summary.failing += usize::from(record.failure.is_some());
            latest = latest.max(record.failure.as_ref().map(|failure| (record.finished, key, &failure.message)));
            if record.expectations.as_ref().is_some_and(|expectations| expectations.is_looping()) {
                summary.looping.push(Key::clone(key));
            }
        }
        summary.looping.sort();
        Summary { last_failure: latest.map(|(_, key, failure)| format!("{key}: {failure}")), ..summary }
    }

    /// How many keys fail, and the `limit` that have done so the longest.
    pub fn failures(&self, limit: usize, now: Instant) -> Failures {
        let failures = self.by_key.iter().filter_map(|(key, record)| Some((&**key, record.failure.as_deref()?)));
        health::oldest(failures.collect(), limit, now)
    }

    /// The keys whose failure has this text.
    pub fn failing_with(&self, text: &str) -> impl Iterator<Item = &Key> {
        let has_text = move |record: &Record<S>| record.failure.as_ref().is_some_and(|it| it.message.contains(text));
        self.by_key.iter().filter(move |(_, record)| has_text(record)).map(|(key, _)| &**key)
    }
}
