//! Faults at moments that a real server cannot be made to pick.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::Duration;

use pintle_sdk::serde_json::{Value, json};
use pintle_sdk::testing::{TestCluster, TestController};

use super::*;

const MAPS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

fn member_key() -> Key {
    Key::new(&member::kind(), "", "east")
}

fn placement_key() -> Key {
    Key::new(&placement::kind(), "", "shop")
}

fn heartbeat(hub: &TestCluster) {
    let mut status = hub.get(&member_key())["status"].take();
    let conditions = [member::JOINED, member::HEALTHY].map(|type_| Condition::new(type_, true, "Fine", "fine"));
    member::Report::write(&mut status, &conditions, runtime::now());
    hub.patch(&member_key(), json!({ "status": status }));
}

/// Gives the ConfigMaps these sizes, in hundreds of KiB.
fn resize(hub: &TestCluster, sizes: [usize; 6]) {
    for (name, size) in MAPS.iter().zip(sizes) {
        let (metadata, data) = (json!({"namespace": "shop", "name": name}), json!({"k": "x".repeat(size * 102_400)}));
        hub.put(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}));
    }
}

/// The namespace `shop`, placed on the member `east`.
fn placed(sizes: [usize; 6]) -> (TestCluster, TestController) {
    let hub = TestCluster::new();
    hub.serve(&Kind::new("", "v1", "Namespace"), "namespaces", false);
    hub.serve(&Kind::new("", "v1", "ConfigMap"), "configmaps", true);
    let put = |kind: Kind, name: &str, spec: Value| hub.put(Dynamic::new(&kind, "", name).with("spec", spec));
    put(fleet_api::namespace_kind(), "shop", json!({}));
    put(member::kind(), "east", json!({"identity": {"kind": "User", "name": "east"}}));
    put(
        placement::kind(),
        "shop",
        json!({"resourceSelectors": [{"version": "v1", "kind": "Namespace", "name": "shop"}]}),
    );
    heartbeat(&hub);
    resize(&hub, sizes);
    let controller = hub.load(placement, json!({})).unwrap();
    controller.settle().unwrap();
    (hub, controller)
}

#[track_caller]
fn assert_all_in_works(hub: &TestCluster) {
    let mut held = BTreeSet::new();
    for key in hub.keys(&work::kind()) {
        let work = hub.get(&key);
        held.extend(fleet_api::items(&work["spec"]["workload"]["manifests"]).iter().map(|it| work::key_of(it).name));
    }
    assert!(MAPS.iter().all(|&name| held.contains(name)), "the Works hold only {held:?}");
}

#[test]
fn a_moving_object_is_in_some_work_whichever_write_fails_and_however_the_cache_lags() {
    for (failing, lagging) in (0..5).flat_map(|failing| [(failing, false), (failing, true)]) {
        let (hub, controller) = placed([3, 3, 3, 3, 3, 3]);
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
        assert!(controller.reconcile(&placement_key()).is_err(), "write {failing} was never made");
        resize(&hub, [1, 1, 1, 7, 1, 1]);
        assert_eq!(controller.reconcile(&placement_key()).is_err(), lagging);
        assert_all_in_works(&hub);

        hub.thaw_cache();
        controller.settle().unwrap();
        assert_all_in_works(&hub);
    }
}

#[test]
fn a_cache_that_lacks_the_member_or_the_placement_takes_no_work_away() {
    for missing in [member_key(), placement_key()] {
        let (hub, controller) = placed([0; 6]);
        let mut object = hub.get(&missing);
        object["metadata"] = json!({ "name": missing.name });
        hub.patch(&missing, json!({"metadata": {"finalizers": null}}));
        hub.delete(&missing);
        hub.freeze_cache();
        hub.put(object);

        controller.reconcile(&placement_key()).unwrap();
        assert_all_in_works(&hub);
    }
}

#[test]
fn a_silent_member_turns_unhealthy_on_a_timer_and_keeps_its_works() {
    let (hub, controller) = placed([0; 6]);
    let healthy = || Condition::find(&hub.get(&member_key())["status"], member::HEALTHY).unwrap();
    hub.advance(Duration::from_secs(100));
    assert_eq!(controller.reconcile(&member_key()).unwrap(), Action::RequeueAfter(Duration::from_secs(200)));
    assert!(healthy().is_true());

    hub.advance(Duration::from_secs(200));
    controller.settle().unwrap();
    assert_eq!(healthy().reason, "HeartbeatLapsed");
    assert_all_in_works(&hub);
}

#[test]
fn a_leaving_member_keeps_its_access_until_its_agent_is_silent() {
    let (hub, controller) = placed([0; 6]);
    let roles = || hub.keys(&Kind::new("rbac.authorization.k8s.io", "", "*")).len();
    hub.delete(&member_key());
    controller.settle().unwrap();
    assert_eq!((hub.keys(&work::kind()).len(), roles()), (0, 4));

    hub.advance(member::HEARTBEAT_TIMEOUT);
    controller.settle().unwrap();
    assert_eq!((hub.get(&member_key()), roles()), (Value::Null, 0));
}
