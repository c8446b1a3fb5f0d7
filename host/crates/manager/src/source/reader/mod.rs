//! Reads manifests from files, as people and tools really save them.

mod error;
mod lines;
#[cfg(test)]
mod tests;
mod text;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use pintle_core::{
    ControllerId,
    manifest::{ClusterSource, Flaw, GROUP, KIND, Manifest, NAMESPACED_KIND, Spec, VERSION, validate_name},
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use self::{error::Location, lines::FieldLines};
pub use self::{error::ReadError, text::documents as parse_documents};
use super::files;

/// As much as the API server takes in one request.
pub const MAX_FILE_BYTES: usize = 3 << 20;

/// A document that is meant to be a Controller.
pub(super) struct Document {
    /// Even a broken one may have a name, and labels.
    pub name: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub place: Location,
    pub manifest: Result<Manifest, ReadError>,
    /// With no defaults filled in.
    written_spec: Value,
}

impl Document {
    /// For a host, which takes a NamespacedController only from the cluster.
    pub fn unless_a_tenants(self) -> Self {
        let cause = "a NamespacedController cannot be a file; apply it to the cluster";
        match &self.manifest {
            Ok(manifest) if manifest.id.is_tenant() => {
                Self { name: None, manifest: Err(ReadError::new(&self.place.file, self.place.line, cause)), ..self }
            }
            _ => self,
        }
    }
}

/// The manifests in a file, or in all the manifest files of a directory.
pub fn read_manifests(path: &Path) -> Result<Vec<Manifest>, ReadError> {
    let files = match path.is_dir() {
        true => manifest_files(path)?,
        false => vec![path.into()],
    };
    let mut manifests = Vec::new();
    for file in files {
        for document in read(&file)? {
            manifests.push(document.manifest?);
        }
    }
    Ok(manifests)
}

/// The files directly in `dir` that may hold manifests, sorted.
pub fn manifest_files(dir: &Path) -> Result<Vec<PathBuf>, ReadError> {
    let entries = dir.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.map_err(|error| ReadError::new(dir, None, error))?;
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        // Editors mark their locks and backups at one end of the name or the other.
        !name.starts_with(['.', '#', '~'])
            && [".yaml", ".yml", ".json"].iter().any(|end| name.ends_with(end))
            && file.metadata().map_or_else(|error| error.kind() != std::io::ErrorKind::NotFound, |it| it.is_file())
    });
    files.sort();
    Ok(files)
}

pub(super) fn read(file: &Path) -> Result<Vec<Document>, ReadError> {
    parse(file, &bytes_of(file)?)
}

/// The documents in a file, of whatever kinds.
pub fn read_documents(file: &Path) -> Result<Vec<Value>, ReadError> {
    parse_file(file, &bytes_of(file)?)
}

/// The same for a file's content. `file` is for errors.
pub fn parse_file(file: &Path, bytes: &[u8]) -> Result<Vec<Value>, ReadError> {
    text::documents(file, &text::decode(file, bytes)?)
}

/// The Controllers in a file's content, each with its spec as it is written.
pub fn parse_manifests(file: &Path, bytes: &[u8]) -> Result<Vec<(Manifest, Value)>, ReadError> {
    parse(file, bytes)?.into_iter().map(|document| Ok((document.manifest?, document.written_spec))).collect()
}

fn bytes_of(file: &Path) -> Result<Vec<u8>, ReadError> {
    files::read(file, MAX_FILE_BYTES).map_err(|error| ReadError::new(file, None, error))
}

fn parse(file: &Path, bytes: &[u8]) -> Result<Vec<Document>, ReadError> {
    let text = text::decode(file, bytes)?;
    let values: Vec<Value> = text::documents(file, &text)?;
    // Lines are a courtesy: errors are still worth reading without.
    let outlines: Vec<FieldLines> = text::documents(file, &text).unwrap_or_default();
    let mut documents = Vec::new();
    for (index, value) in values.into_iter().enumerate() {
        collect(file, value, outlines.get(index).unwrap_or(&FieldLines::default()), &mut documents);
    }
    Ok(documents)
}

fn collect(file: &Path, mut value: Value, outline: &FieldLines, documents: &mut Vec<Document>) {
    if matches!(value["kind"].as_str(), Some("List" | "ControllerList")) {
        let Value::Array(items) = value["items"].take() else { return };
        for (index, item) in items.into_iter().enumerate() {
            collect(file, item, outline.nearest(&format!("items[{index}]")), documents);
        }
    } else if is_meant_for_us(&value) {
        drop_nulls(&mut value);
        let name = value["metadata"]["name"].as_str().filter(|name| validate_name(name).is_ok());
        let located = |flaw: Flaw| ReadError::new(file, outline.nearest(&flaw.field).line, flaw);
        documents.push(Document {
            name: name.map(Into::into),
            labels: Deserialize::deserialize(&value["metadata"]["labels"]).unwrap_or_default(),
            place: Location { file: file.into(), line: outline.nearest("metadata.name").line },
            manifest: manifest(file, &value).map_err(located),
            written_spec: value["spec"].take(),
        });
    }
}

/// Other kinds are passed over, but a slip in a Controller's header must not make it vanish.
fn is_meant_for_us(document: &Value) -> bool {
    let has_reconciler = !document["spec"]["reconciler"].is_null();
    match document["apiVersion"].as_str().and_then(|version| version.split('/').next()) {
        Some(group) if strsim::damerau_levenshtein(group, GROUP) <= 2 => true,
        Some(_) => document["kind"] == KIND && has_reconciler,
        None => document["kind"] == KIND || has_reconciler,
    }
}

/// To Kubernetes a field without a value is absent. A `config` is the plugin's, and stays as it is.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.iter_mut().filter(|(name, _)| *name != "config").for_each(|(_, value)| drop_nulls(value));
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[expect(dead_code, reason = "a field must be named to be allowed")]
struct Fields<S> {
    api_version: IgnoredAny,
    kind: IgnoredAny,
    metadata: Metadata,
    spec: S,
    status: Option<IgnoredAny>,
}

/// With all that `kubectl get -o yaml` or kustomize may add.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "a map")]
struct Metadata {
    name: String,
    labels: BTreeMap<String, String>,
    annotations: IgnoredAny,
    creation_timestamp: IgnoredAny,
    deletion_grace_period_seconds: IgnoredAny,
    deletion_timestamp: IgnoredAny,
    finalizers: IgnoredAny,
    generate_name: IgnoredAny,
    generation: IgnoredAny,
    managed_fields: IgnoredAny,
    namespace: IgnoredAny,
    owner_references: IgnoredAny,
    resource_version: IgnoredAny,
    self_link: IgnoredAny,
    uid: IgnoredAny,
}

fn manifest(file: &Path, document: &Value) -> Result<Manifest, Flaw> {
    let kind = if document["kind"] == NAMESPACED_KIND { NAMESPACED_KIND } else { KIND };
    for (field, expected) in [("apiVersion", format!("{GROUP}/{VERSION}").as_str()), ("kind", kind)] {
        if document[field] != expected {
            let found = document.get(field).map_or("nothing".into(), Value::to_string);
            return Err(Flaw::new(field, format_args!("expected {expected}, found {found}")));
        }
    }
    if kind == NAMESPACED_KIND {
        return tenants_manifest(document);
    }
    let Fields::<Spec> { metadata: Metadata { name, labels, .. }, mut spec, .. } = Flaw::unless_shaped(document)?;
    validate_name(&name)?;
    spec.validate()?;
    for cluster in spec.clusters.values_mut() {
        if let ClusterSource::Kubeconfig(path) = cluster {
            *path = files::beside(file, path);
        }
    }
    Ok(Manifest { id: ControllerId::new("", &name), labels, spec })
}

fn tenants_manifest(document: &Value) -> Result<Manifest, Flaw> {
    let Fields { metadata: Metadata { name, labels, .. }, spec, .. } = Flaw::unless_shaped(document)?;
    let namespace = document["metadata"]["namespace"].as_str().unwrap_or_default();
    let spec = Spec::of_tenant(namespace, spec)?;
    validate_name(&name).and(spec.validate()).and(spec.check_confined_to(namespace))?;
    Ok(Manifest { id: ControllerId::new(namespace, &name), labels, spec })
}
