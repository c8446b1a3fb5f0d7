//! Tells lasting failures from passing ones, and whether the running version has ever succeeded.

use std::{
    cmp::Reverse,
    collections::HashMap,
    time::{Duration, Instant},
};

use pintle_core::{request::Outcome, status::Degradation};
use smol_str::SmolStr;

use crate::api::{Fault, FaultKind};

/// A guest chooses its reasons.
const MAX_CAUSE_BYTES: usize = 64;

/// How a key's last run failed.
pub(super) struct LastFailure {
    pub message: String,
    cause: SmolStr,
    /// When the first of its failures in a row ended.
    since: Instant,
}

impl LastFailure {
    pub fn of(result: &Result<Outcome, Fault>, earlier: Option<&Self>, now: Instant) -> Option<Self> {
        let message = match result {
            Ok(Outcome::Done | Outcome::RequeueAfter(_)) => return None,
            Ok(Outcome::Error { failure, .. } | Outcome::Terminal(failure)) => failure.to_string(),
            Err(fault) => fault.to_string(),
        };
        Some(Self { message, cause: cause_of(result).into(), since: earlier.map_or(now, |it| it.since) })
    }
}

/// One word for a failure. Unlike the message, it quotes no object, so it can be shown to whoever sees the Controller.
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
    has_succeeded: bool,
}

impl Tenure {
    pub fn new(now: Instant) -> Self {
        Self { since: now, has_succeeded: false }
    }

    /// A run that began before the swap was the old version's.
    pub fn note_success(&mut self, began: Instant) {
        self.has_succeeded |= began >= self.since;
    }

    /// `failures` has each failing key's failure, and when its last run ended. One counts once it has lasted for `grace`.
    pub fn degradation<'a>(
        &self,
        failures: impl Iterator<Item = (&'a LastFailure, Option<Instant>)>,
        grace: Duration,
        now: Instant,
    ) -> Option<Degradation> {
        let (mut by_cause, mut has_failed) = (HashMap::<_, usize>::new(), false);
        for (failure, ended) in failures.filter(|(failure, _)| now - failure.since >= grace) {
            *by_cause.entry(&failure.cause).or_default() += 1;
            has_failed |= ended >= Some(self.since);
        }
        let (cause, _) = by_cause.iter().max_by_key(|(cause, count)| (**count, Reverse(**cause)))?;
        let total = has_failed && !self.has_succeeded && now - self.since >= grace;
        Some(Degradation { keys: by_cause.values().sum(), cause: cause.to_string(), total })
    }
}
