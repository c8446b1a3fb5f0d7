//! What a controller remembers of its children's owners: how they went, and which are in no watch.
//!
//! Events are noted as the informer makes them, ahead of the predicates and on a standby too. An
//! orphaning delete shows only as a finalizer, and perhaps for just one version.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use pintle_core::{Event, Key};
use smol_str::SmolStr;

use crate::api::{Departure, OwnerState};

/// A delete beyond these counts as unseen, so its children wait out the grace period.
const MAX_DELETES: usize = 100_000;
/// A standby or a suspended controller may get to the children this much later.
const ORPHAN_MEMORY: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct Owners {
    grace: Duration,
    deletions: HashMap<Key, Deletion>,
    /// When each owner was first found absent.
    absent_since: HashMap<Key, Instant>,
    /// How many children each owner has that is in no watch.
    uncovered: HashMap<Key, usize>,
    /// Orphanings for another replica, which may have started too late to see them.
    untold: Vec<(Key, SmolStr)>,
}

struct Deletion {
    uid: SmolStr,
    orphaned: bool,
    seen: Instant,
}

impl Owners {
    pub fn new(grace: Duration) -> Self {
        Self {
            grace,
            deletions: HashMap::new(),
            absent_since: HashMap::new(),
            uncovered: HashMap::new(),
            untold: Vec::new(),
        }
    }

    /// Whether [`Self::note_event`] could learn anything from it. Few events can.
    pub fn is_of_interest(event: &Event) -> bool {
        is_seen_delete(event) || event.object().is_deleting()
    }

    /// `is_watched` if the key, which is the event's object's, is that of a watch's own object.
    pub fn note_event(&mut self, key: Key, event: &Event, is_watched: bool, now: Instant) {
        let (uid, orphaned) = (event.object().uid(), event.versions().any(|version| version.is_orphaning()));
        let was_orphaned = self.deletions.get(&key).is_some_and(|it| it.orphaned && it.uid == uid);
        let is_owners_delete = is_seen_delete(event)
            && (is_watched || self.uncovered.contains_key(&key))
            && self.deletions.len() < MAX_DELETES;
        if orphaned || (is_owners_delete && !was_orphaned) {
            self.deletions.insert(key, Deletion { uid: uid.into(), orphaned, seen: now });
        }
    }

    /// For owners that another replica takes over.
    pub fn hand_over(&mut self, is_lost: impl Fn(&Key) -> bool) {
        let orphanings = self.deletions.iter().filter(|(owner, it)| it.orphaned && is_lost(owner));
        self.untold.extend(orphanings.map(|(owner, it)| (owner.clone(), it.uid.clone())));
    }

    pub fn next_to_tell(&mut self) -> Option<(Key, SmolStr)> {
        self.untold.pop()
    }

    /// What this replica has seen itself may be newer, and stays.
    pub fn hear_of_orphaning(&mut self, owner: &Key, uid: &SmolStr, now: Instant) {
        let new = || Deletion { uid: uid.clone(), orphaned: true, seen: now };
        let known = self.deletions.entry(owner.clone()).or_insert_with(new);
        known.orphaned |= known.uid == *uid;
    }

    pub fn departure(&self, owner: &Key, now: Instant) -> Departure {
        let absent_for = self.absent_since.get(owner).map_or(Duration::ZERO, |since| now - *since);
        let (uid, orphaned) = self.deletions.get(owner).map(|it| (it.uid.to_string(), it.orphaned)).unwrap_or_default();
        let grace_left_ms = self.grace.saturating_sub(absent_for).as_nanos().div_ceil(1_000_000) as u64;
        Departure { uid, orphaned, grace_left_ms }
    }

    /// Tells whether [`Self::uncovered`] has changed.
    pub fn note(&mut self, owner: &Key, state: OwnerState, now: Instant) -> bool {
        let has_changed = match state {
            OwnerState::Unwatched(children @ 1..) | OwnerState::Missing(children @ 1..) => {
                self.uncovered.insert(owner.clone(), children) != Some(children)
            }
            _ => self.uncovered.remove(owner).is_some(),
        };
        match state {
            OwnerState::Missing(_) => _ = self.absent_since.entry(owner.clone()).or_insert(now),
            _ => _ = self.absent_since.remove(owner),
        }
        // An orphaning is kept, since a cache that lags may have yet to show some of its children.
        if matches!(state, OwnerState::Settled) && self.deletions.get(owner).is_some_and(|it| !it.orphaned) {
            self.deletions.remove(owner);
        }
        has_changed
    }

    /// How many children have an owner that is in no watch, and the first of those owners.
    pub fn uncovered(&self) -> Option<(usize, Key)> {
        Some((self.uncovered.values().sum(), self.uncovered.keys().min()?.clone()))
    }

    /// For a controller that takes up work. While another host led, its owners may have come and gone.
    pub fn restart_grace_periods(&mut self) {
        self.absent_since.clear();
        self.uncovered.clear();
    }

    /// The same when its shards change. The owners that it `kept` have been watched throughout.
    pub fn restart_grace_periods_unless(&mut self, kept: impl Fn(&Key) -> bool) {
        self.absent_since.retain(|owner, _| kept(owner));
        self.uncovered.retain(|owner, _| kept(owner));
    }

    pub fn sweep(&mut self, now: Instant) {
        self.deletions.retain(|_, it| now - it.seen < if it.orphaned { ORPHAN_MEMORY } else { self.grace });
        self.deletions.shrink_to_fit();
    }
}

/// A list that lacks an object does not tell how it went.
fn is_seen_delete(event: &Event) -> bool {
    matches!(event, Event::Delete { final_state_unknown: false, .. })
}

#[cfg(test)]
mod tests {
    use pintle_core::samples;
    use serde_json::json;

    use super::*;

    const GRACE: Duration = Duration::from_secs(600);

    fn owners() -> (Owners, Key, Instant) {
        (Owners::new(GRACE), "//ConfigMap//a".parse().unwrap(), Instant::now())
    }

    fn delete(finalizers: &[&str], final_state_unknown: bool) -> Event {
        let metadata = json!({"name": "a", "uid": "u", "finalizers": finalizers, "deletionTimestamp": "now"});
        Event::Delete { object: samples::config_map(json!({"metadata": metadata})), final_state_unknown }
    }

    #[test]
    fn the_grace_period_runs_only_while_the_owner_stays_absent() {
        let (mut owners, key, now) = owners();
        assert_eq!(owners.departure(&key, now).grace_left(), GRACE);
        owners.note(&key, OwnerState::Missing(2), now);
        let later = now + GRACE;
        assert_eq!(owners.departure(&key, later).grace_left(), Duration::ZERO);
        assert_eq!(owners.uncovered(), Some((2, key.clone())));

        owners.note(&key, OwnerState::Watched, later);
        assert_eq!((owners.departure(&key, later).grace_left(), owners.uncovered()), (GRACE, None));
    }

    #[test]
    fn a_delete_that_a_list_revealed_was_not_seen() {
        let (mut owners, key, now) = owners();
        for (final_state_unknown, uid) in [(true, ""), (false, "u")] {
            owners.note_event(key.clone(), &delete(&[], final_state_unknown), true, now);
            assert_eq!(owners.departure(&key, now).uid, uid);
        }
    }

    #[test]
    fn an_orphaning_is_remembered_after_its_finalizer_has_gone() {
        let (mut owners, key, now) = owners();
        owners.note_event(key.clone(), &delete(&["orphan"], false), true, now);
        owners.note_event(key.clone(), &delete(&[], false), true, now);
        owners.note(&key, OwnerState::Settled, now);
        owners.sweep(now + 2 * GRACE);
        assert!(owners.departure(&key, now).orphaned);
    }
}
