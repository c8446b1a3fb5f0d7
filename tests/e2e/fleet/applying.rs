//! What the agent does with objects on its member.

use super::setup::*;
use crate::rig::*;

#[test]
fn drift_is_repaired_and_what_others_add_stays() {
    let fleet = Fleet::start();
    let (member, shop) = (fleet.join(0), fleet.new_namespace());
    let there = member.side_of(&shop);
    set_map(&shop, "settings", "blue");
    fleet.place(&shop, json!({}));
    let uid = wait_for_map(&there, "settings", "blue");
    fleet.wait_for(&shop.namespace, "Available", "True");
    let record = member.get("AppliedWork", &format!("{}-work", shop.namespace));
    let entries = record["status"]["appliedResources"].as_array().unwrap();
    assert!(entries.iter().any(|it| it["uid"] == uid && it["resource"] == "configmaps"), "{record:#}");

    there.patch(
        "ConfigMap",
        "settings",
        json!({"metadata": {"annotations": null}, "data": {"value": "red", "own": "1"}}),
    );
    wait_for_map(&there, "settings", "blue");
    assert_eq!(there.get("ConfigMap", "settings")["data"]["own"], "1");

    there.delete("ConfigMap", "settings");
    assert_ne!(wait_for_map(&there, "settings", "blue"), uid);
}

#[test]
fn an_object_that_was_there_first_is_overwritten_only_if_asked_and_is_never_deleted() {
    let fleet = Fleet::start();
    let (member, shop) = (fleet.join(0), fleet.new_namespace());
    let (name, there) = (&shop.namespace, member.side_of(&shop));
    member.apply(json!({"kind": "Namespace", "metadata": {"name": name}}));
    ["kept", "yielded"].iter().for_each(|map| set_map(&there, map, "theirs"));
    ["kept", "yielded", "new"].iter().for_each(|map| set_map(&shop, map, "ours"));
    let assert_left_alone = |expected: &[&str]| {
        eventually(|| {
            let status = fleet.wait_for(name, "Applied", "False");
            let failures = status["placementStatuses"][0]["failedPlacements"].as_array().unwrap();
            assert_eq!(failures.iter().map(|it| it["name"].as_str().unwrap()).collect::<Vec<_>>(), expected);
            assert!(failures.iter().all(|it| it["condition"]["reason"] == "AlreadyExists"));
        });
    };
    fleet.place_with(&shop, json!({"applyStrategy": {"whenToTakeOver": "Never"}}));
    assert_left_alone(&[name, "kept", "yielded"]);
    there.delete("ConfigMap", "yielded");
    wait_for_map(&there, "yielded", "ours");

    fleet.place_with(&shop, json!({"type": "RollingUpdate"}));
    assert_left_alone(&["kept"]);
    let uid = wait_for_map(&there, "kept", "theirs");
    fleet.place_with(&shop, json!({"applyStrategy": {"whenToTakeOver": "Always"}}));
    assert_eq!(wait_for_map(&there, "kept", "ours"), uid);

    fleet.delete(CRP, name);
    wait_until_gone(&member, "AppliedWork", &format!("{name}-work"));
    assert_eq!(member.deleted(), ["new", "yielded"]);
}

#[test]
fn an_object_stays_until_the_last_placement_lets_go() {
    let fleet = Fleet::start();
    let (member, shop) = (fleet.join(0), fleet.new_namespace());
    let (first, second, there) = (unique("first"), unique("second"), member.side_of(&shop));
    set_map(&shop, "settings", "blue");
    for name in [&first, &second] {
        fleet.place_as(name, json!([by_name(&shop.namespace)]), json!({}));
        fleet.wait_for(name, "Available", "True");
    }
    set_map(&shop, "settings", "green");
    let uid = wait_for_map(&there, "settings", "green");

    fleet.delete(CRP, &first);
    wait_until_gone(&member, "AppliedWork", &format!("{first}-work"));
    set_map(&shop, "settings", "red");
    assert_eq!(wait_for_map(&there, "settings", "red"), uid);
    assert_eq!(member.deleted(), [""; 0]);

    fleet.delete(CRP, &second);
    wait_until_gone(&there, "ConfigMap", "settings");
}

#[test]
fn what_was_replaced_on_the_hub_while_the_agent_was_down_is_replaced_unless_it_stores_data() {
    let fleet = Fleet::start();
    let (member, shop) = (fleet.join(0), fleet.new_namespace());
    let (name, there) = (&shop.namespace, member.side_of(&shop));
    let create = |version: &str| {
        shop.apply(
            json!({"kind": "ConfigMap", "metadata": {"name": "rates"}, "immutable": true, "data": {"value": version}}),
        );
        shop.apply(job("migrate", version));
        shop.apply(job("rerun", "same"));
        let mut claim = yaml(CLAIM);
        claim["spec"]["storageClassName"] = json!(version);
        shop.apply(claim);
    };
    create("old");
    fleet.place(&shop, json!({}));
    fleet.wait_for(name, "Applied", "True");
    let first_run = there.get("Job", "rerun")["metadata"]["uid"].take();

    member.agent.kill();
    shop.patch("PersistentVolumeClaim", "ledger", json!({"metadata": {"finalizers": null}}));
    for (kind, name) in
        [("ConfigMap", "rates"), ("Job", "migrate"), ("Job", "rerun"), ("PersistentVolumeClaim", "ledger")]
    {
        let options = json!({"propagationPolicy": "Background"});
        shop.request(reqwest::Method::DELETE, &shop.path(kind, name), Some(&options)).unwrap();
    }
    create("new");
    eventually(|| {
        let work = fleet.works_of(&member.name).get("Work", &format!("{name}-work"));
        assert_eq!(work["spec"].to_string().matches(r#""new""#).count(), 3);
        assert!(work["spec"].to_string().contains(shop.get("Job", "rerun")["metadata"]["uid"].as_str().unwrap()));
    });
    member.agent.restart();

    wait_for_map(&there, "rates", "new");
    eventually(|| {
        assert_eq!(there.get("Job", "migrate")["spec"]["template"]["spec"]["containers"][0]["image"], "new");
        assert!(there.exists("Job", "rerun") && there.get("Job", "rerun")["metadata"]["uid"] != first_run);
        let status = fleet.wait_for(name, "Applied", "False");
        assert_contains(status["placementStatuses"][0]["failedPlacements"].to_string(), &["ledger", "stored data"]);
    });
    assert_eq!(member.deleted(), ["migrate", "rates", "rerun"]);
}

#[test]
fn repeated_variables_and_ports_arrive_and_drift_in_an_empty_value_is_repaired() {
    let fleet = Fleet::start();
    let (member, shop) = (fleet.join(0), fleet.new_namespace());
    let there = member.side_of(&shop);
    let mut deployment = yaml(DEPLOYMENT);
    let container = &mut deployment["spec"]["template"]["spec"]["containers"][0];
    container["env"] = json!([{"name": "MODE", "value": "slow"}, {"name": "MODE", "value": "fast"}]);
    container["ports"] = json!([{"name": "web", "containerPort": 80}, {"name": "stats", "containerPort": 80}]);
    shop.create(deployment);
    shop.apply("{kind: NetworkPolicy, metadata: {name: deny-all}, spec: {podSelector: {}, policyTypes: [Ingress]}}");
    fleet.place(&shop, json!({}));
    fleet.wait_for(&shop.namespace, "Applied", "True");
    assert_eq!(there.get("Deployment", "web")["spec"], shop.get("Deployment", "web")["spec"]);

    shop.patch("Deployment", "web", json!({"spec": {"replicas": 2}}));
    there.patch("NetworkPolicy", "deny-all", json!({"spec": {"podSelector": {"matchLabels": {"app": "none"}}}}));
    for (kind, name) in [("Deployment", "web"), ("NetworkPolicy", "deny-all")] {
        eventually(|| assert_eq!(there.get(kind, name)["spec"], shop.get(kind, name)["spec"]));
    }
    assert_eq!(member.deleted(), [""; 0]);
}
