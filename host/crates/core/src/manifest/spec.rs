//! The types of a manifest. The doc comments of their fields are the descriptions in the CRD, so users read them.

use std::{collections::BTreeMap, fmt, path::PathBuf, time::Duration};

use oci_spec::distribution::Reference;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smol_str::SmolStr;

use super::{
    AdmissionRule,
    limits::{
        CANARY_PERCENT, MAX_ALLOWED_HOSTS, MAX_CANARY_KEYS, MAX_HOOK_ENTRIES, MAX_PREDICATES, MAX_SECRETS, MAX_SHARDS,
        WORKERS, WRITES_PER_MINUTE,
    },
};
use crate::{Access, AllowedHosts, ControllerId, Grants, KindPattern, builtin, units};

pub const GROUP: &str = "pintle.dev";
pub const VERSION: &str = "v1alpha1";
pub const KIND: &str = "Controller";
pub const NAMESPACED_KIND: &str = "NamespacedController";

/// How deep a document's maps and lists may nest.
pub const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    pub id: ControllerId,
    pub labels: BTreeMap<String, String>,
    pub spec: Spec,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map")]
pub struct Spec {
    /// Where the reconciler's component is.
    pub reconciler: ComponentSource,
    /// The reconciler's own settings, which it checks itself.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub config: Value,
    /// Filters on the events that wake the reconciler, beside its own. The first "no" ends an event.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_PREDICATES))]
    pub predicates: Vec<PredicateSpec>,
    /// All that the components may read and write, as RBAC rules. Narrowing takes effect at once.
    #[serde(default)]
    pub grants: Grants,
    /// The requests to the API server that the plugin's hooks judge. Narrowing takes effect at once.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_HOOK_ENTRIES))]
    pub admission: Vec<AdmissionRule>,
    /// The CustomResourceDefinitions whose versions the plugin converts, by name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_HOOK_ENTRIES), inner(length(min = 1)))]
    pub conversion: Vec<SmolStr>,
    /// The account that its requests go out as, in the host's own cluster. The host's own if left out.
    #[serde(default, rename = "serviceAccount", skip_serializing_if = "Option::is_none")]
    pub service_account: Option<ServiceAccount>,
    /// Entries of Secrets that the components may read with no grant, by the names that they use.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = MAX_SECRETS))]
    pub secrets: BTreeMap<SmolStr, KeyRef>,
    /// Where the reconciler may send HTTP, each as [SCHEME://][*.]HOST[:PORT]. Narrowing takes effect at once.
    #[serde(default, rename = "allowedHosts", skip_serializing_if = "AllowedHosts::is_empty")]
    #[schemars(with = "Vec<String>", length(max = MAX_ALLOWED_HOSTS), inner(length(min = 1)))]
    pub allowed_hosts: AllowedHosts,
    /// Other clusters, by the names that the reconciler and the grants use.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub clusters: BTreeMap<SmolStr, ClusterSource>,
    /// How many keys each replica may reconcile at once. 4 if left out.
    #[serde(default = "default_workers")]
    #[schemars(range(min = *WORKERS.start(), max = *WORKERS.end()))]
    pub workers: u32,
    /// How many shards the keys are hashed into. The replicas share the shards. With 1, the default, the leader runs all keys.
    #[serde(default = "default_shards", skip_serializing_if = "is_unsharded")]
    #[schemars(range(min = 1, max = MAX_SHARDS))]
    pub shards: u32,
    /// What the components may use.
    #[serde(default)]
    pub limits: Limits,
    /// Tries each new version on a share of the keys, and then promotes it or rolls it back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub canary: Option<CanarySpec>,
    /// A Lease that it must hold to reconcile, such as that of an operator that it replaces. It takes effect at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lease: Option<LeaseRef>,
    /// Stops reconciles at once. Events are still queued, and are dealt with on resuming.
    #[serde(default)]
    pub suspend: bool,
}

fn default_workers() -> u32 {
    4
}

fn default_shards() -> u32 {
    1
}

fn is_unsharded(shards: &u32) -> bool {
    *shards == 1
}

impl Spec {
    /// Where its components are: the reconciler, then each predicate that is not built in.
    pub fn sources(&self) -> impl Iterator<Item = &ComponentSource> {
        let predicates = self.predicates.iter().filter_map(|predicate| predicate.source.as_ref());
        std::iter::once(&self.reconciler).chain(predicates)
    }
}

/// The texts in the map `env` of a config in JSON. It is for the component to refuse anything else there.
pub fn environment_in(config: &str) -> Vec<(String, String)> {
    let config: Value = serde_json::from_str(config).unwrap_or_default();
    let variables = config["env"].as_object().into_iter().flatten();
    variables.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.into()))).collect()
}

/// Where a component is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(into = "SourceFields", try_from = "SourceFields")]
pub enum ComponentSource {
    /// As written, so perhaps relative.
    File(PathBuf),
    Oci(ArtifactRef),
    ConfigMap(KeyRef),
}

/// A component in a registry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArtifactRef {
    pub reference: String,
    /// Which one, if the artifact has several.
    pub component: Option<String>,
    pub pull_secret: Option<ObjectRef>,
}

impl ArtifactRef {
    pub fn new(reference: impl Into<String>) -> Self {
        Self { reference: reference.into(), component: None, pull_secret: None }
    }

    /// Whether the reference has a digest, and so means the same bytes for ever.
    pub fn is_pinned(&self) -> bool {
        self.reference.contains('@')
    }
}

impl ComponentSource {
    /// Whether the same people decide what both hold: they are one file or entry, or in one repository.
    pub fn is_same_place(&self, other: &Self) -> bool {
        let (Self::Oci(a), Self::Oci(b)) = (self, other) else { return self == other };
        let [Ok(a), Ok(b)] = [a, b].map(|artifact| artifact.reference.parse::<Reference>()) else { return false };
        (a.registry(), a.repository()) == (b.registry(), b.repository())
    }
}

impl fmt::Display for ComponentSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Oci(ArtifactRef { reference, component: Some(component), .. }) => {
                write!(f, "{component} of {reference}")
            }
            Self::Oci(artifact) => artifact.reference.fmt(f),
            Self::ConfigMap(KeyRef { namespace, name, key }) => write!(f, "key {key} of ConfigMap {namespace}/{name}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(into = "PredicateFields", try_from = "PredicateFields")]
pub struct PredicateSpec {
    /// There is either this or a `source`.
    pub builtin: Option<SmolStr>,
    pub source: Option<ComponentSource>,
    pub kinds: Vec<KindPattern>,
    pub config: Value,
}

impl PredicateSpec {
    /// What logs and metrics call it: its file or built-in name. It stays the same from version to
    /// version, so an artifact goes by the component's name, or else by the last part of its repository.
    pub fn name(&self) -> SmolStr {
        match &self.source {
            None => self.builtin.clone().unwrap_or_default(),
            Some(ComponentSource::File(path)) => path.file_name().unwrap_or_default().to_string_lossy().into(),
            Some(ComponentSource::ConfigMap(entry)) => entry.key.as_str().into(),
            Some(ComponentSource::Oci(ArtifactRef { component: Some(component), .. })) => component.into(),
            Some(ComponentSource::Oci(artifact)) => {
                let last = artifact.reference.rsplit('/').next().unwrap_or_default();
                last.split([':', '@']).next().unwrap_or_default().into()
            }
        }
    }
}

/// Where another cluster's kubeconfig is.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(into = "ClusterFields", try_from = "ClusterFields")]
pub enum ClusterSource {
    Kubeconfig(PathBuf),
    Secret(KeyRef),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map with a namespace and a name")]
pub struct ObjectRef {
    /// The Secret's namespace.
    #[schemars(length(min = 1))]
    pub namespace: String,
    /// The Secret's name.
    #[schemars(length(min = 1))]
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map with a namespace and a name")]
pub struct ServiceAccount {
    /// The ServiceAccount's namespace.
    #[schemars(length(min = 1))]
    pub namespace: String,
    /// The ServiceAccount's name.
    #[schemars(length(min = 1))]
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map with a namespace and a name")]
pub struct LeaseRef {
    /// The Lease's namespace.
    #[schemars(length(min = 1))]
    pub namespace: String,
    /// The Lease's name.
    #[schemars(length(min = 1))]
    pub name: String,
}

impl LeaseRef {
    /// What it takes to hold it. RBAC cannot narrow a create to a name.
    pub fn accesses(&self) -> [Access<'_>; 3] {
        let (group, resource, namespace) = ("coordination.k8s.io", "leases", self.namespace.as_str());
        let access = |(verb, name)| Access { cluster: "", verb, group, resource, subresource: "", namespace, name };
        [("get", self.name.as_str()), ("update", &self.name), ("create", "")].map(access)
    }
}

impl fmt::Display for LeaseRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl ServiceAccount {
    /// What RBAC and the audit log call it.
    pub fn user_name(&self) -> String {
        format!("system:serviceaccount:{}:{}", self.namespace, self.name)
    }
}

impl fmt::Display for ServiceAccount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// One entry of a Secret or a ConfigMap. The CRD describes its fields with the right one of those words.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map with a namespace, a name and a key")]
pub struct KeyRef {
    /// The Secret's namespace.
    #[schemars(length(min = 1))]
    pub namespace: String,
    /// The Secret's name.
    #[schemars(length(min = 1))]
    pub name: String,
    /// The entry's key.
    #[schemars(length(min = 1))]
    pub key: String,
}

fn describe_as_config_map(key_ref: &mut Schema) {
    for field in ["namespace", "name"] {
        key_ref.ensure_object()["properties"][field]["description"] = format!("The ConfigMap's {field}.").into();
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "a map")]
pub struct Limits {
    /// The memory of one instance, from 1Mi to 4Gi. 64Mi if left out.
    #[serde(with = "units::quantity")]
    #[schemars(schema_with = "units::quantity::schema")]
    pub memory: u64,
    /// The time of one call, from 1ms to 1h. 30s if left out.
    #[serde(with = "units::duration")]
    #[schemars(schema_with = "units::duration::schema")]
    pub timeout: Duration,
    /// How many writes the controller may send. More wait their turn. No limit if left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = *WRITES_PER_MINUTE.start(), max = *WRITES_PER_MINUTE.end()))]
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
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "a map")]
pub struct CanarySpec {
    /// The share of the keys. 10 if left out.
    #[schemars(range(min = *CANARY_PERCENT.start(), max = *CANARY_PERCENT.end()))]
    pub percent: u8,
    /// How long it has them before it is promoted, from 1s to 168h. 5m if left out.
    #[serde(with = "units::duration")]
    #[schemars(schema_with = "units::duration::schema")]
    pub duration: Duration,
    /// How many keys must have passed by then, or the share is widened. 3 if left out.
    #[schemars(range(min = 1, max = MAX_CANARY_KEYS))]
    pub min_keys: u32,
    /// On how many keys it may fail where the old version does not. 0 if left out.
    #[schemars(range(max = MAX_CANARY_KEYS))]
    pub max_failed_keys: u32,
}

impl Default for CanarySpec {
    fn default() -> Self {
        Self { percent: 10, duration: Duration::from_secs(300), min_keys: 3, max_failed_keys: 0 }
    }
}

// Kubernetes spells a choice as optional fields side by side. Serde's `flatten` could read that,
// but would let unknown fields pass.

const ONE_SOURCE: &str = "give exactly one of file, oci and configMap";
const ONE_PREDICATE_SOURCE: &str = "give exactly one of builtin, file, oci and configMap";
const PULL_SECRET_NEEDS_OCI: &str = "pullSecret goes only with oci";
const COMPONENT_NEEDS_OCI: &str = "component goes only with oci";

#[derive(Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a map with file, oci or configMap")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "[has(self.file), has(self.oci), has(self.configMap)].exists_one(given, given)", "message": ONE_SOURCE},
    {"rule": "has(self.oci) || !has(self.pullSecret)", "message": PULL_SECRET_NEEDS_OCI},
    {"rule": "has(self.oci) || !has(self.component)", "message": COMPONENT_NEEDS_OCI},
]))]
struct SourceFields {
    /// A file within the host's plugin directories. A change to it swaps the component.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    file: Option<PathBuf>,
    /// An OCI reference. A tag is resolved once for each generation.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    oci: Option<String>,
    /// For oci: the file name of one of its components. A package's reconciler if left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    component: Option<String>,
    /// A Secret of type kubernetes.io/dockerconfigjson, for oci.
    #[serde(skip_serializing_if = "Option::is_none")]
    pull_secret: Option<ObjectRef>,
    /// An entry of a ConfigMap's binaryData. A change to it swaps the component.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = describe_as_config_map)]
    config_map: Option<KeyRef>,
}

impl TryFrom<SourceFields> for ComponentSource {
    type Error = &'static str;

    fn try_from(
        SourceFields { file, oci, component, pull_secret, config_map }: SourceFields,
    ) -> Result<Self, Self::Error> {
        match (file, oci, config_map) {
            (None, Some(reference), None) => Ok(Self::Oci(ArtifactRef { reference, component, pull_secret })),
            (_, None, _) if pull_secret.is_some() => Err(PULL_SECRET_NEEDS_OCI),
            (_, None, _) if component.is_some() => Err(COMPONENT_NEEDS_OCI),
            (Some(path), None, None) => Ok(Self::File(path)),
            (None, None, Some(entry)) => Ok(Self::ConfigMap(entry)),
            _ => Err(ONE_SOURCE),
        }
    }
}

impl From<ComponentSource> for SourceFields {
    fn from(source: ComponentSource) -> Self {
        let none = Self::default();
        match source {
            ComponentSource::File(path) => Self { file: Some(path), ..none },
            ComponentSource::Oci(ArtifactRef { reference, component, pull_secret }) => {
                Self { oci: Some(reference), component, pull_secret, ..none }
            }
            ComponentSource::ConfigMap(entry) => Self { config_map: Some(entry), ..none },
        }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a map")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "[has(self.builtin), has(self.file), has(self.oci), has(self.configMap)].exists_one(given, given)",
        "message": ONE_PREDICATE_SOURCE,
    },
    {"rule": "has(self.oci) || !has(self.pullSecret)", "message": PULL_SECRET_NEEDS_OCI},
    {"rule": "has(self.oci) || !has(self.component)", "message": COMPONENT_NEEDS_OCI},
]))]
struct PredicateFields {
    /// A predicate that the host has itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = builtin::NAMES))]
    builtin: Option<SmolStr>,
    /// A file within the host's plugin directories. A change to it swaps the component.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    file: Option<PathBuf>,
    /// An OCI reference. A tag is resolved once for each generation.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    oci: Option<String>,
    /// For oci: the file name of one of its components. A package's reconciler if left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    component: Option<String>,
    /// A Secret of type kubernetes.io/dockerconfigjson, for oci.
    #[serde(skip_serializing_if = "Option::is_none")]
    pull_secret: Option<ObjectRef>,
    /// An entry of a ConfigMap's binaryData. A change to it swaps the component.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = describe_as_config_map)]
    config_map: Option<KeyRef>,
    /// The kinds whose events it judges.
    #[schemars(length(min = 1))]
    kinds: Vec<KindPattern>,
    /// The predicate's own settings.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    config: Value,
}

impl TryFrom<PredicateFields> for PredicateSpec {
    type Error = &'static str;

    fn try_from(fields: PredicateFields) -> Result<Self, Self::Error> {
        let PredicateFields { builtin, file, oci, component, pull_secret, config_map, kinds, config } = fields;
        let source = SourceFields { file, oci, component, pull_secret, config_map };
        let source = match (builtin.is_some(), source != SourceFields::default()) {
            (true, false) => None,
            (false, true) => Some(source.try_into()?),
            _ => return Err(ONE_PREDICATE_SOURCE),
        };
        Ok(Self { builtin, source, kinds, config })
    }
}

impl From<PredicateSpec> for PredicateFields {
    fn from(PredicateSpec { builtin, source, kinds, config }: PredicateSpec) -> Self {
        let SourceFields { file, oci, component, pull_secret, config_map } = source.map(Into::into).unwrap_or_default();
        Self { builtin, file, oci, component, pull_secret, config_map, kinds, config }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map with kubeconfig or secret")]
#[schemars(extend("minProperties" = 1, "maxProperties" = 1))]
struct ClusterFields {
    /// The path of a kubeconfig. For manifest files only; the host refuses it in an object.
    #[serde(skip_serializing_if = "Option::is_none")]
    kubeconfig: Option<PathBuf>,
    /// A Secret's entry that holds a kubeconfig with inline credentials, and no exec.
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
