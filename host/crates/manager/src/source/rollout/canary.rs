//! The canary's part of a rollout: who judges it, and where the verdict is kept.
//!
//! The leader judges. Its verdict goes into the store for its own restart, and for other hosts into
//! the object's status or, for a file, onto the Lease.

use std::convert::Infallible;

use pintle_core::{
    manifest::Canary,
    status::{CanaryPhase, CanaryStatus, Problem, reason},
};
use tokio::time::{Instant, timeout_at};

use super::{Rollout, Staged};
use crate::source::wanted::{Finding, Version};

/// Events are wanted only for objects, and cannot always be written.
const MAX_STEPS_WAITING: usize = 8;

impl Rollout {
    /// The steps since the last call, each as an Event's reason and message.
    pub fn take_steps(&self) -> Vec<(&'static str, String)> {
        self.steps.lock().drain(..).collect()
    }

    /// The error says that it was rolled back, now or earlier. Its keys are the running version's again by then.
    pub(super) async fn stage_and_try(&self, version: Version) -> Result<Staged, Problem> {
        self.check_verdict()?;
        if version.spec.canary.is_some() {
            // Or a restart would revive the verdict on a version that has since been given up.
            self.refresh_record().await;
        }
        let staged = self.stage(version, |problem| self.set_problem(problem)).await;
        if let Some(settings) = staged.version.spec.canary {
            let verdict = tokio::select! {
                biased;
                known = self.until_settled(&staged.version) => known,
                verdict = self.judge(&staged, settings) => Some(verdict),
            };
            self.update(|progress| progress.canary = verdict);
        }
        self.check_verdict().map(|()| staged)
    }

    fn check_verdict(&self) -> Result<(), Problem> {
        match self.progress.borrow().verdict().map(|verdict| &verdict.status) {
            Some(CanaryStatus { phase: CanaryPhase::RolledBack, message, .. }) => {
                Err(Problem::new(reason::ROLLED_BACK, message))
            }
            _ => Ok(()),
        }
    }

    /// Returns once the version needs no trial here: there is a verdict, or its like has run.
    async fn until_settled(&self, version: &Version) -> Option<Finding> {
        let (mut wanted, mut progress) = (self.wanted.clone(), self.progress.subscribe());
        let mut notes = self.services.lease_notes.changes();
        loop {
            let known = self.progress();
            let verdict = known.verdict().cloned().or_else(|| self.word_on(version));
            // Of equals the last wins, so for a file, what runs beats what ran.
            let good = [self.inherited.clone(), wanted.borrow_and_update().last_good.clone(), known.running];
            let newest = good.into_iter().flatten().max_by_key(|good| good.generation);
            if verdict.is_some() || newest.is_some_and(|newest| !version.needs_trial_after(&newest)) {
                return verdict;
            }
            tokio::select! {
                Ok(()) = wanted.changed() => {}
                _ = progress.changed() => {}
                _ = notes.changed() => {}
            }
        }
    }

    async fn judge(&self, staged: &Staged, settings: Canary) -> Finding {
        self.wait_for_control().await;

        let id = staged.version.id();
        let tell = |status: CanaryStatus| {
            let (problem, finding) = (Problem::new(reason::CANARY, &status.message), Finding { id, status });
            if self.progress.borrow().canary.as_ref() != Some(&finding) {
                self.note_step(&staged.version, &finding.status);
                self.update(|progress| (progress.problem, progress.canary) = (Some(problem), Some(finding)));
            }
        };
        let status = staged.candidate.try_out(settings, tell).await;
        self.note_step(&staged.version, &status);
        Finding { id, status }
    }

    /// After a restart, the version to compare with is still on its way up. It is given up only once
    /// it has been stuck for long enough to have been tried again.
    async fn wait_for_control(&self) {
        let (mut progress, grace) = (self.progress.subscribe(), self.services.fetcher.backoff().cap);
        let is_stuck = |problem: &Problem| problem.reason != pintle_core::reason::UNREACHABLE;
        let mut deadline = None;
        while self.fallback().is_some() {
            if !self.progress().fallback_problem.as_ref().is_some_and(is_stuck) {
                let _ = progress.changed().await;
            } else if timeout_at(*deadline.get_or_insert(Instant::now() + grace), progress.changed()).await.is_err() {
                return;
            }
        }
    }

    /// A rollback needs no step: it stalls the controller, which has its own Event and line in the log.
    fn note_step(&self, version: &Version, status: &CanaryStatus) {
        let reason = match (self.progress().canary.map(|earlier| earlier.status.phase), status.phase) {
            (Some(CanaryPhase::Running), CanaryPhase::Running) => "CanaryWidened",
            (_, CanaryPhase::Running) => "CanaryStarted",
            (_, CanaryPhase::Promoted) => "CanaryPromoted",
            _ => return,
        };
        let digest = version.digests.digest;
        tracing::info!(controller = self.controller.name(), reason, %digest, "{}", status.message);
        let mut steps = self.steps.lock();
        if steps.len() == MAX_STEPS_WAITING {
            steps.pop_front();
        }
        steps.push_back((reason, format!("generation {}, with {digest}: {}", version.generation, status.message)));
    }

    /// Another host's verdict on this version.
    pub(super) fn word_on(&self, version: &Version) -> Option<Finding> {
        let word = match self.note_name() {
            Some(name) => serde_json::from_str(&self.services.lease_notes.get(&name)?).ok(),
            None => self.wanted.borrow().canary.clone(),
        };
        word.filter(|word: &Finding| word.status.phase.is_verdict() && word.id == version.id())
    }

    /// Keeps a file's verdict on the Lease for as long as that version is wanted.
    pub(super) async fn leave_word(&self) -> Infallible {
        let (mut progress, mut gate) = (self.progress.subscribe(), self.services.gate.changes());
        loop {
            let (known, notes) = (self.progress(), &self.services.lease_notes);
            let name = self.note_name().filter(|name| known.verdict().is_some() || notes.get(name).is_some());
            if let (Some(name), Some(wanted), true) = (name, &known.wanted, self.services.gate.is_open()) {
                match known.verdict() {
                    Some(verdict) => notes.set(&name, serde_json::to_string(verdict).ok()),
                    None if self.word_on(wanted).is_none() => notes.set(&name, None),
                    None => {}
                }
            }
            drop(known);
            tokio::select! {
                _ = progress.changed() => {}
                _ = gate.changed() => {}
            }
        }
    }

    pub(super) fn withdraw_word(&self) {
        if let Some(name) = self.note_name().filter(|_| self.services.gate.is_open()) {
            self.services.lease_notes.set(&name, None);
        }
    }

    /// None for an object, which has its status.
    fn note_name(&self) -> Option<String> {
        self.wanted.borrow().revision.origin.file().map(|_| format!("canary.pintle.dev/{}", self.controller.name()))
    }
}
