//! One placement's Works for one member: finding them, and what they say.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fleet_api::apply_strategy::is_report_only;
use fleet_api::work::{self, APPLIED, AVAILABLE, NOT_TRACKABLE};
use fleet_api::{items, member, placement_kind};
use pintle_sdk::k8s_openapi::jiff::Timestamp;
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{self, Value};

use crate::rollout::Health;
use crate::scheduling::PickedBy;
use crate::selection::{self, CrdUids, Definitions};
use crate::view::View;

pub(super) const PARENT: &str = "kubernetes-fleet.io/parent-CRP";

/// The digest of the policy that picked the member. The Works are the only record of that decision.
pub(super) const POLICY: &str = "pintle.dev/policy";

/// The UID of the placement that wrote the Work. After a restore the placement has another.
pub(super) const ORIGIN: &str = "pintle.dev/placement-uid";

/// The [`Removal`] of a placement that has left the member. Its Works go when the agent is done.
pub(super) const RETIRED: &str = "pintle.dev/retired";

/// The UID of the CRD of each custom kind in the Works. A CRD that was installed again has another.
pub(super) const CRD_UIDS: &str = "pintle.dev/crd-uids";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Removal {
    Delete,
    Abandon,
}

impl Removal {
    /// Like an order, it holds for the Work with this UID alone, and not for a copy from a backup.
    pub(super) fn mark(self, work_uid: &str) -> String {
        format!("{self:?}/{work_uid}")
    }
}

pub struct Works {
    pub(super) placement: String,
    pub(super) member: String,
    pub(super) by_number: BTreeMap<u32, Object>,
    /// By the Work's name.
    conditions: BTreeMap<String, Value>,
}

/// Wakes a Work's placement, even one that is gone.
pub fn to_placement(event: &Event) -> Result<Vec<Key>> {
    Ok(event.objects().filter_map(placement_of).collect())
}

pub fn placement_of(work: &Object) -> Option<Key> {
    work.label(PARENT).map(|name| Key::new(&placement_kind(), "", name))
}

/// Fails if the name cannot be a label's value.
pub fn selector(placement: &str) -> Result<Selector> {
    Selector::from_labels([(PARENT, placement)])
}

impl Works {
    pub fn none(placement: &str, member: &str) -> Self {
        Self {
            placement: placement.into(),
            member: member.into(),
            by_number: BTreeMap::new(),
            conditions: BTreeMap::new(),
        }
    }

    pub fn by_member(hub: &View, placement: &str) -> Result<BTreeMap<String, Self>> {
        let mut found = BTreeMap::new();
        let Ok(ours) = selector(placement) else { return Ok(found) };
        for work in hub.objects(&work::kind()).labels(&ours).list()? {
            if let Some(member) = member::of_namespace(work.namespace())
                && let Some(number) = number_in(work.name(), placement)
            {
                let works = found.entry(member.to_owned()).or_insert_with(|| Self::none(placement, member));
                works.insert(number, work);
            }
        }
        Ok(found)
    }

    /// The host must expand and scan a whole Work to answer for any part of it, so its small parts are fetched at once.
    pub(super) fn insert(&mut self, number: u32, work: Object) {
        work.annotations();
        self.conditions.insert(work.name().into(), work::conditions(&work));
        self.by_number.insert(number, work);
    }

    /// A condition of one of them, if the agent reported it for that Work's present generation.
    pub fn current(&self, work: &Object, type_: &str) -> Option<Condition> {
        work::current_in(&self.conditions[work.name()], work, type_)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Object> {
        self.by_number.values()
    }

    pub fn objects(&self) -> Result<BTreeSet<Key>> {
        let mut keys = BTreeSet::new();
        for work in self.iter() {
            keys.extend(work::manifests(work)?.iter().map(work::key_of));
        }
        Ok(keys)
    }

    /// `None` if the member does not have the placement.
    pub fn picked_by(&self, policy: &str) -> Option<PickedBy> {
        let is_current = self.iter().any(|work| work.annotation(POLICY) == Some(policy));
        let picked_by = if is_current { PickedBy::ThisPolicy } else { PickedBy::AnEarlierPolicy };
        (!self.by_number.is_empty() && self.retired().is_none()).then_some(picked_by)
    }

    pub fn retired(&self) -> Option<Removal> {
        let deletes =
            self.iter().filter_map(|work| Some(work.annotation(RETIRED)? == Removal::Delete.mark(work.uid())));
        Some(if deletes.reduce(|all, this| all && this)? { Removal::Delete } else { Removal::Abandon })
    }

    pub fn definitions(&self) -> Result<Definitions> {
        let mut placed = BTreeSet::new();
        for work in self.iter() {
            placed.extend(work::manifests(work)?.iter().filter_map(selection::kind_defined_by));
        }
        Ok(Definitions { placed, uids: self.crd_uids() })
    }

    /// The lowest Work is written last, so after a write that failed it has the older word.
    pub(super) fn crd_uids(&self) -> CrdUids {
        let marks = self.by_number.values().rev().filter_map(|work| work.annotation(CRD_UIDS));
        marks.filter_map(|mark| serde_json::from_str::<CrdUids>(mark).ok()).flatten().collect()
    }

    pub fn are_report_only(&self) -> bool {
        self.iter().any(is_report_only)
    }

    /// Whether they were written for an earlier placement of this name, as on a restored hub. What they
    /// hold and the hub lacks may then be yet to come.
    pub fn are_inherited_by(&self, placement: &Object) -> bool {
        // Works from before there was such a mark are vouched for by the status, which a restore drops.
        let is_listed = || {
            let statuses = placement.field("/status/placementStatuses").ok().flatten().unwrap_or_default();
            items(&statuses).iter().any(|entry| entry["clusterName"] == *self.member)
        };
        self.iter().any(|work| work.annotation(ORIGIN).map_or_else(|| !is_listed(), |uid| uid != placement.uid()))
    }

    pub fn are_unseen_by_the_agent(&self) -> bool {
        self.iter().any(|work| self.current(work, APPLIED).is_none() && !is_report_only(work))
    }

    pub fn health(&self, unavailable_period: Duration, now: Timestamp) -> Health {
        let health_of = |work: &Object| match self.current(work, AVAILABLE) {
            // What the member runs is its own, and is presumed to work.
            _ if is_report_only(work) => Health::Available,
            Some(it) if it.status == Some(false) => Health::Unavailable,
            Some(it) if it.is_true() && it.reason == NOT_TRACKABLE => {
                let since = available_since(&self.conditions[work.name()]);
                let passed = since.and_then(|since| since.duration_until(now).try_into().ok());
                match unavailable_period.saturating_sub(passed.unwrap_or_default()) {
                    Duration::ZERO => Health::Available,
                    left => Health::Settling(left),
                }
            }
            Some(it) if it.is_true() => Health::Available,
            _ => Health::Unknown,
        };
        self.iter().map(health_of).min().unwrap_or(Health::Unknown)
    }
}

fn available_since(status: &Value) -> Option<Timestamp> {
    items(&status["conditions"]).iter().find(|it| it["type"] == AVAILABLE)?["lastTransitionTime"].as_str()?.parse().ok()
}

pub(super) fn name(placement: &str, number: u32) -> String {
    match number {
        0 => format!("{placement}-work"),
        _ => format!("{placement}-work-{number}"),
    }
}

fn number_in(work: &str, placement: &str) -> Option<u32> {
    let number = work.rsplit('-').next()?.parse::<u16>().map_or(0, u32::from);
    (work == name(placement, number)).then_some(number)
}
