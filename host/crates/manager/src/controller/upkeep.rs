//! The task that keeps the running version and any canary in step with its clusters, and tidies up.

use std::{sync::Arc, time::Duration};

use futures::future::select_all;
use pintle_core::status::reason::SYNCING;
use tokio::time::{Instant, sleep_until};

use super::{Controller, Feed, Version, mailbox::Replay, strays};

impl Controller {
    pub(super) async fn keep_up(self: Arc<Self>) {
        let tidy_period = self.services.timers.instance_idle / 2;
        let (mut last_resync, mut last_tidy) = (Instant::now(), Instant::now());
        loop {
            self.until(|| self.running()).await;
            // Before the versions are read, so that no swap or trial can slip in between.
            let mut stirred = self.stirred.subscribe();
            let versions: Vec<_> =
                self.running().into_iter().chain(self.trial().map(|trial| trial.version.clone())).collect();
            let catalog_change = select_all(versions.iter().map(|version| Box::pin(version.catalog_change())));
            for (version, replay) in versions.iter().zip([Replay::InitialList, Replay::Canary]) {
                self.follow_clusters(version, replay);
            }

            let resync_period = versions.iter().filter_map(|version| version.description.resync_seconds).min();
            let resync_period = resync_period.map(|seconds| Duration::from_secs(seconds.get().into()));
            if resync_period.is_none_or(|period| last_resync.elapsed() >= period) {
                last_resync = Instant::now();
                for version in versions.iter().filter(|version| version.description.resync_seconds.is_some()) {
                    self.replay(version.watches.feeds(), Replay::Resync);
                }
            }
            if last_tidy.elapsed() >= tidy_period {
                last_tidy = Instant::now();
                versions.iter().flat_map(|version| version.guests()).for_each(|guest| guest.trim());
                self.feeds.sweep();
                self.ledger.sweep();
                self.owners.sweep();
                self.fights.sweep();
            }

            let next_chore =
                resync_period.iter().map(|period| last_resync + *period).fold(last_tidy + tidy_period, Instant::min);
            drop(versions);
            tokio::select! {
                _ = stirred.changed() => {}
                _ = catalog_change => {}
                () = sleep_until(next_chore) => {}
            }
        }
    }

    /// Completes on the first change after this call that may bear on `version`'s watches.
    pub(super) fn next_stir(&self, version: &Version) -> impl Future<Output = ()> + use<> {
        let (mut stirred, catalog_change) = (self.stirred.subscribe(), version.catalog_change());
        async move {
            tokio::select! {
                _ = stirred.changed() => {}
                () = catalog_change => {}
            }
        }
    }

    fn follow_clusters(&self, version: &Version, first_sight: Replay) {
        let was_blocked = version.watches.blocker();
        if version.watches.refresh(self, version) {
            self.changed.send_replace(());
            match version.watches.blocker() {
                same if same == was_blocked => {}
                Some(blocker) if blocker.reason == SYNCING => {}
                Some(blocker) => tracing::warn!(reason = blocker.reason, "parked: {blocker}"),
                None => tracing::info!("resumed"),
            }
        }
        if let Some(opening) = self.mailbox.opening() {
            let feeds = version.watches.take_unreplayed(opening);
            feeds.iter().for_each(|feed| strays::search(self, version, feed));
            self.replay(feeds, first_sight);
        }

        for (name, named) in &version.clusters {
            let catalog = named.cluster.current_catalog();
            let earlier = std::mem::replace(&mut *named.announced.lock(), catalog.clone());
            if !Arc::ptr_eq(&catalog, &earlier) {
                let groups = catalog.groups_changed_since(&earlier);
                let changed = |group: Option<&_>| group.map_or(!groups.is_empty(), |group| groups.contains(group));
                let readers = self.subscriptions.lock().readers_of_discovery(name, changed);
                readers.iter().for_each(|key| self.wake(key));
            }
        }
    }

    fn replay(&self, feeds: Vec<Arc<Feed>>, replay: Replay) {
        for feed in feeds {
            if let Ok(objects) = feed.informer.snapshot() {
                self.mailbox.replay(feed, objects, replay);
            }
        }
    }
}
