//! What a manifest asks for, and the exact version that this comes to.

use std::{
    iter,
    path::{Path, PathBuf},
    sync::Arc,
};

use pintle_core::{
    Digest,
    manifest::{Limits, Source, Spec},
    status::{CanaryStatus, Problem},
};
use serde::{Deserialize, Serialize};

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

    /// Whether a manifest here carries on the controller of one that was at `earlier`. A file may
    /// move, or take over from an object. An object is never the heir of anything.
    pub fn continues(&self, earlier: &Self) -> bool {
        self.file().is_some() || self == earlier
    }
}

/// All that is asked of the controller of one name.
#[derive(Clone, Debug, PartialEq)]
pub struct Wanted {
    pub revision: Revision,
    /// The digests that some host has already found for this generation.
    pub agreed: Option<Digests>,
    /// The newest version that some host has run.
    pub last_good: Option<Version>,
    /// How some host has found a canary to go.
    pub canary: Option<Finding>,
    pub notes: Vec<String>,
}

impl Wanted {
    pub fn from_file(file: &Path, spec: Result<Spec, Problem>) -> Self {
        let spec = spec.map(Arc::new);
        let revision = Revision { origin: Origin::File(file.into()), generation: 0, binding: spec.clone().ok(), spec };
        Self { revision, agreed: None, last_good: None, canary: None, notes: Vec::new() }
    }
}

/// One state of a manifest.
#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    pub origin: Origin,
    /// Zero for a file.
    pub generation: i64,
    pub spec: Result<Arc<Spec>, Problem>,
    /// Whose rights and `suspend` bind any version that runs. An object's do even when it is refused,
    /// but a broken file may be only half written.
    pub binding: Option<Arc<Spec>>,
}

/// A spec, and exactly which bytes it stands for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub generation: i64,
    #[serde(flatten)]
    pub digests: Digests,
    pub spec: Arc<Spec>,
}

impl Version {
    pub fn runs_like(&self, other: &Self) -> bool {
        self.digests == other.digests && self.spec == other.spec
    }

    /// What a canary's verdict is about: all of the version but `suspend`, which is no new attempt.
    ///
    /// It is stored, so a later field of the spec must be left out while it has its default.
    pub fn id(&self) -> Digest {
        let mut json = serde_json::json!([self.digests, Spec { suspend: false, ..Spec::clone(&self.spec) }]);
        json.sort_all_objects();
        Digest::of(json.to_string().as_bytes())
    }

    /// Whether it asks for a canary, and differs from `earlier` in more than how fast it may work.
    pub fn needs_trial_after(&self, earlier: &Self) -> bool {
        let conduct = |spec: &Spec| {
            let limits = Limits { writes_per_minute: None, ..spec.limits };
            Spec { suspend: false, workers: 0, canary: None, limits, ..spec.clone() }
        };
        self.spec.canary.is_some() && (self.digests != earlier.digests || conduct(&self.spec) != conduct(&earlier.spec))
    }

    pub fn components(&self) -> impl Iterator<Item = (&Source, Digest)> {
        self.spec.sources().zip(self.digests.iter())
    }

    /// For one that was read back, which anybody may have changed.
    pub fn is_sound(&self) -> bool {
        self.spec.validate().is_ok() && self.spec.sources().count() == self.digests.iter().count()
    }
}

/// How one version's canary stands. It is stored in the cache, in an object's status and on the
/// Lease, so it can only gain fields, and a reader passes over those that it does not know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// [`Version::id`].
    pub id: Digest,
    #[serde(flatten)]
    pub status: CanaryStatus,
}

/// Of a spec's components, in the order of [`Spec::sources`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Digests {
    pub digest: Digest,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub predicate_digests: Vec<Digest>,
}

impl Digests {
    pub fn iter(&self) -> impl Iterator<Item = Digest> {
        iter::once(self.digest).chain(self.predicate_digests.iter().copied())
    }
}
