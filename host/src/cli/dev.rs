//! `pintle dev`: runs a project's manifests, and builds it again at each save.
//!
//! The host is that of `pintle run`, with the project as its plugin directory. So a swap needs
//! nothing from here but a new `NAME.wasm`.

use std::{
    convert::Infallible,
    future::pending,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::Context;
use k8s_openapi::api::core::v1::Namespace;
use pintle_core::{
    Timers, marks,
    request::{Verb, Write},
};
use pintle_kube::{Client, kubeconfig, resource_of};
use pintle_manager::source;
use pintle_registry::Registries;
use pintle_testenv::{DevCluster, port::Port};
use serde_json::json;
use tracing::{error, info, warn};

use super::{
    cluster_events, feed, resources::memory_limits, run, signals::StopSignals, stdout::print, webhooks::WebhookArgs,
};
use crate::workbench::{
    FileChanges, Project, Session,
    crds::{self, CrdFile},
};

const HELD_CRD_POLL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pintle dev
  pintle dev greeter --kubeconfig ~/.kube/staging

While it runs, `source .pintle/env` in the project aims kubectl and `pintle status` at it.")]
pub struct Args {
    /// The project's folder
    #[arg(default_value = ".")]
    dir: PathBuf,

    /// Install the CRDs and run on this cluster [default: a local one, whatever $KUBECONFIG says]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    #[command(flatten)]
    registries: Registries,

    #[command(flatten, next_help_heading = "Webhooks (on loopback, unless --kubeconfig is given)")]
    webhooks: WebhookArgs,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let project = Project::open(&args.dir)?;
    let mut signals = StopSignals::listen()?;
    let session = Session::begin(project.dir())?;
    feed::install();

    let (mut source_changes, mut crd_changes) = (project.source_changes(), crds::changes(project.dir()));
    let prepare = async {
        let place = Place::find(args.kubeconfig.as_deref(), &session).await?;
        let held = install_crds(crds::read(project.dir()), &place.client).await;
        if place.local.is_some() {
            create_lease_namespaces(project.dir(), &place.client).await?;
        }
        build(&project).await;
        anyhow::Ok((place, held))
    };
    let (mut place, held) = tokio::select! {
        prepared = prepare => prepared?,
        _ = signals.next() => return Ok(()),
    };
    if source::read_manifests(project.dir()).is_ok_and(|manifests| manifests.is_empty()) {
        warn!("{} has no Controller manifest, so nothing runs until it gets one", project.dir().display());
    }

    let admin = Port::reserve().context("could not reserve a port on 127.0.0.1")?;
    let env = session.write_env(&place.kubeconfig, admin.address())?;
    print(&format!("\nIn another terminal, run `source .pintle/env` in the project, or:\n{env}\n"))?;
    info!("following each save, until Ctrl-C");

    // The same for each session of a project, so that the next one mends what a killed one left.
    let name = format!("pintle-dev-{}", &marks::digest(&project.dir().to_string_lossy())[..8]);
    let webhooks = args.webhooks.for_trial(place.local.is_some(), name);
    let host = run::Args::for_project(project.dir(), admin.address(), args.registries, webhooks);
    let outcome = tokio::select! {
        outcome = run::serve(host, place.config.clone(), &mut signals) => outcome,
        never = cluster_events::show(place.config.clone()), if place.local.is_some() => match never {},
        failure = failure_of(place.local.as_mut()) => Err(failure.into()),
        never = follow_source(&project, &mut source_changes) => match never {},
        never = follow_crds(&project, &place.client, &mut crd_changes, held) => match never {},
    };
    // The informers would complain as their cluster goes.
    feed::mute_host();
    outcome
}

/// The cluster to run on.
struct Place {
    local: Option<DevCluster>,
    kubeconfig: PathBuf,
    config: kube::Config,
    client: Client,
}

impl Place {
    async fn find(given: Option<&Path>, session: &Session) -> anyhow::Result<Self> {
        let (local, kubeconfig) = match given {
            Some(path) => (None, std::path::absolute(path)?),
            None => {
                let cluster = super::cluster::start(true).await?;
                let kubeconfig = session.write_kubeconfig(&cluster.kubeconfig(cluster.admin()))?;
                (Some(cluster), kubeconfig)
            }
        };
        let config = kubeconfig::load(Some(&kubeconfig), None).await?;
        Ok(Self { client: Client::connect(config.clone(), Timers::default()).await?, local, kubeconfig, config })
    }
}

/// On a real cluster, they are those of the operators that the manifests replace.
async fn create_lease_namespaces(project: &Path, client: &Client) -> anyhow::Result<()> {
    // The host reports a manifest that cannot be read.
    for lease in source::read_manifests(project).into_iter().flatten().filter_map(|manifest| manifest.spec.lease) {
        let (resource, namespace) = (
            resource_of::<Namespace>(),
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": lease.namespace}}),
        );
        let write = Write::new(Verb::Apply, &resource, "", &lease.namespace, &namespace);
        client
            .write(&resource, &write, "pintle-dev")
            .await
            .with_context(|| format!("could not make a namespace for the Lease {lease}"))?;
    }
    Ok(())
}

async fn failure_of(cluster: Option<&mut DevCluster>) -> pintle_testenv::Error {
    match cluster {
        Some(cluster) => cluster.failure().await,
        None => pending().await,
    }
}

async fn follow_source(project: &Project, changes: &mut FileChanges) -> Infallible {
    loop {
        changes.next().await;
        build(project).await;
    }
}

async fn follow_crds(
    project: &Project,
    client: &Client,
    changes: &mut FileChanges,
    mut held: Vec<CrdFile>,
) -> Infallible {
    loop {
        tokio::select! {
            () = changes.next() => held = install_crds(crds::read(project.dir()), client).await,
            () = tokio::time::sleep(HELD_CRD_POLL), if !held.is_empty() => {
                for crd in std::mem::take(&mut held) {
                    held.extend(install_crd(Ok(crd), client).await);
                }
            }
        }
    }
}

// None of these ends the session when it fails, since the next save may mend it.

async fn build(project: &Project) {
    info!("building");
    let started = Instant::now();
    match project.build(memory_limits(None)).await {
        Ok(file) => info!("built {file} in {:.1}s", started.elapsed().as_secs_f32()),
        Err(error) => error!("the build failed, so nothing is swapped: {error:#}"),
    }
}

/// Gives those that must wait for their converter.
async fn install_crds(crds: Vec<anyhow::Result<CrdFile>>, client: &Client) -> Vec<CrdFile> {
    let mut held = Vec::new();
    for crd in crds {
        held.extend(install_crd(crd, client).await);
    }
    for name in held.iter().map(CrdFile::name) {
        warn!(
            "the CRD {name} waits for a converter, or its objects would lose fields in the new storage version: \
             name it in spec.conversion, or give it `conversion: {{strategy: None}}` if it needs none"
        );
    }
    held
}

async fn install_crd(crd: anyhow::Result<CrdFile>, client: &Client) -> Option<CrdFile> {
    let install = async {
        let crd = crd?;
        if crd.awaits_converter(client).await? {
            return Ok(Some(crd));
        }
        crd.install(client, "pintle-dev", false).await?;
        info!("installed the CRD {}", crd.name());
        anyhow::Ok(None)
    };
    install.await.inspect_err(|error| error!("{error:#}")).ok()?
}
