//! What a key table knows of the other replicas' keys. The table itself holds only those of this replica's share.
//!
//! A shard's next holder finds most keys in its own caches. It cannot find those that only `enqueue` names, or whose
//! object is gone. So such a key is passed on while it is owed a run, and whenever its shard moves, the keys that
//! enqueued it run again.

use std::{
    collections::{HashMap, VecDeque},
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use pintle_core::Key;

use super::queue::due_after;
use crate::shards::{ShardSet, Share};

pub struct Sharding {
    share: Share,
    /// The part of the share whose keys are still to be found.
    gained: ShardSet,
    /// When each shard of the share last wrote.
    last_writes: HashMap<u32, Instant>,
    /// The same for all keys outside the share.
    last_foreign_write: Option<Instant>,
    /// The shards into which each key's last run enqueued others.
    enqueuers: HashMap<Arc<Key>, ShardSet>,
    /// Keys for other replicas, and when each is due.
    outbox: HashMap<Arc<Key>, Instant>,
    outbox_order: VecDeque<Arc<Key>>,
    /// Those that the leader has taken while all keys are on their way back to it.
    parked: HashMap<Key, Instant>,
}

impl Default for Sharding {
    fn default() -> Self {
        let (gained, last_writes, last_foreign_write, enqueuers, outbox, outbox_order, parked) = Default::default();
        Self { share: Share::WHOLE, gained, last_writes, last_foreign_write, enqueuers, outbox, outbox_order, parked }
    }
}

impl Sharding {
    pub(super) fn share(&self) -> Share {
        self.share
    }

    /// Gives the keys that were waiting for another replica and are now this one's, with when each is due.
    pub(super) fn set_share(&mut self, share: Share) -> Vec<(Arc<Key>, Instant)> {
        let earlier = mem::replace(&mut self.share, share);
        let kept = share.shards - share.without(earlier).shards;
        self.gained = share.shards - (kept - self.gained);
        let lost_writes = self.last_writes.extract_if(|shard, _| !kept.contains(*shard)).map(|(_, time)| time);
        self.last_foreign_write = lost_writes.max().max(self.last_foreign_write);
        self.enqueuers.retain(|key, _| share.has(key));
        if share.count > 0 {
            mem::take(&mut self.parked).into_iter().for_each(|(key, due)| self.pass_on(key.into(), due));
        }
        self.outbox.extract_if(|key, _| share.has(key)).collect()
    }

    /// The shards that were added since the last call. Their keys have to be found by a replay.
    pub fn take_gained(&mut self) -> Option<Share> {
        let shards = mem::take(&mut self.gained);
        (!shards.is_empty()).then_some(Share { shards, ..self.share })
    }

    pub(super) fn note_enqueue(&mut self, key: &Key, by: &Arc<Key>) {
        if self.share.count > 1 {
            *self.enqueuers.entry(by.clone()).or_default() |= ShardSet::from_iter([self.share.shard_of(key)]);
        }
    }

    pub(super) fn forget_enqueues(&mut self, by: &Key) {
        self.enqueuers.remove(by);
    }

    pub(super) fn enqueuers_into(&self, shards: ShardSet) -> Vec<Arc<Key>> {
        self.enqueuers.iter().filter(|(_, into)| !(**into & shards).is_empty()).map(|(key, _)| key.clone()).collect()
    }

    pub(super) fn pass_on(&mut self, key: Arc<Key>, due: Instant) {
        let earliest = self.outbox.entry(key).or_insert_with_key(|key| {
            self.outbox_order.push_back(key.clone());
            due
        });
        *earliest = due.min(*earliest);
    }

    /// The oldest key for another replica, with what is left of its delay.
    pub fn next_to_pass_on(&mut self, now: Instant) -> Option<(Key, Duration)> {
        let Self { outbox, outbox_order, .. } = self;
        let (key, due) = std::iter::from_fn(|| outbox_order.pop_front()).find_map(|key| outbox.remove_entry(&key))?;
        Some((Key::clone(&key), due.saturating_duration_since(now)))
    }

    pub(super) fn is_passing_on(&self, key: &Key) -> bool {
        self.outbox.contains_key(key)
    }

    /// Takes another replica's key, for a leader that has no share yet and is about to have them all.
    pub fn park(&mut self, key: &Key, delay: Duration, now: Instant) {
        let due = due_after(delay, now);
        let earliest = self.parked.entry(key.clone()).or_insert(due);
        *earliest = due.min(*earliest);
    }

    pub(super) fn keys_held(&self) -> usize {
        self.outbox.len() + self.parked.len()
    }

    /// For a write of a running key that has ended, however it did.
    pub fn note_write(&mut self, key: &Key, now: Instant) {
        match self.share.has(key) {
            true => _ = self.last_writes.insert(self.share.shard_of(key), now),
            false => self.last_foreign_write = Some(now),
        }
    }

    pub(super) fn last_foreign_write(&self) -> Option<Instant> {
        self.last_foreign_write
    }
}
