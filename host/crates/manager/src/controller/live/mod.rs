//! The real world, as one call into a guest sees it.

mod cached;
mod confirm;
mod direct;
mod effect;
mod http;
mod writes;

use std::{
    collections::HashSet,
    fmt::Display,
    sync::{Arc, LazyLock},
    time::{Duration, Instant, SystemTime},
};

use async_trait::async_trait;
use bytes::Bytes;
pub(super) use confirm::Doubts;
use confirm::{ReadLog, Verdict};
use parking_lot::Mutex;
use pintle_core::{
    Access, ApiError, Event, Key, KindRef, Object, Resource, reason,
    request::{Notice, ReadOptions, Target, Write},
};
use pintle_kube::{Catalog, Cluster};
use pintle_runtime::{
    api::{
        Departure, HostApi, KindView, Level, Sample, Standing, Stopwatch,
        http::{HttpRequest, HttpResponse},
    },
    queue::Priority,
};
use pintle_wasm::{Fault, Limit};
use tracing::Level as LogLevel;

use super::{
    Controller, Feed, Version,
    history::Wake,
    subscriptions::{MAX_SUBSCRIPTIONS, Topic},
};

/// Between two runs of a key whose reads the server keeps contradicting.
const LONGEST_DOUBT_DELAY: Duration = Duration::from_secs(10);

pub(super) struct Live {
    controller: Arc<Controller>,
    /// None while a version is being loaded.
    version: Option<Arc<Version>>,
    /// Only a reconcile has a key, and only its reads subscribe.
    key: Option<Arc<Key>>,
    reads: Mutex<HashSet<Topic<Arc<Feed>>>>,
    read_log: ReadLog,
    braked: Stopwatch,
}

impl Live {
    pub fn detached(controller: &Controller) -> Arc<Self> {
        Self::new(controller, None, None)
    }

    pub fn for_event(controller: &Controller, version: &Arc<Version>) -> Arc<Self> {
        Self::new(controller, Some(version.clone()), None)
    }

    pub fn for_reconcile(controller: &Controller, version: &Arc<Version>, key: Arc<Key>) -> Arc<Self> {
        Self::new(controller, Some(version.clone()), Some(key))
    }

    fn new(controller: &Controller, version: Option<Arc<Version>>, key: Option<Arc<Key>>) -> Arc<Self> {
        Arc::new(Self {
            controller: controller.shared(),
            version,
            read_log: ReadLog::new(key.as_ref().map_or(0, |key| controller.doubts.take(key))),
            key,
            reads: Mutex::default(),
            braked: Stopwatch::default(),
        })
    }

    pub fn take_reads(&self) -> HashSet<Topic<Arc<Feed>>> {
        std::mem::take(&mut self.reads.lock())
    }

    /// Logs a fault in `accept` or `map`. There may be one for each event, so the rate limit holds.
    pub fn report(&self, what: impl Display, event: &Event, fault: &Fault) {
        if self.controller.may_log_failure() {
            let object = event.object();
            let (kind, namespace, name) = (object.resource().kind.as_str(), object.namespace(), object.name());
            tracing::warn!(event = event.name(), kind, namespace, name, backtrace = fault.backtrace, "{what}: {fault}");
        }
    }

    fn may_log(&self) -> bool {
        !self.controller.is_twin() && self.controller.chatter_limit.admit(&self.controller.metrics.dropped_log_lines)
    }

    fn version(&self) -> Result<&Version, ApiError> {
        self.version.as_deref().ok_or_else(|| ApiError::new(reason::NOT_ALLOWED, "the plugin is still being loaded"))
    }

    fn allows(&self, access: &Access<'_>) -> bool {
        self.version().is_ok_and(|version| self.controller.allows(version, access))
    }

    fn authorize(&self, access: &Access<'_>) -> Result<(), ApiError> {
        self.controller.authorize(self.version()?, access)
    }

    /// Call it before the read, so that no change can slip between the two.
    fn subscribe(&self, topic: Topic<Arc<Feed>>) -> Result<(), ApiError> {
        let Some(key) = &self.key else { return Ok(()) };
        if topic.name_bytes() > Key::MAX_BYTES {
            return Err(ApiError::new(
                reason::LIMIT_EXCEEDED,
                format_args!("a name is longer than {} bytes", Key::MAX_BYTES),
            ));
        }
        let mut reads = self.reads.lock();
        if !reads.contains(&topic) {
            if reads.len() == MAX_SUBSCRIPTIONS {
                let message =
                    format!("one reconcile may make {MAX_SUBSCRIPTIONS} different cached reads; a list counts as one");
                return Err(self.controller.metrics.usage.breaches.refuse(Limit::Subscriptions, message));
            }
            self.controller.subscriptions.lock().subscribe(key, &topic);
            reads.insert(topic);
        }
        Ok(())
    }

    fn note_catalog(&self, name: &str, group: Option<&str>, cluster: &Arc<Cluster>, catalog: &Arc<Catalog>) {
        if self.key.is_some() {
            self.read_log.note_catalog(name, group, cluster, catalog);
        }
    }

    fn note_failure<T>(&self, is_guarded: bool, result: Result<T, ApiError>) -> Result<T, ApiError> {
        result.inspect_err(|error| {
            if !is_guarded {
                self.read_log.note_failure(error);
            }
        })
    }

    /// If the kind is not served, the key will wake when its group changes.
    fn resolve(&self, kind: &KindRef) -> Result<(&Arc<Cluster>, Arc<Resource>), ApiError> {
        let cluster = self.version()?.cluster(&kind.cluster)?;
        let resource = cluster.current_catalog().resolve(kind).or_else(|_| {
            self.subscribe(Topic::Discovery { cluster: kind.cluster.clone(), group: Some(kind.group.clone()) })?;
            let catalog = cluster.current_catalog();
            self.note_catalog(&kind.cluster, Some(&kind.group), cluster, &catalog);
            catalog.resolve(kind)
        })?;
        Ok((cluster, resource))
    }
}

#[async_trait]
impl HostApi for Live {
    fn log(&self, level: Level, message: &str, fields: &[(String, String)]) {
        // One field for all, so that a guest cannot forge `controller` or `level`.
        let joined = || fields.iter().map(|(name, value)| format!("{name}={value:?}")).collect::<Vec<_>>().join(" ");
        macro_rules! log_at {
            ($level:expr) => {
                if tracing::enabled!(target: "pintle::guest", $level) && self.may_log() {
                    tracing::event!(target: "pintle::guest", $level, fields = (!fields.is_empty()).then(joined), "{message}");
                }
            };
        }
        match level {
            Level::Trace => log_at!(LogLevel::TRACE),
            Level::Debug => log_at!(LogLevel::DEBUG),
            Level::Info => log_at!(LogLevel::INFO),
            Level::Warn => log_at!(LogLevel::WARN),
            Level::Error => log_at!(LogLevel::ERROR),
        }
    }

    fn wall_clock(&self) -> Duration {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
    }

    fn monotonic_clock(&self) -> Duration {
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        ORIGIN.elapsed()
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        getrandom::fill(bytes).expect("the operating system has random bytes");
    }

    async fn cached_get(&self, target: Target, options: ReadOptions) -> Result<Option<Arc<Object>>, ApiError> {
        self.note_failure(options.guarded, cached::get(self, target, options).await)
    }

    async fn cached_list(
        &self,
        kind: KindRef,
        namespace: &str,
        options: ReadOptions,
    ) -> Result<Vec<Arc<Object>>, ApiError> {
        self.note_failure(options.guarded, cached::list(self, &kind, namespace, options).await)
    }

    fn kinds(&self, cluster: &str, group: Option<&str>) -> Result<Vec<KindView>, ApiError> {
        cached::kinds(self, cluster, group)
    }

    fn stale_groups(&self, cluster: &str) -> Result<Vec<String>, ApiError> {
        Ok(cached::catalog(self, cluster, None)?.stale_groups().map(ToString::to_string).collect())
    }

    async fn confirm(&self) -> Result<bool, ApiError> {
        let (controller, doubts) = (&self.controller, self.read_log.doubts);
        let verdict = self.read_log.confirm(|| controller.metrics.count_api_call("list")).await?;
        let Some(key) = self.key.as_ref().filter(|_| verdict != Verdict::Confirmed) else { return Ok(true) };
        let mut delay = LONGEST_DOUBT_DELAY;
        if verdict == Verdict::Stale {
            controller.doubts.raise(key, doubts + 1);
            delay = delay.min(controller.services.backoff.delay(doubts));
        }
        controller.history.woke(key, Wake::Read);
        controller.queue.add_after(Key::clone(key), Priority::High, delay);
        Ok(false)
    }

    fn departure(&self, owner: &Key) -> Result<Departure, ApiError> {
        Ok(self.controller.owners.departure(owner))
    }

    fn note_owner(&self, owner: &Key, standing: Standing) {
        if self.controller.owners.note(owner, standing) {
            self.controller.changed.send_replace(());
        }
    }

    fn is_running(&self, controller: &str) -> Result<bool, ApiError> {
        let waiter = self.key.clone().map(|key| (self.controller.name.clone(), key));
        Ok(self.controller.services.names.is_taken(controller, waiter))
    }

    async fn live_get(&self, target: Target, options: ReadOptions) -> Result<Option<Arc<Object>>, ApiError> {
        direct::get(self, &target, options).await
    }

    async fn live_list(
        &self,
        kind: KindRef,
        namespace: &str,
        options: ReadOptions,
    ) -> Result<Vec<Arc<Object>>, ApiError> {
        direct::list(self, &kind, namespace, options).await
    }

    async fn write(&self, write: Write) -> Result<Option<Arc<Object>>, ApiError> {
        writes::write(self, &write).await
    }

    async fn record_event(&self, notice: Notice) -> Result<(), ApiError> {
        direct::record_event(self, &notice).await
    }

    async fn secret(&self, name: &str) -> Result<Bytes, ApiError> {
        let secret = self.controller.secret(self.version()?, name)?;
        self.subscribe(Topic::Secret(secret.entry.clone()))?;
        secret.informer.settle(self.controller.services.timers.sync_wait).await;
        let (home, query) = (&self.controller.services.home, &secret.informer.spec().query);
        let found =
            async { cached::noted(self, home, &secret.informer, query, Vec::from_iter(secret.cached()?)).await };
        secret.value(self.note_failure(false, found.await)?.pop().as_deref())
    }

    async fn http(&self, request: HttpRequest) -> Result<HttpResponse, ApiError> {
        http::send(self, request).await
    }

    fn enqueue(&self, key: Key, delay: Duration) -> Result<(), ApiError> {
        self.controller.check_room_for(&key)?;
        self.controller.history.woke(&key, Wake::Enqueued(self.key.clone()));
        self.controller.queue.add_after(key, Priority::High, delay);
        Ok(())
    }

    fn measure(&self, name: &str, labels: Vec<(String, String)>, sample: Sample) -> Result<(), ApiError> {
        self.controller.metrics.guest.record(name, labels, sample)
    }

    fn time_held(&self) -> Duration {
        self.braked.read()
    }
}
