//! Components in OCI registries, in the layout of the CNCF's Wasm artifacts.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use futures::TryStreamExt;
use oci_client::{
    Client, Reference, RegistryOperation,
    annotations::ORG_OPENCONTAINERS_IMAGE_TITLE,
    client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol},
    errors::OciDistributionError,
    manifest::{IMAGE_LAYER_MEDIA_TYPE, OciDescriptor, OciImageManifest, OciManifest},
};
use oci_wasm::{ToConfig, WASM_LAYER_MEDIA_TYPE, WASM_MANIFEST_MEDIA_TYPE, WasmConfig};
use pintle_core::Digest;
use pintle_wasm::{MAX_COMPONENT_BYTES, Wasm};

use super::{
    credentials::Login,
    files::{TooLarge, blocking},
};

/// What wasm-to-oci and its kin pushed before there was a standard.
const OLDER_LAYER_MEDIA_TYPE: &str = "application/vnd.wasm.content.layer.v1+wasm";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);
/// In bytes a second. The client does not tell how far an upload has got.
const SLOWEST_UPLOAD: u64 = 32 << 10;

/// How registries are reached. It is the operator's to say, so a manifest cannot.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Registries")]
pub struct Registries {
    /// Trust the authorities in this PEM file as well as the system's. Repeatable
    #[arg(long = "registry-ca-file", value_name = "FILE")]
    pub ca_files: Vec<PathBuf>,

    /// Reach this registry without TLS. Repeatable
    #[arg(long = "plain-http-registry", value_name = "HOST[:PORT]")]
    pub plain_http: Vec<String>,
}

impl Registries {
    /// Read for each use, so that the files can be rotated.
    pub(super) fn authorities(&self) -> anyhow::Result<Vec<Certificate>> {
        let read = |path: &PathBuf| {
            let data = fs::read(path)?;
            ensure!(!reqwest::Certificate::from_pem_bundle(&data)?.is_empty(), "it holds no PEM certificate");
            Ok(Certificate { encoding: CertificateEncoding::Pem, data })
        };
        let unusable = |path: &PathBuf| format!("cannot use the registry CA file {}", path.display());
        self.ca_files.iter().map(|path| read(path).with_context(|| unusable(path))).collect()
    }

    /// Makes no request yet. Each has a client of its own, since a client keeps the first login that
    /// it sees for a registry.
    pub async fn open(&self, reference: Reference, login: Login) -> anyhow::Result<Repository> {
        let registries = self.clone();
        let client = blocking(move || {
            // Where this fails, oci-client would panic.
            reqwest::Client::builder().build().context("the system has no CA certificates; set SSL_CERT_FILE")?;
            anyhow::Ok(Client::try_from(ClientConfig {
                extra_root_certificates: registries.authorities()?,
                protocol: ClientProtocol::HttpsExcept(registries.plain_http),
                connect_timeout: Some(CONNECT_TIMEOUT),
                use_monolithic_push: true,
                user_agent: concat!("pintle/", env!("CARGO_PKG_VERSION")),
                ..ClientConfig::default()
            })?)
        });
        Ok(Repository { client: client.await?, reference, login, max_bytes: MAX_COMPONENT_BYTES })
    }
}

/// One reference, and the way to it.
pub struct Repository {
    client: Client,
    reference: Reference,
    login: Login,
    /// Of a component.
    pub(super) max_bytes: usize,
}

impl Repository {
    /// Reads the manifest, which the client checks against the reference's digest.
    pub async fn component_digest(&self) -> anyhow::Result<Digest> {
        in_time(self.log_in(RegistryOperation::Pull)).await??;
        let (manifest, _) = in_time(self.client.pull_manifest(&self.reference, &self.login)).await?.map_err(explain)?;
        let OciManifest::Image(manifest) = manifest else { bail!("it is an index of images, not a Wasm artifact") };
        let layer = match &manifest.layers[..] {
            [layer] if is_component(layer) => layer,
            [layer] => {
                bail!("it is not a Wasm artifact: its layer is {}, not {WASM_LAYER_MEDIA_TYPE}", layer.media_type)
            }
            layers => bail!("it is not a Wasm artifact: it has {} layers, not one", layers.len()),
        };
        ensure!(layer.size <= self.max_bytes as i64, TooLarge(self.max_bytes));
        layer.digest.parse().map_err(anyhow::Error::msg)
    }

    /// By digest alone, so that the `urls` of a layer cannot lead the host elsewhere.
    pub async fn pull(&self, digest: Digest) -> anyhow::Result<Wasm> {
        in_time(self.log_in(RegistryOperation::Pull)).await??;
        let digest = digest.to_string();
        let mut blob =
            in_time(self.client.pull_blob_stream(&self.reference, digest.as_str())).await?.map_err(explain)?;
        let mut bytes = Vec::new();
        while let Some(chunk) = in_time(blob.try_next()).await?.context("the component did not arrive intact")? {
            ensure!(bytes.len() + chunk.len() <= self.max_bytes, TooLarge(self.max_bytes));
            bytes.extend_from_slice(&chunk);
        }
        Ok(blocking(move || Wasm::new(bytes.into())).await)
    }

    /// Returns the digest of the artifact's manifest, which is the same whenever `component` is.
    pub async fn push(&self, component: Vec<u8>) -> anyhow::Result<Digest> {
        let (config, layer) = WasmConfig::from_raw_component(component, None)?;
        let config = WasmConfig { created: Default::default(), ..config }.to_config()?;
        let mut manifest = OciImageManifest::build(std::slice::from_ref(&layer), &config, None);
        manifest.media_type = Some(WASM_MANIFEST_MEDIA_TYPE.into());
        let body = serde_json::to_vec(&manifest)?;
        let digest = Digest::of(&body);

        in_time(self.log_in(RegistryOperation::Push)).await??;
        for blob in [layer.data, config.data] {
            let digest = Digest::of(&blob).to_string();
            let limit = SILENCE_TIMEOUT + Duration::from_secs(blob.len() as u64 / SLOWEST_UPLOAD);
            let upload = tokio::time::timeout(limit, self.client.push_blob(&self.reference, blob, &digest)).await;
            upload.map_err(|_| anyhow!("the registry did not take the upload within {limit:?}"))?.map_err(explain)?;
        }
        let media_type = WASM_MANIFEST_MEDIA_TYPE.try_into()?;
        in_time(self.client.push_manifest_raw(&self.reference, body, media_type)).await?.map_err(explain)?;
        Ok(digest)
    }

    /// The client would do this by itself, but would hide why it failed.
    async fn log_in(&self, operation: RegistryOperation) -> anyhow::Result<()> {
        self.client.auth(&self.reference, &self.login, operation).await.map(drop).map_err(explain)
    }
}

/// Unless told otherwise, `oras push` gives a file the type of a tar archive, and notes its name.
fn is_component(layer: &OciDescriptor) -> bool {
    let name = layer.annotations.as_ref().and_then(|it| it.get(ORG_OPENCONTAINERS_IMAGE_TITLE));
    [WASM_LAYER_MEDIA_TYPE, OLDER_LAYER_MEDIA_TYPE].contains(&layer.media_type.as_str())
        || (layer.media_type == IMAGE_LAYER_MEDIA_TYPE && name.is_some_and(|name| name.ends_with(".wasm")))
}

/// The client's own read timeout would also cut short a long upload.
async fn in_time<T>(step: impl Future<Output = T>) -> anyhow::Result<T> {
    let silent = |_| anyhow!("the registry was silent for {SILENCE_TIMEOUT:?}");
    tokio::time::timeout(SILENCE_TIMEOUT, step).await.map_err(silent)
}

fn explain(error: OciDistributionError) -> anyhow::Error {
    match error {
        OciDistributionError::UnauthorizedError { .. }
        | OciDistributionError::AuthenticationFailure(_)
        | OciDistributionError::ServerError { code: 401, .. } => {
            anyhow!("the registry refused access: the credentials are missing or wrong")
        }
        OciDistributionError::RequestError(error) if error.is_connect() => {
            let error = anyhow::Error::new(error);
            let cause = error.root_cause().to_string();
            let advice = match &cause {
                cause if cause.contains("UnknownIssuer") => "; a private CA needs --registry-ca-file",
                cause if cause.contains("corrupt message") => "; a registry without TLS needs --plain-http-registry",
                _ => "",
            };
            anyhow!("cannot reach the registry: {cause}{advice}")
        }
        // Its causes only repeat it.
        OciDistributionError::DigestError(error) => {
            anyhow!("the registry sent other content than was asked for: {error}")
        }
        other => other.into(),
    }
}
