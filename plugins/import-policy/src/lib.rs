//! Keeps a PediaCluster with current credentials for each object that a policy selects.
//!
//! ```text
//! ClusterImportPolicy -> a PediaClusterLifecycle for each source -> a PediaCluster
//! ```
//!
//! Only those three kinds are declared. Sources and references are simply read: the host starts
//! their informers, wakes whoever read an object that changes, and stops what nobody reads any more.

mod api;
mod kinds;
mod lifecycle;
mod policy;
mod problem;
mod template;
#[cfg(test)]
mod tests;

use pintle_sdk::prelude::*;

use crate::api::{ClusterImportPolicy, PediaClusterLifecycle, pedia_clusters};

#[controller]
fn import_policy() -> Controller {
    let lifecycles = Kind::of::<PediaClusterLifecycle>();
    let policy_group = lifecycles.group.clone();
    Controller::of::<ClusterImportPolicy>(policy::reconcile)
        .filter(Predicate::generation_changed())
        .owns::<PediaClusterLifecycle>()
        .reconcile_keys(Watch::kind(&lifecycles), lifecycle::reconcile)
        .watch(Watch::kind(&pedia_clusters()).to_owner(&lifecycles))
        .gate([lifecycles, pedia_clusters()], Predicate::new("more-than-status", is_more_than_status))
        .needs(Grant::new(
            &policy_group,
            &["clusterimportpolicies/status", "pediaclusterlifecycles/status"],
            &["patch"],
        ))
        .needs(Grant::new(&policy_group, &["clusterimportpolicies"], &["get"]))
        .needs(Grant::new(&policy_group, &["pediaclusterlifecycles"], &["get", "create", "patch", "delete"]))
        .needs(Grant::new(&pedia_clusters().group, &["pediaclusters"], &["get", "create", "patch"]))
        .needs(Grant::events())
}

/// Clusterpedia writes a PediaCluster's status all the time, and a lifecycle's is our own.
fn is_more_than_status(event: &Event) -> bool {
    let Event::Update { old, new } = event else {
        return true;
    };
    old.generation() != new.generation()
        || old.owners() != new.owners()
        || old.labels() != new.labels()
        || old.annotations() != new.annotations()
}
