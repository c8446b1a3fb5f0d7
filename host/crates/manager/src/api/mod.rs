//! What a guest can ask of the host, for real: caches, the API server and HTTP.

mod cached;
mod call;
mod confirm;
mod direct;
mod guess;
mod http;
mod live_reads;
mod offline;
mod system;
mod writes;

use std::{
    sync::{Arc, Weak, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use bytes::Bytes;
pub use offline::Offline;
use pintle_core::{
    ApiError, Key, KindRef, Object, reason,
    request::{Notice, ReadOptions, Target, Write},
};
use pintle_kube::WriteGate;
use pintle_runtime::{
    api::{
        CallMemory, Departure, Guess, HostApi, KindView, Level, MetricUpdate, OwnerState,
        http::{HttpRequest, HttpResponse},
    },
    keys::{Events, Looks},
};

use self::call::{Call, Reconcile};
use crate::{
    activity,
    plugin::{Plugin, Version},
    queue::Queue,
    traces::Span,
};

/// Serves one call into a guest.
pub(crate) struct ClusterApi(Call);

impl ClusterApi {
    /// For a call that has no key. Its reads subscribe to nothing.
    pub fn for_event(plugin: &Arc<Plugin>, version: &Arc<Version>) -> Arc<Self> {
        Arc::new(Self(Call::new(plugin, version, None)))
    }

    /// The same, but the caches that it reads stay warm.
    pub fn for_admission(plugin: &Arc<Plugin>, version: &Arc<Version>) -> Arc<Self> {
        Arc::new(Self(Call { is_hook: true, ..Call::new(plugin, version, None) }))
    }

    pub fn for_reconcile(
        plugin: &Arc<Plugin>,
        version: &Arc<Version>,
        queue: &Arc<Queue>,
        key: &Arc<Key>,
        stale_runs: u32,
        shard_gate: Option<WriteGate>,
        span: Span,
    ) -> Arc<Self> {
        let reconcile = Some(Box::new(Reconcile::new(queue.clone(), key.clone(), stale_runs, shard_gate)));
        Arc::new(Self(Call { span, ..Call::new(plugin, version, reconcile) }))
    }

    /// Tells the object of a reconcile that it gets no retry, unless the plugin has warned already or may not.
    pub async fn report_giving_up(&self, cause: &str) {
        let Some(Reconcile { key, has_warned, .. }) = self.0.reconcile.as_deref() else { return };
        // An Event about an Event could fail in its turn, without end.
        if key.kind == "Event" && ["", "events.k8s.io"].contains(&key.group.as_str()) {
            return;
        }
        let plugin = &self.0.plugin;
        let Some(object) = plugin.sources.object_of(key).filter(|_| !has_warned.load(Relaxed)) else { return };
        let mut regarding = Target::of(object.resource(), object.namespace(), object.name());
        regarding.kind.cluster = key.cluster.clone();
        // The failure's own message may quote what the Event's readers must not see.
        let message = format!("{} failed with {cause}, and will not retry; `pintle explain` says why", plugin.name);
        let (uid, reason) = (object.uid().into(), "ReconcileFailed".into());
        let notice = Notice { regarding, uid, warning: true, reason, message, options: Default::default() };
        if let Err(error) = self.record_event(notice).await {
            tracing::debug!("cannot record an Event for the failure: {error}");
        }
    }
}

#[async_trait]
impl HostApi for ClusterApi {
    fn begin_call(&self, memory: Weak<dyn CallMemory>) {
        self.0.live_reads.begin_call(memory);
    }

    fn log(&self, level: Level, message: &str, fields: &[(String, String)]) {
        system::log(&self.0.plugin, level, message, fields);
    }

    fn wall_clock(&self) -> Duration {
        system::wall_clock()
    }

    fn monotonic_clock(&self) -> Duration {
        system::monotonic_clock()
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        system::fill_random(bytes);
    }

    async fn cached_get(&self, target: Target, options: ReadOptions) -> Result<Option<Arc<Object>>, ApiError> {
        self.0.note_failure(options.guarded, cached::get(&self.0, target, options).await)
    }

    async fn cached_list(
        &self,
        kind: KindRef,
        namespace: &str,
        options: ReadOptions,
    ) -> Result<Vec<Arc<Object>>, ApiError> {
        self.0.note_failure(options.guarded, cached::list(&self.0, &kind, self.0.narrowed(namespace), options).await)
    }

    fn report_looks(&self, looks: Looks) {
        let Some(Reconcile { queue, key, tracked, .. }) = self.0.reconcile.as_deref() else { return };
        let narrowed = std::mem::take(&mut *tracked.lock()).narrow(looks);
        if !narrowed.is_empty() {
            queue.update(|keys, _| keys.records.narrow(key, narrowed));
        }
    }

    fn changes(&self) -> Option<Events> {
        let (Call { plugin, version, .. }, Reconcile { queue, key, .. }) = (&self.0, self.0.reconcile.as_deref()?);
        let events = queue.update(|keys, _| keys.records.changes(key))?;
        // A right may have been withdrawn while the key waited.
        if !events.iter().all(|(cluster, event)| plugin.may_see(version, cluster, event.object())) {
            self.discard_changes();
            return None;
        }
        Some(events)
    }

    fn discard_changes(&self) {
        if let Some(Reconcile { queue, key, .. }) = self.0.reconcile.as_deref() {
            queue.update(|keys, _| keys.records.discard_changes(key));
        }
    }

    fn kinds(&self, cluster: &str, group: Option<&str>) -> Result<Vec<KindView>, ApiError> {
        cached::kinds(&self.0, cluster, group)
    }

    fn stale_groups(&self, cluster: &str) -> Result<Vec<String>, ApiError> {
        Ok(cached::catalog(&self.0, cluster, None)?.stale_groups().map(ToString::to_string).collect())
    }

    async fn confirm(&self) -> Result<bool, ApiError> {
        self.0.confirm().await
    }

    fn departure(&self, owner: &Key) -> Result<Departure, ApiError> {
        Ok(self.0.plugin.owners.lock().departure(owner, Instant::now()))
    }

    fn note_owner(&self, owner: &Key, state: OwnerState) {
        if self.0.plugin.owners.lock().note(owner, state, Instant::now()) {
            self.0.plugin.changed.send_replace(());
        }
    }

    fn is_running(&self, controller: &str) -> Result<bool, ApiError> {
        let Call { plugin, reconcile, .. } = &self.0;
        Ok(plugin.services.names.is_taken(controller, &plugin.id, reconcile.as_ref().map(|reconcile| &reconcile.key)))
    }

    async fn live_get(&self, target: Target, options: ReadOptions) -> Result<Option<Arc<Object>>, ApiError> {
        self.0.note_uncached(&target);
        let span = self.0.span.api_request("get", || target.key());
        span.end_request(direct::get(&self.0, &target, options).await)
    }

    fn guess(&self, target: &Target) -> Option<Guess> {
        guess::guess(&self.0, target)
    }

    async fn live_list(
        &self,
        kind: KindRef,
        namespace: &str,
        options: ReadOptions,
    ) -> Result<Vec<Arc<Object>>, ApiError> {
        let all = Target::named(kind.clone(), namespace, "");
        self.0.note_uncached(&all);
        let span = self.0.span.api_request("list", || all.key());
        span.end_request(direct::list(&self.0, &kind, self.0.narrowed(namespace), options).await)
    }

    async fn write(&self, write: Write) -> Result<Option<Arc<Object>>, ApiError> {
        self.0.note_uncached(&write.target);
        let span = self.0.span.api_request(write.verb.name(), || write.target.key());
        span.set("pintle.object.subresource", &write.target.subresource);
        span.end_request(self.0.live_reads.around_write(writes::send(&self.0, &write)).await)
    }

    async fn record_event(&self, notice: Notice) -> Result<(), ApiError> {
        writes::wait_if_tenant(&self.0).await?;
        let span = self.0.span.api_request("event", || notice.regarding.key());
        span.end_request(direct::record_event(&self.0, &notice).await)?;
        activity::recorded(&notice);
        if let Some(run) = &self.0.reconcile {
            run.has_warned.fetch_or(notice.warning, Relaxed);
        }
        Ok(())
    }

    async fn secret(&self, name: &str) -> Result<Bytes, ApiError> {
        cached::secret(&self.0, name).await
    }

    async fn http(&self, request: HttpRequest) -> Result<HttpResponse, ApiError> {
        http::send(&self.0, request).await
    }

    fn enqueue(&self, key: Key, delay: Duration) -> Result<(), ApiError> {
        let Some(Reconcile { queue, key: own, .. }) = self.0.reconcile.as_deref() else {
            return Err(ApiError::new(reason::NOT_ALLOWED, "only a reconcile may enqueue a key"));
        };
        queue.check_room_for(&key, &self.0.plugin.metrics.usage.breaches)?;
        if queue.update(|keys, now| keys.enqueue(&key, own, delay, now)) {
            self.0.plugin.services.shards_changed.notify_one();
        }
        Ok(())
    }

    fn measure(&self, name: &str, labels: Vec<(String, String)>, sample: MetricUpdate) -> Result<(), ApiError> {
        self.0.plugin.metrics.guest.record(name, labels, sample)
    }

    fn time_held(&self) -> Duration {
        self.0.reconcile.as_ref().map_or(Duration::ZERO, |reconcile| reconcile.throttled.read())
    }
}
