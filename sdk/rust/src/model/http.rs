//! A request to a server outside the cluster, and its response.

use std::fmt;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Error, Result};

/// Build it, then [`send`](Self::send) it. The fields are there for tests to read.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "nothing happens until `send`"]
pub struct Request {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    pub timeout: Option<Duration>,
    pub follow_redirects: bool,
}

impl Request {
    pub fn new(method: &str, url: impl Into<String>) -> Self {
        let (headers, body, timeout) = Default::default();
        Self { method: method.into(), url: url.into(), headers, body, timeout, follow_redirects: true }
    }

    /// Adds a header, beside any other of its name.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Adds `Authorization: Bearer TOKEN`.
    pub fn bearer(self, token: &str) -> Self {
        self.header("authorization", &format!("Bearer {token}"))
    }

    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Sets the body and its content type.
    pub fn json(self, body: &Value) -> Self {
        self.header("content-type", "application/json").body(body.to_string())
    }

    /// For the whole exchange. The default is 10 s, and the reconcile's own limit holds too.
    pub fn timeout(self, limit: Duration) -> Self {
        Self { timeout: Some(limit), ..self }
    }

    /// With `false`, a redirect is the response.
    pub fn follow_redirects(self, follow_redirects: bool) -> Self {
        Self { follow_redirects, ..self }
    }

    /// The first header of this name, in any case.
    pub fn header_value(&self, name: &str) -> Option<&str> {
        find(&self.headers, name)
    }
}

/// Shows the method alone, as any other part may hold a credential.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Request").field("method", &self.method).finish_non_exhaustive()
    }
}

/// What a server answered, whatever the status.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Response {
    pub status: u16,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Response {
    /// For a test to answer with.
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into() }
    }

    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_ascii_lowercase(), value.into()));
        self
    }

    /// The first header of this name, in any case.
    pub fn header_value(&self, name: &str) -> Option<&str> {
        find(&self.headers, name)
    }

    /// Turns any status but 2xx into the error `HttpStatus`, with that [code](Error::code). Its retry
    /// waits out a `Retry-After` that is given in seconds.
    pub fn error_for_status(self) -> Result<Self> {
        if (200..300).contains(&self.status) {
            return Ok(self);
        }
        let error = Error::new("HttpStatus", format!("the server answered {}", self.status)).with_code(self.status);
        Err(match self.header_value("retry-after").and_then(|seconds| seconds.trim().parse().ok()) {
            Some(seconds) => error.retry_after(Duration::from_secs(seconds)),
            None => error,
        })
    }

    /// Fails with the reason `Malformed`.
    pub fn text(&self) -> Result<&str> {
        std::str::from_utf8(&self.body).map_err(|_| Error::new("Malformed", "the response is not UTF-8"))
    }

    /// Fails with the reason `Malformed`.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        // serde quotes the value that it could not use, and this message goes to the log.
        serde_json::from_slice(&self.body).map_err(|error| {
            let place = format!("line {}, column {}", error.line(), error.column());
            Error::new("Malformed", format!("the response is not JSON of the expected shape, at {place}"))
        })
    }
}

/// Shows the status alone, as the rest may hold a credential.
impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Response").field("status", &self.status).finish_non_exhaustive()
    }
}

fn find<'a>(headers: &'a [(String, String)], name: &str) -> Option<&'a str> {
    headers.iter().find(|(it, _)| it.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
}
