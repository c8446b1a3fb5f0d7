//! An informer's objects, in order, with indexes that are built when a query first needs them.

use std::{
    borrow::Borrow,
    cmp::Ordering,
    collections::{BTreeSet, HashMap},
    ops::Bound,
    sync::Arc,
};

use pintle_core::{Anchor, Facet, Object, Query};
use smol_str::SmolStr;

/// Each index slows every update. Queries beyond these scan.
const MAX_INDEXES: usize = 16;

#[derive(Default)]
pub(crate) struct Store {
    objects: BTreeSet<Entry>,
    indexes: HashMap<Facet, Index>,
    bytes: usize,
}

type Index = HashMap<SmolStr, BTreeSet<Entry>>;

impl Store {
    pub fn len(&self) -> usize {
        self.objects.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn get(&self, sort_key: &str) -> Option<&Arc<Object>> {
        self.objects.get(sort_key).map(|Entry(object)| object)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.objects.iter().map(|Entry(object)| object)
    }

    /// Gives back the object that had the name before.
    pub fn insert(&mut self, object: Arc<Object>) -> Option<Arc<Object>> {
        let old = self.objects.replace(Entry(object.clone())).map(|Entry(old)| self.unindex(old));
        for (facet, index) in &mut self.indexes {
            add_to(index, facet, &object);
        }
        self.bytes += object.stored_bytes();
        old
    }

    pub fn remove(&mut self, sort_key: &str) -> Option<Arc<Object>> {
        self.objects.take(sort_key).map(|Entry(old)| self.unindex(old))
    }

    fn unindex(&mut self, old: Arc<Object>) -> Arc<Object> {
        for (facet, index) in &mut self.indexes {
            let Some(value) = facet.of(&old) else { continue };
            if index.get_mut(&value).is_some_and(|entries| entries.remove(old.sort_key()) && entries.is_empty()) {
                index.remove(&value);
            }
        }
        self.bytes -= old.stored_bytes();
        old
    }

    /// Whether [`Self::add_indexes`] would build any.
    pub fn lacks_indexes(&self, query: &Query) -> bool {
        self.missing_index(query).is_some()
    }

    pub fn add_indexes(&mut self, query: &Query) {
        while let Some(facet) = self.missing_index(query) {
            let mut index = Index::new();
            self.iter().for_each(|object| add_to(&mut index, &facet, object));
            self.indexes.insert(facet, index);
        }
    }

    fn missing_index(&self, query: &Query) -> Option<Facet> {
        let missing = query.anchors().map(|anchor| anchor.facet).find(|facet| !self.indexes.contains_key(facet));
        missing.filter(|_| self.indexes.len() < MAX_INDEXES)
    }

    /// All the matches of `query`, and perhaps some others, in order.
    pub fn candidates(&self, query: &Query) -> Vec<Arc<Object>> {
        static NONE: BTreeSet<Entry> = BTreeSet::new();
        let indexed = |Anchor { facet, value }| Some(self.indexes.get(&facet)?.get(&value).unwrap_or(&NONE));
        let smallest = query.anchors().filter_map(indexed).min_by_key(|entries| entries.len()).unwrap_or(&self.objects);
        let prefix = if query.namespace.is_empty() { String::new() } else { Object::sort_key_of(&query.namespace, "") };
        smallest
            .range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded))
            .take_while(|Entry(object)| object.sort_key().starts_with(&prefix))
            .map(|Entry(object)| object.clone())
            .collect()
    }
}

fn add_to(index: &mut Index, facet: &Facet, object: &Arc<Object>) {
    if let Some(value) = facet.of(object) {
        index.entry(value).or_default().insert(Entry(object.clone()));
    }
}

/// An object that is its own key, which saves a copy of every name.
struct Entry(Arc<Object>);

impl Borrow<str> for Entry {
    fn borrow(&self) -> &str {
        self.0.sort_key()
    }
}

impl Ord for Entry {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.sort_key().cmp(other.0.sort_key())
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Entry {}

#[cfg(test)]
mod tests {
    use pintle_core::samples;

    use super::*;

    #[test]
    fn indexes_find_what_a_scan_finds() {
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut store = Store::default();
            for _ in 0..200 {
                let object = samples::object(&mut random);
                match random.u8(..4) {
                    0 => store.remove(object.sort_key()),
                    _ => store.insert(object),
                };
                let query = samples::query(&mut random);
                if random.u8(..20) == 0 {
                    store.add_indexes(&query);
                }
                let matching = |objects: Vec<Arc<Object>>| -> Vec<_> {
                    objects.iter().filter(|object| query.matches(object)).map(Arc::as_ptr).collect()
                };
                assert_eq!(
                    matching(store.candidates(&query)),
                    matching(store.iter().cloned().collect()),
                    "seed {seed}"
                );
            }
            assert_eq!(store.bytes(), store.iter().map(|object| object.stored_bytes()).sum::<usize>());
        }
    }
}
