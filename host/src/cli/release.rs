//! `pintle release`: frees the objects that a plugin's finalizer holds, once that plugin is gone.
//!
//! The host never does this by itself. A plugin that is unloaded may be back in a minute, and its
//! finalizer stands for cleaning up that has not happened yet.

use std::sync::Arc;

use anyhow::ensure;
use pintle_core::{
    ApiError, Object, Projection, Timers,
    request::{Verb, Write},
};
use pintle_kube::{Client, Cluster};
use serde_json::json;

use super::{holders, kubeconfig::KubeconfigArgs, stdout::print};

const FIELD_MANAGER: &str = "pintle-release";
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
    let holds = |object: &Object| object.details().finalizers.contains(&finalizer);
    let (holders, mut failures) = holders::search(&cluster, &namespace.unwrap_or_default(), |_| true, holds).await?;
    for object in &holders {
        let name = holders::name_of(object);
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
