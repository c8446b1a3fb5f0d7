//! What a template sees, and the way between JSON and the library's values.

use std::collections::BTreeMap;

use gotmpl::Value;
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::Value as Json;

use crate::problem::blocked;

pub struct Data {
    source: Value,
    references: BTreeMap<String, Value>,
}

impl Data {
    pub fn new(source: Json) -> Self {
        Self { source: from_json(source), references: BTreeMap::new() }
    }

    pub fn of(source: &Object) -> Result<Self> {
        parse(source).map(Self::new)
    }

    pub fn add_reference(&mut self, key: &str, object: &Object) -> Result<()> {
        self.references.insert(key.into(), from_json(parse(object)?));
        Ok(())
    }

    pub(super) fn root(&self) -> Value {
        Value::from_entries([
            ("source".into(), self.source.clone()),
            ("references".into(), self.references.clone().into()),
        ])
    }
}

fn parse(object: &Object) -> Result<Json> {
    object.parse().map_err(|error| blocked("Malformed", error.message()))
}

/// A whole number is an integer, as in Go's unstructured objects, so that `eq .replicas 3` works.
pub fn from_json(json: Json) -> Value {
    match json {
        Json::Null => Value::Nil,
        Json::Bool(value) => Value::Bool(value),
        Json::Number(number) => match number.as_i64() {
            Some(whole) => Value::Int(whole),
            None => number.as_f64().map_or(Value::Nil, Value::Float),
        },
        Json::String(text) => text.into(),
        Json::Array(items) => Value::List(items.into_iter().map(from_json).collect()),
        Json::Object(fields) => {
            let entries = fields.into_iter().map(|(key, value)| (key, from_json(value)));
            entries.collect::<BTreeMap<_, _>>().into()
        }
    }
}

pub fn to_json(value: &Value) -> Json {
    match value {
        Value::Nil | Value::Function(_) => Json::Null,
        Value::Bool(value) => (*value).into(),
        Value::Int(number) => (*number).into(),
        Value::Uint(number) => (*number).into(),
        Value::Float(number) => (*number).into(),
        Value::String(text) => (**text).into(),
        Value::List(items) => items.iter().map(to_json).collect(),
        Value::Map(fields) => fields.iter().map(|(key, value)| (&**key, to_json(value))).collect(),
    }
}
