//! Writes that race with caches, with other writers, and with themselves.

use std::time::Duration;

use super::*;

#[test]
fn a_generated_child_is_made_once_although_its_watch_lags() {
    let (bench, proxy) = behind_proxy(&Cluster::shared(), |host| host.timer("own-writes-wait", "1m"));
    bench.load("");
    bench.settle_config_maps();
    proxy.delay("configmaps watch=true", Duration::from_secs(3));

    let child = "{kind: ConfigMap, name: '', body: {metadata: {generateName: child-, labels: {child: 'yes'}}}}";
    let children = "{kind: ConfigMap, options: {labelSelector: child}}";
    bench.widget(
        "parent",
        &format!("steps: [{{list: {children}}}, {{unlessFound: [{{create: {child}}}, {{requeueAfterMs: 0}}]}}]"),
    );
    bench.wait_for_reconciles("parent", 2);
    assert_eq!(bench.api.select("ConfigMap", "child").len(), 1);
}

#[test]
fn a_failing_reconciles_own_writes_do_not_bypass_its_back_off() {
    let bench = Bench::with(Host::new(&Cluster::shared()).timer("backoff-base", "1h").timer("backoff-cap", "1h"));
    bench.load("");
    bench.reconciled(&bench.widget("w", "steps: [stampStatus, {fail: {message: always}}]"));
    bench.settle();
    assert!(bench.status_of("w")["stamp"].is_string());
    assert_eq!(bench.reconciles("w").len(), 1);

    bench.reconciled(&bench.api.label("Widget", "w", "someone", "else"));
}

#[test]
fn a_reconcile_that_keeps_waking_itself_is_throttled_and_named() {
    let bench = Bench::running("");
    bench.widget("restless", "steps: [stampStatus]");
    let status = eventually(|| {
        let status = bench.host.controller(SCRIPTED);
        assert_contains(status["message"].clone(), &["throttled", "restless"]);
        status
    });
    assert_eq!(status["ready"], true);
    let runs = bench.wait_for_reconciles("restless", 17);
    let pause = runs[16]["started"].as_u64().unwrap() - runs[15]["ended"].as_u64().unwrap();
    assert!(Duration::from_nanos(pause) >= Duration::from_millis(640), "{pause} ns");

    bench.widget("restless", "steps: []");
    eventually(|| assert_eq!(bench.host.controller(SCRIPTED)["message"], ""));
}

#[test]
fn a_write_with_a_uid_neither_revives_its_target_nor_touches_a_namesake() {
    let bench = Bench::running("");
    let uid = bench.widget("target", "value: first")["metadata"]["uid"].take();
    let step = |verb: &str, subresource: &str, body: Value| json!({verb: {"name": "target", "subresource": subresource, "body": body, "options": {"uid": uid}}});
    let (spec, status) = (json!({"spec": {"extra": "stale"}}), json!({"status": {"value": "stale"}}));
    let steps = json!([
        step("apply", "", spec.clone()),
        step("patch", "", spec),
        step("apply", "status", status.clone()),
        step("patch", "status", status),
        step("delete", "", Value::Null),
    ]);
    let all_fail = || {
        let results = bench.results_of(&steps.to_string());
        assert!(results.as_array().unwrap().iter().all(|result| result["code"].as_u64() >= Some(400)), "{results:#}");
    };

    bench.api.delete("Widget", "target");
    all_fail();
    assert!(!bench.api.exists("Widget", "target"));

    let namesake = bench.widget("target", "value: second");
    all_fail();
    assert_eq!(bench.api.get("Widget", "target"), namesake);
}

#[test]
fn our_finalizer_goes_and_others_stay_while_labels_churn_behind_generation_changed() {
    let bench = Bench::running(
        "{watches: [{kind: Widget, predicates: [{builtin: generation-changed}]}],
          config: {describe: {finalizers: [example.com/ours]}, onReconcile: [{releaseFinalizer: example.com/ours}]}}",
    );
    let names: Vec<_> = (0..5).map(|n| format!("w{n}")).collect();
    for name in &names {
        let metadata = json!({"name": name, "finalizers": ["example.com/theirs", "example.com/ours"]});
        bench.reconciled(&bench.api.apply(json!({"kind": "Widget", "metadata": metadata})));
    }

    // The fixture does not retry a conflict, so only the churn's own events can finish the job.
    in_parallel(names.len(), |n| {
        bench.api.delete("Widget", &names[n]);
        (0..20).for_each(|round| drop(bench.api.label("Widget", &names[n], "churn", round.to_string())));
    });
    for name in &names {
        eventually(|| {
            assert_eq!(bench.api.get("Widget", name)["metadata"]["finalizers"], json!(["example.com/theirs"]))
        });
    }
}

#[test]
fn the_error_of_a_bad_patch_does_not_quote_the_secret() {
    let bench = Bench::running("grants: [{apiGroups: [example.com, ''], resources: [widgets, secrets], verbs: ['*']}]");
    let secret =
        bench.api.apply(json!({"kind": "Secret", "metadata": {"name": "s"}, "stringData": {"password": "hunter2"}}));
    let results = bench.results_of("[{patch: {kind: Secret, name: s, body: {data: {other: 'not base64!'}}}}]");
    assert_contains(results[0]["message"].clone(), &["withheld"]);
    assert!(!bench.host.log().contains(secret["data"]["password"].as_str().unwrap()));
}
