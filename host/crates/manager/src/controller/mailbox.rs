//! Holds one controller's events until its predicates get to them. Posting never waits.
//!
//! It stays bounded by merging: for each object it keeps the oldest old and the newest new.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    hash::Hash,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use pintle_core::{Event, Object};
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

use super::ledger::{Cause, Fingerprint};

const MAX_RETRIES_WAITING: usize = 10_000;
/// Merging cannot bound these, since every deleted object had a UID of its own.
const MAX_DELETIONS_WAITING: usize = 50_000;

/// `S` is where an event came from.
pub(super) struct Mail<S> {
    pub source: S,
    pub event: Event,
    pub origin: Origin,
}

pub(super) enum Origin {
    /// For watches and subscriptions.
    Change(Cause),
    /// For watches only: nothing that was read has changed.
    Replay,
    /// The same, and only to wake a canary's keys.
    CanaryReplay,
    /// For mappers only, which have failed on it this many times.
    Retry(u32),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Replay {
    InitialList,
    /// An initial list for a canary.
    Canary,
    Resync,
}

/// Tells one stretch of being open from another, since what was posted in an earlier one is lost.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Opening(Instant);

pub(super) struct Mailbox<S> {
    contents: Mutex<Option<Contents<S>>>,
    posted: Notify,
}

/// A source, and the hash of a UID in it.
type Subject<S> = (S, Fingerprint);

struct Contents<S> {
    opening: Opening,
    letters: HashMap<Subject<S>, Letter>,
    order: VecDeque<Subject<S>>,
    /// How many of the letters end in a deletion.
    deletions: usize,
    /// The deletion from a letter whose other event has been taken.
    second_half: Option<Mail<S>>,
    replays: VecDeque<(S, Replay, std::vec::IntoIter<Arc<Object>>)>,
    replays_turn: bool,
    retries: BTreeMap<(Instant, u64), Mail<S>>,
    retries_ever: u64,
}

/// All that has happened to one object since the controller last heard of it.
struct Letter {
    /// A create or an update.
    change: Option<Event>,
    deletion: Option<Event>,
    cause: Cause,
    /// When the newest state came.
    since: Instant,
}

/// It starts shut.
impl<S> Default for Mailbox<S> {
    fn default() -> Self {
        Self { contents: Mutex::new(None), posted: Notify::new() }
    }
}

impl<S: Clone + Eq + Hash> Mailbox<S> {
    pub fn open(&self) {
        *self.contents.lock() = Some(Contents {
            opening: Opening(Instant::now()),
            letters: HashMap::new(),
            order: VecDeque::new(),
            deletions: 0,
            second_half: None,
            replays: VecDeque::new(),
            replays_turn: false,
            retries: BTreeMap::new(),
            retries_ever: 0,
        });
    }

    /// None while it is shut.
    pub fn opening(&self) -> Option<Opening> {
        self.contents.lock().as_ref().map(|contents| contents.opening)
    }

    /// Discards all mail, now and until it is opened.
    pub fn shut(&self) {
        *self.contents.lock() = None;
    }

    /// If that merges a version away, gives it, with the time from which it could be read.
    pub fn post(&self, source: &S, event: &Event) -> Option<(Arc<Object>, Instant)> {
        let (subject, now) = ((source.clone(), Fingerprint::of_deletion(event.object().uid())), Instant::now());
        let mut contents = self.contents.lock();
        let Contents { letters, order, deletions, .. } = contents.as_mut()?;
        let letter = letters.entry(subject).or_insert_with_key(|subject| {
            order.push_back(subject.clone());
            Letter { change: None, deletion: None, cause: Cause::default(), since: now }
        });
        self.posted.notify_one();
        let since = std::mem::replace(&mut letter.since, now);
        *deletions -= usize::from(letter.deletion.is_some());
        let superseded = letter.merge(event);
        *deletions += usize::from(letter.deletion.is_some());
        superseded.map(|version| (version, since))
    }

    /// Whether a change to the object waits in it.
    pub fn holds(&self, source: &S, object: &Object) -> bool {
        let subject = (source.clone(), Fingerprint::of_deletion(object.uid()));
        self.contents.lock().as_ref().is_some_and(|contents| contents.letters.contains_key(&subject))
    }

    /// Whether it has fallen so far behind that it had better be opened afresh.
    pub fn is_overflowing(&self) -> bool {
        self.contents.lock().as_ref().is_some_and(|contents| contents.deletions > MAX_DELETIONS_WAITING)
    }

    /// Takes the place of a like replay that has not finished.
    pub fn replay(&self, source: S, objects: Vec<Arc<Object>>, replay: Replay) {
        let mut contents = self.contents.lock();
        let Some(Contents { replays, .. }) = contents.as_mut() else { return };
        match replays.iter_mut().find(|(from, kind, _)| (from, *kind) == (&source, replay)) {
            // Starting over each period could mean never reaching the end.
            Some(_) if replay == Replay::Resync => {}
            Some((_, _, unfinished)) => *unfinished = objects.into_iter(),
            None => replays.push_back((source, replay, objects.into_iter())),
        }
        self.posted.notify_one();
    }

    /// Tells whether there was room.
    pub fn retry(&self, mail: Mail<S>, delay: Duration) -> bool {
        let mut contents = self.contents.lock();
        let Some(contents) = contents.as_mut().filter(|contents| contents.retries.len() < MAX_RETRIES_WAITING) else {
            return false;
        };
        contents.retries_ever += 1;
        contents.retries.insert((Instant::now() + delay, contents.retries_ever), mail);
        self.posted.notify_one();
        true
    }

    /// For one reader. Cancel safe.
    pub async fn next(&self) -> Mail<S> {
        loop {
            let next_retry = match self.contents.lock().as_mut() {
                Some(contents) => match contents.take() {
                    Some(mail) => return mail,
                    None => contents.retries.first_key_value().map(|((due, _), _)| *due),
                },
                None => None,
            };
            match next_retry {
                Some(due) => drop(timeout_at(due, self.posted.notified()).await),
                None => self.posted.notified().await,
            }
        }
    }

    pub fn len(&self) -> usize {
        self.contents.lock().as_ref().map_or(0, |contents| {
            contents.letters.len()
                + contents.retries.len()
                + contents.replays.iter().map(|(_, _, objects)| objects.len()).sum::<usize>()
        })
    }
}

impl<S: Clone + Eq + Hash> Contents<S> {
    /// Changes and the rest take turns, so that neither waits for all of the other.
    fn take(&mut self) -> Option<Mail<S>> {
        self.replays_turn = !self.replays_turn;
        match self.replays_turn {
            true => self.take_replay().or_else(|| self.take_retry()).or_else(|| self.take_change()),
            false => self.take_change().or_else(|| self.take_retry()).or_else(|| self.take_replay()),
        }
    }

    fn take_change(&mut self) -> Option<Mail<S>> {
        if let Some(deletion) = self.second_half.take() {
            return Some(deletion);
        }
        let Some(subject) = self.order.pop_front() else {
            self.letters.shrink_to(64);
            self.order.shrink_to(64);
            return None;
        };
        let Letter { change, deletion, cause, .. } = self.letters.remove(&subject)?;
        self.deletions -= usize::from(deletion.is_some());
        let (mut events, (source, _)) = (change.into_iter().chain(deletion), subject);
        let event = events.next()?;
        self.second_half =
            events.next().map(|event| Mail { source: source.clone(), event, origin: Origin::Change(cause.clone()) });
        Some(Mail { source, event, origin: Origin::Change(cause) })
    }

    fn take_replay(&mut self) -> Option<Mail<S>> {
        loop {
            let (source, replay, objects) = self.replays.front_mut()?;
            let origin = if *replay == Replay::Canary { Origin::CanaryReplay } else { Origin::Replay };
            let event = match (objects.next(), replay) {
                (Some(object), Replay::InitialList | Replay::Canary) => Event::Create { object, initial_list: true },
                (Some(object), Replay::Resync) => Event::Generic(object),
                (None, _) => {
                    self.replays.pop_front();
                    continue;
                }
            };
            return Some(Mail { source: source.clone(), event, origin });
        }
    }

    fn take_retry(&mut self) -> Option<Mail<S>> {
        self.retries.first_entry().filter(|first| first.key().0 <= Instant::now()).map(|first| first.remove())
    }
}

impl Letter {
    /// Gives the version that no event will now show as the newest.
    fn merge(&mut self, event: &Event) -> Option<Arc<Object>> {
        self.cause.add(Fingerprint::of_event(event));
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
    use futures::FutureExt;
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

    fn holding(events: &[Event]) -> Mailbox<()> {
        let mailbox = Mailbox::default();
        mailbox.open();
        events.iter().for_each(|event| drop(mailbox.post(&(), event)));
        mailbox
    }

    fn drain(mailbox: &Mailbox<()>) -> Vec<String> {
        let describe = |Mail { event, .. }| {
            format!(
                "{} {}",
                event.name(),
                event.versions().map(|object| object.resource_version()).collect::<Vec<_>>().join(">")
            )
        };
        std::iter::from_fn(|| mailbox.next().now_or_never()).map(describe).collect()
    }

    #[tokio::test]
    async fn many_updates_become_one_from_the_oldest_to_the_newest() {
        let mailbox = holding(&(1..10_000).map(|old| update(old, old + 1)).collect::<Vec<_>>());
        assert_eq!(mailbox.len(), 1);
        assert_eq!(drain(&mailbox), ["update 1>10000"]);
    }

    #[tokio::test]
    async fn merging_hides_neither_a_creation_nor_a_deletion() {
        assert_eq!(drain(&holding(&[create("u", 1), update(1, 2)])), ["create 2"]);
        assert_eq!(drain(&holding(&[create("u", 1), update(1, 2), delete(2)])), ["create 2", "delete 2"]);
        assert_eq!(
            drain(&holding(&[update(1, 2), delete(2), create("new", 3)])),
            ["update 1>2", "delete 2", "create 3"]
        );
    }

    #[tokio::test]
    async fn an_object_that_leaves_a_selector_and_returns_was_updated() {
        assert_eq!(drain(&holding(&[delete(1), create("u", 3)])), ["update 1>3"]);
    }

    #[tokio::test]
    async fn the_poster_learns_which_version_was_merged_away() {
        let mailbox = holding(&[]);
        assert!(mailbox.post(&(), &update(1, 2)).is_none());
        assert_eq!(mailbox.post(&(), &update(2, 3)).unwrap().0.resource_version(), "2");
    }

    #[tokio::test]
    async fn too_many_waiting_deletions_are_an_overflow() {
        let (mailbox, deletion) = (Mailbox::default(), delete(1));
        mailbox.open();
        (0..=MAX_DELETIONS_WAITING).for_each(|source| drop(mailbox.post(&source, &deletion)));
        assert!(mailbox.is_overflowing());
        mailbox.next().await;
        assert!(!mailbox.is_overflowing());
    }

    #[tokio::test]
    async fn a_change_does_not_wait_for_a_replay() {
        let mailbox = holding(&[]);
        mailbox.replay((), (10..100).map(|number| version("other", number)).collect(), Replay::Resync);
        mailbox.post(&(), &update(1, 2));
        assert!(drain(&mailbox)[..2].contains(&"update 1>2".into()));
    }
}
