//! A version that is loaded, and whose informers are syncing off to the side.

use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use pintle_core::status::Problem;

use super::{Controller, Version};

/// Dropping it abandons the swap, and gives the keys of its canary back to the running version.
pub struct Candidate {
    controller: Arc<Controller>,
    version: Arc<Version>,
    /// Completes on the first change since [`Self::blocker`] last looked.
    next_change: Mutex<Option<BoxFuture<'static, ()>>>,
}

impl Candidate {
    pub(super) fn new(controller: Arc<Controller>, version: Arc<Version>) -> Self {
        Self { controller, version, next_change: Mutex::default() }
    }

    /// Why it should not be flipped in yet. The reason `Syncing` is ordinary progress; any other
    /// lasts until something is mended.
    pub fn blocker(&self) -> Option<Problem> {
        *self.next_change.lock() = Some(Box::pin(self.controller.next_stir(&self.version)));
        self.version.watches.refresh(&self.controller, &self.version);
        self.version.watches.blocker()
    }

    /// Returns when [`Self::blocker`] may have another answer than it last gave.
    pub async fn changed(&self) {
        let next_change = self.next_change.lock().take();
        if let Some(change) = next_change {
            change.await;
        }
    }

    pub(super) fn controller(&self) -> &Controller {
        &self.controller
    }

    pub(super) fn version(&self) -> &Arc<Version> {
        &self.version
    }
}

impl Drop for Candidate {
    fn drop(&mut self) {
        self.controller.end_trial(&self.version);
    }
}
