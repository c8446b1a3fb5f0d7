//! Whose a PediaCluster is.
//!
//! It is its lifecycle's by an owner reference, and only the garbage collector deletes it. It is no
//! child of the host's, since most of its fields are set once and then belong to the user.
//!
//! A restore and an orphaning delete both take the owner reference away. The [`Record`] tells them
//! apart, as only a restored object has a new UID.

use pintle_sdk::OwnerReference;
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{self, json};
use serde::{Deserialize, Serialize};

use crate::api::PediaClusterLifecycle;
use crate::problem::blocked;

pub const RECORD: &str = "pintle.dev/import";

/// What the annotation [`RECORD`] holds.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    /// The lifecycle's source.
    source: String,
    /// The PediaCluster's own. Empty until it has one.
    uid: String,
    /// Whether `spec.authenticationFrom` came from the template, and not from a user.
    pub authentication_from: bool,
}

impl Record {
    pub fn new(lifecycle: &PediaClusterLifecycle, uid: &str, authentication_from: bool) -> Self {
        Self { source: lifecycle.spec.source.to_string(), uid: uid.into(), authentication_from }
    }

    pub fn of(pedia_cluster: &Object) -> Self {
        pedia_cluster.annotation(RECORD).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub fn to_text(&self) -> String {
        json!(self).to_string()
    }
}

pub fn reference_to(lifecycle: &PediaClusterLifecycle) -> OwnerReference {
    OwnerReference {
        api_version: lifecycle.kind().api_version(),
        kind: lifecycle.kind().kind,
        name: lifecycle.name().into(),
        uid: lifecycle.uid().into(),
        controller: Some(true),
        block_owner_deletion: None,
    }
}

/// Removes the record from a PediaCluster that was orphaned, so that no later restore makes it ours.
pub fn release_if_orphaned(cx: &Context, current: &Object) -> Result<()> {
    if Record::of(current).uid == current.uid() && !current.owners().iter().any(is_lifecycle) {
        let patch = json!({"metadata": {"annotations": {RECORD: null}}});
        cx.write(current).if_version(current.resource_version()).merge_patch(&patch)?;
    }
    Ok(())
}

/// Fails unless the PediaCluster is this lifecycle's, or was before a restore.
pub fn check(lifecycle: &PediaClusterLifecycle, current: &Object) -> Result<()> {
    let name = current.name();
    if current.deleting() {
        return Err(blocked(
            "PediaClusterTerminating",
            format!("the PediaCluster {name} must finish terminating first"),
        ));
    }
    if is_owned_by(lifecycle, current) || is_restored_for(lifecycle, current) {
        return Ok(());
    }
    if matches!(current.owners(), [owner] if is_lifecycle(owner) && owner.name == name) {
        let message = format!("the PediaCluster {name} is an earlier lifecycle's: waiting for the garbage collector");
        return Err(blocked("PediaClusterTerminating", message));
    }
    let message = format!(
        "the PediaCluster {name} is not this lifecycle's, and is left alone: \
         delete it, or add the lifecycle to its ownerReferences"
    );
    Err(blocked("NameConflict", message))
}

/// Gives a PediaCluster that passed [`check`] its record and owner reference, if it lacks either.
pub fn claim(cx: &Context, lifecycle: &PediaClusterLifecycle, current: &Object) -> Result<Object> {
    let found = Record::of(current);
    let wanted = Record::new(lifecycle, current.uid(), found.authentication_from);
    let mut patch = json!({"metadata": {"annotations": {RECORD: wanted.to_text()}}});
    if !is_owned_by(lifecycle, current) {
        patch["metadata"]["ownerReferences"] = json!([current.owners(), &[reference_to(lifecycle)]].concat());
        return cx.write(current).if_version(current.resource_version()).merge_patch(&patch);
    }
    if found == wanted { Ok(current.clone()) } else { cx.patch(current, &patch) }
}

fn is_owned_by(lifecycle: &PediaClusterLifecycle, current: &Object) -> bool {
    current.owners().iter().any(|owner| owner.uid == lifecycle.uid())
}

/// The source must be the same, or one PediaCluster would hold the objects of two clusters.
fn is_restored_for(lifecycle: &PediaClusterLifecycle, current: &Object) -> bool {
    let record = Record::of(current);
    let is_free = !current.owners().iter().any(|owner| owner.controller == Some(true) || is_lifecycle(owner));
    is_free && record.uid != current.uid() && record.source == lifecycle.spec.source.to_string()
}

fn is_lifecycle(owner: &OwnerReference) -> bool {
    Kind::from_api_version(&owner.api_version, &owner.kind) == Kind::of::<PediaClusterLifecycle>()
}
