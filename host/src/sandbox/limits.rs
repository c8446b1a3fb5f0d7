//! What one guest may take of the host.

use prometheus_client::metrics::gauge::Gauge;
use wasmtime::{ResourceLimiter, bail};

/// Given out in one call. A list takes one for each object.
pub const MAX_HANDLES: usize = 500_000;
/// Streams and the like, open at once.
pub const MAX_WASI_HANDLES: usize = 1024;
/// From one `map`, or enqueued by one reconcile.
pub const MAX_KEYS: usize = 50_000;
pub const MAX_KEY_BYTES: usize = crate::model::Key::MAX_BYTES;
pub const MAX_RANDOM_BYTES: u32 = 1 << 20;
/// Copied out of the guest in one call to the host. The API server takes 3 MiB.
pub const MAX_TRANSFER_BYTES: usize = 16 << 20;
/// Of a log line or an error's message. The rest is cut off.
pub const MAX_TEXT_BYTES: usize = 8 << 10;
pub const MAX_LOG_FIELDS: usize = 32;

const MAX_TABLE_ELEMENTS: usize = 1 << 20;
/// Of each of core instances, memories and tables. Toolchains that link dynamically use dozens.
const MAX_PARTS: usize = 256;
const MAX_MEMORIES: usize = 16;

pub fn clip(mut text: String) -> String {
    if text.len() > MAX_TEXT_BYTES {
        text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
        text.push('…');
        text.shrink_to_fit();
    }
    text
}

/// Holds all of an instance's memories, together, to `limits.memory`.
pub struct Allowance {
    limit: u64,
    memory: u64,
    table_elements: usize,
    /// The total of all the controller's instances.
    gauge: Gauge,
}

impl Allowance {
    pub fn new(limit: u64, gauge: Gauge) -> Self {
        Self { limit, memory: 0, table_elements: 0, gauge }
    }

    pub fn memory(&self) -> u64 {
        self.memory
    }
}

// These trap rather than refuse: a guest that is refused aborts, and that would not say why.
impl ResourceLimiter for Allowance {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        let growth = (desired - current) as u64;
        if self.memory.saturating_add(growth) > self.limit {
            bail!("it went over its memory limit of {} bytes (limits.memory)", self.limit);
        }
        let possible = maximum.is_none_or(|maximum| desired <= maximum);
        if possible {
            self.memory += growth;
            self.gauge.inc_by(growth as i64);
        }
        Ok(possible)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.table_elements = self.table_elements.saturating_add(desired - current);
        if self.table_elements > MAX_TABLE_ELEMENTS {
            bail!("its tables went over the limit of {MAX_TABLE_ELEMENTS} elements");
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
        self.gauge.dec_by(self.memory as i64);
    }
}
