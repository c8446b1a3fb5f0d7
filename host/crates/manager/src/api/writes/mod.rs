//! A write's way to the API server, as a stack of decorators.
//!
//! The throttle comes before the grants and the Lease, so that those are checked as the write goes out.

mod authorized;
mod conflicts;
mod expected;
mod logged;
mod server;
mod throttled;
mod writer;

use pintle_core::request::Write;

use self::{
    authorized::Authorized,
    conflicts::ConflictTracked,
    expected::Expected,
    logged::Logged,
    server::Server,
    throttled::Throttled,
    writer::{Request, WriteResult, Writer},
};
use super::call::Call;

pub(super) async fn send(call: &Call, write: &Write) -> WriteResult {
    let (cluster, resource) = call.resolve(&write.target.kind)?;
    let request = &Request { call, write, cluster, resource };
    match call.reconcile.as_deref() {
        None => Authorized(Server).write(request).await,
        Some(run) if write.options.dry_run => Logged(run, Authorized(Server)).write(request).await,
        Some(run) => {
            Logged(run, Throttled(run, ConflictTracked(run, Authorized(Expected(run, Server))))).write(request).await
        }
    }
}
