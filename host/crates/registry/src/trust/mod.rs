//! Whose signatures count, and for which repositories. docs/signatures.md has the format.

#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail, ensure};
use pintle_core::{Digest, manifest::Flaw};
use serde::Deserialize;
use serde_json::Value;
use sigstore_verify::{
    VerificationPolicy, Verifier,
    crypto::VerificationKey,
    trust_root::{SIGSTORE_PRODUCTION_TRUSTED_ROOT, TrustedRoot},
    types::{Bundle, DerPublicKey, Sha256Hash},
};
use wildmatch::WildMatchPattern;

use crate::{Evidence, Reference, signature::UnverifiedSignature};

/// Only `*` is special, and stands for any text.
type Pattern = WildMatchPattern<'*', '\0'>;

/// Why the policy lets a component not run.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Untrusted(pub String);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a map")]
struct Document {
    #[serde(default)]
    repositories: Vec<Entry>,
    #[serde(default)]
    directories: Vec<PathBuf>,
    /// JSON, or a string that holds it.
    trusted_root: Option<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map")]
struct Entry {
    r#match: String,
    #[serde(default)]
    keys: BTreeMap<String, String>,
    #[serde(default)]
    identities: Vec<Identity>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map with an issuer and a subject")]
struct Identity {
    issuer: String,
    subject: String,
}

pub struct TrustPolicy {
    rules: Vec<Rule>,
    directories: Vec<PathBuf>,
    verifier: Verifier,
    /// A private Sigstore may have no log of certificates.
    has_certificate_log: bool,
}

struct Rule {
    repositories: Pattern,
    keys: Vec<(String, VerificationKey)>,
    identities: Vec<Identity>,
}

impl TrustPolicy {
    pub fn parse(document: &Value) -> anyhow::Result<Self> {
        let Document { repositories, directories, trusted_root } = Flaw::unless_shaped(document)?;
        let rule = |(index, entry)| Rule::new(entry).with_context(|| format!("repositories[{index}]"));
        let rules = repositories.into_iter().enumerate().map(rule).collect::<anyhow::Result<_>>()?;
        if let Some(relative) = directories.iter().find(|dir| dir.is_relative()) {
            bail!("directories: {} is not an absolute path", relative.display());
        }
        let root = match trusted_root {
            None => TrustedRoot::from_json(SIGSTORE_PRODUCTION_TRUSTED_ROOT),
            Some(Value::String(json)) => TrustedRoot::from_json(&json),
            Some(json) => TrustedRoot::from_json(&json.to_string()),
        };
        let root = root.context("trustedRoot")?;
        let verifier = Verifier::new(&root).context("trustedRoot")?;
        Ok(Self { rules, directories, verifier, has_certificate_log: !root.ctlogs.is_empty() })
    }

    /// `path` must have no link in it.
    pub fn check_file(&self, path: &Path) -> Result<(), Untrusted> {
        let mut directories = self.directories.iter().filter_map(|dir| dir.canonicalize().ok());
        let refusal = "a file has no signature, and this one is in none of the trust policy's directories";
        directories.any(|dir| path.starts_with(dir)).then_some(()).ok_or_else(|| Untrusted(refusal.into()))
    }

    /// Refuses what no signature could help, before the registry is asked for any.
    pub fn check_repository(&self, reference: &Reference) -> Result<(), Untrusted> {
        self.rules_for(&format!("{}/{}", reference.registry(), reference.repository())).map(drop)
    }

    /// Who has signed an artifact that holds this component, of those who are trusted for its repository.
    pub fn signer_of(&self, component: Digest, evidence: &Evidence) -> Result<String, Untrusted> {
        let (rules, artifact) = (self.rules_for(&evidence.repository)?, evidence.artifact());
        if !evidence.holds(component) {
            return Err(Untrusted(format!("the artifact {artifact} does not hold the component {component}")));
        }
        let mut refusals = Vec::new();
        for signature in &evidence.signatures {
            match signature.claim_on(artifact).and_then(|signed| self.judge(&signed, &rules)) {
                Ok(signer) => return Ok(signer),
                Err(refusal) => refusals.push(format!("{refusal:#}")),
            }
        }
        refusals.dedup();
        Err(Untrusted(match refusals.is_empty() {
            true => format!("the artifact {artifact} is not signed"),
            false => format!("the artifact {artifact} has no trusted signature: {}", refusals.join("; ")),
        }))
    }

    fn rules_for(&self, repository: &str) -> Result<Vec<&Rule>, Untrusted> {
        let rules: Vec<_> = self.rules.iter().filter(|rule| rule.repositories.matches(repository)).collect();
        let refusal = || Untrusted(format!("the trust policy names no signer for {repository}"));
        (!rules.is_empty()).then_some(rules).ok_or_else(refusal)
    }

    /// A key needs no log entry. A certificate does, since only that shows that it was used while it was valid.
    fn judge(&self, signed: &UnverifiedSignature, rules: &[&Rule]) -> anyhow::Result<String> {
        let mut keys = rules.iter().flat_map(|rule| &rule.keys);
        if let Some((name, _)) = keys.find(|(_, key)| key.verify(&signed.message, &signed.signature).is_ok()) {
            return Ok(format!("the key {name}"));
        }
        let (bundle, covered) = signed.keyless.as_ref().context("it is signed by another key")?;
        let Identity { issuer, subject } = self.identity_in(bundle, *covered)?;
        let mut trusted = rules.iter().flat_map(|rule| &rule.identities);
        let is_trusted = trusted.any(|it| it.issuer == issuer && Pattern::new(&it.subject).matches(&subject));
        ensure!(is_trusted, "it is signed by {subject} of {issuer}");
        Ok(format!("{subject} of {issuer}"))
    }

    fn identity_in(&self, bundle: &Bundle, covered: Digest) -> anyhow::Result<Identity> {
        let policy = VerificationPolicy::any_identity();
        let policy = if self.has_certificate_log { policy } else { policy.skip_sct() };
        let verified = self.verifier.verify(Sha256Hash::from_hex(&covered.hex())?, bundle, &policy);
        let verified = verified.map_err(|error| anyhow!("its certificate or log entry does not hold: {error}"))?;
        let (issuer, subject) = verified.issuer().zip(verified.identity()).context("its certificate names nobody")?;
        Ok(Identity { issuer: issuer.into(), subject: subject.as_str().into() })
    }
}

impl Rule {
    fn new(Entry { r#match: pattern, keys, identities }: Entry) -> anyhow::Result<Self> {
        let has_more = pattern.contains('@') || pattern.split_once('/').is_some_and(|(_, path)| path.contains(':'));
        ensure!(
            pattern == "*" || (pattern.contains('/') && !has_more),
            "match must be REGISTRY/REPOSITORY, with no tag"
        );
        ensure!(!keys.is_empty() || !identities.is_empty(), "give keys or identities");
        ensure!(identities.iter().all(|it| !it.subject.trim_matches('*').is_empty()), "a subject must say who signs");
        let key = |(name, pem): (String, String)| {
            let parse = || anyhow::Ok(VerificationKey::from_spki(&DerPublicKey::from_pem(&pem)?)?);
            parse().with_context(|| format!("keys.{name} is not a public key in PEM")).map(|key| (name, key))
        };
        let keys = keys.into_iter().map(key).collect::<anyhow::Result<_>>()?;
        Ok(Self { repositories: Pattern::new(&pattern), keys, identities })
    }
}
