//! An object's JSON, cut into its members and those of its metadata in a single pass.
//!
//! Any JSON makes one: an item of the wrong shape must not spoil its list.

use crate::{Cursor, skim::Members};

pub struct Outline<'a> {
    /// Without `metadata`.
    pub(crate) members: Members<'a>,
    /// None if it, or the whole, is no JSON object.
    pub(crate) metadata: Option<Members<'a>>,
}

impl<'a> Outline<'a> {
    pub fn read(cursor: &mut Cursor<'a>) -> Option<Self> {
        let (mut members, mut metadata) = (Members::default(), Some(Members::default()));
        if cursor.peek()? != b'{' {
            return cursor.value().map(|_| Self { members, metadata: None });
        }
        cursor.members(|name, cursor| {
            match (&*name, cursor.peek()?) {
                ("metadata", b'{') => metadata = Some(Members::read(cursor)?),
                ("metadata", _) => metadata = (cursor.value()? == "null").then(Members::default),
                _ => members.0.push((name, cursor.value()?)),
            }
            Some(())
        })?;
        Some(Self { members, metadata })
    }

    pub fn metadata_text(&self, field: &str) -> Option<String> {
        serde_json::from_str(self.metadata.as_ref()?.get(field)?).ok()
    }
}
