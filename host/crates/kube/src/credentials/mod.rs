//! The credentials that change while the host runs: those in files, a plugin's and an OIDC provider's.
//!
//! kube would keep a revoked token for longer than a Lease lasts, and renews neither a client
//! certificate nor a plugin's token that states no expiry.

mod credential;
mod exec;
mod files;
mod oidc;

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use k8s_openapi::jiff::Timestamp;
use kube::config::{AuthInfo, ExecConfig};
use tokio::{sync::Mutex, time::Instant};

pub(crate) use self::credential::{ClientCertificate, Credential};
use self::{credential::Issued, files::CredentialFiles, oidc::Oidc};

/// However often credentials are refused, their issuer is asked no more often than this.
const ISSUE_INTERVAL: Duration = Duration::from_secs(1);

/// All the clients of one cluster share them, since a refresh token may be good for only one use.
pub(crate) struct Credentials {
    files: CredentialFiles,
    issuer: Option<Arc<Mutex<Issuer>>>,
}

impl Credentials {
    /// Takes from `user` all that it looks after. The rest is constant, and is left to kube.
    pub fn take_from(user: &mut AuthInfo) -> anyhow::Result<Self> {
        let files = CredentialFiles::take_from(user)?;
        // As for kubectl, a plugin is not run if the user has other credentials.
        let has_others = user.token.is_some() || user.username.is_some() || user.client_certificate_data.is_some();
        let exec = user.exec.take().filter(|_| !has_others && files.current() == Credential::default());
        let oidc = user.auth_provider.take_if(|provider| provider.name == "oidc");
        let source = oidc.map(|it| Source::Oidc(Oidc::new(it.config))).or(exec.map(|it| Source::Exec(it.into())));
        Ok(Self { files, issuer: source.map(|source| Arc::new(Mutex::new(Issuer { source, last: None }))) })
    }

    /// Renews what has expired, or what the server has `refused`.
    pub async fn current(&self, refused: Option<&Credential>) -> Result<Credential, String> {
        let in_files = self.files.current();
        let Some(issuer) = &self.issuer else { return Ok(in_files) };
        let mut issuer = issuer.clone().lock_owned().await;
        let issued = match issuer.usable(refused) {
            Some(issued) => issued,
            // In a task, so that a slow plugin gets to finish although the request that ran it has timed out.
            None => tokio::spawn(async move { issuer.issue().await }).await.map_err(|error| error.to_string())?,
        }?;
        Ok(Credential { bearer: issued.bearer, certificate: issued.certificate.or(in_files.certificate) })
    }
}

struct Issuer {
    source: Source,
    last: Option<(Result<Issued, String>, Instant)>,
}

enum Source {
    Exec(Box<ExecConfig>),
    Oidc(Oidc),
}

impl Issuer {
    fn usable(&self, refused: Option<&Credential>) -> Option<Result<Credential, String>> {
        let (last, at) = self.last.as_ref()?;
        let is_good = |Issued { credential, expiry }: &Issued| {
            expiry.is_none_or(|expiry| Timestamp::now() < expiry) && refused != Some(credential)
        };
        (at.elapsed() < ISSUE_INTERVAL || last.as_ref().is_ok_and(is_good))
            .then(|| last.clone().map(|issued| issued.credential))
    }

    async fn issue(&mut self) -> Result<Credential, String> {
        let issued = match &mut self.source {
            Source::Exec(plugin) => exec::run(plugin).await,
            Source::Oidc(provider) => provider.token().await.context("cannot renew the OIDC token"),
        };
        let issued = issued.map_err(|error| format!("{error:#}"));
        self.last = Some((issued.clone(), Instant::now()));
        issued.map(|issued| issued.credential)
    }
}
