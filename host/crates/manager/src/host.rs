//! All the controllers of one process.

use std::{collections::BTreeMap, fs::File, sync::Arc, time::Duration};

use futures::future::join_all;
use parking_lot::Mutex;
use pintle_core::{
    ControllerId, Timers,
    manifest::validate_name,
    status::{HostStatus, InformerStatus},
};
use pintle_kube::{
    Cluster, WriteGate,
    lease::{Health, Notes, Workload},
};
use pintle_wasm::{Budget, Sandbox};

use crate::{
    controller::Controller,
    services::{Services, Setup},
};

pub struct Host {
    services: Arc<Services>,
    controllers: Mutex<Controllers>,
    health: Health,
}

#[derive(Default)]
struct Controllers {
    by_id: BTreeMap<ControllerId, Arc<Controller>>,
    draining: bool,
    /// Both files and objects have been read.
    is_complete: bool,
}

impl Host {
    pub fn new(home: Arc<Cluster>, sandbox: Sandbox, gate: WriteGate, setup: Setup, timers: Timers) -> Arc<Self> {
        let services = Arc::new(Services::new(home, sandbox, gate, setup, timers));
        let health = Health::new(timers.stall);
        let host = Arc::new(Self { services, controllers: Mutex::default(), health });
        let (weak, period) = (Arc::downgrade(&host), (timers.stall / 4).min(Duration::from_secs(1)));
        pintle_supervisor::spawn("checks the host's health", async move {
            while weak.upgrade().inspect(|host| host.check_health()).is_some() {
                tokio::time::sleep(period).await;
            }
        });
        host
    }

    pub fn home(&self) -> &Arc<Cluster> {
        &self.services.home
    }

    pub(crate) fn services(&self) -> &Arc<Services> {
        &self.services
    }

    pub fn gate(&self) -> &WriteGate {
        &self.services.gate
    }

    /// What its leaders tell one another, if it stands for election.
    pub fn notes(&self) -> &Notes {
        &self.services.notes
    }

    pub fn health(&self) -> &Health {
        &self.health
    }

    pub(crate) fn budget(&self) -> &Budget {
        self.services.sandbox.budget()
    }

    /// Reports progress, if tasks run, no controller is stuck, and the process can still open a connection.
    pub(crate) fn check_health(&self) {
        let knows_every_name = self.knows_every_name();
        let (tenants, controllers): (Vec<_>, Vec<_>) =
            self.controllers().into_iter().partition(|it| it.id().is_tenant());
        // Whether a tenant's runs is left out, or a tenant could keep every standby from being ready.
        tenants.iter().for_each(|controller| _ = controller.check_health());
        let name = |controller: &Arc<Controller>| controller.name().to_owned();
        let running = controllers.iter().filter(|controller| controller.check_health()).map(name).collect();
        let wanted = knows_every_name.then(|| controllers.iter().map(name).collect());
        let spare_file = File::open("/dev/null").map_err(|error| format!("it cannot open a file: {error}"));
        self.health.report(spare_file.map(|_| Workload { running, wanted }));
    }

    /// Why it should get no traffic.
    ///
    /// A plugin that is broken everywhere is no cause, or a rolling update would never end. One that only this replica
    /// cannot run is, so that the update stops before it has replaced the replicas that can.
    pub(crate) fn unreadiness(&self) -> Option<String> {
        let (registered, is_standby) =
            (self.services.registered(), self.notes().are_on_a_lease() && !self.gate().is_open());
        if self.services.setup.exemptions.is_some() && !registered.has_joined {
            let cause = registered.trouble.as_ref().map_or(String::new(), |trouble| format!(": {trouble}"));
            return Some(format!("it does not serve webhooks yet{cause}"));
        }
        let shortfall = || self.health.shortfall().or(registered.shortfall.clone());
        self.health.sickness().or_else(|| is_standby.then(shortfall)?)
    }

    /// Whether a controller that it lacks has no manifest. A broken file that has never given a name goes by its
    /// path, and may be any controller's.
    pub(crate) fn knows_every_name(&self) -> bool {
        let Controllers { by_id, is_complete, .. } = &*self.controllers.lock();
        *is_complete && by_id.keys().all(|id| id.is_tenant() || validate_name(&id.name).is_ok())
    }

    /// From now on, a controller that it lacks has no manifest.
    pub(crate) fn mark_complete(&self) {
        self.controllers.lock().is_complete = true;
    }

    /// Makes it on first use. It is idle until a version is flipped in.
    pub fn controller(&self, id: &ControllerId) -> Arc<Controller> {
        let Controllers { by_id, draining, .. } = &mut *self.controllers.lock();
        let controller = by_id.entry(id.clone()).or_insert_with(|| Controller::start(id, self.services.clone()));
        self.services.names.take(id);
        if *draining {
            controller.plugin.draining.cancel();
        }
        controller.clone()
    }

    /// One that is no tenant's.
    pub(crate) fn find(&self, name: &str) -> Option<Arc<Controller>> {
        self.controllers.lock().by_id.get(&ControllerId::new("", name)).cloned()
    }

    /// Sorted by namespace and name.
    pub fn controllers(&self) -> Vec<Arc<Controller>> {
        self.controllers.lock().by_id.values().cloned().collect()
    }

    /// Lets its reconciles finish first. Wait for this before using the name again, or a key
    /// could run twice at once.
    pub async fn remove(&self, id: &ControllerId) {
        let Some(controller) = self.controllers.lock().by_id.get(id).cloned() else { return };
        self.wind_down(std::slice::from_ref(&controller)).await;
        controller.plugin.removed.cancel();
        let by_id = &mut self.controllers.lock().by_id;
        by_id.remove(id);
        for (waiter, key) in self.services.names.release(id) {
            by_id.get(&waiter).inspect(|waiter| waiter.queue.wake_readers(|_| [key].into()));
        }
        self.services.hooks_changed.notify_one();
        tracing::info!(controller = controller.name(), "removed");
    }

    /// Starts no more reconciles, and waits for those in flight.
    pub async fn drain(&self) {
        self.controllers.lock().draining = true;
        self.wind_down(&self.controllers()).await;
    }

    async fn wind_down(&self, controllers: &[Arc<Controller>]) {
        controllers.iter().for_each(|controller| controller.plugin.draining.cancel());
        self.services.shards_changed.notify_one();
        let ended = controllers.iter().map(|it| futures::future::join(it.workers.idle(), it.plugin.lease.released()));
        let (idle, limit) = (join_all(ended), self.services.timers.shutdown);
        if tokio::time::timeout(limit, idle).await.is_err() {
            tracing::warn!("giving up on reconciles that still run after {limit:?}");
        }
    }

    pub fn status(&self) -> HostStatus {
        HostStatus {
            version: env!("CARGO_PKG_VERSION").into(),
            leader: self.gate().is_open(),
            controllers: self.controllers().iter().map(|controller| controller.status()).collect(),
            informers: self.informer_statuses(),
        }
    }

    /// Of every cluster.
    pub fn informer_statuses(&self) -> Vec<InformerStatus> {
        let clusters = [self.home().clone()].into_iter().chain(self.services.remotes.all());
        clusters
            .flat_map(|cluster| cluster.informer_statuses())
            .chain(self.services.accounts.informer_statuses())
            .collect()
    }
}
