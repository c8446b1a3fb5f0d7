//! What a template sees, and the way between JSON and the library's values.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;

use gotmpl::Value;
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{self, Value as Json};
use serde::de::{self, DeserializeSeed, IgnoredAny};

use super::fields::Fields;
use crate::problem::blocked;

/// A value may take 300 bytes of memory for 5 of JSON. This many fit the default `limits.memory`,
/// so that an object with more gets a condition, and does not end the whole reconcile in a trap.
const MAX_VALUES: usize = 100_000;

/// The objects, of which each template reads only what it needs. So no other field's change wakes the key.
pub struct Data {
    source: Object,
    references: BTreeMap<String, Object>,
}

impl Data {
    pub fn of(source: &Object) -> Self {
        Self { source: source.clone(), references: BTreeMap::new() }
    }

    #[cfg(test)]
    pub fn of_json(mut source: Json) -> Self {
        (source["apiVersion"], source["kind"]) = ("example.com/v1".into(), "Widget".into());
        Self::of(&pintle_sdk::testing::object(source))
    }

    pub fn add_reference(&mut self, key: &str, object: &Object) {
        self.references.insert(key.into(), object.clone());
    }

    pub(super) fn root(&self, fields: &Fields) -> Result<Value> {
        let left = Cell::new(MAX_VALUES);
        let read = |object: &Object, fields: Option<&Fields>| -> Result<Value> {
            let value = fields.map(|fields| Parser { fields, left: &left }.read(object, "")).transpose()?;
            Ok(value.flatten().unwrap_or(Value::Nil))
        };
        let mut references = BTreeMap::new();
        for (key, object) in &self.references {
            references.insert(key.clone(), read(object, fields.get("references").and_then(|it| it.get(key)))?);
        }
        let source = read(&self.source, fields.get("source"))?;
        Ok(Value::from_entries([("source".into(), source), ("references".into(), references.into())]))
    }
}

/// Whether the server stores nothing but a map at this pointer.
fn is_always_a_map(object: &Object, pointer: &str) -> bool {
    let has_data = |kind: Kind| kind.group.is_empty() && ["Secret", "ConfigMap"].contains(&kind.kind.as_str());
    ["", "/metadata", "/metadata/labels", "/metadata/annotations"].contains(&pointer)
        || (pointer == "/data" && has_data(object.kind()))
}

pub fn from_json(json: &str) -> Result<Value> {
    Parser { fields: &Fields::All, left: &Cell::new(MAX_VALUES) }.parse(json)
}

/// Builds the library's values straight from JSON, and skips the fields that are not needed.
#[derive(Clone, Copy)]
struct Parser<'a> {
    fields: &'a Fields,
    /// How many more values may be built.
    left: &'a Cell<usize>,
}

impl Parser<'_> {
    /// The needed fields of the value at a pointer. A missing map and an empty one are alike to a template that
    /// only asks for entries, so both may give `None`.
    fn read(self, object: &Object, pointer: &str) -> Result<Option<Value>> {
        // A pointer would take a number for an index into a list.
        if let Fields::Only(fields) = self.fields
            && fields.keys().all(|name| name.parse::<usize>().is_err())
        {
            let mut entries = BTreeMap::new();
            for (name, fields) in fields {
                let inner = format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1"));
                entries.extend(Self { fields, ..self }.read(object, &inner)?.map(|value| (name.clone(), value)));
            }
            // With no entry it may be no map at all, which the template must fail on.
            if !entries.is_empty() || is_always_a_map(object, pointer) {
                return Ok((!entries.is_empty()).then(|| entries.into()));
            }
        }
        object.field_json(pointer).map(|json| self.parse(&json)).transpose()
    }

    fn parse(self, json: &str) -> Result<Value> {
        let mut json = serde_json::Deserializer::from_str(json);
        // A syntax error tells a position, and never a value.
        self.deserialize(&mut json).and_then(|value| json.end().map(|()| value)).map_err(|error| {
            match self.left.get() {
                0 => blocked("TooLarge", format!("the fields that it reads hold more than {MAX_VALUES} values")),
                _ => blocked("Malformed", error.to_string()),
            }
        })
    }
}

impl<'de> DeserializeSeed<'de> for Parser<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, json: D) -> Result<Value, D::Error> {
        self.left.set(self.left.get().checked_sub(1).ok_or_else(|| de::Error::custom("too many values"))?);
        json.deserialize_any(self)
    }
}

impl<'de> de::Visitor<'de> for Parser<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Nil)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(Value::Bool(value))
    }

    /// A whole number is an integer, as in Go's unstructured objects, so that `eq .replicas 3` works.
    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(Value::Int(number))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(i64::try_from(number).map_or(Value::Float(number as f64), Value::Int))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(Value::Float(number))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut json: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = json.next_element_seed(self)? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut json: A) -> Result<Value, A::Error> {
        let mut entries = BTreeMap::new();
        while let Some(key) = json.next_key::<String>()? {
            if let Some(fields) = self.fields.get(&key) {
                entries.insert(key, json.next_value_seed(Self { fields, ..self })?);
            } else {
                json.next_value::<IgnoredAny>()?;
            }
        }
        Ok(entries.into())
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
