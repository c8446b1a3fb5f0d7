//! Works out which of a reconcile's subscriptions can be narrowed to the fields that its guest looked at.

use std::{
    collections::{BTreeSet, HashMap},
    hash::Hash,
    sync::Arc,
};

use pintle_core::{KindRef, request::Target};

use super::{
    Looks, Topic,
    fields::{Fields, NameHash},
};

/// With more, no subscription of the run is narrowed.
const MAX_UNCACHED: usize = 4096;

/// The subscriptions that only some fields count for.
pub type Narrowed<S> = HashMap<Topic<S>, Arc<Fields>>;

/// Of one reconcile.
pub struct Reads<S> {
    /// The topic and the kind of each read that [`Looks`] has, by its number.
    tracked: Vec<Option<(Topic<S>, NameHash)>>,
    /// A kind, and one of its objects or any.
    uncached: BTreeSet<(NameHash, Option<NameHash>)>,
}

impl<S> Default for Reads<S> {
    fn default() -> Self {
        Self { tracked: Vec::new(), uncached: BTreeSet::new() }
    }
}

impl<S: Eq + Hash> Reads<S> {
    /// Without a topic, the read is one that counts whole. A read that found nothing leaves its number to the next.
    pub fn note_tracked(&mut self, number: u32, kind: &KindRef, topic: Option<Topic<S>>) {
        self.tracked.resize_with(number as usize, || None);
        self.tracked.push(topic.map(|topic| (topic, hash_of(kind))));
    }

    /// For an object that the reconcile wrote or read live, or with no name for any of a kind. The reconcile
    /// rests on more of it than a handle showed, and on a version that the cache may never hold.
    pub fn note_uncached(&mut self, Target { kind, namespace, name, .. }: &Target) {
        if self.uncached.len() <= MAX_UNCACHED {
            self.uncached.insert((hash_of(kind), (!name.is_empty()).then(|| NameHash::of(namespace, name))));
        }
    }

    /// Whether the reconcile may know a later version of the object than a cache has.
    pub fn may_be_uncached(&self, Target { kind, namespace, name, .. }: &Target) -> bool {
        self.uncached.len() > MAX_UNCACHED
            || self.uncached.contains(&(hash_of(kind), Some(NameHash::of(namespace, name))))
    }

    pub fn narrow(self, looks: Looks) -> Narrowed<S> {
        if self.uncached.len() > MAX_UNCACHED {
            return Narrowed::new();
        }
        let mut by_topic = HashMap::<_, Fields>::new();
        for (read, fields) in self.tracked.into_iter().zip(looks.into_fields()) {
            let Some(read) = read else { continue };
            let fields = match by_topic.remove(&read) {
                Some(earlier) => earlier.union(fields),
                None => fields,
            };
            by_topic.insert(read, fields);
        }
        let narrowed = by_topic.into_iter().filter_map(|((topic, kind), fields)| {
            let fields = match &topic {
                _ if self.uncached.contains(&(kind, None)) => return None,
                Topic::Object { sort_key, .. } => {
                    let (namespace, name) = sort_key.split_once('\0')?;
                    (!self.uncached.contains(&(kind, Some(NameHash::of(namespace, name))))).then_some(fields)?
                }
                _ => {
                    let of_kind = self.uncached.range((kind, None)..).take_while(|(of, _)| *of == kind);
                    fields.with_whole(of_kind.filter_map(|(_, name)| *name))
                }
            };
            (!fields.are_whole()).then(|| (topic, Arc::new(fields)))
        });
        narrowed.collect()
    }
}

/// Without the cluster, since two names may stand for one.
fn hash_of(kind: &KindRef) -> NameHash {
    NameHash::of(&kind.group, &kind.kind)
}
