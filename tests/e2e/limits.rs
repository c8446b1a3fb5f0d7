//! A guest that goes wrong harms its own key, and no other key or controller.

use crate::rig::*;

/// Runs two controllers, and gives the first a Widget with these steps. Once that has been retried
/// and the log has told why, both must still work.
fn survives(limits: &str, steps: &str, logged: &[&str]) -> Bench {
    let bench = Bench::new();
    bench.load(&format!("{{workers: 2, limits: {limits}, watches: [{{kind: Widget}}]}}"));
    bench.load_as("bystander", "watches: [{kind: ConfigMap}]");
    let pid = bench.host.pid();

    bench.widget("bad", &format!("steps: {steps}"));
    bench.host.wait_for_log(&[&[r#""name":"bad""#], logged].concat());
    let errors = r#"controller_runtime_reconcile_errors_total{controller="scripted"}"#;
    eventually(|| assert!(bench.host.metrics().value(errors) >= 2.0));
    assert_eq!(bench.reconciles("bad").len(), 0, "it ran to its end");

    bench.reconciled(&bench.widget("good", "value: 1"));
    bench.config_map("other", "1");
    bench.wait_for(json!({"controller": "bystander", "name": "other"}));
    assert_eq!(bench.host.controller(SCRIPTED)["failing"], 1);
    assert_eq!(bench.host.controller("bystander")["failing"], 0);

    bench.reconciled(&bench.widget("bad", "value: mended"));
    eventually(|| assert_eq!(bench.host.controller(SCRIPTED)["failing"], 0));
    assert_eq!(bench.host.pid(), pid);
    bench
}

#[test]
fn a_panic_is_logged_with_a_named_backtrace() {
    let bench = survives("{}", "[{panic: on purpose}]", &["panic_with"]);
    assert!(bench.host.metrics().value(r#"controller_runtime_reconcile_panics_total{controller="scripted"}"#) >= 2.0);
}

#[test]
fn a_spinning_guest_is_timed_out() {
    let bench = survives("{timeout: 2s}", "[spin]", &["timed out", "limits.timeout"]);
    assert!(bench.host.metrics().value(r#"controller_runtime_reconcile_timeouts_total{controller="scripted"}"#) >= 2.0);
}

#[test]
fn a_guest_that_waits_on_the_server_is_timed_out() {
    survives("{timeout: 2s}", "[{waitFor: {kind: ConfigMap, name: never}}]", &["timed out", "limits.timeout"]);
}

#[test]
fn a_stack_overflow_is_a_failed_reconcile() {
    survives("{}", "[overflowStack]", &["stack"]);
}

#[test]
fn memory_beyond_the_limit_is_refused() {
    let bench = survives("{memory: 16Mi}", "[{allocateMib: 32}]", &["limits.memory"]);
    bench.load("limits: {memory: 48Mi}");
    bench.results_of("[{allocateMib: 32}]");
}

#[test]
fn guests_spinning_on_every_core_hold_up_no_other_controller() {
    let bench = Bench::new();
    let spinners = 2 * std::thread::available_parallelism().unwrap().get().min(16);
    bench.load(&format!("{{workers: {spinners}, limits: {{timeout: 10m}}}}"));
    for n in 0..spinners {
        bench.widget(&format!("spinner-{n}"), "steps: [spin]");
    }
    eventually(|| assert_eq!(bench.host.controller(SCRIPTED)["active"], spinners));

    bench.load_as("bystander", "watches: [{kind: ConfigMap}]");
    bench.config_map("other", "1");
    bench.wait_for(json!({"controller": "bystander", "name": "other"}));
    assert_eq!(bench.host.get("health", "/healthz").0, 200);
    assert_eq!(bench.host.controller(SCRIPTED)["active"], spinners);
}

#[test]
fn a_guest_that_spins_or_panics_as_it_loads_is_refused() {
    let bench = Bench::running("");
    bench.write("{limits: {timeout: 1s}, config: {onDescribe: [spin]}}");
    bench.host.wait_for_problem(SCRIPTED, &["timed out", "limits.timeout"]);
    bench.write("config: {onDescribe: [{panic: on purpose}]}");
    bench.host.wait_for_problem(SCRIPTED, &["on purpose"]);
    bench.settle();
}
