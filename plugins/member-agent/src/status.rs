//! A Work's status.

use std::collections::BTreeMap;

use fleet_api::work::{self, APPLIED, AVAILABLE};
use fleet_api::{all_true, items, some_of};
use pintle_sdk::k8s_openapi::jiff::Timestamp;
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{Value, json};

use crate::apply::{Outcome, State};

/// Every manifest may fail, and the Work must still fit in etcd.
const MAX_MESSAGE_BYTES: usize = 512;

pub fn write(status: &mut Value, outcomes: &[Outcome], generation: i64, now: Timestamp) {
    let each: Vec<_> = outcomes.iter().map(|outcome| conditions(&outcome.state)).collect();

    let earlier: BTreeMap<_, _> = items(&status["manifestConditions"])
        .iter()
        .map(|entry| ((work::key_in(&entry["identifier"]), entry["identifier"]["ordinal"].as_u64()), entry))
        .collect();
    let entries = outcomes.iter().zip(&each).map(|(Outcome { identifier, .. }, conditions)| {
        let earlier = earlier.get(&(work::key_in(identifier), identifier["ordinal"].as_u64()));
        let mut entry = json!({ "identifier": identifier, "conditions": earlier.map(|it| &it["conditions"]) });
        conditions.iter().for_each(|condition| condition.clone().observing(generation).set_in(&mut entry, now));
        entry
    });
    status["manifestConditions"] = entries.collect();

    for (index, type_) in [APPLIED, AVAILABLE].into_iter().enumerate() {
        let state = all_true(each.iter().map(|conditions| conditions[index].status));
        let adjective = type_.to_lowercase();
        let (reason, message) = if state == Some(true) {
            (format!("AllManifests{type_}"), format!("Every object is {adjective}"))
        } else {
            let behind = outcomes.iter().zip(&each).filter(|(_, conditions)| conditions[index].status == state);
            let names = some_of(behind.map(|(outcome, _)| work::key_in(&outcome.identifier)));
            (format!("SomeManifestsNot{type_}"), format!("Not {adjective}: {names}"))
        };
        Condition::new(type_, state, &reason, message).observing(generation).set_in(status, now);
    }
}

/// `Applied` and `Available`, for one manifest.
fn conditions(state: &State) -> [Condition; 2] {
    let brief = |message: &str| message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].to_owned();
    let applied = match state {
        State::Applied { .. } => Condition::new(APPLIED, true, APPLIED, "As the manifest says"),
        State::Pending(why) => Condition::new(APPLIED, None, "ApplyPending", brief(why)),
        State::Blocked(error) | State::Failed(error) => {
            // A condition's reason is one word, and an error's may be anything.
            let is_word = !error.reason().is_empty() && error.reason().chars().all(|it| it.is_ascii_alphabetic());
            Condition::new(APPLIED, false, if is_word { error.reason() } else { "ApplyFailed" }, brief(error.message()))
        }
    };
    let available = match state {
        State::Applied { lacks: None } => Condition::new(AVAILABLE, true, AVAILABLE, "Ready for use"),
        State::Applied { lacks: Some(lack) } => Condition::new(AVAILABLE, false, "NotAvailableYet", lack),
        _ => Condition::new(AVAILABLE, applied.status, "NotApplied", "Not applied"),
    };
    [applied, available]
}
