//! Works, and the manifests in them.
//!
//! An object goes by its [`Key`], which has no version: a manifest in another version is the same object.

use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{Value, json};

use crate::{PLACEMENT_GROUP, VERSION, crd_kind, namespace_kind};

pub const APPLIED: &str = "Applied";
pub const AVAILABLE: &str = "Available";

pub fn kind() -> Kind {
    Kind::new(PLACEMENT_GROUP, VERSION, "Work")
}

pub fn manifests(work: &Object) -> Result<Vec<Value>> {
    Ok(work.field("/spec/workload/manifests")?.unwrap_or_default())
}

pub fn kind_of(manifest: &Value) -> Kind {
    Kind::from_api_version(text(&manifest["apiVersion"]), text(&manifest["kind"]))
}

pub fn key_of(manifest: &Value) -> Key {
    let metadata = &manifest["metadata"];
    Key::new(&kind_of(manifest), text(&metadata["namespace"]), text(&metadata["name"]))
}

/// Sorts what others depend on first: Namespaces, CRDs, the rest.
pub fn apply_order(key: &Key) -> (usize, &Key) {
    let first = [namespace_kind(), crd_kind()];
    let rank = first.iter().position(|kind| kind.group == key.group && kind.kind == key.kind);
    (rank.unwrap_or(first.len()), key)
}

/// How a status names an object. An empty group or namespace is left out.
pub fn identifier(key: &Key, version: &str) -> Value {
    let mut identifier = json!({ "version": version, "kind": key.kind, "name": key.name });
    for (field, value) in [("group", &key.group), ("namespace", &key.namespace)] {
        if !value.is_empty() {
            identifier[field] = json!(value);
        }
    }
    identifier
}

pub fn key_in(identifier: &Value) -> Key {
    let kind = Kind::new(text(&identifier["group"]), "", text(&identifier["kind"]));
    Key::new(&kind, text(&identifier["namespace"]), text(&identifier["name"]))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
