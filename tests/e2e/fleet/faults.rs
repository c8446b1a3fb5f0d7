//! Whatever breaks, nothing is wrongly removed from a member, and all converges afterwards.

use reqwest::Method;

use super::setup::*;
use crate::rig::*;

/// A namespace with the ConfigMaps `settings` and `spare`, a Secret and a Widget, placed on a member.
fn placed(fleet: &Fleet) -> (Member, Api, Api) {
    let (member, shop) = (fleet.join(0), fleet.new_namespace());
    ["settings", "spare"].iter().for_each(|name| set_map(&shop, name, "blue"));
    shop.apply("{kind: Secret, metadata: {name: key}}");
    shop.apply("{kind: Widget, metadata: {name: widget}}");
    fleet.place(&shop, json!({}));
    fleet.wait_for(&shop.namespace, "Available", "True");
    let there = member.side_of(&shop);
    wait_for_map(&there, "spare", "blue");
    eventually(|| assert!(there.exists("Secret", "key") && there.exists("Widget", "widget")));
    (member, shop, there)
}

/// Shows that an edit and a deletion get through, while the status names what cannot be read.
fn assert_the_rest_flows(fleet: &Fleet, shop: &Api, there: &Api, unreadable: &str) {
    set_map(shop, "settings", "green");
    shop.delete("ConfigMap", "spare");
    wait_for_map(there, "settings", "green");
    wait_until_gone(there, "ConfigMap", "spare");
    eventually(|| {
        let synchronized =
            condition(&fleet.wait_for(&shop.namespace, "Applied", "True"), &format!("{CRP}WorkSynchronized"));
        assert_contains(synchronized["message"].clone(), &[unreadable]);
    });
}

#[test]
fn an_agent_cut_off_from_the_hub_removes_nothing_even_after_a_restart() {
    let fleet = Fleet::start();
    let (member, shop, there) = placed(&fleet);
    member.hub_link.cut("");
    set_map(&shop, "settings", "green");
    shop.delete("ConfigMap", "spare");
    member.agent.restart();
    member.agent.wait_for_problem("member-agent", &["cluster hub"]);
    assert_eq!(member.deleted(), [""; 0]);

    member.hub_link.heal();
    wait_for_map(&there, "settings", "green");
    wait_until_gone(&there, "ConfigMap", "spare");
    fleet.wait_for(&shop.namespace, "Available", "True");
    assert_eq!(member.deleted(), ["spare"]);
}

#[test]
fn a_forbidden_kind_neither_blocks_the_rest_nor_is_pruned() {
    let fleet = Fleet::start();
    let (member, shop, there) = placed(&fleet);
    let names = |path, list: &str| -> Vec<Value> {
        let answer = fleet.request(Method::GET, path, None).unwrap();
        answer[list].as_array().unwrap().iter().map(|it| it["name"].clone()).filter(|name| name != "secrets").collect()
    };
    let rules = fleet.get("ClusterRole", &fleet.role)["rules"].take();
    let mut narrowed = rules.as_array().unwrap().clone();
    narrowed[0]["apiGroups"] = json!(names("/apis", "groups"));
    narrowed.push(json!({"apiGroups": [""], "resources": names("/api/v1", "resources"), "verbs": rules[0]["verbs"]}));
    fleet.patch("ClusterRole", &fleet.role, json!({ "rules": narrowed }));
    let as_host = shop.as_user(fleet.placement.user());
    eventually(|| as_host.request(Method::GET, &shop.path("Secret", ""), None).unwrap_err());
    // The new process has never seen a Secret.
    fleet.placement.restart();
    assert_the_rest_flows(&fleet, &shop, &there, "Secret (Forbidden)");
    assert_eq!(member.deleted(), ["spare"]);

    shop.delete("Secret", "key");
    fleet.patch("ClusterRole", &fleet.role, json!({ "rules": rules }));
    wait_until_gone(&there, "Secret", "key");
    fleet.wait_for(&shop.namespace, "WorkSynchronized", "True");
}

#[test]
fn a_kind_forbidden_on_the_member_blocks_nothing_else_and_is_pruned_once_allowed() {
    let fleet = Fleet::start();
    let (member, shop, there) = placed(&fleet);
    member.own_link.answer("secrets", 403);
    member.agent.restart();
    shop.delete("Secret", "key");
    set_map(&shop, "settings", "green");
    wait_for_map(&there, "settings", "green");
    assert!(there.exists("Secret", "key"));

    member.own_link.heal();
    wait_until_gone(&there, "Secret", "key");
    fleet.wait_for(&shop.namespace, "Available", "True");
    assert_eq!(member.deleted(), ["key"]);
}

#[test]
fn a_kind_that_never_syncs_neither_blocks_the_rest_nor_is_pruned() {
    let mut fleet = Fleet::start();
    let (member, shop, there) = placed(&fleet);
    fleet.link.answer("widgets", 500);
    fleet.placement = fleet.placement.timer("sync-wait", "2s").start();
    assert_the_rest_flows(&fleet, &shop, &there, "Widget.example.com (NotSynced)");

    fleet.link.heal();
    fleet.wait_for(&shop.namespace, "WorkSynchronized", "True");
    assert_eq!(member.deleted(), ["spare"]);
}

#[test]
fn a_group_whose_api_is_down_neither_blocks_the_rest_nor_is_pruned() {
    let fleet = Fleet::start();
    let (member, shop, there) = placed(&fleet);
    // Hands the Widgets' group to an aggregated server that does not exist.
    let spec = json!({"service": {"namespace": "default", "name": "absent"}, "insecureSkipTLSVerify": true});
    fleet.patch("APIService", "v1.example.com", json!({"metadata": {"labels": null}, "spec": spec}));
    fleet.wait_for(&shop.namespace, "WorkSynchronized", "False");
    fleet.placement.restart();
    assert_the_rest_flows(&fleet, &shop, &there, "example.com (Stale)");

    fleet.delete("APIService", "v1.example.com");
    fleet.wait_for(&shop.namespace, "WorkSynchronized", "True");
    assert_eq!(member.deleted(), ["spare"]);
}

#[test]
fn a_delete_missed_in_a_watch_gap_wakes_the_placement_and_the_hubs_restart_removes_nothing_else() {
    let fleet = Fleet::start();
    let (member, shop, there) = placed(&fleet);
    fleet.link.cut("configmaps");
    shop.delete("ConfigMap", "spare");
    fleet.expire_watches();
    fleet.link.heal();

    wait_until_gone(&there, "ConfigMap", "spare");
    fleet.wait_for(&shop.namespace, "WorkSynchronized", "True");
    fleet.wait_for(&shop.namespace, "Available", "True");
    assert_eq!(member.deleted(), ["spare"]);
}

#[test]
fn a_host_killed_just_after_any_kind_of_write_loses_nothing() {
    let fleet = Fleet::start();
    let (member, shop) = (fleet.join(0), fleet.new_namespace());
    let (there, large) = (member.side_of(&shop), kib(450));
    set_map(&shop, "anchor", &large);
    fleet.place(&shop, json!({}));

    let mut removed = Vec::new();
    for (host, link, write) in [
        (&fleet.placement, &fleet.link, "POST works"),
        (&fleet.placement, &fleet.link, "PUT works"),
        (&member.agent, &member.own_link, "POST appliedworks"),
        (&member.agent, &member.own_link, "PATCH appliedworks"),
        (&member.agent, &member.own_link, "PATCH configmaps"),
        (&member.agent, &member.own_link, "DELETE configmaps"),
    ] {
        let (moving, spare) = (unique("moving"), unique("spare"));
        [&moving, &spare].iter().for_each(|name| set_map(&shop, name, "small"));
        let uid = wait_for_map(&there, &moving, "small");
        wait_for_map(&there, &spare, "small");
        fleet.wait_for(&shop.namespace, "Available", "True");

        // The server acts on the write, and the host never learns of it.
        let earlier = link.requests(write).len();
        link.cut_after(write, 0);
        set_map(&shop, &moving, &large);
        shop.delete("ConfigMap", &spare);
        eventually(|| assert!(link.requests(write).len() > earlier, "no {write}"));
        host.kill();
        link.heal();
        host.restart();

        assert_eq!(wait_for_map(&there, &moving, &large), uid, "{write}");
        wait_until_gone(&there, "ConfigMap", &spare);
        removed.push(spare);
        removed.sort();
        assert_eq!(member.deleted(), removed, "{write}");

        shop.delete("ConfigMap", &moving);
        wait_until_gone(&there, "ConfigMap", &moving);
        wait_until_gone(&member, "AppliedWork", &format!("{}-work-1", shop.namespace));
        removed.push(moving);
    }
}

#[test]
fn a_rollout_completes_when_placement_is_swapped_in_the_middle_of_it() {
    let next = Component::plugin("placement").tagged("next").precompiled();
    let fleet = Fleet::start();
    let (first, second, shop) = (fleet.join(0), fleet.join(1), fleet.new_namespace());
    let (name, pid) = (&shop.namespace, fleet.placement.pid());
    set_map(&shop, "settings", "blue");
    fleet.place(&shop, json!({}));
    wait_for_map(&second.side_of(&shop), "settings", "blue");

    // Members are written to in the order of their names.
    let (early, late) = if first.name < second.name { (&first, &second) } else { (&second, &first) };
    fleet.link.freeze(&format!("PUT fleet-member-{}/works", late.name));
    set_map(&shop, "settings", "green");
    wait_for_map(&early.side_of(&shop), "settings", "green");
    fleet.placement.write("placement.wasm", &next);
    fleet.placement.wait_until_running("placement", &next);
    assert_eq!(late.side_of(&shop).get("ConfigMap", "settings")["data"]["value"], "blue");

    // The old version's write is lost, so it is the new one that finishes.
    fleet.link.cut("PUT works");
    fleet.link.spare_new_requests();
    wait_for_map(&late.side_of(&shop), "settings", "green");
    fleet.wait_for(name, "Available", "True");
    assert_eq!((fleet.placement.pid(), first.deleted(), second.deleted()), (pid, vec![], vec![]));
}
