//! The decorator that makes a call a dry run: real reads, with the run's own drafts laid over them.

use std::{
    fmt::Display,
    sync::{Arc, Weak},
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use pintle_core::{
    ApiError, Key, KindRef, Object, Query, reason,
    request::{Notice, ReadOptions, Target, Verb, Write},
};
use pintle_runtime::api::{
    CallMemory, Departure, HostApi, KindView, Level, MetricUpdate,
    http::{HttpRequest, HttpResponse},
};

use super::{agenda::Agenda, drafts::DraftKey, footprint::Footprint, report::gap, writes::DraftWriter};
use crate::{
    api::ClusterApi,
    plugin::{Plugin, Version},
};

/// The others, such as `proxy` and `exec`, may act on any request, whatever `dryRun` says.
const SAFE_SUBRESOURCES: [&str; 3] = ["", "status", "scale"];

pub(super) struct DryRunApi {
    /// Has no key, so its reads subscribe to nothing.
    inner: Arc<dyn HostApi>,
    version: Arc<Version>,
    agenda: Arc<Agenda>,
    footprint: Mutex<Footprint>,
}

impl DryRunApi {
    pub fn new(plugin: &Arc<Plugin>, version: &Arc<Version>, agenda: Arc<Agenda>) -> Arc<Self> {
        Arc::new(Self {
            inner: ClusterApi::for_event(plugin, version),
            version: version.clone(),
            agenda,
            footprint: Mutex::default(),
        })
    }

    pub fn take_footprint(&self) -> Footprint {
        std::mem::take(&mut self.footprint.lock())
    }

    fn note(&self, reason: &'static str, message: impl Display) {
        self.footprint.lock().note(reason, message);
    }

    fn writer(&self) -> DraftWriter<'_> {
        DraftWriter { inner: &*self.inner, version: &self.version, footprint: &self.footprint }
    }

    /// A guest may make do without what it cannot read, and then its outcome does not tell.
    fn noting<T>(&self, result: Result<T, ApiError>) -> Result<T, ApiError> {
        result.inspect_err(|error| match error.reason.as_str() {
            reason::NOT_GRANTED | reason::UNKNOWN_CLUSTER => self.note(gap::NOT_GRANTED, &error.message),
            _ if is_outage(error) => self.note(gap::UNANSWERED, error),
            _ => self.note(gap::UNREAD, error),
        })
    }

    fn check_subresource(&self, verb: &str, target: &Target) -> Result<(), ApiError> {
        if SAFE_SUBRESOURCES.contains(&target.subresource.as_str()) {
            return Ok(());
        }
        self.note(gap::NOT_SENT, format_args!("{verb} {} of {}", target.subresource, target.key()));
        Err(ApiError::new(reason::NOT_ALLOWED, "a shadow uses no subresource but status and scale"))
    }

    fn overlay_one(
        &self,
        target: &Target,
        options: ReadOptions,
        found: Result<Option<Arc<Object>>, ApiError>,
    ) -> Result<Option<Arc<Object>>, ApiError> {
        let (mut query, _) = options.into_parts(&target.namespace);
        query.fields = query.fields.and_named(&target.name);
        let found = self.noting(found)?;
        Ok(self.overlay(&self.writer().place_of(target)?, &query, found.into_iter().collect())?.pop())
    }

    fn overlay_list(
        &self,
        kind: KindRef,
        namespace: &str,
        options: ReadOptions,
        found: Result<Vec<Arc<Object>>, ApiError>,
    ) -> Result<Vec<Arc<Object>>, ApiError> {
        let found = self.noting(found)?;
        let all = Target::named(kind, namespace, "");
        self.overlay(&self.writer().place_of(&all)?, &options.into_parts(namespace).0, found)
    }

    /// Puts the drafts of `like`'s kind in the place of the objects that they stand for.
    fn overlay(
        &self,
        like: &DraftKey,
        query: &Query,
        mut objects: Vec<Arc<Object>>,
    ) -> Result<Vec<Arc<Object>>, ApiError> {
        let Footprint { drafts, secrets_read, .. } = &mut *self.footprint.lock();
        if like.is_secret() {
            secrets_read.extend(objects.iter().map(|secret| secret.json().into_owned()));
        }
        let mut of_kind = drafts.iter().filter(|(place, _)| place.is_like(like)).peekable();
        if of_kind.peek().is_none() {
            return Ok(objects);
        }
        objects.retain(|object| !drafts.contains_key(&like.at(object.namespace(), object.name())));
        let is_asked = |place: &DraftKey| like.name.is_empty() || like.name == place.name;
        for (place, draft) in of_kind.filter(|(place, draft)| is_asked(place) && !draft.is_gone) {
            objects.extend(Some(draft.to_object(place)?).filter(|object| query.matches(object)));
        }
        objects.sort_by(|a, b| a.sort_key().cmp(b.sort_key()));
        Ok(objects)
    }
}

/// The running version would meet it too, which proves nothing about the candidate.
fn is_outage(error: &ApiError) -> bool {
    [reason::NOT_LEADER, reason::NOT_SYNCED, reason::UNREACHABLE].contains(&error.reason.as_str())
        || matches!(error.code, 429 | 502..=504)
}

#[async_trait]
impl HostApi for DryRunApi {
    fn begin_call(&self, memory: Weak<dyn CallMemory>) {
        self.inner.begin_call(memory);
    }

    fn log(&self, _: Level, _: &str, _: &[(String, String)]) {}

    fn wall_clock(&self) -> Duration {
        self.inner.wall_clock()
    }

    fn monotonic_clock(&self) -> Duration {
        self.inner.monotonic_clock()
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        self.inner.fill_random(bytes);
    }

    async fn cached_get(&self, target: Target, options: ReadOptions) -> Result<Option<Arc<Object>>, ApiError> {
        let found = self.inner.cached_get(target.clone(), options.clone()).await;
        self.overlay_one(&target, options, found)
    }

    async fn cached_list(
        &self,
        kind: KindRef,
        namespace: &str,
        options: ReadOptions,
    ) -> Result<Vec<Arc<Object>>, ApiError> {
        let found = self.inner.cached_list(kind.clone(), namespace, options.clone()).await;
        self.overlay_list(kind, namespace, options, found)
    }

    fn kinds(&self, cluster: &str, group: Option<&str>) -> Result<Vec<KindView>, ApiError> {
        self.noting(self.inner.kinds(cluster, group))
    }

    fn stale_groups(&self, cluster: &str) -> Result<Vec<String>, ApiError> {
        self.noting(self.inner.stale_groups(cluster))
    }

    /// A dry run deletes nothing, so it shows what the caches call for.
    async fn confirm(&self) -> Result<bool, ApiError> {
        Ok(true)
    }

    fn departure(&self, owner: &Key) -> Result<Departure, ApiError> {
        self.inner.departure(owner)
    }

    fn is_running(&self, controller: &str) -> Result<bool, ApiError> {
        self.inner.is_running(controller)
    }

    async fn live_get(&self, target: Target, options: ReadOptions) -> Result<Option<Arc<Object>>, ApiError> {
        self.check_subresource("get", &target)?;
        let found = self.inner.live_get(target.clone(), options.clone()).await;
        self.overlay_one(&target, options, found)
    }

    async fn live_list(
        &self,
        kind: KindRef,
        namespace: &str,
        options: ReadOptions,
    ) -> Result<Vec<Arc<Object>>, ApiError> {
        let found = self.inner.live_list(kind.clone(), namespace, options.clone()).await;
        self.overlay_list(kind, namespace, options, found)
    }

    async fn write(&self, write: Write) -> Result<Option<Arc<Object>>, ApiError> {
        let verb = write.verb.rbac();
        self.check_subresource(verb, &write.target)?;
        let result = self.writer().write(&write).await;
        // A write that is refused, a dry run, or overwritten later leaves no draft to learn from.
        if self.writer().place_of(&write.target).is_ok_and(|place| place.is_secret()) {
            let answer = result.iter().flatten().map(|secret| secret.json().into_owned());
            self.footprint.lock().secrets_read.extend(answer.chain([write.body.clone()]));
        }
        result.inspect_err(|error| match error.reason.as_str() {
            reason::NOT_GRANTED | reason::UNKNOWN_CLUSTER => self.note(gap::NOT_GRANTED, &error.message),
            _ if is_outage(error) => self.note(gap::UNANSWERED, format_args!("{verb} {}: {error}", write.target.key())),
            _ if write.options.dry_run || (write.verb == Verb::Delete && error.is_not_found()) => {}
            _ => self.note(gap::REFUSED, format_args!("{verb} {}: {error}", write.target.key())),
        })
    }

    async fn record_event(&self, Notice { regarding, reason, message, .. }: Notice) -> Result<(), ApiError> {
        self.note(gap::EVENT, format_args!("{reason} about {}: {message}", regarding.key()));
        Ok(())
    }

    async fn secret(&self, name: &str) -> Result<Bytes, ApiError> {
        let value = self.noting(self.inner.secret(name).await)?;
        self.footprint.lock().named_secrets.insert(value.clone());
        Ok(value)
    }

    async fn http(&self, HttpRequest { method, url, .. }: HttpRequest) -> Result<HttpResponse, ApiError> {
        self.note(gap::HTTP, format_args!("{method} {url}"));
        Err(ApiError::new(reason::UNREACHABLE, "a shadow sends no HTTP"))
    }

    fn enqueue(&self, key: Key, _: Duration) -> Result<(), ApiError> {
        if !self.agenda.admit(&key) {
            self.note(gap::ENQUEUED, key);
        }
        Ok(())
    }

    fn measure(&self, name: &str, labels: Vec<(String, String)>, sample: MetricUpdate) -> Result<(), ApiError> {
        self.inner.measure(name, labels, sample)
    }
}
