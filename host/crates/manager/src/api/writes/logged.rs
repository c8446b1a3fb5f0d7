//! Logs each write at `debug`, and each delete at `info` with its reason.

use pintle_core::request::Verb;

use super::writer::{Request, WriteResult, Writer};
use crate::{activity, api::call::Reconcile};

pub(super) struct Logged<'a, W>(pub &'a Reconcile, pub W);

impl<W: Writer> Writer for Logged<'_, W> {
    async fn write(&self, request: &Request<'_>) -> WriteResult {
        let (Self(reconcile, inner), write) = (self, request.write);
        let result = inner.write(request).await;
        activity::wrote(write, &result);
        if write.verb == Verb::Delete && !write.options.dry_run && result.is_ok() {
            reconcile.reads.note_delete();
            let reason = write.options.reason.as_deref().unwrap_or("the plugin asked for it");
            tracing::info!(reason, "deleted {}", write.target.key());
        }
        result
    }
}
