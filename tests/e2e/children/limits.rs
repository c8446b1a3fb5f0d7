//! Grants and limits see each write of a sync, and the timeout sees none.

use std::time::Duration;

use super::*;

#[test]
fn each_write_of_a_sync_needs_its_grant() {
    let (family, refused) = (Family::running(""), "Secret ns1/refused");
    family.create_both();
    let grants = yaml(
        r#"
        - {apiGroups: [example.com], resources: [widgets, widgets/status], verbs: ["*"]}
        - {apiGroups: [""], resources: [configmaps, secrets], verbs: [get, list, watch]}
        - {apiGroups: [""], resources: [configmaps], verbs: [delete]}
        - {apiGroups: [""], resources: [secrets], verbs: [create, patch], namespaces: [ns2]}
        "#,
    );
    family.restart_with("", |spec| spec["grants"] = grants);
    family.change(json!({"children": {NEAR: null, FAR: null, refused: {}, "Secret ns2/granted": {}}}));
    family.expect(json!({NEAR: null, FAR: {}, refused: null, "Secret ns2/granted": {}}));

    family.host.wait_for_log(&["far failed with NotGranted", "delete"]);
    family.host.wait_for_log(&["refused failed with NotGranted"]);
    assert_eq!(family.deletes(), ["near"]);
    assert_eq!(family.host.requests().named("refused").writes().len(), 0);
}

#[test]
fn each_write_of_a_sync_counts_against_the_write_limit() {
    let family = Family::running("");
    family.create(json!({}));
    let three = json!({"Secret ns2/a": {}, "Secret ns2/b": {}, "Secret ns2/c": {}});
    let writes = || family.host.requests().resource("secrets").writes().len();
    for (children, left) in [(three, 3), (Value::Null, 0)] {
        let before = writes();
        family.restart_with("", |spec| spec["limits"] = json!({"writesPerMinute": 1}));
        let owner = family.patch(OWNER, json!({"spec": {"children": children}}));
        eventually(|| assert!(family.host.controller(&family.name)["braked"].as_u64() > Some(0)));
        assert!(writes() <= before + 1, "{} writes passed the brake", writes() - before);

        family.restart_with("", |_| {});
        family.reconciled(&owner);
        eventually(|| assert_eq!(family.ns2.names("Secret").len(), left));
    }
}

#[test]
fn a_child_that_is_wanted_again_while_its_delete_waits_for_the_write_limit_stays() {
    let (family, first, second) = (Family::running(""), "Secret ns2/a", "Secret ns2/b");
    family.create(json!({"children": {first: {}, second: {}}}));
    family.assert(json!({second: uid("$second")}));
    family.restart_with("", |spec| spec["limits"] = json!({"writesPerMinute": 8}));
    family.patch(OWNER, json!({"spec": {"children": null}}));
    eventually(|| assert!(family.host.controller(&family.name)["braked"].as_u64() > Some(0)));
    let reconciles = family.reconciles();

    family.patch(OWNER, json!({"spec": {"children": {second: {}}}}));
    eventually(|| assert!(family.reconciles() > reconciles));
    assert_eq!(family.deletes(), ["a"]);
    family.assert(json!({second: uid("$second")}));
}

#[test]
fn a_sync_may_last_longer_than_the_timeout() {
    let family = Family::running("");
    family.restart_with("", |spec| spec["limits"] = json!({"timeout": "2s"}));
    family.proxy.delay("PATCH secrets", Duration::from_secs(3));
    family.create(json!({"children": {FAR: {}}}));
    family.assert(json!({OWNER: {"status": {"failed": []}}, FAR: {}}));
    assert_eq!(family.host.metrics().value("controller_runtime_reconcile_errors_total"), 0.0);
}
