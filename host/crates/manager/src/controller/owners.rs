//! What a controller remembers of its children's owners: how they went, and which are in no watch.
//!
//! Events are noted as the informer makes them, ahead of the predicates and on a standby too. An
//! orphaning delete shows only as a finalizer, and perhaps for just one version.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use parking_lot::Mutex;
use pintle_core::{Event, Key};
use pintle_runtime::api::{Departure, Standing};
use smol_str::SmolStr;
use tokio::time::Instant;

/// A delete beyond these counts as unseen, so its children wait out the grace period.
const MAX_DELETES: usize = 100_000;
/// A standby or a suspended controller may get to the children this much later.
const ORPHAN_MEMORY: Duration = Duration::from_secs(7 * 24 * 3600);

pub(super) struct Owners {
    grace: Duration,
    /// Whether any version has declared children. Other controllers note nothing.
    is_enabled: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    ends: HashMap<Key, End>,
    /// When each owner was first found absent.
    absent_since: HashMap<Key, Instant>,
    /// How many children each owner has that is in no watch.
    uncovered: HashMap<Key, usize>,
}

struct End {
    uid: SmolStr,
    orphaned: bool,
    seen: Instant,
}

impl Owners {
    pub fn new(grace: Duration) -> Self {
        Self { grace, is_enabled: AtomicBool::new(false), state: Mutex::default() }
    }

    pub fn enable(&self) {
        self.is_enabled.store(true, Ordering::Relaxed);
    }

    /// `is_watched` tells whether a key is that of a watch's own object.
    pub fn note_event(&self, cluster: &SmolStr, event: &Event, is_watched: impl FnOnce(&Key) -> bool) {
        let object = event.object();
        // A list that lacks an object does not tell how it went.
        let is_delete = matches!(event, Event::Delete { final_state_unknown: false, .. });
        if !(is_delete || object.is_deleting()) || !self.is_enabled.load(Ordering::Relaxed) {
            return;
        }
        let (key, orphaned) = (Key::of(cluster, object), event.versions().any(|version| version.is_orphaning()));
        let is_watched = is_watched(&key);
        let State { ends, uncovered, .. } = &mut *self.state.lock();
        let was_orphaned = ends.get(&key).is_some_and(|end| end.orphaned && end.uid == object.uid());
        let is_owners_delete = is_delete && (is_watched || uncovered.contains_key(&key)) && ends.len() < MAX_DELETES;
        if orphaned || (is_owners_delete && !was_orphaned) {
            ends.insert(key, End { uid: object.uid().into(), orphaned, seen: Instant::now() });
        }
    }

    pub fn departure(&self, owner: &Key) -> Departure {
        let State { ends, absent_since, .. } = &*self.state.lock();
        let absent_for = absent_since.get(owner).map_or(Duration::ZERO, Instant::elapsed);
        let (uid, orphaned) = ends.get(owner).map(|end| (end.uid.to_string(), end.orphaned)).unwrap_or_default();
        let grace_left_ms = self.grace.saturating_sub(absent_for).as_nanos().div_ceil(1_000_000) as u64;
        Departure { uid, orphaned, grace_left_ms }
    }

    /// Tells whether [`Self::uncovered`] has changed.
    pub fn note(&self, owner: &Key, standing: Standing) -> bool {
        let State { ends, absent_since, uncovered } = &mut *self.state.lock();
        let has_changed = match standing {
            Standing::Unwatched(children @ 1..) | Standing::Missing(children @ 1..) => {
                uncovered.insert(owner.clone(), children) != Some(children)
            }
            _ => uncovered.remove(owner).is_some(),
        };
        match standing {
            Standing::Missing(_) => _ = absent_since.entry(owner.clone()).or_insert_with(Instant::now),
            _ => _ = absent_since.remove(owner),
        }
        // An orphaning is kept, since a cache that lags may have yet to show some of its children.
        if matches!(standing, Standing::Settled) && ends.get(owner).is_some_and(|end| !end.orphaned) {
            ends.remove(owner);
        }
        has_changed
    }

    /// How many children have an owner that is in no watch, and the first of those owners.
    pub fn uncovered(&self) -> Option<(usize, Key)> {
        let uncovered = &self.state.lock().uncovered;
        Some((uncovered.values().sum(), uncovered.keys().min()?.clone()))
    }

    /// For a controller that takes up work. While another host led, its owners may have come and gone.
    pub fn restart_waits(&self) {
        let State { absent_since, uncovered, .. } = &mut *self.state.lock();
        absent_since.clear();
        uncovered.clear();
    }

    pub fn sweep(&self) {
        let ends = &mut self.state.lock().ends;
        ends.retain(|_, end| end.seen.elapsed() < if end.orphaned { ORPHAN_MEMORY } else { self.grace });
        ends.shrink_to_fit();
    }
}

#[cfg(test)]
mod tests {
    use pintle_core::samples;
    use serde_json::json;

    use super::*;

    const GRACE: Duration = Duration::from_secs(600);

    fn owners() -> (Owners, Key) {
        let owners = Owners::new(GRACE);
        owners.enable();
        (owners, "//ConfigMap//a".parse().unwrap())
    }

    fn hear_delete(owners: &Owners, finalizers: &[&str], final_state_unknown: bool) {
        let metadata = json!({"name": "a", "uid": "u", "finalizers": finalizers, "deletionTimestamp": "now"});
        let event = Event::Delete { object: samples::config_map(json!({"metadata": metadata})), final_state_unknown };
        owners.note_event(&SmolStr::default(), &event, |_| true);
    }

    #[tokio::test(start_paused = true)]
    async fn the_grace_period_runs_only_while_the_owner_stays_absent() {
        let (owners, key) = owners();
        assert_eq!(owners.departure(&key).grace_left(), GRACE);
        owners.note(&key, Standing::Missing(2));
        tokio::time::advance(GRACE).await;
        assert_eq!(owners.departure(&key).grace_left(), Duration::ZERO);
        assert_eq!(owners.uncovered(), Some((2, key.clone())));

        owners.note(&key, Standing::Watched);
        assert_eq!((owners.departure(&key).grace_left(), owners.uncovered()), (GRACE, None));
    }

    #[test]
    fn a_delete_that_a_list_revealed_was_not_seen() {
        let (owners, key) = owners();
        hear_delete(&owners, &[], true);
        assert_eq!(owners.departure(&key).uid, "");
        hear_delete(&owners, &[], false);
        assert_eq!(owners.departure(&key).uid, "u");
    }

    #[test]
    fn an_orphaning_is_remembered_after_its_finalizer_has_gone() {
        let (owners, key) = owners();
        hear_delete(&owners, &["orphan"], false);
        hear_delete(&owners, &[], false);
        owners.note(&key, Standing::Settled);
        assert!(owners.departure(&key).orphaned);
    }
}
