//! The guards on the admin routes that do something, and the errors of the commands that use them.

use std::{net::TcpListener, process::Stdio};

use super::*;

#[test]
fn live_work_goes_on_during_a_diff_which_admits_no_other_and_ends_with_its_client() {
    let bench = Bench::running("limits: {timeout: 1h}");
    bench.reconciled(&bench.widget("web", "{}"));
    let endless = "{limits: {timeout: 1h}, config: {onReconcile: [liveGet: {kind: ConfigMap, name: begun}, spin]}}";
    let (endless, same) = (Candidate::scripted(&bench, endless), Candidate::scripted(&bench, ""));
    let mut command = pintle_command();
    command.args(["diff", SCRIPTED, "--candidate", &endless.manifest(), "--admin", &bench.host.address("admin")]);
    // Should the test fail, the client ends with the host.
    let mut client = command.stderr(Stdio::null()).spawn().unwrap();
    eventually(|| assert!(!bench.host.requests().named("begun").is_empty()));

    for value in 0..20 {
        bench.reconciled(&bench.widget("web", &format!("value: {value}")));
    }
    assert_contains(diff(&bench, 2, &same.manifest(), &[]), &["1 diff(s) at a time"]);

    client.kill().unwrap();
    client.wait().unwrap();
    eventually(|| diff(&bench, 0, &same.manifest(), &[]));
}

#[test]
fn what_a_web_page_could_send_is_refused_and_so_is_a_body_that_is_large_or_malformed() {
    let bench = Bench::running("");
    bench.reconciled(&bench.widget("web", "{}"));
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let post = |path: &str, headers: &[(&str, &str)], body: String| {
        let request = client.post(format!("http://{}{path}", bench.host.address("admin"))).body(body);
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        runtime().block_on(request.send()).unwrap().status().as_u16()
    };
    let order = || json!({"controller": SCRIPTED, "key": format!("Widget/{}/web", bench.api.namespace)}).to_string();
    let [json, candidate] = ["application/json", "application/vnd.pintle.candidate"].map(|it| ("content-type", it));
    for (path, content_type) in [("/v1/record", json), ("/v1/diff", candidate)] {
        assert_eq!(post(path, &[content_type, ("origin", "http://127.0.0.1")], order()), 403);
        assert_eq!(post(path, &[("content-type", "text/plain")], order()), 415);
        assert_eq!(post(path, &[], order()), 415);
        assert_eq!(post(path, &[content_type], "{\n".into()), 422);
        assert_eq!(bench.host.get("admin", path).0, 405);
    }
    assert_eq!(post("/v1/record", &[json], order() + &" ".repeat(16 << 10)), 413);
    assert_eq!(
        post("/v1/diff", &[candidate], format!("{}\nshort", json!({"controller": SCRIPTED, "sizes": [9]}))),
        422
    );

    // The host has this file, and must not go and read it.
    let mut spec = bench.spec("");
    spec["reconciler"]["file"] = json!(bench.host.plugins().join("scripted.wasm"));
    let by_path = json!({"controller": SCRIPTED, "spec": spec, "sizes": [null]});
    assert_eq!(post("/v1/diff", &[candidate], format!("{by_path}\n")), 422);

    bench.settle();
    assert_eq!(bench.reconciles("web").len(), 1);
    assert_eq!(post("/v1/record", &[json], order()), 200);
}

#[test]
fn every_error_of_a_diff_exits_with_2_and_names_its_cause() {
    let bench = Bench::running("");
    let candidate = Candidate::scripted(&bench, "config: {unheardOf: 1}");
    fs::write(candidate.path("text.wasm"), "words").unwrap();
    for (file, cause) in [
        ("absent.wasm", "No such file"),
        ("text.wasm", "not WebAssembly"),
        ("gate.wasm", "is a predicate"),
        ("controller.yaml", "unheardOf"),
    ] {
        assert_contains(diff(&bench, 2, &candidate.path(file), &[]), &[cause]);
    }
    let (wasm, manifest) = (candidate.path("scripted.wasm"), candidate.manifest());
    let failure = |args: &[&str]| exited(2, bench.host.ask(args));
    assert_contains(failure(&["diff", "other", "--candidate", &wasm]), &["no controller \"other\"", SCRIPTED]);
    assert_contains(failure(&["diff", "other", "--candidate", &manifest]), &["no Controller named other"]);
    assert_contains(failure(&["diff", SCRIPTED]), &["--candidate"]);

    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = mute.local_addr().unwrap().to_string();
    std::thread::spawn(move || drop(mute.accept()));
    assert_contains(
        exited(2, pintle(&["diff", SCRIPTED, "--candidate", &wasm, "--admin", &address])),
        &["found no host"],
    );
}

#[test]
fn a_suspended_controller_can_be_diffed_but_not_recorded_and_a_standby_neither() {
    let bench = Bench::running("suspend: true");
    bench.widget("web", "value: 1");
    let key = format!("Widget/{}/web", bench.api.namespace);
    let refusal = |bench: &Bench| bench.host.ask(&["record", SCRIPTED, &key, "--file", "-"]).failure();
    let script = "config: {onReconcile: [writeStatus]}";
    eventually(|| assert_eq!(changes(&report_on(&bench, script)), ["update Widget web"]));
    assert_contains(refusal(&bench), &["it is suspended"]);

    let spec = json!({"holderIdentity": "another", "leaseDurationSeconds": 3600});
    bench.api.apply(json!({"kind": "Lease", "metadata": {"name": "pintle"}, "spec": spec}));
    let flags = ["--leader-elect", "--leader-election-namespace", &bench.api.namespace];
    let standby = Bench::with(Host::new(&bench.cluster).args(&flags));
    standby.load("");
    assert_contains(refusal(&standby), &["standby"]);
    assert_contains(diff(&standby, 2, &Candidate::scripted(&standby, "").manifest(), &[]), &["standby"]);
}
