//! What becomes of the children when their owner goes, or leaves the controller's sight.

use k8s_openapi::jiff::Timestamp;
use reqwest::Method;

use super::*;

/// The pattern of an object with this UID that is nobody's child any more.
pub fn released(uid: &str) -> Value {
    let (labels, annotations) = (json!({"pintle.dev/controller": null}), json!({"pintle.dev/owner-key": null}));
    json!({"metadata": {"uid": uid, "ownerReferences": null, "labels": labels, "annotations": annotations}})
}

fn seconds_until_the_first_delete(family: &Family, start: Timestamp) -> f64 {
    let deleted: Timestamp = family.host.requests().verb("delete")[0].received.parse().unwrap();
    deleted.duration_since(start).as_secs_f64()
}

fn wait_until_uncovered(family: &Family, count: u64) {
    eventually(|| {
        let status: Value = serde_json::from_str(&family.host.ask(&["status", "-o", "json"]).success()).unwrap();
        let mut controllers = status["controllers"].as_array().unwrap().iter();
        let ours = controllers.find(|it| it["name"] == family.name).unwrap();
        assert_eq!(ours["uncoveredChildren"].as_u64().unwrap_or_default(), count, "{ours:#}");
        let warnings = ours["warnings"].as_array().map_or(0, Vec::len);
        assert_eq!(warnings, usize::from(count > 0), "{ours:#}");
    });
}

#[test]
fn the_host_leaves_a_child_with_an_owner_reference_to_the_garbage_collector() {
    let family = Family::running("");
    family.create_both();
    family.delete(OWNER);
    family.expect(json!({NEAR: null, FAR: null}));
    assert_eq!(family.deletes(), ["far"]);
}

#[test]
fn a_foreground_delete_finishes_and_takes_all_children() {
    let family = Family::running("");
    family.create_both();
    family.delete_with(OWNER, "Foreground");
    family.expect(json!({OWNER: null, NEAR: null, FAR: null}));
    assert_eq!(family.host.requests().named("near").writes().len(), 1, "it was made once");
}

#[test]
fn an_orphaning_delete_releases_children_that_are_all_in_other_namespaces() {
    let family = Family::with("", impatient);
    family.create(json!({"children": {FAR: {}}}));
    family.assert(json!({FAR: uid("$far")}));
    family.delete_with(OWNER, "Orphan");
    family.expect(json!({OWNER: null, FAR: released("$far")}));
}

/// The host meets the delete and the new owner together, and no child bears a trace.
#[test]
fn an_orphaning_delete_while_the_controller_is_suspended_is_remembered_past_a_new_owner_of_the_name() {
    let family = Family::running("");
    family.create(json!({"children": {FAR: {}}}));
    family.assert(json!({FAR: uid("$far")}));
    family.restart_with("", |spec| spec["suspend"] = json!(true));
    family.delete_with(OWNER, "Orphan");
    family.expect(json!({OWNER: null}));
    family.put_owner(json!({}));
    family.host.write_manifest(&family.name, &family.spec(json!({})));
    family.expect(json!({OWNER: {"status": {"generation": 1}}, FAR: released("$far")}));
}

#[test]
fn an_orphaning_delete_while_the_host_was_down_releases_the_children_in_every_namespace() {
    let family = Family::with("", impatient);
    family.create_both();
    family.host.kill();
    family.delete_with(OWNER, "Orphan");
    family.expect(json!({OWNER: null}));
    family.restart();
    family.expect(json!({NEAR: released("$near"), FAR: released("$far")}));
    assert_eq!(family.deletes(), [""; 0]);
}

/// Once `NEAR` is released, nothing else tells that the delete was an orphaning one.
#[test]
fn an_orphaning_delete_is_not_forgotten_when_the_release_of_one_child_fails() {
    let family = Family::with("", |host| impatient(host).timer("backoff-cap", "200ms"));
    family.create_both();
    family.host.kill();
    family.delete_with(OWNER, "Orphan");
    family.expect(json!({OWNER: null}));
    family.proxy.answer("PATCH secrets", 403);
    family.restart();
    eventually(|| assert!(family.reconciles() > 1.0));
    family.host.kill();
    family.proxy.heal();
    family.restart();
    family.expect(json!({NEAR: released("$near"), FAR: released("$far")}));
}

#[test]
fn a_new_owner_of_the_name_does_not_prune_what_was_orphaned_while_the_host_was_down() {
    let family = Family::running("");
    family.create_both();
    family.host.kill();
    family.delete_with(OWNER, "Orphan");
    family.expect(json!({OWNER: null}));
    family.put_owner(json!({}));
    family.restart();
    family.expect(json!({NEAR: released("$near"), FAR: released("$far")}));
}

#[test]
fn an_owner_that_is_only_missing_from_a_new_list_was_not_seen_to_go() {
    let family = Family::with("", |host| {
        host.timer("orphan-grace", "3s").timer("watch-timeout", "1s").timer("retry-cap", "200ms")
    });
    family.create(json!({"children": {FAR: {}}}));
    family.proxy.answer("widgets watch=true", 410);
    eventually(|| assert!(family.host.informer("widgets")["lists"].as_u64() > Some(1)));
    let start = Timestamp::now();
    family.delete(OWNER);
    family.expect(json!({FAR: null}));
    assert!(seconds_until_the_first_delete(&family, start) >= 3.0);
}

#[test]
fn the_children_of_an_owner_that_went_unseen_go_after_the_grace_period() {
    let family = Family::with("", |host| host.timer("orphan-grace", "3s"));
    family.create_both();
    family.host.kill();
    family.delete(OWNER);
    let start = Timestamp::now();
    family.restart();
    family.expect(json!({NEAR: null, FAR: null}));

    assert_eq!(family.deletes(), ["far"]);
    assert!(seconds_until_the_first_delete(&family, start) >= 3.0);
}

#[test]
fn an_owner_that_is_back_within_the_grace_period_keeps_its_children() {
    let family = Family::running("");
    family.create(json!({"children": {FAR: {}}}));
    family.assert(json!({FAR: uid("$far")}));
    family.host.kill();
    family.delete(OWNER);
    family.restart();
    eventually(|| assert!(family.reconciles() > 0.0));

    family.create(json!({"children": {FAR: {}}}));
    family.assert(json!({OWNER: uid("$owner")}));
    family.assert(json!({FAR: {"metadata": {"uid": "$far", "annotations": {"pintle.dev/owner-uid": "$owner"}}}}));
}

#[test]
fn the_children_of_an_owner_that_left_the_watch_are_counted_outlast_the_grace_period_and_go_with_it() {
    let family = Family::with("", impatient);
    family.create_both();
    family.ns1.label("Widget", "w", "family", "no");
    wait_until_uncovered(&family, 2);
    family.outlast_grace();
    family.assert_both_stay();

    family.delete(OWNER);
    family.expect(json!({NEAR: null, FAR: null}));
    wait_until_uncovered(&family, 0);
}

#[test]
fn an_owner_that_left_while_the_host_was_down_keeps_its_children_and_loses_the_finalizer() {
    let family = Family::running("finalizer: true");
    family.create_both();
    family.host.kill();
    family.ns1.label("Widget", "w", "family", "no");
    family.restart();
    family.expect(json!({OWNER: {"metadata": {"finalizers": null}}}));
    wait_until_uncovered(&family, 2);
    family.assert_both_stay();

    family.ns1.label("Widget", "w", "family", "yes");
    wait_until_uncovered(&family, 0);
}

#[test]
fn a_childless_owner_that_left_while_the_host_was_down_loses_only_a_finalizer_that_this_controller_added() {
    let family = Family::running("finalizer: true");
    family.create(json!({}));
    family.host.kill();
    family.ns1.label("Widget", "w", "family", "no");
    let held = json!({"name": "held", "finalizers": ["example.com/family"]});
    let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": held});
    let path = family.ns1.path("Widget", "") + "?fieldManager=pintle/sibling";
    family.ns1.request(Method::POST, &path, Some(&widget)).unwrap();

    // With one worker, `held` has its turn before `w`.
    family.restart_with("finalizer: true", |spec| spec["workers"] = json!(1));
    family.expect(json!({OWNER: {"metadata": {"finalizers": null}}}));
    family.assert(json!({"Widget ns1/held": {"metadata": held}}));
}

#[test]
fn a_watch_that_prunes_on_leave_does_so_for_an_owner_that_left_while_the_host_was_down() {
    let family = Family::running("finalizer: true, pruneOnLeave: true");
    family.create_both();
    family.host.kill();
    family.ns1.label("Widget", "w", "family", "no");
    family.restart();
    family.expect(json!({OWNER: {"metadata": {"finalizers": null}}, NEAR: null, FAR: null}));
}

#[test]
fn an_orphaning_delete_releases_the_children_of_an_owner_that_left_the_watch() {
    let family = Family::with("", impatient);
    family.create(json!({"children": {FAR: {}}}));
    family.assert(json!({FAR: uid("$far")}));
    family.ns1.label("Widget", "w", "family", "no");
    wait_until_uncovered(&family, 1);
    family.delete_with(OWNER, "Orphan");
    family.expect(json!({OWNER: null, FAR: released("$far")}));
}

#[test]
fn children_that_no_watch_covers_after_a_change_of_config_are_counted_and_go_with_their_owner() {
    let family = Family::with("finalizer: true, pruneOnLeave: true", impatient);
    family.create_both();
    let moved = family.spec(yaml("{finalizer: true, pruneOnLeave: true, namespace: ns2}"));
    family.host.write_manifest(&family.name, &moved);
    wait_until_uncovered(&family, 2);
    family.restart();
    wait_until_uncovered(&family, 2);
    family.outlast_grace();
    family.assert_both_stay();

    family.delete(OWNER);
    family.expect(json!({OWNER: null, NEAR: null, FAR: null}));
    wait_until_uncovered(&family, 0);
}

#[test]
fn a_malformed_owner_gets_a_warning_with_the_path_and_no_finalizer_until_it_is_mended() {
    let family = Family::running("finalizer: true");
    family.put_owner(json!({"conditions": [{"type": "Ready", "status": "yes", "reason": "", "message": ""}]}));
    let event = eventually(|| family.ns1.events("w").remove(0));
    assert_eq!(event["type"], "Warning");
    assert_contains(event["message"].clone(), &["spec.conditions[0].status"]);
    family.assert(json!({OWNER: {"metadata": {"finalizers": null}}}));

    family.change(json!({"conditions": null}));
    family.assert(json!({OWNER: {"metadata": {"finalizers": ["example.com/family"]}}}));
}

#[test]
fn an_owner_that_becomes_malformed_keeps_its_children() {
    let family = Family::with("", impatient);
    family.create_both();
    family.patch(OWNER, json!({"spec": {"children": 7}}));
    eventually(|| assert_contains(family.ns1.events("w")[0]["message"].clone(), &["spec.children"]));
    family.outlast_grace();
    family.assert_both_stay();
}
