//! Reads a candidate on the user's machine, with the user's rights. The host is sent only bytes.

use std::path::Path;

use anyhow::{Context, bail};
use bytes::Bytes;
use oci_client::Reference;
use pintle_core::manifest::{Source, Spec};
use pintle_manager::source::{self, Registries};
use pintle_wasm::MAX_COMPONENT_BYTES;

pub(super) struct Candidate {
    pub spec: Option<Spec>,
    /// What a manifest would call a lone component, were it a predicate.
    pub file_name: String,
    /// None for one in a ConfigMap, which the host follows already.
    pub components: Vec<Option<Bytes>>,
}

pub(super) async fn read(given: &str, controller: &str, registries: &Registries) -> anyhow::Result<Candidate> {
    let path = Path::new(given);
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    if path.is_dir() || ["yaml", "yml", "json"].contains(&extension.as_str()) {
        return read_manifest(path, controller, registries).await;
    }
    // Without a registry in front, a mistyped path would be looked up on Docker Hub.
    let names_a_registry = given
        .split_once('/')
        .is_some_and(|(first, _)| first == "localhost" || (first.contains(['.', ':']) && !first.starts_with('.')));
    let last = path.file_name().unwrap_or_default().to_string_lossy();
    let (bytes, file_name) = match names_a_registry && extension != "wasm" && !path.exists() {
        true => (pull(given, registries).await?, last.split([':', '@']).next().unwrap_or_default()),
        false => (read_file(path)?, &*last),
    };
    Ok(Candidate { spec: None, file_name: file_name.into(), components: vec![Some(bytes)] })
}

async fn read_manifest(path: &Path, controller: &str, registries: &Registries) -> anyhow::Result<Candidate> {
    let manifests = source::read_manifests(path)?;
    let Some(manifest) = manifests.iter().find(|manifest| manifest.id.to_string() == controller) else {
        let names: Vec<_> = manifests.iter().map(|manifest| manifest.id.to_string()).collect();
        bail!("{} has no Controller named {controller}; it has [{}]", path.display(), names.join(", "));
    };
    let folder = if path.is_dir() { path.into() } else { path.with_file_name("") };
    let mut components = Vec::new();
    for source in manifest.spec.sources() {
        components.push(match source {
            Source::File(file) => Some(read_file(&folder.join(file))?),
            Source::Oci(artifact) => Some(pull(&artifact.reference, registries).await?),
            Source::ConfigMap(_) => None,
        });
    }
    Ok(Candidate { spec: Some(manifest.spec.clone()), file_name: String::new(), components })
}

fn read_file(path: &Path) -> anyhow::Result<Bytes> {
    Ok(source::read_file(path, MAX_COMPONENT_BYTES).with_context(|| path.display().to_string())?.into())
}

async fn pull(reference: &str, registries: &Registries) -> anyhow::Result<Bytes> {
    let pulled = async {
        let reference: Reference = reference.parse()?;
        let login = source::docker_login(&reference)?;
        let repository = registries.open(reference, login).await?;
        repository.pull(repository.component_digest().await?).await
    };
    Ok(pulled.await.with_context(|| reference.to_owned())?.bytes)
}
