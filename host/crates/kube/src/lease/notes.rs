//! What a leader leaves for its standbys and successors, as annotations on the Lease.
//!
//! A note goes out with a renewal, so only the holder can leave one, and whoever takes the Lease
//! has read them all by then.

use std::collections::BTreeMap;

use tokio::sync::watch;

/// Half of what the API server allows an object's annotations. A refused renewal would cost the Lease.
const MAX_BYTES: usize = 128 << 10;

type Annotations = BTreeMap<String, String>;

/// Clones are the same notes. Without an election they last as long as the process.
#[derive(Clone, Default)]
pub struct Notes(watch::Sender<Sheet>);

#[derive(Default)]
pub struct Sheet {
    lease: LeaseState,
    /// As last seen. They outlive a Lease that is deleted, and go into the next.
    stored: Annotations,
    /// Still to be written, or with none, removed.
    pending: BTreeMap<String, Option<String>>,
}

#[derive(Default, PartialEq)]
enum LeaseState {
    #[default]
    NoElection,
    Unread,
    Read,
}

impl Notes {
    pub fn are_on_a_lease(&self) -> bool {
        self.0.borrow().lease != LeaseState::NoElection
    }

    /// Whether a note that is absent has really not been left.
    pub fn are_known(&self) -> bool {
        self.0.borrow().lease != LeaseState::Unread
    }

    /// Returns once the note has been written to the Lease, or given up.
    pub async fn flushed(&self, name: &str) {
        drop(self.changes().wait_for(|it| it.lease == LeaseState::NoElection || !it.pending.contains_key(name)).await);
    }

    pub fn get(&self, name: &str) -> Option<String> {
        let sheet = self.0.borrow();
        sheet.pending.get(name).cloned().unwrap_or_else(|| sheet.stored.get(name).cloned())
    }

    /// What follows `prefix` in the names of the stored notes that start with it.
    pub fn names_after(&self, prefix: &str) -> Vec<String> {
        self.0.borrow().stored.keys().filter_map(|name| Some(name.strip_prefix(prefix)?.into())).collect()
    }

    /// `name` must be fit for an annotation. A note for which there is no room is dropped.
    pub fn set(&self, name: &str, note: Option<String>) {
        let others = self.annotations().into_iter().filter(|(other, _)| other != name);
        let bytes = others.map(|(name, note)| name.len() + note.len()).sum::<usize>();
        if self.get(name) != note && note.as_ref().is_none_or(|note| bytes + name.len() + note.len() <= MAX_BYTES) {
            self.0.send_modify(|sheet| drop(sheet.pending.insert(name.into(), note)));
        }
    }

    pub fn changes(&self) -> watch::Receiver<Sheet> {
        self.0.subscribe()
    }

    /// What the next write of the Lease should have.
    pub(super) fn annotations(&self) -> Annotations {
        let Sheet { stored, pending, .. } = &*self.0.borrow();
        let kept = stored.iter().filter(|(name, _)| !pending.contains_key(*name));
        let new = pending.iter().filter_map(|(name, note)| Some((name, note.as_ref()?)));
        kept.chain(new).map(|(name, note)| (name.clone(), note.clone())).collect()
    }

    pub(super) fn expect_lease(&self) {
        self.0.send_modify(|sheet| sheet.lease = LeaseState::Unread);
    }

    /// None if there is no Lease.
    pub(super) fn observe(&self, stored: Option<Annotations>) {
        self.0.send_if_modified(|sheet| {
            let is_first = std::mem::replace(&mut sheet.lease, LeaseState::Read) != LeaseState::Read;
            let (Some(stored), pending) = (stored, sheet.pending.len()) else { return is_first };
            sheet.pending.retain(|name, note| stored.get(name) != note.as_ref());
            std::mem::replace(&mut sheet.stored, stored) != sheet.stored || is_first || sheet.pending.len() < pending
        });
    }

    pub(super) fn discard_pending(&self) {
        self.0.send_modify(|sheet| sheet.pending.clear());
    }

    /// Returns on the next change that leaves something to be written.
    pub(super) async fn posted(&self) {
        let mut changes = self.changes();
        while changes.changed().await.is_ok() && changes.borrow().pending.is_empty() {}
    }
}
