//! A placement's status, gathered from what the agents report in its Works.

use std::collections::{BTreeMap, BTreeSet};

use fleet_api::work::{self, APPLIED, AVAILABLE, DIFF_REPORTED, PRUNED};
use fleet_api::{all_true, items, some_of};
use pintle_sdk::k8s_openapi::jiff::Timestamp;
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{Value, json};
use serde::de::IgnoredAny;

use crate::spec::Spec;
use crate::works::Works;

/// The reason why a member whose agent takes no orders gets no Work.
pub const TOO_OLD: &str = "AgentTooOld";

/// Starts the type of each condition that speaks of all members.
const PREFIX: &str = "ClusterResourcePlacement";
const SCHEDULED: &str = "Scheduled";
const ROLLOUT_STARTED: &str = "RolloutStarted";
const SYNCHRONIZED: &str = "WorkSynchronized";
const NOT_STARTED: &str = "RolloutNotStartedYet";
/// The message of `WorkSynchronized`, up to the number.
const COUNT: &str = "Objects in the Works: ";

// The status must fit in etcd, however much is selected and however much fails.
const MAX_SELECTED: usize = 5000;
const MAX_ENTRIES_PER_MEMBER: usize = 100;
const MAX_ENTRIES: usize = 500;

/// A condition that the agents report, with its reasons for true, false and unknown.
type Stage = (&'static str, [&'static str; 3]);

const APPLYING: [Stage; 2] = [
    (APPLIED, ["ApplySucceeded", "ApplyFailed", "ApplyPending"]),
    (AVAILABLE, ["ResourceAvailable", "ResourceNotAvailableYet", "ResourceAvailableUnknown"]),
];
const REPORTING: [Stage; 1] =
    [(DIFF_REPORTED, ["DiffReportingCompleted", "DiffReportingFailed", "DiffReportingPending"])];

pub struct Status {
    /// With their versions.
    pub selected: BTreeMap<Key, String>,
    /// Set if the stored list of selected objects stays as it is.
    standing_count: Option<usize>,
    /// What could not be read on the hub, and why.
    unread: BTreeMap<String, String>,
    shortfall: Option<String>,
    stages: &'static [Stage],
    is_external: bool,
    /// With those that the placement is leaving.
    members: BTreeMap<String, Progress>,
    picked: BTreeSet<String>,
}

/// How far one member has come.
pub struct Progress {
    is_held: bool,
    unwritten: Option<Error>,
    /// By condition type.
    states: BTreeMap<&'static str, Option<bool>>,
    /// Why objects that are to be deleted are still there.
    unpruned: Option<String>,
    failures: Vec<Value>,
    diffs: Vec<Value>,
}

/// What the status says of a placement whose last reconcile read everything, and wrote all that was due.
pub struct Standing {
    /// For each picked member.
    pub is_held: BTreeMap<String, bool>,
    /// How many objects it selects, if a member is up to date and so has the number in its condition.
    count: Option<usize>,
}

impl Standing {
    pub fn of(placement: &Object) -> Option<Self> {
        let status = json!({ "conditions": placement.field::<Value>("/status/conditions").ok()? });
        Condition::find(&status, &format!("{PREFIX}{SYNCHRONIZED}"))
            .filter(|it| it.observed_generation == Some(placement.generation()))
            .filter(|it| [SYNCHRONIZED, NOT_STARTED].contains(&it.reason.as_str()))?;
        let entries: Vec<Value> = placement.field("/status/placementStatuses").ok()??;
        let is_held = |entry: &Value| {
            Some((entry["clusterName"].as_str()?.into(), !Condition::find(entry, ROLLOUT_STARTED)?.is_true()))
        };
        let count = |entry: &Value| Condition::find(entry, SYNCHRONIZED)?.message.strip_prefix(COUNT)?.parse().ok();
        let count = entries.iter().find_map(count);
        Some(Self { is_held: entries.iter().map(is_held).collect::<Option<_>>()?, count })
    }

    /// `None` if the status lists only some.
    pub fn count_selected(&self, placement: &Object) -> Option<usize> {
        if self.count.is_some() {
            return self.count;
        }
        let listed: Vec<IgnoredAny> = placement.field("/status/selectedResources").ok()??;
        (listed.len() < MAX_SELECTED).then_some(listed.len())
    }
}

pub fn refusal(error: &Error) -> Condition {
    Condition::new(&format!("{PREFIX}{SCHEDULED}"), false, error.reason(), error.message())
}

pub fn has_observed(placement: &Object) -> bool {
    let scheduled = placement.condition(&format!("{PREFIX}{SCHEDULED}"));
    scheduled.is_some_and(|it| it.observed_generation == Some(placement.generation()))
}

impl Progress {
    pub fn of(works: &Works, is_held: bool, unwritten: Option<Error>) -> Self {
        // Works that are out of date say nothing of the present selection.
        let so_far = (unwritten.is_none() && !is_held).then_some(true);
        let states = [APPLIED, AVAILABLE, DIFF_REPORTED].map(|type_| {
            let each = works.iter().map(|work| works.current(work, type_).and_then(|it| it.status));
            (type_, all_true(each.chain([so_far])))
        });
        let unpruned = works.iter().find_map(|work| works.current(work, PRUNED)).map(|it| it.message);
        let (mut failures, mut diffs) = (Vec::new(), Vec::new());
        for work in works.iter().filter(|it| works.current(it, APPLIED).or(works.current(it, DIFF_REPORTED)).is_some())
        {
            let entries = work.field("/status/manifestConditions").ok().flatten().unwrap_or_default();
            failures.extend(items(&entries).iter().filter_map(failure));
            diffs.extend(items(&entries).iter().filter_map(diff));
        }
        // What could not be applied is the cause of more than what is not yet available.
        failures.sort_by_key(|failure| failure["condition"]["type"] != APPLIED);
        [&mut failures, &mut diffs].into_iter().for_each(|entries| entries.truncate(MAX_ENTRIES_PER_MEMBER));
        Self { is_held, unwritten, states: states.into(), unpruned, failures, diffs }
    }
}

/// A manifest's first false condition, as an entry of `failedPlacements`.
fn failure(manifest: &Value) -> Option<Value> {
    let condition = items(&manifest["conditions"]).iter().find(|condition| condition["status"] == "False")?;
    let mut failure = identifier(manifest)?;
    failure["condition"] = condition.clone();
    Some(failure)
}

/// An entry of `diffedPlacements`.
fn diff(manifest: &Value) -> Option<Value> {
    let details = manifest["diffDetails"].as_object()?;
    let mut diff = identifier(manifest)?;
    for field in ["observationTime", "firstDiffedObservedTime", "observedDiffs"] {
        diff[field] = details.get(field)?.clone();
    }
    Some(diff)
}

fn identifier(manifest: &Value) -> Option<Value> {
    let identifier = &manifest["identifier"];
    Some(work::identifier(&work::key_in(identifier), identifier["version"].as_str()?))
}

impl Status {
    pub fn new(
        spec: &Spec,
        selected: BTreeMap<Key, String>,
        unread: BTreeMap<String, String>,
        shortfall: Option<String>,
    ) -> Self {
        let stages = if spec.apply.report_only { &REPORTING[..] } else { &APPLYING };
        let is_external = spec.rolling_update.is_none();
        let (standing_count, members, picked) = Default::default();
        Self { selected, standing_count, unread, shortfall, stages, is_external, members, picked }
    }

    /// For a placement that selects the same objects as its status lists, and can read them all.
    pub fn of_progress(spec: &Spec, selected: usize, shortfall: Option<String>) -> Self {
        Self { standing_count: Some(selected), ..Self::new(spec, BTreeMap::new(), BTreeMap::new(), shortfall) }
    }

    /// Reads the whole status, with its long list of selected objects, only if there is something to write.
    pub fn update_progress(&self, hub: &Cluster, placement: &Object) -> Result<()> {
        let (generation, now, mut stored) = (placement.generation(), runtime::now(), json!({}));
        for field in ["conditions", "placementStatuses"] {
            stored[field] = placement.field(&format!("/status/{field}"))?.unwrap_or_default();
        }
        let mut wanted = stored.clone();
        self.write(&mut wanted, generation, now);
        if wanted != stored {
            hub.update_status(placement, |stored| self.write(stored, generation, now))?;
        }
        Ok(())
    }

    pub fn add(&mut self, member: String, is_picked: bool, progress: Progress) {
        self.picked.extend(is_picked.then(|| member.clone()));
        self.members.insert(member, progress);
    }

    pub fn write(&self, status: &mut Value, generation: i64, now: Timestamp) {
        let set = |status: &mut Value, prefix: &str, conditions: Vec<Condition>| {
            for type_ in [APPLIED, AVAILABLE, DIFF_REPORTED, PRUNED] {
                if conditions.iter().all(|condition| condition.type_ != type_) {
                    Condition::remove_from(status, &format!("{prefix}{type_}"));
                }
            }
            for mut condition in conditions {
                condition.type_.insert_str(0, prefix);
                condition.observing(generation).set_in(status, now);
            }
        };
        let mut room = MAX_ENTRIES;
        let entries = self.picked.iter().map(|name| {
            let progress = &self.members[name];
            let old = items(&status["placementStatuses"]).iter().find(|entry| entry["clusterName"] == **name);
            let mut entry = json!({ "clusterName": name, "conditions": old.map(|old| &old["conditions"]) });
            let scheduled = Condition::new(SCHEDULED, true, SCHEDULED, "The policy picked this cluster");
            set(&mut entry, "", self.conditions(scheduled, &[(name, progress)]));
            for (field, listed) in [("failedPlacements", &progress.failures), ("diffedPlacements", &progress.diffs)] {
                let listed = &listed[..listed.len().min(room)];
                if !listed.is_empty() {
                    entry[field] = listed.into();
                    room -= listed.len();
                }
            }
            entry
        });
        status["placementStatuses"] = entries.collect();

        if self.standing_count.is_none() {
            let mut selected: Vec<_> = self.selected.iter().collect();
            selected.sort_by_cached_key(|&(key, _)| work::apply_order(key));
            let listed = selected.iter().take(MAX_SELECTED);
            status["selectedResources"] = listed.map(|(key, version)| work::identifier(key, version)).collect();
        }

        let scheduled = match &self.shortfall {
            Some(shortfall) => Condition::new(SCHEDULED, false, "SchedulingPolicyUnfulfilled", shortfall),
            None => {
                let message = format!("Clusters picked: {}", self.picked.len());
                Condition::new(SCHEDULED, true, "SchedulingPolicyFulfilled", message)
            }
        };
        set(status, PREFIX, self.conditions(scheduled, &Vec::from_iter(&self.members)));
    }

    /// The conditions of one member, or of all.
    fn conditions(&self, scheduled: Condition, members: &[(&String, &Progress)]) -> Vec<Condition> {
        let picked: Vec<_> = members.iter().filter(|(name, _)| self.picked.contains(*name)).collect();
        let stages = self.stages.iter().map(|&(type_, [done, failed, pending])| {
            if picked.is_empty() && !scheduled.is_true() {
                return Condition::new(type_, None, pending, "No cluster is picked yet");
            }
            let state = all_true(picked.iter().map(|(_, progress)| progress.states[type_]));
            let names = some_of(picked.iter().filter(|(_, it)| it.states[type_] == state).map(|(name, _)| name));
            let adjective = if type_ == DIFF_REPORTED { "compared".into() } else { type_.to_lowercase() };
            match state {
                Some(true) => Condition::new(type_, state, done, format!("Every object is {adjective}")),
                Some(false) => {
                    Condition::new(type_, state, failed, format!("Some objects are not {adjective} on {names}"))
                }
                None => Condition::new(type_, state, pending, format!("Waiting for {names}")),
            }
        });
        let mut conditions = vec![scheduled.clone(), self.rollout_started(members), self.synchronized(members)];
        conditions.extend(stages);
        let unpruned: Vec<_> =
            members.iter().filter_map(|(name, it)| Some(format!("On {name}: {}", it.unpruned.as_ref()?))).collect();
        conditions
            .extend((!unpruned.is_empty()).then(|| Condition::new(PRUNED, false, "NotPruned", some_of(unpruned))));
        conditions
    }

    fn rollout_started(&self, members: &[(&String, &Progress)]) -> Condition {
        let held = some_of(members.iter().filter(|(_, progress)| progress.is_held).map(|(name, _)| name));
        if held.is_empty() {
            Condition::new(ROLLOUT_STARTED, true, ROLLOUT_STARTED, "No change is held back")
        } else if self.is_external {
            let message = format!("spec.strategy.type is External, which holds back the change of {held}");
            Condition::new(ROLLOUT_STARTED, false, "RolloutControlledByExternalController", message)
        } else {
            let message = format!("The change of {held} would exceed maxUnavailable or maxSurge, and waits");
            Condition::new(ROLLOUT_STARTED, false, NOT_STARTED, message)
        }
    }

    fn synchronized(&self, members: &[(&String, &Progress)]) -> Condition {
        if let Some(error) = members.iter().find_map(|(_, progress)| progress.unwritten.as_ref()) {
            let reason = if error.is(TOO_OLD) { TOO_OLD } else { "WorkNotSynchronizedYet" };
            return Condition::new(SYNCHRONIZED, false, reason, error.message());
        }
        if !self.unread.is_empty() {
            let unread = some_of(self.unread.iter().map(|(what, reason)| format!("{what} ({reason})")));
            let message =
                format!("The hub cannot read {unread}. Members keep what they have of that, and get the rest");
            return Condition::new(SYNCHRONIZED, false, "ResourcesUnreadable", message);
        }
        if members.iter().any(|(_, progress)| progress.is_held) {
            return Condition::new(SYNCHRONIZED, None, NOT_STARTED, "The rollout holds a change back");
        }
        let message = format!("{COUNT}{}", self.standing_count.unwrap_or(self.selected.len()));
        Condition::new(SYNCHRONIZED, true, SYNCHRONIZED, message)
    }
}
