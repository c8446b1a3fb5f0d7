//! Searches a cluster for the objects that hold a finalizer.

use std::{collections::HashSet, sync::Arc};

use anyhow::bail;
use futures::{StreamExt, TryStreamExt, stream};
use pintle_core::{Object, Projection, Query, Resource, ServedKind};
use pintle_kube::{Catalog, Cluster};

use super::progress;
use crate::printable;

const LISTS_AT_ONCE: usize = 8;

/// Gives the objects' metadata, and a line for each kind that could not be searched. An empty namespace means everywhere.
pub async fn search(
    cluster: &Cluster,
    namespace: &str,
    is_searched: impl Fn(&Resource) -> bool,
    holds: impl Fn(&Object) -> bool,
) -> anyhow::Result<(Vec<Arc<Object>>, Vec<String>)> {
    let (catalog, query) = (discover(cluster).await?, Query { namespace: namespace.into(), ..Query::default() });
    let searched = |kind: &&Arc<ServedKind>| {
        let (resource, serves) = (kind.preferred(), |verb: &str| kind.verbs.iter().any(|served| served == verb));
        !kind.stale
            && serves("list")
            && serves("patch")
            && (resource.namespaced || namespace.is_empty())
            && is_searched(resource)
    };
    let list = async |kind: &Arc<ServedKind>| {
        let projection = Projection { managed_fields: true, ..Projection::METADATA };
        let listed = cluster.client().list(kind.preferred(), &query, projection).await;
        listed.map_err(|error| format!("could not list {}: {error}", kind.preferred()))
    };
    let lists = stream::iter(catalog.kinds().filter(searched)).map(list).buffered(LISTS_AT_ONCE);
    let searches =
        lists.map_ok(|objects| Vec::from_iter(objects.into_iter().filter(|it| holds(it)))).collect::<Vec<_>>();

    let mut failures: Vec<_> =
        catalog.stale_groups().map(|group| format!("could not search {group}: its API is down")).collect();
    // Some objects are served by two groups, as Events are.
    let (mut holders, mut seen) = (Vec::new(), HashSet::new());
    for found in progress::during("Searching for finalizers", searches).await {
        match found {
            Ok(objects) => holders.extend(objects.into_iter().filter(|object| seen.insert(object.uid().to_owned()))),
            Err(failure) => failures.push(failure),
        }
    }
    Ok((holders, failures))
}

pub fn name_of(object: &Object) -> String {
    let slash = if object.namespace().is_empty() { "" } else { "/" };
    printable::line(&format!("{} {}{slash}{}", object.resource(), object.namespace(), object.name()))
}

async fn discover(cluster: &Cluster) -> anyhow::Result<Arc<Catalog>> {
    let mut catalogs = cluster.catalog();
    let catalog = catalogs.wait_for(|catalog| catalog.is_loaded() || catalog.error().is_some()).await?.clone();
    if let Some(error) = catalog.error().filter(|_| !catalog.is_loaded()) {
        bail!("could not learn which kinds the cluster has: {error}");
    }
    Ok(catalog)
}
