//! The one error that guests see.

use std::{fmt, time::Duration};

use smol_str::SmolStr;

/// The host's own reasons. `wit/objects.wit` says what each means.
pub mod reason {
    pub const INVALID_ARGUMENT: &str = "InvalidArgument";
    pub const INVALID_KUBECONFIG: &str = "InvalidKubeconfig";
    pub const LIMIT_EXCEEDED: &str = "LimitExceeded";
    pub const NOT_ALLOWED: &str = "NotAllowed";
    pub const NOT_FOUND: &str = "NotFound";
    pub const NOT_GRANTED: &str = "NotGranted";
    pub const NOT_LEADER: &str = "NotLeader";
    pub const NOT_SYNCED: &str = "NotSynced";
    pub const UNKNOWN_CLUSTER: &str = "UnknownCluster";
    pub const UNKNOWN_KIND: &str = "UnknownKind";
    pub const UNREACHABLE: &str = "Unreachable";
}

/// A refusal by the API server, or by the host on its behalf.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}: {message}")]
pub struct ApiError {
    /// The HTTP status, or zero if the server did not say this.
    pub code: u16,
    pub reason: SmolStr,
    pub message: String,
    pub retry_after: Option<Duration>,
    /// The `details` of the server's Status, in JSON.
    pub details: Option<Box<str>>,
}

impl ApiError {
    /// An error of the host's own.
    pub fn new(reason: &'static str, message: impl fmt::Display) -> Self {
        Self {
            code: 0,
            reason: SmolStr::new_static(reason),
            message: message.to_string(),
            retry_after: None,
            details: None,
        }
    }

    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::new(reason::INVALID_ARGUMENT, message)
    }

    /// A lost race that the host noticed before the server could.
    pub fn conflict(message: impl fmt::Display) -> Self {
        Self { code: 409, ..Self::new("Conflict", message) }
    }

    pub fn is_forbidden(&self) -> bool {
        self.code == 403
    }

    pub fn is_not_found(&self) -> bool {
        self.code == 404
    }

    pub fn is_conflict(&self) -> bool {
        self.code == 409
    }

    pub fn is_throttled(&self) -> bool {
        self.code == 429
    }

    /// Whether it may well pass by itself. A 401 does once the credentials have been renewed.
    pub fn is_transient(&self) -> bool {
        self.reason == reason::UNREACHABLE || matches!(self.code, 401 | 408 | 429 | 500..)
    }

    /// A resource version or continue token is too old to use.
    pub fn is_expired(&self) -> bool {
        self.code == 410
    }
}
