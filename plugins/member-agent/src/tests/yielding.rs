//! What the member's own controllers do stays done.

use std::slice::from_ref;

use super::*;

/// Writes one field of the spec, or at the top, as another manager.
fn edit(member: &Member, manifest: &Value, manager: &str, path: &[&str], value: Value) {
    let mut patch = path.iter().rev().fold(value, |inner, &field| json!({ field: inner }));
    let fields = path.iter().rev().fold(json!({}), |inner, field| json!({ format!("f:{field}"): inner }));
    let subresource = path.ends_with(&["replicas"]).then_some("scale");
    patch["metadata"]["managedFields"] = json!([{"manager": manager, "subresource": subresource, "fieldsV1": fields}]);
    member.patch(&work::key_of(manifest), patch);
}

/// What the agent would apply now.
fn body(member: &Member, manifest: &Value) -> Value {
    crate::yielding::body(manifest, Some(&pintle_sdk::testing::object(member.live(manifest)))).unwrap()
}

#[test]
fn replicas_are_left_to_an_autoscaler_and_not_to_a_person() {
    let web = in_shop("apps/v1", "Deployment", "web", "spec", json!({"replicas": 1}));
    let target = json!({"scaleTargetRef": {"kind": "Deployment", "name": "web"}});
    for (manager, has_autoscaler, replicas) in [
        ("kube-controller-manager", true, Value::Null),
        ("kube-controller-manager", false, json!(1)),
        ("keda", false, Value::Null),
        ("kubectl", false, json!(1)),
    ] {
        let member = Member::new();
        member.apply("work", from_ref(&web));
        if has_autoscaler {
            member.put(in_shop("autoscaling/v2", "HorizontalPodAutoscaler", "it", "spec", target.clone()));
            assert_eq!(body(&member, &web)["spec"]["replicas"], 1, "nobody else holds the field yet");
        }
        edit(&member, &web, manager, &["spec", "replicas"], json!(5));
        assert_eq!(body(&member, &web)["spec"]["replicas"], replicas, "{manager}");
    }
}

#[test]
fn an_injected_item_outlasts_changes_of_the_hubs_list() {
    let secrets = |names: &str| -> Value { names.split_whitespace().map(|name| json!({ "name": name })).collect() };
    let account = |names: &str| in_shop("v1", "ServiceAccount", "it", "imagePullSecrets", secrets(names));
    let member = Member::new();
    member.apply("work", &[account("vendor")]);
    edit(&member, &account(""), "injector", &["imagePullSecrets"], secrets("local vendor"));
    for (wanted, live) in [("vendor", "local vendor"), ("other", "other local"), ("", "local")] {
        member.apply("work", &[account(wanted)]);
        assert_eq!(member.live(&account(""))["imagePullSecrets"], secrets(live));
    }
}

#[test]
fn an_item_that_a_person_adds_or_that_grants_access_is_drift() {
    for (api_version, kind, manager) in [
        ("example.com/v1", "Widget", "kubectl-edit"),
        ("rbac.authorization.k8s.io/v1", "Role", "injector"),
        ("networking.k8s.io/v1", "NetworkPolicy", "injector"),
    ] {
        let (member, manifest) = (Member::new(), in_shop(api_version, kind, "it", "rules", json!([{"a": 1}])));
        member.apply("work", from_ref(&manifest));
        edit(&member, &manifest, manager, &["rules"], json!([{"a": 1}, {"b": 2}]));
        assert_eq!(body(&member, &manifest)["rules"], manifest["rules"], "{kind}");
    }
}

#[test]
fn a_claim_keeps_the_volume_that_an_earlier_manifest_named() {
    let claim = |spec: Value| in_shop("v1", "PersistentVolumeClaim", "it", "spec", spec);
    let member = Member::new();
    member.apply("work", &[claim(json!({"volumeName": "disk"}))]);
    member.apply("work", &[claim(json!({}))]);
    assert_eq!(member.live(&claim(json!({})))["spec"]["volumeName"], "disk");
}

fn job(source: &str, image: &str, mut spec: Value) -> Value {
    spec["template"] = json!({"spec": {"containers": [{"image": image}]}});
    let mut job = in_shop("batch/v1", "Job", "it", "spec", spec);
    job["metadata"]["annotations"] = json!({work::JOB_SOURCE: source});
    job
}

#[test]
fn a_queues_admission_stands_until_the_hub_itself_suspends_the_job() {
    let (member, suspended) = (Member::new(), |suspend: bool| job("hub/1/a", "v1", json!({ "suspend": suspend })));
    let key = work::key_of(&suspended(true));
    member.apply("work", &[suspended(true)]);
    let admission = json!({"suspend": false, "template": {"spec": {"containers": [{"image": "mirror/v1"}]}}});
    member.patch(&key, json!({ "spec": admission }));
    member.settle();
    assert_eq!(member.get(&key)["spec"], admission);

    member.apply("work", &[suspended(false)]);
    member.apply("work", &[suspended(true)]);
    assert_eq!(member.get(&key)["spec"]["suspend"], true);
}

#[test]
fn a_job_runs_again_only_if_it_was_replaced_on_the_hub() {
    for (claim, source, image, runs_again) in [
        ("the same Job", "hub/2/a", "v1", false),
        ("from a rebuilt hub", "new-hub/3/b", "v1", false),
        ("from an old backup of etcd", "hub/1/z", "v1", false),
        ("deleted and created", "hub/3/b", "v1", true),
        ("another one on a rebuilt hub", "new-hub/3/b", "v2", true),
    ] {
        for is_cleaned_up in [false, true] {
            let (member, ttl) = (Member::new(), json!({"ttlSecondsAfterFinished": 1}));
            let first = job("hub/2/a", "v1", ttl.clone());
            let work = member.apply("shop-work", from_ref(&first));
            let uid = member.live(&first)["metadata"]["uid"].take();
            if is_cleaned_up {
                member.delete(&work::key_of(&first));
            }
            member.delete(&work);
            member.agent.reconcile(&work).unwrap();

            let work = member.apply("shop-work-1", &[job(source, image, ttl)]);
            let now = member.live(&first)["metadata"]["uid"].take();
            assert_eq!(!now.is_null() && now != uid, runs_again, "{claim}, cleaned up: {is_cleaned_up}");
            assert_eq!(member.outcome(&work).reason, "Applied");
        }
    }
}

#[test]
fn a_job_that_is_deleted_on_the_member_comes_back_unless_it_had_finished() {
    let (member, manifest) = (Member::new(), job("hub/1/a", "v1", json!({})));
    let key = work::key_of(&manifest);
    member.apply("work", &[manifest]);
    member.delete(&key);
    member.settle();
    member.patch(&key, json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}}));
    member.settle();
    member.delete(&key);
    member.settle();
    assert_eq!(member.get(&key), Value::Null);
}
