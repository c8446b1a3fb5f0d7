//! Keeps one controller's guests from flooding the log.

use std::time::Instant;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;

const LINES_PER_SECOND: f64 = 100.0;
const BURST: f64 = 1000.0;

/// A token bucket: how many lines are left, as of when.
pub(super) struct LogLimit(Mutex<(f64, Instant)>);

impl Default for LogLimit {
    fn default() -> Self {
        Self(Mutex::new((BURST, Instant::now())))
    }
}

impl LogLimit {
    pub fn admit(&self, dropped: &Counter) -> bool {
        let (tokens, as_of) = &mut *self.0.lock();
        let since = std::mem::replace(as_of, Instant::now());
        *tokens = BURST.min(*tokens + (*as_of - since).as_secs_f64() * LINES_PER_SECOND);
        let admitted = *tokens >= 1.0;
        *tokens -= f64::from(admitted);
        dropped.inc_by((!admitted).into());
        admitted
    }
}
