//! A controller's key table, with a lock, a clock and a way to wait for the next key.

use std::{
    ops::Deref,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use pintle_core::{ApiError, Backoff, Key};
use pintle_runtime::keys::{
    Ended, Finished, Full, KeyTable, MAX_KEYS_HELD, Next, Priority, Readers, Subscriptions, Taken, WakeReason,
};
use pintle_wasm::{Breaches, Limit};
use prometheus_client::metrics::{
    counter::Counter,
    histogram::{Histogram, exponential_buckets},
};
use tokio::{sync::Notify, time::timeout_at};

use crate::plugin::{Source, Version};

pub(crate) type Keys = KeyTable<Arc<Source>, Arc<Version>>;

/// Informers take its lock while they hold their own, so never call one with this locked.
pub(crate) struct Queue {
    keys: Mutex<Keys>,
    next_due_changed: Notify,
    /// Told when a canary may have a new result.
    pub canary_results: Notify,
    /// Told when a run has failed. It remembers that until its one listener asks.
    pub failures: Notify,
    pub metrics: QueueMetrics,
}

/// The counts behind client-go's `workqueue_*` metrics. The table's summary has the rest.
pub(crate) struct QueueMetrics {
    pub retries: Counter,
    pub queue_seconds: Histogram,
    pub work_seconds: Histogram,
}

impl Queue {
    pub fn new(backoff: Backoff, quota: Option<usize>) -> Self {
        let seconds = || Histogram::new(exponential_buckets(1e-8, 10.0, 12));
        Self {
            keys: Mutex::new(KeyTable::new(backoff, quota, Instant::now())),
            next_due_changed: Notify::new(),
            canary_results: Notify::new(),
            failures: Notify::new(),
            metrics: QueueMetrics { retries: Counter::default(), queue_seconds: seconds(), work_seconds: seconds() },
        }
    }

    pub fn read(&self) -> impl Deref<Target = Keys> {
        self.keys.lock()
    }

    /// `change` is told the time.
    pub fn update<T>(&self, change: impl FnOnce(&mut Keys, Instant) -> T) -> T {
        let mut keys = self.keys.lock();
        let due = keys.records.next_due();
        let result = change(&mut keys, Instant::now());
        if keys.records.next_due() != due {
            self.next_due_changed.notify_waiters();
        }
        result
    }

    pub fn add(&self, key: &Key, priority: Priority, why: WakeReason) {
        self.update(|keys, now| keys.add(key, priority, Duration::ZERO, why, now));
    }

    /// Queues the keys that `find` gives, because something that they read has changed, other than an object.
    pub fn wake_readers(&self, find: impl FnOnce(&Subscriptions<Arc<Source>>) -> Readers) {
        self.update(|keys, now| {
            for key in find(keys.records.subscriptions()) {
                keys.add(&key, Priority::High, Duration::ZERO, WakeReason::Read, now);
            }
        });
    }

    /// Queues the keys that are known at this call and that `is_wanted` picks. There may be very
    /// many, so it lets other work go on meanwhile.
    pub fn requeue_known(
        self: &Arc<Self>,
        why: WakeReason,
        is_wanted: fn(&Keys, &Key) -> bool,
    ) -> impl Future<Output = ()> + use<> {
        let (known, queue) = (self.read().records.known_keys(), self.clone());
        async move {
            for key in known {
                queue.update(|keys, now| {
                    if is_wanted(keys, &key) {
                        keys.add(&key, Priority::Low, Duration::ZERO, why.clone(), now);
                    }
                });
                tokio::task::consume_budget().await;
            }
        }
    }

    /// Waits for a key that is due. It is the caller's alone until [`Self::finish`]. Cancel safe.
    pub async fn take(&self) -> Taken<Arc<Source>> {
        loop {
            let changed = self.next_due_changed.notified();
            if let Some(taken) = self.try_take() {
                return taken;
            }
            let next_due = self.read().records.next_due();
            match next_due {
                Some(due) => drop(timeout_at(due.into(), changed).await),
                None => changed.await,
            }
        }
    }

    pub fn try_take(&self) -> Option<Taken<Arc<Source>>> {
        let taken = self.keys.lock().take(Instant::now());
        taken.inspect(|taken| self.metrics.queue_seconds.observe(taken.waited.as_secs_f64()))
    }

    pub fn finish(&self, key: &Arc<Key>, ended: Ended<'_>) -> Finished {
        let finished = self.update(|keys, now| keys.finish(key, ended, now));
        self.metrics.work_seconds.observe(finished.worked.as_secs_f64());
        self.metrics.retries.inc_by(matches!(finished.next, Next::Retry(_)).into());
        if finished.failure.is_some() {
            self.failures.notify_one();
        }
        if finished.was_for_canary {
            self.canary_results.notify_waiters();
        }
        finished
    }

    /// For a key that a guest has named.
    pub fn check_room_for(&self, key: &Key, breaches: &Breaches) -> Result<(), ApiError> {
        let message = match self.read().check_room_for(key) {
            Ok(()) => return Ok(()),
            Err(Full::AtLimit) => format!("the controller holds {MAX_KEYS_HELD} keys, and takes no new ones"),
            Err(Full::OverQuota) => "the controller's keys fill the cap on cacheBytes, so it takes no new ones".into(),
        };
        Err(breaches.refuse(Limit::Keys, message))
    }

    /// The version of the canary, if one runs.
    pub fn canary(&self) -> Option<Arc<Version>> {
        self.read().canary.as_ref().map(|canary| canary.version.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_waiting_worker_hears_of_an_earlier_key() {
        let queue = Queue::new(Backoff { base: Duration::ZERO, cap: Duration::ZERO }, None);
        let [late, early] = ["late", "early"].map(|name| Key { name: name.into(), ..Key::default() });
        queue.update(|keys, now| keys.add(&late, Priority::High, Duration::from_secs(3600), WakeReason::Read, now));
        let (taken, ()) =
            tokio::join!(biased; queue.take(), async { queue.add(&early, Priority::Low, WakeReason::Swap) });
        assert_eq!(*taken.key, early);
    }
}
