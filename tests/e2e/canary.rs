//! Canaries: which keys they get, how they are judged, and what outlasts a host.
//!
//! The versions differ in their config, whose `note` each writes into a Widget's status.

use std::collections::BTreeSet;

use sha2::{Digest, Sha256};

use crate::rig::*;

const PERCENT: u64 = 30;
const ENDLESS: &str = "percent: 30, duration: 1h";
const BRIEF: &str = "percent: 30, duration: 2s";

/// Changes to the spec.
fn version(note: &str, steps: &str, canary: &str, more: &str) -> String {
    format!("{{config: {{note: {note}, onReconcile: [{steps}]}}, canary: {{{canary}}}, {more}}}")
}

fn good(note: &str, canary: &str) -> String {
    version(note, "writeStatus", canary, "")
}

fn bad(note: &str) -> String {
    version(note, "writeStatus, {panic: boom}", ENDLESS, "")
}

/// Names of Widgets within the share, and outside it, by the rule that the manual gives.
fn names(controller: &str, api: &Api, count: usize) -> [Vec<String>; 2] {
    let is_within = |name: &String| {
        let hash = Sha256::digest(format!("{controller}//example.com/Widget/{}/{name}", api.namespace));
        u64::from_be_bytes(hash[..8].try_into().unwrap()) % 100 < PERCENT
    };
    let all = || (0..1000).map(|number| format!("w{number}"));
    [true, false].map(|within| all().filter(|name| is_within(name) == within).take(count).collect())
}

/// Makes that many Widgets of each sort.
fn widgets(controller: &str, bench: &Bench, count: usize) -> [Vec<String>; 2] {
    let names = names(controller, &bench.api, count);
    names.iter().flatten().for_each(|name| drop(bench.widget(name, "value: 1")));
    names
}

/// With the version `old`, which has reconciled that many Widgets of each sort.
fn settled(count: usize) -> (Bench, [Vec<String>; 2]) {
    let bench = Bench::running(&good("old", ENDLESS));
    let names = widgets(SCRIPTED, &bench, count);
    wait_for_note(&bench.api, &names.concat(), "old");
    (bench, names)
}

#[track_caller]
fn wait_for_note(api: &Api, names: &[String], note: &str) {
    eventually(|| names.iter().for_each(|name| assert_eq!(api.get("Widget", name)["status"]["note"], note, "{name}")));
}

#[track_caller]
fn wait_for_phase(bench: &Bench, phase: &str, message: &[&str]) -> Value {
    eventually(|| {
        let status = bench.host.controller(SCRIPTED);
        assert_eq!(status["canary"]["phase"], phase, "{status:#}");
        assert_contains(status["canary"]["message"].clone(), message);
        let reason = match phase {
            "Promoted" => "Running",
            "RolledBack" => phase,
            _ => "Canary",
        };
        assert_eq!(status["reason"], reason);
        status["canary"].clone()
    })
}

fn reconciled_by(bench: &Bench, note: &str) -> BTreeSet<String> {
    let reports = bench.reports(json!({"call": "reconcile", "note": note}));
    reports.iter().map(|report| report["name"].as_str().unwrap().into()).collect()
}

fn steps(host: &Host) -> [f64; 4] {
    let metrics = host.metrics();
    ["started", "widened", "promoted", "rolled_back"]
        .map(|step| metrics.value(&format!(r#"pintle_canary_steps_total{{step="{step}"}}"#)))
}

/// The type and reason of each Event about this generation, or that names no generation.
fn events(bench: &ObjectBench, generation: u32) -> BTreeSet<String> {
    let mut events = bench.cluster.events(&bench.name);
    events.retain(|event| {
        let message = event["message"].as_str().unwrap();
        message.starts_with(&format!("generation {generation}")) || !message.starts_with("generation")
    });
    events.iter().map(|event| format!("{} {}", event["type"], event["reason"]).replace('"', "")).collect()
}

#[test]
fn a_version_that_traps_on_a_third_of_its_keys_is_rolled_back_for_good_having_touched_only_the_canarys() {
    let bench = ObjectBench::new(&[]);
    // The new version traps in a namespace that has no ConfigMap.
    let (furnished, bare) = (&bench.api, &bench.cluster.new_namespace());
    bench.config_map("furniture", "");
    let everywhere = format!(
        "watches: [{{kind: Widget, namespace: '', labelSelector: test={}}}],
         grants: [{{apiGroups: ['*'], resources: ['*'], verbs: ['*'], namespaces: []}}]",
        bench.name
    );
    let mut keys = Vec::new();
    for (api, count) in [(furnished, 6), (bare, 3)] {
        for (names, is_within) in names(&bench.name, api, count).into_iter().zip([true, false]) {
            for name in &names {
                api.apply(json!({"kind": "Widget", "metadata": {"name": name, "labels": {"test": bench.name}}}));
            }
            keys.push((api, names, is_within));
        }
    }
    let all_converge = || keys.iter().for_each(|(api, names, _)| wait_for_note(api, names, "old"));
    bench.apply(&version("old", "writeStatus", ENDLESS, &everywhere));
    let old = bench.ready()["running"].take();
    all_converge();

    let steps_of_new = "{log: touched}, writeStatus, {liveList: {kind: ConfigMap}}, {unlessFound: [{panic: boom}]}";
    let new = version("new", steps_of_new, &format!("{ENDLESS}, maxFailedKeys: 2"), &everywhere);
    bench.apply(&new);
    let status = bench.stalled("RolledBack", &["failed on 3 key(s)", &bare.namespace, "boom"]);
    assert_eq!([&status["running"], &status["canary"]["phase"]], [&old, &json!("RolledBack")]);
    assert_eq!(status["lastGood"]["generation"], 1);
    all_converge();
    let touched = bench.host.log_lines(&[r#""message":"touched""#]);
    assert!(touched.len() >= 3);
    for line in touched {
        let is_it = |api: &Api, names: &[String]| {
            line["namespace"] == api.namespace && names.iter().any(|it| line["name"] == *it)
        };
        assert!(keys.iter().any(|(api, names, is_within)| *is_within && is_it(api, names)), "{line}");
    }
    // The one promotion was the first version's.
    assert_eq!(steps(&bench.host), [1.0, 0.0, 1.0, 1.0]);
    eventually(|| assert_eq!(Vec::from_iter(events(&bench, 2)), ["Normal CanaryStarted", "Warning RolledBack"]));

    // A host with an empty cache knows it from the object, also after a pause.
    bench.host.kill();
    let heir = bench.replica(&[]);
    for suspend in [true, false] {
        bench.cluster.patch("Controller", &bench.name, json!({"spec": {"suspend": suspend}}));
        bench.stalled("RolledBack", &["boom"]);
    }
    heir.wait_for(json!({"call": "reconcile", "note": "old"}));
    assert_eq!(heir.reports(json!({"note": "new"})), Vec::<Value>::new());

    bare.apply(json!({"kind": "ConfigMap", "metadata": {"name": "furniture"}}));
    bench.apply(&new.replace("1h", "2s"));
    assert_eq!(bench.ready()["canary"]["phase"], "Promoted");
}

#[test]
fn a_good_version_has_its_share_and_is_then_promoted_and_no_key_runs_on_both_at_once() {
    let bench = ObjectBench::new(&[]);
    let [within, outside] = widgets(&bench.name, &bench, 3);
    // Each key is always about to run, or running.
    let busy = |note, canary| {
        version(
            note,
            "writeStatus, {repeat: {times: 5, steps: [{liveGet: {}}]}}, {requeueAfterMs: 50}",
            canary,
            "workers: 8",
        )
    };
    bench.apply(&busy("old", ENDLESS));
    assert_contains(bench.ready()["canary"]["message"].clone(), &["no trial", "no earlier version"]);

    bench.apply(&busy("new", ENDLESS));
    wait_for_note(&bench.api, &within, "new");
    eventually(|| {
        let status = &bench.object()["status"];
        let conditions = ["Ready", "Reconciling", "Stalled"].map(|it| condition(status, it)["status"].take());
        assert_eq!(conditions, ["False", "True", "False"]);
        assert_eq!(condition(status, "Reconciling")["reason"], "Canary");
        assert_eq!(
            [&status["observedGeneration"], &status["running"]["generation"], &status["canary"]["percent"]],
            [2, 1, 30]
        );
        let metrics = bench.host.metrics();
        assert_eq!(
            [metrics.value("pintle_canary_percent"), metrics.value(r#"pintle_canary_keys{result="passed"}"#)],
            [30.0, 3.0]
        );
    });
    assert_contains(bench.host.ask(&["status"]).success(), &["Canary", "30% of the keys for 1h", "3 key(s) passed"]);
    let explain = |name| bench.host.ask(&["explain", "widget", name, "-n", &bench.api.namespace]).success();
    assert!(explain(&within[0]).contains("the canary") && !explain(&outside[0]).contains("the canary"));

    // A newer spec takes its place, and is compared with the old version too.
    bench.apply(&busy("newer", BRIEF));
    let status = bench.ready();
    assert_eq!(status["canary"]["keys"], json!({"passed": 3, "failed": 0, "excused": 0}));
    assert_eq!([&status["running"]["generation"], &status["lastGood"]["generation"]], [3, 3]);
    wait_for_note(&bench.api, &[&within[..], &outside[..]].concat(), "newer");
    assert_eq!(reconciled_by(&bench, "new"), BTreeSet::from_iter(within.clone()));
    eventually(|| {
        assert_eq!(
            Vec::from_iter(events(&bench, 3)),
            ["Normal CanaryPromoted", "Normal CanaryStarted", "Normal Running"]
        )
    });
    assert_eq!(bench.host.controller(&bench.name)["swaps"], 1);

    for name in within.iter().chain(&outside) {
        let times = |report: &Value| ["started", "ended"].map(|time| report[time].as_u64().unwrap());
        let mut runs: Vec<_> = bench.reconciles(name).iter().map(times).collect();
        runs.sort();
        assert!(runs.len() > 3 && runs.as_flattened().is_sorted(), "{name}: {runs:?}");
    }
}

#[test]
fn keys_that_fail_on_both_versions_are_excused_and_a_lasting_error_is_not() {
    let (bench, [within, _]) = settled(6);
    for (name, step) in within.iter().zip(["{panic: always}", "{terminal: always}", "{fail: {message: always}}"]) {
        bench.widget(name, &format!("steps: [{step}]"));
    }
    bench.write(&good("new", BRIEF));
    let canary = wait_for_phase(&bench, "Promoted", &["passed on 3"]);
    assert_eq!(canary["keys"], json!({"passed": 3, "failed": 0, "excused": 3}));

    // Its retry would come only long after the canary has ended.
    bench.write(&version("worse", "{fail: {message: lasting, minDelayMs: 3600000}}", BRIEF, ""));
    wait_for_phase(&bench, "RolledBack", &["lasting"]);
}

#[test]
fn a_version_whose_every_key_is_excused_stays_on_trial_until_one_passes() {
    let bench = Bench::running(&good("old", ENDLESS));
    bench.widget("only", "steps: [{terminal: outage}]");
    bench.wait_for_reconciles("only", 1);
    bench.write(&good("new", "percent: 100, duration: 2s"));
    wait_for_phase(&bench, "Running", &["no key has passed yet"]);
    bench.widget("only", "value: 1");
    wait_for_phase(&bench, "Promoted", &["passed on 1"]);
}

#[test]
fn an_object_that_is_mended_while_the_new_version_fails_on_it_does_not_count_against_that() {
    let bench = Bench::running(&good("old", ENDLESS));
    bench.config_map("go", "");
    bench.widget("only", "steps: [{waitFor: {kind: ConfigMap, name: go}}, {terminal: broken}]");
    bench.wait_for_reconciles("only", 1);
    bench.host.wait_until_idle(SCRIPTED);
    bench.api.delete("ConfigMap", "go");
    let looks = || bench.host.requests().verb("get").matching(|request| request.code == Some(404)).len();
    let before = looks();
    bench.write(&good("new", "percent: 100, duration: 2s"));
    eventually(|| assert!(looks() > before + 10));
    bench.widget("only", "value: 1");
    bench.config_map("go", "");
    wait_for_phase(&bench, "Promoted", &["passed on 1"]);
}

#[test]
fn a_share_with_too_few_keys_is_widened_and_a_version_with_none_to_run_is_promoted() {
    let bench = Bench::running(&good("old", ENDLESS));
    bench.write(&good("idle", "percent: 30, duration: 1s"));
    assert_eq!(wait_for_phase(&bench, "Promoted", &["passed on 0"])["percent"], 100);

    let [_, outside] = names(SCRIPTED, &bench.api, 1);
    bench.reconciled(&bench.widget(&outside[0], "value: 1"));
    bench.write(&version("bad", "{panic: boom}", BRIEF, ""));
    assert_eq!(wait_for_phase(&bench, "RolledBack", &["boom"])["percent"], 100);
    assert_eq!(steps(&bench.host), [2.0, 2.0, 2.0, 1.0]);
}

#[test]
fn each_key_is_woken_by_its_own_versions_watches_and_predicates_and_a_predicates_trap_counts() {
    let (bench, [within, outside]) = settled(2);
    let watches = "watches: [{kind: Widget}, {kind: ConfigMap, route: {to: map}}]";
    bench.write(&version("new", "writeStatus", ENDLESS, &format!("{GATED}, {watches}")));
    wait_for_note(&bench.api, &within, "new");
    // Each write of the note wakes its key once more, and that run must not read what follows.
    bench.settle();
    bench.host.wait_until_idle(SCRIPTED);

    // Only the new version has the predicate.
    for name in [&within[0], &outside[0]] {
        bench.api.patch("Widget", name, json!({"metadata": {"labels": {"needs": "1"}}, "spec": {"value": 2}}));
    }
    eventually(|| assert_eq!(bench.status_of(&outside[0])["value"], 2));
    bench.settle();
    assert_eq!(bench.status_of(&within[0])["value"], 1);

    // And only it has the watch.
    let runs = || [&within[1], &outside[1]].map(|name| bench.reconciles(name).len());
    let before = runs();
    let wakes = json!({"wakes": format!("{},{}", within[1], outside[1])});
    bench.api.apply(json!({"kind": "ConfigMap", "metadata": {"name": "a", "annotations": wakes}}));
    bench.wait_for_reconciles(&within[1], before[0] + 1);
    bench.settle();
    assert_eq!(runs()[1], before[1]);

    bench.api.label("Widget", &outside[1], "gate", "panic");
    wait_for_phase(&bench, "RolledBack", &["gate.wasm trapped"]);
    wait_for_note(&bench.api, &within, "old");
    assert_eq!(bench.status_of(&within[0])["value"], 2);
}

#[test]
fn there_is_no_trial_for_a_change_of_pace_or_when_narrowed_grants_have_stopped_the_old_version() {
    let bench = Bench::running(&version("old", "writeStatus", ENDLESS, "watches: [{kind: Widget}, {kind: ConfigMap}]"));
    let pace = "watches: [{kind: Widget}, {kind: ConfigMap}], workers: 2, limits: {writesPerMinute: 600}";
    bench.write(&version("old", "writeStatus", "percent: 5", pace));
    eventually(|| assert_eq!(bench.host.wait_until_ready(SCRIPTED)["swaps"], 1));

    bench.write(&version(
        "new",
        "",
        ENDLESS,
        "grants: [{apiGroups: [example.com], resources: [widgets], verbs: ['*']}]",
    ));
    wait_for_phase(&bench, "Promoted", &["the old version cannot work", "configmaps"]);

    for (canary, cause) in [
        ("percent: 0", "spec.canary.percent: 0 is not between 1 and 100"),
        ("duration: 0s", "spec.canary.duration"),
        ("minKey: 1", "`minKeys`"),
    ] {
        bench.write(&good("invalid", canary));
        bench.host.wait_for_problem(SCRIPTED, &[cause]);
    }
    bench.write("limits: {writesPerMinute: 0}");
    bench.host.wait_for_problem(SCRIPTED, &["spec.limits.writesPerMinute"]);
}

#[test]
fn a_files_canary_waits_out_a_suspension_starts_over_after_a_restart_and_stays_rolled_back_after_another() {
    let (bench, [within, outside]) = settled(2);
    bench.write(&version("new", "writeStatus", "percent: 30, duration: 1s", "suspend: true"));
    wait_for_phase(&bench, "Waiting", &["suspended"]);
    bench.write(&good("new", ENDLESS));
    wait_for_note(&bench.api, &within, "new");

    bench.host.restart();
    wait_for_phase(&bench, "Running", &[]);
    eventually(|| assert_eq!(reconciled_by(&bench, "new"), BTreeSet::from_iter(within.clone())));
    assert_eq!(bench.reconciled(&bench.widget(&outside[0], "value: 2"))["note"], "old");

    bench.write(&bad("bad"));
    wait_for_phase(&bench, "RolledBack", &["boom"]);
    bench.host.restart();
    wait_for_phase(&bench, "RolledBack", &["boom"]);
    wait_for_note(&bench.api, &within, "old");
    bench.settle();
    assert_eq!(bench.reports(json!({"note": "bad"})), Vec::<Value>::new());

    // New bytes under the same spec are a new version.
    bench.host.write("scripted.wasm", Component::fixture("scripted").version(1));
    eventually(|| assert_eq!(steps(&bench.host), [1.0, 0.0, 0.0, 1.0]));
}

#[test]
fn a_standby_follows_the_leaders_verdicts_on_a_file_and_keeps_to_them_when_it_takes_over() {
    let (cluster, lease) = (Cluster::shared(), unique("lease"));
    let replica =
        || Bench::with(Host::new(&cluster).args(&["--leader-elect", &format!("--leader-election-id={lease}")]));
    let leader = replica();
    leader.load(&good("old", ENDLESS));
    let standby = Bench { api: leader.api.clone(), ..replica() };
    standby.load(&good("old", ENDLESS));
    let [within, outside] = widgets(SCRIPTED, &leader, 3);

    standby.write(&good("new", BRIEF));
    wait_for_phase(&standby, "Waiting", &["standby"]);
    leader.write(&good("new", BRIEF));
    wait_for_phase(&standby, "Promoted", &["passed on 3"]);

    standby.write(&bad("bad"));
    leader.write(&bad("bad"));
    wait_for_phase(&standby, "RolledBack", &["boom"]);
    wait_for_note(&leader.api, &[&within[..], &outside[..]].concat(), "new");
    leader.host.stop();
    for name in within.iter().chain(&outside) {
        assert_eq!(standby.reconciled(&standby.widget(name, "value: 2"))["note"], "new");
    }
    assert_eq!((steps(&standby.host), standby.host.log_lines(&["reconcile failed"])), ([0.0; 4], Vec::new()));

    // Once the version has been given up, it may be tried afresh.
    let note = || cluster.get("Lease", &lease)["metadata"]["annotations"]["canary.pintle.dev/scripted"].take();
    assert_contains(note(), &["RolledBack"]);
    standby.write(&good("new", BRIEF));
    eventually(|| assert_contains(note(), &["needed no canary"]));
    standby.write(&bad("bad"));
    eventually(|| assert_eq!(steps(&standby.host), [1.0, 0.0, 0.0, 1.0]));
}
