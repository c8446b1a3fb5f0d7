//! Reads a part of a spec field by field, so that whatever is not obeyed can be refused by name.

use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{Map, Value};

/// The reason of an error that names a setting which would not be obeyed.
pub const UNSUPPORTED: &str = "Unsupported";

pub struct Fields {
    path: String,
    unread: Map<String, Value>,
}

impl Fields {
    /// `null` has no fields.
    pub fn of(path: &str, value: Value) -> Result<Self> {
        let unread = match value {
            Value::Object(fields) => fields,
            Value::Null => Map::new(),
            _ => return Err(Error::new(UNSUPPORTED, format!("{path} must be a map"))),
        };
        Ok(Self { path: path.into(), unread })
    }

    /// `null` if it is not set.
    pub fn take(&mut self, name: &str) -> Value {
        self.unread.remove(name).unwrap_or_default()
    }

    pub fn nested(&mut self, name: &str) -> Result<Self> {
        Self::of(&format!("{}.{name}", self.path), self.take(name))
    }

    /// `expected` says what `parse` takes.
    pub fn read<T>(&mut self, name: &str, expected: &str, parse: impl Fn(&Value) -> Option<T>) -> Result<Option<T>> {
        let value = self.take(name);
        if value.is_null() || value == "" {
            return Ok(None);
        }
        let refusal = || format!("{}.{name}: {value} is not supported. Use {expected}", self.path);
        parse(&value).map(Some).ok_or_else(|| Error::new(UNSUPPORTED, refusal()))
    }

    /// One of these words.
    pub fn choice(&mut self, name: &str, supported: &[&'static str]) -> Result<Option<&'static str>> {
        self.read(name, &supported.join(" or "), |value| supported.iter().copied().find(|word| value == word))
    }

    /// Refuses any field that was not read.
    pub fn finish(self) -> Result<()> {
        match self.unread.keys().next() {
            Some(name) => Err(Error::new(UNSUPPORTED, format!("{}.{name} is not supported. Remove it", self.path))),
            None => Ok(()),
        }
    }
}
