//! Bounds what the informers of one tenant's namespace hold together.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use async_trait::async_trait;
use pintle_core::{ApiError, reason, units::format_quantity};

use crate::Meter;

/// What an informer counts for with no objects, so that the quota bounds their connections too.
const INFORMER_BYTES: usize = 128 << 10;

pub struct CacheQuota {
    limit: usize,
    used: AtomicUsize,
    /// With those that do not fit, and keep trying.
    informers: AtomicUsize,
}

impl CacheQuota {
    pub fn new(limit: usize) -> Self {
        Self { limit, used: AtomicUsize::new(0), informers: AtomicUsize::new(0) }
    }

    /// Refuses this many more informers if they would not fit even with no objects.
    pub(crate) fn check_room_for(&self, informers: usize) -> Result<(), ApiError> {
        match informers == 0 || (self.informers.load(Relaxed) + informers) * INFORMER_BYTES <= self.limit {
            true => Ok(()),
            false => Err(self.exceeded(&format!("{informers} more watch(es) do"))),
        }
    }

    fn exceeded(&self, subject: &str) -> ApiError {
        let cap = format_quantity(self.limit as u64);
        ApiError::new(
            reason::LIMIT_EXCEEDED,
            format_args!("{subject} not fit the namespace's cap on cacheBytes, {cap}"),
        )
    }
}

/// One informer's part of a quota.
pub(crate) struct QuotaUse {
    quota: Arc<CacheQuota>,
    bytes: AtomicUsize,
}

impl QuotaUse {
    pub fn new(quota: Arc<CacheQuota>) -> Self {
        quota.informers.fetch_add(1, Relaxed);
        Self { quota, bytes: AtomicUsize::new(0) }
    }

    /// Counts an informer whose objects take `bytes`. If it does not fit, it counts for nothing, and must drop them.
    pub fn hold(&self, bytes: usize) -> Result<(), ApiError> {
        self.resize(INFORMER_BYTES + bytes)
    }

    fn resize(&self, new: usize) -> Result<(), ApiError> {
        let (CacheQuota { limit, used, .. }, old) = (&*self.quota, self.bytes.load(Relaxed));
        let fits =
            used.fetch_update(Relaxed, Relaxed, |used| Some(used - old + new).filter(|used| used <= limit)).is_ok();
        if fits {
            self.bytes.store(new, Relaxed);
            return Ok(());
        }
        used.fetch_sub(self.bytes.swap(0, Relaxed), Relaxed);
        Err(self.quota.exceeded("they do"))
    }
}

#[async_trait]
impl Meter for QuotaUse {
    async fn charge(&self, bytes: usize) -> Result<(), ApiError> {
        self.resize(self.bytes.load(Relaxed) + bytes)
    }
}

impl Drop for QuotaUse {
    fn drop(&mut self) {
        self.quota.used.fetch_sub(*self.bytes.get_mut(), Relaxed);
        self.quota.informers.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_informer_that_does_not_fit_leaves_its_room_to_the_others() {
        let quota = Arc::new(CacheQuota::new(2 * INFORMER_BYTES + 100));
        let [a, b, c] = [(); 3].map(|()| QuotaUse::new(quota.clone()));
        assert!(a.hold(60).is_ok() && b.hold(40).is_ok() && c.hold(0).is_err());
        assert!(b.hold(41).is_err() && c.hold(40).is_ok());
        assert!(quota.check_room_for(1).is_err());
        drop([a, b, c]);
        assert!(quota.check_room_for(2).is_ok() && quota.check_room_for(3).is_err());
        assert_eq!(quota.used.load(Relaxed), 0);
    }
}
