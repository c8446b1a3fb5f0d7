//! All the controllers of one process, and what they share.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use futures::future::join_all;
use parking_lot::Mutex;
use pintle_core::{Key, Timers, status::HostStatus};
use pintle_kube::{Cluster, Remotes, WriteGate, lease::Notes};
use pintle_runtime::queue::Backoff;
use pintle_wasm::Sandbox;
use smol_str::SmolStr;

use super::{Controller, brake::Arena};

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

pub(super) struct Services {
    pub home: Arc<Cluster>,
    pub remotes: Remotes,
    pub sandbox: Sandbox,
    pub gate: WriteGate,
    pub timers: Timers,
    /// Of keys that fail.
    pub backoff: Backoff,
    pub arena: Arena,
    pub names: Names,
}

/// The names of the host's controllers, each with the keys of others that wait for it to be removed.
#[derive(Default)]
pub(super) struct Names(Mutex<HashMap<String, Waiters>>);

/// By the waiting controller's name.
type Waiters = HashSet<(SmolStr, Arc<Key>)>;

impl Names {
    pub fn is_taken(&self, name: &str, waiter: Option<(SmolStr, Arc<Key>)>) -> bool {
        self.0.lock().get_mut(name).map(|waiters| waiters.extend(waiter)).is_some()
    }
}

impl Host {
    pub fn new(home: Arc<Cluster>, sandbox: Sandbox, gate: WriteGate, timers: Timers) -> Arc<Self> {
        let remotes = Remotes::new(home.clone(), timers);
        let backoff = Backoff { base: timers.backoff_base, cap: timers.backoff_cap };
        let services = Services {
            remotes,
            home,
            sandbox,
            gate,
            timers,
            backoff,
            arena: Arena::default(),
            names: Names::default(),
        };
        Arc::new(Self { services: Arc::new(services), controllers: Mutex::default(), notes: Notes::default() })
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
        self.services.names.0.lock().entry(name.into()).or_default();
        if *draining {
            controller.slots.close();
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
        controller.stop.cancel();
        let by_name = &mut self.controllers.lock().by_name;
        by_name.remove(name);
        let waiters = self.services.names.0.lock().remove(name).unwrap_or_default();
        for (waiter, key) in waiters {
            by_name.get(waiter.as_str()).inspect(|waiter| waiter.wake(&key));
        }
        tracing::info!(controller = name, "removed");
    }

    /// Starts no more reconciles, and waits for those in flight.
    pub async fn drain(&self) {
        self.controllers.lock().draining = true;
        self.wind_down(&self.controllers()).await;
    }

    async fn wind_down(&self, controllers: &[Arc<Controller>]) {
        controllers.iter().for_each(|controller| controller.slots.close());
        let (idle, limit) =
            (join_all(controllers.iter().map(|controller| controller.slots.idle())), self.services.timers.shutdown);
        if tokio::time::timeout(limit, idle).await.is_err() {
            tracing::warn!("giving up on reconciles that still run after {limit:?}");
        }
    }

    pub fn status(&self) -> HostStatus {
        let clusters = [self.home().clone()].into_iter().chain(self.services.remotes.all());
        HostStatus {
            version: env!("CARGO_PKG_VERSION").into(),
            leader: self.gate().is_open(),
            controllers: self.controllers().iter().map(|controller| controller.status()).collect(),
            informers: clusters.flat_map(|cluster| cluster.informer_statuses()).collect(),
        }
    }
}
