//! How a change of an object reaches the records of the keys that it concerns.

use std::{collections::HashSet, hash::Hash, sync::Arc, time::Instant};

use pintle_core::{Event, Key, Object};

use super::{
    Changes, Concern, Concerned, EventKind, Fingerprint, Narrowed, Priority, Topic, WakeReason,
    subscriptions::{Change, Seen},
    table::KeyTable,
    trigger::{Held, Path, Trigger},
};

/// Of the updates that wait for the end of one run. The next one wakes the key, whatever it changed.
pub(super) const MAX_HELD_BYTES: usize = 4 << 20;

impl<S: Clone + Eq + Hash, V: Clone> KeyTable<S, V> {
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
            self.mark_unlisted(&trigger.object);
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
        let mut concerned = self.subscriptions.concerned_by(&source, change, true);
        concerned.retain(|key, _| self.records.get(key).is_some_and(|record| record.has_run_since(since)));
        let trigger = Trigger { source, object: Arc::new(object), event: step, changes };
        for (key, concern) in concerned {
            self.add_concerned(&key, &trigger, concern, Path::Merged, now);
        }
    }

    /// For an event that a predicate hid from the object's readers. Those that it concerned are now out of date,
    /// so the next event that passes must wake them, whichever field that changes.
    pub fn note_hidden(&mut self, source: &S, event: &Event) {
        for (key, topic) in self.subscriptions.narrow_readers(source, Change::of(event)) {
            let Some(record) = self.records.get_mut(&key) else { continue };
            let freed = record.widen(&key, &topic, &mut self.subscriptions);
            self.quota.iter_mut().for_each(|quota| quota.release(freed));
        }
    }

    /// Decides on the updates that came while a key ran, now that it is known what the run looked at.
    pub(super) fn release_held(&mut self, key: &Key, narrowed: &Narrowed<S>, now: Instant) {
        let held = self.running(key).run.as_mut().map(|run| std::mem::take(&mut run.held)).unwrap_or_default();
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
        let at_rest = record.filter(|record| record.run.is_none());
        let Some(delay) = at_rest.map_or(Some(pause), |record| record.observe(changes, self.backoff, now)) else {
            return false;
        };
        self.history.woke(key, why);
        self.schedule(key, Priority::Low, delay.max(pause), now);
        true
    }
}
