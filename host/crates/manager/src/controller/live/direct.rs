//! Requests to the API server: they check the grants and, if they write, the leader's gate.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Event;
use pintle_core::{
    Access, ApiError, KindRef, Object, Resource, pointer, reason,
    request::{Notice, ReadOptions, Target, Verb, Write, WriteOptions},
};
use pintle_kube::{Cluster, Recorder, Sighting, resource_of};
use tokio::time::Instant;

use super::{
    Live,
    effect::{
        Effect, {self},
    },
};
use crate::controller::{
    ledger::{Fingerprint, Unseen},
    shadow::SAFE_SUBRESOURCES,
};

const MAX_LOST_RACES: u32 = 3;

pub(super) async fn get(live: &Live, target: &Target, options: ReadOptions) -> Result<Option<Arc<Object>>, ApiError> {
    let (cluster, resource) = live.resolve(&target.kind)?;
    let (query, projection) = options.into_parts("");
    if !query.labels.is_empty() || !query.fields.is_empty() {
        return Err(ApiError::invalid("a live get takes no selectors"));
    }
    // A twin's predicates and `map` come here without passing through the shadow's world.
    if live.controller.is_twin() && !SAFE_SUBRESOURCES.contains(&target.subresource.as_str()) {
        return Err(ApiError::new(reason::NOT_ALLOWED, "a shadow uses no subresource but status and scale"));
    }
    live.authorize(&access("get", &resource, target))?;
    live.controller.metrics.count_api_call("get");
    Ok(cluster.client().get(&resource, target, projection).await?.map(Arc::new))
}

pub(super) async fn list(
    live: &Live,
    kind: &KindRef,
    namespace: &str,
    options: ReadOptions,
) -> Result<Vec<Arc<Object>>, ApiError> {
    let (cluster, resource) = live.resolve(kind)?;
    let (query, projection) = options.into_parts(namespace);
    live.authorize(&Access::to(&kind.cluster, "list", &resource, namespace, query.fields.name().unwrap_or_default()))?;
    live.controller.metrics.count_api_call("list");
    cluster.client().list(&resource, &query, projection).await
}

pub(super) async fn write(live: &Live, write: &Write) -> Result<Option<Arc<Object>>, ApiError> {
    let Write { verb, target, options, .. } = write;
    let (cluster, resource) = live.resolve(&target.kind)?;
    let access = access(verb.rbac(), &resource, target);
    let is_whole = target.subresource.is_empty();
    // As in RBAC, a create has no name to check: that is in its body.
    live.authorize(&Access { name: if *verb == Verb::Create && is_whole { "" } else { access.name }, ..access })?;
    // Both can create an object, unless they say which one they mean.
    let has_uid = || {
        options.uid.is_some()
            || pointer(&write.body, "/metadata/uid").is_some_and(|uid| !["null", "\"\""].contains(&uid))
    };
    if matches!(verb, Verb::Apply | Verb::Update) && is_whole && !has_uid() {
        live.authorize(&Access { verb: "create", ..access })?;
    }
    let feeds = || live.controller.feeds.of_kind(&target.kind.cluster, &resource.group, &resource.kind);
    let before = feeds().iter().find_map(|feed| feed.informer.get(&target.namespace, &target.name).ok()?);
    let is_merge = matches!(verb, Verb::Apply | Verb::MergePatch | Verb::StrategicPatch);
    let stored = match (&options.uid, &options.resource_version) {
        (Some(uid), None) if is_merge && !is_whole => send_pinned(live, cluster, &resource, write, uid).await?,
        _ => send(live, cluster, &resource, write).await?,
    };
    if !options.dry_run {
        note_write(live, &resource, write, before.as_deref(), stored.as_ref());
    }
    Ok(stored.map(Arc::new))
}

async fn send(
    live: &Live,
    cluster: &Cluster,
    resource: &Arc<Resource>,
    write: &Write,
) -> Result<Option<Object>, ApiError> {
    let controller = &live.controller;
    controller.metrics.count_api_call(write.verb.rbac());
    controller.services.gate.guard(cluster.client().write(resource, write, &controller.field_manager)).await
}

/// A patch of a custom resource's status has its metadata thrown away, the UID with it, but not the
/// resource version. So a dry run finds out whose version the write should be conditional on.
async fn send_pinned(
    live: &Live,
    cluster: &Cluster,
    resource: &Arc<Resource>,
    write: &Write,
    uid: &str,
) -> Result<Option<Object>, ApiError> {
    let with = |options| Write { options, ..write.clone() };
    let mut races_left = MAX_LOST_RACES;
    loop {
        let rehearsed =
            send(live, cluster, resource, &with(WriteOptions { dry_run: true, ..write.options.clone() })).await?;
        let Some(current) = rehearsed.filter(|current| current.uid() == uid) else {
            let message = format!("{resource} {:?} no longer has the UID {uid}", write.target.name);
            return Err(ApiError { code: 409, ..ApiError::new("Conflict", message) });
        };
        let pinned =
            with(WriteOptions { resource_version: Some(current.resource_version().into()), ..write.options.clone() });
        match send(live, cluster, resource, &pinned).await {
            Err(error) if error.is_conflict() && races_left > 0 => races_left -= 1,
            other => return other,
        }
    }
}

pub(super) async fn record_event(live: &Live, notice: &Notice) -> Result<(), ApiError> {
    let Target { kind, namespace, .. } = &notice.regarding;
    let (cluster, resource) = live.resolve(kind)?;
    let events = resource_of::<Event>();
    for verb in ["create", "patch"] {
        live.authorize(&Access::to(&kind.cluster, verb, &events, Recorder::namespace_for(namespace), ""))?;
    }
    let controller = &live.controller;
    controller.metrics.count_api_call("event");
    controller.services.gate.guard(cluster.recorder().record(&controller.field_manager, &resource, notice)).await
}

fn access<'a>(verb: &'a str, resource: &'a Resource, target: &'a Target) -> Access<'a> {
    Access {
        subresource: &target.subresource,
        ..Access::to(&target.kind.cluster, verb, resource, &target.namespace, &target.name)
    }
}

/// Lets the key's next run wait for the write, and lets the write's event be known for an echo.
fn note_write(live: &Live, resource: &Resource, write: &Write, before: Option<&Object>, stored: Option<&Object>) {
    let (Some(key), controller, target) = (&live.key, &live.controller, &write.target) else { return };
    let mut feeds = controller.feeds.of_kind(&target.kind.cluster, &resource.group, &resource.kind);
    let sighting = match stored {
        // Finalizers or a grace period turn a delete into an update.
        Some(object) if write.verb != Verb::Delete || object.is_deleting() => Sighting::of_version(object),
        _ => {
            let cached = || feeds.iter().find_map(|feed| feed.informer.get(&target.namespace, &target.name).ok()?);
            let uid = write.options.uid.clone().or_else(|| Some(stored.or(cached().as_deref())?.uid().into()));
            Sighting::of_deletion(&target.namespace, &target.name, &uid.unwrap_or_default())
        }
    };
    // An answer such as a token or an eviction's Status is no version of anything.
    if sighting.uid.is_empty() {
        return;
    }
    let deadline = Instant::now() + controller.services.timers.own_writes_wait;
    feeds.retain(|feed| {
        let covers = stored.is_some_and(|object| feed.informer.spec().query.matches(object));
        // An object that the write took out of the informer's selectors must be seen to leave.
        (covers || feed.informer.holds(&sighting)) && feed.informer.is_readable() && !feed.informer.has_seen(&sighting)
    });
    let unseen = feeds.into_iter().map(|feed| Unseen { feed, sighting: sighting.clone(), deadline }).collect();
    let changes = Fingerprint::of_write(&sighting, target.subresource != "status");
    let effect = stored.map_or(Effect::Changed, |after| effect::of(write, before, after));
    controller.ledger.note_write(key, changes.into_iter().filter(|_| effect != Effect::None), unseen);
    if effect == Effect::Unclear {
        controller.ledger.doubt_echoes(key);
    }
}
