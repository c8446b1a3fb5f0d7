//! The members that a placement has to do with, and which of them its rollout holds back.

use std::collections::{BTreeMap, BTreeSet};

use pintle_sdk::prelude::*;

use crate::fleet::Fleet;
use crate::rollout::{Change, Health, Step};
use crate::scheduling::Decision;
use crate::spec::Spec;
use crate::works::{Plan, Removal, Works};

/// One member that has the placement, or is to get it.
pub struct Target {
    pub works: Works,
    /// `None` if the member is picked.
    pub removal: Option<Removal>,
    pub plan: Result<Plan>,
}

/// The members whose change must wait, and when that may end without an event.
pub fn roll_out(
    spec: &Spec,
    decision: &Decision,
    fleet: &Fleet,
    targets: &BTreeMap<String, Target>,
) -> (BTreeSet<String>, Action) {
    let changes = targets.iter().filter_map(|(member, target)| Some((member, target, target.change(spec)?)));
    let limits = match &spec.rolling_update {
        // A report changes no member.
        _ if spec.apply.report_only => return (BTreeSet::new(), Action::Done),
        Some(limits) => limits,
        None => {
            let held = changes.filter(|(.., change)| !matches!(change, Change::None | Change::Removing));
            return (held.map(|(member, ..)| member.clone()).collect(), Action::Done);
        }
    };
    let now = runtime::now();
    let steps = changes.map(|(member, target, change)| {
        let health = match change {
            Change::Add => Health::Unknown,
            _ => target.works.health(limits.unavailable_period, now),
        };
        Step { member, change, health, eligible: fleet.is_eligible(member) }
    });
    let steps: Vec<_> = steps.collect();
    let held = limits.held(decision.desired, &steps);
    let settling =
        steps.iter().filter_map(|step| if let Health::Settling(left) = step.health { Some(left) } else { None });
    let action = settling.min().filter(|_| !held.is_empty()).map_or(Action::Done, Action::RequeueAfter);
    (held.into_iter().map(Into::into).collect(), action)
}

impl Target {
    /// `None` if the member has no part in the rollout any more.
    fn change(&self, spec: &Spec) -> Option<Change> {
        let has_placement = self.works.picked_by(&spec.policy.digest).is_some();
        match (self.removal, has_placement) {
            (None, false) => Some(Change::Add),
            (None, true) if self.plan.as_ref().is_ok_and(|plan| plan.changes_member) => Some(Change::Update),
            (None, true) => Some(Change::None),
            (Some(_), true) => Some(Change::Remove),
            (Some(_), false) => self.works.are_unseen_by_the_agent().then_some(Change::Removing),
        }
    }
}
