//! A controller's account of itself.

use pintle_core::status::{CanaryPhase, CanaryStatus, ControllerStatus, PredicateStatus, Problem, reason};
use tokio::sync::watch;

use super::Controller;

/// The status lists them all.
const FIGHTS_IN_WARNINGS: usize = 3;

/// What the controller's source has to say.
#[derive(Default)]
pub(super) struct Report {
    problem: Option<Problem>,
    notes: Vec<String>,
    canary: Option<CanaryStatus>,
}

impl Controller {
    /// Says why the wanted version is not the one that runs; none if it is.
    pub fn set_problem(&self, problem: Option<Problem>) {
        if std::mem::replace(&mut self.report.lock().problem, problem.clone()) != problem {
            self.changed.send_replace(());
        }
    }

    /// Adds the source's warnings to the status, in place of its earlier ones.
    pub fn set_notes(&self, notes: Vec<String>) {
        if std::mem::replace(&mut self.report.lock().notes, notes.clone()) != notes {
            self.changed.send_replace(());
        }
    }

    pub fn set_canary(&self, canary: Option<CanaryStatus>) {
        self.report.lock().canary = canary;
    }

    /// Ticks when anything in the status but its counts and its failing keys may have changed.
    pub fn status_changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    pub fn status(&self) -> ControllerStatus {
        let (problem, mut warnings, mut canary) = {
            let report = self.report.lock();
            (report.problem.clone(), report.notes.clone(), report.canary.clone())
        };
        if let Some(canary) = canary.as_mut().filter(|canary| canary.phase == CanaryPhase::Running) {
            canary.keys = self.trial().map(|trial| trial.tally());
        }
        let (version, troubles) = (self.running(), self.ledger.troubles());
        let blocker = match &version {
            Some(version) => version.watches.blocker(),
            None => problem.is_none().then(|| Problem::new(reason::LOADING, "no version has been loaded yet")),
        };
        warnings.extend(version.iter().flat_map(|version| version.watches.warnings()));
        warnings.extend(version.iter().flat_map(|version| version.secret_warnings()));
        if let Some(first) = troubles.looping.first() {
            let count = troubles.looping.len();
            warnings.push(format!(
                "throttled: {count} key(s), such as {first}, keep waking themselves with their own writes"
            ));
        }
        let uncovered = self.owners.uncovered();
        warnings.extend(uncovered.iter().map(|(count, first)| {
            format!("{count} child(ren) have an owner that is in no watch, such as {first}; they go when it does")
        }));
        let (fights, braked) = (self.fights.current(), self.brake.waiting_count());
        let limit = version.as_ref().and_then(|version| self.writes_per_minute(version));
        warnings.extend(fights.iter().take(FIGHTS_IN_WARNINGS).map(|fight| match limit {
            Some(_) => format!("throttled: {fight}"),
            None => format!("{fight}, at full speed for want of limits.writesPerMinute"),
        }));
        warnings.extend(
            limit.filter(|_| braked > 0).map(|limit| format!("throttled: {braked} write(s) wait, at {limit} a minute")),
        );

        let suspended = version.as_ref().is_some_and(|version| self.is_suspended(version));
        let problems: Vec<_> = problem.into_iter().chain(blocker).collect();
        let mut sentences: Vec<_> = problems.iter().map(|problem| &problem.message).chain(&warnings).cloned().collect();
        sentences.dedup();
        let predicates =
            version.iter().flat_map(|version| version.spec.predicates.iter().zip(&version.predicate_digests));
        ControllerStatus {
            name: self.name.to_string(),
            ready: problems.is_empty(),
            digest: version.as_ref().map(|version| version.reconciler.code().digest()),
            reason: problems
                .first()
                .map_or(if suspended { "Suspended" } else { "Running" }, |problem| problem.reason)
                .into(),
            message: sentences.join("; "),
            warnings,
            predicates: predicates
                .map(|(spec, digest)| PredicateStatus { name: spec.name().into(), digest: *digest })
                .collect(),
            suspended,
            swaps: self.metrics.swaps.get(),
            queued: self.queue.load().depth,
            active: self.slots.taken(),
            failing: troubles.failing,
            last_error: troubles.last_failure,
            mailbox: self.mailbox.len(),
            subscriptions: self.subscriptions.lock().len(),
            canary,
            braked,
            fights,
            uncovered_children: uncovered.map_or(0, |(count, _)| count),
        }
    }
}
