//! The ways in which watches, discovery, queues and writes have failed in other controller hosts.

mod caches;
mod discovery;
mod mailbox;
mod outages;
mod scale;
mod watches;
mod writes;

use crate::rig::*;

/// Has the fixture report every event of a Widget.
const OBSERVED: &str = "watches: [{kind: Widget, predicates: [{callback: observe}]}]";

/// A bench that reaches the server through a fault proxy, and is quick to try again.
fn behind_proxy(cluster: &Cluster, tune: impl FnOnce(Host) -> Host) -> (Bench, Proxy) {
    let proxy = Proxy::to(cluster);
    let host = Host::new(cluster).through(&proxy).timer("retry-cap", "200ms");
    (Bench::with(tune(host)), proxy)
}

/// The events of one object that the fixture's predicate has seen, such as `create`.
fn events_of(bench: &Bench, name: &str) -> Vec<Value> {
    let reports = bench.reports(json!({"call": "accept", "name": name}));
    reports.into_iter().map(|mut report| report["event"].take()).collect()
}
