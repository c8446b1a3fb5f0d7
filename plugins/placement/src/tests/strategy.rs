//! Rollouts, and what is refused.

use std::time::Duration;

use fleet_api::PLACEMENT_GROUP;

use super::*;

const THREE: [&str; 3] = ["a", "b", "c"];

#[test]
fn by_default_a_bad_change_stops_at_one_of_three_members_and_its_fix_reaches_all() {
    let hub = Hub::placed_on(&THREE, json!({}));
    hub.set_map("settings", "bad");
    hub.settle();
    hub.report("a", false, "NotYet");
    assert_eq!(hub.values(&THREE), "bad blue blue");
    assert!(hub.condition("RolloutStarted").message.contains("b, c"));

    hub.set_map("settings", "good");
    hub.settle();
    for (member, values) in THREE.into_iter().zip(["good blue blue", "good good blue", "good good good"]) {
        assert_eq!(hub.values(&THREE), values);
        assert!(!hub.condition("Available").is_true());
        hub.report(member, true, "Available");
    }
    assert!(hub.condition("Available").is_true() && hub.condition("RolloutStarted").is_true());
}

#[test]
fn what_cannot_be_tracked_holds_the_rollout_for_the_unavailable_period() {
    let hub = Hub::placed_on(&THREE, json!({"strategy": {"rollingUpdate": {"unavailablePeriodSeconds": 30}}}));
    hub.set_map("settings", "green");
    hub.settle();
    hub.report("a", true, work::NOT_TRACKABLE);
    hub.advance(Duration::from_secs(20));
    let action = hub.controller.reconcile(&placement_key("shop")).unwrap();
    assert_eq!((action, &*hub.values(&THREE)), (Action::RequeueAfter(Duration::from_secs(10)), "green blue blue"));
    hub.advance(Duration::from_secs(10));
    hub.settle();
    assert_eq!(hub.values(&THREE), "green green blue");
}

#[test]
fn a_move_adds_first_or_removes_first_as_the_limits_say() {
    for (unavailable, surge, first, reporter) in [(0, 1, "blue blue", "b"), (1, 0, "- -", "a")] {
        let strategy = json!({"rollingUpdate": {"maxUnavailable": unavailable, "maxSurge": surge}});
        let hub = Hub::placed_on(&["a", "b"], json!({"policy": on(&["a"]), "strategy": strategy}));
        hub.place("shop", json!({"policy": on(&["b"])}));
        assert_eq!(hub.values(&["a", "b"]), first);
        hub.report(reporter, true, "Available");
        assert_eq!(hub.values(&["a", "b"]), "- blue");
    }
}

#[test]
fn external_holds_updates_additions_and_removals() {
    let hub = Hub::placed_on(&THREE, json!({"policy": on(&["a", "b"])}));
    hub.set_map("settings", "green");
    hub.place("shop", json!({"policy": on(&["b", "c"]), "strategy": {"type": "External"}}));
    assert_eq!(hub.values(&THREE), "blue blue -");
    assert!(hub.condition("RolloutStarted").message.contains("External"));
}

#[test]
fn a_report_orders_nothing_and_goes_to_no_agent_that_would_apply_it() {
    let hub = Hub::with_members(&["new", "old"]);
    hub.heartbeat("old", false);
    hub.place("shop", json!({"strategy": {"applyStrategy": {"type": "ReportDiff"}}}));
    hub.delete(&map_key("settings"));
    hub.settle();
    assert_eq!([hub.work("new"), hub.work("old")], ["shop", "none"]);
    assert_eq!(hub.condition("WorkSynchronized").reason, "AgentTooOld");
}

#[track_caller]
fn assert_refused(hub: &Hub, cause: &str) {
    hub.set_map("settings", "green");
    hub.settle();
    let scheduled = hub.condition("Scheduled");
    assert!(scheduled.reason == "Unsupported" && scheduled.message.contains(cause), "{cause}: {scheduled:?}");
    assert_eq!(hub.take_writes().iter().find(|write| write.contains("Work")), None, "{cause}");
}

#[test]
fn a_field_that_would_not_be_obeyed_is_refused_by_name() {
    let strategy = |strategy: Value| json!({ "strategy": strategy });
    let apply = |apply: Value| strategy(json!({ "applyStrategy": apply }));
    let selector = |selector: Value| json!({"resourceSelectors": [selector]});
    for (spec, cause) in [
        (json!({"statusReportingScope": "NamespaceAccessible"}), "spec.statusReportingScope"),
        (json!({"paused": true}), "spec.paused"),
        (selector(json!({"kind": "Namespace", "selectionScope": "NamespaceWithResourceSelectors"})), "selectionScope"),
        (selector(json!({"kind": "Namespace", "fieldSelector": "a=b"})), "resourceSelectors[0].fieldSelector"),
        (selector(json!({"group": PLACEMENT_GROUP, "kind": "ClusterResourceEnvelope"})), "envelopes"),
        (strategy(json!({"type": "Recreate"})), "spec.strategy.type"),
        (strategy(json!({"rollingUpdate": {"maxSurge": "many"}})), "rollingUpdate.maxSurge"),
        (strategy(json!({"rollingUpdate": {"maxUnavailable": -1}})), "rollingUpdate.maxUnavailable"),
        (strategy(json!({"rollingUpdate": {"maxSurge": "0%", "maxUnavailable": 0}})), "both be 0"),
        (strategy(json!({"reportBackStrategy": {"type": "Mirror"}})), "reportBackStrategy.type"),
        (apply(json!({"whenToApply": "IfNotDrifted"})), "applyStrategy.whenToApply"),
        (apply(json!({"comparisonOption": "FullComparison"})), "applyStrategy.comparisonOption"),
        (apply(json!({"type": "ServerSideApply", "serverSideApplyConfig": {"force": false}})), "Config.force"),
    ] {
        let hub = Hub::placed_on(&["east"], json!({}));
        hub.take_writes();
        hub.place("shop", spec);
        assert_refused(&hub, cause);
    }
}

#[test]
fn the_defaults_that_kubefleets_crd_fills_in_are_accepted() {
    let apply = json!({
        "type": "ClientSideApply", "comparisonOption": "PartialComparison", "whenToApply": "Always",
        "whenToTakeOver": "Always", "serverSideApplyConfig": {"force": false},
    });
    let strategy = json!({
        "type": "RollingUpdate", "applyStrategy": apply, "reportBackStrategy": {"type": "Disabled"},
        "rollingUpdate": {"maxUnavailable": "25%", "maxSurge": "25%", "unavailablePeriodSeconds": 60},
        "deleteStrategy": {"propagationPolicy": "Delete"},
    });
    let spec = json!({"strategy": strategy, "revisionHistoryLimit": 10, "statusReportingScope": "ClusterScopeOnly"});
    assert!(Hub::placed_on(&["east"], spec).condition("Available").is_true());
}

#[test]
fn an_override_or_an_envelope_refuses_the_placement_that_it_concerns_and_no_other() {
    let map = |name: &str| json!({"resourceSelectors": [{"group": "", "kind": "ConfigMap", "name": name}]});
    let for_placement = |name: &str| json!({"placement": {"name": name}});
    for (kind, namespace, spec, concerns) in [
        ("ClusterResourceOverride", "", for_placement("shop"), true),
        ("ClusterResourceOverride", "", for_placement("blog"), false),
        ("ClusterResourceOverride", "", json!({"clusterResourceSelectors": [{"kind": "Namespace"}]}), true),
        ("ResourceOverride", "shop", map("settings"), true),
        ("ResourceOverride", "shop", map("other"), false),
        ("ResourceEnvelope", "shop", json!({}), true),
        ("ResourceEnvelope", "blog", json!({}), false),
    ] {
        let (hub, kind) = (Hub::placed_on(&["east"], json!({})), Kind::new(PLACEMENT_GROUP, "v1", kind));
        hub.serve(&kind, "others", !namespace.is_empty());
        let key = hub.put(Dynamic::new(&kind, namespace, "it").with("spec", spec));
        hub.take_writes();
        hub.settle();
        if concerns {
            assert_refused(&hub, &key.to_string());
        }
        assert_eq!(hub.condition("Scheduled").is_true(), !concerns, "{key}");
    }

    let hub = Hub::placed_on(&["east"], json!({}));
    hub.set_map("wrapped", "");
    let marks = json!({"kubernetes-fleet.io/envelope-configmap": "true"});
    hub.patch(&map_key("wrapped"), json!({"metadata": {"annotations": marks}}));
    hub.take_writes();
    assert_refused(&hub, "shop/wrapped is an envelope");
}

#[test]
fn a_kind_that_nothing_acts_on_says_so_in_its_status() {
    let (hub, kind) = (Hub::with_members(&[]), Kind::new(PLACEMENT_GROUP, "v1", "ResourcePlacement"));
    hub.serve(&kind, "resourceplacements", true);
    let key = hub.put(Dynamic::new(&kind, "shop", "it"));
    hub.settle();
    assert_eq!(Condition::find(&hub.get(&key)["status"], "Accepted").unwrap().reason, "Unsupported");
}
