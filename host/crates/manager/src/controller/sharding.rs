//! A controller's side of sharding: what it tells each round, and what it does with its share.

use std::time::{Duration, Instant};

use pintle_core::{
    Digest, Key,
    status::{ReplicaStatus, ShardsStatus, reason},
};
use pintle_kube::WriteGate;
use pintle_runtime::shards::{Local, Message, ShardLoad, ShardOffer, ShardSet, Share};
use serde_json::json;
use smol_str::SmolStr;

use super::Controller;
use crate::plugin::{ShardView, Version};

/// Of fights, and of fan-outs. A report must stay small.
const MAX_REPORTED: usize = 3;

impl Controller {
    pub(crate) fn wants_shards(&self) -> bool {
        self.plugin.running().is_some_and(|version| self.shards_for(&version) > 1)
    }

    fn shards_for(&self, version: &Version) -> u32 {
        if self.plugin.may_be_sharded(version) { version.spec.shards } else { 1 }
    }

    /// Brings the next round forward, if this controller has a part in it.
    pub(super) fn announce_shards(&self) {
        if self.wants_shards() || !self.plugin.ownership.share().is_whole() {
            self.plugin.services.shards_changed.notify_one();
        }
    }

    pub(crate) fn local(&self) -> Local {
        let (plugin, now) = (&self.plugin, Instant::now());
        let (running, timers) = (plugin.running(), plugin.services.timers);
        // A canary compares two versions on the same keys, and needs them in one place.
        let has_canary = plugin.ownership.canary.lock().strong_count() > 0;
        let wanted = running.as_ref().map(|version| if has_canary { 1 } else { self.shards_for(version) });
        let offer = running.and_then(|version| self.offer(&version));
        let (_, mut load) = self.load();
        load.fights.truncate(MAX_REPORTED);
        load.fan_outs.truncate(MAX_REPORTED);
        Local { wanted, offer, is_drained: self.queue.read().is_drained(timers.own_writes_wait, now), load }
    }

    /// A suspended controller keeps its shards, or a replica whose manifest lags would run them.
    fn offer(&self, version: &Version) -> Option<ShardOffer> {
        let plugin = &self.plugin;
        let can_work = !plugin.is_held() && !plugin.draining.is_cancelled() && version.watches.blocker().is_none();
        (self.shards_for(version) > 1 && can_work).then(|| {
            let identity = json!([version.digest(), version.predicate_digests, version.spec]).to_string();
            let is_stalled = self.rollout.lock().problem.as_ref().is_some_and(|it| !reason::is_progress(it.reason));
            ShardOffer { version: Digest::of(identity.as_bytes()).hex()[..8].into(), is_stalled }
        })
    }

    pub(crate) fn set_share(&self, share: Share, gate: &WriteGate) {
        let plugin = &self.plugin;
        let earlier = plugin.ownership.share();
        if share == earlier {
            return;
        }
        self.queue.update(|keys, now| {
            keys.set_share(share, now);
            plugin.ownership.set(share, gate);
        });
        plugin.owners.lock().restart_grace_periods_unless(|owner| earlier.has(owner) && share.has(owner));
        plugin.owners.lock().hand_over(|owner| earlier.has(owner) && !share.has(owner));
        plugin.watches_dirty.send_replace(());
        plugin.changed.send_replace(());
        match share.count {
            0 => {}
            1 => tracing::info!(controller = self.name(), "no longer sharded"),
            count => tracing::info!(controller = self.name(), "holds the shards {} of {count}", share.shards),
        }
    }

    pub(crate) fn set_view(&self, view: ShardView) {
        // These counts change all the time, and are in no stored status.
        let lasting = |view: &ShardView| {
            let sum = ShardLoad::sum(view.others.iter().map(|(_, it)| &it.load));
            (ShardLoad { queued: 0, active: 0, failing: 0, ..sum }, view.problem.clone())
        };
        if lasting(&view) != lasting(&std::mem::replace(&mut self.plugin.ownership.view.lock(), view.clone())) {
            self.plugin.changed.send_replace(());
        }
    }

    /// The next key for another replica, with its delay, or with the UID of an owner that orphaned its children.
    pub(crate) fn next_message(&self) -> Option<(Key, Duration, Option<SmolStr>)> {
        let orphaning = self.plugin.owners.lock().next_to_tell().map(|(owner, uid)| (owner, Duration::ZERO, Some(uid)));
        orphaning.or_else(|| {
            self.queue.update(|keys, now| keys.sharding.next_to_pass_on(now)).map(|(key, delay)| (key, delay, None))
        })
    }

    /// Takes another replica's message, if this host runs its key and has room. An `heir` is about to run every key.
    pub(crate) fn receive(&self, Message { key, delay_ms, orphaning, .. }: &Message, is_heir: bool) -> bool {
        let (plugin, delay) = (&self.plugin, Duration::from_millis(*delay_ms));
        let runs_it = plugin.is_ours_to_run() && plugin.ownership.share().has(key);
        if !runs_it && !is_heir {
            return false;
        }
        if let Some(uid) = orphaning {
            plugin.owners.lock().hear_of_orphaning(key, uid, Instant::now());
            return true;
        }
        self.queue.update(|keys, now| {
            let has_room = keys.check_room_for(key).is_ok();
            if has_room && !keys.receive(key, delay, now) {
                keys.sharding.park(key, delay, now);
            }
            // No key runs, and so makes room, until the heir has taken every message.
            has_room || is_heir
        })
    }

    /// Adds the other replicas' loads to this host's.
    pub(super) fn with_other_replicas(&self, own: ShardLoad) -> (ShardLoad, Option<ShardsStatus>) {
        let Share { count, shards } = self.plugin.ownership.share();
        if count == 1 {
            return (own, None);
        }
        let view = self.plugin.ownership.view.lock().clone();
        let others = view.others.iter().map(|(name, entry)| {
            (name.to_string(), if entry.count == count { entry.claims } else { ShardSet::EMPTY }, &entry.load)
        });
        let all = Vec::from_iter([(pintle_kube::lease::own_hostname(), shards, &own)].into_iter().chain(others));

        let sum = ShardLoad::sum(all.iter().map(|(_, _, load)| *load));
        let replicas = all.into_iter().map(|(name, shards, &ShardLoad { queued, active, failing, .. })| {
            ReplicaStatus { name, shards: shards.iter().collect(), queued, active, failing }
        });
        (sum, Some(ShardsStatus { count, replicas: replicas.collect() }))
    }
}
