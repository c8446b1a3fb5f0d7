//! How a plugin's conditional creates have fared.
//!
//! The watch of its children sees only children, so no cache can tell whether a new child's name is free.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const CONVINCING_RUN: u32 = 8;

/// How many in a row have worked.
#[derive(Default)]
pub(crate) struct Creates(AtomicU32);

impl Creates {
    pub fn note(&self, has_worked: bool) {
        self.0.update(Relaxed, Relaxed, |run| if has_worked { run.saturating_add(1) } else { 0 });
    }

    pub fn find_names_free(&self) -> bool {
        self.0.load(Relaxed) >= CONVINCING_RUN
    }
}
