//! Each step of a key's life, as it touches the records, the history, a canary and the other replicas.

use std::{
    collections::HashSet,
    hash::Hash,
    sync::Arc,
    time::{Duration, Instant},
};

use pintle_core::{Backoff, Event, Key, Object, reason, request::Outcome, status::Degradation};

use super::{
    canary::{Canary, Role},
    expectations::{Changes, Fingerprint},
    fan_out::FanOuts,
    health::Tenure,
    history::{EventKind, History, RunRecord, RunResult, WakeReason},
    messages::{Begun, Ended, Finished, Full, Summary, Taken},
    queue::{Priority, due_after},
    record::{Next, Record, Run},
    records::{Records, RunEnd},
    sharding::Sharding,
    subscriptions::{Change, Concern, Concerned, Narrowed, Seen, Topic},
    trigger::{Held, Path, Trigger},
};
use crate::shards::{ShardSet, Share};

/// With this many records, guests can add no more keys. Watched objects still get theirs.
pub const MAX_KEYS_HELD: usize = 500_000;
/// Of the updates that wait for the end of one run. The next one wakes the key, whatever it changed.
pub(super) const MAX_HELD_BYTES: usize = 4 << 20;
/// Between two runs of a key whose cached reads the server keeps contradicting.
const LONGEST_STALE_DELAY: Duration = Duration::from_secs(10);

/// `S` is a source of events, and `V` a version of the plugin.
pub struct KeyTable<S, V> {
    pub records: Records<S>,
    /// Only for `explain`. It is bounded, and also covers objects that are no keys.
    pub history: History,
    pub canary: Option<Canary<V>>,
    pub sharding: Sharding,
    fan_outs: FanOuts,
    tenure: Tenure,
}

impl<S: Clone + Eq + Hash, V: Clone> KeyTable<S, V> {
    /// `quota` is the bytes that its keys may take, and its subscriptions as many again.
    pub fn new(backoff: Backoff, quota: Option<usize>, now: Instant) -> Self {
        Self {
            records: Records::new(backoff, quota),
            history: History::new(now),
            canary: None,
            sharding: Sharding::default(),
            fan_outs: FanOuts::default(),
            tenure: Tenure::new(now),
        }
    }

    /// Queues a key, unless it is another replica's. If it is queued already, the earlier time and the higher priority win.
    pub fn add(&mut self, key: &Key, priority: Priority, delay: Duration, why: WakeReason, now: Instant) {
        if self.share().has(key) {
            self.records.void_log(key);
            self.history.woke(key, why);
            self.records.schedule(key, priority, delay, now);
        }
    }

    /// Queues a key because an object changed, unless the key's own writes explain the change.
    /// False if the change is certain to cause no run.
    pub fn add_for_change(&mut self, key: &Key, changes: &Changes, why: WakeReason, now: Instant) -> bool {
        if !self.share().has(key) {
            return false;
        }
        self.records.void_log(key);
        self.observe_change(key, changes, why, now)
    }

    /// Queues the keys that the event handler found. `readers` has those of them that no route gave.
    /// `may_run` is told of each key that the change may cause to run.
    pub fn add_for_event(
        &mut self,
        trigger: &Trigger<S>,
        mut keys: HashSet<Key>,
        mut readers: Concerned,
        now: Instant,
        mut may_run: impl FnMut(&Key),
    ) {
        keys.retain(|key| self.share().has(key));
        let undecided = readers.values().filter(|concern| matches!(concern, Concern::Undecided(_))).count();
        let count_due = |by| {
            let places = keys.iter().filter_map(|key| self.records.get(key)?.place.as_ref());
            places.filter(|place| place.due() <= by).count()
        };
        let pause = self.fan_outs.pace(&trigger.object, keys.len().saturating_sub(undecided), count_due, now);
        for key in keys {
            let path = pause.filter(|_| key != *trigger.object).map_or(Path::Handler, Path::Coalesced);
            if self.add_concerned(&key, trigger, readers.remove(&key).unwrap_or(Concern::Object), path, now) {
                may_run(&key);
            }
        }
        if matches!(trigger.event, Event::Delete { .. }) {
            self.records.mark_unlisted(&trigger.object);
        }
    }

    /// For an event that was merged with earlier ones, the first of which came at `since`. The merged event will not
    /// show the version `superseded`, but a key that has run since may have read it.
    pub fn add_for_merge(
        &mut self,
        source: S,
        object: Key,
        (superseded, since): (Arc<Object>, Instant),
        event: &Event,
        now: Instant,
    ) {
        let changes = Changes::of(Fingerprint::of_version(&superseded));
        let step = Event::Update { old: superseded, new: event.object().clone() };
        // Anything but an update means that the object was absent in between.
        let change =
            if matches!(event, Event::Update { .. }) { Change::of(&step) } else { Change::involving(step.versions()) };
        let mut concerned = self.records.subscriptions().concerned_by(&source, change, true);
        concerned.retain(|key, _| self.records.get(key).is_some_and(|record| record.has_run_since(since)));
        let trigger = Trigger { source, object: Arc::new(object), event: step, changes };
        for (key, concern) in concerned {
            self.add_concerned(&key, &trigger, concern, Path::Merged, now);
        }
    }

    /// False if the change is certain to cause no run.
    fn add_concerned(&mut self, key: &Key, trigger: &Trigger<S>, concern: Concern, path: Path, now: Instant) -> bool {
        if !self.share().has(key) {
            return false;
        }
        let Trigger { object, event, changes, .. } = trigger;
        let (mut record, is_own) = (self.records.get_mut(key), **object == *key);
        let other = (!is_own).then(|| object.clone());
        let why = match concern {
            Concern::Undecided(reads) if !matches!(path, Path::Coalesced(_)) => {
                let bytes: usize = event.versions().map(|version| version.stored_bytes()).sum();
                let run = record.as_mut().and_then(|record| record.run.as_mut());
                if let Some(run) = run.filter(|run| run.began.is_some() && run.held_bytes + bytes <= MAX_HELD_BYTES) {
                    run.held.push(Held { trigger: trigger.clone(), path, reads });
                    run.held_bytes += bytes;
                    return true;
                }
                WakeReason::Event(EventKind::of(event), other)
            }
            Concern::Field(pointer) => WakeReason::Field(Arc::new((other, pointer))),
            Concern::Object | Concern::Undecided(_) => WakeReason::Event(EventKind::of(event), other),
        };
        match record.as_mut().and_then(|record| record.log.as_mut()) {
            Some(log) if is_own || path == Path::Merged => log.void(),
            Some(log) => log.note(&object.cluster, event, changes),
            None => {}
        }
        let Path::Coalesced(pause) = path else { return self.observe_change(key, changes, why, now) };
        // The end of a run would queue its key at once and ahead of the round, again and again.
        let is_running = record.is_some_and(|record| record.run.is_some());
        let Some(delay) = (if is_running { Some(pause) } else { self.records.observe(key, changes, now) }) else {
            return false;
        };
        self.history.woke(key, why);
        self.records.schedule(key, Priority::Low, delay.max(pause), now);
        true
    }

    fn observe_change(&mut self, key: &Key, changes: &Changes, why: WakeReason, now: Instant) -> bool {
        let delay = self.records.observe(key, changes, now);
        match delay {
            // Its run has yet to read anything.
            Some(_) if self.records.get(key).is_some_and(Record::is_about_to_begin) => self.history.woke(key, why),
            Some(delay) => {
                self.history.woke(key, why);
                self.records.schedule(key, Priority::High, delay, now);
            }
            None => self.history.may_wake(key, why),
        }
        delay.is_some() || self.records.get(key).is_some_and(|record| record.run.is_some())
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
        self.records.mark_unlisted(key);
    }

    /// A guest can make up any number of keys, and each costs the host memory.
    pub fn check_room_for(&self, key: &Key) -> Result<(), Full> {
        match self.records.iter().len() + self.sharding.keys_held() {
            _ if self.records.get(key).is_some() || self.sharding.is_passing_on(key) => Ok(()),
            MAX_KEYS_HELD.. => Err(Full::AtLimit),
            held if self.records.quota().is_some_and(|quota| held >= quota.max_keys()) => Err(Full::OverQuota),
            _ => Ok(()),
        }
    }

    pub fn take(&mut self, now: Instant) -> Option<Taken<S>> {
        self.records.take(now)
    }

    /// Starts the run of a key that was taken.
    pub fn begin(&mut self, key: &Key, now: Instant) -> Begun<V> {
        let role = self.canary.as_mut().and_then(|canary| canary.begin(key, now));
        let woken_by = self.history.begin(key);
        let stale_runs = self.records.running(key).begin(role, woken_by, now);
        // An incremental run will not enqueue again what the last one did.
        if self.records.running(key).run.as_ref().is_some_and(|run| run.changes.is_none()) {
            self.sharding.forget_enqueues(key);
        }
        let canary = self.canary.as_ref().filter(|_| role == Some(Role::Subject));
        Begun {
            canary: canary.map(|canary| canary.version.clone()),
            is_control: role == Some(Role::Control),
            stale_runs,
        }
    }

    /// Queues a running key whose reads could not be confirmed. With `stale_runs` they proved stale,
    /// as those of that many runs before did. Without, a cache could not answer.
    pub fn retry_unconfirmed(&mut self, key: &Key, stale_runs: Option<u32>, now: Instant) {
        let backoff = stale_runs.map_or(Duration::MAX, |earlier| self.records.note_stale_run(key, earlier));
        self.add(key, Priority::High, backoff.min(LONGEST_STALE_DELAY), WakeReason::Read, now);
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
        let narrowed = self.records.take_narrowed(key, has_failed);
        self.release_held(key, &narrowed, now);
        let RunEnd { run, next, failure, is_last, changed_meanwhile } =
            self.records.end_run(key, result, narrowed, is_object_gone || is_kind_gone, now);
        let Run { priority, is_unlisted, taken, began, role, woken_by, .. } = run;
        let began = began.unwrap_or(taken);
        if failure.is_none() && !is_object_gone && role != Some(Role::Subject) {
            self.tenure.note_success(began);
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
            self.records.schedule(key, Priority::High, delay, now);
        }
        if let Next::Requeue(delay) | Next::Retry(delay) = next {
            self.records.schedule(key, priority, delay, now);
        }
        if is_unlisted || is_object_gone {
            self.records.mark_unlisted(key);
        }
        if is_last {
            self.sharding.forget_enqueues(key);
        }
        self.evict_if_foreign(key);
        self.records.drop_if_empty(key);
        Finished { next, failure, worked: now - taken, was_for_canary: role.is_some() }
    }

    /// Decides on the updates that came while a key ran, now that it is known what the run looked at.
    fn release_held(&mut self, key: &Key, narrowed: &Narrowed<S>, now: Instant) {
        let held = self.records.running(key).run.as_mut().map(|run| std::mem::take(&mut run.held)).unwrap_or_default();
        for Held { trigger, path, reads } in held {
            let mut change = Change::of(&trigger.event);
            let concern = reads.into_iter().find_map(|list| {
                let topic = Topic::of(&trigger.source, trigger.event.object(), list.as_ref());
                change.concern(&Seen::from(narrowed.get(&topic).cloned()), None)
            });
            if let Some(concern) = concern {
                self.add_concerned(key, &trigger, concern, path, now);
            }
        }
    }

    /// For a key whose object is gone, and that will not run for it. If it runs now, the end of that run decides.
    pub fn forget(&mut self, key: &Key) {
        self.sharding.forget_enqueues(key);
        self.records.forget(key);
    }

    /// Drops the expectations that are too old to be met, and gives memory back.
    pub fn sweep(&mut self, now: Instant) {
        self.records.sweep(now);
        self.fan_outs.sweep(now);
    }

    pub fn share(&self) -> Share {
        self.sharding.share()
    }

    /// Drops the keys that are not in it. One that has begun runs to its end.
    pub fn set_share(&mut self, share: Share, now: Instant) {
        let returned = self.sharding.set_share(share);
        for key in Vec::from_iter(self.records.iter().map(|(key, _)| key.clone())) {
            self.evict_if_foreign(&key);
        }
        for (key, due) in returned {
            self.receive(&key, due.saturating_duration_since(now), now);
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
            self.records.running(key).run = None;
            self.evict_if_foreign(key);
        }
        is_foreign
    }

    fn evict_if_foreign(&mut self, key: &Arc<Key>) {
        if self.share().has(key) {
            return;
        }
        self.sharding.forget_enqueues(key);
        if let Some(place) = self.records.unschedule(key).filter(|place| place.is_unlisted) {
            self.sharding.pass_on(key.clone(), place.due());
        }
        let Some(record) = self.records.get_mut(key) else { return };
        match &mut record.run {
            Some(run) if run.began.is_none() && run.is_unlisted => {
                run.is_unlisted = false;
                self.sharding.pass_on(key.clone(), run.taken);
            }
            Some(_) => {}
            None => self.forget(key),
        }
    }

    /// From now on, runs are those of a new version.
    pub fn start_version(&mut self, now: Instant) {
        self.tenure = Tenure::new(now);
        self.records.void_logs();
    }

    /// Whether any run of this version has.
    pub fn has_succeeded(&self) -> bool {
        self.tenure.has_succeeded
    }

    /// The keys that have been failing for `grace`, if any have.
    pub fn degradation(&self, grace: Duration, now: Instant) -> Option<Degradation> {
        let failures = self.records.iter().filter_map(|(_, record)| record.failure.as_deref());
        self.tenure.degradation(failures, grace, now)
    }

    /// How many kinds the summary names as fan-outs.
    pub fn fan_outs(&self) -> usize {
        self.fan_outs.count()
    }

    pub fn summary(&self, now: Instant) -> Summary {
        Summary { fan_outs: self.fan_outs.reported(), ..self.records.summary(now) }
    }
}
