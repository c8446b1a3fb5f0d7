//! `wasi:http`, as the fixture `wasi` speaks it with the bindings that other toolchains use.

use super::{MAX_BODY_BYTES, outcomes};
use crate::rig::*;

/// The fixture takes its controller's name for the namespace to watch.
fn allowing(server: &WebServer) -> Bench {
    let bench = Bench::new();
    bench.host.write("wasi.wasm", Component::fixture("wasi"));
    let mut spec =
        yaml("{reconciler: {file: wasi.wasm}, grants: [{apiGroups: [''], resources: [configmaps], verbs: ['*']}]}");
    spec["allowedHosts"] = json!([server.authority]);
    bench.host.write_manifest(&bench.api.namespace, &spec);
    bench.host.wait_until_ready(&bench.api.namespace);
    bench
}

/// Gives the name that the report will have. tests/fixtures/wasi/src/fetch.rs has the fields.
fn order(bench: &Bench, server: &WebServer, mut order: Value) -> String {
    let name = unique("order");
    order["authority"] = json!(server.authority);
    bench.api.apply(json!({"kind": "ConfigMap", "metadata": {"name": name}, "data": {"fetch": order.to_string()}}));
    name
}

fn fetch(bench: &Bench, server: &WebServer, what: Value) -> Value {
    bench.wait_for(json!({"name": order(bench, server, what)}))["results"].take()
}

#[test]
fn wasi_http_is_held_to_the_same_list_and_limits() {
    let (allowed, other) = (WebServer::plain(), WebServer::plain());
    let bench = allowing(&allowed);
    let away = format!("/redirect/302?{}", other.url("/"));
    let results = fetch(&bench, &allowed, json!({"paths": ["/a?b=c"], "bodyBytes": 100_000}));
    assert_eq!([&results[0]["body"], &results[0]["headers"]["x-greeting"]], ["hello", "hi"]);
    let visit = &allowed.visits()[0];
    assert_eq!((&*visit.target, visit.header("x-client"), visit.body.len()), ("/a?b=c", "wasi", 100_000));

    let outcome = |server: &WebServer, what: Value| outcomes(&fetch(&bench, server, what))[0].to_string();
    assert_eq!(outcome(&allowed, json!({"paths": [away]})), "302");
    assert_contains(outcome(&other, json!({"paths": ["/?key=hush"]})), &["HttpRequestDenied"]);
    bench.host.wait_for_log(&["allowedHosts lack", &other.url(""), "reconcileID"]);
    assert_contains(outcome(&allowed, json!({"paths": ["/hang"], "timeoutMs": 50})), &["DestinationUnavailable"]);
    bench.host.wait_for_log(&["did not answer within 50ms"]);
    let large = MAX_BODY_BYTES + 1;
    assert_contains(outcome(&allowed, json!({"paths": [format!("/bytes/{large}")]})), &["LimitExceeded"]);
    assert_contains(outcome(&allowed, json!({"paths": ["/large"], "bodyBytes": large})), &["HttpRequestBodySize"]);

    assert!(other.log().is_empty() && !allowed.log().contains(&"POST /large".into()));
    assert!(!bench.host.log().contains("hush"));
    assert_eq!(bench.host.metrics().value(r#"pintle_http_requests_total{code="NotGranted"}"#), 1.0);
}

#[test]
fn wasi_requests_are_few_at_a_time_and_none_outlives_its_call() {
    let server = WebServer::plain();
    let bench = allowing(&server);
    let results = outcomes(&fetch(&bench, &server, json!({"paths": vec!["/"; 9]})));
    assert_eq!(results.as_array().unwrap()[..8], [200; 8]);
    assert_contains(results[8].clone(), &["ConnectionLimitReached"]);

    let name = order(&bench, &server, json!({"paths": vec!["/hang"; 8], "timeoutMs": 3_600_000, "abandonOn": "cue"}));
    eventually(|| assert_eq!(server.hanging(), 8));
    bench.config_map("cue", "");
    bench.wait_for(json!({"name": name}));
    eventually(|| assert_eq!(server.hanging(), 0));
    assert_eq!(outcomes(&fetch(&bench, &server, json!({"paths": ["/"]}))), json!([200]));
}
