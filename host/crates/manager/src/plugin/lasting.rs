//! What the host keeps for a version that has lasting instances.

use std::sync::Arc;

use parking_lot::Mutex;
use pintle_runtime::gathered::MetricFamily;

use super::sources::WarmSources;

#[derive(Default)]
pub(crate) struct LastingState {
    /// The caches that it has read. As in a process of its own, they last as long as it does.
    pub sources: WarmSources,
    /// Of the instances that reconcile, admit and convert.
    pub metrics: [InstanceMetrics; 3],
}

#[derive(Default)]
pub(crate) struct InstanceMetrics {
    pub last: Mutex<Arc<[MetricFamily]>>,
    /// Held while the instance is asked, so that scrapes do not pile up behind a long call.
    pub asking: Arc<tokio::sync::Mutex<()>>,
}
