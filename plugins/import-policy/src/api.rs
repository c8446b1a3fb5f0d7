//! Clusterpedia's policy API. The schemas in crds/ describe each field.

use std::fmt;

use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::Value;
use serde::{Deserialize, Serialize};

pub fn pedia_clusters() -> Kind {
    Kind::new("cluster.clusterpedia.io", "v1alpha2", "PediaCluster")
}

#[derive(Resource, Serialize, Deserialize)]
#[resource(api_version = "policy.clusterpedia.io/v1alpha1")]
pub struct ClusterImportPolicy {
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: PolicySpec,
    /// With this at hand, a status that is already right costs no request.
    pub status: Option<Value>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicySpec {
    pub source: Sources,
    pub references: Vec<PolicyReference>,
    pub name_template: String,
    pub template: String,
    pub creation_condition: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Sources {
    pub group: String,
    pub resource: String,
    pub versions: Vec<String>,
    pub selector_template: String,
}

#[derive(Serialize, Deserialize)]
pub struct PolicyReference {
    #[serde(flatten)]
    pub reference: Reference,
    #[serde(default)]
    pub versions: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference {
    pub key: String,
    pub group: String,
    pub resource: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace_template: String,
    pub name_template: String,
}

#[derive(Resource, Serialize, Deserialize)]
#[resource(api_version = "policy.clusterpedia.io/v1alpha1")]
pub struct PediaClusterLifecycle {
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: LifecycleSpec,
    pub status: Option<Value>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LifecycleSpec {
    pub source: Address,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub references: Vec<LifecycleReference>,
    pub template: String,
    pub creation_condition: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct LifecycleReference {
    #[serde(flatten)]
    pub reference: Reference,
    pub version: String,
}

/// Where one object is: a source, or a resolved reference.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Address {
    pub group: String,
    pub version: String,
    pub resource: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
}

impl Address {
    pub fn same_resource(&self, other: &Self) -> bool {
        (&self.group, &self.resource) == (&other.group, &other.resource)
    }

    /// An object is the same in every version.
    pub fn same_object(&self, other: &Self) -> bool {
        (&self.name, &self.namespace) == (&other.name, &other.namespace) && self.same_resource(other)
    }
}

/// As kubectl has it: `clusters.cluster.x-k8s.io fleet/edge`.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let resource = qualified(&self.group, &self.resource);
        match self.namespace.as_str() {
            "" => write!(f, "{resource} {}", self.name),
            namespace => write!(f, "{resource} {namespace}/{}", self.name),
        }
    }
}

pub fn qualified(group: &str, resource: &str) -> String {
    match group {
        "" => resource.into(),
        group => format!("{resource}.{group}"),
    }
}
