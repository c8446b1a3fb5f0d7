//! The local control plane, as the tests and `pintle cluster` run it.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use pintle_testenv::tether::Tethered;
use reqwest::Method;

use crate::rig::*;

/// `pintle cluster`, with its kubeconfig and its data in `dir`.
fn cluster_command(dir: &Path) -> Command {
    let mut command = pintle_command();
    command.args(["cluster", "--write-kubeconfig", "kubeconfig"]).current_dir(dir).env("TMPDIR", dir);
    command
}

/// Starts it, and returns it with its kubeconfig once that is there.
fn start_cluster(dir: &Path, logs: &Path) -> (Tethered, PathBuf) {
    let (log, kubeconfig) = (logs.join("log"), dir.join("kubeconfig"));
    let process = Tethered::spawn(cluster_command(dir), &log).unwrap();
    eventually(|| assert!(kubeconfig.exists(), "{}", fs::read_to_string(&log).unwrap()));
    (process, kubeconfig)
}

#[test]
fn the_cluster_serves_kubectl_and_leaves_nothing_behind() {
    let (dir, other) = (temp_dir(), temp_dir());
    let (mut process, kubeconfig) = start_cluster(dir.path(), other.path());
    assert_eq!(fs::metadata(&kubeconfig).unwrap().permissions().mode() & 0o077, 0);
    let mut kubectl = Command::new("kubectl");
    kubectl.env("KUBECONFIG", &kubeconfig).env("KUBECACHEDIR", other.path());
    let found = run(kubectl.args(["get", "namespace", "default", "-o", "name"]));
    assert_eq!(found.success(), "namespace/default\n");

    send_signal(process.id(), Signal::INT);
    assert!(eventually(|| process.exit_status().unwrap()).success());
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
}

#[cfg(target_os = "linux")]
#[test]
fn the_servers_die_with_a_parent_that_is_killed() {
    let (dir, logs) = (temp_dir(), temp_dir());
    let (process, _) = start_cluster(dir.path(), logs.path());
    let threads = fs::read_dir(format!("/proc/{}/task", process.id())).unwrap();
    let children = threads.filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("children")).ok());
    let children: String = children.collect();
    assert_eq!(children.split_whitespace().count(), 3);

    send_signal(process.id(), Signal::KILL);
    for child in children.split_whitespace() {
        // A process that has ended has no working directory, even before it is reaped.
        eventually(|| assert!(fs::read_link(format!("/proc/{child}/cwd")).is_err()));
    }
}

#[test]
fn a_missing_or_dying_server_is_named_with_the_cause() {
    let (dir, assets) = (temp_dir(), temp_dir());
    let failure =
        || run(cluster_command(dir.path()).env("PATH", "").env("KUBEBUILDER_ASSETS", assets.path())).failure();
    assert_contains(failure(), &["found no etcd", "KUBEBUILDER_ASSETS"]);

    // A shell takes none of etcd's flags, and says so as it exits.
    for program in ["etcd", "kube-apiserver", "kube-controller-manager"] {
        std::os::unix::fs::symlink("/bin/sh", assets.path().join(program)).unwrap();
    }
    assert_contains(failure(), &["etcd stopped", "option"]);
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
}

#[test]
fn an_existing_kubeconfig_is_never_overwritten() {
    let dir = temp_dir();
    let kubeconfig = dir.path().join("kubeconfig");
    fs::write(&kubeconfig, "precious").unwrap();
    assert_contains(run(&mut cluster_command(dir.path())).failure(), &["kubeconfig exists already"]);
    assert_eq!(fs::read_to_string(kubeconfig).unwrap(), "precious");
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
