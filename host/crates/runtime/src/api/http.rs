//! A guest's exchange with a server outside the cluster.

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use serde::Deserialize;

/// Of a request, and of a response.
pub const MAX_BODY_BYTES: usize = 8 << 20;
/// Of a request's method, URL and headers together.
pub const MAX_HEAD_BYTES: usize = 64 << 10;
pub const MAX_HEADERS: usize = 100;

/// Its headers and body may carry credentials, so it has no `Debug`.
#[derive(Clone)]
pub struct HttpRequest {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
    pub options: HttpOptions,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct HttpOptions {
    pub timeout_ms: Option<u64>,
    /// None: they are followed.
    pub follow_redirects: Option<bool>,
}

#[derive(Clone)]
pub struct HttpResponse {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
}

impl HttpResponse {
    pub fn new(status: StatusCode, headers: &HeaderMap, body: Bytes) -> Self {
        Self { status: status.as_u16(), headers: header_texts(headers), body }
    }
}

pub fn header_texts(headers: &HeaderMap) -> Vec<(String, String)> {
    headers.iter().map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into())).collect()
}
