//! Probes, metrics and logs, the flags that shape them, and the commands and tools that read them.

mod logs;
mod monitoring;
mod top;
mod traces;

use std::{collections::HashSet, fs, net::TcpListener};

use crate::rig::*;

/// Would start a log line of its own, clear the screen, and turn the text around.
const HOSTILE: &str = "oops\n{\"level\":\"error\",\"message\":\"forged\"}\r\u{1b}[2J\u{9b}\u{202e}";

fn plain_host() -> Host {
    Host::new(&Cluster::shared())
}

fn hostile_widget(bench: &Bench) {
    let spec = json!({"steps": [{"log": HOSTILE}, {"fail": {"message": HOSTILE}}]});
    bench.api.create(json!({"kind": "Widget", "metadata": {"name": "hostile"}, "spec": spec}));
    eventually(|| assert_contains(bench.host.controller(SCRIPTED)["lastError"].clone(), &["oops"]));
}

#[track_caller]
fn assert_harmless(text: &str) {
    assert!(text.contains("forged"), "the text is not there at all: {text}");
    assert!(!text.contains(['\r', '\u{1b}', '\u{9b}', '\u{202e}']), "{text:?}");
    assert!(!text.lines().any(|line| line.starts_with(r#"{"level":"error""#)), "{text:?}");
}

/// Checks the rules of the text format by which Prometheus rejects a whole scrape.
fn assert_well_formed(page: &str) {
    let (mut families, mut series) = (Vec::new(), HashSet::new());
    for line in page.lines().filter(|line| !line.starts_with("# HELP ")) {
        if let Some(declaration) = line.strip_prefix("# TYPE ") {
            let (name, _) = declaration.split_once(' ').unwrap();
            assert!(!families.contains(&name), "{name} is declared twice");
            families.push(name);
            continue;
        }
        let (identity, value) = line.rsplit_once(' ').expect(line);
        let suffix = identity.split('{').next().unwrap().strip_prefix(families.last().unwrap());
        assert!(matches!(suffix, Some("" | "_bucket" | "_sum" | "_count")), "{line} is outside its family");
        assert!(value.parse::<f64>().is_ok() && series.insert(identity), "{line}");
    }
}

#[test]
fn a_host_is_live_at_once_and_ready_when_the_api_server_has_answered() {
    let proxy = Proxy::to(&Cluster::shared());
    proxy.cut("");
    let host = plain_host().through(&proxy).timer("retry-cap", "200ms").start();
    assert_eq!(host.get("health", "/healthz"), (200, "ok\n".into()));
    assert_eq!(host.get("health", "/readyz"), (503, "the API server has not answered yet\n".into()));
    proxy.heal();
    eventually(|| assert_eq!(host.get("health", "/readyz"), (200, "ok\n".into())));
}

#[test]
fn a_broken_plugin_shows_in_a_metric_and_not_in_readiness() {
    let bench = Bench::running("");
    bench.host.write_manifest("broken", &bench.spec("reconciler: {file: missing.wasm}"));
    bench.host.wait_for_problem("broken", &["missing.wasm"]);
    assert_eq!(bench.host.get("health", "/readyz").0, 200);
    let ready = |name| bench.host.metrics().value(&format!(r#"pintle_controller_ready{{controller="{name}"}}"#));
    assert_eq!([ready(SCRIPTED), ready("broken")], [1.0, 0.0]);
}

#[test]
fn reconciles_are_counted_under_controller_runtimes_names() {
    let bench = Bench::running("{workers: 3, limits: {timeout: 5s}}");
    for (name, steps) in [
        ("done", "[]"),
        ("later", "[{requeueAfterMs: 3600000}]"),
        ("failed", "[{fail: {message: nope, minDelayMs: 3600000}}]"),
        ("terminal", "[{terminal: never}]"),
    ] {
        bench.reconciled(&bench.widget(name, &format!("steps: {steps}")));
    }
    let value =
        |name: &str, more: &str| bench.host.metrics().value(&format!(r#"{name}{{controller="scripted"{more}}}"#));
    eventually(|| {
        for (name, labels, expected) in [
            ("controller_runtime_reconcile_total", r#",result="success""#, 1),
            ("controller_runtime_reconcile_total", r#",result="requeue_after""#, 1),
            ("controller_runtime_reconcile_total", r#",result="error""#, 2),
            ("controller_runtime_reconcile_errors_total", "", 2),
            ("controller_runtime_terminal_reconcile_errors_total", "", 1),
            ("controller_runtime_reconcile_panics_total", "", 0),
            ("controller_runtime_reconcile_timeouts_total", "", 0),
            ("controller_runtime_reconcile_time_seconds_count", "", 4),
            ("controller_runtime_reconcile_time_seconds_bucket", r#",le="+Inf""#, 4),
            ("controller_runtime_max_concurrent_reconciles", "", 3),
            ("controller_runtime_active_workers", "", 0),
            ("workqueue_depth", r#",name="scripted""#, 0),
            ("workqueue_retries_total", r#",name="scripted""#, 1),
            ("workqueue_queue_duration_seconds_count", r#",name="scripted""#, 4),
            ("workqueue_work_duration_seconds_count", r#",name="scripted""#, 4),
            ("workqueue_unfinished_work_seconds", r#",name="scripted""#, 0),
        ] {
            assert_eq!(value(name, labels), f64::from(expected), "{name}{labels}");
        }
    });
    assert!(value("workqueue_adds_total", "") >= 4.0);

    bench.widget("panics", "steps: [{panic: oh}]");
    bench.widget("spins", "steps: [spin]");
    for name in [
        "controller_runtime_active_workers",
        "workqueue_unfinished_work_seconds",
        "workqueue_longest_running_processor_seconds",
        "controller_runtime_reconcile_panics_total",
        "controller_runtime_reconcile_timeouts_total",
    ] {
        eventually(|| assert!(value(name, "") > 0.0, "{name}"));
    }
    let Metrics(page) = bench.host.metrics();
    assert_well_formed(&page);
}

#[test]
fn each_controllers_cpu_memory_api_calls_and_swaps_are_its_own() {
    let bench = Bench::running("");
    bench.load_as("idle", "watches: [{kind: ConfigMap}]");
    bench.load("predicates: [{builtin: generation-changed, kinds: [{group: example.com, kind: Widget}]}]");
    bench.reconciled(&bench.widget("a", "{value: 1, steps: [{workMs: 300}, {allocateMib: 8}, writeStatus]}"));

    let value = |name, controller| bench.host.metrics().get(&format!(r#"{name}{{controller="{controller}"}}"#));
    let both = |name| [SCRIPTED, "idle"].map(|controller| value(name, controller).unwrap_or(0.0));
    eventually(|| {
        let [busy, idle] = both("pintle_guest_cpu_seconds_total");
        assert!(busy > idle, "{busy} and {idle}");
        let [busy, idle] = both("pintle_guest_memory_bytes");
        assert!(busy > f64::from(8 << 20) && idle < f64::from(8 << 20), "{busy} and {idle}");
        assert_eq!(both("pintle_api_calls_total"), [1.0, 0.0]);
        assert_eq!(both("pintle_swaps_total"), [1.0, 0.0]);
        let verdicts = r#"pintle_predicate_events_total{controller="scripted",predicate="generation-changed"}"#;
        assert_eq!(bench.host.metrics().value(verdicts), 2.0);
    });
    let digest = Component::fixture("scripted").digest();
    assert_eq!(bench.host.metrics().value(&format!(r#"pintle_controller_info{{digest="{digest}"}}"#)), 2.0);
}

#[test]
fn informers_tell_their_objects_bytes_and_time_since_contact() {
    let proxy = Proxy::to(&Cluster::shared());
    let bench = Bench::with(plain_host().through(&proxy));
    bench.load("");
    for name in ["a", "b"] {
        bench.reconciled(&bench.widget(name, "value: 1"));
    }
    let labels = format!(r#"{{group="example.com",resource="widgets",watched_namespace="{}"}}"#, bench.api.namespace);
    let value = |name| bench.host.metrics().value(&format!("pintle_informer_{name}{labels}"));
    assert_eq!([value("objects"), value("synced"), value("lists_total")], [2.0, 1.0, 1.0]);
    assert!(value("bytes") > 100.0);

    proxy.freeze("widgets");
    eventually(|| assert!(value("seconds_since_contact") > 2.0));
    proxy.heal();
    eventually(|| {
        bench.settle();
        assert!(value("seconds_since_contact") < 2.0);
    });
}

#[test]
fn the_process_and_its_requests_are_measured() {
    let bench = Bench::running("");
    bench.results_of("[{liveGet: {name: absent}}]");
    let (metrics, server) = (bench.host.metrics(), bench.cluster.address());
    let not_found = format!(r#"rest_client_requests_total{{code="404",method="GET",host="{server}"}}"#);
    assert_eq!(metrics.value(&not_found), 1.0);
    assert_eq!(metrics.value(&format!(r#"pintle_build_info{{version="{}"}}"#, env!("CARGO_PKG_VERSION"))), 1.0);
    assert_eq!(metrics.get("leader_election_master_status"), None);
    assert!(metrics.value("process_cpu_seconds_total") > 0.0);
    if cfg!(target_os = "linux") {
        assert!(metrics.value("process_resident_memory_bytes") > 1e6 && metrics.value("process_open_fds") > 3.0);
    }
}

#[test]
fn plugins_share_a_metrics_name_and_their_series_go_with_them() {
    let bench = Bench::running("");
    bench.load_as("second", "");
    let count = json!({"count": {"name": "seen", "labels": [["text", "a \"b\"\n\\"]]}});
    bench.api.apply(json!({"kind": "Widget", "metadata": {"name": "a"}, "spec": {"steps": [count]}}));
    eventually(|| assert_eq!(bench.host.metrics().value("pintle_plugin_seen_total"), 2.0));
    let Metrics(page) = bench.host.metrics();
    assert_well_formed(&page);
    assert_contains(page, &[r#"pintle_plugin_seen_total{controller="second",text="a \"b\"\n\\"} 1"#]);

    bench.host.remove("second.yaml");
    eventually(|| assert!(!bench.host.metrics().0.contains(r#""second""#)));
    assert_eq!(bench.host.metrics().value("pintle_plugin_seen_total"), 1.0);
}

#[test]
fn the_docs_name_every_metric_flag_and_timer() {
    let docs = ["operating", "observing"].map(|page| fs::read_to_string(checkout().join(format!("docs/{page}.md"))));
    let docs = docs.map(Result::unwrap).concat();
    let bench = Bench::running("predicates: [{builtin: labels-changed, kinds: [{group: example.com, kind: Widget}]}]");
    bench.results_of("[{liveGet: {}}]");
    let Metrics(page) = bench.host.metrics();
    let metrics = page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    let help = pintle(&["run", "--help"]).success();
    let flags = help.lines().filter_map(|line| line.trim().split([' ', '[']).next().filter(|it| it.starts_with("--")));
    let refusal = pintle(&["run", "--timer", "unknown=1s"]).failure();
    let timers = refusal.lines().next().unwrap().split_once("there are ").unwrap().1.split(", ");

    let missing: Vec<_> =
        metrics.chain(flags).chain(timers).filter(|name| !docs.contains(&format!("`{name}`"))).collect();
    assert!(missing.is_empty(), "the docs lack {missing:?}");
}

#[test]
fn a_json_line_of_a_reconcile_has_the_controller_the_key_and_an_id() {
    let bench = Bench::running("");
    for name in ["a", "b"] {
        bench.reconciled(&bench.widget(name, "steps: [{log: hello}, {log: again}]"));
    }
    let (hellos, agains) = (bench.host.log_lines(&["hello"]), bench.host.log_lines(&[r#""again""#]));
    let line = &hellos[0];
    assert_eq!([&line["message"], &line["level"]], ["hello", "info"]);
    assert_eq!([&line["controller"], &line["namespace"], &line["name"]], [SCRIPTED, &bench.api.namespace, "a"]);
    line["ts"].as_str().unwrap().parse::<k8s_openapi::jiff::Timestamp>().unwrap();
    assert!(line["reconcileID"].is_string());
    assert_eq!(line["reconcileID"], agains[0]["reconcileID"]);
    assert_ne!(line["reconcileID"], hellos[1]["reconcileID"]);
}

#[test]
fn a_higher_level_drops_lines_but_not_their_fields() {
    let host = plain_host().args(&["--log-level=error"]);
    let bench = Bench { cluster: Cluster::shared(), api: Cluster::shared().new_namespace(), host };
    bench.host.write("scripted.wasm", Component::fixture("scripted"));
    bench.write("");
    bench.widget("a", "steps: [{log: hello}, {panic: goodbye}]");
    bench.host.spawn(bench.host.command());
    assert_eq!(bench.host.wait_for_log(&["goodbye"])["name"], "a");
    assert!(bench.host.log_lines(&[]).iter().all(|line| line["level"] == "error"));
}

#[test]
fn libraries_add_nothing_to_the_log_even_when_requests_fail() {
    let proxy = Proxy::to(&Cluster::shared());
    proxy.cut("");
    let host = plain_host().through(&proxy).args(&["--log-level=trace"]).start();
    eventually(|| assert!(proxy.requests("GET /api").len() > 8));
    assert!(host.stop().success());
    let log = host.log();
    assert!(log.contains("no answer from") && !log.contains("http.url") && !log.contains("connecting to"), "{log}");
}

#[test]
fn a_guests_text_stays_data_in_json_logs_and_in_status() {
    let bench = Bench::running("");
    hostile_widget(&bench);
    for format in ["text", "json"] {
        assert_harmless(&bench.host.ask(&["status", "-o", format]).success());
    }
    assert!(bench.host.stop().success());
    assert_harmless(&bench.host.log());
    assert_eq!(bench.host.log_lines(&[]).len(), bench.host.log().lines().count());
    assert_eq!(bench.host.wait_for_log(&["oops"])["message"], HOSTILE);
}

#[test]
fn text_logs_have_the_same_fields_and_one_line_an_event() {
    let host = plain_host().args(&["--log-format=text"]);
    let bench = Bench { cluster: Cluster::shared(), api: Cluster::shared().new_namespace(), host };
    bench.host.write("scripted.wasm", Component::fixture("scripted"));
    bench.write("");
    bench.api.create(json!({"kind": "Widget", "metadata": {"name": "a"}, "spec": {"steps": [{"log": HOSTILE}]}}));
    bench.host.spawn(bench.host.command());
    let line = eventually(|| bench.host.log().lines().find(|line| line.contains("oops")).unwrap().to_owned());
    assert!(bench.host.stop().success());
    let namespace = format!(" namespace={}", bench.api.namespace);
    assert_contains(line, &[r"Z INFO  oops\n", " controller=scripted", &namespace, " name=a", " reconcileID="]);
    assert_harmless(&bench.host.log());
}

#[test]
fn zero_turns_an_endpoint_off() {
    let host = plain_host().args(&["--metrics-bind-address=0", "--health-probe-bind-address=0"]).start();
    assert!(host.stop().success());
    let endpoints: Vec<_> =
        host.log_lines(&["listening"]).into_iter().map(|mut line| line["endpoint"].take()).collect();
    assert_eq!(endpoints, ["admin"]);
}

#[test]
fn a_host_that_cannot_start_says_why_and_fails() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    for (flag, cause) in [
        (format!("--metrics-bind-address={address}"), format!("listen on {address} (--metrics-bind-address)")),
        ("--admin-bind-address=8082".into(), "must be HOST:PORT".into()),
        ("--kubeconfig=absent".into(), "kubeconfig absent".into()),
        ("--plugins=nowhere".into(), "nowhere".into()),
        ("--timer=shutdown".into(), "NAME=DURATION".into()),
        ("--timer=shutdown=0s".into(), "cannot be zero".into()),
        ("--controller-selector=a in".into(), "--controller-selector".into()),
    ] {
        let host = plain_host().args(&[&flag]);
        assert_contains(run(&mut host.command()).failure(), &[&cause]);
    }
}

#[test]
fn compiled_code_goes_to_the_users_cache_folder_by_default() {
    let (bench, home) = (Bench::new(), temp_dir());
    bench.write("");
    let usual = bench.host.command();
    let mut args: Vec<_> = usual.get_args().collect();
    let flag = args.iter().position(|arg| *arg == "--cache-dir").unwrap();
    args.drain(flag..flag + 2);
    let mut command = pintle_command();
    command.args(args).env("HOME", home.path());
    bench.host.spawn(command);
    bench.host.wait_until_ready(SCRIPTED);
    assert_ne!(fs::read_dir(home.path().join(".cache/pintle/compiled")).unwrap().count(), 0);
}
