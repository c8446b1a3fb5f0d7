//! A work queue with priorities, delays and per-key back-off. It knows neither Kubernetes nor Wasm.
//!
//! [`Schedule`] holds the rules and is told the time. [`Queue`] adds the clock and the waiting.

mod schedule;
#[cfg(test)]
mod tests;

use std::{hash::Hash, time::Duration};

use parking_lot::Mutex;
pub use pintle_core::Backoff;
use prometheus_client::metrics::{
    counter::Counter,
    histogram::{Histogram, exponential_buckets},
};
use schedule::Schedule;
pub use schedule::{Finish, Load, Next, Priority, Standing};
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

/// Longer delays are cut to this, so that no instant overflows.
const LONGEST_DELAY: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

pub struct Queue<K> {
    schedule: Mutex<Schedule<K>>,
    changed: Notify,
    pub metrics: Metrics,
}

/// The counts behind client-go's `workqueue_*` metrics. [`Queue::load`] has the gauges.
pub struct Metrics {
    pub adds: Counter,
    pub retries: Counter,
    pub queue_seconds: Histogram,
    pub work_seconds: Histogram,
}

impl<K: Clone + Eq + Hash> Queue<K> {
    pub fn new(backoff: Backoff) -> Self {
        let seconds = || Histogram::new(exponential_buckets(1e-8, 10.0, 12));
        let metrics = Metrics {
            adds: Counter::default(),
            retries: Counter::default(),
            queue_seconds: seconds(),
            work_seconds: seconds(),
        };
        Self { schedule: Mutex::new(Schedule::new(backoff, metrics.adds.clone())), changed: Notify::new(), metrics }
    }

    pub fn add(&self, key: K, priority: Priority) {
        self.add_after(key, priority, Duration::ZERO);
    }

    /// If the key already waits, the earlier time and the higher priority win.
    pub fn add_after(&self, key: K, priority: Priority, delay: Duration) {
        let now = Instant::now();
        self.schedule.lock().add(key, priority, now + delay.min(LONGEST_DELAY), now);
        self.changed.notify_waiters();
    }

    /// Waits for a key that is due. It is the caller's alone until [`Self::finish`]. Cancel safe.
    pub async fn take(&self) -> K {
        loop {
            let changed = self.changed.notified();
            let next_due = {
                let mut schedule = self.schedule.lock();
                if let Some((key, waited)) = schedule.take(Instant::now()) {
                    self.metrics.queue_seconds.observe(waited.as_secs_f64());
                    return key;
                }
                schedule.next_due()
            };
            match next_due {
                Some(due) => drop(timeout_at(due, changed).await),
                None => changed.await,
            }
        }
    }

    pub fn finish(&self, key: &K, finish: Finish) -> Next {
        let (next, worked) = self.schedule.lock().finish(key, finish, Instant::now());
        self.metrics.work_seconds.observe(worked.as_secs_f64());
        if let Next::Retry(_) = next {
            self.metrics.retries.inc();
        }
        self.changed.notify_waiters();
        next
    }

    /// Whether finishing the key so would leave it with no retry or requeue of its own.
    pub fn would_rest(&self, key: &K, finish: Finish) -> bool {
        matches!(self.schedule.lock().next(key, finish), Next::Nothing | Next::GiveUp)
    }

    /// Forgets the key's failures, as when its name now belongs to a new object.
    pub fn reset_backoff(&self, key: &K) {
        self.schedule.lock().reset_backoff(key);
    }

    /// The keys that are owed a run, now or later.
    pub fn waiting_count(&self) -> usize {
        self.schedule.lock().waiting_count()
    }

    pub fn is_waiting(&self, key: &K) -> bool {
        self.schedule.lock().is_waiting(key)
    }

    pub fn standing(&self, key: &K) -> Standing {
        self.schedule.lock().standing(key, Instant::now())
    }

    pub fn load(&self) -> Load {
        self.schedule.lock().load(Instant::now())
    }
}
