//! Whether an object is as it is wanted, given that the server and other writers add to it.
//!
//! The host has no schemas, but `managedFields` tells enough of them. A list whose items have nodes is
//! merged by key. A map or list that is a leaf is atomic: whoever last changed any of it owns all of it.

use pintle_core::marks;
use serde::Serialize;
use serde_json::{Map, Value};

use super::{
    body::drop_nulls,
    fields::{ManagedFields, is_leaf, members},
};
use crate::delta::merge_patch;

#[derive(Debug, Serialize)]
pub struct Difference {
    /// A JSON pointer into the wanted object.
    pub path: String,
    pub wanted: Value,
    found: Value,
}

impl Difference {
    pub fn is_missing_from_list_item(&self) -> bool {
        self.found.is_null() && self.path.split('/').any(|step| step.parse::<usize>().is_ok())
    }
}

pub fn differences(stored: &Value, wanted: &Value, fields: &ManagedFields<'_>) -> Vec<Difference> {
    let mut comparison = Comparison { has_written: fields.has_written(), path: String::new(), found: Vec::new() };
    comparison.value(stored, wanted, &Managers { ours: fields.ours().collect(), theirs: fields.theirs().collect() });
    comparison.found
}

/// For each part of the content that is not exactly as wanted, the merge patch that makes it so.
pub fn excess(stored: &Value, wanted: &Value) -> Vec<Difference> {
    let is_content = |name: &&String| !["apiVersion", "kind", "metadata", "status"].contains(&name.as_str());
    let parts = members(stored).map(|(name, _)| name).filter(is_content).filter_map(|name| {
        let (found, wanted) = (&stored[name], &wanted[name]);
        if found == wanted || (is_empty(found) && is_empty(wanted)) {
            return None;
        }
        let mut found = found.clone();
        drop_nulls(&mut found);
        let (to_wanted, to_found) = (merge_patch(&found, wanted), merge_patch(wanted, &found));
        (found != *wanted).then(|| Difference { path: format!("/{name}"), wanted: to_wanted, found: to_found })
    });
    parts.collect()
}

pub fn digest(differences: &[Difference]) -> String {
    let mut all = serde_json::json!(differences);
    all.sort_all_objects();
    marks::digest(&all.to_string())
}

/// The nodes of the field sets at one place in an object.
struct Managers<'a> {
    ours: Vec<&'a Value>,
    theirs: Vec<&'a Value>,
}

impl<'a> Managers<'a> {
    fn field(&self, name: &str) -> Self {
        let name = format!("f:{name}");
        let descend = |nodes: &[&'a Value]| nodes.iter().filter_map(|node| node.get(&name)).collect();
        self.or_leaf(Self { ours: descend(&self.ours), theirs: descend(&self.theirs) })
    }

    /// What is inside an atomic value of ours is ours.
    fn or_leaf(&self, mut inner: Self) -> Self {
        inner.ours.extend(self.ours.iter().filter(|node| is_leaf(node)));
        inner
    }

    /// The fields that identify the items of a list, or none of them for a set. None if it is atomic.
    fn list_keys(&self) -> Option<Vec<String>> {
        let mut names = self.ours.iter().chain(&self.theirs).flat_map(|node| members(node)).map(|(name, _)| name);
        names.find_map(|name| match name.split_once(':')? {
            ("k", keys) => Some(parse_keys(keys).into_iter().map(|(name, _)| name).collect()),
            ("v", _) => Some(Vec::new()),
            _ => None,
        })
    }

    fn item(&self, item: &Value) -> Self {
        let has_keys = |keys: &str| parse_keys(keys).iter().all(|(name, value)| item[name] == *value);
        let descend = |nodes: &[&'a Value]| {
            let items = nodes.iter().flat_map(|node| members(node));
            items.filter(|(name, _)| name.strip_prefix("k:").is_some_and(has_keys)).map(|(_, node)| node).collect()
        };
        Self { ours: descend(&self.ours), theirs: descend(&self.theirs) }
    }

    fn is_anothers_atom(&self) -> bool {
        self.ours.is_empty() && self.theirs.iter().any(|node| is_leaf(node))
    }
}

fn parse_keys(json: &str) -> Map<String, Value> {
    serde_json::from_str(json).unwrap_or_default()
}

struct Comparison {
    has_written: bool,
    path: String,
    found: Vec<Difference>,
}

impl Comparison {
    fn value(&mut self, stored: &Value, wanted: &Value, managers: &Managers<'_>) {
        let is_met = match (stored, wanted) {
            _ if stored == wanted => true,
            (Value::Null, Value::Object(fields)) if !fields.is_empty() => return self.map(stored, wanted, managers),
            (Value::Null, Value::Array(items)) => items.is_empty(),
            // The server drops many a zero value. One that someone removed is no longer ours.
            (Value::Null, Value::Object(_)) => !managers.ours.is_empty() || !self.has_written,
            (Value::Null, _) => !managers.ours.is_empty() && is_zero(wanted),
            (Value::Number(stored), Value::Number(wanted)) => {
                (stored.is_f64() || wanted.is_f64()) && stored.as_f64() == wanted.as_f64()
            }
            _ if managers.is_anothers_atom() => false,
            (Value::Object(_), Value::Object(_)) => return self.map(stored, wanted, managers),
            (Value::Array(stored), Value::Array(wanted)) => self.list(stored, wanted, managers),
            _ => false,
        };
        if !is_met {
            self.found.push(Difference { path: self.path.clone(), wanted: wanted.clone(), found: stored.clone() });
        }
    }

    fn map(&mut self, stored: &Value, wanted: &Value, managers: &Managers<'_>) {
        for (name, wanted) in members(wanted).filter(|(name, wanted)| stored[name] != **wanted) {
            self.step(&name.replace('~', "~0").replace('/', "~1"), &stored[name], wanted, &managers.field(name));
        }
    }

    /// Tells whether each wanted item has its counterpart, in the wanted order.
    fn list(&mut self, stored: &[Value], wanted: &[Value], managers: &Managers<'_>) -> bool {
        let Some(keys) = managers.list_keys() else {
            let inside = managers.or_leaf(Managers { ours: Vec::new(), theirs: Vec::new() });
            if stored.len() == wanted.len() {
                for (index, (stored, wanted)) in stored.iter().zip(wanted).enumerate() {
                    self.step(&index.to_string(), stored, wanted, &inside);
                }
            }
            return stored.len() == wanted.len();
        };
        // The server may fill in a key, such as a port's protocol.
        let is_counterpart = |stored: &Value, wanted: &Value| match keys.is_empty() {
            true => stored == wanted,
            false => keys.iter().all(|key| wanted[key].is_null() || wanted[key] == stored[key]),
        };
        let mut rest = stored.iter();
        wanted.iter().enumerate().all(|(index, wanted)| {
            let counterpart = rest.find(|stored| is_counterpart(stored, wanted));
            if let Some(stored) = counterpart.filter(|stored| *stored != wanted) {
                self.step(&index.to_string(), stored, wanted, &managers.item(stored));
            }
            counterpart.is_some()
        })
    }

    fn step(&mut self, step: &str, stored: &Value, wanted: &Value, managers: &Managers<'_>) {
        let length = self.path.len();
        self.path.extend(["/", step]);
        self.value(stored, wanted, managers);
        self.path.truncate(length);
    }
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || is_leaf(value) || value.as_array().is_some_and(Vec::is_empty)
}

fn is_zero(value: &Value) -> bool {
    *value == false || value == "" || value.as_f64() == Some(0.0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each argument is about `spec`.
    fn paths(stored: Value, wanted: Value, ours: Value, theirs: Value) -> Vec<String> {
        let entry = |manager, set| json!({"manager": manager, "fieldsV1": {"f:spec": set}});
        let entries = [entry("us", ours), entry("them", theirs)];
        let fields = ManagedFields { entries: &entries, manager: "us" };
        differences(&json!({"spec": stored}), &json!({"spec": wanted}), &fields).into_iter().map(|it| it.path).collect()
    }

    const NONE: [&str; 0] = [];

    #[test]
    fn what_is_inside_an_atomic_value_counts_only_once_another_has_changed_it() {
        let (stored, wanted) = (json!({"selector": {"app": "a"}}), json!({"selector": {}}));
        let (owned, other) = (json!({"f:selector": {}}), json!({"f:other": {}}));
        assert_eq!(paths(stored.clone(), wanted.clone(), owned.clone(), other.clone()), NONE);
        assert_eq!(paths(stored, wanted, other, owned), ["/spec/selector"]);
    }

    #[test]
    fn a_zero_value_may_be_dropped_by_the_server_but_not_by_another_writer() {
        let wanted = json!({"a": false, "b": "", "c": {}, "d": []});
        let (owned, other) = (json!({"f:a": {}, "f:b": {}, "f:c": {}}), json!({"f:other": {}}));
        assert_eq!(paths(json!({}), wanted.clone(), owned, other.clone()), NONE);
        assert_eq!(paths(json!({}), wanted, other.clone(), other), ["/spec/a", "/spec/b", "/spec/c"]);
    }

    #[test]
    fn items_of_a_keyed_list_are_found_among_those_of_others_and_must_keep_their_order() {
        let port = |number: u32| json!({"port": number, "protocol": "TCP"});
        let key = |number| format!("k:{}", port(number));
        let ours = json!({"f:ports": {key(1): {".": {}}, key(2): {".": {}}}});
        let theirs = json!({"f:ports": {key(9): {".": {}}}});
        let compare = |stored: &[u32]| {
            let stored: Vec<_> = stored.iter().copied().map(port).collect();
            paths(json!({"ports": stored}), json!({"ports": [{"port": 1}, {"port": 2}]}), ours.clone(), theirs.clone())
        };
        assert_eq!(compare(&[1, 9, 2]), NONE);
        assert_eq!(compare(&[2, 1]), ["/spec/ports"]);
        assert_eq!(compare(&[1, 9]), ["/spec/ports"]);
    }

    #[test]
    fn a_swapped_member_of_a_union_is_missing_from_its_item() {
        let item = r#"k:{"name":"v"}"#;
        let found = paths(
            json!({"volumes": [{"name": "v", "hostPath": {"path": "/"}}]}),
            json!({"volumes": [{"name": "v", "emptyDir": {}}]}),
            json!({"f:volumes": {item: {".": {}, "f:name": {}}}}),
            json!({"f:volumes": {item: {"f:hostPath": {"f:path": {}}}}}),
        );
        assert_eq!(found, ["/spec/volumes/0/emptyDir"]);
    }

    #[test]
    fn excess_is_what_others_added_outside_metadata_and_status() {
        let stored = json!({"metadata": {"name": "a"}, "status": 1, "data": {"a": "1", "b": "2"}, "binaryData": {}});
        let [excess] = &excess(&stored, &json!({"data": {"a": "1"}}))[..] else { panic!("not one part") };
        assert_eq!((excess.path.as_str(), &excess.wanted), ("/data", &json!({"b": null})));
    }
}
