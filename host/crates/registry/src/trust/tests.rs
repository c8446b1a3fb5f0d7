//! Keyless signatures, which only the public Sigstore can make. The end-to-end tests cover keys, with cosign itself.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;
use sigstore_verify::types::SignatureBytes;

use super::*;
use crate::signature::{Signature, bundle_of};

const GITHUB: &str = "https://token.actions.githubusercontent.com";
const OF_A_FILE: &str = include_str!("../../testdata/message.sigstore.json");
const STATEMENT: &str = include_str!("../../testdata/statement.sigstore.json");

fn decoded(base64: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(base64.as_str().unwrap()).unwrap()
}

fn judged(bundle: Bundle, covered: Digest, issuer: &str, subject: &str) -> Result<String, String> {
    let entry = json!({"match": "*", "identities": [{"issuer": issuer, "subject": subject}]});
    let policy = TrustPolicy::parse(&json!({"repositories": [entry]})).unwrap();
    let signed = UnverifiedSignature {
        message: Vec::new(),
        signature: SignatureBytes::new(Vec::new()),
        keyless: Some((bundle, covered)),
    };
    policy.judge(&signed, &[&policy.rules[0]]).map_err(|error| error.to_string())
}

/// The recorded signature as cosign 2 would have stored it, and the digest of what it covers.
fn in_annotations(later_by: i64) -> (Bundle, Digest) {
    let recorded: Value = serde_json::from_str(OF_A_FILE).unwrap();
    let (material, signed) = (&recorded["verificationMaterial"], &recorded["messageSignature"]);
    let entry = &material["tlogEntries"][0];
    let number = |field: &str| entry[field].as_str().unwrap().parse::<i64>().unwrap();
    let payload = json!({
        "body": entry["canonicalizedBody"],
        "integratedTime": number("integratedTime") + later_by,
        "logIndex": number("logIndex"),
        "logID": hex::encode(decoded(&entry["logId"]["keyId"])),
    });
    let logged = json!({"SignedEntryTimestamp": entry["inclusionPromise"]["signedEntryTimestamp"], "Payload": payload});
    let annotations = [
        ("dev.cosignproject.cosign/signature", signed["signature"].as_str().unwrap().into()),
        (
            "dev.sigstore.cosign/certificate",
            Bundle::from_json(OF_A_FILE).unwrap().signing_certificate().unwrap().to_pem(),
        ),
        ("dev.sigstore.cosign/bundle", logged.to_string()),
    ];
    let covered = format!("sha256:{}", hex::encode(decoded(&signed["messageDigest"]["digest"]))).parse().unwrap();
    (bundle_of(&annotations.map(|(name, value)| (name.into(), value)).into(), covered).unwrap(), covered)
}

fn subject_of_statement() -> Digest {
    let recorded: Value = serde_json::from_str(STATEMENT).unwrap();
    let statement: Value = serde_json::from_slice(&decoded(&recorded["dsseEnvelope"]["payload"])).unwrap();
    format!("sha256:{}", statement["subject"][0]["digest"]["sha256"].as_str().unwrap()).parse().unwrap()
}

#[test]
fn a_keyless_signature_in_either_form_counts_only_for_its_issuer_its_subject_and_what_it_covers() {
    let forms = [
        (in_annotations(0), "https://github.com/trailofbits/*"),
        ((Bundle::from_json(STATEMENT).unwrap(), subject_of_statement()), "https://github.com/prefix-dev/*"),
    ];
    for ((bundle, covered), subject) in forms {
        let signer = judged(bundle.clone(), covered, GITHUB, subject).unwrap();
        assert!(signer.starts_with(subject.trim_end_matches('*')) && signer.ends_with(GITHUB), "{signer}");
        for (issuer, subject) in [("https://issuer.example.com", subject), (GITHUB, "https://github.com/example/*")] {
            assert_eq!(judged(bundle.clone(), covered, issuer, subject), Err(format!("it is signed by {signer}")));
        }
        assert!(judged(bundle, Digest::of(b"other"), GITHUB, subject).unwrap_err().contains("does not hold"));
    }
}

#[test]
fn a_log_entry_with_another_time_does_not_count() {
    let (bundle, covered) = in_annotations(1);
    assert!(judged(bundle, covered, GITHUB, "https://github.com/*").unwrap_err().contains("does not hold"));
}

#[test]
fn a_keyless_attestation_is_no_signature() {
    let refusal = Signature::Bundle(STATEMENT.into()).claim_on(subject_of_statement()).err().unwrap();
    assert_eq!(refusal.to_string(), "it is an attestation, not a signature");
}

#[test]
fn a_policy_that_cannot_be_obeyed_is_refused_with_the_place() {
    let anyone = json!([{"issuer": GITHUB, "subject": "*"}]);
    for (policy, cause) in [
        (json!({"repository": []}), "repository"),
        (json!({"repositories": [{"match": "a.test/b"}]}), "repositories[0]: give keys or identities"),
        (json!({"repositories": [{"match": "a.test/b:v1", "identities": anyone}]}), "with no tag"),
        (json!({"repositories": [{"match": "a.test/b", "identities": anyone}]}), "must say who signs"),
        (json!({"repositories": [{"match": "*", "keys": {"ci": "cosign.pub"}}]}), "keys.ci is not a public key"),
        (json!({"directories": ["plugins"]}), "not an absolute path"),
        (json!({"trustedRoot": "root.json"}), "trustedRoot"),
    ] {
        let refusal = format!("{:#}", TrustPolicy::parse(&policy).err().unwrap());
        assert!(refusal.contains(cause), "{refusal}");
    }
}
