//! Works out the status that a Controller object should have, in the terms of kstatus.

use std::{path::Path, sync::Arc};

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use pintle_core::status::{ControllerStatus, Degradation, Problem, reason};
use pintle_runtime::rollout::{CanaryRecord, ResolvedVersion, RolloutStatus};
use serde::Deserialize;
use serde_json::{Value, json};

use super::handle::{NO_FALLBACK, RolloutHandle};
use crate::source::ControllerObject;

/// A guest may have written the message.
const MAX_MESSAGE_BYTES: usize = 4096;
const MAX_FIGHTS: usize = 10;
const MAX_WARNINGS: usize = 10;

/// What this host does with an object.
#[derive(Clone)]
pub enum Treatment {
    Rollout(Arc<RolloutHandle>),
    /// A file has its name, or it is a tenant's of which no version may run.
    Ignored(Problem),
    /// An earlier controller of its name has yet to end.
    Waiting,
}

/// Exactly one is true at a time. The variants' names are written to the status.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ConditionType {
    Ready,
    Reconciling,
    Stalled,
}

/// The true condition, with the reason and message that all three share.
pub struct Readiness {
    pub condition: ConditionType,
    pub reason: String,
    pub message: String,
    /// For the condition `Degraded`, which is apart from the three.
    degraded: Option<Degradation>,
}

/// The status that the object should have. None while its rollout has not seen this generation.
///
/// `believed` is as much of the stored one as is. A tenant has no logs, so with `tells_troubles` its status gets the
/// controller's warnings and its last error.
pub fn desired_status(
    entry: &ControllerObject,
    believed: &Value,
    treatment: &Treatment,
    installation: &str,
    tells_troubles: bool,
) -> Option<(Value, Readiness)> {
    let generation = entry.object.generation();
    let mut status = if believed.is_object() { believed.clone() } else { json!({}) };
    status.as_object_mut()?.remove("contender");
    let summary = match treatment {
        Treatment::Waiting => return None,
        Treatment::Ignored(Problem { reason, message }) => {
            let outdated = ["installation", "wanted", "running", "signatures", "warnings", "lastError"];
            status.as_object_mut()?.retain(|field, _| !outdated.contains(&field.as_str()));
            Readiness {
                condition: ConditionType::Stalled,
                reason: (*reason).into(),
                message: shortened(message).into(),
                degraded: None,
            }
        }
        Treatment::Rollout(rollout) => {
            status["installation"] = installation.into();
            let progress = rollout.status().filter(|progress| progress.generation == generation)?;
            let own = rollout.controller.status();
            match &own.fights[..] {
                [] => drop(status.as_object_mut()?.remove("fights")),
                fights => status["fights"] = json!(fights[..fights.len().min(MAX_FIGHTS)]),
            }
            if tells_troubles {
                let warnings: Vec<_> = own.warnings.iter().take(MAX_WARNINGS).map(|it| shortened(it)).collect();
                status["warnings"] = json!((!warnings.is_empty()).then_some(warnings));
                status["lastError"] = json!(own.last_error.as_deref().map(shortened));
                status.as_object_mut()?.retain(|_, value| !value.is_null());
            }
            // While nothing runs, those that another host left may lead to the artifacts.
            match &own.signatures[..] {
                _ if own.digest.is_none() => {}
                [] => drop(status.as_object_mut()?.remove("signatures")),
                signatures => status["signatures"] = json!(signatures),
            }
            let summary = summarize(own, &progress);
            set_wanted(&mut status, &progress)?;
            set_canary(&mut status, &progress)?;
            // A host that starts, or takes over, loads the version again. That must not undo the conditions.
            let is_news = summary.reason == reason::CANARY
                || (summary.reason == reason::REGISTERING && ready_condition(&status)["status"] != "True");
            if summary.condition == ConditionType::Reconciling && !is_news && status["observedGeneration"] == generation
            {
                return Some((status, summary));
            }
            set_running(&mut status, &progress)?;
            summary
        }
    };
    set_conditions(&mut status, &summary, generation, &entry.status);
    Some((status, summary))
}

/// For the object that mirrors a file. None while its rollout has not started.
pub fn mirrored_status(
    rollout: &RolloutHandle,
    file: &Path,
    generation: i64,
    earlier: &Value,
    installation: &str,
) -> Option<Value> {
    let (mut progress, mut status) = (rollout.status()?, json!({"installation": installation}));
    if let Some(running) = &mut progress.running {
        // A file has no generations.
        running.generation = generation;
        status["running"] = if progress.problem.is_none() { brief(running) } else { json!(running.digests) };
    }
    let mut summary = summarize(rollout.controller.status(), &progress);
    summary.message += &format!("; this object mirrors {}, and edits to it are undone", file.display());
    set_conditions(&mut status, &summary, generation, earlier);
    Some(status)
}

/// Free for the next installation, which still finds the last good version and a canary's verdict in it.
pub fn retired_status(earlier: &Value, generation: i64, installation: &str) -> Value {
    let (mut status, message) =
        (earlier.clone(), format!("no host runs it: the installation {installation} was removed"));
    let outdated = ["installation", "contender", "running", "fights", "warnings", "lastError"];
    status.as_object_mut().into_iter().for_each(|it| it.retain(|field, _| !outdated.contains(&field.as_str())));
    let summary =
        Readiness { condition: ConditionType::Stalled, reason: reason::NO_HOST.into(), message, degraded: None };
    set_conditions(&mut status, &summary, generation, earlier);
    status
}

fn set_conditions(status: &mut Value, summary: &Readiness, generation: i64, earlier: &Value) {
    let condition = |name: &str, holds: bool, reason: &str, message: &str| {
        let status = if holds { "True" } else { "False" };
        let since = match find_condition(earlier, name) {
            earlier if earlier["status"] == status => earlier["lastTransitionTime"].clone(),
            _ => json!(Time(Timestamp::now())),
        };
        json!({
            "type": name,
            "status": status,
            "reason": reason,
            "message": message,
            "observedGeneration": generation,
            "lastTransitionTime": since,
        })
    };
    let of_readiness = [ConditionType::Ready, ConditionType::Reconciling, ConditionType::Stalled].map(|kind| {
        let holds = kind == summary.condition;
        let message = if holds || kind == ConditionType::Ready { summary.message.as_str() } else { "" };
        condition(&format!("{kind:?}"), holds, &summary.reason, message)
    });
    let degraded = match &summary.degraded {
        Some(degradation) => condition("Degraded", true, "KeysFail", &degradation.to_string()),
        None => condition("Degraded", false, "NoKeyFails", ""),
    };
    status["conditions"] = of_readiness.into_iter().chain([degraded]).collect();
    status["observedGeneration"] = generation.into();
    status["degraded"] = json!(summary.degraded);
    status.as_object_mut().into_iter().for_each(|it| it.retain(|_, value| !value.is_null()));
}

fn brief(version: &ResolvedVersion) -> Value {
    let mut brief = json!(version.digests);
    brief["generation"] = version.generation.into();
    brief
}

fn set_wanted(status: &mut Value, progress: &RolloutStatus) -> Option<()> {
    match &progress.wanted {
        Some(wanted) => status["wanted"] = brief(wanted),
        None if status.pointer("/wanted/generation") == Some(&progress.generation.into()) => {}
        None => drop(status.as_object_mut()?.remove("wanted")),
    }
    Some(())
}

fn set_canary(status: &mut Value, progress: &RolloutStatus) -> Option<()> {
    let may_hold = |stored: CanaryRecord| {
        stored.is_verdict() && progress.wanted.as_ref().is_none_or(|wanted| wanted.id() == stored.id)
    };
    match &progress.canary {
        Some(canary) => status["canary"] = json!(canary),
        // A host that takes over while it still loads the wanted version has not read the verdict yet.
        None if CanaryRecord::deserialize(&status["canary"]).is_ok_and(may_hold) => {}
        None => drop(status.as_object_mut()?.remove("canary")),
    }
    Some(())
}

fn set_running(status: &mut Value, progress: &RolloutStatus) -> Option<()> {
    match &progress.running {
        Some(running) => {
            status["running"] = brief(running);
            let best_known = status.pointer("/lastGood/generation").and_then(Value::as_i64);
            if best_known.is_none_or(|best| best <= running.generation || best > progress.generation) {
                status["lastGood"] = json!(running);
            }
        }
        // The last good version is on its way up.
        None if progress.fallback_problem.is_none() => {}
        None => drop(status.as_object_mut()?.remove("running")),
    }
    Some(())
}

fn summarize(status: ControllerStatus, progress: &RolloutStatus) -> Readiness {
    let (is_running, degraded) = (progress.problem.is_none() && status.ready, status.degraded);
    if let Some(degradation) = degraded.as_ref().filter(|it| it.total && is_running && !status.suspended) {
        let message =
            format!("no reconcile has succeeded under this version; the commonest cause is {}", degradation.cause);
        return Readiness {
            condition: ConditionType::Stalled,
            reason: reason::ALL_KEYS_FAIL.into(),
            message,
            degraded,
        };
    }
    let (reason, message) = match (&progress.problem, &progress.fallback_problem, &progress.running) {
        (Some(problem), Some(other), _) => (problem.reason.into(), format!("{problem}; {NO_FALLBACK}: {other}")),
        (Some(problem), None, _) => (problem.reason.into(), problem.message.clone()),
        (None, _, Some(running)) if status.ready => {
            let doing = if status.suspended { "is suspended" } else { "runs" };
            let (generation, digest) = (running.generation, running.digests.digest);
            let signature = status.signatures.iter().find(|signature| signature.component == digest);
            let signed = signature.map(|it| format!(", signed by {}", it.signer)).unwrap_or_default();
            (status.reason, format!("generation {generation} {doing}, with {digest}{signed}"))
        }
        (None, ..) => (status.reason, status.message),
    };
    let condition = match is_running {
        true => ConditionType::Ready,
        false if reason::is_progress(&reason) => ConditionType::Reconciling,
        false => ConditionType::Stalled,
    };
    Readiness { condition, reason, message: shortened(&message).into(), degraded }
}

fn shortened(message: &str) -> &str {
    &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)]
}

pub fn ready_condition(status: &Value) -> &Value {
    find_condition(status, "Ready")
}

fn find_condition<'a>(status: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

#[cfg(test)]
mod tests {
    use pintle_core::Digest;

    use super::*;

    fn version(bytes: &[u8]) -> ResolvedVersion {
        let spec = json!({"reconciler": {"file": "a.wasm"}});
        serde_json::from_value(json!({"generation": 2, "digest": Digest::of(bytes), "spec": spec})).unwrap()
    }

    #[test]
    fn a_verdict_that_this_host_has_not_read_stays_until_another_version_is_wanted() {
        let stays = |wanted: Option<ResolvedVersion>| {
            let mut status = json!({"canary": {"id": version(b"bad").id(), "phase": "RolledBack"}});
            let progress = RolloutStatus {
                generation: 2,
                wanted,
                problem: None,
                running: None,
                fallback_problem: None,
                canary: None,
                warnings: Vec::new(),
            };
            set_canary(&mut status, &progress).unwrap();
            status.get("canary").is_some()
        };
        assert_eq!([None, Some(version(b"bad")), Some(version(b"next"))].map(stays), [true, true, false]);
    }
}
