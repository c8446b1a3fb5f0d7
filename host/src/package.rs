//! A package: a plugin's manifest, components, CRDs and README, as one OCI artifact.

use std::{
    collections::HashMap,
    fs::File,
    io::BufReader,
    path::{Component, Path},
};

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use pintle_core::{
    manifest::{ClusterSource, ComponentSource, GROUP, Manifest},
    units::TooLarge,
};
use pintle_manager::source::{self, MAX_FILE_BYTES};
use pintle_registry::{Artifact, COMPONENT_TYPE, Descriptor, Repository};
use pintle_wasm::{MAX_COMPONENT_BYTES, Wasm};
use serde_json::Value;

use crate::workbench::crds::{self, CrdFile};

const MANIFEST: &str = "controller.yaml";
const README: &str = "README.md";
const YAML_TYPE: &str = "application/yaml";
const MAX_BYTES: usize = 256 << 20;
const MAX_FILES: usize = 256;
/// An archive may also be the host's image.
const MAX_ARCHIVE_BYTES: usize = 1 << 30;

pub struct Package {
    pub manifest: Manifest,
    /// As it is written, but with each `file` spelt as the package names it.
    pub spec: Value,
    pub crds: Vec<CrdFile>,
    pub artifact: Artifact,
}

impl Package {
    /// From a folder, or from the archive that `pintle pack` has made of one.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        Self::open(if is_archive(path) { read_archive(path)? } else { pack(path)? })
    }

    /// Refuses a package by its OCI manifest, before any of its files is pulled.
    pub async fn pull(repository: &Repository) -> anyhow::Result<Self> {
        let (manifest, mut blobs) = (repository.manifest().await?, HashMap::new());
        check_layout(&manifest)?;
        for layer in manifest.layers() {
            blobs.insert(layer.digest, repository.blob(layer.digest, layer.size as usize).await?);
        }
        Self::open(Artifact { manifest, blobs })
    }

    pub fn open(artifact: Artifact) -> anyhow::Result<Self> {
        check_layout(&artifact.manifest)?;
        let files = || artifact.manifest.layers().iter().map(|layer| (layer.title(), &artifact.blobs[&layer.digest]));
        let (_, text) = files().find(|(name, _)| *name == MANIFEST).with_context(|| format!("it has no {MANIFEST}"))?;
        let (manifest, mut spec) = controller_in(Path::new(MANIFEST), text)?;
        for source in sources_in(&mut spec) {
            if let Some(file) = source["file"].as_str() {
                let name = name_within(Path::new(file))?;
                artifact.manifest.component(Some(&name))?;
                source["file"] = name.into();
            }
        }
        let mut all_crds = Vec::new();
        for (name, text) in files().filter(|(name, _)| Path::new(name).parent() == Some(Path::new(crds::FOLDER))) {
            for document in source::parse_file(Path::new(name), text)? {
                let crd = plain_crd(name, document)?;
                ensure!(
                    all_crds.iter().all(|it: &CrdFile| it.name() != crd.name()),
                    "it has the CRD {} twice",
                    crd.name()
                );
                all_crds.push(crd);
            }
        }
        Ok(Self { manifest, spec, crds: all_crds, artifact })
    }

    pub fn component(&self, name: Option<&str>) -> anyhow::Result<Wasm> {
        let digest = self.artifact.manifest.component(name)?.digest;
        Ok(Wasm { digest, bytes: self.artifact.blobs[&digest].clone() })
    }
}

pub fn is_archive(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "tar") && !path.is_dir()
}

pub fn read_archive(path: &Path) -> anyhow::Result<Artifact> {
    Artifact::from_archive(BufReader::new(File::open(path)?), MAX_ARCHIVE_BYTES)
}

/// The reconciler and each predicate of a spec.
pub fn sources_in(spec: &mut Value) -> impl Iterator<Item = &mut Value> {
    spec.as_object_mut().into_iter().flatten().flat_map(|(field, value)| match (field.as_str(), value) {
        ("reconciler", source) => std::slice::from_mut(source),
        ("predicates", Value::Array(sources)) => &mut sources[..],
        _ => &mut [],
    })
}

/// Takes only the files that a package is made of, so that nothing else in a project is published.
fn pack(dir: &Path) -> anyhow::Result<Artifact> {
    let root = dir.canonicalize()?;
    ensure!(root.join(MANIFEST).exists(), "it is not a plugin's folder: it has no {MANIFEST}");
    let read = |name: &str, limit| {
        let real = root.join(name).canonicalize()?;
        ensure!(real.starts_with(&root), "it is a link that leads outside the folder");
        ensure!(real.is_file(), "it is not a regular file");
        anyhow::Ok(Bytes::from(source::read_file(&real, limit)?))
    };
    let text = read(MANIFEST, MAX_FILE_BYTES).context(MANIFEST)?;
    let (manifest, _) = controller_in(&dir.join(MANIFEST), &text)?;

    let mut wanted = Vec::new();
    for source in manifest.spec.sources() {
        if let ComponentSource::File(path) = source {
            let name = name_within(path)?;
            ensure!(root.join(&name).exists(), "there is no {name}; `pintle build` makes a project's component");
            wanted.extend(Some((name, COMPONENT_TYPE)).filter(|it| !wanted.contains(it)));
        }
    }
    if root.join(crds::FOLDER).exists() {
        for file in source::manifest_files(&root.join(crds::FOLDER))? {
            wanted.push((name_within(file.strip_prefix(&root)?)?, YAML_TYPE));
        }
    }
    wanted.extend(root.join(README).exists().then(|| (README.into(), "text/markdown")));

    let (mut files, mut total) = (vec![(MANIFEST, YAML_TYPE, text)], 0);
    for (name, media_type) in &wanted {
        let content = match *media_type {
            COMPONENT_TYPE => {
                read(name, MAX_COMPONENT_BYTES).and_then(|it| Ok(pintle_wasm::componentize(&it)?.into_owned().into()))
            }
            _ => read(name, MAX_FILE_BYTES),
        };
        let content = content.with_context(|| name.clone())?;
        total += content.len();
        ensure!(total <= MAX_BYTES, "the package is {}", TooLarge(MAX_BYTES));
        files.push((name, media_type, content));
    }
    Ok(Artifact::of_package(files))
}

fn controller_in(file: &Path, text: &[u8]) -> anyhow::Result<(Manifest, Value)> {
    // Any other document would be published, and never installed.
    let is_alone = source::parse_file(file, text)?.len() == 1;
    let (manifest, mut spec) = match <[_; 1]>::try_from(source::parse_manifests(file, text)?) {
        Ok([only]) if is_alone && !only.0.id.is_tenant() => only,
        _ => bail!("{} must hold one Controller, and nothing else", file.display()),
    };
    ensure!(
        spec.is_object() && sources_in(&mut spec).all(|it| it.is_object()),
        "the spec and its sources must be maps"
    );
    if let Some((name, _)) = manifest.spec.clusters.iter().find(|(_, it)| matches!(it, ClusterSource::Kubeconfig(_))) {
        bail!("spec.clusters.{name} names a path outside the package; use a secret");
    }
    Ok((manifest, spec))
}

/// A CRD is applied with the user's rights, so it may do nothing but define a kind.
fn plain_crd(file: &str, mut document: Value) -> anyhow::Result<CrdFile> {
    let name = CrdFile::new(Path::new(file), document.clone())?.name().to_owned();
    let refusal = |cause: &str| format!("{file}: the CRD {name} {cause}");
    let of_server = ["status", "creationTimestamp", "generation", "resourceVersion", "uid", "managedFields"];
    for (pointer, allowed) in
        [("", &["apiVersion", "kind", "metadata", "spec"][..]), ("/metadata", &["name", "labels", "annotations"])]
    {
        let fields = document.pointer_mut(pointer).and_then(Value::as_object_mut).expect("it has a name");
        fields.retain(|field, _| !of_server.contains(&field.as_str()));
        if let Some(other) = fields.keys().find(|field| !allowed.contains(&field.as_str())) {
            bail!(refusal(&format!("may not have the field {other}")));
        }
    }
    let marks = ["labels", "annotations"].into_iter().filter_map(|it| document["metadata"][it].as_object()).flatten();
    let is_ours = name.ends_with(&format!(".{GROUP}"))
        || marks.into_iter().any(|(key, _)| key.starts_with("pintle.dev/converter"));
    ensure!(!is_ours, refusal("is Pintle's own, or has the host's marks"));
    ensure!(document["apiVersion"] == "apiextensions.k8s.io/v1", refusal("must be of apiextensions.k8s.io/v1"));
    // The host sets this, for the CRDs in the manifest's spec.conversion.
    let conversion = document["spec"].as_object_mut().and_then(|spec| spec.remove("conversion")).unwrap_or_default();
    ensure!(
        conversion["strategy"] != "Webhook",
        refusal("names a conversion webhook; list it in the manifest's spec.conversion instead")
    );
    CrdFile::new(Path::new(file), document)
}

fn check_layout(manifest: &pintle_registry::OciManifest) -> anyhow::Result<()> {
    ensure!(
        manifest.is_package(),
        "it is not a package; `pintle push DIR` makes one of a plugin's folder. A lone predicate goes into a Controller's spec.predicates"
    );
    let layers = manifest.layers();
    ensure!(layers.len() <= MAX_FILES, "it has more than {MAX_FILES} files");
    let total = layers.iter().map(|layer| layer.size).fold(0, u64::saturating_add);
    ensure!(total <= MAX_BYTES as u64, "the package is {}", TooLarge(MAX_BYTES));
    for (index, layer @ Descriptor { size, .. }) in layers.iter().enumerate() {
        let (name, limit) = (layer.title(), if layer.is_component() { MAX_COMPONENT_BYTES } else { MAX_FILE_BYTES });
        ensure!(name_within(Path::new(name))? == name, "{name:?} is not a plain path");
        ensure!(layers[..index].iter().all(|earlier| earlier.title() != name), "it has {name} twice");
        ensure!(*size <= limit as u64, "{name} is {}", TooLarge(limit));
    }
    Ok(())
}

fn name_within(path: &Path) -> anyhow::Result<String> {
    let parts = path.components().filter(|part| *part != Component::CurDir).map(|part| match part {
        Component::Normal(name) => name.to_str().filter(|name| !name.contains('\\')),
        _ => None,
    });
    let parts = parts.collect::<Option<Vec<_>>>().filter(|parts| !parts.is_empty());
    Ok(parts.with_context(|| format!("{path:?} is a path outside the package"))?.join("/"))
}
