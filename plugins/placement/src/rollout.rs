//! A rolling update's arithmetic: which members may be changed now. Nothing here reads or writes a cluster.

use std::collections::BTreeSet;
use std::time::Duration;

pub struct RollingUpdate {
    pub max_unavailable: Amount,
    pub max_surge: Amount,
    /// How long objects whose availability cannot be told count as unavailable.
    pub unavailable_period: Duration,
}

#[derive(Clone, Copy)]
pub enum Amount {
    Members(usize),
    Percent(usize),
}

impl Amount {
    /// A percentage is rounded up.
    pub fn of(self, desired: usize) -> usize {
        match self {
            Self::Members(members) => members,
            Self::Percent(percent) => desired.saturating_mul(percent).div_ceil(100),
        }
    }
}

/// What the placement has to do on a member.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    None,
    Add,
    Update,
    Remove,
    /// It is removed, and the agent has yet to see that.
    Removing,
}

/// How a member does with the Works that it has now, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Unavailable,
    /// The agent has not reported on them.
    Unknown,
    /// They are applied, and this much of the unavailable period is left.
    Settling(Duration),
    Available,
}

pub struct Step<'a> {
    pub member: &'a str,
    pub change: Change,
    pub health: Health,
    /// Whether its agent is heard. One that is not would hold the rollout up, so it goes last.
    pub eligible: bool,
}

impl RollingUpdate {
    /// The members whose change must wait.
    pub fn held<'a>(&self, desired: usize, steps: &[Step<'a>]) -> BTreeSet<&'a str> {
        let count = |wanted: &dyn Fn(&Step) -> bool| steps.iter().filter(|step| wanted(step)).count();
        let with = |change| {
            let mut found: Vec<_> = steps.iter().filter(|step| step.change == change).collect();
            found.sort_by_key(|step| (step.health == Health::Available, !step.eligible, step.member));
            found
        };
        let is_picked = |step: &Step| !matches!(step.change, Change::Remove | Change::Removing);
        let (max_unavailable, picked) = (self.max_unavailable.of(desired), count(&is_picked));
        let mut available = count(&|step| step.health == Health::Available && step.change != Change::Removing);
        let mut held = BTreeSet::new();

        let floor = desired.saturating_sub(max_unavailable);
        for step in with(Change::Remove) {
            match step.health {
                Health::Unavailable | Health::Unknown => {}
                Health::Settling(_) if available >= floor => {}
                Health::Available if available > floor => available -= 1,
                _ => drop(held.insert(step.member)),
            }
        }

        // An outdated member that has yet to prove itself may turn out to be fine. So it gets no change
        // for free, as one that is known to be broken does: a fix must always get through.
        let is_unproven = |step: &Step| step.change == Change::Update && step.health != Health::Unavailable;
        let mut at_risk = count(&|step| is_picked(step) && step.health != Health::Available && !is_unproven(step));
        for step in with(Change::Update).into_iter().filter(|step| is_unproven(step)) {
            let costs_one = step.health == Health::Available;
            if at_risk >= max_unavailable || (costs_one && available <= picked.saturating_sub(max_unavailable)) {
                held.insert(step.member);
                continue;
            }
            at_risk += 1;
            available -= usize::from(costs_one);
        }

        let occupied = count(&|step| step.change != Change::Add && (step.change != Change::Removing || step.eligible));
        let room = desired.saturating_add(self.max_surge.of(desired)).saturating_sub(occupied);
        held.extend(with(Change::Add).iter().skip(room).map(|step| step.member));
        held
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A member is its name, its change (`=+~-x`), its health (`!?.` or none), and `z` if it is silent.
    fn step(text: &str) -> Step<'_> {
        let change = match &text[1..2] {
            "=" => Change::None,
            "+" => Change::Add,
            "~" => Change::Update,
            "-" => Change::Remove,
            _ => Change::Removing,
        };
        let health = match text.get(2..3) {
            Some("!") => Health::Unavailable,
            Some("?") => Health::Unknown,
            Some(".") => Health::Settling(Duration::from_secs(1)),
            _ => Health::Available,
        };
        Step { member: &text[..1], change, health, eligible: !text.ends_with('z') }
    }

    #[test]
    fn a_rolling_update_holds_what_would_exceed_its_limits() {
        for (claim, desired, unavailable, surge, members, held) in [
            ("a first rollout goes to all", 3, 1, 0, "a+? b+? c+?", ""),
            ("a change starts with one", 3, 1, 1, "a~ b~ c~", "bc"),
            ("or with two", 3, 2, 1, "a~ b~ c~", "c"),
            ("it waits for the report", 3, 1, 1, "a=? b~ c~", "bc"),
            ("and for the period", 3, 1, 1, "a=. b~ c~", "bc"),
            ("a bad one stops", 3, 1, 1, "a=! b~ c~", "bc"),
            ("its fix goes where it broke", 3, 1, 1, "a~ b~! c~", "ac"),
            ("a good one goes on", 3, 1, 1, "a= b~ c~", "c"),
            ("a fix reaches all that are broken", 3, 1, 1, "a~! b~! c~!", ""),
            ("unproven members are not risked together", 3, 1, 1, "a~. b~? c~.", "bc"),
            ("nor beside an unproven one", 3, 1, 1, "a=? b~. c~.", "bc"),
            ("an unproven member goes first", 3, 1, 1, "a~ b~? c~", "ac"),
            ("a silent member goes last", 3, 1, 1, "a~z b~ c~", "ac"),
            ("a shortfall holds up no update", 5, 1, 1, "a~ b~", "b"),
            ("0 allows no update in place", 1, 0, 1, "a~", "a"),
            ("a move adds first", 1, 0, 1, "a- b+?", "a"),
            ("and removes once that is available", 1, 0, 1, "a- b=", ""),
            ("or removes first", 1, 1, 0, "a- b+?", "b"),
            ("and adds once the agent has heard", 1, 1, 0, "ax? b+?", "b"),
            ("unless it is silent", 1, 1, 0, "ax?z b+?", ""),
            ("a large move goes in steps", 3, 1, 1, "a- b- c- d+? e+? f+?", "bcef"),
            ("scaling down is no risk", 1, 0, 1, "a= b- c-.", ""),
            ("what is broken may leave", 1, 0, 1, "a-! b+?", ""),
        ] {
            let limits = RollingUpdate {
                max_unavailable: Amount::Members(unavailable),
                max_surge: Amount::Members(surge),
                unavailable_period: Duration::ZERO,
            };
            let steps: Vec<_> = members.split(' ').map(step).collect();
            assert_eq!(String::from_iter(limits.held(desired, &steps)), held, "{claim}");
        }
    }

    #[test]
    fn a_percentage_is_rounded_up() {
        assert_eq!([0, 1, 4, 5].map(|desired| Amount::Percent(25).of(desired)), [0, 1, 1, 2]);
    }
}
