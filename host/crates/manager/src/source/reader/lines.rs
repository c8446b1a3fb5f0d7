//! Which line each field of a document is on.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, SeqAccess, Visitor},
};
use serde_saphyr::Spanned;

/// A document without its values.
#[derive(Default)]
pub struct FieldLines {
    pub line: Option<u64>,
    /// Each by its step in a field's path: `name` or `[0]`.
    children: Vec<(String, FieldLines)>,
}

impl FieldLines {
    /// The field at a path such as `spec.grants[2]`, or else the last one on the way to it.
    pub fn nearest(&self, path: &str) -> &Self {
        let next = self.children.iter().find_map(|(step, child)| {
            let rest = path.strip_prefix(step.as_str())?;
            (rest.is_empty() || rest.starts_with(['.', '['])).then(|| child.nearest(rest.trim_start_matches('.')))
        });
        next.unwrap_or(self)
    }

    fn add(&mut self, step: String, line: u64, child: Self) {
        self.line.get_or_insert(line);
        self.children.push((step, Self { line: Some(line), ..child }));
    }
}

impl<'de> Deserialize<'de> for FieldLines {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

macro_rules! leaves {
    ($($visit:ident($($value:ty)?)),+) => {
        $(fn $visit<E: Error>(self $(, _: $value)?) -> Result<Self, E> {
            Ok(self)
        })+
    };
}

impl<'de> Visitor<'de> for FieldLines {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some((name, child)) = fields.next_entry::<Spanned<String>, Self>()? {
            self.add(name.value, name.referenced.line(), child);
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element::<Spanned<Self>>()? {
            self.add(format!("[{}]", self.children.len()), item.referenced.line(), item.value);
        }
        Ok(self)
    }

    leaves!(
        visit_unit(),
        visit_none(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );
}
