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

use parking_lot::Mutex;
use pintle_core::{Digest, Event, Key, Object, request::Outcome};
use pintle_wasm::{Fault, FaultKind};
use smol_str::SmolStr;

use super::{Version, ledger::Fingerprint};

/// Just fits a table of 2,048 slots.
pub(super) const PAGE: usize = 1750;

#[derive(Default)]
pub(super) struct History(Mutex<Pages>);

#[derive(Default)]
struct Pages {
    newer: Page,
    older: Page,
    has_dropped: bool,
}

/// By the hash of a key.
type Page = HashMap<u64, Entry, BuildHasherDefault<Prehashed>>;

#[derive(Clone, Default)]
pub(super) struct Entry {
    pub heard: Option<Heard>,
    pub run: Option<Run>,
    /// The version that the key's own last write made of its object.
    pub own_write: Option<Fingerprint>,
    /// An earlier entry for the object may have been dropped.
    pub is_partial: bool,
    /// What its next run will be owed to.
    woken: Option<Wake>,
    is_running: bool,
}

#[derive(Clone)]
pub(super) struct Heard {
    pub at: Moment,
    pub occurrence: Occurrence,
    pub refused_by: Option<SmolStr>,
    pub keys_woken: u32,
    /// A run of the object's key has begun since.
    pub is_overtaken: bool,
    /// The same when two watches bring one event to one version.
    occasion: u32,
}

#[derive(Clone)]
pub(super) struct Run {
    pub ended: Moment,
    pub seconds: f32,
    pub ending: Ending,
    pub digest: Digest,
    pub cause: Option<Wake>,
}

impl History {
    pub fn heard(&self, version: &Version, cluster: &str, event: &Event, refused_by: Option<SmolStr>, woken: usize) {
        let (object, occurrence) = (event.object(), Occurrence::of(event));
        let seed = (std::ptr::from_ref(version).addr() as u32).wrapping_add(occurrence as u32);
        let occasion = object.resource_version().bytes().fold(seed, |sum, byte| sum.wrapping_mul(31) ^ u32::from(byte));
        let heard = Heard {
            at: Moment::now(),
            occurrence,
            refused_by,
            keys_woken: woken as u32,
            is_overtaken: false,
            occasion,
        };

        let subject = subject_of_object(cluster, object);
        let mut pages = self.0.lock();
        let entry = pages.entry(subject);
        entry.is_partial &= occurrence != Occurrence::Create;
        let has_passed = |earlier: &Heard| earlier.occasion == occasion && earlier.keys_woken > heard.keys_woken;
        if !entry.heard.as_ref().is_some_and(has_passed) {
            entry.heard = Some(heard);
        }
    }

    pub fn woke(&self, key: &Key, wake: Wake) {
        self.0.lock().entry(subject(key)).woken = Some(wake);
    }

    /// For a change that did not queue the key. During a run it may yet.
    pub fn nudged(&self, key: &Key, wake: Wake) {
        if let Entry { is_running: true, woken, .. } = self.0.lock().entry(subject(key)) {
            *woken = Some(wake);
        }
    }

    /// Tells what the run is owed to.
    pub fn begin(&self, key: &Key) -> Option<Wake> {
        let mut pages = self.0.lock();
        let entry = pages.entry(subject(key));
        entry.is_running = true;
        entry.heard.iter_mut().for_each(|heard| heard.is_overtaken = true);
        entry.woken.take().or(match entry.run.as_ref().map(|run| run.ending) {
            None | Some(Ending::Done | Ending::Terminal) => None,
            Some(Ending::RequeueAfter) => Some(Wake::Requeue),
            Some(_) => Some(Wake::Retry),
        })
    }

    pub fn wrote_own(&self, key: &Key, stored: &Object) {
        self.0.lock().entry(subject(key)).own_write = Some(Fingerprint::of_version(stored));
    }

    /// `is_rewoken` if the changes that came during the run have queued the key.
    pub fn finish(&self, key: &Key, run: Run, is_rewoken: bool) {
        let mut pages = self.0.lock();
        let entry = pages.entry(subject(key));
        entry.woken.take_if(|wake| !is_rewoken && matches!(wake, Wake::Event(occurrence, _) if occurrence.is_change()));
        (entry.run, entry.is_running) = (Some(run), false);
    }

    pub fn of(&self, key: &Key) -> Entry {
        let (subject, pages) = (subject(key), self.0.lock());
        let entry = pages.newer.get(&subject).or_else(|| pages.older.get(&subject));
        entry.cloned().unwrap_or(Entry { is_partial: pages.has_dropped, ..Entry::default() })
    }
}

impl Pages {
    fn entry(&mut self, subject: u64) -> &mut Entry {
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
        self.newer.entry(subject).or_insert_with(|| earlier.unwrap_or(Entry { is_partial, ..Entry::default() }))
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
pub(super) struct Moment(u32);

impl Moment {
    pub fn now() -> Self {
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        let time = ORIGIN.elapsed();
        Self((time.as_secs() * 10 + u64::from(time.subsec_millis() / 100)) as u32)
    }

    pub fn seconds_ago(self) -> f64 {
        f64::from(Self::now().0.wrapping_sub(self.0)) / 10.0
    }
}

/// An event without its objects.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Occurrence {
    Create,
    Update,
    Delete,
    InitialList,
    Resync,
}

impl Occurrence {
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

impl fmt::Display for Occurrence {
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
pub(super) enum Wake {
    /// Of this object, or with none, of the key's own.
    Event(Occurrence, Option<Arc<Key>>),
    /// By the reconcile of this key.
    Enqueued(Option<Arc<Key>>),
    /// Of what no watch brings.
    Read,
    Swap,
    Canary,
    Recording,
    Retry,
    Requeue,
}

impl fmt::Display for Wake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Event(occurrence, None) => write!(f, "{occurrence} of the object itself"),
            Self::Event(occurrence, Some(object)) => write!(f, "{occurrence} of {object}"),
            Self::Enqueued(Some(key)) => write!(f, "the reconcile of {key}, which enqueued it"),
            Self::Enqueued(None) => f.write_str("the plugin, which enqueued it"),
            Self::Read => f.write_str("a change in a cache, a named secret or the served kinds, which it had read"),
            Self::Swap => f.write_str("a swap, or the controller taking up work"),
            Self::Canary => f.write_str("a canary"),
            Self::Recording => f.write_str("pintle record"),
            Self::Retry => f.write_str("the end of its back-off"),
            Self::Requeue => f.write_str("its own request to run again"),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Done,
    RequeueAfter,
    Error,
    Terminal,
    Trap,
    Timeout,
}

impl Ending {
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
    fn history_is_bounded_keeps_what_is_touched_and_owns_up_to_the_rest() {
        let history = History::default();
        assert_eq!(history.0.lock().newer.capacity(), 0);
        assert!(!history.of(&key(1)).is_partial);
        for number in 1..20_000 {
            history.woke(&key(number), Wake::Swap);
            history.woke(&key(0), Wake::Swap);
        }
        let state = |number| (history.of(&key(number)).woken.is_some(), history.of(&key(number)).is_partial);
        assert_eq!([0, 1, 20_001 - PAGE].map(state), [(true, false), (false, true), (true, true)]);

        let pages = history.0.lock();
        let bytes = (pages.newer.capacity() + pages.older.capacity()) * size_of::<(u64, Entry)>();
        assert!(bytes < 600 << 10, "{bytes}");
    }
}
