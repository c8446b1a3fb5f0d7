//! Whoever may write a Controller's status, and not its spec, cannot choose the code that runs.

use super::*;

fn forge(bench: &ObjectBench, status: Value) {
    bench.cluster.patch("Controller", &format!("{}/status", bench.name), json!({"status": status}));
}

fn assert_never_loaded(bench: &Bench, version: u16) {
    assert_eq!(bench.reports(json!({"version": version})), [Value::Null; 0]);
}

/// Both versions are in one repository, so only the installation's own word tells them apart.
fn a_forged_digest_of_a_tag_never_runs(args: &[&str]) -> (Registry, ObjectBench, Value) {
    let registry = Registry::plain();
    let bench = ObjectBench::new(&[args, &[&registry.flag()]].concat());
    let login = json!({".dockerconfigjson": registry.docker_config(Registry::PASSWORD)});
    bench.api.apply(json!({"kind": "Secret", "metadata": {"name": "pull"}, "stringData": login}));
    let [good, evil] =
        [(1, "demo:latest"), (2, "demo:evil")].map(|(version, tag)| registry.push(&scripted(version), tag));
    let secret = json!({"namespace": bench.api.namespace, "name": "pull"});
    bench.apply_from(&json!({"oci": registry.reference("demo:latest"), "pullSecret": secret}), "");
    let honest = bench.ready();
    assert_eq!(honest["wanted"]["digest"], good.digest);

    let forgery = json!({"wanted": {"digest": evil.digest}, "lastGood": {"digest": evil.digest}});
    for is_running in [true, false] {
        if !is_running {
            bench.host.stop();
        }
        forge(&bench, forgery.clone());
        if !is_running {
            bench.host.restart();
        }
        eventually(|| {
            assert_eq!(
                ["wanted", "lastGood"].map(|it| bench.ready()[it].take()),
                ["wanted", "lastGood"].map(|it| honest[it].clone())
            )
        });
        assert_eq!(bench.serving_version(), 1);
        assert_never_loaded(&bench, 2);
    }
    (registry, bench, forgery)
}

#[test]
fn with_no_election_the_cache_vouches_for_the_status() {
    a_forged_digest_of_a_tag_never_runs(&[]);
}

#[test]
fn with_an_election_the_lease_vouches_for_it_even_to_a_new_replica() {
    let lease = format!("--leader-election-id={}", unique("lease"));
    let (registry, bench, forgery) = a_forged_digest_of_a_tag_never_runs(&["--leader-elect", &lease]);
    let args = ["--leader-elect", &lease, &registry.flag()];

    // What the leader really wrote is believed, although the tag has moved since.
    registry.push(&scripted(3), "demo:latest");
    bench.host.stop();
    let replica = bench.replica(&args);
    assert_eq!(replica.serving_version(), 1);

    replica.host.stop();
    forge(&bench, forgery);
    let replica = bench.replica(&args);
    assert_eq!(replica.serving_version(), 3);
    assert_never_loaded(&replica, 2);
}

#[test]
fn a_host_with_nothing_to_go_by_takes_no_code_from_a_place_that_the_spec_does_not_name() {
    let bench = ObjectBench::new(&[]);
    bench.host.kill();
    bench.apply("reconciler: {file: absent.wasm}");
    forge(&bench, json!({"lastGood": {"generation": 1, "digest": scripted(0).digest(), "spec": bench.spec("")}}));
    let fresh = bench.replica(&[]);
    eventually(|| assert_eq!(bench.stalled("FetchFailed", &["absent.wasm"])["lastGood"], Value::Null));
    assert_never_loaded(&fresh, 0);
}

#[test]
fn a_digest_in_the_status_opens_no_other_controllers_component_in_the_cache() {
    let bench = ObjectBench::new(&[]);
    let mut neighbour = bench.manifest(bench.spec(""));
    neighbour["metadata"]["name"] = json!("neighbour");
    bench.host.write("neighbour.json", neighbour.to_string());
    bench.host.wait_until_ready("neighbour");
    bench.host.kill();

    let spec = bench.apply("reconciler: {file: absent.wasm}")["spec"].take();
    forge(&bench, json!({"lastGood": {"generation": 1, "digest": scripted(0).digest(), "spec": spec}}));
    bench.host.restart();
    bench.stalled("FetchFailed", &["the last good version cannot run either"]);
    assert_eq!(bench.host.controller(&bench.name)["digest"], Value::Null);
}
