//! Carries what the user has edited in a Controller over to the package's next version.

use serde_json::{Map, Value};

/// Their entries are merged one by one.
const LISTS: [&str; 5] = ["predicates", "grants", "admission", "conversion", "allowedHosts"];
/// The install decides these alone.
const DECIDED: [&str; 2] = ["reconciler", "serviceAccount"];

/// `base` is what the last install meant, `live` what the cluster has, and `next` what this one means. Where both have
/// changed a setting, the user's wins.
pub fn with_edits(base: Option<&Value>, live: &Value, next: &Value) -> Value {
    let base = base.cloned().unwrap_or_else(|| base_of_adopted(live, next));
    let mut spec = merged(&base, live, next);
    for list in LISTS {
        let [base, live, next] = [&base, live, next].map(|spec| spec[list].as_array().map_or(&[][..], Vec::as_slice));
        // An entry that the user has changed or removed must not come back because the package has changed it too.
        let contested: Vec<_> = base.iter().filter(|entry| !live.contains(entry) && !next.contains(entry)).collect();
        let is_news = |entry| !base.contains(entry) && !contested.iter().any(|old| overlap(old, entry));
        let kept = next.iter().filter(|entry| live.contains(entry) || is_news(entry));
        let added = live.iter().filter(|entry| !base.contains(entry) && !next.contains(entry));
        let entries: Vec<_> = kept.chain(added).cloned().collect();
        spec[list] = if entries.is_empty() { Value::Null } else { entries.into() };
    }
    for field in DECIDED {
        spec[field] = next[field].clone();
    }
    spec.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    spec
}

/// For a Controller that was applied by hand. Its settings and its own predicates stay, and its rights are replaced.
fn base_of_adopted(live: &Value, next: &Value) -> Value {
    let mut base: Map<_, _> = LISTS.iter().map(|list| (list.to_string(), live[list].clone())).collect();
    let in_package: Vec<_> = next["predicates"].as_array().into_iter().flatten().map(stem).collect();
    base["predicates"].as_array_mut().into_iter().for_each(|all| all.retain(|it| in_package.contains(&stem(it))));
    base.into()
}

/// Whether two entries are about one predicate, or have a resource in common.
fn overlap(a: &Value, b: &Value) -> bool {
    let share = |field: &str| {
        let [a, b] = [a, b].map(|entry| entry[field].as_array().map_or(&[][..], Vec::as_slice));
        a.iter().any(|x| b.iter().any(|y| x == y || x == "*" || y == "*"))
    };
    stem(a).is_some_and(|name| stem(b) == Some(name)) || (share("apiGroups") && share("resources"))
}

/// A predicate's name, wherever it comes from.
fn stem(predicate: &Value) -> Option<&str> {
    let places = ["/builtin", "/component", "/file", "/oci", "/configMap/key"];
    let place = places.iter().find_map(|field| predicate.pointer(field)?.as_str())?;
    Some(place.rsplit('/').next()?.split([':', '@']).next()?.trim_end_matches(".wasm"))
}

fn merged(base: &Value, live: &Value, next: &Value) -> Value {
    match (live, next) {
        _ if live == base => next.clone(),
        (Value::Object(theirs), Value::Object(ours)) => {
            let fields =
                theirs.keys().chain(ours.keys()).map(|key| (key.clone(), merged(&base[key], &live[key], &next[key])));
            // A null that is written out is a setting. Any other stands for a field that is absent.
            let is_written = |key: &String| [theirs, ours].iter().any(|it| it.get(key) == Some(&Value::Null));
            fields.filter(|(key, value)| !value.is_null() || is_written(key)).collect::<Map<_, _>>().into()
        }
        _ => live.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_users_edits_outlast_an_upgrade_and_all_else_follows_the_package() {
        let base = json!({"reconciler": "a", "config": {"x": 1, "y": 1, "old": 1, "cut": 1}, "grants": ["kept", "cut", "old"]});
        let live = json!({"reconciler": "mine", "config": {"x": 5, "y": 1, "old": 1}, "grants": ["kept", "old", "mine"], "suspend": true});
        let next = json!({"reconciler": "b", "config": {"x": 2, "y": 2, "cut": 1, "new": null}, "grants": ["new", "kept", "cut"]});
        assert_eq!(
            with_edits(Some(&base), &live, &next),
            json!({"reconciler": "b", "config": {"x": 5, "y": 2, "new": null}, "grants": ["new", "kept", "mine"], "suspend": true})
        );
        assert_eq!(with_edits(Some(&base), &base, &next), next);
    }

    #[test]
    fn an_entry_that_both_have_changed_stays_as_the_user_left_it() {
        let grant = |resource: &str, verb: &str| json!({"apiGroups": [""], "resources": [resource], "verbs": [verb]});
        let gate = |kind: &str| json!([{"file": "gate.wasm", "kinds": [kind]}]);
        let base = json!({"grants": [grant("secrets", "get")], "predicates": gate("first")});
        let live = json!({"predicates": gate("mine")});
        let next = json!({"grants": [grant("secrets", "list"), grant("pods", "get")], "predicates": gate("second")});
        let merged = with_edits(Some(&base), &live, &next);
        assert_eq!(merged, json!({"grants": [grant("pods", "get")], "predicates": gate("mine")}));
        assert_eq!(with_edits(Some(&next), &merged, &next), merged);
    }

    #[test]
    fn an_adopted_controller_keeps_its_settings_and_its_own_predicates_and_loses_its_old_rights() {
        let (own, theirs) = (json!({"oci": "a.test/mine:v1"}), json!({"file": "gate.wasm"}));
        let live = json!({"config": {"x": 5}, "grants": ["old"], "predicates": [{"oci": "a.test/gate:v1"}, own]});
        let next = json!({"reconciler": "b", "config": {"x": 1, "y": 1}, "grants": ["new"], "predicates": [theirs]});
        assert_eq!(
            with_edits(None, &live, &next),
            json!({"reconciler": "b", "config": {"x": 5, "y": 1}, "grants": ["new"], "predicates": [theirs, own]})
        );
    }
}
