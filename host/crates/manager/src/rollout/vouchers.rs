//! Keeps whoever may write a Controller's status from choosing the code that runs.
//!
//! Hosts take a tag's digest, the last good version and a canary's verdict from the status. So before the leader writes
//! those, it notes their digest, the *seal*, where only its installation writes: on the Lease, or with no election in the
//! cache. A status whose seal is not there is not believed.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use pintle_core::marks;
use pintle_kube::lease::Notes;
use pintle_runtime::rollout::{CanaryRecord, ResolvedVersion};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::source::{ControllerObject, LastGoodStore};

/// Of one object: the stored status, and those that may be about to replace it.
const MAX_SEALS: usize = 3;
/// About 1,400 objects. Both kinds together leave room for the Lease's other notes.
const MAX_BYTES: usize = 48 << 10;
/// A status that goes out sooner than its seal is only not believed meanwhile.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

/// The seals of one kind's objects.
pub struct Vouchers {
    notes: Notes,
    store: LastGoodStore,
    note_name: String,
    /// What the store calls the note, since hosts of any installation may share a cache.
    stored_name: String,
}

impl Vouchers {
    pub async fn open(notes: Notes, store: LastGoodStore, installation: &str, kind: &str) -> Self {
        let note_name = format!("vouched.pintle.dev/{}s", kind.to_lowercase());
        let stored_name = format!("{installation} {note_name}");
        if !notes.are_on_a_lease() {
            notes.set(&note_name, store.note(&stored_name).await);
        }
        Self { notes, store, note_name, stored_name }
    }

    /// None until the Lease has been read.
    pub fn current(&self) -> Option<Seals> {
        let parse = |text: String| {
            let pairs = text.split(',').filter_map(|pair| pair.split_once(':'));
            pairs.map(|(object, seals)| (object.into(), seals.split('+').map(String::from).collect())).collect()
        };
        self.notes.are_known().then(|| Seals(self.notes.get(&self.note_name).map(parse)))
    }

    /// For the leader. Returns once other hosts can read them.
    pub async fn publish(&self, text: String) {
        self.notes.set(&self.note_name, Some(text.clone()));
        match self.notes.are_on_a_lease() {
            true => drop(tokio::time::timeout(FLUSH_TIMEOUT, self.notes.flushed(&self.note_name)).await),
            false => self.store.set_note(&self.stored_name, text).await,
        }
    }
}

/// By a digest of the object's UID, the newest first. None if the installation has never vouched for anything.
#[derive(Clone, Default, PartialEq)]
pub struct Seals(Option<BTreeMap<String, Vec<String>>>);

impl Seals {
    /// The object's status, without what cannot be believed.
    ///
    /// An installation that starts out, or comes from the first release, has nothing to go by. It believes a status as
    /// far as that leads to no code from another place than the spec names.
    pub fn screen<'a>(&self, object: &'a ControllerObject) -> Cow<'a, Value> {
        let is_believed = |status: &Value| match &self.0 {
            Some(all) => {
                seal_of(object, status).is_none_or(|seal| all.get(&key_of(object)).is_some_and(|it| it.contains(&seal)))
            }
            None => ResolvedVersion::deserialize(&status["lastGood"]).ok().is_none_or(|version| {
                object.revision.restriction.as_ref().is_some_and(|spec| version.stays_within(spec))
            }),
        };
        let mut status = Cow::Borrowed(&object.status);
        for fields in [&["lastGood"][..], &["wanted", "canary"]] {
            if !is_believed(&status)
                && let Some(status) = status.to_mut().as_object_mut()
            {
                status.retain(|field, _| !fields.contains(&field.as_str()));
            }
        }
        status
    }

    /// Adds the seal of a status. With `alone`, the object's others go.
    pub fn vouch(&mut self, object: &ControllerObject, status: &Value, alone: bool) {
        let seals = self.0.get_or_insert_default().entry(key_of(object)).or_default();
        if alone {
            seals.clear();
        }
        if let Some(seal) = seal_of(object, status).filter(|seal| !seals.contains(seal)) {
            seals.insert(0, seal);
            seals.truncate(MAX_SEALS);
        }
    }

    pub fn keep_only<'a>(&mut self, objects: impl Iterator<Item = &'a ControllerObject>) {
        let keys: HashSet<_> = objects.map(key_of).collect();
        self.0.iter_mut().for_each(|all| all.retain(|key, seals| keys.contains(key) && !seals.is_empty()));
    }

    /// As `KEY:SEAL+SEAL,KEY:SEAL`.
    pub fn text(&self) -> Option<String> {
        let mut text = String::new();
        for (key, seals) in self.0.as_ref()? {
            if text.len() < MAX_BYTES {
                text += &format!("{key}:{},", seals.join("+"));
            }
        }
        Some(text)
    }
}

fn key_of(object: &ControllerObject) -> String {
    marks::digest(object.object.uid())[..8].into()
}

/// None if the status has nothing that bears on what runs.
pub fn seal_of(object: &ControllerObject, status: &Value) -> Option<String> {
    let verdict = CanaryRecord::deserialize(&status["canary"]).ok().filter(CanaryRecord::is_verdict);
    let verdict = verdict.map(|verdict| (verdict.id, verdict.status.phase));
    if status["wanted"].is_null() && status["lastGood"].is_null() && verdict.is_none() {
        return None;
    }
    let mut facts = json!([object.object.uid(), status["wanted"], status["lastGood"], verdict]);
    facts.sort_all_objects();
    Some(marks::digest(&facts.to_string())[..24].into())
}
