//! What goes around each write: the brake before it, and the bookkeeping after.

use std::sync::Arc;

use pintle_core::{
    ApiError, Object,
    request::{Verb, Write},
};
use pintle_runtime::api::HostApi;

use super::{Live, direct};
use crate::controller::activity;

pub(super) async fn write(live: &Live, write: &Write) -> Result<Option<Arc<Object>>, ApiError> {
    let result = braked(live, write).await;
    if !live.controller.is_twin() {
        activity::wrote(write, &result);
    }
    if write.verb == Verb::Delete && !write.options.dry_run && result.is_ok() {
        live.read_log.note_delete();
        let reason = write.options.reason.as_deref().unwrap_or("the plugin asked for it");
        tracing::info!(reason, "deleted {}", write.target.key());
    }
    result
}

/// The wait comes first, so that the grants and the Lease are checked as the write goes out.
async fn braked(live: &Live, write: &Write) -> Result<Option<Arc<Object>>, ApiError> {
    let (Some(version), Some(key), false) = (&live.version, &live.key, write.options.dry_run) else {
        return direct::write(live, write).await;
    };
    let controller = &live.controller;
    let waited = live.braked.read();
    controller.wait_for_turn(version, key, &live.braked).await?;
    // A confirmation may have lapsed during the wait.
    let rests_on_reads = write.verb == Verb::Delete && live.read_log.was_confirmed();
    if rests_on_reads && live.braked.read() > waited && !live.confirm().await? {
        return Err(ApiError::conflict("what this reconcile read changed while the delete waited for its turn"));
    }
    // Other subresources answer with other kinds.
    if !matches!(write.target.subresource.as_str(), "" | "status") {
        return direct::write(live, write).await;
    }

    let (cluster, mut object) = (version.cluster(&write.target.kind.cluster)?, write.target.key());
    let meddling = controller.meddling(cluster, &object).await;
    let stored = direct::write(live, write).await?;
    if let Some(stored) = &stored {
        object.name = stored.name().into();
        if object == **key {
            controller.history.wrote_own(key, stored);
        }
    }
    if let Some(earlier_rounds) = controller.note_blow(cluster, &object, write, meddling, stored.as_ref())
        && controller.writes_per_minute(version).is_some()
    {
        controller.ledger.rest(key, earlier_rounds);
    }
    Ok(stored)
}
