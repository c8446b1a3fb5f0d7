//! A lasting instance, and a Lease of a controller's own, in a plugin that is no operator.

use crate::rig::*;

/// Each instance logs that it starts.
const LASTING: &str = "config: {describe: {lastingInstance: true}, onStart: [{log: born}]}, workers: 8";

fn births(bench: &Bench) -> usize {
    bench.host.log_lines(&[r#""message":"born""#]).len()
}

#[test]
fn one_instance_runs_every_key_and_its_loss_is_told_and_replays_every_object() {
    let bench = Bench::running(&format!("{{{LASTING}}}"));
    let before = births(&bench);
    let widgets = Vec::from_iter((0..8).map(|number| bench.widget(&format!("w{number}"), "steps: [{workMs: 20}]")));
    widgets.iter().for_each(|widget| drop(bench.reconciled(widget)));
    assert_eq!(births(&bench), before);

    bench.widget("bomb", "steps: [{panic: boom}]");
    eventually(|| {
        assert_contains(bench.host.controller(SCRIPTED)["warnings"].to_string(), &["what it kept in memory"])
    });
    bench.api.delete("Widget", "bomb");
    bench.wait_for_reconciles("w0", 2);
    assert!(births(&bench) > before);
}

#[test]
fn it_gets_each_change_that_came_during_a_reconcile() {
    let watches = "watches: [{kind: Widget}, {kind: ConfigMap, route: {to: map, callback: any}}]";
    let bench = Bench::running(&format!("{{{LASTING}, {watches}}}"));
    bench.widget("busy", "steps: [{log: held}, {waitFor: {kind: ConfigMap, name: go}}]");
    bench.host.wait_for_log(&[r#""message":"held""#]);
    let values = ["zero", "up", "down", "up"];
    values.iter().for_each(|value| drop(bench.config_map("flip", value)));
    bench.config_map("go", "");
    bench.wait_for(json!({"call": "map", "name": "go"}));
    let seen = bench.reports(json!({"call": "map", "name": "flip"}));
    assert_eq!(Vec::from_iter(seen.iter().map(|report| &report["object"]["data"]["value"])), values);
}

#[test]
fn a_controller_reconciles_only_while_it_holds_its_lease() {
    let bench = Bench::new();
    let lease = json!({"namespace": bench.api.namespace, "name": "old"});
    let hold = |holder: &str| {
        let spec =
            json!({"holderIdentity": holder, "leaseDurationSeconds": 3600, "renewTime": "2000-01-01T00:00:00.000000Z"});
        bench.api.apply(json!({"kind": "Lease", "metadata": {"name": "old"}, "spec": spec}));
    };
    bench.write(&format!("lease: {lease}"));
    bench.host.wait_for_problem(SCRIPTED, &["spec.lease: to hold it, the grants need", "leases"]);

    // Clocks may differ, so an old renewal does not free it.
    hold("another");
    bench.load(&format!(r#"{{lease: {lease}, grants: [{{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}}]}}"#));
    let waits = || eventually(|| assert_eq!(bench.host.controller(SCRIPTED)["reason"], "WaitingForLease"));
    let is_held_back = |name: &str, cached: usize| {
        bench.widget(name, "value: 1");
        eventually(|| assert_eq!(bench.host.informer("widgets")["objects"], cached));
        assert_eq!(bench.reconciles(name), [] as [Value; 0]);
    };
    waits();
    is_held_back("first", 1);
    hold("");
    bench.wait_for_reconciles("first", 1);

    hold("another");
    waits();
    is_held_back("second", 2);
    assert!(bench.host.stop().success());
    assert_eq!(bench.reconciles("second"), [] as [Value; 0]);
    assert_eq!(bench.api.get("Lease", "old")["spec"]["holderIdentity"], "another");
}
