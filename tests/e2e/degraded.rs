//! Failing keys show in the Controller's conditions and columns, and as Events on their objects.

use crate::rig::*;

const FAIL: &str = "steps: [terminal: the password is hunter2]";

fn bench() -> ObjectBench {
    let bench = ObjectBench::new(&["--timer", "failure-grace=200ms"]);
    bench.apply("");
    assert_eq!(condition(&bench.ready(), "Degraded")["status"], "False");
    bench
}

#[test]
fn some_failing_keys_degrade_a_controller_that_stays_ready_until_they_are_fixed() {
    let bench = bench();
    bench.reconciled(&bench.widget("good", "{}"));
    bench.widget("a", "steps: [panic: oops]");
    bench.widget("b", "steps: [panic: oops]");
    bench.widget("c", FAIL);
    eventually(|| {
        let status = bench.ready();
        assert_eq!(status["degraded"], json!({"keys": 3, "cause": "Crashed", "total": false}));
        assert_eq!(condition(&status, "Degraded")["status"], "True");
    });
    let table = bench.kubectl(&["get", "controller", &bench.name]).success();
    let cells: Vec<_> = table.split_whitespace().collect();
    assert_eq!([&cells[5..7], &cells[13..15]], [["FAILING", "CAUSE"], ["3", "Crashed"]]);

    for name in ["a", "b", "c"] {
        bench.api.delete("Widget", name);
    }
    eventually(|| {
        let status = bench.ready();
        assert_eq!([&status["degraded"], &condition(&status, "Degraded")["status"]], [&Value::Null, &json!("False")]);
    });
}

#[test]
fn a_version_under_which_every_key_fails_does_not_stay_ready() {
    let bench = bench();
    bench.reconciled(&bench.widget("a", "{}"));
    bench.reconciled(&bench.widget("b", "{}"));
    bench.apply("config: {onReconcile: [panic: the password is hunter2]}");
    let status = bench.stalled("AllKeysFail", &["no reconcile has succeeded", "Crashed"]);
    assert!(!status["conditions"].to_string().contains("hunter2"), "{status:#}");

    bench.apply("");
    eventually(|| assert_eq!(condition(&bench.ready(), "Degraded")["status"], "False"));
}

#[test]
fn an_object_that_is_not_retried_gets_an_event_where_the_grants_allow() {
    let bench = Bench::running("");
    bench.widget("retried", "steps: [panic: oops]");
    eventually(|| assert_eq!(bench.host.controller(SCRIPTED)["failing"], 1));
    bench.widget("failed", FAIL);
    let event = eventually(|| bench.api.events("failed").pop().expect("an Event"));
    assert_eq!([&event["type"], &event["reason"]], ["Warning", "ReconcileFailed"]);
    assert!(!event.to_string().contains("hunter2") && bench.api.events("retried").is_empty(), "{event:#}");

    let bench = Bench::running(r#"grants: [{apiGroups: [example.com], resources: [widgets], verbs: ["*"]}]"#);
    bench.reconciled(&bench.widget("failed", FAIL));
    bench.host.wait_until_idle(SCRIPTED);
    assert!(bench.api.events("failed").is_empty());
}

#[test]
fn an_event_that_fails_gets_no_event() {
    let bench = Bench::running("{watches: [{kind: Event}], config: {onReconcile: [terminal: refused]}}");
    let regarding = json!({"kind": "Widget", "namespace": bench.api.namespace, "name": "a"});
    bench.api.apply(json!({"kind": "Event", "metadata": {"name": "first"}, "involvedObject": regarding}));
    eventually(|| assert_eq!(bench.host.controller(SCRIPTED)["failing"], 1));
    assert_eq!(bench.api.list("Event").len(), 1);
}
