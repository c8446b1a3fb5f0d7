//! Holds a controller's writes to `limits.writesPerMinute`, and notices when it is in a fight.

mod fights;
mod undoing;

use std::{sync::Arc, time::Duration};

pub(super) use fights::{Arena, Fights};
use parking_lot::Mutex;
use pintle_core::{ApiError, Key, reason};
use pintle_runtime::api::Stopwatch;
use tokio::time::{Instant, sleep_until};

use super::{Controller, Version};

const MINUTE: Duration = Duration::from_secs(60);
/// After a rest, this part of a minute's writes may go at once.
const BURST_DIVISOR: u32 = 10;

#[derive(Default)]
pub(super) struct Brake {
    /// When the writes so far would have ended, had they been evenly spaced. The lock is the line
    /// in which writes wait, first come first served.
    paid_until: tokio::sync::Mutex<Option<Instant>>,
    /// The keys in that line.
    waiting: Mutex<Vec<Arc<Key>>>,
}

impl Brake {
    pub fn waiting_count(&self) -> usize {
        self.waiting.lock().len()
    }

    pub fn holds(&self, key: &Key) -> bool {
        self.waiting.lock().iter().any(|waiting| **waiting == *key)
    }

    /// Cancel safe: a write that gives up has used nothing.
    async fn admit(&self, per_minute: u32) {
        let spacing = MINUTE / per_minute;
        let credit = spacing * (per_minute / BURST_DIVISOR).saturating_sub(1);
        let mut paid_until = self.paid_until.lock().await;
        let now = Instant::now();
        let owed = paid_until.map_or(Duration::ZERO, |until| until.saturating_duration_since(now));
        if owed > credit {
            sleep_until(now + (owed - credit)).await;
        }
        *paid_until = Some(now + owed + spacing);
    }
}

/// One write's wait.
struct Wait<'a> {
    controller: &'a Controller,
    key: &'a Arc<Key>,
    stopwatch: &'a Stopwatch,
}

impl<'a> Wait<'a> {
    fn begin(controller: &'a Controller, key: &'a Arc<Key>, stopwatch: &'a Stopwatch) -> Self {
        controller.metrics.braked_writes.inc();
        controller.brake.waiting.lock().push(key.clone());
        stopwatch.start();
        Self { controller, key, stopwatch }
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        self.controller.brake.waiting.lock().retain(|waiting| waiting != self.key);
        self.controller.metrics.brake_seconds.inc_by(self.stopwatch.stop().as_secs_f64());
    }
}

impl Controller {
    /// Like narrowed grants, a lower limit binds every version as soon as it is read.
    pub(super) fn writes_per_minute(&self, version: &Version) -> Option<u32> {
        let newest = self.restriction.read().as_ref().and_then(|newest| newest.writes_per_minute);
        newest.into_iter().chain(version.spec.limits.writes_per_minute).min()
    }

    /// Waits until a write of `key`'s may go. That can take far longer than a call may last, so the
    /// wait is given up when the call should end. Whatever ends it also runs the key again.
    pub(super) async fn wait_for_turn(
        &self,
        version: &Arc<Version>,
        key: &Arc<Key>,
        stopwatch: &Stopwatch,
    ) -> Result<(), ApiError> {
        let Some(per_minute) = self.writes_per_minute(version) else { return Ok(()) };
        let should_end = async {
            let _wait = Wait::begin(self, key, stopwatch);
            tokio::select! {
                () = self.until(|| (self.on_duty().is_none() || !self.is_serving(version)).then_some(())) => {}
                () = self.slots.closed() => {}
            }
        };
        tokio::select! {
            biased;
            () = self.brake.admit(per_minute) => Ok(()),
            () = should_end => Err(ApiError::new(
                reason::NOT_ALLOWED,
                "this version stopped serving while the write waited for limits.writesPerMinute",
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many seconds that many writes take.
    async fn time(brake: &Brake, per_minute: u32, writes: u32) -> u64 {
        let start = Instant::now();
        for _ in 0..writes {
            brake.admit(per_minute).await;
        }
        start.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn a_tenth_of_a_minutes_writes_go_at_once_and_the_rest_evenly_however_long_the_rest_before() {
        let brake = Brake::default();
        for _ in 0..2 {
            assert_eq!(time(&brake, 60, 6).await, 0);
            assert_eq!(time(&brake, 60, 1).await, 1);
            assert_eq!(time(&brake, 60, 120).await, 120);
            tokio::time::sleep(60 * MINUTE).await;
        }
        assert_eq!(time(&brake, 1, 3).await, 120);
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_that_gives_up_costs_the_next_nothing() {
        let brake = Brake::default();
        brake.admit(1).await;
        assert!(tokio::time::timeout(MINUTE / 2, brake.admit(1)).await.is_err());
        assert_eq!(time(&brake, 1, 1).await, 30);
    }
}
