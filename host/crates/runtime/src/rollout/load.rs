//! Fetches, prepares and syncs one version, with retries. The wanted version and the fallback both go through this.

use std::time::{Duration, Instant};

use pintle_core::{
    Backoff,
    status::{Problem, reason},
};

use super::{
    desired::Origin,
    messages::{AttemptId, AttemptUpdate, Effect},
    version::ResolvedVersion,
};

/// Slow, since each try may take the host's memory to its limit again.
const COMPILE_BACKOFF: Backoff = Backoff { base: Duration::from_secs(2), cap: Duration::from_secs(600) };

#[derive(Clone, Debug)]
pub(super) struct Attempt {
    pub id: AttemptId,
    pub version: ResolvedVersion,
}

#[derive(Debug)]
pub(super) struct Load {
    pub attempt: Attempt,
    stage: Stage,
    fetch_backoff: Backoff,
    fetch_failures: u32,
    prepare_failures: u32,
}

#[derive(Debug, PartialEq)]
enum Stage {
    /// The first fetch is due at once, and later ones after a back-off.
    FetchDue(Instant),
    Fetching,
    Preparing,
    Syncing,
    Synced,
    /// The same spec and bytes would fail again.
    Failed,
}

impl Load {
    pub fn new(attempt: Attempt, fetch_backoff: Backoff, now: Instant) -> Self {
        Self { attempt, stage: Stage::FetchDue(now), fetch_backoff, fetch_failures: 0, prepare_failures: 0 }
    }

    pub fn is_synced(&self) -> bool {
        self.stage == Stage::Synced
    }

    pub fn deadline(&self) -> Option<Instant> {
        if let Stage::FetchDue(due) = self.stage { Some(due) } else { None }
    }

    pub fn fetch_if_due(&mut self, origin: &Origin, now: Instant, effects: &mut Vec<Effect>) {
        if self.deadline().is_some_and(|due| due <= now) {
            let Attempt { id, version } = self.attempt.clone();
            effects.push(Effect::Fetch { attempt: id, origin: origin.clone(), version });
            self.stage = Stage::Fetching;
        }
    }

    /// Returns the problem to show from now on, or none to keep the last one.
    pub fn update(&mut self, update: AttemptUpdate, now: Instant, effects: &mut Vec<Effect>) -> Option<Problem> {
        let retry = |backoff: Backoff, failures: &mut u32| {
            let due = now + backoff.delay(*failures);
            *failures = failures.saturating_add(1);
            Stage::FetchDue(due)
        };
        let (stage, problem) = match (&self.stage, update) {
            (Stage::Fetching, AttemptUpdate::Fetched) => {
                self.fetch_failures = 0;
                effects.push(Effect::Prepare(self.attempt.id));
                (Stage::Preparing, Some(loading()))
            }
            (Stage::Fetching, AttemptUpdate::FetchFailed(problem)) => {
                let backoff = wrong_artifact_backoff(&problem, self.fetch_backoff).unwrap_or(self.fetch_backoff);
                (retry(backoff, &mut self.fetch_failures), Some(problem))
            }
            (Stage::Preparing, AttemptUpdate::Prepared) => {
                effects.push(Effect::AwaitSync(self.attempt.id));
                (Stage::Syncing, None)
            }
            // The compiler may have been killed for lack of memory. The retry fetches the bytes again.
            (Stage::Preparing, AttemptUpdate::PrepareFailed(problem)) if problem.reason == reason::COMPILE_FAILED => {
                (retry(COMPILE_BACKOFF, &mut self.prepare_failures), Some(problem))
            }
            (Stage::Preparing, AttemptUpdate::PrepareFailed(problem)) if problem.reason == reason::HOST_FORBIDDEN => {
                (retry(self.fetch_backoff, &mut self.prepare_failures), Some(problem))
            }
            (Stage::Preparing, AttemptUpdate::PrepareFailed(problem)) => (Stage::Failed, Some(problem)),
            (Stage::Syncing, AttemptUpdate::Blocked(problem)) => (Stage::Syncing, Some(problem)),
            (Stage::Syncing, AttemptUpdate::Synced) => (Stage::Synced, None),
            _ => return None,
        };
        self.stage = stage;
        problem
    }
}

/// The longer back-off, if the problem is one that only a push or a signature can mend. Registries count each pull.
pub fn wrong_artifact_backoff(problem: &Problem, usual: Backoff) -> Option<Backoff> {
    let is_wrong = [reason::INVALID_ARTIFACT, reason::UNTRUSTED, reason::OVER_QUOTA].contains(&problem.reason);
    is_wrong.then(|| Backoff { cap: usual.cap * 20, ..usual })
}

pub(super) fn loading() -> Problem {
    Problem::new(reason::LOADING, "the wanted version is being loaded")
}
