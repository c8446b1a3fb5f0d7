//! One replica's side of the protocol. A round is [`Replica::begin_round`], [`Replica::on_reports`] and
//! [`Replica::on_plan`], and ends early if a request fails. The shares must be put in force after each step.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::{Duration, Instant},
};

use smol_str::SmolStr;

use super::{
    Local, ReportEntry, ReportId, ShardReport, ShardSet, Share,
    balance::{self, Member},
    holding::Holding,
    peers::Peers,
};

/// Every replica's report on each of them must fit in one Lease.
pub const MAX_SHARDED_CONTROLLERS: usize = 64;

#[derive(Clone, Copy)]
pub struct Timing {
    /// How long it may write after a report was sent.
    pub renew_deadline: Duration,
    /// How long the others wait after they first saw that report. It must be the longer.
    pub duration: Duration,
}

/// What the election's Lease says.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ShardPlan {
    /// The Lease's resource version. A write of the plan is a compare-and-swap on it.
    pub version: SmolStr,
    /// Changes with the leader.
    pub term: i32,
    /// The UID of the shards' Lease. Claims count only on that one, since deleting it does not free them.
    pub lease: SmolStr,
    /// How many shards each controller has. With 1, it is on its way back to the leader.
    pub counts: BTreeMap<SmolStr, u32>,
}

/// One write to the shards' Lease.
pub struct ReportUpdate {
    pub id: ReportId,
    pub report: ShardReport,
    pub remove: Vec<ReportId>,
}

pub struct Replica {
    id: SmolStr,
    name: SmolStr,
    timing: Timing,
    round: u64,
    /// When this round's report was made.
    asked: Instant,
    /// None until a report is answered in time.
    deadline: Option<Instant>,
    lapses: u64,
    /// The UID of the shards' Lease, and when it was first seen.
    lease: (SmolStr, Instant),
    peers: Peers,
    /// As read in the last round that got so far.
    plan: ShardPlan,
    /// It leads, and the plan is not yet as it should be.
    is_planning: bool,
    controllers: BTreeMap<SmolStr, Holding>,
}

impl Replica {
    pub fn new(id: SmolStr, name: SmolStr, timing: Timing, now: Instant) -> Self {
        let (round, deadline, lapses, peers, plan, is_planning, controllers) = Default::default();
        let lease = (SmolStr::default(), now);
        Self { id, name, timing, round, asked: now, deadline, lapses, lease, peers, plan, is_planning, controllers }
    }

    /// `locals` has every controller that wants shards, and each of [`Self::fenced`].
    pub fn begin_round(&mut self, locals: BTreeMap<SmolStr, Local>, now: Instant) -> ReportUpdate {
        self.controllers.retain(|name, holding| holding.is_fenced || locals.contains_key(name));
        for (name, local) in locals {
            let holding = self.controllers.entry(name).or_default();
            if local.is_drained {
                holding.draining = ShardSet::EMPTY;
            }
            if local.offer.is_none() {
                holding.give_up();
            }
            holding.local = local;
        }
        self.expire(now);

        let remove = self.removable();
        (self.round, self.asked) = (self.round + 1, now);
        // Offers go out ahead of the plan, or the first replica to read that would claim every shard.
        let (planned, other): (Vec<_>, Vec<_>) = self.controllers.iter().partition(|(_, holding)| holding.count > 0);
        let offered = other.into_iter().filter(|(name, it)| it.local.offer.is_some() && !self.lacks_room_for(name));
        let reported = planned.into_iter().chain(offered.take(MAX_SHARDED_CONTROLLERS));
        let report = ShardReport {
            name: self.name.clone(),
            duration_ms: self.timing.duration.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u32::MAX),
            controllers: reported.map(|(name, holding)| (name.clone(), holding.entry())).collect(),
            ..ShardReport::default()
        };
        ReportUpdate { id: ReportId { replica: self.id.clone(), round: self.round }, report, remove }
    }

    /// Takes in the Lease of this UID, as this round's update left it.
    pub fn on_reports(&mut self, lease: &str, reports: Vec<(ReportId, ShardReport)>, now: Instant) {
        self.expire(now);
        self.deadline = Some(self.asked + self.timing.renew_deadline);
        if self.lease.0 != lease {
            self.lease = (lease.into(), now);
        }
        self.peers.observe(reports, self.asked, now);
        for (name, holding) in &mut self.controllers {
            holding.claimed = holding.claimed - blocked(&self.peers, &self.id, name, holding.count);

            let mut gains = BTreeSet::new();
            for (id, entry) in entries(&self.peers, name).filter(|(_, entry)| entry.count == holding.count) {
                let gain = (id.clone(), entry.gained_in);
                holding.moved |= if holding.gains_seen.contains(&gain) { ShardSet::EMPTY } else { entry.claims };
                gains.insert(gain);
            }
            holding.gains_seen = gains;
        }
        self.expire(now);
    }

    /// `plan` was read after this round's reports, and `is_leader` after that. Gives the plan to write, if any.
    pub fn on_plan(&mut self, plan: ShardPlan, is_leader: bool, now: Instant) -> Option<ShardPlan> {
        self.expire(now);
        self.deadline?;
        plan.counts.keys().for_each(|name| _ = self.controllers.entry(name.clone()).or_default());
        let next = is_leader.then(|| self.next_plan(&plan)).filter(|next| *next != plan);

        for (name, holding) in &mut self.controllers {
            let planned = plan.counts.get(name).copied();
            holding.added_to.take_if(|version| *version != plan.version);
            if planned.is_none() && next.as_ref().is_some_and(|next| next.counts.contains_key(name)) {
                holding.added_to = Some(plan.version.clone());
            }
            let is_next = holding.local.wanted > Some(1) && plan.counts.len() < MAX_SHARDED_CONTROLLERS;
            holding.is_fenced =
                planned.is_some() || holding.added_to.is_some() || is_next || !holding.held().is_empty();

            let count = planned.filter(|count| *count > 1).unwrap_or(0);
            if holding.count != count {
                holding.give_up();
                if !holding.draining.is_empty() {
                    continue;
                }
                holding.count = count;
            }
            if plan.lease != self.lease.0 {
                holding.claimed = ShardSet::EMPTY;
                continue;
            }
            holding.confirm(self.round);
            let target = target(&self.peers, &self.id, name, holding);
            holding.aim_at(target, blocked(&self.peers, &self.id, name, count));
        }
        let is_between = |it: &Holding| it.is_fenced && it.count == 0 && it.local.wanted.is_some();
        self.is_planning = next.is_some() || (is_leader && self.controllers.values().any(is_between));
        self.plan = plan;
        next
    }

    fn next_plan(&self, plan: &ShardPlan) -> ShardPlan {
        let (mut next, (lease, since)) = (plan.clone(), &self.lease);
        if plan.lease != *lease {
            // Whatever was claimed on the old Lease has expired by then, or is claimed on this one.
            if plan.counts.is_empty() || self.asked >= *since + self.timing.duration {
                next.lease = lease.clone();
            } else {
                return next;
            }
        }
        for (name, holding) in &self.controllers {
            let Some(wanted) = holding.local.wanted else { continue };
            let was_closed = plan.term == self.plan.term && self.plan.counts.get(name) == Some(&1);
            let is_unclaimed = || entries(&self.peers, name).all(|(_, entry)| entry.blocks(1).is_empty());
            let is_told = || self.peers.live().flat_map(|(_, it)| &it.messages).all(|it| it.controller != *name);
            let may_add = holding.is_fenced && holding.local.is_drained && next.counts.len() < MAX_SHARDED_CONTROLLERS;
            match plan.counts.get(name) {
                Some(1) if wanted == 1 && was_closed && is_unclaimed() && is_told() => _ = next.counts.remove(name),
                None if wanted == 1 || !may_add => {}
                _ => _ = next.counts.insert(name.clone(), wanted),
            }
        }
        next
    }

    /// Gives up every shard if the deadline has passed.
    pub fn expire(&mut self, now: Instant) {
        if self.deadline.take_if(|deadline| *deadline <= now).is_some() {
            self.lapses += 1;
            self.controllers.values_mut().for_each(Holding::give_up);
        }
    }

    pub fn id(&self) -> &SmolStr {
        &self.id
    }

    /// Until when its shards may write.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// How often the deadline has passed. A reconcile that began before must never write again.
    pub fn lapses(&self) -> u64 {
        self.lapses
    }

    pub fn shares(&self) -> impl Iterator<Item = (&SmolStr, Share)> {
        self.controllers.iter().map(|(name, holding)| (name, holding.share()))
    }

    /// The controllers whose share is not [`Share::WHOLE`].
    pub fn fenced(&self) -> impl Iterator<Item = &SmolStr> {
        self.shares().filter(|(_, share)| !share.is_whole()).map(|(name, _)| name)
    }

    /// Whether the controller's keys are on their way back to the leader.
    pub fn is_returning(&self, controller: &str) -> bool {
        self.plan.counts.get(controller) == Some(&1)
    }

    /// Whether the controller stays with the leader because the plan is full.
    pub fn lacks_room_for(&self, controller: &str) -> bool {
        self.plan.counts.len() >= MAX_SHARDED_CONTROLLERS && !self.plan.counts.contains_key(controller)
    }

    /// The shards that may have changed hands since the last call, on any replica.
    pub fn take_moved(&mut self, controller: &str) -> ShardSet {
        self.controllers.get_mut(controller).map(|holding| mem::take(&mut holding.moved)).unwrap_or_default()
    }

    /// Of the live replicas, this one among them.
    pub fn reports(&self) -> impl Iterator<Item = (&SmolStr, &ShardReport)> {
        self.peers.live()
    }

    pub fn holds_any(&self) -> bool {
        self.controllers.values().any(|holding| !holding.held().is_empty())
    }

    /// Whether a hand-over is under way, so that the next round should come early.
    pub fn is_unsettled(&self) -> bool {
        let is_moving = |it: &Holding| it.is_waiting || it.held() != it.running || it.gained_in == self.round;
        self.is_planning || self.controllers.values().any(is_moving)
    }

    /// What the next write may remove, its own reports included. With nothing held, removing them is how it leaves.
    pub fn removable(&self) -> Vec<ReportId> {
        let unanswered = ReportId { replica: self.id.clone(), round: self.round };
        self.peers.garbage.iter().cloned().chain(self.peers.newest_of(&self.id)).chain([unanswered]).collect()
    }
}

fn entries<'a>(peers: &'a Peers, controller: &'a str) -> impl Iterator<Item = (&'a SmolStr, &'a ReportEntry)> {
    peers.live().filter_map(move |(id, report)| Some((id, report.controllers.get(controller)?)))
}

/// The shards that other replicas keep this one from.
fn blocked(peers: &Peers, me: &str, controller: &str, count: u32) -> ShardSet {
    let others = entries(peers, controller).filter(|(id, _)| *id != me);
    others.fold(ShardSet::EMPTY, |blocked, (_, entry)| blocked | entry.blocks(count))
}

fn target(peers: &Peers, me: &str, controller: &str, holding: &Holding) -> ShardSet {
    let others = entries(peers, controller).filter(|(id, _)| *id != me).filter_map(|(id, entry)| {
        let claims = if entry.count == holding.count { entry.claims } else { ShardSet::EMPTY };
        Some(Member { id, offer: entry.offer.as_ref()?, claims })
    });
    let own = holding.local.offer.as_ref().map(|offer| Member { id: me, offer, claims: holding.running });
    balance::target(controller, holding.count, others.chain(own).collect(), me)
}
