//! The host's state for one call into a guest.

use std::{
    collections::HashSet,
    sync::{Arc, LazyLock},
};

use pintle_core::{Hook, HookRole, Key, Object, description::Description};
use pintle_runtime::{api::HostApi, memory::Purpose};
use smol_str::SmolStr;

use crate::Stopwatch;

/// Later tasks count against the time limit, or a guest could keep a worker for ever by looping over one.
const MAX_PAUSES: usize = 1000;

/// Which export is running. Each may call all that the one before it may.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CallPhase {
    Describe,
    Filter,
    Reconcile,
}

pub(crate) struct GuestCall {
    pub api: Arc<dyn HostApi>,
    pub phase: CallPhase,
    pub purpose: Purpose,
    pub callback: SmolStr,
    /// Empty outside a reconcile.
    pub description: Arc<Description>,
    pub keys_enqueued: usize,
    /// The owners whose children it has synced.
    pub synced: HashSet<Key>,
    /// The time that the host has spent on its tasks. Only a reconcile has any.
    pub paused: Option<Arc<Stopwatch>>,
    pauses: usize,
    /// By UID. The guest's own copies of these are out of date.
    written: HashSet<SmolStr>,
}

/// The call's clock stands still until this is dropped.
pub(crate) struct Pause(Arc<Stopwatch>);

impl Drop for Pause {
    fn drop(&mut self) {
        self.0.stop();
    }
}

impl GuestCall {
    pub fn new(api: Arc<dyn HostApi>, phase: CallPhase, callback: &str) -> Self {
        static EMPTY: LazyLock<Arc<Description>> = LazyLock::new(Arc::default);
        let (keys_enqueued, synced, paused, pauses, written) = Default::default();
        let (callback, description) = (callback.into(), EMPTY.clone());
        Self {
            api,
            phase,
            purpose: Purpose::Callback,
            callback,
            description,
            keys_enqueued,
            synced,
            paused,
            pauses,
            written,
        }
    }

    pub fn reconcile(api: Arc<dyn HostApi>, description: Arc<Description>) -> Self {
        let (purpose, paused) = (Purpose::Reconcile, Some(Arc::default()));
        Self { purpose, description, paused, ..Self::new(api, CallPhase::Reconcile, "") }
    }

    /// A converter cannot read, since the caches of its kind wait for it.
    pub fn hook(api: Arc<dyn HostApi>, hook: &Hook) -> Self {
        let phase = if hook.role == HookRole::Convert { CallPhase::Describe } else { CallPhase::Filter };
        Self { purpose: Purpose::Hook, ..Self::new(api, phase, &hook.callback) }
    }

    pub fn pause_clock(&mut self) -> Option<Pause> {
        self.pauses += 1;
        let stopwatch = self.paused.clone().filter(|_| self.pauses <= MAX_PAUSES)?;
        stopwatch.start();
        Some(Pause(stopwatch))
    }

    pub fn note_write(&mut self, object: &Object) {
        self.written.insert(object.uid().into());
    }

    pub fn has_written(&self, uid: &str) -> bool {
        self.written.contains(uid)
    }
}
