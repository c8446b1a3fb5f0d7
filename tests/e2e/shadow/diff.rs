//! What `pintle diff` shows, and that it does none of it.

use super::*;

/// Less what no two runs share.
fn content(mut object: Value) -> Value {
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        let noise = ["managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"];
        metadata.retain(|name, _| !noise.contains(&name.as_str()));
    }
    if let Some(time) = object.pointer_mut("/status/conditions/0/lastTransitionTime") {
        time.take();
    }
    object
}

/// Asserts that `swap` leads from the objects as they are to just what the report says of them.
fn assert_comes_true(api: &Api, report: &Value, swap: impl FnOnce()) {
    let current = |change: &Value| content(api.get(&text(&change["object"]["kind"]), &text(&change["object"]["name"])));
    let foretell = |change: &Value| {
        let mut object = if change["action"] == "update" { current(change) } else { Value::Null };
        json_patch::merge(&mut object, &change["patch"]);
        assert_ne!(object, current(change));
        content(object)
    };
    let foretold: Vec<_> = entries(report, "changes").map(foretell).collect();
    swap();
    eventually(|| assert_eq!(entries(report, "changes").map(current).collect::<Vec<_>>(), foretold));
}

#[test]
fn a_diff_leaves_no_trace_and_the_swap_makes_the_changes_that_it_showed() {
    const SCRIPT: &str = "
        config:
          note: candidate
          onReconcile:
            - patch: {body: {metadata: {finalizers: [example.com/held]}}}
            - writeStatus
            - create: {kind: ConfigMap, name: made, body: {data: {a: '1'}}}
            - patch: {kind: ConfigMap, name: made, body: {data: {b: '2'}}}
            - patch: {kind: ConfigMap, name: kept, body: {data: {value: null, first: '1'}}}
            - apply: {kind: ConfigMap, name: kept, body: {data: {second: '2'}}}
            - patch: {kind: ConfigMap, name: restored, body: {data: {value: other}}}
            - patch: {kind: ConfigMap, name: restored, body: {data: {value: old}}}
            - delete: {kind: ConfigMap, name: dropped}
            - delete: {kind: ConfigMap, name: dropped}
            - recordEvent: Visited
            - count: {name: visits}";
    let bench = Bench::running("");
    for name in ["kept", "restored", "dropped"] {
        bench.config_map(name, "old");
    }
    bench.reconciled(&bench.widget("web", "value: 7"));
    bench.host.wait_until_idle(SCRIPTED);
    let traces = || {
        let metrics = bench.host.metrics().0;
        let counts = ["controller_runtime_reconcile_total", "workqueue_adds_total", "pintle_api", "pintle_plugin"];
        let counts = metrics.lines().filter(|line| counts.iter().any(|name| line.starts_with(name)));
        (counts.map(String::from).collect::<Vec<_>>(), bench.host.controller(SCRIPTED), bench.reports(json!({})))
    };
    let before = traces();

    let report = report_on(&bench, SCRIPT);
    let expected = ["create ConfigMap made", "delete ConfigMap dropped", "update ConfigMap kept", "update Widget web"];
    assert_eq!(changes(&report), expected);
    let gaps: Vec<_> = entries(&report, "gaps").map(|gap| (&gap["reason"], &gap["differs"])).collect();
    assert_eq!(gaps, [(&json!("Event"), &json!(false))], "{report:#}");

    let shown = diff(&bench, 1, &Candidate::scripted(&bench, SCRIPT).manifest(), &[]);
    let heading = format!("update ConfigMap {0}/kept, for Widget.example.com {0}/web\n", bench.api.namespace);
    assert_contains(
        &*shown,
        &[&heading, "\n-  value: old\n", "- example.com/held\n", "\n+  value: 7\n", "4 change(s)"],
    );
    assert!(!shown.contains("resourceVersion") && !shown.contains("managedFields"), "{shown}");
    assert!(!bench.host.requests().writes().is_empty());
    assert_only_dry_runs(&bench.host);
    assert_eq!(traces(), before);

    assert_comes_true(&bench.api, &report, || bench.write(SCRIPT));
}

#[test]
fn a_plugin_that_adds_a_finalizer_a_child_and_a_condition_is_followed_to_the_end() {
    let (api, host, spec) = muted_tour();
    let candidate = Candidate::new("tour", &spec, &[("tour.wasm", Component::fixture("sdk-tour"))]);
    let ask = |code| exited(code, host.ask(&["diff", "tour", "--candidate", &candidate.manifest(), "-o", "json"]));
    let report: Value = serde_json::from_str(&ask(1)).unwrap();
    assert_eq!(changes(&report), ["create ConfigMap tally", "create ConfigMap web", "update Widget web"]);
    assert_eq!(report["gaps"], json!([]));
    assert_only_dry_runs(&host);

    assert_comes_true(&api, &report, || host.write_manifest("tour", &spec));
    host.wait_until_idle("tour");
    // It applies its tally each time, which changes nothing.
    ask(0);
}

#[test]
fn later_reads_and_writes_see_the_earlier_writes() {
    let bench = Bench::running("");
    bench.api.apply(json!({"kind": "ConfigMap", "metadata": {"name": "old", "labels": {"old": "yes"}}}));
    bench.api.apply(json!({"kind": "ConfigMap", "metadata": {"name": "held", "finalizers": ["example.com/held"]}}));
    bench.api.delete("ConfigMap", "held");
    bench.reconciled(&bench.widget("web", "{}"));
    let report = report_on(
        &bench,
        "config:
          onReconcile:
            - create: {kind: ConfigMap, name: new, body: {metadata: {labels: {new: 'yes'}}}}
            - list: {kind: ConfigMap, options: {labelSelector: new}}
            - unlessFound: [create: {kind: ConfigMap, name: missed-the-new, body: {}}]
            - delete: {kind: ConfigMap, name: old}
            - liveList: {kind: ConfigMap, options: {labelSelector: old}}
            - unlessFound: [create: {kind: ConfigMap, name: old, body: {data: {a: b}}}]
            - create: {kind: ConfigMap, name: fleeting, body: {}}
            - delete: {kind: ConfigMap, name: fleeting}
            - create: {kind: ConfigMap, name: rehearsed, body: {}, options: {dryRun: true}}
            - patch: {kind: ConfigMap, name: held, body: {metadata: {finalizers: null}}}",
    );
    assert_eq!(changes(&report), ["create ConfigMap new", "delete ConfigMap held", "replace ConfigMap old"]);
    assert_eq!(report["gaps"], json!([]));
    assert_only_dry_runs(&bench.host);
}

#[test]
fn a_component_from_a_file_or_a_registry_takes_the_place_of_the_running_one() {
    let bench = Bench::running("config: {onReconcile: [writeStatus]}");
    bench.widget("web", "value: 1");
    eventually(|| assert_eq!(bench.status_of("web")["version"], 0));
    bench.host.wait_until_idle(SCRIPTED);
    let [same, next] = [0, 1].map(|version| Component::fixture("scripted").version(version));
    let files = Candidate::new(SCRIPTED, &json!({}), &[("same.wasm", same), ("next.wasm", next.clone())]);
    let shown = diff(&bench, 0, &files.path("same.wasm"), &[]);
    assert_eq!(shown, "The candidate makes no change.\nRan 1 key(s) in shadow.\n");
    assert_contains(diff(&bench, 1, &files.path("next.wasm"), &[]), &["-  version: 0\n+  version: 1\n"]);

    let registry = Registry::plain();
    let pushed = registry.push(&next, "team/next:v1");
    let mut command = pintle_command();
    command.args(["diff", SCRIPTED, "--candidate", &pushed.pinned, &registry.flag()]);
    command.args(["--admin", &bench.host.address("admin")]).env("DOCKER_CONFIG", registry.dir());
    assert_contains(exited(1, run(&mut command)), &["+  version: 1\n"]);
}

#[test]
fn crashes_lead_the_report_and_like_changes_are_grouped_unless_all_are_asked_for() {
    let bench = Bench::running("");
    ["a", "b", "c"].iter().for_each(|name| drop(bench.reconciled(&bench.widget(name, "{}"))));
    let script = "config: {onReconcile: [apply: {kind: ConfigMap, body: {data: {from: candidate}}}, panic: oops]}";
    let candidate = Candidate::scripted(&bench, script);
    let [grouped, all] = [&[][..], &["--all"]].map(|flags| diff(&bench, 1, &candidate.manifest(), flags));
    assert!(grouped.starts_with("The candidate crashes: 3 crash(es), 3 change(s).\n"), "{grouped}");
    assert_contains(&*grouped, &["shadow.\n\nCrashes and timeouts:\n  3 keys, such as ", "oops", "3 objects alike"]);
    assert_eq!([grouped, all].map(|text| text.matches("create ConfigMap").count()), [1, 3]);
}

#[test]
fn it_runs_the_keys_that_only_the_candidates_watches_find() {
    let bench = Bench::running("");
    bench.config_map("settings", "old");
    let script = "{watches: [{kind: ConfigMap}], config: {onReconcile: [patch: {body: {data: {value: new}}}]}}";
    assert_eq!(changes(&report_on(&bench, script)), ["update ConfigMap settings"]);
}

#[test]
fn it_names_the_objects_on_which_the_predicates_differ_even_those_that_are_only_read() {
    let gated =
        |level| format!("predicates: [{{file: gate.wasm, kinds: [{{group: '*', kind: '*'}}], config: {level}}}]");
    let bench = Bench::running(&gated("{}"));
    for (name, needs) in [("low", "0"), ("middle", "1"), ("high", "2")] {
        bench.labelled_widget(name, &format!("needs: '{needs}'"));
    }
    bench.api.apply(json!({"kind": "ConfigMap", "metadata": {"name": "read", "labels": {"needs": "1"}}}));
    bench.results_of("[get: {kind: ConfigMap, name: read}]");
    bench.host.wait_until_idle(SCRIPTED);
    let (metrics, series) = (bench.host.metrics(), "pintle_predicate_events_total");

    let report = report_on(&bench, &gated("{level: 1}"));
    let verdicts = entries(&report, "verdicts").map(|it| json!([it["object"]["name"], it["running"], it["candidate"]]));
    assert_eq!(Value::from_iter(verdicts), json!([["read", false, true], ["middle", false, true]]));
    assert_eq!(bench.host.metrics().value(series), metrics.value(series));

    let files = Candidate::new(SCRIPTED, &json!({}), &[("any-name.wasm", Component::fixture("gate").version(2))]);
    let shown = diff(&bench, 1, &files.path("any-name.wasm"), &[]);
    assert_contains(shown, &["/high: filtered out by gate.wasm now, would pass\n", "3 different verdict(s)"]);
}

#[test]
fn secret_data_is_masked_wherever_it_goes_and_a_change_of_it_still_shows() {
    let bench = Bench::running(WITH_SECRETS);
    let applied = json!({"kind": "Secret", "stringData": {"value": "first-password"}}).to_string();
    bench.api.apply(json!({
        "kind": "Secret",
        "metadata": {"name": "db", "annotations": {"kubectl.kubernetes.io/last-applied-configuration": applied}},
        "stringData": {"value": "second-password", "pin": "7"},
    }));
    bench.config_map("copy", "stale-password");
    bench.reconciled(&bench.widget("web", "{}"));
    let steps = "
        - patch: {kind: Secret, name: db, body: {stringData: {value: third-password}}}
        - patch: {kind: ConfigMap, name: copy, body: {data: {value: 'db://me:third-password@db'}}}
        - fail: {message: second-password did not work}";
    let candidate = Candidate::scripted(&bench, &format!("{WITH_SECRETS}\nconfig:\n  onReconcile:{steps}"));

    let values = ["first-password", "second-password", "third-password", "stale-password"];
    let json = diff(&bench, 1, &candidate.manifest(), &["-o", "json"]);
    assert_hides(&json, &values);
    let report: Value = serde_json::from_str(&json).unwrap();
    let patches: Vec<_> = entries(&report, "changes").map(|change| &change["patch"]).collect();
    assert_eq!(patches, [&json!({"data": {"value": "*** (after)"}}); 2]);
    let shown = diff(&bench, 1, &candidate.manifest(), &[]);
    assert_hides(&shown, &values);
    assert_contains(&*shown, &["*** (before)", "did not work"]);
    assert!(!shown.contains("Nw=="), "{shown}");

    let shown = diff(&bench, 1, &candidate.manifest(), &["--show-secrets"]);
    assert_contains(shown, &["dGhpcmQtcGFzc3dvcmQ=", "db://me:third-password@db", "Nw=="]);
}

#[test]
fn a_secret_that_a_write_leaves_as_it_was_is_masked_too() {
    let bench = Bench::running(WITH_SECRETS);
    secret(&bench.api, "db", "open-sesame");
    bench.reconciled(&bench.widget("web", "{}"));
    let steps = "
        - patch: {kind: Secret, name: db, body: {}}
        - create: {kind: ConfigMap, name: copy, body: {data: {value: open-sesame}}}";
    let report = report_on(&bench, &format!("{WITH_SECRETS}\nconfig:\n  onReconcile:{steps}"));
    assert_eq!(changes(&report), ["create ConfigMap copy"]);
    assert_hides(&report.to_string(), &["open-sesame"]);
}
