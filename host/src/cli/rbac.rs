//! `pintle rbac`: the least RBAC with which a manifest works.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, ensure};
use pintle_core::manifest::Manifest;
use pintle_manager::source;

use super::{
    kubeconfig::KubeconfigArgs,
    stdout::{note, print_yaml},
};
use crate::rbac::{Options, Rbac, RbacObject, Survey};

const SURVEY_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pintle rbac controller.yaml | kubectl apply -f -
  pintle rbac controller.yaml --offline --service-account pintle-system:pintle")]
pub struct Args {
    /// Files with Controller or NamespacedController manifests
    #[arg(required = true, value_name = "MANIFEST")]
    manifests: Vec<PathBuf>,

    #[command(flatten)]
    options: Options,

    /// Print the rules for this entry of spec.clusters, to be applied there [default: the host's own cluster]
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,

    /// Do not ask the cluster for its API groups, the host's account, or roles that are no longer needed
    #[arg(long, conflicts_with_all = ["kubeconfig", "context"])]
    offline: bool,

    #[command(flatten)]
    kubeconfig: KubeconfigArgs,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (cluster, mut manifests) = (args.cluster.as_deref().unwrap_or_default(), Vec::new());
    for path in &args.manifests {
        let in_file = source::read_manifests(path)?;
        ensure!(!in_file.is_empty(), "{} holds no Controller", path.display());
        manifests.extend(in_file);
    }
    for Manifest { id, spec, .. } in &manifests {
        let is_known = cluster.is_empty() || spec.clusters.contains_key(cluster);
        ensure!(is_known, "the controller {id} has no cluster {cluster:?} in spec.clusters");
    }

    // The usual kubeconfig says nothing about another cluster.
    let is_offline = args.offline || (args.cluster.is_some() && !args.kubeconfig.is_given());
    let names: Vec<_> = manifests.iter().filter(|it| !it.id.is_tenant()).map(|it| it.id.name.as_str()).collect();
    let survey = if is_offline { Survey::default() } else { survey_if_reachable(&args.kubeconfig, &names).await? };
    let controllers: Vec<_> = manifests.iter().map(|manifest| (&manifest.id, &manifest.spec)).collect();
    let Rbac { wanted, obsolete, notes, .. } = Rbac::of(&controllers, cluster, &args.options, survey);
    notes.iter().for_each(|text| note(text));
    wanted.into_iter().chain(obsolete.into_iter().map(RbacObject::emptied)).try_for_each(|it| print_yaml(&it))
}

/// Only a cluster that the user has named must answer.
pub(super) async fn survey_if_reachable(kubeconfig: &KubeconfigArgs, controllers: &[&str]) -> anyhow::Result<Survey> {
    match async { Survey::take(&kubeconfig.connect_within(SURVEY_TIMEOUT).await?, controllers).await }.await {
        Err(error) if !kubeconfig.is_given() => {
            note(&format!("roles that are no longer needed stay, since the cluster could not be asked: {error:#}"));
            Ok(Survey::default())
        }
        taken => taken.context("could not ask the cluster"),
    }
}
