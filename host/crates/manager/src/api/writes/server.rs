//! Sends a write, if this host still runs its key.

use std::sync::Arc;

use pintle_core::{
    ApiError,
    request::{Verb, Write, WriteOptions},
};
use pintle_runtime::apply::ONLY_IF_ABSENT;

use super::writer::{Request, Sender, WriteResult};

const MAX_LOST_RACES: u32 = 3;

pub(super) struct ApiServer;

impl Sender for ApiServer {
    async fn send(&self, request: &Request<'_>) -> WriteResult {
        let Write { verb, target, options, .. } = request.write;
        let is_merge = matches!(verb, Verb::Apply | Verb::MergePatch | Verb::StrategicPatch);
        match (&options.uid, &options.resource_version) {
            (Some(uid), None) if is_merge && !target.subresource.is_empty() => send_pinned(request, uid).await,
            _ => send(request, request.write).await,
        }
    }
}

async fn send(Request { call, cluster, resource, .. }: &Request<'_>, write: &Write) -> WriteResult {
    let plugin = &call.plugin;
    plugin.metrics.count_api_call(write.verb.rbac());
    let stored = call.guard(cluster.client().write(resource, write, &plugin.field_manager)).await;
    if write.options.resource_version.as_deref() == Some(ONLY_IF_ABSENT) && !write.options.dry_run {
        plugin.creates.note(stored.is_ok());
    }
    Ok(stored?.map(Arc::new))
}

/// A patch of a custom resource's status has its metadata thrown away, the UID with it, but not the
/// resource version. So a dry run finds out whose version the write should be conditional on.
async fn send_pinned(request: &Request<'_>, uid: &str) -> WriteResult {
    let write = request.write;
    let with = |options| Write { options, ..write.clone() };
    until_no_race_is_lost(|| async {
        let current = send(request, &with(WriteOptions { dry_run: true, ..write.options.clone() })).await?;
        let Some(current) = current.filter(|current| current.uid() == uid) else {
            let message = format!("{} {:?} no longer has the UID {uid}", request.resource, write.target.name);
            return Err(ApiError::conflict(message));
        };
        let resource_version = Some(current.resource_version().into());
        Ok(send(request, &with(WriteOptions { resource_version, ..write.options.clone() })).await)
    })
    .await
}

/// An attempt looks at the object, and then writes on the condition that it is unchanged. Its outer error is the look's.
pub(super) async fn until_no_race_is_lost<F>(attempt: impl Fn() -> F) -> WriteResult
where
    F: Future<Output = Result<WriteResult, ApiError>>,
{
    let mut races_left = MAX_LOST_RACES;
    loop {
        match attempt().await? {
            Err(error) if error.is_conflict() && races_left > 0 => races_left -= 1,
            other => return other,
        }
    }
}
