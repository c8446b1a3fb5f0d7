//! The local control plane, as the tests and `pintle cluster` run it.

use std::process::Command;

use reqwest::Method;

use crate::rig::*;

#[test]
fn kubectl_takes_the_kubeconfig() {
    let cluster = Cluster::shared();
    let cache = temp_dir();
    let mut kubectl = Command::new("kubectl");
    kubectl.env("KUBECONFIG", cluster.admin_kubeconfig());
    kubectl.env("KUBECACHEDIR", cache.path());
    let found = run(kubectl.args(["get", "namespace", "default", "-o", "name"]));
    assert_eq!(found.success(), "namespace/default\n");
}

#[test]
fn rbac_holds_and_the_audit_log_tells_who_asked() {
    let cluster = Cluster::shared();
    let user = cluster.user_without_rights();
    let api = cluster.new_namespace().as_user(&user);
    let widgets = api.path("Widget", "");
    let refusal = api.request(Method::GET, &widgets, None).unwrap_err();
    assert_eq!(refusal["reason"], "Forbidden");

    let rules = yaml("[{apiGroups: [example.com], resources: [widgets], verbs: [list]}]");
    cluster.allow(&user, rules);
    api.list("Widget");

    eventually(|| {
        let lists = cluster.requests_by(&[&user.name]).resource("widgets");
        let codes: Vec<_> = lists.iter().map(|request| request.code).collect();
        assert_eq!(codes, [Some(403), Some(200)]);
    });
}

#[test]
fn garbage_is_collected() {
    let api = Cluster::shared().new_namespace();
    let owner = api.apply("{kind: Secret, metadata: {name: owner}}");
    let uid = &owner["metadata"]["uid"];
    api.apply(format!(
        "
        kind: ConfigMap
        metadata:
          name: child
          ownerReferences: [{{apiVersion: v1, kind: Secret, name: owner, uid: {uid}}}]
        ---
        kind: ConfigMap
        metadata:
          name: free
        "
    ));
    api.delete("Secret", "owner");
    eventually(|| assert_eq!(api.names("ConfigMap"), ["free"]));
}

#[test]
fn expiring_watches_keeps_the_objects_and_forgets_their_history() {
    let cluster = Cluster::private();
    let first = cluster.apply("{kind: ConfigMap, metadata: {name: a}}");
    cluster.label("ConfigMap", "a", "seen", "twice");
    cluster.expire_watches();

    assert!(cluster.exists("ConfigMap", "a"));
    let version = first["metadata"]["resourceVersion"].as_str().unwrap();
    let watch = cluster.path("ConfigMap", "") + "?watch=true&resourceVersion=" + version;
    let event = eventually(|| cluster.request(Method::GET, &watch, None).unwrap());
    assert_eq!(event["object"]["code"], 410, "{event}");
}
