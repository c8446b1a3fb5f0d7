//! Deleting what a Work no longer holds.
//!
//! An object is deleted only if this Work keeps it, and one live list of all Works shows that none
//! needs it. That list is a snapshot, and the hub never leaves a wanted object out of all Works at
//! once. So neither a cache that lags nor a hub that is out of reach can cost an object.

use std::collections::BTreeSet;

use fleet_api::{crd_kind, is_uninstalled, namespace_kind, work};
use pintle_sdk::Query;
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::Value;

use crate::config::HUB;
use crate::inventory::Inventory;
use crate::marks;

/// One object's failure holds up none of the others.
pub fn dropped(work: &Key, manifests: &[Value], inventory: &mut Inventory) -> Result<()> {
    let held: BTreeSet<_> = manifests.iter().map(work::key_of).collect();
    let mut dropped: Vec<_> = inventory.keys().filter(|key| !held.contains(key)).cloned().collect();
    dropped.sort_by(|a, b| work::apply_order(b).cmp(&work::apply_order(a)));

    let mut outcome = Ok(());
    let mut kept = Vec::new();
    for key in dropped {
        match find(&key) {
            Ok(Some(it)) if !it.deleting() && marks::keeper(&it, work, inventory.uid_of(&key)) == Some(&work.name) => {
                kept.push(it);
            }
            Ok(_) => inventory.remove(&key),
            Err(error) => outcome = outcome.and(Err(error.context(&key))),
        }
    }

    // The cache goes first, so that this Work runs again when another lets go of what is spared.
    let works = || Cluster::named(HUB).objects(&work::kind()).in_namespace(&work.namespace);
    for works in [works(), works().live()] {
        if !kept.is_empty() {
            let needs = Needs::of(&works)?;
            kept.retain(|object| !needs.include(object));
        }
    }
    for object in kept {
        // On this version alone: another Work may be taking it over.
        match Cluster::local().write(&object).if_version(object.resource_version()).delete() {
            Err(error) if !error.is("NotFound") => outcome = outcome.and(Err(error.context(object.key()))),
            _ => inventory.remove(&object.key()),
        }
    }
    outcome
}

fn find(key: &Key) -> Result<Option<Object>> {
    let member = Cluster::local();
    let objects = || member.objects(&key.kind()).in_namespace(&key.namespace);
    // Subscribes, to hear when another Work takes it over. The answer may be old, so it is not used.
    let _ = objects().get(&key.name);
    match objects().live().get(&key.name) {
        Err(error) if error.is("UnknownKind") && is_uninstalled(&member, &key.kind())? => Ok(None),
        found => found,
    }
}

/// What some Work holds, and the namespaces and kinds that it cannot exist without.
#[derive(Default)]
struct Needs {
    objects: BTreeSet<Key>,
    kinds: BTreeSet<Kind>,
}

impl Needs {
    fn of(works: &Query<Object>) -> Result<Self> {
        let mut needs = Self::default();
        for work in works.list()?.iter().filter(|work| !work.deleting()) {
            for key in work::manifests(work)?.iter().map(work::key_of) {
                needs.kinds.insert(key.kind());
                needs.objects.extend([Key::new(&namespace_kind(), "", &key.namespace), key]);
            }
        }
        Ok(needs)
    }

    fn include(&self, object: &Object) -> bool {
        let text = |pointer| object.field::<String>(pointer).ok().flatten().unwrap_or_default();
        let defined = || Kind::new(&text("/spec/group"), "", &text("/spec/names/kind"));
        self.objects.contains(&object.key()) || (crd_kind().matches(&object.kind()) && self.kinds.contains(&defined()))
    }
}
