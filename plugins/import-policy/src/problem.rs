//! What a failure means for a condition and for the queue.

use pintle_sdk::prelude::*;

/// A state that only a change in the cluster can end. That change wakes the key, since the
/// reconcile read whatever it concerns.
pub fn blocked(reason: &str, message: impl Into<String>) -> Error {
    Error::new(reason, message).terminal(reason)
}

/// Sorts a failed request: a missing grant or kind blocks, and anything else is worth a retry.
pub fn failed(reason: &str, error: Error) -> Error {
    match error.reason() {
        "NotGranted" | "UnknownKind" => blocked(error.reason(), error.message()),
        _ if is_lag(&error) => error,
        _ => Error::new(reason, error.message()),
    }
}

/// Whether the cache was merely behind. That is no news for a condition, and would have every
/// restart write to every object.
pub fn is_lag(error: &Error) -> bool {
    ["NotSynced", "Conflict", "AlreadyExists"].contains(&error.reason())
}

pub fn condition(type_: &str, problem: &Error) -> Condition {
    Condition::new(type_, false, problem.reason(), problem.message())
}

/// Ends a reconcile whose problem, if any, is in a condition by now. A blocked key succeeds: only
/// then does it let go of what earlier reconciles read, and so of their informers.
pub fn finish(outcome: Result<()>) -> Result<Action> {
    match outcome {
        Err(error) if !error.is_terminal() => Err(error),
        _ => Ok(Action::Done),
    }
}
