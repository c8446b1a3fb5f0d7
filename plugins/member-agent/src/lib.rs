//! Applies a hub's Works to the cluster that the host runs in.
//!
//! Each Work is a key. Its reconcile reads the objects that it names, and so subscribes to them:
//! that is all there is to drift repair and to availability. The MemberCluster is a key too.

mod apply;
mod availability;
mod config;
mod contents;
mod hub;
mod inventory;
mod job;
mod marks;
mod membership;
mod outcome;
mod prune;
mod replacement;
mod status;
#[cfg(test)]
mod tests;
mod yielding;

use std::time::Duration;

use fleet_api::apply_strategy::ApplyStrategy;
use fleet_api::{CLUSTER_GROUP, PLACEMENT_GROUP, member, work};
use pintle_sdk::prelude::*;

use crate::apply::Applier;
use crate::config::{Config, HUB};
use crate::inventory::Inventory;
use crate::outcome::{Outcome, State};
use crate::status::Report;

/// The host forgets a key whose object is gone, with its subscriptions, unless the key asks to run again.
const STAY_SUBSCRIBED: Action = Action::RequeueAfter(Duration::from_secs(3600));

/// For what waits. As a rule an event comes first.
const LOOK_AGAIN: Action = Action::RequeueAfter(Duration::from_secs(600));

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
        .gate([work::kind()], Predicate::any([Predicate::generation_changed(), Predicate::annotations_changed()]))
        .watch(Watch::kind(&inventory::kind()).map(|event| inventory::to_work(event, &config.namespace)))
        .reconcile(membership, membership::report)
        .needs(on_works("works", "get"))
        .needs(on_works("works/status", "patch"))
        .needs(on_membership("memberclusters", "get"))
        .needs(on_membership("memberclusters/status", "patch"))
        .needs(Grant::new(PLACEMENT_GROUP, &["appliedworks"], &["get", "create", "patch", "delete"]))
        .needs(Grant::new(PLACEMENT_GROUP, &["appliedworks/status"], &["patch"]))
}

fn reconcile(cx: &Context, key: &Key) -> Result<Action> {
    let Some(work) = cx.object::<Object>()?.filter(|work| !work.deleting()) else {
        // That is no order. The objects stay, and so does the record of them.
        let Ok(mut inventory) = Inventory::of(key) else { return Ok(Action::Done) };
        inventory.tidy(&[])?;
        inventory.save(false)?;
        return Ok(if inventory.is_empty() { Action::Done } else { STAY_SUBSCRIBED });
    };
    let read = || -> Result<_> { Ok((work::manifests(&work)?, ApplyStrategy::of(&work)?, Inventory::of(key)?)) };
    let (manifests, strategy, mut inventory) = match read() {
        Ok(read) => read,
        Err(error) if error.is("NotSynced") => return Err(error),
        Err(error) => {
            let unpruned = &prune::put_off(&work, &error);
            let report = Report { outcomes: &[], unpruned, report_only: false, refusal: Some(&error) };
            cx.update_status(&work, |stored| report.write(stored, &work, runtime::now()))?;
            return Err(error.clone().terminal(error.reason()));
        }
    };

    inventory.identify_hub(cx, &work)?;
    let outcomes = Applier::new(cx, strategy, &mut inventory).apply(&manifests);
    let mut unpruned = Vec::new();
    if !strategy.report_only {
        unpruned = prune::carry_out(cx, &work, &mut inventory);
        inventory.tidy(&manifests)?;
        inventory.save(true)?;
    }
    let report = Report { outcomes: &outcomes, unpruned: &unpruned, report_only: strategy.report_only, refusal: None };
    cx.update_status(&work, |stored| report.write(stored, &work, runtime::now()))?;

    let all = || outcomes.iter().chain(&unpruned);
    all().find_map(Outcome::failure).map_or(Ok(()), Err)?;
    let waits = !unpruned.is_empty() || all().any(|outcome| matches!(outcome.state, State::Pending(_)));
    Ok(if waits { LOOK_AGAIN } else { Action::Done })
}
