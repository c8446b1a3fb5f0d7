//! Keeps the [`Keyring`] in a Secret. Every replica serves from a watch of that, since a mounted one lags by a minute.

use std::time::{Instant, SystemTime};

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::api::core::v1::Secret;
use pintle_core::{ApiError, status::Problem};
use pintle_kube::resource_of;
use pintle_runtime::hooks::keyring::{Certificate, Facts, Keyring};
use serde_json::{Value, json};

use super::{owned::Owned, problem::problem_of};
use crate::{
    Host,
    webhook::{Settings, tls},
};

const ENTRY: &str = "keyring.json";

pub struct Certificates {
    pub secret: Owned,
    /// Someone else's, with its name.
    pub issued: Option<(Owned, String)>,
    host_name: String,
    /// The last that could be read. It outlasts its Secret.
    keyring: Option<Keyring>,
    is_stored: bool,
    /// Since when every webhook has had this bundle.
    published: Option<(String, Instant)>,
}

impl Certificates {
    pub fn new(host: &Host, settings: &Settings) -> Self {
        let follow = |name: &str| Owned::follow(host.home(), resource_of::<Secret>(), &settings.namespace, name);
        Self {
            secret: follow(&settings.name),
            issued: settings.issued_secret.clone().map(|name| (follow(&name), name)),
            host_name: settings.address.host(),
            keyring: None,
            is_stored: false,
            published: None,
        }
    }

    pub fn keyring(&self) -> Option<&Keyring> {
        self.keyring.as_ref()
    }

    pub fn refresh(&mut self, current: &tls::Current) -> Result<(), ApiError> {
        self.secret.refresh()?;
        let stored = entry(&self.secret.value, ENTRY).and_then(|json| serde_json::from_str::<Keyring>(&json).ok());
        self.is_stored = stored.is_some() && stored == self.keyring;
        if let Some(keyring) = stored.filter(|_| !self.is_stored)
            && let Ok(key) = tls::parse(&keyring.serving)
        {
            if self.keyring.as_ref().is_none_or(|earlier| earlier.serving != keyring.serving) {
                tracing::info!(certificate = %keyring.serving.id(), "serving webhooks with a new certificate");
            }
            current.set(key);
            (self.keyring, self.is_stored) = (Some(keyring), true);
        }
        Ok(())
    }

    /// For the leader. With none, some webhook may lack the present bundle.
    pub fn note_published(&mut self, bundle: Option<String>) {
        let unchanged = self.published.take().filter(|(earlier, _)| Some(earlier) == bundle.as_ref());
        self.published = unchanged.or(bundle.map(|bundle| (bundle, Instant::now())));
    }

    /// For the leader: makes the first keyring, or takes its rotation a step on. `is_served` is as in [`Facts`].
    pub async fn advance(&mut self, host: &Host, is_served: bool) -> Result<(), Problem> {
        let (timers, issued) = (host.services().timers, self.read_issued()?);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let make = || {
            tls::self_signed(&self.host_name, now, timers.certificate_lifetime).map_err(|error| invalid(error.into()))
        };
        let next = match self.keyring.clone() {
            None => Keyring::new(issued.map_or_else(make, Ok)?),
            // Its Secret was deleted or emptied. It goes back, so that it can be replaced with no gap.
            Some(mut lost) if !self.is_stored => {
                lost.expire();
                lost
            }
            Some(keyring) => {
                let is_settled = |(bundle, since): &(String, Instant)| {
                    *bundle == keyring.bundle() && since.elapsed() >= timers.webhook_settle
                };
                let facts = Facts {
                    now: now.as_secs(),
                    host: &self.host_name,
                    issued: issued.as_ref(),
                    is_trusted: self.published.as_ref().is_some_and(is_settled),
                    is_served,
                    patience: timers.certificate_lifetime / 24 + timers.webhook_settle * 10,
                };
                keyring.advanced(facts, make)?
            }
        };
        if self.is_stored && self.keyring.as_ref() == Some(&next) {
            return Ok(());
        }
        let body = json!({"data": {ENTRY: BASE64_STANDARD.encode(json!(next).to_string())}});
        self.secret.apply(host, body).await.map_err(|error| problem_of(&error))
    }

    fn read_issued(&mut self) -> Result<Option<Certificate>, Problem> {
        let Some((secret, name)) = &mut self.issued else { return Ok(None) };
        secret.refresh().map_err(|error| problem_of(&error))?;
        let [chain, key, authority] =
            ["tls.crt", "tls.key", "ca.crt"].map(|key| entry(&secret.value, key).unwrap_or_default());
        // A public issuer gives no ca.crt, and then the chain vouches for itself.
        let authority = if authority.trim().is_empty() { chain.clone() } else { authority };
        let certificate = Certificate { chain, key, authority, host: self.host_name.clone(), renew_at: None };
        tls::parse(&certificate).map_err(|error| invalid(error.context(format!("cannot use the Secret {name}"))))?;
        Ok(Some(certificate))
    }
}

fn invalid(error: anyhow::Error) -> Problem {
    Problem::new("InvalidCertificate", format_args!("{error:#}"))
}

fn entry(secret: &Value, key: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()?).ok()
}
