//! The replicas' reports to their leader. Each is an annotation on one Lease, which nobody holds.

use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::Lease;
use pintle_core::{ApiError, request::Verb};
use pintle_kube::resource_of;
use pintle_runtime::hooks::replicas::{HookReport, Replicas};
use serde_json::{Map, Value, json};

use super::owned::{FIELD_MANAGER, Owned};
use crate::{Host, webhook::Settings};

const PREFIX: &str = "replica.pintle.dev/";

pub struct Presence {
    pub lease: Owned,
    annotation: String,
    others: Replicas,
    expiry: Duration,
    /// The last report that the server took, and when.
    sent: Option<(HookReport, Instant)>,
}

impl Presence {
    pub fn new(host: &Host, settings: &Settings) -> Self {
        Self {
            lease: Owned::follow(host.home(), resource_of::<Lease>(), &settings.namespace, &settings.name),
            annotation: format!("{PREFIX}{:016x}", fastrand::u64(..)),
            others: Replicas::default(),
            expiry: host.services().timers.replica_expiry,
            sent: None,
        }
    }

    pub fn refresh(&mut self) -> Result<(), ApiError> {
        self.lease.refresh()?;
        let annotations = self.lease.value["metadata"]["annotations"].as_object().into_iter().flatten();
        let of_others = annotations.filter(|(name, _)| name.starts_with(PREFIX) && **name != self.annotation);
        let read = |text: &Value| serde_json::from_str(text.as_str().unwrap_or_default()).unwrap_or_default();
        self.others.observe(of_others.map(|(name, text)| (name.clone(), read(text))), Instant::now());
        Ok(())
    }

    pub fn others(&self) -> impl Iterator<Item = &HookReport> {
        self.others.in_service(self.expiry, Instant::now())
    }

    pub fn has_reported(&self) -> bool {
        self.sent.is_some()
    }

    /// Sends it if it is news, or if the last is getting old. The reports of replicas that died go with it.
    pub async fn report(&mut self, host: &Host, mut report: HookReport) -> Result<(), ApiError> {
        report.beat = self.sent.as_ref().map_or(0, |(sent, _)| sent.beat);
        if self.sent.as_ref().is_some_and(|(sent, at)| *sent == report && at.elapsed() < self.expiry / 4) {
            return Ok(());
        }
        report.beat += 1;
        let silent = self.others.silent(self.expiry, Instant::now()).map(|name| (name.clone(), Value::Null));
        let annotations = silent.chain([(self.annotation.clone(), json!(report).to_string().into())]);
        self.annotate(host, annotations.collect()).await?;
        self.sent = Some((report, Instant::now()));
        Ok(())
    }

    pub async fn leave(&self, host: &Host) {
        // If this fails, the report expires.
        drop(self.patch(host, &json!({"metadata": {"annotations": {&self.annotation: null}}})).await);
    }

    async fn annotate(&self, host: &Host, annotations: Map<String, Value>) -> Result<(), ApiError> {
        let patch = json!({"metadata": {"annotations": annotations}});
        match self.patch(host, &patch).await {
            Err(error) if error.is_not_found() => {
                // RBAC can limit an apply to one name, and cannot limit a create.
                let create = self.lease.write(Verb::Apply, &json!({}));
                host.home().client().write(&resource_of::<Lease>(), &create, FIELD_MANAGER).await?;
                self.patch(host, &patch).await
            }
            patched => patched,
        }
    }

    async fn patch(&self, host: &Host, patch: &Value) -> Result<(), ApiError> {
        host.home()
            .client()
            .write(&resource_of::<Lease>(), &self.lease.write(Verb::MergePatch, patch), FIELD_MANAGER)
            .await
            .map(drop)
    }
}
