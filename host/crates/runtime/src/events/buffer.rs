//! Holds one controller's events until its predicates get to them.
//!
//! It stays bounded by merging: for each object it keeps the oldest old and the newest new.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    hash::Hash,
    sync::Arc,
    time::Instant,
};

use pintle_core::{Event, Object};

use crate::{
    keys::{Changes, Fingerprint},
    shards::Share,
};

const MAX_RETRIES_WAITING: usize = 10_000;
/// Merging cannot bound these, since every deleted object had a UID of its own.
const MAX_DELETIONS_WAITING: usize = 50_000;
const MAX_UNMERGED_WAITING: usize = 4_000;

/// `S` is where an event came from.
pub struct PendingEvent<S> {
    pub source: S,
    pub event: Event,
    pub cause: Cause,
}

pub enum Cause {
    Change(Changes),
    Replay(Replay),
    /// `map` has failed on it this many times.
    Retry(u32),
}

/// Why objects that have not changed are shown again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Replay {
    InitialList,
    /// An initial list that wakes only a canary's keys.
    Canary,
    /// An initial list that wakes only the keys of these shards.
    Shards(Share),
    /// An initial list of a few objects, whose last update may have looked smaller than it was. It wakes readers too.
    Doubtful,
    Resync,
}

pub struct EventBuffer<S> {
    /// They are older than all of `changes`.
    unmerged: VecDeque<PendingEvent<S>>,
    changes: HashMap<ObjectId<S>, Merged>,
    order: VecDeque<ObjectId<S>>,
    /// How many of the changes end in a deletion.
    deletions: usize,
    /// The deletion of an object whose earlier change has just been taken.
    second_half: Option<PendingEvent<S>>,
    replays: VecDeque<(S, Replay, std::vec::IntoIter<Arc<Object>>)>,
    is_replays_turn: bool,
    /// By when each is due, then the order of arrival.
    retries: BTreeMap<(Instant, u64), PendingEvent<S>>,
    retries_ever: u64,
}

/// A source, and the hash of a UID in it.
type ObjectId<S> = (S, Fingerprint);

/// All that has happened to one object since the controller last heard of it.
struct Merged {
    /// A create or an update.
    change: Option<Event>,
    deletion: Option<Event>,
    changes: Changes,
    /// When the first of them came.
    since: Instant,
}

impl<S> Default for EventBuffer<S> {
    fn default() -> Self {
        let (changes, order, deletions, second_half, replays, is_replays_turn, retries, retries_ever) =
            Default::default();
        Self {
            unmerged: VecDeque::new(),
            changes,
            order,
            deletions,
            second_half,
            replays,
            is_replays_turn,
            retries,
            retries_ever,
        }
    }
}

impl<S: Clone + Eq + Hash> EventBuffer<S> {
    /// If that merges a version away, gives it, with the time of the first change that still waits.
    pub fn push(&mut self, source: &S, event: &Event, now: Instant) -> Option<(Arc<Object>, Instant)> {
        let merged = self.changes.entry(id_of(source, event.object())).or_insert_with_key(|id| {
            self.order.push_back(id.clone());
            Merged { change: None, deletion: None, changes: Changes::default(), since: now }
        });
        self.deletions -= usize::from(merged.deletion.is_some());
        let superseded = merged.merge(event);
        self.deletions += usize::from(merged.deletion.is_some());
        superseded.map(|version| (version, merged.since))
    }

    /// Keeps the event as it is. Without room for that, it says no until all merged ones have been taken.
    pub fn push_unmerged(&mut self, source: &S, event: &Event) -> bool {
        let has_room =
            self.unmerged.len() < MAX_UNMERGED_WAITING && self.changes.is_empty() && self.second_half.is_none();
        if has_room {
            let cause = Cause::Change(Changes::of(Fingerprint::of_event(event)));
            self.unmerged.push_back(PendingEvent { source: source.clone(), event: event.clone(), cause });
        }
        has_room
    }

    /// A replay of all objects takes the place of a like one that has not finished.
    pub fn push_replay(&mut self, source: S, objects: Vec<Arc<Object>>, replay: Replay) {
        match self.replays.iter_mut().find(|(from, kind, _)| (from, *kind) == (&source, replay)) {
            // Starting over each period could mean never reaching the end.
            Some(_) if replay == Replay::Resync => {}
            Some((_, _, unfinished)) if replay != Replay::Doubtful => *unfinished = objects.into_iter(),
            _ => self.replays.push_back((source, replay, objects.into_iter())),
        }
    }

    /// Tells whether there was room.
    pub fn push_retry(&mut self, event: PendingEvent<S>, due: Instant) -> bool {
        self.retries_ever += 1;
        self.retries.len() < MAX_RETRIES_WAITING && self.retries.insert((due, self.retries_ever), event).is_none()
    }

    /// Changes and the rest take turns, so that neither waits for all of the other.
    pub fn pop(&mut self, now: Instant) -> Option<PendingEvent<S>> {
        self.is_replays_turn = !self.is_replays_turn;
        match self.is_replays_turn {
            true => self.pop_replay().or_else(|| self.pop_retry(now)).or_else(|| self.pop_change()),
            false => self.pop_change().or_else(|| self.pop_retry(now)).or_else(|| self.pop_replay()),
        }
    }

    pub fn next_retry(&self) -> Option<Instant> {
        self.retries.first_key_value().map(|((due, _), _)| *due)
    }

    pub fn has_change_of(&self, source: &S, object: &Object) -> bool {
        self.changes.contains_key(&id_of(source, object))
            || self.unmerged.iter().any(|it| it.source == *source && it.event.object().uid() == object.uid())
    }

    /// Whether it is so far behind that a resync of all objects should take its place.
    pub fn is_overflowing(&self) -> bool {
        self.deletions > MAX_DELETIONS_WAITING
    }

    pub fn waiting(&self) -> usize {
        let replayed: usize = self.replays.iter().map(|(_, _, objects)| objects.len()).sum();
        self.unmerged.len() + self.changes.len() + self.retries.len() + replayed
    }

    fn pop_change(&mut self) -> Option<PendingEvent<S>> {
        if let Some(event) = self.second_half.take().or_else(|| self.unmerged.pop_front()) {
            return Some(event);
        }
        let Some(id) = self.order.pop_front() else {
            self.changes.shrink_to(64);
            self.order.shrink_to(64);
            self.unmerged.shrink_to(64);
            return None;
        };
        let Merged { change, deletion, changes, .. } = self.changes.remove(&id)?;
        self.deletions -= usize::from(deletion.is_some());
        let (mut events, (source, _)) = (change.into_iter().chain(deletion), id);
        let event = events.next()?;
        let second = |event| PendingEvent { source: source.clone(), event, cause: Cause::Change(changes.clone()) };
        self.second_half = events.next().map(second);
        Some(PendingEvent { source, event, cause: Cause::Change(changes) })
    }

    fn pop_replay(&mut self) -> Option<PendingEvent<S>> {
        loop {
            let (source, replay, objects) = self.replays.front_mut()?;
            let event = match (objects.next(), *replay) {
                (Some(object), Replay::Resync) => Event::Generic(object),
                (Some(object), _) => Event::Create { object, initial_list: true },
                (None, _) => {
                    self.replays.pop_front();
                    continue;
                }
            };
            return Some(PendingEvent { source: source.clone(), event, cause: Cause::Replay(*replay) });
        }
    }

    fn pop_retry(&mut self, now: Instant) -> Option<PendingEvent<S>> {
        self.retries.first_entry().filter(|first| first.key().0 <= now).map(|first| first.remove())
    }
}

fn id_of<S: Clone>(source: &S, object: &Object) -> ObjectId<S> {
    (source.clone(), Fingerprint::of_deletion(object.uid()))
}

impl Merged {
    /// Gives the version that no event will now show as the newest.
    fn merge(&mut self, event: &Event) -> Option<Arc<Object>> {
        self.changes.add(Fingerprint::of_event(event));
        if let Event::Delete { .. } = event {
            self.deletion = Some(event.clone());
            return None;
        }
        // A deletion with more to follow: the object left the informer's selectors and came back.
        let (earlier, left) = (self.change.take(), self.deletion.take());
        let superseded = earlier.as_ref().or(left.as_ref()).map(|event| event.object().clone());
        let new = event.object().clone();
        self.change = Some(match (earlier, left) {
            (Some(Event::Update { old, .. }), _) | (None, Some(Event::Delete { object: old, .. })) => {
                Event::Update { old, new }
            }
            (Some(_), _) => Event::Create { object: new, initial_list: false },
            (None, _) => event.clone(),
        });
        superseded
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use pintle_core::samples;
    use serde_json::json;

    use super::*;

    fn version(uid: &str, number: u32) -> Arc<Object> {
        samples::config_map(json!({"metadata": {"name": "a", "uid": uid, "resourceVersion": number.to_string()}}))
    }

    fn create(uid: &str, number: u32) -> Event {
        Event::Create { object: version(uid, number), initial_list: false }
    }

    fn update(old: u32, new: u32) -> Event {
        Event::Update { old: version("u", old), new: version("u", new) }
    }

    fn delete(number: u32) -> Event {
        Event::Delete { object: version("u", number), final_state_unknown: false }
    }

    fn holding(events: &[Event]) -> EventBuffer<()> {
        let mut buffer = EventBuffer::default();
        events.iter().for_each(|event| drop(buffer.push(&(), event, Instant::now())));
        buffer
    }

    fn drain(mut buffer: EventBuffer<()>) -> Vec<String> {
        let describe = |PendingEvent { event, .. }| {
            let versions: Vec<_> = event.versions().map(|object| object.resource_version()).collect();
            format!("{} {}", event.name(), versions.join(">"))
        };
        std::iter::from_fn(|| buffer.pop(Instant::now())).map(describe).collect()
    }

    #[test]
    fn many_updates_become_one_from_the_oldest_to_the_newest() {
        let buffer = holding(&(1..10_000).map(|old| update(old, old + 1)).collect::<Vec<_>>());
        assert_eq!(buffer.waiting(), 1);
        assert_eq!(drain(buffer), ["update 1>10000"]);
    }

    #[test]
    fn unmerged_events_keep_their_order_when_later_ones_have_to_be_merged() {
        let (mut buffer, most) = (holding(&[]), MAX_UNMERGED_WAITING as u32);
        assert!((0..most).all(|old| buffer.push_unmerged(&(), &update(old, old + 1))));
        assert!(!buffer.push_unmerged(&(), &update(most, most + 1)));
        buffer.push(&(), &update(most, most + 1), Instant::now());
        buffer.pop(Instant::now());
        assert!(!buffer.push_unmerged(&(), &update(most + 1, most + 2)));
        assert_eq!(drain(buffer), Vec::from_iter((1..=most).map(|old| format!("update {old}>{}", old + 1))));
    }

    #[test]
    fn merging_hides_neither_a_creation_nor_a_deletion() {
        assert_eq!(drain(holding(&[create("u", 1), update(1, 2)])), ["create 2"]);
        assert_eq!(drain(holding(&[create("u", 1), update(1, 2), delete(2)])), ["create 2", "delete 2"]);
        assert_eq!(
            drain(holding(&[update(1, 2), delete(2), create("new", 3)])),
            ["update 1>2", "delete 2", "create 3"]
        );
    }

    #[test]
    fn an_object_that_leaves_a_selector_and_returns_was_updated() {
        assert_eq!(drain(holding(&[delete(1), create("u", 3)])), ["update 1>3"]);
    }

    #[test]
    fn however_changes_and_pops_interleave_the_events_tell_an_unbroken_story_that_ends_as_the_cache_is() {
        for seed in 0..100 {
            let (mut random, mut buffer, now) = (fastrand::Rng::with_seed(seed), holding(&[]), Instant::now());
            // The version of each UID: in the cache, and as the events that were taken have it.
            let (mut cached, mut told) = (BTreeMap::<String, u32>::new(), BTreeMap::new());
            let mut take = |buffer: &mut EventBuffer<()>| {
                let event = buffer.pop(now)?.event;
                let number = |object: &Object| object.resource_version().parse::<u32>().unwrap();
                let (uid, new) = (event.object().uid().to_owned(), number(event.object()));
                let (before, expected) = match &event {
                    Event::Update { old, .. } => (told.insert(uid, new), Some(number(old))),
                    Event::Delete { .. } => (told.remove(&uid), Some(new)),
                    _ => (told.insert(uid, new), None),
                };
                assert_eq!(before, expected, "seed {seed}");
                Some(())
            };
            for number in 0..200 {
                let uid = random.u8(..4).to_string();
                let event = match cached.insert(uid.clone(), number) {
                    None => create(&uid, number),
                    Some(old) if random.u8(..4) > 0 => {
                        Event::Update { old: version(&uid, old), new: version(&uid, number) }
                    }
                    Some(old) => {
                        cached.remove(&uid);
                        Event::Delete { object: version(&uid, old), final_state_unknown: false }
                    }
                };
                if random.bool() || !buffer.push_unmerged(&(), &event) {
                    buffer.push(&(), &event, now);
                }
                (0..random.u8(..3)).for_each(|_| _ = take(&mut buffer));
            }
            while take(&mut buffer).is_some() {}
            assert_eq!((told, buffer.waiting(), buffer.deletions), (cached, 0, 0), "seed {seed}");
        }
    }

    #[test]
    fn the_poster_learns_which_version_was_merged_away() {
        let (mut buffer, start) = (holding(&[]), Instant::now());
        assert!(buffer.push(&(), &update(1, 2), start).is_none());
        let (version, since) = buffer.push(&(), &update(2, 3), start + Duration::from_secs(1)).unwrap();
        assert_eq!((version.resource_version(), since), ("2", start));
    }

    #[test]
    fn too_many_waiting_deletions_are_an_overflow() {
        let (mut buffer, deletion, now) = (EventBuffer::default(), delete(1), Instant::now());
        (0..=MAX_DELETIONS_WAITING).for_each(|source| drop(buffer.push(&source, &deletion, now)));
        assert!(buffer.is_overflowing());
        buffer.pop(now);
        assert!(!buffer.is_overflowing());
    }

    #[test]
    fn a_change_does_not_wait_for_a_replay() {
        let mut buffer = holding(&[update(1, 2)]);
        buffer.push_replay((), (10..100).map(|number| version("other", number)).collect(), Replay::Resync);
        assert!(drain(buffer)[..2].contains(&"update 1>2".into()));
    }

    #[test]
    fn a_retry_waits_until_it_is_due_and_only_so_many_do() {
        let (mut buffer, now, event) = (holding(&[]), Instant::now(), delete(1));
        let due = now + Duration::from_secs(1);
        let mut push =
            || buffer.push_retry(PendingEvent { source: (), event: event.clone(), cause: Cause::Retry(1) }, due);
        assert_eq!((0..=MAX_RETRIES_WAITING).filter(|_| push()).count(), MAX_RETRIES_WAITING);
        assert_eq!(
            (buffer.pop(now).is_some(), buffer.next_retry(), buffer.pop(due).is_some()),
            (false, Some(due), true)
        );
    }
}
