//! The objects that the hub's controllers generate. Each member's controllers generate their own.

use fleet_api::{is_made_by_kubernetes, items};
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::Value;

/// With `"true"`, an object is placed although a controller owns it.
const PLACE: &str = "pintle.dev/place";

/// The field manager of Kubernetes' controllers is the name of their program.
const CONTROLLER_MANAGERS: [&str; 2] = ["kube-controller-manager", "k3s"];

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

/// Such a claim has no owner, and outlives its set. Its name is `TEMPLATE-SET-ORDINAL`.
fn is_of_stateful_set(hub: &Cluster, claim: &Object) -> Result<bool> {
    let numbered = claim.name().rsplit_once('-').filter(|(_, ordinal)| ordinal.parse::<u32>().is_ok());
    let Some((prefix, _)) = numbered else { return Ok(false) };
    for set in hub.objects(&Kind::new("apps", "v1", "StatefulSet")).in_namespace(claim.namespace()).list()? {
        let templates = set.field("/spec/volumeClaimTemplates")?.unwrap_or_default();
        let mut names = items(&templates).iter().filter_map(|template| template["metadata"]["name"].as_str());
        if names.any(|template| prefix == format!("{template}-{}", set.name())) {
            return Ok(true);
        }
    }
    is_created_by_kubernetes(hub, claim)
}

/// Whoever created a claim manages its access modes, which never change. The binder, which has the
/// same name as the StatefulSet controller, writes only other fields.
fn is_created_by_kubernetes(hub: &Cluster, claim: &Object) -> Result<bool> {
    let claims = hub.objects(&claim.kind()).in_namespace(claim.namespace()).metadata_only().managed_fields();
    let Some(claim) = claims.get(claim.name())?.filter(|it| it.uid() == claim.uid()) else {
        return Err(Error::new("NotSynced", format!("the cache lacks the field managers of {}", claim.key())));
    };
    let entries = claim.field("/metadata/managedFields")?.unwrap_or_default();
    let mut creators = items(&entries).iter().filter(|it| it["fieldsV1"]["f:spec"]["f:accessModes"].is_object());
    Ok(creators.any(|entry| CONTROLLER_MANAGERS.iter().any(|name| entry["manager"] == *name)))
}
