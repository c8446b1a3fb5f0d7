//! One API server, and all that the host knows of it.

use std::sync::Arc;

use pintle_core::{ApiError, FieldSelector, Resource, Timers, status::InformerStatus};
use smol_str::SmolStr;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    Catalog, Client, EventRecorder, InformerHandle, InformerSpec, Lane, discovery, informers::Informers, link::Link,
    schemas::Schemas,
};

/// Dropping it ends its informers.
pub struct Cluster {
    pub(crate) link: Link,
    informers: Arc<Informers>,
    recorder: EventRecorder,
    schemas: Schemas,
    _stop_on_drop: DropGuard,
}

impl Cluster {
    /// Starts discovery in the background. `label` is what logs and status call the cluster.
    pub async fn start(label: &str, config: kube::Config, timers: Timers) -> anyhow::Result<Arc<Self>> {
        Ok(Self::with_client(label, Client::connect(config, timers).await?, timers))
    }

    pub(crate) fn with_client(label: &str, client: Client, timers: Timers) -> Arc<Self> {
        let (publish, catalog) = watch::channel(Arc::default());
        let stop = CancellationToken::new();
        let (rediscover, rewinds, schemas) = Default::default();
        let link = Link { label: label.into(), client, catalog, rediscover, rewinds, timers, stop };
        let informers = Informers::new(link.clone());
        link.spawn(discovery::run(link.clone(), informers.clone(), publish));
        let recorder = EventRecorder::new(link.client.clone());
        Arc::new(Self { _stop_on_drop: link.stop.clone().drop_guard(), link, informers, recorder, schemas })
    }

    pub fn client(&self) -> &Client {
        &self.link.client
    }

    /// A client with connections of its own, which no other traffic can hold up. It does its work
    /// on the runtime that this is called on.
    pub async fn separate_client(&self) -> anyhow::Result<Client> {
        self.link.client.separate(self.link.timers).await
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

    /// Refuses a path that the kind's schema rules out.
    pub async fn check_fields(&self, resource: &Resource, fields: &FieldSelector) -> Result<(), ApiError> {
        self.schemas.check(&self.link, resource, fields).await
    }

    /// Whether an informer with exactly this spec runs.
    pub fn has_informer(&self, spec: &InformerSpec) -> bool {
        self.informers.has(spec)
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
