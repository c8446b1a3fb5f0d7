//! From what a hook changed to a patch of the server's own object, which therefore always applies.

use serde_json::Value;

pub use super::carry_over::carry_over;

/// The JSON patch (RFC 6902) from one to the other. None if they are equal.
pub fn json_patch(original: &Value, mutated: &Value) -> Option<String> {
    let patch = json_patch::diff(original, mutated);
    (!patch.is_empty()).then(|| patch.to_string())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn carried(documents: [&str; 3]) -> Value {
        let [original, before, after] = documents.map(|text| serde_saphyr::from_str::<Value>(text).unwrap());
        let (mutated, mut patched) = (carry_over(&original, &before, &after), original.clone());
        let patch = json_patch(&original, &mutated).unwrap_or("[]".into());
        json_patch::patch(&mut patched, &serde_json::from_str::<json_patch::Patch>(&patch).unwrap()).unwrap();
        assert_eq!(patched, mutated);
        mutated
    }

    #[test]
    fn what_the_type_lacks_stays_and_what_it_only_adds_is_not_sent() {
        let mutated = carried([
            "{spec: {extra: 1, cpu: 1000m, gone: 1, hidden: {extra: 1}}}",
            "{spec: {cpu: '1', gone: 1, zero: 0, absent: {}}, status: {}, time: null}",
            "{spec: {cpu: '1', gone: null, zero: 0, absent: {a/b: 1, c: null}, hidden: {a: 1}}, status: {}, time: null}",
        ]);
        let spec = json!({"extra": 1, "cpu": "1000m", "absent": {"a/b": 1}, "hidden": {"extra": 1, "a": 1}});
        assert_eq!(mutated, json!({"spec": spec}));
    }

    #[test]
    fn a_list_item_keeps_its_unknown_fields_wherever_it_moves() {
        let original = "[{name: a, image: i, extra: 1}, {name: b, image: j, extra: 2}]";
        let before = "[{name: a, image: i}, {name: b, image: j}]";
        for (after, extras) in [
            ("[{name: new, image: i}, {name: a, image: k}, {name: b, image: j}]", json!([null, 1, 2])),
            ("[{name: b, image: k}]", json!([2])),
            ("[{name: b, image: j}, {name: renamed, image: i}]", json!([2, 1])),
            ("[{name: other, image: k}, {name: b, image: j}]", json!([null, 2])),
        ] {
            let mutated = carried([original, before, after]);
            assert_eq!(Value::from_iter(mutated.as_array().unwrap().iter().map(|it| it["extra"].clone())), extras);
        }
        assert_eq!(carried(["[{port: 1, extra: 1}]", "[{port: 1}]", "[{port: 2}]"]), json!([{"port": 2, "extra": 1}]));
    }

    #[test]
    fn each_item_of_a_long_list_can_change() {
        let list = |item: fn(usize) -> Value| (0..5000).map(item).collect::<Value>();
        let original = list(|n| json!({"port": n, "extra": n}));
        let mutated = carry_over(&original, &list(|n| json!({"port": n})), &list(|n| json!({"port": n, "tls": true})));
        assert_eq!(mutated, list(|n| json!({"port": n, "extra": n, "tls": true})));
    }
}
