//! `pintle explain`: each gate, what it tells of an object that passed them all, and the activity log.

use crate::rig::*;

/// The whole answer about an object of the test's namespace.
fn explain(bench: &Bench, object: &str) -> Value {
    serde_json::from_str(&bench.host.ask(&["explain", object, "-n", &bench.api.namespace, "-o", "json"]).success())
        .unwrap()
}

fn account(bench: &Bench, object: &str) -> Value {
    explain(bench, object)["controllers"][0].take()
}

/// Waits until this gate stops the object, or with `""` none, and the message has each of the parts.
#[track_caller]
pub fn stopped(bench: &Bench, object: &str, gate: &str, message: &[&str]) -> Value {
    eventually(|| {
        let account = account(bench, object);
        assert_eq!(account["gate"].as_str().unwrap_or_default(), gate, "{account:#}");
        assert_contains(account["message"].clone(), message);
        account
    })
}

fn reconciled(bench: &Bench, object: &str) -> Value {
    stopped(bench, object, "", &["has been reconciled"])
}

#[test]
fn a_reconciled_object_has_its_cause_result_digest_and_subscriptions() {
    let bench = Bench::running("");
    let namespace = &bench.api.namespace;
    // The first to read a kind is woken again as that cache syncs.
    bench.settle_config_maps();
    bench.widget("a", "steps: [{get: {kind: ConfigMap, name: late}}, {list: {options: {labelSelector: x=y}}}]");
    let first = reconciled(&bench, "widget/a");
    assert_eq!(first["lastReconcile"]["wokenBy"], "the creation of the object itself");
    assert_eq!(first["lastReconcile"]["result"], "done");
    assert_eq!(first["lastReconcile"]["digest"], Component::fixture("scripted").digest());
    assert_eq!(first["historyDropped"], false);
    let subscriptions = [
        format!("ConfigMap {namespace}/late"),
        format!("Widget.example.com {namespace}/a"),
        format!("all widgets.example.com in namespace {namespace} with labels x=y"),
    ];
    assert_eq!(first["subscriptions"], json!({"count": 3, "first": subscriptions}));

    // No watch names it and it does not exist, but a key waits for it.
    assert_eq!(stopped(&bench, "cm/late", "", &["queues other keys"])["wakes"]["first"], json!([subscriptions[1]]));
    bench.config_map("late", "private");
    let cause = format!("the creation of ConfigMap {namespace}/late");
    eventually(|| assert_eq!(reconciled(&bench, "widget/a")["lastReconcile"]["wokenBy"], cause));

    let text = bench.host.ask(&["explain", "widget", "a", "-n", namespace]).success();
    let digest = &Component::fixture("scripted").digest()["sha256:".len()..][..12];
    assert_contains(text, &["/a exists", "scripted: it has been reconciled", &cause, digest, &subscriptions[2]]);
    assert!(!explain(&bench, "cm/late").to_string().contains("private"));
}

#[test]
fn a_kind_is_spelt_as_for_kubectl_and_a_mistake_is_named() {
    let bench = Bench::running("");
    for (spelling, group, kind) in [
        ("WIDGETS", "example.com", "Widget"),
        ("Widget.example.com", "example.com", "Widget"),
        ("widgets.v1.example.com", "example.com", "Widget"),
        ("deploy", "apps", "Deployment"),
        ("deploy.apps", "apps", "Deployment"),
        ("ev", "", "Event"),
        ("events.events", "events.k8s.io", "Event"),
        ("pods.v1.", "", "Pod"),
    ] {
        let answer = explain(&bench, &format!("{spelling}/a"));
        assert_eq!([&answer["group"], &answer["kind"]], [group, kind], "{spelling}");
    }
    let answer = explain(&bench, "ns/default");
    assert_eq!([&answer["namespace"], &answer["exists"]], [&json!(""), &json!(true)]);
    assert_contains(bench.host.ask(&["explain", "widget/a"]).success(), &["default/a does not exist"]);

    for (args, cause) in [
        (&["wodget/a"][..], r#"no kind "wodget""#),
        (&["widgets.v2.example.com/a"], "no kind"),
        (&["widget"], "KIND/NAME"),
        (&["widget/a/b"], "cannot be a name"),
        (&["widget/a", "--controller", "other"], r#"no controller "other""#),
        (&["widget/a", "--cluster", "hub"], r#"a cluster named "hub""#),
    ] {
        assert_contains(bench.host.ask(&[&["explain"], args].concat()).failure(), &[cause]);
    }
}

#[test]
fn a_controller_that_cannot_load_stops_everything() {
    let bench = Bench::new();
    bench.write("reconciler: {file: missing.wasm}");
    stopped(&bench, "widget/a", "load", &["missing.wasm"]);
}

#[test]
fn an_unwatched_kind_stops_at_the_watch_and_a_missing_object_is_absent() {
    let bench = Bench::running("");
    bench.config_map("a", "");
    stopped(&bench, "configmap/a", "watch", &["does not watch configmaps"]);
    stopped(&bench, "widget/a", "absent", &["does not exist"]);

    bench.reconciled(&bench.widget("a", "value: 1"));
    bench.api.delete("Widget", "a");
    eventually(|| assert_eq!(stopped(&bench, "widget/a", "absent", &[])["lastEvent"]["event"], "delete"));
}

#[test]
fn an_object_that_the_cache_does_not_hold_is_told_which_selector_keeps_it_out() {
    let bench = Bench::running("watches: [{kind: Widget, labelSelector: tier=web, fieldSelector: metadata.name!=c}]");
    bench.labelled_widget("a", "tier: web");
    bench.labelled_widget("b", "tier: private");
    bench.labelled_widget("c", "tier: web");
    reconciled(&bench, "widget/a");
    assert!(!stopped(&bench, "widget/b", "selector", &["labels", "tier=web"]).to_string().contains("private"));
    stopped(&bench, "widget/c", "selector", &["fields", "metadata.name!=c"]);
    stopped(&bench, "widget/d", "absent", &[]);

    bench.api.label("Widget", "a", "tier", "other");
    stopped(&bench, "widget/a", "selector", &["labels"]);
    let text = bench.host.ask(&["explain", "widget/a", "-n", "elsewhere"]).success();
    assert_contains(text, &["stopped at selector", &format!("only the namespace {}", bench.api.namespace)]);
}

#[test]
fn an_object_in_another_cluster_is_asked_about_by_that_clusters_name() {
    let bench = Bench::new();
    bench.load(&format!(
        "{{clusters: {{hub: {{kubeconfig: {:?}}}}}, watches: [{{kind: {{cluster: hub, group: example.com, kind: Widget}}}}],
          grants: [{{cluster: hub, apiGroups: [example.com], resources: [widgets], verbs: ['*']}}]}}",
        bench.host.kubeconfig()
    ));
    bench.reconciled(&bench.widget("a", "value: 1"));
    stopped(&bench, "widget/a", "watch", &["only in other clusters: hub"]);
    let ask = || bench.host.ask(&["explain", "widget/a", "-n", &bench.api.namespace, "--cluster", "hub"]).success();
    eventually(|| assert_contains(ask(), &["in cluster hub exists", "has been reconciled"]));
}

#[test]
fn a_wildcards_member_that_is_not_granted_stops_at_the_grant_and_one_left_out_at_the_watch() {
    let allowed = "[{group: example.com, kind: Widget}, {group: '', kind: Secret}]";
    let bench = Bench::running(&format!("watches: [{{everyKind: {{allow: {allowed}}}}}]"));
    bench.api.apply(json!({"kind": "Secret", "metadata": {"name": "a"}}));
    stopped(&bench, "secret/a", "grant", &[r#"resources: ["secrets"]"#]);
    stopped(&bench, "configmap/a", "watch", &["wildcard leaves out configmaps"]);
}

#[test]
fn a_watch_that_is_behind_is_the_cache_and_a_broken_one_parks_the_rest() {
    let proxy = Proxy::to(&Cluster::shared());
    let bench = Bench::with(Host::new(&Cluster::shared()).through(&proxy).timer("outage-grace", "100ms"));
    bench.load("watches: [{kind: Widget}, {kind: ConfigMap}]");
    bench.reconciled(&bench.widget("a", "value: 1"));
    proxy.freeze("widgets watch=true");
    bench.widget("b", "value: 1");
    stopped(&bench, "widget/b", "cache", &["not reached"]);
    proxy.cut("configmaps");
    stopped(&bench, "widget/a", "parked", &["no answer"]);
}

#[test]
fn a_refusal_names_the_predicate_whether_it_is_the_manifests_or_a_watchs() {
    let bench = Bench::running(&format!(
        "{{{GATED}, watches: [{{kind: Widget, predicates: [{{builtin: generation-changed}}]}}]}}"
    ));
    bench.labelled_widget("a", "needs: '1'");
    let refused = stopped(&bench, "widget/a", "predicate", &["gate.wasm refused the creation"]);
    assert_eq!([&refused["predicate"], &refused["lastReconcile"]], [&json!("gate.wasm"), &Value::Null]);

    // That its own write of the status is refused stops nothing.
    bench.widget("b", "{value: 1, steps: [writeStatus]}");
    eventually(|| assert_eq!(reconciled(&bench, "widget/b")["lastEvent"]["refusedBy"], "generation-changed"));
    bench.api.label("Widget", "b", "colour", "blue");
    let refused = stopped(&bench, "widget/b", "predicate", &["generation-changed refused an update"]);
    assert_eq!(refused["lastReconcile"]["result"], "done");
}

#[test]
fn a_change_behind_a_stuck_predicate_waits_in_the_mailbox() {
    let bench = Bench::running(
        "{watches: [{kind: Widget, predicates: [{callback: slow}]}], limits: {timeout: 10m},
          config: {onAccept: [{waitFor: {kind: ConfigMap, name: go}}]}}",
    );
    bench.widget("first", "value: 1");
    bench.widget("second", "value: 1");
    stopped(&bench, "widget/second", "mailbox", &["wait for the predicates"]);
    bench.config_map("go", "");
    reconciled(&bench, "widget/second");
}

#[test]
fn a_child_names_the_owner_that_it_wakes_and_an_orphan_stops_at_the_route() {
    let bench = Bench::running(
        "watches: [{kind: Widget}, {kind: ConfigMap, route: {to: owner, group: example.com, kind: Widget}}]",
    );
    let uid = bench.widget("parent", "value: 1")["metadata"]["uid"].take();
    let owner =
        json!({"apiVersion": "example.com/v1", "kind": "Widget", "name": "parent", "uid": uid, "controller": true});
    bench.api.apply(json!({"kind": "ConfigMap", "metadata": {"name": "child", "ownerReferences": [owner]}}));
    bench.config_map("orphan", "");
    assert_contains(stopped(&bench, "cm/child", "", &["queues other keys"])["wakes"]["first"][0].clone(), &["/parent"]);
    stopped(&bench, "cm/orphan", "route", &["no key"]);
}

#[test]
fn suspend_stops_what_the_predicates_would_pass() {
    let bench = Bench::running(&format!("{{{GATED}, suspend: true}}"));
    bench.widget("a", "value: 1");
    bench.labelled_widget("b", "needs: '1'");
    stopped(&bench, "widget/a", "suspend", &[]);
    stopped(&bench, "widget/b", "predicate", &["gate.wasm refuses it as it is now"]);
    assert_eq!(bench.host.metrics().value("pintle_predicate_events_total"), 0.0);
}

#[test]
fn a_standby_says_that_it_is_one() {
    let (cluster, name) = (Cluster::shared(), unique("lease"));
    let spec = json!({"holderIdentity": "another", "leaseDurationSeconds": 3600});
    cluster.apply(json!({"kind": "Lease", "metadata": {"name": name}, "spec": spec}));
    let bench = Bench::with(Host::new(&cluster).args(&["--leader-elect", &format!("--leader-election-id={name}")]));
    bench.load("");
    bench.widget("a", "value: 1");
    stopped(&bench, "widget/a", "standby", &[]);
}

#[test]
fn a_failed_key_backs_off_or_is_terminal_even_behind_a_later_refusal() {
    let bench = Bench::running("watches: [{kind: Widget, predicates: [{builtin: generation-changed}]}]");
    bench.widget("later", "steps: [{fail: {message: not yet, minDelayMs: 3600000}}]");
    let later = stopped(&bench, "widget/later", "backOff", &["1 failure", "not yet"]);
    assert!(later["dueInSeconds"].as_f64().unwrap() > 3000.0, "{later:#}");
    assert_eq!(later["lastReconcile"]["result"], "error");

    bench.reconciled(&bench.widget("never", "steps: [{terminal: no way}]"));
    bench.api.label("Widget", "never", "colour", "blue");
    bench.settle();
    let never = stopped(&bench, "widget/never", "terminal", &["no way"]);
    assert_eq!(
        [&never["dueInSeconds"], &never["lastEvent"]["refusedBy"]],
        [&Value::Null, &json!("generation-changed")]
    );

    bench.widget("again", "steps: [{panic: oh}]");
    eventually(|| {
        let run = &stopped(&bench, "widget/again", "backOff", &[])["lastReconcile"];
        assert_eq!([&run["result"], &run["wokenBy"]], ["trap", "the end of its back-off"]);
    });
}

#[test]
fn dropped_history_is_owned_up_to_and_the_gates_follow_from_the_present() {
    let bench = Bench::running(GATED);
    bench.labelled_widget("refused", "needs: '1'");
    bench.widget("never", "steps: [{terminal: no way}]");
    bench.widget("fine", "value: 1");
    bench.results_of("[{enqueueMany: 4000}]");
    for (object, gate, message) in [
        ("widget/refused", "predicate", "gate.wasm refuses it as it is now"),
        ("widget/never", "terminal", "no way"),
        ("widget/fine", "", "nothing stops it"),
    ] {
        let account = stopped(&bench, object, gate, &[message]);
        assert_eq!([&account["historyDropped"], &account["lastEvent"]], [&json!(true), &Value::Null], "{object}");
    }
    bench.widget("new", "value: 1");
    assert_eq!(reconciled(&bench, "widget/new")["historyDropped"], false);
}

#[test]
fn the_debug_log_has_a_line_for_each_event_verdict_write_and_result_and_no_body() {
    let bench = Bench::with(Host::new(&Cluster::shared()).args(&["--log-level=debug"]));
    bench.load(&format!("{{{GATED}, config: {{quiet: true}}}}"));
    bench.labelled_widget("b", "needs: '1'");
    let create = "{create: {kind: ConfigMap, body: {data: {value: private}}}}";
    bench.widget("a", &format!("steps: [{create}, {create}, {{terminal: no way}}]"));

    let namespace = &bench.api.namespace;
    for line in [
        format!("received the creation of Widget.example.com {namespace}/a"),
        format!("predicate gate.wasm passed the creation of Widget.example.com {namespace}/a"),
        format!("predicate gate.wasm refused the creation of Widget.example.com {namespace}/b"),
        format!("create ConfigMap {namespace}/a: ok"),
        format!("create ConfigMap {namespace}/a: AlreadyExists (409)"),
        "failed, with no retry: Scripted: no way".into(),
    ] {
        let found = bench.host.wait_for_log(&[&line]);
        assert_eq!([&found["controller"], &found["level"]], [SCRIPTED, "debug"]);
    }
    assert!(!bench.host.log().contains("private"));
}

#[test]
fn a_child_that_is_stale_or_missing_points_to_its_owner() {
    let bench = Bench::running(
        "{watches: [{kind: Widget}, {kind: ConfigMap, route: {to: children}}],
          predicates: [{builtin: generation-changed, kinds: [{group: example.com, kind: Widget}]}]}",
    );
    let (namespace, text) =
        (&bench.api.namespace, |object| bench.host.ask(&["explain", object, "-n", &bench.api.namespace]).success());
    bench.reconciled(&bench.widget("a", "steps: [syncText: '{}']"));
    eventually(|| {
        bench.api.label("Widget", "a", "colour", unique("blue"));
        bench.settle();
        assert_contains(text("cm/a"), &["see also", "/a: the predicate generation-changed refused an update"]);
    });
    assert_contains(text("widget/a"), &["spec.predicates[0] in the manifest"]);
    let status = bench.host.ask(&["status", SCRIPTED]).success();
    assert!(
        status.lines().any(|line| line.starts_with("generation-changed   built-in") && !line.ends_with(" 0")),
        "{status}"
    );

    bench.widget("b", &format!("steps: [terminal: 'ConfigMap {namespace}/b: denied']"));
    eventually(|| assert_contains(text("cm/b"), &["stopped at absent", "see also", "/b failed: ", "denied"]));
}
