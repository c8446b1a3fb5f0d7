//! One ClusterResourcePlacement: select, schedule, write Works, report.

use std::collections::BTreeMap;

use fleet_api::{PLACEMENT_GROUP, VERSION, member, work};
use pintle_sdk::Query;
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::Value;
use serde::Deserialize;

use crate::config::Config;
use crate::scheduling::{self, Decision, Member, PickedBy, Policy};
use crate::selection::{self, ResourceSelector, Selection};
use crate::status::{self, Progress, Status};
use crate::works::{self, Works};

const INVALID_NAME: &str = "InvalidName";

pub fn kind() -> Kind {
    Kind::new(PLACEMENT_GROUP, VERSION, "ClusterResourcePlacement")
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    resource_selectors: Vec<ResourceSelector>,
    policy: Value,
    #[serde(flatten)]
    ignored: BTreeMap<String, Value>,
}

pub fn reconcile(cx: &Context, key: &Key, config: &Config) -> Result<Action> {
    runtime::debug("reconciling a placement");
    let works = Works::by_member(cx, &key.name)?;
    let is_wanted = |placement: &Object| !placement.deleting();
    let Some(placement) = cx.object::<Object>()?.filter(is_wanted) else {
        // Only the server can tell a placement that is gone from one that the cache has yet to see.
        if !works.is_empty() && cx.objects(&kind()).live().get(&key.name)?.filter(is_wanted).is_none() {
            works.values().try_for_each(|works| works.delete(cx))?;
        }
        return Ok(Action::Done);
    };
    match place(cx, &placement, works, config) {
        // A mistake in the spec leaves the members as they are.
        Err(error) if [selection::INVALID, scheduling::INVALID, INVALID_NAME].contains(&error.reason()) => {
            cx.set_condition(&placement, status::refusal(&error))?;
            Err(error.clone().terminal(error.reason()))
        }
        outcome => outcome.map(|()| Action::Done),
    }
}

fn place(cx: &Context, placement: &Object, mut existing: BTreeMap<String, Works>, config: &Config) -> Result<()> {
    works::selector(placement.name()).context("the name must serve as a label's value").terminal(INVALID_NAME)?;
    let spec: Spec = placement.field("/spec").terminal(selection::INVALID)?.unwrap_or_default();
    let policy = Policy::parse(&spec.policy)?;
    warn_of_ignored_fields(cx, placement, &spec, &policy);
    let mut selection = Selection::gather(cx, config, &spec.resource_selectors)?;
    let decision = decide(cx, &policy, &existing)?;

    let versions = selection.manifests.iter().map(|(key, manifest)| (key.clone(), work::kind_of(manifest).version));
    let mut selected = versions.collect();
    let mut members = BTreeMap::new();
    let mut outcome = Ok(());
    for name in decision.members {
        let mut works = existing.remove(&name).unwrap_or_else(|| Works::none(placement.name(), &name));
        let written = works.sync(cx, &mut selection, &policy.digest, &mut selected);
        members.insert(name, Progress::of(&works, written.clone().err()));
        outcome = outcome.and(written);
    }
    for works in existing.values() {
        outcome = outcome.and(works.delete(cx));
    }

    let status = Status { selected, unread: selection.problems, shortfall: decision.shortfall, members };
    let (generation, now) = (placement.generation(), runtime::now());
    cx.update_status(placement, |stored| status.write(stored, generation, now))?;
    outcome
}

fn decide(cx: &Context, policy: &Policy, existing: &BTreeMap<String, Works>) -> Result<Decision> {
    let picked_by = |works: &Works| {
        if works.were_decided_by(&policy.digest) { PickedBy::ThisPolicy } else { PickedBy::AnEarlierPolicy }
    };
    let earlier = existing.iter().map(|(name, works)| (name.as_str(), picked_by(works))).collect();
    let decide_on = |members: Query<Object>| -> Result<Decision> {
        let now = runtime::now();
        let members: Vec<_> = members.list()?.iter().filter_map(|member| Member::of(member, now)).collect();
        Ok(policy.decide(&members, &earlier))
    };
    // A subscription would wake every placement for every heartbeat: `affected_by_member` does better.
    let decision = decide_on(cx.objects(&member::kind()).unsubscribed())?;
    if existing.keys().all(|name| decision.members.contains(name)) {
        return Ok(decision);
    }
    // Taking a placement away from a member is not left to a cache.
    decide_on(cx.objects(&member::kind()).live())
}

/// The placements for whose scheduling a member's change matters.
pub fn affected_by_member(event: &Event) -> Result<Vec<Key>> {
    let now = runtime::now();
    let (old, new) = match event {
        Event::Create { object, .. } => (None, Member::of(object, now)),
        Event::Update { old, new } => (Member::of(old, now), Member::of(new, now)),
        Event::Delete { object, .. } => (Member::of(object, now), None),
        Event::Generic { .. } => (None, None),
    };
    if old == new {
        return Ok(Vec::new());
    }
    let placements = Cluster::local().objects(&kind()).list()?;
    let affected = placements.iter().filter(|placement| {
        let policy = placement.field("/spec/policy").and_then(|policy| Policy::parse(&policy.unwrap_or_default()));
        policy.is_ok_and(|policy| policy.is_affected(old.as_ref(), new.as_ref()))
    });
    Ok(affected.map(AnyObject::key).collect())
}

/// Once for each generation.
fn warn_of_ignored_fields(cx: &Context, placement: &Object, spec: &Spec, policy: &Policy) {
    let fields: Vec<_> = spec.ignored.keys().map(String::as_str).chain(policy.ignored.iter().copied()).collect();
    if !fields.is_empty() && !status::has_observed(placement) {
        cx.warning(placement, "IgnoredFields", &format!("These fields have no effect here: {}", fields.join(", ")));
    }
}
