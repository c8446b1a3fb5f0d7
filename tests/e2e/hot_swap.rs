//! Components and config are replaced while the host runs.

use std::{
    fs,
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use crate::rig::*;

const WRITES_STATUS: &str = "config: {onReconcile: [writeStatus]}";

fn scripted(version: u16) -> Component {
    Component::fixture("scripted").version(version)
}

fn gate(version: u16) -> Component {
    Component::fixture("gate").version(version)
}

fn swap_reconciler(bench: &Bench, version: u16) {
    bench.host.write("scripted.wasm", scripted(version));
    bench.host.wait_until_running(SCRIPTED, &scripted(version));
}

fn swap_gate(bench: &Bench, version: u16) {
    bench.host.write("gate.wasm", gate(version));
    let digest = gate(version).digest();
    eventually(|| assert_eq!(bench.host.wait_until_ready(SCRIPTED)["predicates"][0]["digest"], digest));
}

/// Ends the stream of changes when the test ends, also by a panic.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn forty_swaps_under_a_stream_of_changes_lose_nothing() {
    // A key that ran twice at once would find its own lock taken. The lock is a ConfigMap.
    let bench = Bench::running(&format!(
        "
        {GATED}
        workers: 4
        config:
          quiet: true
          onReconcile:
            - create: {{kind: ConfigMap, body: {{}}}}
            - writeStatus
            - delete: {{kind: ConfigMap}}
        "
    ));
    let pid = bench.host.pid();
    let names: Vec<_> = (0..6).map(|n| format!("widget-{n}")).collect();
    let stopped = AtomicBool::new(false);

    thread::scope(|scope| {
        let _stop = Stop(&stopped);
        scope.spawn(|| {
            let changes = names.iter().cycle().enumerate();
            for (value, name) in changes.take_while(|_| !stopped.load(Ordering::Relaxed)) {
                bench.widget(name, &format!("value: {value}"));
            }
        });
        for swap in 1..=20 {
            let version = swap % 3;
            swap_reconciler(&bench, version);
            eventually(|| assert_eq!(bench.status_of(&names[0])["version"], version));
            swap_gate(&bench, version);
        }
    });

    eventually(|| {
        for name in &names {
            let widget = bench.api.get("Widget", name);
            assert_eq!(widget["status"]["value"], widget["spec"]["value"]);
            assert_eq!(widget["status"]["version"], 20 % 3);
        }
    });
    assert_eq!(bench.host.pid(), pid);
    assert_eq!(bench.host.controller(SCRIPTED)["swaps"], 40);
    assert_eq!(bench.host.requests().resource("widgets").verb("list").len(), 1);
    let locks = bench.host.requests().resource("configmaps").verb("create");
    assert!(locks.len() >= 20, "{locks:?}");
    let refused = locks.matching(|lock| lock.code.is_some_and(|code| code != 201));
    assert_eq!(refused.len(), 0, "{refused:?}");
}

#[test]
fn a_new_reconciler_revisits_objects_that_did_not_change() {
    let bench = Bench::running(WRITES_STATUS);
    bench.widget("a", "value: 1");
    eventually(|| assert_eq!(bench.status_of("a")["version"], 0));
    swap_reconciler(&bench, 1);
    eventually(|| assert_eq!(bench.status_of("a")["version"], 1));
}

#[test]
fn what_the_old_predicate_refused_and_the_new_one_accepts_is_reconciled() {
    let bench = Bench::running(GATED);
    bench.labelled_widget("still-refused", "needs: '2'");
    bench.labelled_widget("was-refused", "needs: '1'");
    bench.settle();
    assert_eq!(bench.reconciles("was-refused").len(), 0);

    swap_gate(&bench, 1);
    bench.wait_for_reconciles("was-refused", 1);
    bench.wait_for(json!({"call": "gate", "name": "still-refused", "version": 1, "passed": false}));
    assert_eq!(bench.reconciles("still-refused").len(), 0);

    bench.write("predicates: [{file: gate.wasm, config: {level: 2}, kinds: [{group: '*', kind: '*'}]}]");
    bench.wait_for_reconciles("still-refused", 1);
}

#[test]
fn a_call_in_flight_finishes_on_the_old_version_before_the_new_one_takes_its_key() {
    let bench = Bench::running("workers: 4");
    bench.widget("held", "steps: [{waitFor: {kind: ConfigMap, name: go}}]");
    eventually(|| assert!(!bench.host.requests().named("go").is_empty()));

    swap_reconciler(&bench, 1);
    assert_eq!(bench.reconciled(&bench.widget("free", "value: 1"))["version"], 1);

    bench.config_map("go", "");
    let [old, new] = &bench.wait_for_reconciles("held", 2)[..] else { panic!("it ran more than twice") };
    assert_eq!([&old["version"], &new["version"]], [0, 1]);
    assert!(old["ended"].as_u64() <= new["started"].as_u64());
}

#[test]
fn subscriptions_and_their_informers_carry_over() {
    let bench = Bench::running("");
    bench.widget("reader", "steps: [{get: {kind: ConfigMap, name: a}}]");
    bench.wait_for(json!({"name": "reader", "results": [null]}));
    swap_reconciler(&bench, 1);
    bench.config_map("a", "1");
    bench.wait_for(json!({"name": "reader", "version": 1, "results": [{"name": "a"}]}));
    assert_eq!(bench.host.requests().resource("configmaps").verb("list").len(), 1);
}

#[test]
fn a_new_config_is_a_swap_and_may_change_the_watches() {
    let bench = Bench::with(Host::new(&Cluster::shared()).timer("informer-linger", "200ms"));
    bench.load("config: {note: first, onReconcile: [writeStatus]}");
    bench.widget("a", "value: 1");
    eventually(|| assert_eq!(bench.status_of("a")["note"], "first"));
    bench.load("config: {note: second, onReconcile: [writeStatus]}");
    eventually(|| assert_eq!(bench.status_of("a")["note"], "second"));
    assert_eq!(bench.host.requests().resource("widgets").verb("list").len(), 1);

    bench.config_map("b", "1");
    bench.api.delete("Widget", "a");
    bench.load("watches: [{kind: ConfigMap}]");
    bench.wait_for_reconciles("b", 1);
    eventually(|| assert_eq!(bench.host.requests().resource("widgets").open_watches().len(), 0));
}

#[test]
fn the_old_version_serves_while_the_new_ones_watches_sync() {
    let cluster = Cluster::shared();
    let proxy = Proxy::to(&cluster);
    let bench = Bench::with(Host::new(&cluster).through(&proxy));
    bench.load("config: {note: old}");
    proxy.freeze("configmaps");
    bench.write("{config: {note: new}, watches: [{kind: Widget}, {kind: ConfigMap}]}");
    eventually(|| assert_eq!(proxy.requests("configmaps").len(), 1));

    assert_eq!(bench.reconciled(&bench.widget("a", "value: 1"))["note"], "old");
    assert_eq!(bench.host.controller(SCRIPTED)["ready"], false);
    proxy.heal();
    bench.wait_for(json!({"name": "a", "note": "new"}));
}

/// Waits for the cause in the status and in the log, and checks that version 0 still works.
#[track_caller]
fn still_serves_despite(bench: &Bench, cause: &[&str]) {
    let controller = bench.host.wait_for_problem(SCRIPTED, cause);
    assert_eq!(controller["digest"], scripted(0).digest());
    bench.host.wait_for_log(cause);
    assert_eq!(bench.reconciled(&bench.widget(&unique("widget"), "value: 1"))["version"], 0);
}

#[test]
fn a_bad_reconciler_leaves_the_last_good_one_serving() {
    let bench = Bench::running("");
    let whole = scripted(1);
    let half = &whole.as_ref()[..whole.as_ref().len() / 2];
    let predicate = gate(0);
    let bad: [(&[u8], _); 4] = [
        (half, "truncated"),
        (b"", "empty"),
        (b"<html>Not Found</html>", "WebAssembly"),
        (predicate.as_ref(), "controller"),
    ];
    for (bytes, cause) in bad {
        bench.host.write("scripted.wasm", bytes);
        still_serves_despite(&bench, &["scripted.wasm", cause]);
    }
    bench.host.remove("scripted.wasm");
    still_serves_despite(&bench, &["scripted.wasm", "No such file"]);

    swap_reconciler(&bench, 1);
    assert_eq!(bench.reconciled(&bench.widget("a", "value: 1"))["version"], 1);
}

#[test]
fn a_bad_predicate_leaves_the_last_good_one_filtering() {
    let bench = Bench::running(GATED);
    bench.host.write("gate.wasm", &gate(1).as_ref()[..1000]);
    bench.labelled_widget("refused", "needs: '1'");
    still_serves_despite(&bench, &["gate.wasm"]);
    assert_eq!(bench.reconciles("refused").len(), 0);
}

#[test]
fn a_bad_config_or_description_leaves_the_last_good_one_serving() {
    let bench = Bench::running("");
    bench.write("config: {onReconcil: []}");
    still_serves_despite(&bench, &["onReconcil"]);
    bench.write("config: {describe: {wotches: []}}");
    still_serves_despite(&bench, &["wotches"]);
    bench.write("predicates: [{file: gate.wasm, config: {levle: 1}, kinds: [{group: '*', kind: '*'}]}]");
    still_serves_despite(&bench, &["gate.wasm", "levle"]);
}

#[test]
fn a_broken_manifest_leaves_its_controller_serving() {
    let bench = Bench::running("");
    bench.write("wokers: 2");
    still_serves_despite(&bench, &["scripted.yaml", "wokers", "workers"]);
    bench.host.write("scripted.yaml", "apiVersion: pintle.dev/v1alpha1\nkind: Controller\nspec: [unclosed\n");
    eventually(|| assert!(!bench.host.controller(SCRIPTED)["message"].to_string().contains("wokers")));
    still_serves_despite(&bench, &["scripted.yaml"]);
    bench.load("");
}

#[test]
fn the_last_good_version_outlives_a_restart() {
    let bench = Bench::running("");
    bench.settle();
    bench.host.write("scripted.wasm", "");
    still_serves_despite(&bench, &["scripted.wasm"]);
    bench.host.restart();
    eventually(|| assert_eq!(bench.host.controller(SCRIPTED)["digest"], scripted(0).digest()));
    still_serves_despite(&bench, &["scripted.wasm"]);
}

#[test]
fn a_rollout_that_is_overtaken_while_it_is_stored_leaves_a_good_version_for_a_restart() {
    let bench = Bench::running("");
    let lock = fs::File::open(bench.host.cache_dir().join("last-good/v1/lock")).unwrap();
    lock.lock().unwrap();
    bench.host.write("scripted.wasm", scripted(1));
    let waits_for_the_lock = |line: &str| line.contains("->") && line.contains(&format!(" {} ", bench.host.pid()));
    eventually(|| assert!(fs::read_to_string("/proc/locks").unwrap().lines().any(waits_for_the_lock)));

    bench.host.write("scripted.wasm", "");
    bench.host.wait_for_problem(SCRIPTED, &["cannot load", "scripted.wasm"]);
    drop(lock);
    // A manifest with other rights is stored too, beside the last good version.
    bench.write("grants: [{apiGroups: [example.com], resources: [widgets], verbs: ['*']}]");
    let is_stored =
        |file: fs::DirEntry| fs::read_to_string(file.path()).is_ok_and(|it| it.matches("events").count() == 1);
    eventually(|| assert!(fs::read_dir(bench.host.cache_dir().join("last-good/v1")).unwrap().flatten().any(is_stored)));

    bench.host.restart();
    bench.settle();
}
