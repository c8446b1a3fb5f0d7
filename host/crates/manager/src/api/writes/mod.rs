//! A write's way to the API server, as a stack of decorators.
//!
//! The throttle comes before discovery, the grants and the Lease, so that those are asked as the write goes out.

mod authorized;
mod conflicts;
mod expected;
mod logged;
mod reviewed;
mod server;
mod throttled;
mod writer;

use pintle_core::{ApiError, request::Write};

use self::{
    authorized::Authorized,
    conflicts::ConflictTracked,
    expected::Expected,
    logged::Logged,
    reviewed::Reviewed,
    server::ApiServer,
    throttled::Throttled,
    writer::{Resolved, WriteResult, Writer},
};
use super::call::Call;

/// A tenant's write limit is its operator's, so it covers dry runs and Events too.
pub(super) async fn wait_if_tenant(call: &Call) -> Result<(), ApiError> {
    match call.reconcile.as_deref() {
        Some(run) if call.plugin.id.is_tenant() => throttled::wait_for_turn(call, run).await,
        _ => Ok(()),
    }
}

pub(super) async fn send(call: &Call, write: &Write) -> WriteResult {
    match call.reconcile.as_deref() {
        None => Resolved(Authorized(Reviewed(ApiServer))).write(call, write).await,
        Some(run) if write.options.dry_run => {
            wait_if_tenant(call).await?;
            Logged(run, Resolved(Authorized(Reviewed(ApiServer)))).write(call, write).await
        }
        Some(run) => {
            let sender = ConflictTracked(run, Authorized(Reviewed(Expected(run, ApiServer))));
            Logged(run, Throttled(run, Resolved(sender))).write(call, write).await
        }
    }
}
