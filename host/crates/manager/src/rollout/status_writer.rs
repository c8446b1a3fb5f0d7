//! Writes each Controller object's status, and records its Events. Only the leader does.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use parking_lot::Mutex;
use pintle_core::{
    ApiError, Backoff, KindRef, Object, Timers,
    request::{Notice, Target, Verb, Write},
};
use pintle_runtime::rollout::CanaryEvent;
use serde_json::json;
use tokio::sync::Notify;

use super::object_status::{ConditionType, NameOwner, desired_status, ready_condition};
use crate::{Host, source::ControllerObject};

const FIELD_MANAGER: &str = "pintle";
/// After writing. Two installations that both select an object may disagree about it for ever.
const PAUSE: Duration = Duration::from_millis(200);

pub struct StatusWriter {
    host: Arc<Host>,
    backoff: Backoff,
    objects: Mutex<Vec<(Arc<ControllerObject>, NameOwner)>>,
    changed: Arc<Notify>,
}

impl StatusWriter {
    pub fn new(host: Arc<Host>, timers: Timers) -> Self {
        let backoff = Backoff { base: PAUSE, cap: timers.retry_cap };
        Self { host, backoff, objects: Mutex::default(), changed: Arc::default() }
    }

    /// Notify this when any object's status may need writing.
    pub fn waker(&self) -> Arc<Notify> {
        self.changed.clone()
    }

    pub fn set_objects(&self, objects: impl Iterator<Item = (Arc<ControllerObject>, NameOwner)>) {
        *self.objects.lock() = objects.collect();
        self.changed.notify_one();
    }

    pub async fn run(&self) -> Infallible {
        let mut gate = self.host.gate().changes();
        // By UID, the resource version that our last write replaced. The cache may still hold it.
        let mut replaced = HashMap::new();
        let mut failures = 0;
        loop {
            self.host.gate().opened().await;
            let entries = self.objects.lock().clone();
            replaced.retain(|uid, _| entries.iter().any(|(entry, _)| entry.object.uid() == uid));
            let (mut has_written, mut has_failed) = (false, false);
            for (entry, owner) in entries {
                let (uid, version) = (entry.object.uid().to_owned(), entry.object.resource_version().to_owned());
                if replaced.get(&uid) == Some(&version) {
                    continue;
                }
                match self.write_status(&entry, &owner).await {
                    Ok(true) => {
                        replaced.insert(uid, version);
                        has_written = true;
                    }
                    Ok(false) => {}
                    // The informer will bring the newer state.
                    Err(error) if error.is_conflict() || error.is_not_found() => {}
                    Err(error) => {
                        if failures == 0 {
                            tracing::warn!(
                                controller = entry.object.name(),
                                "cannot write the object's status: {error}"
                            );
                        }
                        has_failed = true;
                    }
                }
            }
            if has_failed {
                tokio::time::sleep(self.backoff.delay(failures)).await;
                failures = failures.saturating_add(1);
                continue;
            }
            failures = 0;
            if has_written {
                tokio::time::sleep(PAUSE).await;
            }
            tokio::select! {
                () = self.changed.notified() => {}
                _ = gate.changed() => {}
            }
        }
    }

    /// Returns whether the object was changed.
    async fn write_status(&self, entry: &ControllerObject, owner: &NameOwner) -> Result<bool, ApiError> {
        let object = &entry.object;
        if let NameOwner::Rollout(rollout) = owner {
            for CanaryEvent { reason, generation, digest, message } in rollout.take_events() {
                let message = format!("generation {generation}, with {digest}: {message}");
                self.record_event(object, false, reason.into(), message).await;
            }
        }
        let Some((status, summary)) = desired_status(entry, owner) else { return Ok(false) };
        if status == entry.status || !self.host.gate().is_open() {
            return Ok(false);
        }
        let patch = json!([{"op": "add", "path": "/status", "value": status}]);
        let mut write = Write::new(Verb::JsonPatch, object.resource(), "", object.name(), &patch);
        write.target.subresource = "status".into();
        write.options.resource_version = Some(object.resource_version().into());
        let stored = self.host.home().client().write(object.resource(), &write, FIELD_MANAGER).await?;

        let was = ready_condition(&entry.status);
        let has_changed =
            ["reason", "message", "observedGeneration"].iter().any(|it| was[it] != ready_condition(&status)[it]);
        if has_changed && summary.condition != ConditionType::Reconciling {
            self.record_event(object, summary.condition == ConditionType::Stalled, summary.reason, summary.message)
                .await;
        }
        Ok(stored.is_some_and(|stored| stored.resource_version() != object.resource_version()))
    }

    async fn record_event(&self, object: &Object, warning: bool, reason: String, message: String) {
        let resource = object.resource();
        let kind = KindRef::new(&resource.group, &resource.version, &resource.kind);
        let regarding = Target { kind, namespace: "".into(), name: object.name().into(), subresource: "".into() };
        let notice = Notice { regarding, uid: object.uid().into(), warning, reason, message };
        if self.host.gate().is_open()
            && let Err(error) = self.host.home().recorder().record(FIELD_MANAGER, resource, &notice).await
        {
            tracing::warn!(controller = object.name(), "cannot record an Event: {error}");
        }
    }
}
