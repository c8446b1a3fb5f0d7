//! Notices an object that the controller keeps putting back as it was, because another keeps changing it.
//!
//! Each such write is a *round*. Writing often is none, nor is answering another's changes with new values.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use pintle_core::{
    Key, Object, Projection,
    request::{Verb, Write},
    status::Fight,
};
use pintle_kube::{Cluster, Sighting};
use tokio::time::{Instant, sleep_until, timeout};
use tracing::Instrument;

use super::undoing;
use crate::controller::Controller;

/// A field's path is made of an object's own keys, and goes into status and the log.
const MAX_FIELD_CHARS: usize = 200;
/// Fewer are drift and its repair.
const ROUNDS_OF_A_FIGHT: u32 = 5;
/// In how many rounds the API server is asked who the rival is.
const INQUIRIES: u32 = 3;
const INQUIRY_TIMEOUT: Duration = Duration::from_secs(2);
/// Of objects that one controller follows, and of rounds that the host remembers.
const CAPACITY: usize = 256;

/// By the object.
#[derive(Default)]
pub(in crate::controller) struct Fights(Mutex<HashMap<Key, Bout>>);

struct Bout {
    /// When it ends, unless there is another round. Before the first, any write puts that off.
    ends: Instant,
    /// What our last write left: an object, or none. It is not kept for an object written only once.
    left: Option<Option<Arc<Object>>>,
    rounds: u32,
    field: Option<String>,
    rival: Option<String>,
}

/// The latest rounds of all the host's controllers, where one that only removes things is found.
#[derive(Default)]
pub(in crate::controller) struct Arena(Mutex<VecDeque<Round>>);

struct Round {
    /// The cluster's address in memory, since each manifest has its own name for it, and the object.
    place: (usize, Key),
    manager: String,
    ends: Instant,
}

/// A change by someone else, as seen just before a write.
pub(in crate::controller) struct Meddling {
    left: Arc<Object>,
    found: Arc<Object>,
    is_metadata_only: bool,
    /// With its `managedFields`.
    attributed: Option<Arc<Object>>,
}

impl Fights {
    /// Sorted by object.
    pub fn current(&self) -> Vec<Fight> {
        let bouts = self.0.lock();
        let mut fights: Vec<_> = bouts.iter().filter_map(|(object, bout)| bout.fight(object)).collect();
        fights.sort_by(|a, b| a.object.cmp(&b.object));
        fights
    }

    pub fn over(&self, object: &Key) -> Option<Fight> {
        self.0.lock().get(object)?.fight(object)
    }

    pub fn sweep(&self) {
        let (mut bouts, now) = (self.0.lock(), Instant::now());
        bouts.retain(|_, bout| bout.ends > now);
        bouts.shrink_to_fit();
    }
}

impl Bout {
    fn fight(&self, object: &Key) -> Option<Fight> {
        (self.rounds >= ROUNDS_OF_A_FIGHT && self.ends > Instant::now()).then(|| Fight {
            object: object.to_string(),
            field: self.field.clone(),
            rival: self.rival.clone(),
        })
    }
}

impl Arena {
    /// Gives the other party to the object's latest rounds.
    fn enter(&self, round: Round) -> Option<String> {
        let (mut rounds, now) = (self.0.lock(), Instant::now());
        rounds.retain(|other| other.ends > now && (&other.place, &other.manager) != (&round.place, &round.manager));
        rounds.truncate(CAPACITY - 1);
        let rival = rounds.iter().find(|other| other.place == round.place).map(|other| other.manager.clone());
        rounds.push_front(round);
        rival
    }
}

impl Controller {
    /// Call it before the write.
    pub(in crate::controller) async fn meddling(&self, cluster: &Cluster, object: &Key) -> Option<Meddling> {
        let (left, should_inquire) = {
            let bouts = self.fights.0.lock();
            let bout = bouts.get(object)?;
            let is_time = (ROUNDS_OF_A_FIGHT..ROUNDS_OF_A_FIGHT + INQUIRIES).contains(&(bout.rounds + 1));
            (bout.left.clone()??, is_time && bout.rival.is_none())
        };
        let (mut feeds, sighting) =
            (self.feeds.of_kind(&object.cluster, &object.group, &object.kind), Sighting::of_version(&left));
        // A cache that is still behind our last write would look like someone undoing it.
        feeds.retain(|feed| feed.informer.spec().resource == *left.resource() && feed.informer.has_seen(&sighting));
        let feed = feeds.into_iter().min_by_key(|feed| feed.informer.spec().projection.metadata_only)?;
        let found = feed.informer.get(&object.namespace, &object.name).ok()??;
        if found.is_same_version(&left) {
            return None;
        }
        let mut attributed = None;
        if should_inquire {
            let projection = Projection { metadata_only: true, managed_fields: true };
            let inquiry = cluster.client().look_up(left.resource(), &object.namespace, &object.name, projection);
            attributed = timeout(INQUIRY_TIMEOUT, inquiry).await.ok().and_then(|answer| answer.ok()?);
        }
        Some(Meddling { left, found, is_metadata_only: feed.informer.spec().projection.metadata_only, attributed })
    }

    /// Call it after a write that worked. If that was a round of a fight, tells how many came before it.
    pub(in crate::controller) fn note_blow(
        &self,
        cluster: &Arc<Cluster>,
        object: &Key,
        write: &Write,
        meddling: Option<Meddling>,
        stored: Option<&Arc<Object>>,
    ) -> Option<u32> {
        let made = stored.filter(|stored| write.verb != Verb::Delete || stored.is_deleting());
        let field = meddling.as_ref().zip(made).and_then(|(meddling, made)| meddling.undone_by(write, made));
        let (now, linger) = (Instant::now(), self.services.timers.fight_linger);

        let mut bouts = self.fights.0.lock();
        let Some(bout) = bouts.get_mut(object).filter(|bout| bout.ends > now) else {
            if bouts.len() >= CAPACITY {
                bouts.retain(|_, bout| bout.rounds > 0 && bout.ends > now);
            }
            if bouts.len() < CAPACITY {
                bouts.insert(
                    object.clone(),
                    Bout { ends: now + linger, left: None, rounds: 0, field: None, rival: None },
                );
            }
            return None;
        };
        let is_round = match (bout.left.replace(made.cloned()), made) {
            (Some(Some(left)), Some(made)) if left.uid() != made.uid() => {
                matches!(write.verb, Verb::Create | Verb::Apply)
                    && meddling.as_ref().is_none_or(|meddling| meddling.found.uid() != made.uid())
            }
            (Some(None), None) => true,
            _ => field.is_some(),
        };
        if is_round || bout.rounds == 0 {
            bout.ends = now + linger;
        }
        if !is_round {
            return None;
        }

        let before = bout.fight(object);
        let place = (Arc::as_ptr(cluster).addr(), Key { cluster: Default::default(), ..object.clone() });
        let neighbour =
            self.services.arena.enter(Round { place, manager: self.field_manager.clone(), ends: bout.ends });
        let owner = || undoing::manager_of(&meddling?.attributed?.json(), field.as_ref()?, &self.field_manager);
        bout.rival = owner().or(neighbour).or(bout.rival.take());
        bout.field = bout.field.take().or(field.map(|steps| steps.join(".").chars().take(MAX_FIELD_CHARS).collect()));
        bout.rounds = bout.rounds.saturating_add(1);

        let fight = bout.fight(object)?;
        if before.as_ref() != Some(&fight) {
            tracing::warn!("{fight}");
            self.changed.send_replace(());
        }
        if before.is_none() {
            self.spawn(self.shared().await_peace(object.clone()).instrument(self.span()));
        }
        Some(bout.rounds - ROUNDS_OF_A_FIGHT)
    }

    async fn await_peace(self: Arc<Self>, object: Key) {
        loop {
            let ends = self.fights.0.lock().get(&object).filter(|bout| bout.fight(&object).is_some()).map(|it| it.ends);
            let Some(ends) = ends else { break };
            sleep_until(ends).await;
        }
        tracing::info!("the fight over {object} has ended");
        self.changed.send_replace(());
    }
}

impl Meddling {
    fn undone_by(&self, write: &Write, made: &Object) -> Option<Vec<String>> {
        let within = match (write.target.subresource.is_empty(), self.is_metadata_only) {
            _ if made.uid() != self.left.uid() || made.is_same_version(&self.found) => return None,
            (true, false) => "",
            (true, true) => "/metadata",
            (false, false) => "/status",
            (false, true) => return None,
        };
        undoing::restored_field(within, [&self.left.json(), &self.found.json(), &made.json()])
    }
}
