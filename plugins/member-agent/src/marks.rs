//! The annotations on a placed object, and whether it is as its manifest says.
//!
//! Several Works may hold one object, but one of them is its *keeper*: only that writes or deletes it.
//! So Works that disagree do not fight, and an object changes hands in a single write.

use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{Value, json};

/// The keeper, as `NAMESPACE/NAME` on the hub.
const KEEPER: &str = "pintle.dev/work";

/// A digest of which fields were applied, to tell when one is no longer wanted. It leaves the values
/// out, or whoever can read a Secret's metadata could test guesses at its data.
const FIELDS: &str = "pintle.dev/applied-fields";

/// The name of the Work that keeps an object. `None`: this agent did not place it.
///
/// `recorded_uid` is from the inventory of `work`, so that losing its annotations is only drift.
pub fn keeper<'a>(object: &'a Object, work: &'a Key, recorded_uid: Option<&str>) -> Option<&'a str> {
    match object.annotation(KEEPER) {
        Some(path) => path.strip_prefix(&work.namespace)?.strip_prefix('/'),
        None => (recorded_uid == Some(object.uid())).then_some(&work.name),
    }
}

/// What to apply for a manifest, whose `metadata` must be a map.
pub fn body(manifest: &Value, work_namespace: &str, keeper: &str) -> Value {
    let mut body = manifest.clone();
    if let Some(fields) = body.as_object_mut() {
        fields.remove("status");
    }
    let fields = fleet_api::digest(&shape(&body));
    let annotations = &mut body["metadata"]["annotations"];
    if !annotations.is_object() {
        *annotations = json!({});
    }
    annotations[KEEPER] = json!(format!("{work_namespace}/{keeper}"));
    annotations[FIELDS] = json!(fields);
    body
}

/// Whether `live` has every wanted field, with its wanted value. What others added is theirs.
pub fn satisfies(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (_, Value::Null) => true,
        (Value::Object(_) | Value::Null, Value::Object(wanted)) => {
            wanted.iter().all(|(field, wanted)| satisfies(&live[field], wanted))
        }
        (Value::Null, Value::Array(wanted)) => wanted.is_empty(),
        // Without the schema, an extra item cannot be told from drift. A needless apply changes nothing.
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(live, wanted)| satisfies(live, wanted))
        }
        _ => live == wanted,
    }
}

/// The document with every scalar blanked.
fn shape(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields.iter().map(|(field, it)| (field.clone(), shape(it))).collect(),
        Value::Array(items) => items.iter().map(shape).collect(),
        scalar => scalar.is_null().into(),
    }
}
