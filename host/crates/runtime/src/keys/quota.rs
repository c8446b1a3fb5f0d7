//! Bounds the keys and subscriptions that a tenant's guest can have the host keep.

use super::subscriptions::{Subscription, Topic};

/// With its name and its last failure.
const KEY_BYTES: usize = 4 << 10;
/// With its places in the index.
const TOPIC_BYTES: usize = 256;
/// A selector takes more room parsed and indexed than as text.
const SELECTOR_FACTOR: usize = 16;

/// The keys may take this many bytes, and the subscriptions as many again.
pub(super) struct Quota {
    bytes: usize,
    /// Of each key's last run, and of the runs in progress.
    subscribed: usize,
}

impl Quota {
    pub fn new(bytes: usize) -> Self {
        Self { bytes, subscribed: 0 }
    }

    pub fn max_keys(&self) -> usize {
        self.bytes / KEY_BYTES
    }

    /// Tells whether it fits.
    pub fn try_add<S>(&mut self, topic: &Topic<S>) -> bool {
        let total = self.subscribed + bytes_of(topic);
        if total <= self.bytes {
            self.subscribed = total;
        }
        total <= self.bytes
    }

    pub fn room(&self) -> usize {
        self.bytes.saturating_sub(self.subscribed)
    }

    pub fn add<S>(&mut self, subscriptions: &[Subscription<S>]) {
        self.subscribed += bytes_with_fields(subscriptions);
    }

    /// `running` are the topics of a run in progress.
    pub fn remove<'a, S: 'a>(&mut self, settled: &[Subscription<S>], running: impl IntoIterator<Item = &'a Topic<S>>) {
        self.release(bytes_with_fields(settled) + running.into_iter().map(bytes_of).sum::<usize>());
    }

    pub fn release(&mut self, bytes: usize) {
        self.subscribed -= bytes;
    }
}

fn bytes_with_fields<S>(subscriptions: &[Subscription<S>]) -> usize {
    subscriptions.iter().map(|it| bytes_of(&it.topic) + it.fields.as_ref().map_or(0, |fields| fields.bytes())).sum()
}

fn bytes_of<S>(topic: &Topic<S>) -> usize {
    let selectors = match topic {
        Topic::List { query, .. } => query.labels.to_string().len() + query.fields.to_string().len(),
        _ => 0,
    };
    TOPIC_BYTES + topic.name_bytes() + selectors * SELECTOR_FACTOR
}
