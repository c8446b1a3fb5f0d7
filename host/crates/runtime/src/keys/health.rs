//! Tells lasting failures from passing ones, and whether the running version has ever succeeded.

use std::{
    cmp::Reverse,
    collections::HashMap,
    time::{Duration, Instant},
};

use pintle_core::{
    Key, reason,
    request::Outcome,
    status::{Degradation, FailingKey, Failures},
};
use smol_str::SmolStr;

use crate::fault::{Fault, FaultKind};

/// A guest chooses its reasons.
const MAX_CAUSE_BYTES: usize = 64;

/// The reasons of a server that is away or busy. They say nothing of the version that met them.
const OUTAGES: [&str; 8] = [
    reason::NOT_LEADER,
    reason::NOT_SYNCED,
    reason::UNREACHABLE,
    "InternalError",
    "ServerTimeout",
    "ServiceUnavailable",
    "Timeout",
    "TooManyRequests",
];

/// How a key's last run failed.
pub(super) struct LastFailure {
    pub message: String,
    cause: SmolStr,
    is_terminal: bool,
    /// When that run began.
    began: Instant,
    /// When the first of its failures in a row ended.
    since: Instant,
}

impl LastFailure {
    pub fn of(result: &Result<Outcome, Fault>, earlier: Option<&Self>, began: Instant, now: Instant) -> Option<Self> {
        let message = match result {
            Ok(Outcome::Done | Outcome::RequeueAfter(_)) => return None,
            Ok(Outcome::Error { failure, .. } | Outcome::Terminal(failure)) => failure.to_string(),
            Err(fault) => fault.to_string(),
        };
        let (cause, is_terminal) = (cause_of(result).into(), matches!(result, Ok(Outcome::Terminal(_))));
        Some(Self { message, cause, is_terminal, began, since: earlier.map_or(now, |it| it.since) })
    }
}

/// Describes the `limit` keys that have been failing the longest.
pub(super) fn oldest(mut failures: Vec<(&Key, &LastFailure)>, limit: usize, now: Instant) -> Failures {
    let count = failures.len();
    if count > limit {
        failures.select_nth_unstable_by_key(limit, |(key, failure)| (failure.since, *key));
        failures.truncate(limit);
    }
    failures.sort_by_key(|(key, failure)| (failure.since, *key));
    let describe = |(key, failure): (&Key, &LastFailure)| FailingKey {
        key: key.clone(),
        cause: failure.cause.to_string(),
        message: failure.message.clone(),
        seconds_failing: (now - failure.since).as_secs_f64(),
    };
    Failures { count, first: failures.into_iter().map(describe).collect() }
}

/// One word for a failure. Unlike a message, it has no room to quote an object by accident.
pub fn cause_of(result: &Result<Outcome, Fault>) -> &str {
    match result {
        Ok(Outcome::Error { failure, .. } | Outcome::Terminal(failure)) if is_word(&failure.reason) => &failure.reason,
        Err(Fault { kind: FaultKind::Trap, .. }) => "Crashed",
        Err(Fault { kind: FaultKind::Timeout, .. }) => "TimedOut",
        _ => "Failed",
    }
}

fn is_word(reason: &str) -> bool {
    (1..=MAX_CAUSE_BYTES).contains(&reason.len()) && reason.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// The running version's time in service.
pub(super) struct Tenure {
    since: Instant,
    pub has_succeeded: bool,
}

impl Tenure {
    pub fn new(now: Instant) -> Self {
        Self { since: now, has_succeeded: false }
    }

    /// A run that began before the swap was the old version's.
    pub fn note_success(&mut self, began: Instant) {
        self.has_succeeded |= began >= self.since;
    }

    /// A failure counts once it has lasted for `grace`.
    pub fn degradation<'a>(
        &self,
        failures: impl Iterator<Item = &'a LastFailure>,
        grace: Duration,
        now: Instant,
    ) -> Option<Degradation> {
        let (mut by_cause, mut terminal, mut retried) = (HashMap::<_, usize>::new(), 0, 0);
        for failure in failures.filter(|failure| now - failure.since >= grace) {
            *by_cause.entry(&failure.cause).or_default() += 1;
            if failure.began >= self.since && !OUTAGES.contains(&failure.cause.as_str()) {
                *(if failure.is_terminal { &mut terminal } else { &mut retried }) += 1;
            }
        }
        // One object that the plugin rejects is more likely the user's mistake than the version's.
        let has_failed = retried > 0 || terminal > 1;
        let (cause, _) = by_cause.iter().max_by_key(|(cause, count)| (**count, Reverse(**cause)))?;
        let total = has_failed && !self.has_succeeded && now - self.since >= grace;
        Some(Degradation { keys: by_cause.values().sum(), cause: cause.to_string(), total })
    }
}
