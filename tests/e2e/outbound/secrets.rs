//! The manifest's `secrets`: what they need, and whom their changes wake.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::outcomes;
use crate::rig::*;

/// The manifest's `secrets`, for these entries of the Secret `keys`.
fn entries(bench: &Bench, names: &[&str]) -> Value {
    names.iter().map(|name| (*name, json!({"namespace": bench.api.namespace, "name": "keys", "key": name}))).collect()
}

fn put_secret(bench: &Bench, entries: &[(&str, &str)]) {
    let data: Value = entries.iter().map(|(key, value)| (*key, BASE64_STANDARD.encode(value))).collect();
    bench.api.apply(json!({"kind": "Secret", "metadata": {"name": "keys"}, "data": data}));
}

fn wait_for_result(bench: &Bench, name: &str, result: Value) {
    bench.wait_for(json!({"call": "reconcile", "name": name, "results": [result]}));
}

#[test]
fn a_rotation_wakes_exactly_the_keys_that_read_the_value_whatever_the_predicates_say() {
    let bench = Bench::new();
    put_secret(&bench, &[("a", "1"), ("b", "1")]);
    let never = yaml("{builtin: label-selector, config: {selector: never}, kinds: [{group: '', kind: Secret}]}");
    bench.load(&json!({"secrets": entries(&bench, &["a", "b"]), "predicates": [never]}).to_string());
    for (name, steps) in [("reads-a", "[{secret: a}]"), ("reads-b", "[{secret: b}]"), ("reads-none", "[]")] {
        bench.reconciled(&bench.widget(name, &format!("steps: {steps}")));
    }
    bench.settle();
    let runs = || ["reads-a", "reads-b", "reads-none"].map(|name| bench.reconciles(name).len());
    let [a, b, none] = runs();

    bench.api.label("Secret", "keys", "touched", "yes");
    put_secret(&bench, &[("a", "22"), ("b", "1")]);
    wait_for_result(&bench, "reads-a", json!({"length": 2}));
    bench.settle();
    assert_eq!(runs(), [a + 1, b, none]);

    // A key that no longer reads it is no longer woken.
    bench.reconciled(&bench.widget("reads-a", "steps: []"));
    bench.settle();
    put_secret(&bench, &[("a", "333"), ("b", "333")]);
    wait_for_result(&bench, "reads-b", json!({"length": 3}));
    bench.settle();
    assert_eq!(runs(), [a + 2, b + 1, none]);
}

#[test]
fn a_missing_secret_is_named_in_the_status_and_wakes_its_reader_when_it_comes() {
    let bench = Bench::new();
    bench.load(&json!({"secrets": entries(&bench, &["token"])}).to_string());
    let wait_until_missing = |how: &str| {
        let message = format!("the Secret {}/keys {how}", bench.api.namespace);
        eventually(|| {
            let last = bench.reconciles("reader").pop().unwrap();
            assert_eq!([&last["results"][0]["error"], &last["results"][0]["message"]], ["NotFound", &message]);
        });
        assert_eq!(bench.host.wait_until_ready(SCRIPTED)["warnings"], json!([format!("secrets.token: {message}")]));
    };
    bench.widget("reader", "steps: [{secret: token}]");
    wait_until_missing("does not exist");
    put_secret(&bench, &[("other", "1")]);
    wait_until_missing("has no key \"token\"");

    put_secret(&bench, &[("token", "1")]);
    wait_for_result(&bench, "reader", json!({"length": 1}));
    assert_eq!(bench.host.controller(SCRIPTED)["message"], "");
    bench.api.delete("Secret", "keys");
    wait_until_missing("does not exist");
}

#[test]
fn a_secret_needs_no_grant_and_only_the_rbac_that_is_printed_and_reaches_no_log() {
    let (cluster, server) = (Cluster::shared(), WebServer::plain());
    let user = cluster.user_without_rights();
    cluster.allow(&user, yaml("[{apiGroups: [example.com], resources: [widgets], verbs: [list, watch]}]"));
    let bench =
        Bench::with(Host::as_user(&cluster, user.clone()).args(&["--log-level=trace"]).timer("retry-cap", "200ms"));
    put_secret(&bench, &[("token", "open-sesame"), ("unnamed", "1")]);
    bench.load(&json!({"secrets": entries(&bench, &["token"]), "allowedHosts": [server.authority]}).to_string());
    bench.widget("reader", &json!({"steps": [{"http": {"url": server.url("/"), "bearer": "token"}}]}).to_string());
    wait_for_result(&bench, "reader", json!({"error": "Forbidden"}));
    assert_contains(bench.host.controller(SCRIPTED)["message"].take(), &["secrets.token", "forbidden"]);

    let manifest = bench.host.plugins().join("scripted.yaml");
    let printed = documents(&pintle(&["rbac", "--offline", manifest.to_str().unwrap()]).success());
    cluster.allow(&user, printed.iter().find(|document| document["kind"] == "Role").unwrap()["rules"].clone());
    wait_for_result(&bench, "reader", json!({"status": 200}));
    assert_eq!(server.visits()[0].header("authorization"), "Bearer open-sesame");

    // The name opens one entry, and not the Secret that the host now holds.
    let results = bench.results_of("[{secret: unnamed}, {get: {kind: Secret, name: keys}}]");
    assert_eq!(outcomes(&results), json!(["NotGranted", "NotGranted"]));
    let requests = bench.host.requests().resource("secrets");
    assert!(!requests.is_empty() && requests.iter().all(|request| request.name == "keys"), "{requests:#?}");
    let told = format!("{} {} {}", bench.host.log(), bench.host.status(), bench.host.metrics().0);
    assert!(!told.contains("open-sesame") && !told.contains(&BASE64_STANDARD.encode("open-sesame")));
}

#[test]
fn narrowed_secrets_hold_at_once_and_share_one_informer_that_goes_with_them() {
    let bench = Bench::with(Host::new(&Cluster::shared()).timer("informer-linger", "100ms"));
    put_secret(&bench, &[("kept", "1"), ("dropped", "1"), ("moved", "1")]);
    bench.load(&json!({"secrets": entries(&bench, &["kept", "dropped", "moved"])}).to_string());
    let open_watches = || bench.host.requests().resource("secrets").open_watches().len();
    eventually(|| assert_eq!(open_watches(), 1));

    let mut narrowed = entries(&bench, &["kept", "moved"]);
    narrowed["moved"]["name"] = json!("elsewhere");
    bench.write(&json!({"reconciler": {"file": "missing.wasm"}, "secrets": narrowed}).to_string());
    bench.host.wait_for_problem(SCRIPTED, &["missing.wasm"]);
    let results = bench.results_of("[{secret: kept}, {secret: dropped}, {secret: moved}]");
    assert_eq!((&results[0], outcomes(&results)), (&json!({"length": 1}), json!([null, "NotGranted", "NotGranted"])));

    bench.load("");
    eventually(|| assert_eq!(open_watches(), 0));
}
