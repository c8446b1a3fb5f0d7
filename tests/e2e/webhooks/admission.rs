//! What a hook sees and changes, and what happens when it fails.

use super::*;

#[test]
fn a_mutation_changes_only_what_the_plugin_changed() {
    let stage = Stage::new();
    stage.load("", "");
    // The plugin's type knows only `spec.size`, and makes up a `spec` and a `status`.
    let stored = stage.api.apply(widget("a", "", "{colour: red, parts: [{a/b~: 9007199254740993}]}"));
    assert_eq!(stored["spec"], yaml("{size: 1, colour: red, parts: [{a/b~: 9007199254740993}]}"));
    let bare = stage.api.apply(json!({"kind": "Widget", "metadata": {"name": "bare"}}));
    assert_eq!((&bare["spec"], bare.get("status")), (&json!({"size": 1}), None));

    // The server may call it again on its own result.
    let changed = || stage.host.metrics().value(r#"pintle_webhook_results_total{result="changed"}"#);
    let before = changed();
    assert_eq!(stage.api.patch("Widget", "a", json!({})), stored);
    assert_eq!(changed(), before);

    assert_eq!(stage.api.rehearse(widget("dry", "", "{}")).0.unwrap()["spec"]["size"], 1);
    assert!(!stage.api.exists("Widget", "dry"));
}

#[test]
fn a_plugin_sees_and_changes_nothing_beyond_its_manifest_and_goes_with_it() {
    let (stage, elsewhere) = (Stage::new(), cluster().new_namespace());
    stage.load("{operations: [CREATE], mutate: false}", "");
    let calls = || stage.host.metrics().value("controller_runtime_webhook_requests_total");
    assert_eq!(stage.api.apply(widget("a", "", "{}"))["spec"], json!({}));
    let before = calls();
    stage.api.apply(widget("a", "refuse", "{}"));
    stage.api.delete("Widget", "a");
    elsewhere.apply(widget("a", "refuse", "{}"));
    assert_eq!(calls(), before);
    assert_eq!(stage.webhooks("Mutating"), [] as [Value; 0]);

    // A restriction holds even if the rest of the edit does not load.
    stage.host.write_manifest(NAME, &stage.spec("operations: [DELETE]", "reconciler: {file: absent.wasm}"));
    stage.host.wait_for_problem(NAME, &["absent.wasm"]);
    stage.api.apply(widget("b", "refuse", "{}"));

    stage.host.remove(&format!("{NAME}.yaml"));
    eventually(|| assert_eq!(stage.webhooks("Validating"), [] as [Value; 0]));
    stage.api.apply(widget("c", "refuse", "{}"));
}

#[test]
fn a_failure_follows_the_policy_and_names_the_plugin() {
    let stage = Stage::new();
    let causes = [("fail", "no verdict"), ("trap", "unreachable"), ("spin", "timed out")];
    let fails = |(verdict, cause)| {
        let status = stage.api.rehearse(widget("b", verdict, "{}")).0.unwrap_err();
        assert_eq!(status["code"], 500);
        assert_contains(status["message"].clone(), &["the plugin guard could not validate", cause]);
    };
    stage.load("", "");
    causes[..2].iter().copied().for_each(fails);

    stage.api.apply(widget("a", "", "{}"));
    assert_eq!(stage.api.try_apply(widget("a", "refuse", "{}")).unwrap_err()["code"], 403);
    let explanation = stage.host.ask(&["explain", "Widget", "a", "-n", &stage.api.namespace]).success();
    assert_contains(explanation, &["called on CREATE, UPDATE", "UPDATE by admin", "refused: as asked"]);
    let metrics = stage.host.metrics();
    let of = |name: &str, labels: &str| metrics.value(&format!(r#"{name}{{webhook="/validate/guard/any"{labels}}}"#));
    assert_eq!(of("pintle_webhook_results_total", r#",result="failed""#), 2.0);
    assert_eq!(of("controller_runtime_webhook_panics_total", ""), 1.0);
    assert_eq!(of("controller_runtime_webhook_requests_in_flight", ""), 0.0);
    assert_eq!(
        of("controller_runtime_webhook_latency_seconds_count", ""),
        of("controller_runtime_webhook_requests_total", "")
    );

    stage.load("timeout: 1s", "");
    eventually(|| fails(("spin", "timed out after 1s")));

    stage.load("{timeout: 1s, failurePolicy: Ignore}", "");
    for (verdict, cause) in causes {
        eventually(|| {
            let (answer, warnings) = stage.api.rehearse(widget("b", verdict, "{}"));
            answer.unwrap();
            assert_contains(warnings.concat(), &["the plugin guard could not validate", cause]);
        });
    }
    eventually(|| assert_contains(stage.refusal_of("size: 11"), &["too large"]));
}

#[test]
fn hooks_answer_while_the_reconciler_waits_for_its_write_limit() {
    let stage = Stage::new();
    let watch = format!("{{kind: {{group: example.com, kind: Widget}}, namespace: {}}}", stage.api.namespace);
    let grants = "[{apiGroups: [example.com], resources: [widgets], verbs: [get, list, watch, patch]}]";
    let limits = "{writesPerMinute: 1, timeout: 10m}";
    stage.load(
        "",
        &format!("{{workers: 1, limits: {limits}, grants: {grants}, config: {{describe: {{watches: [{watch}]}}}}}}"),
    );
    stage.api.apply(widget("writer", "", "{}"));
    eventually(|| assert_eq!(stage.host.controller(NAME)["braked"], 1));
    assert_contains(stage.refusal_of("size: 11"), &["too large"]);
    assert_eq!(stage.api.apply(widget("a", "", "{}"))["spec"]["size"], 1);
    eventually(|| assert_eq!(["braked", "queued"].map(|it| stage.host.controller(NAME)[it].take()), [1, 1]));
}

#[test]
fn hooks_answer_from_a_warm_cache_while_the_reconciler_is_saturated_or_suspended() {
    let stage = Stage::new();
    let watch = format!("{{kind: {{group: example.com, kind: Widget}}, namespace: {}}}", stage.api.namespace);
    let busy = format!("workers: 1, limits: {{timeout: 10m}}, config: {{describe: {{watches: [{watch}]}}}}");
    stage.load("", &format!("{{{busy}}}"));
    stage.api.apply(widget("hog", "", "{}"));
    stage.api.apply(widget("waiting", "", "{}"));
    eventually(|| assert_eq!(["active", "queued"].map(|it| stage.host.controller(NAME)[it].take()), [1, 1]));

    let needy = || stage.api.rehearse(widget("a", "read", "{}")).0;
    assert_contains(needy().unwrap_err()["message"].clone(), &["there is no permit"]);
    stage.api.apply(json!({"kind": "ConfigMap", "metadata": {"name": "permit"}}));
    eventually(|| needy().unwrap());
    let reads = || stage.host.requests().resource("configmaps").len();
    let before = reads();

    stage.host.write_manifest(NAME, &stage.spec("", &format!("{{{busy}, suspend: true}}")));
    eventually(|| assert_eq!(stage.host.controller(NAME)["reason"], "Suspended"));
    needy().unwrap();
    assert_contains(stage.refusal_of("size: 11"), &["too large"]);
    assert_eq!(reads(), before);
}

#[test]
fn a_dead_hook_on_everything_locks_out_neither_the_system_nor_its_host() {
    let cluster = Cluster::private();
    cluster.apply(pintle(&["crd"]).success());
    let api = cluster.new_namespace();
    let host = crate::leadership::standing(serving(&cluster, &api), &api, crate::leadership::SHORT);
    host.write("hooks.wasm", Component::fixture("hooks").precompiled());
    let spec = "
        reconciler: {file: hooks.wasm}
        config: {describe: {hooks: [{type: validate, kind: {group: '*', kind: '*'}}]}}
        admission: [{apiGroups: ['*'], resources: ['*'], operations: ['*']}]";
    host.write_manifest(NAME, &yaml(spec));
    let write = |kind: &str, namespace: &str, verdict: &str| {
        cluster
            .within(namespace)
            .try_apply(json!({"kind": kind, "metadata": {"name": unique("a"), "labels": {"verdict": verdict}}}))
    };
    host.restart();
    eventually(|| write("ConfigMap", "default", "refuse").unwrap_err());

    host.kill();
    assert_contains(write("ConfigMap", "default", "").unwrap_err()["message"].clone(), &["guard.pintle.dev"]);
    write("ConfigMap", "kube-system", "").unwrap();
    write("Lease", "kube-node-lease", "").unwrap();
    cluster.apply(controller("repair", yaml("reconciler: {file: hooks.wasm}")));
    assert!(!cluster.may("nobody", "get", "pods"));

    // It listens elsewhere now, so it must win its Lease and register again with the hook still dead.
    host.restart();
    eventually(|| write("ConfigMap", "default", "").unwrap());
}

#[test]
fn a_version_that_lacks_what_its_manifest_asks_for_replaces_none_that_enforces() {
    let stage = Stage::new();
    stage.load("", "");
    stage.host.write_manifest(NAME, &stage.spec("", "config: {describe: {hooks: []}}"));
    assert_eq!(stage.host.wait_for_problem(NAME, &["has no hook to validate or mutate"])["reason"], "MissingHook");
    assert_contains(stage.refusal_of("size: 11"), &["too large"]);

    let plain = apart(&cluster()).start();
    plain.write("hooks.wasm", Component::fixture("hooks"));
    plain.write_manifest(NAME, &stage.spec("", ""));
    assert_eq!(plain.wait_for_problem(NAME, &["--webhook-url"])["reason"], "NoWebhookServer");
}

#[test]
fn after_a_restart_hooks_answer_although_the_reconciler_cannot_start() {
    let service = Balancer::start();
    let stage = Stage::with(|host| host.args(&[&format!("--webhook-url=https://127.0.0.1:{}", service.port)]));
    let restart = || {
        service.remove(&stage.host.address("webhook"));
        stage.host.restart();
        service.add(stage.host.address("webhook"));
    };
    service.add(stage.host.address("webhook"));
    stage.api.apply(gadgets(&stage.api));
    let mut spec = stage.spec(
        "",
        &format!("config: {{describe: {{watches: [{{kind: {{group: {}, kind: Gadget}}}}]}}}}", stage.group()),
    );
    spec["grants"] = stage.converter("")["grants"].take();
    stage.host.write_manifest(NAME, &spec);
    stage.host.wait_until_ready(NAME);

    stage.api.delete("CustomResourceDefinition", &stage.crd());
    stage.host.wait_for_problem(NAME, &["Gadget"]);
    restart();
    stage.host.wait_for_problem(NAME, &["Gadget"]);
    eventually(|| assert_contains(stage.refusal_of("size: 11"), &["too large"]));

    // With no code at all, an edit of the policy still lets requests pass.
    stage.host.kill();
    stage.host.remove("hooks.wasm");
    std::fs::remove_dir_all(stage.host.cache_dir()).unwrap();
    restart();
    eventually(|| assert_contains(stage.refusal_of("size: 11"), &["unable to handle the request"]));
    stage.host.write_manifest(NAME, &stage.spec("failurePolicy: Ignore", ""));
    eventually(|| stage.api.rehearse(widget("a", "", "size: 11")).0.unwrap());
}

#[test]
fn a_secrets_value_in_a_hooks_message_reaches_only_the_client() {
    let stage = Stage::new();
    let hooks = "config: {describe: {hooks: [{type: validate, kind: {group: '', kind: Secret}}]}}";
    stage.host.write_manifest(NAME, &stage.spec("{apiGroups: [''], resources: [secrets]}", hooks));
    let secret = yaml("{kind: Secret, metadata: {name: a, labels: {verdict: fail}}, stringData: {word: no verdict}}");
    eventually(|| {
        assert_contains(stage.api.rehearse(secret.clone()).0.unwrap_err()["message"].take(), &["no verdict"])
    });
    stage.host.wait_for_log(&["could not validate Secret"]);
    let explanation = stage.host.ask(&["explain", "Secret", "a", "-n", &stage.api.namespace]).success();
    assert_contains(&*explanation, &["failed"]);
    assert!(!(explanation + &stage.host.log()).contains("no verdict"));
}

#[test]
fn each_call_of_a_hook_is_a_span_with_only_its_result_and_its_log_lines_name_the_object() {
    let collector = Collector::new();
    let stage = Stage::with(|host| collector.attach(host));
    stage.load("", "");
    assert!(stage.api.rehearse(widget("big", "", "size: 99")).0.is_err());
    let result = |name| collector.wait_for(name, "big").attributes.remove("pintle.result").unwrap();
    assert_eq!([result("mutate guard"), result("validate guard")], ["passed", "refused"]);
    assert!(!collector.has_seen("too large"));

    assert!(stage.api.rehearse(widget("odd", "trap", "{}")).0.is_err());
    assert_contains(stage.host.ask(&["logs", NAME, "--key=odd"]).success(), &["could not validate"]);
}
