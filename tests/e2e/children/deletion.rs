//! Which objects the host deletes, and what it says of that.

use super::*;

#[test]
fn each_delete_is_logged_at_info_with_its_reason() {
    let family = Family::with("pruneOnLeave: true", impatient);
    let (unwanted, replaced, left) = ("Secret ns2/unwanted", "Secret ns2/replaced", "Secret ns2/left");
    let immutable = json!({"immutable": true, "data": {"k": "MQ=="}});
    family.create(json!({"replaceImmutable": true, "children": {unwanted: {}, replaced: immutable}}));
    family.change(json!({"children": {unwanted: null, replaced: {"data": {"k": "Mg=="}}}}));
    family.expect(json!({unwanted: null, replaced: {"data": {"k": "Mg=="}}}));
    family.change(json!({"keep": [replaced], "children": {FAR: {}}}));
    family.delete(OWNER);
    family.expect(json!({FAR: null, replaced: null}));
    family.create(json!({"children": {left: {}}}));
    family.ns1.label("Widget", "w", "family", "no");
    family.expect(json!({left: null}));
    family.outlast_grace();

    let lines = eventually(|| {
        let lines = family.host.log_lines(&[r#""message":"deleted "#]);
        assert_eq!(lines.len(), family.deletes().len(), "{lines:#?}");
        lines
    });
    let mut reasons = ["/unwanted", "/replaced", "/far", "/left", "/stray-"].map(|name| {
        let line = lines.iter().find(|line| line["message"].as_str().unwrap().contains(name)).expect(name);
        assert_eq!([&line["level"], &line["controller"]], ["info", &family.name], "{line}");
        line["reason"].as_str().unwrap_or_else(|| panic!("no reason in {line}"))
    });
    reasons.sort_unstable();
    assert!(reasons.windows(2).all(|pair| pair[0] != pair[1]), "each cause has its own reason: {reasons:?}");
}

#[test]
fn a_sync_of_some_namespaces_neither_prunes_nor_writes_in_others() {
    let (family, outside) = (Family::running(""), "Secret ns2/outside");
    family.create_both();
    family.change(json!({"onlyIn": ["ns1"], "children": {NEAR: null, FAR: null, outside: {}}}));
    family.expect(json!({NEAR: null, OWNER: {"status": {"failed": ["outside"]}}}));
    family.assert(json!({FAR: uid("$far"), outside: null}));

    family.change(json!({"onlyIn": null}));
    family.expect(json!({FAR: null, outside: {}}));
}

#[test]
fn an_immutable_child_is_replaced_only_with_the_option_and_by_a_valid_one() {
    let family = Family::running("");
    family.create(json!({"children": {NEAR: {"immutable": true, "data": {"k": "1"}}}}));
    family.assert(json!({NEAR: uid("$near")}));
    let refused = json!({OWNER: {"status": {"failed": ["near"]}}, NEAR: uid("$near")});

    family.change(json!({"children": {NEAR: {"data": {"k": "2"}}}}));
    family.assert(refused.clone());
    family.change(json!({"replaceImmutable": true, "children": {NEAR: {"data": {"not a key": "1"}}}}));
    family.assert(refused);
    family.change(json!({"children": {NEAR: {"data": {"not a key": null}}}}));
    family.expect(json!({NEAR: {"metadata": {"uid": "!near"}, "data": {"k": "2"}}}));
}

#[test]
fn a_child_whose_change_an_admission_policy_refuses_is_not_replaced() {
    let family = Family::running("");
    family.create(json!({"replaceImmutable": true, "children": {NEAR: {"data": {"k": "1"}}}}));
    let freeze = r#"
        apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingAdmissionPolicy
        metadata: {name: freeze-ns1}
        spec:
          matchConstraints:
            namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ns1}}
            resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [UPDATE]}]
          validations: [{expression: "false", message: ConfigMaps are immutable for now}]
        "#;
    let binding = r#"
        apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingAdmissionPolicyBinding
        metadata: {name: freeze-ns1}
        spec: {policyName: freeze-ns1, validationActions: [Deny]}
        "#;
    for object in [freeze, binding] {
        family.ns1.apply(family.localize(&yaml(object)));
    }
    eventually(|| {
        let probe = json!({"metadata": {"annotations": {"probe": unique("probe")}}});
        assert_eq!(family.ns1.try_patch("ConfigMap", "near", &probe).unwrap_err()["reason"], "Invalid");
    });

    family.change(json!({"children": {NEAR: {"data": {"k": "2"}}}}));
    family.assert(json!({OWNER: {"status": {"failed": ["near"]}}, NEAR: {"data": {"k": "1"}}}));
    assert_eq!(family.deletes().len(), 0);
}

#[test]
fn objects_that_inherit_a_childs_marks_or_that_another_owner_controls_outlive_the_owner() {
    let family = Family::running("owns: [{kind: Service}, {kind: Endpoints}]");
    let (service, endpoints, heir) = ("Service ns2/web", "Endpoints ns2/web", "ConfigMap ns2/web");
    family.create(json!({"children": {service: {"spec": {"clusterIP": "None"}}, FAR: {}}}));

    // The endpoints controller copies a Service's labels. Others copy its annotations too.
    let marks = family.get(service)["metadata"].take();
    family.put(endpoints, json!({"metadata": {"labels": marks["labels"]}}));
    family.put(heir, json!({"metadata": {"labels": marks["labels"], "annotations": marks["annotations"]}}));
    let boss = family.put("ConfigMap ns2/boss", json!({}))["metadata"]["uid"].take();
    let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "boss", "uid": boss, "controller": true});
    family.patch(FAR, json!({"metadata": {"ownerReferences": [reference]}}));
    family.expect(json!({OWNER: {"status": {"foreign": ["far"]}}}));

    family.change(json!({"children": {"Secret ns2/zz-last": {}}}));
    family.assert(json!({endpoints: {}}));
    family.delete(OWNER);
    family.expect(json!({service: null, "Secret ns2/zz-last": null}));
    family.assert(json!({heir: {}, FAR: {}}));
    // The API server itself deletes a Service's Endpoints.
    let deletes = family.host.requests().verb("delete");
    assert_eq!(deletes.iter().map(|it| it.resource.as_str()).collect::<Vec<_>>(), ["secrets", "services"]);
}

#[test]
fn a_cluster_scoped_child_has_no_owner_reference_and_goes_with_its_owner() {
    let family = Family::running("owns: [{group: rbac.authorization.k8s.io, kind: ClusterRole}]");
    let role = format!("ClusterRole /{}", family.name);
    family.create(json!({"children": {&role: {"apiVersion": "rbac.authorization.k8s.io/v1"}}}));
    family.assert(json!({&role: {"metadata": {"ownerReferences": null}}}));
    family.delete(OWNER);
    family.expect(json!({role: null}));
}

#[test]
fn children_of_a_kind_that_is_no_longer_declared_stay() {
    let (family, account) = (Family::running("owns: [{kind: ServiceAccount}]"), "ServiceAccount ns2/robot");
    family.create(json!({"children": {account: {}, FAR: {}}}));
    family.restart_with("", |_| {});
    family.change(json!({"children": null}));
    family.expect(json!({FAR: null}));
    family.assert(json!({account: {}}));
}
