//! Sends chosen objects of any kind from a hub to member clusters.
//!
//! Each ClusterResourcePlacement is a key. Its reconcile reads what it selects, and so subscribes to
//! just that: nothing here maps a changed object to its placements. Each MemberCluster is a key too.

mod config;
mod fleet;
mod handover;
mod incremental;
mod labels;
mod members;
mod placement;
mod removal;
mod rollout;
mod scheduling;
mod selection;
mod spec;
mod status;
mod targets;
#[cfg(test)]
mod tests;
mod unsupported;
mod view;
mod works;

use fleet_api::{CLUSTER_GROUP, PLACEMENT_GROUP, crd_kind, member, placement_kind, work};
use pintle_sdk::prelude::*;

use crate::config::Config;

#[controller(schema = include_str!("config.schema.json"))]
fn placement(config: &'static Config) -> Controller {
    let controller = Controller::new()
        .reconcile_keys(Watch::kind(&placement_kind()), |cx, key| placement::reconcile(cx, key, config))
        .filter(Predicate::generation_changed())
        .finalizer(removal::FINALIZER)
        .watch(Watch::every(config.watched_kinds()))
        .gate([Kind::any()], Predicate::new("manifest-changed", selection::manifest_changed))
        .watch(Watch::kind(&work::kind()).map(works::to_placement))
        .watch(Watch::kind(&member::kind()).map(fleet::affected_by_member))
        .reconcile(Watch::kind(&member::kind()), members::admit)
        .filter(Predicate::new("more-than-a-heartbeat", members::more_than_a_heartbeat))
        .finalize(members::FINALIZER, members::see_off)
        .reconcile_keys(Watch::every(unsupported::inert_kinds()), unsupported::refuse_inert)
        .needs(Grant::new(PLACEMENT_GROUP, &["clusterresourceplacements"], &["get", "patch"]))
        .needs(Grant::new(PLACEMENT_GROUP, &["clusterresourceplacements/status"], &["patch"]))
        .needs(Grant::new(PLACEMENT_GROUP, &["works"], &["create", "update", "delete"]))
        .needs(Grant::new(CLUSTER_GROUP, &["memberclusters"], &["get", "patch"]))
        .needs(Grant::new(CLUSTER_GROUP, &["memberclusters/status"], &["patch"]))
        .needs(Grant::new(&crd_kind().group, &["customresourcedefinitions"], &["get"]))
        .needs(Grant::events());
    members::access_kinds().iter().map(Watch::kind).fold(controller, Controller::owns_watch)
}
