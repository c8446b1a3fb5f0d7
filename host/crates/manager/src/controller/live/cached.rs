//! Reads from informers and discovery: they check the grants, find or start an informer, and subscribe.

use std::sync::Arc;

use pintle_core::{
    Access, ApiError, FieldSelector, KindRef, Object, Projection, Query, Resource,
    request::{ReadOptions, Target},
};
use pintle_kube::{Catalog, Cluster, Informer, InformerSpec, Lane};
use pintle_runtime::api::KindView;

use super::{
    Live,
    confirm::{ServerRead, versions_of},
};
use crate::controller::{Feed, subscriptions::Topic};

pub(super) async fn get(live: &Live, target: Target, options: ReadOptions) -> Result<Option<Arc<Object>>, ApiError> {
    let Target { kind, namespace, name, .. } = target;
    let (cluster, resource) = live.resolve(&kind)?;
    resource.check_scope(&namespace)?;
    live.authorize(&Access::to(&kind.cluster, "get", &resource, &namespace, &name))?;

    let is_own = live
        .key
        .as_ref()
        .is_some_and(|key| key.is_of(&kind.cluster, &resource) && key.namespace == namespace && key.name == name);
    let (subscribes, is_guarded) = (!options.unsubscribed, options.guarded);
    let (mut query, projection) = options.into_parts(&namespace);
    query.fields = query.fields.and_named(&name);
    let wanted = InformerSpec { resource, query, projection };
    let feed = feed_for(live, &kind, cluster, &wanted, &name)?;

    if subscribes {
        let (source, sort_key) = (feed.clone(), Object::sort_key_of(&namespace, &name).into());
        live.subscribe(match is_own && live.version()?.routes_to_self(&feed) {
            true => Topic::OwnObject { source, sort_key },
            false => Topic::Object { source, sort_key },
        })?;
    }
    feed.informer.settle(live.controller.services.timers.sync_wait).await;
    let query = feed.informer.left_to_check(&wanted.query);
    let found = feed.informer.get(&namespace, &name)?.filter(|object| query.matches(object));
    if is_guarded {
        return Ok(found);
    }
    Ok(noted(live, cluster, &feed.informer, &wanted.query, Vec::from_iter(found)).await?.pop())
}

pub(super) async fn list(
    live: &Live,
    kind: &KindRef,
    namespace: &str,
    options: ReadOptions,
) -> Result<Vec<Arc<Object>>, ApiError> {
    let (cluster, resource) = live.resolve(kind)?;
    resource.check_namespace(namespace)?;
    let (subscribes, is_guarded) = (!options.unsubscribed, options.guarded);
    let (query, projection) = options.into_parts(namespace);
    let wanted = InformerSpec { resource, query, projection };
    let feed = feed_for(live, kind, cluster, &wanted, wanted.query.fields.name().unwrap_or_default())?;

    if subscribes {
        let query = Arc::new(feed.informer.left_to_check(&wanted.query));
        live.subscribe(Topic::List { source: feed.clone(), query })?;
    }
    feed.informer.settle(live.controller.services.timers.sync_wait).await;
    let found = feed.informer.list(&wanted.query)?;
    if is_guarded { Ok(found) } else { noted(live, cluster, &feed.informer, &wanted.query, found).await }
}

/// Keeps a reconcile's read for confirming. While its key is in doubt, the server answers in the cache's place.
pub(super) async fn noted(
    live: &Live,
    cluster: &Arc<Cluster>,
    informer: &Informer,
    query: &Query,
    cached: Vec<Arc<Object>>,
) -> Result<Vec<Arc<Object>>, ApiError> {
    let Some(key) = &live.key else { return Ok(cached) };
    let request = ServerRead::new(cluster, informer, query);
    if live.read_log.doubts == 0 {
        live.read_log.note(request, &cached, false);
        return Ok(cached);
    }
    live.controller.metrics.count_api_call("list");
    let current = Box::pin(request.send(informer.spec().projection)).await;
    if !current.as_ref().is_ok_and(|current| versions_of(current) == versions_of(&cached)) {
        live.controller.doubts.raise(key, 1);
    }
    current.inspect(|current| live.read_log.note(request, current, true))
}

/// List and watch are needed even where an informer already runs, so that what one plugin may read
/// never depends on which others are loaded.
fn feed_for(
    live: &Live,
    kind: &KindRef,
    cluster: &Arc<Cluster>,
    wanted: &InformerSpec,
    name: &str,
) -> Result<Arc<Feed>, ApiError> {
    let (controller, version, resource) = (&live.controller, live.version()?, &wanted.resource);
    for verb in ["list", "watch"] {
        live.authorize(&Access::to(&kind.cluster, verb, resource, &wanted.query.namespace, name))?;
    }
    let mut own = controller.feeds.of_kind(&kind.cluster, &resource.group, &resource.kind);
    own.retain(|feed| feed.is_from(cluster) && feed.informer.spec().covers(wanted) && !feed.informer.is_gone());
    if let Some(best) = own.into_iter().max_by_key(|feed| (feed.informer.is_readable(), version.routes_to_self(feed))) {
        return Ok(best);
    }
    let informer = cluster
        .covering_informer(wanted)
        .unwrap_or_else(|| cluster.informer_in(Lane::OnDemand, widest(live, &kind.cluster, wanted, name)));
    Ok(controller.feed(&kind.cluster, cluster, informer))
}

/// As wide as the grants allow, so that a thousand reads do not start a thousand informers.
fn widest(live: &Live, cluster: &str, wanted: &InformerSpec, name: &str) -> InformerSpec {
    let namespace = wanted.query.namespace.as_str();
    let mut scopes = [("", ""), (namespace, ""), ("", name)].into_iter();
    let (namespace, name) = scopes
        .find(|(namespace, name)| may_watch(live, cluster, &wanted.resource, namespace, name))
        .unwrap_or((namespace, name));
    let fields = if name.is_empty() { FieldSelector::default() } else { FieldSelector::named(name) };
    let metadata_only = wanted.projection.metadata_only && wanted.query.fields.reads_only_metadata();
    InformerSpec {
        resource: wanted.resource.clone(),
        query: Query { namespace: namespace.into(), fields, ..Query::default() },
        projection: Projection { metadata_only, ..wanted.projection },
    }
}

fn may_watch(live: &Live, cluster: &str, resource: &Resource, namespace: &str, name: &str) -> bool {
    ["list", "watch"].iter().all(|verb| live.allows(&Access::to(cluster, verb, resource, namespace, name)))
}

pub(super) fn catalog(live: &Live, cluster_name: &str, group: Option<&str>) -> Result<Arc<Catalog>, ApiError> {
    let cluster = live.version()?.cluster(cluster_name)?;
    live.subscribe(Topic::Discovery { cluster: cluster_name.into(), group: group.map(Into::into) })?;
    let catalog = cluster.current_catalog();
    live.note_catalog(cluster_name, group, cluster, &catalog);
    catalog.require_loaded().map(|()| catalog)
}

pub(super) fn kinds(live: &Live, cluster: &str, group: Option<&str>) -> Result<Vec<KindView>, ApiError> {
    let (catalog, grants) = (catalog(live, cluster, group)?, &live.version()?.spec.grants);
    let in_group = catalog.kinds().filter(|kind| group.is_none_or(|group| kind.preferred().group == group));
    let views = in_group.map(|served| {
        let resource = served.preferred();
        let mut namespaces =
            grants.namespaces().map(|namespace| namespace.as_str()).filter(|_| resource.namespaced).chain([""]);
        let mut feeds = live.controller.feeds.of_kind(cluster, &resource.group, &resource.kind);
        feeds.retain(|feed| !feed.informer.is_gone());
        KindView {
            served: served.clone(),
            granted: namespaces.any(|namespace| may_watch(live, cluster, resource, namespace, "")),
            forbidden: feeds.iter().any(|feed| feed.informer.trouble().is_some_and(|error| error.is_forbidden())),
            synced: !feeds.is_empty() && feeds.iter().all(|feed| feed.informer.is_readable()),
        }
    });
    Ok(views.collect())
}
