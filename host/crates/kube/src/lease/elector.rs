//! One host's side of the election: stand by, lead, and at the end resign.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use pintle_core::{
    ApiError, Object, Projection, Resource, reason,
    request::{Target, Verb, Write},
};
use tokio::{
    sync::watch,
    time::{sleep_until, timeout, timeout_at},
};
use tracing::{info, warn};

use super::{
    Health, Notes, Settings, health,
    record::{self, Observation},
    settings::JITTER,
};
use crate::{Client, InformerHandle, WriteGate, resource_of};

const FIELD_MANAGER: &str = "pintle";

pub struct Elector {
    client: Client,
    /// Says when to look, and whether the host's own connections work. What counts is read through `client`.
    informer: InformerHandle,
    changes: watch::Receiver<()>,
    settings: Settings,
    gate: WriteGate,
    notes: Notes,
    health: Health,
    identity: String,
    resource: Arc<Resource>,
    /// The Lease as last read or written. Its resource version makes each write a compare-and-swap.
    stored: Option<Lease>,
    observation: Observation,
    /// So that a lasting failure is logged once.
    last_failure: Option<ApiError>,
}

impl Elector {
    pub fn new(
        client: Client,
        informer: InformerHandle,
        settings: Settings,
        gate: WriteGate,
        notes: Notes,
        health: Health,
    ) -> Self {
        Self {
            client,
            changes: informer.changes(),
            informer,
            settings,
            gate,
            notes,
            health,
            identity: record::new_identity(),
            resource: resource_of::<Lease>(),
            stored: None,
            observation: Observation::none(Instant::now()),
            last_failure: None,
        }
    }

    /// Never returns.
    pub async fn campaign(&mut self) {
        let lease = format!("{}/{}", self.settings.namespace, self.settings.name);
        info!(lease, identity = self.identity, "joining the election");
        loop {
            let acquired = self.stand_by().await;
            let cause = self.lead(acquired).await;
            self.gate.close();
            self.notes.discard_pending();
            warn!(cause, "lost the Lease, and became a standby");
            if self.sickness().is_some() {
                self.resign().await;
            }
        }
    }

    /// Returns when the request that took the Lease was sent.
    async fn stand_by(&mut self) -> Instant {
        let (mut announced, mut health_changes) = (None, self.health.changes());
        loop {
            self.changes.mark_unchanged();
            health_changes.mark_unchanged();
            let outcome = self.read_and_claim().await;
            if let Some(Some(sent)) = self.note(outcome) {
                return sent;
            }
            if let Some(leader) = self.rival().filter(|leader| announced.as_deref() != Some(*leader)) {
                info!(leader, "standing by");
                announced = Some(leader.to_owned());
            }
            let now = Instant::now();
            let retry = now + self.settings.retry_period.mul_f64(1.0 + fastrand::f64() * (JITTER - 1.0));
            let wake = self.earliest_claim().filter(|earliest| *earliest > now).map_or(retry, |it| it.min(retry));
            tokio::select! {
                () = sleep_until(wake.into()) => {}
                Ok(()) = self.changes.changed() => {}
                Ok(()) = health_changes.changed() => {}
            }
        }
    }

    /// Renews for as long as it can, and returns why it no longer could.
    async fn lead(&mut self, acquired: Instant) -> String {
        let Settings { renew_deadline, retry_period, .. } = self.settings;
        // Counted from the sending, since a standby may see the change before we see the answer.
        let mut deadline = acquired + renew_deadline;
        let mut next_try = acquired + retry_period;
        self.gate.open_until(deadline);
        info!("became the leader");
        while Instant::now() < deadline {
            let renewal = async {
                self.wait_for_renewal(next_try).await;
                next_try = Instant::now() + retry_period;
                self.renew().await
            };
            let Ok(outcome) = timeout_at(deadline.into(), renewal).await else { break };
            match self.note(outcome) {
                Some(Some(sent)) => {
                    deadline = sent + renew_deadline;
                    self.gate.open_until(deadline);
                }
                Some(None) => {
                    return self.sickness().unwrap_or(format!("{} holds it", self.rival().unwrap_or("nobody")));
                }
                None => {}
            }
        }
        format!("no renewal for {renew_deadline:?}")
    }

    /// Ends early if the watch shows that the Lease was deleted or given to another, or for a note.
    async fn wait_for_renewal(&mut self, due: Instant) {
        let disputed = async {
            while self.changes.changed().await.is_ok() {
                let Ok(watched) = self.informer.get(&self.settings.namespace, &self.settings.name) else { continue };
                let record = watched.and_then(|object| object.decode::<Lease>().ok()?.spec).unwrap_or_default();
                if record::holder(&record) != Some(self.identity.as_str()) {
                    return;
                }
            }
            std::future::pending().await
        };
        tokio::select! {
            () = sleep_until(due.into()) => {}
            () = disputed => {}
            () = self.notes.posted() => {}
        }
    }

    /// Closes the gate, and then frees the Lease. If that fails, the Lease expires by itself.
    pub async fn resign(&mut self) {
        self.gate.close();
        let limit = self.settings.request_timeout();
        match within(limit, self.release()).await {
            Ok(true) => info!("released the Lease"),
            Ok(false) => {}
            Err(error) => warn!(%error, "could not release the Lease"),
        }
    }

    async fn release(&mut self) -> Result<bool, ApiError> {
        // Always read: the campaign may have been dropped in the middle of a write.
        loop {
            self.read().await?;
            if self.observation.holder() != Some(self.identity.as_str()) {
                return Ok(false);
            }
            match self.write(self.observation.released()).await {
                Err(error) if error.is_conflict() => {}
                outcome => return outcome.map(|()| true),
            }
        }
    }

    /// One request while nobody else has touched the Lease.
    async fn renew(&mut self) -> Result<Option<Instant>, ApiError> {
        match self.claim().await {
            Err(error) if error.is_conflict() || error.is_not_found() => self.read_and_claim().await,
            outcome => outcome,
        }
    }

    async fn read_and_claim(&mut self) -> Result<Option<Instant>, ApiError> {
        self.read().await?;
        self.claim().await
    }

    /// Takes or renews the Lease, and returns when that was sent. `None`: this host may not have it now.
    async fn claim(&mut self) -> Result<Option<Instant>, ApiError> {
        let now = Instant::now();
        if self.earliest_claim().is_none_or(|earliest| now < earliest) {
            return Ok(None);
        }
        self.write(self.observation.claimed_by(&self.identity, self.settings.lease_duration)).await?;
        Ok(Some(now))
    }

    /// None while this host is sick. One that falls short of the last leader gives every other standby a
    /// lease duration's start, and then leads all the same: some controllers are better than none.
    fn earliest_claim(&self) -> Option<Instant> {
        let is_ours = self.observation.holder() == Some(self.identity.as_str());
        match self.sickness() {
            Some(_) => None,
            None if !is_ours && self.health.shortfall().is_some() => Some(self.expiry() + self.settings.lease_duration),
            None if self.rival().is_some() => Some(self.expiry()),
            None => Some(self.observation.since()),
        }
    }

    /// Renewals have a connection of their own, so they can go on while every watch is cut off.
    fn sickness(&self) -> Option<String> {
        let blindness = || self.informer.trouble().filter(|error| error.reason == reason::UNREACHABLE);
        self.health.sickness().or_else(|| Some(format!("the host's watches fail: {}", blindness()?.message)))
    }

    async fn read(&mut self) -> Result<(), ApiError> {
        let target = Target::of(&self.resource, &self.settings.namespace, &self.settings.name);
        let request = self.client.get(&self.resource, &target, Projection::default());
        let found = within(self.settings.request_timeout(), request).await?;
        self.observe(found)
    }

    async fn write(&mut self, record: LeaseSpec) -> Result<(), ApiError> {
        let Settings { namespace, name, .. } = &self.settings;
        let (verb, mut metadata) = match &self.stored {
            Some(lease) => (Verb::Update, lease.metadata.clone()),
            None => (Verb::Create, ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() }),
        };
        let mut annotations = self.notes.annotations();
        // A host that resigns leaves the names, so that the standby that can run them all comes next.
        if record::holder(&record).is_some() {
            annotations.remove(health::ANNOTATION);
            annotations.extend(self.health.annotation().map(|names| (health::ANNOTATION.into(), names)));
        }
        metadata.annotations = Some(annotations).filter(|annotations| !annotations.is_empty());
        let body = serde_json::to_value(Lease { metadata, spec: Some(record) }).map_err(ApiError::invalid)?;
        let write = Write::new(verb, &self.resource, namespace, name, &body);
        let request = self.client.write(&self.resource, &write, FIELD_MANAGER);
        let stored = within(self.settings.request_timeout(), request).await;
        // If the server objects to a note, the next renewal goes without it.
        if stored.as_ref().is_err_and(|error| matches!(error.code, 400 | 403 | 413 | 422)) {
            self.notes.discard_pending();
        }
        self.observe(stored?)
    }

    fn observe(&mut self, object: Option<Object>) -> Result<(), ApiError> {
        self.stored = object.map(|object| object.decode()).transpose().map_err(ApiError::invalid)?;
        self.notes.observe(self.stored.as_ref().map(|lease| lease.metadata.annotations.clone().unwrap_or_default()));
        self.health.observe(self.notes.get(health::ANNOTATION).as_deref());
        let record = self.stored.as_ref().map(|lease| lease.spec.clone().unwrap_or_default());
        self.observation.update(record.as_ref(), Instant::now());
        Ok(())
    }

    fn rival(&self) -> Option<&str> {
        self.observation.holder().filter(|holder| *holder != self.identity)
    }

    fn expiry(&self) -> Instant {
        self.observation.expiry(self.settings.lease_duration)
    }

    /// Logs a failure, unless it is the last one again or just a race that another host won.
    fn note<T>(&mut self, outcome: Result<T, ApiError>) -> Option<T> {
        let failure = outcome.as_ref().err().filter(|error| !error.is_conflict()).cloned();
        if let Some(error) = failure.as_ref().filter(|_| failure != self.last_failure) {
            warn!(%error, "a Lease request failed, and will be tried again");
        }
        self.last_failure = failure;
        outcome.ok()
    }
}

/// Fails a request that takes longer.
pub async fn within<T>(limit: Duration, request: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    let late = |_| ApiError::new(reason::UNREACHABLE, format_args!("no answer within {limit:?}"));
    timeout(limit, request).await.map_err(late)?
}
