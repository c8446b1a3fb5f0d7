//! Two replicas behind one address.

use std::{
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    thread,
};

use parking_lot::Mutex;

use super::*;
use crate::leadership::{Timing, standing};

const CLIENTS: usize = 3;
/// A leader that stops hands its Lease over, so none has to expire.
const PATIENT: Timing = [60_000, 40_000, 500];

/// Runs `job` beside a stream of creates, and asserts that each was mutated and validated. `job` gets a function
/// that waits for the stream to move on.
pub fn during_stream(stage: &Stage, job: impl FnOnce(&dyn Fn())) {
    stream(|| misjudged(&stage.api), job);
}

/// What came instead, unless one create is defaulted and another is refused.
fn misjudged(api: &Api) -> Option<String> {
    match ["{}", "size: 11"].map(|spec| api.rehearse(widget("stream", "", spec)).0) {
        [Ok(stored), Err(status)]
            if stored["spec"]["size"] == 1 && status["message"].to_string().contains("it is too large") =>
        {
            None
        }
        other => Some(format!("{other:?}")),
    }
}

/// `request` gives what went wrong.
fn stream(request: impl Fn() -> Option<String> + Sync, job: impl FnOnce(&dyn Fn())) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }
    let (is_over, sent, failures) = (AtomicBool::new(false), AtomicUsize::new(0), Mutex::new(Vec::new()));
    let progress = || {
        let goal = sent.load(SeqCst) + 3 * CLIENTS;
        eventually(|| assert!(sent.load(SeqCst) >= goal));
    };
    thread::scope(|scope| {
        let _stop = Stop(&is_over);
        for _ in 0..CLIENTS {
            scope.spawn(|| {
                while !is_over.load(SeqCst) {
                    let failure = request();
                    failures.lock().extend(failure);
                    sent.fetch_add(1, SeqCst);
                    // The pace of the stream, which leaves the other tests some CPU.
                    thread::sleep(std::time::Duration::from_millis(40));
                }
            });
        }
        job(&progress);
        progress();
    });
    assert_eq!(*failures.lock(), [""; 0], "of {} requests", sent.load(SeqCst));
}

fn replica(api: &Api, service: &Balancer) -> Stage {
    let url = format!("--webhook-url=https://127.0.0.1:{}", service.port);
    Stage::within(api.clone(), |host| standing(host, api, PATIENT).args(&[&url]))
}

/// As the kubelet and the Service would.
fn put_in_service(Stage { host, .. }: &Stage, service: &Balancer) {
    eventually(|| assert_eq!(host.get("health", "/readyz"), (200, "ok\n".into())));
    service.add(host.address("webhook"));
}

#[test]
fn no_request_fails_through_20_swaps_a_rotation_and_a_rolling_restart() {
    let (api, service) = (cluster().new_namespace(), Balancer::start());
    api.apply(gadgets(&api));
    let versions = ["a", "b"].map(|tag| Component::fixture("hooks").tagged(tag).precompiled());
    // Every other swap also changes what is registered.
    let deploy = |stage: &Stage, swap: usize| {
        stage.host.write(&format!("{swap}.wasm"), &versions[swap % 2]);
        let file = format!("reconciler: {{file: {swap}.wasm}}");
        stage.host.write_manifest(NAME, &stage.spec(&format!("timeout: {}s", 10 + swap / 2 % 2), &file));
        stage.host.write_manifest("converter", &stage.converter(&file));
    };
    let runs = |stage: &Stage, swap: usize| {
        [NAME, "converter"].map(|it| stage.host.wait_until_running(it, &versions[swap % 2]))
    };
    let start = |swap| {
        let stage = replica(&api, &service);
        deploy(&stage, swap);
        put_in_service(&stage, &service);
        stage
    };
    let old = [start(0), start(0)];
    old.iter().for_each(|stage| _ = runs(stage, 0));
    let client = &old[0];
    api.apply(client.gadget("v1", "a", "size: 3"));
    let request = || {
        let converted = client.read("v2", "a");
        misjudged(&api).or((converted != json!({"replicas": 3})).then(|| converted.to_string()))
    };
    eventually(|| assert_eq!(request(), None));

    let mut new = Vec::new();
    stream(request, |progress| {
        for swap in 1..=20 {
            for stage in &old {
                deploy(stage, swap);
            }
            old.iter().for_each(|stage| _ = runs(stage, swap));
            progress();
        }

        let bundle = || client.webhooks("Validating")[0]["clientConfig"]["caBundle"].take().to_string();
        let first = bundle();
        cluster().delete("Secret", &api.namespace);
        for Stage { host, .. } in &old {
            eventually(|| assert_eq!(host.log_lines(&["serving webhooks with a new certificate"]).len(), 2));
        }
        // The old authority has gone again.
        eventually(|| assert!(bundle() != first && bundle().len() < first.len() * 3 / 2));
        let calls = |stage: &Stage| stage.host.metrics().value("controller_runtime_webhook_requests_total");
        assert!(old.iter().all(|stage| calls(stage) > 0.0), "a standby serves too");

        for Stage { host, .. } in &old {
            new.push(start(20));
            let address = host.address("webhook");
            host.signal(Signal::TERM);
            service.remove(&address);
            assert!(host.wait_for_exit().success());
            progress();
        }
        new.iter().for_each(|stage| _ = runs(stage, 20));
        assert!(new.iter().map(calls).sum::<f64>() > 0.0);
    });
}

#[test]
fn a_hook_is_registered_only_once_every_replica_can_serve_it() {
    let (api, service) = (cluster().new_namespace(), Balancer::start());
    let leader = replica(&api, &service);
    eventually(|| assert_eq!(leader.host.metrics().value("leader_election_master_status"), 1.0));
    let standby = replica(&api, &service);
    [&leader, &standby].into_iter().for_each(|stage| put_in_service(stage, &service));

    leader.host.write_manifest(NAME, &leader.spec("", ""));
    assert_eq!(leader.host.wait_for_problem(NAME, &["once the replica", "can serve them"])["reason"], "Registering");
    assert_eq!(leader.webhooks("Validating"), [] as [Value; 0]);
    standby.load("", "");

    // One that joins without the plugin is not ready, so it gets no request.
    let late = replica(&api, &service);
    eventually(|| assert_contains(late.host.get("health", "/readyz").1, &["webhooks of guard"]));
    // With other hooks it is, as when a rolling update brings them.
    late.host.write_manifest(NAME, &late.spec("timeout: 9s", ""));
    put_in_service(&late, &service);
}
