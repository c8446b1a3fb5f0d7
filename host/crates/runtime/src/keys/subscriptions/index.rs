//! The subscriptions to one informer, arranged so that an object leads to its readers.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    hash::Hash,
    sync::{Arc, LazyLock},
};

use pintle_core::{Anchor, Facet, Key, Object, Query};
use smallvec::SmallVec;
use smol_str::SmolStr;

use super::{Change, Concern, Seen};

pub type Readers = HashSet<Arc<Key>>;

/// A namespace, or all, and one fact that every match of a list has.
type Bucket = (SmolStr, Option<Anchor>);

#[derive(Default)]
pub(super) struct SourceIndex {
    /// An object's sort key, and a reader.
    objects: BTreeSet<(SmolStr, Arc<Key>, Seen)>,
    /// How many of those are not the reader's own. Most keys read only their own object, and then an event needs no search.
    foreign_objects: usize,
    /// Keys that made the same list and looked at the same fields share one entry, so it is checked once.
    lists: HashMap<Arc<Query>, HashMap<Seen, Readers>>,
    bucket_of: HashMap<Arc<Query>, Bucket>,
    buckets: HashMap<Bucket, HashSet<Arc<Query>>>,
    /// How many lists are anchored on each field. Unlike labels, fields cannot be enumerated.
    field_anchors: BTreeMap<SmolStr, usize>,
}

impl SourceIndex {
    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.lists.is_empty()
    }

    pub fn add_object(&mut self, sort_key: &SmolStr, key: &Arc<Key>, seen: &Seen) {
        let is_new = self.objects.insert((sort_key.clone(), key.clone(), seen.clone()));
        self.foreign_objects += usize::from(is_new && *seen != Seen::Own);
    }

    pub fn remove_object(&mut self, sort_key: &SmolStr, key: &Arc<Key>, seen: &Seen) {
        let was_there = self.objects.remove(&(sort_key.clone(), key.clone(), seen.clone()));
        self.foreign_objects -= usize::from(was_there && *seen != Seen::Own);
    }

    pub fn add_list(&mut self, query: &Arc<Query>, key: &Arc<Key>, seen: &Seen) {
        self.lists.entry(query.clone()).or_default().entry(seen.clone()).or_default().insert(key.clone());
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

    pub fn remove_list(&mut self, query: &Arc<Query>, key: &Arc<Key>, seen: &Seen) {
        if self.lists.get_mut(query).is_some_and(|groups| remove_from(groups, seen, key) && groups.is_empty())
            && let Some(bucket) = self.bucket_of.remove(query)
        {
            self.lists.remove(query);
            remove_from(&mut self.buckets, &bucket, query);
            if let Some(path) = field_of(&bucket) {
                self.field_anchors.entry(path.clone()).and_modify(|lists| *lists -= 1);
                self.field_anchors.retain(|_, lists| *lists > 0);
            }
        }
    }

    /// Calls `found` for each subscription that the change matters to, if `is_asked` for its like. It gets the key,
    /// and the query unless the read was a get.
    pub fn visit(
        &self,
        mut change: Change<'_>,
        is_asked: impl Fn(&Seen) -> bool,
        mut found: impl FnMut(&Arc<Key>, Option<&Arc<Query>>, Concern),
    ) {
        let mut names: SmallVec<[_; 2]> = change.versions.iter().map(|version| version.sort_key()).collect();
        names.dedup();
        for (key, seen) in names.into_iter().flat_map(|name| self.by_name(name, is_asked(&Seen::Own))) {
            if let Some(concern) = is_asked(seen).then(|| change.concern(seen, None)).flatten() {
                found(key, None, concern);
            }
        }
        if self.lists.is_empty() {
            return;
        }
        let mut matches = HashMap::<_, u8>::new();
        for (number, version) in change.versions.iter().enumerate() {
            for query in self.candidates(version).filter(|query| query.matches(version)) {
                *matches.entry(query).or_default() |= 1 << number;
            }
        }
        for (query, versions) in matches {
            for (seen, readers) in self.lists[query].iter().filter(|(seen, _)| is_asked(seen)) {
                let stays_listed = versions == 0b11;
                let concern = if stays_listed { change.concern(seen, Some(query)) } else { Some(Concern::Object) };
                let Some(concern) = concern else { continue };
                readers.iter().for_each(|key| found(key, Some(query), concern.clone()));
            }
        }
    }

    pub fn by_name<'a>(
        &'a self,
        wanted: &'a str,
        with_own_key: bool,
    ) -> impl Iterator<Item = (&'a Arc<Key>, &'a Seen)> {
        static LEAST_KEY: LazyLock<Arc<Key>> = LazyLock::new(Arc::default);
        let from_here = (with_own_key || self.foreign_objects > 0)
            .then(|| self.objects.range((SmolStr::new(wanted), LEAST_KEY.clone(), Seen::Own)..));
        let by_name = from_here.into_iter().flatten().take_while(move |(sort_key, ..)| sort_key == wanted);
        by_name.filter(move |(_, _, seen)| with_own_key || *seen != Seen::Own).map(|(_, key, seen)| (key, seen))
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
        let of_lists = self.lists.values().flat_map(HashMap::values).flatten();
        self.objects.iter().map(|(_, key, _)| key).chain(of_lists).cloned().collect()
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
