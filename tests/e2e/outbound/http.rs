//! `http.send`: where it may go, what it carries there, and its limits.

use std::fs;

use super::{MAX_BODY_BYTES, outcomes};
use crate::rig::*;

fn allowing(servers: &[&WebServer]) -> String {
    json!({"allowedHosts": servers.iter().map(|server| &server.authority).collect::<Vec<_>>()}).to_string()
}

/// Has one reconcile send these requests in turn.
fn send(bench: &Bench, requests: Value) -> Value {
    let steps: Value = requests.as_array().unwrap().iter().map(|request| json!({"http": request})).collect();
    bench.results_of(&steps.to_string())
}

#[test]
fn a_request_and_its_response_pass_whole_and_are_counted() {
    let server = WebServer::plain();
    let bench = Bench::running(&allowing(&[&server]));
    let headers = json!({"X-Key": "k", "Host": server.authority, "Content-Length": "1"});
    let results = send(
        &bench,
        json!([
            {"method": "PUT", "url": server.url("/a?b=c"), "headers": headers, "body": "payload"},
            {"method": "POST", "url": server.url("/status/503")},
        ]),
    );
    assert_eq!(outcomes(&results), json!([200, 503]));
    assert_eq!([&results[0]["body"], &results[0]["headers"]["x-greeting"]], ["hello", "hi"]);

    assert_eq!(server.log(), ["PUT /a?b=c", "POST /status/503"]);
    let visits = server.visits();
    assert_eq!((visits[0].header("x-key"), &visits[0].body[..]), ("k", &b"payload"[..]));
    assert_eq!(visits[1].header("content-length"), "0");
    assert_eq!(bench.host.metrics().value(r#"pintle_http_requests_total{controller="scripted",code="503"}"#), 1.0);
}

#[test]
fn a_server_that_is_not_in_allowed_hosts_gets_no_request() {
    let (allowed, other) = (WebServer::plain(), WebServer::plain());
    let bench = Bench::running("");
    assert_eq!(outcomes(&send(&bench, json!([{"url": other.url("/")}]))), json!(["NotGranted"]));

    bench.load(&json!({"allowedHosts": [allowed.authority, format!("https://{}", other.authority)]}).to_string());
    let results = send(
        &bench,
        json!([
            {"url": other.url("/hush?key=hush")},
            {"url": format!("http://{}@{}/", allowed.authority, other.authority)},
            {"url": allowed.url("/"), "headers": {"HOST": other.authority}},
            {"url": allowed.url("/"), "method": "CONNECT"},
            {"url": allowed.url("/"), "headers": {"Upgrade": "hush"}},
            {"url": allowed.url("/"), "headers": {"X-Key": "hush\r\nHost: hush"}},
            {"url": format!("{}/?key=hush", allowed.authority)},
        ]),
    );
    let mut expected = vec!["InvalidArgument"; 7];
    expected[0] = "NotGranted";
    assert_eq!(outcomes(&results), json!(expected));
    assert_contains(results[0]["message"].clone(), &["allowedHosts lack", &other.url("")]);
    assert!(!results.to_string().contains("hush"), "{results:#}");
    assert_eq!((allowed.log(), other.log()), (vec![], vec![]));
    assert!(bench.host.metrics().value(r#"pintle_http_requests_total{code="NotGranted"}"#) >= 2.0);
}

#[test]
fn only_a_reconcile_may_send() {
    let server = WebServer::plain();
    let step = json!([{"http": {"url": server.url("/")}}]);
    let bench = Bench::running(
        &json!({
            "allowedHosts": [server.authority],
            "watches": [{"kind": "Widget", "predicates": [{"callback": "own"}]}],
            "config": {"onDescribe": step, "onAccept": step},
        })
        .to_string(),
    );
    bench.settle();
    for call in ["describe", "accept"] {
        bench.wait_for(json!({"call": call, "results": [{"error": "NotAllowed"}]}));
    }
    assert!(server.log().is_empty());
}

#[test]
fn a_redirect_cannot_leave_the_list_or_take_credentials_to_another_origin() {
    let [home, listed, unlisted] = [(); 3].map(|()| WebServer::plain());
    let bench = Bench::running(&allowing(&[&home, &listed]));
    let headers = json!({"Authorization": "a", "X-Api-Key": "b", "Accept": "text/plain"});
    let post = |code: u16, to: &str| json!({"method": "POST", "url": home.url(&format!("/redirect/{code}?{to}")), "headers": headers, "body": "c"});
    let results = send(
        &bench,
        json!([
            post(307, "/same"),
            post(303, &listed.url("/get")),
            post(308, &listed.url("/with-body")),
            post(302, &unlisted.url("/hush")),
            {"url": home.url("/redirect/302?/unfollowed"), "options": {"followRedirects": false}},
            {"url": home.url("/loop")},
        ]),
    );
    assert_eq!(outcomes(&results), json!([200, 200, 308, "NotGranted", 302, "LimitExceeded"]));
    assert!(!results[3].to_string().contains("hush"), "{results:#}");

    let carried = |visit: &Visit| {
        let [authorization, key, accept] = ["authorization", "x-api-key", "accept"].map(|name| visit.header(name));
        json!([visit.method, visit.target, authorization, key, accept, visit.body.len()])
    };
    assert_eq!(carried(&home.visits()[1]), json!(["POST", "/same", "a", "b", "text/plain", 1]));
    assert_eq!(
        Value::from_iter(listed.visits().iter().map(carried)),
        json!([["GET", "/get", "", "", "text/plain", 0]])
    );
    assert!(unlisted.log().is_empty());
    assert_eq!(home.log().iter().filter(|line| *line == "GET /loop").count(), 6);
}

#[test]
fn an_exchange_beyond_a_size_limit_is_refused() {
    let server = WebServer::plain();
    let bench = Bench::running(&allowing(&[&server]));
    let many: Value = (0..101).map(|n| (format!("x-{n}"), "")).collect();
    let results = send(
        &bench,
        json!([
            {"method": "PUT", "url": server.url("/fits"), "padding": MAX_BODY_BYTES},
            {"url": server.url(&format!("/bytes/{MAX_BODY_BYTES}"))},
            {"url": server.url(&format!("/bytes/{}", MAX_BODY_BYTES + 1))},
            {"method": "PUT", "url": server.url("/"), "padding": MAX_BODY_BYTES + 1},
            {"url": server.url("/"), "headers": {"x-long": "x".repeat(64 << 10)}},
            {"url": server.url("/"), "headers": many},
        ]),
    );
    let refused = "LimitExceeded";
    assert_eq!(outcomes(&results), json!([200, 200, refused, refused, refused, refused]));
    let visits = server.visits();
    assert_eq!((visits.len(), visits[0].body.len()), (3, MAX_BODY_BYTES));
    assert_eq!(results[1]["length"], MAX_BODY_BYTES);
}

#[test]
fn a_request_that_hangs_ends_at_its_deadline_or_with_its_call() {
    let server = WebServer::plain();
    let bench = Bench::with(Host::new(&Cluster::shared()).timer("http-timeout", "100ms"));
    bench.load(&json!({"allowedHosts": [server.authority], "limits": {"timeout": "3s"}}).to_string());
    let url = server.url("/hang?key=hush");
    let results = send(&bench, json!([{"url": url}, {"url": url, "options": {"timeoutMs": 50}}]));
    for (index, limit) in ["100ms", "50ms"].iter().enumerate() {
        assert_eq!(results[index]["error"], "Unreachable");
        assert_eq!(results[index]["message"], format!("{} did not answer within {limit}", server.url("")));
    }

    let patient = json!({"http": {"url": server.url("/hang?patient"), "options": {"timeoutMs": 3_600_000}}});
    bench.widget("patient", &json!({"steps": [patient]}).to_string());
    eventually(|| assert!(server.log().contains(&"GET /hang?patient".into())));
    bench.api.delete("Widget", "patient");
    bench.host.wait_for_log(&["patient", "timed out after 3s"]);
    eventually(|| assert_eq!(server.hanging(), 0));
}

#[test]
fn tls_trusts_the_systems_authorities_and_plain_http_needs_none() {
    let host = Host::new(&Cluster::shared());
    let (plain, trusted, stranger) = (WebServer::plain(), WebServer::with_tls(), WebServer::with_tls());
    let authorities = host.dir().join("authorities.pem");
    fs::write(&authorities, "").unwrap();
    let bench = Bench::with(host.env("SSL_CERT_FILE", &authorities));
    bench.load(&allowing(&[&plain, &trusted, &stranger]));
    let requests = Value::from_iter([&plain, &trusted, &stranger].map(|it| json!({"url": it.url("/?key=hush")})));

    let results = send(&bench, requests.clone());
    assert_eq!(outcomes(&results), json!([200, "Unreachable", "Unreachable"]));
    assert_contains(results[1]["message"].clone(), &["SSL_CERT_FILE"]);

    fs::write(&authorities, &trusted.certificate).unwrap();
    let results = send(&bench, requests);
    assert_eq!(outcomes(&results), json!([200, 200, "Unreachable"]));
    assert_contains(results[2]["message"].clone(), &[&stranger.url(""), "certificate"]);
    assert!(stranger.log().is_empty() && !bench.host.log().contains("hush"));
}

#[test]
fn the_hosts_proxy_carries_requests_and_is_no_way_around_the_list() {
    let [proxy, allowed, other] = [(); 3].map(|()| WebServer::plain());
    let bench = Bench::with(Host::new(&Cluster::shared()).env("HTTP_PROXY", proxy.url("")));
    bench.load(&allowing(&[&allowed]));
    let results = send(&bench, json!([{"url": allowed.url("/a")}, {"url": other.url("/b")}]));
    assert_eq!(outcomes(&results), json!([200, "NotGranted"]));
    assert_eq!((proxy.log(), allowed.log()), (vec![format!("GET {}", allowed.url("/a"))], vec![]));
}

#[test]
fn narrowed_hosts_hold_at_once_and_widened_ones_only_with_their_version() {
    let [kept, dropped, added] = [(); 3].map(|()| WebServer::plain());
    let bench = Bench::running(&allowing(&[&kept, &dropped]));
    let hosts = [&kept.authority, &added.authority];
    bench.write(&json!({"reconciler": {"file": "missing.wasm"}, "allowedHosts": hosts}).to_string());
    bench.host.wait_for_problem(SCRIPTED, &["missing.wasm"]);

    let results = send(&bench, Value::from_iter([&kept, &dropped, &added].map(|it| json!({"url": it.url("/")}))));
    assert_eq!(outcomes(&results), json!([200, "NotGranted", "NotGranted"]));
    assert_eq!((dropped.log(), added.log()), (vec![], vec![]));

    // Going back swaps nothing, yet the key that was refused runs again.
    eventually(|| assert_eq!(bench.host.controller(SCRIPTED)["active"], 0));
    let note = bench.reports(json!({"call": "describe"}))[0]["note"].take();
    let hosts = [&kept.authority, &dropped.authority];
    bench.write(&json!({"allowedHosts": hosts, "config": {"note": note}}).to_string());
    eventually(|| assert!(!dropped.log().is_empty()));
    assert_eq!(bench.host.wait_until_ready(SCRIPTED)["swaps"], 0);
}
