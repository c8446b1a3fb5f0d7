//! What a run's writes would make of each object.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use pintle_core::{ApiError, Key, Object, Packer, Projection, Resource, request::Verb};
use serde_json::{Value, json};
use smol_str::SmolStr;

/// One object in one version. The host cannot convert a draft into another.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct DraftKey {
    pub cluster: SmolStr,
    pub resource: Arc<Resource>,
    /// Empty also for the status, which is part of the object.
    pub subresource: SmolStr,
    pub namespace: SmolStr,
    pub name: SmolStr,
}

impl DraftKey {
    pub fn at(&self, namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into(), ..self.clone() }
    }

    pub fn is_like(&self, other: &Self) -> bool {
        (&self.cluster, &self.resource, &self.subresource) == (&other.cluster, &other.resource, &other.subresource)
    }

    pub fn is_secret(&self) -> bool {
        self.resource.group.is_empty() && self.resource.kind == "Secret"
    }

    pub fn key(&self) -> Key {
        let Self { cluster, resource, namespace, name, .. } = self.clone();
        Key { cluster, group: resource.group.clone(), kind: resource.kind.clone(), namespace, name }
    }

    /// Fills in what the host would before it sends a body.
    pub fn complete(&self, body: &Value) -> Value {
        let Resource { kind, namespaced, .. } = &*self.resource;
        let mut object = json!({"apiVersion": self.resource.api_version(), "kind": kind});
        json_patch::merge(&mut object, body);
        let metadata = json!({"name": self.name, "namespace": namespaced.then_some(&self.namespace)});
        json_patch::merge(&mut object, &json!({"metadata": metadata}));
        object
    }
}

#[derive(Clone)]
pub(super) struct Draft {
    /// What the server has, or null.
    pub stored: Value,
    pub latest: Value,
    /// The run created it, perhaps after it had deleted the stored one.
    pub is_new: bool,
    pub is_gone: bool,
}

impl Draft {
    pub fn created(stored: Value, latest: Value) -> Self {
        Self { stored, latest, is_new: true, is_gone: false }
    }

    /// None if the writes come to nothing.
    pub fn action(&self) -> Option<&'static str> {
        match &self.stored {
            Value::Null => (!self.is_gone).then_some("create"),
            stored if self.is_gone || (is_deleting(&self.latest) && !is_deleting(stored)) => Some("delete"),
            _ if self.is_new => Some("replace"),
            stored => (without_noise(stored) != without_noise(&self.latest)).then_some("update"),
        }
    }

    pub fn to_object(&self, place: &DraftKey) -> Result<Arc<Object>, ApiError> {
        let json = self.latest.to_string();
        let as_answered = Projection { managed_fields: true, ..Projection::default() };
        let object = Object::parse(&place.resource, &json, as_answered, &mut Packer::default());
        object.map(Arc::new).map_err(ApiError::invalid)
    }

    pub fn with(self, latest: Value) -> Self {
        let held = |list: &Value| list.as_array().is_some_and(|list| !list.is_empty());
        let is_held = held(&latest["metadata"]["finalizers"])
            || (latest["kind"] == "Namespace" && held(&latest["spec"]["finalizers"]))
            || latest["metadata"]["deletionGracePeriodSeconds"].as_u64().is_some_and(|seconds| seconds > 0);
        Self { is_gone: is_deleting(&latest) && !is_held, latest, ..self }
    }

    pub fn deleted(self) -> Self {
        let now = json!({"metadata": {"deletionTimestamp": format!("{:.0}", Timestamp::now())}});
        let latest = with_deletion(self.latest.clone(), if is_deleting(&self.latest) { &self.latest } else { &now });
        self.with(latest)
    }
}

/// Less what the server sets anew on a write.
pub(super) fn without_noise(object: &Value) -> Value {
    let mut object = object.clone();
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        let noise = ["managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"];
        metadata.retain(|name, _| !noise.contains(&name.as_str()));
    }
    object
}

/// Takes an apply or a strategic patch for a merge patch.
pub(super) fn edited(object: &Value, verb: Verb, body: &Value) -> Result<Value, ApiError> {
    let mut object = object.clone();
    match verb {
        Verb::Update => object = body.clone(),
        Verb::JsonPatch => {
            let patch: json_patch::Patch =
                serde_json::from_value(body.clone()).map_err(|_| ApiError::invalid("the body is not a JSON patch"))?;
            json_patch::patch(&mut object, &patch)
                .map_err(|error| ApiError { code: 422, ..ApiError::new("Invalid", error) })?;
        }
        _ => json_patch::merge(&mut object, body),
    }
    match object.is_object() {
        true => Ok(object),
        false => Err(ApiError::invalid("the write does not leave a JSON object")),
    }
}

/// A new object that the server has not seen.
pub(super) fn made_up(place: &DraftKey, object: &Value) -> Value {
    let name = match place.name.as_str() {
        "" => format!("{}{:05x}", object["metadata"]["generateName"].as_str().unwrap_or(""), fastrand::u32(..1 << 20)),
        name => name.into(),
    };
    let mut object = without_noise(&place.at(&place.namespace, &name).complete(object));
    object["metadata"]["uid"] = format!("00000000-0000-4000-8000-{:012x}", fastrand::u64(..1 << 48)).into();
    object
}

pub(super) fn with_status(object: &Value, donor: &Value) -> Value {
    let mut members = object.as_object().cloned().unwrap_or_default();
    members.remove("status");
    members.extend(donor.get("status").map(|status| ("status".into(), status.clone())));
    members.into()
}

/// The server refuses a patch that sets the time of deletion, and knows nothing of one in a dry run.
pub(super) fn with_deletion(mut object: Value, donor: &Value) -> Value {
    json_patch::merge(&mut object, &json!({"metadata": {"deletionTimestamp": donor["metadata"]["deletionTimestamp"]}}));
    object
}

fn is_deleting(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}
