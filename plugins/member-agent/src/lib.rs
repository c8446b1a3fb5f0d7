//! Applies a hub's Works to the cluster that the host runs in.
//!
//! Each Work is a key. Its reconcile reads the objects that it names, and so subscribes to them:
//! that is all there is to drift repair and to availability. The MemberCluster is a key too.

mod apply;
mod availability;
mod config;
mod inventory;
mod marks;
mod membership;
mod prune;
mod status;
#[cfg(test)]
mod tests;

use std::time::Duration;

use fleet_api::{CLUSTER_GROUP, PLACEMENT_GROUP, member, work};
use pintle_sdk::prelude::*;

use crate::config::{Config, HUB};
use crate::inventory::Inventory;

/// The host forgets a key whose object is gone, with its subscriptions, unless the key asks to run again.
const STAY_SUBSCRIBED: Action = Action::RequeueAfter(Duration::from_secs(3600));

#[controller(schema = include_str!("config.schema.json"))]
fn member_agent(config: &'static Config) -> Controller {
    // The hub lets the agent see these and nothing else, so no informer may be wider.
    let works = Watch::kind(&work::kind()).in_cluster(HUB).in_namespace(&config.namespace);
    let own_name = format!("metadata.name={}", config.member_name);
    let membership = Watch::kind(&member::kind()).in_cluster(HUB).fields(&own_name);
    let on_works = |resource, verb| {
        Grant::new(PLACEMENT_GROUP, &[resource], &[verb]).in_cluster(HUB).in_namespaces(&[&config.namespace])
    };
    let on_membership =
        |resource, verb| Grant::new(CLUSTER_GROUP, &[resource], &[verb]).in_cluster(HUB).named(&[&config.member_name]);

    Controller::new()
        .reconcile_keys(works, reconcile)
        .gate([work::kind()], Predicate::generation_changed())
        .watch(Watch::kind(&inventory::kind()).map(|event| inventory::to_work(event, &config.namespace)))
        .reconcile(membership, membership::report)
        .needs(on_works("works", "get"))
        .needs(on_works("works/status", "patch"))
        .needs(on_membership("memberclusters", "get"))
        .needs(on_membership("memberclusters/status", "patch"))
        .needs(Grant::new(PLACEMENT_GROUP, &["appliedworks"], &["get", "create", "delete"]))
        .needs(Grant::new(PLACEMENT_GROUP, &["appliedworks/status"], &["patch"]))
}

/// A Work that is gone is one with no manifests, until its inventory is empty.
fn reconcile(cx: &Context, key: &Key) -> Result<Action> {
    let work = cx.object::<Object>()?.filter(|work| !work.deleting());
    let manifests = work.as_ref().map(work::manifests).transpose().terminal("Malformed")?.unwrap_or_default();
    let mut inventory = Inventory::of(key)?;

    let outcomes = apply::all(key, &manifests, &mut inventory)?;
    let pruned = prune::dropped(key, &manifests, &mut inventory);
    inventory.save(work.is_some())?;
    if let Some(work) = &work {
        let now = runtime::now();
        cx.update_status(work, |stored| status::write(stored, &outcomes, work.generation(), now))?;
    }
    let failure = outcomes.into_iter().find_map(apply::Outcome::into_failure);
    failure.map_or(pruned, Err)?;
    Ok(if work.is_none() && !inventory.is_empty() { STAY_SUBSCRIBED } else { Action::Done })
}
