//! Kinds as discovery describes them.

use std::{collections::BTreeMap, fmt, sync::Arc};

use smol_str::SmolStr;

use crate::ApiError;

/// One version of one kind: all that it takes to build its URLs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Resource {
    pub group: SmolStr,
    pub version: SmolStr,
    pub kind: SmolStr,
    pub plural: SmolStr,
    pub namespaced: bool,
}

impl Resource {
    /// Refuses a namespace for a cluster-scoped kind, which a namespaced grant would otherwise cover.
    pub fn check_namespace(&self, namespace: &str) -> Result<(), ApiError> {
        if self.namespaced || namespace.is_empty() {
            return Ok(());
        }
        Err(ApiError::invalid(format_args!("{self} are cluster-scoped, but the namespace {namespace:?} was given")))
    }

    /// As [`Self::check_namespace`], for one object: a namespaced kind then needs a namespace.
    pub fn check_scope(&self, namespace: &str) -> Result<(), ApiError> {
        if self.namespaced && namespace.is_empty() {
            return Err(ApiError::invalid(format_args!("{self} are namespaced, but no namespace was given")));
        }
        self.check_namespace(namespace)
    }

    /// The error for a watch or a cached read, if the server offers no watch.
    pub fn unwatchable(&self) -> ApiError {
        ApiError::invalid(format_args!("{self} cannot be watched, so they have no cache: use a live read instead"))
    }

    pub fn api_version(&self) -> String {
        match self.group.as_str() {
            "" => self.version.to_string(),
            group => format!("{group}/{}", self.version),
        }
    }
}

/// `deployments.apps`, as kubectl and RBAC errors spell it.
impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Qualified(&self.plural, &self.group).fmt(f)
    }
}

/// A kind with all its versions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServedKind {
    /// In the server's order of preference, and never empty.
    pub versions: Vec<Arc<Resource>>,
    pub verbs: Vec<SmolStr>,
    /// Its API is down, and this is the last good answer.
    pub stale: bool,
    /// `None` unless a CRD defines it.
    pub crd_labels: Option<BTreeMap<String, String>>,
}

impl ServedKind {
    pub fn preferred(&self) -> &Arc<Resource> {
        &self.versions[0]
    }

    pub fn is_watchable(&self) -> bool {
        ["list", "watch"].iter().all(|verb| self.verbs.iter().any(|served| served == verb))
    }
}

/// `NAME.GROUP`, or `NAME` alone in the core group.
pub(crate) struct Qualified<'a>(pub &'a str, pub &'a str);

impl fmt::Display for Qualified<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self(name, "") => f.write_str(name),
            Self(name, group) => write!(f, "{name}.{group}"),
        }
    }
}
