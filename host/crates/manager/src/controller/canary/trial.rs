//! Which keys a version on trial has, and how it fares on them.
//!
//! Rates of failure say little about a few keys, so each key is its own control: where the new
//! version fails, the old one runs next. If that fails too, the fault is the object's or the
//! cluster's. If it succeeds, the key counts against the new version.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use pintle_core::{Key, manifest::Canary, status::Tally};
use sha2::{Digest as _, Sha256};
use smol_str::SmolStr;
use tokio::{sync::Notify, time::Instant};

use crate::controller::{Version, hearing::Finding, history::Ending};

/// How long a key may fail with errors, such as conflicts, before that is held against anyone.
const PATIENCE: Duration = Duration::from_secs(10);
/// Of keys that passed, and of keys that were excused.
const MAX_COUNTED: usize = 100_000;
/// A guest wrote it, and it is stored with the verdict.
const MAX_FAILURE_BYTES: usize = 500;

pub(in crate::controller) struct Trial {
    pub version: Arc<Version>,
    pub settings: Canary,
    controller: SmolStr,
    percent: AtomicU8,
    score: Mutex<Score>,
    news: Notify,
}

/// What one run of a key means to the trial.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::controller) enum Role {
    /// On the new version.
    Subject,
    /// On the old one, after the new one failed.
    Control,
}

#[derive(Default)]
struct Score {
    passed: HashSet<Lot>,
    excused: HashSet<Lot>,
    /// These stay with the old version.
    failed: HashSet<Lot>,
    first_failure: Option<String>,
    /// The keys that run on the new version, or whose last run there failed.
    cases: HashMap<Lot, Case>,
}

struct Case {
    opened: Instant,
    failing_since: Option<Instant>,
    /// The failure that the control run is to test.
    charge: Option<String>,
}

/// A key's draw, which is the same on every host and in every release.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Lot(u64);

impl Lot {
    fn of(controller: &str, Key { cluster, group, kind, namespace, name }: &Key) -> Self {
        let mut hash = Sha256::new_with_prefix(controller);
        for part in [cluster, group, kind, namespace, name] {
            hash.update("/");
            hash.update(part.as_bytes());
        }
        Self(hash.finalize()[..8].iter().fold(0, |lot, byte| (lot << 8) | u64::from(*byte)))
    }

    /// The least share that has the key.
    fn percent(self) -> u8 {
        (self.0 % 100) as u8 + 1
    }
}

impl Trial {
    pub fn new(controller: &SmolStr, version: Arc<Version>, settings: Canary) -> Self {
        let percent = settings.percent.into();
        Self {
            version,
            settings,
            controller: controller.clone(),
            percent,
            score: Mutex::default(),
            news: Notify::new(),
        }
    }

    pub fn percent(&self) -> u8 {
        self.percent.load(Ordering::Relaxed)
    }

    /// Whether the key is the new version's.
    pub fn takes(&self, key: &Key) -> bool {
        let lot = self.lot(key);
        lot.percent() <= self.percent() && !self.score.lock().failed.contains(&lot)
    }

    /// At least doubles the share, and makes it enough to hold `minKeys` of the known keys.
    pub fn widen(&self, known: &[Arc<Key>]) {
        let mut lots: Vec<_> = known.iter().map(|key| self.lot(key)).collect();
        let score = self.score.lock();
        lots.retain(|lot| !score.excused.contains(lot) && !score.failed.contains(lot));
        lots.sort_by_key(|lot| lot.percent());
        let enough = lots.get(self.settings.min_keys as usize - 1).map_or(100, |lot| lot.percent());
        self.percent.store(enough.max(self.percent() * 2).min(100), Ordering::Relaxed);
    }

    /// Both versions hear each event, and each wakes only its own keys. `object` is the event's.
    pub fn divide(&self, object: &Key, mut old: Finding, mut new: Finding, is_for_both: bool) -> Finding {
        if let (Some(trap), None) = (&new.trap, &old.trap) {
            self.score.lock().convict(self.lot(object), charge(object, trap));
            self.news.notify_one();
        }
        if !is_for_both {
            old = Finding::default();
        }
        // In this order, so that a key that goes back to the old version in between is not dropped by both.
        new.keys.retain(|key| self.takes(key));
        old.keys.retain(|key| !self.takes(key));
        let (mut own, other) = if self.takes(object) { (new, old) } else { (old, new) };
        own.keys.extend(other.keys);
        Finding { map_fault: own.map_fault.or(other.map_fault), ends_a_key: own.ends_a_key || other.ends_a_key, ..own }
    }

    /// None for a key that is not the trial's.
    pub fn begin(&self, key: &Key) -> Option<Role> {
        if !self.takes(key) {
            return None;
        }
        let mut score = self.score.lock();
        let new = Case { opened: Instant::now(), failing_since: None, charge: None };
        Some(if score.cases.entry(self.lot(key)).or_insert(new).charge.is_some() {
            Role::Control
        } else {
            Role::Subject
        })
    }

    /// Tells how soon the key must run again, whatever its back-off says, for its case to be decided.
    pub fn finish(&self, key: &Key, role: Role, ending: Ending, failure: Option<&str>) -> Option<Duration> {
        let (lot, mut score) = (self.lot(key), self.score.lock());
        let mut case = score.cases.remove(&lot)?;
        self.news.notify_one();
        match (role, failure) {
            _ if score.failed.contains(&lot) => {}
            (Role::Subject, None) => score.acquit(lot, true),
            (Role::Control, Some(_)) => score.acquit(lot, false),
            (Role::Control, None) => score.convict(lot, case.charge.unwrap_or_default()),
            (Role::Subject, Some(failure)) => {
                let patience =
                    if ending == Ending::Error { PATIENCE.min(self.settings.duration / 2) } else { Duration::ZERO };
                let left = patience.saturating_sub(case.failing_since.get_or_insert_with(Instant::now).elapsed());
                case.charge = left.is_zero().then(|| charge(key, failure));
                score.cases.insert(lot, case);
                return Some(left);
            }
        }
        None
    }

    /// The error is the first of too many failures.
    pub fn check(&self) -> Result<(), String> {
        let score = self.score.lock();
        match &score.first_failure {
            Some(failure) if score.failed.len() > self.settings.max_failed_keys as usize => Err(failure.clone()),
            _ => Ok(()),
        }
    }

    pub fn has_case_from_before(&self, time: Instant) -> bool {
        self.score.lock().cases.values().any(|case| case.opened < time)
    }

    /// Returns once the score has changed since it last did. For one caller.
    pub async fn news(&self) {
        self.news.notified().await;
    }

    pub fn tally(&self) -> Tally {
        let score = self.score.lock();
        Tally { passed: score.passed.len(), failed: score.failed.len(), excused: score.excused.len() }
    }

    fn lot(&self, key: &Key) -> Lot {
        Lot::of(&self.controller, key)
    }
}

impl Score {
    fn acquit(&mut self, lot: Lot, has_passed: bool) {
        let Self { passed, excused, .. } = self;
        let (from, to) = if has_passed { (excused, passed) } else { (passed, excused) };
        from.remove(&lot);
        if to.len() < MAX_COUNTED {
            to.insert(lot);
        }
    }

    fn convict(&mut self, lot: Lot, charge: String) {
        self.cases.remove(&lot);
        self.passed.remove(&lot);
        self.excused.remove(&lot);
        self.failed.insert(lot);
        self.first_failure.get_or_insert(charge);
    }
}

fn charge(key: &Key, failure: &str) -> String {
    let mut charge = format!("{key}: {failure}");
    charge.truncate(charge.floor_char_boundary(MAX_FAILURE_BYTES));
    charge
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lot(name: &str) -> Lot {
        Lot::of("demo", &format!("/example.com/Widget/shop/{name}").parse().unwrap())
    }

    #[test]
    fn a_keys_lot_is_the_start_of_the_sha_256_of_its_controller_and_itself() {
        let digest = pintle_core::Digest::of(b"demo//example.com/Widget/shop/a");
        assert_eq!(format!("{:016x}", lot("a").0), digest.hex()[..16]);
    }

    #[test]
    fn a_share_holds_about_as_many_keys_as_it_says() {
        let share = |percent| (0..10_000).filter(|number| lot(&number.to_string()).percent() <= percent).count();
        assert!((900..1100).contains(&share(10)), "{}", share(10));
        assert_eq!([share(0), share(100)], [0, 10_000]);
    }
}
