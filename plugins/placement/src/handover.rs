//! Objects that pass from one placement to another.
//!
//! Placements are reconciled and rolled out independently. So the one that lets go of an object keeps
//! it in its Works until the other has it too, or the agent would delete it in between.

use std::collections::{BTreeMap, BTreeSet};

use fleet_api::placement_kind;
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::Value;

use crate::fleet::Fleet;
use crate::scheduling::Policy;
use crate::selection::{Fate, ResourceSelector, any_selects};
use crate::view::View;
use crate::works::Works;

/// It reads nothing until an object is to be deleted.
pub struct Handover<'a> {
    hub: &'a View<'a>,
    fleet: &'a Fleet,
    placement: &'a str,
    others: Option<Vec<Other>>,
}

struct Other {
    name: String,
    selectors: Vec<ResourceSelector>,
    /// `None` if it is refused. Once mended, it may pick any member.
    policy: Option<Policy>,
    /// The objects in its Works, for each member that it picks or may yet pick.
    placed: Option<BTreeMap<String, BTreeSet<Key>>>,
}

impl<'a> Handover<'a> {
    pub fn new(hub: &'a View<'a>, fleet: &'a Fleet, placement: &'a str) -> Self {
        Self { hub, fleet, placement, others: None }
    }

    /// Turns `Delete` into `Keep` while another placement has yet to bring the object to the member.
    pub fn review(&mut self, fate: Fate, key: &Key, member: &str) -> Result<Fate> {
        if fate != Fate::Delete {
            return Ok(fate);
        }
        if self.others.is_none() {
            let all = self.hub.objects(&placement_kind()).list()?;
            self.others = Some(all.iter().filter(|it| it.name() != self.placement).filter_map(Other::of).collect());
        }
        for other in self.others.iter_mut().flatten() {
            if any_selects(&other.selectors, self.hub, key)? && other.lacks(self.hub, self.fleet, key, member)? {
                return Ok(Fate::Keep);
            }
        }
        Ok(Fate::Delete)
    }
}

impl Other {
    /// `None` for one that places nothing.
    fn of(placement: &Object) -> Option<Self> {
        let spec: Value = placement.field("/spec").ok()??;
        if placement.deleting() || spec["strategy"]["applyStrategy"]["type"] == "ReportDiff" {
            return None;
        }
        let selectors = ResourceSelector::meant_by(&spec["resourceSelectors"]);
        let policy = Policy::parse(&spec["policy"]).ok();
        Some(Self { name: placement.name().into(), selectors, policy, placed: None })
    }

    fn lacks(&mut self, hub: &View, fleet: &Fleet, key: &Key, member: &str) -> Result<bool> {
        if self.placed.is_none() {
            let works = fleet.works_of(hub, &self.name)?;
            let members = match &self.policy {
                Some(policy) => {
                    fleet.decide(policy, &works).members.into_iter().chain(fleet.awaited_by(policy)).collect()
                }
                None => fleet.names(),
            };
            let mut placed = BTreeMap::new();
            for member in members {
                let applied = works.get(&member).filter(|works| !works.are_report_only());
                placed.insert(member, applied.map(Works::objects).transpose()?.unwrap_or_default());
            }
            self.placed = Some(placed);
        }
        // Without its MemberCluster, as during a restore, nobody can tell whether a member will be picked.
        let objects = self.placed.as_ref().and_then(|placed| placed.get(member));
        Ok(objects.map_or(!fleet.has(member), |objects| !objects.contains(key)))
    }
}
