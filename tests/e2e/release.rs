//! `pintle release`.

use crate::rig::*;

const OTHER: &str = "example.com/other";

/// Each test's own, so that a search of the whole cluster finds only its objects.
fn finalizer() -> String {
    format!("example.com/{}", unique("gone"))
}

fn release(host: &Host, args: &[&str]) -> Output {
    run(pintle_command().arg("release").arg("--kubeconfig").arg(host.kubeconfig()).args(args))
}

/// Other tests leave broken APIs in the shared cluster, which a search would rightly report.
fn cluster() -> Cluster {
    Cluster::named("operations")
}

fn hold(api: &Api, kind: &str, name: &str, finalizers: &[&str]) {
    api.apply(json!({"kind": kind, "metadata": {"name": name, "finalizers": finalizers}}));
}

fn finalizers(api: &Api, kind: &str, name: &str) -> Value {
    api.get(kind, name)["metadata"]["finalizers"].take()
}

#[test]
fn it_frees_objects_of_every_kind_and_leaves_other_finalizers() {
    let (cluster, gone, role) = (cluster(), finalizer(), unique("held"));
    let (api, user) = (cluster.new_namespace(), Host::new(&cluster));
    hold(&api, "Widget", "terminating", &[&gone]);
    api.delete("Widget", "terminating");
    hold(&api, "ConfigMap", "shared", &[OTHER, &gone]);
    hold(&api, "ConfigMap", "unrelated", &[OTHER]);
    hold(&api, "ClusterRole", &role, &[&gone]);
    let namespace = &api.namespace;
    let listing = |verb| {
        format!(
            "{verb} configmaps {namespace}/shared\n\
             {verb} widgets.example.com {namespace}/terminating\n\
             {verb} clusterroles.rbac.authorization.k8s.io {role}\n"
        )
    };

    assert_eq!(release(&user, &[&gone, "--dry-run"]).success(), listing("would release"));
    assert!(user.requests().writes().is_empty());

    assert_eq!(release(&user, &[&gone]).success(), listing("released"));
    assert!(!api.exists("Widget", "terminating"));
    assert_eq!(finalizers(&api, "ConfigMap", "shared"), json!([OTHER]));
    assert_eq!(finalizers(&api, "ClusterRole", &role), Value::Null);
    assert_eq!(user.requests().writes().len(), 3);

    let again = release(&user, &[&gone]);
    assert!(again.status.success());
    assert_contains(again.stderr, &["No object has", &gone]);
}

#[test]
fn a_namespace_limits_the_search() {
    let (cluster, gone) = (cluster(), finalizer());
    let [inside, outside] = [(); 2].map(|()| cluster.new_namespace());
    for api in [&inside, &outside] {
        hold(api, "ConfigMap", "held", &[&gone]);
    }
    release(&Host::new(&cluster), &[&gone, "-n", &inside.namespace]).success();
    assert_eq!(finalizers(&inside, "ConfigMap", "held"), Value::Null);
    assert_eq!(finalizers(&outside, "ConfigMap", "held"), json!([gone]));
}

#[test]
fn a_finalizer_that_is_added_meanwhile_survives() {
    let (cluster, gone) = (cluster(), finalizer());
    let (api, proxy) = (cluster.new_namespace(), Proxy::to(&cluster));
    let user = Host::new(&cluster).through(&proxy);
    hold(&api, "ConfigMap", "held", &[&gone]);
    proxy.freeze("PATCH");
    std::thread::scope(|scope| {
        let command = scope.spawn(|| release(&user, &[&gone, "-n", &api.namespace]));
        eventually(|| assert_eq!(proxy.requests("PATCH").len(), 1));
        hold(&api, "ConfigMap", "held", &[&gone, OTHER]);
        proxy.heal();
        command.join().unwrap().success();
    });
    assert_eq!(finalizers(&api, "ConfigMap", "held"), json!([OTHER]));
}

#[test]
fn what_is_forbidden_is_reported_and_the_rest_is_released() {
    let (cluster, gone) = (cluster(), finalizer());
    let (api, user) = (cluster.new_namespace(), Host::as_user(&cluster, cluster.user_without_rights()));
    let rules = r#"
        - {apiGroups: [""], resources: [configmaps, secrets], verbs: [list]}
        - {apiGroups: [""], resources: [configmaps], verbs: [patch]}
    "#;
    cluster.allow(user.user(), yaml(rules));
    for kind in ["ConfigMap", "Secret", "Widget"] {
        hold(&api, kind, "held", &[&gone]);
    }
    let errors = release(&user, &[&gone]).failure();
    assert_contains(errors, &["could not list widgets.example.com", "could not release secrets"]);
    assert_eq!(finalizers(&api, "ConfigMap", "held"), Value::Null);
}

#[test]
fn kubernetes_own_finalizers_are_refused() {
    let user = Host::new(&cluster());
    assert_contains(release(&user, &["kubernetes.io/pvc-protection"]).failure(), &["Kubernetes' own"]);
    assert!(user.requests().is_empty());
}

#[test]
fn unloading_a_plugin_leaves_its_finalizers() {
    let (bench, ours) = (Bench::with(Host::new(&cluster())), finalizer());
    bench.load(&format!("config: {{describe: {{finalizers: [{ours}]}}}}"));
    hold(&bench.api, "Widget", "held", &[&ours]);
    bench.api.delete("Widget", "held");
    bench.settle();

    bench.host.remove(&format!("{SCRIPTED}.yaml"));
    eventually(|| assert_eq!(bench.host.controller(SCRIPTED), Value::Null));
    assert!(bench.host.stop().success());
    assert_eq!(finalizers(&bench.api, "Widget", "held"), json!([ours]));
}
