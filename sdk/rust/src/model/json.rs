//! Comparing JSON documents, and bringing them to the form in which the server stores them.

use serde_json::{Map, Value};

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
