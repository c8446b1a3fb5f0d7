//! A child is written when it differs, only then, and as it was given.

use super::*;

/// Fails if a new host writes anything but the owner's status.
fn assert_a_restart_writes_no_child(family: &Family) {
    family.settle();
    let writes = || family.host.requests().writes().matching(|request| request.name != "w");
    family.host.kill();
    let before = writes().len();
    family.restart();
    family.settle();
    family.assert(json!({OWNER: {"status": {"failed": [], "foreign": []}}}));
    assert_eq!(writes().len(), before, "{:#?}", &writes()[before..]);
}

#[test]
fn drift_inside_an_atomic_value_is_repaired_even_if_it_is_wanted_empty() {
    let family = Family::running("owns: [{group: networking.k8s.io, kind: NetworkPolicy}, {kind: Service}]");
    let (policy, service) = ("NetworkPolicy ns1/deny", "Service ns1/web");
    let ingress = json!([{"from": [{"podSelector": {}}]}]);
    family.create(json!({"children": {
        policy: {"apiVersion": "networking.k8s.io/v1", "spec": {"podSelector": {}, "ingress": ingress}},
        service: {"spec": {"clusterIP": "None", "selector": {"app": "web"}}},
    }}));
    let narrowed = json!({"matchLabels": {"app": "none"}});
    let drifts = [
        (policy, json!({"podSelector": narrowed})),
        (policy, json!({"ingress": [{"from": [{"podSelector": narrowed}]}]})),
        (policy, json!({"ingress": [ingress[0], {}]})),
        (service, json!({"selector": {"app": "web", "track": "canary"}})),
    ];
    for (name, drift) in drifts {
        let wanted = family.get(name)["spec"].take();
        assert_ne!(family.patch(name, json!({"spec": drift}))["spec"], wanted);
        eventually(|| assert_eq!(family.get(name)["spec"], wanted));
    }
    assert_a_restart_writes_no_child(&family);
}

#[test]
fn a_value_that_the_server_rewrites_or_drops_causes_no_write_at_a_restart_and_is_still_kept() {
    let family = Family::running(OWNS_DEPLOYMENTS);
    let wanting = |cpu: Value| deployment(json!({"resources": {"limits": {"cpu": cpu}}, "tty": false, "args": []}));
    let stored = |cpu: &str| json!({DEPLOYMENT: containers(json!([{"resources": {"limits": {"cpu": cpu}}}]))});
    family.create(json!({"children": {DEPLOYMENT: wanting(json!(0.5)), FAR: {"stringData": {"k": "1"}}}}));
    family.assert(stored("500m"));
    assert_a_restart_writes_no_child(&family);

    family.patch(DEPLOYMENT, wanting(json!(2)));
    family.patch(FAR, json!({"stringData": {"k": "2"}}));
    family.expect(stored("500m"));
    family.expect(json!({FAR: {"data": {"k": "MQ=="}}}));

    family.change(json!({"children": {DEPLOYMENT: wanting(json!(0.25)), FAR: {"stringData": {"k": "3"}}}}));
    family.assert(stored("250m"));
    family.assert(json!({FAR: {"data": {"k": "Mw=="}}}));
    assert_a_restart_writes_no_child(&family);
}

#[test]
fn items_that_others_add_to_a_keyed_list_stay_and_cause_no_write() {
    let family = Family::running(OWNS_DEPLOYMENTS);
    let ours = json!({"env": [{"name": "OURS", "value": "1"}], "ports": [{"containerPort": 80}]});
    family.create(json!({"children": {DEPLOYMENT: deployment(ours)}}));
    let mut app = family.get(DEPLOYMENT)["spec"]["template"]["spec"]["containers"][0].take();
    app["env"].as_array_mut().unwrap().insert(0, json!({"name": "THEIRS", "value": "1"}));
    app["ports"].as_array_mut().unwrap().push(json!({"containerPort": 80, "protocol": "UDP"}));
    let injected = containers(json!([{"name": "sidecar", "image": "sidecar:1"}, app]));
    family.patch(DEPLOYMENT, injected.clone());

    assert_a_restart_writes_no_child(&family);
    family.assert(json!({DEPLOYMENT: injected}));
    assert_eq!(family.host.requests().resource("deployments").writes().len(), 1);
}

#[test]
fn a_child_with_a_repeated_variable_is_made_changed_and_then_left_alone() {
    let family = Family::running(OWNS_DEPLOYMENTS);
    let env = |last: &str| json!([{"name": "A", "value": "1"}, {"name": "A", "value": last}]);
    family.create(json!({"children": {DEPLOYMENT: deployment(json!({"env": env("2"), "workingDir": "/dropped"}))}}));
    family.assert(json!({DEPLOYMENT: containers(json!([{"env": env("2"), "workingDir": "/dropped"}]))}));
    assert_a_restart_writes_no_child(&family);

    family.change(json!({"children": {DEPLOYMENT: deployment(json!({"env": env("3")}))}}));
    family.assert(json!({DEPLOYMENT: containers(json!([{"env": env("3"), "workingDir": null}]))}));
    assert_a_restart_writes_no_child(&family);

    let once = json!([{"name": "A", "value": "4"}]);
    family.change(json!({"children": {DEPLOYMENT: deployment(json!({"env": once}))}}));
    family.assert(json!({DEPLOYMENT: containers(json!([{"env": once}]))}));
}

#[test]
fn exact_causes_no_write_at_a_restart_for_the_servers_defaults_and_still_removes_what_others_add() {
    let family = Family::running(OWNS_DEPLOYMENTS);
    family.create(json!({"exact": true, "children": {DEPLOYMENT: deployment(json!({})), FAR: {}}}));
    assert_a_restart_writes_no_child(&family);

    family.patch(DEPLOYMENT, json!({"spec": {"paused": true, "revisionHistoryLimit": 3}}));
    family.patch(FAR, json!({"data": {"theirs": "MQ=="}}));
    family.expect(json!({DEPLOYMENT: {"spec": {"paused": null, "revisionHistoryLimit": 10}}, FAR: {"data": null}}));
}

/// The server parses an apply as YAML, which refuses some of these and alters others.
fn awkward_strings() -> Value {
    let characters = "\0\x1b\x7f\u{80}\u{85}\u{9f}\u{a0}\u{2028}\u{2029}\u{feff}\u{fffd}\u{fffe}\u{ffff}😀/\\";
    let mut strings: Value =
        characters.chars().map(|it| (format!("u{:x}", u32::from(it)), format!("a{it}b {it} c"))).collect();
    strings["first"] = json!("\u{feff}key=1\r\n");
    strings["escaped"] = json!(r"\ud83d\ude00 \/ \u0085");
    strings
}

#[test]
fn every_legal_string_survives_in_a_child_and_in_a_copy() {
    let (family, data) = (Family::running(""), awkward_strings());
    family.put("ConfigMap ns1/source", json!({"data": data}));
    family.create(json!({"children": {NEAR: {"data": data}}, "copies": {"ConfigMap ns1/source": ["ns2"]}}));
    family.expect(json!({NEAR: {"data": data}, "ConfigMap ns2/source": {"data": data}}));
    assert_eq!(family.host.requests().resource("configmaps").writes().len(), 2);
    assert_a_restart_writes_no_child(&family);
}

/// Python's `json` writes surrogate pairs, and other encoders `\/`. YAML knows neither.
#[test]
fn every_legal_string_survives_however_its_json_is_escaped() {
    let data = awkward_strings();
    let plain = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": data}).to_string();
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(b'/') => r"\/".into(),
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    let escaped: String = plain.encode_utf16().map(escape).collect();

    let bench = Bench::running("watches: [{kind: Widget}, {kind: ConfigMap, route: {to: children}}]");
    for (form, text) in [("plain", plain), ("escaped", escaped)] {
        for step in ["applyText", "syncText"] {
            let name = format!("{form}-{}", step.to_lowercase());
            let widget = json!({"kind": "Widget", "metadata": {"name": name}, "spec": {"steps": [{step: text}]}});
            let report = bench.reconciled(&bench.api.create(widget));
            assert_eq!(bench.api.get("ConfigMap", &name)["data"], data, "{report}");
        }
    }
}
