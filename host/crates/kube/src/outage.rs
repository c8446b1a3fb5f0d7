//! Tells passing trouble with a server from trouble that a controller must stop for.

use std::time::Duration;

use pintle_core::ApiError;
use tokio::time::Instant;

/// A run of failures with no success between them.
pub(crate) struct Outage {
    pub since: Instant,
    began_as_transient: bool,
}

impl Outage {
    pub fn begin(first: &ApiError) -> Self {
        Self { since: Instant::now(), began_as_transient: first.is_transient() }
    }

    /// `has_worked`: the same request has succeeded before. A server that has just come back answers
    /// such a one with 403 or 404 until it has loaded its roles and CRDs.
    pub fn is_passing(&self, error: &ApiError, has_worked: bool, grace: Duration) -> bool {
        let may_be_starting = error.is_not_found() || (error.is_forbidden() && self.began_as_transient);
        self.since.elapsed() < grace && (error.is_transient() || (has_worked && may_be_starting))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transport::refusal;

    const GRACE: Duration = Duration::from_secs(120);

    #[tokio::test(start_paused = true)]
    async fn a_refusal_passes_only_after_an_outage_and_nothing_passes_beyond_the_grace_period() {
        let passes = |first, then, has_worked| {
            Outage::begin(&refusal(first, b"")).is_passing(&refusal(then, b""), has_worked, GRACE)
        };
        assert!(passes(429, 429, false) && passes(503, 403, true) && passes(404, 404, true));
        assert!(!passes(403, 403, true) && !passes(503, 403, false) && !passes(503, 400, true));

        let outage = Outage::begin(&refusal(429, b""));
        tokio::time::advance(GRACE).await;
        assert!(!outage.is_passing(&refusal(429, b""), true, GRACE));
    }
}
