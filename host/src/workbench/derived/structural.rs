//! From a JSON Schema to what the API server takes: one type for each node, and no choice that brings its own fields.
//!
//! What cannot be said that way is left unchecked, and is never pruned.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
const KEYWORDS: [&str; 20] = [
    "additionalProperties",
    "default",
    "description",
    "enum",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "format",
    "items",
    "maxItems",
    "maxLength",
    "maxProperties",
    "maximum",
    "minItems",
    "minLength",
    "minProperties",
    "minimum",
    "multipleOf",
    "pattern",
    "properties",
    "required",
];

/// The schema of a whole object. The server knows its first three fields itself.
pub fn of_object(schema: Value) -> Value {
    let mut schema = node(schema);
    schema["type"] = "object".into();
    for (field, kind) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
        schema["properties"][field] = json!({"type": kind});
    }
    schema
}

fn node(schema: Value) -> Value {
    let Value::Object(mut node) = schema else { return json!({PRESERVE: true}) };
    for keyword in ["allOf", "anyOf", "oneOf"] {
        if let Some(Value::Array(mut branches)) = node.remove(keyword) {
            branches.retain(|branch| branch["type"] != "null");
            let mut united = unite(branches.into_iter().map(self::node).collect());
            // A struct with a flattened enum has fields beside those of the choice.
            if let (Some(Value::Object(own)), Some(Value::Object(more))) =
                (node.get_mut("properties"), united.get_mut("properties"))
            {
                own.append(more);
            }
            united.extend(node);
            node = united;
        }
    }
    if let Some(only) = node.remove("const") {
        node.insert("enum".into(), json!([only]));
    }
    let kind = type_of(&mut node);
    let is_set = node.get("uniqueItems") == Some(&true.into());
    node.retain(|keyword, value| {
        !value.is_null() && (KEYWORDS.contains(&keyword.as_str()) || keyword.starts_with("x-kubernetes-"))
    });
    for (strict, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if let Some(limit) = node.get(strict).filter(|it| it.is_number()).cloned() {
            node.extend([(bound.into(), limit), (strict.into(), true.into())]);
        }
    }
    node.retain(|keyword, value| match keyword.as_str() {
        "format" => !value.as_str().is_some_and(|it| it.starts_with("uint") || ["int", "int8", "int16"].contains(&it)),
        "additionalProperties" => *value != false,
        "required" => *value != json!([]),
        _ => true,
    });
    node.get_mut("default").into_iter().for_each(drop_nulls);
    if let Some(Value::String(text)) = node.get_mut("description") {
        *text = Vec::from_iter(text.split("\n\n").map(|paragraph| paragraph.replace('\n', " "))).join("\n\n");
    }

    let mut node = Value::from(node);
    match kind.as_deref() {
        Some("array") => {
            node["items"] = self::node(node["items"].take());
            if is_set && ["string", "integer", "number"].iter().any(|it| node["items"]["type"] == *it) {
                node["x-kubernetes-list-type"] = "set".into();
            }
        }
        Some("object") => finish_object(&mut node),
        Some(_) => {}
        None if node["x-kubernetes-int-or-string"] == true => {}
        None => node[PRESERVE] = true.into(),
    }
    kind.into_iter().for_each(|kind| node["type"] = kind.into());
    node
}

fn finish_object(object: &mut Value) {
    let others = object.as_object_mut().and_then(|it| it.remove("additionalProperties")).map(node);
    if let Some(Value::Object(fields)) = object.get_mut("properties") {
        fields.values_mut().for_each(|field| *field = node(field.take()));
    }
    match others {
        Some(others) if object["properties"].is_null() && others != json!({PRESERVE: true}) => {
            object["additionalProperties"] = others
        }
        Some(_) => object[PRESERVE] = true.into(),
        None => {}
    }
}

/// The server drops a null as if the field were left out, so null is no type here, and no value of an enum.
fn type_of(node: &mut Map<String, Value>) -> Option<String> {
    if let Some(Value::Array(values)) = node.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    let all =
        |is: fn(&Value) -> bool| node.get("enum").and_then(Value::as_array).is_some_and(|values| values.iter().all(is));
    let mut types = match node.get("type") {
        Some(Value::Array(types)) => types.iter().filter_map(Value::as_str).filter(|it| *it != "null").collect(),
        Some(kind) => Vec::from_iter(kind.as_str()),
        None if all(Value::is_string) => vec!["string"],
        None if all(Value::is_i64) => vec!["integer"],
        None => Vec::new(),
    };
    types.pop().filter(|_| types.is_empty()).map(String::from)
}

/// One schema that takes whatever any of these does.
fn unite(mut branches: Vec<Value>) -> Map<String, Value> {
    let all = |kind: &str| branches.iter().all(|branch| branch["type"] == kind);
    let has = |kind: &str| branches.iter().any(|branch| branch["type"] == kind);
    let united = match &branches[..] {
        [] => json!({}),
        [first, rest @ ..] if rest.iter().all(|branch| branch == first) => branches.swap_remove(0),
        [_, _] if has("integer") && has("string") => json!({"x-kubernetes-int-or-string": true}),
        [_, _] if has("integer") && has("number") => json!({"type": "number"}),
        _ if all("object")
            && branches.iter().all(|branch| branch["properties"].is_object() && branch[PRESERVE].is_null()) =>
        {
            let mut fields = BTreeMap::<_, Vec<_>>::new();
            for (name, field) in branches.iter().flat_map(|branch| branch["properties"].as_object()).flatten() {
                fields.entry(name.clone()).or_default().push(field.clone());
            }
            let requires =
                |branch: &Value, name: &str| branch["required"].as_array().is_some_and(|it| it.contains(&name.into()));
            let required = Vec::from_iter(
                fields.keys().filter(|name| branches.iter().all(|branch| requires(branch, name))).cloned(),
            );
            let fields = Value::from_iter(fields.into_iter().map(|(name, all)| (name, unite(all))));
            json!({"type": "object", "properties": fields, "required": required})
        }
        [first, ..] if ["string", "integer", "number", "boolean"].into_iter().any(all) => {
            let values: Option<Vec<_>> = branches.iter().map(|branch| branch["enum"].as_array().cloned()).collect();
            json!({"type": first["type"], "enum": values.map(|values| values.concat())})
        }
        _ => json!({}),
    };
    if let Value::Object(united) = united { united } else { Map::new() }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_shape_of_a_type_becomes_one_that_the_server_takes() {
        let any = "{x-kubernetes-preserve-unknown-fields: true}";
        for (given, expected) in [
            (
                "{type: [integer, 'null'], format: uint8, minimum: 0, default: null, title: A}",
                "{type: integer, minimum: 0}",
            ),
            (
                "{description: d, anyOf: [{type: string, description: e}, {type: 'null'}]}",
                "{type: string, description: d}",
            ),
            (
                "{oneOf: [{type: string, const: a, description: d}, {type: string, enum: [b]}]}",
                "{type: string, enum: [a, b]}",
            ),
            ("{enum: [a, b, null]}", "{type: string, enum: [a, b]}"),
            ("{anyOf: [{type: integer}, {type: string}]}", "{x-kubernetes-int-or-string: true}"),
            ("{type: number, exclusiveMinimum: 0}", "{type: number, minimum: 0, exclusiveMinimum: true}"),
            (
                "{type: array, uniqueItems: true, items: {type: string}}",
                "{type: array, items: {type: string}, x-kubernetes-list-type: set}",
            ),
            (
                "{type: object, additionalProperties: {type: string}}",
                "{type: object, additionalProperties: {type: string}}",
            ),
            (
                "{type: object, additionalProperties: true}",
                "{type: object, x-kubernetes-preserve-unknown-fields: true}",
            ),
            ("{type: object, additionalProperties: false, default: {a: null}}", "{type: object, default: {}}"),
            (
                "{oneOf: [
                   {type: object, required: [tag, a], properties: {tag: {const: A}, a: {type: string}}},
                   {type: object, required: [tag], properties: {tag: {const: B}, b: {type: integer}}}]}",
                "{type: object, required: [tag], properties: {tag: {type: string, enum: [A, B]}, a: {type: string}, b: {type: integer}}}",
            ),
            ("{oneOf: [{const: A}, {type: object, properties: {B: true}}]}", any),
            ("{$ref: '#'}", any),
            ("true", any),
        ] {
            let [schema, expected] = [given, expected].map(|text| serde_saphyr::from_str::<Value>(text).unwrap());
            assert_eq!(node(schema), expected, "{given}");
        }
    }
}
