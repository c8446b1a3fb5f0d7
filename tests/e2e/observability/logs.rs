//! `pintle logs` on one host. forwarding.rs has it across replicas.

use super::{assert_harmless, hostile_widget};
use crate::{rig::*, workbench::desk::Running};

#[test]
fn logs_prints_one_controllers_recent_lines_by_key_level_and_count() {
    let bench = Bench::running("config: {quiet: true}");
    bench.load_as("other", "{watches: [{kind: ConfigMap}], config: {onReconcile: [log: not ours]}}");
    bench.config_map("a", "");
    for name in ["a", "b"] {
        bench.widget(name, &format!("steps: [log: hello {name}]"));
        bench.host.wait_for_log(&[&format!("hello {name}")]);
        bench.host.wait_until_idle(SCRIPTED);
    }
    bench.host.wait_for_log(&["not ours"]);
    let logs = |args: &[&str]| bench.host.ask(&[&["logs", SCRIPTED], args].concat()).success();
    let messages = |args: &[&str]| {
        let lines = logs(&[args, &["-o", "json"]].concat());
        let mut messages = Vec::from_iter(lines.lines().map(|line| yaml(line)["message"].take()));
        // The initial list may run a key once more.
        messages.dedup();
        messages
    };

    let all = logs(&[]);
    assert_contains(all.as_str(), &["INFO  started", "INFO  hello a kind=Widget", "hello b"]);
    assert!(!all.contains("not ours"), "{all}");
    assert_eq!(messages(&["--tail=1"]), ["hello b"]);
    assert_eq!(messages(&["--key", &format!("widgets/{}/a", bench.api.namespace)]), ["hello a"]);
    assert_eq!(messages(&["--key=a", "--key=b", "--key=c"]), ["hello a", "hello b"]);
    assert_eq!(logs(&["--level=warn"]), "");
    assert_contains(bench.host.ask(&["logs", "none"]).failure(), &[r#"no controller "none""#]);

    hostile_widget(&bench);
    assert_harmless(&logs(&["--key=hostile"]));
    assert_harmless(&logs(&["--key=hostile", "-o", "json"]));
}

#[test]
fn a_follower_gets_debug_lines_that_the_hosts_own_log_does_not_and_ends_with_the_host() {
    let bench = Bench::running(GATED);
    bench.reconciled(&bench.widget("a", "{}"));
    let mut logs = Running::start(bench.host.command_to_ask(&["logs", SCRIPTED, "-f", "--level=debug", "--key=a"]));
    logs.shows(&["INFO report"]);

    bench.settle();
    bench.widget("a", "steps: [writeStatus, recordEvent: Odd]");
    logs.shows(&[
        "DEBUG received an update of Widget",
        "DEBUG predicate gate.wasm passed",
        "DEBUG ... status of Widget.../a: ok",
        "DEBUG Event for Widget.../a: Warning Odd",
        "DEBUG reconciled Widget.../a",
    ]);
    assert!(!logs.output().contains("name=marker"));
    assert_eq!(bench.host.log_lines(&[r#""level":"debug""#]), [Value::Null; 0]);

    bench.host.kill();
    eventually(|| assert_contains(logs.output(), &["error: lost the log of the host"]));
}

#[test]
fn a_follower_that_is_killed_gives_its_place_back() {
    let bench = Bench::running("");
    let follow = || Running::start(bench.host.command_to_ask(&["logs", SCRIPTED, "-f", "--level=trace"]));
    let mut followers = Vec::from_iter(std::iter::repeat_with(follow).take(16));
    followers.iter_mut().for_each(|follower| follower.shows(&["started"]));
    assert_contains(bench.host.ask(&["logs", SCRIPTED]).failure(), &["16 log stream(s) at a time"]);
    followers.pop();
    eventually(|| bench.host.ask(&["logs", SCRIPTED]).success());
}
