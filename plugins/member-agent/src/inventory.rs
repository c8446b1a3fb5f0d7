//! A Work's AppliedWork: the list of what may have to be deleted one day.
//!
//! An object is listed before the Work becomes its keeper, and stays listed until it is deleted or
//! another Work keeps it. So wherever the host is killed, nothing is left behind.

use std::collections::BTreeMap;

use fleet_api::{PLACEMENT_GROUP, VERSION, items, work};
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{Value, json};

use crate::config::HUB;

pub fn kind() -> Kind {
    Kind::new(PLACEMENT_GROUP, VERSION, "AppliedWork")
}

/// The hub's namespace that an AppliedWork answers to.
pub fn work_namespace(applied_work: &Object) -> String {
    applied_work.field("/spec/workNamespace").ok().flatten().unwrap_or_default()
}

/// Wakes an AppliedWork's Work, even one that was deleted while the host was down.
pub fn to_work(event: &Event, namespace: &str) -> Result<Vec<Key>> {
    let applied = event.object();
    let key = || Key::new(&work::kind(), namespace, applied.name()).in_cluster(HUB);
    Ok(Vec::from_iter((work_namespace(applied) == namespace).then(key)))
}

pub struct Inventory {
    work: Key,
    stored: Option<Object>,
    /// Identifiers, each with its `uid` once that is known.
    entries: BTreeMap<Key, Value>,
    /// What `save` is to write; `None` removes. Edits, since `entries` may come from a cache that lags.
    edits: BTreeMap<Key, Option<Value>>,
}

impl Inventory {
    pub fn of(work: &Key) -> Result<Self> {
        let mut inventory = Self { work: work.clone(), stored: None, entries: BTreeMap::new(), edits: BTreeMap::new() };
        inventory.load(Cluster::local().objects(&kind()).get(&work.name)?)?;
        Ok(inventory)
    }

    fn load(&mut self, stored: Option<Object>) -> Result<()> {
        if let Some(stored) = &stored {
            let namespace = work_namespace(stored);
            if namespace != self.work.namespace {
                let message = format!("{} belongs to the Work of that name in {namespace}", stored.key());
                return Err(Error::new("NameConflict", message));
            }
            self.entries = entries_in(&stored.field("/status")?.unwrap_or_default());
        }
        self.stored = stored;
        Ok(())
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.entries.keys()
    }

    pub fn uid_of(&self, key: &Key) -> Option<&str> {
        self.entries.get(key)?["uid"].as_str()
    }

    /// Without a UID, an earlier one stays.
    pub fn add(&mut self, identifier: &Value, uid: Option<&str>) {
        let key = work::key_in(identifier);
        let mut entry = identifier.clone();
        entry["uid"] = json!(uid.or(self.uid_of(&key)));
        self.edits.insert(key, Some(entry));
    }

    pub fn remove(&mut self, key: &Key) {
        self.edits.insert(key.clone(), None);
    }

    /// Makes sure that the server has what was added, whatever the cache says.
    pub fn write_ahead(&mut self) -> Result<()> {
        self.load(Cluster::local().objects(&kind()).live().get(&self.work.name)?)?;
        self.save(true)
    }

    /// The AppliedWork of a Work that is gone goes with its last entry.
    pub fn save(&mut self, work_exists: bool) -> Result<()> {
        let member = Cluster::local();
        let stored = match &self.stored {
            None if !work_exists => return Ok(()),
            Some(stored) if !work_exists && self.is_empty() => {
                return match member.write(stored).if_version(stored.resource_version()).delete() {
                    Err(error) if error.is("NotFound") => Ok(()),
                    deleted => deleted,
                };
            }
            Some(stored) => stored.clone(),
            None => {
                let spec = json!({ "workName": self.work.name, "workNamespace": self.work.namespace });
                let created = member.create(&Dynamic::new(&kind(), "", &self.work.name).with("spec", spec))?;
                self.stored.insert(created).clone()
            }
        };
        member.update_status(&stored, |status| {
            status["appliedResources"] = self.edited(entries_in(status)).into_values().collect();
        })?;
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.edited(self.entries.clone()).is_empty()
    }

    fn edited(&self, mut entries: BTreeMap<Key, Value>) -> BTreeMap<Key, Value> {
        entries.retain(|key, _| !self.edits.contains_key(key));
        entries.extend(self.edits.iter().filter_map(|(key, entry)| Some((key.clone(), entry.clone()?))));
        entries
    }
}

fn entries_in(status: &Value) -> BTreeMap<Key, Value> {
    items(&status["appliedResources"]).iter().map(|entry| (work::key_in(entry), entry.clone())).collect()
}
