//! `spec.serviceAccount`. The host may do anything here, so each refusal is the account's.

use std::fs;

use super::*;

const READ_SOURCE: &str = "steps: [get: {kind: ConfigMap, name: source}]";

fn with_account(bench: &Bench, changes: &str) -> String {
    let mut changes = yaml(&format!("{{{changes}}}"));
    changes["serviceAccount"] = json!({"namespace": bench.api.namespace, "name": ACCOUNT});
    changes.to_string()
}

fn running_as_account(host: Host, rules: &[&str]) -> Bench {
    let bench = Bench::with(host);
    set_rights(&bench.api, rules);
    bench.load(&with_account(&bench, ""));
    bench
}

fn wait_for_refusal(bench: &Bench, reason: &str, message: &[&str]) {
    eventually(|| assert_eq!(bench.host.wait_for_problem(SCRIPTED, message)["reason"], reason));
}

#[test]
fn requests_go_out_as_the_account_and_caches_stay_the_hosts() {
    let no_delete = "{apiGroups: [''], resources: [configmaps, events], verbs: [get, list, create, patch]}";
    let bench = running_as_account(Host::new(&Cluster::shared()), &[WIDGETS, no_delete]);
    let results = bench.results_of(
        "[create: {kind: ConfigMap, body: {}}, liveGet: {kind: ConfigMap}, liveList: {kind: ConfigMap},
          recordEvent: Seen, delete: {kind: ConfigMap}]",
    );
    assert_eq!(outcomes(&results), ["ok", "ok", "ok", "ok", "Forbidden"]);
    bench.load_as("as-host", "config: {quiet: true}");

    let account = bench.api.account_name(ACCOUNT);
    eventually(|| {
        let own = bench.host.requests().matching(|it| ["configmaps", "events"].contains(&it.resource.as_str()));
        let verbs: Vec<_> = own.iter().filter(|it| it.acting_as == account).map(|it| it.verb.as_str()).collect();
        assert_eq!(verbs, ["create", "get", "list", "create", "delete"]);
    });
    let watches = bench.host.requests().resource("widgets").open_watches();
    assert_eq!(watches.iter().map(|watch| watch.acting_as.as_str()).collect::<Vec<_>>(), [""]);
}

#[test]
fn a_cached_read_needs_the_accounts_own_right_and_follows_its_role() {
    let bench = running_as_account(Host::new(&Cluster::shared()), &[WIDGETS]);
    // Another controller keeps the cache full.
    bench.load_as("as-host", "{watches: [{kind: ConfigMap}], config: {quiet: true}}");
    bench.config_map("source", "first");
    let refusal = bench.reconciled(&bench.widget("reader", READ_SOURCE))["results"][0].take();
    assert_eq!(refusal["error"], "Forbidden");
    assert_contains(refusal["message"].clone(), &["ServiceAccount", "may not list and watch configmaps"]);

    set_rights(&bench.api, &[WIDGETS, CONFIG_MAPS]);
    bench.wait_for(json!({"name": "reader", "results": [{"data": {"value": "first"}}]}));

    // By default the host would not ask again for longer than this test waits.
    set_rights(&bench.api, &[WIDGETS]);
    eventually(|| assert_eq!(outcomes(&bench.results_of("[list: {kind: ConfigMap}]")), ["Forbidden"]));
    let runs = bench.reconciles("reader").len();
    let second = bench.config_map("source", "second");
    eventually(|| assert_eq!(bench.host.informer("configmaps")["objects"], 1));
    bench.settle();
    assert_eq!(bench.reconciles("reader").len(), runs, "{second} woke its reader");
}

#[test]
fn a_watch_needs_the_right_too_and_a_deleted_account_has_none() {
    let bench = Bench::new();
    bench.write(&with_account(&bench, ""));
    wait_for_refusal(&bench, "AccountForbidden", &["ServiceAccount", "does not exist"]);
    set_rights(&bench.api, &["{apiGroups: [example.com], resources: [widgets], verbs: [list]}"]);
    wait_for_refusal(&bench, "AccountForbidden", &["may not list and watch widgets.example.com in test-"]);
    assert!(bench.host.requests().resource("widgets").is_empty());
    set_rights(&bench.api, &[WIDGETS]);
    bench.settle();

    bench.api.delete("ServiceAccount", ACCOUNT);
    wait_for_refusal(&bench, "AccountForbidden", &["does not exist"]);
    let missed = bench.widget("missed", "value: 1");
    set_rights(&bench.api, &[WIDGETS]);
    bench.reconciled(&missed);

    bench.api.delete("RoleBinding", ACCOUNT);
    wait_for_refusal(&bench, "AccountForbidden", &["widgets"]);
    let explained = bench.host.ask(&["explain", "widget/missed", "-n", &bench.api.namespace]).success();
    assert_contains(explained, &["stopped at grant", "may not list and watch"]);
}

#[test]
fn rights_end_when_the_server_cannot_be_asked_for_too_long() {
    let cluster = Cluster::shared();
    let proxy = Proxy::to(&cluster);
    let host = Host::new(&cluster).through(&proxy).timer("rights-expiry", "3s").timer("retry-cap", "200ms");
    let bench = running_as_account(host, &[WIDGETS]);
    proxy.answer("selfsubjectaccessreviews", 503);
    wait_for_refusal(&bench, "Unreachable", &["cannot tell what the ServiceAccount"]);
    let missed = bench.widget("missed", "value: 1");
    proxy.heal();
    bench.reconciled(&missed);
}

#[test]
fn a_host_that_may_not_watch_rbac_asks_often_and_one_that_may_not_impersonate_says_so() {
    let cluster = Cluster::shared();
    let user = cluster.user_without_rights();
    cluster
        .allow(&user, yaml(&format!("[{{apiGroups: [''], resources: [serviceaccounts], verbs: [get]}}, {WIDGETS}]")));
    let bench = Bench::with(Host::as_user(&cluster, user.clone()).timer("retry-cap", "300ms"));
    set_rights(&bench.api, &[WIDGETS]);
    bench.write(&with_account(&bench, ""));
    wait_for_refusal(&bench, "HostForbidden", &["cannot impersonate"]);

    cluster.allow(&user, yaml("[{apiGroups: [''], resources: [serviceaccounts], verbs: [impersonate]}]"));
    bench.settle();
    bench.api.delete("Role", ACCOUNT);
    wait_for_refusal(&bench, "AccountForbidden", &["widgets"]);
}

#[test]
fn a_kubeconfig_that_impersonates_does_not_lend_its_user_to_an_account() {
    let (cluster, host) = (Cluster::shared(), Host::new(&Cluster::shared()));
    let mut kubeconfig = yaml(&cluster.kubeconfig(host.user()));
    kubeconfig["users"][0]["user"]["as"] = json!("anyone");
    kubeconfig["users"][0]["user"]["as-groups"] = json!(["system:masters"]);
    fs::write(host.kubeconfig(), kubeconfig.to_string()).unwrap();
    let bench = Bench::with(host);
    set_rights(&bench.api, &[]);
    bench.write(&with_account(&bench, ""));
    wait_for_refusal(&bench, "InvalidKubeconfig", &["impersonates a user already"]);
}

#[test]
fn each_object_that_the_manifest_names_needs_the_accounts_right() {
    let (registry, bench) = (Registry::plain(), Cluster::shared());
    let bench = Bench::with(Host::new(&bench).args(&[&registry.flag()]).timer("retry-cap", "200ms"));
    let (api, namespace) = (&bench.api, &bench.api.namespace);
    store_code(api, &scripted(0));
    store_secret(api, "open-sesame");
    let kubeconfig = bench.cluster.kubeconfig(bench.host.user());
    api.apply(json!({"kind": "Secret", "metadata": {"name": "hub"}, "stringData": {"config": kubeconfig}}));
    let login = json!({".dockerconfigjson": registry.docker_config(Registry::PASSWORD)});
    api.apply(json!({"kind": "Secret", "metadata": {"name": "pull"}, "stringData": login}));
    let gate = registry.push(&Component::fixture("gate"), "gate:v1").pinned;
    let mut rules = vec![WIDGETS.to_owned()];
    set_rights(api, &[WIDGETS]);
    bench.write(&with_account(
        &bench,
        &format!(
            "reconciler: {{file: null, configMap: {{namespace: {namespace}, name: code, key: wasm}}}},
             predicates: [{{oci: '{gate}', pullSecret: {{namespace: {namespace}, name: pull}}, kinds: [{{group: '', kind: Pod}}]}}],
             clusters: {{hub: {{secret: {{namespace: {namespace}, name: hub, key: config}}}}}},
             secrets: {{token: {{namespace: {namespace}, name: keys, key: token}}}}"
        ),
    ));
    let mut allow = |resource: &str, name: &str| {
        rules.push(format!(
            "{{apiGroups: [''], resources: [{resource}], resourceNames: [{name}], verbs: [get, list, watch]}}"
        ));
        set_rights(api, &rules.iter().map(String::as_str).collect::<Vec<_>>());
    };
    for (resource, name) in [("configmaps", "code"), ("secrets", "pull"), ("secrets", "hub")] {
        wait_for_refusal(&bench, "AccountForbidden", &[resource, name]);
        allow(resource, name);
    }
    let refusal = bench.reconciled(&bench.widget("reader", "steps: [secret: token]"));
    assert_eq!(outcomes(&refusal["results"]), ["Forbidden"]);
    assert_contains(bench.host.controller(SCRIPTED)["message"].take(), &["secrets.token", "secrets named keys"]);
    allow("secrets", "keys");
    bench.wait_for(json!({"name": "reader", "results": [{"length": 11}]}));
}

#[test]
fn a_wildcard_leaves_out_what_the_account_may_not_watch() {
    let bench = Bench::new();
    set_rights(&bench.api, &[WIDGETS]);
    let members = "[{group: example.com, kind: Widget}, {group: '', kind: ConfigMap}]";
    bench.load(&with_account(&bench, &format!("watches: [everyKind: {{allow: {members}}}]")));
    bench.config_map("hidden", "");
    eventually(|| {
        assert_contains(bench.host.controller(SCRIPTED)["message"].take(), &["may not list and watch configmaps"])
    });
    assert_eq!(
        bench.results_of("[kindStates: '']")[0]["ConfigMap"],
        json!({"granted": true, "forbidden": true, "synced": false})
    );
    assert!(bench.reconciles("hidden").is_empty());

    set_rights(&bench.api, &[WIDGETS, CONFIG_MAPS]);
    bench.wait_for_reconciles("hidden", 1);
}

#[test]
fn no_version_keeps_an_identity_that_the_manifest_has_taken_away() {
    let bench = Bench::running("");
    set_rights(&bench.api, &[WIDGETS]);
    bench.write(&with_account(&bench, "reconciler: {file: absent.wasm}"));
    bench.host.wait_for_problem(SCRIPTED, &["absent.wasm", "another serviceAccount"]);
    let missed = bench.widget("missed", "steps: [liveList: {kind: ConfigMap}]");
    bench.load(&with_account(&bench, ""));
    assert_eq!(outcomes(&bench.reconciled(&missed)["results"]), ["Forbidden"]);
    assert!(bench.reconciles("missed").iter().all(|run| outcomes(&run["results"]) == ["Forbidden"]));
}

#[test]
fn a_diff_acts_as_the_running_account_whatever_its_candidate_names() {
    let bench = running_as_account(Host::new(&Cluster::shared()), &[WIDGETS]);
    bench.settle();
    let file = bench.host.dir().join("candidate.json");
    let mut spec = bench.spec("config: {onReconcile: [create: {kind: ConfigMap, body: {}}]}");
    spec["reconciler"]["file"] = json!(bench.host.plugins().join("scripted.wasm"));
    fs::write(&file, controller(SCRIPTED, spec).to_string()).unwrap();
    let report = bench.host.ask(&["diff", SCRIPTED, "--candidate", file.to_str().unwrap()]).stdout;
    assert_contains(report, &["lacks the host's identity", &bench.api.account_name(ACCOUNT), "cannot create"]);
}
