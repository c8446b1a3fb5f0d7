//! `limits.writesPerMinute`, and fights over an object.

use k8s_openapi::jiff::Timestamp;

use crate::{explain::stopped, rig::*};

fn create_config_maps(count: u32) -> String {
    format!(
        "onReconcile: [{{repeat: {{times: {count}, steps: [{{apply: {{kind: ConfigMap, name: made-$i, body: {{}}}}}}]}}}}]"
    )
}

fn made(bench: &Bench) -> usize {
    bench.api.names("ConfigMap").iter().filter(|name| name.starts_with("made-")).count()
}

/// Changes to the spec for a controller that wants the ConfigMap `prize` patched with this body.
fn insisting(body: &str, limits: &str) -> String {
    let prize = "kind: ConfigMap, name: prize";
    format!(
        "{{limits: {{{limits}}}, config: {{onReconcile: [{{get: {{{prize}}}}}, {{patch: {{{prize}, body: {body}}}}}]}}}}"
    )
}

fn impatient(host: Host) -> Host {
    host.timer("backoff-cap", "1s").timer("fight-linger", "4s")
}

#[test]
fn writes_beyond_the_limit_wait_and_the_wait_does_not_count_against_the_timeout() {
    let bench = Bench::running(&format!(
        "{{limits: {{writesPerMinute: 60, timeout: 5s}}, config: {{{}}}}}",
        create_config_maps(13)
    ));
    bench.reconciled(&bench.widget("a", "value: 1"));
    let writes = bench.host.requests().resource("configmaps").writes();
    assert_eq!((writes.len(), made(&bench)), (13, 13));

    // Six may go at once, and then one a second. The first may have been late on the wire.
    let [first, last] = [0, 12].map(|index| writes[index].received.parse::<Timestamp>().unwrap());
    assert!(last.duration_since(first).as_secs_f64() > 5.5, "{first} to {last}");
    let metrics = bench.host.metrics();
    assert!(
        metrics.value("pintle_braked_writes_total") > 0.0 && metrics.value("pintle_brake_wait_seconds_total") > 0.0
    );
    assert_eq!(metrics.value("controller_runtime_reconcile_errors_total"), 0.0);
}

#[test]
fn a_braked_controller_slows_no_other_and_loses_nothing_when_it_is_suspended_and_then_released() {
    let slow = |more| format!("{{{more}, config: {{{}}}}}", create_config_maps(5));
    let bench = Bench::running(&slow("limits: {writesPerMinute: 1}"));
    bench.load_as("unbraked", "config: {onReconcile: [{repeat: {times: 20, steps: [{patch: {body: {}}}]}}]}");
    bench.widget("a", "value: 1");
    bench.wait_for(json!({"call": "reconcile", "controller": "unbraked"}));
    assert_eq!(bench.host.requests().resource("widgets").writes().len(), 20);
    stopped(&bench, "widget/a", "brake", &["limits.writesPerMinute"]);
    let status = bench.host.controller(SCRIPTED);
    assert_eq!([&status["ready"], &status["braked"]], [&json!(true), &json!(1)]);
    assert_contains(status["message"].clone(), &["1 write(s) wait, at 1 a minute"]);

    bench.load(&slow("limits: {writesPerMinute: 1}, suspend: true"));
    bench.wait_for(json!({"call": "reconcile", "controller": SCRIPTED, "results": [{"error": "NotAllowed"}]}));
    assert!(made(&bench) < 5);
    bench.load(&slow("suspend: false"));
    eventually(|| assert_eq!(made(&bench), 5));
}

#[test]
fn two_controllers_that_fight_are_slowed_and_name_each_other_until_it_ends() {
    let bench = Bench::with(impatient(Host::new(&Cluster::shared())));
    bench.config_map("prize", "");
    // One only removes the label, and so owns no field by which it could be found.
    let limit = "writesPerMinute: 100000";
    bench.load(&insisting("{metadata: {labels: {mine: 'yes'}}}", limit));
    bench.load_as("tidy", &insisting("{metadata: {labels: {mine: null}}}", limit));
    bench.widget("a", "value: 1");

    let object = format!("ConfigMap {}/prize", bench.api.namespace);
    for (name, rival) in [(SCRIPTED, "pintle/tidy"), ("tidy", "pintle/scripted")] {
        eventually(|| {
            let status = bench.host.controller(name);
            assert_eq!(status["fights"], json!([{"object": object, "field": "metadata.labels.mine", "rival": rival}]));
            assert_contains(status["message"].clone(), &[&format!("throttled: fights with {rival}"), &object]);
            assert_eq!(bench.host.metrics().value(&format!(r#"pintle_fights{{controller="{name}"}}"#)), 1.0);
        });
    }
    eventually(|| assert!(stopped(&bench, "widget/a", "brake", &["slowed"])["dueInSeconds"].as_f64().unwrap() > 0.3));

    bench.host.remove("tidy.yaml");
    eventually(|| {
        let status = bench.host.controller(SCRIPTED);
        assert_eq!([&status["fights"], &status["message"]], [&json!([]), &json!("")]);
        assert_eq!(bench.api.get("ConfigMap", "prize")["metadata"]["labels"]["mine"], "yes");
    });
}

#[test]
fn a_rival_outside_the_host_is_named_by_its_field_manager_in_the_objects_status_too() {
    let cluster = Cluster::named("controller-objects");
    cluster.apply(pintle(&["crd"]).success());
    let bench = ObjectBench::with(impatient(Host::new(&cluster)));
    bench.config_map("prize", "");
    bench.apply(&insisting("{data: {value: ours}}", "timeout: 30s"));
    bench.widget("a", "value: 1");
    eventually(|| {
        bench.config_map("prize", "theirs");
        let fight = &bench.ready()["fights"][0];
        assert_eq!([&fight["field"], &fight["rival"]], ["data.value", "test"]);
        assert_contains(bench.host.controller(&bench.name)["message"].clone(), &["limits.writesPerMinute is not set"]);
    });
    eventually(|| assert_eq!(bench.ready()["fights"], Value::Null));
}

#[test]
fn keeping_up_with_a_users_edits_is_no_fight() {
    let bench =
        Bench::running("config: {onReconcile: [writeStatus, {patch: {body: {metadata: {labels: {seen: 'yes'}}}}}]}");
    for value in 0..15 {
        bench.widget("a", &format!("value: {value}"));
        eventually(|| assert_eq!(bench.status_of("a")["value"], value));
    }
    bench.settle();
    assert_eq!(bench.host.controller(SCRIPTED)["fights"], json!([]));
}
