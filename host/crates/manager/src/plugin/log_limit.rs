//! Keeps one plugin from flooding the log.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use pintle_core::rate_limit::{Rate, RateLimiter};
use prometheus_client::metrics::counter::Counter;

/// Separate limits, so that no kind of line can crowd out another.
pub(crate) struct LogLimits {
    /// For what guests log.
    pub guest: LogLimit,
    /// For their debug and trace lines, which `pintle logs` may turn on at any time.
    pub verbose: LogLimit,
    /// For the host's lines on their failures.
    pub failures: LogLimit,
}

pub(crate) struct LogLimit {
    rate: Rate,
    limiter: Mutex<RateLimiter>,
    dropped: Counter,
}

impl LogLimits {
    pub fn new(interval: Duration, dropped: &Counter) -> Self {
        let limit =
            || LogLimit { rate: Rate { interval, burst: 1000 }, limiter: Mutex::default(), dropped: dropped.clone() };
        Self { guest: limit(), verbose: limit(), failures: limit() }
    }
}

impl LogLimit {
    pub fn admit(&self) -> bool {
        let (mut limiter, now) = (self.limiter.lock(), Instant::now());
        let is_admitted = limiter.delay(self.rate, now).is_zero();
        match is_admitted {
            true => limiter.take(self.rate, now),
            false => _ = self.dropped.inc(),
        }
        is_admitted
    }
}
