//! Two installations that want one Controller, or keep children in one cluster.

use std::fs;

use super::*;

const CHILDREN: &str = "watches: [{kind: Widget}, {kind: ConfigMap, route: {to: children}}]";

#[test]
fn one_installation_runs_a_controller_until_it_no_longer_answers() {
    let bench = ObjectBench::new(&["--installation=first"]);
    bench.apply(CHILDREN);
    assert_eq!(bench.ready()["installation"], "first");
    bench.reconciled(&bench.widget("owner", "steps: [syncText: '{}']"));
    let child = bench.api.get("ConfigMap", "owner");

    let second = bench.replica(&["--installation=second", "--timer", "takeover=5s"]);
    assert_eq!(
        second.host.wait_for_problem(&bench.name, &["the installation first runs it"])["reason"],
        "OtherInstallation"
    );
    // The second challenge comes once a takeover would have been due.
    eventually(|| assert!(second.host.requests().resource("controllers/status").len() >= 2));
    eventually(|| assert_eq!(bench.ready()["contender"], Value::Null));
    assert!(bench.cluster.events(&bench.name).iter().any(|event| event["reason"] == "OtherInstallation"));
    assert_eq!((&bench.ready()["installation"], second.reports(json!({}))), (&json!("first"), Vec::new()));

    bench.host.kill();
    second.settle();
    assert_eq!(bench.ready()["installation"], "second");
    eventually(|| {
        let now = bench.api.get("ConfigMap", "owner")["metadata"].take();
        assert_eq!(
            [&now["uid"], &now["annotations"]["pintle.dev/installation"]],
            [&child["metadata"]["uid"], &json!("second")]
        );
    });

    bench.host.restart();
    bench.host.wait_for_problem(&bench.name, &["the installation second runs it"]);
    second.settle();
    assert_eq!(bench.reports(json!({"call": "reconcile"})), [Value::Null; 0]);
}

#[test]
fn a_controller_that_is_labelled_for_another_installation_moves_at_once() {
    let bench = ObjectBench::new(&[]);
    bench.apply("");
    let first = bench.ready()["installation"].take();
    let other = unique("other");
    let second = Bench {
        api: bench.api.clone(),
        ..Bench::with(Host::new(&bench.cluster).args(&[&format!("--controller-selector=test={other}")]))
    };
    bench.cluster.label("Controller", &bench.name, "test", other.as_str());
    second.settle();
    assert_eq!(
        [first, bench.ready()["installation"].take()],
        [&bench.name, &other].map(|it| format!("standalone[test={it}]"))
    );
}

#[test]
fn hosts_of_two_clusters_leave_each_others_children_in_a_shared_one() {
    let (hub, far) = (Cluster::shared(), Cluster::named("controller-objects"));
    let shared = hub.new_namespace();
    let start = |home: &Cluster, cluster: &str| {
        let host = Host::new(home).timer("orphan-grace", "500ms");
        host.write("family.wasm", Component::fixture("family"));
        host.write("hub.kubeconfig", hub.kubeconfig(&hub.unrestricted_user()));
        let api = home.within(&shared.namespace);
        api.apply(json!({"kind": "Namespace", "metadata": {"name": shared.namespace}}));
        let config = json!({"namespace": shared.namespace, "cluster": cluster});
        let grants = ["", "hub"]
            .map(|cluster| json!({"cluster": cluster, "apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}));
        let clusters = json!({"hub": {"kubeconfig": "hub.kubeconfig"}});
        host.write_manifest(
            &shared.namespace,
            &json!({"reconciler": {"file": "family.wasm"}, "config": config, "grants": grants, "clusters": clusters}),
        );
        (api, host.start())
    };
    let hosts = [start(&hub, ""), start(&far, "hub")];
    let own = |api: &Api, owner: &str, child: &str| {
        let children = json!({format!("Secret {}/{child}", shared.namespace): {}});
        let widget = json!({"kind": "Widget", "metadata": {"name": owner, "labels": {"family": "yes"}}, "spec": {"children": children}});
        let generation = api.apply(widget)["metadata"]["generation"].take();
        eventually(|| assert_eq!(api.get("Widget", owner)["status"]["generation"], generation));
    };
    // An owner that the other cluster lacks, and one that it has a namesake of.
    for (number, (api, _)) in hosts.iter().enumerate() {
        own(api, &format!("only-{number}"), &format!("only-{number}"));
        own(api, "both", &format!("both-{number}"));
    }
    // Each host's own stray goes after the grace period, by when the other's children would have gone too.
    for (number, (api, host)) in hosts.iter().enumerate() {
        own(api, "doomed", &format!("doomed-{number}"));
        host.kill();
        api.delete("Widget", "doomed");
        host.restart();
        eventually(|| assert!(!shared.exists("Secret", &format!("doomed-{number}"))));
        own(api, "both", &format!("both-{number}"));
    }
    assert_eq!(shared.names("Secret"), ["both-0", "both-1", "only-0", "only-1"]);
}

#[test]
fn two_installations_that_both_have_a_file_do_not_fight_over_its_children() {
    let first = Bench::with(Host::new(&Cluster::shared()).args(&["--installation=first"]));
    let second =
        Bench { api: first.api.clone(), ..Bench::with(Host::new(&first.cluster).args(&["--installation=second"])) };
    first.load(CHILDREN);
    second.load(CHILDREN);
    first.widget("owner", "steps: [syncText: '{}']");
    eventually(|| {
        let foreign = json!({"name": "owner", "results": ["foreign"]});
        assert!([&first, &second].iter().any(|bench| !bench.reports(foreign.clone()).is_empty()));
    });
}

#[test]
fn the_released_crd_and_rbac_still_serve_and_children_outlast_the_move_to_an_account() {
    let cluster = Cluster::private_with_gc();
    cluster.apply(fs::read_to_string(released("stored/pintle.yaml")).unwrap());
    let home = cluster.within("pintle-system");
    let bench = ObjectBench::with(Host::as_user(&cluster, home.account("pintle")).timer("retry-cap", "300ms"));
    let mut spec = bench.spec(CHILDREN);
    // As the released `pintle rbac` printed it.
    let metadata =
        json!({"name": format!("pintle-plugin-{}", bench.name), "labels": {"pintle.dev/aggregate-to-host": "true"}});
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": metadata, "rules": [yaml(WIDGETS), yaml(CONFIG_MAPS)]});
    let file = bench.host.dir().join("role.json");
    fs::write(&file, role.to_string()).unwrap();
    bench.kubectl(&["apply", "-f", file.to_str().unwrap()]).success();
    cluster.apply(bench.manifest(spec.clone()));
    bench.reconciled(&bench.widget("owner", "steps: [syncText: '{}']"));
    bench.host.wait_for_log(&["cannot claim the object"]);
    let child = eventually(|| bench.api.get("ConfigMap", "owner")["metadata"]["uid"].as_str().unwrap().to_owned());

    cluster.apply(pintle(&["crd"]).success());
    spec["serviceAccount"] = json!({"namespace": "pintle-system", "name": ACCOUNT});
    cluster.apply_rbac(&bench.manifest(spec.clone()), &[]);
    eventually(|| cluster.apply(bench.manifest(spec.clone())));
    eventually(|| assert_eq!(bench.ready()["running"]["generation"], 2));
    bench.widget("owner", r#"steps: [syncText: '{"data": {"new": "yes"}}']"#);
    eventually(|| assert_eq!(bench.api.get("ConfigMap", "owner")["data"]["new"], "yes"));
    assert_eq!(bench.api.get("ConfigMap", "owner")["metadata"]["uid"], child);
    assert!(bench.host.requests().verb("delete").is_empty());
    eventually(|| assert!(!bench.api.may(&bench.host.user().name, "patch", "configmaps")));
}
