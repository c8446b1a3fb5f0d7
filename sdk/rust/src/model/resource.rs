//! The traits that let typed and untyped objects go through the same calls.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Condition, Key, Kind, Object, Result};

/// Labels or annotations.
pub type StringMap = BTreeMap<String, String>;

/// A Rust type for one kind: any of k8s-openapi's, or your own with `#[derive(Resource)]`.
///
/// It may leave out the fields that it does not need, `apiVersion` and `kind` among them.
pub trait Resource: Serialize + DeserializeOwned + 'static {
    const API_VERSION: &'static str;
    const KIND: &'static str;

    fn object_meta(&self) -> &ObjectMeta;

    /// What `#[resource(...)]` says of its CRD.
    #[doc(hidden)]
    fn definition() -> Value {
        serde_json::json!({})
    }
}

impl<T> Resource for T
where
    T: k8s_openapi::Metadata<Ty = ObjectMeta> + Serialize + DeserializeOwned + 'static,
{
    const API_VERSION: &'static str = <T as k8s_openapi::Resource>::API_VERSION;
    const KIND: &'static str = <T as k8s_openapi::Resource>::KIND;

    fn object_meta(&self) -> &ObjectMeta {
        self.metadata()
    }
}

/// Metadata for a new object. The namespace is empty for a cluster-scoped kind.
pub fn named(namespace: &str, name: &str) -> ObjectMeta {
    let present = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    ObjectMeta { namespace: present(namespace), name: present(name), ..ObjectMeta::default() }
}

/// What a [`Resource`], an [`Object`] and a [`Dynamic`](super::Dynamic) have in common. As in
/// Kubernetes, an empty string stands for "none".
pub trait AnyObject: sealed::Sealed {
    fn kind(&self) -> Kind;
    fn name(&self) -> &str;
    fn namespace(&self) -> &str;
    fn uid(&self) -> &str;
    fn resource_version(&self) -> &str;
    /// Zero if the kind keeps no generation.
    fn generation(&self) -> i64;
    fn labels(&self) -> &StringMap;
    fn annotations(&self) -> &StringMap;
    fn owners(&self) -> &[OwnerReference];
    fn finalizers(&self) -> &[String];
    /// Whether it has a deletion timestamp.
    fn deleting(&self) -> bool;
    /// The whole object, with `apiVersion` and `kind`.
    fn to_value(&self) -> Result<Value>;

    fn label(&self, key: &str) -> Option<&str> {
        self.labels().get(key).map(String::as_str)
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations().get(key).map(String::as_str)
    }

    fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers().iter().any(|held| held == name)
    }

    /// The value at a JSON pointer, such as `/spec/replicas`.
    fn value_at(&self, pointer: &str) -> Result<Option<Value>> {
        Ok(self.to_value()?.pointer_mut(pointer).map(Value::take))
    }

    /// One of `status.conditions`.
    fn condition(&self, type_: &str) -> Option<Condition> {
        Condition::find(&self.value_at("/status").ok()??, type_)
    }

    /// The cluster that it was read from. Only an [`Object`] remembers.
    fn origin(&self) -> Option<&str> {
        None
    }

    /// Its key, in the cluster that it [came from](AnyObject::origin) or else in the host's own.
    fn key(&self) -> Key {
        Key::new(&self.kind(), self.namespace(), self.name()).in_cluster(self.origin().unwrap_or_default())
    }
}

/// A form in which to receive an object: a [`Resource`], an [`Object`] or a
/// [`Dynamic`](super::Dynamic).
pub trait FromObject: AnyObject + Sized + 'static {
    /// Fails with the reason `Malformed` if the object has another shape.
    fn from_object(object: &Object) -> Result<Self>;
}

pub(super) mod sealed {
    /// Keeps [`AnyObject`](super::AnyObject) free to grow.
    pub trait Sealed {}

    /// An object whose metadata is a struct in the guest's memory.
    pub trait Owned {
        fn owned_kind(&self) -> super::Kind;
        fn owned_meta(&self) -> &super::ObjectMeta;
        fn owned_value(&self) -> serde_json::Result<super::Value>;
    }
}

impl<T: Resource> sealed::Owned for T {
    fn owned_kind(&self) -> Kind {
        Kind::of::<T>()
    }

    fn owned_meta(&self) -> &ObjectMeta {
        self.object_meta()
    }

    fn owned_value(&self) -> serde_json::Result<Value> {
        serde_json::to_value(self)
    }
}

impl<T: Resource> FromObject for T {
    fn from_object(object: &Object) -> Result<Self> {
        object.parse()
    }
}

static EMPTY: StringMap = StringMap::new();

impl<T: sealed::Owned> sealed::Sealed for T {}

impl<T: sealed::Owned> AnyObject for T {
    fn kind(&self) -> Kind {
        self.owned_kind()
    }

    fn name(&self) -> &str {
        self.owned_meta().name.as_deref().unwrap_or_default()
    }

    fn namespace(&self) -> &str {
        self.owned_meta().namespace.as_deref().unwrap_or_default()
    }

    fn uid(&self) -> &str {
        self.owned_meta().uid.as_deref().unwrap_or_default()
    }

    fn resource_version(&self) -> &str {
        self.owned_meta().resource_version.as_deref().unwrap_or_default()
    }

    fn generation(&self) -> i64 {
        self.owned_meta().generation.unwrap_or_default()
    }

    fn labels(&self) -> &StringMap {
        self.owned_meta().labels.as_ref().unwrap_or(&EMPTY)
    }

    fn annotations(&self) -> &StringMap {
        self.owned_meta().annotations.as_ref().unwrap_or(&EMPTY)
    }

    fn owners(&self) -> &[OwnerReference] {
        self.owned_meta().owner_references.as_deref().unwrap_or_default()
    }

    fn finalizers(&self) -> &[String] {
        self.owned_meta().finalizers.as_deref().unwrap_or_default()
    }

    fn deleting(&self) -> bool {
        self.owned_meta().deletion_timestamp.is_some()
    }

    fn to_value(&self) -> Result<Value> {
        Ok(with_kind(self.owned_value()?, &self.owned_kind()))
    }
}

/// Without a version there is no `apiVersion` to give, and the host fills in the preferred one.
pub(super) fn with_kind(mut object: Value, kind: &Kind) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.insert("kind".into(), kind.kind.as_str().into());
        if !kind.version.is_empty() {
            fields.insert("apiVersion".into(), kind.api_version().into());
        }
    }
    object
}
