//! A wanted object is taken over in place, and its fields with it.

use super::*;

/// Has the owner want `NEAR` and `FAR` with a key and a label, both named `dropped`, beside `k`.
fn spec() -> Value {
    let body = json!({"metadata": {"labels": {"dropped": "yes"}}, "data": {"k": "MQ==", "dropped": "MQ=="}});
    json!({"children": {NEAR: body, FAR: body}})
}

/// Both must be the objects `$near` and `$far`, be this controller's, and lose what is dropped.
fn assert_adopted_with_their_fields(family: &Family, controller: &str) {
    family.assert(json!({OWNER: uid("$owner")}));
    let ours = |uid: &str, references: Value| {
        let (labels, annotations) =
            (json!({"pintle.dev/controller": controller}), json!({"pintle.dev/owner-uid": "$owner"}));
        json!({"metadata": {"uid": uid, "labels": labels, "annotations": annotations, "ownerReferences": references}})
    };
    family.expect(json!({NEAR: ours("$near", json!([{"uid": "$owner"}])), FAR: ours("$far", Value::Null)}));

    let dropped = json!({"metadata": {"labels": {"dropped": null}}, "data": {"k": "MQ==", "dropped": null}});
    family.change(json!({"children": {NEAR: dropped, FAR: dropped}}));
    family.expect(json!({NEAR: dropped, FAR: dropped}));
    family.assert_both_stay();
}

#[test]
fn a_deployment_that_kubebuilder_left_is_adopted_and_loses_a_variable_that_is_dropped_later() {
    let family = Family::running(OWNS_DEPLOYMENTS);
    family.create(json!({}));
    family.assert(json!({OWNER: uid("$owner")}));
    let variable = |name: &str| json!({"name": name, "value": "1"});
    let mut left =
        deployment(json!({"env": [variable("KEPT"), variable("DROPPED"), variable("THEIRS")], "args": ["-v"]}));
    let reference = yaml("{apiVersion: example.com/v1, kind: Widget, name: w, uid: $owner, controller: true}");
    left["metadata"] = json!({"ownerReferences": [reference]});
    family.put(DEPLOYMENT, left);
    family.assert(json!({DEPLOYMENT: uid("$web")}));

    let wanted = deployment(json!({"env": [variable("KEPT"), variable("DROPPED")], "args": ["-v"]}));
    family.change(json!({"children": {DEPLOYMENT: wanted}}));
    family.assert(json!({OWNER: {"status": {"foreign": [], "failed": []}}}));
    family.assert(json!({DEPLOYMENT: containers(json!([{"env": [{}, {}, {}], "args": ["-v"]}]))}));

    family.change(json!({"children": {DEPLOYMENT: deployment(json!({"env": [variable("KEPT")]}))}}));
    family.assert(
        json!({DEPLOYMENT: containers(json!([{"env": [variable("KEPT"), variable("THEIRS")], "args": null}]))}),
    );
    family.assert(json!({DEPLOYMENT: uid("$web")}));
}

#[test]
fn the_option_adopts_objects_that_another_manager_applied() {
    let family = Family::running("");
    for (api, kind, name) in [(&family.ns1, "ConfigMap", "near"), (&family.ns2, "Secret", "far")] {
        let mut object = spec()["children"][NEAR].take();
        object["kind"] = json!(kind);
        object["metadata"]["name"] = json!(name);
        api.apply(object);
    }
    family.assert_both_stay();
    family.create(spec());
    family.assert(json!({OWNER: {"status": {"foreign": ["near", "far"]}}}));
    family.change(json!({"adopt": true}));
    assert_adopted_with_their_fields(&family, &family.name);
}

#[test]
fn a_renamed_controller_adopts_the_wanted_children_and_leaves_the_others() {
    let (family, kept) = (Family::running(""), "Secret ns2/kept");
    family.create(spec());
    family.change(json!({"children": {kept: {}}}));
    family.change(json!({"children": {kept: null}, "keepAll": true}));
    family.assert_both_stay();

    let renamed = unique("renamed");
    family.host.write_manifest(&renamed, &family.spec(json!({})));
    family.host.remove(&format!("{}.yaml", family.name));
    assert_adopted_with_their_fields(&family, &renamed);
    family.change(json!({"keepAll": false}));
    family.assert(json!({kept: {"metadata": {"labels": {"pintle.dev/controller": family.name}}}}));
    assert_eq!(family.deletes(), [""; 0]);
}

#[test]
fn a_child_of_another_controller_is_adopted_only_once_that_has_left_the_host() {
    let (family, sibling) = (Family::running(""), unique("sibling"));
    family.host.write_manifest(&sibling, &family.spec(json!({"namespace": "ns2"})));
    family.host.wait_until_ready(&sibling);
    family.create(json!({}));
    family.put(FAR, family.marked(&sibling, "w", FAR, json!({})));
    let of = |controller: &str| json!({"metadata": {"uid": "$far", "labels": {"pintle.dev/controller": controller}}});

    family.change(json!({"adopt": true, "children": {FAR: {}}}));
    family.assert(json!({OWNER: {"status": {"foreign": ["far"]}}, FAR: of(&sibling)}));
    family.change(json!({"adopt": false}));
    family.assert(json!({OWNER: {"status": {"foreign": ["far"]}}, FAR: of(&sibling)}));

    family.host.remove(&format!("{sibling}.yaml"));
    family.expect(json!({OWNER: {"status": {"foreign": []}}, FAR: of(&family.name)}));
}

/// Deletes the owner and its children, and gives the children as a backup has them.
fn back_up_and_delete(family: &Family) -> [(&'static str, Value); 2] {
    let backup = [NEAR, FAR].map(|name| (name, family.get(name)));
    family.delete(OWNER);
    backup
}

/// Creates the children again, with new UIDs and no owner reference.
fn restore(family: &Family, backup: &[(&str, Value)]) {
    family.expect(json!({NEAR: null, FAR: null}));
    for (name, saved) in backup {
        let kept = json!({"labels": saved["metadata"]["labels"], "annotations": saved["metadata"]["annotations"]});
        family.put(name, json!({"metadata": kept, "data": saved["data"]}));
    }
    family.assert_both_stay();
}

#[test]
fn children_that_are_restored_before_their_deleted_owner_are_adopted() {
    let family = Family::running("");
    family.create(spec());
    restore(&family, &back_up_and_delete(&family));
    let before = family.reconciles();
    family.ns2.annotate("Secret", "far", "nudge", "1");
    eventually(|| assert!(family.reconciles() > before));

    family.create(spec());
    assert_adopted_with_their_fields(&family, &family.name);
}

/// Velero patches the field managers back in. A missing owner reference then still is no sign of orphaning.
#[test]
fn children_that_are_restored_with_their_field_managers_while_the_host_is_down_are_adopted() {
    let family = Family::running("");
    family.create(spec());
    family.host.kill();
    let backup = back_up_and_delete(&family);
    family.delete(FAR);
    restore(&family, &backup);
    for (name, saved) in backup {
        family.patch(name, json!({"metadata": {"managedFields": saved["metadata"]["managedFields"]}}));
    }
    family.restart();
    eventually(|| assert!(family.reconciles() > 0.0));

    family.create(spec());
    assert_adopted_with_their_fields(&family, &family.name);
}
