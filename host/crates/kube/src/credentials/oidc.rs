//! Renews the ID token of a kubeconfig's `auth-provider: {name: oidc}`.
//!
//! An issuer may take each refresh token only once. So, as with kubectl, new tokens go back into the
//! kubeconfig, and those that kubectl has put there meanwhile are taken up.

use std::{collections::HashMap, fs, io::Write, time::Duration};

use anyhow::Context;
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use tempfile::NamedTempFile;

use super::credential::{Credential, Issued, bearer};
use crate::kubeconfig::{self, PROVIDER_FILE, PROVIDER_USER};

const TIMEOUT: Duration = Duration::from_secs(30);
const ID_TOKEN: &str = "id-token";
const REFRESH_TOKEN: &str = "refresh-token";

type Settings = HashMap<String, String>;

pub(super) struct Oidc {
    settings: Settings,
    /// As they last were in the file.
    stored: Settings,
    /// The ID token that was last handed out. Whoever asks again has no more use for it.
    spent: Option<String>,
}

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
    refresh_token: Option<String>,
}

impl Oidc {
    pub fn new(settings: Settings) -> Self {
        Self { stored: settings.clone(), settings, spent: None }
    }

    pub async fn token(&mut self) -> anyhow::Result<Issued> {
        if let Some(stored) = self.read_file().filter(|stored| *stored != self.stored) {
            (self.settings, self.stored) = (stored.clone(), stored);
        }
        let is_usable = |token: &&String| {
            self.spent.as_ref() != Some(token) && expiry(token).is_some_and(|expiry| Timestamp::now() < expiry)
        };
        let token = match self.settings.get(ID_TOKEN).filter(is_usable) {
            Some(token) => token.clone(),
            None => self.renew().await?,
        };
        let credential = Credential { bearer: Some(bearer(&token)?), certificate: None };
        Ok(Issued { credential, expiry: expiry(self.spent.insert(token)) })
    }

    async fn renew(&mut self) -> anyhow::Result<String> {
        let Tokens { id_token, refresh_token } = self.ask_issuer().await?;
        self.settings.insert(ID_TOKEN.into(), id_token.clone());
        self.settings.extend(refresh_token.map(|token| (REFRESH_TOKEN.into(), token)));
        if let Err(error) = self.write_file() {
            tracing::warn!("cannot save the renewed OIDC tokens in the kubeconfig: {error:#}");
        }
        Ok(id_token)
    }

    async fn ask_issuer(&self) -> anyhow::Result<Tokens> {
        #[derive(Deserialize)]
        struct Metadata {
            token_endpoint: String,
        }

        let setting = |name| self.settings.get(name).with_context(|| format!("the auth-provider has no {name}"));
        let (client_id, refresh_token) = (setting("client-id")?, setting(REFRESH_TOKEN)?);
        let url = format!("{}/.well-known/openid-configuration", setting("idp-issuer-url")?.trim_end_matches('/'));
        let client = self.client()?;
        let Metadata { token_endpoint } = client.get(url).send().await?.error_for_status()?.json().await?;

        let mut fields = vec![("grant_type", "refresh_token"), ("refresh_token", refresh_token)];
        fields.push(("client_id", client_id));
        let post = |fields: &[_]| {
            let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
            client.post(&token_endpoint).header("content-type", "application/x-www-form-urlencoded").body(body)
        };
        let response = match self.settings.get("client-secret").filter(|secret| !secret.is_empty()) {
            None => post(&fields).send().await?,
            // Issuers differ on whether the secret goes in the header or in the body.
            Some(secret) => match post(&fields).basic_auth(client_id, Some(secret)).send().await? {
                response if response.status().is_success() => response,
                _ => post(&[&fields[..], &[("client_secret", secret)]].concat()).send().await?,
            },
        };
        response.error_for_status()?.json().await.ok().context("the issuer's answer has no id_token")
    }

    fn client(&self) -> anyhow::Result<reqwest::Client> {
        let [inline, file] =
            ["idp-certificate-authority-data", "idp-certificate-authority"].map(|name| self.settings.get(name));
        let authorities = match (inline, file) {
            (Some(data), _) => Some(BASE64_STANDARD.decode(data)?),
            (None, Some(path)) => Some(fs::read(path).with_context(|| format!("cannot read {path}"))?),
            (None, None) => None,
        };
        let client = reqwest::Client::builder().timeout(TIMEOUT);
        Ok(match authorities {
            Some(pem) => client.tls_certs_only(reqwest::Certificate::from_pem_bundle(&pem)?).build()?,
            None => client.build()?,
        })
    }

    fn read_file(&self) -> Option<Settings> {
        let (file, name) = self.stored.get(PROVIDER_FILE).zip(self.stored.get(PROVIDER_USER))?;
        let mut users = kubeconfig::read(file.as_ref()).ok()?.auth_infos.into_iter();
        Some(users.find(|user| user.name == *name)?.auth_info?.auth_provider?.config)
    }

    /// Replaces just the tokens, so that the rest of the file stays as its owner wrote it.
    fn write_file(&mut self) -> anyhow::Result<()> {
        let Some(file) = self.stored.get(PROVIDER_FILE).map(fs::canonicalize).transpose()? else { return Ok(()) };
        let mut text = fs::read_to_string(&file)?;
        for name in [ID_TOKEN, REFRESH_TOKEN] {
            if let Some((old, new)) = self.stored.get(name).filter(|old| !old.is_empty()).zip(self.settings.get(name)) {
                let is_plain = new.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~+/=".contains(&byte));
                anyhow::ensure!(is_plain && text.matches(old).count() == 1, "its {name} cannot be replaced safely");
                text = text.replace(old, new);
            }
        }
        let mut draft = NamedTempFile::new_in(file.with_file_name(""))?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().set_permissions(file.metadata()?.permissions())?;
        draft.persist(&file)?;
        self.stored = self.read_file().context("it can no longer be read")?;
        Ok(())
    }
}

fn expiry(token: &str) -> Option<Timestamp> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    let seconds = serde_json::from_slice::<serde_json::Value>(&claims).ok()?["exp"].as_f64()?;
    Timestamp::from_second(seconds as i64).ok()
}
