//! Logs each write at `debug`, and each delete at `info` with its reason.

use pintle_core::request::{Verb, Write};

use super::writer::{WriteResult, Writer};
use crate::{
    activity,
    api::call::{Call, Reconcile},
};

pub(super) struct Logged<'a, W>(pub &'a Reconcile, pub W);

impl<W: Writer> Writer for Logged<'_, W> {
    async fn write(&self, call: &Call, write: &Write) -> WriteResult {
        let Self(reconcile, inner) = self;
        let result = inner.write(call, write).await;
        activity::wrote(write, &result);
        if write.verb == Verb::Delete && !write.options.dry_run && result.is_ok() {
            reconcile.reads.note_delete();
            let reason = write.options.reason.as_deref().unwrap_or("the plugin asked for it");
            tracing::info!(reason, "deleted {}", write.target.key());
        }
        result
    }
}
