//! Token services and rate limits, which the real registry lacks. A server in front of it stands in for them.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use parking_lot::Mutex;

use super::*;

/// Serves the component as `demo:v1`, to the requests that `gate` does not answer itself.
fn front(gate: impl Fn(&Visit) -> Option<Response> + Send + Sync + 'static) -> WebServer {
    let registry = Registry::plain();
    let pushed = registry.push(&scripted(1), "demo:v1");
    let [manifest, blob] = [&pushed.pinned, &pushed.digest].map(|it| fs::read(registry.stored(it)).unwrap());
    WebServer::answering(move |visit| {
        gate(visit).unwrap_or_else(|| {
            if visit.target.contains("/blobs/") { blob.clone() } else { manifest.clone() }.into_response()
        })
    })
}

fn bench_behind(front: &WebServer, retry_cap: &str) -> Bench {
    let flag = format!("--plain-http-registry={}", front.authority);
    Bench::with(Host::new(&Cluster::shared()).args(&[&flag]).timer("retry-cap", retry_cap))
}

fn ask_for_token(visit: &Visit) -> Response {
    let challenge = format!(r#"Bearer realm="http://{}/token",service="front""#, visit.header("host"));
    (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response()
}

#[test]
fn a_password_and_an_identity_token_are_each_traded_for_a_token() {
    let front = front(|visit| {
        if !visit.target.starts_with("/token") {
            return (visit.header("authorization") != "Bearer short").then(|| ask_for_token(visit));
        }
        let form = [visit.target.split_once('?').unwrap_or_default().1.as_bytes(), &visit.body].concat();
        let has = |name: &str, value: &str| form_urlencoded::parse(&form).any(|it| it.0 == name && it.1 == value);
        let is_known = visit.header("authorization") == "Basic YTpi"
            || (has("grant_type", "refresh_token") && has("refresh_token", "long"));
        Some(match is_known && has("scope", "repository:demo:pull") && has("service", "front") {
            true => r#"{"access_token": "short"}"#.into_response(),
            false => StatusCode::BAD_REQUEST.into_response(),
        })
    });
    let bench = bench_behind(&front, "200ms");
    let log_in = |tag: &str, entry: Value| {
        Registry::store_login(&bench.api, &json!({"auths": {&front.authority: entry}}).to_string());
        let secret = json!({"namespace": bench.api.namespace, "name": "pull"});
        write_manifest(&bench, &json!({"oci": format!("{}/demo:{tag}", front.authority), "pullSecret": secret}), "");
    };
    for (tag, entry) in [("a", json!({"auth": "YTpi"})), ("b", json!({"auth": "MDAwOg==", "identitytoken": "long"}))] {
        log_in(tag, json!({"identitytoken": "expired"}));
        bench.host.wait_for_problem(SCRIPTED, &["refused access"]);
        log_in(tag, entry);
        bench.host.wait_until_ready(SCRIPTED);
    }
}

#[test]
fn a_429_is_named_and_its_retry_after_is_obeyed_by_every_controller_and_by_commands() {
    const PAUSE: Duration = Duration::from_secs(3);
    let times = Arc::new(Mutex::new(Vec::new()));
    let seen = times.clone();
    let front = front(move |visit| {
        let mut times = seen.lock();
        times.push(Instant::now());
        match visit.target.starts_with("/token") {
            true if times.len() == 2 => Some((StatusCode::TOO_MANY_REQUESTS, [("retry-after", "3")]).into_response()),
            true => Some(r#"{"token": "short"}"#.into_response()),
            false => visit.header("authorization").is_empty().then(|| ask_for_token(visit)),
        }
    });
    let (bench, reference) = (bench_behind(&front, "100ms"), format!("{}/demo:v1", front.authority));
    let obeyed = || {
        let times = std::mem::take(&mut *times.lock());
        assert!(times[2] - times[1] >= PAUSE, "{:#?}", front.log());
    };
    write_manifest(&bench, &json!({"oci": reference}), "");
    let line = bench.host.wait_for_log(&["429 Too Many Requests", "not asked again for 3s"]);
    assert!(!line.to_string().contains("credentials"), "{line}");
    bench.host.write_manifest("second", &bench.spec(&format!("reconciler: {{file: null, oci: '{reference}'}}")));
    [SCRIPTED, "second"].iter().for_each(|name| drop(bench.host.wait_until_ready(name)));
    obeyed();

    bench.host.ask(&["diff", SCRIPTED, "--candidate", &reference, "--plain-http-registry", &front.authority]).success();
    obeyed();
}

#[test]
fn a_wrong_artifact_is_asked_for_far_less_often_than_a_registry_that_fails() {
    let front = front(|visit| match visit.target.split('/').collect::<Vec<_>>()[2..4] {
        ["failing", _] => Some(StatusCode::INTERNAL_SERVER_ERROR.into_response()),
        ["image", _] => Some(r#"{"layers": []}"#.into_response()),
        ["altered", "blobs"] => Some("other bytes".into_response()),
        _ => None,
    });
    let bench = bench_behind(&front, "100ms");
    for name in ["image", "altered", "failing"] {
        let source = format!("reconciler: {{file: null, oci: '{}/{name}:v1'}}", front.authority);
        bench.host.write_manifest(name, &bench.spec(&source));
        let reason = if name == "failing" { "FetchFailed" } else { "InvalidArtifact" };
        eventually(|| assert_eq!(bench.host.controller(name)["reason"], reason));
    }
    let counts =
        || ["/image/", "/altered/", "/failing/"].map(|part| front.log().iter().filter(|it| it.contains(part)).count());
    let (start, began) = (counts(), Instant::now());
    eventually(|| assert!(counts()[2] >= start[2] + 30));
    // Their delays double from half a second to 2 s.
    let (end, most) = (counts(), 3 + began.elapsed().as_secs() as usize / 2);
    assert!(end[0] - start[0] <= most && end[1] - start[1] <= most, "from {start:?} to {end:?}");
}
