//! The context of one call into a guest: its plugin, its version and, for a reconcile, its key.

use std::sync::{Arc, atomic::AtomicBool};

use parking_lot::Mutex;
use pintle_core::{Access, ApiError, Key, KindRef, Resource, reason, request::Target};
use pintle_kube::{Catalog, Cluster, WriteGate};
use pintle_runtime::keys::{Full, MAX_SUBSCRIPTIONS, Reads, Records, Topic};
use pintle_wasm::{Limit, Stopwatch};

use super::{
    confirm::{Confirmation, ReadLog},
    live_reads::LiveReads,
};
use crate::{
    plugin::{Plugin, Source, Version},
    queue::Queue,
    traces::Span,
};

type Subscribe = fn(&mut Records<Arc<Source>>, &Arc<Key>, Topic<Arc<Source>>) -> Result<(), Full>;

pub(super) struct Call {
    pub plugin: Arc<Plugin>,
    pub version: Arc<Version>,
    pub reconcile: Option<Box<Reconcile>>,
    pub live_reads: LiveReads,
    pub is_hook: bool,
    /// The parent of its requests' spans.
    pub span: Span,
}

pub(super) struct Reconcile {
    pub queue: Arc<Queue>,
    pub key: Arc<Key>,
    /// None if it began as the leader's.
    shard_gate: Option<WriteGate>,
    pub reads: ReadLog,
    pub tracked: Mutex<Reads<Arc<Source>>>,
    /// How long its writes have waited for the write limit.
    pub throttled: Stopwatch,
    /// Whether the plugin has recorded a Warning Event.
    pub has_warned: AtomicBool,
}

impl Reconcile {
    pub fn new(queue: Arc<Queue>, key: Arc<Key>, stale_runs: u32, shard_gate: Option<WriteGate>) -> Self {
        Self {
            queue,
            key,
            shard_gate,
            reads: ReadLog::new(stale_runs),
            tracked: Mutex::default(),
            throttled: Stopwatch::default(),
            has_warned: false.into(),
        }
    }
}

impl Call {
    pub fn new(plugin: &Arc<Plugin>, version: &Arc<Version>, reconcile: Option<Box<Reconcile>>) -> Self {
        Self {
            plugin: plugin.clone(),
            version: version.clone(),
            reconcile,
            live_reads: LiveReads::default(),
            is_hook: false,
            span: Span::default(),
        }
    }

    pub fn allows(&self, access: &Access<'_>) -> bool {
        self.plugin.permissions.allows(&self.version.spec, access)
    }

    pub fn authorize(&self, access: &Access<'_>) -> Result<(), ApiError> {
        self.plugin.permissions.authorize(&self.version.spec, access)
    }

    /// Runs a side effect only while this host holds the key's shard, or leads, and holds any Lease of the plugin's own.
    pub async fn guard<T>(&self, effect: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        let gate = match self.reconcile.as_deref() {
            Some(Reconcile { shard_gate: Some(gate), .. }) => gate,
            Some(_) => self.plugin.ownership.leaders_gate()?,
            None => &self.plugin.services.gate,
        };
        match self.plugin.lease_gate() {
            Some(of_lease) => Box::pin(of_lease.guard(gate.guard(effect))).await,
            None => gate.guard(effect).await,
        }
    }

    /// The server checks all else of a request that goes out as an account.
    pub async fn require_account(&self) -> Result<(), ApiError> {
        let Some(account) = &self.version.account else { return Ok(()) };
        Ok(account.require_exists().await?)
    }

    /// For a tenant, every namespace means its own.
    pub fn narrowed<'a>(&'a self, namespace: &'a str) -> &'a str {
        if namespace.is_empty() { &self.plugin.id.namespace } else { namespace }
    }

    /// Call it before the read, so that no change can slip between the two.
    pub fn subscribe(&self, topic: Topic<Arc<Source>>) -> Result<(), ApiError> {
        self.subscribe_by(Records::subscribe, topic)
    }

    /// For a read of objects. If the read is `tracked` and `may_narrow`, only what the guest looks at will count.
    pub fn subscribe_read(
        &self,
        kind: &KindRef,
        topic: Topic<Arc<Source>>,
        tracked: Option<u32>,
        may_narrow: bool,
    ) -> Result<(), ApiError> {
        let Some((reconcile, number)) = self.reconcile.as_deref().zip(tracked) else { return self.subscribe(topic) };
        // After a stale run the server answers, perhaps with a version that no event will ever show.
        // A lasting instance may act on what it remembers, which no handle shows.
        let may_narrow = may_narrow && reconcile.reads.stale_runs == 0 && self.version.lasting.is_none();
        let narrowable = may_narrow.then(|| topic.clone());
        self.subscribe_by(if may_narrow { Records::subscribe_to_fields } else { Records::subscribe }, topic)?;
        reconcile.tracked.lock().note_tracked(number, kind, narrowable);
        Ok(())
    }

    /// For a write or a live read. The objects that it is about count whole in the key's subscriptions.
    pub fn note_uncached(&self, target: &Target) {
        self.reconcile.iter().for_each(|reconcile| reconcile.tracked.lock().note_uncached(target));
    }

    fn subscribe_by(&self, subscribe: Subscribe, topic: Topic<Arc<Source>>) -> Result<(), ApiError> {
        let Some(Reconcile { queue, key, .. }) = self.reconcile.as_deref() else { return Ok(()) };
        if topic.name_bytes() > Key::MAX_BYTES {
            let message = format_args!("a name is longer than {} bytes", Key::MAX_BYTES);
            return Err(ApiError::new(reason::LIMIT_EXCEEDED, message));
        }
        let message = match queue.update(|keys, _| subscribe(&mut keys.records, key, topic)) {
            Ok(()) => return Ok(()),
            Err(Full::AtLimit) => {
                format!("one reconcile may make {MAX_SUBSCRIPTIONS} different cached reads; a list counts as one")
            }
            Err(Full::OverQuota) => "the controller's cached reads fill the cap on cacheBytes".into(),
        };
        Err(self.plugin.metrics.usage.breaches.refuse(Limit::Subscriptions, message))
    }

    /// Reads the served kinds of one group, or of all. The key will wake when they change.
    pub fn read_catalog(&self, cluster_name: &str, group: Option<&str>) -> Result<Arc<Catalog>, ApiError> {
        let cluster = self.version.cluster(cluster_name)?;
        self.subscribe(Topic::Discovery { cluster: cluster_name.into(), group: group.map(Into::into) })?;
        let catalog = cluster.current_catalog();
        self.reconcile.iter().for_each(|it| it.reads.note_catalog(cluster_name, group, cluster, &catalog));
        Ok(catalog)
    }

    /// If the kind is not served, the key will wake when its group changes.
    pub fn resolve(&self, kind: &KindRef) -> Result<(&Arc<Cluster>, Arc<Resource>), ApiError> {
        let cluster = self.version.cluster(&kind.cluster)?;
        let resolved = cluster.current_catalog().resolve(kind);
        Ok((cluster, resolved.or_else(|_| self.read_catalog(&kind.cluster, Some(&kind.group))?.resolve(kind))?))
    }

    /// A read that is guarded by a precondition of its own need not be confirmed.
    pub fn note_failure<T>(&self, is_guarded: bool, result: Result<T, ApiError>) -> Result<T, ApiError> {
        if let (Some(reconcile), Err(error), false) = (&self.reconcile, &result, is_guarded) {
            reconcile.reads.note_failure(error);
        }
        result
    }

    /// Whether the server agrees with all that the call has read from caches. If not, the key runs again.
    pub async fn confirm(&self) -> Result<bool, ApiError> {
        let Some(Reconcile { queue, key, reads, .. }) = self.reconcile.as_deref() else { return Ok(true) };
        let begin_list = || {
            self.plugin.metrics.count_api_call("list");
            self.span.api_request("confirm", Key::default)
        };
        let stale_runs = match reads.confirm(&self.live_reads, begin_list).await? {
            Confirmation::Confirmed => return Ok(true),
            Confirmation::Stale => Some(reads.stale_runs),
            Confirmation::Incomplete => None,
        };
        queue.update(|keys, now| keys.retry_unconfirmed(key, stale_runs, now));
        Ok(false)
    }
}
