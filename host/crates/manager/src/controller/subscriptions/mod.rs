//! Which keys read what, so that a change wakes them.
//!
//! Finding the readers of an object costs a few lookups for each of its labels, however many
//! subscriptions there are.

mod index;
#[cfg(test)]
mod tests;

use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
    sync::Arc,
};

use index::SourceIndex;
use pintle_core::{Key, Object, Query, manifest::KeyRef};
use smol_str::SmolStr;
use tokio::time::Instant;

/// For one key.
pub(super) const MAX_SUBSCRIPTIONS: usize = 50_000;

/// Something that was read. `S` is the informer that it was read from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Topic<S> {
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

pub(super) type Readers = HashSet<Arc<Key>>;

pub(super) struct Subscriptions<S> {
    keys: HashMap<Arc<Key>, Reader<S>>,
    sources: HashMap<S, SourceIndex>,
    discovery: HashMap<(SmolStr, Option<SmolStr>), Readers>,
    secrets: HashMap<Arc<KeyRef>, Readers>,
}

struct Reader<S> {
    /// As of its last finished run. Those of a run in progress are only in the indexes.
    topics: Box<[Topic<S>]>,
    /// None while it runs.
    finished: Option<Instant>,
}

/// What a run's end does to the key's subscriptions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Settlement {
    Replace,
    /// The run failed, perhaps before it got to read all that matters.
    Add,
    /// The key's own object is gone.
    Forget,
}

impl<S> Default for Subscriptions<S> {
    fn default() -> Self {
        Self { keys: HashMap::new(), sources: HashMap::new(), discovery: HashMap::new(), secrets: HashMap::new() }
    }
}

impl<S: Clone + Eq + Hash> Subscriptions<S> {
    /// Marks the start of a run, and gives the key in the form that the indexes share.
    pub fn begin(&mut self, key: &Key) -> Arc<Key> {
        let shared = self.keys.get_key_value(key).map_or_else(|| Arc::new(key.clone()), |(shared, _)| shared.clone());
        self.keys.entry(shared.clone()).or_insert_with(|| Reader { topics: Box::default(), finished: None }).finished =
            None;
        shared
    }

    /// Takes effect at once. The run must hand the topic to [`Self::finish`] too.
    pub fn subscribe(&mut self, key: &Arc<Key>, topic: &Topic<S>) {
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

    pub fn finish(&mut self, key: &Arc<Key>, mut read: HashSet<Topic<S>>, settlement: Settlement, now: Instant) {
        let earlier = self.keys.remove(key).map(|reader| reader.topics).unwrap_or_default();
        for topic in earlier {
            if settlement == Settlement::Add && read.len() < MAX_SUBSCRIPTIONS {
                read.insert(topic);
            } else if !read.contains(&topic) {
                self.unsubscribe(key, topic);
            }
        }
        // A key that failed stays known even if it read nothing, so that a swap runs it again.
        if settlement == Settlement::Forget || (settlement == Settlement::Replace && read.is_empty()) {
            read.into_iter().for_each(|topic| self.unsubscribe(key, topic));
        } else {
            self.keys.insert(key.clone(), Reader { topics: read.into_iter().collect(), finished: Some(now) });
        }
    }

    /// Unless the key is running, in which case the end of that run decides.
    pub fn forget(&mut self, key: &Key) {
        if let Some((key, &Reader { finished: Some(finished), .. })) = self.keys.get_key_value(key) {
            self.finish(&key.clone(), HashSet::new(), Settlement::Forget, finished);
        }
    }

    fn source(&mut self, source: &S) -> &mut SourceIndex {
        self.sources.entry(source.clone()).or_default()
    }

    fn unsubscribe(&mut self, key: &Arc<Key>, topic: Topic<S>) {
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

    /// The keys that may have read this very version, which could be read from `since`.
    pub fn readers_since(&self, source: &S, version: &Object, since: Instant) -> Readers {
        let mut readers = Readers::new();
        self.sources.get(source).inspect(|index| index.collect(version, true, &mut readers));
        readers.retain(|key| {
            self.keys.get(key).is_some_and(|reader| reader.finished.is_none_or(|finished| finished >= since))
        });
        readers
    }

    /// The keys that have asked for an object by name, whether or not it exists.
    pub fn readers_of_name(&self, source: &S, sort_key: &str) -> Readers {
        let mut readers = Readers::new();
        self.sources.get(source).inspect(|index| index.collect_by_name(sort_key, false, &mut readers));
        readers
    }

    /// As of its last finished run.
    pub fn topics_of(&self, key: &Key) -> Vec<Topic<S>> {
        self.keys.get(key).map(|reader| reader.topics.to_vec()).unwrap_or_default()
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

    /// Every key that runs, has failed or has subscriptions.
    pub fn keys(&self) -> Vec<Arc<Key>> {
        self.keys.keys().cloned().collect()
    }

    pub fn key_count(&self) -> usize {
        self.keys.len()
    }

    pub fn knows(&self, key: &Key) -> bool {
        self.keys.contains_key(key)
    }

    pub fn len(&self) -> usize {
        self.keys.values().map(|reader| reader.topics.len()).sum()
    }
}
