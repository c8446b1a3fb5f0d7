//! What a controller needs its manifest to allow.

use serde::Serialize;

use crate::backend::is_default;

/// An RBAC rule, for [`Controller::needs`](super::Controller::needs).
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
pub struct Grant {
    api_groups: Vec<String>,
    resources: Vec<String>,
    verbs: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    resource_names: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    namespaces: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    cluster: String,
}

impl Grant {
    pub fn new(group: &str, resources: &[&str], verbs: &[&str]) -> Self {
        let (resources, verbs) = (owned(resources), owned(verbs));
        Self { api_groups: vec![group.into()], resources, verbs, ..Self::default() }
    }

    /// What recording Events takes.
    pub fn events() -> Self {
        Self::new("", &["events"], &["create", "patch"])
    }

    /// Only the objects with these names.
    pub fn named(self, names: &[&str]) -> Self {
        Self { resource_names: owned(names), ..self }
    }

    pub fn in_namespaces(self, namespaces: &[&str]) -> Self {
        Self { namespaces: owned(namespaces), ..self }
    }

    pub fn in_cluster(self, cluster: &str) -> Self {
        Self { cluster: cluster.into(), ..self }
    }
}

fn owned(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|&text| text.into()).collect()
}
