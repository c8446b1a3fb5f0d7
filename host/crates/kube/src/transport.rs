//! One HTTP exchange with an API server: credentials, status codes and counting.

use std::{collections::BTreeMap, error::Error, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api,
    api::Portforwarder,
    client::{AuthError, Body},
};
use parking_lot::Mutex;
use pintle_core::{ApiError, reason};
use serde::Deserialize;
use smol_str::SmolStr;

use crate::token_file::TokenFile;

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
    pub config: kube::Config,
    host: SmolStr,
    kube: kube::Client,
    token_file: Option<TokenFile>,
}

impl Transport {
    pub fn new(mut config: kube::Config) -> anyhow::Result<Arc<Self>> {
        // kube would retry even a POST, and for longer than a Lease lasts.
        config.default_retry = false;
        // Each caller has a deadline of its own, and a watch may rightly be silent.
        config.read_timeout = None;
        let host = config.cluster_url.authority().map_or("", |authority| authority.as_str()).into();
        let mut for_kube = config.clone();
        let token_file = for_kube.auth_info.token_file.take_if(|_| config.auth_info.token.is_none());
        let token_file = token_file.map(|path| TokenFile::open(path.into())).transpose()?;
        let kube = kube::Client::try_from(for_kube).map_err(|error| match credential_plugin_failure(&error) {
            Some(failure) => anyhow::Error::msg(failure),
            None => error.into(),
        })?;
        Ok(Arc::new(Self { kube, host, config, token_file }))
    }

    /// Gives the response if it is a success or "not modified". Its body is still to be read.
    pub async fn send(&self, mut request: Request<Bytes>) -> Result<Response<Body>, ApiError> {
        if let Some(file) = &self.token_file {
            request.headers_mut().insert(header::AUTHORIZATION, file.header());
        }
        let method = request.method().as_str().into();
        let answer = self.kube.send(request.map(Body::from)).await;
        let code = answer.as_ref().map_or("<error>".into(), |response| response.status().as_str().into());
        *COUNTS.lock().entry(RequestLabels { code, method, host: self.host.clone() }).or_default() += 1;

        let response = answer.map_err(|error| self.unreachable(&error))?;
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

    pub async fn forward(&self, namespace: &str, pod: &str, port: u16) -> Result<Portforwarder, ApiError> {
        // kube builds this request itself, so it must read a token file itself too.
        let kube = match self.token_file {
            Some(_) => kube::Client::try_from(self.config.clone()).map_err(|error| self.unreachable(&error))?,
            None => self.kube.clone(),
        };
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

    /// Only the innermost error says anything useful, such as "connection refused".
    fn unreachable(&self, error: &(dyn Error + 'static)) -> ApiError {
        let cause =
            credential_plugin_failure(error).unwrap_or_else(|| causes(error).last().unwrap_or(error).to_string());
        ApiError::new(reason::UNREACHABLE, format_args!("no answer from {}: {cause}", self.host))
    }

    pub fn timed_out(&self, after: Duration) -> ApiError {
        ApiError::new(reason::UNREACHABLE, format_args!("no answer from {} within {after:?}", self.host))
    }
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// In place of kube's messages, which quote the plugin's standard output, where the token is.
fn credential_plugin_failure(error: &(dyn Error + 'static)) -> Option<String> {
    match causes(error).find_map(|cause| cause.downcast_ref())? {
        AuthError::AuthExecRun { cmd, out } => {
            let complaint = String::from_utf8_lossy(&out.stderr);
            Some(format!("the credential plugin {cmd} failed ({}): {}", out.status, complaint.trim()))
        }
        AuthError::AuthExecParse(_) => Some("the credential plugin printed no ExecCredential".into()),
        _ => None,
    }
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
        details: Details,
    }

    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Details {
        retry_after_seconds: Option<u64>,
    }

    let status: Status = serde_json::from_slice(body).unwrap_or_default();
    let code = status.code.unwrap_or(code);
    let phrase = || StatusCode::from_u16(code).ok().and_then(|code| code.canonical_reason()).unwrap_or("Unknown");
    ApiError {
        code,
        reason: status.reason.unwrap_or_else(|| phrase().replace(' ', "").into()),
        message: status.message.unwrap_or_else(|| String::from_utf8_lossy(&body[..body.len().min(200)]).trim().into()),
        retry_after: status.details.retry_after_seconds.map(Duration::from_secs),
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
