//! What a guest can ask of the API server, and what it can answer a reconcile with.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use smol_str::SmolStr;

use crate::{ApiError, FieldSelector, Key, KindRef, LabelSelector, Projection, Query, reason};

/// A read's selectors outlast the call, in its subscription.
const MAX_OPTIONS_BYTES: usize = 8 << 10;

#[derive(Clone, Debug)]
pub struct Target {
    pub kind: KindRef,
    pub namespace: SmolStr,
    pub name: SmolStr,
    pub subresource: SmolStr,
}

impl Target {
    /// A whole object in the host's own cluster.
    pub fn of(resource: &super::Resource, namespace: &str, name: &str) -> Self {
        Self::named(KindRef::of("", resource), namespace, name)
    }

    pub fn named(kind: KindRef, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.into(), name: name.into(), subresource: SmolStr::default() }
    }

    /// The object, whatever the version or the subresource.
    pub fn key(&self) -> Key {
        let KindRef { cluster, group, kind, .. } = self.kind.clone();
        Key { cluster, group, kind, namespace: self.namespace.clone(), name: self.name.clone() }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ReadOptions {
    pub label_selector: LabelSelector,
    pub field_selector: FieldSelector,
    pub metadata_only: bool,
    pub managed_fields: bool,
    pub unsubscribed: bool,
    pub unseen_by: Option<SmolStr>,
    /// For the host's own reads, on which only writes with preconditions rest. They need no confirming.
    #[serde(skip)]
    pub guarded: bool,
    /// For a guest's own read: the number under which the host will report what the guest looked at.
    #[serde(skip)]
    pub tracked: Option<u32>,
}

impl ReadOptions {
    pub fn into_parts(self, namespace: &str) -> (Query, Projection) {
        (
            Query { namespace: namespace.into(), labels: self.label_selector, fields: self.field_selector },
            Projection { metadata_only: self.metadata_only, managed_fields: self.managed_fields },
        )
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct WriteOptions {
    #[serde(deserialize_with = "unless_empty")]
    pub uid: Option<String>,
    #[serde(deserialize_with = "unless_empty")]
    pub resource_version: Option<String>,
    pub force: bool,
    #[serde(deserialize_with = "field_manager")]
    pub field_manager: Option<String>,
    pub field_validation: Option<FieldValidation>,
    pub propagation: Option<Propagation>,
    pub grace_period_seconds: Option<u32>,
    pub dry_run: bool,
    /// Why it deletes, for the log.
    #[serde(deserialize_with = "unless_empty")]
    pub reason: Option<String>,
    /// The answer keeps `managedFields`.
    pub managed_fields: bool,
}

fn unless_empty<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.filter(|text| !text.is_empty()))
}

/// The host tells its own children and status by their managers, so no plugin may pass for another.
fn field_manager<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    match unless_empty(deserializer)? {
        Some(name) if name.starts_with("pintle") => {
            Err(serde::de::Error::custom("a fieldManager that starts with pintle is the host's to give"))
        }
        name => Ok(name),
    }
}

/// Reads an option bag, for which the empty string means the defaults.
pub fn options<T: DeserializeOwned + Default>(json: &str) -> Result<T, ApiError> {
    if json.is_empty() {
        return Ok(T::default());
    }
    if json.len() > MAX_OPTIONS_BYTES {
        return Err(ApiError::new(reason::LIMIT_EXCEEDED, format_args!("options may have {MAX_OPTIONS_BYTES} bytes")));
    }
    serde_json::from_str(json).map_err(|error| ApiError::invalid(format_args!("options: {error}")))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Propagation {
    Background,
    Foreground,
    Orphan,
    /// The server's, for the kind.
    Default,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum FieldValidation {
    Ignore,
    Warn,
    Strict,
}

impl FieldValidation {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ignore => "Ignore",
            Self::Warn => "Warn",
            Self::Strict => "Strict",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Create,
    Update,
    Apply,
    MergePatch,
    JsonPatch,
    StrategicPatch,
    Delete,
}

impl Verb {
    /// For people, to whom an apply is not just a patch.
    pub fn name(self) -> &'static str {
        if self == Self::Apply { "apply" } else { self.rbac() }
    }

    /// As RBAC calls it.
    pub fn rbac(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Apply | Self::MergePatch | Self::JsonPatch | Self::StrategicPatch => "patch",
            Self::Delete => "delete",
        }
    }
}

/// Has no `Debug`: the body may be a Secret's.
#[derive(Clone)]
pub struct Write {
    pub verb: Verb,
    pub target: Target,
    /// JSON; empty for a delete.
    pub body: String,
    pub options: WriteOptions,
}

impl Write {
    /// A write to the host's own cluster, with default options.
    pub fn new(verb: Verb, resource: &super::Resource, namespace: &str, name: &str, body: &serde_json::Value) -> Self {
        let target = Target::of(resource, namespace, name);
        Self { verb, target, body: body.to_string(), options: WriteOptions::default() }
    }
}

/// A Kubernetes Event to be recorded.
#[derive(Clone, Debug)]
pub struct Notice {
    pub regarding: Target,
    pub uid: String,
    pub warning: bool,
    pub reason: String,
    pub message: String,
    pub options: NoticeOptions,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NoticeOptions {
    pub source: Option<String>,
    pub action: Option<String>,
    /// An ObjectReference.
    pub related: Option<BTreeMap<String, String>>,
    pub annotations: Option<BTreeMap<String, String>>,
}

/// How a reconcile ended.
#[derive(Clone, Debug)]
pub enum Outcome {
    Done,
    RequeueAfter(Duration),
    Error { failure: Failure, max_retries: Option<u32>, min_delay: Duration },
    Terminal(Failure),
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{reason}: {message}")]
pub struct Failure {
    pub reason: String,
    pub message: String,
}
