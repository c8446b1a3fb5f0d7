//! What a failed request means for the controllers that wait for it.

use pintle_core::{
    ApiError, reason,
    status::{Problem, reason::REGISTERING},
};

pub fn problem_of(error: &ApiError) -> Problem {
    // The next round has newer caches, or is another leader's.
    let is_passing = error.is_conflict() || [reason::NOT_SYNCED, reason::NOT_LEADER].contains(&error.reason.as_str());
    match error {
        _ if error.is_forbidden() => Problem::host_forbidden(error),
        _ if is_passing => Problem::new(REGISTERING, "its webhooks are being registered"),
        _ if error.is_transient() => Problem::new(reason::UNREACHABLE, &error.message),
        _ => Problem::new("RegistrationFailed", &error.message),
    }
}
