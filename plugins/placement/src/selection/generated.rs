//! The objects that the hub's controllers generate. Each member's controllers generate their own.

use fleet_api::{is_made_by_kubernetes, items};
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::Value;

/// With `"true"`, an object is placed although a controller owns it.
const PLACE: &str = "pintle.dev/place";

pub fn is_generated(hub: &Cluster, object: &Object) -> Result<bool> {
    if is_made_by_kubernetes(object)? {
        return Ok(true);
    }
    if object.annotation(PLACE) == Some("true") {
        return Ok(false);
    }
    // A selector names a cluster-scoped kind itself, so there it means the owned objects too.
    if !object.namespace().is_empty() && object.owners().iter().any(|owner| owner.controller == Some(true)) {
        return Ok(true);
    }
    let kind = object.kind();
    Ok(match (kind.group.as_str(), kind.kind.as_str()) {
        ("", "Endpoints") => {
            let services = hub.objects(&Kind::new("", "v1", "Service")).in_namespace(object.namespace());
            let selector = services.get(object.name())?.map(|service| service.field::<Value>("/spec/selector"));
            selector.transpose()?.flatten().is_some()
        }
        ("discovery.k8s.io", "EndpointSlice") => object.label("endpointslice.kubernetes.io/managed-by").is_some(),
        ("", "PersistentVolume") => object.annotation("pv.kubernetes.io/provisioned-by").is_some(),
        ("", "PersistentVolumeClaim") => is_of_stateful_set(hub, object)?,
        ("apps", "ReplicaSet" | "ControllerRevision") => !object.owners().is_empty(),
        _ => false,
    })
}

/// Such a claim has no owner. Its name is `TEMPLATE-SET-ORDINAL`, and it has the set's selector as labels.
fn is_of_stateful_set(hub: &Cluster, claim: &Object) -> Result<bool> {
    let numbered = claim.name().rsplit_once('-').filter(|(_, ordinal)| ordinal.parse::<u32>().is_ok());
    let Some((prefix, _)) = numbered.filter(|_| !claim.labels().is_empty()) else { return Ok(false) };
    for set in hub.objects(&Kind::new("apps", "v1", "StatefulSet")).in_namespace(claim.namespace()).list()? {
        let templates = set.field("/spec/volumeClaimTemplates")?.unwrap_or_default();
        let mut names = items(&templates).iter().filter_map(|template| template["metadata"]["name"].as_str());
        if names.any(|template| prefix == format!("{template}-{}", set.name())) {
            return Ok(true);
        }
    }
    Ok(false)
}
