//! Reaches the admin endpoint of a running host.

use std::time::Duration;

use anyhow::Context;
use reqwest::{Method, RequestBuilder};

use crate::admin;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(super) struct AdminArgs {
    /// The host's --admin-bind-address
    #[arg(long, value_name = "ADDRESS", env = "PINTLE_ADMIN", default_value = admin::DEFAULT_ADDRESS)]
    admin: String,
}

pub(super) struct Admin {
    client: reqwest::Client,
    address: String,
}

impl AdminArgs {
    pub async fn connect(&self) -> anyhow::Result<Admin> {
        let address = self.admin.trim_start_matches("http://").trim_end_matches('/');
        let host = if address.starts_with(':') { "127.0.0.1" } else { "" };
        // With no roots to load, this also works on a machine that has none.
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).connect_timeout(CONNECT_TIMEOUT);
        Ok(Admin { client: client.build()?, address: format!("{host}{address}") })
    }
}

impl Admin {
    /// Where the host is, for messages.
    pub fn place(&self) -> &str {
        &self.address
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("http://{}{path}", self.address))
    }

    /// A refusal becomes an error in the host's own words.
    pub async fn send(&self, request: RequestBuilder) -> anyhow::Result<reqwest::Response> {
        let no_host = || format!("found no host at {} (see --admin)", self.place());
        let response = request.send().await.with_context(no_host)?;
        let Err(refusal) = response.error_for_status_ref() else { return Ok(response) };
        match response.text().await.unwrap_or_default().trim() {
            "" => Err(refusal).with_context(no_host),
            why => anyhow::bail!("{why}"),
        }
    }
}
