//! Reads a candidate on the user's machine, with the user's rights. The host is sent only bytes.

use std::path::Path;

use anyhow::{Context, bail};
use bytes::Bytes;
use pintle_core::manifest::{ArtifactRef, ComponentSource, Spec};
use pintle_manager::source;
use pintle_registry::{Evidence, Registries, reference_in};
use pintle_wasm::MAX_COMPONENT_BYTES;

use crate::cli::{
    pull::{Pulled, evidence_of},
    stdout::note,
};

#[derive(Default)]
pub struct LocalCandidate {
    pub spec: Option<Spec>,
    /// What a manifest would call a lone component, were it a predicate.
    pub file_name: String,
    /// None for one that the host follows already, as in a ConfigMap.
    pub components: Vec<Option<Bytes>>,
    pub evidence: Vec<Evidence>,
}

impl LocalCandidate {
    /// Tells whether the artifact is a package.
    pub async fn add_artifact(&mut self, registries: &Registries, artifact: &ArtifactRef) -> anyhow::Result<bool> {
        let Pulled { wasm, manifest, repository } = Pulled::from(registries, artifact).await?;
        self.components.push(Some(wasm.bytes));
        self.evidence.extend(evidence_of(&repository, &manifest).await);
        Ok(manifest.is_package())
    }

    fn add_file(&mut self, path: &Path) -> anyhow::Result<()> {
        let bytes = source::read_file(path, MAX_COMPONENT_BYTES).with_context(|| path.display().to_string())?;
        self.components.push(Some(bytes.into()));
        Ok(())
    }
}

pub(super) async fn read(given: &str, controller: &str, registries: &Registries) -> anyhow::Result<LocalCandidate> {
    let path = Path::new(given);
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    if path.is_dir() || ["yaml", "yml", "json"].contains(&extension.as_str()) {
        return read_manifest(path, controller, registries).await;
    }
    let mut candidate = LocalCandidate::default();
    if let Some(reference) = reference_in(given) {
        candidate.file_name = reference.repository().rsplit('/').next().unwrap_or_default().into();
        if candidate.add_artifact(registries, &ArtifactRef::new(given)).await? {
            note(
                "this tries the package's reconciler alone; `pintle install --diff` also tries its config and predicates",
            );
        }
    } else {
        candidate.file_name = path.file_name().unwrap_or_default().to_string_lossy().into();
        candidate.add_file(path)?;
    }
    Ok(candidate)
}

async fn read_manifest(path: &Path, controller: &str, registries: &Registries) -> anyhow::Result<LocalCandidate> {
    let manifests = source::read_manifests(path)?;
    let Some(manifest) = manifests.iter().find(|manifest| manifest.id.to_string() == controller) else {
        let names: Vec<_> = manifests.iter().map(|manifest| manifest.id.to_string()).collect();
        bail!("{} has no Controller named {controller}; it has [{}]", path.display(), names.join(", "));
    };
    let folder = if path.is_dir() { path.into() } else { path.with_file_name("") };
    let mut candidate = LocalCandidate { spec: Some(manifest.spec.clone()), ..LocalCandidate::default() };
    for source in manifest.spec.sources() {
        match source {
            ComponentSource::File(file) => candidate.add_file(&folder.join(file))?,
            ComponentSource::Oci(artifact) => drop(candidate.add_artifact(registries, artifact).await?),
            ComponentSource::ConfigMap(_) => candidate.components.push(None),
        }
    }
    Ok(candidate)
}
