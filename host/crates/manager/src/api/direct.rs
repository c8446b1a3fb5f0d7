//! Live reads and Events: requests to the API server that need only the grants, and for an Event the Lease.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Event;
use pintle_core::{
    Access, ApiError, KindRef, Object, Resource,
    request::{Notice, ReadOptions, Target},
};
use pintle_kube::{EventRecorder, InformerSpec, resource_of};

use super::call::Call;

pub(super) async fn get(call: &Call, target: &Target, options: ReadOptions) -> Result<Option<Arc<Object>>, ApiError> {
    let (cluster, resource) = call.resolve(&target.kind)?;
    let (query, projection) = options.into_parts("");
    if query.has_selectors() {
        return Err(ApiError::invalid("a live get takes no selectors"));
    }
    call.authorize(&access("get", &resource, target))?;
    call.require_account().await?;
    call.plugin.metrics.count_api_call("get");
    match cluster.client().get(&resource, target, projection).await? {
        Some(object) => call.live_reads.hold(Arc::new(object)).await.map(Some),
        None => Ok(None),
    }
}

pub(super) async fn list(
    call: &Call,
    kind: &KindRef,
    namespace: &str,
    options: ReadOptions,
) -> Result<Vec<Arc<Object>>, ApiError> {
    let (cluster, resource) = call.resolve(kind)?;
    let (query, projection) = options.into_parts(namespace);
    call.authorize(&Access::to(&kind.cluster, "list", &resource, namespace, query.fields.name().unwrap_or_default()))?;
    call.require_account().await?;
    call.plugin.metrics.count_api_call("list");
    let limit = call.version.spec.limits.memory_bytes();
    call.live_reads.list(cluster.client(), &InformerSpec { resource, query, projection }, limit).await
}

pub(super) async fn record_event(call: &Call, notice: &Notice) -> Result<(), ApiError> {
    let Target { kind, namespace, .. } = &notice.regarding;
    let (cluster, resource) = call.resolve(kind)?;
    let events = resource_of::<Event>();
    for verb in ["create", "patch"] {
        call.authorize(&Access::to(&kind.cluster, verb, &events, EventRecorder::namespace_for(namespace), ""))?;
    }
    call.require_account().await?;
    let plugin = &call.plugin;
    plugin.metrics.count_api_call("event");
    call.guard(cluster.recorder().record(&plugin.field_manager, &resource, notice)).await
}

pub(super) fn access<'a>(verb: &'a str, resource: &'a Resource, target: &'a Target) -> Access<'a> {
    Access {
        subresource: &target.subresource,
        ..Access::to(&target.kind.cluster, verb, resource, &target.namespace, &target.name)
    }
}
