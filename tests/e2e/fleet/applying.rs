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
fn an_object_that_was_there_first_is_reported_and_neither_overwritten_nor_removed() {
    let fleet = Fleet::start();
    let (member, shop) = (fleet.join(0), fleet.new_namespace());
    let (name, there) = (&shop.namespace, member.side_of(&shop));
    member.apply(json!({"kind": "Namespace", "metadata": {"name": name}}));
    ["kept", "yielded"].iter().for_each(|map| set_map(&there, map, "theirs"));
    ["kept", "yielded", "new"].iter().for_each(|map| set_map(&shop, map, "ours"));
    fleet.place(&shop, json!({}));

    wait_for_map(&there, "new", "ours");
    eventually(|| {
        let status = fleet.wait_for(name, "Applied", "False");
        let failures = status["placementStatuses"][0]["failedPlacements"].as_array().unwrap();
        assert_eq!(failures.iter().map(|it| &it["name"]).collect::<Vec<_>>(), [name, "kept", "yielded"]);
        assert!(failures.iter().all(|it| it["condition"]["reason"] == "AlreadyExists"));
    });
    there.delete("ConfigMap", "yielded");
    wait_for_map(&there, "yielded", "ours");

    fleet.delete(CRP, name);
    wait_until_gone(&member, "AppliedWork", &format!("{name}-work"));
    assert_eq!(member.deleted(), ["new", "yielded"]);
    assert_eq!(there.get("ConfigMap", "kept")["data"]["value"], "theirs");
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
fn an_object_that_the_member_refuses_holds_up_no_other() {
    let fleet = Fleet::start();
    let (member, shop) = (fleet.join(0), fleet.new_namespace());
    let (name, there) = (&shop.namespace, member.side_of(&shop));
    set_map(&shop, "frozen", "old");
    fleet.place(&shop, json!({}));
    wait_for_map(&there, "frozen", "old");
    there.patch("ConfigMap", "frozen", json!({"immutable": true}));

    set_map(&shop, "frozen", "new");
    set_map(&shop, "later", "new");
    wait_for_map(&there, "later", "new");
    let failure = fleet.wait_for(name, "Applied", "False")["placementStatuses"][0]["failedPlacements"][0].take();
    assert_eq!(failure["name"], "frozen");
    assert_contains(failure["condition"]["message"].clone(), &["immutable"]);

    there.delete("ConfigMap", "frozen");
    wait_for_map(&there, "frozen", "new");
    fleet.wait_for(name, "Applied", "True");
}
