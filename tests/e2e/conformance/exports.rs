//! What the host can ask of a guest.

use super::stage::{NAME, Stage};
use crate::rig::*;

pub fn a_bad_config_is_refused(guest: Component) {
    let stage = Stage::with(Host::new(&Cluster::shared()), &guest);
    // Only the host's check against the schema gives a JSON pointer.
    for (field, value, cause) in [
        ("namespace", json!(5), "'/namespace'"),
        ("label", json!("a b"), "the label has a space"),
        ("lable", json!("a"), "lable"),
    ] {
        stage.write(|spec| spec["config"][field] = value);
        stage.host.wait_for_problem(NAME, &[cause]);
    }
    stage.load(|_| {});
}

pub fn predicates_see_every_event_and_a_mapper_names_keys(guest: Component) {
    let stage = Stage::with(Host::new(&Cluster::shared()), &guest);
    stage.widget("early", json!({}));
    stage.load(|_| {});
    stage.wait_for_message("event create early initial=true");
    stage.reconciled(&stage.widget("late", json!({"value": 1})));
    stage.wait_for_message("event create late initial=false");
    stage.reconciled(&stage.widget("late", json!({"value": 2})));
    stage.wait_for_message("event update late from=1 to=2");
    stage.api.delete("Widget", "late");
    stage.wait_for_message("event delete late unknown=false");
    eventually(|| assert!(stage.api.exists("ConfigMap", "gone-late")));

    let judged = |verdict| json!({"kind": "Widget", "metadata": {"name": verdict, "labels": {"verdict": verdict}}});
    stage.api.apply(judged("refuse"));
    stage.reconciled(&stage.api.apply(judged("fail")));
    assert_eq!(stage.reconciles("refuse").len(), 0);
    assert!(stage.host.metrics().value(r#"pintle_predicate_events_total{verdict="failed"}"#) >= 1.0);
    stage.host.wait_for_log(&["no verdict"]);

    stage.api.apply(json!({"kind": "ConfigMap", "metadata": {"name": "bell", "labels": {"wakes": "first"}}}));
    stage.wait_for_reconciles("first", 1);
    stage.api.label("ConfigMap", "bell", "wakes", "second");
    stage.wait_for_reconciles("second", 1);
    stage.wait_for_reconciles("first", 2);

    stage.write(|spec| spec["config"]["resyncSeconds"] = json!(1));
    stage.wait_for_message("event generic early");
}

pub fn it_can_stand_in_front_of_another_reconciler(guest: Component) {
    let bench = Bench::new();
    bench.host.write("guest.wasm", &guest);
    bench.load("predicates: [{file: guest.wasm, config: {label: tier}, kinds: [{group: example.com, kind: Widget}]}]");
    bench.reconciled(&bench.labelled_widget("a", "tier: web"));
    bench.reconciled(&bench.api.label("Widget", "a", "tier", "data"));
    bench.api.label("Widget", "a", "colour", "blue");
    bench.settle();
    assert_eq!(bench.reconciles("a").len(), 2);
}

pub fn each_outcome_is_honoured(guest: Component) {
    let stage = Stage::running(&guest);
    let ask = |name, outcome| stage.widget(name, json!({"outcome": outcome}));
    let failed = |message: &str| stage.host.wait_for_log(&["reconcile failed", message]);
    ask("done", json!({}));
    ask("terminal", json!({"terminal": "hopeless"}));
    ask("capped", json!({"error": "no luck", "maxRetries": 2}));
    failed("will not be retried: Asked: hopeless");
    stage.host.wait_for_log(&["will not be retried", "no luck"]);

    ask("requeued", json!({"requeueAfterMs": 200}));
    ask("delayed", json!({"error": "not yet", "minDelayMs": 200}));
    failed("failed: Asked: not yet");
    for name in ["requeued", "delayed"] {
        let times = stage.wait_for_reconciles(name, 3);
        assert!(times.is_sorted_by(|earlier, later| earlier + 200 <= *later), "{name}: {times:?}");
    }
    assert_eq!(["done", "terminal", "capped"].map(|name| stage.reconciles(name).len()), [1, 1, 3]);

    ask("panicking", json!({"panic": "out of cheese"}));
    failed("out of cheese");
    stage.wait_for_reconciles("panicking", 2);
    stage.settle();
}
