//! Floods are bounded and counted, each limit has a clear refusal, and a guest's text stays data.

use super::{breaches, count};
use crate::rig::*;

/// A flood takes a while on an unoptimised host.
const PATIENT: &str = "limits: {timeout: 10m, memory: 256Mi}";

fn repeat(times: u32, step: &str) -> String {
    format!("{{repeat: {{times: {times}, steps: [{step}]}}}}")
}

#[track_caller]
fn assert_refused(result: &Value, message: &str) {
    assert_eq!(result["error"], "LimitExceeded", "{result}");
    assert_contains(result["message"].clone(), &[message]);
}

/// Waits for a reconcile with these steps to fail, and for the log to say why.
fn assert_fails(bench: &Bench, steps: &str, cause: &str) {
    let name = unique("failing");
    bench.widget(&name, &format!("steps: {steps}"));
    let line = bench.host.wait_for_log(&[&format!(r#""name":"{name}""#), "reconcile failed"]);
    assert_contains(line["message"].clone(), &[cause]);
    bench.api.delete("Widget", &name);
}

#[test]
fn a_flood_of_log_lines_is_cut_and_counted_and_hides_no_failure_or_other_controller() {
    let bench = Bench::running("");
    bench.load_as("bystander", "watches: [{kind: ConfigMap}]");
    let started = std::time::Instant::now();
    bench.widget("loud", &format!("steps: [{}, {{terminal: the last word}}]", repeat(20_000, "{log: flood}")));
    bench.host.wait_for_log(&["reconcile failed", "the last word"]);

    let logged = bench.host.log_lines(&[r#""message":"flood""#]).len() as f64;
    assert!((990.0..=1000.0 + 100.0 * started.elapsed().as_secs_f64()).contains(&logged), "{logged} lines");
    // The fixture's own report may have been dropped too.
    let accounted_for = logged + count(&bench, "pintle_dropped_log_lines_total");
    assert!([20_000.0, 20_001.0].contains(&accounted_for), "{accounted_for}");
    bench.config_map("other", "");
    bench.wait_for(json!({"controller": "bystander", "name": "other"}));
}

#[test]
fn a_flood_of_failures_is_cut_from_the_log_and_counted() {
    let bench = Bench::running("");
    bench.write("{workers: 4, config: {quiet: true, onReconcile: [{fail: {message: always}}]}}");
    eventually(|| assert_eq!(bench.host.controller(SCRIPTED)["swaps"], 1));
    let started = std::time::Instant::now();
    bench.widget("root", &format!("steps: [{}]", repeat(500, "{enqueue: {name: k$i}}")));
    eventually(|| assert!(count(&bench, "pintle_dropped_log_lines_total") > 0.0));
    let logged = bench.host.log_lines(&["reconcile failed"]).len() as f64;
    assert!(logged <= 1000.0 + 100.0 * started.elapsed().as_secs_f64(), "{logged} lines");
}

#[test]
fn a_long_line_is_clipped_with_all_its_fields() {
    let bench = Bench::running("");
    bench.results_of("[{logBytes: 100000}]");
    let line = bench.host.wait_for_log(&["xxxx"]);
    assert_eq!(line["message"], "x".repeat(8192) + "…");
    assert!((8192..9000).contains(&line["fields"].as_str().unwrap().len()));
}

#[test]
fn a_flood_of_enqueues_is_refused_and_counted() {
    let bench = Bench::running(PATIENT);
    let before = count(&bench, "workqueue_adds_total");
    assert_refused(&bench.results_of("[{enqueueMany: 60000}]")[0], "one reconcile may enqueue 50000 keys");
    assert_eq!(count(&bench, "workqueue_adds_total") - before, 50_001.0);
    assert_eq!(breaches(&bench, "keys"), 1.0);
    assert_refused(&bench.results_of(&format!("[{{enqueue: {{name: {}}}}}]", "k".repeat(1024)))[0], "1024 bytes");
}

#[test]
#[ignore = "make soak"]
fn keys_that_a_guest_piles_up_over_many_calls_are_refused_and_counted() {
    let bench =
        Bench::running(&format!("{{{PATIENT}, watches: [{{kind: Widget}}, {{kind: ConfigMap, route: {{to: map}}}}]}}"));
    let flood =
        |name: &str| bench.reconciled(&bench.widget(name, "steps: [{enqueueMany: 50000}]"))["results"][0].take();
    for n in 0..9 {
        assert_eq!(flood(&format!("w{n}")), "ok");
    }
    assert_refused(&flood("last"), "the controller holds 500000 keys");
    assert_eq!(breaches(&bench, "keys"), 1.0);
    assert_eq!(bench.results_of("[{enqueue: {name: w0-0}}]"), json!(["ok"]));
    bench.api.apply(json!({"kind": "ConfigMap", "metadata": {"name": "a", "annotations": {"wakes": "new"}}}));
    bench.host.wait_for_log(&["map failed", "the controller holds 500000 keys"]);
}

#[test]
fn a_map_that_gives_too_many_keys_is_refused_and_counted() {
    let bench = Bench::running("watches: [{kind: ConfigMap, route: {to: map}}]");
    let annotations = json!({"wakes": vec!["k"; 50_001].join(",")});
    bench.api.apply(json!({"kind": "ConfigMap", "metadata": {"name": "wide", "annotations": annotations}}));
    bench.host.wait_for_log(&["map failed", "it gave 50001 keys, and the limit is 50000"]);
    assert!(breaches(&bench, "keys") >= 1.0);
    assert_eq!(count(&bench, "workqueue_adds_total"), 0.0);
}

#[test]
fn a_flood_of_metric_series_is_refused_and_counted() {
    let bench = Bench::running("");
    let results = bench.results_of(&format!("[{}]", repeat(1500, "{count: {name: hits, labels: [[id, n$i]]}}")));
    assert_refused(&results[0], "a controller may have 1000 series");
    assert_eq!(count(&bench, "pintle_plugin_hits_total"), 1000.0);
    assert_eq!(count(&bench, "pintle_refused_metric_samples_total"), 500.0);

    let with = |labels: Value| bench.results_of(&json!([{"count": {"name": "hits", "labels": labels}}]).to_string());
    assert_eq!(with(json!([["id", "n0"]])), json!(["ok"]));
    assert_refused(&with(json!([["id", "v".repeat(257)]]))[0], "values of 256 bytes");
    assert_refused(&with((0..11).map(|n| json!([format!("l{n}"), ""])).collect())[0], "10 labels");
}

#[test]
fn a_flood_of_handles_is_refused_and_counted() {
    let bench = Bench::running(PATIENT);
    (0..100).for_each(|n| drop(bench.config_map(&format!("c{n}"), "")));
    bench.settle_config_maps();
    // A list that does not fit is an error. A guest that goes on even so is trapped.
    let lists = repeat(4951, "{leakList: {kind: ConfigMap}}");
    let gets = repeat(101, "{leakHandle: {}}");
    assert_fails(&bench, &format!("[{lists}, {gets}]"), "it took more than 500000 handles in one call");
    assert!(breaches(&bench, "handles") >= 2.0);
}

#[test]
fn a_flood_of_subscriptions_is_refused_and_counted() {
    let bench = Bench::running(PATIENT);
    // The read of the key's own Widget is one.
    let results = bench.results_of(&format!("[{}]", repeat(50_000, "{get: {name: absent-$i}}")));
    assert_refused(&results[0], "50000 different cached reads");
    assert_eq!(breaches(&bench, "subscriptions"), 1.0);
    eventually(|| assert_eq!(bench.host.controller(SCRIPTED)["subscriptions"], 50_000));
}

#[test]
fn too_much_in_one_host_call_is_refused_with_its_cause() {
    let bench = Bench::running(PATIENT);
    assert_fails(&bench, "[{randomBytes: 1048577}]", "the limit is 1048576");
    assert_fails(&bench, "[{logBytes: 200000}]", "too much data");
    let results = bench.results_of(&format!("[{{list: {{options: {{labelSelector: {}}}}}}}]", "a".repeat(8192)));
    assert_refused(&results[0], "options may have 8192 bytes");
}

#[test]
fn a_description_with_too_many_watches_predicates_or_grants_is_refused() {
    let bench = Bench::running("");
    let many = |entry: &str| vec![entry; 1001].join(",");
    bench.write(&format!("watches: [{}]", many("{kind: Widget}")));
    bench.host.wait_for_problem(SCRIPTED, &["it has 1001 watches, and the limit is 1000"]);
    bench.write(&format!("watches: [{{kind: Widget, predicates: [{}]}}]", many("{callback: a}")));
    bench.host.wait_for_problem(SCRIPTED, &["it has 1001 predicates, and the limit is 1000"]);
    let grant = format!("{{apiGroups: [{0}], resources: [{0}], verbs: [get]}}", many("a"));
    bench.write(&format!("config: {{describe: {{grants: [{grant}]}}}}"));
    bench.host.wait_for_problem(SCRIPTED, &["more than 100000 combinations"]);
}

#[test]
fn the_longest_delays_overflow_nothing() {
    let bench = Bench::running("config: {onReconcile: [{enqueue: {name: never, delayMs: 18446744073709551615}}]}");
    bench.results_of("[{requeueAfterMs: 9223372036854775807}]");
    bench.results_of("[{fail: {message: later, minDelayMs: 9223372036854775807}}]");
    bench.settle();
    assert_eq!(bench.reconciles("never").len(), 0);
}

#[test]
fn no_name_from_a_guest_changes_a_requests_path_or_query() {
    let bench = Bench::running(r#"grants: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: []}]"#);
    let ask = |step: &str, mut call: Value| {
        (call["kind"], call["body"]) = (json!("ConfigMap"), json!({}));
        bench.results_of(&json!([{step: call}]).to_string())[0].take()
    };
    for step in ["liveGet", "patch", "delete"] {
        for field in ["name", "namespace", "subresource"] {
            for text in ["../secrets", "..", "%2e%2e%2fsecrets"] {
                assert_eq!(ask(step, json!({field: text}))["error"], "InvalidArgument", "{step} {field} {text}");
            }
        }
    }
    ask("liveGet", json!({"name": "a?watch=true#\r\n"}));
    ask("liveList", json!({"options": {"fieldSelector": r"metadata.name=a&watch\=true"}}));

    let requests = bench.host.requests();
    assert_eq!(requests.clone().resource("secrets").len(), 0);
    let sent = requests.resource("configmaps");
    let sent: Vec<_> = sent.iter().map(|request| (&*request.verb, &*request.name)).collect();
    assert_eq!(sent, [("get", "a?watch=true#\r\n"), ("list", "a&watch=true")]);
}

#[test]
fn no_text_from_a_guest_forges_a_metric() {
    const FORGERY: &str = "\\\"} 1\nforged{a=\"";
    let watch = json!({"kind": "Widget", "predicates": [{"callback": FORGERY}]});
    let bench = Bench::running(&json!({"watches": [watch]}).to_string());
    let results = bench.results_of(
        &json!([
            {"count": {"name": "hits", "labels": [["text", FORGERY]]}},
            {"count": {"name": FORGERY}},
            {"count": {"name": "hits", "labels": [[FORGERY, ""]]}},
            {"count": {"name": "hits", "labels": [["controller", "another"]]}},
        ])
        .to_string(),
    );
    assert_eq!(results[0], "ok");
    assert!((1..4).all(|n| results[n]["error"] == "InvalidArgument"), "{results}");
    let Metrics(page) = bench.host.metrics();
    assert!(!page.lines().any(|line| line.starts_with("forged")), "{page}");
    assert_contains(page, &[r#"text="\\\"} 1\nforged{a=\"""#, r#"predicate="\\\"} 1\nforged{a=\"""#]);
}

#[test]
fn a_flood_of_events_about_one_object_is_cut_at_client_gos_limit_and_spares_other_objects() {
    let bench = Bench::running("");
    bench.reconciled(&bench.widget("noisy", "steps: [repeat: {times: 40, steps: [recordEvent: Reason$i]}]"));
    bench.reconciled(&bench.widget("quiet", "steps: [recordEvent: Once]"));
    assert_eq!(["noisy", "quiet"].map(|name| bench.api.events(name).len()), [25, 1]);
}
