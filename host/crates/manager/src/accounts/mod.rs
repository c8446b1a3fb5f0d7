//! The ServiceAccounts that controllers act as. Controllers that name the same one share it.

mod account;
mod rbac_watch;

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock, Weak},
};

pub(crate) use account::{Account, Refusal};
use parking_lot::Mutex;
use pintle_core::{
    ControllerId, Timers,
    manifest::{ServiceAccount, Spec},
    status::InformerStatus,
};
use pintle_kube::{CacheQuota, Cluster};
use pintle_runtime::tenants::Tenants;
use smol_str::SmolStr;

use self::rbac_watch::RbacWatch;

pub(crate) struct Accounts {
    home: Arc<Cluster>,
    timers: Timers,
    tenants: Tenants,
    /// Started with the first account.
    rbac: OnceLock<Arc<RbacWatch>>,
    /// With whether it is a tenant's.
    in_use: Mutex<HashMap<(ServiceAccount, bool), Weak<Account>>>,
    quotas: Mutex<HashMap<SmolStr, Weak<CacheQuota>>>,
}

impl Accounts {
    pub fn new(home: Arc<Cluster>, tenants: Tenants, timers: Timers) -> Self {
        let (rbac, in_use, quotas) = Default::default();
        Self { home, timers, tenants, rbac, in_use, quotas }
    }

    /// A tenant's account has caches of its own. So the host needs no right to read its namespace, and nothing that
    /// happens in another namespace reaches its controllers.
    pub fn of(&self, controller: &ControllerId, spec: &Spec) -> Option<Arc<Account>> {
        let name = spec.service_account.as_ref()?;
        let start = || {
            let mut cluster = self.home.impersonating(&name.user_name());
            if controller.is_tenant() {
                cluster = cluster.with_own_caches(&format!("as {name}"), self.quota(&controller.namespace));
            }
            let rbac = self.rbac.get_or_init(|| RbacWatch::start(&self.home));
            Account::start(name.clone(), Arc::new(cluster), self.home.client().clone(), rbac.clone(), self.timers)
        };
        Some(share(&self.in_use, (name.clone(), controller.is_tenant()), start))
    }

    fn quota(&self, namespace: &SmolStr) -> Arc<CacheQuota> {
        let limit = self.tenants.caps(namespace).cache_bytes as usize;
        share(&self.quotas, namespace.clone(), || Arc::new(CacheQuota::new(limit)))
    }

    /// Of the tenants' own caches.
    pub fn informer_statuses(&self) -> Vec<InformerStatus> {
        let in_use = self.in_use.lock();
        let of_tenants = in_use.iter().filter(|((_, is_tenant), _)| *is_tenant).filter_map(|(_, it)| it.upgrade());
        let mut statuses: Vec<_> = of_tenants.flat_map(|account| account.cluster.informer_statuses()).collect();
        statuses.sort_by(|a, b| a.cluster.cmp(&b.cluster));
        statuses
    }
}

/// The value of this key, for as long as anybody holds it.
fn share<K: Eq + std::hash::Hash, V>(all: &Mutex<HashMap<K, Weak<V>>>, key: K, new: impl FnOnce() -> Arc<V>) -> Arc<V> {
    let mut all = all.lock();
    all.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
        let value = new();
        all.retain(|_, value| value.strong_count() > 0);
        all.insert(key, Arc::downgrade(&value));
        value
    })
}
