//! Comparing JSON documents, and bringing them to the form in which the server stores them.

use k8s_openapi::ByteString;
use serde_json::{Map, Value, json};

use super::Key;

/// The merge patch (RFC 7386) that turns `from` into `to`, if they differ. Null counts as absent.
pub fn merge_patch(from: &Value, to: &Value) -> Option<Value> {
    let (Value::Object(from), Value::Object(to)) = (from, to) else {
        return (from != to).then(|| to.clone());
    };
    let removed = from.keys().filter(|key| !to.contains_key(*key));
    let removed = removed.map(|key| (key.clone(), Value::Null));
    let changed = to
        .iter()
        .filter_map(|(key, value)| Some((key.clone(), merge_patch(from.get(key).unwrap_or(&Value::Null), value)?)));
    let patch: Map<_, _> = removed.chain(changed).collect();
    (!patch.is_empty()).then(|| patch.into())
}

/// Drops null members at any depth, as the server does. serde writes one for each `None`.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Moves a Secret's `stringData` into its `data`, as the server does.
pub fn fold_string_data(key: &Key, object: &mut Value) {
    if (key.group.is_empty() && key.kind == "Secret")
        && let Some(fields) = object.as_object_mut()
        && let Some(Value::Object(texts)) = fields.remove("stringData")
        && let Value::Object(data) = fields.entry("data").or_insert(json!({}))
    {
        for (name, text) in texts {
            let encoded = text.as_str().map(|text| json!(ByteString(text.into())));
            data.insert(name, encoded.unwrap_or(text));
        }
    }
}
