//! The requests of the OCI distribution protocol, for one repository.

use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use parking_lot::Mutex;
use pintle_core::{Digest, units::TooLarge};
use reqwest::{
    Client, Method, RequestBuilder, Response, StatusCode, Url,
    header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, LOCATION},
};
use serde_json::Value;

use crate::{
    Artifact, Login, Reference,
    auth::{self, Challenge},
    manifest::{INDEX_TYPE, MANIFEST_TYPE, OciManifest, WrongArtifact},
    throttle::{RateLimited, Throttles},
};

const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);
/// In bytes a second. Nothing tells how far an upload has got.
const SLOWEST_UPLOAD: u64 = 32 << 10;
/// What the protocol asks registries to take.
const MAX_MANIFEST_BYTES: usize = 4 << 20;
/// Of a token, or of an error.
const MAX_ANSWER_BYTES: usize = 64 << 10;
/// Asked for too, so that an image is refused as one, and not reported as missing.
const DOCKER_TYPES: &str =
    "application/vnd.docker.distribution.manifest.v2+json, application/vnd.docker.distribution.manifest.list.v2+json";
const REFUSED: &str = "the registry refused access: the credentials are missing or wrong";

/// One reference, and the way to it.
pub struct Repository {
    throttles: Throttles,
    client: Client,
    pub(crate) reference: Reference,
    /// `/v2/REPOSITORY/`.
    url: Url,
    login: Login,
    /// What requests carry, once the registry has asked.
    session: Mutex<Login>,
    /// How long one request may wait in all, when the registry throttles.
    pub(crate) patience: Duration,
}

impl Repository {
    pub(crate) fn new(client: Client, throttles: Throttles, reference: Reference, url: Url, login: Login) -> Self {
        let session = Mutex::new(Login::Anonymous);
        Self { throttles, client, reference, url, login, session, patience: Duration::ZERO }
    }

    /// The manifest that the reference names.
    pub async fn manifest(&self) -> anyhow::Result<OciManifest> {
        let name = self.reference.digest().or(self.reference.tag()).unwrap_or("latest");
        self.find_manifest(name).await?.context("the registry has no such artifact")
    }

    /// By a tag, or by a digest, which it is checked against.
    pub async fn find_manifest(&self, name: &str) -> anyhow::Result<Option<OciManifest>> {
        let Some(manifest) = self.get_manifest(&format!("manifests/{name}")).await? else { return Ok(None) };
        let other =
            || WrongArtifact(format!("the registry sent other content than was asked for: {}", manifest.digest));
        ensure!(!name.contains(':') || name == manifest.digest.to_string(), other());
        Ok(Some(manifest))
    }

    /// The index of the artifacts that refer to this one. A registry without that API keeps it under a tag.
    pub(crate) async fn referrers(&self, subject: Digest) -> anyhow::Result<Option<OciManifest>> {
        match self.get_manifest(&format!("referrers/{subject}")).await {
            Ok(Some(index)) => Ok(Some(index)),
            Err(error) if error.is::<RateLimited>() => Err(error),
            // Such registries answer with anything from 400 to 406.
            _ => self.find_manifest(&format!("sha256-{}", subject.hex())).await,
        }
    }

    /// By digest alone, so that the `urls` of a layer cannot lead the host elsewhere.
    pub async fn blob(&self, digest: Digest, max_bytes: usize) -> anyhow::Result<Bytes> {
        let response = self.send(Method::GET, self.url.join(&format!("blobs/{digest}"))?, |request| request).await?;
        let bytes = body(accepted(response).await?, max_bytes).await?;
        let (found, bytes) = tokio::task::spawn_blocking(move || (Digest::of(&bytes), bytes)).await?;
        ensure!(found == digest, WrongArtifact(format!("{digest} did not arrive intact: its digest is {found}")));
        Ok(bytes)
    }

    /// Uploads the blobs that the repository lacks, and then the manifest, under the reference's tag.
    pub async fn push(&self, Artifact { manifest, blobs }: &Artifact) -> anyhow::Result<()> {
        for (digest, content) in blobs {
            let known = self.send(Method::HEAD, self.url.join(&format!("blobs/{digest}"))?, |request| request).await?;
            if !known.status().is_success() {
                self.upload(*digest, content).await?;
            }
        }
        let url = self.url.join(&format!("manifests/{}", self.reference.tag().unwrap_or("latest")))?;
        let media_type = Some(manifest.fields.media_type.as_str()).filter(|it| !it.is_empty()).unwrap_or(MANIFEST_TYPE);
        let put = |request: RequestBuilder| request.header(CONTENT_TYPE, media_type).body(manifest.bytes.clone());
        accepted(self.send(Method::PUT, url, put).await?).await.map(drop)
    }

    async fn upload(&self, digest: Digest, content: &Bytes) -> anyhow::Result<()> {
        let begin = self.send(Method::POST, self.url.join("blobs/uploads/")?, |it| it.header(CONTENT_LENGTH, 0));
        let begun = accepted(begin.await?).await?;
        let location = begun.headers().get(LOCATION).and_then(|it| begun.url().join(it.to_str().ok()?).ok());
        let mut url = location.context("the registry does not say where to upload")?;
        url.query_pairs_mut().append_pair("digest", &digest.to_string());
        let put = |it: RequestBuilder| it.header(CONTENT_TYPE, "application/octet-stream").body(content.clone());
        accepted(self.send(Method::PUT, url, put).await?).await.map(drop)
    }

    async fn get_manifest(&self, path: &str) -> anyhow::Result<Option<OciManifest>> {
        let accept = |it: RequestBuilder| it.header(ACCEPT, format!("{MANIFEST_TYPE}, {INDEX_TYPE}, {DOCKER_TYPES}"));
        let response = self.send(Method::GET, self.url.join(path)?, accept).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let bytes = body(accepted(response).await?, MAX_MANIFEST_BYTES).await;
        let bytes = bytes.map_err(|error| match error.downcast::<TooLarge>() {
            Ok(limit) => WrongArtifact(format!("its manifest is {limit}")).into(),
            Err(other) => other,
        });
        Ok(Some(OciManifest::parse(bytes?)?))
    }

    /// Logs in if the registry asks for it. Only the registry itself is answered, and no server that it leads to.
    async fn send(
        &self,
        method: Method,
        url: Url,
        finish: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> anyhow::Result<Response> {
        let is_registry = |url: &Url| url.origin() == self.url.origin();
        let request = || {
            let request = finish(self.client.request(method.clone(), url.clone()));
            if is_registry(&url) { auth::authorize(request, &self.session.lock()) } else { request }
        };
        let response = self.send_patiently(&request).await?;
        if response.status() != StatusCode::UNAUTHORIZED || !is_registry(response.url()) {
            return Ok(response);
        }
        let session = match (Challenge::of(&response)?, &self.login) {
            (Some(Challenge::Bearer { realm, service }), login) if !matches!(login, Login::Bearer(_)) => {
                let actions = if method == Method::GET { "pull" } else { "pull,push" };
                let scope = format!("repository:{}:{actions}", self.reference.repository());
                let ask = || auth::token_request(&self.client, realm.clone(), service.as_deref(), &scope, login);
                let answer = self.send_patiently(&ask).await?;
                // OAuth refuses a refresh token with a 400.
                ensure!(answer.status() != StatusCode::BAD_REQUEST, REFUSED);
                auth::token_in(&body(accepted(answer).await?, MAX_ANSWER_BYTES).await?)?
            }
            (_, login) => login.clone(),
        };
        *self.session.lock() = session;
        self.send_patiently(&request).await
    }

    async fn send_patiently(&self, request: &impl Fn() -> RequestBuilder) -> anyhow::Result<Response> {
        let (throttles, give_up_at) = (&self.throttles, Instant::now() + self.patience);
        let account = self.login.fingerprint(self.reference.registry());
        loop {
            if let Some(throttled) = throttles.on(account) {
                ensure!(throttled.until <= give_up_at, throttled);
                tokio::time::sleep_until(throttled.until.into()).await;
            }
            let request = request().build()?;
            let size = request.body().and_then(|body| body.as_bytes()).map_or(0, <[u8]>::len) as u64;
            let limit = SILENCE_TIMEOUT + Duration::from_secs(size / SLOWEST_UPLOAD);
            let response = within(limit, self.client.execute(request)).await?;
            match RateLimited::by(&response) {
                Some(throttled) => throttles.note(account, throttled),
                None => return Ok(response),
            }
        }
    }
}

/// Of a refusal it repeats only what is in the protocol's format. A tenant may have named any server.
async fn accepted(response: Response) -> anyhow::Result<Response> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    ensure!(status != StatusCode::UNAUTHORIZED, REFUSED);
    let answer = body(response, MAX_ANSWER_BYTES).await.unwrap_or_default();
    let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
    let cause = answer["errors"][0]["message"].as_str().map(|message| format!(": {message}")).unwrap_or_default();
    match status {
        StatusCode::FORBIDDEN => bail!("the registry refused access to this account{cause}"),
        _ => bail!("the registry answered {status}{cause}"),
    }
}

async fn body(mut response: Response, max_bytes: usize) -> anyhow::Result<Bytes> {
    ensure!(response.content_length().is_none_or(|length| length <= max_bytes as u64), TooLarge(max_bytes));
    let mut bytes = Vec::new();
    while let Some(chunk) = within(SILENCE_TIMEOUT, response.chunk()).await? {
        ensure!(bytes.len() + chunk.len() <= max_bytes, TooLarge(max_bytes));
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes.into())
}

/// An error leaves out the URL, which may hold a token.
async fn within<T>(limit: Duration, step: impl Future<Output = reqwest::Result<T>>) -> anyhow::Result<T> {
    let outcome =
        tokio::time::timeout(limit, step).await.map_err(|_| anyhow!("the registry was silent for {limit:?}"))?;
    outcome.map_err(|error| {
        let what = if error.is_connect() { "cannot reach the registry" } else { "the registry's answer broke off" };
        let cause = anyhow::Error::new(error.without_url()).root_cause().to_string();
        let advice = match &cause {
            cause if cause.contains("UnknownIssuer") => "; a private CA needs --registry-ca-file",
            cause if cause.contains("corrupt message") => "; a registry without TLS needs --plain-http-registry",
            _ => "",
        };
        anyhow!("{what}: {cause}{advice}")
    })
}
