//! `pintle dev`: runs a project's manifests, and builds it again at each save.
//!
//! The host is that of `pintle run`, with the project as its plugin directory. So a swap needs
//! nothing from here but a new `NAME.wasm`.

use std::{
    convert::Infallible,
    future::pending,
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::Context;
use pintle_core::{Timers, marks};
use pintle_kube::{Client, kubeconfig};
use pintle_manager::source::{self, Registries};
use pintle_testenv::{DevCluster, port::Port};
use tracing::{error, info, warn};

use super::{feed, resources::memory_limits, run, signals::StopSignals, stdout::print, webhooks::WebhookArgs};
use crate::workbench::{Changes, Project, Session, crds};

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

    #[command(flatten, next_help_heading = "Webhooks (on loopback, if the cluster is)")]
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
        install_crds(&project, &place.client).await;
        build(&project).await;
        anyhow::Ok(place)
    };
    let mut place = tokio::select! {
        place = prepare => place?,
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
    let webhooks = args.webhooks.for_trial(&place.config, name);
    let host = run::Args::for_project(project.dir(), admin.address(), args.registries, webhooks);
    let outcome = tokio::select! {
        outcome = run::serve(host, place.config.clone(), &mut signals) => outcome,
        failure = failure_of(place.local.as_mut()) => Err(failure.into()),
        never = on_each(&mut source_changes, async || build(&project).await) => match never {},
        never = on_each(&mut crd_changes, async || install_crds(&project, &place.client).await) => match never {},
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
                let cluster = super::cluster::start().await?;
                let kubeconfig = session.write_kubeconfig(&cluster.kubeconfig(cluster.admin()))?;
                (Some(cluster), kubeconfig)
            }
        };
        let config = kubeconfig::load(Some(&kubeconfig), None).await?;
        Ok(Self { client: Client::connect(config.clone(), Timers::default()).await?, local, kubeconfig, config })
    }
}

async fn failure_of(cluster: Option<&mut DevCluster>) -> pintle_testenv::Error {
    match cluster {
        Some(cluster) => cluster.failure().await,
        None => pending().await,
    }
}

async fn on_each(changes: &mut Changes, action: impl AsyncFn()) -> Infallible {
    loop {
        changes.next().await;
        action().await;
    }
}

// Neither of these ends the session when it fails, since the next save may mend it.

async fn build(project: &Project) {
    info!("building");
    let started = Instant::now();
    match project.build(memory_limits(None)).await {
        Ok(file) => info!("built {file} in {:.1}s", started.elapsed().as_secs_f32()),
        Err(error) => error!("the build failed, so nothing is swapped: {error:#}"),
    }
}

async fn install_crds(project: &Project, client: &Client) {
    for crd in crds::read(project.dir()) {
        let install = async {
            let crd = crd?;
            crd.install(client).await.map(|()| crd)
        };
        match install.await {
            Ok(crd) => info!("installed the CRD {}", crd.name()),
            Err(error) => error!("{error:#}"),
        }
    }
}
