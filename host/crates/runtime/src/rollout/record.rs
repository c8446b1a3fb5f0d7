//! What the cache keeps of a controller across restarts.

use std::sync::Arc;

use pintle_core::manifest::Spec;
use serde::{Deserialize, Serialize};

use super::{canary::CanaryRecord, desired::Origin, version::ResolvedVersion};

/// Other releases read it, so its JSON can only gain fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastGoodRecord {
    pub name: String,
    pub origin: Origin,
    pub version: ResolvedVersion,
    /// The newest spec, whose rights and `suspend` limit `version` too.
    #[serde(rename = "binding")]
    pub restriction: Arc<Spec>,
    /// The verdict on the wanted version's canary.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub canary: Option<CanaryRecord>,
}
