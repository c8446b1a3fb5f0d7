//! The events that one key's writes are expected to cause.
//!
//! A write comes back as an event, an *echo*, which would wake the key at once. A reconcile that
//! stamps the time on its object would then run flat out, failing or not. So echoes are told from
//! other changes, and delayed.

use std::{
    collections::HashSet,
    hash::{BuildHasher, RandomState},
    sync::LazyLock,
    time::{Duration, Instant},
};

use pintle_core::{Backoff, Event, Object, ObjectVersion};

use super::WriteEffect;

/// A reconcile that works in steps may wake itself this many times in a row at full speed.
pub(super) const FREE_ECHOES: u32 = 8;
/// After this many, status calls it a loop.
const LOOP_ECHOES: u32 = 16;
/// Low enough that a long job of many steps still ends.
pub(super) const LONGEST_ECHO_DELAY: Duration = Duration::from_secs(10);
/// An echo later than this counts as someone else's change.
const MEMORY: Duration = Duration::from_secs(60);
const MAX_FINGERPRINTS: usize = 8;

/// Stands for one version of one object, or for its deletion.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fingerprint(u64);

impl Fingerprint {
    fn new(uid: &str, resource_version: &str, is_new_generation: bool) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(HASHER.hash_one((uid, resource_version, is_new_generation)))
    }

    /// The events that a write may explain. One that changes nothing is answered with someone
    /// else's version, so a status write must not claim an edit of the spec.
    pub fn of_write(result: &ObjectVersion, may_change_spec: bool) -> [Self; 2] {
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
pub struct Changes {
    /// Apart, so that the usual single change allocates nothing.
    first: Option<Fingerprint>,
    later: Vec<Fingerprint>,
}

impl Changes {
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

    pub fn iter(&self) -> impl Iterator<Item = &Fingerprint> {
        self.first.iter().chain(&self.later)
    }

    pub(super) fn is_complete(&self) -> bool {
        self.later.len() < MAX_FINGERPRINTS
    }
}

/// A write that the cache of `source` has yet to show.
pub struct PendingWrite<S> {
    pub source: S,
    pub version: ObjectVersion,
    /// After this, the key runs without it.
    pub deadline: Instant,
}

pub(super) struct Expectations<S> {
    /// Of this run or the last, and of the one before: an echo may come a whole run late.
    writes: [HashSet<Fingerprint>; 2],
    pending: Vec<PendingWrite<S>>,
    /// Set during a run. An event can come before the answer to the write that caused it, so these
    /// changes are decided on when the run ends.
    unexplained: Option<HashSet<Fingerprint>>,
    has_echoed: bool,
    /// How many runs in a row nothing but echoes has caused.
    streak: u32,
    /// An echo of the latest run may be someone's edit.
    are_echoes_unclear: bool,
    /// No change wakes the key sooner, since it is in a fight.
    slowed_until: Option<Instant>,
}

impl<S> Default for Expectations<S> {
    fn default() -> Self {
        let (writes, pending, unexplained, has_echoed, streak, are_echoes_unclear, slowed_until) = Default::default();
        Self { writes, pending, unexplained, has_echoed, streak, are_echoes_unclear, slowed_until }
    }
}

impl<S> Expectations<S> {
    pub fn take_pending(&mut self, now: Instant) -> Vec<PendingWrite<S>> {
        self.pending.retain(|write| write.deadline > now);
        std::mem::take(&mut self.pending)
    }

    pub fn begin(&mut self) {
        self.streak = if std::mem::take(&mut self.has_echoed) { self.streak.saturating_add(1) } else { 0 };
        self.writes = [HashSet::new(), std::mem::take(&mut self.writes[0])];
        (self.unexplained, self.are_echoes_unclear) = (Some(HashSet::new()), false);
    }

    pub fn expect(&mut self, events: [Fingerprint; 2], effect: WriteEffect, pending: Vec<PendingWrite<S>>) {
        self.pending.extend(pending);
        self.are_echoes_unclear |= effect == WriteEffect::Unclear;
        if effect != WriteEffect::None {
            self.writes[0].extend(events);
            self.unexplained.iter_mut().for_each(|changes| changes.retain(|change| !events.contains(change)));
        }
    }

    /// How soon these changes should wake the key. None: not at all, or not before its run ends.
    pub fn observe(&mut self, changes: &Changes, has_failed: bool, backoff: Backoff, now: Instant) -> Option<Duration> {
        let mut foreign = changes.iter().filter(|it| !self.writes.iter().any(|writes| writes.contains(it))).peekable();
        match (&mut self.unexplained, foreign.peek()) {
            _ if !changes.is_complete() => Some(self.delay_for_foreign_change(now)),
            (Some(unexplained), _) => {
                // One write is in flight at a time, so a few more than one settle the matter.
                unexplained.extend(foreign.take(MAX_FINGERPRINTS.saturating_sub(unexplained.len())));
                self.has_echoed = true;
                None
            }
            (None, Some(_)) => Some(self.delay_for_foreign_change(now)),
            (None, None) => self.delay_for_echo(has_failed, backoff, now),
        }
    }

    /// How soon the changes that came during the run should wake the key, if at all.
    pub fn finish(&mut self, has_failed: bool, backoff: Backoff, now: Instant) -> Option<Duration> {
        let unexplained = self.unexplained.take()?;
        match std::mem::take(&mut self.has_echoed) {
            _ if !unexplained.is_empty() => Some(self.delay_for_foreign_change(now)),
            true => self.delay_for_echo(has_failed, backoff, now),
            false => None,
        }
    }

    pub fn slow_down(&mut self, rounds: u32, backoff: Backoff, now: Instant) {
        self.slowed_until = self.slowed_until.max(Some(now + backoff.delay(rounds).min(LONGEST_ECHO_DELAY)));
    }

    pub fn slowed_for(&self, now: Instant) -> Duration {
        self.slowed_until.map_or(Duration::ZERO, |until| until.saturating_duration_since(now))
    }

    /// Whether any change has come during the run.
    pub fn has_observed(&self) -> bool {
        self.has_echoed
    }

    pub fn is_looping(&self) -> bool {
        self.streak >= LOOP_ECHOES
    }

    pub fn is_empty(&self) -> bool {
        self.writes[0].is_empty() && !self.has_echoed
    }

    /// Tells whether nothing is expected any more.
    pub fn expire(&mut self, since_run: Duration, now: Instant) -> bool {
        self.pending.retain(|write| write.deadline > now);
        self.pending.is_empty() && since_run >= MEMORY
    }

    fn delay_for_foreign_change(&mut self, now: Instant) -> Duration {
        (self.streak, self.has_echoed) = (0, false);
        self.slowed_for(now)
    }

    /// After a failure, the back-off decides alone.
    fn delay_for_echo(&mut self, has_failed: bool, backoff: Backoff, now: Instant) -> Option<Duration> {
        self.has_echoed = !has_failed || self.are_echoes_unclear;
        let delay = self.streak.checked_sub(FREE_ECHOES).map_or(Duration::ZERO, |earlier| backoff.delay(earlier));
        self.has_echoed.then(|| delay.min(LONGEST_ECHO_DELAY).max(self.slowed_for(now)))
    }
}
