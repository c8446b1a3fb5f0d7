//! The one instance of a guest that keeps state in memory.

use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::{Mutex, MutexGuard, watch};

use crate::{budget::PinnedMemory, instance::Instance};

/// Between two calls.
type Resting = (PinnedMemory, Instance);

#[derive(Default)]
pub(crate) struct Lasting {
    /// Calls get it in the order in which they asked.
    instance: Mutex<Option<Resting>>,
    is_outdated: AtomicBool,
    /// How often a call has not given it back.
    pub losses: watch::Sender<u32>,
}

/// One call's hold on the instance. If the call fails or is dropped, the instance is lost.
pub(crate) struct Turn<'a> {
    slot: MutexGuard<'a, Option<Resting>>,
    losses: &'a watch::Sender<u32>,
}

impl Lasting {
    /// With no instance, the call has to make one.
    pub async fn take_turn(&self) -> (Turn<'_>, Option<Instance>) {
        let mut slot = self.instance.lock().await;
        let is_outdated = self.is_outdated.swap(false, Ordering::Relaxed);
        let instance = slot.take().filter(|_| !is_outdated).map(|(_, instance)| instance);
        (Turn { slot, losses: &self.losses }, instance)
    }

    /// One that is in a call counts.
    pub fn has_instance(&self) -> bool {
        self.instance.try_lock().map_or(true, |slot| slot.is_some())
    }

    pub fn mark_outdated(&self) {
        self.is_outdated.store(true, Ordering::Relaxed);
    }
}

impl Turn<'_> {
    pub fn end(mut self, instance: Instance) {
        let state = instance.store.data();
        *self.slot = state.is_clean().then(|| state.allowance.pin()).zip(Some(instance));
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if self.slot.is_none() {
            self.losses.send_modify(|losses| *losses = losses.saturating_add(1));
        }
    }
}
