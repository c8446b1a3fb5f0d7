//! Lists and watches one resource, and keeps an informer's store equal to it.
//!
//! A restored etcd accepts a watch from a version that it never had, and sends nothing. So no watch is
//! simply resumed:
//!
//! | The last watch | Next |
//! |---|---|
//! | ran its course | a check of the server's version, and then a watch |
//! | ended early, or was cut | a list, once the last one is a watch period old. Until then, as above |
//! | got a 429 | the same request again |
//! | failed otherwise, froze, or outlived a change of its CRD | a list |
//! | is one of several that broke off with nothing to say | a list |

use std::{
    num::NonZeroU64,
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};

use futures::future::{Either, select};
use http_body_util::BodyExt;
use pintle_core::{ApiError, Object, Outline, Packer, reason};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep, sleep_until},
};

use crate::{
    Informer, InformerSpec, Meter,
    frames::{EventType, Frame, Lines},
    informer::WatchFailure,
    link::Link,
    outage::Outage,
    quota::QuotaUse,
    requests,
};

/// A watch that ends sooner than this, with nothing to say, counts as a failure.
const HEALTHY_WATCH: Duration = Duration::from_secs(1);
/// A server's Retry-After is honoured up to this.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(600);
/// Changed objects are compressed this much at a time. By then most have been read, some have changed
/// again, and the rest share one trip of the dictionary into the processor's cache.
const PACKING_BATCH_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
enum Step {
    List,
    Check,
    Watch,
}

enum Setback {
    Failed(ApiError),
    /// The server's store is at an earlier version than ours.
    Rewound,
}

impl From<ApiError> for Setback {
    fn from(error: ApiError) -> Self {
        Self::Failed(error)
    }
}

pub(crate) struct Reflector<'a> {
    link: &'a Link,
    informer: &'a Informer,
    list_turns: &'a Semaphore,
    share: Option<Arc<QuotaUse>>,
    packer: Packer,
    /// Stored as they came, with their size in all.
    unpacked: (Vec<Weak<Object>>, usize),
    step: Step,
    /// The resource version that the store is at. Empty if there is none that means anything to the server.
    version: String,
    /// Of the kind's CRD, at the last list.
    crd_generation: Option<i64>,
    outage: Option<Outage>,
    last_list: Instant,
    /// Set if a watch has broken off since the last list. Its server may be back on a restored etcd whose version
    /// has caught up, which no check would show. But a load balancer cuts quiet watches too, so the list is paced.
    list_due: Option<Instant>,
    /// Since the last healthy watch. A list alone does not reset it, or a watch that always fails
    /// would mean a list every second.
    failures: u32,
}

impl<'a> Reflector<'a> {
    pub fn new(link: &'a Link, informer: &'a Informer, list_turns: &'a Semaphore, share: Option<QuotaUse>) -> Self {
        let (packer, unpacked, version, crd_generation, outage, list_due, failures) = Default::default();
        let (step, last_list) = (Step::List, Instant::now());
        Self {
            link,
            informer,
            list_turns,
            share: share.map(Arc::new),
            packer,
            unpacked,
            step,
            version,
            crd_generation,
            outage,
            last_list,
            list_due,
            failures,
        }
    }

    /// Never returns.
    pub async fn run(mut self) {
        let (mut connections, mut rewinds) = (self.link.client.connection_changes(), self.link.rewinds.subscribe());
        let mut server = None;
        loop {
            // New credentials may lead to another cluster.
            if let Ok(config) = self.link.client.config()
                && server.replace(config.cluster_url.clone()) != Some(config.cluster_url)
            {
                self.start_over();
            }
            tokio::select! {
                biased;
                _ = rewinds.changed() => {
                    self.informer.mark_outdated();
                    self.start_over();
                }
                _ = connections.changed() => self.failures = 0,
                () = self.follow() => self.report_rewind(),
            }
        }
    }

    fn start_over(&mut self) {
        (self.step, self.version, self.failures) = (Step::List, String::new(), 0);
    }

    /// Returns if the server has gone back in time.
    async fn follow(&mut self) {
        loop {
            let expiry = self.end_of_grace();
            let attempt = async {
                match self.step {
                    Step::List => ("list", self.list().await),
                    Step::Check => ("list", self.check().await),
                    Step::Watch => ("watch", self.watch().await.map_err(Setback::from)),
                }
            };
            match while_grace_runs(expiry, attempt).await {
                (_, Ok(())) => {}
                (_, Err(Setback::Rewound)) => return,
                (verb, Err(Setback::Failed(error))) => {
                    let at_least = error.retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER);
                    self.handle(verb, error);
                    while_grace_runs(self.end_of_grace(), self.back_off(at_least)).await;
                }
            }
        }
    }

    /// Makes a passing failure a lasting one on time, however long the next answer takes.
    fn end_of_grace(&self) -> impl Future<Output = ()> + use<'a> {
        let (informer, grace) = (self.informer, self.link.timers.outage_grace);
        let end = self.outage.as_ref().map(|outage| outage.since + grace);
        async move {
            if let Some(end) = end {
                sleep_until(end).await;
                informer.end_grace();
            }
        }
    }

    /// The other kinds were restored too, though their versions may have caught up and so hide it.
    fn report_rewind(&mut self) {
        let resource = &self.informer.spec().resource;
        tracing::warn!(cluster = &*self.link.label, "the server's {resource} went back in time; listing again");
        self.informer.mark_outdated();
        self.start_over();
        // The restore may have undone its CRD.
        if self.crd_generation.is_some() || self.link.catalog.borrow().is_in_etcd(resource) {
            self.link.rewinds.send_replace(());
        }
    }

    fn count_store(&self) -> Result<(), ApiError> {
        self.share.iter().try_for_each(|share| share.hold(self.informer.bytes()))
    }

    fn handle(&mut self, verb: &str, error: ApiError) {
        // A list that failed has left the store as it was, and the share as far as it got.
        if error.reason == reason::LIMIT_EXCEEDED || self.count_store().is_err() {
            self.informer.evict();
        }
        if !error.is_throttled() {
            self.step = Step::List;
        }
        // The second is how a server says that it is behind us.
        if error.is_expired() || error.message.contains("Too large resource version") {
            return;
        }
        if error.is_not_found() {
            self.link.rediscover.notify_one();
        }
        let outage = self.outage.get_or_insert_with(|| Outage::begin(&error));
        let is_passing = outage.is_passing(&error, self.informer.has_listed(), self.link.timers.outage_grace);
        let message = format!("cannot {verb} {}: {}", self.informer.spec().resource, error.message);
        let error = ApiError { message: message.clone(), ..error };
        if self.informer.set_failure(Some(WatchFailure { error, is_passing })) || self.failures == 0 {
            tracing::warn!(cluster = &*self.link.label, "{message}");
        }
    }

    async fn back_off(&mut self, at_least: Duration) {
        sleep(self.link.retry_delay(self.failures).max(at_least)).await;
        self.failures = self.failures.saturating_add(1);
    }

    /// The store is left alone until the last page has come. A failure stands until a watch works too.
    async fn list(&mut self) -> Result<(), Setback> {
        let (client, informer) = (&self.link.client, self.informer);
        let InformerSpec { resource, query, projection } = informer.spec();
        let _turn = self.list_turns.acquire().await;
        self.crd_generation = self.link.catalog.borrow().crd_generation(resource);
        let (mut listed, share) = (Vec::new(), self.share.clone());
        share.iter().try_for_each(|share| share.hold(0))?;
        let keep = |item: Outline<'_>| {
            informer.note_contact();
            self.read(&item).map_or(0, |object| listed.push_mut(self.for_keeping(object)).stored_bytes())
        };
        let meter = share.as_deref().map(|share| share as &dyn Meter);
        let version = client.scan(resource, query, *projection, meter, keep).await?;
        informer.note_contact();
        self.ensure_not_ahead_of(&version)?;
        // Packed later, one of these could replace other content that has the same version.
        self.unpacked = Default::default();
        informer.replace(listed);
        (self.step, self.version) = (Step::Watch, version);
        (self.last_list, self.list_due) = (Instant::now(), None);
        Ok(())
    }

    /// Compresses a listed object. A second list is spared that, and a second copy, for all that has not changed.
    fn for_keeping(&mut self, object: Arc<Object>) -> Arc<Object> {
        let stored = self.informer.stored(object.sort_key()).filter(|stored| stored.is_identical(&object));
        stored.or_else(|| object.packed(&mut self.packer).map(Arc::new)).unwrap_or(object)
    }

    async fn check(&mut self) -> Result<(), Setback> {
        let InformerSpec { resource, query, .. } = self.informer.spec();
        self.ensure_not_ahead_of(&self.link.client.current_version(resource, query).await?)?;
        self.step = Step::Watch;
        Ok(())
    }

    /// Versions that are not numbers cannot be compared.
    fn ensure_not_ahead_of(&self, servers: &str) -> Result<(), Setback> {
        match [servers, &self.version].map(str::parse::<NonZeroU64>) {
            [Ok(servers), Ok(ours)] if servers < ours => Err(Setback::Rewound),
            _ => Ok(()),
        }
    }

    async fn watch(&mut self) -> Result<(), ApiError> {
        let (InformerSpec { resource, query, projection }, timers) = (self.informer.spec(), self.link.timers);
        let lasting = self.next_watch_duration();
        let request = requests::watch(resource, query, *projection, &self.version, lasting)?;
        // The server's clock starts before its answer does. Counted from that, a full watch could seem brief.
        let asked = Instant::now();
        let mut body = self.link.client.open(request).await?;
        self.informer.note_contact();
        self.informer.set_failure(None);
        self.outage = None;

        // The server enforces `lasting`, so only a deadline of our own can notice a dead link.
        let mut deadline = pin!(sleep_until(Instant::now() + lasting + timers.watch_grace));
        let (mut lines, mut has_news) = (Lines::default(), false);
        let is_orderly = loop {
            let frame = match select(body.frame(), deadline.as_mut()).await {
                Either::Left((Some(Ok(frame)), _)) => frame,
                Either::Left((end, _)) => break end.is_none(),
                Either::Right(_) => break false,
            };
            let Ok(chunk) = frame.into_data() else { continue };
            self.informer.note_contact();
            lines.feed(chunk);
            while let Some(line) = lines.next()? {
                self.take_in(&line)?;
                self.count_store()?;
                (has_news, self.failures) = (true, 0);
                tokio::task::consume_budget().await;
            }
        };

        // A host that was paused may find a cut connection before it finds the deadline.
        if Instant::now() >= deadline.deadline() {
            return Err(ApiError::new(reason::UNREACHABLE, "the watch has outlived its timeout"));
        }
        let is_brief = !has_news && asked.elapsed() < HEALTHY_WATCH;
        if !is_orderly || asked.elapsed() < lasting {
            self.list_due = Some(self.last_list + timers.watch_timeout);
        }
        let is_doubtful = (is_brief && self.failures > 0) || self.list_due.is_some_and(|due| due <= Instant::now());
        // The server ends a kind's watches when its CRD changes, and sends no event for a new default.
        let generation = self.link.catalog.borrow().crd_generation(resource);
        let is_redefined = generation.zip(self.crd_generation).is_some_and(|(now, then)| now != then);
        self.step = if is_doubtful || is_redefined { Step::List } else { Step::Check };
        match is_brief {
            true => self.back_off(Duration::ZERO).await,
            false => self.failures = 0,
        }
        Ok(())
    }

    /// In whole seconds, as the server takes it.
    fn next_watch_duration(&self) -> Duration {
        let usual = self.link.timers.watch_timeout.mul_f64(1.0 - fastrand::f64() / 4.0);
        let until_list = self.list_due.map_or(usual, |due| due.saturating_duration_since(Instant::now()));
        Duration::from_secs(usual.min(until_list).as_secs().max(1))
    }

    fn take_in(&mut self, line: &[u8]) -> Result<(), ApiError> {
        let Frame { change, object: outline } = Frame::parse(line)?;
        match change {
            EventType::Bookmark => {}
            EventType::Added | EventType::Modified => {
                self.parse(&outline).into_iter().for_each(|object| self.store(object))
            }
            EventType::Deleted => self.read(&outline).into_iter().for_each(|last| self.informer.delete(last)),
        }
        if let Some(version) = outline.metadata_text("resourceVersion") {
            self.version = version;
        }
        Ok(())
    }

    fn store(&mut self, object: Arc<Object>) {
        let (objects, bytes) = &mut self.unpacked;
        objects.push(Arc::downgrade(&object));
        *bytes += object.stored_bytes();
        self.informer.upsert(object);
        if *bytes >= PACKING_BATCH_BYTES {
            *bytes = 0;
            let packed = objects.drain(..).filter_map(|object| object.upgrade()?.packed(&mut self.packer));
            packed.for_each(|object| self.informer.repack(object));
        }
    }

    /// An object that cannot be read stays as it was last seen: it must not count as deleted.
    fn read(&self, outline: &Outline<'_>) -> Option<Arc<Object>> {
        self.parse(outline).or_else(|| {
            let namespace = outline.metadata_text("namespace").unwrap_or_default();
            self.informer.stored(&Object::sort_key_of(&namespace, &outline.metadata_text("name")?))
        })
    }

    fn parse(&self, outline: &Outline<'_>) -> Option<Arc<Object>> {
        let InformerSpec { resource, projection, .. } = self.informer.spec();
        let parsed = Object::from_outline(resource, outline, *projection).inspect_err(|error| {
            let [namespace, name] = ["namespace", "name"].map(|field| outline.metadata_text(field));
            tracing::warn!(cluster = &*self.link.label, namespace, name, "passing over one of the {resource}: {error}");
        });
        parsed.ok().map(Arc::new)
    }
}

/// Gives what `work` does, and drives `grace` meanwhile.
async fn while_grace_runs<T>(grace: impl Future<Output = ()>, work: impl Future<Output = T>) -> T {
    match select(pin!(work), pin!(grace)).await {
        Either::Left((done, _)) => done,
        Either::Right(((), work)) => work.await,
    }
}
