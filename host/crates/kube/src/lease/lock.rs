//! A Lease that is shared with programs which elect their leader with client-go.

use std::time::{Duration, Instant};

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use pintle_core::{
    ApiError, Object, Projection,
    manifest::LeaseRef,
    request::{Target, Verb, Write},
};

use super::record::{self, Observation};
use crate::{Client, resource_of};

pub struct LeaseLock {
    client: Client,
    lease: LeaseRef,
    field_manager: String,
    identity: String,
    /// As last read or written. Its resource version makes each write a compare-and-swap.
    stored: Option<ObjectMeta>,
    observation: Observation,
}

pub enum LockState {
    /// By a request that was sent at this time.
    Held(Instant),
    HeldBy(String),
}

impl LeaseLock {
    pub fn new(client: Client, lease: LeaseRef, field_manager: String) -> Self {
        let (identity, observation) = (record::new_identity(), Observation::none(Instant::now()));
        Self { client, lease, field_manager, identity, stored: None, observation }
    }

    /// Takes or renews it for `duration`, unless another holder's time has yet to run out.
    pub async fn claim(&mut self, duration: Duration) -> Result<LockState, ApiError> {
        self.read().await?;
        let now = Instant::now();
        match self.observation.holder() {
            Some(rival) if rival != self.identity && now < self.observation.expiry(duration) => {
                Ok(LockState::HeldBy(rival.into()))
            }
            _ => self.write(self.observation.claimed_by(&self.identity, duration)).await.map(|()| LockState::Held(now)),
        }
    }

    pub async fn release(&mut self) -> Result<(), ApiError> {
        self.read().await?;
        match self.observation.holder() == Some(&self.identity) {
            true => self.write(self.observation.released()).await,
            false => Ok(()),
        }
    }

    async fn read(&mut self) -> Result<(), ApiError> {
        let resource = resource_of::<Lease>();
        let target = Target::of(&resource, &self.lease.namespace, &self.lease.name);
        let found = self.client.get(&resource, &target, Projection::default()).await?;
        self.observe(found)
    }

    async fn write(&mut self, record: LeaseSpec) -> Result<(), ApiError> {
        let (resource, verb) =
            (resource_of::<Lease>(), if self.stored.is_some() { Verb::Update } else { Verb::Create });
        let lease = Lease { metadata: self.stored.clone().unwrap_or_default(), spec: Some(record) };
        let body = serde_json::to_value(lease).map_err(ApiError::invalid)?;
        let write = Write::new(verb, &resource, &self.lease.namespace, &self.lease.name, &body);
        let stored = self.client.write(&resource, &write, &self.field_manager).await?;
        self.observe(stored)
    }

    fn observe(&mut self, object: Option<Object>) -> Result<(), ApiError> {
        let lease: Option<Lease> = object.map(|object| object.decode()).transpose().map_err(ApiError::invalid)?;
        let (metadata, record) = lease.map(|lease| (lease.metadata, lease.spec.unwrap_or_default())).unzip();
        self.observation.update(record.as_ref(), Instant::now());
        self.stored = metadata;
        Ok(())
    }
}
