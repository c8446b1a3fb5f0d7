//! Whether a version's watches bring it an object, and if not, how far the object gets.

use std::collections::BTreeSet;

use pintle_core::{
    Access, Key, Projection, Query,
    description::{Kinds, Route, Watch},
};

use super::inquiry::{CachedCopy, Gate, Inquiry, Stop, with_timeout};
use crate::{
    accounts::Refusal,
    plugin::{Plugin, Version},
};

pub(super) struct Reach {
    pub holdings: Vec<CachedCopy>,
    /// With no holdings: the furthest that any watch lets it get.
    pub stop: Option<Stop>,
    /// Some watch makes keys of its kind.
    pub is_meant_as_key: bool,
}

pub(super) async fn reach(plugin: &Plugin, version: &Version, inquiry: &Inquiry) -> Reach {
    let (mut holdings, mut stops, mut is_meant_as_key) = (Vec::new(), Vec::new(), false);
    for (number, watch) in version.description().watches.iter().enumerate() {
        if *watch.kinds.cluster() == inquiry.key.cluster && is_of_kind(watch, inquiry) {
            is_meant_as_key |= watch.route == Route::Own {};
            match through(plugin, version, number, inquiry).await {
                Ok(holding) => holdings.push(holding),
                Err(stop) => stops.push(stop),
            }
        }
    }
    let furthest = stops.into_iter().max_by_key(|stop| stop.gate);
    let stop = holdings.is_empty().then(|| furthest.or_else(|| unwatched(version, inquiry).err())).flatten();
    Reach { holdings, stop, is_meant_as_key }
}

async fn through(plugin: &Plugin, version: &Version, number: usize, inquiry: &Inquiry) -> Result<CachedCopy, Stop> {
    let Watch { kinds, query, .. } = &version.description().watches[number];
    let (Key { cluster, namespace, name, .. }, resource) = (&inquiry.key, inquiry.kind.preferred());
    let source = version.watches.sources().into_iter().find(|source| {
        let spec = source.informer.spec();
        inquiry.key.is_of(&source.cluster_name, &spec.resource)
            && ["", namespace.as_str()].contains(&spec.query.namespace.as_str())
            && version.watches.served_by(source).is_some_and(|numbers| numbers.contains(&number))
    });
    let cached = source.as_ref().map(|source| source.informer.get(namespace, name));
    if let (Some(source), Some(Ok(Some(object)))) = (&source, &cached) {
        return Ok((source.clone(), object.clone()));
    }

    check_selectors(query, inquiry).await?;
    // A wildcard watches wherever it is granted, and a named watch all that it names or nothing.
    let scope = if let Kinds::Every(_) = kinds { namespace } else { &query.namespace };
    for verb in ["list", "watch"] {
        let access = Access::to(cluster, verb, resource, scope, query.fields.name().unwrap_or_default());
        plugin.permissions.authorize(&version.spec, &access).or_else(|error| Gate::Grant.stop(error.message))?;
    }
    if let Some(account) = version.account_in(cluster).filter(|_| source.is_none())
        && let Err(Refusal::Denied(message)) =
            account.check_follow(resource, scope, query.fields.name().unwrap_or_default())
    {
        return Gate::Grant.stop(message);
    }
    match (&inquiry.live, cached) {
        (Ok(None), _) => Gate::Absent.stop("it does not exist"),
        (_, Some(Err(error))) if error.is_forbidden() => {
            Gate::Grant.stop(format_args!("the host lacks RBAC: {}", error.message))
        }
        (_, Some(Err(error))) => Gate::Cache.stop(error.message),
        (_, None) => {
            Gate::Cache.stop(version.watches.blocker().map_or("its watch has not begun".into(), |it| it.message))
        }
        (Ok(Some(_)), _) => Gate::Cache.stop(match source.and_then(|source| source.informer.trouble()) {
            Some(trouble) => format!("it has not reached the host's cache: {}", trouble.message),
            None => "it has not reached the host's cache yet".into(),
        }),
        (Err(_), _) if query.labels.is_empty() && query.fields.is_empty() => {
            Gate::Absent.stop("it does not exist, as far as the host's cache knows")
        }
        (Err(error), _) => Gate::Selector.stop(format_args!(
            "it does not match the watch's selectors, or does not exist; the host cannot tell which: {}",
            error.message
        )),
    }
}

/// The messages give the selectors, and never the object's values.
async fn check_selectors(query: &Query, inquiry: &Inquiry) -> Result<(), Stop> {
    let Key { namespace, name, .. } = &inquiry.key;
    if !query.namespace.is_empty() && query.namespace != *namespace {
        return Gate::Selector.stop(format_args!("the watch covers only the namespace {}", query.namespace));
    }
    let Ok(Some(object)) = &inquiry.live else { return Ok(()) };
    if !query.labels.matches(|key| object.label(key)) {
        return Gate::Selector.stop(format_args!("its labels do not match the watch's selector {}", query.labels));
    }
    if query.fields.is_empty() {
        return Ok(());
    }
    // Only the server knows what each field of a selector means.
    let alone =
        Query { namespace: namespace.clone(), fields: query.fields.clone().and_named(name), ..Query::default() };
    match with_timeout(inquiry.cluster.client().list(inquiry.kind.preferred(), &alone, Projection::METADATA)).await {
        Ok(matches) if matches.is_empty() => {
            Gate::Selector.stop(format_args!("its fields do not match the watch's selector {}", query.fields))
        }
        _ => Ok(()),
    }
}

fn is_of_kind(watch: &Watch, inquiry: &Inquiry) -> bool {
    match &watch.kinds {
        Kinds::One(kind) => (&kind.group, &kind.kind) == (&inquiry.key.group, &inquiry.key.kind),
        Kinds::Every(kinds) => kinds.pick(&inquiry.kind).is_some(),
    }
}

fn unwatched(version: &Version, inquiry: &Inquiry) -> Result<(), Stop> {
    let (watches, resource) = (&version.description().watches, inquiry.kind.preferred());
    let elsewhere = watches.iter().filter(|watch| is_of_kind(watch, inquiry)).map(|watch| watch.kinds.cluster());
    let elsewhere: BTreeSet<_> =
        elsewhere.map(|name| if name.is_empty() { "the host's own" } else { name.as_str() }).collect();
    let is_wildcard = |watch: &Watch| matches!(&watch.kinds, Kinds::Every(it) if it.cluster == inquiry.key.cluster);
    match Vec::from_iter(elsewhere).join(", ") {
        clusters if !clusters.is_empty() => {
            Gate::Watch.stop(format_args!("the controller watches {resource} only in other clusters: {clusters}"))
        }
        _ if watches.iter().any(is_wildcard) => Gate::Watch.stop(format_args!("its wildcard leaves out {resource}")),
        _ => Gate::Watch.stop(format_args!("the controller does not watch {resource}")),
    }
}
