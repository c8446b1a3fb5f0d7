//! The clients that carry guests' requests. A host whose plugins send none never makes one.

use std::error::Error;

use bytes::BytesMut;
use http::{Method, header};
use pintle_core::{ApiError, reason};
use pintle_runtime::api::http::{HttpResponse, MAX_BODY_BYTES};
use reqwest::{Client, Url, redirect};
use tokio::sync::OnceCell;

use super::{Hop, origin};

/// Plain HTTP has a client of its own, so that it works on a system without CA certificates.
pub(super) async fn for_url(url: &Url) -> Result<&'static Client, ApiError> {
    static PLAIN: OnceCell<Client> = OnceCell::const_new();
    static SECURE: OnceCell<Client> = OnceCell::const_new();
    let is_secure = url.scheme() == "https";
    let client = if is_secure { &SECURE } else { &PLAIN };
    let make = || async move {
        // It reads the certificates from disk.
        anyhow::Ok(tokio::task::spawn_blocking(move || build(is_secure)).await??)
    };
    client.get_or_try_init(make).await.map_err(|error| {
        let message =
            format!("cannot set up TLS, for which SSL_CERT_FILE may name the authorities: {}", error.root_cause());
        ApiError::new(reason::UNREACHABLE, message)
    })
}

fn build(is_secure: bool) -> reqwest::Result<Client> {
    let builder = Client::builder()
        .user_agent(concat!("pintle/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        // A wildcard allows any number of hosts, and idle connections to them all would use up the
        // process's files.
        .pool_max_idle_per_host(0);
    if is_secure { builder.build() } else { builder.tls_certs_only([]).build() }
}

pub(super) async fn exchange(client: &Client, hop: &Hop) -> Result<HttpResponse, ApiError> {
    let failed = |error| unreachable(&hop.url, error);
    let mut request = client.request(hop.method.clone(), hop.url.clone()).headers(hop.headers.clone());
    // Servers ask these for a length even when they have no body.
    if !hop.body.is_empty() || [Method::POST, Method::PUT, Method::PATCH].contains(&hop.method) {
        request = request.header(header::CONTENT_LENGTH, hop.body.len()).body(hop.body.clone());
    }
    let mut response = request.send().await.map_err(failed)?;

    let mut body = BytesMut::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        if body.len() + chunk.len() > MAX_BODY_BYTES {
            let message = format!("{} answered with more than {MAX_BODY_BYTES} bytes", origin(&hop.url));
            return Err(ApiError::new(reason::LIMIT_EXCEEDED, message));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(HttpResponse::new(response.status(), response.headers(), body.freeze()))
}

/// Only the outermost error quotes the URL, and only the innermost says what went wrong.
fn unreachable(url: &Url, error: reqwest::Error) -> ApiError {
    let error = error.without_url();
    let mut cause: &dyn Error = &error;
    while let Some(source) = cause.source() {
        cause = source;
    }
    ApiError::new(reason::UNREACHABLE, format_args!("no answer from {}: {cause}", origin(url)))
}
