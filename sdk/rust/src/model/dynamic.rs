//! An owned object of a kind that is known only at run time.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::{Map, Value};

use super::resource::{sealed::Owned, with_kind};
use super::{FromObject, Kind, Object, Result, named};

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
    /// labels and annotations, less kubectl's record of what it last applied.
    pub fn portable(mut self) -> Self {
        let ObjectMeta { name, namespace, labels, mut annotations, .. } = self.metadata;
        if let Some(annotations) = &mut annotations {
            annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
        }
        let annotations = annotations.filter(|rest| !rest.is_empty());
        self.metadata = ObjectMeta { name, namespace, labels, annotations, ..Default::default() };
        self.fields.remove("status");
        self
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
