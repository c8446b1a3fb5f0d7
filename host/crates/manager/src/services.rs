//! What all the plugins of one host share.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;
use pintle_core::{Backoff, Key, Timers};
use pintle_kube::{Cluster, Remotes, WriteGate};
use pintle_runtime::conflicts::RecentRounds;
use pintle_wasm::Sandbox;
use smol_str::SmolStr;

pub struct Services {
    pub home: Arc<Cluster>,
    pub remotes: Remotes,
    pub sandbox: Sandbox,
    pub gate: WriteGate,
    pub timers: Timers,
    /// Of keys that fail.
    pub backoff: Backoff,
    pub recent_rounds: Mutex<RecentRounds>,
    pub names: Names,
}

impl Services {
    pub fn new(home: Arc<Cluster>, sandbox: Sandbox, gate: WriteGate, timers: Timers) -> Self {
        let (remotes, (recent_rounds, names)) = (Remotes::new(home.clone(), timers), Default::default());
        let backoff = Backoff { base: timers.backoff_base, cap: timers.backoff_cap };
        Self { home, remotes, sandbox, gate, timers, backoff, recent_rounds, names }
    }
}

/// The names of the host's controllers, each with the keys of others that wait for it to be removed.
#[derive(Default)]
pub struct Names(Mutex<HashMap<String, HashSet<Waiter>>>);

/// A controller's name, and one of its keys.
type Waiter = (SmolStr, Arc<Key>);

impl Names {
    pub fn take(&self, name: &str) {
        self.0.lock().entry(name.into()).or_default();
    }

    pub fn is_taken(&self, name: &str, waiter: Option<Waiter>) -> bool {
        self.0.lock().get_mut(name).map(|waiters| waiters.extend(waiter)).is_some()
    }

    pub fn release(&self, name: &str) -> HashSet<Waiter> {
        self.0.lock().remove(name).unwrap_or_default()
    }
}
