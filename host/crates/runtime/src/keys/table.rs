//! The records, and each step of a key's life. `waking.rs` adds the step from an event to its keys.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::Arc,
    time::{Duration, Instant},
};

use pintle_core::{
    Backoff, Key, reason,
    request::Outcome,
    status::{Degradation, Failures},
};

use super::{
    canary::{Canary, Role},
    change_log::{Budget, ChangeLog, Events},
    effect::WriteEffect,
    expectations::{Changes, Fingerprint, PendingWrite},
    fan_out::FanOuts,
    health::{self, LastFailure, Tenure},
    history::{History, RunRecord, RunResult, WakeReason},
    messages::{Begun, Ended, Finished, Full, KeyState, Summary, Taken},
    queue::{Priority, Schedule, due_after},
    quota::Quota,
    record::{Coverage, Next, Record, Run},
    sharding::Sharding,
    subscriptions::{MAX_SUBSCRIPTIONS, Narrowed, Seen, Subscriptions, Topic},
};
use crate::{
    fault::Fault,
    shards::{ShardSet, Share},
};

/// With this many records, guests can add no more keys. Watched objects still get theirs.
pub const MAX_KEYS_HELD: usize = 500_000;
/// Between two runs of a key whose cached reads the server keeps contradicting.
const LONGEST_STALE_DELAY: Duration = Duration::from_secs(10);

/// `S` is a source of events, and `V` a version of the plugin.
pub struct KeyTable<S, V> {
    pub(super) records: HashMap<Arc<Key>, Record<S>>,
    /// The next two are indexes of the records.
    queue: Schedule,
    pub(super) subscriptions: Subscriptions<S>,
    /// Only for `explain`. It is bounded, and also covers objects that are no keys.
    pub history: History,
    pub canary: Option<Canary<V>>,
    pub(super) fan_outs: FanOuts,
    log_budget: Budget,
    tenure: Tenure,
    pub(super) backoff: Backoff,
    adds: u64,
    /// Only a tenant's controller has one.
    pub(super) quota: Option<Quota>,
    pub sharding: Sharding,
}

impl<S: Clone + Eq + Hash, V: Clone> KeyTable<S, V> {
    /// `quota` is the bytes that its keys may take, and its subscriptions as many again.
    pub fn new(backoff: Backoff, quota: Option<usize>, now: Instant) -> Self {
        Self {
            records: HashMap::new(),
            queue: Schedule::default(),
            subscriptions: Subscriptions::default(),
            history: History::new(now),
            canary: None,
            fan_outs: FanOuts::default(),
            log_budget: Budget::new(quota),
            tenure: Tenure::new(now),
            backoff,
            adds: 0,
            quota: quota.map(Quota::new),
            sharding: Sharding::default(),
        }
    }

    /// Queues a key, unless it is another replica's. If it is queued already, the earlier time and the higher priority win.
    pub fn add(&mut self, key: &Key, priority: Priority, delay: Duration, why: WakeReason, now: Instant) {
        if self.share().has(key) {
            self.void_log(key);
            self.history.woke(key, why);
            self.schedule(key, priority, delay, now);
        }
    }

    /// Queues a key because an object changed, unless the key's own writes explain the change.
    /// False if the change is certain to cause no run.
    pub fn add_for_change(&mut self, key: &Key, changes: &Changes, why: WakeReason, now: Instant) -> bool {
        if !self.share().has(key) {
            return false;
        }
        self.void_log(key);
        self.observe_change(key, changes, why, now)
    }

    pub(super) fn observe_change(&mut self, key: &Key, changes: &Changes, why: WakeReason, now: Instant) -> bool {
        let delay = self.records.get_mut(key).map_or(Some(Duration::ZERO), |it| it.observe(changes, self.backoff, now));
        match delay {
            // Its run has yet to read anything.
            Some(_) if self.records.get(key).is_some_and(Record::is_about_to_begin) => self.history.woke(key, why),
            Some(delay) => {
                self.history.woke(key, why);
                self.schedule(key, Priority::High, delay, now);
            }
            None => self.history.may_wake(key, why),
        }
        delay.is_some() || self.records[key].run.is_some()
    }

    fn void_log(&mut self, key: &Key) {
        self.records.get_mut(key).and_then(|record| record.log.as_mut()).into_iter().for_each(|log| log.void());
    }

    pub(super) fn schedule(&mut self, key: &Key, priority: Priority, delay: Duration, now: Instant) {
        let key = self.records.get_key_value(key).map_or_else(|| Arc::new(key.clone()), |(key, _)| key.clone());
        let record = self.records.entry(key.clone()).or_default();
        let earlier = record.place.take();
        self.adds += u64::from(earlier.is_none());
        let place = self.queue.next_place(earlier.as_deref(), priority, due_after(delay, now), now);
        if record.run.is_none() {
            self.queue.insert(&place, key);
        }
        record.place = Some(Box::new(place));
    }

    /// When the next key is due, or was.
    pub fn next_due(&self) -> Option<Instant> {
        self.queue.next_due()
    }

    pub fn take(&mut self, now: Instant) -> Option<Taken<S>> {
        let key = self.queue.pop(now)?;
        let record = self.records.get_mut(&key).expect("a queued key has a record");
        let place = record.place.take().expect("a queued key has a place");
        record.run = Some(Box::new(Run::new(&place, now)));
        let pending_writes = record.expectations.as_mut().map(|it| it.take_pending(now)).unwrap_or_default();
        Some(Taken { key, waited: now - place.due(), pending_writes })
    }

    /// Starts the run of a key that was taken.
    pub fn begin(&mut self, key: &Key, now: Instant) -> Begun<V> {
        let role = self.canary.as_mut().and_then(|canary| canary.begin(key, now));
        let woken_by = self.history.begin(key);
        let stale_runs = self.running(key).begin(role, woken_by, now);
        // An incremental run will not enqueue again what the last one did.
        if self.running(key).run.as_ref().is_some_and(|run| run.changes.is_none()) {
            self.sharding.forget_enqueues(key);
        }
        let canary = self.canary.as_ref().filter(|_| role == Some(Role::Subject));
        Begun {
            canary: canary.map(|canary| canary.version.clone()),
            is_control: role == Some(Role::Control),
            stale_runs,
        }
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
        let Some(run) = self.records.get_mut(key).and_then(|record| record.run.as_mut()) else { return Ok(()) };
        if let Some(earlier) = run.topics.get_mut(&topic) {
            if *earlier == Seen::Pending && seen == Seen::Whole {
                self.subscriptions.insert(key, &topic, &seen);
                self.subscriptions.remove(key, topic, &std::mem::replace(earlier, seen));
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

    /// For a relist, where one event may stand for a key's own write and for someone's edit before it.
    pub fn void_logs(&mut self) {
        self.records.values_mut().filter_map(|record| record.log.as_mut()).for_each(|log| log.void());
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

    /// Queues a running key whose reads could not be confirmed. With `stale_runs` they proved stale,
    /// as those of that many runs before did. Without, a cache could not answer.
    pub fn retry_unconfirmed(&mut self, key: &Key, stale_runs: Option<u32>, now: Instant) {
        let mut delay = LONGEST_STALE_DELAY;
        if let Some(earlier) = stale_runs {
            delay = delay.min(self.backoff.delay(earlier));
            let record = self.running(key);
            record.stale_runs = record.stale_runs.max(earlier + 1);
        }
        self.add(key, Priority::High, delay, WakeReason::Read, now);
    }

    /// Whether a running key will get no retry after this result.
    pub fn would_give_up(&self, key: &Key, result: &Result<Outcome, Fault>) -> bool {
        self.records.get(key).is_some_and(|record| record.next_after(result, self.backoff) == Next::GiveUp)
    }

    pub fn finish(&mut self, key: &Arc<Key>, ended: Ended<'_>, now: Instant) -> Finished {
        let Ended { result, digest, is_object_gone, is_kind_gone, content } = ended;
        let how = RunResult::of(result);
        let result = match result {
            // Its objects went with the kind, and would otherwise be retried for ever.
            Ok(Outcome::Error { failure, .. }) if is_kind_gone && failure.reason == reason::UNKNOWN_KIND => {
                &Ok(Outcome::Done)
            }
            other => other,
        };

        let has_failed = !matches!(result, Ok(Outcome::Done | Outcome::RequeueAfter(_)));
        let narrowed = self.take_narrowed(key, has_failed);
        self.release_held(key, &narrowed, now);
        let record = self.records.get_mut(key).expect("only a key that was taken is finished");
        let Run { priority, is_unlisted, taken, began, role, woken_by, topics, coverage, .. } =
            *record.run.take().expect("the key runs");
        let began = began.unwrap_or(taken);
        let next = record.count_attempt(result, self.backoff);
        let last_failure = LastFailure::of(result, record.failure.as_deref(), began, now);
        let failure = last_failure.as_ref().map(|it| it.message.clone());
        if failure.is_none() && !is_object_gone && role != Some(Role::Subject) {
            self.tenure.note_success(began);
        }
        let is_last_run = matches!(next, Next::Nothing | Next::GiveUp) && (is_object_gone || is_kind_gone);
        self.quota.iter_mut().for_each(|quota| quota.remove(&record.topics, topics.keys()));
        let keep = Record::<S>::subscriptions_to_keep(coverage, has_failed);
        record.resubscribe(key, (topics, narrowed), keep, &mut self.subscriptions);
        record.finish(last_failure, coverage, !has_failed && next == Next::Nothing && role.is_none(), now);
        if is_last_run {
            record.unsubscribe(key, &mut self.subscriptions);
            (record.failure, record.log, record.stale_runs) = (None, None, 0);
        }
        self.quota.iter_mut().for_each(|quota| quota.add(&record.topics));
        let changed_meanwhile = record.observe_end(self.backoff, now);
        if let Some(place) = &record.place {
            self.queue.insert(place, key.clone());
        }

        let seconds = (now - began).as_secs_f32();
        let run = RunRecord { ended: self.history.moment(now), seconds, result: how, digest, woken_by };
        self.history.finish(key, run, changed_meanwhile.is_some());
        let canary = self.canary.as_mut().zip(role);
        let for_canary =
            canary.and_then(|(canary, role)| canary.finish(key, role, how, failure.as_deref(), content, now));
        if for_canary == Some(Duration::ZERO) {
            self.history.woke(key, WakeReason::Canary);
        }
        if let Some(delay) = changed_meanwhile.into_iter().chain(for_canary).min() {
            self.schedule(key, Priority::High, delay, now);
        }
        if let Next::Requeue(delay) | Next::Retry(delay) = next {
            self.schedule(key, priority, delay, now);
        }
        if is_unlisted || is_object_gone {
            self.mark_unlisted(key);
        }
        if is_last_run {
            self.sharding.forget_enqueues(key);
        }
        self.evict_if_foreign(key);
        self.drop_if_empty(key);
        Finished { next, failure, worked: now - taken, was_for_canary: role.is_some() }
    }

    /// The fields that a run which ends may be subscribed to. What it does not have counts whole.
    fn take_narrowed(&mut self, key: &Key, has_failed: bool) -> Narrowed<S> {
        let mut room = self.quota.as_ref().map_or(usize::MAX, Quota::room);
        let run = self.running(key).run.as_mut().expect("the key runs");
        let mut narrowed = std::mem::take(&mut run.narrowed);
        let saw_all_it_needs = !has_failed && run.coverage != Coverage::Incremental;
        narrowed.retain(|topic, fields| {
            let is_kept = saw_all_it_needs && run.topics.get(topic) == Some(&Seen::Pending) && fields.bytes() <= room;
            room -= if is_kept { fields.bytes() } else { 0 };
            is_kept
        });
        narrowed
    }

    /// For a key whose object is gone, and that will not run for it. If it runs now, the end of that run decides.
    pub fn forget(&mut self, key: &Key) {
        self.sharding.forget_enqueues(key);
        let Some((key, record)) = self.records.get_key_value(key).filter(|(_, it)| it.run.is_none()) else { return };
        let key = key.clone();
        self.quota.iter_mut().for_each(|quota| quota.remove(&record.topics, []));
        self.records.entry(key.clone()).and_modify(|record| {
            record.unsubscribe(&key, &mut self.subscriptions);
            record.forget();
        });
        self.drop_if_empty(&key);
    }

    /// For a key whose name now stands for another object, or for none.
    pub fn reset_backoff(&mut self, key: &Key) {
        if let Some(record) = self.records.get_mut(key) {
            record.retries = 0;
        }
    }

    /// Drops the expectations that are too old to be met, and gives memory back.
    pub fn sweep(&mut self, now: Instant) {
        self.records.retain(|_, record| {
            record.expire(now);
            !record.is_empty()
        });
        self.records.shrink_to_fit();
        self.fan_outs.sweep(now);
    }

    /// A guest can make up any number of keys, and each costs the host memory.
    pub fn check_room_for(&self, key: &Key) -> Result<(), Full> {
        match self.records.len() + self.sharding.keys_held() {
            _ if self.records.contains_key(key) || self.sharding.is_passing_on(key) => Ok(()),
            MAX_KEYS_HELD.. => Err(Full::AtLimit),
            held if self.quota.as_ref().is_some_and(|quota| held >= quota.max_keys()) => Err(Full::OverQuota),
            _ => Ok(()),
        }
    }

    pub fn subscriptions(&self) -> &Subscriptions<S> {
        &self.subscriptions
    }

    /// How many kinds the summary names as fan-outs.
    pub fn fan_outs(&self) -> usize {
        self.fan_outs.count()
    }

    /// Those that a swap runs again: every key that runs, has failed or has subscriptions.
    pub fn known_keys(&self) -> Vec<Arc<Key>> {
        self.records.iter().filter(|(_, record)| record.is_known()).map(|(key, _)| key.clone()).collect()
    }

    pub fn state_of(&self, key: &Key, now: Instant) -> KeyState<S> {
        let absent = Record::default();
        let record = self.records.get(key).unwrap_or(&absent);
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

    pub fn summary(&self, now: Instant) -> Summary {
        let mut summary = Summary { depth: self.queue.due_count(now), adds: self.adds, ..Summary::default() };
        let mut latest = None;
        for (key, record) in &self.records {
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
        summary.fan_outs = self.fan_outs.reported();
        Summary { last_failure: latest.map(|(_, key, failure)| format!("{key}: {failure}")), ..summary }
    }

    /// From now on, runs are those of a new version.
    pub fn start_version(&mut self, now: Instant) {
        self.tenure = Tenure::new(now);
        self.void_logs();
    }

    /// Whether any run of this version has.
    pub fn has_succeeded(&self) -> bool {
        self.tenure.has_succeeded
    }

    /// The keys that have been failing for `grace`, if any have.
    pub fn degradation(&self, grace: Duration, now: Instant) -> Option<Degradation> {
        let failures = self.records.values().filter_map(|record| record.failure.as_deref());
        self.tenure.degradation(failures, grace, now)
    }

    /// How many keys fail, and the `limit` that have done so the longest.
    pub fn failures(&self, limit: usize, now: Instant) -> Failures {
        let failures = self.records.iter().filter_map(|(key, record)| Some((&**key, record.failure.as_deref()?)));
        health::oldest(failures.collect(), limit, now)
    }

    /// The keys whose failure has this text.
    pub fn failing_with(&self, text: &str) -> impl Iterator<Item = &Key> {
        let has_text = move |record: &Record<S>| record.failure.as_ref().is_some_and(|it| it.message.contains(text));
        self.records.iter().filter(move |(_, record)| has_text(record)).map(|(key, _)| &**key)
    }

    pub fn share(&self) -> Share {
        self.sharding.share()
    }

    /// Drops the keys that are not in it. One that has begun runs to its end.
    pub fn set_share(&mut self, share: Share, now: Instant) {
        let returned = self.sharding.set_share(share);
        for key in Vec::from_iter(self.records.keys().cloned()) {
            self.evict_if_foreign(&key);
        }
        for (key, due) in returned {
            self.receive(&key, due.saturating_duration_since(now), now);
        }
    }

    /// For `enqueue` in the reconcile of `by`. Tells whether the key is to go to another replica.
    pub fn enqueue(&mut self, key: &Key, by: &Arc<Key>, delay: Duration, now: Instant) -> bool {
        let (share, why) = (self.share(), WakeReason::Enqueued(by.clone()));
        // Whoever takes this key over runs it anyway.
        if *key == **by {
            self.add(key, Priority::High, delay, why, now);
            return false;
        }
        self.sharding.note_enqueue(key, by);
        match share.has(key) {
            true => self.add_enqueued(key, delay, why, now),
            false => self.sharding.pass_on(Arc::new(key.clone()), due_after(delay, now)),
        }
        !share.has(key)
    }

    /// For a key that another replica has passed on. Tells whether it is in the share.
    pub fn receive(&mut self, key: &Key, delay: Duration, now: Instant) -> bool {
        self.add_enqueued(key, delay, WakeReason::Relayed, now);
        self.share().has(key)
    }

    fn add_enqueued(&mut self, key: &Key, delay: Duration, why: WakeReason, now: Instant) {
        self.add(key, Priority::High, delay, why, now);
        self.mark_unlisted(key);
    }

    /// The run that the key is owed will follow its shard.
    pub(super) fn mark_unlisted(&mut self, key: &Key) {
        match self.records.get_mut(key) {
            Some(Record { place: Some(place), .. }) => place.is_unlisted = true,
            Some(Record { run: Some(run), .. }) => run.is_unlisted = true,
            _ => {}
        }
    }

    /// Queues the keys that have enqueued others into these shards, whose new holders do not know of those.
    pub fn rerun_enqueuers(&mut self, moved: ShardSet, now: Instant) {
        for key in self.sharding.enqueuers_into(moved) {
            self.add(&key, Priority::Low, Duration::ZERO, WakeReason::ShardMoved, now);
        }
    }

    /// Whether another replica may run the keys outside the share. It cannot wait for its cache to show writes that it
    /// does not know of, so they must be as old as the longest such `wait`.
    pub fn is_drained(&self, wait: Duration, now: Instant) -> bool {
        let mut begun = self.records.iter().filter(|(_, it)| it.run.as_ref().is_some_and(|run| run.began.is_some()));
        self.sharding.last_foreign_write().is_none_or(|time| time + wait <= now)
            && begun.all(|(key, _)| self.share().has(key))
    }

    /// Call it before `begin`. Tells whether the key has left the share since it was taken, and is now dropped.
    pub fn abandon_if_foreign(&mut self, key: &Arc<Key>) -> bool {
        let is_foreign = !self.share().has(key);
        if is_foreign {
            self.running(key).run = None;
            self.evict_if_foreign(key);
        }
        is_foreign
    }

    fn evict_if_foreign(&mut self, key: &Arc<Key>) {
        if self.share().has(key) {
            return;
        }
        self.sharding.forget_enqueues(key);
        let Some(record) = self.records.get_mut(key) else { return };
        if let Some(place) = record.place.take() {
            self.queue.remove(&place);
            if place.is_unlisted {
                self.sharding.pass_on(key.clone(), place.due());
            }
        }
        match &mut record.run {
            Some(run) if run.began.is_none() && run.is_unlisted => {
                run.is_unlisted = false;
                self.sharding.pass_on(key.clone(), run.taken);
            }
            Some(_) => {}
            None => self.forget(key),
        }
    }

    pub(super) fn running(&mut self, key: &Key) -> &mut Record<S> {
        self.records.get_mut(key).expect("a running key has a record")
    }

    fn drop_if_empty(&mut self, key: &Key) {
        if self.records.get(key).is_some_and(Record::is_empty) {
            self.records.remove(key);
        }
    }
}
