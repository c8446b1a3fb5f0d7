//! Which members a placement goes to. Nothing here reads or writes a cluster.

mod member;
mod policy;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use fleet_api::some_of;
pub use member::Member;
pub use policy::{INVALID, Policy};

use self::policy::{Pick, Spread, WhenUnsatisfiable};

/// Why a member has the placement already.
#[derive(Clone, Copy, PartialEq)]
pub enum PickedBy {
    ThisPolicy,
    AnEarlierPolicy,
}

pub struct Decision {
    pub members: BTreeSet<String>,
    /// How many the policy asks for.
    pub desired: usize,
    /// What is missing, if the policy asks for more.
    pub shortfall: Option<String>,
}

impl Policy {
    /// What this policy picked stays picked. What an earlier one picked competes again, and need not
    /// be eligible for that: a member is not stripped of its objects for being out of reach.
    pub fn decide(&self, members: &[Member], earlier: &BTreeMap<&str, PickedBy>) -> Decision {
        let picked_by = |member: &Member| earlier.get(member.name.as_str()).copied();
        let (mut picked, mut candidates): (Vec<_>, Vec<_>) =
            members.iter().partition(|member| picked_by(member) == Some(PickedBy::ThisPolicy));
        candidates.retain(|member| self.admits(member) && (member.eligible || picked_by(member).is_some()));

        match self.pick {
            Pick::N(number) if picked.len() > number => picked = self.fill(Vec::new(), picked, number, false),
            Pick::N(number) => picked = self.fill(picked, candidates, number, true),
            Pick::All | Pick::Fixed(_) => picked.extend(candidates),
        }
        let members: BTreeSet<_> = picked.iter().map(|member| member.name.clone()).collect();
        let shortfall = match &self.pick {
            Pick::N(number) if members.len() < *number => {
                Some(format!("Only {} of {number} clusters are eligible and fit the policy", members.len()))
            }
            Pick::Fixed(names) if !names.is_subset(&members) => {
                Some(format!("These clusters are unknown or not eligible: {}", some_of(names.difference(&members))))
            }
            _ => None,
        };
        let desired = match &self.pick {
            Pick::All => members.len(),
            Pick::Fixed(names) => names.len(),
            Pick::N(number) => *number,
        };
        Decision { members, desired, shortfall }
    }

    /// Whether this change of a member could change a decision. `None`: absent, or leaving.
    pub fn is_affected(&self, old: Option<&Member>, new: Option<&Member>) -> bool {
        let Some(new) = new else {
            // It may have been picked under labels that it no longer has.
            return old.is_some_and(|old| !matches!(self.pick, Pick::Fixed(_)) || self.admits(old));
        };
        let is_candidate = |member: &Member| member.eligible && self.admits(member);
        let changes_domain = |old: &Member| self.spread.iter().any(|it| it.domain_of(old) != it.domain_of(new));
        old.is_some_and(is_candidate) != is_candidate(new) || old.is_some_and(changes_domain)
    }

    /// Adds the best candidate, one at a time, since each pick changes the spread.
    fn fill<'a>(
        &self,
        mut picked: Vec<&'a Member>,
        mut candidates: Vec<&'a Member>,
        number: usize,
        enforce: bool,
    ) -> Vec<&'a Member> {
        while picked.len() < number {
            let tallies: Vec<_> = self.spread.iter().map(|spread| Tally::of(spread, &picked, &candidates)).collect();
            let ranked = candidates.iter().enumerate().filter_map(|(index, member)| {
                let (mut violations, mut skew_change) = (0, 0);
                for tally in &tallies {
                    let (violates, change) = tally.effect_of(member);
                    if violates && enforce && tally.spread.when_unsatisfiable == WhenUnsatisfiable::DoNotSchedule {
                        return None;
                    }
                    violations += isize::from(violates);
                    skew_change += change;
                }
                Some(((member.eligible, -violations, -skew_change, self.weight_of(member), &member.name), index))
            });
            let Some((_, best)) = ranked.max() else { break };
            picked.push(candidates.swap_remove(best));
        }
        picked
    }
}

impl Spread {
    fn domain_of<'a>(&self, member: &'a Member) -> Option<&'a str> {
        member.labels.get(&self.topology_key).map(String::as_str)
    }
}

/// How many members are picked in each domain that has a picked member or a candidate.
struct Tally<'a> {
    spread: &'a Spread,
    counts: BTreeMap<&'a str, usize>,
}

impl<'a> Tally<'a> {
    fn of(spread: &'a Spread, picked: &[&'a Member], candidates: &[&'a Member]) -> Self {
        let mut counts: BTreeMap<_, _> =
            candidates.iter().filter_map(|member| Some((spread.domain_of(member)?, 0))).collect();
        for domain in picked.iter().filter_map(|member| spread.domain_of(member)) {
            *counts.entry(domain).or_default() += 1;
        }
        Self { spread, counts }
    }

    /// Whether picking a candidate would exceed `maxSkew`, and by how much it would change the skew.
    /// One without the label is no part of the spread.
    fn effect_of(&self, candidate: &Member) -> (bool, isize) {
        let Some(domain) = self.spread.domain_of(candidate) else { return (false, 0) };
        let range = |added: usize| {
            let counts = self.counts.iter().map(|(&it, count)| count + if it == domain { added } else { 0 });
            (counts.clone().min().unwrap_or(0), counts.max().unwrap_or(0))
        };
        let ((min_before, max_before), (min, max)) = (range(0), range(1));
        let violates = self.counts[domain] + 1 - min > self.spread.max_skew.unwrap_or(1);
        (violates, (max - min).cast_signed() - (max_before - min_before).cast_signed())
    }
}
