//! One error type, which also tells the host how to retry.

use std::fmt;
use std::time::Duration;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. Returned from a reconcile, it runs the key again after a back-off, unless it is
/// [terminal](Error::terminal). `?` converts any [`std::error::Error`] into one.
#[derive(Clone, Debug)]
pub struct Error(pub(crate) Box<Failure>);

#[derive(Clone, Debug, Default)]
pub(crate) struct Failure {
    pub reason: String,
    pub message: String,
    pub code: u16,
    pub terminal: bool,
    pub max_retries: Option<u32>,
    pub min_delay: Option<Duration>,
}

impl Error {
    /// The reason is one word in CamelCase, such as `InvalidSelector`.
    pub fn new(reason: &str, message: impl Into<String>) -> Self {
        let (reason, message) = (reason.into(), message.into());
        Self(Box::new(Failure { reason, message, ..Failure::default() }))
    }

    /// What an admission hook returns to refuse a request, with a message for whoever made it.
    pub fn refusal(message: impl Into<String>) -> Self {
        Self::new("", message).terminal("Refused")
    }

    pub(crate) fn with_code(mut self, code: u16) -> Self {
        self.0.code = code;
        self
    }

    /// The server's (`NotFound`, `Conflict`...), the host's (`NotGranted`, `NotSynced`,
    /// `UnknownKind`...), the SDK's (`Malformed`, for an object of the wrong shape) or your own.
    pub fn reason(&self) -> &str {
        &self.0.reason
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The HTTP status, if the failure is a server's answer.
    pub fn code(&self) -> Option<u16> {
        Some(self.0.code).filter(|&code| code != 0)
    }

    /// Whether it has this reason.
    pub fn is(&self, reason: &str) -> bool {
        self.0.reason == reason
    }

    pub fn is_terminal(&self) -> bool {
        self.0.terminal
    }

    /// Retrying cannot help: run again only when something changes.
    pub fn terminal(mut self, reason: &str) -> Self {
        self.0.reason = reason.into();
        self.0.terminal = true;
        self
    }

    /// Give up after this many retries in a row.
    pub fn max_retries(mut self, retries: u32) -> Self {
        self.0.max_retries = Some(retries);
        self
    }

    /// Wait at least this long before the retry. A server's `Retry-After` sets it too.
    pub fn retry_after(mut self, delay: Duration) -> Self {
        self.0.min_delay = Some(delay);
        self
    }

    /// Puts what was being done in front of the message.
    pub fn context(mut self, doing: impl fmt::Display) -> Self {
        self.0.message = format!("{doing}: {}", self.0.message);
        self
    }

    fn from_chain(error: &dyn std::error::Error) -> Self {
        let chain = std::iter::successors(Some(error), |error| error.source());
        Self::new("Failed", chain.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::from_chain(&error)
    }
}

/// The builder methods of [`Error`], on any `Result`.
pub trait ResultExt<T> {
    /// See [`Error::terminal`].
    fn terminal(self, reason: &str) -> Result<T>;
    /// See [`Error::max_retries`].
    fn max_retries(self, retries: u32) -> Result<T>;
    /// See [`Error::retry_after`].
    fn retry_after(self, delay: Duration) -> Result<T>;
    /// See [`Error::context`].
    fn context(self, doing: impl fmt::Display) -> Result<T>;
}

impl<T, E: Into<Error>> ResultExt<T> for Result<T, E> {
    fn terminal(self, reason: &str) -> Result<T> {
        self.map_err(|error| error.into().terminal(reason))
    }

    fn max_retries(self, retries: u32) -> Result<T> {
        self.map_err(|error| error.into().max_retries(retries))
    }

    fn retry_after(self, delay: Duration) -> Result<T> {
        self.map_err(|error| error.into().retry_after(delay))
    }

    fn context(self, doing: impl fmt::Display) -> Result<T> {
        self.map_err(|error| error.into().context(doing))
    }
}
