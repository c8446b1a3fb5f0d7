//! What one key's dry run leaves behind.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
};

use bytes::Bytes;
use pintle_core::request::Outcome;
use pintle_runtime::fault::Fault;
use pintle_wasm::clip;

use super::{
    drafts::{Draft, DraftKey},
    report::gap,
};

/// For one run.
const MAX_GAPS: usize = 100;

/// Secrets' values may be anywhere in it.
#[derive(Default)]
pub(super) struct Footprint {
    /// Also those that change nothing, since the answer to such a write still shows a Secret's values.
    pub drafts: BTreeMap<DraftKey, Draft>,
    pub written_bytes: usize,
    /// Each with its reason.
    pub gaps: BTreeSet<(&'static str, String)>,
    /// As JSON, so that one which is read again and again is kept once.
    pub secrets_read: BTreeSet<String>,
    pub named_secrets: BTreeSet<Bytes>,
    /// Someone else wrote to an object between two looks at it.
    pub raced: bool,
}

impl Footprint {
    pub fn note(&mut self, reason: &'static str, message: impl Display) {
        self.gaps.insert(match self.gaps.len() {
            ..MAX_GAPS => (reason, clip(message.to_string())),
            _ => (reason, "and more of the kind".into()),
        });
    }

    pub fn end(&mut self, result: &Result<Outcome, Fault>) {
        if self.raced {
            self.gaps.insert((gap::APPROXIMATE, "others kept changing an object that it writes".into()));
        }
        self.gaps.extend(match result {
            Ok(Outcome::Done | Outcome::RequeueAfter(_)) => None,
            Ok(Outcome::Error { failure, .. } | Outcome::Terminal(failure)) => Some((gap::FAILED, failure.to_string())),
            Err(fault) => Some((gap::TRAPPED, fault.to_string())),
        });
    }

    pub fn is_blank(&self) -> bool {
        self.gaps.is_empty() && self.drafts.values().all(|draft| draft.action().is_none())
    }
}
