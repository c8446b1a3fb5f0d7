//! The key table of a sharded controller, which holds only the keys of this replica's share.
//!
//! A shard's next holder finds most keys in its own caches. It cannot find those that only `enqueue` names, or whose
//! object is gone. So such a key is passed on while it is owed a run, and whenever its shard moves, the keys that
//! enqueued it run again.

use std::{
    collections::{HashMap, VecDeque},
    hash::Hash,
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use pintle_core::Key;

use super::{KeyTable, LONGEST_DELAY, Priority, WakeReason, record::Record};
use crate::shards::{ShardSet, Share};

pub(super) struct Sharding {
    pub share: Share,
    /// The part of the share whose keys are still to be found.
    gained: ShardSet,
    /// When each shard of the share last wrote.
    last_writes: HashMap<u32, Instant>,
    /// The same for all keys outside the share.
    last_foreign_write: Option<Instant>,
    /// The shards into which each key's last run enqueued others.
    pub enqueuers: HashMap<Arc<Key>, ShardSet>,
    /// Keys for other replicas, and when each is due.
    pub outbox: HashMap<Arc<Key>, Instant>,
    outbox_order: VecDeque<Arc<Key>>,
    /// Those that the leader has taken while all keys are on their way back to it.
    pub parked: HashMap<Key, Instant>,
}

impl Default for Sharding {
    fn default() -> Self {
        let (gained, last_writes, last_foreign_write, enqueuers, outbox, outbox_order, parked) = Default::default();
        Self { share: Share::WHOLE, gained, last_writes, last_foreign_write, enqueuers, outbox, outbox_order, parked }
    }
}

impl Sharding {
    fn pass_on(&mut self, key: Arc<Key>, due: Instant) {
        let earliest = self.outbox.entry(key).or_insert_with_key(|key| {
            self.outbox_order.push_back(key.clone());
            due
        });
        *earliest = due.min(*earliest);
    }
}

impl<S: Clone + Eq + Hash, V: Clone> KeyTable<S, V> {
    pub fn share(&self) -> Share {
        self.sharding.share
    }

    /// Drops the keys that are not in it. One that has begun runs to its end.
    pub fn set_share(&mut self, share: Share, now: Instant) {
        let sharding = &mut self.sharding;
        let earlier = mem::replace(&mut sharding.share, share);
        let kept = share.shards - share.without(earlier).shards;
        sharding.gained = share.shards - (kept - sharding.gained);
        let lost_writes = sharding.last_writes.extract_if(|shard, _| !kept.contains(*shard)).map(|(_, time)| time);
        sharding.last_foreign_write = lost_writes.max().max(sharding.last_foreign_write);

        for key in Vec::from_iter(self.records.keys().chain(self.sharding.enqueuers.keys()).cloned()) {
            self.evict_if_foreign(&key);
        }
        if share.count > 0 {
            mem::take(&mut self.sharding.parked)
                .into_iter()
                .for_each(|(key, due)| self.sharding.pass_on(key.into(), due));
        }
        for (key, due) in Vec::from_iter(self.sharding.outbox.extract_if(|key, _| share.has(key))) {
            self.receive(&key, due.saturating_duration_since(now), now);
        }
    }

    /// The shards that were added since the last call. Their keys have to be found by a replay.
    pub fn take_gained(&mut self) -> Option<Share> {
        let shards = mem::take(&mut self.sharding.gained);
        (!shards.is_empty()).then_some(Share { shards, ..self.share() })
    }

    /// For `enqueue` in the reconcile of `by`. Tells whether the key is to go to another replica.
    pub fn enqueue(&mut self, key: &Key, by: &Arc<Key>, delay: Duration, now: Instant) -> bool {
        let (share, why) = (self.share(), WakeReason::Enqueued(by.clone()));
        // Whoever takes this key over runs it anyway.
        if *key == **by {
            self.add(key, Priority::High, delay, why, now);
            return false;
        }
        if share.count > 1 {
            *self.sharding.enqueuers.entry(by.clone()).or_default() |= ShardSet::from_iter([share.shard_of(key)]);
        }
        match share.has(key) {
            true => self.add_enqueued(key, delay, why, now),
            false => self.sharding.pass_on(Arc::new(key.clone()), now + delay.min(LONGEST_DELAY)),
        }
        !share.has(key)
    }

    /// For a key that another replica has passed on. Tells whether it is in the share.
    pub fn receive(&mut self, key: &Key, delay: Duration, now: Instant) -> bool {
        self.add_enqueued(key, delay, WakeReason::Relayed, now);
        self.share().has(key)
    }

    /// The same for a leader that has no share yet, and is about to have them all.
    pub fn park(&mut self, key: &Key, delay: Duration, now: Instant) {
        let due = now + delay.min(LONGEST_DELAY);
        let earliest = self.sharding.parked.entry(key.clone()).or_insert(due);
        *earliest = due.min(*earliest);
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

    /// The oldest key for another replica, with what is left of its delay.
    pub fn next_to_pass_on(&mut self, now: Instant) -> Option<(Key, Duration)> {
        let Sharding { outbox, outbox_order, .. } = &mut self.sharding;
        let (key, due) = std::iter::from_fn(|| outbox_order.pop_front()).find_map(|key| outbox.remove_entry(&key))?;
        Some((Key::clone(&key), due.saturating_duration_since(now)))
    }

    /// Queues the keys that have enqueued others into these shards, whose new holders do not know of those.
    pub fn rerun_enqueuers(&mut self, moved: ShardSet, now: Instant) {
        let affected = self.sharding.enqueuers.iter().filter(|(_, shards)| !(**shards & moved).is_empty());
        for key in Vec::from_iter(affected.map(|(key, _)| key.clone())) {
            self.add(&key, Priority::Low, Duration::ZERO, WakeReason::ShardMoved, now);
        }
    }

    /// For a write of a running key that has ended, however it did.
    pub fn note_write(&mut self, key: &Key, now: Instant) {
        let share = self.share();
        match share.has(key) {
            true => _ = self.sharding.last_writes.insert(share.shard_of(key), now),
            false => self.sharding.last_foreign_write = Some(now),
        }
    }

    /// Whether another replica may run the keys outside the share. It cannot wait for its cache to show writes that it
    /// does not know of, so they must be as old as the longest such `wait`.
    pub fn is_drained(&self, wait: Duration, now: Instant) -> bool {
        let mut begun = self.records.iter().filter(|(_, it)| it.run.as_ref().is_some_and(|run| run.began.is_some()));
        self.sharding.last_foreign_write.is_none_or(|time| time + wait <= now)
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

    pub(super) fn evict_if_foreign(&mut self, key: &Arc<Key>) {
        if self.share().has(key) {
            return;
        }
        self.sharding.enqueuers.remove(key);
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
}
