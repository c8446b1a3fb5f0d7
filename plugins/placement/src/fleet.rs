//! The MemberClusters, as a placement sees them.

use std::collections::{BTreeMap, BTreeSet};

use fleet_api::member::{self, Report};
use fleet_api::{placement_kind, work};
use pintle_sdk::prelude::*;

use crate::scheduling::{Decision, Member, PickedBy, Policy};
use crate::view::View;
use crate::works::{self, Works};

pub struct Fleet {
    /// `None` for one that is leaving.
    members: BTreeMap<String, Option<Member>>,
    taking_orders: BTreeSet<String>,
}

impl Fleet {
    pub fn read(hub: &View) -> Result<Self> {
        // A subscription would wake every placement for every heartbeat: `affected_by_member` does better.
        let (objects, now) = (hub.objects(&member::kind()).unsubscribed().list()?, runtime::now());
        let taking_orders = objects.iter().filter(|it| Report::of(it).takes_orders);
        Ok(Self {
            members: objects.iter().map(|it| (it.name().into(), Member::of(it, now))).collect(),
            taking_orders: taking_orders.map(|it| it.name().into()).collect(),
        })
    }

    /// A placement's Works, by member. Those of a member that is leaving are no longer its business.
    pub fn works_of(&self, hub: &View, placement: &str) -> Result<BTreeMap<String, Works>> {
        let mut works = Works::by_member(hub, placement)?;
        works.retain(|member, _| !self.is_leaving(member));
        Ok(works)
    }

    pub fn names(&self) -> Vec<String> {
        self.members.keys().cloned().collect()
    }

    /// The members that fit the policy, and that it cannot pick until they are eligible again.
    pub fn awaited_by(&self, policy: &Policy) -> impl Iterator<Item = String> {
        let is_awaited = |member: &Member| !member.is_eligible() && policy.admits(member);
        self.members.iter().filter(move |(_, it)| it.as_ref().is_some_and(is_awaited)).map(|(name, _)| name.clone())
    }

    pub fn has(&self, member: &str) -> bool {
        self.members.contains_key(member)
    }

    pub fn is_leaving(&self, member: &str) -> bool {
        matches!(self.members.get(member), Some(None))
    }

    pub fn takes_orders(&self, member: &str) -> bool {
        self.taking_orders.contains(member)
    }

    pub fn is_eligible(&self, member: &str) -> bool {
        self.members.get(member).and_then(Option::as_ref).is_some_and(Member::is_eligible)
    }

    pub fn decide(&self, policy: &Policy, works: &BTreeMap<String, Works>) -> Decision {
        let earlier = works.iter().filter_map(|(name, works)| Some((name.as_str(), works.picked_by(&policy.digest)?)));
        let earlier: BTreeMap<_, _> = earlier.collect();
        // A restore may bring the Works back before their MemberCluster.
        let missing = earlier.iter().filter(|&(name, &by)| by == PickedBy::ThisPolicy && !self.has(name));
        let members = self.members.values().flatten().cloned().chain(missing.map(|(name, _)| Member::unknown(name)));
        policy.decide(&members.collect::<Vec<_>>(), &earlier)
    }
}

/// The placements for whose scheduling or rollout a member's change matters.
pub fn affected_by_member(event: &Event) -> Result<Vec<Key>> {
    let (old, new) = match event {
        Event::Create { object, .. } => (None, Some(object)),
        Event::Update { old, new } => (Some(old), Some(new)),
        Event::Delete { object, .. } => (Some(object), None),
        Event::Generic { .. } => (None, None),
    };
    let (hub, now) = (Cluster::local(), runtime::now());
    let took_orders = old.is_some_and(|it| Report::of(it).takes_orders);
    let takes_orders = new.is_some_and(|it| Report::of(it).takes_orders);
    let (old, new) = (old.and_then(|it| Member::of(it, now)), new.and_then(|it| Member::of(it, now)));

    let mut affected = Vec::new();
    if (took_orders, old.as_ref().map(Member::is_eligible)) != (takes_orders, new.as_ref().map(Member::is_eligible)) {
        let works = hub.objects(&work::kind()).in_namespace(&member::namespace_of(event.object().name()));
        affected.extend(works.list()?.iter().filter_map(works::placement_of));
    }
    if old != new || took_orders != takes_orders {
        for placement in hub.objects(&placement_kind()).list()? {
            let policy = placement.field("/spec/policy").and_then(|policy| Policy::parse(&policy.unwrap_or_default()));
            if took_orders != takes_orders || policy.is_ok_and(|it| it.is_affected(old.as_ref(), new.as_ref())) {
                affected.push(placement.key());
            }
        }
    }
    Ok(affected)
}
