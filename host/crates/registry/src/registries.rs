//! How registries are reached. It is the operator's to say, so a manifest cannot.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, ensure};
use reqwest::{Certificate, Url};

use crate::{Login, Reference, Repository, docker_login, throttle::Throttles};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a command waits, for one request, when a registry asks it to.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Registries")]
pub struct Registries {
    /// Trust the authorities in this PEM file as well as the system's. Repeatable
    #[arg(long = "registry-ca-file", value_name = "FILE")]
    ca_files: Vec<PathBuf>,

    /// Reach this registry without TLS. Repeatable
    #[arg(long = "plain-http-registry", value_name = "HOST[:PORT]")]
    plain_http: Vec<String>,

    #[arg(skip)]
    pub(crate) throttles: Throttles,
}

impl Registries {
    /// Read for each use, so that the files can be rotated.
    pub fn authorities(&self) -> anyhow::Result<Vec<Certificate>> {
        let mut all = Vec::new();
        for path in &self.ca_files {
            let read = || {
                let certificates = Certificate::from_pem_bundle(&fs::read(path)?)?;
                ensure!(!certificates.is_empty(), "it holds no PEM certificate");
                Ok(certificates)
            };
            all.extend(read().with_context(|| format!("cannot use the registry CA file {}", path.display()))?);
        }
        Ok(all)
    }

    /// For a host. It makes no request yet, and never waits for a registry that throttles.
    pub async fn open(&self, reference: Reference, login: Login) -> anyhow::Result<Repository> {
        let registries = self.clone();
        let client = tokio::task::spawn_blocking(move || {
            let client = reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT);
            let client = client.user_agent(concat!("pintle/", env!("CARGO_PKG_VERSION")));
            let client = client.tls_certs_merge(registries.authorities()?).build();
            client.context("the system has no CA certificates; set SSL_CERT_FILE")
        });
        let url = self.url_of(&reference)?;
        Ok(Repository::new(client.await??, self.throttles.clone(), reference, url, login))
    }

    /// For a command. It waits for a registry that throttles, and with no `login` logs in as Docker would.
    pub async fn open_for_user(&self, reference: Reference, login: Option<Login>) -> anyhow::Result<Repository> {
        let login = login.map_or_else(|| docker_login(&reference), Ok)?;
        let mut repository = self.open(reference, login).await?;
        repository.patience = PATIENCE;
        Ok(repository)
    }

    pub(crate) fn url_of(&self, reference: &Reference) -> anyhow::Result<Url> {
        let host = reference.resolve_registry();
        let scheme = if self.plain_http.iter().any(|plain| plain == host) { "http" } else { "https" };
        Ok(format!("{scheme}://{host}/v2/{}/", reference.repository()).parse()?)
    }
}

/// For an argument that is a path or a reference. Only what starts with a registry's host counts, so that a slip in a
/// file's name asks no server.
pub fn reference_in(argument: &str) -> Option<Reference> {
    let (host, _) = argument.split_once('/')?;
    let is_host = host == "localhost" || (host.contains(['.', ':']) && !host.starts_with('.'));
    let is_file = [".wasm", ".tar", ".yaml", ".yml", ".json"].iter().any(|end| argument.ends_with(end));
    argument.parse().ok().filter(|_| is_host && !is_file && !Path::new(argument).exists())
}

#[cfg(test)]
mod tests {
    use super::reference_in;

    #[test]
    fn only_what_names_a_registry_is_a_reference() {
        for reference in ["example.com/team/a:v1", "localhost/a", "127.0.0.1:5000/a:v1"] {
            assert!(reference_in(reference).is_some(), "{reference}");
        }
        for file in ["a", "a.wasm", "plugins/a", "./a", "../a", "/tmp/a", "v1.2/a.wasm"] {
            assert!(reference_in(file).is_none(), "{file}");
        }
    }
}
