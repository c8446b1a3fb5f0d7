//! `pintle top`, and `pintle status` for one controller.

use super::{assert_harmless, hostile_widget};
use crate::{
    rig::*,
    workbench::desk::{Running, resembles},
};

const DOWN: &str = "\x1b[B";
const LEFT: &str = "\x1b[D";

#[track_caller]
fn assert_has_lines(text: &str, patterns: &[&str]) {
    for pattern in patterns {
        assert!(text.lines().any(|line| resembles(line, pattern)), "no line resembles {pattern:?}:\n{text}");
    }
}

fn bench() -> Bench {
    let bench = Bench::with(Host::new(&Cluster::shared()).timer("failure-grace", "100ms"));
    bench.load("");
    bench.reconciled(&bench.widget("busy", "steps: [requeueAfterMs: 50]"));
    bench
}

#[test]
fn top_leads_from_a_controller_to_its_failing_keys_and_their_explanations() {
    let bench = bench();
    bench.load_as("idle", "watches: [{kind: ConfigMap}]");
    bench.reconciled(&bench.widget("broken", "steps: [terminal: no such colour]"));
    hostile_widget(&bench);

    let mut screen = Screen::open(bench.host.command_to_ask(&["top", "--interval=200ms"]), 80, 24);
    let shows = |patterns: &[&str]| eventually(|| assert_has_lines(&screen.text(), patterns));
    shows(&[
        "CONTROLLER STATE RATE LATENCY FAILING QUEUED CPU MEMORY CACHE",
        "idle Running 0.0/s - 0 0 0%",
        "scripted Degraded .../s ...ms 2 ...% ...Mi ...Ki",
    ]);
    screen.press(DOWN);
    // Had the guest's text cleared the screen, the header would be gone, since only changes are drawn.
    shows(&["CONTROLLER STATE", "scripted: ..., 0 swap(s)", "rate ... latency ... errors ... CPU", "█", r"\u{1b}[2J"]);
    screen.resize(140, 30);
    shows(&["CACHE ROLLOUT", "scripted Degraded ... swap(s)"]);

    screen.press("\r");
    shows(&["scripted: 2 failing key(s)", "Widget.../broken ... no such colour", r"Widget.../hostile ...\u{1b}[2J"]);
    screen.press("\r");
    shows(&["/broken exists", "scripted: stopped at terminal: ...no such colour"]);
    screen.press(&format!("{LEFT}{DOWN}\r"));
    shows(&["/hostile exists", "stopped at backOff", r"\u{1b}[2J"]);

    screen.press(LEFT);
    bench.widget("broken", "{}");
    shows(&["scripted: 1 failing key(s)"]);
    bench.host.kill();
    shows(&["found no host at", "scripted: 1 failing key(s)"]);

    assert!(screen.is_taken_over());
    screen.press("q");
    assert!(screen.wait_for_exit().success());
    eventually(|| assert!(!screen.is_taken_over()));
}

#[test]
fn without_a_terminal_top_prints_one_table_and_a_shared_cache_is_split() {
    let bench = bench();
    let cache = |name| bench.host.controller(name)["usage"]["cacheBytes"].as_u64().unwrap();
    let whole = bench.host.informer("widgets")["bytes"].as_u64().unwrap();
    assert_eq!(cache(SCRIPTED), whole);
    bench.load_as("second", "");
    assert_eq!([cache(SCRIPTED), cache("second")], [whole / 2; 2]);

    eventually(|| {
        let table = bench.host.ask(&["top", "--interval=200ms"]).success();
        assert_has_lines(
            &table,
            &["CONTROLLER STATE RATE ... ROLLOUT", "scripted Running .../s ...ms 0 ... 0 swap(s)"],
        );
        assert!(table.lines().count() == 3 && !table.contains('\x1b'), "{table}");
    });
}

#[test]
fn status_shows_one_controller_with_its_failing_keys_and_a_watch_prints_each_change() {
    let bench = bench();
    let mut watch = Running::start(bench.host.command_to_ask(&["status", SCRIPTED, "--watch"]));
    watch.shows(&["scripted yes Running", "reconcile(s), 0 failed"]);
    hostile_widget(&bench);
    watch.shows(&["scripted: 1 key(s) keep failing", "FAILING KEY", "/hostile ... oops"]);
    assert_harmless(&watch.output());

    let json = yaml(&bench.host.ask(&["status", SCRIPTED, "-o", "json"]).success());
    assert_eq!([&json["name"], &json["failures"]["first"][0]["key"]["name"]], [SCRIPTED, "hostile"]);
    assert_contains(bench.host.ask(&["status", "other"]).failure(), &[r#"no controller "other""#, SCRIPTED]);

    bench.load("config: {onReconcile: [panic: oops]}");
    watch.shows(&["scripted no AllKeysFail"]);
    bench.host.kill();
    watch.shows(&["found no host ... still trying"]);
}
