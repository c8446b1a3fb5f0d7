//! Which reconcile's write woke which key. Nothing is stored on objects, so this knows only its own host's writes.

use std::hash::Hash;

use futures::future::join_all;
use indexmap::{IndexMap, IndexSet};
use opentelemetry::trace::SpanContext;
use parking_lot::Mutex;
use pintle_core::Key;
use pintle_runtime::keys::{Changes, Fingerprint};
use smol_str::SmolStr;
use tokio_util::sync::{CancellationToken, DropGuard};

/// Of writes, and of keys that wait. Beyond it the oldest lose their links.
const REMEMBERED: usize = 16_384;

#[derive(Default)]
pub(crate) struct Causes {
    /// By controller and key: the changes since that key last began.
    changes: Mutex<IndexMap<(SmolStr, Key), Changes>>,
    writers: Mutex<IndexMap<Fingerprint, SpanContext>>,
    /// Each is cancelled once its write is answered.
    writes_in_flight: Mutex<Vec<CancellationToken>>,
}

impl Causes {
    pub fn note_wake(&self, controller: &SmolStr, key: &Key, new: &Changes) {
        let mut waiting = self.changes.lock();
        let changes = with_room(&mut waiting).entry((controller.clone(), key.clone())).or_default();
        new.iter().for_each(|change| changes.add(*change));
    }

    pub(super) fn take_changes(&self, controller: &SmolStr, key: &Key) -> Option<Changes> {
        self.changes.lock().swap_remove(&(controller.clone(), key.clone()))
    }

    /// The write is in flight until the guard is dropped.
    pub(super) fn begin_write(&self) -> DropGuard {
        let (answered, mut in_flight) = (CancellationToken::new(), self.writes_in_flight.lock());
        in_flight.retain(|answered| !answered.is_cancelled());
        in_flight.push(answered.clone());
        answered.drop_guard()
    }

    /// The first writer counts, since a later write that changed nothing is answered with the same version.
    pub(super) fn note_write(&self, events: [Fingerprint; 2], writer: &SpanContext) {
        let mut writers = self.writers.lock();
        for event in events {
            with_room(&mut writers).entry(event).or_insert_with(|| writer.clone());
        }
    }

    /// A write's event can overtake its answer. So if a change has no known writer, this waits for the writes in flight.
    pub(super) async fn writers_of(&self, changes: &Changes) -> Vec<SpanContext> {
        let known = || Vec::from_iter(changes.iter().filter_map(|change| self.writers.lock().get(change).cloned()));
        if known().len() < changes.iter().count() {
            let in_flight = self.writes_in_flight.lock().clone();
            join_all(in_flight.iter().map(CancellationToken::cancelled)).await;
        }
        Vec::from_iter(IndexSet::<_>::from_iter(known()))
    }
}

fn with_room<K: Hash + Eq, V>(entries: &mut IndexMap<K, V>) -> &mut IndexMap<K, V> {
    if entries.len() >= REMEMBERED {
        entries.drain(..REMEMBERED / 4);
    }
    entries
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::FutureExt;
    use opentelemetry::{SpanId, TraceFlags, TraceId, trace::TraceState};

    use super::*;

    #[test]
    fn an_event_that_overtakes_the_answer_to_its_write_is_still_linked() {
        let (causes, event) = (Causes::default(), Fingerprint::of_deletion("uid"));
        let span =
            |id| SpanContext::new(TraceId::from(1), SpanId::from(id), TraceFlags::SAMPLED, false, TraceState::NONE);
        let (in_flight, changes) = (causes.begin_write(), Changes::of(event));
        let mut writers = pin!(causes.writers_of(&changes));
        assert_eq!(writers.as_mut().now_or_never(), None);

        causes.note_write([event; 2], &span(1));
        causes.note_write([event; 2], &span(2));
        drop(in_flight);
        assert_eq!(writers.now_or_never(), Some(vec![span(1)]));
    }
}
