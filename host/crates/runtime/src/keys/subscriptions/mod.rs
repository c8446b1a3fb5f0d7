//! Which keys read what, so that a change wakes them.
//!
//! Finding the readers of an object costs a few lookups for each of its labels, however many
//! subscriptions there are.

mod change;
mod diff;
mod fields;
mod index;
mod looks;
mod reads;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, hash::Hash, sync::Arc};

pub use change::Concern;
pub(super) use change::{Change, Seen};
pub use fields::Fields;
pub use index::Readers;
use index::SourceIndex;
pub use looks::{Lent, Look, Looks};
use pintle_core::{Event, Key, Object, Query, manifest::KeyRef};
pub use reads::{Narrowed, Reads};
use smol_str::SmolStr;

/// For one key.
pub const MAX_SUBSCRIPTIONS: usize = 50_000;

/// The keys that a change matters to.
pub type Concerned = HashMap<Arc<Key>, Concern>;

/// Something that was read. `S` is the informer that it was read from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Topic<S> {
    Object {
        source: S,
        sort_key: SmolStr,
    },
    /// The key's own object, whose changes its watch and that watch's predicates decide on. It
    /// counts only for changes that they cannot see.
    OwnObject {
        source: S,
        sort_key: SmolStr,
    },
    List {
        source: S,
        query: Arc<Query>,
    },
    /// The kinds of one group, or of all.
    Discovery {
        cluster: SmolStr,
        group: Option<SmolStr>,
    },
    /// One of the manifest's `secrets`.
    Secret(Arc<KeyRef>),
}

impl<S> Topic<S> {
    /// Of the names in it that a guest chose.
    pub fn name_bytes(&self) -> usize {
        match self {
            Self::Object { sort_key, .. } | Self::OwnObject { sort_key, .. } => sort_key.len(),
            Self::List { query, .. } => query.namespace.len(),
            Self::Discovery { group, .. } => group.as_ref().map_or(0, SmolStr::len),
            Self::Secret(_) => 0,
        }
    }
}

impl<S: Clone> Topic<S> {
    /// Of a list, or without one of a get of the object.
    pub(super) fn of(source: &S, object: &Object, list: Option<&Arc<Query>>) -> Self {
        match list {
            Some(query) => Self::List { source: source.clone(), query: query.clone() },
            None => Self::Object { source: source.clone(), sort_key: object.sort_key().into() },
        }
    }
}

/// What a run that has ended read.
#[derive(Clone)]
pub struct Subscription<S> {
    pub topic: Topic<S>,
    /// None: its objects count whole.
    pub fields: Option<Arc<Fields>>,
}

pub struct Subscriptions<S> {
    sources: HashMap<S, SourceIndex>,
    discovery: HashMap<(SmolStr, Option<SmolStr>), Readers>,
    secrets: HashMap<Arc<KeyRef>, Readers>,
}

impl<S> Default for Subscriptions<S> {
    fn default() -> Self {
        Self { sources: HashMap::new(), discovery: HashMap::new(), secrets: HashMap::new() }
    }
}

impl<S: Clone + Eq + Hash> Subscriptions<S> {
    pub(super) fn insert(&mut self, key: &Arc<Key>, topic: &Topic<S>, seen: &Seen) {
        match topic {
            Topic::Object { source, sort_key } => self.source(source).add_object(sort_key, key, seen),
            Topic::OwnObject { source, sort_key } => self.source(source).add_object(sort_key, key, &Seen::Own),
            Topic::List { source, query } => self.source(source).add_list(query, key, seen),
            Topic::Discovery { cluster, group } => {
                self.discovery.entry((cluster.clone(), group.clone())).or_default().insert(key.clone());
            }
            Topic::Secret(entry) => {
                self.secrets.entry(entry.clone()).or_default().insert(key.clone());
            }
        }
    }

    fn source(&mut self, source: &S) -> &mut SourceIndex {
        self.sources.entry(source.clone()).or_default()
    }

    pub(super) fn remove(&mut self, key: &Arc<Key>, topic: Topic<S>, seen: &Seen) {
        let mut from_source = |source: S, remove: &dyn Fn(&mut SourceIndex)| {
            remove(self.source(&source));
            if self.source(&source).is_empty() {
                self.sources.remove(&source);
            }
        };
        match topic {
            Topic::Object { source, sort_key } => {
                from_source(source, &|index| index.remove_object(&sort_key, key, seen))
            }
            Topic::OwnObject { source, sort_key } => {
                from_source(source, &|index| index.remove_object(&sort_key, key, &Seen::Own))
            }
            Topic::List { source, query } => from_source(source, &|index| index.remove_list(&query, key, seen)),
            Topic::Discovery { cluster, group } => {
                index::remove_from(&mut self.discovery, &(cluster, group), key);
            }
            Topic::Secret(entry) => {
                index::remove_from(&mut self.secrets, &entry, key);
            }
        }
    }

    /// The keys that have read the event's object, and looked at something that the event changes.
    pub fn concerned(&self, source: &S, event: &Event) -> Concerned {
        self.concerned_by(source, Change::of(event), false)
    }

    pub(super) fn concerned_by(&self, source: &S, change: Change<'_>, with_own_key: bool) -> Concerned {
        let mut concerned = Concerned::new();
        let Some(index) = self.sources.get(source) else { return concerned };
        let add = |key: &Arc<Key>, _: Option<&Arc<Query>>, concern| match concerned.get_mut(key) {
            Some(earlier) => earlier.join(concern),
            None => _ = concerned.insert(key.clone(), concern),
        };
        index.visit(change, |seen| with_own_key || *seen != Seen::Own, add);
        concerned
    }

    /// The subscriptions that a change concerns, of those that are or may become narrowed to some fields.
    pub(super) fn narrow_readers(&self, source: &S, change: Change<'_>) -> Vec<(Arc<Key>, Topic<S>)> {
        let (mut readers, object) = (Vec::new(), change.versions[0]);
        let Some(index) = self.sources.get(source) else { return readers };
        let is_narrow = |seen: &Seen| matches!(seen, Seen::Pending | Seen::Fields(_));
        index.visit(change, is_narrow, |key, list, _| readers.push((key.clone(), Topic::of(source, object, list))));
        readers
    }

    /// The keys that have read this version of an object, whatever they looked at.
    pub fn readers(&self, source: &S, version: &Arc<Object>) -> Readers {
        self.concerned_by(source, Change::involving([version]), false).into_keys().collect()
    }

    /// The keys that have asked for an object by name, whether or not it exists.
    pub fn readers_of_name(&self, source: &S, sort_key: &str) -> Readers {
        let readers = self.sources.get(source).into_iter().flat_map(|index| index.by_name(sort_key, false));
        readers.map(|(key, _)| key.clone()).collect()
    }

    pub fn readers_of_source(&self, source: &S) -> Readers {
        self.sources.get(source).map(SourceIndex::all_readers).unwrap_or_default()
    }

    /// `changed` is asked of each group that was read, and of none for "all groups".
    pub fn readers_of_discovery(&self, cluster: &str, changed: impl Fn(Option<&SmolStr>) -> bool) -> Readers {
        let affected = self.discovery.iter().filter(|((name, group), _)| name == cluster && changed(group.as_ref()));
        affected.flat_map(|(_, readers)| readers).cloned().collect()
    }

    pub fn readers_of_secret(&self, entry: &KeyRef) -> Readers {
        self.secrets.get(entry).cloned().unwrap_or_default()
    }

    #[cfg(test)]
    pub(super) fn is_empty(&self) -> bool {
        self.sources.is_empty() && self.discovery.is_empty() && self.secrets.is_empty()
    }
}
