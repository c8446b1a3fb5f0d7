//! A guest's config and limits, and the meters of what it uses.

use std::{sync::atomic::AtomicU64, time::Duration};

use prometheus_client::metrics::{counter::Counter, gauge::Gauge};
use smol_str::SmolStr;

use crate::Breaches;

pub struct Settings {
    pub controller_name: SmolStr,
    /// JSON.
    pub config: String,
    pub memory_limit: u64,
    pub timeout: Duration,
    pub usage: Usage,
}

/// What a controller's guests cost. Clones count together.
#[derive(Clone, Default)]
pub struct Usage {
    /// With the host calls that they make.
    pub cpu_seconds: Counter<f64, AtomicU64>,
    /// Linear memory, over all instances.
    pub memory_bytes: Gauge,
    pub breaches: Breaches,
}
