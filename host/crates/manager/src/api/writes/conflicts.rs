//! Tells the conflict tracker of each write, and slows a key that is in a fight.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use pintle_core::{Key, ObjectVersion, Projection};
use pintle_kube::Cluster;
use pintle_runtime::conflicts::{FightRound, ForeignChange, Written};
use tokio::time::{sleep_until, timeout};
use tracing::Instrument;

use super::writer::{Request, Sender, WriteResult};
use crate::{api::call::Reconcile, plugin::Plugin};

const RIVAL_LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct ConflictTracked<'a, S>(pub &'a Reconcile, pub S);

impl<S: Sender> Sender for ConflictTracked<'_, S> {
    async fn send(&self, request: &Request<'_>) -> WriteResult {
        let (Self(Reconcile { queue, key, .. }, inner), &Request { call, write, cluster, .. }) = (self, request);
        // Other subresources answer with other kinds.
        if !matches!(write.target.subresource.as_str(), "" | "status") {
            return inner.send(request).await;
        }
        let (plugin, mut object) = (&call.plugin, write.target.key());
        let foreign_change = foreign_change(plugin, cluster, &object).await;
        let stored = inner.send(request).await?;
        if let Some(stored) = &stored {
            object.name = stored.name().into();
            if object == **key {
                queue.update(|keys, _| keys.history.record_own_write(key, stored));
            }
        }

        let cluster = cluster.id();
        let written = Written { cluster, object: &object, write, stored: stored.as_ref(), foreign_change };
        let round = plugin.conflicts.lock().record(written, &plugin.services.recent_rounds, Instant::now());
        let Some(FightRound { number, update }) = round else { return Ok(stored) };
        if let Some(fight) = update {
            tracing::warn!("{fight}");
            plugin.changed.send_replace(());
        }
        if number == 0 {
            plugin.spawn(report_end_of_fight(plugin.clone(), object).instrument(plugin.span()));
        }
        if plugin.permissions.writes_per_minute(&call.version.spec).is_some() {
            queue.update(|keys, now| keys.records.slow_down(key, number, now));
        }
        Ok(stored)
    }
}

/// What someone else has made of the object since our last write, as far as the caches know.
async fn foreign_change(plugin: &Plugin, cluster: &Cluster, object: &Key) -> Option<ForeignChange> {
    let (ours, should_look_up) = plugin.conflicts.lock().last_write(object)?;
    let (mut sources, version) = (plugin.sources.of_key(object), ObjectVersion::of_version(&ours));
    // A cache that is still behind our last write would look like someone undoing it.
    sources.retain(|it| it.informer.spec().resource == *ours.resource() && it.informer.has_seen(&version));
    let source = sources.into_iter().min_by_key(|source| source.informer.spec().projection.metadata_only)?;
    let found = source.informer.get(&object.namespace, &object.name).ok()?.filter(|it| !it.is_same_version(&ours))?;
    let mut with_managers = None;
    if should_look_up {
        let projection = Projection { metadata_only: true, managed_fields: true };
        let lookup = cluster.client().look_up(ours.resource(), &object.namespace, &object.name, projection);
        with_managers = timeout(RIVAL_LOOKUP_TIMEOUT, lookup).await.ok().and_then(|answer| answer.ok()?);
    }
    Some(ForeignChange {
        ours,
        found,
        is_metadata_only: source.informer.spec().projection.metadata_only,
        with_managers,
    })
}

async fn report_end_of_fight(plugin: Arc<Plugin>, object: Key) {
    let ends = || plugin.conflicts.lock().fight_over(&object, Instant::now()).map(|(_, ends)| ends);
    while let Some(ends) = ends() {
        sleep_until(ends.into()).await;
    }
    tracing::info!("the fight over {object} has ended");
    plugin.changed.send_replace(());
}
