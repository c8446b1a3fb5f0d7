//! Makes requests wait their turn. For a plugin's writes, users know it as the brake.

use std::sync::Arc;

use parking_lot::Mutex;
use pintle_core::Key;
use pintle_core::rate_limit::{Rate, RateLimiter};
use tokio::time::{Instant, sleep};

#[derive(Default)]
pub(crate) struct Throttle {
    /// Writes wait for this lock, first come first served.
    limiter: tokio::sync::Mutex<RateLimiter>,
    /// The keys whose writes wait.
    pub waiting: Mutex<Vec<Arc<Key>>>,
}

impl Throttle {
    /// Cancel safe: a write that gives up has used nothing.
    pub async fn admit(&self, rate: Rate) {
        let mut limiter = self.limiter.lock().await;
        let now = Instant::now().into_std();
        let delay = limiter.delay(rate, now);
        if !delay.is_zero() {
            sleep(delay).await;
        }
        limiter.take(rate, now);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_write_that_gives_up_costs_the_next_nothing() {
        let (throttle, rate, start) = (Throttle::default(), Rate::per_minute(1), Instant::now());
        throttle.admit(rate).await;
        assert!(tokio::time::timeout(Duration::from_secs(30), throttle.admit(rate)).await.is_err());
        throttle.admit(rate).await;
        assert_eq!(start.elapsed().as_secs(), 60);
    }
}
