//! OpenTelemetry spans, as a collector gets them. webhooks/admission.rs has those of hooks.

use std::{fs, net::TcpListener};

use crate::rig::*;

fn host() -> Host {
    Host::new(&Cluster::shared())
}

#[test]
fn a_chain_of_two_controllers_arrives_as_linked_spans_with_no_content() {
    let (collector, server) = (Collector::new(), WebServer::plain());
    let bench = Bench::with(collector.attach(host()));
    bench.load_as("first", &format!("allowedHosts: ['http://{}']", server.authority));
    bench.load_as("second", "{watches: [{kind: ConfigMap}], config: {onReconcile: [liveGet: {}, terminal: hunter2]}}");

    // A person's edit has no span to link to.
    bench.config_map("by-hand", "");
    assert_eq!(collector.wait_for("reconcile second", "by-hand").links, [""; 0]);

    let steps = json!([
        {"create": {"kind": "ConfigMap", "name": "made", "body": {"data": {"password": "hunter2"}}}},
        {"delete": {"kind": "Secret", "name": "forbidden"}},
        {"http": {"url": server.url("/status/503?token=hunter2"), "body": "hunter2"}},
    ]);
    bench.widget("a", &json!({"steps": steps}).to_string());

    let (first, second) = (collector.wait_for("reconcile first", "a"), collector.wait_for("reconcile second", "made"));
    assert_eq!((&first.links, &second.links), (&vec![], &vec![first.id.clone()]));
    let child = |parent: &Span, name, object| {
        let span = collector.wait_for(name, object);
        assert_eq!((&span.trace, &span.parent), (&parent.trace, &parent.id), "{span:#?}");
        span
    };
    assert!(!child(&first, "create ConfigMap", "made").has_failed);
    assert_eq!(child(&first, "delete Secret", "forbidden").attributes["error.type"], "NotGranted");
    assert_eq!(child(&first, "GET", "").attributes["http.response.status_code"], "503");
    child(&second, "get ConfigMap", "made");

    let facts = ["service.name", "pintle.controller", "pintle.object.kind", "pintle.result"];
    assert_eq!(facts.map(|name| &first.attributes[name]), ["pintle", "first", "Widget", "done"]);
    assert_eq!((first.has_failed, second.has_failed), (false, true));
    assert_eq!(bench.host.wait_for_log(&["reconcile failed", "made"])["reconcileID"], second.trace);
    assert!(collector.has_seen("made") && !collector.has_seen("hunter2"));
}

#[test]
fn the_standard_variables_apply_and_the_last_spans_are_sent_on_the_way_out() {
    let host = host();
    let (collector, ca) = (Collector(WebServer::with_tls()), host.dir().join("ca.pem"));
    fs::write(&ca, &collector.0.certificate).unwrap();
    let host = host
        .env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", collector.0.url("/v1/traces"))
        .env("OTEL_EXPORTER_OTLP_CERTIFICATE", ca)
        .env("OTEL_EXPORTER_OTLP_HEADERS", "x-team=storage")
        .env("OTEL_SERVICE_NAME", "operators")
        .env("OTEL_RESOURCE_ATTRIBUTES", "k8s.cluster.name=staging")
        .env("OTEL_BSP_SCHEDULE_DELAY", "3600000");
    let bench = Bench::with(host);
    bench.load("");
    bench.reconciled(&bench.widget("a", "{}"));
    bench.settle();
    assert!(collector.spans().is_empty() && bench.host.stop().success());

    let attributes = collector.wait_for("reconcile scripted", "a").attributes;
    assert_eq!([&attributes["service.name"], &attributes["k8s.cluster.name"]], ["operators", "staging"]);
    assert_eq!(collector.0.visits()[0].header("x-team"), "storage");
}

#[test]
fn traces_that_are_turned_off_or_set_up_wrongly_send_nothing_and_stop_no_reconcile() {
    let collector = Collector::new();
    for (name, value, logged) in [
        ("OTEL_SDK_DISABLED", "true", None),
        ("OTEL_TRACES_SAMPLER", "always_off", None),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", Some("use http/protobuf")),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "localhost:4318", Some("must be a URL")),
    ] {
        let bench = Bench::with(collector.attach(host()).env(name, value));
        bench.load("");
        bench.settle();
        assert!(bench.host.stop().success());
        assert_eq!(bench.host.log_lines(&["traces are off", logged.unwrap_or_default()]).len(), logged.iter().len());
    }
    assert!(collector.0.visits().is_empty());
}

#[test]
fn a_collector_that_never_answers_holds_up_neither_reconciles_nor_the_exit() {
    let deaf = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = host()
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", deaf.local_addr().unwrap()))
        .env("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000")
        .env("OTEL_BSP_MAX_QUEUE_SIZE", "2");
    let bench = Bench::with(host);
    bench.load("");
    bench.widget("a", "steps: [liveGet: {}, requeueAfterMs: 1]");
    deaf.set_nonblocking(true).unwrap();
    let _request = eventually(|| deaf.accept().unwrap());
    bench.wait_for_reconciles("a", bench.reconciles("a").len() + 20);
    assert!(bench.host.stop().success());
}

#[test]
fn a_collector_that_refuses_is_named_in_the_log_once() {
    let collector = Collector(WebServer::answering(|_| {
        axum::response::IntoResponse::into_response(http::StatusCode::UNAUTHORIZED)
    }));
    let bench = Bench::with(collector.attach(host()));
    bench.load("");
    bench.widget("a", "steps: [requeueAfterMs: 20]");
    eventually(|| assert!(collector.0.visits().len() > 2));
    assert_eq!(bench.host.log_lines(&["cannot send traces", "401"]).len(), 1, "{}", bench.host.log());
}
