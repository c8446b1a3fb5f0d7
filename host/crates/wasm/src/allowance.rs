//! Holds all of an instance's memories, together, to `limits.memory` and to the host's budget.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use pintle_runtime::{api::CallMemory, memory::MemoryAccount};
use prometheus_client::metrics::gauge::Gauge;
use wasmtime::{ResourceLimiterAsync, Result};

use crate::{
    budget::{Budget, PinnedMemory, Reservation},
    limits::{Breach, Limit},
};

const MAX_TABLE_ELEMENTS: usize = 1 << 20;
/// Of each of core instances, memories and tables. Toolchains that link dynamically use dozens.
const MAX_PARTS: usize = 256;
const MAX_MEMORIES: usize = 16;

pub(crate) struct Allowance {
    limit: u64,
    memory: u64,
    table_elements: usize,
    /// The total of all the controller's instances.
    gauge: Gauge,
    budget: Arc<Budget>,
    /// Of the call in progress.
    reservation: Option<Arc<Reservation>>,
}

impl Allowance {
    pub fn new(limit: u64, gauge: Gauge, budget: Arc<Budget>) -> Self {
        Self { limit, memory: 0, table_elements: 0, gauge, budget, reservation: None }
    }

    pub fn memory(&self) -> u64 {
        self.memory
    }

    pub fn begin_call(&mut self, account: MemoryAccount) {
        self.reservation = Some(self.budget.reserve(account, self.memory));
    }

    /// It lasts as long as the call in progress.
    pub fn reservation(&self) -> Weak<Reservation> {
        self.reservation.as_ref().map(Arc::downgrade).unwrap_or_default()
    }

    /// Between calls.
    pub fn pin(&self) -> PinnedMemory {
        self.budget.pin(self.memory)
    }

    pub fn end_call(&mut self) {
        if let Some(reservation) = self.reservation.take() {
            reservation.keep_warm(self.memory);
        }
    }
}

// These trap rather than refuse: a guest that is refused aborts, and that would not say why.
#[async_trait]
impl ResourceLimiterAsync for Allowance {
    async fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        let growth = (desired - current) as u64;
        if self.memory.saturating_add(growth) > self.limit {
            let message = format!("it went over its memory limit of {} bytes (limits.memory)", self.limit);
            return Err(Breach(Limit::Memory, message).into());
        }
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        let reservation = self.reservation.as_ref().expect("a guest runs only during a call");
        reservation.grow(growth).await.map_err(|cause| Breach(Limit::Memory, cause.to_string()))?;
        self.memory += growth;
        self.gauge.inc_by(growth as i64);
        Ok(true)
    }

    async fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        self.table_elements = self.table_elements.saturating_add(desired - current);
        if self.table_elements > MAX_TABLE_ELEMENTS {
            let message = format!("its tables went over the limit of {MAX_TABLE_ELEMENTS} elements");
            return Err(Breach(Limit::Memory, message).into());
        }
        Ok(true)
    }

    fn instances(&self) -> usize {
        MAX_PARTS
    }

    fn tables(&self) -> usize {
        MAX_PARTS
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        self.end_call();
        self.budget.free_warm(self.memory);
        self.gauge.dec_by(self.memory as i64);
    }
}
