//! All that a registry has to show for an artifact. It can be kept or sent on, and judged with no network.

use anyhow::Context;
use pintle_core::{Digest, units::TooLarge};
use serde::{Deserialize, Serialize};

use crate::{Descriptor, OciManifest, Repository, WrongArtifact, signature::Signature};

const SIMPLE_SIGNING_TYPE: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
/// Each version of a Sigstore bundle starts so.
const BUNDLE_TYPE: &str = "application/vnd.dev.sigstore.bundle";
/// A signature with its certificate and log entry has about 10 KiB. What is larger is an attestation.
const MAX_SIGNATURE_BYTES: usize = 64 << 10;
const MAX_SIGNATURES: usize = 48;
/// From each end of a list. In one that is ordered by age, a signature is among the first or the last.
const MAX_LOOKED_AT: usize = 256;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evidence {
    /// As `REGISTRY/REPOSITORY`.
    pub(crate) repository: String,
    pub(crate) manifest: String,
    pub(crate) signatures: Vec<Signature>,
}

impl Evidence {
    /// Looks where cosign 2 and cosign 3 put their signatures, until it has found what `is_enough`.
    pub async fn gather(
        repository: &Repository,
        manifest: &OciManifest,
        is_enough: impl Fn(&Self) -> bool,
    ) -> anyhow::Result<Self> {
        let (reference, text) = (&repository.reference, String::from_utf8(manifest.bytes.to_vec()));
        let name = format!("{}/{}", reference.registry(), reference.repository());
        let mut evidence =
            Self { repository: name, manifest: text.context("its manifest is not text")?, signatures: Vec::new() };

        let tagged = readable(repository.find_manifest(&format!("sha256-{}.sig", manifest.digest.hex())).await)?;
        for layer in from_both_ends(tagged.as_ref().map_or(&[], OciManifest::layers)) {
            let payload = text_of(repository, layer, SIMPLE_SIGNING_TYPE).await?;
            evidence.add(payload.map(|payload| Signature::Simple { payload, annotations: layer.annotations.clone() }));
            if is_enough(&evidence) {
                return Ok(evidence);
            }
        }
        // An index may give a referrer any artifact type, so only its layer tells what it is.
        let referrers = readable(repository.referrers(manifest.digest).await)?.map(|index| index.fields.manifests);
        for referrer in from_both_ends(&referrers.unwrap_or_default()) {
            let referrer = readable(repository.find_manifest(&referrer.digest.to_string()).await)?;
            let Some(layer) = referrer.as_ref().and_then(|it| it.layers().first()) else { continue };
            evidence.add(text_of(repository, layer, BUNDLE_TYPE).await?.map(Signature::Bundle));
            if is_enough(&evidence) {
                break;
            }
        }
        Ok(evidence)
    }

    /// Of those that claim nothing, as attestations, it keeps one, so that a refusal can name the cause.
    fn add(&mut self, found: Option<Signature>) {
        let (artifact, has_room) = (self.artifact(), self.signatures.len() < MAX_SIGNATURES);
        let claims = |signature: &Signature| signature.claim_on(artifact).is_ok();
        let wanted = found.filter(|it| has_room && (claims(it) || self.signatures.iter().all(claims)));
        self.signatures.extend(wanted);
    }

    /// The digest of the artifact's manifest.
    pub fn artifact(&self) -> Digest {
        Digest::of(self.manifest.as_bytes())
    }

    pub fn holds(&self, component: Digest) -> bool {
        let is_it = |layer: &Descriptor| layer.digest == component && layer.is_component();
        OciManifest::parse(self.manifest.clone().into()).is_ok_and(|manifest| manifest.layers().iter().any(is_it))
    }

    pub fn is_empty(&self) -> bool {
        self.signatures.is_empty()
    }
}

fn from_both_ends(all: &[Descriptor]) -> Vec<&Descriptor> {
    all.iter().zip(all.iter().rev()).take(MAX_LOOKED_AT).flat_map(<[_; 2]>::from).take(all.len()).collect()
}

async fn text_of(repository: &Repository, layer: &Descriptor, media_type: &str) -> anyhow::Result<Option<String>> {
    if !layer.media_type.starts_with(media_type) || layer.size > MAX_SIGNATURE_BYTES as u64 {
        return Ok(None);
    }
    let blob = readable(repository.blob(layer.digest, MAX_SIGNATURE_BYTES).await.map(Some))?;
    Ok(blob.and_then(|blob| String::from_utf8(blob.into()).ok()))
}

/// Anyone who may push can leave a broken referrer, and that must not hide a good signature.
fn readable<T>(answer: anyhow::Result<Option<T>>) -> anyhow::Result<Option<T>> {
    answer.or_else(|error| if error.is::<WrongArtifact>() || error.is::<TooLarge>() { Ok(None) } else { Err(error) })
}
