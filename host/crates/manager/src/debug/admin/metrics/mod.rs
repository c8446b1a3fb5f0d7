//! The page that Prometheus scrapes.
//!
//! The layers below only count. Each scrape reads what exists at that moment, so the series of a
//! removed controller or a stopped informer go with it.

mod controllers;
mod informers;
pub mod lasting;
mod page;
mod process;

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::SystemTime,
};

use pintle_kube::request_counts;
use prometheus_client::{
    collector::Collector,
    encoding::DescriptorEncoder,
    metrics::{counter::ConstCounter, gauge::ConstGauge},
    registry::Registry,
};

use self::page::{Exposition, flag, gauge, labels};
use crate::Host;

pub fn registry(host: Arc<Host>, lease: Option<String>, dropped_log_lines: &'static AtomicU64) -> Registry {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(HostCollector { host, lease, dropped_log_lines, started: SystemTime::now() }));
    registry
}

struct HostCollector {
    host: Arc<Host>,
    lease: Option<String>,
    dropped_log_lines: &'static AtomicU64,
    started: SystemTime,
}

impl Collector for HostCollector {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let mut page = Exposition(encoder);
        page.family(
            "pintle_build_info",
            "Always 1, with the host's version as a label.",
            [(labels([("version", env!("CARGO_PKG_VERSION"))]), gauge(1))],
        )?;
        page.family(
            "leader_election_master_status",
            "1 while this host holds the Lease, and 0 while it stands by.",
            self.lease.iter().map(|name| (labels([("name", name)]), flag(self.host.gate().is_open()))),
        )?;
        page.family(
            "rest_client_requests",
            "Requests to API servers.",
            request_counts().into_iter().map(|(it, count)| {
                (labels([("code", &it.code), ("host", &it.host), ("method", &it.method)]), ConstCounter::new(count))
            }),
        )?;
        let dropped = ConstCounter::new(self.dropped_log_lines.load(Ordering::Relaxed));
        page.single("pintle_unwritten_log_lines", "Lines that the log's reader did not take in time.", Some(dropped))?;
        let budget = self.host.budget();
        for (name, help, value) in [
            ("pintle_memory_budget_bytes", "What instances, live reads and compilers may take.", budget.limits.budget),
            ("pintle_memory_used_bytes", "What they have of that.", budget.used()),
            ("pintle_memory_waiting_calls", "Calls that wait for more.", budget.waiting() as u64),
        ] {
            page.single(name, help, Some(ConstGauge::new(value)))?;
        }
        controllers::write(&mut page, &self.host.controllers())?;
        informers::write(&mut page, &self.host.informer_statuses())?;
        process::write(&mut page, self.started)
    }
}

impl fmt::Debug for HostCollector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostCollector").finish_non_exhaustive()
    }
}
