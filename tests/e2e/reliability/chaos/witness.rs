//! Finds the deletes of objects that were wanted throughout, even if they were made again.
//!
//! A host may act late, so it may delete an object that was unwanted at any moment of its life, and no
//! other. An object that was there when the world was last at rest must therefore keep its UID, whoever
//! deletes it. For a child that was made since, the audit log tells of both its birth and its end.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

use k8s_openapi::jiff::Timestamp;

use super::{
    model::{Id, PEDIA},
    world::Clusters,
};
use crate::rig::*;

pub struct Witness {
    clusters: Clusters,
    /// Since when each has been wanted.
    wanted: BTreeMap<Id, Timestamp>,
    /// From when and until when each was wanted before.
    earlier: Vec<(Id, Timestamp, Timestamp)>,
    uids: BTreeMap<Id, Value>,
    losses: Vec<String>,
}

impl Witness {
    pub fn new(clusters: Clusters) -> Self {
        Self { clusters, wanted: BTreeMap::new(), earlier: Vec::new(), uids: BTreeMap::new(), losses: Vec::new() }
    }

    /// Call it after the edit that makes these wanted.
    pub fn guard(&mut self, wanted: BTreeSet<Id>) {
        for id in wanted {
            self.wanted.entry(id).or_insert_with(Timestamp::now);
        }
    }

    /// Call it before the edit that makes the others unwanted.
    pub fn guard_only(&mut self, wanted: &BTreeSet<Id>) {
        for (id, since) in Vec::from_iter(self.wanted.extract_if(.., |id, _| !wanted.contains(id))) {
            self.forget_uid(&id);
            self.earlier.push((id, since, Timestamp::now()));
        }
    }

    pub fn guards(&self, id: &Id) -> bool {
        self.wanted.contains_key(id)
    }

    /// Waits until all that is wanted exists. No host may have a delete under way.
    pub fn note_uids(&mut self) {
        for id in self.wanted.keys() {
            let exists = || self.clusters.uid(id).unwrap_or_else(|| panic!("{id:?} is wanted, and does not exist"));
            self.uids.entry(id.clone()).or_insert_with(|| eventually(exists));
        }
    }

    /// Lets `restore` give an object a new UID.
    pub fn across(&mut self, id: &Id, restore: impl FnOnce()) {
        let was_noted = self.forget_uid(id);
        restore();
        if was_noted {
            self.uids.extend(self.clusters.uid(id).map(|uid| (id.clone(), uid)));
        }
    }

    /// After a restore of etcd, an object may be an earlier one of its name, which was rightly deleted.
    pub fn forget_births(&mut self) {
        for (id, since) in &mut self.wanted {
            self.earlier.push((id.clone(), mem::replace(since, Timestamp::now()), *since));
        }
    }

    /// Excuses all that happened since the last report.
    pub fn excuse(&mut self) {
        *self = Self::new(self.clusters.clone());
    }

    /// What was lost since the last report. `writes` are the hosts', on the hub.
    pub fn report(&mut self, writes: &Requests) -> Vec<String> {
        let mut losses = mem::take(&mut self.losses);
        losses.extend(self.uids.iter().filter_map(|(id, uid)| self.loss(id, uid)));

        let current = self.wanted.iter().map(|(id, since)| (id.clone(), *since, Timestamp::MAX));
        // A PediaCluster may be born to a lifecycle that is already doomed, and so may a member's object.
        for (id, since, until) in self.earlier.drain(..).chain(current).filter(|(id, ..)| id.on_hub && id.kind != PEDIA)
        {
            let resource = format!("{}s", id.kind.to_lowercase());
            let mut life = writes
                .iter()
                .filter(|it| (&it.name, &it.namespace, &it.resource) == (&id.name, &id.namespace, &resource))
                .filter(|it| (since..until).contains(&it.received.parse().unwrap()))
                .skip_while(|it| it.code != Some(201));
            if let Some(delete) = life.find(|it| it.verb == "delete" && matches!(it.code, Some(200..300))) {
                losses.push(format!("{id:?} was deleted by {} at {}", delete.user, delete.received));
            }
        }
        losses
    }

    /// Checks it for the last time, if it was noted.
    fn forget_uid(&mut self, id: &Id) -> bool {
        let Some(uid) = self.uids.remove(id) else { return false };
        self.losses.extend(self.loss(id, &uid));
        true
    }

    fn loss(&self, id: &Id, uid: &Value) -> Option<String> {
        match self.clusters.uid(id) {
            Some(found) if found == *uid => None,
            Some(_) => Some(format!("{id:?} was deleted and made again")),
            None => Some(format!("{id:?} was deleted")),
        }
    }
}
