//! KubeFleet's other kinds. Where one would change what a placement writes, the placement is refused.

use fleet_api::fields::UNSUPPORTED;
use fleet_api::{PLACEMENT_GROUP, items};
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::Value;

use crate::selection::Selection;

const ENVELOPE_MAP: &str = "kubernetes-fleet.io/envelope-configmap";

pub fn refuse_overrides_and_envelopes(hub: &Cluster, placement: &str, selection: &Selection) -> Result<()> {
    let refuse = |object: &Key, problem: &str| Err(Error::new(UNSUPPORTED, format!("{object} {problem}")));
    let envelope = |object: &Key| refuse(object, "is an envelope, and envelopes are not supported");
    let mut manifests = selection.manifests.iter();
    if let Some((key, _)) = manifests.find(|(_, manifest)| is_envelope(manifest)) {
        return envelope(key);
    }
    for served in hub.kinds_in(PLACEMENT_GROUP)? {
        let objects = || hub.objects(&served.kind);
        let (namespaces, field) = match served.kind.kind.as_str() {
            "ClusterResourceOverride" => (vec![""], Some("clusterResourceSelectors")),
            "ResourceOverride" => {
                (selection.namespaces.iter().map(String::as_str).collect(), Some("resourceSelectors"))
            }
            "ResourceEnvelope" => (selection.namespaces.iter().map(String::as_str).collect(), None),
            _ => continue,
        };
        for namespace in namespaces {
            for object in objects().in_namespace(namespace).list()?.iter().filter(|it| !it.deleting()) {
                let Some(field) = field else { return envelope(&object.key()) };
                let spec: Value = object.field("/spec")?.unwrap_or_default();
                let concerns_us = match spec["placement"]["name"].as_str() {
                    Some(name) => name == placement && spec["placement"]["scope"] != "Namespaced",
                    None => items(&spec[field]).iter().any(|selector| matches_any(selector, namespace, selection)),
                };
                if concerns_us {
                    return refuse(&object.key(), "overrides what this places, and overrides are not supported");
                }
            }
        }
    }
    Ok(())
}

pub fn is_envelope(manifest: &Value) -> bool {
    manifest["metadata"]["annotations"][ENVELOPE_MAP] == "true"
}

/// Labels are not looked at: a needless refusal is the lesser mistake.
fn matches_any(selector: &Value, namespace: &str, selection: &Selection) -> bool {
    let [group, kind, name] = ["group", "kind", "name"].map(|field| selector[field].as_str().unwrap_or_default());
    let is_of_kind = |key: &&Key| key.group == group && key.kind == kind && key.namespace == namespace;
    selection.manifests.keys().filter(is_of_kind).any(|key| name.is_empty() || key.name == name)
}

/// Kinds that nothing here acts on. Only a hub with KubeFleet's own CRDs serves them.
pub fn inert_kinds() -> EveryKind {
    let kinds = ["ResourcePlacement", "ClusterResourcePlacementEviction", "ClusterStagedUpdateRun", "StagedUpdateRun"];
    EveryKind::new().allow(kinds.map(|kind| Kind::new(PLACEMENT_GROUP, "", kind)))
}

pub fn refuse_inert(cx: &Context, key: &Key) -> Result<Action> {
    if let Some(object) = cx.object::<Object>()? {
        let message = format!("The kind {} is not supported, so this has no effect", key.kind);
        cx.set_condition(&object, Condition::new("Accepted", false, UNSUPPORTED, message))?;
    }
    Ok(Action::Done)
}
