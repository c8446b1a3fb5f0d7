//! Delays that double up to a cap.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub base: Duration,
    pub cap: Duration,
}

impl Backoff {
    /// The delay after a failure that follows `earlier` others.
    pub fn delay(&self, earlier: u32) -> Duration {
        self.base.saturating_mul(2u32.saturating_pow(earlier)).min(self.cap)
    }
}
