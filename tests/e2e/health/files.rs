//! The limit on open files.

use super::*;

/// One watch for each of so many namespaces, which need not exist.
fn watching(bench: &Bench, name: &str, count: usize) {
    let watches: Vec<_> = (0..count).map(|n| json!({"kind": "Widget", "namespace": format!("{name}-{n}")})).collect();
    let grants = json!([{"apiGroups": ["example.com"], "resources": ["widgets"], "verbs": ["*"], "namespaces": []}]);
    bench.host.write_manifest(name, &bench.spec(&json!({"watches": watches, "grants": grants}).to_string()));
}

#[test]
fn a_controller_whose_watches_do_not_fit_the_file_limit_is_refused_alone_until_there_is_room() {
    // Each rescan reads the long manifests again, which takes a debug build a good part of a second.
    let bench = Bench::with(Host::new(&Cluster::shared()).timer("informer-linger", "100ms").timer("rescan", "4s"));
    bench.host.spawn(bench.host.command_after("ulimit -Sn 64 && ulimit -Hn 1024"));
    bench.load("workers: 256");
    assert_eq!(bench.host.metrics().value("process_max_fds"), 1024.0);

    let assert_refused = |name, count: &str| {
        assert_eq!(bench.host.wait_for_problem(name, &["1024 open files", count])["reason"], "TooManyWatches");
    };
    watching(&bench, "widest", 1000);
    assert_refused("widest", "1000 watches");
    watching(&bench, "wide", 750);
    bench.host.wait_until_ready("wide");
    watching(&bench, "late", 100);
    assert_refused("late", "100 watches");

    // Reads start no more watches, and requests take turns on what is left.
    assert_eq!(bench.results_of("[list: {kind: ConfigMap}]")[0]["error"], "LimitExceeded");
    in_parallel(300, |n| bench.widget(&format!("w{n}"), "value: 1"));
    bench.load("{workers: 256, config: {onReconcile: [writeStatus], note: written}}");
    eventually(|| assert!(bench.api.list("Widget").iter().all(|widget| widget["status"]["note"] == "written")));
    assert_eq!(bench.host.get("health", "/healthz").0, 200);
    assert!(!bench.host.log().contains("os error 24"));

    bench.host.remove("wide.yaml");
    bench.host.wait_until_ready("late");
}
