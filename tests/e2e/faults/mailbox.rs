//! Controllers that share an informer, when one of them is late or slow.

use super::*;

/// A step that blocks, at no cost, while the proxy freezes [`LATCH`].
const WAIT_AT_LATCH: &str = "[{liveGet: {kind: ConfigMap, name: latch}}]";
const LATCH: &str = "GET configmaps/latch";

fn patient_bench() -> (Bench, Proxy) {
    behind_proxy(&Cluster::shared(), |host| host.timer("request-timeout", "1h"))
}

#[test]
fn a_controller_that_joins_a_busy_informer_sees_every_final_state_with_no_second_list() {
    let bench = Bench::running("");
    let joined = std::sync::atomic::AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            // Each Widget is edited for the last time at another moment of the joining.
            for n in (0..2000).take_while(|_| !joined.load(std::sync::atomic::Ordering::Relaxed)) {
                bench.widget(&format!("w{}", n / 3), &format!("value: {n}"));
            }
        });
        bench.wait_for_reconciles("w3", 1);
        bench.load_as("late", "");
        joined.store(true, std::sync::atomic::Ordering::Relaxed);
    });

    for widget in bench.api.list("Widget") {
        let Value::Object(metadata) = &widget["metadata"] else { unreachable!() };
        bench.wait_for(
            json!({"controller": "late", "name": metadata["name"], "resourceVersion": metadata["resourceVersion"]}),
        );
    }
    assert_eq!(bench.host.requests().verb("list").resource("widgets").len(), 1);
}

#[test]
fn a_stuck_predicate_under_10_000_updates_keeps_a_small_mailbox_and_holds_up_nobody() {
    const OBJECTS: usize = 20;
    let (bench, proxy) = patient_bench();
    let watch = "{kind: ConfigMap, predicates: [{callback: slow}]}";
    bench.load_as(
        "slow",
        &format!("{{watches: [{watch}], config: {{onAccept: {WAIT_AT_LATCH}}}, limits: {{timeout: 10m}}}}"),
    );
    bench.load("");
    let reader =
        |n: usize| bench.widget(&format!("reader{n}"), &format!("steps: [{{get: {{kind: ConfigMap, name: c{n}}}}}]"));

    proxy.freeze(LATCH);
    in_parallel(OBJECTS, |n| {
        (1..=10_000 / OBJECTS).for_each(|round| drop(bench.config_map(&format!("c{n}"), &round.to_string())))
    });
    for n in 0..OBJECTS {
        reader(n);
        bench.wait_for(json!({"name": format!("reader{n}"), "results": [{"data": {"value": "500"}}]}));
    }
    assert_eq!(bench.host.controller("slow")["mailbox"], OBJECTS);

    proxy.heal();
    for n in 0..OBJECTS {
        bench.wait_for(json!({"call": "accept", "name": format!("c{n}"), "object": {"data": {"value": "500"}}}));
    }
    assert_eq!(bench.reports(json!({"call": "accept"})).len(), OBJECTS + 1);
}

#[test]
fn a_key_that_read_a_version_which_was_merged_away_runs_again() {
    let (bench, proxy) = patient_bench();
    bench.config_map("setting", "A");
    bench.api.label("ConfigMap", "setting", "refuse", "picky");
    bench.load(&format!(
        "{{watches: [{{kind: Widget}}, {{kind: ConfigMap}}], limits: {{timeout: 10m}}, config: {{onAccept: {WAIT_AT_LATCH},
           describe: {{predicates: [{{callback: picky, kinds: [{{group: '', kind: ConfigMap}}]}}]}}}}}}"
    ));
    bench.wait_for(json!({"call": "accept", "name": "setting"}));
    let set = |value: &str| bench.api.patch("ConfigMap", "setting", json!({"data": {"value": value}}));
    let sees = |value: &str| json!({"name": "reader", "results": [{"data": {"value": value}}]});

    bench.widget("reader", "steps: [{waitFor: {kind: ConfigMap, name: go}}, {get: {kind: ConfigMap, name: setting}}]");
    eventually(|| assert!(!proxy.requests("configmaps/go").is_empty()));
    proxy.freeze(LATCH);
    let passed_latch = proxy.requests(LATCH).len();
    bench.config_map("plug", "");
    eventually(|| assert!(proxy.requests(LATCH).len() > passed_latch));

    set("B");
    eventually(|| assert_eq!(bench.host.controller(SCRIPTED)["mailbox"], 1));
    bench.config_map("go", "");
    bench.wait_for(sees("B"));
    set("A");
    // The predicate is still stuck, and would refuse the event anyway.
    bench.wait_for(sees("A"));
}
