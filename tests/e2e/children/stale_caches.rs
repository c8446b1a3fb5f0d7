//! No cache that lags causes a delete, and none holds up a delete that is due.

use std::{thread, time::Duration};

use super::*;

/// With a cache frozen that says `child` is unwanted, and a server that says it is wanted.
fn assert_only_the_unwanted_child_is_pruned(family: &Family, child: &str) {
    let planted = family.plant(child, json!({}));
    let unwanted = format!("{child}-unwanted");
    family.plant(&unwanted, json!({}));
    family.expect(json!({unwanted: null}));
    family.assert(json!({child: {"metadata": {"uid": planted["metadata"]["uid"]}}}));
    assert!(family.deletes().iter().all(|name| name.ends_with("-unwanted")), "{:?}", family.deletes());
}

#[test]
fn a_frozen_watch_of_the_owner_causes_no_prune_and_delays_none() {
    let family = Family::running("");
    family.create(json!({}));
    family.freeze_watch("widgets");
    family.patch(OWNER, json!({"spec": {"children": {FAR: {}}}}));
    assert_only_the_unwanted_child_is_pruned(&family, FAR);
}

#[test]
fn a_frozen_watch_of_an_object_that_was_got_or_listed_causes_no_prune_and_delays_none() {
    for read in ["object", "listed"] {
        let (family, switch) = (Family::running(""), "ServiceAccount ns1/switch");
        family.create(json!({"children": {FAR: {}}, "onlyIf": {FAR: {read: switch}}}));
        family.freeze_watch("serviceaccounts");
        family.put(switch, json!({}));
        assert_only_the_unwanted_child_is_pruned(&family, FAR);
    }
}

#[test]
fn a_frozen_watch_of_a_named_secret_causes_no_prune_and_delays_none() {
    let family = Family::running("");
    family.restart_with("", |spec| spec["secrets"] = yaml("token: {namespace: ns1, name: switch, key: k}"));
    family.create(json!({"children": {FAR: {}}, "onlyIf": {FAR: {"secret": "token"}}}));
    family.freeze_watch("secrets switch");
    family.put("Secret ns1/switch", json!({"stringData": {"k": "1"}}));
    assert_only_the_unwanted_child_is_pruned(&family, FAR);
}

#[test]
fn a_stale_list_of_served_kinds_causes_no_prune_and_delays_none() {
    let (family, group) = (Family::running(""), unique("g") + ".example.com");
    family.create(json!({"children": {FAR: {}}, "onlyIf": {FAR: {"group": group}}}));
    family.freeze_watch("customresourcedefinitions");
    family.freeze_watch("apiservices");
    family.ns1.apply(Api::crd(&group, "Gadget", Scope::Namespaced));
    assert_only_the_unwanted_child_is_pruned(&family, FAR);
}

#[test]
fn an_owner_that_a_frozen_watch_never_showed_keeps_its_children_past_the_grace_period() {
    let family = Family::with("", impatient);
    family.freeze_watch("widgets");
    family.put_owner(json!({"children": {FAR: {}}}));
    family.plant(FAR, json!({}));
    family.assert(json!({FAR: uid("$far")}));
    family.outlast_grace();
    family.outlast_grace();
    family.assert(json!({FAR: uid("$far")}));
}

#[test]
fn an_owner_that_came_back_behind_a_frozen_watch_is_not_pruned_for_having_left() {
    let family = Family::with("pruneOnLeave: true", impatient);
    family.create(json!({"children": {FAR: {}}}));
    family.ns1.label("Widget", "w", "family", "no");
    family.expect(json!({FAR: null}));

    family.freeze_watch("widgets");
    family.ns1.label("Widget", "w", "family", "yes");
    family.plant(FAR, json!({}));
    family.outlast_grace();
    family.assert(json!({FAR: {}}));
}

#[test]
fn a_frozen_watch_of_the_owner_causes_no_replacement() {
    let family = Family::running("");
    let immutable = |value: &str| json!({"immutable": true, "data": {"k": value}});
    family.put(FAR, json!({}));
    family.create(json!({"replaceImmutable": true, "children": {FAR: immutable("MQ==")}}));
    family.freeze_watch("widgets");
    let owner = family.patch(OWNER, json!({"spec": {"children": {FAR: immutable("Mg==")}}}));

    // In one write, the foreign object becomes the child that another replica would have made.
    let planted = family.patch(FAR, family.marked(&family.name, "w", FAR, immutable("Mg==")));
    family.reconciled(&owner);
    family.assert(json!({FAR: {"metadata": {"uid": planted["metadata"]["uid"]}, "data": {"k": "Mg=="}}}));
    assert_eq!(family.deletes(), [""; 0]);
}

/// The garbage collector would delete a child that got back its reference to an owner that is gone.
#[test]
fn an_orphaning_delete_behind_a_frozen_watch_still_releases_the_children() {
    let family = Family::running("");
    family.create_both();
    family.freeze_watch("widgets");
    family.delete_with(OWNER, "Orphan");
    family.expect(json!({OWNER: null}));
    let before = family.reconciles();
    family.ns2.annotate("Secret", "far", "nudge", "1");
    eventually(|| assert!(family.reconciles() > before));

    family.proxy.heal();
    family.expect(json!({NEAR: owners::released("$near"), FAR: owners::released("$far")}));
}

#[test]
fn a_prune_arrives_although_an_object_that_was_read_never_stops_changing() {
    let (family, busy) = (Family::running(""), "ServiceAccount ns1/busy");
    family.put(busy, json!({}));
    family.create(json!({"children": {NEAR: {}, FAR: {}}, "onlyIf": {NEAR: {"object": busy}}}));
    family.proxy.delay("serviceaccounts watch=true", Duration::from_millis(500));
    let touch = || family.ns1.annotate("ServiceAccount", "busy", "count", unique("n"));
    touch();
    thread::scope(|scope| {
        let pruning = scope.spawn(|| {
            family.patch(OWNER, json!({"spec": {"children": {FAR: null}}}));
            family.expect(json!({FAR: null}));
        });
        while !pruning.is_finished() {
            touch();
        }
    });
    assert_eq!(family.deletes(), ["far"]);
}

#[test]
fn nothing_is_pruned_while_the_server_cannot_confirm_a_read() {
    let (family, switch) = (Family::running(""), "ServiceAccount ns1/switch");
    family.put(switch, json!({}));
    family.create(json!({"children": {NEAR: {}, FAR: {}}, "onlyIf": {NEAR: {"object": switch}}}));
    eventually(|| assert_eq!(family.proxy.requests("serviceaccounts watch=true").len(), 1));
    let asked = || family.proxy.requests("GET serviceaccounts").len();
    let before = asked();
    family.proxy.answer("GET serviceaccounts", 403);
    family.patch(OWNER, json!({"spec": {"children": {FAR: null}}}));
    eventually(|| assert!(asked() >= before + 2));
    assert_eq!(family.deletes(), [""; 0]);

    family.proxy.heal();
    family.expect(json!({FAR: null}));
}

#[test]
fn a_frozen_watch_of_the_children_harms_no_object_that_took_the_name_of_one() {
    let (family, other) = (Family::running(""), "Secret ns2/other");
    family.create(json!({"children": {FAR: {}, other: {}}}));
    family.settle();
    family.freeze_watch("secrets");
    for name in [FAR, other] {
        family.delete(name);
        family.put(name, json!({}));
    }
    let version = |pattern: &str| json!({"metadata": {"resourceVersion": pattern}});
    let untouched = json!({FAR: version("$far"), other: version("$other")});
    family.assert(untouched.clone());

    family.change(json!({"children": {FAR: {"data": {"k": "MQ=="}}, other: null}}));
    family.expect(json!({OWNER: {"status": {"foreign": ["far"], "failed": []}}}));
    family.assert(untouched);
}

#[test]
fn a_reconcile_that_deletes_nothing_makes_no_live_read() {
    let (family, switch) = (Family::running(""), "ServiceAccount ns1/switch");
    family.restart_with("", |spec| spec["secrets"] = yaml("token: {namespace: ns1, name: token, key: k}"));
    family.put(switch, json!({}));
    family.put("Secret ns1/token", json!({"stringData": {"k": "1"}}));
    let wanted = json!({"data": {"k": "1"}});
    let only_if = json!({NEAR: {"object": switch}, FAR: {"secret": "token"}});
    family.create(json!({"children": {NEAR: wanted, FAR: {}}, "onlyIf": only_if}));
    family.expect(json!({NEAR: {}, FAR: {}}));
    let repair = || {
        family.patch(NEAR, json!({"data": {"k": "drift"}}));
        family.expect(json!({NEAR: wanted}));
    };
    repair();

    // Other tests' CRDs cause discovery, which names no resource.
    let requests = || family.host.requests().matching(|it| it.verb != "watch" && !it.resource.is_empty());
    let before = requests().len();
    repair();
    repair();
    let since: Vec<_> = requests()[before..].iter().map(|it| format!("{} {}", it.verb, it.name)).collect();
    assert_eq!(since, ["patch near", "patch near"]);
}
