//! A spec together with the digests of its components.

use std::{iter, sync::Arc};

use pintle_core::{
    Digest,
    manifest::{ComponentSource, Limits, Spec},
};
use serde::{Deserialize, Serialize};

/// A spec, and exactly which bytes its sources stand for. It is stored in the cache and in an object's status.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResolvedVersion {
    pub generation: i64,
    #[serde(flatten)]
    pub digests: Digests,
    pub spec: Arc<Spec>,
}

impl ResolvedVersion {
    /// Whether the two differ at most in their generation, so that a swap would change nothing.
    pub fn runs_like(&self, other: &Self) -> bool {
        self.digests == other.digests && self.spec == other.spec
    }

    /// What a canary's verdict applies to. It leaves out `suspend`, so that pausing does not retry a rollback.
    ///
    /// It is stored, so a field that is added to the spec must not be serialised while it has its default.
    pub fn id(&self) -> Digest {
        let mut json = serde_json::json!([self.digests, Spec { suspend: false, ..Spec::clone(&self.spec) }]);
        json.sort_all_objects();
        Digest::of(json.to_string().as_bytes())
    }

    /// Whether it asks for a canary, and differs from `baseline` in more than how fast it may work.
    pub fn needs_canary_after(&self, baseline: &Self) -> bool {
        let behaviour = |spec: &Spec| {
            let limits = Limits { writes_per_minute: None, ..spec.limits };
            Spec { suspend: false, workers: 0, shards: 0, canary: None, lease: None, limits, ..spec.clone() }
        };
        self.spec.canary.is_some()
            && (self.digests != baseline.digests || behaviour(&self.spec) != behaviour(&baseline.spec))
    }

    pub fn components(&self) -> impl Iterator<Item = (&ComponentSource, Digest)> {
        self.spec.sources().zip(self.digests.iter())
    }

    /// Whether all of its code, and its way to other clusters, come from places that `spec` names too.
    pub fn stays_within(&self, spec: &Spec) -> bool {
        self.spec.sources().all(|source| spec.sources().any(|named| named.is_same_place(source)))
            && self.spec.clusters.iter().all(|(name, source)| spec.clusters.get(name) == Some(source))
    }

    /// Check this after reading one back, since anybody may have edited it.
    pub fn is_valid(&self) -> bool {
        self.spec.validate().is_ok() && self.spec.sources().count() == self.digests.iter().count()
    }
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
