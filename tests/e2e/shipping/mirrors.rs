//! Manifest files, shown as Controller objects.

use super::*;

#[test]
fn a_mirror_follows_its_file_is_run_by_nobody_and_leaves_a_namesake_alone() {
    let bench = ObjectBench::new(&["--mirror-files", "--timer=rescan=200ms"]);
    let write = |changes: &str| bench.host.write("own.yaml", bench.manifest(bench.spec(changes)).to_string());
    write("");
    assert_contains(condition(&bench.ready(), "Ready")["message"].clone(), &["mirrors", "own.yaml"]);
    assert_eq!(bench.host.controller(&bench.name)["warnings"], json!([]));

    // Labelled so that another installation selects it, and edited.
    let other = bench.replica(&["--installation=other"]);
    bench.cluster.patch(
        "Controller",
        &bench.name,
        json!({"metadata": {"labels": {"test": bench.name}}, "spec": {"suspend": true}}),
    );
    eventually(|| assert_eq!(bench.object()["spec"]["suspend"], false));
    assert_eq!((bench.serving_version(), other.host.controller(&bench.name)), (json!(0), Value::Null));
    drop(other);

    write("reconciler: {file: missing.wasm}");
    assert_eq!(bench.stalled("FetchFailed", &["missing.wasm"])["running"]["digest"], scripted(0).digest());
    bench.host.remove("own.yaml");
    eventually(|| assert_eq!(bench.object(), Value::Null));

    bench.apply("workers: 3");
    bench.ready();
    write("");
    bench.host.wait_for_log(&["cannot mirror the file", "another object has that name"]);
    bench.stalled("DuplicateName", &[]);
    assert_eq!(bench.object()["spec"]["workers"], 3);
}
