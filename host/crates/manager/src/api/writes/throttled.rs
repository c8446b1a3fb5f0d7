//! Makes a write wait for `limits.writesPerMinute`.

use std::sync::Arc;

use pintle_core::{
    ApiError,
    rate_limit::Rate,
    reason,
    request::{Verb, Write},
};

use super::writer::{WriteResult, Writer};
use crate::api::call::{Call, Reconcile};

pub(super) struct Throttled<'a, W>(pub &'a Reconcile, pub W);

impl<W: Writer> Writer for Throttled<'_, W> {
    async fn write(&self, call: &Call, write: &Write) -> WriteResult {
        let Self(reconcile, inner) = self;
        let waited = reconcile.throttled.read();
        wait_for_turn(call, reconcile).await?;
        // A confirmation may have lapsed during the wait.
        let rests_on_reads = write.verb == Verb::Delete && reconcile.reads.was_confirmed();
        if rests_on_reads && reconcile.throttled.read() > waited && !call.confirm().await? {
            return Err(ApiError::conflict("what this reconcile read changed while the delete waited for its turn"));
        }
        inner.write(call, write).await
    }
}

/// The wait can be far longer than a call may last, so it is given up when the call should end.
/// Whatever ends it also runs the key again.
pub(super) async fn wait_for_turn(Call { plugin, version, .. }: &Call, reconcile: &Reconcile) -> Result<(), ApiError> {
    let Reconcile { queue, key, throttled, .. } = reconcile;
    let Some(per_minute) = plugin.permissions.writes_per_minute(&version.spec) else { return Ok(()) };
    let rate = plugin.ownership.share().of_rate(Rate::per_minute(per_minute));
    let is_serving = || {
        let versions = plugin.active().filter(|_| plugin.ownership.share().has(key));
        versions.is_some_and(|it| [it].into_iter().chain(queue.canary()).any(|it| Arc::ptr_eq(&it, version)))
    };
    // It is first polled only if the write cannot go at once.
    let should_end = async {
        plugin.metrics.braked_writes.inc();
        plugin.throttle.waiting.lock().push(key.clone());
        throttled.start();
        scopeguard::defer! {
            plugin.throttle.waiting.lock().retain(|waiting| waiting != key);
            plugin.metrics.brake_seconds.inc_by(throttled.stop().as_secs_f64());
        }
        plugin.draining.run_until_cancelled(plugin.until(|| (!is_serving()).then_some(()))).await
    };
    tokio::select! {
        biased;
        () = plugin.throttle.admit(rate) => Ok(()),
        _ = should_end => Err(ApiError::new(
            reason::NOT_ALLOWED,
            "this version stopped serving while the write waited for limits.writesPerMinute",
        )),
    }
}
