//! Bringing a Work's objects to what its manifests say, or only comparing them.

use std::collections::{BTreeMap, BTreeSet};

use fleet_api::apply_strategy::{ApplyStrategy, TakeOver, is_report_only};
use fleet_api::{namespace_kind, orders, work};
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::Value;
use pintle_sdk::{Propagation, Write};

use crate::availability::Availability;
use crate::inventory::{self, Inventory};
use crate::job::Run;
use crate::outcome::{Outcome, State};
use crate::{marks, replacement, yielding};

pub struct Applier<'a> {
    cx: &'a Context,
    strategy: ApplyStrategy,
    inventory: &'a mut Inventory,
    /// The keepers met so far, by their names.
    other_works: BTreeMap<String, OtherWork>,
    seen: BTreeSet<Key>,
    /// Set for an object that is this Work's to record: its UID, if the agent created it.
    placed: Option<Option<String>>,
}

/// It is empty if the Work is gone.
#[derive(Default)]
struct OtherWork {
    /// What it applies.
    manifests: BTreeMap<Key, Value>,
    /// What it lists or orders.
    named: BTreeSet<Key>,
}

impl OtherWork {
    fn of(work: &Object) -> Result<Self> {
        let mut manifests: BTreeMap<_, _> =
            work::manifests(work)?.into_iter().map(|it| (work::key_of(&it), it)).collect();
        let named = manifests.keys().cloned().chain(orders::of(work)).collect();
        if is_report_only(work) {
            manifests.clear();
        }
        Ok(Self { manifests, named })
    }
}

impl<'a> Applier<'a> {
    pub fn new(cx: &'a Context, strategy: ApplyStrategy, inventory: &'a mut Inventory) -> Self {
        Self { cx, strategy, inventory, other_works: BTreeMap::new(), seen: BTreeSet::new(), placed: None }
    }

    /// Applies in order. One manifest's failure holds up none of the others.
    pub fn apply(mut self, manifests: &[Value]) -> Vec<Outcome> {
        let outcomes = manifests.iter().enumerate().map(|(ordinal, manifest)| {
            let state = self.apply_one(manifest).unwrap_or_else(|error| match error.reason() {
                // The cache is behind the server.
                "NotSynced" | "Conflict" => State::Pending(error.message().into()),
                // A failed read is a subscription too.
                "UnknownKind" | "NotGranted" => State::Blocked(error),
                _ => State::Failed(error),
            });
            let outcome = Outcome::new(ordinal, &work::key_of(manifest), &work::kind_of(manifest).version, state);
            if let Some(uid) = self.placed.take() {
                self.inventory.add(&outcome.identifier, uid.as_deref());
            }
            outcome
        });
        outcomes.collect()
    }

    fn apply_one(&mut self, manifest: &Value) -> Result<State> {
        let (kind, key, work) = (work::kind_of(manifest), work::key_of(manifest), self.cx.key());
        if [&kind.version, &kind.kind, &key.name].iter().any(|part| part.is_empty()) {
            return Ok(blocked("InvalidManifest", "A manifest needs apiVersion, kind and metadata.name"));
        }
        if !self.seen.insert(key.clone()) {
            return Ok(blocked("InvalidManifest", "An earlier manifest of this Work names the same object"));
        }
        let objects = Cluster::local().objects(&kind).in_namespace(&key.namespace).managed_fields();
        let object = match objects.get(&key.name) {
            Err(error) if error.is("UnknownKind") && self.strategy.report_only => None,
            found => found?,
        };
        let Some(object) = object else {
            return if self.strategy.report_only {
                Ok(State::Compared(vec!["/".into()]))
            } else {
                self.create(manifest)
            };
        };
        if self.strategy.report_only {
            return differences(manifest, &object).map(State::Compared);
        }

        let keeper = match marks::keeper(&object, work, self.inventory.uid_of(&key)) {
            Some(keeper) if self.was_abandoned(&object, keeper)? => None,
            keeper => keeper,
        };
        if keeper.is_none()
            && let Some(refusal) = self.refuse_takeover(manifest, &object)?
        {
            return Ok(refusal);
        }
        let taken_over = keeper.is_none() || marks::is_taken_over(&object);
        self.placed = Some((!taken_over).then(|| object.uid().into()));
        if object.deleting() {
            return Ok(State::Pending("The object is still being deleted".into()));
        }
        let keeper = keeper.unwrap_or(&work.name);
        match self.other_work(keeper)?.manifests.get(&key) {
            None => self.update(manifest, &object, taken_over),
            Some(_) if differences(manifest, &object)?.is_empty() => applied(&object),
            Some(theirs) if theirs == manifest => Ok(State::Pending(format!("The Work {keeper} has yet to apply it"))),
            Some(_) => Ok(blocked("ManifestConflict", format!("The Work {keeper} has it otherwise"))),
        }
    }

    fn create(&mut self, manifest: &Value) -> Result<State> {
        let key = work::key_of(manifest);
        if let Some(run) = Run::of(manifest)
            && self.inventory.has_run(&key, &run)?
        {
            self.placed = Some(None);
            self.inventory.record_run(&key, &run)?;
            return Ok(State::Applied(Availability::NotTrackable));
        }
        let mut body = yielding::body(manifest, None)?;
        marks::mark(&mut body, self.cx.key(), self.inventory.hub(), false);
        let created = write_to(manifest).ensure(&body);
        if created.is_err() && !key.namespace.is_empty() {
            // Its namespace may be missing or terminating. Reading it ends the back-off when that changes.
            let _ = Cluster::local().objects(&namespace_kind()).managed_fields().get(&key.namespace);
        }
        self.written(manifest, created?.object, false)
    }

    fn update(&mut self, manifest: &Value, object: &Object, taken_over: bool) -> Result<State> {
        // The body keeps what the member's controllers had set in this version, and would undo a later change.
        let mut write = write_to(manifest).if_uid(object.uid()).if_version(object.resource_version());
        let obstacle = if taken_over { Some("it was taken over") } else { replacement::obstacle(manifest, object)? };
        match (Run::of(manifest), Run::recorded_on(object)) {
            (Some(run), Some(earlier)) if !run.repeats(&earlier) => return self.make_way(object, obstacle),
            (None, _) if obstacle.is_none() => write = write.replace_immutable(),
            _ => {}
        }
        let mut body = yielding::body(manifest, Some(object))?;
        marks::mark(&mut body, self.cx.key(), self.inventory.hub().or(marks::hub(object)), taken_over);
        let ensured = write.ensure(&body).map_err(|error| match obstacle {
            Some(obstacle) if error.is("Invalid") => error.context(format!("Not replaced, since {obstacle}")),
            _ => error,
        });
        self.written(manifest, ensured?.object, taken_over)
    }

    /// Deletes a Job that was replaced on the hub. Its going wakes the Work, to create the new one.
    fn make_way(&self, job: &Object, obstacle: Option<&str>) -> Result<State> {
        if let Some(obstacle) = obstacle {
            return Ok(blocked(
                "Invalid",
                format!("Not replaced, since {obstacle}: the hub has a new Job of this name"),
            ));
        }
        if self.cx.confirm()? {
            let write = Cluster::local().write(job).propagation(Propagation::Background);
            write.reason("the Job was replaced on the hub").delete()?;
        }
        Ok(State::Pending("The earlier Job of this name is being deleted".into()))
    }

    fn written(&mut self, manifest: &Value, object: Option<Object>, taken_over: bool) -> Result<State> {
        let object = object.ok_or_else(|| Error::new("Conflict", "The object has just been deleted"))?;
        self.placed = Some((!taken_over).then(|| object.uid().into()));
        if let Some(run) = Run::of(manifest).filter(|_| Run::may_vanish_when_done(&object)) {
            self.inventory.record_run(&object.key(), &run)?;
        }
        applied(&object)
    }

    /// Why an object that this agent did not place is left alone, if it is.
    fn refuse_takeover(&self, manifest: &Value, object: &Object) -> Result<Option<State>> {
        let left_alone = |why: &str| {
            Ok(Some(blocked("AlreadyExists", format!("An object of this name was on the member first. {why}"))))
        };
        if let Some((namespace, name)) = marks::marked_keeper(object)
            && namespace != self.cx.key().namespace
            && inventory::exists_for(namespace, name)?
        {
            return left_alone(&format!("It was placed for {namespace}: delete the AppliedWork {name} to release it"));
        }
        if self.strategy.take_over == TakeOver::Never {
            return left_alone("Delete it, or set whenToTakeOver");
        }
        if !object.owners().is_empty() && !self.strategy.allow_co_ownership {
            return left_alone("It has an owner: delete it, or set allowCoOwnership");
        }
        if self.strategy.take_over == TakeOver::Always {
            return Ok(None);
        }
        let differences = differences(manifest, object)?;
        Ok((!differences.is_empty()).then_some(State::Differs(differences)))
    }

    /// Whether another placement has left the object to the member, whose own it then is.
    fn was_abandoned(&mut self, object: &Object, keeper: &str) -> Result<bool> {
        if self.inventory.shares(object, keeper) || self.other_work(keeper)?.named.contains(&object.key()) {
            return Ok(false);
        }
        // The keeper may have passed it on before it went.
        let objects = Cluster::local().objects(&object.kind()).in_namespace(object.namespace()).metadata_only();
        match objects.live().get(object.name())? {
            Some(live) if marks::marked_keeper(&live) == marks::marked_keeper(object) => Ok(true),
            _ => Err(Error::new("Conflict", "The object has just changed hands")),
        }
    }

    /// For the Work at hand it is empty.
    fn other_work(&mut self, name: &str) -> Result<&OtherWork> {
        let work = self.cx.key();
        if !self.other_works.contains_key(name) {
            let works = self.cx.objects(&work::kind()).in_namespace(&work.namespace);
            let other = if name == work.name { None } else { works.get(name)?.filter(|other| !other.deleting()) };
            self.other_works.insert(name.into(), other.as_ref().map(OtherWork::of).transpose()?.unwrap_or_default());
        }
        Ok(&self.other_works[name])
    }
}

fn write_to(manifest: &Value) -> Write {
    let key = work::key_of(manifest);
    Cluster::local().write_to(&work::kind_of(manifest), &key.namespace, &key.name)
}

/// The paths at which an object is not as its manifest says, apart from what is the member's to set.
fn differences(manifest: &Value, object: &Object) -> Result<Vec<String>> {
    let mut body = yielding::body(manifest, Some(object))?;
    marks::drop_all(&mut body);
    let mut paths = write_to(manifest).compare_only().ensure(&body)?.differences;
    paths.retain(|path| !path.starts_with("/metadata/annotations/pintle.dev~1"));
    Ok(paths)
}

fn applied(object: &Object) -> Result<State> {
    Ok(State::Applied(Availability::of(&object.to_value()?)))
}

fn blocked(reason: &str, message: impl Into<String>) -> State {
    State::Blocked(Error::new(reason, message))
}
