//! What is an order to delete, and what is none.

use super::*;

#[test]
fn an_order_stands_until_the_agent_answers_or_the_object_is_back() {
    let hub = Hub::placed_on(&["east"], json!({}));
    hub.delete(&map_key("settings"));
    hub.settle();
    hub.set_map("later", "blue");
    hub.settle();
    assert_eq!(hub.work("east"), "shop later -settings");

    hub.set_map("settings", "blue");
    hub.delete(&map_key("later"));
    hub.settle();
    assert_eq!(hub.work("east"), "shop settings -later");
    hub.report("east", true, "Available");
    assert_eq!(hub.work("east"), "shop settings");
}

#[test]
fn a_report_on_a_generation_that_a_restore_undid_answers_no_order() {
    let hub = Hub::placed_on(&["east"], json!({}));
    hub.delete(&map_key("settings"));
    hub.settle();
    let (mut status, generation) = (json!({}), object(hub.get(&work_key("east"))).generation());
    Condition::new(work::APPLIED, true, "Applied", "").observing(generation).set_in(&mut status, runtime::now());
    for other_orders in [None, Some(Condition::new(work::ORDERS_READ, true, "OrdersRead", "another digest"))] {
        other_orders.into_iter().for_each(|it| it.observing(generation).set_in(&mut status, runtime::now()));
        hub.patch(&work_key("east"), json!({ "status": status }));
        hub.settle();
        assert_eq!(hub.work("east"), "shop -settings");
    }
}

#[test]
fn a_deleted_placement_waits_for_no_agent_and_its_works_carry_the_orders() {
    let hub = Hub::placed_on(&["east"], json!({}));
    hub.delete(&placement_key("shop"));
    hub.settle();
    assert_eq!((hub.get(&placement_key("shop")), &*hub.work("east")), (Value::Null, "-settings -shop"));
    hub.report("east", true, "Available");
    assert_eq!(hub.work("east"), "none");
}

#[test]
fn a_placement_that_may_not_mean_to_delete_orders_nothing() {
    for strategy in [
        json!({"deleteStrategy": {"propagationPolicy": "Abandon"}}),
        json!({"deleteStrategy": {"propagationPolicy": "Orphan"}}),
        json!({"deleteStrategy": {"policy": "Abandon"}}),
        json!({"deletionStrategy": {"propagationPolicy": "Abandon"}}),
        json!({"applyStrategy": {"type": "ReportDiff"}}),
    ] {
        let hub = Hub::placed_on(&["east"], json!({}));
        hub.place("shop", json!({ "strategy": strategy }));
        hub.delete(&placement_key("shop"));
        hub.settle();
        assert_eq!((hub.get(&placement_key("shop")), &*hub.work("east")), (Value::Null, "none"), "{strategy}");
    }
}

#[test]
fn a_placement_that_goes_with_its_crd_or_behind_our_back_leaves_its_works() {
    let hub = Hub::placed_on(&["east"], json!({}));
    let placement = hub.lose(&placement_key("shop"));
    hub.settle();
    assert_eq!(hub.work("east"), "shop settings");

    hub.put(placement);
    hub.settle();
    let crd = hub.keys(&crd_kind()).remove(0);
    hub.patch(&crd, json!({"metadata": {"finalizers": ["customresourcecleanup.apiextensions.k8s.io"]}}));
    [crd, placement_key("shop")].iter().for_each(|key| hub.delete(key));
    hub.settle();
    assert_eq!((hub.get(&placement_key("shop")), &*hub.work("east")), (Value::Null, "shop settings"));
}

#[test]
fn a_restore_orders_nothing_whatever_comes_back_last() {
    let keys = [work_key("east"), placement_key("shop"), map_key("settings")];
    for (last, is_marked) in (0..keys.len()).flat_map(|last| [(last, true), (last, false)]) {
        let hub = Hub::placed_on(&["east"], json!({}));
        if !is_marked {
            hub.patch(&keys[0], json!({"metadata": {"annotations": {"pintle.dev/placement-uid": null}}}));
        }
        let mut backup = Vec::from(keys.each_ref().map(|key| hub.lose(key)));
        let last = backup.remove(last);
        backup.iter().for_each(|object| drop(hub.put(object)));
        hub.settle();
        assert!(!hub.work("east").contains('-'), "{}", hub.work("east"));
        hub.put(last);
        hub.settle();
        assert_eq!(hub.work("east"), "shop settings");
    }
}

#[test]
fn a_member_whose_works_are_restored_before_it_stays_picked() {
    let hub = Hub::with_members(&["east", "west"]);
    hub.place("shop", json!({"policy": {"placementType": "PickN", "numberOfClusters": 1}}));
    let work = hub.get(&work_key("west"));
    hub.lose(&member_key("west"));
    hub.put(work);
    hub.settle();
    assert_eq!([hub.work("east"), hub.work("west")], ["none", "shop settings"]);
}

#[test]
fn an_object_that_passes_to_another_placement_is_kept_until_that_has_it() {
    let hub = Hub::placed_on(&["east"], json!({}));
    hub.place("next", json!({"strategy": {"type": "External"}}));
    hub.delete(&placement_key("shop"));
    hub.settle();
    assert_eq!((hub.get(&placement_key("shop")), &*hub.work("east")), (Value::Null, "shop settings"));

    hub.place("next", json!({"strategy": null}));
    hub.settle();
    assert_eq!(hub.work("east"), "-settings -shop");
}

#[test]
fn a_renamed_placement_keeps_its_objects_on_a_silent_member_that_the_new_one_fits() {
    for (policy, expected) in [(Value::Null, "shop settings"), (on(&["west"]), "-settings -shop")] {
        let hub = Hub::placed_on(&["east"], json!({}));
        hub.advance(member::HEARTBEAT_TIMEOUT);
        hub.place("next", json!({ "policy": policy }));
        hub.delete(&placement_key("shop"));
        hub.settle();
        assert_eq!(hub.work("east"), expected, "{policy}");

        hub.heartbeat("east", true);
        hub.settle();
        hub.settle();
        let next = Key { name: "next-work".into(), ..work_key("east") };
        assert_eq!((&*hub.work("east"), hub.get(&next).is_object()), ("-settings -shop", policy.is_null()));
    }
}

#[test]
fn objects_are_kept_for_a_successor_that_is_refused() {
    let scoped = json!({"version": "v1", "kind": "Namespace", "name": "shop", "selectionScope": "Everything"});
    let misspelt = json!({"version": "v1", "kind": "Namespace", "labelSelector": {"matchLabel": {}}});
    for spec in [
        json!({"policy": {"pickBy": "price"}}),
        json!({"resourceSelectors": [scoped]}),
        json!({"resourceSelectors": [misspelt]}),
    ] {
        let hub = Hub::placed_on(&["east"], json!({}));
        hub.place("next", spec.clone());
        hub.delete(&placement_key("shop"));
        hub.settle();
        assert_eq!(hub.work("east"), "shop settings", "{spec}");

        hub.delete(&placement_key("next"));
        hub.settle();
        assert_eq!(hub.work("east"), "-settings -shop", "{spec}");
    }
}

#[test]
fn a_work_that_is_restored_in_mid_handover_orders_nothing() {
    let hub = Hub::placed_on(&["east"], json!({}));
    hub.place("next", json!({"strategy": {"type": "External"}}));
    hub.delete(&placement_key("shop"));
    hub.settle();
    let [work, _] = [work_key("east"), placement_key("next")].map(|key| hub.lose(&key));
    hub.put(work);
    hub.settle();
    assert_eq!(hub.work("east"), "none");
}

#[test]
fn more_orders_than_an_annotation_holds_go_in_turns() {
    let hub = Hub::placed_on(&["east"], json!({}));
    let names: Vec<_> = (0..480).map(|number| format!("{number:0>253}")).collect();
    names.iter().for_each(|name| hub.set_map(name, ""));
    hub.settle();
    names.iter().for_each(|name| hub.delete(&map_key(name)));
    hub.settle();
    let first = hub.work("east").matches('-').count();
    hub.report("east", true, "Available");
    assert!(first < names.len());
    assert_eq!(first + hub.work("east").matches('-').count(), names.len());
}

#[test]
fn a_skipped_kind_leaves_the_works_without_an_order_once_the_agent_takes_orders() {
    let mut hub = Hub::placed_on(&["east"], json!({}));
    hub.heartbeat("east", false);
    hub.controller = hub.cluster.load(crate::placement, json!({"skippedAPIs": "v1/ConfigMap"})).unwrap();
    hub.set_map("settings", "green");
    hub.settle();
    assert_eq!(hub.values(&["east"]), "blue");
    hub.heartbeat("east", true);
    hub.settle();
    assert_eq!(hub.work("east"), "shop");
}

#[test]
fn an_agent_that_takes_no_orders_keeps_the_works_of_an_abandoned_placement() {
    let hub = Hub::placed_on(&["east"], json!({"strategy": {"deleteStrategy": {"propagationPolicy": "Abandon"}}}));
    hub.heartbeat("east", false);
    hub.delete(&placement_key("shop"));
    hub.settle();
    assert_eq!((hub.get(&placement_key("shop")), &*hub.work("east")), (Value::Null, "shop settings"));
    hub.heartbeat("east", true);
    hub.settle();
    assert_eq!(hub.work("east"), "none");
}

#[test]
fn a_leaving_member_gets_no_order_and_an_old_agent_never_sees_its_works_go() {
    let hub = Hub::placed_on(&["new", "old"], json!({}));
    hub.heartbeat("old", false);
    ["new", "old"].iter().for_each(|name| hub.delete(&member_key(name)));
    hub.settle();
    assert_eq!([hub.work("new"), hub.work("old")], ["none", "shop settings"]);
    assert_eq!(hub.keys(&Kind::new("rbac.authorization.k8s.io", "", "RoleBinding")), []);
    assert_eq!(hub.keys(&member::kind()), [member_key("old")]);

    hub.advance(member::HEARTBEAT_TIMEOUT);
    hub.settle();
    assert_eq!((hub.keys(&member::kind()), &*hub.work("old")), (vec![], "none"));
}
