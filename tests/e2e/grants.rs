//! A plugin may do what its manifest grants, and nothing else, whatever the host itself may do.

use crate::rig::*;

/// Grants to watch Widgets, and these besides.
fn granting(rules: &str) -> String {
    format!("grants: [{{apiGroups: [example.com], resources: [widgets], verbs: [get, list, watch]}}, {rules}]")
}

#[track_caller]
fn assert_denied(result: &Value, rule: &[&str]) {
    assert_eq!(result["error"], "NotGranted", "{result}");
    assert_contains(result["message"].clone(), rule);
}

#[test]
fn each_call_outside_the_grants_is_denied_with_the_missing_rule_and_never_sent() {
    let bench = Bench::running(&granting(""));
    bench.api.apply("{kind: Secret, metadata: {name: s}}");
    let calls = [
        ("get", "get"),
        ("list", "list"),
        ("liveGet", "get"),
        ("liveList", "list"),
        ("create", "create"),
        ("update", "update"),
        ("apply", "patch"),
        ("patch", "patch"),
        ("delete", "delete"),
    ];
    let namespace = format!(r#"namespaces: ["{}"]"#, bench.api.namespace);
    for (step, verb) in calls {
        let results = bench.results_of(&format!("[{{{step}: {{kind: Secret, name: s, body: {{}}}}}}]"));
        assert_denied(&results[0], &[r#"resources: ["secrets"]"#, &format!("{verb:?}"), &namespace]);
    }
    assert_denied(&bench.results_of("[writeStatus]")[0], &["widgets/status", "patch"]);
    assert_denied(&bench.results_of("[{recordEvent: Tried}]")[0], &["events"]);

    assert_eq!(bench.host.requests().resource("secrets").len(), 0);
    assert_eq!(bench.host.requests().writes().len(), 0);
}

#[test]
fn granted_writes_arrive_under_the_controllers_field_manager() {
    let bench = Bench::running("");
    bench.results_of(
        "[{create: {kind: ConfigMap, body: {metadata: {name: a}, data: {created: x}}}},
          {update: {kind: ConfigMap, name: a, body: {data: {updated: x}}}},
          {patch: {kind: ConfigMap, name: a, body: {data: {patched: x}}}},
          {apply: {kind: ConfigMap, name: a, body: {data: {applied: x}}}},
          {apply: {kind: ConfigMap, name: dry, body: {}, options: {dryRun: true}}},
          {apply: {kind: ConfigMap, name: gone, body: {}}},
          {delete: {kind: ConfigMap, name: gone}},
          {recordEvent: Wrote}]",
    );
    assert_eq!(bench.api.names("ConfigMap"), ["a"]);
    let stored = bench.api.get("ConfigMap", "a");
    assert_eq!(stored["data"], json!({"updated": "x", "patched": "x", "applied": "x"}));
    for entry in stored["metadata"]["managedFields"].as_array().unwrap() {
        assert_eq!(entry["manager"], "pintle/scripted");
    }
    eventually(|| assert_eq!(bench.api.list("Event")[0]["reason"], "Wrote"));
}

#[test]
fn another_controllers_cache_is_no_way_around_the_grants() {
    let bench = Bench::new();
    bench.config_map("a", "1");
    bench.load_as("trusted", "watches: [{kind: ConfigMap}]");
    bench.load(&granting(""));
    let results = bench.results_of("[{get: {kind: ConfigMap, name: a}}, {list: {kind: ConfigMap}}]");
    assert_denied(&results[0], &["configmaps"]);
    assert_denied(&results[1], &["configmaps"]);
}

#[test]
fn a_read_wider_than_the_grant_is_denied_not_filtered() {
    let bench = Bench::running("");
    bench.config_map("a", "1");
    let results = bench.results_of(
        "[{liveList: {kind: ConfigMap}},
          {liveList: {kind: ConfigMap, namespace: ''}},
          {list: {kind: ConfigMap, namespace: ''}},
          {get: {kind: ConfigMap, namespace: default, name: a}}]",
    );
    assert_eq!(results[0], json!(["a"]));
    assert_denied(&results[1], &["configmaps", "list"]);
    assert_denied(&results[2], &["configmaps", "list"]);
    assert_denied(&results[3], &["configmaps", r#"namespaces: ["default"]"#]);
}

#[test]
fn a_grant_by_name_covers_that_name_alone() {
    let bench =
        Bench::running(&granting("{apiGroups: [''], resources: [configmaps], resourceNames: [ours], verbs: ['*']}"));
    bench.config_map("ours", "1");
    bench.config_map("theirs", "1");
    let results = bench.results_of(
        "[{liveGet: {kind: ConfigMap, name: ours}}, {liveGet: {kind: ConfigMap, name: theirs}},
          {liveList: {kind: ConfigMap}}]",
    );
    assert_eq!(results[0]["name"], "ours");
    assert_denied(&results[1], &["configmaps", "get"]);
    assert_denied(&results[2], &["configmaps", "list"]);
}

#[test]
fn a_plugin_whose_watches_or_needs_are_not_granted_does_not_start() {
    let bench = Bench::new();
    bench.widget("a", "value: 1");
    bench.write("watches: [{kind: Widget}, {kind: Secret}]");
    bench.host.wait_for_problem(SCRIPTED, &["secrets", "list"]);
    bench.write("config: {describe: {grants: [{apiGroups: [apps], resources: [deployments], verbs: [delete]}]}}");
    bench.host.wait_for_problem(SCRIPTED, &["deployments", "delete"]);
    assert_eq!(bench.reconciles("a").len(), 0);
    assert_eq!(bench.host.requests().resource("secrets").len(), 0);

    bench.load("");
    bench.wait_for_reconciles("a", 1);
}

#[test]
fn narrowed_grants_hold_at_once_even_if_the_swap_fails() {
    let bench = Bench::running("");
    let write = "[{apply: {kind: ConfigMap, name: a, body: {}}}]";
    assert_eq!(bench.results_of(write)[0]["name"], "a");

    bench.host.write("broken.wasm", "not WebAssembly");
    bench.write(&format!("{{reconciler: {{file: broken.wasm}}, {}}}", granting("")));
    bench.host.wait_for_problem(SCRIPTED, &["broken.wasm"]);
    assert_denied(&bench.results_of(write)[0], &["configmaps"]);
}

#[test]
fn only_reconcile_may_write_and_describe_may_not_even_read() {
    let bench = Bench::new();
    let namespace = &bench.api.namespace;
    bench.load(&format!(
        "
        watches: [{{kind: Widget, predicates: [{{callback: writing}}]}}, {{kind: Widget, route: {{to: map}}}}]
        config:
          onDescribe: [{{liveGet: {{kind: ConfigMap, namespace: {namespace}, name: a}}}}]
          onAccept: [{{apply: {{kind: ConfigMap, body: {{}}}}}}]
          onMap: [{{enqueue: {{name: b}}}}]
        "
    ));
    bench.widget("a", "value: 1");
    for call in ["describe", "accept", "map"] {
        assert_eq!(bench.wait_for(json!({"call": call}))["results"][0]["error"], "NotAllowed", "{call}");
    }
    assert_eq!(bench.host.requests().resource("configmaps").len(), 0);
}

#[test]
fn an_update_that_could_create_needs_the_verb_create() {
    let bench = Bench::running(
        "grants: [{apiGroups: [example.com, ''], resources: [widgets, services], verbs: [get, list, watch, update]}]",
    );
    let results = bench.results_of("[{update: {kind: Service, name: s, body: {spec: {clusterIP: None}}}}]");
    assert_denied(&results[0], &["services", "create"]);
}
