//! What a manifest asks for, whether it is a file or a Controller object.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use pintle_core::{
    manifest::Spec,
    status::{AcceptedSignature, Problem},
};
use serde::{Deserialize, Serialize};

use super::{
    canary::CanaryRecord,
    version::{Digests, ResolvedVersion},
};

/// Where a manifest is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Origin {
    File(PathBuf),
    Object { uid: String },
}

impl Origin {
    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::File(path) => Some(path),
            Self::Object { .. } => None,
        }
    }

    /// Whether a manifest here keeps the controller of one that was at `earlier`. A file may move, or take over
    /// from an object. A new object always starts afresh.
    pub fn continues(&self, earlier: &Self) -> bool {
        self.file().is_some() || self == earlier
    }
}

/// A manifest, and for an object, what hosts have written in its status.
#[derive(Clone, Debug, PartialEq)]
pub struct DesiredState {
    pub revision: ManifestRevision,
    /// The digests that some host has already resolved for this generation.
    pub agreed: Option<Digests>,
    /// The newest version that some host has run.
    pub last_good: Option<ResolvedVersion>,
    pub canary: Option<CanaryRecord>,
    /// Those that some host has accepted. They are verified again.
    pub signatures: Vec<AcceptedSignature>,
    /// For the controller's status.
    pub warnings: Vec<String>,
}

impl DesiredState {
    pub fn from_file(file: &Path, spec: Result<Spec, Problem>) -> Self {
        let (origin, spec) = (Origin::File(file.into()), spec.map(Arc::new));
        ManifestRevision { origin, generation: 0, restriction: spec.clone().ok(), spec }.into()
    }
}

impl From<ManifestRevision> for DesiredState {
    fn from(revision: ManifestRevision) -> Self {
        Self { revision, agreed: None, last_good: None, canary: None, signatures: Vec::new(), warnings: Vec::new() }
    }
}

/// One state of a manifest. Any change of it restarts the rollout.
#[derive(Clone, Debug, PartialEq)]
pub struct ManifestRevision {
    pub origin: Origin,
    /// Zero for a file.
    pub generation: i64,
    pub spec: Result<Arc<Spec>, Problem>,
    /// The spec whose rights and `suspend` limit whichever version runs. An invalid object has one too.
    /// An invalid file has none, because it may be only half written.
    pub restriction: Option<Arc<Spec>>,
}
