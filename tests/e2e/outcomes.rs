//! What the queue does with a key, before and after its reconcile.

use std::time::Duration;

use crate::rig::*;

/// From the end of each reconcile to the start of the next.
fn pauses(reports: &[Value]) -> Vec<Duration> {
    let at = |report: &Value, moment| report[moment].as_u64().unwrap();
    let pause = |pair: &[Value]| Duration::from_nanos(at(&pair[1], "started") - at(&pair[0], "ended"));
    reports.windows(2).map(pause).collect()
}

/// Waits until a key that is retried without end has run this often. By then, any other key with a
/// retry pending since before has had it.
fn outlast_retries(bench: &Bench, count: usize) {
    let name = unique("retried");
    bench.widget(&name, "steps: [{fail: {message: again}}]");
    bench.wait_for_reconciles(&name, count);
    bench.api.delete("Widget", &name);
}

#[test]
fn a_reconciler_brings_status_in_line_with_spec_and_then_rests() {
    let bench = Bench::running("config: {onReconcile: [writeStatus]}");
    for value in 1..=2 {
        bench.widget("a", &format!("value: {value}"));
        eventually(|| assert_eq!(bench.status_of("a")["value"], value));
    }
    bench.settle();
    assert_eq!(bench.host.requests().writes().named("a").len(), 2);
}

#[test]
fn requeue_after_runs_the_key_again_no_sooner() {
    let bench = Bench::running("");
    bench.widget("a", "steps: [{requeueAfterMs: 300}]");
    let pauses = pauses(&bench.wait_for_reconciles("a", 3));
    assert!(pauses.iter().all(|pause| pause.as_millis() >= 300), "{pauses:?}");
}

#[test]
fn a_change_does_not_wait_for_a_pending_delay() {
    let bench = Bench::running("");
    bench.reconciled(&bench.widget("a", "steps: [{requeueAfterMs: 3600000}]"));
    bench.reconciled(&bench.widget("a", "steps: [{fail: {message: later, minDelayMs: 3600000}}]"));
    bench.reconciled(&bench.widget("a", "value: 1"));
}

#[test]
fn failures_back_off_by_doubling_and_show_in_the_status() {
    let bench = Bench::running("");
    bench.widget("a", "steps: [{fail: {message: out of luck}}]");
    let pauses = pauses(&bench.wait_for_reconciles("a", 8));
    for (failures, pause) in pauses.iter().enumerate() {
        assert!(pause.as_millis() >= 5 << failures, "{pauses:?}");
    }
    assert_contains(bench.host.controller(SCRIPTED)["lastError"].clone(), &["out of luck"]);
    bench.host.wait_for_log(&["out of luck", r#""controller":"scripted""#, r#""name":"a""#]);
}

#[test]
fn a_terminal_error_is_not_retried_until_something_changes() {
    let bench = Bench::running("");
    bench.reconciled(&bench.widget("a", "steps: [{terminal: hopeless}]"));
    outlast_retries(&bench, 5);
    assert_eq!(bench.reconciles("a").len(), 1);
    assert_eq!(bench.host.metrics().value("controller_runtime_terminal_reconcile_errors_total"), 1.0);

    bench.reconciled(&bench.api.label("Widget", "a", "changed", "true"));
}

#[test]
fn a_retry_cap_ends_the_retries_and_a_change_grants_new_ones() {
    let bench = Bench::running("");
    for round in 1..=2 {
        bench.widget("a", &format!("{{value: {round}, steps: [{{fail: {{message: no luck, maxRetries: 2}}}}]}}"));
        bench.wait_for_reconciles("a", 3 * round);
        outlast_retries(&bench, 6);
        assert_eq!(bench.reconciles("a").len(), 3 * round);
    }
}

#[test]
fn changes_during_a_reconcile_run_the_key_once_more_and_never_beside_it() {
    let bench = Bench::running("workers: 4");
    let held = |value| format!("{{value: {value}, steps: [{{waitFor: {{kind: ConfigMap, name: go}}}}]}}");
    bench.widget("a", &held(0));
    eventually(|| assert!(!bench.host.requests().named("go").is_empty()));
    let last = (1..=5).map(|value| bench.widget("a", &held(value))).collect::<Vec<_>>().remove(4);
    bench.settle();
    eventually(|| assert_eq!(bench.host.controller(SCRIPTED)["active"], 1));

    bench.config_map("go", "");
    bench.reconciled(&last);
    bench.settle();
    assert_eq!(bench.reconciles("a").len(), 2);
}

#[test]
fn a_reconcile_can_queue_another_key() {
    let bench = Bench::running("");
    let asker = bench.reconciled(&bench.widget("a", "steps: [{enqueue: {name: b, delayMs: 200}}]"));
    let asked = bench.wait_for_reconciles("b", 1).remove(0);
    assert!(asked["started"].as_u64().unwrap() - asker["started"].as_u64().unwrap() >= 200_000_000);
}

#[test]
fn workers_start_only_once_every_watch_has_synced() {
    let cluster = Cluster::shared();
    let proxy = Proxy::to(&cluster);
    let bench = Bench::with(Host::new(&cluster).through(&proxy));
    bench.widget("a", "value: 1");
    proxy.freeze("configmaps");
    bench.write("watches: [{kind: Widget}, {kind: ConfigMap}]");
    eventually(|| assert_eq!(proxy.requests("widgets watch=").len(), 1));

    // Another controller gets the same Widget from the same informer meanwhile.
    bench.load_as("unhindered", "");
    bench.wait_for(json!({"controller": "unhindered", "name": "a"}));
    bench.host.wait_for_problem(SCRIPTED, &["configmaps"]);
    assert_eq!(bench.reports(json!({"controller": SCRIPTED, "name": "a"})).len(), 0);

    proxy.heal();
    bench.wait_for(json!({"controller": SCRIPTED, "name": "a"}));
}

#[test]
fn a_write_that_changes_nothing_does_not_hide_a_fix_that_came_just_before_it() {
    let bench = Bench::running("");
    let steps = "[{waitFor: {kind: ConfigMap, name: go}}, {patch: {body: {spec: {same: 1}}}}, {terminal: hopeless}]";
    bench.widget("a", &format!("{{same: 1, steps: {steps}}}"));
    eventually(|| assert!(!bench.host.requests().named("go").is_empty()));

    let fixed = bench.widget("a", "same: 1");
    bench.config_map("go", "");
    bench.reconciled(&fixed);
}

#[test]
fn a_swap_runs_a_key_that_names_no_object_and_has_failed_for_good() {
    let watches = "watches: [{kind: ConfigMap, route: {to: owner-label}}]";
    let bench = Bench::running(&format!("{{{watches}, config: {{onReconcile: [{{terminal: hopeless}}]}}}}"));
    let (labels, annotations) =
        (json!({"pintle.dev/controller": SCRIPTED}), json!({"pintle.dev/owner-key": "////all"}));
    let metadata = json!({"name": "once", "labels": labels, "annotations": annotations});
    bench.api.apply(json!({"kind": "ConfigMap", "metadata": metadata}));
    bench.wait_for_reconciles("all", 1);
    bench.api.delete("ConfigMap", "once");
    bench.wait_for_reconciles("all", 2);

    bench.load(watches);
    bench.wait_for_reconciles("all", 3);
    eventually(|| assert_eq!(bench.host.controller(SCRIPTED)["failing"], 0));
}
