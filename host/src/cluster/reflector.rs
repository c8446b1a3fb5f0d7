//! Lists and watches one resource, and keeps an informer's store equal to it.

use std::{sync::Arc, time::Duration};

use http_body_util::BodyExt;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep, timeout_at},
};

use super::{
    Informer, InformerSpec, Link,
    client::Page,
    frames::{Change, Frame, Lines},
    requests,
    transport::refusal,
};
use crate::model::{ApiError, Object, Packer, pointer};

/// A watch that ends sooner than this, with nothing to say, counts as a failure.
const HEALTHY_WATCH: Duration = Duration::from_secs(1);
/// A server's Retry-After is honoured up to this.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(600);

#[derive(Clone, PartialEq)]
enum Step {
    List,
    Watch { from: String },
}

pub(super) struct Reflector<'a> {
    link: &'a Link,
    informer: &'a Informer,
    list_turns: &'a Semaphore,
    packer: Packer,
    step: Step,
    /// Since the last healthy watch. A list alone does not reset it, or a watch that always fails
    /// would mean a list every second.
    failures: u32,
}

impl<'a> Reflector<'a> {
    pub fn new(link: &'a Link, informer: &'a Informer, list_turns: &'a Semaphore) -> Self {
        Self { link, informer, list_turns, packer: Packer::default(), step: Step::List, failures: 0 }
    }

    /// Never returns.
    pub async fn run(mut self) {
        let mut routes = self.link.client.route_changes();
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
                _ = routes.changed() => self.failures = 0,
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

    /// A consistent read, since a list at version 0 may go back in time. The store is left alone
    /// until the last page has come.
    async fn list(&mut self) -> Result<(), ApiError> {
        let InformerSpec { resource, query, projection } = self.informer.spec();
        let _turn = self.list_turns.acquire().await;
        let (mut listed, mut next) = (Vec::new(), String::new());
        loop {
            let response = self.link.client.fetch(requests::list(resource, query, *projection, &next)?).await?;
            self.informer.note_contact();
            let page = Page::parse(response.body())?;
            for item in page.items() {
                listed.extend(self.read(item).map(|object| self.prefer_stored(object)));
                tokio::task::consume_budget().await;
            }
            next = page.metadata.next;
            if next.is_empty() {
                self.informer.replace(listed);
                self.step = Step::Watch { from: page.metadata.resource_version };
                return Ok(());
            }
        }
    }

    /// Spares a second list a second copy of all that has not changed.
    fn prefer_stored(&self, object: Arc<Object>) -> Arc<Object> {
        self.informer.stored(object.sort_key()).filter(|stored| stored.is_same_version(&object)).unwrap_or(object)
    }

    async fn watch(&mut self, from: &str) -> Result<(), ApiError> {
        let (InformerSpec { resource, query, projection }, timers) = (self.informer.spec(), self.link.timers);
        let lasting = timers.watch_timeout.mul_f64(1.0 - fastrand::f64() / 4.0).max(Duration::from_secs(1));
        let mut body = self.link.client.open(requests::watch(resource, query, *projection, from, lasting)?).await?;
        self.informer.note_contact();
        self.informer.set_error(None);

        // The server enforces `lasting`, so only a deadline of our own can notice a dead link.
        let opened = Instant::now();
        let deadline = opened + lasting + timers.watch_grace;
        let (mut lines, mut healthy) = (Lines::default(), false);
        while let Ok(Some(Ok(frame))) = timeout_at(deadline, body.frame()).await {
            let Ok(chunk) = frame.into_data() else { continue };
            self.informer.note_contact();
            lines.feed(chunk);
            while let Some(line) = lines.next()? {
                self.take_in(&Frame::parse(&line)?)?;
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

    fn take_in(&mut self, frame: &Frame<'_>) -> Result<(), ApiError> {
        let json = frame.object.get();
        let object = match frame.change {
            Change::Error => return Err(refusal(500, json.as_bytes())),
            Change::Bookmark => None,
            Change::Added | Change::Modified | Change::Deleted => self.parse(json),
        };
        let version = match &object {
            Some(object) => Some(object.resource_version().to_owned()),
            None => metadata(json, "resourceVersion"),
        };
        match frame.change {
            Change::Deleted => {
                object.or_else(|| self.last_readable(json)).into_iter().for_each(|last| self.informer.delete(last))
            }
            _ => object.into_iter().for_each(|object| self.informer.upsert(object)),
        }
        if let Some(from) = version {
            self.step = Step::Watch { from };
        }
        Ok(())
    }

    /// An object that cannot be read stays as it was last seen: it must not count as deleted.
    fn read(&mut self, json: &str) -> Option<Arc<Object>> {
        self.parse(json).or_else(|| self.last_readable(json))
    }

    fn parse(&mut self, json: &str) -> Option<Arc<Object>> {
        let InformerSpec { resource, projection, .. } = self.informer.spec();
        let parsed = Object::parse(resource, json, *projection, &mut self.packer).inspect_err(|error| {
            let (namespace, name) = (metadata(json, "namespace"), metadata(json, "name"));
            tracing::warn!(cluster = &*self.link.label, namespace, name, "passing over one of the {resource}: {error}");
        });
        parsed.ok().map(Arc::new)
    }

    fn last_readable(&self, json: &str) -> Option<Arc<Object>> {
        self.informer
            .stored(&Object::sort_key_of(&metadata(json, "namespace").unwrap_or_default(), &metadata(json, "name")?))
    }
}

fn metadata(json: &str, field: &str) -> Option<String> {
    serde_json::from_str(pointer(json, &format!("/metadata/{field}"))?).ok()
}
