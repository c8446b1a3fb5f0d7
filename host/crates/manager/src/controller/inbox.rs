//! Where a controller's informers post their events. Posting never waits.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use pintle_core::{ControllerId, Event, Key, Object, description::Route, manifest::KeyRef};
use pintle_kube::Relist;
use pintle_runtime::{
    children::Owners,
    events::{Cause, EventBuffer, PendingEvent, Replay},
    keys::{Changes, Fingerprint, Priority, WakeReason},
    shards::{RecentDeletes, Share},
};
use tokio::{sync::Notify, time::timeout_at};

use crate::{
    plugin::{Plugin, Source, Subscriber, Version},
    queue::Queue,
    services::Services,
};

pub(crate) struct Inbox {
    pub plugin: Arc<Plugin>,
    pub queue: Arc<Queue>,
    state: Mutex<State>,
    posted: Notify,
    /// They are noted while the inbox is closed too.
    pub(super) deletes: Mutex<RecentDeletes<Weak<Source>>>,
    /// Whether any version has declared children. Other controllers note no owners.
    has_children: AtomicBool,
    /// The same for a lasting instance.
    has_lasting_instance: AtomicBool,
}

#[derive(Default)]
struct State {
    /// None while the inbox is closed, and events are discarded.
    buffer: Option<EventBuffer<Arc<Source>>>,
    /// How often it has been opened.
    epoch: u64,
}

impl Inbox {
    /// It starts closed, with a new plugin whose subscriber it is.
    pub(super) fn new(id: &ControllerId, services: Arc<Services>) -> Arc<Self> {
        Arc::<Self>::new_cyclic(|inbox| Self {
            queue: Arc::new(Queue::new(services.backoff, services.caps_of(id).map(|caps| caps.cache_bytes as usize))),
            plugin: Arc::new(Plugin::new(id, services, inbox.clone())),
            state: Mutex::default(),
            posted: Notify::new(),
            deletes: Mutex::default(),
            has_children: AtomicBool::new(false),
            has_lasting_instance: AtomicBool::new(false),
        })
    }

    /// Call it before the version's informers start.
    pub(super) fn prepare_for(&self, version: &Version) {
        self.has_children.fetch_or(version.description().has_children(), Ordering::Relaxed);
        self.has_lasting_instance.fetch_or(version.lasting.is_some(), Ordering::Relaxed);
    }

    /// Discards all that was posted before.
    pub(super) fn open(&self) {
        let mut state = self.state.lock();
        *state = State { buffer: Some(EventBuffer::default()), epoch: state.epoch + 1 };
    }

    pub(super) fn close(&self) {
        self.state.lock().buffer = None;
    }

    /// Tells one stretch of being open from another. None while it is closed.
    pub(super) fn epoch(&self) -> Option<u64> {
        let state = self.state.lock();
        state.buffer.is_some().then_some(state.epoch)
    }

    /// Queues every known key, and has the watch sync replay the objects that are still to be shown.
    pub(super) fn resync_all(&self) {
        self.plugin.watches_dirty.send_replace(());
        self.plugin.spawn(self.queue.requeue_known(WakeReason::Swap, |_, _| true));
        if let Some(key) = self.plugin.active().and_then(|version| version.description().start_key()) {
            self.queue.add(&key, Priority::High, WakeReason::Swap);
        }
    }

    pub(super) fn replay(&self, source: Arc<Source>, replay: Replay) {
        if let Ok(objects) = source.informer.snapshot() {
            self.post(|buffer| buffer.push_replay(source, objects, replay));
        }
    }

    pub(super) fn replay_deletes(&self, gained: Share) {
        let deletes = self.deletes.lock().all();
        for (source, event) in deletes.into_iter().filter_map(|(source, event)| Some((source.upgrade()?, event))) {
            self.retry(PendingEvent { source, event, cause: Cause::Replay(Replay::Shards(gained)) }, Duration::ZERO);
        }
    }

    /// Tells whether there was room.
    pub(super) fn retry(&self, event: PendingEvent<Arc<Source>>, delay: Duration) -> bool {
        self.post(|buffer| buffer.push_retry(event, Instant::now() + delay)).unwrap_or(false)
    }

    /// For one reader. None once the buffer has overflowed. Cancel safe.
    pub(super) async fn next(&self) -> Option<PendingEvent<Arc<Source>>> {
        loop {
            let next_retry = match &mut self.state.lock().buffer {
                Some(buffer) if buffer.is_overflowing() => return None,
                Some(buffer) => match buffer.pop(Instant::now()) {
                    Some(event) => return Some(event),
                    None => buffer.next_retry(),
                },
                None => None,
            };
            match next_retry {
                Some(due) => drop(timeout_at(due.into(), self.posted.notified()).await),
                None => self.posted.notified().await,
            }
        }
    }

    /// How many events wait for the predicates.
    pub fn waiting(&self) -> usize {
        self.state.lock().buffer.as_ref().map_or(0, EventBuffer::waiting)
    }

    pub fn has_change_of(&self, source: &Arc<Source>, object: &Object) -> bool {
        self.state.lock().buffer.as_ref().is_some_and(|buffer| buffer.has_change_of(source, object))
    }

    fn post<T>(&self, push: impl FnOnce(&mut EventBuffer<Arc<Source>>) -> T) -> Option<T> {
        let pushed = push(self.state.lock().buffer.as_mut()?);
        self.posted.notify_one();
        Some(pushed)
    }
}

impl Subscriber for Inbox {
    fn on_event(&self, source: Arc<Source>, event: &Event) {
        if Owners::is_of_interest(event) && self.has_children.load(Ordering::Relaxed) {
            let key = Key::of(&source.cluster_name, event.object());
            let covers = |it: Arc<Version>| it.description().routed_to(&Route::Own {}).any(|watch| watch.covers(&key));
            let is_watched = self.plugin.running().is_some_and(covers);
            self.plugin.owners.lock().note_event(key, event, is_watched, Instant::now());
        }
        if matches!(event, Event::Delete { .. }) && !self.plugin.ownership.share().is_whole() {
            self.deletes.lock().note(&Arc::downgrade(&source), event, Instant::now());
        }
        // Its reads may subscribe to nothing, so only its predicates can tell that a reconcile saw a passing state.
        let is_lasting = self.has_lasting_instance.load(Ordering::Relaxed);
        if is_lasting && self.post(|buffer| buffer.push_unmerged(&source, event)) == Some(true) {
            return;
        }
        // The predicates will never see a version that is merged away, but a reconcile may have.
        if let Some(merged) = self.post(|buffer| buffer.push(&source, event, Instant::now())).flatten() {
            let object = Key::of(&source.cluster_name, event.object());
            self.queue.update(|keys, now| keys.add_for_merge(source, object, merged, event, now));
        }
    }

    fn on_state(&self, source: Arc<Source>, reads_changed: bool) {
        self.plugin.watches_dirty.send_replace(());
        if reads_changed {
            self.queue.wake_readers(|subscriptions| subscriptions.readers_of_source(&source));
        }
    }

    fn on_relist(&self, source: Arc<Source>, Relist { doubtful, is_rewound }: &Relist) {
        self.queue.update(|keys, _| keys.records.void_logs());
        if !doubtful.is_empty() {
            self.post(|buffer| buffer.push_replay(source, doubtful.clone(), Replay::Doubtful));
        }
        // A restore also undoes writes to what no informer holds.
        if *is_rewound && self.epoch().is_some() {
            self.plugin.spawn(self.queue.requeue_known(WakeReason::Restore, |_, _| true));
        }
    }

    /// These skip the buffer, so neither a predicate nor the lack of a grant hides one.
    fn on_secret(&self, entry: &KeyRef, event: Option<&Event>) {
        self.plugin.changed.send_replace(());
        let account = self.plugin.running().and_then(|version| version.account.clone());
        if account.zip(event).is_some_and(|(account, event)| !account.may_see(event.object())) {
            return;
        }
        let Some(changes) = event.map(Fingerprint::of_event).map(Changes::of) else {
            return self.queue.wake_readers(|subscriptions| subscriptions.readers_of_secret(entry));
        };
        self.queue.update(|keys, now| {
            for key in keys.records.subscriptions().readers_of_secret(entry) {
                keys.add_for_change(&key, &changes, WakeReason::Read, now);
            }
        });
    }
}
