//! How each server is configured. They all run in the cluster's folder, so paths are relative.

use crate::{credentials::User, site::Site};

pub const AUDIT_LOG: &str = "audit.log";
pub const ETCD_DATA: &str = "etcd";

pub const BASIC_CONTROLLERS: [&str; 4] = ["garbagecollector", "namespace", "serviceaccount", "clusterrole-aggregation"];

pub const WORKLOAD_CONTROLLERS: [&str; 6] = ["deployment", "replicaset", "statefulset", "daemonset", "job", "cronjob"];

/// The files that the flags name, with their content.
pub fn files(site: &Site, users: &[User]) -> [(&'static str, String); 8] {
    let keys = &site.credentials;
    let built_in = [&keys.admin, &keys.controller_manager];
    let tokens = built_in.into_iter().chain(users).map(User::token_line);
    let audit_policy = serde_json::json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "rules": [
            {"level": "None", "users": ["system:apiserver", built_in[0].name, built_in[1].name]},
            {"level": "Metadata"},
        ],
    });
    [
        ("ca.crt", keys.ca.clone()),
        ("serving.crt", keys.serving_certificate.clone()),
        ("serving.key", keys.serving_key.clone()),
        ("accounts.key", keys.service_account_key.clone()),
        ("accounts.pub", keys.service_account_public_key.clone()),
        ("tokens.csv", tokens.collect()),
        ("audit-policy.json", audit_policy.to_string()),
        ("controller-manager.kubeconfig", keys.kubeconfig(&site.url(), &keys.controller_manager)),
    ]
}

pub fn etcd(site: &Site) -> Vec<String> {
    let clients = format!("http://{}", site.etcd_port.address());
    let peers = format!("http://{}", site.etcd_peer_port.address());
    owned(&[
        &format!("--data-dir={ETCD_DATA}"),
        &format!("--listen-client-urls={clients}"),
        &format!("--advertise-client-urls={clients}"),
        &format!("--listen-peer-urls={peers}"),
        &format!("--initial-advertise-peer-urls={peers}"),
        &format!("--initial-cluster=default={peers}"),
        // The data is thrown away at the end, so it need never reach the disk.
        "--unsafe-no-fsync",
    ])
}

pub fn api_server(site: &Site) -> Vec<String> {
    let mut flags = owned(&[
        &format!("--etcd-servers=http://{}", site.etcd_port.address()),
        &format!("--secure-port={}", site.api_port.address().port()),
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        // The Service `kubernetes` may not have a loopback endpoint.
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.0.0.0/16",
        "--tls-cert-file=serving.crt",
        "--tls-private-key-file=serving.key",
        "--client-ca-file=ca.crt",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-account-key-file=accounts.pub",
        "--service-account-signing-key-file=accounts.key",
        // It refuses Pods until the controller manager has given their namespace an account.
        "--disable-admission-plugins=ServiceAccount",
        // These three cost CPU, and do nothing for a cluster with one user.
        "--enable-priority-and-fairness=false",
        "--etcd-count-metric-poll-period=0",
        "--profiling=false",
    ]);
    if site.audit {
        flags.extend(owned(&[
            "--audit-policy-file=audit-policy.json",
            &format!("--audit-log-path={AUDIT_LOG}"),
            // In megabytes. Readers count on one file, so it must never be rotated.
            "--audit-log-maxsize=1000000",
        ]));
    }
    flags
}

pub fn controller_manager(site: &Site, controllers: &[&str]) -> Vec<String> {
    owned(&[
        &format!("--kubeconfig={}", site.dir.path().join("controller-manager.kubeconfig").display()),
        &format!("--controllers={}", controllers.join(",")),
        // The volume controllers would make this folder under /usr.
        "--flex-volume-plugin-dir=flex",
        "--secure-port=0",
        "--leader-elect=false",
        "--kube-api-qps=200",
        "--kube-api-burst=400",
    ])
}

fn owned(flags: &[&str]) -> Vec<String> {
    flags.iter().map(ToString::to_string).collect()
}
