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
        "NotSynced" | "Conflict" | "AlreadyExists" => error,
        _ => Error::new(reason, error.message()),
    }
}

/// Whether a failure belongs in this condition of the object. A lost race does not. A cache that
/// is not synced does only for want of any other answer, or a slow restart would write everywhere.
pub fn is_news(problem: &Error, object: &dyn AnyObject, type_: &str) -> bool {
    match problem.reason() {
        "Conflict" | "AlreadyExists" => false,
        "NotSynced" => object.condition(type_).is_none_or(|it| it.observed_generation != Some(object.generation())),
        _ => true,
    }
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
