//! One API server, and all that the host knows of it.

use std::sync::Arc;

use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use pintle_core::{ApiError, FieldSelector, Projection, Query, Resource, Timers, reason, status::InformerStatus};
use smol_str::SmolStr;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    CacheQuota, Catalog, Client, EventRecorder, InformerHandle, InformerSpec, Lane, discovery, informers::Informers,
    link::Link, resource_of, schemas::Schemas,
};

/// Dropping it ends the informers that are its own.
pub struct Cluster {
    /// Of the informers.
    pub(crate) link: Link,
    /// For all other requests.
    client: Client,
    informers: Arc<Informers>,
    recorder: EventRecorder,
    schemas: Arc<Schemas>,
    _stop_on_drop: Option<DropGuard>,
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
        let link = Link { label: label.into(), client, catalog, rediscover, rewinds, quota: None, timers, stop };
        let informers = Informers::new(link.clone());
        link.spawn(discovery::run(link.clone(), informers.clone(), publish));
        let (client, recorder) = (link.client.clone(), EventRecorder::new(link.client.clone()));
        let _stop_on_drop = Some(link.stop.clone().drop_guard());
        Arc::new(Self { link, client, informers, recorder, schemas, _stop_on_drop })
    }

    /// The same cluster and caches, with every other request going out as `user`.
    pub fn impersonating(&self, user: &str) -> Self {
        let client = self.client.impersonating(user);
        let (link, informers, schemas) = (self.link.clone(), self.informers.clone(), self.schemas.clone());
        Self { recorder: EventRecorder::new(client.clone()), link, client, informers, schemas, _stop_on_drop: None }
    }

    /// Gives it caches of its own, which its client fills, and which nobody else hears of.
    pub fn with_own_caches(self, label: &str, quota: Arc<CacheQuota>) -> Self {
        let (client, stop) = (self.client.clone(), self.link.stop.child_token());
        let link = Link { label: label.into(), client, quota: Some(quota), stop: stop.clone(), ..self.link };
        Self { informers: Informers::new(link.clone()), link, _stop_on_drop: Some(stop.drop_guard()), ..self }
    }

    /// The same for a cluster and for all that impersonate in it.
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.schemas).addr()
    }

    pub fn client(&self) -> &Client {
        &self.client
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

    /// Tells this cluster from any other: the UID of the APIService `v1.`, which the server makes as it first starts.
    /// It waits out an outage.
    pub async fn read_uid(&self) -> Result<SmolStr, ApiError> {
        let (services, core) = (resource_of::<APIService>(), Query::one("", "v1."));
        let mut failures = 0;
        loop {
            match self.client.list(&services, &core, Projection::METADATA).await {
                Err(error) if error.is_transient() => tokio::time::sleep(self.link.retry_delay(failures)).await,
                listed => {
                    let absent = || ApiError::new(reason::NOT_FOUND, "there is no APIService v1.");
                    return Ok(listed?.first().ok_or_else(absent)?.uid().into());
                }
            }
            failures = failures.saturating_add(1);
        }
    }

    /// Refuses a path that the kind's schema rules out.
    pub async fn check_fields(&self, resource: &Resource, fields: &FieldSelector) -> Result<(), ApiError> {
        self.schemas.check(&self.link, resource, fields).await
    }

    /// Refuses this many more informers if a tenant's quota has no room for them.
    pub fn check_room_for(&self, informers: usize) -> Result<(), ApiError> {
        self.link.quota.iter().try_for_each(|quota| quota.check_room_for(informers))
    }

    pub fn shares_caches_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.informers, &other.informers)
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
