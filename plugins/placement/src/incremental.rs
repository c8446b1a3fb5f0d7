//! The two commonest changes, without going over the whole selection: an edit of an object that is placed
//! already, and an agent's report.
//!
//! The last reconcile left each member either up to date or held back, and the status says which. So an edit
//! rewrites just the Work that has the object, and a member whose turn comes gets the objects in which it
//! differs from one that is up to date. Nothing here adds, moves or deletes an object. All else is left to a
//! full reconcile.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use fleet_api::{CLUSTER_GROUP, PLACEMENT_GROUP, orders, placement_kind, work};
use pintle_sdk::prelude::*;

use crate::config::Config;
use crate::fleet::Fleet;
use crate::selection::{self, Manifests, any_selects};
use crate::spec::Spec;
use crate::status::{Progress, Standing, Status};
use crate::targets::{Target, roll_out};
use crate::unsupported;
use crate::view::View;
use crate::works::{self, Plan, Works};

/// Whether other objects are placed depends on these, or they are read through a second informer.
const ENTANGLED: [(&str, &str); 3] = [("", "Service"), ("", "PersistentVolumeClaim"), ("apps", "StatefulSet")];

/// What is to be written. Working it out writes nothing.
struct Step {
    /// From the server. A cached status could be too old to say who is held back.
    placement: Object,
    status: Status,
    /// One that is held back has nothing due.
    members: BTreeMap<String, (Works, Option<Due>)>,
    action: Action,
}

/// The numbers of the Works to rewrite, and the manifests for them.
type Due = (BTreeSet<u32>, Rc<Manifests>);

/// `None` if it takes a full reconcile.
pub fn reconcile(cx: &Context, placement: &Object, config: &Config) -> Result<Option<Action>> {
    let Some(changes) = cx.changes() else { return Ok(None) };
    if changes.is_empty() {
        return Ok(Some(Action::Done));
    }
    let Some(Step { placement, mut status, members, action }) = plan(cx, placement, config, &changes) else {
        cx.discard_changes();
        return Ok(None);
    };
    for (member, (mut works, due)) in members {
        if let Some((numbers, manifests)) = &due {
            numbers.iter().try_for_each(|&number| works.replace(cx, number, manifests))?;
        }
        status.add(member, true, Progress::of(&works, due.is_none(), None));
    }
    status.update_progress(cx, &placement)?;
    Ok(Some(action))
}

/// An error gives `None` too: the full reconcile meets it again, and reports it.
fn plan(cx: &Context, cached: &Object, config: &Config, changes: &[Event]) -> Option<Step> {
    let (spec, hub) = (Spec::of(cached).ok()?, View::cached(cx));
    let wanted = |key: &Key, kind: &Kind| {
        let is_selected = !key.namespace.is_empty()
            && !config.reserves(&key.namespace)
            && config.admits(kind)
            && any_selects(&spec.selectors, &hub, key).ok()?;
        let object = is_selected.then(|| cx.objects(kind).in_namespace(&key.namespace).get(&key.name))?.ok()??;
        selection::manifest_of(cx, &object).ok()?.filter(|manifest| !unsupported::is_envelope(manifest))
    };
    let mut edited = Manifests::new();
    for event in changes {
        let Event::Update { old, new } = event else { return None };
        if !is_report(old, new, cached) {
            is_edit(cx, old).then_some(())?;
            edited.insert(new.key(), wanted(&new.key(), &new.kind())?);
        }
    }

    let placement = cx.objects(&placement_kind()).live().get(cached.name()).ok()??;
    let is_current = (placement.uid(), placement.generation()) == (cached.uid(), cached.generation());
    let standing = Standing::of(&placement).filter(|_| is_current)?;
    let fleet = Fleet::read(&hub).ok()?;
    let existing = fleet.works_of(&hub, placement.name()).ok()?;
    let decision = fleet.decide(&spec.policy, &existing);
    let is_settled = |works: &Works| {
        works.retired().is_none()
            && works.iter().all(|it| !it.deleting() && it.annotation(orders::ANNOTATION).is_none())
    };
    let has_same_members = existing.keys().eq(&decision.members) && existing.keys().eq(standing.is_held.keys());
    if !(has_same_members && existing.values().all(is_settled)) {
        return None;
    }

    let (mut targets, mut outdated, mut likely) = (BTreeMap::new(), BTreeMap::new(), 0);
    for (member, works) in existing {
        let (found, was_held) = (works.find(&edited, &mut likely)?, standing.is_held[&member]);
        // The edit may have undone all that the member was waiting for.
        if was_held && found.has_one_already {
            return None;
        }
        let plan = Plan::of_edits(was_held || !found.outdated.is_empty());
        outdated.insert(member.clone(), found.outdated);
        targets.insert(member, Target { works, removal: None, plan: Ok(plan) });
    }
    let (held, action) = roll_out(&spec, &decision, &fleet, &targets);

    let model = targets.iter().find(|(member, _)| !standing.is_held[*member]).map(|(_, target)| &target.works);
    let (edited, mut due) = (Rc::new(edited), BTreeMap::<String, Due>::new());
    for (member, target) in targets.iter().filter(|(member, _)| !held.contains(*member)) {
        let (mut manifests, mut numbers) = (edited.clone(), outdated.remove(member)?);
        if standing.is_held[member] {
            for (key, kind) in target.works.differences_from(model?)? {
                Rc::make_mut(&mut manifests).insert(key.clone(), wanted(&key, &kind)?);
            }
            // Members that waited together share one copy.
            manifests = due.values().map(|(_, it)| it).find(|it| **it == manifests).cloned().unwrap_or(manifests);
            numbers = target.works.find(&manifests, &mut likely)?.outdated;
        }
        due.insert(member.clone(), (numbers, manifests));
    }
    let members = targets.into_iter().map(|(member, it)| (member.clone(), (it.works, due.remove(&member)))).collect();
    let selected = standing.count_selected(&placement)?;
    Some(Step { status: Status::of_progress(&spec, selected, decision.shortfall), placement, members, action })
}

/// Whether one of the placement's Works changed only in its status.
fn is_report(old: &Object, new: &Object, placement: &Object) -> bool {
    work::kind().matches(&new.kind())
        && works::placement_of(new).is_some_and(|key| key.name == placement.name())
        && (old.generation(), old.labels(), old.annotations()) == (new.generation(), new.labels(), new.annotations())
}

/// Whether an update of this object can change no manifest but its own, which it had before too.
fn is_edit(hub: &Cluster, old: &Object) -> bool {
    let Kind { group, kind, .. } = old.kind();
    ![PLACEMENT_GROUP, CLUSTER_GROUP].contains(&group.as_str())
        && !ENTANGLED.contains(&(&group, &kind))
        && selection::manifest_of(hub, old).is_ok_and(|manifest| manifest.is_some())
}
