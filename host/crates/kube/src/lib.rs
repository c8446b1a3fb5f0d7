//! Kubernetes, with no Wasm: the client, discovery, informers and their stores.

mod built_in;
mod catalog;
mod client;
mod discovery;
mod frames;
mod gate;
mod informer;
mod informers;
pub mod kubeconfig;
pub mod lease;
mod page;
mod paging;
mod recorder;
mod reflector;
mod remotes;
mod requests;
mod store;
mod token_file;
mod transport;

use std::{sync::Arc, time::Duration};

pub use built_in::resource_of;
pub use catalog::Catalog;
pub use client::Client;
pub use gate::WriteGate;
pub use informer::{Informer, InformerId, InformerSpec, Listener};
use informers::Informers;
pub use informers::{InformerHandle, Lane};
use pintle_core::{ApiError, Backoff, Timers, status::InformerStatus};
pub use recorder::EventRecorder;
pub use remotes::Remotes;
use smol_str::SmolStr;
use tokio::sync::{Notify, watch};
use tokio_util::sync::{CancellationToken, DropGuard};
pub use transport::{RequestLabels, request_counts};

/// One API server, and all that the host knows of it. Dropping it ends its informers.
pub struct Cluster {
    link: Link,
    informers: Arc<Informers>,
    recorder: EventRecorder,
    _stop_on_drop: DropGuard,
}

/// What a cluster's background tasks share.
#[derive(Clone)]
struct Link {
    label: Arc<str>,
    client: Client,
    catalog: watch::Receiver<Arc<Catalog>>,
    /// Asks discovery to look again.
    rediscover: Arc<Notify>,
    timers: Timers,
    stop: CancellationToken,
}

impl Cluster {
    /// Starts discovery in the background. `label` is what logs and status call the cluster.
    pub fn start(label: &str, config: kube::Config, timers: Timers) -> anyhow::Result<Arc<Self>> {
        Ok(Self::with_client(label, Client::new(config, timers)?, timers))
    }

    fn with_client(label: &str, client: Client, timers: Timers) -> Arc<Self> {
        let (publish, catalog) = watch::channel(Arc::default());
        let stop = CancellationToken::new();
        let link = Link { label: label.into(), client, catalog, rediscover: Arc::default(), timers, stop };
        let informers = Informers::new(link.clone());
        link.spawn(discovery::run(link.clone(), informers.clone(), publish));
        let recorder = EventRecorder::new(link.client.clone());
        Arc::new(Self { _stop_on_drop: link.stop.clone().drop_guard(), link, informers, recorder })
    }

    pub fn client(&self) -> &Client {
        &self.link.client
    }

    /// A client with connections of its own, which no other traffic can hold up. It does its work
    /// on the runtime that this is called on.
    pub fn separate_client(&self) -> anyhow::Result<Client> {
        Client::new(self.link.client.config()?, self.link.timers)
    }

    /// The namespace of the kubeconfig's context, or of the pod.
    pub fn default_namespace(&self) -> String {
        self.link.client.config().map_or_else(|_| "default".into(), |config| config.default_namespace)
    }

    pub fn catalog(&self) -> watch::Receiver<Arc<Catalog>> {
        self.link.catalog.clone()
    }

    pub fn current_catalog(&self) -> Arc<Catalog> {
        self.link.catalog.borrow().clone()
    }

    /// Asks the server for the group and name of each kind. If the catalog lacks one, it catches up.
    pub async fn kinds_served_now(&self) -> Result<Vec<(SmolStr, SmolStr)>, ApiError> {
        let (served, catalog) = (discovery::kinds_served_now(self.client()).await?, self.current_catalog());
        if served.iter().any(|(group, kind)| catalog.kind(group, kind).is_none()) {
            self.link.rediscover.notify_one();
        }
        Ok(served)
    }

    /// Shares the informer with exactly this spec, starting it if need be.
    pub fn informer(&self, spec: InformerSpec) -> InformerHandle {
        self.informers.acquire(spec, Lane::Named)
    }

    pub fn informer_in(&self, lane: Lane, spec: InformerSpec) -> InformerHandle {
        self.informers.acquire(spec, lane)
    }

    /// Shares a synced informer that has all that `wanted` would, if there is one.
    pub fn covering_informer(&self, wanted: &InformerSpec) -> Option<InformerHandle> {
        self.informers.covering(wanted)
    }

    pub fn informer_statuses(&self) -> Vec<InformerStatus> {
        self.informers.statuses()
    }

    pub fn recorder(&self) -> &EventRecorder {
        &self.recorder
    }
}

impl Link {
    /// Runs `task` for as long as the cluster lives.
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        pintle_supervisor::spawn("follows a cluster", self.stop.clone().run_until_cancelled_owned(task));
    }

    /// How long to wait after a failure that follows `earlier` others. Jitter keeps many informers
    /// from returning to a recovering server all at once.
    fn retry_delay(&self, earlier: u32) -> Duration {
        let backoff = Backoff { base: Duration::from_millis(200), cap: self.timers.retry_cap };
        backoff.delay(earlier).mul_f64(1.0 - fastrand::f64() / 4.0)
    }
}
