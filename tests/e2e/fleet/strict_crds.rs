//! KubeFleet's own CRDs ask more than ours, and prefer another version.

use super::setup::*;
use crate::rig::*;

/// Holds every condition to the rules of `metav1.Condition`, and every manifest to those of an object.
fn tighten(schema: &mut Value) {
    if schema["required"] == json!(["type", "status"]) {
        schema["required"] = json!(["type", "status", "reason", "message", "lastTransitionTime", "observedGeneration"]);
        schema["properties"]["reason"]["pattern"] = json!("^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$");
    }
    if let Some(manifest) = schema.pointer_mut("/properties/manifests/items") {
        manifest["x-kubernetes-embedded-resource"] = json!(true);
    }
    if let Some(items) = schema.get_mut("items") {
        tighten(items);
    }
    schema
        .get_mut("properties")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flatten()
        .for_each(|(_, field)| tighten(field));
}

#[test]
fn the_fleet_works_with_stricter_crds_that_prefer_another_version() {
    let fleet = Fleet::start();
    let placement = "placement.kubernetes-fleet.io";
    for name in [
        format!("clusterresourceplacements.{placement}"),
        format!("works.{placement}"),
        "memberclusters.cluster.kubernetes-fleet.io".into(),
    ] {
        let mut stored = fleet.get("CustomResourceDefinition", &name)["spec"]["versions"][0].take();
        tighten(&mut stored["schema"]["openAPIV3Schema"]);
        let mut preferred = stored.clone();
        (preferred["name"], preferred["storage"]) = (json!("v1"), json!(false));
        // The next fleet installs our own CRDs again.
        fleet.patch("CustomResourceDefinition", &name, json!({"spec": {"versions": [stored, preferred]}}));
        let (plural, group) = name.split_once('.').unwrap();
        eventually(|| fleet.request(reqwest::Method::GET, &format!("/apis/{group}/v1/{plural}"), None).unwrap());
    }

    let (member, shop) = (fleet.join(0), fleet.new_namespace());
    set_map(&shop, "settings", "blue");
    shop.apply(DEPLOYMENT);
    fleet.place(&shop, json!({}));
    fleet.wait_for(&shop.namespace, "Available", "False");
    roll_out(&member.side_of(&shop));
    fleet.wait_for(&shop.namespace, "Available", "True");

    let requests = fleet.requests_by(&[&fleet.placement.user().name, &member.identity.name]);
    let refused = requests.writes().matching(|request| request.code == Some(422));
    assert!(refused.is_empty(), "{refused:#?}");
}
