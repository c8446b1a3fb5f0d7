//! Whose an object is, and when it is written.

use super::*;

#[test]
fn works_that_disagree_do_not_fight() {
    let member = Member::new();
    let (first, second) = (member.apply("first", &[map("1")]), member.apply("second", &[map("2")]));
    let reasons = || [&first, &second].map(|work| member.outcome(work).reason);
    assert_eq!(reasons(), ["Applied", "ManifestConflict"]);
    member.apply("first", &[map("2")]);
    assert_eq!(reasons(), ["Applied", "Applied"]);
}

#[test]
fn an_object_that_was_there_first_is_taken_over_as_the_strategy_says_and_never_deleted() {
    let when = |when: &str| json!({ "whenToTakeOver": when });
    for (strategy, theirs, is_owned, is_taken) in [
        (json!({}), "ours", false, true),
        (json!({}), "theirs", false, false),
        (when("Never"), "ours", false, false),
        (when("Always"), "theirs", false, true),
        (when("Always"), "theirs", true, false),
        (json!({"whenToTakeOver": "Always", "allowCoOwnership": true}), "theirs", true, true),
    ] {
        let (member, mut first) = (Member::new(), map(theirs));
        let owner = member.get(&member.put(shop()))["metadata"]["uid"].take();
        let owners = json!([{"apiVersion": "v1", "kind": "Namespace", "name": "shop", "uid": owner}]);
        first["metadata"]["ownerReferences"] = json!(is_owned.then_some(owners));
        member.put(&first);
        let work = member.apply_with("work", &[map("ours")], strategy.clone());
        assert_eq!(member.outcome(&work).reason, if is_taken { "Applied" } else { "AlreadyExists" }, "{strategy}");

        member.order("work", &[map("")]);
        let left = member.live(&first);
        assert_eq!(left["data"]["k"], if is_taken { "ours" } else { theirs }, "{strategy}");
        assert_eq!(left["metadata"]["annotations"]["pintle.dev/work"], Value::Null);
    }
}

#[test]
fn a_taken_over_object_is_deleted_once_its_mark_alone_is_removed() {
    for (marks, stays) in [(json!({"pintle.dev/taken-over": null}), false), (Value::Null, true)] {
        let member = Member::new();
        let key = member.put(map("1"));
        member.apply("work", &[map("1")]);
        member.patch(&key, json!({"metadata": {"annotations": marks}}));
        member.settle();
        member.order("work", &[map("")]);
        assert_eq!(!member.get(&key).is_null(), stays);
    }
}

#[test]
fn a_work_from_a_hub_that_states_no_strategy_takes_nothing_over() {
    let member = Member::new();
    member.put(map("1"));
    let work = member.write("work", &[map("1")], &[], json!({}));
    member.patch(&work, json!({"metadata": {"annotations": null}}));
    member.settle();
    assert_eq!(member.outcome(&work).reason, "AlreadyExists");
}

#[test]
fn a_report_or_a_refused_strategy_writes_nothing_on_the_member() {
    let member = Member::new();
    member.put(map("theirs"));
    let work = member.apply_with("work", &[map("ours"), shop()], json!({"type": "ReportDiff"}));
    let status = member.get(&work)["status"].take();
    let diffs = [0, 1].map(|index| &status["manifestConditions"][index]["diffDetails"]["observedDiffs"]);
    assert_eq!(diffs, [&json!([{"path": "/data/k"}]), &json!([{"path": "/"}])]);
    assert!(Condition::find(&status, work::DIFF_REPORTED).unwrap().is_true());

    member.write("work", &[shop()], &[], json!({"whenToApply": "IfNotDrifted"}));
    assert!(member.agent.reconcile(&work).unwrap_err().is_terminal());
    assert!(Condition::find(&member.get(&work)["status"], work::APPLIED).unwrap().message.contains("whenToApply"));
    assert_eq!(member.take_writes().iter().find(|write| !write.ends_with("in cluster hub status")), None);
}

#[test]
fn an_object_that_the_cache_has_yet_to_see_is_neither_overwritten_nor_deleted() {
    let member = Member::new();
    let work = member.write("work", &[map("ours")], &[], json!({}));
    member.freeze_cache();
    member.put(map("theirs"));
    member.agent.reconcile(&work).unwrap();
    assert_eq!(member.outcome(&work).status, None);

    member.thaw_cache();
    member.order("work", &[map("")]);
    assert_eq!(member.live(&map(""))["data"]["k"], "theirs");
}

#[test]
fn an_item_that_is_injected_between_the_agents_read_and_its_write_stays() {
    let member = Member::new();
    let account = |secrets: Value| {
        let metadata = json!({"namespace": "shop", "name": "app"});
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata, "imagePullSecrets": secrets})
    };
    let manifest = account(json!([{"name": "vendor"}]));
    let (work, key) = (member.apply("work", std::slice::from_ref(&manifest)), work::key_of(&manifest));
    let (injected, reads) = (account(json!([{"name": "vendor"}, {"name": "local"}])), std::cell::Cell::new(0));
    let patch = injected.clone();
    member.intercept(move |cluster, request| {
        if request.key == key && request.verb == "get" && reads.replace(reads.get() + 1) == 1 {
            cluster.patch(&key, patch.clone());
        }
        Ok(())
    });
    member.agent.reconcile(&work).unwrap();
    assert_eq!(member.live(&manifest)["imagePullSecrets"], injected["imagePullSecrets"]);
}

#[test]
fn a_refused_change_replaces_the_object_unless_that_could_lose_data() {
    let retaining = |policy: &str| json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": policy}});
    for (api_version, kind, spec, is_replaced) in [
        ("apps/v1", "Deployment", json!({}), true),
        ("apps/v1", "StatefulSet", retaining("Retain"), true),
        ("apps/v1", "StatefulSet", retaining("Delete"), false),
        ("v1", "PersistentVolumeClaim", json!({}), false),
        ("example.com/v1", "Database", json!({}), false),
    ] {
        let (member, mut manifest) = (Member::new(), in_shop(api_version, kind, "it", "spec", spec));
        let work = member.apply("work", &[manifest.clone()]);
        let (key, uid) = (work::key_of(&manifest), member.live(&manifest)["metadata"]["uid"].take());
        member.intercept(move |cluster, request| match request.verb == "apply" && !cluster.get(&key).is_null() {
            true => Err(Error::new("Invalid", "field is immutable")),
            false => Ok(()),
        });
        manifest["spec"]["fixed"] = json!("new");
        member.write("work", &[manifest.clone()], &[], json!({}));
        assert_eq!(member.agent.reconcile(&work).is_ok(), is_replaced, "{kind}");
        assert_eq!(member.live(&manifest)["metadata"]["uid"] != uid, is_replaced, "{kind}");
        assert_eq!(member.outcome(&work).message.contains("Not replaced"), !is_replaced, "{kind}");
    }
}

#[test]
fn a_bad_manifest_is_reported_and_holds_up_no_other() {
    for bad in
        [json!("text"), json!({"kind": "ConfigMap"}), json!({"apiVersion": "v1", "kind": "Secret", "metadata": 1})]
    {
        let member = Member::new();
        let work = member.apply("work", &[bad, map("1"), map("2")]);
        assert_eq!(member.outcome(&work).reason, "InvalidManifest");
        assert_eq!(member.live(&map(""))["data"]["k"], "1");
    }
}

#[test]
fn a_member_name_must_fit_in_a_namespaces() {
    for name in ["", "East", "east.example.com", &"e".repeat(51)] {
        let loaded = TestCluster::new().load(crate::member_agent, json!({ "memberName": name }));
        assert!(loaded.err().expect("a refusal").message().contains("memberName"), "{name}");
    }
}

#[test]
fn what_another_placement_abandoned_is_the_members_own() {
    for (when, value) in [("Never", "edited"), ("IfNoDiff", "edited"), ("Always", "2")] {
        for is_gone in [true, false] {
            let member = Member::new();
            let old = member.apply("old-work", &[map("1")]);
            member.apply("old-work", &[]);
            if is_gone {
                member.delete(&old);
            }
            member.patch(&work::key_of(&map("")), json!({"data": {"k": "edited"}}));
            let new = member.apply_with("new-work", &[map("2")], json!({ "whenToTakeOver": when }));
            assert_eq!(member.outcome(&new).reason, if when == "Always" { "Applied" } else { "AlreadyExists" });
            member.order("new-work", &[map("")]);
            assert_eq!(member.live(&map(""))["data"]["k"], value, "{when}");
        }
    }
}

#[test]
fn an_object_that_moves_within_a_placement_or_passes_to_another_is_no_takeover() {
    for (heir, ordered, is_answered) in
        [("old-work-1", vec![], true), ("new-work", vec![map("")], true), ("new-work", vec![map("")], false)]
    {
        let member = Member::new();
        let old = member.apply("old-work", &[map("1")]);
        let new = member.write(heir, &[map("2")], &[], json!({"whenToTakeOver": "Never"}));
        member.write("old-work", &[], &ordered, json!({}));
        if is_answered {
            member.agent.reconcile(&old).unwrap();
            member.delete(&old);
        }
        member.agent.reconcile(&new).unwrap();
        assert_eq!(member.live(&map(""))["data"]["k"], "2", "{heir}");
        member.order(heir, &[map("")]);
        assert_eq!(member.live(&map("")), Value::Null, "{heir}");
    }
}

#[test]
fn a_cache_that_has_yet_to_see_an_object_pass_to_a_work_causes_no_takeover() {
    let member = Member::new();
    let old = member.apply("old-work", &[map("1")]);
    let new = member.write("new-work", &[map("1")], &[], json!({}));
    member.delete(&old);
    member.freeze_cache();
    member.patch(&work::key_of(&map("")), crate::marks::pass_to(&new.namespace, &new.name));
    member.agent.reconcile(&new).unwrap();
    member.thaw_cache();
    member.order("new-work", &[map("")]);
    assert_eq!(member.live(&map("")), Value::Null);
}
