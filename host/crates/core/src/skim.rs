//! Reads parts of a JSON document without building a tree of it.

use std::borrow::Cow;

use serde::Deserialize;

use crate::Cursor;

#[derive(Debug, thiserror::Error)]
pub enum SkimError {
    // The parser's own message may quote the value, which may be a Secret's.
    #[error("{part} has the wrong shape, at column {column}")]
    Shape { part: &'static str, column: usize },
    #[error("the object or its metadata is no JSON object")]
    Shapeless,
}

/// A string that is borrowed from the document unless it has escapes.
#[derive(Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// The members of one JSON object, in order, with their values unread.
#[derive(Default)]
pub(crate) struct Members<'a>(pub Vec<(Cow<'a, str>, &'a str)>);

impl<'a> Members<'a> {
    pub fn read(cursor: &mut Cursor<'a>) -> Option<Self> {
        let mut members = Vec::with_capacity(12);
        cursor.members(|name, cursor| cursor.value().map(|value| members.push((name, value))))?;
        Some(Self(members))
    }

    pub fn of(json: &'a str) -> Option<Self> {
        Cursor::whole(json, Self::read).ok()
    }

    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.0.iter().rfind(|(key, _)| key == name).map(|(_, value)| *value)
    }

    /// A member that is absent or null gives the default.
    pub fn parse<T: Deserialize<'a> + Default>(&self, name: &'static str) -> Result<T, SkimError> {
        let Some(json) = self.get(name).filter(|json| *json != "null") else { return Ok(T::default()) };
        serde_json::from_str(json).map_err(|error| SkimError::Shape { part: name, column: error.column() })
    }

    /// About how long they are as JSON.
    pub fn bytes(&self) -> usize {
        self.0.iter().map(|(name, value)| name.len() + value.len() + 4).sum()
    }

    /// Appends `"name":value,` for each member that `keep` wants.
    pub fn write(&self, out: &mut String, keep: impl Fn(&str) -> bool) {
        for (name, value) in self.0.iter().filter(|(name, _)| keep(name)) {
            match name {
                Cow::Borrowed(plain) => out.extend(["\"", plain, "\""]),
                Cow::Owned(escaped) => out.push_str(&quote(escaped)),
            }
            out.extend([":", value, ","]);
        }
    }
}

pub(crate) fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Ends an object whose members were each written with a comma after them.
pub(crate) fn close(out: &mut String) {
    if out.ends_with(',') {
        out.pop();
    }
    out.push('}');
}

/// The value at an RFC 6901 pointer.
pub fn pointer<'a>(json: &'a str, pointer: &str) -> Option<&'a str> {
    if pointer.is_empty() {
        return Some(json);
    }
    pointer.strip_prefix('/')?.split('/').try_fold(json, |json, step| match step.contains('~') {
        true => child(json, &step.replace("~1", "/").replace("~0", "~")),
        false => child(json, step),
    })
}

pub(crate) fn child<'a>(json: &'a str, step: &str) -> Option<&'a str> {
    if json.starts_with('[') {
        let index = step.parse::<usize>().ok().filter(|index| index.to_string() == step)?;
        let mut items = Vec::new();
        Cursor::whole(json, |cursor| cursor.items(|cursor| cursor.value().map(|item| items.push(item)))).ok()?;
        items.get(index).copied()
    } else {
        Members::of(json)?.get(step)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pointers_follow_rfc_6901() {
        let json = r#"{"a":[1,{"b/c":{"~":"x"}}],"":null,"q\"":2}"#;
        assert_eq!(pointer(json, ""), Some(json));
        assert_eq!(pointer(json, "/a/1/b~1c/~0"), Some("\"x\""));
        assert_eq!(pointer(json, "/"), Some("null"));
        assert_eq!(pointer(json, "/q\""), Some("2"));
        for absent in ["a", "/b", "/a/2", "/a/01", "/a/-", "/a/0/x"] {
            assert_eq!(pointer(json, absent), None, "{absent}");
        }
    }
}
