//! Brings objects' statuses up to date, vouches for them first, claims the objects, and records their Events.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use pintle_core::{
    ApiError, Backoff, Object, reason,
    request::{Notice, Target, Verb, Write},
};
use pintle_runtime::rollout::{CanaryEvent, Claim, Contest, Move};
use serde_json::{Value, json};

use super::{
    admission::run_by,
    object_status::{ConditionType, Readiness, Treatment, desired_status, ready_condition},
    vouchers::{Vouchers, seal_of},
};
use crate::{Host, source::ControllerObject};

pub const FIELD_MANAGER: &str = "pintle";
const FIRST_RETRY: Duration = Duration::from_millis(200);
/// A server that has just started refuses everything for a moment.
const REFUSALS_BEFORE_WAIVER: u32 = 3;

pub type StatusEntry = (Arc<ControllerObject>, Treatment);

/// What it remembers of one object.
#[derive(Default)]
struct Memory {
    /// The resource version that our last write replaced. The cache may still hold it.
    replaced: Option<String>,
    /// When a tenant's status was last brought up to date with its troubles.
    told_troubles: Option<Instant>,
    contest: Contest,
    /// Of writes in a row.
    failures: u32,
    retry_at: Option<Instant>,
}

/// What is to be done about one object.
enum Plan {
    Status(Value, Readiness),
    Contest(String),
    Nothing,
}

/// It lasts for one term as the leader.
pub struct StatusKeeper<'a> {
    host: &'a Host,
    vouchers: &'a Vouchers,
    /// By UID.
    memories: HashMap<String, Memory>,
    /// The seals are asked for once. If the server refuses them, the next renewal must go without, or the Lease would be lost.
    published: Option<String>,
    /// When something will be due although nothing changes.
    pub next: Option<Instant>,
}

impl<'a> StatusKeeper<'a> {
    pub fn new(host: &'a Host, vouchers: &'a Vouchers) -> Self {
        Self { host, vouchers, memories: HashMap::new(), published: None, next: None }
    }

    /// Tells whether it changed any object.
    pub async fn update_all(&mut self, entries: Option<Vec<StatusEntry>>) -> bool {
        self.next = None;
        let Some((entries, stored_seals)) = entries.zip(self.vouchers.current()) else { return false };
        let mut earlier = std::mem::take(&mut self.memories);
        let (mut seals, mut plans) = (stored_seals.clone(), Vec::new());
        for (entry, treatment) in &entries {
            let mut memory = earlier.remove(entry.object.uid()).unwrap_or_default();
            let believed = stored_seals.screen(entry);
            let plan = self.plan(entry, &believed, treatment, &mut memory);
            match &plan {
                // Until this host has written the object, its cache may lag behind the last leader's seals.
                Plan::Status(status, _) => {
                    let is_settled =
                        memory.replaced.is_some() && seal_of(entry, status) == seal_of(entry, &entry.status);
                    seals.vouch(entry, &believed, is_settled);
                    seals.vouch(entry, status, false);
                }
                Plan::Contest(_) => {}
                Plan::Nothing => seals.vouch(entry, &believed, false),
            }
            plans.push(plan);
            self.memories.insert(entry.object.uid().into(), memory);
        }
        seals.keep_only(entries.iter().map(|(entry, _)| &**entry));
        if let Some(text) = seals.text().filter(|text| seals != stored_seals && self.published.as_ref() != Some(text)) {
            self.vouchers.publish(self.published.insert(text).clone()).await;
        }

        let mut has_written = false;
        for ((entry, treatment), plan) in entries.iter().zip(plans) {
            self.record_canary_events(&entry.object, treatment).await;
            let written = match plan {
                Plan::Status(status, summary) => self.write_status(entry, treatment, status, summary).await,
                Plan::Contest(holder) => self.contest(entry, &holder).await,
                Plan::Nothing => continue,
            };
            match written {
                Ok(has_changed) => {
                    let memory = self.memory(entry);
                    memory.failures = 0;
                    if has_changed {
                        (memory.replaced, has_written) = (Some(entry.object.resource_version().into()), true);
                    }
                }
                // The informer will bring the newer state, or another host leads.
                Err(error) if error.is_conflict() || error.is_not_found() || error.reason == reason::NOT_LEADER => {}
                Err(error) => self.note_failure(entry, treatment, &error),
            }
        }
        has_written
    }

    /// Each object backs off alone, so that one whose status cannot be written holds up no other.
    fn note_failure(&mut self, entry: &ControllerObject, treatment: &Treatment, error: &ApiError) {
        let backoff = Backoff { base: FIRST_RETRY, cap: self.host.services().timers.retry_cap };
        let memory = self.memory(entry);
        let (earlier, due) = (memory.failures, Instant::now() + backoff.delay(memory.failures));
        (memory.failures, memory.retry_at) = (earlier.saturating_add(1), Some(due));
        self.wake_at(due);
        if earlier == 0 {
            tracing::warn!(controller = %entry.id, "cannot write the object's status: {error}");
        }
        // A server that is away or busy will take the claim later.
        if earlier >= REFUSALS_BEFORE_WAIVER && error.code != 0 && !error.is_throttled() {
            waive_claim(entry, treatment);
        }
    }

    fn plan(&mut self, entry: &ControllerObject, believed: &Value, treatment: &Treatment, memory: &mut Memory) -> Plan {
        let (services, now) = (self.host.services(), Instant::now());
        if memory.replaced.as_deref() == Some(entry.object.resource_version()) {
            return Plan::Nothing;
        }
        if let Some(due) = memory.retry_at.filter(|due| *due > now) {
            self.wake_at(due);
            return Plan::Nothing;
        }
        if let Claim::Theirs(holder) = Claim::of(&entry.status, &services.setup.installation) {
            return Plan::Contest(holder.into());
        }
        // Nothing tells when a key fails, and its error may differ each time.
        let mut tells_troubles = false;
        if entry.id.is_tenant() {
            tells_troubles = memory.told_troubles.take_if(|told| *told + services.timers.rescan <= now).is_some();
            self.wake_at(*memory.told_troubles.get_or_insert(now) + services.timers.rescan);
        }
        let desired = desired_status(entry, believed, treatment, &services.setup.installation, tells_troubles);
        desired.map_or(Plan::Nothing, |(status, summary)| Plan::Status(status, summary))
    }

    /// Returns whether the object was changed.
    async fn write_status(
        &self,
        entry: &ControllerObject,
        treatment: &Treatment,
        status: Value,
        summary: Readiness,
    ) -> Result<bool, ApiError> {
        if status == entry.status {
            return Ok(false);
        }
        let stored = self.replace_status(&entry.object, &status).await?;
        if pintle_core::pointer(&stored.json(), "/status/installation").is_none() {
            waive_claim(entry, treatment);
        }
        let has_changed = stored.resource_version() != entry.object.resource_version();

        let (was, is) = (ready_condition(&entry.status), ready_condition(&status));
        let is_news = ["reason", "message", "observedGeneration"].iter().any(|it| was[it] != is[it]);
        if is_news && summary.condition != ConditionType::Reconciling {
            let is_warning = summary.condition == ConditionType::Stalled;
            self.record_event(&entry.object, is_warning, summary.reason, summary.message).await;
        }
        Ok(has_changed)
    }

    async fn contest(&mut self, entry: &ControllerObject, holder: &str) -> Result<bool, ApiError> {
        let (services, object, now) = (self.host.services(), &entry.object, Instant::now());
        let (installation, mut status) = (services.setup.installation.as_str(), entry.status.clone());
        match self.memory(entry).contest.next(&status, object.resource_version(), services.timers.takeover, now) {
            Move::WaitUntil(due) => {
                self.wake_at(due);
                return Ok(false);
            }
            Move::Challenge => {
                status["contender"] = installation.into();
                self.replace_status(object, &status).await?;
                self.memory(entry).contest.note_challenge(now);
                let problem = run_by(holder);
                self.record_event(object, true, problem.reason.into(), format!("{installation}: {problem}")).await;
            }
            Move::TakeOver => {
                status["installation"] = installation.into();
                self.replace_status(object, &status).await?;
                tracing::warn!(controller = %entry.id, "took the object over, since the installation {holder} did not answer");
            }
        }
        Ok(true)
    }

    async fn replace_status(&self, object: &Object, status: &Value) -> Result<Object, ApiError> {
        let mut write = status_patch(object, &json!([{"op": "add", "path": "/status", "value": status}]));
        write.options.resource_version = Some(object.resource_version().into());
        let request = self.host.home().client().write(object.resource(), &write, FIELD_MANAGER);
        Ok(self.host.gate().guard(request).await?.expect("only a delete gives no object"))
    }

    async fn record_canary_events(&self, object: &Object, treatment: &Treatment) {
        let Treatment::Rollout(rollout) = treatment else { return };
        for CanaryEvent { reason, generation, digest, message } in rollout.take_events() {
            let message = format!("generation {generation}, with {digest}: {message}");
            self.record_event(object, false, reason.into(), message).await;
        }
    }

    async fn record_event(&self, object: &Object, warning: bool, reason: String, message: String) {
        let regarding = Target::of(object.resource(), object.namespace(), object.name());
        let notice =
            Notice { regarding, uid: object.uid().into(), warning, reason, message, options: Default::default() };
        if self.host.gate().is_open()
            && let Err(error) = self.host.home().recorder().record(FIELD_MANAGER, object.resource(), &notice).await
        {
            tracing::warn!(controller = object.name(), "cannot record an Event: {error}");
        }
    }

    fn memory(&mut self, entry: &ControllerObject) -> &mut Memory {
        self.memories.entry(entry.object.uid().into()).or_default()
    }

    fn wake_at(&mut self, due: Instant) {
        self.next = Some(self.next.map_or(due, |next| next.min(due)));
    }
}

/// Lets another installation have an object that has left this one's selector. If that fails, it takes longer.
pub async fn release(host: &Host, object: &Object) {
    let patch = json!([
        {"op": "test", "path": "/status/installation", "value": host.services().setup.installation},
        {"op": "remove", "path": "/status/installation"},
    ]);
    let mut write = status_patch(object, &patch);
    write.options.uid = Some(object.uid().into());
    drop(host.gate().guard(host.home().client().write(object.resource(), &write, FIELD_MANAGER)).await);
}

fn waive_claim(entry: &ControllerObject, treatment: &Treatment) {
    if matches!(treatment, Treatment::Rollout(rollout) if rollout.waive_claim()) {
        let remedy = "apply the CRD again, and let the host patch the status";
        tracing::warn!(controller = %entry.id, "cannot claim the object, so other installations may run it too: {remedy}");
    }
}

pub fn status_patch(object: &Object, patch: &Value) -> Write {
    let mut write = Write::new(Verb::JsonPatch, object.resource(), object.namespace(), object.name(), patch);
    write.target.subresource = "status".into();
    write
}
