//! KubeFleet's YAML, and its own CRDs, which ask more than ours.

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
fn the_fleet_works_with_stricter_crds() {
    let fleet = Fleet::start();
    let placement = "placement.kubernetes-fleet.io";
    for name in [
        format!("clusterresourceplacements.{placement}"),
        format!("works.{placement}"),
        "memberclusters.cluster.kubernetes-fleet.io".into(),
    ] {
        let mut versions = fleet.get(CRD, &name)["spec"]["versions"].take();
        versions.as_array_mut().unwrap().iter_mut().for_each(|it| tighten(&mut it["schema"]["openAPIV3Schema"]));
        // The next fleet installs our own CRDs again.
        fleet.patch(CRD, &name, json!({"spec": {"versions": versions}}));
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

#[test]
fn upstreams_yaml_applies_in_both_versions_and_what_is_not_supported_is_refused_by_name() {
    let fleet = Fleet::start();
    let (member, shop) = (fleet.pretend_member("member"), fleet.new_namespace());
    let name = &shop.namespace;
    let placement = |version: &str, scope: &str| {
        fleet.apply(format!(
            "
            apiVersion: placement.kubernetes-fleet.io/{version}
            kind: ClusterResourcePlacement
            metadata: {{name: {name}}}
            spec:
              resourceSelectors: [{{group: '', version: v1, kind: Namespace, name: {name}, selectionScope: {scope}}}]
              revisionHistoryLimit: 15
              statusReportingScope: ClusterScopeOnly
              strategy:
                type: RollingUpdate
                rollingUpdate: {{maxUnavailable: 25%, maxSurge: 1, unavailablePeriodSeconds: 5}}
                applyStrategy: {{type: ServerSideApply, whenToTakeOver: Always, serverSideApplyConfig: {{force: true}}}}
            "
        ))
    };
    placement("v1", "NamespaceWithResources");
    fleet.wait_for(name, "WorkSynchronized", "True");
    let works = fleet.works_of(&member).list("Work");
    let assert_refused = |cause: &str| {
        eventually(|| {
            let scheduled = condition(&fleet.wait_for(name, "Scheduled", "False"), &format!("{CRP}Scheduled"));
            assert_contains(scheduled["message"].clone(), &[cause, "not supported"]);
        });
        assert_eq!(fleet.works_of(&member).list("Work"), works);
    };

    placement("v1beta1", "NamespaceWithResourceSelectors");
    assert_refused("resourceSelectors[0].selectionScope");
    placement("v1beta1", "NamespaceWithResources");
    for (kind, fields) in [
        ("ResourceOverride", json!({"spec": {"placement": {"name": name}}})),
        ("ResourceEnvelope", json!({"data": {}})),
    ] {
        fleet.wait_for(name, "Scheduled", "True");
        let mut object = fields;
        (object["kind"], object["metadata"]) = (json!(kind), json!({"name": "it"}));
        shop.apply(object);
        assert_refused(kind);
        shop.delete(kind, "it");
    }
}
