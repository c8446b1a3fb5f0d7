//! What the released host wrote is still read. The fixture's README says how it came about.

use std::fs;

use crate::rig::*;

const REFLECTOR: &str = "secret-reflector";
const FROM_FILE: &str = "from-file";
const RECORD: &str = "from-file.24f6ae97c00e6398.json";

/// Part of the stored verdict. Nothing in these tests could make a canary fail again.
const FAILURE: &str = "Secret released/big: trapped";

fn stored(name: &str) -> String {
    fs::read_to_string(released("stored").join(name)).unwrap()
}

/// A host that is asked for the version that was rolled back.
fn host_with_manifest() -> Host {
    let host = Host::new(&Cluster::shared());
    host.write("secret-reflector.wasm", Component::released(REFLECTOR).precompiled());
    host.write("from-file.yaml", stored("from-file.yaml"));
    host
}

#[test]
fn a_released_recording_replays_identically() {
    let recording = Recorded(released("stored/recording.json"));
    recording.assert_replays(&Component::released(REFLECTOR).precompiled(), &["api.apply", "api.delete"]);
}

#[test]
fn a_released_cache_gives_the_last_good_version_and_the_canarys_verdict() {
    let (host, component) = (host_with_manifest(), Component::released(REFLECTOR));
    let last_good = host.cache_dir().join("last-good/v1");
    fs::create_dir_all(last_good.join("blobs")).unwrap();
    fs::write(last_good.join(RECORD), stored(RECORD)).unwrap();
    fs::write(last_good.join("blobs").join(component.digest().trim_start_matches("sha256:")), &component).unwrap();

    let host = host.start();
    eventually(|| assert_eq!(host.wait_for_problem(FROM_FILE, &[FAILURE])["digest"], component.digest()));

    // With the file gone, the component can come only from the cache.
    host.kill();
    host.remove("secret-reflector.wasm");
    host.restart();
    eventually(|| assert_eq!(host.controller(FROM_FILE)["digest"], component.digest()));
}

#[test]
fn a_released_lease_gives_the_canarys_verdict() {
    let (api, mut lease) = (Cluster::shared().new_namespace(), yaml(&stored("lease.json")));
    lease["metadata"] = json!({"name": "pintle", "annotations": lease["metadata"]["annotations"]});
    api.create(lease);

    let host = host_with_manifest().args(&["--leader-elect", "--leader-election-namespace", &api.namespace]).start();
    assert_eq!(host.wait_for_problem(FROM_FILE, &[FAILURE])["reason"], "RolledBack");
}

#[test]
fn a_released_controller_objects_status_gives_the_last_good_version_and_the_canarys_verdict() {
    let (bench, object) = (ObjectBench::new(&[]), yaml(&stored("controller.json")));
    let (component, status) = (Component::released(REFLECTOR).precompiled(), &object["status"]);
    bench.host.kill();
    bench.host.write("secret-reflector.wasm", &component);
    // The status speaks of two generations.
    bench.cluster.apply(bench.manifest(status["lastGood"]["spec"].clone()));
    bench.cluster.apply(bench.manifest(object["spec"].clone()));
    bench.cluster.patch("Controller", &format!("{}/status", bench.name), json!({"status": status}));
    assert_eq!(bench.object()["status"], *status, "the CRD must keep every field");

    bench.host.restart();
    eventually(|| assert_eq!(bench.host.wait_for_problem(&bench.name, &[FAILURE])["digest"], component.digest()));
    assert_eq!(bench.stalled("RolledBack", &[FAILURE])["lastGood"], status["lastGood"]);
}
