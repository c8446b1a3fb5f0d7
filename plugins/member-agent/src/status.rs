//! A Work's status.

use std::collections::BTreeMap;

use fleet_api::work::{self, APPLIED, AVAILABLE, DIFF_REPORTED, NOT_TRACKABLE, ORDERS_READ, PRUNED};
use fleet_api::{all_true, items, orders, some_of};
use pintle_sdk::k8s_openapi::jiff::Timestamp;
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{Value, json};

use crate::availability::Availability;
use crate::outcome::{Outcome, State};

// Every manifest may fail, and the Work must still fit in etcd.
const MAX_MESSAGE_BYTES: usize = 512;
const MAX_DIFFS: usize = 10;

pub struct Report<'a> {
    /// One for each manifest.
    pub outcomes: &'a [Outcome],
    /// One for each order that is still open.
    pub unpruned: &'a [Outcome],
    pub report_only: bool,
    /// Why the Work cannot be followed at all.
    pub refusal: Option<&'a Error>,
}

impl Report<'_> {
    pub fn write(&self, status: &mut Value, work: &Object, now: Timestamp) {
        let generation = work.generation();
        let types = if self.report_only { &[DIFF_REPORTED][..] } else { &[APPLIED, AVAILABLE] };
        let conditions = |outcome: &Outcome, types: &[&str]| -> Vec<_> {
            types.iter().map(|type_| condition(type_, &outcome.state).observing(generation)).collect()
        };
        let mut each: Vec<_> = self.outcomes.iter().map(|outcome| (outcome, conditions(outcome, types))).collect();
        let overall = |type_| self.refusal.map_or_else(|| summary(type_, &each), |error| failed(type_, error));
        let mut summaries: Vec<_> = types.iter().copied().map(overall).collect();
        summaries.extend(orders::receipt(work));
        each.extend(self.unpruned.iter().map(|outcome| (outcome, conditions(outcome, &[PRUNED]))));
        if !self.unpruned.is_empty() {
            let why =
                |it: &Outcome| format!("{}: {}", work::key_in(&it.identifier), condition(PRUNED, &it.state).message);
            summaries.push(Condition::new(
                PRUNED,
                false,
                "SomeObjectsNotPruned",
                some_of(self.unpruned.iter().map(why)),
            ));
        }

        let earlier: BTreeMap<_, _> =
            items(&status["manifestConditions"]).iter().map(|it| (work::key_in(&it["identifier"]), it)).collect();
        let entries = each.iter().map(|(outcome, conditions)| {
            let earlier = earlier.get(&work::key_in(&outcome.identifier)).copied().unwrap_or(&Value::Null);
            let mut entry = json!({ "identifier": outcome.identifier, "conditions": earlier["conditions"] });
            replace_conditions(&mut entry, conditions, now);
            entry["diffDetails"] = diff_details(&outcome.state, &earlier["diffDetails"], now);
            entry
        });
        status["manifestConditions"] = entries.collect();

        // The hub counts a rolling update's unavailable period from this condition's last transition.
        if Condition::find(status, AVAILABLE).is_some_and(|it| it.observed_generation != Some(generation)) {
            Condition::remove_from(status, AVAILABLE);
        }
        let summaries: Vec<_> = summaries.into_iter().map(|it| it.observing(generation)).collect();
        replace_conditions(status, &summaries, now);
    }
}

fn replace_conditions(holder: &mut Value, conditions: &[Condition], now: Timestamp) {
    for type_ in [APPLIED, AVAILABLE, DIFF_REPORTED, ORDERS_READ, PRUNED] {
        match conditions.iter().find(|condition| condition.type_ == type_) {
            Some(condition) => condition.set_in(holder, now),
            None => Condition::remove_from(holder, type_),
        }
    }
}

/// One condition, for all manifests together.
fn summary(type_: &str, each: &[(&Outcome, Vec<Condition>)]) -> Condition {
    let of_type = || each.iter().filter_map(|(outcome, all)| Some((outcome, all.iter().find(|it| it.type_ == type_)?)));
    let state = all_true(of_type().map(|(_, condition)| condition.status));
    let adjective = if type_ == DIFF_REPORTED { "compared".into() } else { type_.to_lowercase() };
    if state != Some(true) {
        let behind = of_type().filter(|(_, condition)| condition.status == state);
        let names = some_of(behind.map(|(outcome, _)| work::key_in(&outcome.identifier)));
        Condition::new(type_, state, &format!("SomeManifestsNot{type_}"), format!("Not {adjective}: {names}"))
    } else if of_type().any(|(_, condition)| condition.reason == NOT_TRACKABLE) {
        Condition::new(type_, state, NOT_TRACKABLE, "Every object is available, as far as the agent can tell")
    } else {
        Condition::new(type_, state, &format!("AllManifests{type_}"), format!("Every object is {adjective}"))
    }
}

/// One condition, for one manifest or order.
fn condition(type_: &str, state: &State) -> Condition {
    let new = |status: Option<bool>, reason, message: &str| Condition::new(type_, status, reason, brief(message));
    match (type_, state) {
        (AVAILABLE, State::Applied(Availability::Available)) => new(Some(true), AVAILABLE, "Ready for use"),
        (AVAILABLE, State::Applied(Availability::NotTrackable)) => new(Some(true), NOT_TRACKABLE, "It is applied"),
        (AVAILABLE, State::Applied(Availability::Lacks(lack))) => new(Some(false), "NotAvailableYet", lack),
        (AVAILABLE, _) => new(condition(APPLIED, state).status, "NotApplied", "Not applied"),
        (_, State::Applied(_)) => new(Some(true), APPLIED, "As the manifest says"),
        (_, State::Compared(paths)) if paths.is_empty() => new(Some(true), "NoDiffFound", "As the manifest says"),
        (_, State::Compared(paths)) => new(Some(true), "DiffFound", &format!("It differs at {}", some_of(paths))),
        (_, State::Differs(paths)) => {
            let cure = "Delete it, or set whenToTakeOver to Always";
            let message = format!("An object of this name was on the member first, and differs at {}", some_of(paths));
            new(Some(false), "AlreadyExists", &format!("{message}. {cure}"))
        }
        (PRUNED, State::Pending(why)) => new(None, "PrunePending", why),
        (_, State::Pending(why)) => new(None, "ApplyPending", why),
        (_, State::Blocked(error) | State::Failed(error)) => failed(type_, error),
    }
}

fn failed(type_: &str, error: &Error) -> Condition {
    // A condition's reason is one word, and an error's may be anything.
    let is_word = !error.reason().is_empty() && error.reason().chars().all(|it| it.is_ascii_alphabetic());
    Condition::new(type_, false, if is_word { error.reason() } else { "ApplyFailed" }, brief(error.message()))
}

fn brief(message: &str) -> &str {
    &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)]
}

/// Paths without values, since those may be a Secret's.
fn diff_details(state: &State, earlier: &Value, now: Timestamp) -> Value {
    let (State::Compared(paths) | State::Differs(paths)) = state else { return Value::Null };
    let diffs: Value = paths.iter().take(MAX_DIFFS).map(|path| json!({ "path": path })).collect();
    if paths.is_empty() {
        return Value::Null;
    }
    if earlier["observedDiffs"] == diffs {
        return earlier.clone();
    }
    let now = now.strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
    let first = earlier["firstDiffedObservedTime"].as_str().unwrap_or(&now);
    json!({"observationTime": now, "firstDiffedObservedTime": first, "observedDiffs": diffs})
}
