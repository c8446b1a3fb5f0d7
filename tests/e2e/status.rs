//! `pintle status`.

use crate::rig::*;

/// One controller that runs, and one that cannot.
fn one_good_one_broken() -> Bench {
    let bench = Bench::running(GATED);
    bench.host.write_manifest("broken", &bench.spec("reconciler: {file: missing.wasm}"));
    bench.host.wait_for_problem("broken", &["missing.wasm"]);
    bench
}

#[test]
fn json_holds_each_controllers_name_readiness_digest_and_message() {
    let bench = one_good_one_broken();
    let status: Value = serde_json::from_str(&bench.host.ask(&["status", "-o", "json"]).success()).unwrap();
    let [broken, good] = &status["controllers"].as_array().unwrap()[..] else { panic!("{status:#}") };

    assert_eq!([&good["name"], &good["ready"]], [&json!(SCRIPTED), &json!(true)]);
    assert_eq!(good["digest"], Component::fixture("scripted").digest());
    let gate = json!({"name": "gate.wasm", "digest": Component::fixture("gate").digest(), "passed": 0, "refused": 0});
    assert_eq!(good["predicates"], json!([gate]));

    assert_eq!([&broken["name"], &broken["ready"]], [&json!("broken"), &json!(false)]);
    assert_eq!(broken["digest"], Value::Null);
    assert_contains(broken["message"].clone(), &["missing.wasm"]);
}

#[test]
fn text_shows_what_runs_and_why_the_rest_does_not() {
    let bench = one_good_one_broken();
    let text = bench.host.ask(&["status"]).success();
    let digest = Component::fixture("scripted").digest();
    let row = text.lines().find(|line| line.starts_with(SCRIPTED)).expect(&text);
    assert_contains(row, &[&digest["sha256:".len()..][..12]]);
    assert_contains(text, &["broken", "missing.wasm"]);
}

#[test]
fn without_a_host_it_fails_and_names_the_address() {
    // Ours and refusing for as long as the test runs: it is bound, but does not listen.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    assert_contains(pintle(&["status", "--admin", &address]).failure(), &[&address]);
}
