//! NamespacedControllers of one name, in two namespaces.

use std::fs;

use super::{
    team::{Landlord, NAME},
    *,
};

const WITH_CHILDREN: &str = "config: {describe: {watches: [{kind: {group: example.com, kind: Widget}}, {kind: {kind: ConfigMap}, route: {to: children}}]}}";

#[test]
fn two_tenants_neither_read_write_wake_nor_count_for_each_other() {
    let landlord = Landlord::new("{}", &[]);
    let (bench, [shop, bank]) = (&landlord.bench, [(); 2].map(|()| landlord.team()));
    // Even an account with rights in the other namespace gives a tenant none there.
    let subjects = json!([{"kind": "ServiceAccount", "namespace": shop.api.namespace, "name": ACCOUNT}]);
    let role = json!({"kind": "ClusterRole", "name": "cluster-admin"});
    bank.api.apply(json!({"kind": "RoleBinding", "metadata": {"name": "slip"}, "roleRef": role, "subjects": subjects}));
    for team in [&shop, &bank] {
        team.run(WITH_CHILDREN);
        team.widget("same", "[syncText: '{}', count: {name: greeted}]");
        let child = eventually(|| Some(team.api.get("ConfigMap", "same")).filter(Value::is_object).unwrap());
        assert_eq!(child["metadata"]["labels"]["pintle.dev/controller"], team.mark());
        assert_eq!(child["metadata"]["managedFields"][0]["manager"], format!("pintle/{}", team.mark()));
        eventually(|| {
            assert!(
                bench.host.metrics().value(&format!(r#"pintle_plugin_greeted_total{{controller="{}"}}"#, team.id()))
                    >= 1.0
            )
        });
        eventually(|| assert_eq!(team.api.events(NAME)[0]["reason"], "Running"));
    }
    bank.api.apply(json!({"kind": "ConfigMap", "metadata": {"name": "ledger"}}));

    let there = format!("{{kind: ConfigMap, namespace: {}, name: ledger, body: {{}}}}", bank.api.namespace);
    let steps = ["get", "list", "liveGet", "liveList", "patch", "delete"].map(|step| format!("{step}: {there}"));
    assert_eq!(outcomes(&shop.results_of(&format!("[{}]", steps.join(", ")))), ["NotGranted"; 6]);
    let everywhere =
        shop.results_of("[list: {kind: ConfigMap, namespace: ''}, liveList: {kind: ConfigMap, namespace: ''}]");
    assert_eq!(everywhere, json!([["code", "same"], ["code", "same"]]));
    let beyond = shop.results_of(
        "[liveGet: {kind: Namespace, namespace: '', name: default}, liveList: {kind: Node, namespace: ''}]",
    );
    assert_eq!(outcomes(&beyond), ["NotGranted", "InvalidArgument"]);

    // Marks that name the other's controller, and a key in the other's namespace.
    let owner = format!("/example.com/Widget/{}/forged", bank.api.namespace);
    let marks = json!({"name": "bait", "labels": {"pintle.dev/controller": bank.mark()}, "annotations": {"pintle.dev/owner-key": owner}});
    shop.api.apply(json!({"kind": "ConfigMap", "metadata": marks}));
    shop.results_of("[]");
    bank.results_of("[]");
    for report in bench.reports(json!({"call": "reconcile"})) {
        assert!(
            report["name"] != "forged"
                && report["controller"] == format!("{}_{NAME}", report["namespace"].as_str().unwrap()),
            "{report}"
        );
    }
    for request in bench
        .host
        .requests()
        .matching(|it| it.finished && ["configmaps", "widgets"].contains(&it.resource.as_str()))
        .iter()
    {
        assert_eq!(request.acting_as, bench.api.within(&request.namespace).account_name(ACCOUNT), "{request:?}");
    }

    // An operator's tools keep to the tenant's namespace too.
    let recording = bench.host.record(&[&shop.id(), "same"]);
    recording.assert_replays(&scripted(0), &["children.sync"]);
    let file = bench.host.dir().join("candidate.json");
    let mut candidate = shop.api.get("NamespacedController", NAME);
    candidate["spec"]["config"]["onReconcile"] = yaml(&format!("[liveGet: {there}]"));
    fs::write(&file, candidate.to_string()).unwrap();
    assert_contains(
        bench.host.ask(&["diff", &shop.id(), "--candidate", file.to_str().unwrap()]).stdout,
        &["not granted", &bank.api.namespace],
    );

    bench.host.write("tenant.json", candidate.to_string());
    let path = bench.host.plugins().join("tenant.json");
    bench.host.wait_for_problem(path.to_str().unwrap(), &["a NamespacedController cannot be a file"]);
}

#[test]
fn what_reaches_beyond_the_namespace_is_refused_in_the_status() {
    let landlord = Landlord::new("{}", &[]);
    let team = landlord.team();
    for (changes, cause) in [
        ("reconciler: {file: scripted.wasm}", "spec.reconciler.file"),
        ("serviceAccount: {namespace: kube-system, name: default}", "spec.serviceAccount"),
        ("secrets: {a: {namespace: kube-system, name: a, key: a}}", "spec.secrets.a.namespace"),
        ("clusters: {hub: {secret: {namespace: a, name: a, key: a}}}", "spec.clusters"),
    ] {
        team.apply(NAME, changes);
        team.wait_for(NAME, "InvalidManifest", &[cause]);
    }
    assert_eq!(landlord.bench.host.status()["controllers"], json!([]));
    team.apply(NAME, "serviceAccountName: absent");
    team.wait_for(NAME, "AccountForbidden", &["does not exist"]);
    team.apply(NAME, "config: {describe: {watches: [{kind: {kind: ConfigMap}, namespace: kube-system}]}}");
    team.wait_for(NAME, "NotGranted", &["kube-system"]);
}

#[test]
fn a_revoked_role_ends_cached_reads_and_the_status_tells_of_troubles() {
    let landlord = Landlord::new("{}", &[]);
    let team = landlord.team();
    let code = "{apiGroups: [''], resources: [configmaps], resourceNames: [code], verbs: [list, watch]}";
    store_secret(&team.api, "open-sesame");
    team.run("secrets: {token: {name: keys, key: token}}");
    assert_eq!(outcomes(&team.results_of("[list: {kind: ConfigMap}, secret: token]")), ["ok", "Forbidden"]);
    set_rights(&team.api, &[WIDGETS, code]);
    eventually(|| assert_eq!(outcomes(&team.results_of("[list: {kind: ConfigMap}]")), ["Forbidden"]));

    team.widget("broken", "[terminal: on purpose]");
    eventually(|| {
        let status = team.status(NAME);
        assert_contains(status["lastError"].to_string(), &["broken", "on purpose"]);
        assert_contains(status["warnings"].to_string(), &["secrets.token"]);
    });
    team.widget("broken", "[]");
    eventually(|| assert_eq!(team.status(NAME)["lastError"], Value::Null));
}

#[test]
fn a_tenant_that_spins_or_floods_holds_up_no_other() {
    let landlord = Landlord::new("{writesPerMinute: 60, controllers: 1}", &[]);
    let [noisy, quiet] = [(); 2].map(|()| landlord.team());
    noisy.run("workers: 5, limits: {timeout: 1h}");
    quiet.run("");
    noisy.widget("flood", "[repeat: {times: 1000, steps: [create: {kind: ConfigMap, name: flood-$i, body: {}}]}]");
    noisy.widget("events", "[repeat: {times: 1000, steps: [recordEvent: Flood$i]}]");
    noisy.widget(
        "dry",
        "[repeat: {times: 1000, steps: [create: {kind: ConfigMap, body: {}, options: {dryRun: true}}]}]",
    );
    for name in ["a", "b"] {
        noisy.widget(name, "[spin]");
    }
    eventually(|| {
        let status = landlord.bench.host.controller(&noisy.id());
        assert_eq!([&status["active"], &status["braked"]], [5, 3]);
        assert_contains(noisy.status(NAME)["warnings"].to_string(), &["at 60 a minute"]);
    });
    assert_eq!(outcomes(&quiet.results_of("[create: {kind: ConfigMap, body: {}}]")), ["ok"]);
}

#[test]
fn each_of_two_namesakes_has_its_own_last_good_version() {
    let landlord = Landlord::new("{}", &[]);
    let teams = [(); 2].map(|()| landlord.team());
    store_code(&teams[1].api, &scripted(1));
    for team in &teams {
        team.run("");
        team.api.delete("ConfigMap", "code");
    }
    landlord.bench.host.restart();
    for (version, team) in teams.iter().enumerate() {
        assert_eq!(landlord.bench.reconciled(&team.widget("probe", "[]"))["version"], version);
    }
}
