//! All that a guest can ask of the outside.

pub mod http;
mod task;

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use pintle_core::{
    ApiError, Key, KindRef, Object, ServedKind,
    request::{Notice, ReadOptions, Target, Write},
};
pub use task::{
    ChildEntry, ChildState, Departure, EnsureOptions, EnsureRequest, Ensured, Owner, OwnerState, SyncOptions,
    SyncRequest, Task, TaskResult, Wanted,
};

use crate::{
    api::http::{HttpRequest, HttpResponse},
    keys::{Events, Looks},
    memory::NoRoom,
};

/// WASI's clocks, random bytes and output come through here too.
///
/// The sandbox has already refused what the export in progress may not call. Grants are the
/// implementation's to check.
#[async_trait]
pub trait HostApi: Send + Sync {
    /// What the host holds for the call from now on counts against `memory`.
    fn begin_call(&self, _memory: Weak<dyn CallMemory>) {}

    fn log(&self, level: Level, message: &str, fields: &[(String, String)]);

    /// Since the Unix epoch.
    fn wall_clock(&self) -> Duration;

    fn monotonic_clock(&self) -> Duration;

    fn fill_random(&self, bytes: &mut [u8]);

    async fn cached_get(&self, target: Target, options: ReadOptions) -> Result<Option<Arc<Object>>, ApiError>;

    async fn cached_list(
        &self,
        kind: KindRef,
        namespace: &str,
        options: ReadOptions,
    ) -> Result<Vec<Arc<Object>>, ApiError>;

    /// What the guest looked at in the objects of its tracked reads, once it has returned. Without this they count whole.
    fn report_looks(&self, _looks: Looks) {}

    /// The events that a reconcile runs for. None is always a right answer: the guest then goes over everything.
    fn changes(&self) -> Option<Events> {
        None
    }

    fn discard_changes(&self) {}

    fn kinds(&self, cluster: &str, group: Option<&str>) -> Result<Vec<KindView>, ApiError>;

    fn stale_groups(&self, cluster: &str) -> Result<Vec<String>, ApiError>;

    /// Whether the server agrees with all that the call has read from caches. If not, the key runs again.
    async fn confirm(&self) -> Result<bool, ApiError>;

    fn departure(&self, owner: &Key) -> Result<Departure, ApiError>;

    /// An owner's grace period runs for as long as it is noted as missing.
    fn note_owner(&self, _owner: &Key, _state: OwnerState) {}

    /// Whether this host has a controller of the name. If so, the key runs again when that is removed.
    fn is_running(&self, controller: &str) -> Result<bool, ApiError>;

    /// The calls from here to [`Self::end_task`] are the host's, made on the guest's behalf.
    fn begin_task(&self, _task: Task<'_>) {}

    fn end_task(&self, _result: Result<TaskResult<'_>, &ApiError>) {}

    async fn live_get(&self, target: Target, options: ReadOptions) -> Result<Option<Arc<Object>>, ApiError>;

    /// What a live get would most likely find, at no cost. Only a write that is conditional on it may rest on it.
    fn guess(&self, _target: &Target) -> Option<Guess> {
        None
    }

    async fn live_list(
        &self,
        kind: KindRef,
        namespace: &str,
        options: ReadOptions,
    ) -> Result<Vec<Arc<Object>>, ApiError>;

    /// Only a delete may give no object.
    async fn write(&self, write: Write) -> Result<Option<Arc<Object>>, ApiError>;

    async fn record_event(&self, notice: Notice) -> Result<(), ApiError>;

    /// One of the manifest's named secrets.
    async fn secret(&self, name: &str) -> Result<Bytes, ApiError>;

    async fn http(&self, request: HttpRequest) -> Result<HttpResponse, ApiError>;

    fn enqueue(&self, key: Key, delay: Duration) -> Result<(), ApiError>;

    fn measure(&self, name: &str, labels: Vec<(String, String)>, sample: MetricUpdate) -> Result<(), ApiError>;

    /// How long the host has made this call wait on purpose so far. That is not taken from its time limit.
    fn time_held(&self) -> Duration {
        Duration::ZERO
    }
}

/// One call's part of the host's memory budget. All of it is given back when the call ends.
#[async_trait]
pub trait CallMemory: Send + Sync {
    /// Waits for room. That is not taken from the call's time limit.
    async fn grow(&self, bytes: u64) -> Result<(), NoRoom>;

    fn shrink(&self, bytes: u64);
}

pub enum Guess {
    Absent,
    /// Perhaps without its `managedFields`.
    Present(Arc<Object>),
}

/// A served kind, as one controller sees it.
pub struct KindView {
    pub served: Arc<ServedKind>,
    pub granted: bool,
    pub forbidden: bool,
    pub synced: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum MetricUpdate {
    AddToCounter(f64),
    SetGauge(f64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Trace,
    Debug,
    Info,
    Warn,
    Error,
}
