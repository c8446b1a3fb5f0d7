//! Shares out the process's open files. Each watch and each request in flight holds a connection.
//!
//! Watches may have three quarters. The rest is kept for requests, the endpoints and the Lease.

use std::sync::{
    LazyLock,
    atomic::{AtomicUsize, Ordering},
};

use rustix::process::{Resource, getrlimit};
use tokio::sync::Semaphore;

static WATCHES: AtomicUsize = AtomicUsize::new(0);

/// As it was when first asked for.
pub fn limit() -> usize {
    static LIMIT: LazyLock<u64> = LazyLock::new(|| getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX));
    (*LIMIT).min(1 << 20) as usize
}

/// How many more informers may start, over all clusters.
pub fn room_for_watches() -> usize {
    (limit() / 4 * 3).saturating_sub(WATCHES.load(Ordering::Relaxed))
}

/// How many requests may be in flight to the host's cluster, as many to all other clusters, and as many to other servers.
pub fn requests_at_once() -> usize {
    limit().div_ceil(20)
}

/// Lists may be slow, so they take no turn from other requests. Each may hold two connections.
pub(crate) struct Turns {
    pub requests: Semaphore,
    pub lists: Semaphore,
}

impl Default for Turns {
    fn default() -> Self {
        Self { requests: Semaphore::new(requests_at_once()), lists: Semaphore::new(requests_at_once().div_ceil(4)) }
    }
}

/// Counts one informer for as long as it is held.
pub(crate) struct WatchSlot(());

impl WatchSlot {
    pub fn take() -> Self {
        WATCHES.fetch_add(1, Ordering::Relaxed);
        Self(())
    }
}

impl Drop for WatchSlot {
    fn drop(&mut self) {
        WATCHES.fetch_sub(1, Ordering::Relaxed);
    }
}
