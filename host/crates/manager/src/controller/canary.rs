//! Runs a candidate on a share of the keys, beside the running version.
//!
//! The key table divides the keys and gives the verdict. This file decides when a canary can run, and reports on it.

use std::sync::Arc;

use pintle_core::{
    manifest::CanarySpec,
    status::{CanaryPhase, CanaryStatus, reason},
    units::format_duration,
};
use pintle_runtime::keys::{Canary, Review, WakeReason};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::inbox::Inbox;
use crate::plugin::{CanaryStep, Version};

pub(super) struct CanaryRun<'a> {
    pub inbox: &'a Inbox,
    pub version: &'a Arc<Version>,
}

/// Why no canary can run.
enum Obstacle {
    ForNow(String),
    /// All else is ready, but other replicas may hold shards.
    Sharded,
    /// The old version is blocked, perhaps only until its informers try again.
    PerhapsForGood(String),
    NothingToCompareWith(String),
}

impl CanaryRun<'_> {
    /// A canary that is interrupted starts over, since what it saw meanwhile proves nothing.
    pub async fn run(&self, settings: CanarySpec, tell: impl Fn(CanaryStatus)) -> CanaryStatus {
        let plugin = &self.inbox.plugin;
        let (mut changed, mut gate) = (plugin.changed.subscribe(), plugin.services.gate.changes());
        let mut deadline: Option<Instant> = None;
        let verdict = loop {
            // The watch sync looks after a candidate only while it has keys.
            let watch_change = plugin.next_watch_change(self.version);
            plugin.sync_watches(self.version);
            let obstacle = self.obstacle();
            deadline = matches!(obstacle, Some(Obstacle::PerhapsForGood(_)))
                .then(|| deadline.unwrap_or(Instant::now() + plugin.services.timers.retry_cap));
            if matches!(obstacle, None | Some(Obstacle::Sharded)) {
                *plugin.ownership.canary.lock() = Arc::downgrade(self.version);
            }
            let untried = |why| self.status(CanaryPhase::Promoted, format!("promoted with no trial: {why}"));
            match obstacle {
                Some(Obstacle::NothingToCompareWith(why)) => break untried(why),
                Some(Obstacle::PerhapsForGood(why)) if deadline <= Some(Instant::now()) => break untried(why),
                Some(Obstacle::Sharded) => {
                    let message = "the canary waits for the shards to come to the leader";
                    tell(self.status(CanaryPhase::Waiting, message.into()));
                    plugin.until(|| (!matches!(self.obstacle(), Some(Obstacle::Sharded))).then_some(())).await;
                }
                Some(Obstacle::ForNow(why) | Obstacle::PerhapsForGood(why)) => {
                    tell(self.status(CanaryPhase::Waiting, format!("the canary waits: {why}")));
                    tokio::select! {
                        () = watch_change => {}
                        _ = changed.changed() => {}
                        _ = gate.changed() => {}
                        () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {}
                    }
                }
                None => tokio::select! {
                    biased;
                    _ = plugin.until(|| self.obstacle()) => self.stop(),
                    verdict = self.run_to_verdict(settings, &tell) => break verdict,
                },
            }
        };
        let is_promoted = verdict.phase == CanaryPhase::Promoted;
        plugin.metrics.count_canary_step(if is_promoted { CanaryStep::Promoted } else { CanaryStep::RolledBack });
        verdict
    }

    /// If this version has keys, the running one gets them and resyncs all objects.
    pub fn stop(&self) {
        let Inbox { plugin, queue, .. } = self.inbox;
        if queue.update(|keys, _| keys.canary.take_if(|canary| Arc::ptr_eq(&canary.version, self.version))).is_some() {
            plugin.running().inspect(|running| running.watches.forget_replays());
            self.inbox.resync_all();
            plugin.changed.send_replace(());
        }
    }

    fn obstacle(&self) -> Option<Obstacle> {
        let plugin = &self.inbox.plugin;
        if !plugin.services.gate.is_open() || plugin.is_held() {
            return Some(Obstacle::ForNow("this host is a standby; the leader runs the canary".into()));
        }
        let Some(running) = plugin.running() else {
            return Some(Obstacle::NothingToCompareWith("no earlier version runs".into()));
        };
        if plugin.permissions.is_suspended(&running.spec) {
            return Some(Obstacle::ForNow("the controller is suspended".into()));
        }
        if let Some(blocker) = self.version.watches.blocker() {
            return Some(Obstacle::ForNow(blocker.message));
        }
        let Some(blocker) = running.watches.blocker() else {
            return (!plugin.ownership.runs_all()).then_some(Obstacle::Sharded);
        };
        // What mended the candidate's watches may have mended these too, before the watch sync has looked.
        let is_mended = || plugin.bind(&running).blocker.is_none_or(|now| now.reason != blocker.reason);
        if [reason::SYNCING, pintle_core::reason::UNREACHABLE].contains(&blocker.reason) || is_mended() {
            return Some(Obstacle::ForNow(blocker.message));
        }
        let why = format!("the old version cannot work: {blocker}");
        Some(match blocker.reason {
            // The new manifest itself has taken the grant away.
            pintle_core::reason::NOT_GRANTED => Obstacle::NothingToCompareWith(why),
            _ => Obstacle::PerhapsForGood(why),
        })
    }

    async fn run_to_verdict(&self, settings: CanarySpec, tell: &impl Fn(CanaryStatus)) -> CanaryStatus {
        let Inbox { plugin, queue, .. } = self.inbox;
        plugin.metrics.count_canary_step(CanaryStep::Started);
        queue.update(|keys, now| keys.canary = Some(Canary::new(&plugin.name, self.version.clone(), settings, now)));
        let (mut percent, mut preface) = (settings.percent, String::new());
        loop {
            let message = format!(
                "{preface}the new version has {percent}% of the keys for {}",
                format_duration(settings.duration)
            );
            tell(CanaryStatus { percent, ..self.status(CanaryPhase::Running, message) });
            self.hand_over_keys().await;

            let review = self.next_review().await;
            let tally;
            (percent, tally) = queue.read().canary.as_ref().map(|it| (it.percent(), it.tally())).unwrap_or_default();
            let verdict = |phase, message| CanaryStatus { percent, keys: Some(tally), ..self.status(phase, message) };
            let (passed, failed) = (tally.passed, tally.failed);
            preface = match review {
                Review::RollBack(failure) => {
                    let why = format!("the new version failed on {failed} key(s) where the old one did not");
                    return verdict(CanaryPhase::RolledBack, format!("rolled back: {why}, such as {failure}"));
                }
                Review::Promote => {
                    let message = format!("promoted: the new version passed on {passed} key(s) in {percent}% of them");
                    return verdict(CanaryPhase::Promoted, message);
                }
                Review::Widen => {
                    plugin.metrics.count_canary_step(CanaryStep::Widened);
                    format!("only {passed} of {} key(s) have passed, so ", settings.min_keys)
                }
                Review::Extended | Review::Undecided(_) => "no key has passed yet, so ".into(),
            };
        }
    }

    /// As a swap does, but for the canary's keys alone.
    async fn hand_over_keys(&self) {
        self.version.watches.forget_replays();
        self.inbox.plugin.watches_dirty.send_replace(());
        let queue = &self.inbox.queue;
        queue.requeue_known(WakeReason::Canary, |keys, key| keys.canary.as_ref().is_some_and(|it| it.has(key))).await;
    }

    /// Waits for a review that is not `Undecided`.
    async fn next_review(&self) -> Review {
        let queue = &self.inbox.queue;
        loop {
            let result = queue.canary_results.notified();
            match self.with_canary(Canary::review) {
                Review::Undecided(Some(until)) => drop(timeout_at(until.into(), result).await),
                Review::Undecided(None) => result.await,
                Review::Widen => {
                    let next_share = self.with_canary(|canary, _| canary.widening());
                    let known = queue.read().records.known_keys();
                    let percent = next_share(&known);
                    self.with_canary(|canary, _| canary.set_percent(percent));
                    return Review::Widen;
                }
                decided => return decided,
            }
        }
    }

    fn with_canary<T>(&self, change: impl FnOnce(&mut Canary<Arc<Version>>, std::time::Instant) -> T) -> T {
        self.inbox.queue.update(|keys, now| change(keys.canary.as_mut().expect("only this run stops its canary"), now))
    }

    fn status(&self, phase: CanaryPhase, message: String) -> CanaryStatus {
        CanaryStatus { phase, digest: Some(self.version.digest()), percent: 0, keys: None, message }
    }
}
