//! What a request is signed in with.

use std::sync::Arc;

use anyhow::Context;
use http::HeaderValue;
use k8s_openapi::jiff::Timestamp;

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Credential {
    /// The `Authorization` header.
    pub bearer: Option<HeaderValue>,
    pub certificate: Option<Arc<ClientCertificate>>,
}

/// In PEM.
#[derive(PartialEq)]
pub(crate) struct ClientCertificate {
    pub chain: Vec<u8>,
    pub key: Vec<u8>,
}

#[derive(Clone)]
pub(super) struct Issued {
    pub credential: Credential,
    pub expiry: Option<Timestamp>,
}

/// A final newline is an easy slip, and no part of the token.
pub(super) fn bearer(token: &str) -> anyhow::Result<HeaderValue> {
    anyhow::ensure!(!token.trim().is_empty(), "the token is empty");
    let header = HeaderValue::try_from(format!("Bearer {}", token.trim()));
    let mut header = header.ok().context("the token has a line break or a control character in it")?;
    header.set_sensitive(true);
    Ok(header)
}
