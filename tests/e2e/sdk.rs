//! What the SDK does for a controller, on a real host and server. The fixtures are `sdk-tour` and `parity`.

use crate::rig::*;

fn tour() -> (Api, Host) {
    let cluster = Cluster::shared();
    let (api, host) = (cluster.new_namespace(), Host::new(&cluster));
    let mut spec = yaml(
        r#"
        reconciler: {file: tour.wasm}
        grants:
          - {apiGroups: [example.com], resources: [widgets, widgets/status], verbs: [get, list, watch, patch]}
          - {apiGroups: [""], resources: [configmaps, secrets, events], verbs: [get, list, watch, create, patch, delete]}
        "#,
    );
    spec["config"] = json!({"namespace": api.namespace});
    host.write("tour.wasm", Component::fixture("sdk-tour"));
    host.write_manifest("tour", &spec);
    let host = host.start();
    host.wait_until_ready("tour");
    (api, host)
}

fn widget(api: &Api, name: &str, data: Value) -> Value {
    api.apply(json!({"kind": "Widget", "metadata": {"name": name}, "spec": {"data": data}}))
}

fn wait_for_data(api: &Api, name: &str, data: Value) {
    eventually(|| assert_eq!(api.get("ConfigMap", name)["data"], data));
}

#[test]
fn a_child_loses_the_fields_that_are_no_longer_wanted_and_keeps_those_of_others() {
    let (api, _host) = tour();
    let owner = widget(&api, "w", json!({"a": "1", "b": "2"}));
    wait_for_data(&api, "w", json!({"a": "1", "b": "2"}));
    let child = api.patch("ConfigMap", "w", json!({"data": {"theirs": "3"}}));
    assert_eq!(child["metadata"]["ownerReferences"][0]["uid"], owner["metadata"]["uid"]);

    widget(&api, "w", json!({"a": "1"}));
    wait_for_data(&api, "w", json!({"a": "1", "theirs": "3"}));
}

#[test]
fn a_body_that_is_added_for_500_namespaces_is_held_once() {
    let (api, host) = tour();
    let data = json!({"text": "x".repeat(500 << 10)});
    api.create(json!({"kind": "Widget", "metadata": {"name": "w"}, "spec": {"data": data, "spread": 500}}));
    // The host refuses all 500, so they cost no write, but it got them from a guest of 64 MiB.
    host.wait_for_log(&["reconcile failed", "elsewhere-0/w (and 499 more)"]);
}

#[test]
fn conditions_and_finalizers_leave_those_of_others() {
    let (api, _host) = tour();
    let metadata = json!({"name": "w", "finalizers": ["example.com/theirs"]});
    api.apply(json!({"kind": "Widget", "metadata": metadata, "spec": {"data": {}}}));
    let condition = |index: usize| api.get("Widget", "w")["status"]["conditions"][index].take();
    eventually(|| assert_eq!(condition(0)["status"], "True"));
    let (ours, theirs) = (condition(0), json!({"type": "Theirs", "status": "False"}));
    api.patch("Widget", "w/status", json!({"status": {"conditions": [theirs, ours]}}));

    api.patch("Widget", "w", json!({"spec": {"data": {"a": "1"}}}));
    eventually(|| assert_eq!(condition(1)["observedGeneration"], 2));
    assert_eq!((condition(0), &condition(1)["lastTransitionTime"]), (theirs, &ours["lastTransitionTime"]));

    let finalizers = || api.get("Widget", "w")["metadata"]["finalizers"].take();
    assert_eq!(finalizers(), json!(["example.com/theirs", "example.com/tour"]));
    api.delete("Widget", "w");
    eventually(|| assert_eq!(finalizers(), json!(["example.com/theirs"])));
    eventually(|| assert_eq!(api.events("w")[0]["reason"], "Farewell"));
}

#[test]
fn a_panic_and_a_malformed_object_are_logged_and_hold_up_no_other_key() {
    let (api, host) = tour();
    widget(&api, "malformed", json!(7));
    api.apply("{kind: Widget, metadata: {name: rash, labels: {panic: now}}, spec: {data: {}}}");
    widget(&api, "sound", json!({"a": "1"}));

    wait_for_data(&api, "sound", json!({"a": "1"}));
    wait_for_data(&api, "tally", json!({"widgets": "3"}));
    host.wait_for_log(&["rash asked for a panic", r#""level":"error""#]);
    host.wait_for_log(&["malformed has an unexpected shape"]);
}

#[test]
fn a_malformed_object_gets_a_warning_with_the_fields_path_and_no_finalizer() {
    let (api, _host) = tour();
    widget(&api, "w", json!({"a": 7}));
    let event = eventually(|| api.events("w").pop().expect("no Event yet"));
    assert_eq!([&event["type"], &event["reason"]], ["Warning", "Malformed"]);
    assert_contains(event["message"].clone(), &["at spec.data.a: invalid type: integer `7`, expected a string"]);
    assert_eq!(api.get("Widget", "w")["metadata"]["finalizers"], Value::Null);
}

/// The fixture's own unit test runs the same cases on the in-memory cluster.
#[test]
fn a_real_server_gives_the_answers_that_the_in_memory_cluster_is_held_to() {
    let cluster = Cluster::shared();
    let (api, host) = (cluster.new_namespace(), Host::new(&cluster));
    let grants = yaml("[{apiGroups: ['', example.com], resources: ['*'], verbs: ['*']}]");
    let config = json!({"namespace": api.namespace});
    host.write("parity.wasm", Component::fixture("parity"));
    let limits = json!({"timeout": "2m"});
    host.write_manifest(
        "parity",
        &json!({"reconciler": {"file": "parity.wasm"}, "config": config, "grants": grants, "limits": limits}),
    );
    let _host = host.start();

    api.apply("{kind: ConfigMap, metadata: {name: report}}");
    let report = eventually(|| api.get("ConfigMap", "report")["data"].as_object().cloned().expect("no report yet"));
    assert_eq!(report["failures"], "", "\n{}", report["failures"].as_str().unwrap());
    assert_ne!(report["checks"], "0");
}
