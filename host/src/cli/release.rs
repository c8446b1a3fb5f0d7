//! `pintle release`: frees the objects that a plugin's finalizer holds, once that plugin is gone.
//!
//! The host never does this by itself. A plugin that is unloaded may be back in a minute, and its
//! finalizer stands for cleaning up that has not happened yet.

use std::{collections::HashSet, sync::Arc};

use anyhow::{bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use pintle_core::{
    ApiError, Object, Projection, Query, ServedKind, Timers,
    request::{Verb, Write},
};
use pintle_kube::{Catalog, Client, Cluster};
use serde_json::json;

use super::{kubeconfig::KubeconfigArgs, printable, progress, stdout::print};

const FIELD_MANAGER: &str = "pintle-release";
const LISTS_AT_ONCE: usize = 8;
/// How often an object that keeps changing is read and patched anew.
const TRIES: usize = 10;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pintle release example.com/cleanup --dry-run
  pintle release example.com/cleanup -n shop")]
pub struct Args {
    /// The finalizer's whole name, such as example.com/cleanup
    finalizer: String,

    /// Only list the objects that have it
    #[arg(long)]
    dry_run: bool,

    /// Look only in this namespace [default: in all, and at cluster-scoped objects]
    #[arg(short, long, value_name = "NAMESPACE")]
    namespace: Option<String>,

    #[command(flatten)]
    kubeconfig: KubeconfigArgs,
}

pub async fn run(Args { finalizer, dry_run, namespace, kubeconfig }: Args) -> anyhow::Result<()> {
    ensure!(!is_built_in(&finalizer), "{finalizer} is Kubernetes' own finalizer, not a plugin's");
    let cluster = Cluster::start("", kubeconfig.load().await?, Timers::default()).await?;
    let catalog = discover(&cluster).await?;
    let query = Query { namespace: namespace.unwrap_or_default().into(), ..Query::default() };

    let searched = |kind: &&Arc<ServedKind>| {
        let serves = |verb: &str| kind.verbs.iter().any(|served| served == verb);
        !kind.stale && serves("list") && serves("patch") && (kind.preferred().namespaced || query.namespace.is_empty())
    };
    let list = async |kind: &Arc<ServedKind>| {
        let listed = cluster.client().list(kind.preferred(), &query, Projection::METADATA).await;
        listed.map_err(|error| format!("could not list {}: {error}", kind.preferred()))
    };
    let holds = |object: &Arc<Object>| object.details().finalizers.contains(&finalizer);
    let lists = stream::iter(catalog.kinds().filter(searched)).map(list).buffered(LISTS_AT_ONCE);
    let searches = lists.map_ok(|objects| Vec::from_iter(objects.into_iter().filter(holds))).collect::<Vec<_>>();

    let mut failures: Vec<_> =
        catalog.stale_groups().map(|group| format!("could not search {group}: its API is down")).collect();
    let mut holders = Vec::new();
    // Some objects are served by two groups, as Events are.
    let mut seen = HashSet::new();
    for found in progress::during("Searching every kind", searches).await {
        match found {
            Ok(objects) => holders.extend(objects.into_iter().filter(|object| seen.insert(object.uid().to_owned()))),
            Err(failure) => failures.push(failure),
        }
    }

    for object in &holders {
        let slash = if object.namespace().is_empty() { "" } else { "/" };
        let name = printable::line(&format!("{} {}{slash}{}", object.resource(), object.namespace(), object.name()));
        let outcome = if dry_run { Ok(()) } else { strip(cluster.client(), object.clone(), &finalizer).await };
        match outcome {
            Ok(()) => print(&format!("{} {name}\n", if dry_run { "would release" } else { "released" }))?,
            Err(error) => failures.push(format!("could not release {name}: {error}")),
        }
    }
    ensure!(failures.is_empty(), "some objects may still have {finalizer}:\n{}", failures.join("\n"));
    if holders.is_empty() {
        crate::stderr::write(&format!("No object has the finalizer {finalizer}.\n"));
    }
    Ok(())
}

/// These guard volumes, load balancers and dependents, and their controllers are never gone.
fn is_built_in(finalizer: &str) -> bool {
    let domain = finalizer.split_once('/').map_or(finalizer, |(domain, _)| domain);
    let within = |parent: &str| domain.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    matches!(finalizer, "kubernetes" | "orphan" | "foregroundDeletion") || within("kubernetes.io") || within("k8s.io")
}

async fn discover(cluster: &Cluster) -> anyhow::Result<Arc<Catalog>> {
    let mut catalogs = cluster.catalog();
    let catalog = catalogs.wait_for(|catalog| catalog.is_loaded() || catalog.error().is_some()).await?.clone();
    if let Some(error) = catalog.error().filter(|_| !catalog.is_loaded()) {
        bail!("could not learn which kinds the cluster has: {error}");
    }
    Ok(catalog)
}

/// Each patch names the version that it was made from, so no one else's finalizer is lost or revived.
async fn strip(client: &Client, mut object: Arc<Object>, finalizer: &str) -> Result<(), ApiError> {
    let mut tries = 1..TRIES;
    loop {
        let resource = object.resource();
        let mut finalizers = object.details().finalizers;
        finalizers.retain(|held| held != finalizer);
        let patch = json!({"metadata": {"finalizers": finalizers}});
        let mut write = Write::new(Verb::MergePatch, resource, object.namespace(), object.name(), &patch);
        write.options.resource_version = Some(object.resource_version().into());
        match client.write(resource, &write, FIELD_MANAGER).await {
            Err(error) if error.is_conflict() && tries.next().is_some() => {}
            Err(error) if !error.is_not_found() => return Err(error),
            _ => return Ok(()),
        }
        match client.get(resource, &write.target, Projection::METADATA).await? {
            Some(newer) if newer.uid() == object.uid() => object = Arc::new(newer),
            _ => return Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::is_built_in;

    #[test]
    fn only_kubernetes_own_domains_are_built_in() {
        for ours in ["orphan", "kubernetes.io/pvc-protection", "customresourcecleanup.apiextensions.k8s.io"] {
            assert!(is_built_in(ours), "{ours}");
        }
        for theirs in ["example.com/kubernetes.io", "kubernetes-fleet.io/work", "cluster.x-k8s.io/machine"] {
            assert!(!is_built_in(theirs), "{theirs}");
        }
    }
}
