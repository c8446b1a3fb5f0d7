//! Controllers that are objects in the cluster: their schema, status, Events and confinement.

use std::{fs, os::unix::fs::symlink};

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::rig::*;

fn scripted(version: u16) -> Component {
    Component::fixture("scripted").version(version)
}

fn status_writes(host: &Host) -> usize {
    host.requests().resource("controllers/status").writes().len()
}

#[test]
fn an_object_runs_until_it_is_deleted_and_kubectl_wait_tells_whether_an_upgrade_took() {
    let bench = ObjectBench::new(&[]);
    let target = format!("controller/{}", bench.name);
    let wait = |timeout| bench.kubectl(&["wait", "--for=condition=Ready", &target, "--timeout", timeout]);
    bench.apply(GATED);
    wait("60s").success();
    assert_eq!(bench.serving_version(), 0);
    let version = json!({
        "generation": 1,
        "digest": scripted(0).digest(),
        "predicateDigests": [Component::fixture("gate").digest()],
    });
    let status = bench.ready();
    assert_eq!([&status["wanted"], &status["running"]], [&version; 2]);

    bench.host.write("v1.wasm", scripted(1));
    bench.apply("reconciler: {file: v1.wasm}");
    wait("60s").success();
    assert_eq!(bench.host.controller(&bench.name)["digest"], scripted(1).digest());
    // The Event follows the status, and a kill between the two would lose it.
    eventually(|| assert_eq!(bench.cluster.events(&bench.name).len(), 2));

    // With no host to say otherwise, `Ready` is still true, but of the generation before.
    bench.host.kill();
    bench.apply("{reconciler: {file: v1.wasm}, config: {nonsense: 1}}");
    wait("1s").failure();
    bench.host.restart();
    bench.stalled("InvalidConfig", &["nonsense"]);
    assert_eq!(bench.serving_version(), 1);
    let table = bench.kubectl(&["get", &target]).success();
    let cells: Vec<_> = table.split_whitespace().collect();
    assert_eq!(cells[..5], ["NAME", "READY", "REASON", "WANTED", "RUNNING"]);
    assert_eq!(cells[9..13], ["False", "InvalidConfig", "3", "2"]);

    eventually(|| {
        let summary = |event: &Value| format!("{} {}", event["type"], event["reason"]).replace('"', "");
        let mut events: Vec<_> = bench.cluster.events(&bench.name).iter().map(summary).collect();
        events.sort();
        assert_eq!(events, ["Normal Running", "Normal Running", "Warning InvalidConfig"]);
    });

    bench.cluster.delete("Controller", &bench.name);
    eventually(|| assert_eq!(bench.host.status()["controllers"], json!([])));
}

#[test]
fn the_schema_takes_every_field_of_a_manifest_and_refuses_what_is_malformed() {
    let bench = ObjectBench::new(&[]);
    bench.host.kill();
    let whole = yaml(
        "
        reconciler: {oci: example.test/a:v1, pullSecret: {namespace: a, name: b}}
        config: {any: [thing]}
        predicates:
          - {file: a.wasm, kinds: &kinds [{group: '', version: v1, kind: Pod}], config: text}
          - {oci: example.test/b, pullSecret: {namespace: a, name: b}, kinds: *kinds}
          - {configMap: {namespace: a, name: b, key: c}, kinds: *kinds}
        grants: [{apiGroups: [''], resources: [pods], verbs: [get], resourceNames: [a], namespaces: [b], cluster: hub}]
        clusters: {hub: {secret: {namespace: a, name: b, key: c}}}
        serviceAccount: {namespace: a, name: b}
        workers: 256
        limits: {memory: 1.5Gi, timeout: 1m30s, writesPerMinute: 600}
        canary: {percent: 5, duration: 1h, minKeys: 10, maxFailedKeys: 1}
        suspend: true",
    );
    let try_apply = |field: &str, value: Value| {
        let mut spec = whole.clone();
        spec[field] = value;
        bench.cluster.try_apply(bench.manifest(spec))
    };
    assert_eq!(try_apply("suspend", json!(true)).unwrap()["spec"], whole);
    try_apply("limits", json!({"memory": 100_000_000})).unwrap();
    for name in pintle_core::builtin::NAMES {
        try_apply("predicates", json!([{"builtin": name, "kinds": [{"group": "*", "kind": "*"}]}])).unwrap();
    }

    for (field, value, cause) in [
        ("reconciler", "{file: a, oci: b}", "exactly one of"),
        ("reconciler", "{file: a, pullSecret: {namespace: a, name: b}}", "only with oci"),
        ("predicates", "[{file: a}]", "kinds"),
        ("predicates", "[{file: a, builtin: all, kinds: [{group: a, kind: B}]}]", "exactly one of"),
        ("grants", "[{apiGroups: [a], resources: [b], verbs: []}]", "verbs"),
        ("limits", "{memory: 64MB}", "memory"),
        ("limits", "{timeout: '30'}", "timeout"),
        ("canary", "{percent: 101}", "percent"),
        ("workers", "0", "workers"),
        ("wokers", "1", "wokers"),
    ] {
        assert_contains(try_apply(field, yaml(value)).unwrap_err()["message"].clone(), &[cause]);
    }
    let mut long = bench.manifest(whole.clone());
    long["metadata"]["name"] = json!("a".repeat(64));
    assert_contains(bench.cluster.try_apply(long).unwrap_err()["message"].clone(), &["63"]);
}

#[test]
fn a_fresh_host_falls_back_to_the_version_in_the_status_under_the_newer_grants() {
    let bench = ObjectBench::new(&[]);
    let read = "[{liveGet: {kind: ConfigMap, name: absent}}]";
    bench.apply("config: {note: good}");
    bench.ready();
    assert_eq!(bench.results_of(read), json!([null]));

    // The schema lets this pass, and the host does not.
    let narrow = "grants: [{apiGroups: [example.com], resources: [widgets], verbs: ['*']}]";
    bench.apply(&format!("{{{narrow}, predicates: [{{builtin: all, kinds: [{{group: a, kind: B}}]}}]}}"));
    bench.stalled("InvalidManifest", &["spec.predicates[0]", "missing field `of`"]);
    assert_eq!(bench.results_of(read)[0]["error"], "NotGranted");

    bench.host.kill();
    let fresh = bench.replica(&[]);
    assert_eq!(fresh.results_of(read)[0]["error"], "NotGranted");
    fresh.wait_for(json!({"call": "reconcile", "note": "good"}));
    assert_eq!(status_writes(&fresh.host), 0);
}

#[test]
fn a_config_nested_too_deep_is_refused_once() {
    // The rig cannot parse a list that holds this object, so it gets its own cluster, and kubectl.
    let cluster = Cluster::private();
    cluster.apply(pintle(&["crd"]).success());
    let bench = ObjectBench::with(Host::new(&cluster));
    let nested = format!("{}{}", "[".repeat(200), "]".repeat(200));
    let manifest = bench.manifest(json!({"reconciler": {"file": "scripted.wasm"}, "config": "NESTED"}));
    let file = bench.host.dir().join("deep.json");
    fs::write(&file, manifest.to_string().replace(r#""NESTED""#, &nested)).unwrap();
    bench.kubectl(&["create", "--filename", file.to_str().unwrap()]).success();
    bench.kubectl(&["wait", "--for=condition=Stalled", "controller", &bench.name, "--timeout=60s"]).success();
    bench.host.wait_for_problem(&bench.name, &["nested more than 64 deep"]);

    let mut marker = bench.manifest(bench.spec(""));
    let name = unique("marker");
    marker["metadata"]["name"] = json!(name);
    bench.cluster.apply(marker);
    bench.kubectl(&["wait", "--for=condition=Ready", "controller", &name, "--timeout=60s"]).success();
    let writes = bench.host.requests().resource("controllers/status").named(&bench.name).len();
    assert!(matches!(writes, 1 | 2), "{writes} writes, but only Loading may come before the refusal");
}

#[test]
fn only_the_leader_writes_status_and_a_takeover_writes_nothing() {
    let lease = format!("--leader-election-id={}", unique("lease"));
    let election = ["--leader-elect", &lease];
    let bench = ObjectBench::new(&election);
    bench.apply("");
    bench.ready();
    let standby = bench.replica(&election);
    bench.apply("config: {note: second}");
    bench.ready();
    standby.wait_for(json!({"call": "describe", "note": "second"}));
    standby.host.wait_until_ready(&bench.name);

    let before = bench.object();
    bench.host.stop();
    standby.settle();
    assert_eq!(bench.object(), before);
    assert_eq!(status_writes(&standby.host), 0);
    assert_eq!(standby.host.requests().resource("events").len(), 0);

    bench.cluster.patch("Controller", &format!("{}/status", bench.name), json!({"status": {"conditions": null}}));
    bench.ready();
    assert_eq!(status_writes(&standby.host), 1);
}

#[test]
fn a_file_wins_a_name_and_the_object_takes_over_when_it_goes() {
    let bench = ObjectBench::new(&[]);
    bench.apply("");
    bench.ready();
    bench.host.write("v1.wasm", scripted(1));
    bench.host.write("mine.json", bench.manifest(bench.spec("reconciler: {file: v1.wasm}")).to_string());
    assert_eq!(bench.stalled("DuplicateName", &["mine.json", "wins"])["running"], Value::Null);
    bench.host.wait_until_running(&bench.name, &scripted(1));
    assert_contains(bench.host.controller(&bench.name)["message"].clone(), &["Controller object", "the file wins"]);

    bench.host.remove("mine.json");
    assert_eq!(bench.ready()["running"]["digest"], scripted(0).digest());
    assert_eq!(bench.serving_version(), 0);
}

#[test]
fn an_object_that_leaves_the_selector_stops_and_a_namesake_inherits_nothing() {
    let bench = ObjectBench::new(&[]);
    bench.apply("");
    bench.ready();
    bench.cluster.label("Controller", &bench.name, "test", "other");
    eventually(|| assert_eq!(bench.host.status()["controllers"], json!([])));
    bench.apply("");
    bench.host.wait_until_ready(&bench.name);

    bench.host.kill();
    bench.cluster.delete("Controller", &bench.name);
    bench.apply("reconciler: {file: absent.wasm}");
    bench.host.restart();
    assert_eq!(bench.stalled("FetchFailed", &["absent.wasm"])["lastGood"], Value::Null);
    let blobs = bench.host.cache_dir().join("last-good/v1/blobs");
    eventually(|| assert_eq!(fs::read_dir(&blobs).unwrap().count(), 0));
    assert_eq!(bench.host.controller(&bench.name)["digest"], Value::Null);
}

#[test]
fn an_object_cannot_name_a_path_outside_the_plugin_directories() {
    let bench = ObjectBench::new(&[]);
    let (outside, plugins) = (bench.host.dir().join("outside.wasm"), bench.host.plugins());
    fs::write(&outside, scripted(0)).unwrap();
    symlink(&outside, plugins.join("link.wasm")).unwrap();
    symlink(bench.host.dir(), plugins.join("up")).unwrap();
    let absent = bench.host.dir().join("absent.wasm");
    for path in [outside, absent, "../outside.wasm".into(), "link.wasm".into(), "up/outside.wasm".into()] {
        bench.apply_from(&json!({"file": path}), "");
        bench.stalled("PathNotAllowed", &[path.to_str().unwrap(), "outside the plugin directories"]);
    }
    bench.apply("predicates: [{file: link.wasm, kinds: [{group: '*', kind: '*'}]}]");
    bench.stalled("PathNotAllowed", &["link.wasm"]);
    let with_path = format!("clusters: {{hub: {{kubeconfig: {:?}}}}}", bench.host.kubeconfig());
    bench.apply(&with_path);
    bench.stalled("PathNotAllowed", &["spec.clusters.hub", "kubeconfig"]);
    assert_eq!(bench.reports(json!({})), Vec::<Value>::new());

    symlink("scripted.wasm", plugins.join("inside.wasm")).unwrap();
    bench.apply_from(&json!({"file": plugins.join("inside.wasm")}), "");
    bench.ready();
}

#[test]
fn a_kubeconfig_in_a_secret_may_neither_run_a_program_nor_name_a_file() {
    let bench = ObjectBench::new(&[]);
    let good = yaml(&bench.cluster.kubeconfig(bench.host.user()));
    let store = |kubeconfig: &Value| {
        let data = json!({"config": kubeconfig.to_string()});
        bench.api.apply(json!({"kind": "Secret", "metadata": {"name": "hub"}, "stringData": data}))
    };
    let mut spec = bench.spec("watches: [{kind: {cluster: hub, group: example.com, kind: Widget}}]");
    spec["clusters"]["hub"]["secret"] = json!({"namespace": bench.api.namespace, "name": "hub", "key": "config"});
    spec["grants"][0]["cluster"] = json!("hub");
    bench.cluster.apply(bench.manifest(spec));

    let (mark, file) = (bench.host.dir().join("ran"), bench.host.dir().join("token"));
    fs::write(&file, &bench.host.user().token).unwrap();
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [mark]});
    for (field, value) in [("exec", exec), ("tokenFile", json!(file)), ("client-key", json!(file))] {
        let mut kubeconfig = good.clone();
        kubeconfig["users"][0]["user"] = json!({field: value});
        store(&kubeconfig);
        bench.stalled("InvalidKubeconfig", &["hub", field]);
    }
    assert!(!mark.exists());
    store(&good);
    bench.ready();
}

#[test]
fn an_edit_of_a_config_map_swaps_and_a_bad_one_is_survived_across_a_restart() {
    let bench = ObjectBench::new(&[]);
    let store = |key: &str, content: &[u8]| {
        let data = json!({key: BASE64_STANDARD.encode(content)});
        bench.api.apply(json!({"kind": "ConfigMap", "metadata": {"name": "code"}, "binaryData": data}))
    };
    bench.apply_from(&json!({"configMap": {"namespace": bench.api.namespace, "name": "code", "key": "main.wasm"}}), "");
    bench.stalled("FetchFailed", &["no such ConfigMap"]);
    store("other.wasm", b"x");
    bench.stalled("FetchFailed", &["main.wasm", "no such key"]);
    for version in [0, 1] {
        store("main.wasm", scripted(version).as_ref());
        eventually(|| assert_eq!(bench.ready()["running"]["digest"], scripted(version).digest()));
        assert_eq!(bench.serving_version(), version);
    }
    store("main.wasm", b"nonsense");
    bench.stalled("InvalidComponent", &[]);
    bench.host.restart();
    assert_eq!(bench.serving_version(), 1);
}

#[test]
fn files_run_while_the_crd_is_absent_forbidden_or_removed_and_objects_whenever_they_can() {
    let cluster = Cluster::private();
    let user = cluster.user_without_rights();
    cluster.allow(&user, json!([{"apiGroups": ["example.com"], "resources": ["widgets"], "verbs": ["*"]}]));
    let host = Host::as_user(&cluster, user.clone()).timer("retry-cap", "200ms").timer("discovery-poll", "300ms");
    let bench = ObjectBench::with(host);
    let mut file = bench.manifest(bench.spec(""));
    file["metadata"]["name"] = json!("file");
    bench.host.write("file.json", file.to_string());
    bench.host.wait_until_ready("file");

    let crd = pintle(&["crd"]).success();
    cluster.apply(&crd);
    bench.apply("");
    bench.host.wait_for_log(&["Controller objects are not followed", "forbidden"]);
    bench.settle();

    let allow = |resource, verbs| {
        cluster.allow(&user, json!([{"apiGroups": ["pintle.dev"], "resources": [resource], "verbs": verbs}]))
    };
    allow("controllers", json!(["list", "watch"]));
    bench.host.wait_until_ready(&bench.name);
    bench.host.wait_for_log(&["cannot write the object's status"]);
    allow("controllers/status", json!(["patch"]));
    bench.ready();
    assert_eq!(bench.host.log_lines(&["Controller objects are not followed"]).len(), 1);

    cluster.delete("CustomResourceDefinition", "controllers.pintle.dev");
    eventually(|| assert!(!cluster.exists("CustomResourceDefinition", "controllers.pintle.dev")));
    eventually(|| assert_eq!(bench.host.controller(&bench.name), Value::Null));
    bench.settle();
    cluster.apply(&crd);
    bench.apply("");
    bench.ready();
    assert_eq!(bench.host.wait_until_ready("file")["swaps"], 0);
}
