//! Notices a *fight*: an object that a controller keeps putting back as it was, because another keeps changing it.
//!
//! Each such write is a *round*. Writing often is none, nor is answering another's changes with new values.

mod undoing;

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use pintle_core::{
    Key, Object,
    request::{Verb, Write},
    status::Fight,
};

/// A field's path is made of an object's own keys, and goes into status and the log.
const MAX_FIELD_CHARS: usize = 200;
/// Fewer are drift and its repair.
const ROUNDS_OF_A_FIGHT: u32 = 5;
/// In how many rounds the API server is asked who the rival is.
const RIVAL_LOOKUPS: u32 = 3;
/// Of objects that one controller follows, and of rounds that the host remembers.
const CAPACITY: usize = 256;

/// Follows the objects that one controller writes.
pub struct ConflictTracker {
    field_manager: String,
    /// How long a fight lasts after its latest round.
    linger: Duration,
    objects: HashMap<Key, Tracked>,
}

struct Tracked {
    /// Another round puts this off. Before the first, any write does.
    expires: Instant,
    /// What our last write left: an object, or none. It is not kept for an object written only once.
    ours: Option<Option<Arc<Object>>>,
    rounds: u32,
    field: Option<String>,
    rival: Option<String>,
}

/// The latest rounds of all the host's controllers. A rival that only removes things shows nowhere else.
#[derive(Default)]
pub struct RecentRounds(VecDeque<RecentRound>);

struct RecentRound {
    cluster: usize,
    /// Without its cluster, for which each manifest has its own name.
    object: Key,
    field_manager: String,
    expires: Instant,
}

/// A change by someone else, as seen just before a write.
pub struct ForeignChange {
    pub ours: Arc<Object>,
    pub found: Arc<Object>,
    pub is_metadata_only: bool,
    /// With its `managedFields`, if the server was asked.
    pub with_managers: Option<Arc<Object>>,
}

/// A write that the server took.
pub struct Written<'a> {
    /// Tells clusters apart within the host.
    pub cluster: usize,
    pub object: &'a Key,
    pub write: &'a Write,
    pub stored: Option<&'a Arc<Object>>,
    pub foreign_change: Option<ForeignChange>,
}

/// A round of a fight.
pub struct FightRound {
    /// Zero in the round that makes it one.
    pub number: u32,
    /// Set if it has just begun, or more is now known of it.
    pub update: Option<Fight>,
}

impl ConflictTracker {
    pub fn new(field_manager: &str, linger: Duration) -> Self {
        Self { field_manager: field_manager.into(), linger, objects: HashMap::new() }
    }

    /// Sorted by object.
    pub fn fights(&self, now: Instant) -> Vec<Fight> {
        let mut fights: Vec<_> = self.objects.iter().filter_map(|(object, it)| it.fight(object, now)).collect();
        fights.sort_by(|a, b| a.object.cmp(&b.object));
        fights
    }

    /// With when it ends, unless there is another round.
    pub fn fight_over(&self, object: &Key, now: Instant) -> Option<(Fight, Instant)> {
        self.objects.get(object).and_then(|tracked| Some((tracked.fight(object, now)?, tracked.expires)))
    }

    /// What our last write left, and whether it is time to ask the server who else writes the object.
    pub fn last_write(&self, object: &Key) -> Option<(Arc<Object>, bool)> {
        let tracked = self.objects.get(object)?;
        let is_time = (ROUNDS_OF_A_FIGHT..ROUNDS_OF_A_FIGHT + RIVAL_LOOKUPS).contains(&(tracked.rounds + 1));
        Some((tracked.ours.clone()??, is_time && tracked.rival.is_none()))
    }

    /// None unless the write was a round of a fight.
    pub fn record(
        &mut self,
        written: Written<'_>,
        recent: &parking_lot::Mutex<RecentRounds>,
        now: Instant,
    ) -> Option<FightRound> {
        let Written { cluster, object, write, stored, foreign_change } = written;
        let expires = now + self.linger;
        let Some(tracked) = self.objects.get_mut(object).filter(|tracked| tracked.expires > now) else {
            if self.objects.len() >= CAPACITY {
                self.objects.retain(|_, tracked| tracked.rounds > 0 && tracked.expires > now);
            }
            if self.objects.len() < CAPACITY {
                let new = Tracked { expires, ours: None, rounds: 0, field: None, rival: None };
                self.objects.insert(object.clone(), new);
            }
            return None;
        };
        let made = stored.filter(|stored| write.verb != Verb::Delete || stored.is_deleting());
        let field = foreign_change.as_ref().zip(made).and_then(|(change, made)| change.undone_by(write, made));
        let is_round = match (tracked.ours.replace(made.cloned()), made) {
            (Some(Some(ours)), Some(made)) if ours.uid() != made.uid() => {
                matches!(write.verb, Verb::Create | Verb::Apply)
                    && foreign_change.as_ref().is_none_or(|change| change.found.uid() != made.uid())
            }
            (Some(None), None) => true,
            _ => field.is_some(),
        };
        if is_round || tracked.rounds == 0 {
            tracked.expires = expires;
        }
        if !is_round {
            return None;
        }

        let before = tracked.fight(object, now);
        let ours = write.options.field_manager.as_ref().unwrap_or(&self.field_manager);
        let (field_manager, place) = (self.field_manager.clone(), Key { cluster: "".into(), ..object.clone() });
        let neighbour = recent.lock().add(RecentRound { cluster, object: place, field_manager, expires }, now);
        let owner = || undoing::manager_of(&foreign_change?.with_managers?.json(), field.as_ref()?, ours);
        tracked.rival = owner().or(neighbour).or(tracked.rival.take());
        let path = field.map(|steps| steps.join(".").chars().take(MAX_FIELD_CHARS).collect());
        tracked.field = tracked.field.take().or(path);
        tracked.rounds = tracked.rounds.saturating_add(1);

        let fight = tracked.fight(object, now)?;
        let update = Some(fight).filter(|fight| before.as_ref() != Some(fight));
        Some(FightRound { number: tracked.rounds - ROUNDS_OF_A_FIGHT, update })
    }

    pub fn sweep(&mut self, now: Instant) {
        self.objects.retain(|_, tracked| tracked.expires > now);
        self.objects.shrink_to_fit();
    }
}

impl Tracked {
    fn fight(&self, object: &Key, now: Instant) -> Option<Fight> {
        (self.rounds >= ROUNDS_OF_A_FIGHT && self.expires > now).then(|| Fight {
            object: object.to_string(),
            field: self.field.clone(),
            rival: self.rival.clone(),
        })
    }
}

impl RecentRounds {
    /// Gives the other party to the object's latest rounds.
    fn add(&mut self, round: RecentRound, now: Instant) -> Option<String> {
        let is_same_object = |other: &RecentRound| other.cluster == round.cluster && other.object == round.object;
        self.0.retain(|it| it.expires > now && !(is_same_object(it) && it.field_manager == round.field_manager));
        self.0.truncate(CAPACITY - 1);
        let rival = self.0.iter().find(|other| is_same_object(other)).map(|other| other.field_manager.clone());
        self.0.push_front(round);
        rival
    }
}

impl ForeignChange {
    fn undone_by(&self, write: &Write, made: &Object) -> Option<Vec<String>> {
        let within = match (write.target.subresource.is_empty(), self.is_metadata_only) {
            _ if made.uid() != self.ours.uid() || made.is_same_version(&self.found) => return None,
            (true, false) => "",
            (true, true) => "/metadata",
            (false, false) => "/status",
            (false, true) => return None,
        };
        undoing::restored_field(within, [&self.ours.json(), &self.found.json(), &made.json()])
    }
}
