//! Where a component came from, in a form that a trust policy can judge again with no registry.

use std::path::PathBuf;

use pintle_core::{Digest, manifest::ComponentSource, status::AcceptedSignature};
use pintle_registry::{Evidence, TrustPolicy, Untrusted};
use pintle_runtime::rollout::Origin;
use serde::{Deserialize, Serialize};

/// The cache keeps it, so its JSON can only gain variants.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Provenance {
    /// With no link in it.
    File(PathBuf),
    Artifact(Evidence),
}

/// Which component, from which source.
#[derive(Clone, Copy)]
pub struct SourcedComponent {
    pub component: Digest,
    pub source: Digest,
}

impl SourcedComponent {
    pub fn new(component: Digest, origin: &Origin, source: &ComponentSource) -> Self {
        let manifest = origin.file().filter(|_| matches!(source, ComponentSource::File(_)));
        let folder = manifest.and_then(|file| file.parent()).map(|dir| dir.display().to_string()).unwrap_or_default();
        Self { component, source: Digest::of(format!("{folder}\0{source}").as_bytes()) }
    }
}

impl Provenance {
    /// A file that the policy admits has no signature.
    pub fn judge(&self, component: Digest, policy: &TrustPolicy) -> Result<Option<AcceptedSignature>, Untrusted> {
        match self {
            Self::File(path) => policy.check_file(path).map(|()| None),
            Self::Artifact(evidence) => {
                let signer = policy.signer_of(component, evidence)?;
                Ok(Some(AcceptedSignature { component, artifact: evidence.artifact(), signer }))
            }
        }
    }
}
