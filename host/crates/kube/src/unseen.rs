//! Which of a store's objects each of its readers has yet to see. A guest keeps an index of its own that way.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use smol_str::SmolStr;

/// Each slows every update. The one that read longest ago makes room, and starts over if it comes back.
const MAX_READERS: usize = 64;
/// A reader may fall this far behind, or by half of the store if that is more.
const MIN_BACKLOG: usize = 256;

/// By reader, the sort keys of the objects that have changed since it last asked.
#[derive(Default)]
pub(crate) struct Unseen(IndexMap<SmolStr, BTreeSet<SmolStr>>);

impl Unseen {
    /// Forgets the readers that are too far behind. Most of those are instances that have ended.
    pub fn note_change(&mut self, sort_key: &str, stored: usize) {
        self.0.retain(|_, changed| {
            changed.insert(sort_key.into());
            changed.len() <= MIN_BACKLOG.max(stored / 2)
        });
    }

    /// None if the reader has to be shown everything.
    pub fn take(&mut self, reader: SmolStr) -> Option<BTreeSet<SmolStr>> {
        let changed = self.0.shift_remove(&reader);
        if self.0.len() == MAX_READERS {
            self.0.shift_remove_index(0);
        }
        self.0.insert(reader, BTreeSet::new());
        changed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reader_gets_each_change_once_and_starts_over_when_it_was_forgotten() {
        let mut unseen = Unseen::default();
        let mut take = |changes: &[&str], reader: &str| {
            changes.iter().for_each(|key| unseen.note_change(key, 10));
            unseen.take(reader.into()).map(|keys| Vec::from_iter(keys).join(" "))
        };
        assert_eq!(take(&["a"], "first"), None);
        assert_eq!(take(&["c"], "second"), None);
        assert_eq!(take(&["b", "c"], "first").unwrap(), "b c");
        assert_eq!(take(&[], "first").unwrap(), "");
        assert_eq!(take(&["d"], "second").unwrap(), "b c d");

        let many: Vec<_> = (0..=MIN_BACKLOG).map(|number| number.to_string()).collect();
        assert_eq!(take(&Vec::from_iter(many.iter().map(String::as_str)), "first"), None);
        many.iter().take(MAX_READERS).for_each(|other| drop(take(&[], other)));
        assert_eq!(take(&[], "first"), None);
    }
}
