//! An object's JSON, cut into its members and those of its metadata in a single pass.
//!
//! Stepping over JSON is most of what an event costs, so a list or a watch frame is deserialized
//! straight into this. Any JSON makes one: an item of the wrong shape must not spoil its list.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, SeqAccess, Visitor},
};

use super::skim::{Members, Text};

pub struct Outline<'a> {
    /// Without `metadata`.
    pub(super) members: Members<'a>,
    /// None if it, or the whole, is no JSON object.
    pub(super) metadata: Option<Members<'a>>,
}

impl Outline<'_> {
    pub fn metadata_text(&self, field: &str) -> Option<String> {
        serde_json::from_str(self.metadata.as_ref()?.get(field)?).ok()
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Outline<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Level::Object)
    }
}

/// Both levels are cut alike, but only the upper one opens a member named `metadata`.
#[derive(Clone, Copy, PartialEq)]
enum Level {
    Object,
    Metadata,
}

struct Metadata<'a>(Option<Members<'a>>);

impl<'de> Deserialize<'de> for Metadata<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Outline { members, metadata } = deserializer.deserialize_any(Level::Metadata)?;
        Ok(Self(metadata.map(|_| members)))
    }
}

const SHAPELESS: Outline<'static> = Outline { members: Members(Vec::new()), metadata: None };

impl<'de> Visitor<'de> for Level {
    type Value = Outline<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut members, mut metadata) = (Vec::with_capacity(12), Some(Members::default()));
        while let Some(name) = map.next_key::<Text>()? {
            if self == Self::Object && name.0 == "metadata" {
                metadata = map.next_value::<Option<Metadata>>()?.map_or(Some(Members::default()), |found| found.0);
            } else {
                members.push((name, map.next_value()?));
            }
        }
        Ok(Outline { members: Members(members), metadata })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        IgnoredAny.visit_seq(items).map(|_| SHAPELESS)
    }

    fn visit_str<E>(self, _: &str) -> Result<Self::Value, E> {
        Ok(SHAPELESS)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self::Value, E> {
        Ok(SHAPELESS)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self::Value, E> {
        Ok(SHAPELESS)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self::Value, E> {
        Ok(SHAPELESS)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self::Value, E> {
        Ok(SHAPELESS)
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(SHAPELESS)
    }
}
