//! The last event and the last reconcile of the objects that a controller has lately dealt with.
//!
//! Only `explain` reads it, and every event writes to it. So an entry has one size and no copy of a
//! name, and there are two pages of them: when the newer is full, the older is dropped whole.

use std::{
    collections::HashMap,
    fmt,
    hash::{BuildHasher, BuildHasherDefault, Hasher, RandomState},
    sync::{Arc, LazyLock},
    time::Instant,
};

use pintle_core::{Digest, Event, Key, Object, request::Outcome};
use smol_str::SmolStr;

use super::Fingerprint;
use crate::fault::{Fault, FaultKind};

/// Just fits a table of 2,048 slots.
const PAGE: usize = 1750;

pub struct History {
    newer: Page,
    older: Page,
    has_dropped: bool,
    origin: Instant,
}

/// By the hash of a key.
type Page = HashMap<u64, Past, BuildHasherDefault<Prehashed>>;

#[derive(Clone, Default)]
pub struct Past {
    pub event: Option<EventRecord>,
    pub run: Option<RunRecord>,
    /// The version that the key's own last write made of its object.
    pub own_write: Option<Fingerprint>,
    /// An earlier entry for the object may have been dropped.
    pub is_partial: bool,
    /// Why its next run will happen.
    woken: Option<WakeReason>,
    is_running: bool,
}

#[derive(Clone)]
pub struct EventRecord {
    pub at: Moment,
    pub kind: EventKind,
    pub refused_by: Option<SmolStr>,
    pub keys_woken: u32,
    /// The object's key has begun a run since.
    pub was_run_since: bool,
    /// The same when two watches bring one event to one version of the plugin.
    id: u32,
}

#[derive(Clone)]
pub struct RunRecord {
    pub ended: Moment,
    pub seconds: f32,
    pub result: RunResult,
    pub digest: Digest,
    pub woken_by: Option<WakeReason>,
}

impl History {
    pub(super) fn new(origin: Instant) -> Self {
        Self { newer: Page::default(), older: Page::default(), has_dropped: false, origin }
    }

    /// `handler` tells the plugin's versions apart.
    pub fn record_event(
        &mut self,
        handler: usize,
        (cluster, event): (&str, &Event),
        refused_by: Option<SmolStr>,
        keys_woken: usize,
        now: Instant,
    ) {
        let (object, kind) = (event.object(), EventKind::of(event));
        let seed = (handler as u32).wrapping_add(kind as u32);
        let id = object.resource_version().bytes().fold(seed, |sum, byte| sum.wrapping_mul(31) ^ u32::from(byte));
        let (at, keys_woken) = (self.moment(now), keys_woken as u32);
        let entry = self.entry(subject_of_object(cluster, object));
        entry.is_partial &= kind != EventKind::Create;
        // If one watch passes an event and another refuses it, it has passed.
        if !entry.event.as_ref().is_some_and(|earlier| earlier.id == id && earlier.keys_woken > keys_woken) {
            entry.event = Some(EventRecord { at, kind, refused_by, keys_woken, was_run_since: false, id });
        }
    }

    pub fn record_own_write(&mut self, key: &Key, stored: &Object) {
        self.entry(subject(key)).own_write = Some(Fingerprint::of_version(stored));
    }

    pub fn of(&self, key: &Key) -> Past {
        let subject = subject(key);
        let entry = self.newer.get(&subject).or_else(|| self.older.get(&subject));
        entry.cloned().unwrap_or(Past { is_partial: self.has_dropped, ..Past::default() })
    }

    pub fn moment(&self, time: Instant) -> Moment {
        let time = time - self.origin;
        Moment((time.as_secs() * 10 + u64::from(time.subsec_millis() / 100)) as u32)
    }

    pub(super) fn woke(&mut self, key: &Key, why: WakeReason) {
        self.entry(subject(key)).woken = Some(why);
    }

    /// For a change that did not queue the key. If the key is running, it may do so when that run ends.
    pub(super) fn may_wake(&mut self, key: &Key, why: WakeReason) {
        if let Past { is_running: true, woken, .. } = self.entry(subject(key)) {
            *woken = Some(why);
        }
    }

    /// Tells why the key runs.
    pub(super) fn begin(&mut self, key: &Key) -> Option<WakeReason> {
        let entry = self.entry(subject(key));
        entry.is_running = true;
        entry.event.iter_mut().for_each(|event| event.was_run_since = true);
        entry.woken.take().or(match entry.run.as_ref().map(|run| run.result) {
            None | Some(RunResult::Done | RunResult::Terminal) => None,
            Some(RunResult::RequeueAfter) => Some(WakeReason::Requeue),
            Some(_) => Some(WakeReason::Retry),
        })
    }

    /// `is_woken` if the changes that came during the run have queued the key.
    pub(super) fn finish(&mut self, key: &Key, run: RunRecord, is_woken: bool) {
        let entry = self.entry(subject(key));
        entry.woken.take_if(|why| !is_woken && why.is_change());
        (entry.run, entry.is_running) = (Some(run), false);
    }

    fn entry(&mut self, subject: u64) -> &mut Past {
        let mut earlier = None;
        if !self.newer.contains_key(&subject) {
            earlier = self.older.remove(&subject);
            if self.newer.len() == PAGE {
                self.has_dropped |= !self.older.is_empty();
                std::mem::swap(&mut self.newer, &mut self.older);
                self.newer.clear();
            }
        }
        let is_partial = self.has_dropped;
        self.newer.entry(subject).or_insert_with(|| earlier.unwrap_or(Past { is_partial, ..Past::default() }))
    }
}

fn subject(key: &Key) -> u64 {
    hash([&key.cluster, &key.group, &key.kind, &key.namespace, &key.name].map(SmolStr::as_str))
}

fn subject_of_object(cluster: &str, object: &Object) -> u64 {
    let resource = object.resource();
    hash([cluster, resource.group.as_str(), resource.kind.as_str(), object.namespace(), object.name()])
}

fn hash(parts: [&str; 5]) -> u64 {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    HASHER.hash_one(parts)
}

#[derive(Default)]
struct Prehashed(u64);

impl Hasher for Prehashed {
    fn write(&mut self, _: &[u8]) {
        unreachable!("a page's keys are u64");
    }

    fn write_u64(&mut self, hash: u64) {
        self.0 = hash;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// In tenths of a second, which last for thirteen years.
#[derive(Clone, Copy)]
pub struct Moment(u32);

impl Moment {
    pub fn seconds_before(self, later: Self) -> f64 {
        f64::from(later.0.wrapping_sub(self.0)) / 10.0
    }
}

/// An event without its objects.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EventKind {
    Create,
    Update,
    Delete,
    InitialList,
    Resync,
}

impl EventKind {
    pub fn of(event: &Event) -> Self {
        match event {
            Event::Create { initial_list: false, .. } => Self::Create,
            Event::Create { initial_list: true, .. } => Self::InitialList,
            Event::Update { .. } => Self::Update,
            Event::Delete { .. } => Self::Delete,
            Event::Generic(_) => Self::Resync,
        }
    }

    fn is_change(self) -> bool {
        !matches!(self, Self::InitialList | Self::Resync)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Delete => "delete",
            Self::InitialList => "initialList",
            Self::Resync => "resync",
        }
    }
}

impl fmt::Display for EventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Create => "the creation",
            Self::Update => "an update",
            Self::Delete => "the deletion",
            Self::InitialList => "the initial listing",
            Self::Resync => "a resync",
        })
    }
}

/// Why a key was queued.
#[derive(Clone)]
pub enum WakeReason {
    /// Of this object, or with none, of the key's own.
    Event(EventKind, Option<Arc<Key>>),
    /// An update of such an object, at a JSON pointer that the key had looked at.
    Field(Arc<(Option<Arc<Key>>, SmolStr)>),
    /// By the reconcile of this key.
    Enqueued(Arc<Key>),
    /// By a reconcile on another replica.
    Relayed,
    /// It had enqueued a key of that shard.
    ShardMoved,
    /// Of what no watch brings.
    Read,
    Swap,
    Restore,
    Canary,
    Recording,
    Retry,
    Requeue,
}

impl WakeReason {
    fn is_change(&self) -> bool {
        matches!(self, Self::Field(_)) || matches!(self, Self::Event(kind, _) if kind.is_change())
    }
}

impl fmt::Display for WakeReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Event(kind, None) => write!(f, "{kind} of the object itself"),
            Self::Event(kind, Some(object)) => write!(f, "{kind} of {object}"),
            Self::Field(field) => write!(f, "{}, at {}", Self::Event(EventKind::Update, field.0.clone()), field.1),
            Self::Enqueued(key) => write!(f, "the reconcile of {key}, which enqueued it"),
            Self::Relayed => f.write_str("a reconcile on another replica, which enqueued it"),
            Self::ShardMoved => f.write_str("the move of a shard into which it had enqueued a key"),
            Self::Read => f.write_str("a change in a cache, a named secret or the served kinds, which it had read"),
            Self::Swap => f.write_str("a swap, or the controller taking up work"),
            Self::Restore => f.write_str("a restore of the cluster's etcd"),
            Self::Canary => f.write_str("a canary"),
            Self::Recording => f.write_str("pintle record"),
            Self::Retry => f.write_str("the end of its back-off"),
            Self::Requeue => f.write_str("its own request to run again"),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RunResult {
    Done,
    RequeueAfter,
    Error,
    Terminal,
    Trap,
    Timeout,
}

impl RunResult {
    pub fn of(result: &Result<Outcome, Fault>) -> Self {
        match result {
            Ok(Outcome::Done) => Self::Done,
            Ok(Outcome::RequeueAfter(_)) => Self::RequeueAfter,
            Ok(Outcome::Error { .. }) => Self::Error,
            Ok(Outcome::Terminal(_)) => Self::Terminal,
            Err(Fault { kind: FaultKind::Timeout, .. }) => Self::Timeout,
            Err(_) => Self::Trap,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::RequeueAfter => "requeueAfter",
            Self::Error => "error",
            Self::Terminal => "terminal",
            Self::Trap => "trap",
            Self::Timeout => "timeout",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(number: usize) -> Key {
        Key { name: number.to_string().into(), ..Key::default() }
    }

    #[test]
    fn history_is_bounded_keeps_what_is_touched_and_says_so_of_the_rest() {
        let mut history = History::new(Instant::now());
        assert_eq!(history.newer.capacity(), 0);
        assert!(!history.of(&key(1)).is_partial);
        for number in 1..20_000 {
            history.woke(&key(number), WakeReason::Swap);
            history.woke(&key(0), WakeReason::Swap);
        }
        let state = |number| (history.of(&key(number)).woken.is_some(), history.of(&key(number)).is_partial);
        assert_eq!([0, 1, 20_001 - PAGE].map(state), [(true, false), (false, true), (true, true)]);

        let bytes = (history.newer.capacity() + history.older.capacity()) * size_of::<(u64, Past)>();
        assert!(bytes < 600 << 10, "{bytes}");
    }
}
