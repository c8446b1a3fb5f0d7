//! `--memory-budget`.

use super::*;

const MIB: f64 = (1 << 20) as f64;

fn with_budget(budget: &str) -> Host {
    // A host with more memory compiles the fixture into the cache that they share.
    drop(Bench::running(""));
    Host::new(&Cluster::shared()).args(&["--memory-budget", budget])
}

/// A controller for the Widgets that have its name as their label `for`.
fn load(bench: &Bench, name: &str, changes: &str) {
    bench.load_as(name, &format!("{{watches: [{{kind: Widget, labelSelector: for={name}}}], {changes}}}"));
}

#[test]
fn calls_wait_for_memory_off_the_clock_and_one_controller_cannot_take_it_all() {
    let bench = Bench::with(with_budget("256Mi"));
    let metric = |name: &str| bench.host.metrics().value(name);
    let hold = "[allocateMib: 48, waitFor: {kind: ConfigMap, name: cue}]";
    load(&bench, "hog", &format!("workers: 16, limits: {{timeout: 10m}}, config: {{onReconcile: {hold}}}"));
    load(&bench, "large", "limits: {memory: 1Gi, timeout: 5s}, config: {onReconcile: [allocateMib: 180]}");
    load(&bench, "small", "workers: 1");

    in_parallel(16, |n| bench.labelled_widget(&format!("hog-{n}"), "for: hog"));
    // Half of the budget holds two, and the oldest call may come on top of those.
    eventually(|| assert!(metric("pintle_memory_waiting_calls") >= 13.0));
    assert!((48.0 * MIB..=177.0 * MIB).contains(&metric(r#"pintle_guest_memory_bytes{controller="hog"}"#)));
    let large = bench.labelled_widget("large", "for: large");
    eventually(|| assert!(metric(r#"workqueue_longest_running_processor_seconds{name="large"}"#) > 5.5));
    bench.reconciled(&bench.labelled_widget("small", "for: small"));
    assert!(metric("pintle_memory_used_bytes") <= metric("pintle_memory_budget_bytes"));

    bench.config_map("cue", "");
    bench.reconciled(&large);
    for n in 0..16 {
        bench.wait_for_reconciles(&format!("hog-{n}"), 1);
    }
    assert_eq!(metric("controller_runtime_reconcile_timeouts_total"), 0.0);

    load(&bench, "large", "limits: {memory: 1Gi}, config: {onReconcile: [allocateMib: 240]}");
    bench.host.wait_for_log(&["reconcile failed", "more than the 224 MiB", "--memory-budget"]);
}

#[test]
fn a_live_read_counts_against_its_plugin_for_as_long_as_it_is_held() {
    let bench = Bench::with(with_budget("32Mi"));
    let noise = |_| String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(500 << 10));
    in_parallel(16, |n| bench.config_map(&format!("c{n}"), &noise(n)));
    bench.load("limits: {memory: 4Mi, timeout: 10m}");

    let results = bench.results_of("[liveList: {kind: ConfigMap}, list: {kind: ConfigMap}]");
    assert_contains(results[0]["message"].clone(), &["a live list is larger than 4Mi (limits.memory)"]);
    assert_eq!(results[1].as_array().unwrap().len(), 16);

    let one = "{kind: ConfigMap, options: {fieldSelector: metadata.name=c0}}";
    assert_eq!(bench.results_of(&format!("[repeat: {{times: 120, steps: [liveList: {one}]}}]")), json!([["c0"]]));
    for step in [format!("leakLiveList: {one}"), "leakPatch: {kind: ConfigMap, name: c0}".into()] {
        let hoarded = bench.results_of(&format!("[repeat: {{times: 120, steps: [{step}]}}]"));
        assert_contains(hoarded[0]["message"].clone(), &["holds too many objects", "--memory-budget"]);
    }
    eventually(|| assert!(bench.host.metrics().value("pintle_memory_used_bytes") <= 4.0 * MIB));
}

#[test]
fn a_compile_that_cannot_fit_fails_with_its_cause_and_the_old_version_serves() {
    let bench = Bench::with(with_budget("32Mi"));
    bench.load("");
    bench.host.write("scripted.wasm", Component::fixture("scripted").padded().padded());
    let status = bench.host.wait_for_problem(SCRIPTED, &["compiling it needs more than the 28 MiB", "--memory-budget"]);
    assert_eq!(status["reason"], "OverBudget");
    bench.settle();
    eventually(|| assert!(bench.host.metrics().value("pintle_memory_used_bytes") <= 4.0 * MIB));
}
