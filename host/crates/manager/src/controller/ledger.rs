//! What each key last did: its writes and its failure.
//!
//! A write comes back as an event, an *echo*, which would wake the key at once. So a reconcile
//! that stamps the time on its object would run flat out, failing or not. The ledger tells echoes
//! from news, and holds them back.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
    sync::{Arc, LazyLock},
    time::Duration,
};

use parking_lot::Mutex;
use pintle_core::{Event, Key, Object};
use pintle_kube::Sighting;
use pintle_runtime::queue::Backoff;
use tokio::time::Instant;

use super::Feed;

/// A reconcile that works in steps may wake itself this many times in a row at full speed.
const FREE_ECHOES: u32 = 8;
/// After this many, status calls it a loop.
const LOOP_ECHOES: u32 = 16;
/// Low enough that a long job of many steps still ends.
const LONGEST_ECHO_DELAY: Duration = Duration::from_secs(10);
/// An echo later than this counts as news.
const MEMORY: Duration = Duration::from_secs(60);
const MAX_FINGERPRINTS: usize = 8;

/// Stands for one version of one object, or for its deletion.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Fingerprint(u64);

impl Fingerprint {
    fn new(uid: &str, resource_version: &str, is_new_generation: bool) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(HASHER.hash_one((uid, resource_version, is_new_generation)))
    }

    /// The events that a write may explain. One that changes nothing is answered with someone
    /// else's version, so a status write must not claim an edit of the spec.
    pub fn of_write(result: &Sighting, may_change_spec: bool) -> [Self; 2] {
        [false, may_change_spec]
            .map(|is_new_generation| Self::new(&result.uid, &result.resource_version, is_new_generation))
    }

    pub fn of_version(object: &Object) -> Self {
        Self::new(object.uid(), object.resource_version(), false)
    }

    pub fn of_deletion(uid: &str) -> Self {
        Self::new(uid, "", false)
    }

    pub fn of_event(event: &Event) -> Self {
        match event {
            Event::Delete { object, .. } => Self::of_deletion(object.uid()),
            Event::Update { old, new } => {
                Self::new(new.uid(), new.resource_version(), old.generation() != new.generation())
            }
            _ => Self::of_version(event.object()),
        }
    }
}

/// The changes behind one event, which may be several merged.
#[derive(Clone, Default)]
pub(super) struct Cause {
    /// Apart, so that the usual single change allocates nothing.
    first: Option<Fingerprint>,
    later: Vec<Fingerprint>,
}

impl Cause {
    pub fn of(change: Fingerprint) -> Self {
        Self { first: Some(change), later: Vec::new() }
    }

    pub fn add(&mut self, change: Fingerprint) {
        match self.first {
            None => self.first = Some(change),
            Some(_) if self.is_complete() => self.later.push(change),
            Some(_) => {}
        }
    }

    fn changes(&self) -> impl Iterator<Item = &Fingerprint> {
        self.first.iter().chain(&self.later)
    }

    fn is_complete(&self) -> bool {
        self.later.len() < MAX_FINGERPRINTS
    }
}

/// A write that some informer has yet to see.
pub(super) struct Unseen {
    pub feed: Arc<Feed>,
    pub sighting: Sighting,
    pub deadline: Instant,
}

pub(super) struct Ledger {
    entries: Mutex<HashMap<Key, Entry>>,
    echo_backoff: Backoff,
}

struct Entry {
    run: Option<Run>,
    /// Of this run or the last, and of the one before: an echo may come a whole run late.
    writes: [HashSet<Fingerprint>; 2],
    unseen: Vec<Unseen>,
    /// How many runs in a row nothing but echoes has caused.
    streak: u32,
    echoed: bool,
    /// An echo of the latest run may be someone's edit.
    are_echoes_unclear: bool,
    failure: Option<String>,
    touched: Instant,
    /// No change wakes it sooner, since it is in a fight.
    rests_until: Option<Instant>,
}

/// An event can come before the answer to the write that caused it, so during a run it is too
/// early to tell an echo from news.
#[derive(Default)]
struct Run {
    unexplained: HashSet<Fingerprint>,
}

/// The keys that need someone's attention.
#[derive(Default)]
pub(super) struct Troubles {
    pub failing: usize,
    pub last_failure: Option<String>,
    pub looping: Vec<Key>,
}

impl Ledger {
    pub fn new(backoff: Backoff) -> Self {
        Self {
            entries: Mutex::default(),
            echo_backoff: Backoff { cap: backoff.cap.min(LONGEST_ECHO_DELAY), ..backoff },
        }
    }

    /// How soon a change should wake the key. None: not at all, or not before its run ends.
    pub fn weigh(&self, key: &Key, cause: &Cause) -> Option<Duration> {
        let mut entries = self.entries.lock();
        let Some(entry) = entries.get_mut(key) else { return Some(Duration::ZERO) };
        let mut foreign =
            cause.changes().filter(|change| !entry.writes.iter().any(|writes| writes.contains(change))).peekable();
        match (&mut entry.run, foreign.peek()) {
            _ if !cause.is_complete() => Some(entry.hear_news()),
            (Some(run), _) => {
                // One write is in flight at a time, so a few more than one settle the matter.
                run.unexplained.extend(foreign.take(MAX_FINGERPRINTS.saturating_sub(run.unexplained.len())));
                entry.echoed = true;
                None
            }
            (None, Some(_)) => Some(entry.hear_news()),
            (None, None) => entry.hear_echo(self.echo_backoff),
        }
    }

    pub fn take_unseen(&self, key: &Key) -> Vec<Unseen> {
        self.entries.lock().get_mut(key).map(|entry| std::mem::take(&mut entry.unseen)).unwrap_or_default()
    }

    pub fn begin(&self, key: &Key) {
        let mut entries = self.entries.lock();
        let entry = entries.entry(key.clone()).or_insert_with(|| Entry {
            run: None,
            writes: Default::default(),
            unseen: Vec::new(),
            streak: 0,
            echoed: false,
            are_echoes_unclear: false,
            failure: None,
            touched: Instant::now(),
            rests_until: None,
        });
        entry.streak = if std::mem::take(&mut entry.echoed) { entry.streak.saturating_add(1) } else { 0 };
        entry.writes = [HashSet::new(), std::mem::take(&mut entry.writes[0])];
        (entry.run, entry.are_echoes_unclear) = (Some(Run::default()), false);
    }

    pub fn note_write(&self, key: &Key, changes: impl IntoIterator<Item = Fingerprint>, unseen: Vec<Unseen>) {
        if let Some(Entry { run: Some(run), writes: [writes, _], unseen: all_unseen, .. }) =
            self.entries.lock().get_mut(key)
        {
            writes.extend(changes);
            run.unexplained.retain(|change| !writes.contains(change));
            all_unseen.extend(unseen);
        }
    }

    /// Lets the echoes of this run wake the key even if it fails.
    pub fn doubt_echoes(&self, key: &Key) {
        if let Some(entry) = self.entries.lock().get_mut(key) {
            entry.are_echoes_unclear = true;
        }
    }

    /// Slows a running key that has had this many rounds of a fight, as a key that wakes itself is slowed.
    pub fn rest(&self, key: &Key, rounds: u32) {
        if let Some(entry) = self.entries.lock().get_mut(key) {
            entry.rests_until = entry.rests_until.max(Some(Instant::now() + self.echo_backoff.delay(rounds)));
        }
    }

    pub fn is_resting(&self, key: &Key) -> bool {
        self.entries.lock().get(key).is_some_and(|entry| !entry.rest_left().is_zero())
    }

    pub fn failure(&self, key: &Key) -> Option<String> {
        self.entries.lock().get(key)?.failure.clone()
    }

    /// How soon the changes that came during the run should wake the key, if at all.
    pub fn finish(&self, key: &Key, failure: Option<String>) -> Option<Duration> {
        let mut entries = self.entries.lock();
        let entry = entries.get_mut(key)?;
        let run = entry.run.take()?;
        (entry.failure, entry.touched) = (failure, Instant::now());
        let wake = match std::mem::take(&mut entry.echoed) {
            _ if !run.unexplained.is_empty() => Some(entry.hear_news()),
            true => entry.hear_echo(self.echo_backoff),
            false => None,
        };
        if entry.failure.is_none() && entry.writes[0].is_empty() && !entry.echoed {
            entries.remove(key);
        }
        wake
    }

    /// Unless the key is running.
    pub fn forget(&self, key: &Key) {
        let mut entries = self.entries.lock();
        if entries.get(key).is_some_and(|entry| entry.run.is_none()) {
            entries.remove(key);
        }
    }

    pub fn sweep(&self) {
        let (mut entries, now) = (self.entries.lock(), Instant::now());
        entries.retain(|_, entry| {
            entry.unseen.retain(|write| write.deadline > now);
            entry.run.is_some() || entry.failure.is_some() || !entry.unseen.is_empty() || now - entry.touched < MEMORY
        });
        entries.shrink_to_fit();
    }

    pub fn troubles(&self) -> Troubles {
        let entries = self.entries.lock();
        let failures = || entries.iter().filter_map(|(key, entry)| Some((entry.touched, key, entry.failure.as_ref()?)));
        let mut looping: Vec<_> =
            entries.iter().filter(|(_, entry)| entry.streak >= LOOP_ECHOES).map(|(key, _)| key.clone()).collect();
        looping.sort();
        Troubles {
            failing: failures().count(),
            last_failure: failures().max().map(|(_, key, failure)| format!("{key}: {failure}")),
            looping,
        }
    }
}

impl Entry {
    fn hear_news(&mut self) -> Duration {
        (self.streak, self.echoed) = (0, false);
        self.rest_left()
    }

    fn rest_left(&self) -> Duration {
        self.rests_until.map_or(Duration::ZERO, |until| until.saturating_duration_since(Instant::now()))
    }

    /// After a failure the queue's back-off decides alone.
    fn hear_echo(&mut self, backoff: Backoff) -> Option<Duration> {
        self.echoed = self.failure.is_none() || self.are_echoes_unclear;
        let delay = self.streak.checked_sub(FREE_ECHOES).map_or(Duration::ZERO, |earlier| backoff.delay(earlier));
        self.echoed.then(|| delay.max(self.rest_left()))
    }
}

#[cfg(test)]
mod tests {
    use pintle_core::samples;

    use super::*;

    const AT_ONCE: Option<Duration> = Some(Duration::ZERO);

    fn ledger() -> (Ledger, Key) {
        (Ledger::new(Backoff { base: Duration::from_millis(5), cap: Duration::from_secs(1000) }), Key::default())
    }

    fn change(number: u32) -> Fingerprint {
        Fingerprint::new("uid", &number.to_string(), false)
    }

    #[test]
    fn an_echo_does_not_bypass_back_off_even_if_it_beats_the_writes_answer() {
        let (ledger, key) = ledger();
        ledger.begin(&key);
        assert_eq!(ledger.weigh(&key, &Cause::of(change(1))), None);
        ledger.note_write(&key, [change(1)], Vec::new());
        ledger.note_write(&key, [change(2)], Vec::new());
        assert_eq!(ledger.finish(&key, Some("failed".into())), None);
        assert_eq!(ledger.weigh(&key, &Cause::of(change(2))), None);
        assert_eq!(ledger.weigh(&key, &Cause::of(change(3))), AT_ONCE);
    }

    #[test]
    fn news_during_a_run_wakes_the_key_after_it_even_when_merged_with_an_echo() {
        let (ledger, key) = ledger();
        ledger.begin(&key);
        ledger.note_write(&key, [change(2)], Vec::new());
        ledger.weigh(&key, &Cause { first: Some(change(1)), later: vec![change(2)] });
        assert_eq!(ledger.finish(&key, Some("failed".into())), AT_ONCE);
    }

    #[test]
    fn a_status_write_that_changed_nothing_does_not_hide_an_edit_of_the_spec() {
        let (ledger, key) = ledger();
        let [old, new] = [1, 2].map(|n| {
            samples::config_map(
                serde_json::json!({"metadata": {"uid": "u", "generation": n, "resourceVersion": n.to_string()}}),
            )
        });
        ledger.begin(&key);
        ledger.note_write(&key, Fingerprint::of_write(&Sighting::of_version(&new), false), Vec::new());
        ledger.finish(&key, Some("terminal".into()));
        assert_eq!(ledger.weigh(&key, &Cause::of(Fingerprint::of_event(&Event::Update { old, new }))), AT_ONCE);
    }

    #[test]
    fn a_key_that_keeps_waking_itself_is_slowed_and_named_until_it_stops() {
        let (ledger, key) = ledger();
        let run = |number| {
            ledger.begin(&key);
            ledger.note_write(&key, [change(number)], Vec::new());
            ledger.finish(&key, None);
            ledger.weigh(&key, &Cause::of(change(number))).unwrap()
        };
        let delays: Vec<_> = (0..30).map(run).collect();
        assert!(delays[..FREE_ECHOES as usize].iter().all(Duration::is_zero) && delays.is_sorted());
        assert_eq!(delays[29], LONGEST_ECHO_DELAY);
        assert_eq!(ledger.troubles().looping, std::slice::from_ref(&key));

        ledger.begin(&key);
        ledger.finish(&key, None);
        assert!(ledger.troubles().looping.is_empty());
    }
}
