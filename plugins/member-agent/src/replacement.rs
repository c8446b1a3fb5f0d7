//! Which objects may be deleted and created anew, when the member refuses a change to them.

use fleet_api::work;
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{Map, Value};

use crate::yielding::Managers;

/// Their objects are configuration. Those of any other group may stand for a database.
const BUILT_IN_GROUPS: [&str; 12] = [
    "",
    "admissionregistration.k8s.io",
    "apps",
    "autoscaling",
    "batch",
    "discovery.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
];

/// What replacing the object would lose. `None`: nothing.
pub fn obstacle(manifest: &Value, object: &Object) -> Result<Option<&'static str>> {
    let Kind { group, kind, .. } = work::kind_of(manifest);
    Ok(match (group.as_str(), kind.as_str()) {
        ("", "Namespace" | "PersistentVolume" | "PersistentVolumeClaim") | ("storage.k8s.io", "VolumeAttachment") => {
            Some("that could lose stored data")
        }
        ("", "ConfigMap" | "Secret") => has_own_keys(manifest, object)?.then_some("the member has added data to it"),
        ("apps", "StatefulSet") => {
            let policy = object.field::<String>("/spec/persistentVolumeClaimRetentionPolicy/whenDeleted")?;
            policy.is_some_and(|it| it == "Delete").then_some("its volume claims would be deleted with it")
        }
        (group, _) => (!BUILT_IN_GROUPS.contains(&group)).then_some("that could lose stored data"),
    })
}

fn has_own_keys(manifest: &Value, object: &Object) -> Result<bool> {
    let managers = Managers::of(object)?;
    for field in ["data", "binaryData"] {
        let data: Map<String, Value> = object.field(&format!("/{field}"))?.unwrap_or_default();
        if data.keys().any(|key| manifest[field][key].is_null() && !managers.is_ours(&format!("/{field}/{key}"))) {
            return Ok(true);
        }
    }
    Ok(false)
}
