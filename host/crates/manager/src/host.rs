//! All the controllers of one process.

use std::{collections::BTreeMap, sync::Arc};

use futures::future::join_all;
use parking_lot::Mutex;
use pintle_core::{
    Timers,
    status::{HostStatus, InformerStatus},
};
use pintle_kube::{Cluster, WriteGate, lease::Notes};
use pintle_wasm::Sandbox;

use crate::{controller::Controller, services::Services};

pub struct Host {
    services: Arc<Services>,
    controllers: Mutex<Controllers>,
    notes: Notes,
}

#[derive(Default)]
struct Controllers {
    by_name: BTreeMap<String, Arc<Controller>>,
    draining: bool,
}

impl Host {
    pub fn new(home: Arc<Cluster>, sandbox: Sandbox, gate: WriteGate, timers: Timers) -> Arc<Self> {
        let services = Arc::new(Services::new(home, sandbox, gate, timers));
        Arc::new(Self { services, controllers: Mutex::default(), notes: Notes::default() })
    }

    pub fn home(&self) -> &Arc<Cluster> {
        &self.services.home
    }

    pub fn gate(&self) -> &WriteGate {
        &self.services.gate
    }

    /// What its leaders tell one another, if it stands for election.
    pub fn notes(&self) -> &Notes {
        &self.notes
    }

    /// Makes it on first use. It is idle until a version is flipped in.
    pub fn controller(&self, name: &str) -> Arc<Controller> {
        let Controllers { by_name, draining } = &mut *self.controllers.lock();
        let controller = by_name.entry(name.into()).or_insert_with(|| Controller::start(name, self.services.clone()));
        self.services.names.take(name);
        if *draining {
            controller.plugin.draining.cancel();
        }
        controller.clone()
    }

    /// Sorted by name.
    pub fn controllers(&self) -> Vec<Arc<Controller>> {
        self.controllers.lock().by_name.values().cloned().collect()
    }

    /// Lets its reconciles finish first. Wait for this before using the name again, or a key
    /// could run twice at once.
    pub async fn remove(&self, name: &str) {
        let Some(controller) = self.controllers.lock().by_name.get(name).cloned() else { return };
        self.wind_down(std::slice::from_ref(&controller)).await;
        controller.plugin.removed.cancel();
        let by_name = &mut self.controllers.lock().by_name;
        by_name.remove(name);
        for (waiter, key) in self.services.names.release(name) {
            by_name.get(waiter.as_str()).inspect(|waiter| waiter.queue.wake_readers(|_| [key].into()));
        }
        tracing::info!(controller = name, "removed");
    }

    /// Starts no more reconciles, and waits for those in flight.
    pub async fn drain(&self) {
        self.controllers.lock().draining = true;
        self.wind_down(&self.controllers()).await;
    }

    async fn wind_down(&self, controllers: &[Arc<Controller>]) {
        controllers.iter().for_each(|controller| controller.plugin.draining.cancel());
        let (idle, limit) =
            (join_all(controllers.iter().map(|controller| controller.workers.idle())), self.services.timers.shutdown);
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
        clusters.flat_map(|cluster| cluster.informer_statuses()).collect()
    }
}
