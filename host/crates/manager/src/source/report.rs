//! Writes each Controller object's status, in the terms of kstatus, and records its Events.

use std::{collections::HashMap, convert::Infallible, path::PathBuf, sync::Arc, time::Duration};

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use parking_lot::Mutex;
use pintle_core::{
    ApiError, Backoff, KindRef, Object, Timers,
    request::{Notice, Target, Verb, Write},
    status::{ControllerStatus, reason},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::{
    objects::ControllerObject,
    rollout::{Progress, Rollout},
    wanted::{Finding, Version},
};
use crate::Host;

const FIELD_MANAGER: &str = "pintle";
/// A guest may have written the message.
const MAX_MESSAGE_BYTES: usize = 4096;
const MAX_FIGHTS: usize = 10;
/// After writing. Two installations that both select an object may disagree about it for ever.
const PAUSE: Duration = Duration::from_millis(200);

/// What has become of an object.
#[derive(Clone)]
pub enum Fate {
    Runs(Arc<Rollout>),
    /// This file has its name.
    Shadowed(PathBuf),
}

/// The objects to report on.
pub struct Board {
    entries: Mutex<Vec<(Arc<ControllerObject>, Fate)>>,
    news: Arc<Notify>,
}

impl Board {
    pub fn new(news: Arc<Notify>) -> Self {
        Self { entries: Mutex::default(), news }
    }

    pub fn post(&self, entries: impl Iterator<Item = (Arc<ControllerObject>, Fate)>) {
        *self.entries.lock() = entries.collect();
        self.news.notify_one();
    }
}

pub async fn run(host: &Host, board: Arc<Board>, timers: Timers) -> Infallible {
    let backoff = Backoff { base: PAUSE, cap: timers.retry_cap };
    let mut gate = host.gate().changes();
    // By UID, the resource version that our last write replaced. The cache may still hold it.
    let mut replaced = HashMap::new();
    let mut failures = 0;
    loop {
        host.gate().opened().await;
        let entries = board.entries.lock().clone();
        replaced.retain(|uid, _| entries.iter().any(|(entry, _)| entry.object.uid() == uid));
        let (mut has_written, mut has_failed) = (false, false);
        for (entry, fate) in entries {
            let (uid, version) = (entry.object.uid().to_owned(), entry.object.resource_version().to_owned());
            if replaced.get(&uid) == Some(&version) {
                continue;
            }
            match report(host, &entry, &fate).await {
                Ok(true) => {
                    replaced.insert(uid, version);
                    has_written = true;
                }
                Ok(false) => {}
                // The informer will bring the newer state.
                Err(error) if error.is_conflict() || error.is_not_found() => {}
                Err(error) => {
                    if failures == 0 {
                        tracing::warn!(controller = entry.object.name(), "cannot write the object's status: {error}");
                    }
                    has_failed = true;
                }
            }
        }
        if has_failed {
            tokio::time::sleep(backoff.delay(failures)).await;
            failures = failures.saturating_add(1);
            continue;
        }
        failures = 0;
        if has_written {
            tokio::time::sleep(PAUSE).await;
        }
        tokio::select! {
            () = board.news.notified() => {}
            _ = gate.changed() => {}
        }
    }
}

/// Returns whether the object was changed.
async fn report(host: &Host, entry: &ControllerObject, fate: &Fate) -> Result<bool, ApiError> {
    let object = &entry.object;
    if let Fate::Runs(rollout) = fate {
        for (reason, message) in rollout.take_steps() {
            record_event(host, object, false, reason.into(), message).await;
        }
    }
    let Some((status, verdict)) = assess(entry, fate) else { return Ok(false) };
    if status == entry.status || !host.gate().is_open() {
        return Ok(false);
    }
    let patch = json!([{"op": "add", "path": "/status", "value": status}]);
    let mut write = Write::new(Verb::JsonPatch, object.resource(), "", object.name(), &patch);
    write.target.subresource = "status".into();
    write.options.resource_version = Some(object.resource_version().into());
    let stored = host.home().client().write(object.resource(), &write, FIELD_MANAGER).await?;

    let was = ready_condition(&entry.status);
    let is_news = ["reason", "message", "observedGeneration"].iter().any(|it| was[it] != ready_condition(&status)[it]);
    if is_news && verdict.phase != Phase::Reconciling {
        record_event(host, object, verdict.phase == Phase::Stalled, verdict.reason, verdict.message).await;
    }
    Ok(stored.is_some_and(|stored| stored.resource_version() != object.resource_version()))
}

async fn record_event(host: &Host, object: &Object, warning: bool, reason: String, message: String) {
    let resource = object.resource();
    let kind = KindRef::new(&resource.group, &resource.version, &resource.kind);
    let regarding = Target { kind, namespace: "".into(), name: object.name().into(), subresource: "".into() };
    let notice = Notice { regarding, uid: object.uid().into(), warning, reason, message };
    if host.gate().is_open()
        && let Err(error) = host.home().recorder().record(FIELD_MANAGER, resource, &notice).await
    {
        tracing::warn!(controller = object.name(), "cannot record an Event: {error}");
    }
}

/// Which one of the three conditions is true.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Ready,
    Reconciling,
    Stalled,
}

struct Verdict {
    phase: Phase,
    reason: String,
    message: String,
}

/// The status that the object should have. None while its rollout has not seen this generation.
fn assess(entry: &ControllerObject, fate: &Fate) -> Option<(Value, Verdict)> {
    let generation = entry.object.generation();
    let mut status = if entry.status.is_object() { entry.status.clone() } else { json!({}) };
    let verdict = match fate {
        Fate::Shadowed(file) => {
            status.as_object_mut()?.remove("running");
            let message = format!("this object is ignored: the file {} has its name, and wins", file.display());
            Verdict { phase: Phase::Stalled, reason: reason::DUPLICATE_NAME.into(), message }
        }
        Fate::Runs(rollout) => {
            let progress = Some(rollout.progress()).filter(|progress| progress.generation == generation)?;
            let own = rollout.controller.status();
            match &own.fights[..] {
                [] => drop(status.as_object_mut()?.remove("fights")),
                fights => status["fights"] = json!(fights[..fights.len().min(MAX_FIGHTS)]),
            }
            let verdict = judge(own, &progress);
            note_wanted(&mut status, &progress)?;
            note_canary(&mut status, &progress)?;
            // A host that starts, or takes over, goes through the motions again. That is no news.
            if verdict.phase == Phase::Reconciling
                && verdict.reason != reason::CANARY
                && status["observedGeneration"] == generation
            {
                return Some((status, verdict));
            }
            note_running(&mut status, &progress)?;
            verdict
        }
    };
    let conditions = [Phase::Ready, Phase::Reconciling, Phase::Stalled];
    status["conditions"] = conditions.map(|phase| condition(phase, &verdict, generation, &entry.status)).into();
    status["observedGeneration"] = generation.into();
    Some((status, verdict))
}

fn brief(version: &Version) -> Value {
    let mut brief = json!(version.digests);
    brief["generation"] = version.generation.into();
    brief
}

fn note_wanted(status: &mut Value, progress: &Progress) -> Option<()> {
    match &progress.wanted {
        Some(wanted) => status["wanted"] = brief(wanted),
        None if status.pointer("/wanted/generation") == Some(&progress.generation.into()) => {}
        None => drop(status.as_object_mut()?.remove("wanted")),
    }
    Some(())
}

fn note_canary(status: &mut Value, progress: &Progress) -> Option<()> {
    let may_hold = |stored: Finding| {
        stored.status.phase.is_verdict() && progress.wanted.as_ref().is_none_or(|wanted| wanted.id() == stored.id)
    };
    match &progress.canary {
        Some(canary) => status["canary"] = json!(canary),
        // A host that takes over while it still loads the wanted version has not read the verdict yet.
        None if Finding::deserialize(&status["canary"]).is_ok_and(may_hold) => {}
        None => drop(status.as_object_mut()?.remove("canary")),
    }
    Some(())
}

fn note_running(status: &mut Value, progress: &Progress) -> Option<()> {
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

fn judge(status: ControllerStatus, progress: &Progress) -> Verdict {
    let (reason, message) = match (&progress.problem, &progress.fallback_problem, &progress.running) {
        (Some(problem), Some(other), _) => {
            (problem.reason.into(), format!("{problem}; the last good version cannot run either: {other}"))
        }
        (Some(problem), None, _) => (problem.reason.into(), problem.message.clone()),
        (None, _, Some(running)) if status.ready => {
            let doing = if status.suspended { "is suspended" } else { "runs" };
            (status.reason, format!("generation {} {doing}, with {}", running.generation, running.digests.digest))
        }
        (None, ..) => (status.reason, status.message),
    };
    let phase = match progress.problem.is_none() && status.ready {
        true => Phase::Ready,
        false if reason::is_progress(&reason) => Phase::Reconciling,
        false => Phase::Stalled,
    };
    Verdict { phase, reason, message: message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].into() }
}

fn condition(phase: Phase, verdict: &Verdict, generation: i64, earlier_status: &Value) -> Value {
    let (kind, holds) = (format!("{phase:?}"), phase == verdict.phase);
    let status = if holds { "True" } else { "False" };
    let since = match find_condition(earlier_status, &kind) {
        earlier if earlier["status"] == status => earlier["lastTransitionTime"].clone(),
        _ => json!(Time(Timestamp::now())),
    };
    json!({
        "type": kind,
        "status": status,
        "reason": verdict.reason,
        "message": if holds || phase == Phase::Ready { verdict.message.as_str() } else { "" },
        "observedGeneration": generation,
        "lastTransitionTime": since,
    })
}

fn ready_condition(status: &Value) -> &Value {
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

    fn version(bytes: &[u8]) -> Version {
        let spec = json!({"reconciler": {"file": "a.wasm"}});
        serde_json::from_value(json!({"generation": 2, "digest": Digest::of(bytes), "spec": spec})).unwrap()
    }

    #[test]
    fn a_verdict_that_this_host_has_not_read_stays_until_another_version_is_wanted() {
        let stays = |wanted: Option<Version>| {
            let mut status = json!({"canary": {"id": version(b"bad").id(), "phase": "RolledBack"}});
            let progress =
                Progress { generation: 2, wanted, problem: None, running: None, fallback_problem: None, canary: None };
            note_canary(&mut status, &progress).unwrap();
            status.get("canary").is_some()
        };
        assert_eq!([None, Some(version(b"bad")), Some(version(b"next"))].map(stays), [true, true, false]);
    }
}
