//! Notices a kind whose changes wake many keys faster than those can run, and has the keys run in rounds.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use pintle_core::{Key, status::FanOut};
use smol_str::SmolStr;

/// A change that wakes fewer keys is never delayed.
pub(super) const MIN_KEYS: usize = 100;
/// This many changes in a row may find a backlog, as those of one `kubectl apply` do.
const FREE_OVERLAPS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
pub const LONGEST_ROUND_PAUSE: Duration = Duration::from_secs(10);
/// How long the status names a fan-out after its last coalesced change.
pub(super) const LINGER: Duration = Duration::from_secs(30);

/// By cluster, group and kind.
#[derive(Default)]
pub(super) struct FanOuts(HashMap<[SmolStr; 3], State>);

#[derive(Default)]
struct State {
    /// How many changes in a row found a backlog.
    overlaps: u32,
    /// When the next round starts, and the pause before it.
    round: Option<(Instant, Duration)>,
    /// With the time of the last coalesced change.
    reported: Option<(FanOut, Instant)>,
}

impl FanOuts {
    /// For a change of `object` that wakes this many keys. Gives how long they must wait, if they are coalesced.
    /// `count_due` tells how many of them an earlier change has left queued for a given time or before.
    pub fn pace(
        &mut self,
        object: &Key,
        keys: usize,
        count_due: impl FnOnce(Instant) -> usize,
        now: Instant,
    ) -> Option<Duration> {
        if keys < MIN_KEYS {
            return None;
        }
        let state = self.0.entry([&object.cluster, &object.group, &object.kind].map(SmolStr::clone)).or_default();
        if count_due(state.round.map_or(now, |(start, _)| start.max(now))) < keys / 10 {
            (state.overlaps, state.round) = (0, None);
            return None;
        }
        state.overlaps = state.overlaps.saturating_add(1);
        if state.overlaps <= FREE_OVERLAPS {
            return None;
        }
        let (start, _) = *state.round.insert(match state.round {
            Some(round @ (start, _)) if start > now => round,
            earlier => {
                let pause = earlier.map_or(FIRST_PAUSE, |(_, pause)| (2 * pause).min(LONGEST_ROUND_PAUSE));
                (now + pause, pause)
            }
        });
        state.reported.get_or_insert_with(|| (FanOut { object: object.clone(), keys }, now)).1 = now;
        Some(start - now)
    }

    /// Sorted.
    pub fn reported(&self) -> Vec<FanOut> {
        let mut reported: Vec<_> = self.0.values().filter_map(|it| Some(it.reported.as_ref()?.0.clone())).collect();
        reported.sort();
        reported
    }

    pub fn count(&self) -> usize {
        self.0.values().filter(|state| state.reported.is_some()).count()
    }

    pub fn sweep(&mut self, now: Instant) {
        self.0.retain(|_, state| state.reported.as_ref().is_none_or(|(_, last)| now - *last < LINGER));
    }
}
