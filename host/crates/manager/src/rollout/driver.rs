//! Runs one controller's [`Rollout`]: gives it each input, and carries out the effects. It decides nothing itself.

use std::{sync::Arc, time::Instant};

use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, Fuse},
    stream::{self, BoxStream},
};
use pintle_core::status::Problem;
use pintle_runtime::rollout::{DesiredState, Effect, Input, LastGoodRecord, LogEntry, ResolvedVersion, Rollout};
use tokio::{sync::watch, time::sleep_until};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{
    attempts::Attempts,
    handle::{NO_FALLBACK, RolloutHandle},
};
use crate::{
    Host,
    source::{Fetcher, LastGoodStore, Places, Resolver},
};

/// What all drivers use.
#[derive(Clone)]
pub struct DriverContext {
    pub host: Arc<Host>,
    pub places: Arc<Places>,
    pub store: LastGoodStore,
    /// Ticks after each scan of the plugin directories.
    pub scans: watch::Receiver<()>,
}

pub struct Driver {
    context: DriverContext,
    handle: Arc<RolloutHandle>,
    desired: watch::Receiver<DesiredState>,
    /// The name of this controller's annotation on the Lease.
    note_name: String,
    rollout: Rollout,

    // The work that effects have started.
    answers: BoxStream<'static, Result<ResolvedVersion, Problem>>,
    attempts: Attempts,
    write: Fuse<BoxFuture<'static, ()>>,
}

impl Driver {
    /// The controller is restricted by the time this returns.
    pub fn start(
        context: DriverContext,
        handle: Arc<RolloutHandle>,
        mut desired: watch::Receiver<DesiredState>,
        record: Option<LastGoodRecord>,
    ) -> Self {
        let (controller, first) = (handle.controller.clone(), desired.borrow_and_update().clone());
        let (rollout, effects) =
            Rollout::start(&controller.id().mark(), first, record, context.places.backoff(), Instant::now());
        let mut driver = Self {
            note_name: format!("canary.pintle.dev/{}", controller.id().mark()),
            attempts: Attempts::new(controller, context.places.clone()),
            answers: stream::pending().boxed(),
            write: Fuse::terminated(),
            context,
            handle,
            desired,
            rollout,
        };
        driver.carry_out(effects);
        driver
    }

    /// Returns once `removed` is cancelled and the rollout has cleaned up.
    pub async fn run(mut self, removed: CancellationToken) {
        let host = self.context.host.clone();
        let (mut gate, mut notes) = (host.gate().changes(), host.notes().changes());
        gate.mark_changed();
        let mut status_changes = self.handle.controller.status_changes();
        let mut removed = std::pin::pin!(removed.cancelled().fuse());
        while !self.rollout.is_finished() {
            let deadline = self.rollout.next_deadline();
            // Changes from outside come first, so that no finished work is acted on under an outdated manifest.
            let input = tokio::select! {
                biased;
                () = &mut removed => Input::Removed,
                Ok(()) = self.desired.changed() => Input::Desired(self.desired.borrow_and_update().clone().into()),
                Ok(()) = notes.changed() => Input::LeaseNote(host.notes().get(&self.note_name)),
                Ok(()) = gate.changed() => {
                    // A new leader must know its predecessor's note before it may replace it.
                    let is_leader = host.gate().is_open();
                    self.step(Input::LeaseNote(host.notes().get(&self.note_name)));
                    Input::Leading(is_leader)
                }
                () = &mut self.write => Input::Stored,
                Some(answer) = self.answers.next() => Input::Resolved(answer),
                input = self.attempts.next() => input,
                () = sleep_until(deadline.unwrap_or_else(Instant::now).into()), if deadline.is_some() => Input::Timer,
                Ok(()) = status_changes.changed() => {
                    self.handle.wake_writer();
                    continue;
                }
            };
            self.step(input);
        }
    }

    fn step(&mut self, input: Input) {
        let effects = self.rollout.step(input, Instant::now());
        self.carry_out(effects);
    }

    fn carry_out(&mut self, effects: Vec<Effect>) {
        effects.into_iter().for_each(|effect| self.apply(effect));
        self.handle.publish(self.rollout.status());
    }

    fn apply(&mut self, effect: Effect) {
        let DriverContext { host, places, store, scans } = &self.context;
        match effect {
            Effect::Restrict(spec) => self.handle.controller.restrict(&spec),
            Effect::Resolve { revision, spec, known } => {
                let fetcher = Fetcher::new(places.clone(), self.handle.controller.id(), revision.origin.clone(), &spec);
                let resolver = Resolver::new(fetcher, revision, spec, self.desired.clone(), scans, &known);
                self.answers = resolver.into_stream().boxed();
            }
            Effect::StopResolving => self.answers = stream::pending().boxed(),
            Effect::Fetch { attempt, origin, version } => {
                let stored = self.rollout.stored().into_iter().flat_map(|stored| stored.digests.iter());
                self.attempts.fetch(
                    attempt,
                    origin,
                    version,
                    stored.collect(),
                    self.desired.borrow().signatures.clone(),
                );
            }
            Effect::Prepare(attempt) => self.attempts.prepare(attempt),
            Effect::AwaitSync(attempt) => {
                let predecessor = self.rollout.predecessor_of(attempt);
                self.attempts.await_sync(attempt, predecessor.is_some_and(|it| !it.spec.conversion.is_empty()));
            }
            Effect::StartCanary(attempt, settings) => self.attempts.start_canary(attempt, settings),
            Effect::StopCanary(attempt) => self.attempts.stop_work(attempt),
            Effect::Abandon(attempt) => self.attempts.abandon(attempt),
            Effect::Store { old, new, components } => {
                let contents = components.map(|attempt| self.attempts.take_contents(attempt)).unwrap_or_default();
                let (store, old, new) = (store.clone(), old.map(|old| *old), new.map(|new| *new));
                self.write = async move { store.replace(old, new, contents).await }.boxed().fuse();
            }
            Effect::Flip(attempt) => self.attempts.flip(attempt),
            // The gate does not tick when its deadline passes, so the rollout may not know that it has closed.
            Effect::SetLeaseNote(_) if !host.gate().is_open() => {}
            Effect::SetLeaseNote(note) => host.notes().set(&self.note_name, note),
            Effect::Log(entry) => self.log(entry),
        }
    }

    fn log(&self, entry: LogEntry) {
        let controller = self.handle.controller.name();
        match entry {
            LogEntry::Stalled(problem) => {
                warn!(controller, reason = problem.reason, "the wanted version cannot run: {problem}");
            }
            LogEntry::FallbackStalled(problem) => {
                warn!(controller, reason = problem.reason, "{NO_FALLBACK}: {problem}")
            }
            LogEntry::FellBack => warn!(controller, "fell back to the last good version"),
            LogEntry::Canary(event) => {
                info!(controller, reason = event.reason, digest = %event.digest, "{}", event.message);
                self.handle.push_event(event);
            }
        }
    }
}
