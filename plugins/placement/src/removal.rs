//! A placement that is deleted.
//!
//! Its finalizer holds it only until the orders are in its Works, so it waits for no member. The Works
//! outlive it, until their agents have answered.

use std::time::Duration;

use fleet_api::{PLACEMENT_GROUP, crd_kind};
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::Value;

use crate::fleet::Fleet;
use crate::handover::Handover;
use crate::selection::Fate;
use crate::spec;
use crate::view::View;
use crate::works::{Goal, Plan, Removal, Works};

pub const FINALIZER: &str = "pintle.dev/placement";

/// How often to ask whether another placement has the objects that are kept for it.
const HANDOVER_POLL: Duration = Duration::from_secs(10);

/// A placement that is merely missing is no order: a restore may be under way. Its Works stay.
pub fn reconcile(cx: &Context, name: &str, deleted: Option<&Object>) -> Result<Action> {
    let removal = match deleted {
        Some(_) if is_being_uninstalled(cx)? => None,
        Some(placement) => Some(if spec::deletes_its_objects(placement) { Removal::Delete } else { Removal::Abandon }),
        None => None,
    };
    // Only the server is sure to know all Works, and all other placements that wait for their objects.
    let cached = View::cached(cx);
    let is_done = |works: &Works| works.retired().is_none() || works.objects().is_ok_and(|it| it.is_empty());
    let deletes_nothing = removal.is_none() && Works::by_member(&cached, name)?.values().all(is_done);
    let hub = if deletes_nothing { cached } else { View::live(cx) };

    let fleet = Fleet::read(&hub)?;
    let mut handover = Handover::new(&hub, &fleet, name);
    let (mut outcome, mut action) = (Ok(()), Action::Done);
    for (member, mut works) in fleet.works_of(&hub, name)? {
        let Some(removal) = works.retired().or(removal) else { continue };
        let written = plan(&works, removal, &member, &fleet, &mut handover).and_then(|plan| {
            if removal == Removal::Delete && !plan.kept.is_empty() {
                action = Action::RequeueAfter(HANDOVER_POLL);
            }
            works.carry_out(cx, Goal::Retire(removal), plan)
        });
        outcome = outcome.and(written);
    }
    outcome?;
    if let Some(placement) = deleted {
        cx.remove_finalizer(placement, FINALIZER)?;
    }
    Ok(action)
}

/// Takes a placement off one member.
pub fn plan(works: &Works, removal: Removal, member: &str, fleet: &Fleet, handover: &mut Handover) -> Result<Plan> {
    let fate = if removal == Removal::Delete { Fate::Delete } else { Fate::Release };
    let fate_of = |key: &Key, _: &Value| handover.review(fate, key, member);
    works.plan(Goal::Retire(removal), fleet.takes_orders(member), fate_of)
}

/// Deleting their CRD deletes all placements, and nobody has decided on any one of them.
fn is_being_uninstalled(hub: &Cluster) -> Result<bool> {
    let name = format!("clusterresourceplacements.{PLACEMENT_GROUP}");
    Ok(hub.objects(&crd_kind()).metadata_only().live().get(&name)?.is_none_or(|crd| crd.deleting()))
}
