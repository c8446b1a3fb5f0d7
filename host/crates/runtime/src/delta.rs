//! The difference between two JSON documents, for programs and for people.

use std::time::Duration;

use serde_json::{Map, Value};
use similar::TextDiff;

/// After this the diff is still right, but may be longer than it need be.
const PATIENCE: Duration = Duration::from_secs(1);

/// The merge patch (RFC 7386) that turns one object into another.
pub fn merge_patch(from: &Value, to: &Value) -> Value {
    let (Value::Object(from), Value::Object(to)) = (from, to) else { return to.clone() };
    let removed = from.keys().filter(|name| !to.contains_key(*name)).map(|name| (name.clone(), Value::Null));
    let changed = to.iter().filter(|(name, value)| from.get(*name) != Some(value));
    let changed =
        changed.map(|(name, value)| (name.clone(), merge_patch(from.get(name).unwrap_or(&Value::Null), value)));
    removed.chain(changed).collect::<Map<_, _>>().into()
}

/// The hunks of a unified diff of the two as YAML. Null stands for nothing at all.
pub fn unified(from: &Value, to: &Value) -> String {
    let [from, to] = [from, to].map(|document| match document {
        Value::Null => String::new(),
        _ => serde_saphyr::to_string(document).unwrap_or_else(|_| format!("{document:#}\n")),
    });
    TextDiff::configure().timeout(PATIENCE).diff_lines(from.as_str(), to.as_str()).unified_diff().to_string()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_merge_patch_holds_only_what_differs_and_leads_there() {
        let mut from = json!({"same": 1, "gone": 1, "list": [1], "map": {"same": 1, "other": 1}, "shape": 1});
        let to = json!({"same": 1, "list": [1, 2], "map": {"same": 1, "other": 2}, "shape": {"a": 1}});
        let patch = merge_patch(&from, &to);
        assert_eq!(patch, json!({"gone": null, "list": [1, 2], "map": {"other": 2}, "shape": {"a": 1}}));
        json_patch::merge(&mut from, &patch);
        assert_eq!(from, to);
    }
}
