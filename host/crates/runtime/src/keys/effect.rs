//! Whether a write made the version that it was answered with.
//!
//! A write that changes nothing is answered with whatever is stored, which may be a user's edit of a
//! moment ago. Its event must then not be taken for the write's own.

use std::collections::HashMap;

use pintle_core::{
    Object, pointer,
    request::{Verb, Write},
};
use serde_json::{Value, value::RawValue};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WriteEffect {
    None,
    Changed,
    /// The version is new, but nothing that the write names differs. It is another's edit, or the
    /// work of a webhook.
    Unclear,
}

impl WriteEffect {
    /// `before` is the cached object as the write went out.
    pub fn of(write: &Write, before: Option<&Object>, after: &Object) -> Self {
        let known = write.options.resource_version.as_deref().or(before.map(Object::resource_version));
        let before = match before {
            _ if known == Some(after.resource_version()) => return Self::None,
            Some(before) if write.options.resource_version.is_none() && write.verb != Verb::Delete => before,
            _ => return Self::Changed,
        };
        let (before, after) = (before.json(), after.json());
        let differs_at = |path: &str| pointer(&before, path) != pointer(&after, path);
        let is_changed = match serde_json::from_str(&write.body).unwrap_or_default() {
            Value::Array(operations) => {
                let paths = operations.iter().filter_map(|operation| operation["path"].as_str());
                paths.map(|path| path.trim_end_matches("/-")).any(differs_at)
            }
            body => names_a_change(&body, &before, &after),
        };
        if is_changed { Self::Changed } else { Self::Unclear }
    }
}

fn names_a_change(body: &Value, before: &str, after: &str) -> bool {
    let Value::Object(fields) = body else { return before != after };
    let members = |json| serde_json::from_str::<HashMap<String, &RawValue>>(json).unwrap_or_default();
    let (before, after) = (members(before), members(after));
    fields.iter().any(|(name, field)| {
        let name = if name == "stringData" { "data" } else { name };
        match (before.get(name).map(|it| it.get()), after.get(name).map(|it| it.get())) {
            (Some(before), Some(after)) => before != after && names_a_change(field, before, after),
            (before, after) => before != after,
        }
    })
}

#[cfg(test)]
mod tests {
    use pintle_core::samples;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_new_version_is_a_writes_own_only_if_something_that_it_names_differs() {
        let version = |number: &str, ours: u32, theirs: u32| {
            samples::config_map(
                json!({"metadata": {"resourceVersion": number}, "spec": {"ours": ours, "theirs": theirs}}),
            )
        };
        let before = version("1", 1, 1);
        let (merge, operations) =
            (json!({"spec": {"ours": 2}}), json!([{"op": "add", "path": "/spec/ours", "value": 2}]));
        for (verb, body) in [(Verb::MergePatch, merge), (Verb::JsonPatch, operations)] {
            let write = Write::new(verb, before.resource(), "", "", &body);
            assert_eq!(WriteEffect::of(&write, Some(&before), &before), WriteEffect::None);
            assert_eq!(WriteEffect::of(&write, Some(&before), &version("2", 2, 1)), WriteEffect::Changed);
            assert_eq!(WriteEffect::of(&write, Some(&before), &version("2", 1, 2)), WriteEffect::Unclear);
        }
    }
}
