//! What an admission hook is asked, and what it answers. `wit/hooks.wit` documents each field.

use std::sync::Arc;

use pintle_core::Object;

use crate::{bindings::admission, limits::clip};

/// The API server passes on 4 KiB of them.
const MAX_WARNINGS: usize = 64;

#[derive(Clone)]
pub struct AdmissionRequest {
    pub object: Option<Arc<Object>>,
    pub old_object: Option<Arc<Object>>,
    pub details: String,
}

pub struct AdmissionAnswer {
    pub refusal: Option<String>,
    pub warnings: Vec<String>,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl From<admission::Verdict> for AdmissionAnswer {
    fn from(admission::Verdict { refusal, warnings }: admission::Verdict) -> Self {
        Self {
            refusal,
            warnings: warnings.into_iter().take(MAX_WARNINGS).map(clip).collect(),
            before: None,
            after: None,
        }
    }
}

impl From<admission::Mutation> for AdmissionAnswer {
    fn from(admission::Mutation { verdict, before, after }: admission::Mutation) -> Self {
        Self { before, after, ..verdict.into() }
    }
}
