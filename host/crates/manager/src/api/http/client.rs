//! The clients that carry guests' requests. A host whose plugins send none never makes one.

use std::{error::Error, io, net::SocketAddr, sync::LazyLock};

use bytes::BytesMut;
use http::{Method, header};
use pintle_core::{ApiError, is_node_local, reason};
use pintle_kube::files;
use pintle_runtime::api::http::{HttpResponse, MAX_BODY_BYTES};
use reqwest::{Client, Url, dns, redirect};
use tokio::sync::{OnceCell, Semaphore};

use super::hop::{Hop, origin};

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
        .dns_resolver(Resolver)
        // A wildcard allows any number of hosts, and idle connections to them all would use up the
        // process's files.
        .pool_max_idle_per_host(0);
    if is_secure { builder.build() } else { builder.tls_certs_only([]).build() }
}

/// Checks the very addresses that are then connected to. A URL that has an address for its host never comes here.
struct Resolver;

impl dns::Resolve for Resolver {
    fn resolve(&self, name: dns::Name) -> dns::Resolving {
        Box::pin(async move {
            let addresses = screen(tokio::net::lookup_host((name.as_str(), 0)).await?.collect())?;
            Ok(Box::new(addresses.into_iter()) as dns::Addrs)
        })
    }
}

/// Whoever controls an allowed name's DNS could otherwise fetch the node's credentials.
fn screen(addresses: Vec<SocketAddr>) -> io::Result<Vec<SocketAddr>> {
    match addresses.iter().map(SocketAddr::ip).find(|address| is_node_local(*address)) {
        None => Ok(addresses),
        Some(address) => Err(io::Error::other(format!(
            "its name resolves to {address}, a link-local or metadata address. To reach that, put the address itself \
             in the URL and in allowedHosts"
        ))),
    }
}

pub(super) async fn exchange(client: &Client, hop: &Hop) -> Result<HttpResponse, ApiError> {
    // Each holds a file.
    static TURNS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(files::requests_at_once()));
    let _turn = TURNS.acquire().await;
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

#[cfg(test)]
mod tests {
    use dns::Resolve;

    use super::*;

    /// The system resolves an address to itself, with no query and no connection.
    #[tokio::test]
    async fn a_name_may_not_resolve_to_a_metadata_address_even_among_others() {
        let resolve = async |name: &str| Resolver.resolve(name.parse().unwrap()).await.map(Vec::from_iter);
        assert_eq!(resolve("192.0.2.1").await.unwrap(), ["192.0.2.1:0".parse().unwrap()]);
        let refusal = resolve("169.254.169.254").await.unwrap_err().to_string();
        assert!(refusal.starts_with("its name resolves to 169.254.169.254, a link-local"), "{refusal}");
        assert!(screen(["192.0.2.1:0", "[fd00:ec2::254]:0"].map(|it| it.parse().unwrap()).into()).is_err());
    }
}
