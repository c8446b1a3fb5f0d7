//! Tells from three versions of an object whether a write undid someone's change, and whose.

use std::collections::BTreeMap;

use pintle_core::pointer;
use serde_json::{Value, value::RawValue};

/// Anything deeper goes by the name of what holds it.
const MAX_DEPTH: usize = 16;

/// The steps to a field that we `left` one way, `found` another, and have now `made` as it was.
/// Only what is under `within` counts, or with an empty one, everything.
pub(super) fn restored_field(within: &str, [left, found, made]: [&str; 3]) -> Option<Vec<String>> {
    let mut path: Vec<_> = within.split('/').skip(1).map(String::from).collect();
    search([left, found, made].map(|json| pointer(json, within)), &mut path).then_some(path)
}

fn search(values: [Option<&str>; 3], path: &mut Vec<String>) -> bool {
    let [left, found, made] = values;
    if left == found || found == made || path == &["metadata", "managedFields"] {
        return false;
    }
    if path.len() < MAX_DEPTH {
        let parts = values.map(|value| value.map(members).unwrap_or_default());
        for name in parts[0].keys().chain(parts[1].keys().filter(|name| !parts[0].contains_key(*name))) {
            path.push(name.clone());
            if search(parts.each_ref().map(|part| part.get(name).map(|value| value.get())), path) {
                return true;
            }
            path.pop();
        }
    }
    left == made
}

/// Of an object or an array. Other values have none.
fn members(json: &str) -> BTreeMap<String, &RawValue> {
    match json.starts_with('[') {
        true => {
            let items: Vec<&RawValue> = serde_json::from_str(json).unwrap_or_default();
            items.into_iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
        }
        false => serde_json::from_str(json).unwrap_or_default(),
    }
}

/// The field manager, other than ours, that has last set the field. One that was removed has none.
pub(super) fn manager_of(object: &str, field: &[String], ours: &str) -> Option<String> {
    let entries: Vec<Value> = serde_json::from_str(pointer(object, "/metadata/managedFields")?).ok()?;
    let owners = entries.iter().filter(|entry| entry["manager"] != ours && owns(&entry["fieldsV1"], field));
    Some(owners.max_by_key(|entry| entry["time"].as_str())?["manager"].as_str()?.into())
}

fn owns(fields: &Value, path: &[String]) -> bool {
    let (Some(fields), Some((step, rest))) = (fields.as_object(), path.split_first()) else {
        return fields.is_object();
    };
    // The items of a list go by their keys or values here, and by their places in `path`.
    let leads_on = |name: &str| name.strip_prefix("f:").map_or(name != ".", |name| name == step);
    fields.is_empty() || fields.iter().any(|(name, inner)| leads_on(name) && owns(inner, rest))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn restored(within: &str, versions: [Value; 3]) -> Option<String> {
        let versions = versions.map(|version| version.to_string());
        restored_field(within, versions.each_ref().map(String::as_str)).map(|path| path.join("."))
    }

    #[test]
    fn a_field_that_is_put_back_is_found_among_others_that_move_on() {
        let version = |time: u32, image: &str| json!({"at": time, "spec": {"containers": [{"image": image}]}});
        assert_eq!(
            restored("", [version(1, "a"), version(2, "b"), version(3, "a")]).unwrap(),
            "spec.containers.0.image"
        );
        assert_eq!(restored("/status", [version(1, "a"), version(2, "b"), version(3, "a")]), None);
        let labels = [json!({}), json!({"labels": {"theirs": "1"}}), json!({})];
        assert_eq!(restored("", labels).unwrap(), "labels.theirs");
    }

    #[test]
    fn following_someones_changes_undoes_nothing() {
        let version = |spec: u32, status: u32| json!({"spec": spec, "status": status});
        assert_eq!(restored("", [version(1, 1), version(2, 1), version(2, 2)]), None);
        assert_eq!(restored("", [version(1, 1), version(2, 1), version(2, 1)]), None);
    }

    #[test]
    fn a_fields_manager_is_the_one_that_owns_it_and_not_the_latest() {
        let entry = |manager, time, fields| json!({"manager": manager, "time": time, "fieldsV1": fields});
        let object = json!({"metadata": {"managedFields": [
            entry("creator", "1", json!({"f:spec": {".": {}, "f:other": {}}})),
            entry("rival", "2", json!({"f:spec": {"f:containers": {"k:{\"name\":\"a\"}": {"f:image": {}}}}})),
            entry("bystander", "3", json!({"f:status": {}})),
        ]}});
        let manager = |path: &str| {
            manager_of(&object.to_string(), &path.split('.').map(String::from).collect::<Vec<_>>(), "ours")
        };
        assert_eq!(manager("spec.containers.0.image").unwrap(), "rival");
        assert_eq!(manager("spec.removed"), None);
    }
}
