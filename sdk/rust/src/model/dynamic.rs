//! An owned object of a kind that is known only at run time.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::{Map, Value};

use super::resource::{sealed::Owned, with_kind};
use super::{FromObject, Kind, Object, Result, StringMap, named};

/// An object of any kind, to build, edit and write.
#[derive(Clone, Debug, PartialEq)]
pub struct Dynamic {
    pub kind: Kind,
    pub metadata: ObjectMeta,
    /// Every other top-level field, such as `spec`.
    pub fields: Map<String, Value>,
}

impl Dynamic {
    pub fn new(kind: &Kind, namespace: &str, name: &str) -> Self {
        Self { kind: kind.clone(), metadata: named(namespace, name), fields: Map::new() }
    }

    /// Takes a manifest, which needs `apiVersion` and `kind`.
    pub fn from_value(manifest: Value) -> Result<Self> {
        Ok(serde_json::from_value(manifest)?)
    }

    /// Sets a top-level field.
    pub fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.fields.insert(field.into(), value.into());
        self
    }

    /// What a copy elsewhere may share: no status, and of the metadata only the name, namespace,
    /// labels and annotations, less the marks by which Pintle or a deploy tool would claim the copy
    /// and then prune it. `app.kubernetes.io/instance` stays, because selectors rely on it.
    pub fn portable(mut self) -> Self {
        let ObjectMeta { name, namespace, labels, annotations, .. } = self.metadata;
        let [labels, annotations] = [labels, annotations].map(|marks| {
            let rest: StringMap = marks?.into_iter().filter(|(key, value)| !is_claim(key, value)).collect();
            (!rest.is_empty()).then_some(rest)
        });
        self.metadata = ObjectMeta { name, namespace, labels, annotations, ..Default::default() };
        self.fields.remove("status");
        self
    }
}

/// Whether a label or annotation tells a tool that the object is that tool's own.
fn is_claim(key: &str, value: &str) -> bool {
    match key.split_once('/').unwrap_or_default() {
        ("applyset.kubernetes.io" | "argocd.argoproj.io" | "meta.helm.sh", _)
        | ("kustomize.toolkit.fluxcd.io" | "helm.toolkit.fluxcd.io", _)
        | ("configmanagement.gke.io" | "configsync.gke.io", _)
        | ("config.k8s.io", "owning-inventory")
        | ("kubectl.kubernetes.io", "last-applied-configuration")
        | ("pintle.dev", "controller" | "owner" | "owner-key" | "owner-uid" | "installation")
        | ("pintle.dev", "child" | "child-kind" | "applied-fields" | "rewritten") => true,
        ("helm.sh", name) => name.starts_with("hook"),
        ("app.kubernetes.io", "managed-by") => matches!(value, "Helm" | "configmanagement.gke.io"),
        _ => false,
    }
}

impl Owned for Dynamic {
    fn owned_kind(&self) -> Kind {
        self.kind.clone()
    }

    fn owned_meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn owned_value(&self) -> serde_json::Result<Value> {
        let mut fields = self.fields.clone();
        fields.insert("metadata".into(), serde_json::to_value(&self.metadata)?);
        Ok(with_kind(fields.into(), &self.kind))
    }
}

impl FromObject for Dynamic {
    fn from_object(object: &Object) -> Result<Self> {
        object.parse()
    }
}

impl Serialize for Dynamic {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.owned_value().map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Dynamic {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut fields = Map::deserialize(deserializer)?;
        let mut text = |field| match fields.remove(field) {
            Some(Value::String(text)) => Ok(text),
            _ => Err(de::Error::missing_field(field)),
        };
        let kind = Kind::from_api_version(&text("apiVersion")?, &text("kind")?);
        let metadata = match fields.remove("metadata") {
            Some(metadata) => serde_json::from_value(metadata).map_err(de::Error::custom)?,
            None => ObjectMeta::default(),
        };
        Ok(Self { kind, metadata, fields })
    }
}
