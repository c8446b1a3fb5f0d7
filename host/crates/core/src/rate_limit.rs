//! Spaces out writes, Events and log lines.

use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
pub struct Rate {
    /// Between two uses, in the long run.
    pub interval: Duration,
    /// How many may go at once after a pause.
    pub burst: u32,
}

impl Rate {
    /// With a burst of a tenth of that.
    pub fn per_minute(count: u32) -> Self {
        Self { interval: Duration::from_secs(60) / count, burst: count / 10 }
    }
}

/// A token bucket. The rate comes with each call, since a new manifest may change it.
#[derive(Default)]
pub struct RateLimiter {
    /// When the bucket is full again.
    full_at: Option<Instant>,
}

impl RateLimiter {
    /// How long it is until the next use may go.
    pub fn delay(&self, rate: Rate, now: Instant) -> Duration {
        let owed = self.full_at.map_or(Duration::ZERO, |full_at| full_at.saturating_duration_since(now));
        owed.saturating_sub(rate.interval * rate.burst.saturating_sub(1))
    }

    pub fn take(&mut self, rate: Rate, now: Instant) {
        self.full_at = Some(self.full_at.unwrap_or(now).max(now) + rate.interval);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tenth_of_a_minutes_writes_go_at_once_and_the_rest_evenly_however_long_the_pause_before() {
        let (mut limiter, mut now) = (RateLimiter::default(), Instant::now());
        let mut seconds_for = |per_minute, writes, pause| {
            now += Duration::from_secs(pause);
            let (rate, start) = (Rate::per_minute(per_minute), now);
            for _ in 0..writes {
                now += limiter.delay(rate, now);
                limiter.take(rate, now);
            }
            (now - start).as_secs()
        };
        for _ in 0..2 {
            assert_eq!([seconds_for(60, 6, 3600), seconds_for(60, 1, 0), seconds_for(60, 120, 0)], [0, 1, 120]);
        }
        assert_eq!(seconds_for(1, 3, 3600), 120);
    }
}
