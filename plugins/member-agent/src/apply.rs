//! Bringing a Work's objects to what its manifests say.

use std::collections::{BTreeMap, BTreeSet};

use fleet_api::{namespace_kind, work};
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{Value, json};

use crate::config::HUB;
use crate::inventory::Inventory;
use crate::{availability, marks};

/// No stored object has this resource version, and the server checks none when an apply creates. So
/// an apply on this condition never overwrites an object that the cache has yet to see.
const ONLY_IF_ABSENT: &str = "1";

/// What became of one manifest.
pub struct Outcome {
    pub identifier: Value,
    pub state: State,
}

pub enum State {
    /// With what the object lacks to be available.
    Applied { lacks: Option<String> },
    /// Not yet, and nothing is wrong. An event will wake the Work.
    Pending(String),
    /// Something on the member or in another Work must change first. That will wake the Work.
    Blocked(Error),
    /// Worth trying again.
    Failed(Error),
}

impl Outcome {
    pub fn into_failure(self) -> Option<Error> {
        let State::Failed(error) = self.state else { return None };
        Some(error.context(work::key_in(&self.identifier)))
    }
}

enum Step {
    /// With the UID of the object, if it exists.
    Write(Option<String>),
    /// With the UID of the object, if the agent placed it.
    Leave(State, Option<String>),
}

/// Applies in order. One manifest's failure holds up none of the others.
pub fn all(work: &Key, manifests: &[Value], inventory: &mut Inventory) -> Result<Vec<Outcome>> {
    let mut survey = Survey { work, other_works: BTreeMap::new(), seen: BTreeSet::new() };
    let mut steps = Vec::new();
    for (ordinal, manifest) in manifests.iter().enumerate() {
        let identifier = identify(ordinal, manifest);
        let step = survey.step_for(manifest, inventory).unwrap_or_else(|error| Step::Leave(unread(error), None));
        match &step {
            Step::Write(uid) | Step::Leave(_, uid @ Some(_)) => inventory.add(&identifier, uid.as_deref()),
            Step::Leave(_, None) => {}
        }
        steps.push((manifest, identifier, step));
    }
    if steps.iter().any(|(_, _, step)| matches!(step, Step::Write(_))) {
        inventory.write_ahead()?;
    }

    let outcomes = steps.into_iter().map(|(manifest, identifier, step)| {
        let state = match step {
            Step::Leave(state, _) => state,
            Step::Write(uid) => match write(work, manifest, uid.as_deref()) {
                Ok((uid, object)) => {
                    inventory.add(&identifier, Some(&uid));
                    State::Applied { lacks: availability::lacks(&object) }
                }
                Err(error) => State::Failed(error),
            },
        };
        Outcome { identifier, state }
    });
    Ok(outcomes.collect())
}

fn identify(ordinal: usize, manifest: &Value) -> Value {
    let kind = work::kind_of(manifest);
    let mut identifier = work::identifier(&work::key_of(manifest), &kind.version);
    identifier["ordinal"] = json!(ordinal);
    let served = Cluster::local().kinds_in(&kind.group).unwrap_or_default();
    if let Some(served) = served.iter().find(|served| served.kind.kind == kind.kind) {
        identifier["resource"] = json!(served.plural);
    }
    identifier
}

/// A failed read is a subscription too.
fn unread(error: Error) -> State {
    if error.is("NotSynced") { State::Pending(error.message().into()) } else { State::Blocked(error) }
}

/// Works out from the cache what each manifest needs.
struct Survey<'a> {
    work: &'a Key,
    /// The manifests of the keepers met so far, by their names.
    other_works: BTreeMap<String, BTreeMap<Key, Value>>,
    seen: BTreeSet<Key>,
}

impl Survey<'_> {
    fn step_for(&mut self, manifest: &Value, inventory: &Inventory) -> Result<Step> {
        let (kind, key, work) = (work::kind_of(manifest), work::key_of(manifest), self.work);
        if [&kind.version, &kind.kind, &key.name].iter().any(|part| part.is_empty()) {
            return Err(Error::new("InvalidManifest", "A manifest needs apiVersion, kind and metadata.name"));
        }
        if !self.seen.insert(key.clone()) {
            return Err(Error::new("InvalidManifest", "An earlier manifest of this Work names the same object"));
        }
        let Some(object) = Cluster::local().objects(&kind).in_namespace(&key.namespace).get(&key.name)? else {
            return Ok(Step::Write(None));
        };
        let Some(keeper) = marks::keeper(&object, work, inventory.uid_of(&key)) else {
            let message =
                "An object of this name was on the member first, and is left alone. Delete it to get this one";
            return Err(Error::new("AlreadyExists", message));
        };
        let uid = Some(object.uid().to_owned());
        if object.deleting() {
            return Ok(Step::Leave(State::Pending("The object is still being deleted".into()), uid));
        }

        let live = object.to_value()?;
        let as_kept_by = |keeper| marks::satisfies(&live, &marks::body(manifest, &work.namespace, keeper));
        let applied = || State::Applied { lacks: availability::lacks(&live) };
        let state = match self.manifest_in_other(keeper, &key)? {
            None if as_kept_by(&work.name) => applied(),
            None => return Ok(Step::Write(uid)),
            Some(_) if as_kept_by(keeper) => applied(),
            Some(theirs) if theirs == manifest => State::Pending(format!("The Work {keeper} has yet to apply it")),
            Some(_) => State::Blocked(Error::new("ManifestConflict", format!("The Work {keeper} has it otherwise"))),
        };
        Ok(Step::Leave(state, uid))
    }

    /// What the keeper wants the object to be, if that is another Work and it still does.
    fn manifest_in_other(&mut self, keeper: &str, key: &Key) -> Result<Option<&Value>> {
        if keeper != self.work.name && !self.other_works.contains_key(keeper) {
            let works = Cluster::named(HUB).objects(&work::kind()).in_namespace(&self.work.namespace);
            let other = works.get(keeper)?.filter(|other| !other.deleting());
            let manifests = other.as_ref().map(work::manifests).transpose()?.unwrap_or_default();
            self.other_works.insert(keeper.into(), manifests.into_iter().map(|it| (work::key_of(&it), it)).collect());
        }
        Ok(self.other_works.get(keeper).and_then(|manifests| manifests.get(key)))
    }
}

/// Returns the object's UID, and the object.
fn write(work: &Key, manifest: &Value, uid: Option<&str>) -> Result<(String, Value)> {
    let (member, key) = (Cluster::local(), work::key_of(manifest));
    let write = member.write_to(&work::kind_of(manifest), &key.namespace, &key.name).force();
    let write = match uid {
        Some(uid) => write.if_uid(uid),
        None => write.if_version(ONLY_IF_ABSENT),
    };
    let written = write.apply(&marks::body(manifest, &work.namespace, &work.name));
    if written.is_err() && !key.namespace.is_empty() {
        // Its namespace may be missing or terminating. Reading it ends the back-off when that changes.
        let _ = member.objects(&namespace_kind()).get(&key.namespace);
    }
    let written = written?;
    Ok((written.uid().into(), written.to_value()?))
}
