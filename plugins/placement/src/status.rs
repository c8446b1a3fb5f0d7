//! A placement's status, gathered from what the agents report in its Works.

use std::collections::BTreeMap;

use fleet_api::work::{self, APPLIED, AVAILABLE};
use fleet_api::{all_true, items, some_of};
use pintle_sdk::k8s_openapi::jiff::Timestamp;
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{Value, json};

use crate::works::Works;

/// Starts the type of each condition that speaks of all members.
const PREFIX: &str = "ClusterResourcePlacement";
const SCHEDULED: &str = "Scheduled";
const SYNCHRONIZED: &str = "WorkSynchronized";

// The status must fit in etcd, however much is selected and however much fails.
const MAX_SELECTED: usize = 5000;
const MAX_FAILURES_PER_MEMBER: usize = 100;
const MAX_FAILURES: usize = 500;

pub struct Status {
    /// With their versions.
    pub selected: BTreeMap<Key, String>,
    /// What could not be read on the hub, and why.
    pub unread: BTreeMap<String, String>,
    pub shortfall: Option<String>,
    pub members: BTreeMap<String, Progress>,
}

/// How far one member has come.
pub struct Progress {
    unwritten: Option<Error>,
    applied: Option<bool>,
    available: Option<bool>,
    failures: Vec<Value>,
}

pub fn refusal(error: &Error) -> Condition {
    Condition::new(&format!("{PREFIX}{SCHEDULED}"), false, error.reason(), error.message())
}

pub fn has_observed(placement: &Object) -> bool {
    let scheduled = placement.condition(&format!("{PREFIX}{SCHEDULED}"));
    scheduled.is_some_and(|it| it.observed_generation == Some(placement.generation()))
}

impl Progress {
    pub fn of(works: &Works, unwritten: Option<Error>) -> Self {
        // Works that are out of date say nothing of the present selection.
        let so_far = unwritten.is_none().then_some(true);
        let mut progress = Self { unwritten, applied: so_far, available: so_far, failures: Vec::new() };
        for work in works.iter() {
            let status = work.field("/status").ok().flatten().unwrap_or_default();
            let current =
                |type_| Condition::find(&status, type_).filter(|it| it.observed_generation == Some(work.generation()));
            progress.applied = all_true([progress.applied, current(APPLIED).and_then(|it| it.status)]);
            progress.available = all_true([progress.available, current(AVAILABLE).and_then(|it| it.status)]);
            if current(APPLIED).is_some() {
                progress.failures.extend(items(&status["manifestConditions"]).iter().filter_map(failure));
            }
        }
        // What could not be applied is the cause of more than what is not yet available.
        progress.failures.sort_by_key(|failure| failure["condition"]["type"] != APPLIED);
        progress.failures.truncate(MAX_FAILURES_PER_MEMBER);
        progress
    }
}

/// A manifest's first false condition, as an entry of `failedPlacements`.
fn failure(manifest: &Value) -> Option<Value> {
    let condition = items(&manifest["conditions"]).iter().find(|condition| condition["status"] == "False")?;
    let identifier = &manifest["identifier"];
    let mut failure = work::identifier(&work::key_in(identifier), identifier["version"].as_str()?);
    failure["condition"] = condition.clone();
    Some(failure)
}

impl Status {
    pub fn write(&self, status: &mut Value, generation: i64, now: Timestamp) {
        let set = |status: &mut Value, prefix: &str, conditions: [Condition; 4]| {
            for mut condition in conditions {
                condition.type_.insert_str(0, prefix);
                condition.observing(generation).set_in(status, now);
            }
        };
        let mut room = MAX_FAILURES;
        let entries = self.members.iter().map(|(name, progress)| {
            let old = items(&status["placementStatuses"]).iter().find(|entry| entry["clusterName"] == **name);
            let mut entry = json!({ "clusterName": name, "conditions": old.map(|old| &old["conditions"]) });
            let scheduled = Condition::new(SCHEDULED, true, SCHEDULED, "The policy picked this cluster");
            set(&mut entry, "", self.conditions(scheduled, &[(name, progress)]));
            let failures = &progress.failures[..progress.failures.len().min(room)];
            if !failures.is_empty() {
                entry["failedPlacements"] = failures.into();
                room -= failures.len();
            }
            entry
        });
        status["placementStatuses"] = entries.collect();

        let mut selected: Vec<_> = self.selected.iter().collect();
        selected.sort_by_cached_key(|&(key, _)| work::apply_order(key));
        let listed = selected.iter().take(MAX_SELECTED);
        status["selectedResources"] = listed.map(|(key, version)| work::identifier(key, version)).collect();

        let scheduled = match &self.shortfall {
            Some(shortfall) => Condition::new(SCHEDULED, false, "SchedulingPolicyUnfulfilled", shortfall),
            None => {
                let message = format!("Clusters picked: {}", self.members.len());
                Condition::new(SCHEDULED, true, "SchedulingPolicyFulfilled", message)
            }
        };
        set(status, PREFIX, self.conditions(scheduled, &Vec::from_iter(&self.members)));
    }

    /// The conditions of one member, or of all.
    fn conditions(&self, scheduled: Condition, members: &[(&String, &Progress)]) -> [Condition; 4] {
        let stage = |type_: &str, state_of: fn(&Progress) -> Option<bool>, [done, failed, pending]: [&str; 3]| {
            if members.is_empty() && !scheduled.is_true() {
                return Condition::new(type_, None, pending, "No cluster is picked yet");
            }
            let state = all_true(members.iter().map(|(_, progress)| state_of(progress)));
            let names = some_of(members.iter().filter(|(_, it)| state_of(it) == state).map(|(name, _)| name));
            let adjective = type_.to_lowercase();
            match state {
                Some(true) => Condition::new(type_, state, done, format!("Every object is {adjective}")),
                Some(false) => {
                    Condition::new(type_, state, failed, format!("Some objects are not {adjective} on {names}"))
                }
                None => Condition::new(type_, state, pending, format!("Waiting for {names}")),
            }
        };
        let applied = stage(APPLIED, |it| it.applied, ["ApplySucceeded", "ApplyFailed", "ApplyPending"]);
        let available = stage(
            AVAILABLE,
            |it| it.available,
            ["ResourceAvailable", "ResourceNotAvailableYet", "ResourceAvailableUnknown"],
        );
        let unwritten = members.iter().find_map(|(_, progress)| progress.unwritten.as_ref());
        [scheduled, self.synchronized(unwritten), applied, available]
    }

    fn synchronized(&self, unwritten: Option<&Error>) -> Condition {
        if let Some(error) = unwritten {
            return Condition::new(SYNCHRONIZED, false, "WorkNotSynchronizedYet", error.message());
        }
        if !self.unread.is_empty() {
            let unread = some_of(self.unread.iter().map(|(what, reason)| format!("{what} ({reason})")));
            let message =
                format!("The hub cannot read {unread}. Members keep what they have of that, and get the rest");
            return Condition::new(SYNCHRONIZED, false, "ResourcesUnreadable", message);
        }
        let message = format!("Objects in the Works: {}", self.selected.len());
        Condition::new(SYNCHRONIZED, true, SYNCHRONIZED, message)
    }
}
