//! Credentials are renewed while the host runs, as kubectl renews them.

use std::fs;

use axum::{Json, response::IntoResponse};
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use rustls::pki_types::{CertificateDer, pem::PemObject};

use super::kubeconfigs::{command, host, kubeconfig, save};
use crate::rig::*;

const VERSION: &str = "client.authentication.k8s.io/v1";

/// It stands for election, so it keeps sending requests, and by two clients.
fn start(host: &Host, user: &str) {
    save(host, "config", kubeconfig(host, user));
    let mut command = command(host, "kube/config");
    command.args(["--leader-elect", "--leader-election-id", &unique("lease"), "--leader-election-retry-period=100ms"]);
    command.args(["--timer", "retry-cap=200ms", "--timer", "watch-timeout=1s"]);
    host.spawn(command);
}

fn wait_until_signed_in_as(host: &Host, user: &User) {
    for resource in ["leases", "apiservices"] {
        eventually(|| assert!(!host.cluster().requests_by(&[&user.name]).resource(resource).is_empty(), "{resource}"));
    }
}

#[test]
fn a_credential_plugin_runs_again_after_a_401_and_on_expiry_and_not_otherwise() {
    let host = host();
    let [first, second, third] = [(); 3].map(|()| host.cluster().unrestricted_user());
    let issue = |status: Value| {
        save(&host, "answer", json!({"apiVersion": VERSION, "kind": "ExecCredential", "status": status}).to_string());
    };
    save(&host, "login", "#!/bin/sh\necho \"$KUBERNETES_EXEC_INFO\" >> kube/runs\ncat kube/answer\n");
    let runs = || fs::read_to_string(host.dir().join("kube/runs")).unwrap();

    issue(json!({"token": "revoked"}));
    start(&host, &format!("{{exec: {{apiVersion: {VERSION}, command: ./login, provideClusterInfo: true}}}}"));
    host.wait_for_log(&["Unauthorized"]);
    assert_contains(runs(), &[VERSION, &host.cluster().address().to_string()]);

    let past = "2020-01-01T00:00:00Z";
    issue(json!({"token": first.token, "expirationTimestamp": past}));
    wait_until_signed_in_as(&host, &first);
    let (chain, key) = host.cluster().client_certificate(&second);
    issue(json!({"clientCertificateData": chain, "clientKeyData": key, "expirationTimestamp": past}));
    wait_until_signed_in_as(&host, &second);
    issue(json!({"token": third.token}));
    wait_until_signed_in_as(&host, &third);

    let (settled, renewals) = (runs(), || host.cluster().requests_by(&[&third.name]).resource("leases").writes().len());
    eventually(|| assert!(renewals() > 20));
    assert_eq!(runs(), settled);
}

#[test]
fn a_client_certificate_is_read_again_when_its_files_are_replaced() {
    let host = host();
    let [first, second] = [(); 2].map(|()| host.cluster().unrestricted_user());
    let [(chain, key), (next_chain, next_key)] = [&first, &second].map(|user| host.cluster().client_certificate(user));
    save(&host, "client.crt", chain);
    save(&host, "client.key", key);
    start(&host, "{client-certificate: client.crt, client-key: client.key}");
    wait_until_signed_in_as(&host, &first);

    save(&host, "client.crt", next_chain);
    host.wait_for_log(&["cannot use the new client certificate"]);
    save(&host, "client.key", next_key);
    wait_until_signed_in_as(&host, &second);
    assert!(!host.log().contains("Unauthorized"), "the old pair serves until the new one is whole");
}

#[test]
fn a_certificate_of_x509_version_1_is_refused_by_name() {
    let host = host();
    let (chain, key) = host.cluster().client_certificate(host.user());
    let mut der = CertificateDer::from_pem_slice(chain.as_bytes()).unwrap().to_vec();
    let version_3 = memchr::memmem::find(&der, &[0xa0, 3, 2, 1, 2]).unwrap();
    der[version_3 + 4] = 0;
    save(
        &host,
        "client.crt",
        format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", BASE64_STANDARD.encode(der)),
    );
    save(&host, "client.key", key);
    save(&host, "config", kubeconfig(&host, "{client-certificate: client.crt, client-key: client.key}"));
    assert_contains(run(&mut command(&host, "kube/config")).failure(), &["X.509 version 1"]);
}

#[test]
fn an_oidc_token_is_renewed_once_for_all_clients_and_saved_in_the_kubeconfig() {
    let host = host();
    let token = host.user().token.clone();
    let issuer = WebServer::answering(move |visit| match visit.target.as_str() {
        "/token" => Json(json!({"id_token": token, "refresh_token": "second-refresh"})).into_response(),
        _ => Json(json!({"token_endpoint": format!("http://{}/token", visit.header("host"))})).into_response(),
    });
    let expired = format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp":1}"#));
    let config = json!({
        "idp-issuer-url": issuer.url("/"),
        "idp-certificate-authority-data": BASE64_STANDARD.encode(host.cluster().ca()),
        "client-id": "kubectl",
        "id-token": expired,
        "refresh-token": "first-refresh",
    });
    let user = json!({"auth-provider": {"name": "oidc", "config": config}}).to_string() + " # mine";
    start(&host, &user);
    wait_until_signed_in_as(&host, host.user());

    assert_eq!(issuer.log(), ["GET /.well-known/openid-configuration", "POST /token"]);
    assert_eq!(issuer.visits()[1].body, b"grant_type=refresh_token&refresh_token=first-refresh&client_id=kubectl");
    let renewed = user.replace(&expired, &host.user().token).replace("first-refresh", "second-refresh");
    assert_eq!(fs::read_to_string(host.dir().join("kube/config")).unwrap(), kubeconfig(&host, &renewed));
}

#[test]
fn requests_name_the_host_and_each_warning_of_the_server_is_logged_once() {
    let bench = Bench::running("");
    bench.config_map("settings", "");
    let patch = |field: &str| json!({"patch": {"kind": "ConfigMap", "name": "settings", "body": {field: 1}}});
    bench.results_of(&json!([patch("one"), patch("one"), patch("two")]).to_string());

    let warnings = Vec::from_iter(bench.host.log_lines(&["warns"]).into_iter().map(|mut line| line["message"].take()));
    assert_eq!(warnings, ["one", "two"].map(|field| format!(r#"the API server warns: unknown field "{field}""#)));
    assert!(bench.host.requests().iter().all(|request| request.user_agent.starts_with("pintle/0.")));
}
