//! Which events a predicate sees, and what its verdict does.

use crate::rig::*;

const OBSERVED: &str = "watches: [{kind: Widget, predicates: [{callback: observe}]}]";

#[test]
fn a_predicate_sees_creates_updates_and_deletes() {
    let bench = Bench::new();
    bench.widget("early", "value: 1");
    bench.load(OBSERVED);
    bench.wait_for(json!({"event": "create", "name": "early", "initialList": true, "callback": "observe"}));

    bench.widget("late", "value: 1");
    bench.wait_for(json!({"event": "create", "name": "late", "initialList": false}));
    bench.widget("late", "value: 2");
    bench.wait_for(json!({"event": "update", "old": {"value": 1}, "object": {"value": 2}}));
    bench.api.delete("Widget", "late");
    bench.wait_for(json!({"event": "delete", "object": {"name": "late", "value": 2}, "finalStateUnknown": false}));
    bench.wait_for(json!({"call": "reconcile", "name": "late", "exists": false}));

    assert_eq!(bench.reports(json!({"call": "accept"})).len(), 4);
}

#[test]
fn a_resync_sends_generic_events_and_asks_the_server_for_nothing() {
    let bench = Bench::running(&format!("{{{OBSERVED}, config: {{describe: {{resyncSeconds: 1}}}}}}"));
    bench.widget("a", "value: 1");
    bench.wait_for(json!({"event": "generic", "object": {"name": "a", "value": 1}}));
    bench.wait_for_reconciles("a", 3);
    assert_eq!(bench.host.requests().resource("widgets").verb("list").len(), 1);
}

/// Which of three changes to a Widget wake it, behind a built-in predicate in the manifest.
fn changes_passed_by(predicate: &str) -> Vec<&'static str> {
    let bench = Bench::running(&format!("predicates: [{{{predicate}, kinds: [{{group: '*', kind: '*'}}]}}]"));
    bench.reconciled(&bench.widget("a", "value: 1"));
    let changes = [
        ("spec", json!({"spec": {"value": 2}})),
        ("labels", json!({"metadata": {"labels": {"colour": "blue"}}})),
        ("annotations", json!({"metadata": {"annotations": {"colour": "blue"}}})),
    ];
    let mut passed = Vec::new();
    for (what, patch) in changes {
        let before = bench.reconciles("a").len();
        bench.api.patch("Widget", "a", patch);
        bench.settle();
        if bench.reconciles("a").len() > before {
            passed.push(what);
        }
    }
    passed
}

#[test]
fn each_changed_predicate_passes_its_own_kind_of_change() {
    assert_eq!(changes_passed_by("builtin: generation-changed"), ["spec"]);
    assert_eq!(changes_passed_by("builtin: labels-changed"), ["labels"]);
    assert_eq!(changes_passed_by("builtin: annotations-changed"), ["annotations"]);
    assert_eq!(changes_passed_by("builtin: resource-version-changed"), ["spec", "labels", "annotations"]);
}

#[test]
fn all_any_and_not_combine_predicates() {
    let any = "builtin: any, config: {of: [{builtin: generation-changed}, {builtin: labels-changed}]}";
    assert_eq!(changes_passed_by(any), ["spec", "labels"]);

    let all = format!("builtin: all, config: {{of: [{{{any}}}, {{builtin: labels-changed}}]}}");
    assert_eq!(changes_passed_by(&all), ["labels"]);

    let not = "builtin: not, config: {of: [{builtin: label-selector, config: {selector: colour=blue}}]}";
    assert_eq!(changes_passed_by(not), ["spec"]);
}

#[test]
fn generation_changed_passes_kinds_that_have_no_generation() {
    let bench = Bench::running("watches: [{kind: ConfigMap, predicates: [{builtin: generation-changed}]}]");
    bench.config_map("a", "1");
    bench.wait_for_reconciles("a", 1);
    bench.config_map("a", "2");
    bench.wait_for_reconciles("a", 2);
}

#[test]
fn label_selector_passes_an_object_as_it_enters_and_as_it_leaves() {
    let bench = Bench::running(
        "watches: [{kind: Widget, predicates: [{builtin: label-selector, config: {selector: marker}}]}]",
    );
    bench.widget("a", "value: 1");
    bench.settle();
    assert_eq!(bench.reconciles("a").len(), 0);

    bench.reconciled(&bench.api.label("Widget", "a", "marker", "true"));
    bench.reconciled(&bench.api.label("Widget", "a", "marker", Value::Null));
    bench.widget("a", "value: 2");
    bench.settle();
    assert_eq!(bench.reconciles("a").len(), 2);
}

#[test]
fn a_separate_component_filters_wake_ups_and_hides_nothing_from_reads() {
    let bench = Bench::running(GATED);
    bench.labelled_widget("refused", "needs: '1'");
    bench.reconciled(&bench.labelled_widget("passed", "needs: '0'"));
    assert_eq!(bench.reconciles("refused").len(), 0);
    assert_eq!(bench.results_of("[{get: {name: refused}}]")[0]["name"], "refused");

    let metrics = bench.host.metrics();
    let events = r#"pintle_predicate_events_total{controller="scripted",predicate="gate.wasm"}"#;
    assert_eq!(metrics.value(events), 3.0);
}

#[test]
fn the_first_no_ends_the_chain_and_built_ins_come_first() {
    let bench = Bench::running(
        "predicates:
          - {file: gate.wasm, kinds: [{group: example.com, kind: Widget}]}
          - {builtin: label-selector, config: {selector: marker}, kinds: [{group: example.com, kind: Widget}]}",
    );
    bench.widget("a", "value: 1");
    bench.settle();
    assert_eq!(bench.reports(json!({"call": "gate"})).len(), 1, "it saw more than the marker");
    assert_eq!(bench.reconciles("a").len(), 0);
}

#[test]
fn a_predicate_on_a_watch_gates_that_watch_alone() {
    let bench = Bench::running("watches: [{kind: Widget}, {kind: ConfigMap, predicates: [{callback: picky}]}]");
    bench.reconciled(&bench.widget("reader", "steps: [{get: {kind: ConfigMap, name: refused}}]"));
    bench.api.apply("{kind: ConfigMap, metadata: {name: refused, labels: {refuse: picky}}}");
    bench.wait_for(json!({"name": "reader", "results": [{"name": "refused"}]}));
    bench.reconciled(&bench.labelled_widget("widget", "refuse: picky"));
    bench.settle_config_maps();
    assert_eq!(bench.reconciles("refused").len(), 0);
}

#[test]
fn a_predicate_that_names_kinds_gates_subscriptions_too() {
    let bench = Bench::running("predicates: [{file: gate.wasm, kinds: [{group: '', kind: ConfigMap}]}]");
    bench.reconciled(&bench.widget("reader", "steps: [{get: {kind: ConfigMap, name: a}}]"));
    bench.settle_config_maps();
    let before = bench.reconciles("reader").len();

    bench.api.apply("{kind: ConfigMap, metadata: {name: a, labels: {needs: '1'}}}");
    bench.settle_config_maps();
    assert_eq!(bench.reconciles("reader").len(), before);

    bench.api.label("ConfigMap", "a", "needs", "0");
    bench.wait_for(json!({"name": "reader", "results": [{"labels": {"needs": "0"}}]}));
}

#[test]
fn a_predicate_that_panics_fails_or_spins_lets_the_event_through() {
    let bench = Bench::running(&format!("{{{GATED}, limits: {{timeout: 2s}}}}"));
    for trouble in ["panic", "fail", "spin"] {
        bench.reconciled(&bench.labelled_widget(trouble, &format!("{{gate: {trouble}, needs: '9'}}")));
    }
    bench.host.wait_for_log(&["the gate was told to panic"]);
    bench.host.wait_for_log(&["the gate was told to fail"]);
    let errors = r#"pintle_predicate_events_total{predicate="gate.wasm",verdict="failed"}"#;
    assert_eq!(bench.host.metrics().value(errors), 3.0);

    bench.labelled_widget("refused", "needs: '9'");
    bench.settle();
    assert_eq!(bench.reconciles("refused").len(), 0, "the gate no longer works");
}

#[test]
fn a_terminating_object_with_our_finalizer_bypasses_predicates() {
    let bench = Bench::running(&format!("{{{GATED}, config: {{describe: {{finalizers: [example.com/ours]}}}}}}"));
    for name in ["theirs", "ours"] {
        let metadata = json!({"name": name, "labels": {"needs": "1"}, "finalizers": [format!("example.com/{name}")]});
        bench.api.apply(json!({"kind": "Widget", "metadata": metadata}));
        bench.api.delete("Widget", name);
    }
    bench.wait_for_reconciles("ours", 1);
    assert_eq!(bench.reconciles("theirs").len(), 0);
}
