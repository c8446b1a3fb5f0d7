//! The hub as the cache shows it, or as the server does.
//!
//! Plans are made on the cache. One that deletes is checked on the server, object by object. The host's
//! `confirm` would read the whole selection again, and let no delete pass while any kind is unreadable.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use pintle_sdk::Query;
use pintle_sdk::prelude::*;

pub struct View<'a> {
    hub: &'a Cluster,
    is_live: bool,
    /// Each kind that the server has listed in a namespace, as a key with no name.
    listed: RefCell<BTreeSet<Key>>,
    found: RefCell<BTreeMap<Key, Object>>,
}

impl<'a> View<'a> {
    pub fn cached(hub: &'a Cluster) -> Self {
        Self { hub, is_live: false, listed: RefCell::default(), found: RefCell::default() }
    }

    pub fn live(hub: &'a Cluster) -> Self {
        Self { is_live: true, ..Self::cached(hub) }
    }

    pub fn objects(&self, kind: &Kind) -> Query<Object> {
        if self.is_live { self.hub.objects(kind).live() } else { self.hub.objects(kind) }
    }

    /// At least the metadata of an object, unless it is gone or going.
    pub fn find(&self, key: &Key) -> Result<Option<Object>> {
        let objects = self.objects(&key.kind()).in_namespace(&key.namespace);
        let found = if self.is_live { self.find_in_list(objects, key) } else { objects.get(&key.name) };
        match found {
            Err(error) if error.is("UnknownKind") => Ok(None),
            found => Ok(found?.filter(|object| !object.deleting())),
        }
    }

    /// Objects go by the namespaceful, so one request serves for all of a kind.
    fn find_in_list(&self, objects: Query<Object>, key: &Key) -> Result<Option<Object>> {
        let list = Key { name: String::new(), ..key.clone() };
        if !self.listed.borrow().contains(&list) {
            self.found.borrow_mut().extend(objects.metadata_only().list()?.into_iter().map(|it| (it.key(), it)));
            self.listed.borrow_mut().insert(list);
        }
        Ok(self.found.borrow().get(key).cloned())
    }
}

/// For a plan that the server does not bear out. It is made again after a back-off.
pub fn stale() -> Error {
    Error::new("NotSynced", "the cache is behind the server, so nothing is deleted yet")
}
