//! The fields that a reconcile looked at in the objects of one get or list.
//!
//! A reconcile mostly treats a list's objects alike. So the size of this does not grow with the list: it has
//! the fields that all objects share, and a bounded number of exceptions. Whatever does not fit counts as more
//! than it was, which costs a needless run and never a missed one.

use std::collections::HashMap;

use smol_str::SmolStr;

/// A set of [`Fields::pointers`]: bit 1 is the first. Bit 0 is the object's name, which never changes.
pub(super) type Mask = u64;

pub(super) const NAME: Mask = 1;
pub(super) const WHOLE: Mask = Mask::MAX;
/// One bit stays clear, so that no set of pointers equals [`WHOLE`].
pub(super) const MAX_POINTERS: usize = 62;
pub(super) const MAX_EXCEPTIONS: usize = 256;

/// Two names may share a hash, since an exception only ever adds fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct NameHash(u32);

impl NameHash {
    /// FNV-1a, which is quick on short names.
    pub fn of(scope: &str, name: &str) -> Self {
        let bytes = scope.bytes().chain([0]).chain(name.bytes());
        Self(bytes.fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Fields {
    pointers: Vec<SmolStr>,
    /// What counts in every object.
    common: Mask,
    /// What else counts in some. Sorted.
    exceptions: Vec<(NameHash, Mask)>,
}

impl Fields {
    /// From what was looked at in each object. One that was not looked into counts whole.
    pub(super) fn new(pointers: Vec<SmolStr>, mut objects: Vec<(NameHash, Mask)>) -> Self {
        objects.iter_mut().filter(|(_, mask)| *mask == 0).for_each(|(_, mask)| *mask = WHOLE);
        let common = objects.iter().fold(WHOLE, |common, (_, mask)| common & mask);
        Self { pointers, common, exceptions: objects }.condensed()
    }

    /// Adds what another read of the same objects looked at.
    pub(super) fn union(mut self, other: Self) -> Self {
        let bits: Vec<_> = other.pointers.iter().map(|pointer| bit_of(&mut self.pointers, pointer)).collect();
        let translate = |mask| match mask {
            WHOLE => WHOLE,
            _ => selected(&bits, mask).fold(NAME, |all, bit| all | bit),
        };
        self.common |= translate(other.common);
        self.exceptions.extend(other.exceptions.into_iter().map(|(name, mask)| (name, translate(mask))));
        self.condensed()
    }

    pub(super) fn with_whole(mut self, names: impl IntoIterator<Item = NameHash>) -> Self {
        self.exceptions.extend(names.into_iter().map(|name| (name, WHOLE)));
        self.condensed()
    }

    fn condensed(mut self) -> Self {
        self.exceptions.retain(|(_, mask)| mask & !self.common != 0);
        self.exceptions.sort_unstable();
        self.exceptions.dedup_by(|later, first| {
            let is_same = later.0 == first.0;
            first.1 |= if is_same { later.1 } else { 0 };
            is_same
        });
        while self.exceptions.len() > MAX_EXCEPTIONS {
            let mut counts = HashMap::<Mask, usize>::new();
            self.exceptions.iter().for_each(|(_, mask)| *counts.entry(*mask).or_default() += 1);
            let commonest = counts.into_iter().max_by_key(|&(mask, count)| (count, !mask));
            self.common |= commonest.map_or(WHOLE, |(mask, _)| mask);
            self.exceptions.retain(|(_, mask)| mask & !self.common != 0);
        }
        self.exceptions.shrink_to_fit();
        self.pointers.shrink_to_fit();
        self
    }

    pub(super) fn are_whole(&self) -> bool {
        self.common == WHOLE
    }

    /// What counts in one object. None: all of it.
    pub(super) fn of(&self, name: NameHash) -> Option<impl Iterator<Item = &SmolStr>> {
        let exception = self.exceptions.binary_search_by_key(&name, |(name, _)| *name);
        let mask = self.common | exception.map_or(0, |place| self.exceptions[place].1);
        (mask != WHOLE).then(|| selected(&self.pointers, mask))
    }

    /// The JSON pointers that count in any of the objects.
    pub fn pointers(&self) -> &[SmolStr] {
        &self.pointers
    }

    /// How many of the objects count whole.
    pub fn whole_objects(&self) -> usize {
        self.exceptions.iter().filter(|(_, mask)| *mask == WHOLE).count()
    }

    pub fn bytes(&self) -> usize {
        let pointers: usize = self.pointers.iter().map(|pointer| size_of::<SmolStr>() + pointer.len()).sum();
        size_of::<Self>() + pointers + size_of_val(&self.exceptions[..])
    }
}

/// Adds the pointer if it is new. [`WHOLE`] if there is no room for it.
pub(super) fn bit_of(pointers: &mut Vec<SmolStr>, pointer: &str) -> Mask {
    match pointers.iter().position(|known| known == pointer) {
        Some(place) => 2 << place,
        None if pointers.len() == MAX_POINTERS => WHOLE,
        None => {
            pointers.push(pointer.into());
            1 << pointers.len()
        }
    }
}

fn selected<T>(items: &[T], mask: Mask) -> impl Iterator<Item = &T> {
    items.iter().enumerate().filter(move |(place, _)| mask & (2 << place) != 0).map(|(_, item)| item)
}
