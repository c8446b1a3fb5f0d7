//! Tries a candidate on a share of the keys, beside the running version, and gives a verdict on it.
//!
//! A [`Trial`] divides the keys and keeps the score. This file decides when one runs, and how it ends.

mod trial;

use std::sync::Arc;

use pintle_core::{
    Key,
    manifest::Canary,
    status::{CanaryPhase, CanaryStatus, Tally, reason},
    units::format_duration,
};
use pintle_runtime::queue::Priority;
use tokio::time::{Instant, sleep_until, timeout_at};
pub(super) use trial::{Role, Trial};

use super::{Candidate, Controller, Version, history::Wake};

/// The steps that are counted.
pub const STEPS: [&str; 4] = ["started", "widened", "promoted", "rolled_back"];

/// Why no trial can run.
enum Obstacle {
    ForNow(String),
    /// The old version is blocked, perhaps only until its informers try again.
    PerhapsForGood(String),
    NothingToCompareWith(String),
}

impl Candidate {
    /// Tells each step, and ends with the phase `Promoted` or `RolledBack`. The candidate keeps its
    /// share of the keys until it is flipped in or dropped. Cancel safe.
    ///
    /// A trial that is interrupted starts over, since what it saw meanwhile proves nothing.
    pub async fn try_out(&self, settings: Canary, tell: impl Fn(CanaryStatus)) -> CanaryStatus {
        let (controller, version) = (self.controller(), self.version());
        let (mut changed, mut gate) = (controller.changed.subscribe(), controller.services.gate.changes());
        let mut last_hope: Option<Instant> = None;
        let verdict = loop {
            // Keeps its watches in step while no trial has the upkeep do so.
            self.blocker();
            let obstacle = controller.obstacle(version);
            last_hope = matches!(obstacle, Some(Obstacle::PerhapsForGood(_)))
                .then(|| last_hope.unwrap_or(Instant::now() + controller.services.timers.retry_cap));
            let untried = |why| status(version, CanaryPhase::Promoted, format!("promoted with no trial: {why}"));
            match obstacle {
                Some(Obstacle::NothingToCompareWith(why)) => break untried(why),
                Some(Obstacle::PerhapsForGood(why)) if last_hope <= Some(Instant::now()) => break untried(why),
                Some(Obstacle::ForNow(why) | Obstacle::PerhapsForGood(why)) => {
                    tell(status(version, CanaryPhase::Waiting, format!("the canary waits: {why}")));
                    tokio::select! {
                        () = self.changed() => {}
                        _ = changed.changed() => {}
                        _ = gate.changed() => {}
                        () = sleep_until(last_hope.unwrap_or_else(Instant::now)), if last_hope.is_some() => {}
                    }
                }
                None => {
                    let trial = Arc::new(Trial::new(&controller.name, version.clone(), settings));
                    tokio::select! {
                        biased;
                        _ = controller.until(|| controller.obstacle(version)) => controller.end_trial(version),
                        verdict = controller.hold_trial(&trial, &tell) => break verdict,
                    }
                }
            }
        };
        let is_promoted = verdict.phase == CanaryPhase::Promoted;
        controller.metrics.count_canary_step(if is_promoted { "promoted" } else { "rolled_back" });
        verdict
    }
}

impl Controller {
    pub(super) fn trial(&self) -> Option<Arc<Trial>> {
        self.trial.read().clone()
    }

    /// Whether it is the running version, or the one on trial.
    pub(super) fn is_serving(&self, version: &Arc<Version>) -> bool {
        self.running().is_some_and(|running| Arc::ptr_eq(&running, version))
            || self.trial().is_some_and(|trial| Arc::ptr_eq(&trial.version, version))
    }

    /// If this version is on trial. Unless it now runs, the running one looks at everything again.
    pub(super) fn end_trial(&self, version: &Arc<Version>) {
        if self.trial.write().take_if(|trial| Arc::ptr_eq(&trial.version, version)).is_none() {
            return;
        }
        if let Some(running) = self.running() {
            running.watches.forget_replays();
        }
        self.judge_all_again();
        self.changed.send_replace(());
    }

    fn obstacle(&self, version: &Version) -> Option<Obstacle> {
        if !self.services.gate.is_open() {
            return Some(Obstacle::ForNow("this host is a standby, and the leader judges it".into()));
        }
        let Some(running) = self.running() else {
            return Some(Obstacle::NothingToCompareWith("no earlier version runs".into()));
        };
        match (version.watches.blocker(), running.watches.blocker()) {
            _ if self.is_suspended(&running) => Some(Obstacle::ForNow("the controller is suspended".into())),
            (Some(blocker), _) => Some(Obstacle::ForNow(blocker.message)),
            (None, Some(blocker)) if [reason::SYNCING, pintle_core::reason::UNREACHABLE].contains(&blocker.reason) => {
                Some(Obstacle::ForNow(blocker.message))
            }
            // What mended the candidate's watches has mended these too, and the upkeep has yet to look.
            (None, Some(blocker)) if !running.is_still_blocked(self, blocker.reason) => {
                Some(Obstacle::ForNow(blocker.message))
            }
            (None, Some(blocker)) => {
                let why = format!("the old version cannot work: {blocker}");
                Some(match blocker.reason {
                    // The new manifest itself has taken the grant away.
                    pintle_core::reason::NOT_GRANTED => Obstacle::NothingToCompareWith(why),
                    _ => Obstacle::PerhapsForGood(why),
                })
            }
            (None, None) => None,
        }
    }

    async fn hold_trial(&self, trial: &Arc<Trial>, tell: &impl Fn(CanaryStatus)) -> CanaryStatus {
        let Canary { duration, min_keys, .. } = trial.settings;
        let report =
            |phase, message| CanaryStatus { percent: trial.percent(), ..status(&trial.version, phase, message) };
        let verdict = |phase, message| CanaryStatus { keys: Some(trial.tally()), ..report(phase, message) };
        let mut preface = String::new();
        self.metrics.count_canary_step("started");
        *self.trial.write() = Some(trial.clone());
        loop {
            let (percent, time) = (trial.percent(), format_duration(duration));
            tell(report(
                CanaryPhase::Running,
                format!("{preface}the new version has {percent}% of the keys for {time}"),
            ));
            self.hand_over(trial);

            if let Err(failure) = sit_out(trial, Instant::now() + duration).await {
                let message = format!(
                    "rolled back: the new version failed on {} key(s) where the old one did not, such as {failure}",
                    trial.tally().failed
                );
                return verdict(CanaryPhase::RolledBack, message);
            }
            let Tally { passed, excused, .. } = trial.tally();
            // Where both versions fail on every key, as in an outage, nothing has been shown.
            if passed >= min_keys as usize || (percent == 100 && (passed > 0 || excused == 0)) {
                let message = format!("promoted: the new version passed on {passed} key(s) in {percent}% of them");
                return verdict(CanaryPhase::Promoted, message);
            }
            if percent == 100 {
                preface = "no key has passed yet, so ".into();
            } else {
                let known = self.subscriptions.lock().keys();
                trial.widen(&known);
                self.metrics.count_canary_step("widened");
                preface = format!("only {passed} of {min_keys} key(s) have passed, so ");
            }
        }
    }

    /// As a swap does, but for the trial's keys alone.
    fn hand_over(&self, trial: &Trial) {
        trial.version.watches.forget_replays();
        self.stirred.send_replace(());
        let known = self.subscriptions.lock().keys();
        for key in known.into_iter().filter(|key| trial.takes(key)) {
            self.wake_for(Key::clone(&key), Priority::Low, Wake::Canary);
        }
    }
}

/// Waits for `end`, and then for the keys that were still undecided. Too many failures cut it short.
async fn sit_out(trial: &Trial, end: Instant) -> Result<(), String> {
    loop {
        // In this order, so that a case cannot close between the two and be missed by both.
        let (is_over, is_undecided) = (Instant::now() >= end, trial.has_case_from_before(end));
        trial.check()?;
        match (is_over, is_undecided) {
            (true, false) => return Ok(()),
            (true, true) => trial.news().await,
            (false, _) => drop(timeout_at(end, trial.news()).await),
        }
    }
}

fn status(version: &Version, phase: CanaryPhase, message: String) -> CanaryStatus {
    CanaryStatus { phase, digest: Some(version.reconciler.code().digest()), percent: 0, keys: None, message }
}
