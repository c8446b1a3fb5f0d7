//! Ways to name kinds and units of work. An empty string is "none" or "the default".

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::{Object, Resource, resource::Qualified};

/// One unit of work.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key {
    pub cluster: SmolStr,
    pub group: SmolStr,
    /// Empty for a key that names no object.
    pub kind: SmolStr,
    pub namespace: SmolStr,
    pub name: SmolStr,
}

impl Key {
    /// Of all its parts together.
    pub const MAX_BYTES: usize = 1024;

    pub fn of(cluster: &SmolStr, object: &Object) -> Self {
        let resource = object.resource();
        Self {
            cluster: cluster.clone(),
            group: resource.group.clone(),
            kind: resource.kind.clone(),
            namespace: object.namespace().into(),
            name: object.name().into(),
        }
    }

    /// The form that [`FromStr`] reads.
    pub fn path(&self) -> String {
        let Self { cluster, group, kind, namespace, name } = self;
        format!("{cluster}/{group}/{kind}/{namespace}/{name}")
    }

    pub fn is_of(&self, cluster: &str, resource: &Resource) -> bool {
        self.cluster == cluster && self.group == resource.group && self.kind == resource.kind
    }
}

/// Reads `CLUSTER/GROUP/KIND/NAMESPACE/NAME`, the form of the annotation `pintle.dev/owner-key`.
impl FromStr for Key {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts: Vec<SmolStr> = text.splitn(5, '/').map(SmolStr::new).collect();
        let [cluster, group, kind, namespace, name] =
            parts.try_into().map_err(|_| format!("{text:?} is not CLUSTER/GROUP/KIND/NAMESPACE/NAME"))?;
        Ok(Self { cluster, group, kind, namespace, name })
    }
}

/// For people: `Deployment.apps shop/web`.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.kind.is_empty() {
            write!(f, "{} ", Qualified(&self.kind, &self.group))?;
        } else if !self.group.is_empty() {
            write!(f, "{} ", self.group)?;
        }
        if !self.namespace.is_empty() {
            write!(f, "{}/", self.namespace)?;
        }
        write!(f, "{}{}", self.name, InCluster(&self.cluster))
    }
}

/// A kind as a guest names it, before discovery has been asked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KindRef {
    #[serde(default)]
    pub cluster: SmolStr,
    #[serde(default)]
    pub group: SmolStr,
    #[serde(default)]
    pub version: SmolStr,
    pub kind: SmolStr,
}

impl KindRef {
    /// A kind of the host's own cluster.
    pub fn new(group: &str, version: &str, kind: &str) -> Self {
        Self { cluster: SmolStr::default(), group: group.into(), version: version.into(), kind: kind.into() }
    }

    pub fn of(cluster: &str, resource: &Resource) -> Self {
        Self { cluster: cluster.into(), ..Self::new(&resource.group, &resource.version, &resource.kind) }
    }
}

impl fmt::Display for KindRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", Qualified(&self.kind, &self.group))?;
        if !self.version.is_empty() {
            write!(f, "/{}", self.version)?;
        }
        write!(f, "{}", InCluster(&self.cluster))
    }
}

/// A set of kinds. `*` is any group or any kind, and an empty version is any version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KindPattern {
    /// An API group, "" for the core one, or "*".
    pub group: SmolStr,
    /// Any version if left out.
    #[serde(default, skip_serializing_if = "SmolStr::is_empty")]
    pub version: SmolStr,
    /// A kind, or "*".
    #[schemars(length(min = 1))]
    pub kind: SmolStr,
}

impl KindPattern {
    pub fn matches(&self, resource: &Resource) -> bool {
        self.names(&resource.group, &resource.kind) && (self.version.is_empty() || self.version == resource.version)
    }

    /// Whether it matches the kind in any version.
    pub fn names(&self, group: &str, kind: &str) -> bool {
        (self.group == "*" || self.group == group) && (self.kind == "*" || self.kind == kind)
    }
}

struct InCluster<'a>(&'a str);

impl fmt::Display for InCluster<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            "" => Ok(()),
            cluster => write!(f, " in cluster {cluster}"),
        }
    }
}
