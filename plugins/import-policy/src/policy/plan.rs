//! Which source gets which name, and which lifecycles must stay although none is wanted.
//!
//! A lifecycle never passes from one source to another, for its PediaCluster would then hold the
//! objects of two clusters. And a source in trouble keeps whatever it has.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use pintle_sdk::prelude::*;

use crate::api::Address;
use crate::problem::blocked;

/// The lifecycles that there are, by name.
pub type Existing = BTreeMap<String, Holder>;

pub struct Holder {
    pub source: Address,
    /// Whether it belongs to the policy at hand.
    pub ours: bool,
    /// For how much longer it stays even if no source wants it.
    pub grace: Option<Duration>,
}

/// Any other lifecycle of the policy is to be pruned.
#[derive(Default)]
pub struct Plan {
    pub wanted: BTreeMap<String, Address>,
    pub kept: BTreeSet<String>,
    pub problems: Vec<Error>,
}

impl Plan {
    /// Takes each selected source with the name that it renders. The first to claim a free name
    /// gets it.
    pub fn new(claims: impl IntoIterator<Item = (Address, Result<String>)>, existing: &Existing) -> Self {
        let mut plan = Self::default();
        // Claims to a name that another source of this policy holds. It may be letting go.
        let mut waiting = Vec::new();
        for (source, name) in claims {
            let name = match name {
                Ok(name) => name,
                Err(error) => {
                    plan.set_aside(&source, error, existing);
                    continue;
                }
            };
            match (existing.get(&name), plan.wanted.get(&name)) {
                (Some(holder), _) if !holder.ours => {
                    let rival = format!("{}, outside this policy", holder.source);
                    plan.set_aside(&source, conflict(&name, &rival), existing);
                }
                (Some(holder), _) if !holder.source.same_object(&source) => waiting.push((name, source)),
                (_, Some(rival)) => plan.set_aside(&source, conflict(&name, &rival.to_string()), existing),
                (_, None) => {
                    plan.wanted.insert(name, source);
                }
            }
        }
        plan.kept.extend(existing.iter().filter(|(_, holder)| holder.grace.is_some()).map(|(name, _)| name.clone()));
        // The rest get their names once the pruning of the holders has woken the policy again.
        while let Some(index) = waiting.iter().position(|(name, _)| plan.retains(name)) {
            let (name, source) = waiting.remove(index);
            let rival = existing[&name].source.to_string();
            plan.set_aside(&source, conflict(&name, &rival), existing);
        }
        plan.kept.retain(|name| !plan.wanted.contains_key(name));
        plan
    }

    pub fn retains(&self, name: &str) -> bool {
        self.wanted.contains_key(name) || self.kept.contains(name)
    }

    /// Lifecycles of another kind of source stay too: one of them may be what this source replaces.
    fn set_aside(&mut self, source: &Address, error: Error, existing: &Existing) {
        let stays = |held: &Address| held.same_object(source) || !held.same_resource(source);
        let kept = existing.iter().filter(|(_, holder)| holder.ours && stays(&holder.source));
        self.kept.extend(kept.map(|(name, _)| name.clone()));
        self.problems.push(error.context(source));
    }
}

fn conflict(name: &str, rival: &str) -> Error {
    blocked("NameConflict", format!("the name {name} is taken by {rival}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A capital letter is a source of another kind.
    fn source(name: &str) -> Address {
        let resource = if name == name.to_lowercase() { "clusters" } else { "secrets" };
        Address { resource: resource.into(), name: name.into(), ..Address::default() }
    }

    /// Claims are `SOURCE=NAME`, or `SOURCE=!` for a template error. Existing lifecycles are
    /// `SOURCE=NAME` too, and with the source `other` belong to another policy.
    fn plan(claims: &str, existing: &str) -> Plan {
        let pair = |text| str::split_once(text, '=').unwrap();
        let existing = existing
            .split_whitespace()
            .map(pair)
            .map(|(held, name)| (name.into(), Holder { source: source(held), ours: held != "other", grace: None }));
        let claims = claims.split_whitespace().map(pair).map(|claim| match claim {
            (claimant, "!") => (source(claimant), Err(blocked("TemplateError", "no"))),
            (claimant, name) => (source(claimant), Ok(name.into())),
        });
        Plan::new(claims, &existing.collect())
    }

    #[test]
    fn names_go_to_their_holders_first_and_trouble_prunes_nothing_of_its_source() {
        #[rustfmt::skip]
        let cases = [
            // claims       existing       wanted     kept   problems
            ("a=x b=y",     "",            "a=x b=y", "",    0),
            ("a=x",         "a=x b=y",     "a=x",     "",    0), // b went
            ("a=y",         "a=x",         "a=y",     "",    0), // renamed
            ("a=x b=x",     "",            "a=x",     "",    1),
            ("a=x b=x",     "b=x",         "b=x",     "",    1),
            ("a=z b=z",     "a=x b=y",     "a=z",     "y",   1),
            ("a=x",         "b=x",         "",        "",    0), // b's is pruned first
            ("a=y b=x",     "a=x b=y",     "",        "",    0), // swapped
            ("a=y",         "a=x other=y", "",        "x",   1),
            ("a=! b=y",     "a=x b=y c=z", "b=y",     "x",   1),
            ("a=y b=z c=!", "b=y c=z",     "",        "y z", 3),
            ("a=!",         "A=x",         "",        "x",   1),
        ];
        for (claims, existing, wanted, kept, problems) in cases {
            let plan = plan(claims, existing);
            let pairs = plan.wanted.iter().map(|(name, it)| format!("{}={name}", it.name));
            let found = (&*Vec::from_iter(pairs).join(" "), &*Vec::from_iter(plan.kept).join(" "), plan.problems.len());
            assert_eq!(found, (wanted, kept, problems), "{claims} over {existing}");
        }
    }

    #[test]
    fn a_conflict_names_both_sources() {
        let plan = plan("a=x b=x", "");
        assert_eq!(plan.problems[0].message(), "clusters b: the name x is taken by clusters a");
    }
}
