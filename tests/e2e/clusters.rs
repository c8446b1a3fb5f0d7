//! One host reaches several clusters, each with its own credentials, informers and grants.

use crate::rig::*;

const READ_FROM_HUB: &str = "steps: [{get: {cluster: hub, kind: ConfigMap, namespace: default, name: greeting}}]";

/// Changes to the spec that give it the cluster `hub`, and leave to read ConfigMaps there.
fn with_hub(source: Value) -> String {
    let own = json!({"apiGroups": ["example.com"], "resources": ["widgets"], "verbs": ["*"]});
    let hub = json!({"cluster": "hub", "apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"], "namespaces": ["default"]});
    json!({"clusters": {"hub": source}, "grants": [own, hub]}).to_string()
}

fn greet(cluster: &Cluster, value: &str) {
    cluster.apply(json!({"kind": "ConfigMap", "metadata": {"name": "greeting"}, "data": {"value": value}}));
}

fn wait_for_greeting(bench: &Bench, value: &str) {
    bench.wait_for(json!({"name": "reader", "results": [{"data": {"value": value}}]}));
}

#[test]
fn another_cluster_has_its_own_objects_kinds_and_grants_and_when_down_parks_only_its_users() {
    let hub = Cluster::private();
    hub.apply(Api::crd("hub.example.com", "Gadget", Scope::Namespaced));
    let bench = Bench::with(Host::new(&Cluster::shared()).timer("retry-cap", "200ms").timer("outage-grace", "1s"));
    bench.host.write("hub.kubeconfig", hub.kubeconfig(&hub.unrestricted_user()));
    let mut spec = yaml(&with_hub(json!({"kubeconfig": "hub.kubeconfig"})));
    spec["watches"] =
        json!([{"kind": "Widget"}, {"kind": {"cluster": "hub", "kind": "ConfigMap"}, "namespace": "default"}]);
    bench.load(&spec.to_string());

    greet(&hub, "hello");
    bench.wait_for(json!({"call": "reconcile", "kind": "ConfigMap", "name": "greeting"}));
    bench.widget("reader", READ_FROM_HUB);
    wait_for_greeting(&bench, "hello");
    let results = bench.results_of(
        "[{create: {cluster: hub, kind: ConfigMap, namespace: default, name: reply, body: {}}},
          {liveGet: {kind: ConfigMap, namespace: default}},
          {liveGet: {cluster: hub, group: hub.example.com, kind: Gadget}},
          {liveGet: {group: hub.example.com, kind: Gadget}},
          {liveGet: {cluster: other}}]",
    );
    let errors: Vec<_> = results.as_array().unwrap().iter().map(|result| result["error"].as_str()).collect();
    assert_eq!(errors, [None, Some("NotGranted"), Some("NotGranted"), Some("UnknownKind"), Some("UnknownCluster")]);
    assert!(hub.exists("ConfigMap", "reply"));

    hub.stop_api_server();
    assert_eq!(bench.host.wait_for_problem(SCRIPTED, &["cluster hub"])["reason"], "Unreachable");
    bench.load_as("local", "");
    bench.widget("meanwhile", "value: 1");
    bench.wait_for(json!({"controller": "local", "name": "meanwhile"}));
    assert!(bench.reports(json!({"controller": SCRIPTED, "name": "meanwhile"})).is_empty());

    hub.start_api_server();
    bench.wait_for(json!({"controller": SCRIPTED, "name": "meanwhile"}));
    greet(&hub, "back");
    wait_for_greeting(&bench, "back");
}

/// Hands a host one kubeconfig after another through `publish`, and sees each being used.
fn rotate(bench: &Bench, source: Value, publish: impl Fn(String)) {
    let cluster = &bench.cluster;
    let name = unique("greeting");
    let users = [cluster.unrestricted_user(), cluster.unrestricted_user()];
    publish(cluster.kubeconfig(&users[0]));
    bench.load(&with_hub(source));
    bench.widget("reader", &READ_FROM_HUB.replace("greeting", &name));
    let by = |user: &User| cluster.requests_by(&[&user.name]).resource("configmaps");
    eventually(|| assert_eq!(by(&users[0]).open_watches().len(), 1));

    publish(cluster.kubeconfig(&users[1]));
    eventually(|| assert_eq!((by(&users[0]).open_watches().len(), by(&users[1]).open_watches().len()), (0, 1)));
    cluster.apply(json!({"kind": "ConfigMap", "metadata": {"name": name}, "data": {"value": "rotated"}}));
    wait_for_greeting(bench, "rotated");
    assert!(by(&users[1]).verb("list").is_empty(), "the same server needs no new list");

    publish("users: [hunter2".into());
    let status = bench.host.wait_for_problem(SCRIPTED, &["cluster hub", "kubeconfig"]);
    assert_eq!(status["reason"], "InvalidKubeconfig");
    assert!(!format!("{status}{}", bench.host.log()).contains("hunter2"));
    publish(cluster.kubeconfig(&users[0]));
    bench.host.wait_until_ready(SCRIPTED);
}

#[test]
fn a_rotated_kubeconfig_file_is_picked_up() {
    let bench = Bench::with(Host::new(&Cluster::shared()).timer("rescan", "100ms"));
    rotate(&bench, json!({"kubeconfig": "hub.kubeconfig"}), |kubeconfig| {
        bench.host.write("hub.kubeconfig", kubeconfig)
    });
}

#[test]
fn a_rotated_kubeconfig_secret_is_picked_up() {
    let bench = Bench::new();
    let source = json!({"secret": {"namespace": bench.api.namespace, "name": "hub", "key": "config"}});
    rotate(&bench, source, |kubeconfig| {
        bench.api.apply(json!({"kind": "Secret", "metadata": {"name": "hub"}, "stringData": {"config": kubeconfig}}));
    });
}
