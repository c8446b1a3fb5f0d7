//! A placement's `strategy`.

use super::setup::*;
use crate::rig::*;

fn image_in(namespace: &Api) -> Value {
    namespace.get("Deployment", "web").pointer("/spec/template/spec/containers/0/image").cloned().unwrap_or_default()
}

#[test]
fn of_three_members_a_change_that_never_becomes_available_reaches_one_and_its_fix_all() {
    let fleet = Fleet::start();
    let (mut members, shop) = ([0, 1, 2].map(|number| fleet.join(number)), fleet.new_namespace());
    members.sort_by(|a, b| a.name.cmp(&b.name));
    let (name, sides) = (&shop.namespace, members.each_ref().map(|member| member.side_of(&shop)));
    let images = || sides.each_ref().map(image_in);
    shop.apply(DEPLOYMENT);
    fleet.place_with(&shop, json!({"rollingUpdate": {"maxUnavailable": 1}}));
    sides.iter().for_each(roll_out);
    fleet.wait_for(name, "Available", "True");

    shop.apply(DEPLOYMENT.replace("image: web", "image: bad"));
    fleet.wait_for(name, "Available", "False");
    fleet.placement.restart();
    eventually(|| assert!(fleet.reconciled().contains(name)));
    fleet.placement.wait_until_idle("placement");
    fleet.wait_for(name, "RolloutStarted", "False");
    assert_eq!(images(), ["bad", "web", "web"]);

    shop.apply(DEPLOYMENT.replace("image: web", "image: fix"));
    for (side, expected) in sides.iter().zip([["fix", "web", "web"], ["fix", "fix", "web"], ["fix", "fix", "fix"]]) {
        eventually(|| assert_eq!(images(), expected));
        roll_out(side);
    }
    fleet.wait_for(name, "Available", "True");
}

#[test]
fn the_unavailable_period_passes_between_members_whose_objects_cannot_be_tracked() {
    let fleet = Fleet::start();
    let (members, shop) = ([0, 1].map(|number| fleet.join(number)), fleet.new_namespace());
    shop.apply("{kind: Widget, metadata: {name: widget}, spec: {size: 1}}");
    fleet.place_with(&shop, json!({"rollingUpdate": {"unavailablePeriodSeconds": 3}}));
    fleet.wait_for(&shop.namespace, "Available", "True");

    shop.patch("Widget", "widget", json!({"spec": {"size": 2}}));
    let [first, second] = members.each_ref().map(|member| {
        eventually(|| assert_eq!(member.side_of(&shop).get("Widget", "widget")["spec"]["size"], 2));
        let writes = eventually(|| member.agent.requests().writes().resource("widgets").get(1).cloned().unwrap());
        writes.received.parse::<k8s_openapi::jiff::Timestamp>().unwrap()
    });
    // A condition's time is cut to the second.
    assert!(first.duration_until(second).as_secs().abs() >= 2, "{first} and {second}");
}

#[test]
fn a_move_reaches_no_more_new_members_than_max_surge_allows() {
    let fleet = Fleet::start();
    let (members, shop) = (["a", "b", "c", "d"].map(|name| fleet.pretend_member(name)), fleet.new_namespace());
    let name = &shop.namespace;
    let place_on = |members: &[String], surge: u32| {
        let spec = json!({
            "resourceSelectors": [by_name(name)],
            "policy": {"placementType": "PickFixed", "clusterNames": members},
            "strategy": {"rollingUpdate": {"maxUnavailable": 0, "maxSurge": surge}},
        });
        fleet.apply(json!({"kind": CRP, "metadata": {"name": name}, "spec": spec}));
    };
    let placed = || members.each_ref().map(|member| fleet.works_of(member).exists("Work", &format!("{name}-work")));
    place_on(&members[..2], 1);
    fleet.wait_for(name, "WorkSynchronized", "True");

    for (surge, is_started, expected) in [(1, "False", [true, true, true, false]), (2, "True", [true; 4])] {
        place_on(&members[2..], surge);
        fleet.wait_for(name, "RolloutStarted", is_started);
        assert_eq!(placed(), expected, "with maxSurge {surge}");
    }
}

#[test]
fn namespace_only_brings_no_contents_and_an_owned_object_is_taken_over_only_with_allow_co_ownership() {
    let fleet = Fleet::start();
    let (member, shop) = (fleet.join(0), fleet.new_namespace());
    let (name, there) = (&shop.namespace, member.side_of(&shop));
    let place = |scope: &str, allow: bool| {
        let mut selector = by_name(name);
        selector["selectionScope"] = json!(scope);
        let strategy = json!({"applyStrategy": {"whenToTakeOver": "Always", "allowCoOwnership": allow}});
        let spec = json!({"resourceSelectors": [selector], "strategy": strategy});
        fleet.apply(json!({"kind": CRP, "metadata": {"name": name}, "spec": spec}));
    };
    set_map(&shop, "settings", "blue");
    place("NamespaceOnly", false);
    fleet.wait_for(name, "Available", "True");
    assert!(member.exists("Namespace", name) && !there.exists("ConfigMap", "settings"));

    let uid = member.get("Namespace", name)["metadata"]["uid"].take();
    let owners = json!([{"apiVersion": "v1", "kind": "Namespace", "name": name, "uid": uid}]);
    there.apply(json!({"kind": "ConfigMap", "metadata": {"name": "settings", "ownerReferences": owners}}));
    place("NamespaceWithResources", false);
    let status = fleet.wait_for(name, "Applied", "False");
    assert_contains(status["placementStatuses"][0]["failedPlacements"].to_string(), &["allowCoOwnership"]);
    assert_eq!(there.get("ConfigMap", "settings")["data"], Value::Null);

    place("NamespaceWithResources", true);
    wait_for_map(&there, "settings", "blue");
}

#[test]
fn report_diff_writes_nothing_external_holds_a_change_and_abandon_deletes_nothing() {
    let fleet = Fleet::start();
    let (member, shop) = (fleet.join(0), fleet.new_namespace());
    let (name, there) = (&shop.namespace, member.side_of(&shop));
    member.apply(json!({"kind": "Namespace", "metadata": {"name": name}}));
    set_map(&there, "settings", "theirs");
    ["settings", "new"].iter().for_each(|map| set_map(&shop, map, "blue"));
    fleet.place_with(&shop, json!({"applyStrategy": {"type": "ReportDiff"}}));
    let status = fleet.wait_for(name, "DiffReported", "True");
    let diffs = status["placementStatuses"][0]["diffedPlacements"].as_array().unwrap().iter();
    let diffs: Value = diffs.map(|it| json!([it["name"], it["observedDiffs"][0]["path"]])).collect();
    assert_eq!(diffs, json!([["new", "/"], ["settings", "/data/value"]]));
    assert_eq!(member.agent.requests().writes().len(), 0);

    there.delete("ConfigMap", "settings");
    fleet.place_with(&shop, json!({"type": "RollingUpdate"}));
    fleet.wait_for(name, "Available", "True");
    fleet.place_with(&shop, json!({"type": "External", "deleteStrategy": {"propagationPolicy": "Abandon"}}));
    fleet.wait_for(name, "Available", "True");
    set_map(&shop, "settings", "green");
    fleet.wait_for(name, "RolloutStarted", "False");

    fleet.delete(CRP, name);
    wait_until_gone(&fleet.works_of(&member.name), "Work", &format!("{name}-work"));
    let later = fleet.new_namespace();
    fleet.place(&later, json!({}));
    round_trip(&later, &member.side_of(&later));
    wait_for_map(&there, "settings", "blue");
    assert_eq!(member.deleted(), [""; 0]);
}
