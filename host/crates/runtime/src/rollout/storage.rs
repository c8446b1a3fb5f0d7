//! The last-good record, and the write of it that is under way.
//!
//! A version is stored before it is flipped in, so that whatever has been seen to run survives a crash. The write
//! deletes the previous version, so the flip must then follow. That is why the pending flip is kept here, where a
//! newer manifest cannot cancel it, and not in the rollout's phase.

use std::mem;

use super::{
    load::Attempt,
    messages::{AttemptId, Effect},
    record::LastGoodRecord,
    version::ResolvedVersion,
};

#[derive(Debug)]
pub(super) struct Storage {
    /// What the store holds once the write, if any, has ended.
    record: Option<LastGoodRecord>,
    write: Write,
}

#[derive(Debug)]
enum Write {
    Idle,
    RecordOnly,
    BeforeFlip(PendingFlip),
}

#[derive(Debug)]
pub(super) struct PendingFlip {
    pub attempt: Attempt,
    pub is_fallback: bool,
}

impl Storage {
    pub fn new(record: Option<LastGoodRecord>) -> Self {
        Self { record, write: Write::Idle }
    }

    pub fn record(&self) -> Option<&LastGoodRecord> {
        self.record.as_ref()
    }

    pub fn is_idle(&self) -> bool {
        matches!(self.write, Write::Idle)
    }

    /// The version that will be flipped in when the write ends.
    pub fn incoming(&self) -> Option<&ResolvedVersion> {
        match &self.write {
            Write::BeforeFlip(flip) => Some(&flip.attempt.version),
            Write::Idle | Write::RecordOnly => None,
        }
    }

    /// Returns whether `record` is on disk. If not, starts to write it unless another write is under way, so call
    /// this again after each write. The components that it names must be stored already.
    pub fn ensure(&mut self, record: Option<LastGoodRecord>, effects: &mut Vec<Effect>) -> bool {
        if self.is_idle() && self.record != record {
            effects.push(self.replace(record, None));
            self.write = Write::RecordOnly;
        }
        self.is_idle()
    }

    /// Only while idle.
    pub fn begin_flip(&mut self, record: LastGoodRecord, flip: PendingFlip, effects: &mut Vec<Effect>) {
        assert!(self.is_idle(), "one write at a time");
        effects.push(self.replace(Some(record), Some(flip.attempt.id)));
        self.write = Write::BeforeFlip(flip);
    }

    pub fn finish_write(&mut self) -> Option<PendingFlip> {
        match mem::replace(&mut self.write, Write::Idle) {
            Write::BeforeFlip(flip) => Some(flip),
            Write::Idle | Write::RecordOnly => None,
        }
    }

    fn replace(&mut self, new: Option<LastGoodRecord>, components: Option<AttemptId>) -> Effect {
        let old = mem::replace(&mut self.record, new.clone());
        Effect::Store { old: old.map(Box::new), new: new.map(Box::new), components }
    }
}
