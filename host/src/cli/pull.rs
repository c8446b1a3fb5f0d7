//! Gets one component from a registry, with the user's own login.

use anyhow::Context;
use pintle_core::manifest::ArtifactRef;
use pintle_registry::{Evidence, OciManifest, Registries, Repository};
use pintle_wasm::{MAX_COMPONENT_BYTES, Wasm};

use super::stdout::note;

pub struct Pulled {
    pub wasm: Wasm,
    pub manifest: OciManifest,
    pub repository: Repository,
}

impl Pulled {
    pub async fn from(registries: &Registries, artifact: &ArtifactRef) -> anyhow::Result<Self> {
        let pull = async {
            let repository = registries.open_for_user(artifact.reference.parse()?, None).await?;
            let manifest = repository.manifest().await?;
            let digest = manifest.component(artifact.component.as_deref())?.digest;
            let wasm = Wasm { digest, bytes: repository.blob(digest, MAX_COMPONENT_BYTES).await? };
            anyhow::Ok(Self { wasm, manifest, repository })
        };
        pull.await.with_context(|| artifact.reference.clone())
    }
}

/// None if it has no signature. Only a host with a trust policy needs one, so a failure is no more than a note.
pub async fn evidence_of(repository: &Repository, manifest: &OciManifest) -> Option<Evidence> {
    let gathered = Evidence::gather(repository, manifest, |_| false).await;
    gathered
        .inspect_err(|error| note(&format!("could not look for signatures: {error:#}")))
        .ok()
        .filter(|it| !it.is_empty())
}
