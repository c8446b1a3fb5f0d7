//! What a shadow may not do or cannot follow, and that it says so.

use super::*;

/// Asserts that there is a gap of this reason, with each of the parts in its message, and returns it.
#[track_caller]
fn gap<'a>(report: &'a Value, reason: &str, parts: &[&str]) -> &'a Value {
    let has_parts = |gap: &Value| parts.iter().all(|part| text(&gap["message"]).contains(part));
    let found = entries(report, "gaps").find(|gap| gap["reason"] == reason && has_parts(gap));
    found.unwrap_or_else(|| panic!("no {reason} with {parts:?} in {:#}", report["gaps"]))
}

#[test]
fn the_shadow_sends_nothing_and_says_what_it_could_not_follow() {
    let (bench, server) = (Bench::new(), WebServer::plain());
    secret(&bench.api, "token", "open-sesame");
    let outside = format!("{WITH_SECRETS}, {}, allowedHosts: ['{}']", named_token(&bench.api), server.url(""));
    bench.load(&format!("{{{outside}}}"));
    bench.reconciled(&bench.widget("web", "{}"));
    let url = server.url("/hook?key=open-sesame");
    let steps = format!(
        "[http: {{method: POST, url: '{url}', bearer: token}},
          enqueue: {{name: other}}, enqueue: {{name: web}},
          create: {{kind: ConfigMap, name: Not_A_Name, body: {{}}}},
          create: {{kind: Pod, name: absent, subresource: eviction, body: {{}}}},
          panic: out of ideas]"
    );
    let changes = format!("{{{outside}, config: {{onReconcile: {}}}}}", steps.replace('\n', " "));
    let report = report_on(&bench, &changes);

    gap(&report, "HTTP", &["POST", "/hook?key=redacted"]);
    gap(&report, "Enqueued", &["/other"]);
    gap(&report, "Refused", &["create ConfigMap", "Invalid"]);
    gap(&report, "NotSent", &["create eviction of Pod"]);
    assert_eq!(gap(&report, "Trapped", &["out of ideas"])["key"]["name"], "web");
    assert_eq!(entries(&report, "gaps").count(), 5, "{report:#}");
    let shown = diff(&bench, 1, &Candidate::scripted(&bench, &changes).manifest(), &[]);
    assert_contains(shown, &["HTTP requests, not sent:\n", "1 crash(es)", "4 gap(s) in the dry run"]);

    bench.settle();
    assert!(server.log().is_empty() && bench.reconciles("other").is_empty());
    assert!(bench.host.requests().resource("pods/eviction").is_empty());
    assert_only_dry_runs(&bench.host);
}

#[test]
fn a_candidate_has_only_the_rights_that_both_versions_have() {
    let bench = Bench::running("");
    secret(&bench.api, "token", "open-sesame");
    bench.reconciled(&bench.widget("web", "{}"));
    // A file that is there, and that the host would read for a manifest of its own.
    let hub = format!("clusters: {{hub: {{kubeconfig: {:?}}}}}", bench.host.kubeconfig());
    let report = report_on(
        &bench,
        &format!(
            "{hub}\n{}
limits: {{memory: 1Gi}}
grants:
  - {{apiGroups: [example.com, ''], resources: [widgets, secrets], verbs: [get, list, watch]}}
  - {{apiGroups: [''], resources: [configmaps], verbs: [get], cluster: hub}}
config:
  onReconcile:
    - liveGet: {{kind: Secret, name: token}}
    - secret: token
    - liveGet: {{kind: ConfigMap, cluster: hub}}
    - create: {{kind: ConfigMap, body: {{}}}}",
            named_token(&bench.api)
        ),
    );
    for withheld in [r#"resources: ["secrets"]"#, "the secret token", "the cluster hub", "more memory than 64Mi"] {
        gap(&report, "Withheld", &[withheld]);
    }
    for lacked in [r#"["secrets"], verbs: ["get"]"#, "secrets lack", "none named \"hub\"", r#"verbs: ["create"]"#] {
        gap(&report, "NotGranted", &[lacked]);
    }
    assert!(bench.host.requests().resource("secrets").is_empty() && bench.host.requests().writes().is_empty());
    assert!(bench.host.log_lines(&["read the kubeconfig"]).is_empty());

    let report = report_on(&bench, &format!("{{{WITH_SECRETS}, watches: [{{kind: Secret}}]}}"));
    gap(&report, "Unread", &["a watch could not be followed", "secrets"]);
    assert!(bench.host.requests().resource("secrets").is_empty());
}

#[test]
fn objects_in_a_namespace_that_would_only_be_created_are_shown_unchecked() {
    let everywhere = "grants: [{apiGroups: ['*'], resources: ['*'], verbs: ['*'], namespaces: []}]";
    let (bench, namespace) = (Bench::running(everywhere), unique("unborn"));
    bench.reconciled(&bench.widget("web", "{}"));
    let steps = format!(
        "
        - create: {{kind: Namespace, namespace: '', name: {namespace}, body: {{}}}}
        - apply: {{kind: ConfigMap, namespace: {namespace}, name: inside, body: {{data: {{a: '1'}}}}}}
        - patch: {{kind: ConfigMap, namespace: {namespace}, name: inside, body: {{data: {{b: '2'}}}}}}"
    );
    let report = report_on(&bench, &format!("{everywhere}\nconfig:\n  onReconcile:{steps}"));
    assert_eq!(changes(&report), ["create ConfigMap inside".into(), format!("create Namespace {namespace}")]);
    assert_eq!(report["changes"][0]["patch"]["data"], json!({"a": "1", "b": "2"}));
    gap(&report, "Unchecked", &[&namespace]);
    assert!(!bench.api.exists("Namespace", &namespace));
}

#[test]
fn a_failure_that_the_running_version_shares_is_shown_and_is_no_difference() {
    let bench = Bench::running("");
    bench.reconciled(&bench.widget("web", "steps: [terminal: never works]"));
    let shown = diff(&bench, 0, &Candidate::scripted(&bench, "").manifest(), &[]);
    assert_contains(shown, &["Failures, as with the running version:\n", "never works", "no change"]);
}

#[test]
fn an_outage_that_both_versions_meet_may_hide_a_difference() {
    let proxy = Proxy::to(&Cluster::shared());
    let bench = Bench::with(Host::new(&Cluster::shared()).through(&proxy));
    let script =
        |value| format!("config: {{onReconcile: [apply: {{kind: ConfigMap, body: {{data: {{a: {value}}}}}}}]}}");
    bench.load(&script("old"));
    bench.reconciled(&bench.widget("web", "{}"));
    proxy.cut("dryRun=All");
    gap(&report_on(&bench, &script("new")), "Unanswered", &["patch ConfigMap"]);
}

#[test]
fn a_candidates_predicate_reaches_no_subresource_that_might_act() {
    let bench = Bench::running(WITH_SECRETS);
    bench.reconciled(&bench.widget("web", "{}"));
    let script = "
watches: [{kind: Widget, predicates: [{callback: own}]}]
config: {onAccept: [liveGet: {kind: Pod, name: absent, subresource: log}, liveGet: {kind: ConfigMap, name: after}]}";
    diff(&bench, 0, &Candidate::scripted(&bench, &format!("{WITH_SECRETS}{script}")).manifest(), &[]);
    eventually(|| assert!(!bench.host.requests().named("after").is_empty()));
    assert!(bench.host.requests().named("absent").is_empty());
}
