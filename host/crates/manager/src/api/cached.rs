//! Reads from informers and discovery: they check the grants, find or start an informer, and subscribe.

use std::sync::Arc;

use bytes::Bytes;
use pintle_core::{
    Access, ApiError, FieldSelector, KindRef, Object, Projection, Query, Resource, reason,
    request::{ReadOptions, Target},
};
use pintle_kube::{Catalog, Cluster, Informer, InformerHandle, InformerSpec, Lane, files};
use pintle_runtime::{api::KindView, keys::Topic};
use smol_str::SmolStr;

use super::{
    call::{Call, Reconcile},
    confirm::{ServerRead, versions_of},
};
use crate::{
    accounts::{Account, Refusal},
    plugin::Source,
};

pub(super) async fn get(call: &Call, target: Target, options: ReadOptions) -> Result<Option<Arc<Object>>, ApiError> {
    let Target { kind, namespace, name, .. } = target;
    let (cluster, resource) = call.resolve(&kind)?;
    resource.check_scope(&namespace)?;
    call.authorize(&Access::to(&kind.cluster, "get", &resource, &namespace, &name))?;

    let own_key = call.reconcile.as_ref().map(|reconcile| &reconcile.key);
    let is_own = own_key
        .is_some_and(|key| key.is_of(&kind.cluster, &resource) && key.namespace == namespace && key.name == name);
    let (subscribes, is_guarded, tracked) = (!options.unsubscribed, options.guarded, options.tracked);
    let (mut query, projection) = options.into_parts(&namespace);
    query.fields = query.fields.and_named(&name);
    let wanted = InformerSpec { resource, query, projection };
    let source = source_for(call, &kind, cluster, &wanted, &name).await?;

    if subscribes {
        let sort_key = Object::sort_key_of(&namespace, &name).into();
        let (topic, may_narrow) = match is_own && call.version.routes_to_self(&source) {
            true => (Topic::OwnObject { source: source.clone(), sort_key }, false),
            false => (Topic::Object { source: source.clone(), sort_key }, !selects(&wanted.query, &source, &name)),
        };
        call.subscribe_read(&kind, topic, tracked, may_narrow)?;
    }
    source.informer.settle(call.plugin.services.timers.sync_wait).await;
    let query = source.informer.left_to_check(&wanted.query);
    cluster.check_fields(&wanted.resource, &query.fields).await?;
    let found = source.informer.get(&namespace, &name)?.filter(|object| query.matches(object));
    if is_guarded {
        return Ok(found);
    }
    Ok(noted(call, cluster, &source.informer, &wanted.query, Vec::from_iter(found)).await?.pop())
}

/// Whether a get has selectors that the informer does not apply. The host then looks into the object for the guest.
fn selects(query: &Query, source: &Source, name: &str) -> bool {
    let applied = &source.informer.spec().query;
    !applied.labels.implies(&query.labels) || !FieldSelector::named(name).implies(&query.fields.beyond(&applied.fields))
}

pub(super) async fn list(
    call: &Call,
    kind: &KindRef,
    namespace: &str,
    options: ReadOptions,
) -> Result<Vec<Arc<Object>>, ApiError> {
    let (cluster, resource) = call.resolve(kind)?;
    resource.check_namespace(namespace)?;
    let reader = options.unseen_by.as_ref().map(|name| smol_str::format_smolstr!("{} {name}", call.plugin.name));
    let (subscribes, is_guarded) = (!options.unsubscribed && reader.is_none(), options.guarded);
    let tracked = options.tracked;
    let (query, projection) = options.into_parts(namespace);
    let wanted = InformerSpec { resource, query, projection };
    let source = source_for(call, kind, cluster, &wanted, wanted.query.fields.name().unwrap_or_default()).await?;

    if subscribes {
        let query = Arc::new(source.informer.left_to_check(&wanted.query));
        call.subscribe_read(kind, Topic::List { source: source.clone(), query }, tracked, true)?;
    }
    source.informer.settle(call.plugin.services.timers.sync_wait).await;
    cluster.check_fields(&wanted.resource, &wanted.query.fields.beyond(&source.informer.spec().query.fields)).await?;
    if let Some(reader) = reader {
        return source.informer.list_unseen(reader, &wanted.query);
    }
    let found = source.informer.list(&wanted.query)?;
    if is_guarded { Ok(found) } else { noted(call, cluster, &source.informer, &wanted.query, found).await }
}

/// One of the manifest's named secrets.
pub(super) async fn secret(call: &Call, name: &str) -> Result<Bytes, ApiError> {
    let (secret, services) = (call.version.secret(name, &call.plugin.permissions)?, &call.plugin.services);
    call.subscribe(Topic::Secret(secret.entry.clone()))?;
    let InformerSpec { resource, query, .. } = secret.informer.spec();
    let found = async {
        if let Some(account) = &call.version.account {
            account.require_follow(resource, &secret.entry.namespace, &secret.entry.name).await?;
        }
        secret.informer.settle(services.timers.sync_wait).await;
        noted(call, call.version.cluster("")?, &secret.informer, query, Vec::from_iter(secret.cached()?)).await
    };
    secret.value(call.note_failure(false, found.await)?.pop().as_deref())
}

/// Keeps a reconcile's read for confirming. After a run that read from a stale cache, the server answers instead.
async fn noted(
    call: &Call,
    cluster: &Arc<Cluster>,
    informer: &Informer,
    query: &Query,
    cached: Vec<Arc<Object>>,
) -> Result<Vec<Arc<Object>>, ApiError> {
    let Some(Reconcile { queue, key, reads, .. }) = call.reconcile.as_deref() else { return Ok(cached) };
    let request = ServerRead::new(cluster, informer, query);
    if reads.stale_runs == 0 {
        reads.note(request, &cached, false);
        return Ok(cached);
    }
    call.plugin.metrics.count_api_call("list");
    let current = Box::pin(request.send(&call.live_reads, informer.spec().projection)).await;
    if !current.as_ref().is_ok_and(|current| versions_of(current) == versions_of(&cached)) {
        queue.update(|keys, _| keys.records.distrust_caches(key));
    }
    current.inspect(|current| reads.note(request, current, true))
}

/// List and watch are needed even where an informer already runs, so that what one plugin may read
/// never depends on which others are loaded.
async fn source_for(
    call: &Call,
    kind: &KindRef,
    cluster: &Arc<Cluster>,
    wanted: &InformerSpec,
    name: &str,
) -> Result<Arc<Source>, ApiError> {
    let (plugin, version, resource) = (&call.plugin, &call.version, &wanted.resource);
    for verb in ["list", "watch"] {
        call.authorize(&Access::to(&kind.cluster, verb, resource, &wanted.query.namespace, name))?;
    }
    // As wide as may be, so that a thousand reads start neither a thousand informers nor a thousand reviews.
    let narrowest = (wanted.query.namespace.as_str(), name);
    let wider = [("", ""), (narrowest.0, ""), ("", name)].into_iter();
    let mut wider = wider.filter(|(namespace, name)| may_watch(call, &kind.cluster, resource, namespace, name));
    let permitted = match version.account_in(&kind.cluster) {
        Some(account) => Some(widest_for(account, resource, &mut wider, narrowest).await?),
        None => None,
    };
    let mut own = plugin.sources.of_kind(&kind.cluster, &resource.group, &resource.kind);
    own.retain(|source| source.is_from(cluster) && source.informer.spec().covers(wanted) && !source.informer.is_gone());
    let source = match own.into_iter().max_by_key(|it| (it.informer.is_readable(), version.routes_to_self(it))) {
        Some(best) => best,
        None => {
            cluster.current_catalog().require_watchable(resource)?;
            let mut scope = || permitted.or_else(|| wider.next()).unwrap_or(narrowest);
            let informer = match cluster.covering_informer(wanted) {
                Some(informer) => informer,
                None => start_informer(cluster, widened(wanted, scope()))?,
            };
            plugin.sources.acquire(&kind.cluster, cluster, informer)
        }
    };
    version.admitter.iter().filter(|_| call.is_hook).for_each(|admitter| admitter.sources.add(&source));
    version.lasting.iter().for_each(|lasting| lasting.sources.add(&source));
    Ok(source)
}

/// Reads leave some room for the watches that a controller cannot start without.
fn start_informer(cluster: &Cluster, spec: InformerSpec) -> Result<InformerHandle, ApiError> {
    if files::room_for_watches() <= files::limit() / 16 && !cluster.has_informer(&spec) {
        let (resource, limit) = (&spec.resource, files::limit());
        let message =
            format!("the host's limit of {limit} open files leaves no room to watch {resource}: use a live read");
        return Err(ApiError::new(reason::LIMIT_EXCEEDED, message));
    }
    cluster.check_room_for(usize::from(!cluster.has_informer(&spec)))?;
    Ok(cluster.informer_in(Lane::OnDemand, spec))
}

/// A namespace and a name. Empty means all.
type Scope<'a> = (&'a str, &'a str);

async fn widest_for<'a>(
    account: &Account,
    resource: &Resource,
    wider: impl Iterator<Item = Scope<'a>>,
    narrowest: Scope<'a>,
) -> Result<Scope<'a>, Refusal> {
    for (namespace, name) in wider {
        match account.require_follow(resource, namespace, name).await {
            Err(Refusal::Denied(_)) => {}
            answer => return answer.map(|()| (namespace, name)),
        }
    }
    account.require_follow(resource, narrowest.0, narrowest.1).await.map(|()| narrowest)
}

fn widened(wanted: &InformerSpec, (namespace, name): Scope<'_>) -> InformerSpec {
    let fields = if name.is_empty() { FieldSelector::default() } else { FieldSelector::named(name) };
    let metadata_only = wanted.projection.metadata_only && wanted.query.fields.reads_only_metadata();
    InformerSpec {
        resource: wanted.resource.clone(),
        query: Query { namespace: namespace.into(), fields, ..Query::default() },
        projection: Projection { metadata_only, ..wanted.projection },
    }
}

fn may_watch(call: &Call, cluster: &str, resource: &Resource, namespace: &str, name: &str) -> bool {
    ["list", "watch"].iter().all(|verb| call.allows(&Access::to(cluster, verb, resource, namespace, name)))
}

pub(super) fn catalog(call: &Call, cluster_name: &str, group: Option<&str>) -> Result<Arc<Catalog>, ApiError> {
    let catalog = call.read_catalog(cluster_name, group)?;
    catalog.require_loaded().map(|()| catalog)
}

pub(super) fn kinds(call: &Call, cluster: &str, group: Option<&str>) -> Result<Vec<KindView>, ApiError> {
    let (catalog, grants) = (catalog(call, cluster, group)?, &call.version.spec.grants);
    let in_group = catalog.kinds().filter(|kind| group.is_none_or(|group| kind.preferred().group == group));
    let views = in_group.map(|served| {
        let resource = served.preferred();
        let namespaces = grants.namespaces().map(SmolStr::as_str).filter(|_| resource.namespaced).chain([""]);
        let mut granted = namespaces.filter(|namespace| may_watch(call, cluster, resource, namespace, "")).peekable();
        let is_denied =
            |namespace| call.version.account_in(cluster).is_some_and(|it| it.is_denied(resource, namespace));
        let mut sources = call.plugin.sources.of_kind(cluster, &resource.group, &resource.kind);
        sources.retain(|source| !source.informer.is_gone());
        KindView {
            served: served.clone(),
            granted: granted.peek().is_some(),
            forbidden: sources.iter().any(|source| source.informer.trouble().is_some_and(|error| error.is_forbidden()))
                || (sources.is_empty() && call.version.account.is_some() && granted.any(is_denied)),
            synced: !sources.is_empty() && sources.iter().all(|source| source.informer.is_readable()),
        }
    });
    Ok(views.collect())
}
