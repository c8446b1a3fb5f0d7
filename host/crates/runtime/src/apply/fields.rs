//! Reads and edits `metadata.managedFields`.
//!
//! A manager's field set is a tree. `f:NAME` is a field, and `k:KEYS` or `v:VALUE` an item of a list.
//! A node is owned if it is a leaf (`{}`) or has the member `.`.

use jiff::Timestamp;
use serde_json::{Value, json};

const SET: &str = "fieldsV1";

#[derive(Clone, Copy)]
pub struct ManagedFields<'a> {
    pub(super) entries: &'a [Value],
    pub(super) manager: &'a str,
}

impl<'a> ManagedFields<'a> {
    /// Whether this manager has ever written the object. A restored or cloned one has other managers.
    pub fn has_written(&self) -> bool {
        self.ours().next().is_some()
    }

    /// When this manager last changed the object, in seconds since the epoch.
    pub fn last_written(&self) -> Option<i64> {
        let times = self.entries.iter().filter(|entry| self.is_ours(entry)).filter_map(|entry| entry["time"].as_str());
        times.filter_map(|time| time.parse().ok()).map(Timestamp::as_second).max()
    }

    pub(super) fn has_applied(&self) -> bool {
        self.entries.iter().any(|entry| self.is_ours(entry) && is_apply(entry))
    }

    /// Whether the object has managers, and we are not among them.
    pub fn is_anothers(&self) -> bool {
        !self.entries.is_empty() && !self.has_written()
    }

    pub fn owns_reference(&self, uid: &str) -> bool {
        let item = format!("k:{}", json!({"uid": uid}));
        self.ours().any(|set| set["f:metadata"]["f:ownerReferences"][&item].is_object())
    }

    pub fn managers_of_finalizer(&self, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let item = format!("v:{}", Value::from(name));
        let owners =
            self.entries.iter().filter(move |entry| entry[SET]["f:metadata"]["f:finalizers"][&item].is_object());
        owners.filter_map(|entry| entry["manager"].as_str())
    }

    pub(super) fn ours(&self) -> impl Iterator<Item = &'a Value> {
        self.entries.iter().filter(|entry| self.is_ours(entry)).map(|entry| &entry[SET])
    }

    pub(super) fn theirs(&self) -> impl Iterator<Item = &'a Value> {
        self.entries.iter().filter(|entry| !self.is_ours(entry)).map(|entry| &entry[SET])
    }

    fn is_ours(&self, entry: &Value) -> bool {
        entry["manager"] == self.manager && is_whole(entry)
    }

    /// The entries, with our updates and all of `predecessor`'s merged into our apply. None if there are none.
    ///
    /// Finalizers that were added by an update stay with it, or the next apply would take them off.
    pub(super) fn united(&self, predecessor: Option<&str>) -> Option<Vec<Value>> {
        let is_inherited = |entry: &Value| is_whole(entry) && predecessor.is_some_and(|name| entry["manager"] == name);
        let (ours, mut entries): (Vec<_>, Vec<_>) =
            self.entries.iter().cloned().partition(|entry| self.is_ours(entry) || is_inherited(entry));
        if ours.iter().all(|entry| self.is_ours(entry) && is_apply(entry)) {
            return None;
        }
        let (mut united, mut set) = (ours.first()?.clone(), json!({}));
        for mut entry in ours {
            let finalizers = entry[SET]["f:metadata"]["f:finalizers"].clone();
            let kept = (!is_apply(&entry) && finalizers.is_object())
                .then(|| json!({"f:metadata": {"f:finalizers": finalizers}}));
            kept.iter().for_each(|kept| _ = subtract(&mut entry[SET], kept));
            add(&mut set, &entry[SET]);
            if let Some(kept) = kept {
                entry[SET] = kept;
                entries.push(entry);
            }
        }
        (united["manager"], united["operation"], united[SET]) = (self.manager.into(), "Apply".into(), set);
        entries.push(united);
        Some(entries)
    }

    /// The entries, with what we applied taken from the others. None if they share nothing.
    ///
    /// A manager that applies would claim its fields again, so those are left to it unless `from_all`.
    pub(super) fn unshared(&self, from_all: bool) -> Option<Vec<Value>> {
        let is_our_apply = |entry: &Value| self.is_ours(entry) && is_apply(entry);
        let applied = &self.entries.iter().find(|entry| is_our_apply(entry))?[SET];
        let must_yield = |entry: &Value| is_whole(entry) && !is_our_apply(entry) && (from_all || !is_apply(entry));
        if !self.entries.iter().any(must_yield) {
            return None;
        }
        let mut entries = self.entries.to_vec();
        entries.retain_mut(|entry| !must_yield(entry) || subtract(&mut entry[SET], applied));
        (entries != self.entries).then_some(entries)
    }

    /// The merge patch that removes the fields that we wrote, and that `body` lacks.
    pub(super) fn dropped(&self, body: &Value) -> Value {
        let mut ours = json!({});
        self.ours().for_each(|set| add(&mut ours, set));
        let mut patch = dropped(&ours, body);
        // These two are shared with others, so they stay.
        if let Some(Value::Object(metadata)) = patch.get_mut("metadata") {
            metadata.retain(|name, _| name != "ownerReferences" && name != "finalizers");
        }
        patch
    }
}

fn is_whole(entry: &Value) -> bool {
    entry["subresource"].as_str().is_none_or(str::is_empty)
}

fn is_apply(entry: &Value) -> bool {
    entry["operation"] == "Apply"
}

pub(super) fn is_leaf(node: &Value) -> bool {
    node.as_object().is_some_and(|members| members.is_empty())
}

fn add(set: &mut Value, more: &Value) {
    if !set.is_object() {
        *set = json!({});
    }
    members(more).for_each(|(name, node)| add(&mut set[name], node));
}

/// Tells whether anything is left of `set`.
fn subtract(set: &mut Value, taken: &Value) -> bool {
    let is_taken = is_leaf(taken) || taken.get(".").is_some();
    match set.as_object_mut() {
        Some(nodes) if !nodes.is_empty() => {
            nodes.retain(|name, node| match taken.get(name) {
                _ if name == "." => !is_taken,
                Some(taken) => subtract(node, taken),
                None => true,
            });
            !nodes.is_empty()
        }
        _ => !is_taken,
    }
}

fn dropped(set: &Value, body: &Value) -> Value {
    let fields = members(set).filter_map(|(name, node)| Some((name.strip_prefix("f:")?, node)));
    let removals = fields.filter_map(|(name, node)| {
        let is_map = members(node).any(|(name, _)| name.starts_with("f:"));
        match is_map {
            true => Some((name, dropped(node, &body[name]))).filter(|(_, patch)| !is_leaf(patch)),
            false => body[name].is_null().then_some((name, Value::Null)),
        }
    });
    removals.collect()
}

pub fn members(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(manager: &str, operation: &str, data: &[&str]) -> Value {
        let data: Value = data.iter().map(|key| (format!("f:{key}"), json!({}))).collect();
        json!({"manager": manager, "operation": operation, SET: {"f:data": data}})
    }

    fn fields(entries: &[Value]) -> ManagedFields<'_> {
        ManagedFields { entries, manager: "us" }
    }

    #[test]
    fn shared_fields_pass_to_us_and_the_others_stay_with_their_managers() {
        let ours = entry("us", "Apply", &["a", "b"]);
        let entries = [ours.clone(), entry("restore", "Update", &["a", "theirs"]), entry("flux", "Apply", &["b"])];
        let restore = entry("restore", "Update", &["theirs"]);
        assert_eq!(fields(&entries).unshared(false).unwrap(), [ours.clone(), restore.clone(), entries[2].clone()]);
        assert_eq!(fields(&entries).unshared(true).unwrap(), [ours.clone(), restore.clone()]);
        assert_eq!(fields(&[ours, restore]).unshared(true), None);
    }

    #[test]
    fn an_earlier_name_and_our_own_updates_become_our_apply() {
        let user = entry("user", "Update", &["c"]);
        let entries = [entry("old", "Apply", &["a"]), entry("us", "Update", &["b"]), user.clone()];
        assert_eq!(fields(&entries).united(Some("old")).unwrap(), [user.clone(), entry("us", "Apply", &["a", "b"])]);
        assert_eq!(fields(&[entry("us", "Apply", &["a"]), user]).united(None), None);
    }

    #[test]
    fn a_finalizer_that_we_added_stays_out_of_our_apply() {
        let (mut both, mut finalizer) = (entry("us", "Update", &["a"]), entry("us", "Update", &[]));
        finalizer[SET] = json!({"f:metadata": {"f:finalizers": {".": {}, "v:\"a/b\"": {}}}});
        add(&mut both[SET], &finalizer[SET]);
        assert_eq!(fields(&[both]).united(None).unwrap(), [finalizer, entry("us", "Apply", &["a"])]);
    }

    #[test]
    fn only_our_own_fields_are_dropped() {
        let entries = [entry("us", "Update", &["a", "b"]), entry("user", "Update", &["c"])];
        assert_eq!(fields(&entries).dropped(&json!({"data": {"a": "1"}})), json!({"data": {"b": null}}));
    }
}
