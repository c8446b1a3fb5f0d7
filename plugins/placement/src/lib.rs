//! Sends chosen objects of any kind from a hub to member clusters.
//!
//! Each ClusterResourcePlacement is a key. Its reconcile reads what it selects, and so subscribes to
//! just that: nothing here maps a changed object to its placements. Each MemberCluster is a key too.

mod config;
mod members;
mod packing;
mod placement;
mod scheduling;
mod selection;
mod status;
#[cfg(test)]
mod tests;
mod works;

use fleet_api::{CLUSTER_GROUP, PLACEMENT_GROUP, member, work};
use pintle_sdk::prelude::*;

use crate::config::Config;

#[controller(schema = include_str!("config.schema.json"))]
fn placement(config: &'static Config) -> Controller {
    let controller = Controller::new()
        .reconcile_keys(Watch::kind(&placement::kind()), |cx, key| placement::reconcile(cx, key, config))
        .filter(Predicate::generation_changed())
        .watch(Watch::every(config.watched_kinds()))
        .gate([Kind::any()], Predicate::new("manifest-changed", selection::manifest_changed))
        .watch(Watch::kind(&work::kind()).map(works::to_placement))
        .watch(Watch::kind(&member::kind()).map(placement::affected_by_member))
        .reconcile(Watch::kind(&member::kind()), members::admit)
        .filter(Predicate::new("more-than-a-heartbeat", members::more_than_a_heartbeat))
        .finalize(members::FINALIZER, members::see_off)
        .needs(Grant::new(PLACEMENT_GROUP, &["clusterresourceplacements"], &["get"]))
        .needs(Grant::new(PLACEMENT_GROUP, &["clusterresourceplacements/status"], &["patch"]))
        .needs(Grant::new(PLACEMENT_GROUP, &["works"], &["create", "update", "delete"]))
        .needs(Grant::new(CLUSTER_GROUP, &["memberclusters"], &["get", "patch"]))
        .needs(Grant::new(CLUSTER_GROUP, &["memberclusters/status"], &["patch"]))
        .needs(Grant::events());
    members::access_kinds().iter().map(Watch::kind).fold(controller, Controller::owns_watch)
}
