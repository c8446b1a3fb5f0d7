//! Config from `--values` and `--set`.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use pintle_manager::source;
use serde_json::{Map, Value};

pub fn from_file(file: &Path) -> anyhow::Result<Value> {
    match <[Value; 1]>::try_from(source::read_documents(file)?) {
        Ok([values @ Value::Object(_)]) => Ok(values),
        Err(none) if none.is_empty() => Ok(Map::new().into()),
        _ => bail!("{} must hold one map, with the keys of the plugin's config", file.display()),
    }
}

/// From `KEY.KEY=VALUE`, in which `\.` is a dot within a key. Where the schema wants a string the value is taken as it
/// is, so that `1.10` and `no` stay text. Elsewhere it is YAML.
pub fn from_setting(setting: &str, schema: &Value) -> anyhow::Result<Value> {
    let (path, text) = setting.split_once('=').context("it must be KEY=VALUE")?;
    let keys: Vec<_> = path.replace("\\.", "\0").split('.').map(|key| key.replace('\0', ".")).collect();
    ensure!(keys.iter().all(|key| !key.is_empty()), "it has an empty key");

    let mut shapes = alternatives(schema, schema);
    for key in &keys {
        let known: Vec<_> =
            shapes.iter().filter_map(|shape| shape["properties"].as_object()).flat_map(Map::keys).collect();
        let is_open = |shape: &&Value| {
            shape.get("additionalProperties").is_some_and(|it| *it != false) || shape["patternProperties"].is_object()
        };
        if !known.is_empty() && !known.contains(&key) && !shapes.iter().any(is_open) {
            bail!("the config has no {key}; it has {}", Vec::from_iter(known.iter().map(|it| it.as_str())).join(", "));
        }
        let fields =
            shapes.iter().filter_map(|shape| shape["properties"].get(key).or(shape.get("additionalProperties")));
        shapes = fields.flat_map(|field| alternatives(field, schema)).collect();
    }
    let types = shapes
        .iter()
        .flat_map(|shape| shape["type"].as_array().map_or(std::slice::from_ref(&shape["type"]), Vec::as_slice));
    let types: Vec<_> = types.filter_map(Value::as_str).filter(|it| *it != "null").collect();
    let value = match !types.is_empty() && types.iter().all(|it| *it == "string") {
        true => text.into(),
        false if text.is_empty() => text.into(),
        false => source::parse_documents(Path::new("its value"), text)?.pop().unwrap_or_default(),
    };
    Ok(keys.into_iter().rfold(value, |value, key| Map::from_iter([(key, value)]).into()))
}

/// A schema, with those that it refers to or combines. A few are enough, and a schema may refer to itself.
fn alternatives<'a>(shape: &'a Value, root: &'a Value) -> Vec<&'a Value> {
    let mut all = vec![shape];
    for index in 0..64 {
        let Some(&shape) = all.get(index) else { break };
        all.extend(shape["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?)));
        all.extend(["anyOf", "oneOf", "allOf"].iter().filter_map(|keyword| shape[keyword].as_array()).flatten());
    }
    all
}

/// Maps are merged, and all else is replaced. With `removes`, a null takes its key away.
pub fn overlay(onto: &mut Value, values: &Value, removes: bool) {
    let Value::Object(values) = values else { return *onto = values.clone() };
    if !onto.is_object() {
        *onto = Map::new().into();
    }
    for (key, value) in values {
        match onto.as_object_mut().filter(|_| removes && value.is_null()) {
            Some(fields) => drop(fields.remove(key)),
            None => overlay(&mut onto[key], value, removes),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_schema_says_which_values_stay_text_and_which_keys_there_are() {
        let schema = json!({
            "properties": {
                "tag": {"type": ["string", "null"]},
                "size": {"type": "integer"},
                "labels": {"additionalProperties": {"type": "string"}},
                "inner": {"anyOf": [{"$ref": "#/$defs/Inner"}, {"type": "null"}]},
            },
            "$defs": {"Inner": {"properties": {"word": {"type": "string"}, "list": {"type": "array"}}}},
        });
        let set = |setting| from_setting(setting, &schema).unwrap_or_else(|error| error.to_string().into());
        assert_eq!(set("tag=1.10"), json!({"tag": "1.10"}));
        assert_eq!(set("size=3"), json!({"size": 3}));
        assert_eq!(set(r"labels.example\.com/a=no"), json!({"labels": {"example.com/a": "no"}}));
        assert_eq!(set("inner.word=a=b, #c"), json!({"inner": {"word": "a=b, #c"}}));
        assert_eq!(set("inner.list=[a, b]"), json!({"inner": {"list": ["a", "b"]}}));
        assert_eq!(set("inner.wrod=a"), "the config has no wrod; it has list, word");
        assert_eq!(from_setting("a.b=true", &Value::Null).unwrap(), json!({"a": {"b": true}}));
    }

    #[test]
    fn a_null_takes_a_default_away() {
        let mut config = json!({"a": {"b": 1, "c": 1}, "d": [1]});
        overlay(&mut config, &json!({"a": {"b": null, "e": 2}, "d": [2]}), true);
        assert_eq!(config, json!({"a": {"c": 1, "e": 2}, "d": [2]}));
    }
}
