//! The `Controller` document, which is the same as a file and as an object.
//!
//! These types say what has the right shape. [`Spec::validate`] says what also makes sense.

mod validate;

use std::{collections::BTreeMap, fmt, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use smol_str::SmolStr;
pub use validate::{Flaw, validate_name};

use super::{AllowedHosts, Grants, KindPattern, units};

pub const GROUP: &str = "pintle.dev";
pub const VERSION: &str = "v1alpha1";
pub const KIND: &str = "Controller";

/// How deep a document's maps and lists may nest.
pub const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub spec: Spec,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map")]
pub struct Spec {
    pub reconciler: Source,
    /// Null when the manifest has none.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub config: Value,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub predicates: Vec<PredicateSpec>,
    #[serde(default)]
    pub grants: Grants,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub secrets: BTreeMap<SmolStr, KeyRef>,
    #[serde(default, rename = "allowedHosts", skip_serializing_if = "AllowedHosts::is_empty")]
    pub allowed_hosts: AllowedHosts,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub clusters: BTreeMap<SmolStr, ClusterSource>,
    #[serde(default = "default_workers")]
    pub workers: u32,
    #[serde(default)]
    pub limits: Limits,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub canary: Option<Canary>,
    #[serde(default)]
    pub suspend: bool,
}

fn default_workers() -> u32 {
    4
}

impl Spec {
    /// Where its components are: the reconciler, then each predicate that is not built in.
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        let predicates = self.predicates.iter().filter_map(|predicate| predicate.source.as_ref());
        std::iter::once(&self.reconciler).chain(predicates)
    }
}

/// Where a component is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "SourceFields", try_from = "SourceFields")]
pub enum Source {
    /// As written, so perhaps relative.
    File(PathBuf),
    Oci(Artifact),
    ConfigMap(KeyRef),
}

/// A component in a registry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Artifact {
    pub reference: String,
    pub pull_secret: Option<ObjectRef>,
}

impl Artifact {
    /// Whether the reference has a digest, and so means the same bytes for ever.
    pub fn is_pinned(&self) -> bool {
        self.reference.contains('@')
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Oci(artifact) => artifact.reference.fmt(f),
            Self::ConfigMap(KeyRef { namespace, name, key }) => write!(f, "key {key} of ConfigMap {namespace}/{name}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "PredicateFields", try_from = "PredicateFields")]
pub struct PredicateSpec {
    /// There is either this or a `source`.
    pub builtin: Option<SmolStr>,
    pub source: Option<Source>,
    pub kinds: Vec<KindPattern>,
    pub config: Value,
}

impl PredicateSpec {
    /// What logs and metrics call it: its file or built-in name. It stays the same from version to
    /// version, so an artifact goes by the last part of its repository.
    pub fn name(&self) -> SmolStr {
        match &self.source {
            None => self.builtin.clone().unwrap_or_default(),
            Some(Source::File(path)) => path.file_name().unwrap_or_default().to_string_lossy().into(),
            Some(Source::ConfigMap(entry)) => entry.key.as_str().into(),
            Some(Source::Oci(artifact)) => {
                let last = artifact.reference.rsplit('/').next().unwrap_or_default();
                last.split([':', '@']).next().unwrap_or_default().into()
            }
        }
    }
}

/// Where another cluster's kubeconfig is.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "ClusterFields", try_from = "ClusterFields")]
pub enum ClusterSource {
    Kubeconfig(PathBuf),
    Secret(KeyRef),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map with a namespace and a name")]
pub struct ObjectRef {
    pub namespace: String,
    pub name: String,
}

/// One entry of a Secret or a ConfigMap.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map with a namespace, a name and a key")]
pub struct KeyRef {
    pub namespace: String,
    pub name: String,
    pub key: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "a map")]
pub struct Limits {
    #[serde(with = "units::quantity")]
    pub memory: u64,
    #[serde(with = "units::duration")]
    pub timeout: Duration,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writes_per_minute: Option<u32>,
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory: 64 << 20, timeout: Duration::from_secs(30), writes_per_minute: None }
    }
}

impl Limits {
    pub fn memory_bytes(&self) -> u64 {
        self.memory
    }

    pub fn call_timeout(&self) -> Duration {
        self.timeout
    }
}

/// How a new version is tried on some of the keys before it gets them all.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "a map")]
pub struct Canary {
    pub percent: u8,
    #[serde(with = "units::duration")]
    pub duration: Duration,
    /// With fewer keys passed than this, the share is widened rather than the version promoted.
    pub min_keys: u32,
    /// One more rolls it back.
    pub max_failed_keys: u32,
}

impl Default for Canary {
    fn default() -> Self {
        Self { percent: 10, duration: Duration::from_secs(300), min_keys: 3, max_failed_keys: 0 }
    }
}

// Kubernetes spells a choice as optional fields side by side. Serde's `flatten` could read that,
// but would let unknown fields pass.

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a map with file, oci or configMap")]
struct SourceFields {
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    oci: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pull_secret: Option<ObjectRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    config_map: Option<KeyRef>,
}

impl TryFrom<SourceFields> for Source {
    type Error = &'static str;

    fn try_from(SourceFields { file, oci, pull_secret, config_map }: SourceFields) -> Result<Self, Self::Error> {
        match (file, oci, config_map) {
            (None, Some(reference), None) => Ok(Self::Oci(Artifact { reference, pull_secret })),
            (_, None, _) if pull_secret.is_some() => Err("pullSecret goes only with oci"),
            (Some(path), None, None) => Ok(Self::File(path)),
            (None, None, Some(entry)) => Ok(Self::ConfigMap(entry)),
            _ => Err("give exactly one of file, oci and configMap"),
        }
    }
}

impl From<Source> for SourceFields {
    fn from(source: Source) -> Self {
        let none = Self::default();
        match source {
            Source::File(path) => Self { file: Some(path), ..none },
            Source::Oci(Artifact { reference, pull_secret }) => Self { oci: Some(reference), pull_secret, ..none },
            Source::ConfigMap(entry) => Self { config_map: Some(entry), ..none },
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a map")]
struct PredicateFields {
    #[serde(skip_serializing_if = "Option::is_none")]
    builtin: Option<SmolStr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    oci: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pull_secret: Option<ObjectRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    config_map: Option<KeyRef>,
    kinds: Vec<KindPattern>,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    config: Value,
}

impl TryFrom<PredicateFields> for PredicateSpec {
    type Error = &'static str;

    fn try_from(fields: PredicateFields) -> Result<Self, Self::Error> {
        let PredicateFields { builtin, file, oci, pull_secret, config_map, kinds, config } = fields;
        let source = SourceFields { file, oci, pull_secret, config_map };
        let source = match (builtin.is_some(), source != SourceFields::default()) {
            (true, false) => None,
            (false, true) => Some(source.try_into()?),
            _ => return Err("give exactly one of builtin, file, oci and configMap"),
        };
        Ok(Self { builtin, source, kinds, config })
    }
}

impl From<PredicateSpec> for PredicateFields {
    fn from(PredicateSpec { builtin, source, kinds, config }: PredicateSpec) -> Self {
        let SourceFields { file, oci, pull_secret, config_map } = source.map(Into::into).unwrap_or_default();
        Self { builtin, file, oci, pull_secret, config_map, kinds, config }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map with kubeconfig or secret")]
struct ClusterFields {
    #[serde(skip_serializing_if = "Option::is_none")]
    kubeconfig: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    secret: Option<KeyRef>,
}

impl TryFrom<ClusterFields> for ClusterSource {
    type Error = &'static str;

    fn try_from(fields: ClusterFields) -> Result<Self, Self::Error> {
        match (fields.kubeconfig, fields.secret) {
            (Some(path), None) => Ok(Self::Kubeconfig(path)),
            (None, Some(entry)) => Ok(Self::Secret(entry)),
            _ => Err("give exactly one of kubeconfig and secret"),
        }
    }
}

impl From<ClusterSource> for ClusterFields {
    fn from(source: ClusterSource) -> Self {
        match source {
            ClusterSource::Kubeconfig(path) => Self { kubeconfig: Some(path), secret: None },
            ClusterSource::Secret(entry) => Self { kubeconfig: None, secret: Some(entry) },
        }
    }
}
