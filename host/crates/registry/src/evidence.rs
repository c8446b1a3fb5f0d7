//! All that a registry has to show for an artifact. It can be kept or sent on, and judged with no network.

use anyhow::Context;
use pintle_core::Digest;
use serde::{Deserialize, Serialize};

use crate::{Descriptor, Manifest, Repository, signature::Signature};

const SIMPLE_SIGNING_TYPE: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
/// Each version of a Sigstore bundle starts so.
const BUNDLE_TYPE: &str = "application/vnd.dev.sigstore.bundle";
/// A signature with its certificate and log entry has about 10 KiB. What is larger is an attestation.
const MAX_SIGNATURE_BYTES: usize = 64 << 10;
/// In each of the two places.
const MAX_SIGNATURES: usize = 32;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evidence {
    /// As `REGISTRY/REPOSITORY`.
    pub(crate) repository: String,
    pub(crate) manifest: String,
    pub(crate) signatures: Vec<Signature>,
}

impl Evidence {
    /// Looks where cosign 2 and cosign 3 put their signatures.
    pub async fn gather(repository: &Repository, manifest: &Manifest) -> anyhow::Result<Self> {
        let is_small = |layer: &&Descriptor| layer.size <= MAX_SIGNATURE_BYTES as u64;
        let text = async |layer: &Descriptor| {
            anyhow::Ok(String::from_utf8_lossy(&repository.blob(layer.digest, MAX_SIGNATURE_BYTES).await?).into_owned())
        };
        let mut signatures = Vec::new();

        // Both lists have the newest last.
        let tagged = repository.find_manifest(&format!("sha256-{}.sig", manifest.digest.hex())).await?;
        let layers = tagged.iter().flat_map(Manifest::layers).rev().filter(|it| it.media_type == SIMPLE_SIGNING_TYPE);
        for layer in Vec::from_iter(layers.filter(is_small).take(MAX_SIGNATURES)) {
            signatures.push(Signature::Simple { payload: text(layer).await?, annotations: layer.annotations.clone() });
        }

        // An index may give a referrer any artifact type, so only its layer tells what it is.
        let referrers = repository.referrers(manifest.digest).await?.map(|it| it.fields.manifests).unwrap_or_default();
        for referrer in referrers.iter().rev().take(MAX_SIGNATURES) {
            let referrer = repository.find_manifest(&referrer.digest.to_string()).await?;
            let first = referrer.as_ref().and_then(|it| it.layers().first()).filter(is_small);
            if let Some(layer) = first.filter(|layer| layer.media_type.starts_with(BUNDLE_TYPE)) {
                signatures.push(Signature::Bundle(text(layer).await?));
            }
        }
        let manifest = String::from_utf8(manifest.bytes.to_vec()).context("its manifest is not text")?;
        let reference = &repository.reference;
        Ok(Self { repository: format!("{}/{}", reference.registry(), reference.repository()), manifest, signatures })
    }

    /// The digest of the artifact's manifest.
    pub fn artifact(&self) -> Digest {
        Digest::of(self.manifest.as_bytes())
    }

    pub fn holds(&self, component: Digest) -> bool {
        let is_it = |layer: &Descriptor| layer.digest == component && layer.is_component();
        Manifest::parse(self.manifest.clone().into()).is_ok_and(|manifest| manifest.layers().iter().any(is_it))
    }

    pub fn is_empty(&self) -> bool {
        self.signatures.is_empty()
    }
}
