//! Lists and watches one resource, and keeps an informer's store equal to it.

use std::{
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};

use futures::future::{Either, select};
use http_body_util::BodyExt;
use pintle_core::{ApiError, Object, Outline, Packer};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep, sleep_until},
};

use crate::{
    Informer, InformerSpec,
    frames::{Change, Frame, Lines},
    link::Link,
    requests,
};

/// A watch that ends sooner than this, with nothing to say, counts as a failure.
const HEALTHY_WATCH: Duration = Duration::from_secs(1);
/// A server's Retry-After is honoured up to this.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(600);
/// Changed objects are compressed this much at a time. By then most have been read, some have changed
/// again, and the rest share one trip of the dictionary into the processor's cache.
const PACKING_BATCH_BYTES: usize = 256 << 10;

#[derive(Clone, PartialEq)]
enum Step {
    List,
    Watch { from: String },
}

pub(crate) struct Reflector<'a> {
    link: &'a Link,
    informer: &'a Informer,
    list_turns: &'a Semaphore,
    packer: Packer,
    /// Stored as they came, with their size in all.
    unpacked: (Vec<Weak<Object>>, usize),
    step: Step,
    /// Since the last healthy watch. A list alone does not reset it, or a watch that always fails
    /// would mean a list every second.
    failures: u32,
}

impl<'a> Reflector<'a> {
    pub fn new(link: &'a Link, informer: &'a Informer, list_turns: &'a Semaphore) -> Self {
        Self {
            link,
            informer,
            list_turns,
            packer: Packer::default(),
            unpacked: Default::default(),
            step: Step::List,
            failures: 0,
        }
    }

    /// Never returns.
    pub async fn run(mut self) {
        let mut connections = self.link.client.connection_changes();
        let mut server = None;
        loop {
            // New credentials may lead to another cluster, where our resource version means nothing.
            if let Ok(config) = self.link.client.config()
                && server.replace(config.cluster_url.clone()) != Some(config.cluster_url)
            {
                self.step = Step::List;
            }
            tokio::select! {
                () = self.follow() => {}
                _ = connections.changed() => self.failures = 0,
            }
        }
    }

    async fn follow(&mut self) {
        loop {
            let (verb, result) = match self.step.clone() {
                Step::List => ("list", self.list().await),
                Step::Watch { from } => ("watch", self.watch(&from).await),
            };
            if let Err(error) = result {
                let at_least = error.retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER);
                self.handle(verb, error);
                self.back_off(at_least).await;
            }
        }
    }

    fn handle(&mut self, verb: &str, error: ApiError) {
        // The second is how a server says that it is behind us, as after a restore from backup.
        if error.is_expired() || error.message.contains("Too large resource version") {
            self.step = Step::List;
            return;
        }
        if error.is_not_found() {
            self.link.rediscover.notify_one();
        }
        let message = format!("cannot {verb} {}: {}", self.informer.spec().resource, error.message);
        let was_well = self.failures == 0;
        if self.informer.set_error(Some(ApiError { message: message.clone(), ..error })) || was_well {
            tracing::warn!(cluster = &*self.link.label, "{message}");
        }
    }

    async fn back_off(&mut self, at_least: Duration) {
        sleep(self.link.retry_delay(self.failures).max(at_least)).await;
        self.failures = self.failures.saturating_add(1);
    }

    /// The store is left alone until the last page has come.
    async fn list(&mut self) -> Result<(), ApiError> {
        let (client, informer) = (&self.link.client, self.informer);
        let InformerSpec { resource, query, projection } = informer.spec();
        let _turn = self.list_turns.acquire().await;
        let mut listed = Vec::new();
        let keep = |item: Outline<'_>| {
            informer.note_contact();
            listed.extend(self.read(&item).map(|object| self.for_keeping(object)));
        };
        let from = client.scan(resource, query, *projection, keep).await?;
        informer.note_contact();
        informer.replace(listed);
        self.step = Step::Watch { from };
        Ok(())
    }

    /// Compresses a listed object. A second list is spared that, and a second copy, for all that has not changed.
    fn for_keeping(&mut self, object: Arc<Object>) -> Arc<Object> {
        let stored = self.informer.stored(object.sort_key()).filter(|stored| stored.is_same_version(&object));
        stored.or_else(|| object.packed(&mut self.packer).map(Arc::new)).unwrap_or(object)
    }

    async fn watch(&mut self, from: &str) -> Result<(), ApiError> {
        let (InformerSpec { resource, query, projection }, timers) = (self.informer.spec(), self.link.timers);
        let lasting = timers.watch_timeout.mul_f64(1.0 - fastrand::f64() / 4.0).max(Duration::from_secs(1));
        let mut body = self.link.client.open(requests::watch(resource, query, *projection, from, lasting)?).await?;
        self.informer.note_contact();
        self.informer.set_error(None);

        // The server enforces `lasting`, so only a deadline of our own can notice a dead link.
        let opened = Instant::now();
        let mut deadline = pin!(sleep_until(opened + lasting + timers.watch_grace));
        let (mut lines, mut healthy) = (Lines::default(), false);
        while let Either::Left((Some(Ok(frame)), _)) = select(body.frame(), deadline.as_mut()).await {
            let Ok(chunk) = frame.into_data() else { continue };
            self.informer.note_contact();
            lines.feed(chunk);
            while let Some(line) = lines.next()? {
                self.take_in(&line)?;
                (healthy, self.failures) = (true, 0);
                tokio::task::consume_budget().await;
            }
        }

        // However it ended, the next attempt will tell whether anything is wrong.
        if healthy || opened.elapsed() >= HEALTHY_WATCH {
            self.failures = 0;
        } else {
            self.back_off(Duration::ZERO).await;
        }
        Ok(())
    }

    fn take_in(&mut self, line: &[u8]) -> Result<(), ApiError> {
        let Frame { change, object: outline } = Frame::parse(line)?;
        match change {
            Change::Bookmark => {}
            Change::Added | Change::Modified => self.parse(&outline).into_iter().for_each(|object| self.store(object)),
            Change::Deleted => self.read(&outline).into_iter().for_each(|last| self.informer.delete(last)),
        }
        if let Some(from) = outline.metadata_text("resourceVersion") {
            self.step = Step::Watch { from };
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
