//! Members: their access, their health, how they are picked, and their leaving.

use reqwest::Method;

use super::setup::*;
use crate::rig::*;

#[test]
fn an_agent_may_touch_its_own_works_and_membership_and_nothing_more() {
    let fleet = Fleet::start();
    let (member, other, shop) = (fleet.join(0), fleet.pretend_member("other"), fleet.new_namespace());
    fleet.place(&shop, json!({"placementType": "PickFixed", "clusterNames": [member.name]}));
    fleet.wait_for(&shop.namespace, "Available", "True");

    let (own, work) = (fleet.works_of(&member.name), format!("{}-work", shop.namespace));
    for (method, path, allowed) in [
        (Method::GET, own.path("Work", ""), true),
        (Method::GET, fleet.path("MemberCluster", &member.name), true),
        (Method::DELETE, own.path("Work", &work), false),
        (Method::DELETE, fleet.path("MemberCluster", &member.name), false),
        (Method::GET, own.path("Secret", ""), false),
        (Method::GET, fleet.works_of(&other).path("Work", ""), false),
        (Method::GET, fleet.path("MemberCluster", &other), false),
        (Method::GET, fleet.path("MemberCluster", ""), false),
        (Method::GET, fleet.path(CRP, ""), false),
    ] {
        let code = fleet.as_user(&member.identity).request(method, &path, None).err().map(|it| it["code"].clone());
        assert_eq!(code, (!allowed).then(|| json!(403)), "{path}");
    }

    let binding = format!("fleet-member-{}", member.name);
    own.delete("RoleBinding", &binding);
    eventually(|| assert!(own.exists("RoleBinding", &binding)));
}

#[test]
fn a_member_that_leaves_keeps_its_objects_and_loses_its_access() {
    let fleet = Fleet::start();
    let (member, shop) = (fleet.join(0), fleet.new_namespace());
    let access = format!("fleet-member-{}", member.name);
    set_map(&shop, "settings", "blue");
    fleet.place(&shop, json!({}));
    let uid = wait_for_map(&member.side_of(&shop), "settings", "blue");

    // With these rights the agent sees its Work go.
    let rights =
        json!([{"apiGroups": ["*"], "resources": ["works", "memberclusters"], "verbs": ["get", "list", "watch"]}]);
    fleet.allow(&member.identity, rights);
    fleet.delete("MemberCluster", &member.name);
    wait_until_gone(&fleet, "MemberCluster", &member.name);
    assert!(!fleet.exists("ClusterRoleBinding", &access));
    eventually(|| assert_eq!(picked(&fleet.wait_for(&shop.namespace, "Scheduled", "True")), [""; 0]));
    wait_until_gone(&fleet, "Namespace", &access);
    member.agent.wait_until_idle("member-agent");
    assert_eq!((wait_for_map(&member.side_of(&shop), "settings", "blue"), member.deleted()), (uid, vec![]));
}

#[test]
fn a_silent_member_keeps_what_it_has_and_gets_nothing_new_until_it_is_heard() {
    let fleet = Fleet::start();
    let (member, old, new) = (fleet.pretend_member("member"), fleet.new_namespace(), fleet.new_namespace());
    let policy = json!({"placementType": "PickFixed", "clusterNames": [member]});
    fleet.place(&old, policy.clone());
    fleet.wait_for(&old.namespace, "Scheduled", "True");

    // No event marks the moment at which this one becomes too old.
    fleet.heartbeat(&member, 297);
    assert_eq!(fleet.wait_for_member(&member, "Healthy", "False")["reason"], "HeartbeatLapsed");
    fleet.place(&new, policy);
    let scheduled = condition(&fleet.wait_for(&new.namespace, "Scheduled", "False"), &format!("{CRP}Scheduled"));
    assert_eq!(scheduled["reason"], "SchedulingPolicyUnfulfilled");
    set_map(&old, "marker", "here");
    eventually(|| assert_contains(json!(fleet.works_of(&member).list("Work")).to_string(), &["marker"]));

    fleet.heartbeat(&member, 0);
    assert_eq!(picked(&fleet.wait_for(&new.namespace, "Scheduled", "True")), [&member]);
}

#[test]
fn pick_n_sticks_to_its_members_and_makes_up_a_shortfall_when_it_can() {
    let fleet = Fleet::start();
    let ([a, b, c], shop) = (["a", "b", "c"].map(|prefix| fleet.pretend_member(prefix)), fleet.new_namespace());
    let name = &shop.namespace;
    let taint = |member, taints: Value| fleet.patch("MemberCluster", member, json!({"spec": {"taints": taints}}));
    let gpu = json!([{"key": "gpu", "effect": "NoSchedule"}]);
    let pick = |number: u32| fleet.place(&shop, json!({"placementType": "PickN", "numberOfClusters": number}));
    pick(1);
    assert_eq!(picked(&fleet.wait_for(name, "Scheduled", "True")), [&c]);

    for member in [&c, &b] {
        let generation = taint(member, gpu.clone())["metadata"]["generation"].take();
        eventually(|| assert_eq!(fleet.wait_for_member(member, "Joined", "True")["observedGeneration"], generation));
    }
    fleet.placement.restart();
    pick(3);
    assert_eq!(picked(&fleet.wait_for(name, "Scheduled", "False")), [&a, &c]);

    taint(&b, json!([]));
    assert_eq!(picked(&fleet.wait_for(name, "Scheduled", "True")), [&a, &b, &c]);
}
