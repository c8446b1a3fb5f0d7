//! Replacing manifests where they are, which reads only the Works that have them.

use std::collections::{BTreeMap, BTreeSet};

use fleet_api::work;
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{Value, json};

use super::current::Works;
use super::packing;
use crate::selection::Manifests;

const MANIFESTS: &str = "/spec/workload/manifests";

/// How a member's Works compare with some manifests.
#[derive(Default)]
pub struct Found {
    /// The numbers of the Works that have another version of one.
    pub outdated: BTreeSet<u32>,
    pub has_one_already: bool,
}

impl Works {
    /// `None` unless each object is in one of the Works, in its API version, and still fits there. The Work `likely`
    /// is tried first, and is set to one that had an object: members are mostly laid out alike.
    pub fn find(&self, manifests: &Manifests, likely: &mut u32) -> Option<Found> {
        let (mut found, mut missing) = (Found::default(), BTreeMap::from_iter(manifests));
        for (&number, work) in self.by_number.range(*likely..).chain(self.by_number.range(..*likely)) {
            if missing.is_empty() {
                break;
            }
            let text = work.field_json(MANIFESTS).unwrap_or_default();
            if !missing.keys().any(|key| text.contains(&format!("\"name\":{}", json!(key.name)))) {
                continue;
            }
            let (stored, mut has_grown) = (pintle_sdk::serde_json::from_str::<Vec<Value>>(&text).ok()?, false);
            let mut after = Vec::new();
            for old in &stored {
                let new = missing.remove(&work::key_of(old)).inspect(|_| *likely = number);
                match new {
                    Some(new) if new["apiVersion"] != old["apiVersion"] => return None,
                    Some(new) if new == old => found.has_one_already = true,
                    Some(new) => {
                        has_grown |= packing::stored_size(new) > packing::stored_size(old);
                        found.outdated.insert(number);
                    }
                    None => {}
                }
                after.push(new.unwrap_or(old));
            }
            if has_grown && !packing::fit_in_one(after.into_iter().map(packing::stored_size)) {
                return None;
            }
        }
        missing.is_empty().then_some(found)
    }

    /// The objects whose manifests differ from another member's, each with its kind there. `None` if anything else
    /// differs, such as which Work has which object.
    pub fn differences_from(&self, other: &Self) -> Option<Vec<(Key, Kind)>> {
        self.by_number.keys().eq(other.by_number.keys()).then_some(())?;
        let mut differences = Vec::new();
        for (ours, theirs) in self.iter().zip(other.iter()) {
            (ours.annotations() == theirs.annotations()).then_some(())?;
            if ours.field_json(MANIFESTS) == theirs.field_json(MANIFESTS) {
                continue;
            }
            let (ours, theirs) = (work::manifests(ours).ok()?, work::manifests(theirs).ok()?);
            ours.iter().map(work::key_of).eq(theirs.iter().map(work::key_of)).then_some(())?;
            let differing = ours.iter().zip(&theirs).filter(|(ours, theirs)| ours != theirs);
            differences.extend(differing.map(|(_, theirs)| (work::key_of(theirs), work::kind_of(theirs))));
        }
        Some(differences)
    }

    /// Gives one Work the new version of each of these objects that it has.
    pub fn replace(&mut self, hub: &Cluster, number: u32, manifests: &Manifests) -> Result<()> {
        let old = &self.by_number[&number];
        let mut body = old.to_value()?;
        for stored in body.pointer_mut(MANIFESTS).and_then(Value::as_array_mut).into_iter().flatten() {
            if let Some(new) = manifests.get(&work::key_of(stored)) {
                stored.clone_from(new);
            }
        }
        let written = hub.write(old).if_version(old.resource_version()).update(&body).context(old.key())?;
        self.insert(number, written);
        Ok(())
    }
}
