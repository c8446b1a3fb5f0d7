//! One loaded version of a plugin: what a swap replaces.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use futures::FutureExt;
use pintle_core::{
    ApiError, Digest, Key, KindRef, Query,
    description::{Description, Route},
    manifest::Spec,
    reason,
    status::AcceptedSignature,
};
use pintle_kube::Cluster;
use pintle_runtime::events::EventHandler;
use pintle_wasm::Guest;
use smol_str::SmolStr;

use super::{
    hooks::{Admitter, Converter},
    lasting::LastingState,
    metrics::Verdicts,
    permissions::Permissions,
    secrets::NamedSecret,
    sources::{Source, Sources},
    watches::{NamedCluster, Watches},
};
use crate::accounts::Account;

pub(crate) struct Version {
    pub spec: Arc<Spec>,
    pub reconciler: Arc<Guest>,
    pub handler: EventHandler<Arc<Guest>>,
    /// None unless the spec has `admission`.
    pub admitter: Option<Admitter>,
    /// None unless it has `conversion`.
    pub converter: Option<Arc<Converter>>,
    /// None unless its description asks for a lasting instance.
    pub lasting: Option<Box<LastingState>>,
    /// By the predicate's name.
    pub verdicts: BTreeMap<SmolStr, Verdicts>,
    /// Of the manifest's predicates, in its order.
    pub predicate_digests: Vec<Option<Digest>>,
    /// Empty with no trust policy.
    pub signatures: Vec<AcceptedSignature>,
    /// None if it acts as the host.
    pub account: Option<Arc<Account>>,
    /// [`Account::regains`], when its keys were last queued for that.
    pub(super) regains_seen: AtomicU64,
    /// By the manifest's names. The host's own cluster has the empty one.
    pub clusters: BTreeMap<SmolStr, NamedCluster>,
    pub(super) secrets: BTreeMap<SmolStr, Arc<NamedSecret>>,
    pub watches: Watches,
}

impl Version {
    pub fn description(&self) -> &Arc<Description> {
        &self.handler.description
    }

    pub fn digest(&self) -> Digest {
        self.reconciler.code().digest()
    }

    pub fn offer_id(&self) -> Option<&SmolStr> {
        self.admitter.as_ref().map(|admitter| &admitter.offer.id)
    }

    pub(super) fn has_rights_of(&self, other: &Self) -> bool {
        let [ours, theirs] =
            [&self.spec, &other.spec].map(|spec| (&spec.grants, &spec.service_account, &spec.clusters));
        ours == theirs
    }

    pub fn cluster(&self, name: &str) -> Result<&Arc<Cluster>, ApiError> {
        let named =
            self.clusters.get(name).ok_or_else(|| ApiError::new(reason::UNKNOWN_CLUSTER, no_such_cluster(name)))?;
        Ok(&named.cluster)
    }

    /// The account whose rights bound what it reads from this cluster's caches. Another cluster knows it by its kubeconfig.
    pub fn account_in(&self, cluster: &str) -> Option<&Account> {
        self.account.as_deref().filter(|_| cluster.is_empty())
    }

    /// Whether its account has been given a right since the last call.
    pub fn has_regained_a_right(&self) -> bool {
        let regains = self.account.as_deref().map_or(0, Account::regains);
        self.regains_seen.swap(regains, Ordering::Relaxed) != regains
    }

    pub fn secret(&self, name: &str, permissions: &Permissions) -> Result<&NamedSecret, ApiError> {
        let secret = self.secrets.get(name).filter(|_| permissions.allows_secret(&self.spec, name));
        secret.map(Arc::as_ref).ok_or_else(|| {
            ApiError::new(reason::NOT_GRANTED, format_args!("not granted: the manifest's secrets lack {name:?}"))
        })
    }

    /// One for each secret that cannot be read. None holds the plugin up: it may do without.
    pub fn secret_warnings(&self) -> impl Iterator<Item = String> {
        self.secrets.iter().filter_map(|(name, secret)| {
            let may_read =
                self.account.iter().try_for_each(|account| secret.check_for(account)).map_err(ApiError::from);
            let error = may_read.and(secret.cached()).and_then(|cached| secret.value(cached.as_deref())).err()?;
            (error.reason != reason::NOT_SYNCED).then(|| format!("secrets.{name}: {}", error.message))
        })
    }

    pub fn routes_to_self(&self, source: &Source) -> bool {
        self.routes(source, &Route::Own {})
    }

    /// Whether one of the watches that the source serves has this route.
    pub fn routes(&self, source: &Source, route: &Route) -> bool {
        let has_it = |number: &usize| self.description().watches[*number].route == *route;
        self.watches.served_by(source).is_some_and(|numbers| numbers.iter().any(has_it))
    }

    /// Whether the key's object is in none of the caches, and one of them would have it.
    pub fn is_object_gone(&self, key: &Key, sources: &Sources) -> bool {
        let (sources, wanted) = (sources.of_key(key), Query::one(&key.namespace, &key.name));
        let has_it = |source: &Source| source.informer.get(&key.namespace, &key.name).map(|object| object.is_some());
        // An object that has left the selectors of its own watch is as good as gone.
        let would_have_it = |source: &Source| {
            let query = &source.informer.spec().query;
            query.covers(&wanted)
                || (self.routes_to_self(source) && ["", &key.namespace].contains(&query.namespace.as_str()))
        };
        sources.iter().all(|source| has_it(source) != Ok(true))
            && sources.iter().any(|source| would_have_it(source) && has_it(source) == Ok(false))
    }

    /// Whether the server is known not to serve the key's kind.
    pub fn is_kind_gone(&self, key: &Key) -> bool {
        let resolve = |it: &Arc<Cluster>| it.current_catalog().resolve(&KindRef::new(&key.group, "", &key.kind));
        !key.kind.is_empty()
            && self.cluster(&key.cluster).and_then(resolve).is_err_and(|error| error.reason == reason::UNKNOWN_KIND)
    }

    pub fn guests(&self) -> impl Iterator<Item = &Arc<Guest>> {
        let of_hooks = self.admitter.iter().map(|it| &it.guest).chain(self.converter.iter().map(|it| &it.guest));
        self.handler.by_kind.guests().chain([&self.reconciler]).chain(of_hooks)
    }

    /// Returns when any of its clusters' catalogs changes after this call, or its account's rights do.
    pub fn outside_change(&self) -> impl Future<Output = ()> + use<> {
        let of_catalogs = self.clusters.values().map(|named| {
            let mut catalog = named.cluster.catalog();
            catalog.mark_unchanged();
            async move { drop(catalog.changed().await) }.boxed()
        });
        let of_rights = self.account.as_deref().map(Account::changes);
        let of_rights = of_rights.map(|mut changes| async move { drop(changes.changed().await) }.boxed());
        futures::future::select_all(of_catalogs.chain(of_rights)).map(drop)
    }
}

pub(super) fn no_such_cluster(name: &str) -> String {
    format!("the manifest's clusters have none named {name:?}")
}
