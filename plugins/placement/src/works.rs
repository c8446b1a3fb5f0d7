//! Reading and writing a placement's Works. [`crate::packing`] says why the order of writes matters.

use std::collections::{BTreeMap, BTreeSet};

use fleet_api::{member, work};
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{Value, json};

use crate::packing::{self, Layout};
use crate::placement;
use crate::selection::Selection;

const PARENT: &str = "kubernetes-fleet.io/parent-CRP";

/// The digest of the policy that picked the member. The Works are the only record of that decision.
const POLICY: &str = "pintle.dev/policy";

/// One placement's Works for one member.
pub struct Works {
    placement: String,
    namespace: String,
    by_number: BTreeMap<u32, Object>,
}

/// Wakes a Work's placement, even one that was deleted while the host was down.
pub fn to_placement(event: &Event) -> Result<Vec<Key>> {
    let parents = event.objects().filter_map(|work| work.label(PARENT));
    Ok(parents.map(|name| Key::new(&placement::kind(), "", name)).collect())
}

/// Fails if the name cannot be a label's value.
pub fn selector(placement: &str) -> Result<Selector> {
    Selector::from_labels([(PARENT, placement)])
}

impl Works {
    pub fn none(placement: &str, member: &str) -> Self {
        Self { placement: placement.into(), namespace: member::namespace_of(member), by_number: BTreeMap::new() }
    }

    pub fn by_member(hub: &Cluster, placement: &str) -> Result<BTreeMap<String, Self>> {
        let mut found = BTreeMap::new();
        let Ok(ours) = selector(placement) else { return Ok(found) };
        for work in hub.objects(&work::kind()).labels(&ours).list()? {
            if let Some(member) = member::of_namespace(work.namespace())
                && let Some(number) = number_in(work.name(), placement)
            {
                let works = found.entry(member.to_owned()).or_insert_with(|| Self::none(placement, member));
                works.by_number.insert(number, work);
            }
        }
        Ok(found)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Object> {
        self.by_number.values()
    }

    pub fn were_decided_by(&self, policy: &str) -> bool {
        self.iter().any(|work| work.annotation(POLICY) == Some(policy))
    }

    pub fn delete(&self, hub: &Cluster) -> Result<()> {
        self.iter().filter(|work| !work.deleting()).try_for_each(|work| hub.delete(work))
    }

    /// Makes the Works hold the selection. Adds to `placed` each object and its version, with those
    /// that stay only because they could not be read.
    pub fn sync(
        &mut self,
        hub: &Cluster,
        selection: &mut Selection,
        policy: &str,
        placed: &mut BTreeMap<Key, String>,
    ) -> Result<()> {
        let mut stored = BTreeMap::new();
        for (&number, work) in &self.by_number {
            if work.deleting() {
                return Err(Error::new("Terminating", format!("{} is still being deleted", work.key())));
            }
            stored.insert(number, work::manifests(work)?);
        }
        let mut kept = BTreeMap::new();
        for manifest in stored.values().flatten() {
            let key = work::key_of(manifest);
            if !selection.manifests.contains_key(&key) && selection.may_include(manifest) {
                placed.entry(key.clone()).or_insert_with(|| work::kind_of(manifest).version);
                kept.insert(key, manifest);
            }
        }
        let wanted: BTreeMap<&Key, &Value> =
            selection.manifests.iter().chain(kept.iter().map(|(key, &manifest)| (key, manifest))).collect();

        let mut sizes: Vec<_> = wanted.iter().map(|(&key, manifest)| (key, packing::stored_size(manifest))).collect();
        sizes.sort_by_cached_key(|&(key, _)| work::apply_order(key));
        let before: Layout =
            stored.iter().map(|(&number, it)| (number, it.iter().map(work::key_of).collect())).collect();
        let after = packing::pack(&before, &sizes);

        let mut outcome = Ok(());
        for &number in before.keys().chain(after.keys()).collect::<BTreeSet<_>>().into_iter().rev() {
            let (had, gets) = (before.get(&number), after.get(&number));
            let gives_away = |key: &Key| wanted.contains_key(key) && !gets.is_some_and(|gets| gets.contains(key));
            if outcome.is_err() && had.into_iter().flatten().any(gives_away) {
                continue;
            }
            let written = match gets {
                None => self.remove(hub, number),
                Some(keys) => {
                    let manifests = keys.iter().map(|key| wanted[key]);
                    let is_current = stored.get(&number).is_some_and(|stored| stored.iter().eq(manifests.clone()))
                        && self.by_number[&number].annotation(POLICY) == Some(policy);
                    if is_current { Ok(()) } else { self.write(hub, number, manifests.collect(), policy) }
                }
            };
            outcome =
                outcome.and(written.context(format!("Work {}/{}", self.namespace, name(&self.placement, number))));
        }
        outcome
    }

    fn write(&mut self, hub: &Cluster, number: u32, manifests: Vec<&Value>, policy: &str) -> Result<()> {
        let old = self.by_number.get(&number);
        let mut body = old.map_or(Ok(json!({})), Object::to_value)?;
        let name = name(&self.placement, number);
        body["metadata"]["name"] = json!(name);
        body["metadata"]["labels"][PARENT] = json!(self.placement);
        body["metadata"]["annotations"][POLICY] = json!(policy);
        body["spec"]["workload"]["manifests"] = json!(manifests);
        let written = match old {
            Some(old) => hub.write(old).if_version(old.resource_version()).update(&body)?,
            None => hub.write_to(&work::kind(), &self.namespace, &name).create(&body)?,
        };
        self.by_number.insert(number, written);
        Ok(())
    }

    fn remove(&mut self, hub: &Cluster, number: u32) -> Result<()> {
        let work = &self.by_number[&number];
        hub.write(work).if_version(work.resource_version()).delete()?;
        self.by_number.remove(&number);
        Ok(())
    }
}

fn name(placement: &str, number: u32) -> String {
    match number {
        0 => format!("{placement}-work"),
        _ => format!("{placement}-work-{number}"),
    }
}

fn number_in(work: &str, placement: &str) -> Option<u32> {
    let number = work.rsplit('-').next()?.parse::<u16>().map_or(0, u32::from);
    (work == name(placement, number)).then_some(number)
}
