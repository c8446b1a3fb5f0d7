//! The keys that a diff runs.

use std::collections::{BTreeSet, HashSet};

use parking_lot::Mutex;
use pintle_core::Key;
use pintle_runtime::{keys::MAX_KEYS_HELD, shards::Share};

#[derive(Default)]
pub(super) struct Agenda {
    /// This host knows no enqueued key outside its share, so the diff has to find those by itself.
    share: Option<Share>,
    keys: Mutex<Keys>,
}

#[derive(Default)]
struct Keys {
    all: HashSet<Key>,
    waiting: BTreeSet<Key>,
}

impl Agenda {
    pub fn new(keys: BTreeSet<Key>, share: Share) -> Self {
        Self { share: Some(share), keys: Mutex::new(Keys { all: keys.iter().cloned().collect(), waiting: keys }) }
    }

    /// For a key that a dry run has enqueued. Tells whether the diff runs it.
    pub fn admit(&self, key: &Key) -> bool {
        let Keys { all, waiting } = &mut *self.keys.lock();
        if self.share.is_some_and(|share| !share.has(key)) && all.len() < MAX_KEYS_HELD && all.insert(key.clone()) {
            waiting.insert(key.clone());
        }
        all.contains(key)
    }

    pub fn next(&self) -> Option<Key> {
        self.keys.lock().waiting.pop_first()
    }

    pub fn len(&self) -> usize {
        self.keys.lock().all.len()
    }
}
