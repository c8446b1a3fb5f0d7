//! HTTP to the servers in the manifest's `allowedHosts`. Only a reconcile may send.
//!
//! ```
//! use pintle_sdk::{prelude::*, serde_json::json};
//!
//! fn announce(text: &str) -> Result<()> {
//!     let token = runtime::secret_text("token")?;
//!     let request = http::post("https://chat.example.com/messages").bearer(&token).json(&json!({"text": text}));
//!     request.send()?.error_for_status()?;
//!     Ok(())
//! }
//! ```

use crate::backend::backend;
use crate::model::Result;
pub use crate::model::http::{Request, Response};

pub fn get(url: impl Into<String>) -> Request {
    Request::new("GET", url)
}

pub fn post(url: impl Into<String>) -> Request {
    Request::new("POST", url)
}

pub fn put(url: impl Into<String>) -> Request {
    Request::new("PUT", url)
}

pub fn patch(url: impl Into<String>) -> Request {
    Request::new("PATCH", url)
}

pub fn delete(url: impl Into<String>) -> Request {
    Request::new("DELETE", url)
}

/// Percent-encodes text for one segment of a path, or for a name or value in a query.
///
/// ```
/// assert_eq!(pintle_sdk::http::escape("a/b c&é"), "a%2Fb%20c%26%C3%A9");
/// ```
pub fn escape(text: &str) -> String {
    let spell = |byte: u8| match byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    text.bytes().map(spell).collect()
}

impl Request {
    /// Any status is a response: see [`Response::error_for_status`]. An error means that there was
    /// none. After `Unreachable`, the server may have acted all the same.
    pub fn send(self) -> Result<Response> {
        backend().http(self)
    }
}
