//! Which keys a canary has, and how it does on them.
//!
//! Rates of failure say little about a few keys, so each key is its own control: where the new
//! version fails, the old one runs next. If that fails too, the fault is the object's or the
//! cluster's. If it succeeds, the key counts against the new version, unless the two saw different objects.

use std::{
    collections::{HashMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::{Duration, Instant},
};

use pintle_core::{Cursor, Key, Object, manifest::CanarySpec, status::Tally};
use sha2::{Digest as _, Sha256};
use smol_str::SmolStr;

use super::RunResult;

/// How long a key may fail with errors, such as conflicts, before that counts.
pub(super) const ERROR_GRACE: Duration = Duration::from_secs(10);
/// Of keys that passed, and of keys that were excused.
const MAX_COUNTED: usize = 100_000;
/// A guest wrote it, and it is stored with the verdict.
const MAX_FAILURE_BYTES: usize = 500;

/// Keys are kept as hashes, since a result still counts after its key is forgotten.
pub struct Canary<V> {
    pub version: V,
    settings: CanarySpec,
    controller: SmolStr,
    percent: u8,
    period_end: Instant,
    passed: HashSet<KeyHash>,
    excused: HashSet<KeyHash>,
    /// These stay with the old version.
    failed: HashSet<KeyHash>,
    first_failure: Option<String>,
    /// The keys that run on the new version, or whose last run there failed.
    undecided: HashMap<KeyHash, Undecided>,
}

/// What one run of a key means to the canary.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// On the new version.
    Subject,
    /// On the old one, after the new one failed.
    Control,
}

#[derive(Debug, PartialEq)]
pub enum Review {
    /// Review it again when a result comes in, or at this time.
    Undecided(Option<Instant>),
    /// Too few keys have passed, so it gets another period, and needs [a larger share](Canary::widening).
    Widen,
    /// It has all keys and none has passed, so it gets another period.
    Extended,
    Promote,
    /// With the first failure.
    RollBack(String),
}

/// Stands for an object without its metadata and status, which reconciles write themselves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Content(u64);

impl Content {
    pub fn of(object: &Object) -> Self {
        let mut hasher = DefaultHasher::new();
        (object.uid(), object.generation()).hash(&mut hasher);
        Cursor::new(&object.json()).members(|name, cursor| {
            let value = cursor.value()?;
            if !matches!(&*name, "metadata" | "status") {
                (name, value).hash(&mut hasher);
            }
            Some(())
        });
        Self(hasher.finish())
    }
}

struct Undecided {
    since: Instant,
    failing_since: Option<Instant>,
    /// The failure that the control run is to test.
    failure: Option<String>,
    /// Of the key's object, as the new version's last run began.
    content: Option<Content>,
    /// There is only one, or an object that never stops changing would never be decided.
    is_second_try: bool,
}

impl Undecided {
    fn new(since: Instant) -> Self {
        Self { since, failing_since: None, failure: None, content: None, is_second_try: false }
    }
}

/// The same on every host and in every release.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct KeyHash(u64);

impl KeyHash {
    fn of(controller: &str, Key { cluster, group, kind, namespace, name }: &Key) -> Self {
        let mut hash = Sha256::new_with_prefix(controller);
        for part in [cluster, group, kind, namespace, name] {
            hash.update("/");
            hash.update(part.as_bytes());
        }
        Self(hash.finalize()[..8].iter().fold(0, |number, byte| (number << 8) | u64::from(*byte)))
    }

    /// The least share that has the key.
    fn percent(self) -> u8 {
        (self.0 % 100) as u8 + 1
    }
}

impl<V> Canary<V> {
    pub fn new(controller: &str, version: V, settings: CanarySpec, now: Instant) -> Self {
        let (passed, excused, failed, first_failure, undecided) = Default::default();
        let (controller, percent, period_end) = (controller.into(), settings.percent, now + settings.duration);
        Self { version, settings, controller, percent, period_end, passed, excused, failed, first_failure, undecided }
    }

    pub fn percent(&self) -> u8 {
        self.percent
    }

    pub fn tally(&self) -> Tally {
        Tally { passed: self.passed.len(), failed: self.failed.len(), excused: self.excused.len() }
    }

    /// Whether the key is the new version's.
    pub fn has(&self, key: &Key) -> bool {
        let hash = self.hash(key);
        hash.percent() <= self.percent && !self.failed.contains(&hash)
    }

    /// For a failure that the old version does not have.
    pub fn mark_failed(&mut self, key: &Key, failure: &str) {
        self.count_failure(self.hash(key), describe(key, failure));
    }

    /// None for a key that is not the canary's.
    pub(super) fn begin(&mut self, key: &Key, now: Instant) -> Option<Role> {
        if !self.has(key) {
            return None;
        }
        let (hash, new) = (self.hash(key), Undecided::new(now));
        Some(if self.undecided.entry(hash).or_insert(new).failure.is_some() { Role::Control } else { Role::Subject })
    }

    /// For a run on the new version that is about to call it.
    pub fn note_content(&mut self, key: &Key, content: Option<Content>) {
        let hash = self.hash(key);
        self.undecided.entry(hash).and_modify(|undecided| undecided.content = content);
    }

    /// Tells how soon the key must run again, whatever its back-off says, for it to be decided.
    pub(super) fn finish(
        &mut self,
        key: &Key,
        role: Role,
        result: RunResult,
        failure: Option<&str>,
        content: Option<Content>,
        now: Instant,
    ) -> Option<Duration> {
        let hash = self.hash(key);
        let mut undecided = self.undecided.remove(&hash)?;
        match (role, failure) {
            (Role::Subject, None) => transfer(hash, &mut self.excused, &mut self.passed),
            (Role::Control, Some(_)) => transfer(hash, &mut self.passed, &mut self.excused),
            (Role::Control, None) if content != undecided.content && !undecided.is_second_try => {
                self.undecided.insert(hash, Undecided { is_second_try: true, ..Undecided::new(undecided.since) });
                return Some(Duration::ZERO);
            }
            (Role::Control, None) => self.count_failure(hash, undecided.failure.unwrap_or_default()),
            (Role::Subject, Some(failure)) => {
                let grace = match result {
                    RunResult::Error => ERROR_GRACE.min(self.settings.duration / 2),
                    _ => Duration::ZERO,
                };
                let left = grace.saturating_sub(now - *undecided.failing_since.get_or_insert(now));
                undecided.failure = left.is_zero().then(|| describe(key, failure));
                self.undecided.insert(hash, undecided);
                return Some(left);
            }
        }
        None
    }

    /// Too many failures end it at once. Otherwise it waits for the period's end, and then for the
    /// keys that were still undecided.
    pub fn review(&mut self, now: Instant) -> Review {
        let Tally { passed, failed, excused } = self.tally();
        if failed > self.settings.max_failed_keys as usize {
            return Review::RollBack(self.first_failure.clone().unwrap_or_default());
        }
        if now < self.period_end {
            return Review::Undecided(Some(self.period_end));
        }
        if self.undecided.values().any(|key| key.since < self.period_end) {
            return Review::Undecided(None);
        }
        // Where both versions fail on every key, as in an outage, nothing has been shown.
        if passed >= self.settings.min_keys as usize || (self.percent == 100 && (passed > 0 || excused == 0)) {
            return Review::Promote;
        }
        self.period_end = now + self.settings.duration;
        if self.percent == 100 { Review::Extended } else { Review::Widen }
    }

    /// Gives a function from the known keys to the next share: at least twice this one, and enough to hold
    /// `minKeys` of them. It hashes every key, so it borrows nothing and can run with the table unlocked.
    pub fn widening(&self) -> impl FnOnce(&[Arc<Key>]) -> u8 + use<V> {
        let unusable: HashSet<_> = self.excused.union(&self.failed).copied().collect();
        let (controller, min_keys, percent) = (self.controller.clone(), self.settings.min_keys as usize, self.percent);
        move |known| {
            let usable = known.iter().map(|key| KeyHash::of(&controller, key)).filter(|it| !unusable.contains(it));
            let mut shares: Vec<_> = usable.map(KeyHash::percent).collect();
            shares.sort_unstable();
            shares.get(min_keys - 1).copied().unwrap_or(100).max(percent * 2).min(100)
        }
    }

    pub fn set_percent(&mut self, percent: u8) {
        self.percent = percent;
    }

    fn count_failure(&mut self, hash: KeyHash, failure: String) {
        self.undecided.remove(&hash);
        self.passed.remove(&hash);
        self.excused.remove(&hash);
        self.failed.insert(hash);
        self.first_failure.get_or_insert(failure);
    }

    fn hash(&self, key: &Key) -> KeyHash {
        KeyHash::of(&self.controller, key)
    }
}

fn transfer(hash: KeyHash, from: &mut HashSet<KeyHash>, to: &mut HashSet<KeyHash>) {
    from.remove(&hash);
    if to.len() < MAX_COUNTED {
        to.insert(hash);
    }
}

fn describe(key: &Key, failure: &str) -> String {
    let mut text = format!("{key}: {failure}");
    text.truncate(text.floor_char_boundary(MAX_FAILURE_BYTES));
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hash(name: &str) -> KeyHash {
        KeyHash::of("demo", &format!("/example.com/Widget/shop/{name}").parse().unwrap())
    }

    #[test]
    fn a_keys_hash_is_the_start_of_the_sha_256_of_its_controller_and_itself() {
        let digest = pintle_core::Digest::of(b"demo//example.com/Widget/shop/a");
        assert_eq!(format!("{:016x}", hash("a").0), digest.hex()[..16]);
    }

    #[test]
    fn content_is_all_but_metadata_and_status() {
        let content = |version: &str, data: &str, status: &str| {
            let metadata = serde_json::json!({"name": "a", "resourceVersion": version});
            let object = serde_json::json!({"metadata": metadata, "data": {"a": data}, "status": status});
            Content::of(&pintle_core::samples::config_map(object))
        };
        assert_eq!(content("1", "x", "old"), content("2", "x", "new"));
        assert_ne!(content("1", "x", "old"), content("1", "y", "old"));
    }

    #[test]
    fn a_share_holds_about_as_many_keys_as_it_says() {
        let share = |percent| (0..10_000).filter(|number| hash(&number.to_string()).percent() <= percent).count();
        assert!((900..1100).contains(&share(10)), "{}", share(10));
        assert_eq!([share(0), share(100)], [0, 10_000]);
    }
}
