//! Names for kinds and for units of work.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Resource;

/// A kind of object, in whichever cluster it is asked for.
///
/// In a config it reads `{group: apps, version: v1, kind: Deployment}`, and only `kind` is needed.
/// Where a kind is a pattern, `*` stands for any group or kind, and an empty version for any.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kind {
    /// Empty: the core group.
    #[serde(default)]
    pub group: String,
    /// Empty: the version that the server prefers.
    #[serde(default)]
    pub version: String,
    pub kind: String,
}

impl Kind {
    pub fn new(group: &str, version: &str, kind: &str) -> Self {
        Self { group: group.into(), version: version.into(), kind: kind.into() }
    }

    pub fn of<T: Resource>() -> Self {
        Self::from_api_version(T::API_VERSION, T::KIND)
    }

    pub fn from_api_version(api_version: &str, kind: &str) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self::new(group, version, kind)
    }

    /// The pattern that every kind matches.
    pub fn any() -> Self {
        Self::new("*", "", "*")
    }

    pub fn api_version(&self) -> String {
        match self.group.as_str() {
            "" => self.version.clone(),
            group => format!("{group}/{}", self.version),
        }
    }

    /// Whether this pattern covers `other`. Versions count only if both have one.
    pub fn matches(&self, other: &Kind) -> bool {
        (self.group == "*" || self.group == other.group)
            && (self.kind == "*" || self.kind == other.kind)
            && (self.version.is_empty() || other.version.is_empty() || self.version == other.version)
    }
}

/// As kubectl has it: `Deployment.apps`.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.group.as_str() {
            "" => f.write_str(&self.kind),
            group => write!(f, "{}.{group}", self.kind),
        }
    }
}

/// One unit of work. It usually names an object, which need not exist.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// A name from the manifest's `clusters`. Empty: the host's own cluster.
    pub cluster: String,
    pub group: String,
    pub kind: String,
    /// Empty for a cluster-scoped kind.
    pub namespace: String,
    pub name: String,
}

impl Key {
    /// An object in the host's own cluster.
    pub fn new(kind: &Kind, namespace: &str, name: &str) -> Self {
        Self {
            cluster: String::new(),
            group: kind.group.clone(),
            kind: kind.kind.clone(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    pub fn of<T: Resource>(namespace: &str, name: &str) -> Self {
        Self::new(&Kind::of::<T>(), namespace, name)
    }

    /// A key that names no object, to gather many events into one sync.
    pub fn synthetic(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn in_cluster(self, cluster: &str) -> Self {
        Self { cluster: cluster.into(), ..self }
    }

    /// The kind that it names, with no version.
    pub fn kind(&self) -> Kind {
        Kind::new(&self.group, "", &self.kind)
    }
}

/// For people: `Deployment.apps shop/web in cluster hub`.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if !self.kind.is_empty() {
            write!(f, "{} ", self.kind())?;
        }
        if !self.namespace.is_empty() {
            write!(f, "{}/", self.namespace)?;
        }
        f.write_str(&self.name)?;
        if !self.cluster.is_empty() {
            write!(f, " in cluster {}", self.cluster)?;
        }
        Ok(())
    }
}
