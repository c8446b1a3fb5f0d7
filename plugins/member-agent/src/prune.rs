//! Carrying out a Work's orders to delete.
//!
//! An object is deleted only if this agent created it, it was last applied for this hub and placement,
//! and one live list of all Works shows that the order still stands and that no Work needs the object.
//! So neither a cache that lags nor a hub that is out of reach can cost an object.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fleet_api::apply_strategy::is_report_only;
use fleet_api::{is_uninstalled, items, namespace_kind, orders, some_of, work};
use pintle_sdk::Propagation;
use pintle_sdk::prelude::*;

use crate::inventory::Inventory;
use crate::outcome::{Outcome, State};
use crate::{contents, marks};

/// Returns the orders that are still open. One's failure holds up none of the others.
pub fn carry_out(cx: &Context, work: &Object, inventory: &mut Inventory) -> Vec<Outcome> {
    let mut ordered = Vec::from_iter(orders::pending(work));
    if ordered.is_empty() {
        return Vec::new();
    }
    ordered.sort_by(|a, b| work::apply_order(b).cmp(&work::apply_order(a)));
    let needs = Needs::of(cx, work);
    let open = ordered.iter().filter_map(|key| {
        let done = needs.as_ref().map_err(Error::clone).and_then(|needs| delete(cx, key, needs, inventory));
        Some((key, done.unwrap_or_else(|error| Some(State::Failed(error)))?))
    });
    outcomes(work, open)
}

/// Leaves every order open. The hub drops those that a report does not name.
pub fn put_off(work: &Object, why: &Error) -> Vec<Outcome> {
    outcomes(work, orders::pending(work).iter().map(|key| (key, State::Blocked(why.clone()))))
}

fn outcomes<'a>(work: &Object, open: impl Iterator<Item = (&'a Key, State)>) -> Vec<Outcome> {
    // They are listed after the manifests.
    let first = work.field("/spec/workload/manifests").ok().flatten().map_or(0, |it| items(&it).len());
    (first..).zip(open).map(|(ordinal, (key, state))| Outcome::new(ordinal, key, "", state)).collect()
}

/// `None` once there is nothing more to do.
fn delete(cx: &Context, key: &Key, needs: &Needs, inventory: &mut Inventory) -> Result<Option<State>> {
    if !needs.ordered.contains(key) {
        return Ok(Some(State::Pending("The hub has changed the order".into())));
    }
    let member = Cluster::local();
    let object = match member.objects(&key.kind()).in_namespace(&key.namespace).live().get(&key.name) {
        Err(error) if error.is("UnknownKind") && is_uninstalled(&member, &key.kind())? => None,
        found => found?,
    };
    if let Some(object) = object.filter(|object| !object.deleting())
        && let Some(keeper) = marks::keeper(&object, cx.key(), inventory.uid_of(key))
        && inventory.shares(&object, keeper)
        && !needs.listed.get(keeper).is_some_and(|objects| objects.contains(key))
    {
        // On this version alone: another Work may be taking it over.
        let write = member.write(&object).if_version(object.resource_version());
        if let Some(heir) = needs.applied.get(key) {
            // It will have an order of its own one day. This Work may be gone before it next looks.
            write.merge_patch(&marks::pass_to(&cx.key().namespace, heir))?;
        } else if inventory.is_from_another_hub(&object) {
            // Subscribes, to hear when it goes.
            let _ = member.objects(&key.kind()).in_namespace(&key.namespace).managed_fields().get(&key.name);
            let message = "It was placed for another hub, or before this one was rebuilt: delete it on the member";
            return Ok(Some(State::Blocked(Error::new("OtherHub", message))));
        } else if marks::is_taken_over(&object) {
            write.merge_patch(&marks::release())?;
        } else if let Some(obstacle) = obstacle(cx, &object, needs, inventory)? {
            return Ok(Some(obstacle));
        } else {
            match write.propagation(Propagation::Background).reason("the hub ordered it").delete() {
                Err(error) if !error.is("NotFound") => return Err(error),
                _ => {}
            }
        }
    }
    // If another Work holds a Job, the record of its run is still needed.
    if !needs.applied.contains_key(key) {
        inventory.remove(key)?;
    }
    Ok(None)
}

/// Why a Namespace or a CRD cannot go yet.
fn obstacle(cx: &Context, object: &Object, needs: &Needs, inventory: &Inventory) -> Result<Option<State>> {
    if !contents::can_have_any(object) {
        return Ok(None);
    }
    let in_use = |objects: String| Ok(Some(State::Blocked(Error::new("InUse", format!("It still holds {objects}")))));
    let defined = contents::defined_kind(object);
    let is_inside = |key: &&Key| match &defined {
        Some(kind) => *kind == key.kind(),
        None => namespace_kind().matches(&object.kind()) && key.namespace == object.name(),
    };
    if needs.applied.keys().any(|key| is_inside(&key)) {
        // Subscribes, to hear when the other Works let go.
        let _ = cx.objects(&work::kind()).in_namespace(&cx.key().namespace).list();
        return in_use(some_of(needs.applied.keys().filter(is_inside)));
    }
    let spared = contents::to_spare(object, inventory)?;
    if let Some(first) = spared.first() {
        // Subscribes: nothing can change while this one is there.
        let objects = Cluster::local().objects(&first.kind()).in_namespace(&first.namespace).metadata_only();
        if objects.get(&first.name).is_ok_and(|found| found.is_none()) {
            // It has gone meanwhile, or the cache has yet to see it.
            cx.enqueue_after(cx.key(), Duration::from_secs(1))?;
        }
        return in_use(some_of(spared));
    }
    // The served kinds came from a cache.
    Ok((!cx.confirm()?).then(|| State::Pending("The caches are behind".into())))
}

/// What the hub asks of this member at one moment.
#[derive(Default)]
struct Needs {
    /// The orders of the Work at hand.
    ordered: BTreeSet<Key>,
    /// Each object that some Work applies, with the name of one that does.
    applied: BTreeMap<Key, String>,
    /// The objects of each Work. Even one that only reports protects those that it placed before.
    listed: BTreeMap<String, BTreeSet<Key>>,
}

impl Needs {
    fn of(hub: &Cluster, at_hand: &Object) -> Result<Self> {
        let mut needs = Self::default();
        for work in hub.objects(&work::kind()).in_namespace(at_hand.namespace()).live().list()? {
            let objects: BTreeSet<_> = work::manifests(&work)?.iter().map(work::key_of).collect();
            needs.listed.insert(work.name().into(), objects.clone());
            if is_report_only(&work) {
                continue;
            }
            if work.uid() == at_hand.uid() {
                needs.ordered = orders::of(&work);
            }
            needs.applied.extend(objects.into_iter().map(|key| (key, work.name().into())));
        }
        Ok(needs)
    }
}
