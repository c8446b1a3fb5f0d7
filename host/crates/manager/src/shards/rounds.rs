//! Runs a [`Replica`]: gives it the controllers' state and the Leases' answers, and puts its shares in force.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
    time::Instant,
};

use pintle_core::{
    ApiError,
    status::{Problem, reason},
};
use pintle_kube::{
    WriteGate,
    lease::{self, Settings},
};
use pintle_runtime::shards::{Local, MAX_SHARDED_CONTROLLERS, Message, Relay, Replica, Share, Timing};
use smol_str::SmolStr;
use tokio::time::{sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::leases::Leases;
use crate::{
    Host,
    controller::Controller,
    plugin::{PLAN_PREFIX, ShardView},
};

/// While shards move or messages wait, there are this many rounds in a retry period. Otherwise there is one.
const HURRY: u32 = 4;

pub(super) struct Rounds<'a> {
    host: &'a Host,
    leases: Leases<'a>,
    replica: Replica,
    relay: Relay,
    gate: WriteGate,
    /// The replica's `lapses` and `deadline`, as the gate has them.
    gate_state: (u64, Option<Instant>),
    /// When each controller was last here, for as long as its writes may be too new for other replicas' caches.
    last_present: BTreeMap<SmolStr, Instant>,
    /// Of the last round.
    failure: Option<ApiError>,
}

impl<'a> Rounds<'a> {
    pub fn new(host: &'a Host, settings: Settings) -> Self {
        let Settings { renew_deadline, lease_duration, .. } = settings;
        // A dead replica's last writes get as long to reach the caches as a live one's.
        let duration = lease_duration.max(renew_deadline + host.services().timers.own_writes_wait);
        let (id, name) = (format!("{:016x}", fastrand::u64(..)), lease::own_hostname());
        Self {
            host,
            leases: Leases::new(host.home(), settings),
            replica: Replica::new(id.into(), name.into(), Timing { renew_deadline, duration }, Instant::now()),
            relay: Relay::default(),
            gate: WriteGate::closed(),
            gate_state: (0, None),
            last_present: BTreeMap::new(),
            failure: None,
        }
    }

    pub async fn run(mut self, stop: &CancellationToken) {
        let period = self.leases.settings.retry_period;
        while stop.run_until_cancelled(until_needed(self.host)).await.is_some() {
            while !stop.is_cancelled() && self.is_needed() {
                let started = Instant::now();
                self.round().await;
                sleep_until((started + period / HURRY).into()).await;
                if !self.replica.is_unsettled() && self.relay.is_idle() {
                    tokio::select! {
                        () = sleep_until((started + period).into()) => {}
                        () = self.host.services().shards_changed.notified() => {}
                        () = stop.cancelled() => {}
                    }
                }
            }
            if stop.is_cancelled() {
                drop(tokio::time::timeout(self.host.services().timers.own_writes_wait + period, self.drain()).await);
            }
            self.leave().await;
        }
        self.gate.close();
    }

    fn is_needed(&self) -> bool {
        self.replica.fenced().next().is_some() || !sharded(self.host).is_empty()
    }

    /// The controllers have withdrawn their offers by now.
    async fn drain(&mut self) {
        self.round().await;
        while self.replica.holds_any() || self.relay.is_sending() {
            sleep(self.leases.settings.retry_period / HURRY).await;
            self.round().await;
        }
    }

    /// If it still holds a shard, or the request fails, its report has to expire.
    async fn leave(&self) {
        if !self.replica.holds_any() {
            drop(self.leases.remove(&self.replica.removable()).await);
        }
    }

    async fn round(&mut self) {
        // A sick host may never drain, so it lets its claims expire.
        if self.host.health().sickness().is_none() {
            // A conflict is a renewal of the election that came first.
            let failure = self.try_round().await.err().filter(|error| !error.is_conflict());
            if let Some(error) = failure.as_ref().filter(|_| failure != self.failure) {
                warn!(%error, "a Lease request for the shards failed, and will be tried again");
            }
            self.failure = failure;
        }
        self.replica.expire(Instant::now());
        self.put_in_force();
        self.show_others();
    }

    async fn try_round(&mut self) -> Result<(), ApiError> {
        let locals = self.locals();
        let mut update = self.replica.begin_round(locals, Instant::now());
        self.put_in_force();
        self.send_messages();
        self.relay.add_to(&mut update.report);

        let (lease, reports) = self.leases.exchange(update).await?;
        self.replica.on_reports(&lease, reports, Instant::now());
        self.put_in_force();
        self.receive_messages();
        // Receipts have made room, and the next round is early only if messages wait in the relay.
        self.send_messages();

        let (plan, lease) = self.leases.read_plan().await?;
        let next = self.replica.on_plan(plan, self.host.gate().is_open(), Instant::now());
        self.put_in_force();
        match next {
            Some(plan) => self.leases.write_plan(&plan, lease).await,
            None => Ok(()),
        }
    }

    fn locals(&mut self) -> BTreeMap<SmolStr, Local> {
        // First, so that a controller that comes meanwhile is not taken for one that is gone.
        let wanted = self.host.knows_every_name().then_some(1);
        let mut names = sharded(self.host);
        names.extend(self.replica.fenced().cloned());
        // It may have written until the round after it was last seen.
        let (now, cool_down) =
            (Instant::now(), self.host.services().timers.own_writes_wait + self.leases.settings.retry_period);
        self.last_present.retain(|_, time| now < *time + cool_down);
        let mut local = |name: &SmolStr| match self.host.find(name) {
            Some(controller) => {
                self.last_present.insert(name.clone(), now);
                controller.local()
            }
            None => Local { wanted, is_drained: !self.last_present.contains_key(name), ..Local::default() },
        };
        names.into_iter().map(|name| (name.clone(), local(&name))).collect()
    }

    fn controllers(&self) -> impl Iterator<Item = (Share, Arc<Controller>)> {
        self.replica.shares().filter_map(|(name, share)| Some((share, self.host.find(name)?)))
    }

    fn put_in_force(&mut self) {
        let (lapses, deadline) = mem::replace(&mut self.gate_state, (self.replica.lapses(), self.replica.deadline()));
        if lapses != self.replica.lapses() {
            mem::replace(&mut self.gate, WriteGate::closed()).close();
            if self.replica.holds_any() {
                warn!("lost its shards, since their Lease was not renewed in time");
            }
        }
        self.replica.deadline().into_iter().for_each(|deadline| self.gate.open_until(deadline));
        let was_shut = deadline.is_some_and(|deadline| deadline <= Instant::now());

        *self.host.services().fenced.lock() = self.replica.fenced().cloned().collect();
        for (share, controller) in self.controllers() {
            controller.set_share(share, &self.gate);
            if was_shut {
                controller.plugin.changed.send_replace(());
            }
        }
    }

    fn send_messages(&mut self) {
        self.relay.keep_only(|controller| self.replica.shares().any(|(name, _)| name == controller));
        let controllers = Vec::from_iter(self.controllers());
        for (_, controller) in &controllers {
            self.relay.send(&controller.plugin.name, controllers.len(), || controller.next_message());
        }
    }

    fn receive_messages(&mut self) {
        let deliver = |message: &Message| {
            let is_heir = self.host.gate().is_open() && self.replica.is_returning(&message.controller);
            self.host.find(&message.controller).map_or(is_heir, |it| it.receive(message, is_heir))
        };
        self.relay.receive(self.replica.id(), self.replica.reports(), deliver);
        for (_, controller) in Vec::from_iter(self.controllers()) {
            let moved = self.replica.take_moved(controller.name());
            if !moved.is_empty() {
                controller.queue.update(|keys, now| keys.rerun_enqueuers(moved, now));
            }
        }
    }

    fn show_others(&self) {
        for (_, controller) in self.controllers() {
            let others = self.replica.reports().filter(|(id, _)| *id != self.replica.id());
            let entries =
                others.filter_map(|(_, it)| Some((it.name.clone(), it.controllers.get(controller.name())?.clone())));
            controller.set_view(ShardView { others: entries.collect(), problem: self.problem_of(&controller) });
        }
    }

    fn problem_of(&self, controller: &Controller) -> Option<Problem> {
        let Settings { namespace, .. } = &self.leases.settings;
        // While its claims hold, one refusal does no harm.
        let refusal = self.failure.as_ref().filter(|error| !error.is_transient() && self.replica.deadline().is_none());
        match refusal {
            Some(error) => Some(Problem::new(
                if error.is_forbidden() { reason::HOST_FORBIDDEN } else { reason::NOT_SHARDED },
                format_args!(
                    "spec.shards: cannot use the Lease {namespace}/{}: {}",
                    self.leases.settings.shards_name(),
                    error.message
                ),
            )),
            None => (controller.wants_shards() && self.replica.lacks_room_for(controller.name())).then(|| {
                let why = format!(
                    "at most {MAX_SHARDED_CONTROLLERS} controllers can be sharded, so the leader runs all keys"
                );
                Problem::new(reason::NOT_SHARDED, format_args!("spec.shards: {why}"))
            }),
        }
    }
}

/// The controllers that ask for shards here, or that the election has seen in the plan.
fn sharded(host: &Host) -> BTreeSet<SmolStr> {
    let asking = host.controllers().into_iter().filter(|it| it.wants_shards()).map(|it| it.name().into());
    asking.chain(host.notes().names_after(PLAN_PREFIX).into_iter().map(SmolStr::from)).collect()
}

pub(super) async fn until_needed(host: &Host) {
    let mut notes = host.notes().changes();
    while sharded(host).is_empty() {
        tokio::select! {
            () = host.services().shards_changed.notified() => {}
            _ = notes.changed() => {}
        }
    }
}
