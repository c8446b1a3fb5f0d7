//! OCI registries: how they are reached, what Pintle keeps in them, and whose signatures count.
//!
//! ```text
//! Registries -> Repository -> Manifest -> a component's layer -> its bytes
//!                   '-> Evidence -> TrustPolicy -> the signer, or a refusal
//! ```
//!
//! It speaks the distribution protocol itself. The crate `oci-client` hides an answer's status and headers, so it can
//! neither obey `Retry-After` nor tell a 429 from a wrong password, and it knows no identity tokens.

mod archive;
mod artifact;
mod auth;
mod credentials;
mod evidence;
mod manifest;
mod registries;
mod repository;
mod signature;
mod throttle;
mod trust;

pub use oci_spec::distribution::Reference;

pub use self::{
    artifact::Artifact,
    credentials::{Login, docker_login, secret_login},
    evidence::Evidence,
    manifest::{COMPONENT_TYPE, Descriptor, OciManifest, PACKAGE_TYPE, WrongArtifact},
    registries::{Registries, reference_in},
    repository::Repository,
    trust::{TrustPolicy, Untrusted},
};
