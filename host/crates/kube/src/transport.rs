//! One HTTP exchange with an API server: credentials, status codes and counting.

use std::{collections::BTreeMap, error::Error, sync::Arc, time::Duration};

use anyhow::anyhow;
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::Portforwarder, client::Body};
use parking_lot::Mutex;
use pintle_core::{ApiError, reason};
use serde::Deserialize;
use smol_str::SmolStr;

use crate::{
    credentials::{ClientCertificate, Credential, Credentials},
    warnings,
};

const USER_AGENT: HeaderValue = HeaderValue::from_static(concat!("pintle/", env!("CARGO_PKG_VERSION")));

static COUNTS: Mutex<BTreeMap<RequestLabels, u64>> = Mutex::new(BTreeMap::new());

/// The labels of client-go's `rest_client_requests_total`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestLabels {
    pub code: SmolStr,
    pub method: SmolStr,
    pub host: SmolStr,
}

/// How many requests this process has made.
pub fn request_counts() -> Vec<(RequestLabels, u64)> {
    COUNTS.lock().iter().map(|(labels, count)| (labels.clone(), *count)).collect()
}

/// The way to the server, or why there is none.
pub(crate) type Connection = Result<Arc<Transport>, ApiError>;

pub(crate) struct Transport {
    /// Without the credentials that change.
    pub config: kube::Config,
    host: SmolStr,
    credentials: Arc<Credentials>,
    /// A pool of connections, with the client certificate that they present.
    pool: Mutex<(kube::Client, Option<Arc<ClientCertificate>>)>,
}

impl Transport {
    /// Gets the first credentials, and sends no request yet.
    pub async fn connect(mut config: kube::Config) -> anyhow::Result<Arc<Self>> {
        // kube would retry even a POST, and for longer than a Lease lasts.
        config.default_retry = false;
        // Each caller has a deadline of its own, and a watch may rightly be silent.
        config.read_timeout = None;
        config.headers.push((header::USER_AGENT, USER_AGENT));
        let credentials = Arc::new(Credentials::take_from(&mut config.auth_info)?);
        Self::with(config, credentials).await
    }

    /// The same credentials on other connections.
    pub async fn separate(&self) -> anyhow::Result<Arc<Self>> {
        Self::with(self.config.clone(), self.credentials.clone()).await
    }

    async fn with(config: kube::Config, credentials: Arc<Credentials>) -> anyhow::Result<Arc<Self>> {
        let certificate = credentials.current(None).await.map_err(anyhow::Error::msg)?.certificate;
        let pool = new_pool(config.clone(), certificate.as_deref());
        let pool =
            pool.map_err(|error| version_1_certificate(&error).map_or_else(|| error.into(), |it| anyhow!(it)))?;
        let host = config.cluster_url.authority().map_or("", |authority| authority.as_str()).into();
        Ok(Arc::new(Self { config, host, credentials, pool: Mutex::new((pool, certificate)) }))
    }

    /// Gives the response if it is a success or "not modified". Its body is still to be read.
    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Body>, ApiError> {
        let credential = self.credential(None).await?;
        let mut response = self.send_as(&credential, request.clone()).await?;
        // The server has not acted on it, so even a write may go again.
        if response.status() == StatusCode::UNAUTHORIZED {
            let renewed = self.credential(Some(&credential)).await?;
            if renewed != credential {
                response = self.send_as(&renewed, request).await?;
            }
        }
        warnings::log(response.headers());
        let status = response.status();
        if status.is_success() || status == StatusCode::NOT_MODIFIED {
            return Ok(response);
        }
        let retry_after =
            response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let body = self.read(response.into_body()).await.unwrap_or_default();
        let mut error = refusal(status.as_u16(), &body);
        error.retry_after = error.retry_after.or(retry_after.map(Duration::from_secs));
        Err(error)
    }

    async fn send_as(&self, credential: &Credential, mut request: Request<Bytes>) -> Result<Response<Body>, ApiError> {
        request.headers_mut().extend(credential.bearer.clone().map(|bearer| (header::AUTHORIZATION, bearer)));
        let method = request.method().as_str().into();
        let answer = self.pool_for(credential).send(request.map(Body::from)).await;
        let code = answer.as_ref().map_or("<error>".into(), |response| response.status().as_str().into());
        *COUNTS.lock().entry(RequestLabels { code, method, host: self.host.clone() }).or_default() += 1;
        answer.map_err(|error| self.unreachable(&error))
    }

    async fn credential(&self, refused: Option<&Credential>) -> Result<Credential, ApiError> {
        let lacking =
            |cause| ApiError::new(reason::UNREACHABLE, format_args!("cannot sign in to {}: {cause}", self.host));
        self.credentials.current(refused).await.map_err(lacking)
    }

    /// A new certificate needs new connections. One that is unusable, as when its key has yet to be
    /// replaced too, leaves the old ones in use.
    fn pool_for(&self, Credential { certificate, .. }: &Credential) -> kube::Client {
        let (pool, presented) = &mut *self.pool.lock();
        if presented != certificate {
            presented.clone_from(certificate);
            match new_pool(self.config.clone(), certificate.as_deref()) {
                Ok(new) => *pool = new,
                Err(error) => tracing::warn!("cannot use the new client certificate: {}", cause_of(&error)),
            }
        }
        pool.clone()
    }

    pub async fn forward(&self, namespace: &str, pod: &str, port: u16) -> Result<Portforwarder, ApiError> {
        // kube builds this request itself, so the token goes among its constant headers.
        let (Credential { bearer, certificate }, mut config) = (self.credential(None).await?, self.config.clone());
        config.headers.extend(bearer.map(|bearer| (header::AUTHORIZATION, bearer)));
        let kube = new_pool(config, certificate.as_deref()).map_err(|error| self.unreachable(&error))?;
        Api::<Pod>::namespaced(kube, namespace).portforward(pod, &[port]).await.map_err(|error| match error {
            kube::Error::Api(status) => refusal(status.code, &serde_json::to_vec(&status).unwrap_or_default()),
            other => self.unreachable(&other),
        })
    }

    pub async fn read(&self, body: Body) -> Result<Bytes, ApiError> {
        Ok(body.collect().await.map_err(|error| self.unreachable(&error))?.to_bytes())
    }

    /// None at the end of the body.
    pub async fn read_some(&self, body: &mut Body) -> Result<Option<Bytes>, ApiError> {
        let frame = body.frame().await.transpose().map_err(|error| self.unreachable(&error))?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    fn unreachable(&self, error: &(dyn Error + 'static)) -> ApiError {
        ApiError::new(reason::UNREACHABLE, format_args!("no answer from {}: {}", self.host, cause_of(error)))
    }

    pub fn timed_out(&self, after: Duration) -> ApiError {
        ApiError::new(reason::UNREACHABLE, format_args!("no answer from {} within {after:?}", self.host))
    }
}

fn new_pool(mut config: kube::Config, certificate: Option<&ClientCertificate>) -> kube::Result<kube::Client> {
    if let Some(ClientCertificate { chain, key }) = certificate {
        config.auth_info.client_certificate_data = Some(BASE64_STANDARD.encode(chain));
        config.auth_info.client_key_data = Some(BASE64_STANDARD.encode(key).into());
    }
    config.try_into()
}

fn innermost<'a>(error: &'a (dyn Error + 'static)) -> &'a dyn Error {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error)
}

/// Only the innermost error says anything useful, such as "connection refused".
fn cause_of(error: &(dyn Error + 'static)) -> String {
    version_1_certificate(error).map_or_else(|| innermost(error).to_string(), Into::into)
}

/// Go takes these and rustls does not. `openssl x509 -req` used to make them unless it was given extensions.
fn version_1_certificate(error: &(dyn Error + 'static)) -> Option<&'static str> {
    innermost(error).to_string().contains("UnsupportedCertVersion").then_some(
        "a certificate is of X.509 version 1, which is not supported: issue it again as version 3, with an extension",
    )
}

/// An answer that cannot be read is as good as none.
pub(crate) fn garbled(cause: impl std::fmt::Display) -> ApiError {
    ApiError::new(reason::UNREACHABLE, format_args!("the server's answer is garbled: {cause}"))
}

/// Reads a `Status`. A proxy's error page is not one, and then `code` speaks for it.
pub(crate) fn refusal(code: u16, body: &[u8]) -> ApiError {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Status {
        code: Option<u16>,
        reason: Option<SmolStr>,
        message: Option<String>,
        details: serde_json::Value,
    }

    let status: Status = serde_json::from_slice(body).unwrap_or_default();
    let code = status.code.unwrap_or(code);
    let phrase = || StatusCode::from_u16(code).ok().and_then(|code| code.canonical_reason()).unwrap_or("Unknown");
    ApiError {
        code,
        reason: status.reason.unwrap_or_else(|| phrase().replace(' ', "").into()),
        message: status.message.unwrap_or_else(|| String::from_utf8_lossy(&body[..body.len().min(200)]).trim().into()),
        retry_after: status.details["retryAfterSeconds"].as_u64().map(Duration::from_secs),
        details: status.details.is_object().then(|| status.details.to_string().into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_that_is_no_status_still_has_a_reason() {
        let error = refusal(429, b"Too many requests, please try again later.\n");
        assert_eq!(error.to_string(), "TooManyRequests: Too many requests, please try again later.");
    }
}
