//! What `pintle record` runs and saves, and that it replays.

use std::os::unix::fs::PermissionsExt;

use super::*;

fn key(bench: &Bench, name: &str) -> String {
    format!("Widget/{}/{name}", bench.api.namespace)
}

/// Nothing runs but what is recorded.
fn muted(bench: &Bench, more: &str) {
    bench.load(&format!("predicates: [{MUTE}]\n{WITH_SECRETS}\n{more}"));
}

fn record(bench: &Bench, name: &str, steps: &str, flags: &[&str]) -> Recorded {
    bench.widget(name, &format!("steps: {steps}"));
    // Until the cache has the Widget, it is no key.
    eventually(|| bench.host.record(&[&[SCRIPTED, &key(bench, name)], flags].concat()))
}

#[test]
fn a_reconcile_that_makes_every_kind_of_call_replays_with_no_cluster_and_no_server() {
    let (bench, server) = (Bench::new(), WebServer::plain());
    secret(&bench.api, "token", "open-sesame");
    muted(&bench, &format!("{}\nallowedHosts: ['{}']", named_token(&bench.api), server.url("")));
    // Its first sync would wake the key again.
    eventually(|| assert_eq!(bench.host.informer("secrets")["synced"], true));
    let steps = format!(
        "
        - create: {{kind: ConfigMap, name: notes, body: {{data: {{a: '1'}}}}}}
        - liveGet: {{kind: ConfigMap, name: notes}}
        - liveList: {{kind: ConfigMap, options: {{labelSelector: '!b,a notin (y,x)', fieldSelector: metadata.name==notes}}}}
        - list: {{options: {{metadataOnly: true}}}}
        - apply: {{kind: ConfigMap, name: notes, body: {{data: {{a: '2'}}}}, options: {{force: true}}}}
        - update: {{kind: ConfigMap, name: notes, body: {{data: {{a: '3'}}}}}}
        - delete: {{kind: ConfigMap, name: absent}}
        - kinds: example.com
        - staleGroups
        - http: {{method: POST, url: '{}', bearer: token, body: news}}
        - stampStatus
        - randomBytes: 4
        - recordEvent: Visited
        - enqueue: {{name: later, delayMs: 3600000}}
        - count: {{name: visits}}
        - requeueAfterMs: 3600000",
        server.url("/hook")
    );
    let recorded = record(&bench, "web", &steps, &[]);
    // Any change in discovery wakes the key again.
    eventually(|| assert_eq!(bench.api.get("ConfigMap", "notes")["data"]["a"], "3"));
    assert_eq!(server.visits()[0].header("authorization"), "Bearer open-sesame");
    assert_eq!(recorded.0.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_hides(&recorded.text(), &["open-sesame"]);
    let (file, scripted) = (recorded.json(), Component::fixture("scripted"));
    assert_eq!(file["digest"], scripted.digest());
    assert_eq!(file["outcome"]["result"], "requeue-after");

    let report = bench.reconciles("web").remove(0);
    bench.host.kill();
    let sent = server.log();
    assert_eq!(sent[0], "POST /hook");
    recorded.assert_replays(&scripted, &["http.send", "runtime.secret", "runtime.now", "runtime.random-bytes"]);
    // The report holds every answer, and the clock's readings.
    assert_contains(recorded.replay(&scripted, &["--log"]).success(), &[&format!("info: report {report}\n")]);
    assert_eq!(server.log(), sent);
}

#[test]
fn wasi_clocks_random_bytes_and_http_replay_too() {
    let (cluster, server) = (Cluster::shared(), WebServer::plain());
    let (api, host, wasi) = (cluster.new_namespace(), Host::new(&cluster), Component::fixture("wasi"));
    let order = json!({"authority": server.authority, "paths": ["/hook"], "bodyBytes": 3}).to_string();
    api.apply(json!({"kind": "ConfigMap", "metadata": {"name": "probe"}}));
    api.apply(json!({"kind": "ConfigMap", "metadata": {"name": "fetch"}, "data": {"fetch": order}}));
    let mut spec = yaml(&format!("{{reconciler: {{file: wasi.wasm}}, {WITH_SECRETS}, predicates: [{MUTE}]}}"));
    spec["allowedHosts"] = json!([server.url("")]);
    host.write("wasi.wasm", &wasi);
    host.write_manifest(&api.namespace, &spec);
    let host = host.start();
    host.wait_until_ready(&api.namespace);

    let probed = ["runtime.now", "runtime.monotonic-now", "runtime.random-bytes"];
    for (name, calls) in [("probe", &probed[..]), ("fetch", &["http.send"][..])] {
        let recorded = host.record(&[&api.namespace, &format!("ConfigMap/{}/{name}", api.namespace)]);
        recorded.assert_replays(&wasi, calls);
        let report = host.wait_for_log(&["report {", name]);
        assert_contains(recorded.replay(&wasi, &["--log"]).success(), &[&text(&report["message"])]);
    }
    assert_eq!(server.log(), ["POST /hook"]);
}

#[test]
fn a_recording_waits_for_the_keys_run_in_progress_and_takes_a_fresh_instance() {
    let bench = Bench::running("{workers: 4, config: {onStart: [log: starting]}}");
    bench.widget("web", "steps: [waitFor: {kind: ConfigMap, name: cue}]");
    eventually(|| assert!(!bench.host.requests().named("cue").is_empty()));
    let recorded = std::thread::scope(|scope| {
        let recording = scope.spawn(|| bench.host.record(&[SCRIPTED, &key(&bench, "web")]));
        bench.host.wait_for_log(&["recording a reconcile"]);
        // This leaves a warm instance, and shows that a worker is free.
        bench.settle();
        bench.config_map("cue", "");
        recording.join().unwrap()
    });
    let runs = bench.wait_for_reconciles("web", 2);
    assert!(runs[0]["ended"].as_u64() <= runs[1]["started"].as_u64(), "{runs:#?}");
    assert_eq!(recorded.json()["calls"][0]["question"]["message"], "starting");
}

#[test]
fn failures_traps_and_timeouts_replay_as_they_happened() {
    let bench = Bench::with(Host::new(&Cluster::shared()).timer("backoff-base", "10m"));
    muted(&bench, "limits: {timeout: 3s}");
    for (result, steps) in [
        ("error", "[fail: {message: not yet, maxRetries: 0}]"),
        ("trap", "[panic: out of ideas]"),
        ("timeout", "[waitFor: {kind: ConfigMap, name: never}]"),
    ] {
        let recorded = record(&bench, result, steps, &[]);
        assert_eq!(recorded.json()["outcome"]["result"], result);
        recorded.assert_replays(&Component::fixture("scripted"), &["cache.get"]);
    }
}

#[test]
fn a_secrets_values_are_redacted_wherever_they_reappear_unless_a_flag_asks() {
    let bench = Bench::new();
    muted(&bench, "");
    let applied = json!({"kind": "Secret", "stringData": {"value": "first-password"}}).to_string();
    bench.api.apply(json!({
        "kind": "Secret",
        "metadata": {"name": "db", "annotations": {"kubectl.kubernetes.io/last-applied-configuration": applied}},
        "stringData": {"value": "second-password"},
    }));
    let steps = "
        - log: trying second-password
        - liveGet: {kind: Secret, name: db}
        - apply: {kind: Secret, name: new, body: {stringData: {value: third-password}}}
        - apply: {kind: ConfigMap, name: copy, body: {data: {url: 'db://me:second-password@db'}}}
        - terminal: second-password did not work";
    let (recorded, scripted) = (record(&bench, "web", steps, &[]), Component::fixture("scripted"));
    assert_hides(&recorded.text(), &["first-password", "second-password", "third-password"]);
    recorded.assert_replays(&scripted, &["api.get", "api.apply"]);
    assert_eq!(bench.api.get("ConfigMap", "copy")["data"]["url"], "db://me:second-password@db");

    let recorded = record(&bench, "web", steps, &["--show-secrets"]);
    assert_contains(recorded.text(), &["first-password", "c2Vjb25kLXBhc3N3b3Jk"]);
    recorded.assert_replays(&scripted, &["api.get"]);
}

#[test]
fn credentials_in_an_object_that_was_made_from_a_secret_are_redacted_although_no_secret_holds_them_any_more() {
    let bench = Bench::new();
    muted(&bench, "");
    secret(&bench.api, "db", "new-password");
    let data = json!({"settings": "user me\nlogin old-password\nport 5432", "tokenData": "dW5yZWFkLXRva2Vu"});
    bench.api.apply(json!({"kind": "ConfigMap", "metadata": {"name": "copy"}, "data": data}));
    let steps = r#"
        - liveGet: {kind: Secret, name: db}
        - liveGet: {kind: ConfigMap, name: copy}
        - patch: {kind: ConfigMap, name: copy, body: {data: {settings: "user me\nlogin new-password\nport 5432"}}}"#;
    let recorded = record(&bench, "web", steps, &[]);
    assert_hides(&recorded.text(), &["old-password", "new-password", "unread-token"]);
    assert_contains(recorded.text(), &["user me", "port 5432"]);
    recorded.assert_replays(&Component::fixture("scripted"), &["api.get", "api.patch"]);
}

#[test]
fn a_replay_that_redaction_spoils_says_so() {
    let bench = Bench::new();
    muted(&bench, "");
    // The fixture takes the message of its Events from its code, where no stand-in reaches.
    secret(&bench.api, "db", "scripted");
    let recorded = record(&bench, "web", "[liveGet: {kind: Secret, name: db}, recordEvent: Visited]", &[]);
    let shown = exited(1, recorded.replay(&Component::fixture("scripted"), &[]));
    assert_contains(shown, &["api.record-event", "stand-ins for 1 secret value(s)", "likely cause", "--show-secrets"]);
}

#[test]
fn a_key_needs_only_as_much_of_its_name_as_tells_it_from_the_others() {
    let bench = Bench::running("watches: [{kind: Widget}, {kind: ConfigMap}]");
    bench.widget("web", "{}");
    bench.config_map("web", "");
    bench.wait_for_reconciles("web", 2);
    let (namespace, folder) = (&bench.api.namespace, temp_dir());
    let refusal = bench.host.ask(&["record", SCRIPTED, &format!("{namespace}/web"), "-f", "-"]).failure();
    assert_contains(refusal, &["several keys", "ConfigMap", "Widget"]);

    let mut command = pintle_command();
    command.args(["record", SCRIPTED, "cm/web", "-n", namespace, "--admin", &bench.host.address("admin")]);
    assert_contains(run(command.current_dir(folder.path())).success(), &["Saved scripted-cm-web.recording.json"]);
    assert_eq!(Recorded(folder.path().join("scripted-cm-web.recording.json")).json()["key"]["kind"], "ConfigMap");
}

#[test]
fn what_cannot_be_recorded_or_saved_says_why() {
    let bench = Bench::new();
    muted(&bench, "");
    bench.widget("busy", "steps: [repeat: {times: 40, steps: [randomBytes: 1000000]}]");
    let refusal = |key: &str, file: &str| bench.host.ask(&["record", SCRIPTED, key, "--file", file]).failure();
    let file = bench.host.dir().join("kept.json");
    fs::write(&file, "earlier").unwrap();

    assert_contains(refusal(&key(&bench, "busy"), file.join("below").to_str().unwrap()), &["cannot write"]);
    assert_contains(refusal(&key(&bench, "mistyped"), "-"), &["no key", "mistyped"]);
    assert!(bench.reports(json!({"call": "reconcile"})).is_empty());
    eventually(|| assert_contains(refusal(&key(&bench, "busy"), file.to_str().unwrap()), &["at most", "32 MiB"]));
    assert_eq!((bench.reconciles("busy").len(), fs::read_to_string(file).unwrap()), (1, "earlier".into()));
}
