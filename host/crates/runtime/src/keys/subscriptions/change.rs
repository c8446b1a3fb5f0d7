//! What one change of an object means to a key that has read it.

use std::sync::Arc;

use pintle_core::{Event, Object, Query};
use smallvec::SmallVec;
use smol_str::SmolStr;

use super::{
    diff::Diff,
    fields::{Fields, NameHash},
};

/// How much of its objects a subscription is for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(in crate::keys) enum Seen {
    /// See [`Topic::OwnObject`](super::Topic::OwnObject). Only the index has it.
    Own,
    Whole,
    /// The key is still running, and may yet look at anything.
    Pending,
    Fields(Arc<Fields>),
}

impl From<Option<Arc<Fields>>> for Seen {
    fn from(fields: Option<Arc<Fields>>) -> Self {
        fields.map_or(Self::Whole, Self::Fields)
    }
}

/// Why a change matters to a key.
#[derive(Clone, Debug, PartialEq)]
pub enum Concern {
    /// The object counts whole, or it came or went.
    Object,
    /// The key looked at this JSON pointer.
    Field(SmolStr),
    /// The key is running, and the end of its run decides. Each entry is a list, or none for a get.
    Undecided(Vec<Option<Arc<Query>>>),
}

impl Concern {
    /// For a key that read the object more than once.
    pub(super) fn join(&mut self, other: Self) {
        match (self, other) {
            (Self::Undecided(reads), Self::Undecided(more)) => reads.extend(more),
            (Self::Field(_), _) | (_, Self::Undecided(_)) => {}
            (this, other) => *this = other,
        }
    }
}

pub(in crate::keys) struct Change<'a> {
    /// Of one name. Oldest first.
    pub versions: SmallVec<[&'a Object; 2]>,
    /// Whether the object went straight from the first version to the second.
    is_edit: bool,
    diff: Option<Diff<'a>>,
}

impl<'a> Change<'a> {
    pub fn of(event: &'a Event) -> Self {
        let is_edit = matches!(event, Event::Update { old, new } if old.uid() == new.uid());
        Self { is_edit, ..Self::involving(event.versions()) }
    }

    /// A change that matters to every reader of these versions.
    pub fn involving(versions: impl IntoIterator<Item = &'a Arc<Object>>) -> Self {
        Self { versions: versions.into_iter().map(Arc::as_ref).collect(), is_edit: false, diff: None }
    }

    /// For a get, or for a list that has the object both before and after.
    pub fn concern(&mut self, seen: &Seen, list: Option<&Arc<Query>>) -> Option<Concern> {
        match seen {
            Seen::Pending if self.is_edit => Some(Concern::Undecided(vec![list.cloned()])),
            Seen::Fields(fields) if self.is_edit => {
                let (old, new) = (self.versions[0], self.versions[1]);
                let Some(mut pointers) = fields.of(NameHash::of(new.namespace(), new.name())) else {
                    return Some(Concern::Object);
                };
                let diff = &mut self.diff;
                let changed =
                    pointers.find(|it| diff.get_or_insert_with(|| Diff::new(old.json(), new.json())).differs_at(it));
                changed.cloned().map(Concern::Field)
            }
            _ => Some(Concern::Object),
        }
    }
}
