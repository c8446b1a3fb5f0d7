//! Certificates that the host renews, and those that someone else issues.

use super::{replicas::during_stream, *};

const SWITCHED: &[&str] = &["serving webhooks with a new certificate"];

fn issue(stage: &Stage, host: &str) {
    let made = rcgen::generate_simple_self_signed([host.into()]).unwrap();
    let data =
        json!({"tls.crt": made.cert.pem(), "tls.key": made.signing_key.serialize_pem(), "ca.crt": made.cert.pem()});
    cluster().apply(
        json!({"kind": "Secret", "metadata": {"name": format!("{}-issued", stage.api.namespace)}, "stringData": data}),
    );
}

#[test]
fn its_own_certificate_is_renewed_with_age() {
    let stage = Stage::with(|host| host.timer("certificate-lifetime", "15s"));
    stage.load("", "");
    eventually(|| assert!(stage.host.log_lines(SWITCHED).len() >= 2));
    eventually(|| assert_contains(stage.refusal_of("size: 11"), &["too large"]));
}

#[test]
fn an_issued_certificate_is_followed_and_a_wrong_one_is_not() {
    let api = cluster().new_namespace();
    let flag = format!("--webhook-cert-secret={}-issued", api.namespace);
    let stage = Stage::within(api, |host| host.args(&[&flag]));
    stage.host.write_manifest(NAME, &stage.spec("", ""));
    assert_eq!(stage.host.wait_for_problem(NAME, &["cannot use the Secret"])["reason"], "InvalidCertificate");
    assert_eq!(stage.webhooks("Validating"), [] as [Value; 0]);
    issue(&stage, "127.0.0.1");
    stage.load("", "");

    during_stream(&stage, |progress| {
        issue(&stage, "elsewhere.example.com");
        stage.host.wait_for_log(&["InvalidCertificate", "127.0.0.1"]);
        progress();
        issue(&stage, "127.0.0.1");
        eventually(|| assert_eq!(stage.host.log_lines(SWITCHED).len(), 2));
    });
}
