//! The two forms in which cosign stores a signature, brought to one.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use pintle_core::Digest;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sigstore_verify::types::{Bundle, DerCertificate, SignatureBytes, SignatureContent};

/// The predicate type of a statement that is a signature. Any other is an attestation, and may say anything.
const SIGNS: &str = "https://sigstore.dev/cosign/sign/v1";
const SIMPLE_SIGNS: &str = "cosign container image signature";
const SIGNATURE: &str = "dev.cosignproject.cosign/signature";
const CERTIFICATE: &str = "dev.sigstore.cosign/certificate";
const LOG_ENTRY: &str = "dev.sigstore.cosign/bundle";

/// As the registry has it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Signature {
    /// From cosign 2.
    Simple { payload: String, annotations: BTreeMap<String, String> },
    /// From cosign 3.
    Bundle(String),
}

/// A signature that claims to be of the artifact. Nothing in it has been verified.
pub(crate) struct UnverifiedSignature {
    pub message: Vec<u8>,
    pub signature: SignatureBytes,
    /// If it has a certificate: the bundle, and the digest of what that must cover.
    pub keyless: Option<(Bundle, Digest)>,
}

impl Signature {
    pub fn claim_on(&self, artifact: Digest) -> anyhow::Result<UnverifiedSignature> {
        match self {
            Self::Simple { payload, annotations } => {
                let critical = serde_json::from_str::<Value>(payload).context("it cannot be read")?["critical"].take();
                ensure!(critical["type"] == SIMPLE_SIGNS, "it is not a cosign signature");
                ensure!(critical["image"]["docker-manifest-digest"] == json!(artifact), "it is of another artifact");
                let signature = SignatureBytes::from_base64(annotations.get(SIGNATURE).context("it is empty")?)?;
                let covered = Digest::of(payload.as_bytes());
                // A signature by a key may have a certificate too, and then no log entry.
                let is_keyless = [CERTIFICATE, LOG_ENTRY].iter().all(|name| annotations.contains_key(*name));
                let bundle = is_keyless.then(|| bundle_of(annotations, covered).context("it cannot be read"));
                let keyless = bundle.transpose()?.map(|bundle| (bundle, covered));
                Ok(UnverifiedSignature { message: payload.clone().into(), signature, keyless })
            }
            Self::Bundle(json) => {
                let bundle = Bundle::from_json(json).context("it cannot be read")?;
                let SignatureContent::DsseEnvelope(envelope) = &bundle.content else {
                    bail!("it is not of a manifest")
                };
                let statement: Value =
                    serde_json::from_slice(envelope.payload.as_bytes()).context("it cannot be read")?;
                ensure!(statement["predicateType"] == SIGNS, "it is an attestation, not a signature");
                let mut subjects = statement["subject"].as_array().into_iter().flatten();
                ensure!(subjects.any(|it| it["digest"]["sha256"] == artifact.hex()), "it is of another artifact");
                let (message, signature) = (envelope.pae(), envelope.signature.sig.clone());
                Ok(UnverifiedSignature {
                    message,
                    signature,
                    keyless: bundle.signing_certificate().is_some().then_some((bundle, artifact)),
                })
            }
        }
    }
}

/// The annotations of cosign 2 hold what the first version of a Sigstore bundle does.
pub(crate) fn bundle_of(annotations: &BTreeMap<String, String>, payload: Digest) -> anyhow::Result<Bundle> {
    let certificate = DerCertificate::from_pem(&annotations[CERTIFICATE])?;
    let entry: Value = serde_json::from_str(&annotations[LOG_ENTRY])?;
    let (promise, entry) = (&entry["SignedEntryTimestamp"], &entry["Payload"]);
    let base64_of = |hex: &str| anyhow::Ok(BASE64_STANDARD.encode(hex::decode(hex)?));
    let bundle = json!({
        "mediaType": "application/vnd.dev.sigstore.bundle+json;version=0.1",
        "verificationMaterial": {
            "x509CertificateChain": {"certificates": [{"rawBytes": certificate}]},
            "tlogEntries": [{
                "logIndex": entry["logIndex"].to_string(),
                "logId": {"keyId": base64_of(entry["logID"].as_str().unwrap_or_default())?},
                "kindVersion": {"kind": "hashedrekord", "version": "0.0.1"},
                "integratedTime": entry["integratedTime"].to_string(),
                "inclusionPromise": {"signedEntryTimestamp": promise},
                "canonicalizedBody": entry["body"],
            }],
        },
        "messageSignature": {
            "messageDigest": {"algorithm": "SHA2_256", "digest": base64_of(&payload.hex())?},
            "signature": annotations.get(SIGNATURE),
        },
    });
    Ok(Bundle::from_json(&bundle.to_string())?)
}
