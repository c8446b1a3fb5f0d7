//! A guest's config and limits, and the meters of what it uses.

use std::{sync::atomic::AtomicU64, time::Duration};

use pintle_core::{Installation, description::Description};
use pintle_runtime::{api::HostApi, children::Caller};
use prometheus_client::metrics::{counter::Counter, gauge::Gauge};
use smol_str::SmolStr;

use crate::Breaches;

pub struct Settings {
    /// [`pintle_core::ControllerId::mark`].
    pub controller_name: SmolStr,
    /// A tenant's, or else empty.
    pub namespace: SmolStr,
    pub installation: Option<Installation>,
    /// JSON.
    pub config: String,
    pub memory_limit: u64,
    pub timeout: Duration,
    pub usage: GuestUsage,
}

impl Settings {
    pub(crate) fn caller<'a>(&'a self, api: &'a dyn HostApi, description: &'a Description) -> Caller<'a> {
        Caller { api, controller: &self.controller_name, installation: self.installation.as_ref(), description }
    }
}

/// What a controller's guests cost. Clones count together.
#[derive(Clone, Default)]
pub struct GuestUsage {
    /// With the host calls that they make.
    pub cpu_seconds: Counter<f64, AtomicU64>,
    /// Linear memory, over all instances.
    pub memory_bytes: Gauge,
    pub breaches: Breaches,
}
