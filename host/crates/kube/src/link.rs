//! What a cluster's background tasks share.

use std::{sync::Arc, time::Duration};

use pintle_core::{Backoff, Timers};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use crate::{CacheQuota, Catalog, Client};

#[derive(Clone)]
pub(crate) struct Link {
    pub label: Arc<str>,
    pub client: Client,
    pub catalog: watch::Receiver<Arc<Catalog>>,
    /// Asks discovery to look again.
    pub rediscover: Arc<Notify>,
    /// Ticks when an informer has found that the server's store went back in time.
    pub rewinds: watch::Sender<()>,
    /// None for the host's own caches.
    pub quota: Option<Arc<CacheQuota>>,
    pub timers: Timers,
    pub stop: CancellationToken,
}

impl Link {
    /// Runs `task` for as long as the cluster lives.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        pintle_supervisor::spawn("follows a cluster", self.stop.clone().run_until_cancelled_owned(task));
    }

    /// How long to wait after a failure that follows `earlier` others. Jitter keeps many informers
    /// from returning to a recovering server all at once.
    pub fn retry_delay(&self, earlier: u32) -> Duration {
        let backoff = Backoff { base: Duration::from_millis(200), cap: self.timers.retry_cap };
        backoff.delay(earlier).mul_f64(1.0 - fastrand::f64() / 4.0)
    }
}
