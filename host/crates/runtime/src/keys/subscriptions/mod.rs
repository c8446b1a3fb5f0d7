//! Which keys read what, so that a change wakes them.
//!
//! Finding the readers of an object costs a few lookups for each of its labels, however many
//! subscriptions there are.

mod index;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, hash::Hash, sync::Arc};

pub use index::Readers;
use index::SourceIndex;
use pintle_core::{Key, Object, Query, manifest::KeyRef};
use smol_str::SmolStr;

/// For one key.
pub const MAX_SUBSCRIPTIONS: usize = 50_000;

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
    pub(super) fn insert(&mut self, key: &Arc<Key>, topic: &Topic<S>) {
        match topic {
            Topic::Object { source, sort_key } => self.source(source).add_object(sort_key, key, false),
            Topic::OwnObject { source, sort_key } => self.source(source).add_object(sort_key, key, true),
            Topic::List { source, query } => self.source(source).add_list(query, key),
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

    pub(super) fn remove(&mut self, key: &Arc<Key>, topic: Topic<S>) {
        let mut from_source = |source: S, remove: &dyn Fn(&mut SourceIndex)| {
            remove(self.source(&source));
            if self.source(&source).is_empty() {
                self.sources.remove(&source);
            }
        };
        match topic {
            Topic::Object { source, sort_key } => {
                from_source(source, &|index| index.remove_object(&sort_key, key, false))
            }
            Topic::OwnObject { source, sort_key } => {
                from_source(source, &|index| index.remove_object(&sort_key, key, true))
            }
            Topic::List { source, query } => from_source(source, &|index| index.remove_list(&query, key)),
            Topic::Discovery { cluster, group } => {
                index::remove_from(&mut self.discovery, &(cluster, group), key);
            }
            Topic::Secret(entry) => {
                index::remove_from(&mut self.secrets, &entry, key);
            }
        }
    }

    /// The keys to which any of these versions of an object matters.
    pub fn readers<'a>(&self, source: &S, versions: impl IntoIterator<Item = &'a Arc<Object>>) -> Readers {
        let mut readers = Readers::new();
        if let Some(index) = self.sources.get(source) {
            versions.into_iter().for_each(|object| index.collect(object, false, &mut readers));
        }
        readers
    }

    /// With the object's own key, if that has read it.
    pub(super) fn readers_or_own_key(&self, source: &S, object: &Object) -> Readers {
        let mut readers = Readers::new();
        self.sources.get(source).inspect(|index| index.collect(object, true, &mut readers));
        readers
    }

    /// The keys that have asked for an object by name, whether or not it exists.
    pub fn readers_of_name(&self, source: &S, sort_key: &str) -> Readers {
        let mut readers = Readers::new();
        self.sources.get(source).inspect(|index| index.collect_by_name(sort_key, false, &mut readers));
        readers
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
