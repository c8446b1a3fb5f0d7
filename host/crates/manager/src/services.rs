//! What all the plugins of one host share.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;
use pintle_core::{ApiError, Backoff, ControllerId, Key, Timers, manifest::Spec};
use pintle_kube::{Cluster, Remotes, WriteGate, lease::Notes};
use pintle_registry::TrustPolicy;
use pintle_runtime::{
    conflicts::RecentRounds,
    hooks::coverage::Exemptions,
    tenants::{Caps, Tenants},
};
use pintle_wasm::Sandbox;
use smol_str::SmolStr;
use tokio::sync::{Notify, OnceCell, watch};

use crate::{
    accounts::{Account, Accounts},
    registered::Registered,
    traces::Traces,
};

/// Which installation the host belongs to, and whom it acts for.
pub struct Setup {
    pub installation: SmolStr,
    /// None: ask the cluster.
    pub cluster_id: Option<SmolStr>,
    /// None: it runs no NamespacedController.
    pub tenants: Option<Tenants>,
    /// For a trial by a plugin's author, where no account has been set up: every controller acts as the host.
    pub ignores_accounts: bool,
    /// What no admission hook sees. None: the host serves no webhooks.
    pub exemptions: Option<Exemptions>,
    /// None: any component may run.
    pub trust_policy: Option<TrustPolicy>,
    /// None: it makes no spans.
    pub traces: Option<Arc<Traces>>,
}

pub struct Services {
    pub home: Arc<Cluster>,
    pub remotes: Remotes,
    pub sandbox: Sandbox,
    pub gate: WriteGate,
    pub notes: Notes,
    pub timers: Timers,
    pub setup: Setup,
    /// Of keys that fail.
    pub backoff: Backoff,
    pub recent_rounds: Mutex<RecentRounds>,
    pub names: Names,
    pub(crate) accounts: Accounts,
    pub(crate) registered: watch::Sender<Arc<Registered>>,
    /// Notify this when a plugin's hooks may have changed.
    pub(crate) hooks_changed: Notify,
    /// Notify this when a sharded controller has news for the other replicas.
    pub(crate) shards_changed: Notify,
    /// The controllers whose keys are not the leader's to run, whatever the notes say.
    pub(crate) fenced: Mutex<BTreeSet<SmolStr>>,
    cluster_id: OnceCell<SmolStr>,
}

impl Services {
    pub fn new(home: Arc<Cluster>, sandbox: Sandbox, gate: WriteGate, setup: Setup, timers: Timers) -> Self {
        let (remotes, (recent_rounds, names)) = (Remotes::new(home.clone(), timers), Default::default());
        let backoff = Backoff { base: timers.backoff_base, cap: timers.backoff_cap };
        let accounts = Accounts::new(home.clone(), setup.tenants.clone().unwrap_or_default(), timers);
        let cluster_id = OnceCell::new_with(setup.cluster_id.clone());
        let (notes, registered, hooks_changed, shards_changed, fenced) = Default::default();
        Self {
            home,
            remotes,
            sandbox,
            gate,
            notes,
            timers,
            setup,
            backoff,
            recent_rounds,
            names,
            accounts,
            registered,
            hooks_changed,
            shards_changed,
            fenced,
            cluster_id,
        }
    }

    pub(crate) fn registered(&self) -> Arc<Registered> {
        self.registered.borrow().clone()
    }

    pub(crate) fn traces(&self) -> Option<&Arc<Traces>> {
        self.setup.traces.as_ref()
    }

    pub(crate) fn account_of(&self, controller: &ControllerId, spec: &Spec) -> Option<Arc<Account>> {
        (!self.setup.ignores_accounts).then(|| self.accounts.of(controller, spec))?
    }

    /// None unless the controller is a tenant's.
    pub fn caps_of(&self, controller: &ControllerId) -> Option<&Caps> {
        Some(self.setup.tenants.as_ref().filter(|_| controller.is_tenant())?.caps(&controller.namespace))
    }

    /// The ID of the host's own cluster.
    pub async fn cluster_id(&self) -> Result<SmolStr, ApiError> {
        self.cluster_id.get_or_try_init(|| self.home.read_uid()).await.cloned()
    }
}

/// The host's controllers by their marks, each with the keys of others that wait for it to be removed.
#[derive(Default)]
pub struct Names(Mutex<HashMap<SmolStr, (ControllerId, HashSet<Waiter>)>>);

/// A controller, and one of its keys.
type Waiter = (ControllerId, Arc<Key>);

impl Names {
    pub fn take(&self, controller: &ControllerId) {
        self.0.lock().entry(controller.mark()).or_insert_with(|| (controller.clone(), HashSet::new()));
    }

    /// A tenant can put any mark on its objects, and must not learn from that what another tenant runs.
    pub fn is_taken(&self, mark: &str, asker: &ControllerId, key: Option<&Arc<Key>>) -> bool {
        let is_hidden = |it: &ControllerId| it.is_tenant() && asker.is_tenant() && it.namespace != asker.namespace;
        let mut names = self.0.lock();
        let found = names.get_mut(mark).filter(|(controller, _)| !is_hidden(controller));
        found.map(|(_, waiters)| waiters.extend(key.map(|key| (asker.clone(), key.clone())))).is_some()
    }

    pub fn release(&self, controller: &ControllerId) -> HashSet<Waiter> {
        self.0.lock().remove(&controller.mark()).map(|(_, waiters)| waiters).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tenant_does_not_learn_what_another_runs() {
        let (names, id) = (Names::default(), ControllerId::new);
        names.take(&id("bank", "a"));
        let askers = [id("bank", "b"), id("", "b"), id("shop", "b")];
        assert_eq!(askers.map(|asker| names.is_taken("bank_a", &asker, None)), [true, true, false]);
    }
}
