//! Takes events from the mailbox, past the predicates, to the keys that they wake.

use std::sync::Arc;

use pintle_core::{Key, LabelSelector, Object, Query, description::Route, marks};
use pintle_runtime::queue::Priority;
use pintle_wasm::Fault;

use super::{
    Controller, Feed, Version, activity,
    hearing::{Finding, Hearing},
    history::{Occurrence, Wake},
    ledger::Cause,
    live::Live,
    mailbox::{Mail, Origin},
};

/// With the default back-off, the last try at a failing `map` comes after about an hour.
const MAX_MAP_ATTEMPTS: u32 = 20;

impl Controller {
    /// Off duty nothing drains the queue, so events are discarded rather than piled up in it, and
    /// duty begins as a start does: by judging every object.
    pub(super) async fn dispatch_for_ever(self: Arc<Self>) {
        loop {
            self.until(|| self.on_duty()).await;
            self.owners.restart_waits();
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

    async fn dispatch(&self, version: &Arc<Version>, mail: Mail<Arc<Feed>>) {
        let Mail { source: feed, event, origin } = &mail;
        activity::heard(&feed.cluster_name, event);
        let mut finding = Hearing::new(self, version, feed, event).hold(origin).await;
        if let Some(trial) = self.trial() {
            // Boxed, or every idle controller would hold room for a second hearing.
            let second = Box::pin(Hearing::new(self, &trial.version, feed, event).hold(origin)).await;
            let is_for_both = !matches!(origin, Origin::CanaryReplay);
            finding = trial.divide(&Key::of(&feed.cluster_name, event.object()), finding, second, is_for_both);
        }

        let Finding { is_heeded, mut keys, refused_by, ends_a_key, map_fault, .. } = finding;
        if is_heeded {
            self.history.heard(version, &feed.cluster_name, event, refused_by, keys.len());
        }
        if ends_a_key || !keys.is_empty() {
            let own = Key::of(&feed.cluster_name, event.object());
            if ends_a_key && !keys.contains(&own) {
                match leaves_something_behind(version, &own, event.object()) {
                    true => _ = keys.insert(own.clone()),
                    false => self.forget(version, &own),
                }
            }
            let other = keys.iter().any(|key| *key != own).then(|| Arc::new(own.clone()));
            for key in keys {
                let wake = Wake::Event(Occurrence::of(event), other.clone().filter(|_| key != own));
                match origin {
                    Origin::Change(cause) => self.wake_for_change(&key, cause, wake),
                    _ => self.wake_for(key, if event.is_change() { Priority::High } else { Priority::Low }, wake),
                }
            }
        }
        if let Some(fault) = map_fault {
            self.retry_map(version, mail, &fault);
        }
    }

    /// A key whose deletion a predicate hides has no last run, at whose end it would be forgotten.
    fn forget(&self, version: &Version, key: &Key) {
        if self.has_lost_its_object(version, key) {
            self.subscriptions.lock().forget(key);
            self.ledger.forget(key);
            self.doubts.take(key);
        }
    }

    fn retry_map(&self, version: &Arc<Version>, mail: Mail<Arc<Feed>>, fault: &Fault) {
        self.metrics.map_failures.inc();
        let earlier = if let Origin::Retry(failures) = mail.origin { failures } else { 0 };
        let (event, mail) = (mail.event.clone(), Mail { origin: Origin::Retry(earlier + 1), ..mail });
        let will_retry =
            earlier + 1 < MAX_MAP_ATTEMPTS && self.mailbox.retry(mail, self.services.backoff.delay(earlier));
        Live::for_event(self, version).report(
            format_args!("map failed, and will {}be tried again", if will_retry { "" } else { "not " }),
            &event,
            fault,
        );
    }

    /// Queues a key because an object changed, unless the change is only the key's own doing.
    pub(super) fn wake_for_change(&self, key: &Key, cause: &Cause, wake: Wake) {
        match self.ledger.weigh(key, cause) {
            Some(delay) => {
                self.history.woke(key, wake);
                self.queue.add_after(key.clone(), Priority::High, delay);
            }
            None => self.history.nudged(key, wake),
        }
    }

    /// Queues a key because something that it read has changed, other than an object.
    pub(super) fn wake(&self, key: &Key) {
        self.wake_for(key.clone(), Priority::High, Wake::Read);
    }

    pub(super) fn wake_for(&self, key: Key, priority: Priority, wake: Wake) {
        self.history.woke(&key, wake);
        self.queue.add(key, priority);
    }
}

/// Whether an object that has left its watch has children or one of our finalizers. No predicate may hide that.
fn leaves_something_behind(version: &Version, key: &Key, object: &Object) -> bool {
    let ours = &version.description.finalizers;
    if !object.is_deleting() && !ours.is_empty() && object.details().finalizers.iter().any(|held| ours.contains(held)) {
        return true;
    }
    version.description.has_children() && {
        let labels = LabelSelector::default().and_equals(marks::OWNER, &marks::digest(&key.path()));
        let mut feeds = version.watches.feeds().into_iter().filter(|feed| version.routes(feed, &Route::Children {}));
        let query = Query { labels, ..Query::default() };
        feeds.any(|feed| feed.informer.list(&query).is_ok_and(|children| !children.is_empty()))
    }
}
