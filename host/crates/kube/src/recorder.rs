//! Records Kubernetes Events, folds repeats into one, and drops a flood about one object.

use std::time::Duration;

use indexmap::IndexMap;
use k8s_openapi::{api::core::v1::Event, apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use parking_lot::Mutex;
use pintle_core::{
    ApiError, Digest, Resource,
    rate_limit::{Rate, RateLimiter},
    request::{Notice, Verb, Write},
};
use serde_json::json;
use tokio::time::Instant;

use crate::{Client, resource_of};

/// A repeat within this time is only counted.
const QUIET_PERIOD: Duration = Duration::from_secs(300);
/// client-go's limit on the Events of one type from one source about one object.
const SPAM_LIMIT: Rate = Rate { interval: Duration::from_secs(300), burst: 25 };
const REMEMBERED: usize = 4096;
/// The limit of `events.k8s.io`.
const MAX_MESSAGE_BYTES: usize = 1024;

pub struct EventRecorder {
    client: Client,
    /// By the Event's identity, oldest first.
    history: Mutex<IndexMap<Digest, History>>,
    /// By source, object and type, oldest first.
    limiters: Mutex<IndexMap<Digest, RateLimiter>>,
}

#[derive(Default)]
struct History {
    count: u32,
    written: Option<Instant>,
}

impl EventRecorder {
    pub(crate) fn new(client: Client) -> Self {
        Self { client, history: Mutex::default(), limiters: Mutex::default() }
    }

    /// Where the Events about an object in `namespace` go.
    pub fn namespace_for(namespace: &str) -> &str {
        if namespace.is_empty() { "default" } else { namespace }
    }

    /// The field manager is the reporting component too, unless the notice names one.
    pub async fn record(&self, field_manager: &str, resource: &Resource, notice: &Notice) -> Result<(), ApiError> {
        let Notice { regarding, uid, warning, reason, message, options } = notice;
        let source = options.source.as_deref().unwrap_or(field_manager);
        let mut event = json!({
            "involvedObject": {
                "apiVersion": resource.api_version(),
                "kind": resource.kind,
                "namespace": regarding.namespace,
                "name": regarding.name,
                "uid": uid,
            },
            "type": if *warning { "Warning" } else { "Normal" },
            "reason": reason,
            "message": message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)],
            "source": {"component": source},
            "reportingComponent": source,
        });
        let metadata = options.annotations.as_ref().map(|annotations| json!({"annotations": annotations}));
        let optional =
            [("action", json!(options.action)), ("related", json!(options.related)), ("metadata", json!(metadata))];
        for (field, value) in optional.into_iter().filter(|(_, value)| !value.is_null()) {
            event[field] = value;
        }
        let identity = Digest::of(event.to_string().as_bytes());
        let subject = Digest::of(json!([field_manager, event["involvedObject"], warning]).to_string().as_bytes());
        let Some(count) = self.count(identity).filter(|_| self.admit(subject)) else { return Ok(()) };

        // The name follows from the content, so a restarted host finds its Event again.
        let prefix: String =
            regarding.name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(200).collect();
        let name = format!("{}.{}", prefix.to_lowercase(), &identity.hex()[..16]);
        let now = json!(Time(Timestamp::now()));
        let again = json!({"lastTimestamp": now, "count": count.max(2)});
        (event["firstTimestamp"], event["lastTimestamp"], event["count"]) = (now.clone(), now, count.into());

        let (events, namespace) = (resource_of::<Event>(), Self::namespace_for(&regarding.namespace));
        let write = async |verb, body| {
            self.client.write(&events, &Write::new(verb, &events, namespace, &name, &body), field_manager).await
        };
        match write(Verb::Create, event).await {
            Err(error) if error.is_conflict() => write(Verb::MergePatch, again).await?,
            other => other?,
        };
        self.history.lock().entry(identity).or_default().written = Some(Instant::now());
        Ok(())
    }

    /// Counts one occurrence, and gives the total if it is time to write it.
    fn count(&self, identity: Digest) -> Option<u32> {
        let mut history = self.history.lock();
        let History { count, written } = remember(&mut history, identity);
        *count = count.saturating_add(1);
        written.is_none_or(|written| written.elapsed() >= QUIET_PERIOD).then_some(*count)
    }

    fn admit(&self, subject: Digest) -> bool {
        let (mut limiters, now) = (self.limiters.lock(), Instant::now().into_std());
        let limiter = remember(&mut limiters, subject);
        limiter.delay(SPAM_LIMIT, now).is_zero().then(|| limiter.take(SPAM_LIMIT, now)).is_some()
    }
}

fn remember<T: Default>(entries: &mut IndexMap<Digest, T>, key: Digest) -> &mut T {
    if entries.len() >= REMEMBERED {
        entries.drain(..REMEMBERED / 4);
    }
    entries.entry(key).or_default()
}
