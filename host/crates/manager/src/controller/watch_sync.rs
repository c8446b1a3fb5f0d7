//! The task that keeps the watches of the running version and of any canary in step with their clusters.
//! It also starts resyncs, and frees what is no longer needed.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::select_all;
use pintle_core::status::reason;
use pintle_runtime::{
    events::Replay,
    keys::{Priority, WakeReason},
    shards::Share,
};
use tokio::time::sleep_until;

use super::{inbox::Inbox, strays};
use crate::plugin::{Source, Version};

/// A sync may have taken long only because the process was paused.
const LONGEST_REST: Duration = Duration::from_millis(250);

/// For a sync that `began` then and has just ended. Each informer's news calls for a sync of all watches, so with no
/// rest in which news can gather, a thousand watches would take a thousand syncs.
pub(super) fn rest_after(began: Instant) -> impl Future<Output = ()> {
    let end = Instant::now() + LONGEST_REST.min(4 * began.elapsed());
    async move {
        if Instant::now() < end {
            sleep_until(end.into()).await;
        }
    }
}

pub(super) async fn run(inbox: Arc<Inbox>) {
    let plugin = &inbox.plugin;
    let instance_idle = plugin.services.timers.instance_idle;
    let sweep_period = instance_idle / 2;
    let (mut last_resync, mut last_sweep) = (Instant::now(), Instant::now());
    loop {
        plugin.until(|| plugin.running()).await;
        // Before the versions are read, so that no swap or canary can slip in between.
        let mut dirty = plugin.watches_dirty.subscribe();
        let versions: Vec<_> = plugin.running().into_iter().chain(inbox.queue.canary()).collect();
        let outside_change = select_all(versions.iter().map(|version| Box::pin(version.outside_change())));
        let began = Instant::now();
        let mut gained = inbox.queue.update(|keys, _| keys.sharding.take_gained());
        for (version, replay) in versions.iter().zip([Replay::InitialList, Replay::Canary]) {
            sync_watches(&inbox, version, replay, gained.take());
            wake_readers_of_discovery(&inbox, version);
        }
        let rest = rest_after(began);

        let resync_period = versions.iter().filter_map(|version| version.description().resync_seconds).min();
        let resync_period = resync_period.map(|seconds| Duration::from_secs(seconds.get().into()));
        if resync_period.is_none_or(|period| last_resync.elapsed() >= period) {
            last_resync = Instant::now();
            for version in versions.iter().filter(|version| version.description().resync_seconds.is_some()) {
                version.watches.sources().into_iter().for_each(|source| inbox.replay(source, Replay::Resync));
            }
        }
        if last_sweep.elapsed() >= sweep_period {
            last_sweep = Instant::now();
            versions.iter().flat_map(|version| version.guests()).for_each(|guest| guest.trim(instance_idle));
            let fan_outs = inbox.queue.read().fan_outs();
            inbox.queue.update(|keys, now| keys.sweep(now));
            if inbox.queue.read().fan_outs() < fan_outs {
                plugin.changed.send_replace(());
            }
            plugin.sources.sweep();
            inbox.deletes.lock().sweep(last_sweep);
            plugin.owners.lock().sweep(last_sweep);
            plugin.conflicts.lock().sweep(last_sweep);
        }

        let next =
            resync_period.iter().map(|period| last_resync + *period).fold(last_sweep + sweep_period, Instant::min);
        drop(versions);
        tokio::select! {
            _ = dirty.changed() => {}
            _ = outside_change => {}
            () = sleep_until(next.into()) => {}
        }
        rest.await;
    }
}

/// A source that the version has not been shown yet is replayed as `first_sight`, and any other for `gained` shards.
fn sync_watches(inbox: &Inbox, version: &Version, first_sight: Replay, gained: Option<Share>) {
    if version.has_regained_a_right() {
        version.watches.forget_replays();
        inbox.resync_all();
    }
    let was_blocked = version.watches.blocker();
    if inbox.plugin.sync_watches(version) {
        inbox.plugin.changed.send_replace(());
        match version.watches.blocker() {
            same if same == was_blocked => {}
            Some(blocker) if reason::is_progress(blocker.reason) => {}
            Some(blocker) => tracing::warn!(reason = blocker.reason, "parked: {blocker}"),
            None => tracing::info!("resumed"),
        }
    }
    let Some(epoch) = inbox.epoch() else { return };
    let show = |source: Arc<Source>, replay| {
        strays::search(&inbox.plugin, &inbox.queue, version, &source);
        inbox.replay(source, replay);
    };
    let unseen = version.watches.take_unreplayed(epoch);
    if let Some(gained) = gained {
        let seen = version.watches.sources().into_iter().filter(|source| !unseen.contains(source));
        seen.for_each(|source| show(source, Replay::Shards(gained)));
        inbox.replay_deletes(gained);
        if let Some(key) = version.description().start_key().filter(|key| gained.has(key)) {
            inbox.queue.add(&key, Priority::High, WakeReason::Swap);
        }
    }
    unseen.into_iter().for_each(|source| show(source, first_sight));
}

fn wake_readers_of_discovery(inbox: &Inbox, version: &Version) {
    for (name, named) in &version.clusters {
        let catalog = named.cluster.current_catalog();
        let earlier = std::mem::replace(&mut *named.announced.lock(), catalog.clone());
        if !Arc::ptr_eq(&catalog, &earlier) {
            let groups = catalog.groups_changed_since(&earlier);
            let changed = |group: Option<&_>| group.map_or(!groups.is_empty(), |group| groups.contains(group));
            inbox.queue.wake_readers(|subscriptions| subscriptions.readers_of_discovery(name, changed));
        }
    }
}
