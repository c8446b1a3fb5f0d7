//! Works, and the manifests in them.
//!
//! An object goes by its [`Key`], which has no version: a manifest in another version is the same object.

use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{Value, json};

use crate::{PLACEMENT_GROUP, VERSION, crd_kind, namespace_kind};

pub const APPLIED: &str = "Applied";
pub const AVAILABLE: &str = "Available";
pub const DIFF_REPORTED: &str = "DiffReported";

/// It is there only while the Work has orders to delete. Its message is their digest.
pub const ORDERS_READ: &str = "OrdersRead";

/// It is there only while it is false: for an order to delete that is not carried out yet.
pub const PRUNED: &str = "Pruned";

/// The reason of `Available` where the agent cannot tell whether an applied object works.
pub const NOT_TRACKABLE: &str = "NotTrackable";

/// On a Job's manifest: which of the hub's Jobs it is, as `NAMESPACE_UID/CREATION_TIME/UID`.
pub const JOB_SOURCE: &str = "pintle.dev/source";

pub fn kind() -> Kind {
    Kind::new(PLACEMENT_GROUP, VERSION, "Work")
}

/// What the names of one placement's Works have in common: `shop-work`, also for `shop-work-2`.
pub fn family(name: &str) -> &str {
    match name.rsplit_once('-') {
        Some((first, number)) if first.ends_with("-work") && number.parse::<u16>().is_ok() => first,
        _ => name,
    }
}

pub fn manifests(work: &Object) -> Result<Vec<Value>> {
    Ok(work.field("/spec/workload/manifests")?.unwrap_or_default())
}

/// A condition, if the agent reported it for the Work's present generation.
pub fn current(work: &Object, type_: &str) -> Option<Condition> {
    current_in(&conditions(work), work, type_)
}

/// The same, from the Work's [`conditions`].
pub fn current_in(conditions: &Value, work: &Object, type_: &str) -> Option<Condition> {
    Condition::find(conditions, type_).filter(|it| it.observed_generation == Some(work.generation()))
}

/// The status, with only its conditions.
pub fn conditions(work: &Object) -> Value {
    json!({ "conditions": work.field::<Value>("/status/conditions").ok().flatten() })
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
