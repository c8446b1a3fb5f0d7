//! The subscriptions to one informer, arranged so that an object leads to its readers.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    hash::Hash,
    sync::{Arc, LazyLock},
};

use pintle_core::{Anchor, Facet, Key, Object, Query};
use smol_str::SmolStr;

pub type Readers = HashSet<Arc<Key>>;

/// A namespace, or all, and one fact that every match of a list has.
type Bucket = (SmolStr, Option<Anchor>);

#[derive(Default)]
pub(super) struct SourceIndex {
    /// An object's sort key, a reader, and whether the object is the reader's own.
    objects: BTreeSet<(SmolStr, Arc<Key>, bool)>,
    /// How many of those are not. Most keys read only their own object, and then an event needs no search.
    foreign_objects: usize,
    /// Keys that made the same list share one entry, so it is matched once.
    lists: HashMap<Arc<Query>, Readers>,
    bucket_of: HashMap<Arc<Query>, Bucket>,
    buckets: HashMap<Bucket, HashSet<Arc<Query>>>,
    /// How many lists are anchored on each field. Unlike labels, fields cannot be enumerated.
    field_anchors: BTreeMap<SmolStr, usize>,
}

impl SourceIndex {
    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.lists.is_empty()
    }

    pub fn add_object(&mut self, sort_key: &SmolStr, key: &Arc<Key>, own: bool) {
        let is_new = self.objects.insert((sort_key.clone(), key.clone(), own));
        self.foreign_objects += usize::from(is_new && !own);
    }

    pub fn remove_object(&mut self, sort_key: &SmolStr, key: &Arc<Key>, own: bool) {
        let was_there = self.objects.remove(&(sort_key.clone(), key.clone(), own));
        self.foreign_objects -= usize::from(was_there && !own);
    }

    pub fn add_list(&mut self, query: &Arc<Query>, key: &Arc<Key>) {
        self.lists.entry(query.clone()).or_default().insert(key.clone());
        if self.bucket_of.contains_key(query) {
            return;
        }
        // The emptiest, so that `app=shop,owner=N` for a thousand N does not pile up under `app=shop`.
        let choices = query.anchors().map(|anchor| (query.namespace.clone(), Some(anchor)));
        let bucket = choices.min_by_key(|bucket| self.buckets.get(bucket).map_or(0, HashSet::len));
        let bucket = bucket.unwrap_or_else(|| (query.namespace.clone(), None));
        if let Some(path) = field_of(&bucket) {
            *self.field_anchors.entry(path.clone()).or_default() += 1;
        }
        self.buckets.entry(bucket.clone()).or_default().insert(query.clone());
        self.bucket_of.insert(query.clone(), bucket);
    }

    pub fn remove_list(&mut self, query: &Arc<Query>, key: &Arc<Key>) {
        if remove_from(&mut self.lists, query, key)
            && let Some(bucket) = self.bucket_of.remove(query)
        {
            remove_from(&mut self.buckets, &bucket, query);
            if let Some(path) = field_of(&bucket) {
                self.field_anchors.entry(path.clone()).and_modify(|lists| *lists -= 1);
                self.field_anchors.retain(|_, lists| *lists > 0);
            }
        }
    }

    pub fn collect(&self, object: &Object, with_own_key: bool, readers: &mut Readers) {
        self.collect_by_name(object.sort_key(), with_own_key, readers);
        if !self.lists.is_empty() {
            for query in self.candidates(object).filter(|query| query.matches(object)) {
                readers.extend(self.lists[query].iter().cloned());
            }
        }
    }

    pub fn collect_by_name(&self, wanted: &str, with_own_key: bool, readers: &mut Readers) {
        static LEAST_KEY: LazyLock<Arc<Key>> = LazyLock::new(Arc::default);
        if with_own_key || self.foreign_objects > 0 {
            let from_here = self.objects.range((SmolStr::new(wanted), LEAST_KEY.clone(), false)..);
            let by_name = from_here.take_while(|(sort_key, ..)| sort_key == wanted);
            readers.extend(by_name.filter(|(_, _, own)| with_own_key || !own).map(|(_, key, _)| key.clone()));
        }
    }

    /// The lists that `object` may match.
    pub(super) fn candidates<'a>(&'a self, object: &'a Object) -> impl Iterator<Item = &'a Arc<Query>> {
        let labels = object.labels().flat_map(|(key, _)| [Facet::Label(key.into()), Facet::HasLabel(key.into())]);
        let facets = labels.chain(self.field_anchors.keys().cloned().map(Facet::Field));
        let anchors =
            facets.filter_map(|facet| Some(Anchor { value: facet.of(object)?, facet })).map(Some).chain([None]);
        let buckets =
            anchors.flat_map(|anchor| [(SmolStr::default(), anchor.clone()), (object.namespace().into(), anchor)]);
        buckets.filter_map(|bucket| self.buckets.get(&bucket)).flatten()
    }

    pub fn all_readers(&self) -> Readers {
        self.objects.iter().map(|(_, key, _)| key).chain(self.lists.values().flatten()).cloned().collect()
    }
}

fn field_of(bucket: &Bucket) -> Option<&SmolStr> {
    match &bucket.1 {
        Some(Anchor { facet: Facet::Field(path), .. }) => Some(path),
        _ => None,
    }
}

/// Leaves no empty set behind. Tells whether `member` was the last.
pub(super) fn remove_from<K: Eq + Hash, V: Eq + Hash>(sets: &mut HashMap<K, HashSet<V>>, key: &K, member: &V) -> bool {
    let was_last = sets.get_mut(key).is_some_and(|set| set.remove(member) && set.is_empty());
    if was_last {
        sets.remove(key);
    }
    was_last
}
