//! The labels, annotations and owner reference that tie a child to its owner.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::model::{AnyObject, Key, Object};
use crate::runtime;

const CONTROLLER: &str = "pintle.dev/controller";
const OWNER: &str = "pintle.dev/owner";
const OWNER_KEY: &str = "pintle.dev/owner-key";
/// A digest of the child's own namespace and name. Without it, a user's clone of a child, marks and
/// all, would be pruned.
const PLACE: &str = "pintle.dev/child";
/// A digest of which fields were applied, to tell when one is no longer wanted. It leaves the
/// values out, or whoever can read a Secret's metadata could test guesses at its data.
const FIELDS: &str = "pintle.dev/applied-fields";

/// Adds to a label selector that the object be a child of this controller.
pub(crate) fn narrow_to_ours(selector: &str) -> String {
    let comma = if selector.is_empty() { "" } else { "," };
    format!("{selector}{comma}{CONTROLLER}={}", runtime::controller_name())
}

/// The key that a child wakes, as the host's route `owner-label` works it out.
#[cfg(not(target_family = "wasm"))]
pub(crate) fn marked_owner(child: &Object) -> Option<Key> {
    let parts: Vec<_> = child.annotation(OWNER_KEY)?.splitn(5, '/').map(String::from).collect();
    let [cluster, group, kind, namespace, name] = parts.try_into().ok()?;
    (child.label(CONTROLLER)? == runtime::controller_name()).then_some(Key { cluster, group, kind, namespace, name })
}

pub(crate) struct Owner {
    pub key: Key,
    pub deleting: bool,
    controller: String,
    /// The value of [`OWNER_KEY`].
    path: String,
    reference: Option<Value>,
}

impl Owner {
    pub fn key(key: Key) -> Self {
        let Key { cluster, group, kind, namespace, name } = &key;
        let path = format!("{cluster}/{group}/{kind}/{namespace}/{name}");
        Self { key, deleting: false, controller: runtime::controller_name(), path, reference: None }
    }

    pub fn object(object: &dyn AnyObject, cluster: &str) -> Self {
        let kind = object.kind();
        let reference = (!object.uid().is_empty()).then(|| {
            json!({
                "apiVersion": kind.api_version(),
                "kind": kind.kind,
                "name": object.name(),
                "uid": object.uid(),
                "controller": true,
            })
        });
        Self { deleting: object.deleting(), reference, ..Self::key(object.key().in_cluster(cluster)) }
    }

    /// Adds to a label selector that the object be a child of this owner.
    pub fn narrow(&self, selector: &str) -> String {
        format!("{selector},{OWNER}={}", digest(&self.path))
    }

    /// The annotation or the labels are enough, so that a child stripped of either is repaired.
    pub fn owns(&self, object: &Object) -> bool {
        let is_in_place = object.label(PLACE).map(|marked| marked == place(object.namespace(), object.name()));
        let is_marked = match object.annotation(OWNER_KEY) {
            Some(path) => path == self.path && is_in_place != Some(false),
            None => is_in_place == Some(true) && object.label(OWNER) == Some(&digest(&self.path)),
        };
        is_marked && object.label(CONTROLLER).is_none_or(|name| name == self.controller)
    }

    pub fn mark(&self, child: &Key, body: &mut Value) {
        let metadata = &mut body["metadata"];
        metadata["labels"][CONTROLLER] = json!(self.controller);
        metadata["labels"][OWNER] = json!(digest(&self.path));
        metadata["labels"][PLACE] = json!(place(&child.namespace, &child.name));
        metadata["annotations"][OWNER_KEY] = json!(self.path);
        metadata["annotations"][FIELDS] = json!("");

        let may_refer = child.cluster == self.key.cluster
            && (self.key.namespace.is_empty() || self.key.namespace == child.namespace);
        if let Some(reference) = self.reference.as_ref().filter(|_| may_refer) {
            let mut owners = metadata["ownerReferences"].as_array().cloned().unwrap_or_default();
            // An object has one controller at most, and the caller's own choice stands.
            if !owners.iter().any(|it| it["uid"] == reference["uid"] || it["controller"] == true) {
                owners.push(reference.clone());
            }
            metadata["ownerReferences"] = owners.into();
        }
        body["metadata"]["annotations"][FIELDS] = json!(digest(&shape(body).to_string()));
    }
}

/// The document with every scalar blanked.
fn shape(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields.iter().map(|(key, it)| (key.clone(), shape(it))).collect(),
        Value::Array(items) => items.iter().map(shape).collect(),
        _ => Value::Null,
    }
}

fn place(namespace: &str, name: &str) -> String {
    digest(&format!("{namespace}/{name}"))
}

/// The first 32 hex digits of the SHA-256.
fn digest(text: &str) -> String {
    Sha256::digest(text)[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}
