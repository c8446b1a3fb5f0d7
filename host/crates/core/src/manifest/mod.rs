//! The `Controller` document, which is the same as a file and as an object.
//!
//! Its types say what has the right shape. [`Spec::validate`] says what also makes sense.

mod admission;
mod crd;
mod limits;
mod spec;
mod tenant;
mod validate;

pub use admission::{AdmissionRule, FailurePolicy, Operation};
pub use crd::{crd, namespaced_crd, resource};
pub use limits::MAX_SHARDS;
pub use spec::{
    ArtifactRef, CanarySpec, ClusterSource, ComponentSource, GROUP, KIND, KeyRef, LeaseRef, Limits, MAX_DEPTH,
    Manifest, NAMESPACED_KIND, ObjectRef, PredicateSpec, ServiceAccount, Spec, VERSION, environment_in,
};
pub(crate) use validate::is_label;
pub use validate::{Flaw, validate_name};
