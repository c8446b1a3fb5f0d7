//! A Work's AppliedWork: the member's record of the objects that were placed for it, and of the Jobs
//! that have run. It outlasts the Work for as long as any of those do.

use std::collections::{BTreeMap, BTreeSet};

use fleet_api::{PLACEMENT_GROUP, VERSION, digest, items, work};
use pintle_sdk::Query;
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{Value, json};

use crate::config::HUB;
use crate::job::Run;
use crate::{hub, marks};

/// Starts the annotation for one Job, whose value is its [`Run`]. The status has no field for that.
const RUN_PREFIX: &str = "run.pintle.dev/";

/// `WORK_UID/HUB`, which spares asking the hub again about the same Work.
const SOURCE: &str = "pintle.dev/work-source";

pub fn kind() -> Kind {
    Kind::new(PLACEMENT_GROUP, VERSION, "AppliedWork")
}

fn applied_works() -> Query<Object> {
    Cluster::local().objects(&kind())
}

/// The hub's namespace that an AppliedWork answers to.
fn work_namespace(applied_work: &Object) -> String {
    applied_work.field("/spec/workNamespace").ok().flatten().unwrap_or_default()
}

pub fn exists_for(namespace: &str, name: &str) -> Result<bool> {
    Ok(applied_works().get(name)?.is_some_and(|it| work_namespace(&it) == namespace))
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
    /// The Work's UID and its [`hub`], once they are known.
    source: Option<(String, String)>,
    /// Identifiers, each with its `uid` if the agent created the object.
    entries: BTreeMap<Key, Value>,
    /// What `save` is to write; `None` removes. Edits, since `entries` may come from a cache that lags.
    edits: BTreeMap<Key, Option<Value>>,
}

impl Inventory {
    pub fn of(work: &Key) -> Result<Self> {
        let (stored, mut entries) = (applied_works().get(&work.name)?, BTreeMap::new());
        if let Some(stored) = &stored {
            let namespace = work_namespace(stored);
            if namespace != work.namespace {
                let message = format!("{} is for the Work of that name in {namespace}: delete it", stored.key());
                return Err(Error::new("NameConflict", message));
            }
            entries = entries_in(&stored.field("/status")?.unwrap_or_default());
        }
        Ok(Self { work: work.clone(), stored, source: None, entries, edits: BTreeMap::new() })
    }

    pub fn identify_hub(&mut self, cx: &Context, work: &Object) -> Result<()> {
        let hub = match self.stored.as_ref().and_then(|stored| stored.annotation(SOURCE)?.split_once('/')) {
            Some((uid, hub)) if uid == work.uid() => Some(hub.into()),
            _ => hub::identify(cx, work)?,
        };
        self.source = hub.map(|hub| (work.uid().into(), hub));
        Ok(())
    }

    pub fn hub(&self) -> Option<&str> {
        self.source.as_ref().map(|(_, hub)| hub.as_str())
    }

    pub fn is_from_another_hub(&self, object: &Object) -> bool {
        marks::hub(object).is_some_and(|hub| Some(hub) != self.hub())
    }

    /// Whether an object that `keeper` keeps was placed for this Work too, or for another of its placement.
    pub fn shares(&self, object: &Object, keeper: &str) -> bool {
        work::family(keeper) == work::family(&self.work.name) || self.uid_of(&object.key()) == Some(object.uid())
    }

    pub fn uid_of(&self, key: &Key) -> Option<&str> {
        self.entries.get(key)?["uid"].as_str()
    }

    /// Whether the agent created this very object for this Work, and this hub.
    pub fn has_created(&self, object: &Object) -> bool {
        let uid = self.uid_of(&object.key());
        uid == Some(object.uid())
            && marks::keeper(object, &self.work, uid) == Some(&self.work.name)
            && !self.is_from_another_hub(object)
    }

    pub fn add(&mut self, identifier: &Value, uid: Option<&str>) {
        let mut entry = identifier.clone();
        entry["uid"] = json!(uid);
        self.edits.insert(work::key_in(identifier), Some(entry));
    }

    pub fn remove(&mut self, key: &Key) -> Result<()> {
        self.edits.insert(key.clone(), None);
        self.annotate(&run_annotation(key), None)
    }

    /// Forgets what the Work no longer holds, once that is gone or another Work keeps it.
    pub fn tidy(&mut self, manifests: &[Value]) -> Result<()> {
        let held: BTreeSet<_> = manifests.iter().map(work::key_of).collect();
        let is_left = |key: &&Key| !held.contains(key) && !self.edits.contains_key(key);
        for key in self.entries.keys().filter(is_left).cloned().collect::<Vec<_>>() {
            let objects = Cluster::local().objects(&key.kind()).in_namespace(&key.namespace).managed_fields();
            let Ok(object) = objects.get(&key.name) else { continue };
            let is_kept = |it: &Object| marks::keeper(it, &self.work, self.uid_of(&key)) == Some(&self.work.name);
            if !object.as_ref().is_some_and(is_kept) && !self.alone_knows_run(&key)? {
                self.remove(&key)?;
            }
        }
        Ok(())
    }

    /// Whether the Job has run for any Work. A no is never from the cache.
    pub fn has_run(&self, job: &Key, run: &Run) -> Result<bool> {
        let name = run_annotation(job);
        let knows = |it: &Object| it.annotation(&name).and_then(Run::from_text).is_some_and(|ran| run.repeats(&ran));
        Ok(self.stored.as_ref().is_some_and(knows) || applied_works().metadata_only().live().list()?.iter().any(knows))
    }

    /// It is written at once, since the Job is already running.
    pub fn record_run(&mut self, job: &Key, run: &Run) -> Result<()> {
        self.annotate(&run_annotation(job), Some(&run.to_text()))
    }

    fn alone_knows_run(&self, job: &Key) -> Result<bool> {
        let name = run_annotation(job);
        let knows = |it: &Object| it.annotation(&name).is_some();
        let is_other = |it: &&Object| it.name() != self.work.name;
        Ok(self.stored.as_ref().is_some_and(knows) && !applied_works().list()?.iter().filter(is_other).any(knows))
    }

    fn annotate(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        if self.stored.as_ref().and_then(|stored| stored.annotation(name)) != value {
            let patch = json!({"metadata": {"annotations": {name: value}}});
            self.stored = Some(Cluster::local().patch(&self.get_or_create()?, &patch)?);
        }
        Ok(())
    }

    /// The AppliedWork of a Work that is gone goes with its last entry.
    pub fn save(&mut self, work_exists: bool) -> Result<()> {
        if let Some((uid, hub)) = &self.source {
            self.annotate(SOURCE, Some(&format!("{uid}/{hub}")))?;
        }
        let member = Cluster::local();
        let stored = match &self.stored {
            None if !work_exists => return Ok(()),
            Some(stored) if !work_exists && self.is_empty() => {
                let write = member.write(stored).if_version(stored.resource_version());
                return match write.reason("its Work and its objects are gone").delete() {
                    Err(error) if error.is("NotFound") => Ok(()),
                    deleted => deleted,
                };
            }
            _ => self.get_or_create()?,
        };
        member.update_status(&stored, |status| {
            status["appliedResources"] = self.edited(entries_in(status)).into_values().collect();
        })?;
        Ok(())
    }

    fn get_or_create(&mut self) -> Result<Object> {
        if let Some(stored) = &self.stored {
            return Ok(stored.clone());
        }
        let spec = json!({ "workName": self.work.name, "workNamespace": self.work.namespace });
        let created = Cluster::local().create(&Dynamic::new(&kind(), "", &self.work.name).with("spec", spec))?;
        Ok(self.stored.insert(created).clone())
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

fn run_annotation(job: &Key) -> String {
    format!("{RUN_PREFIX}{}", digest(&job.to_string().into()))
}

fn entries_in(status: &Value) -> BTreeMap<Key, Value> {
    items(&status["appliedResources"]).iter().map(|entry| (work::key_in(entry), entry.clone())).collect()
}
