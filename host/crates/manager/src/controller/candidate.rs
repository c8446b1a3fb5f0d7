//! A version that is loaded, and whose informers are syncing off to the side.

use std::{
    sync::{Arc, Weak},
    time::Instant,
};

use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use pintle_core::{
    manifest::CanarySpec,
    status::{CanaryStatus, Problem, reason},
};

use super::{canary::CanaryRun, inbox::Inbox, watch_sync::rest_after};
use crate::plugin::Version;

/// Dropping it abandons the swap, and gives the keys of its canary back to the running version.
pub struct Candidate {
    inbox: Arc<Inbox>,
    version: Arc<Version>,
    /// Completes on the first change since [`Self::blocker`] last looked.
    next_change: Mutex<Option<BoxFuture<'static, ()>>>,
}

impl Candidate {
    pub(super) fn new(inbox: Arc<Inbox>, version: Arc<Version>) -> Self {
        Self { inbox, version, next_change: Mutex::default() }
    }

    /// Why it should not be flipped in yet. The reason `Syncing` is ordinary progress; any other
    /// lasts until something is mended. `follows_converter` tells whether the last good version had one.
    pub fn blocker(&self, follows_converter: bool) -> Option<Problem> {
        let (change, began) = (self.inbox.plugin.next_watch_change(&self.version), Instant::now());
        self.inbox.plugin.sync_watches(&self.version);
        let rest = rest_after(began);
        *self.next_change.lock() = Some(change.then(|()| rest).boxed());
        self.lost_conversion(follows_converter).or_else(|| self.version.watches.blocker())
    }

    /// A swap must not take away a converter that a CRD depends on.
    fn lost_conversion(&self, follows_converter: bool) -> Option<Problem> {
        let (plugin, converts) = (&self.inbox.plugin, |crd: &_| self.version.spec.conversion.contains(crd));
        let (registered, newest) = (plugin.services.registered(), plugin.permissions.newest()?);
        if let Some(hold) = registered.hold_on(&plugin.name, |crd| !converts(crd) && !newest.conversion.contains(crd)) {
            return Some(hold);
        }
        if follows_converter && !registered.is_known && plugin.services.setup.exemptions.is_some() {
            return Some(registered.waiting(&plugin.name, "what it converts"));
        }
        let running = plugin.running();
        registered.conversions_by(&plugin.name).filter(|(crd, _)| converts(crd)).find_map(|(crd, conversion)| {
            let (from, to) = conversion.definition.gap_in(&self.version.description().hooks)?;
            let message = format!("it cannot convert from {from} to {to}, and {crd} still serves or stores both");
            // After a restart, this brings up the last good version to compare with.
            let is_whole =
                |running: &Arc<Version>| conversion.definition.gap_in(&running.description().hooks).is_none();
            let is_loss = running.as_ref().map_or(follows_converter, is_whole);
            is_loss.then(|| Problem::new(reason::CONVERTER_NEEDED, message))
        })
    }

    /// Returns when [`Self::blocker`] may have another answer than it last gave.
    pub async fn changed(&self) {
        let next_change = self.next_change.lock().take();
        if let Some(change) = next_change {
            change.await;
        }
    }

    /// Runs it as a canary. Tells each step, and ends with the phase `Promoted` or `RolledBack`. It
    /// keeps its share of the keys until it is flipped in or dropped. Cancel safe.
    pub async fn try_out(&self, settings: CanarySpec, tell: impl Fn(CanaryStatus)) -> CanaryStatus {
        self.as_canary().run(settings, tell).await
    }

    pub(super) fn version(&self) -> &Arc<Version> {
        &self.version
    }

    fn as_canary(&self) -> CanaryRun<'_> {
        CanaryRun { inbox: &self.inbox, version: &self.version }
    }
}

impl Drop for Candidate {
    fn drop(&mut self) {
        self.as_canary().stop();
        let mut canary = self.inbox.plugin.ownership.canary.lock();
        if canary.as_ptr() == Arc::as_ptr(&self.version) {
            *canary = Weak::new();
        }
    }
}
