//! Faults at moments that a real server cannot be made to pick.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::Duration;

use super::*;

const MAPS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

/// Gives the ConfigMaps these sizes, in hundreds of KiB as stored. There each `<` takes six bytes.
fn resize(hub: &Hub, sizes: [usize; 6]) {
    MAPS.iter().zip(sizes).for_each(|(name, size)| hub.set_map(name, &"<".repeat(size * 102_400 / 6)));
}

#[track_caller]
fn assert_all_in_works(hub: &TestCluster) {
    let mut held = BTreeSet::new();
    for key in hub.keys(&work::kind()) {
        held.extend(items(&hub.get(&key)["spec"]["workload"]["manifests"]).iter().map(|it| work::key_of(it).name));
    }
    assert!(MAPS.iter().all(|&name| held.contains(name)), "the Works hold only {held:?}");
}

#[test]
fn a_moving_object_is_in_some_work_whichever_write_fails_and_however_the_cache_lags() {
    for (failing, lagging) in (0..5).flat_map(|failing| [(failing, false), (failing, true)]) {
        let hub = Hub::with_members(&["east"]);
        resize(&hub, [3, 3, 3, 3, 3, 3]);
        hub.write_placement("shop", json!({}));
        hub.wake(&placement_key("shop"));
        assert_eq!(hub.keys(&work::kind()).len(), 3);
        let writes = Cell::new(0);
        hub.intercept(move |hub, request| {
            if request.key.kind != "Work" || request.cached {
                return Ok(());
            }
            assert_all_in_works(hub);
            if writes.replace(writes.get() + 1) == failing { Err(Error::new("Unreachable", "cut")) } else { Ok(()) }
        });

        resize(&hub, [6, 3, 6, 3, 6, 3]);
        if lagging {
            hub.freeze_cache();
        }
        assert!(hub.controller.reconcile(&placement_key("shop")).is_err(), "write {failing} was never made");
        resize(&hub, [1, 1, 1, 7, 1, 1]);
        assert_eq!(hub.controller.reconcile(&placement_key("shop")).is_err(), lagging);
        assert_all_in_works(&hub);

        hub.thaw_cache();
        hub.controller.reconcile(&placement_key("shop")).unwrap();
        assert_all_in_works(&hub);
    }
}

#[test]
fn a_cache_that_lacks_an_object_orders_nothing() {
    for missing in [map_key("settings"), Key::new(&namespace_kind(), "", "shop"), placement_key("shop")] {
        let hub = Hub::placed_on(&["east"], json!({}));
        let object = hub.lose(&missing);
        hub.freeze_cache();
        hub.put(object);
        hub.wake(&placement_key("shop"));
        assert_eq!(hub.work("east"), "shop settings", "{missing}");
    }
}

#[test]
fn a_cache_with_an_old_policy_or_old_labels_takes_the_placement_off_no_member() {
    let terms = json!({"clusterSelectorTerms": [{"labelSelector": {"matchLabels": {"env": "prod"}}}]});
    let prod = json!({"affinity": {"clusterAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}});
    for (key, unseen) in [
        (placement_key("shop"), json!({"spec": {"policy": null}})),
        (member_key("east"), json!({"metadata": {"labels": {"env": "prod"}}})),
    ] {
        let hub = Hub::placed_on(&["east"], json!({}));
        hub.patch(&placement_key("shop"), json!({"spec": {"policy": prod}}));
        hub.freeze_cache();
        hub.patch(&key, unseen);
        assert!(hub.controller.reconcile(&placement_key("shop")).unwrap_err().is("NotSynced"));
        assert_eq!(hub.work("east"), "shop settings", "{key}");
    }
}

#[test]
fn a_silent_member_turns_unhealthy_on_a_timer_and_keeps_its_works() {
    let hub = Hub::placed_on(&["east"], json!({}));
    let healthy = || Condition::find(&hub.get(&member_key("east"))["status"], member::HEALTHY).unwrap();
    hub.advance(Duration::from_secs(100));
    assert_eq!(hub.controller.reconcile(&member_key("east")).unwrap(), Action::RequeueAfter(Duration::from_secs(200)));
    assert!(healthy().is_true());

    hub.advance(Duration::from_secs(200));
    hub.settle();
    assert_eq!((&*healthy().reason, &*hub.work("east")), ("HeartbeatLapsed", "shop settings"));
}
