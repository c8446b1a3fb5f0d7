//! Restarts and resyncs over thousands of objects.

use std::time::Duration;

use super::*;

const OBJECTS: usize = 5000;

fn reconciles(bench: &Bench) -> usize {
    let successes = r#"controller_runtime_reconcile_total{controller="scripted",result="success"}"#;
    bench.host.metrics().get(successes).unwrap_or(0.0) as usize
}

fn wait_for_a_full_round(bench: &Bench) {
    eventually_within(Duration::from_secs(600), || {
        let status = bench.host.controller(SCRIPTED);
        assert!(reconciles(bench) >= OBJECTS && ["queued", "active", "mailbox"].iter().all(|count| status[count] == 0));
    });
}

/// One test, because making the objects is most of its cost.
#[test]
fn over_5_000_objects_a_restart_writes_nothing_and_an_edit_overtakes_a_resync() {
    let (bench, proxy) = behind_proxy(&Cluster::private(), |host| host.timer("request-timeout", "1h"));
    let spec = |steps: &str, workers| {
        format!("{{workers: {workers}, limits: {{timeout: 10m}}, config: {{quiet: true, onReconcile: {steps}}}}}")
    };
    in_parallel(OBJECTS, |n| {
        bench.api.create(json!({"kind": "Widget", "metadata": {"name": format!("w{n:04}")}, "spec": {"value": n}}))
    });
    bench.write(&spec("[writeStatus]", 4));
    wait_for_a_full_round(&bench);
    assert_eq!(bench.status_of("w4999")["value"], 4999);

    let writes = bench.host.requests().writes().len();
    bench.host.restart();
    wait_for_a_full_round(&bench);
    assert_eq!(bench.host.requests().writes().len(), writes);

    // A swap queues every key. Its one worker is held on the first while an edit arrives.
    proxy.freeze("GET widgets/w");
    bench.write(&spec("[{liveGet: {}}]", 1));
    eventually(|| {
        let status = bench.host.controller(SCRIPTED);
        assert!(status["active"] == 1 && status["mailbox"] == 0 && status["queued"] == OBJECTS - 1);
    });
    bench.widget("w2500", "value: edited");
    // This one queues itself again at once, for ever.
    bench.widget("busy", "steps: [{requeueAfterMs: 0}]");
    eventually(|| assert_eq!(bench.host.controller(SCRIPTED)["queued"], OBJECTS));
    proxy.heal();

    let order = eventually(|| {
        let order = proxy.requests("GET widgets/");
        assert!(
            order.iter().filter(|request| request.contains("widgets/w")).count() > 100,
            "the resync goes on under load"
        );
        order
    });
    assert!(order[..2].iter().any(|request| request.ends_with("/w2500")), "{:?}", &order[..5]);
    assert!(order.iter().filter(|request| request.ends_with("/busy")).count() > 100);
}
