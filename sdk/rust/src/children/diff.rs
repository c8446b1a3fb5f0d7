//! Whether a child is as it is wanted, given that the server and other writers add to it.

use serde_json::{Map, Value};

use crate::model::{Key, json};

/// The parts of the metadata that the server sets.
const SERVER_SET: [&str; 8] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
];

/// Leaves out of a wanted object all that could never be read back as it was written.
pub fn normalize(key: &Key, body: &mut Value) {
    json::drop_nulls(body);
    let Some(fields) = body.as_object_mut() else {
        return;
    };
    fields.remove("status");
    if let Some(Value::Object(metadata)) = fields.get_mut("metadata") {
        metadata.retain(|field, _| !SERVER_SET.contains(&field.as_str()));
    }
    json::fold_string_data(key, body);
}

/// Whether `live` has every wanted field, with its wanted value.
pub fn satisfies(live: &Value, wanted: &Value) -> bool {
    members(wanted).all(|(field, wanted)| match field.as_str() {
        // Owners and finalizers are sets, to which others add their own.
        "metadata" => members(wanted).all(|(field, wanted)| match (&live["metadata"][field], wanted) {
            (Value::Array(live), Value::Array(wanted)) => {
                wanted.iter().all(|wanted| live.iter().any(|live| contains(live, wanted)))
            }
            (live, wanted) => contains(live, wanted),
        }),
        _ => contains(&live[field], wanted),
    })
}

fn contains(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        // The server drops empty lists and maps.
        (Value::Null, wanted) => is_empty(wanted),
        (Value::Object(_), Value::Object(wanted)) => {
            wanted.iter().all(|(field, wanted)| contains(&live[field], wanted))
        }
        // Without the schema, an extra item cannot be told from drift. A needless apply is harmless.
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(a, b)| contains(a, b))
        }
        _ => live == wanted,
    }
}

/// The merge patch that takes out whatever `live` has beyond `wanted`, metadata and status aside.
pub fn excess(live: &Value, wanted: &Value) -> Option<Value> {
    let content = |object: &Value| -> Value {
        let own = members(object).filter(|(field, value)| {
            !matches!(field.as_str(), "apiVersion" | "kind" | "metadata" | "status") && !is_empty(value)
        });
        own.map(|(field, value)| (field.clone(), value.clone())).collect::<Map<_, _>>().into()
    };
    let (mut live, wanted) = (content(live), content(wanted));
    json::drop_nulls(&mut live);
    json::merge_patch(&live, &wanted)
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => false,
    }
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}
