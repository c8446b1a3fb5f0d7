//! The rules that a manifest of the right shape can still break.

use std::{fmt::Display, ops::RangeInclusive};

use serde::de::DeserializeOwned;
use serde_json::Value;
use smol_str::SmolStr;

use super::{
    AdmissionRule, CanarySpec, ClusterSource, ComponentSource, KeyRef, PredicateSpec, Spec,
    limits::{
        CANARY_DURATION, CANARY_PERCENT, HOOK_TIMEOUT, MAX_ALLOWED_HOSTS, MAX_CANARY_KEYS, MAX_HOOK_ENTRIES,
        MAX_NAME_BYTES, MAX_PREDICATES, MAX_SECRETS, MAX_SHARDS, MEMORY, TIMEOUT, WORKERS, WRITES_PER_MINUTE,
    },
};
use crate::{Grant, HostPattern, builtin::Builtin, units};

/// What is wrong with a manifest, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}{}{message}", if field.is_empty() { "" } else { ": " })]
pub struct Flaw {
    /// Such as `spec.grants[2].verbs`. Empty for the whole document.
    pub field: String,
    pub message: String,
}

impl Flaw {
    pub fn new(field: impl Display, message: impl Display) -> Self {
        Self { field: field.to_string(), message: message.to_string() }
    }

    /// The same flaw, as seen from the value that holds this one in `field`.
    pub fn within(self, field: impl Display) -> Self {
        Self::new(format!("{field}.{}", self.field).trim_matches('.'), self.message)
    }

    /// Deserializes `value`, or tells which field is in the way.
    pub fn unless_shaped<T: DeserializeOwned>(value: &Value) -> Result<T, Self> {
        serde_path_to_error::deserialize(value).map_err(|error| {
            let message = error.inner().to_string();
            Self::new(error.path().to_string().trim_matches('.'), suggest(&message).unwrap_or(message))
        })
    }
}

/// Puts the nearest name in place of serde's list of all that it expected.
fn suggest(message: &str) -> Option<String> {
    let (unknown, expected) = message.strip_prefix("unknown field `")?.rsplit_once("`, expected ")?;
    let distance = |known: &&str| strsim::damerau_levenshtein(&known.to_lowercase(), &unknown.to_lowercase());
    let nearest = expected.split('`').skip(1).step_by(2).min_by_key(distance)?;
    Some(format!("unknown field `{unknown}`; the nearest known one is `{nearest}`"))
}

/// A controller's name is also an object's name, a label's value and part of a file's name.
pub fn validate_name(name: &str) -> Result<(), Flaw> {
    require(
        name.len() <= MAX_NAME_BYTES && is_subdomain(name),
        "metadata.name",
        format_args!(
            "{name:?} is not up to {MAX_NAME_BYTES} lower-case letters and digits, with `-` and `.` between them"
        ),
    )
}

impl Spec {
    /// The flaw's field starts with `spec`.
    pub fn validate(&self) -> Result<(), Flaw> {
        self.validate_fields().map_err(|flaw| flaw.within("spec"))
    }

    fn validate_fields(&self) -> Result<(), Flaw> {
        source(&self.reconciler).map_err(|flaw| flaw.within("reconciler"))?;
        require(self.predicates.len() <= MAX_PREDICATES, "predicates", format_args!("give at most {MAX_PREDICATES}"))?;
        for (index, entry) in self.predicates.iter().enumerate() {
            predicate(entry).map_err(|flaw| flaw.within(format_args!("predicates[{index}]")))?;
        }
        for (name, entry) in &self.clusters {
            cluster(name, entry).map_err(|flaw| flaw.within(format_args!("clusters.{name}")))?;
        }
        for (index, rule) in self.grants.0.iter().enumerate() {
            grant(rule, self).map_err(|flaw| flaw.within(format_args!("grants[{index}]")))?;
        }
        for (field, entries) in [("admission", self.admission.len()), ("conversion", self.conversion.len())] {
            require(entries <= MAX_HOOK_ENTRIES, field, format_args!("give at most {MAX_HOOK_ENTRIES}"))?;
        }
        for (index, rule) in self.admission.iter().enumerate() {
            admission(rule).map_err(|flaw| flaw.within(format_args!("admission[{index}]")))?;
        }
        for (index, name) in self.conversion.iter().enumerate() {
            let is_crd = is_subdomain(name) && name.matches('.').count() >= 2;
            let advice = format_args!("{name:?} is not a CRD's name such as widgets.example.com");
            require(is_crd, format_args!("conversion[{index}]"), advice)?;
        }
        if let Some(account) = &self.service_account {
            object_ref(&account.namespace, &account.name).map_err(|flaw| flaw.within("serviceAccount"))?;
        }
        if let Some(lease) = &self.lease {
            object_ref(&lease.namespace, &lease.name).map_err(|flaw| flaw.within("lease"))?;
            require(self.shards <= 1, "shards", "must be 1 with spec.lease, which only one replica can hold")?;
            for access in lease.accesses() {
                require(self.grants.allows(&access), "lease", format_args!("to hold it, the grants need {access}"))?;
            }
        }
        require(self.secrets.len() <= MAX_SECRETS, "secrets", format_args!("give at most {MAX_SECRETS}"))?;
        for (name, entry) in &self.secrets {
            secret(name, entry).map_err(|flaw| flaw.within(format_args!("secrets.{name}")))?;
        }
        let hosts = &self.allowed_hosts.0;
        require(hosts.len() <= MAX_ALLOWED_HOSTS, "allowedHosts", format_args!("give at most {MAX_ALLOWED_HOSTS}"))?;
        for (index, entry) in hosts.iter().enumerate() {
            // The entry is not quoted: it may be a whole URL, with a token in it.
            HostPattern::parse(entry).map_err(|cause| Flaw::new(format_args!("allowedHosts[{index}]"), cause))?;
        }
        between("workers", self.workers, WORKERS, |workers| workers.to_string())?;
        between("shards", self.shards, 1..=MAX_SHARDS, |shards| shards.to_string())?;
        if let Some(writes) = self.limits.writes_per_minute {
            between("limits.writesPerMinute", writes, WRITES_PER_MINUTE, |writes| writes.to_string())?;
        }
        self.canary.as_ref().map_or(Ok(()), canary).map_err(|flaw| flaw.within("canary"))?;
        between("limits.memory", self.limits.memory, MEMORY, units::format_quantity)?;
        between("limits.timeout", self.limits.timeout, TIMEOUT, units::format_duration)
    }
}

fn source(source: &ComponentSource) -> Result<(), Flaw> {
    match source {
        ComponentSource::File(path) => require(path.file_name().is_some(), "file", "name a file"),
        ComponentSource::ConfigMap(entry) => key_ref(entry).map_err(|flaw| flaw.within("configMap")),
        ComponentSource::Oci(artifact) => {
            if let Err(error) = artifact.reference.parse::<oci_spec::distribution::Reference>() {
                let form = "REGISTRY/REPOSITORY:TAG or REGISTRY/REPOSITORY@sha256:HEX";
                return Err(Flaw::new("oci", format_args!("{:?} is not {form}: {error}", artifact.reference)));
            }
            let Some(secret) = &artifact.pull_secret else { return Ok(()) };
            object_ref(&secret.namespace, &secret.name).map_err(|flaw| flaw.within("pullSecret"))
        }
    }
}

fn predicate(predicate: &PredicateSpec) -> Result<(), Flaw> {
    require(!predicate.kinds.is_empty(), "kinds", r#"name a kind, or all with {group: "*", kind: "*"}"#)?;
    for (index, pattern) in predicate.kinds.iter().enumerate() {
        require(!pattern.kind.is_empty(), format_args!("kinds[{index}].kind"), "name a kind")?;
        api_group(format_args!("kinds[{index}].group"), &pattern.group)?;
    }
    if let Some(name) = &predicate.builtin {
        Builtin::new(name, &predicate.config).map_err(|cause| Flaw::new("builtin", cause))?;
    }
    predicate.source.as_ref().map_or(Ok(()), source)
}

fn cluster(name: &str, source: &ClusterSource) -> Result<(), Flaw> {
    require(is_label(name), "", "a cluster's name is up to 63 lower-case letters and digits, with `-` between them")?;
    match source {
        ClusterSource::Kubeconfig(path) => require(path.file_name().is_some(), "kubeconfig", "name a file"),
        ClusterSource::Secret(entry) => key_ref(entry).map_err(|flaw| flaw.within("secret")),
    }
}

fn secret(name: &str, entry: &KeyRef) -> Result<(), Flaw> {
    let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    require(is_word && (1..=63).contains(&name.len()), "", "a secret's name is up to 63 letters, digits, `-` and `_`")?;
    key_ref(entry)
}

fn canary(canary: &CanarySpec) -> Result<(), Flaw> {
    between("percent", canary.percent, CANARY_PERCENT, |percent| percent.to_string())?;
    between("duration", canary.duration, CANARY_DURATION, units::format_duration)?;
    between("minKeys", canary.min_keys, 1..=MAX_CANARY_KEYS, |keys| keys.to_string())?;
    between("maxFailedKeys", canary.max_failed_keys, 0..=MAX_CANARY_KEYS, |keys| keys.to_string())
}

fn grant(grant: &Grant, spec: &Spec) -> Result<(), Flaw> {
    scope(&grant.api_groups, &grant.resources, &grant.namespaces)?;
    require(!grant.verbs.is_empty(), "verbs", "name a verb")?;
    let is_known = grant.cluster.is_empty() || spec.clusters.contains_key(&grant.cluster);
    require(is_known, "cluster", format_args!("spec.clusters has no {:?}", grant.cluster))
}

fn admission(rule: &AdmissionRule) -> Result<(), Flaw> {
    scope(&rule.api_groups, &rule.resources, &rule.namespaces)?;
    require(!rule.operations.is_empty(), "operations", "name an operation, such as CREATE")?;
    let is_spared = rule.api_groups.iter().any(|group| group == "admissionregistration.k8s.io");
    require(!is_spared, "apiGroups", "the API server calls no webhook for admissionregistration.k8s.io")?;
    between("timeout", rule.timeout, HOOK_TIMEOUT, units::format_duration)
}

/// Refuses a rule that could never match anything.
fn scope(groups: &[SmolStr], resources: &[SmolStr], namespaces: &[SmolStr]) -> Result<(), Flaw> {
    require(!groups.is_empty(), "apiGroups", r#"name a group; the core group is """#)?;
    require(!resources.is_empty(), "resources", "name a resource")?;
    for group in groups {
        api_group("apiGroups", group)?;
    }
    for resource in resources {
        let is_plural = !resource.is_empty() && !resource.contains(char::is_uppercase);
        require(is_plural, "resources", format_args!("{resource:?} is not a lower-case plural such as configmaps"))?;
    }
    for namespace in namespaces {
        let advice = "leave the field out to cover them all";
        require(is_label(namespace), "namespaces", format_args!("{namespace:?} is not a namespace's name; {advice}"))?;
    }
    Ok(())
}

fn api_group(field: impl Display, group: &str) -> Result<(), Flaw> {
    let is_group = matches!(group, "" | "*") || is_subdomain(group);
    require(is_group, field, format_args!("{group:?} is not an API group such as apps, without a version"))
}

fn key_ref(KeyRef { namespace, name, key }: &KeyRef) -> Result<(), Flaw> {
    object_ref(namespace, name)?;
    require(!key.is_empty(), "key", "name a key")
}

fn object_ref(namespace: &str, name: &str) -> Result<(), Flaw> {
    require(is_label(namespace), "namespace", format_args!("{namespace:?} is not a namespace's name"))?;
    require(is_subdomain(name), "name", format_args!("{name:?} is not an object's name"))
}

fn between<T: PartialOrd + Copy>(
    field: &str,
    value: T,
    range: RangeInclusive<T>,
    spell: fn(T) -> String,
) -> Result<(), Flaw> {
    let [given, least, most] = [value, *range.start(), *range.end()].map(spell);
    require(range.contains(&value), field, format_args!("{given} is not between {least} and {most}"))
}

pub(super) fn require(holds: bool, field: impl Display, otherwise: impl Display) -> Result<(), Flaw> {
    if holds { Ok(()) } else { Err(Flaw::new(field, otherwise)) }
}

pub(crate) fn is_label(text: &str) -> bool {
    text.len() <= 63 && !text.contains('.') && is_subdomain(text)
}

pub(super) fn is_subdomain(text: &str) -> bool {
    let is_part = |part: &str| {
        !part.is_empty()
            && part.trim_matches('-') == part
            && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    text.len() <= 253 && text.split('.').all(is_part)
}
