//! Takes events from the mailbox, past the predicates, to the keys that they wake.

use std::{collections::HashSet, sync::Arc};

use super::{
    Controller, Feed, Version,
    ledger::Cause,
    live::Live,
    mailbox::{Mail, Origin},
    routes,
};
use crate::{
    model::{Access, Event, Key, description::Route},
    queue::{Backoff, Priority},
    sandbox::Fault,
};

/// With the default back-off, the last try at a failing `map` comes after about an hour.
const MAX_MAP_ATTEMPTS: u32 = 20;

impl Controller {
    /// Off duty nothing drains the queue, so events are discarded rather than piled up in it, and
    /// duty begins as a start does: by judging every object.
    pub(super) async fn dispatch_for_ever(self: Arc<Self>) {
        loop {
            self.until(|| self.on_duty()).await;
            self.mailbox.open();
            self.judge_all_again();
            let dispatch_all = async {
                while !self.mailbox.is_overflowing() {
                    let mail = self.mailbox.next().await;
                    if let Some(version) = self.running() {
                        self.dispatch(&version, mail).await;
                    }
                    tokio::task::consume_budget().await;
                }
            };
            tokio::select! {
                () = self.until(|| self.on_duty().is_none().then_some(())) => self.mailbox.shut(),
                () = dispatch_all => tracing::warn!("the predicates are too far behind; judging every object afresh"),
            }
        }
    }

    async fn dispatch(&self, version: &Arc<Version>, Mail { source: feed, event, origin }: Mail<Arc<Feed>>) {
        let readers = match origin {
            Origin::Change(_) => self.subscriptions.lock().readers(&feed, event.versions()),
            Origin::Replay | Origin::Retry(_) => HashSet::new(),
        };
        let is_wanted = |number: &usize| match version.description.watches[*number].route {
            Route::None {} => false,
            Route::Map { .. } => true,
            _ => !matches!(origin, Origin::Retry(_)),
        };
        let served = version.watches.served_by(&feed).unwrap_or_default();
        let watches: Vec<usize> = served.iter().copied().filter(is_wanted).collect();
        let (object, cluster) = (event.object(), &feed.cluster_name);
        if (readers.is_empty() && watches.is_empty())
            || !self
                .allows(version, &Access::to(cluster, "watch", object.resource(), object.namespace(), object.name()))
        {
            return;
        }

        let world = Live::for_event(self, version);
        let must_pass = self.awaits_our_finalizer(version, &event);
        let ends_a_key = matches!(event, Event::Delete { .. })
            && watches.iter().any(|number| version.description.watches[*number].route == Route::Own {});
        let ended = ends_a_key.then(|| Key::of(cluster, object));
        if !must_pass && !version.by_kind.accepts(&world, cluster, &event).await {
            return ended.iter().for_each(|key| self.forget(version, key));
        }
        let mut keys: HashSet<Key> = readers.iter().map(|key| Key::clone(key)).collect();
        let mut map_fault = None;
        for number in watches {
            if must_pass || version.by_watch[number].accepts(&world, cluster, &event).await {
                match self.route(version, &world, &version.description.watches[number].route, &feed, &event).await {
                    Ok(routed) => keys.extend(routed),
                    Err(fault) => map_fault = Some(fault),
                }
            }
        }

        ended.iter().filter(|key| !keys.contains(key)).for_each(|key| self.forget(version, key));
        for key in keys {
            match &origin {
                Origin::Change(cause) => self.wake_for_change(&key, cause),
                _ => self.queue.add(key, if event.is_change() { Priority::High } else { Priority::Low }),
            }
        }
        if let Some(fault) = map_fault {
            let failures = if let Origin::Retry(failures) = origin { failures + 1 } else { 1 };
            self.retry_map(&world, Mail { source: feed, event, origin: Origin::Retry(failures) }, failures, &fault);
        }
    }

    /// A key whose deletion a predicate hides has no last run, at whose end it would be forgotten.
    fn forget(&self, version: &Version, key: &Key) {
        if self.has_lost_its_object(version, key) {
            self.subscriptions.lock().forget(key);
            self.ledger.forget(key);
        }
    }

    /// If a predicate could hide such an object, its deletion would hang for ever.
    fn awaits_our_finalizer(&self, version: &Version, event: &Event) -> bool {
        let (object, ours) = (event.object(), &version.description.finalizers);
        object.is_deleting() && !ours.is_empty() && object.details().finalizers.iter().any(|held| ours.contains(held))
    }

    async fn route(
        &self,
        version: &Version,
        world: &Arc<Live>,
        route: &Route,
        feed: &Feed,
        event: &Event,
    ) -> Result<Vec<Key>, Fault> {
        let cluster = &feed.cluster_name;
        Ok(match route {
            Route::None {} => Vec::new(),
            Route::Own {} => {
                let key = Key::of(cluster, event.object());
                // The name now stands for another object, or for none.
                if matches!(event, Event::Create { initial_list: false, .. } | Event::Delete { .. }) {
                    self.queue.reset_backoff(&key);
                }
                vec![key]
            }
            Route::Owner { group, kind, any_owner } => {
                let template =
                    Key { cluster: cluster.clone(), group: group.clone(), kind: kind.clone(), ..Key::default() };
                let catalog = version.clusters[cluster].cluster.current_catalog();
                event
                    .versions()
                    .flat_map(|object| routes::by_reference(object, &template, *any_owner, &catalog))
                    .collect()
            }
            Route::OwnerLabel {} => {
                event.versions().filter_map(|object| routes::by_label(object, &self.name)).collect()
            }
            Route::Map { callback } => {
                let keys = version.reconciler.map(world.clone(), callback, cluster, event).await?;
                keys.iter()
                    .try_for_each(|key| self.check_room_for(key))
                    .map_err(|full| Fault::refused(full.message))?;
                keys
            }
        })
    }

    fn retry_map(&self, world: &Live, mail: Mail<Arc<Feed>>, failures: u32, fault: &Fault) {
        self.metrics.map_failures.inc();
        let (event, timers) = (mail.event.clone(), &self.services.timers);
        let delay = Backoff { base: timers.backoff_base, cap: timers.backoff_cap }.delay(failures - 1);
        let will_retry = failures < MAX_MAP_ATTEMPTS && self.mailbox.retry(mail, delay);
        world.report(
            format_args!("map failed, and will {}be tried again", if will_retry { "" } else { "not " }),
            &event,
            fault,
        );
    }

    /// Queues a key because an object changed, unless the change is only the key's own doing.
    pub(super) fn wake_for_change(&self, key: &Key, cause: &Cause) {
        if let Some(delay) = self.ledger.weigh(key, cause) {
            self.queue.add_after(key.clone(), Priority::High, delay);
        }
    }

    pub(super) fn wake(&self, key: &Key) {
        self.queue.add(key.clone(), Priority::High);
    }
}
