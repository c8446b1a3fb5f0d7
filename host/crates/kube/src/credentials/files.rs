//! A token or a client certificate in files that are replaced from time to time, as a ServiceAccount's is.

use std::{
    fs,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context;
use kube::config::AuthInfo;
use parking_lot::Mutex;

use super::credential::{ClientCertificate, Credential, bearer};

const REREAD_AFTER: Duration = Duration::from_secs(1);

pub(super) struct CredentialFiles {
    paths: Paths,
    last_read: Mutex<(Credential, Instant)>,
}

struct Paths {
    token: Option<String>,
    /// Of the chain and of the key.
    certificate: Option<(String, String)>,
}

impl CredentialFiles {
    pub fn take_from(user: &mut AuthInfo) -> anyhow::Result<Self> {
        let token = user.token_file.take_if(|_| user.token.is_none());
        let is_inline = user.client_certificate_data.is_some() || user.client_key_data.is_some();
        let certificate = user.client_certificate.clone().zip(user.client_key.clone()).filter(|_| !is_inline);
        if certificate.is_some() {
            (user.client_certificate, user.client_key) = (None, None);
        }
        let paths = Paths { token, certificate };
        Ok(Self { last_read: Mutex::new((paths.read()?, Instant::now())), paths })
    }

    /// While a file is missing or the token is empty, what was last read serves.
    pub fn current(&self) -> Credential {
        let (credential, read_at) = &mut *self.last_read.lock();
        if read_at.elapsed() >= REREAD_AFTER
            && let Ok(fresh) = self.paths.read()
        {
            (*credential, *read_at) = (fresh, Instant::now());
        }
        credential.clone()
    }
}

impl Paths {
    fn read(&self) -> anyhow::Result<Credential> {
        let mut credential = Credential::default();
        if let Some(path) = &self.token {
            let read = || bearer(&fs::read_to_string(path)?);
            credential.bearer = Some(read().with_context(|| format!("cannot read the token file {path}"))?);
        }
        if let Some((chain, key)) = &self.certificate {
            let read = |path| fs::read(path).with_context(|| format!("cannot read {path}"));
            credential.certificate = Some(Arc::new(ClientCertificate { chain: read(chain)?, key: read(key)? }));
        }
        Ok(credential)
    }
}
