//! `pintle run`: the flags of each part of the host, and the order in which the parts start and stop.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, bail};
use clap::{ArgAction, FromArgMatches};
use pintle_core::{
    LabelSelector, Timers,
    units::{parse_duration, parse_quantity},
};
use pintle_kube::{
    Cluster, WriteGate,
    lease::{self, Election},
};
use pintle_manager::{
    Host, Membership, Setup, Traces,
    debug::admin::{self, BindAddress, Lifecycle},
    rollout, source,
    webhook::{self, Webhooks},
};
use pintle_registry::{Registries, TrustPolicy};
use pintle_testenv::tools;
use pintle_wasm::Sandbox;
use tokio::sync::oneshot;
use tracing::info;

use super::{
    identity::IdentityArgs, kubeconfig::KubeconfigArgs, log_sink, logging::LogArgs, resources, signals::StopSignals,
    webhooks::WebhookArgs,
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pintle run --plugins dist/pintle/plugins/namespace
  pintle run --leader-elect --controller-selector team=storage --log-format json")]
pub struct Args {
    #[command(flatten)]
    kubeconfig: KubeconfigArgs,

    /// Where to keep compiled code and pulled components [default: pintle in the user's cache folder]
    #[arg(long, value_name = "DIR")]
    cache_dir: Option<PathBuf>,

    /// The memory for all guests, their live reads and compiles together, such as 1Gi [default: 3/4 of the
    /// container's limit, or else a part of the machine's memory]
    #[arg(long, value_name = "QUANTITY", value_parser = parse_budget)]
    memory_budget: Option<u64>,

    /// Change one of the host's internal delays, such as shutdown=1m. Repeatable
    #[arg(long = "timer", value_name = "NAME=DURATION", value_parser = parse_timer)]
    timers: Vec<(String, Duration)>,

    #[command(flatten)]
    sources: SourceArgs,

    #[command(flatten)]
    identity: IdentityArgs,

    #[command(flatten)]
    election: ElectionArgs,

    #[command(flatten)]
    endpoints: EndpointArgs,

    #[command(flatten)]
    webhooks: WebhookArgs,

    #[command(flatten)]
    logs: LogArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Controllers")]
struct SourceArgs {
    /// Run the manifests directly in this directory, and follow their changes. Repeatable
    #[arg(long, value_name = "DIR")]
    plugins: Vec<PathBuf>,

    /// Run only the Controller objects and files whose labels match [default: all]
    #[arg(long, value_name = "SELECTOR")]
    controller_selector: Option<LabelSelector>,

    /// Show each of those manifests as a Controller object too, which follows the file
    #[arg(long)]
    mirror_files: bool,

    /// Run only components that are signed as this file asks
    #[arg(long, value_name = "FILE")]
    trust_policy: Option<PathBuf>,

    #[command(flatten)]
    registries: Registries,

    #[arg(skip)]
    is_trial: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Leader election")]
struct ElectionArgs {
    /// Reconcile only while holding a Lease, so that several replicas can run
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "false", default_missing_value = "true")]
    leader_elect: bool,

    /// The Lease's namespace [default: the pod's, or that of the kubeconfig's context]
    #[arg(long, value_name = "NAMESPACE")]
    leader_election_namespace: Option<String>,

    /// The Lease's name. Each installation needs its own
    #[arg(long, value_name = "NAME", default_value = "pintle")]
    leader_election_id: String,

    /// How long standbys wait after the last renewal that they saw
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = parse_duration)]
    leader_election_lease_duration: Duration,

    /// How long the leader may go on writing after its last renewal
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse_duration)]
    leader_election_renew_deadline: Duration,

    /// The time between renewals, and between a standby's tries
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = parse_duration)]
    leader_election_retry_period: Duration,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Endpoints (HOST:PORT, :PORT for every interface, or 0 for none)")]
struct EndpointArgs {
    /// Serves /metrics
    #[arg(long, value_name = "ADDRESS", default_value = ":8080")]
    metrics_bind_address: BindAddress,

    /// Serves /healthz and /readyz
    #[arg(long, value_name = "ADDRESS", default_value = ":8081")]
    health_probe_bind_address: BindAddress,

    /// Serves `pintle status`, `top`, `logs`, `explain`, `diff` and `record`. Off loopback it admits anyone
    #[arg(long, value_name = "ADDRESS", default_value = admin::DEFAULT_ADDRESS)]
    admin_bind_address: BindAddress,

    /// The users of this machine whom the admin endpoint admits, by ID and between commas [default: the host's own,
    /// and root, as which a port-forward arrives]
    #[arg(long, value_name = "UID", value_delimiter = ',', action = ArgAction::Set)]
    admin_users: Vec<u32>,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    args.logs.install();
    let mut signals = StopSignals::listen()?;
    let config = args.kubeconfig.load().await?;
    serve(args, config, &mut signals).await
}

/// Runs the host until a signal comes.
pub(super) async fn serve(args: Args, config: kube::Config, signals: &mut StopSignals) -> anyhow::Result<()> {
    let mut timers = Timers::default();
    for (name, value) in &args.timers {
        timers.set(name, *value).map_err(anyhow::Error::msg)?;
    }
    let cache_dir = args.cache_dir.or_else(tools::user_cache_dir);

    let lease = args.election.into_settings(&config.default_namespace)?;
    let selector = args.sources.controller_selector.as_ref();
    let (setup, is_trial) = (args.identity.into_setup(lease.as_ref(), selector)?, args.sources.is_trial);
    let trust_policy = args.sources.trust_policy.as_deref().map(read_trust_policy).transpose()?;
    let memory = resources::memory_limits(args.memory_budget);
    info!(version = env!("CARGO_PKG_VERSION"), server = %config.cluster_url, memoryBudget = memory.budget, "starting");
    let bound = args.webhooks.bind(&setup.installation, &config.default_namespace, lease.as_ref()).await?;
    let traces = Traces::from_env().await;
    let setup = Setup {
        traces: traces.clone(),
        ignores_accounts: is_trial,
        exemptions: bound.as_ref().map(|it| it.exemptions.clone()),
        trust_policy,
        ..setup
    };
    let home = tokio::select! {
        home = Cluster::start("", config, timers) => home?,
        signal = signals.next() => bail!("{signal} came before the kubeconfig's credentials"),
    };
    let new_sandbox = if is_trial { Sandbox::for_editing } else { Sandbox::new };
    let sandbox = new_sandbox(cache_dir.as_deref(), memory)?;
    let gate = if lease.is_some() { WriteGate::closed() } else { WriteGate::open() };
    let host = Host::new(home.clone(), sandbox, gate.clone(), setup, timers);

    let admin =
        admin::AdminState::new(host.clone(), lease.as_ref().map(|lease| lease.name.clone()), &log_sink::DROPPED);
    admin.serve(&args.endpoints.into()).await?;
    let membership = lease.clone().map(|lease| Membership::join(host.clone(), lease));
    let election = match lease {
        Some(lease) => {
            Some(Election::join(&home, lease, gate.clone(), host.notes().clone(), host.health().clone()).await?)
        }
        None => None,
    };

    let registered_as = bound.as_ref().map(|bound| bound.settings.clone());
    let mut webhooks = bound.map(|bound| Webhooks::start(host.clone(), bound.settings, bound.listener)).transpose()?;

    let options = args.sources.into_options(cache_dir, timers);
    let outcome = pintle_supervisor::run(run_controllers(&host, options, &admin, webhooks.as_mut(), signals)).await;
    gate.close();
    if let Some(election) = election {
        election.leave().await;
    }
    // After a failure reconciles may still run, so the shards are left to expire.
    if let Some(membership) = membership.filter(|_| outcome.is_ok()) {
        tokio::select! {
            () = membership.leave() => {}
            _ = signals.next() => {}
        }
    }
    if let Some(webhooks) = webhooks {
        match registered_as.filter(|_| is_trial) {
            // A trial has no other replica, and no next start at this address.
            Some(webhook::Settings { namespace, name, .. }) => {
                let removed = webhook::unregister(home.client(), &namespace, &name, true);
                if let Ok(Err(error)) = tokio::time::timeout(timers.webhook_drain, removed).await {
                    tracing::warn!("{error:#}");
                }
            }
            None if outcome.is_ok() => tokio::select! {
                () = webhooks.drained() => {}
                _ = signals.next() => {}
            },
            None => {}
        }
        webhooks.stop().await;
    }
    if let Some(traces) = traces {
        traces.flush().await;
    }
    info!("stopped");
    outcome
}

/// Runs until a signal comes or the sources fail, and then until the reconciles in flight have ended.
async fn run_controllers(
    host: &Arc<Host>,
    options: rollout::Options,
    admin: &admin::AdminState,
    webhooks: Option<&mut Webhooks>,
    signals: &mut StopSignals,
) -> anyhow::Result<()> {
    let (started, has_started) = oneshot::channel();
    let mut sources = pin!(async {
        let report_start = async {
            if has_started.await.is_ok() {
                admin.advance_to(Lifecycle::Running);
            }
            std::future::pending().await
        };
        tokio::select! {
            outcome = rollout::run(host.clone(), options, started) => outcome,
            never = report_start => never,
        }
    });
    tokio::select! {
        outcome = &mut sources => {
            host.drain().await;
            return outcome;
        }
        signal = signals.next() => info!(signal, "stopping: reconciles in flight may finish"),
    }
    admin.advance_to(Lifecycle::Stopping);
    webhooks.into_iter().for_each(Webhooks::begin_drain);
    // The sources go on meanwhile, so that a grant that is taken away is still taken away at once.
    tokio::select! {
        () = host.drain() => Ok(()),
        outcome = sources => outcome,
        signal = signals.next() => bail!("a second signal, {signal}, cut short the reconciles in flight"),
    }
}

impl Args {
    /// For `pintle dev`: a trial of one folder's manifests, with no endpoint but the admin's.
    pub(super) fn for_project(dir: &Path, admin: SocketAddr, registries: Registries, webhooks: WebhookArgs) -> Self {
        let no_flags = <Self as clap::Args>::augment_args(clap::Command::new("run")).get_matches_from(["run"]);
        let mut args = Self::from_arg_matches(&no_flags).expect("no flag is required");
        args.sources = SourceArgs { plugins: vec![dir.into()], registries, is_trial: true, ..args.sources };
        args.webhooks = webhooks;
        args.endpoints = EndpointArgs {
            admin_bind_address: BindAddress::At(admin.to_string()),
            admin_users: Vec::new(),
            metrics_bind_address: BindAddress::Off,
            health_probe_bind_address: BindAddress::Off,
        };
        args
    }
}

impl SourceArgs {
    fn into_options(self, cache_dir: Option<PathBuf>, timers: Timers) -> rollout::Options {
        rollout::Options {
            plugin_dirs: self.plugins,
            controller_selector: self.controller_selector.unwrap_or_default(),
            mirrors_files: self.mirror_files,
            registries: self.registries,
            // A trial must neither run another host's controllers nor bring back an earlier trial's build.
            files_only: self.is_trial,
            cache_dir: cache_dir.filter(|_| !self.is_trial),
            timers,
        }
    }
}

impl ElectionArgs {
    fn into_settings(self, default_namespace: &str) -> anyhow::Result<Option<lease::Settings>> {
        if !self.leader_elect {
            return Ok(None);
        }
        let settings = lease::Settings {
            namespace: self.leader_election_namespace.unwrap_or_else(|| default_namespace.into()),
            name: self.leader_election_id,
            lease_duration: self.leader_election_lease_duration,
            renew_deadline: self.leader_election_renew_deadline,
            retry_period: self.leader_election_retry_period,
        };
        settings.check().context("the --leader-election flags are wrong")?;
        Ok(Some(settings))
    }
}

impl From<EndpointArgs> for admin::Endpoints {
    fn from(args: EndpointArgs) -> Self {
        let usual = vec![rustix::process::geteuid().as_raw(), 0];
        Self {
            admin_users: if args.admin_users.is_empty() { usual } else { args.admin_users },
            admin: args.admin_bind_address,
            metrics: args.metrics_bind_address,
            health: args.health_probe_bind_address,
        }
    }
}

/// An empty file is refused, since it may be one that is half written.
fn read_trust_policy(file: &Path) -> anyhow::Result<TrustPolicy> {
    let [document] = &source::read_documents(file)?[..] else { bail!("{} must hold one document", file.display()) };
    TrustPolicy::parse(document).with_context(|| format!("cannot use the trust policy {}", file.display()))
}

fn parse_budget(text: &str) -> Result<u64, String> {
    Some(parse_quantity(text)?).filter(|bytes| *bytes >= 32 << 20).ok_or("it must be at least 32Mi".into())
}

fn parse_timer(text: &str) -> Result<(String, Duration), String> {
    let (name, value) = text.split_once('=').ok_or("it must be NAME=DURATION")?;
    let value = parse_duration(value).map_err(|error| error.to_string())?;
    Timers::default().set(name, value)?;
    Ok((name.into(), value))
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use pintle_testenv::DevCluster;
    use serde_json::Value;

    use super::*;

    /// In process, since no input makes the real binary panic.
    #[tokio::test(flavor = "multi_thread")]
    async fn a_panic_in_a_long_lived_task_stops_the_host_and_releases_the_lease() {
        super::super::install_crypto_provider();
        let cluster = DevCluster::start(pintle_testenv::Options::default()).await.unwrap();
        let kubeconfig = cluster.dir().join("host.kubeconfig");
        std::fs::write(&kubeconfig, cluster.kubeconfig(cluster.admin())).unwrap();
        let config = pintle_kube::kubeconfig::load(Some(&kubeconfig), None).await.unwrap();

        let mut args =
            Args::for_project(cluster.dir(), ([127, 0, 0, 1], 0).into(), Registries::default(), WebhookArgs::default());
        args.sources.plugins.clear();
        args.cache_dir = Some(cluster.dir().join("cache"));
        args.election.leader_elect = true;

        let holder = async || {
            let url = format!("{}/apis/coordination.k8s.io/v1/namespaces/default/leases/pintle", cluster.url());
            let request = cluster.client().get(url).bearer_auth(&cluster.admin().token);
            let lease: Value = request.send().await.unwrap().json().await.unwrap();
            lease["spec"]["holderIdentity"].as_str().map(str::to_owned)
        };
        let panic_once_it_leads = async {
            while holder().await.is_none() {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            pintle_supervisor::spawn::<()>("breaks", async { panic!("on purpose") });
        };
        let mut signals = StopSignals::listen().unwrap();
        let outcome = tokio::select! {
            outcome = serve(args, config, &mut signals) => outcome,
            () = panic_once_it_leads.then(|()| std::future::pending()) => unreachable!(),
            () = tokio::time::sleep(Duration::from_secs(60)) => panic!("the host still runs; the Lease is {:?}'s", holder().await),
        };

        assert_eq!(outcome.unwrap_err().to_string(), "the task that breaks panicked, so this host stops");
        assert_eq!(holder().await.as_deref(), Some(""));
    }
}
