//! The two Leases, a network that delays and loses, and hosts that drive a [`Replica`] as the manager does.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use fastrand::Rng;
use smol_str::SmolStr;

use crate::shards::*;

pub const CONTROLLERS: [&str; 2] = ["a", "b"];

const TICK: Duration = Duration::from_millis(100);
const PERIOD: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(5);
const TIMING: Timing = Timing { renew_deadline: Duration::from_secs(10), duration: Duration::from_secs(15) };

#[derive(Clone, Copy, PartialEq)]
pub enum Faults {
    None,
    /// A request or its answer may take longer than a report lasts, or never come.
    Harsh,
}

enum Request {
    ShardReport(ReportUpdate),
    ReadPlan,
    WritePlan(ShardPlan),
}

enum Answer {
    Reports(SmolStr, Vec<(ReportId, ShardReport)>),
    Plan(ShardPlan),
    Done,
}

struct Host {
    replica: Replica,
    controllers: BTreeMap<SmolStr, Controller>,
    /// The plan as the election read it, when this host took the Lease or last renewed it.
    noted: ShardPlan,
    /// The number of the request that it waits for, and when it gives up.
    awaited: Option<(u64, Instant)>,
    inbox: Option<(Instant, Answer)>,
    next_round: Instant,
    paused_until: Instant,
    is_stopping: bool,
}

struct Controller {
    count: u32,
    offer: Option<ShardOffer>,
    share: Share,
    /// Reconciles in flight: the shard of each, the lapses before it began, and its end.
    runs: Vec<(Share, u64, Instant)>,
}

pub struct World {
    pub faults: Faults,
    pub requests: u64,
    /// How often a host that lives has stopped running a shard.
    pub shards_stopped: u32,
    seed: u64,
    rng: Rng,
    now: Instant,
    names: Vec<SmolStr>,
    hosts: Vec<Host>,
    leader: Option<SmolStr>,
    plan: ShardPlan,
    lease: SmolStr,
    reports: BTreeMap<ReportId, ShardReport>,
    /// Each with its number, and when it reaches the server.
    in_flight: Vec<(u64, Instant, Request)>,
}

impl Host {
    fn runs_whole(&self, name: &SmolStr, leader: &Option<SmolStr>) -> bool {
        leader.as_ref() == Some(self.replica.id()) && !self.noted.counts.contains_key(name)
    }

    /// The keys for which a write would go out now, if a reconcile sent one.
    fn writable(&self, name: &SmolStr, leader: &Option<SmolStr>, now: Instant) -> impl Iterator<Item = Share> {
        let (controller, lapses) = (&self.controllers[name], self.replica.lapses());
        let runs = controller.runs.iter().map(|(share, lapses, _)| (*share, *lapses));
        let permitted = runs.chain([(controller.share, lapses)]).filter(move |(share, began)| match share.is_whole() {
            true => self.runs_whole(name, leader),
            false => *began == lapses && self.replica.deadline().is_some_and(|deadline| now < deadline),
        });
        permitted.map(|(share, _)| share).filter(|share| !share.shards.is_empty())
    }

    fn locals(&self) -> BTreeMap<SmolStr, Local> {
        let takes_part = |(name, it): &(&SmolStr, &Controller)| {
            it.count > 1 || self.noted.counts.contains_key(*name) || self.replica.fenced().any(|fenced| fenced == *name)
        };
        let local = |it: &Controller| Local {
            wanted: Some(it.count),
            offer: it.offer.clone().filter(|_| it.count > 1 && !self.is_stopping),
            is_drained: it.runs.iter().all(|(run, ..)| run.without(it.share).shards.is_empty()),
            load: ShardLoad::default(),
        };
        self.controllers.iter().filter(takes_part).map(|(name, it)| (name.clone(), local(it))).collect()
    }
}

impl World {
    pub fn new(seed: u64, names: &[impl AsRef<str>]) -> Self {
        Self {
            faults: Faults::None,
            requests: 0,
            shards_stopped: 0,
            seed,
            rng: Rng::with_seed(seed),
            now: Instant::now(),
            names: names.iter().map(|name| name.as_ref().into()).collect(),
            hosts: Vec::new(),
            leader: None,
            plan: ShardPlan::default(),
            lease: "first".into(),
            reports: BTreeMap::new(),
            in_flight: Vec::new(),
        }
    }

    fn unique(&mut self) -> SmolStr {
        format!("{:016x}", self.rng.u64(..)).into()
    }

    fn time_up_to(&mut self, limit: Duration) -> Instant {
        self.now + limit.mul_f64(self.rng.f64())
    }

    // What happens to the hosts.

    pub fn join(&mut self, count: u32) {
        let controller =
            || Controller { count, offer: Some(ShardOffer::default()), share: Share::WHOLE, runs: Vec::new() };
        let controllers = self.names.iter().map(|name| (name.clone(), controller())).collect();
        let (replica, next_round) = (Replica::new(self.unique(), "".into(), TIMING, self.now), self.time_up_to(PERIOD));
        let (noted, awaited, inbox, is_stopping) = Default::default();
        let paused_until = self.now;
        self.hosts.push(Host { replica, controllers, noted, awaited, inbox, next_round, paused_until, is_stopping });
    }

    pub fn kill(&mut self, index: usize) {
        self.hosts.remove(index);
    }

    pub fn shut_down(&mut self, index: usize) {
        self.hosts[index].is_stopping = true;
    }

    pub fn set_count(&mut self, index: usize, count: u32) {
        self.hosts[index].controllers.values_mut().for_each(|controller| controller.count = count);
    }

    pub fn offer(&mut self, index: usize, version: &str, is_stalled: bool) {
        let offer = Some(ShardOffer { version: version.into(), is_stalled });
        self.hosts[index].controllers.values_mut().for_each(|controller| controller.offer.clone_from(&offer));
    }

    pub fn upset(&mut self) {
        let count = self.rng.choice([1, 1, 2, 5, 12]).unwrap();
        if self.hosts.len() < 2 {
            return self.join(count);
        }
        let index = self.rng.usize(..self.hosts.len());
        match self.rng.u8(..12) {
            0 | 1 if self.hosts.len() < 5 => self.join(count),
            2 => self.kill(index),
            3 => self.shut_down(index),
            4 | 5 => self.hosts[index].paused_until = self.time_up_to(TIMING.duration * 2),
            6 => self.elect(index),
            7 => (self.lease, self.reports) = (self.unique(), BTreeMap::new()),
            8 => self.hosts[index]
                .controllers
                .values_mut()
                .take(1)
                .for_each(|it| it.offer = it.offer.take().xor(Some(ShardOffer::default()))),
            9 => (0..self.hosts.len()).for_each(|index| self.set_count(index, count)),
            _ => self.set_count(index, count),
        }
    }

    /// Ends the faults, and gives every host the same manifests.
    pub fn mend(&mut self, count: u32) {
        self.faults = Faults::None;
        self.join(count);
        for index in 0..self.hosts.len() {
            self.set_count(index, count);
            self.offer(index, "", false);
        }
    }

    /// The election is taken as right: the old leader's gate closes before the new one's opens.
    fn elect(&mut self, index: usize) {
        self.leader = Some(self.hosts[index].replica.id().clone());
        self.plan.term += 1;
        self.renew_election(index);
    }

    fn renew_election(&mut self, index: usize) {
        self.plan.version = self.unique();
        self.hosts[index].noted = self.plan.clone();
    }

    // Time.

    pub fn settle(&mut self) {
        self.run_for(TIMING.duration * 8);
    }

    pub fn run_for_up_to(&mut self, limit: Duration) {
        let time = self.time_up_to(limit) - self.now;
        self.run_for(time);
    }

    pub fn run_for(&mut self, time: Duration) {
        let end = self.now + time;
        while self.now < end {
            self.now += TICK;
            match self.hosts.iter().position(|host| Some(host.replica.id()) == self.leader.as_ref()) {
                Some(index) if self.rng.u8(..20) == 0 => self.renew_election(index),
                None if !self.hosts.is_empty() => self.elect(0),
                _ => {}
            }
            self.serve();
            for index in (0..self.hosts.len()).rev() {
                if self.hosts[index].paused_until <= self.now {
                    self.step(index);
                }
            }
            self.assert_exclusive();
        }
    }

    fn arrival(&mut self) -> Instant {
        match self.rng.u8(..20) {
            _ if self.faults == Faults::None => self.now,
            0 => self.time_up_to(TIMING.duration * 2),
            1..4 => self.time_up_to(TIMEOUT),
            _ => self.time_up_to(TICK * 3),
        }
    }

    fn is_lost(&mut self) -> bool {
        self.faults == Faults::Harsh && self.rng.u8(..25) == 0
    }

    fn send(&mut self, index: usize, request: Request) {
        self.requests += 1;
        self.hosts[index].awaited = Some((self.requests, self.now + TIMEOUT));
        if !self.is_lost() {
            let arrival = self.arrival();
            self.in_flight.push((self.requests, arrival, request));
        }
    }

    fn serve(&mut self) {
        let now = self.now;
        for (number, _, request) in Vec::from_iter(self.in_flight.extract_if(.., |(_, arrival, _)| *arrival <= now)) {
            let answer = match request {
                Request::ShardReport(ReportUpdate { id, report, remove }) => {
                    self.reports.retain(|id, _| !remove.contains(id));
                    self.reports.insert(id, report);
                    Answer::Reports(self.lease.clone(), self.reports.clone().into_iter().collect())
                }
                Request::ReadPlan => Answer::Plan(self.plan.clone()),
                Request::WritePlan(plan) => {
                    if plan.version == self.plan.version {
                        self.plan = ShardPlan { version: self.unique(), ..plan };
                    }
                    Answer::Done
                }
            };
            let (arrival, is_lost) = (self.arrival(), self.is_lost());
            let mut waiting = self.hosts.iter_mut().filter(|host| host.awaited.is_some_and(|(it, _)| it == number));
            if let Some(host) = waiting.next().filter(|_| !is_lost) {
                host.inbox = Some((arrival, answer));
            }
        }
    }

    fn step(&mut self, index: usize) {
        let (now, host) = (self.now, &mut self.hosts[index]);
        let request = match (host.inbox.take_if(|(arrival, _)| *arrival <= now), host.awaited) {
            (Some((_, Answer::Reports(lease, reports))), _) => {
                host.replica.on_reports(&lease, reports, now);
                Some(Request::ReadPlan)
            }
            (Some((_, Answer::Plan(plan))), _) => {
                let is_leader = self.leader.as_ref() == Some(host.replica.id());
                host.noted = if is_leader { host.noted.clone() } else { plan.clone() };
                host.replica.on_plan(plan, is_leader, now).map(Request::WritePlan)
            }
            (None, Some((_, timeout))) if now < timeout => return self.work(index),
            (None, None) if now < host.next_round => return self.work(index),
            (None, None) if host.is_stopping && !host.replica.holds_any() => {
                host.replica.removable().iter().for_each(|id| _ = self.reports.remove(id));
                return self.kill(index);
            }
            (None, None) => {
                let locals = host.locals();
                (!locals.is_empty()).then(|| Request::ShardReport(host.replica.begin_round(locals, now)))
            }
            _ => None,
        };
        host.next_round = now + if host.replica.is_unsettled() { PERIOD / 4 } else { PERIOD };
        (host.awaited, host.inbox) = (None, None);
        request.into_iter().for_each(|request| self.send(index, request));
        self.work(index);
    }

    /// Puts the shares in force, and has reconciles end and begin.
    fn work(&mut self, index: usize) {
        let (end, choice) = (self.time_up_to(TIMING.renew_deadline), self.rng.usize(..));
        let Host { replica, controllers, .. } = &mut self.hosts[index];
        for (name, share) in replica.shares() {
            let earlier = std::mem::replace(&mut controllers.get_mut(name).unwrap().share, share);
            self.shards_stopped += if earlier.is_whole() { 0 } else { earlier.without(share).shards.len() };
        }
        for Controller { share, runs, .. } in controllers.values_mut() {
            runs.retain(|(_, _, end)| *end > self.now);
            if runs.len() < 2 && !share.shards.is_empty() {
                let shard = share.shards.iter().nth(choice % share.shards.len() as usize);
                runs.push((Share { shards: shard.into_iter().collect(), ..*share }, replica.lapses(), end));
            }
        }
    }

    // What tests look at.

    fn assert_exclusive(&self) {
        for name in &self.names {
            let mut others: Vec<Share> = Vec::new();
            for host in &self.hosts {
                let earlier = others.len();
                others.extend(host.writable(name, &self.leader, self.now));
                let (theirs, ours) = others.split_at(earlier);
                let overlap = |a: &Share, b: &Share| a.count != b.count || !(a.shards & b.shards).is_empty();
                let is_shared = ours.iter().any(|a| theirs.iter().any(|b| overlap(a, b)));
                assert!(!is_shared, "seed {}: {ours:?} and {theirs:?} of {name} may both write", self.seed);
            }
        }
    }

    /// Every key has a replica, no replica has two shards more than another, and no old report is left.
    pub fn assert_spread(&self, count: u32) {
        for name in &self.names {
            let held = self.hosts.iter().map(|host| {
                let shares = host.writable(name, &self.leader, self.now).filter(|share| share.count == count);
                shares.fold(ShardSet::EMPTY, |all, share| all | share.shards).len()
            });
            let held = Vec::from_iter(held);
            let (least, most) = (held.iter().min().unwrap(), held.iter().max().unwrap());
            assert!(held.iter().sum::<u32>() == count && most - least <= 1, "seed {}: {held:?} of {count}", self.seed);
        }
        assert!(count == 1 || self.reports.len() == self.hosts.len(), "seed {}: {:?}", self.seed, self.reports.keys());
    }

    /// Of the first controller.
    pub fn shares(&self) -> impl Iterator<Item = Share> {
        self.hosts.iter().map(|host| host.controllers[&self.names[0]].share)
    }

    pub fn take_moved(&mut self, index: usize) -> ShardSet {
        self.hosts[index].replica.take_moved(&self.names[0])
    }

    pub fn held_by(&self, index: usize) -> u32 {
        self.hosts[index].controllers.values().map(|controller| controller.share.shards.len()).sum()
    }

    /// How many controllers it runs all of.
    pub fn whole_on(&self, index: usize) -> usize {
        let host = &self.hosts[index];
        self.names.iter().filter(|name| host.writable(name, &self.leader, self.now).any(Share::is_whole)).count()
    }
}
