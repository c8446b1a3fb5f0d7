//! A guest's exchange with a server outside the cluster.

use bytes::Bytes;
use serde::Deserialize;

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
}

#[derive(Clone)]
pub struct HttpResponse {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
}
