//! The file of a recording, and how it is read.

use pintle_core::{Digest, Installation, Key};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};
use smol_str::SmolStr;

use super::answers::{Blob, RecordedError};

pub(super) const FORMAT: &str = "pintle-recording";
pub(super) const VERSION: u64 = 1;

pub(super) const MAX_CALLS: usize = 100_000;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recording {
    pub(super) format: String,
    pub(super) version: u64,
    pub(super) host_version: String,
    pub recorded_at: String,
    pub controller: String,
    /// A NamespacedController's.
    #[serde(default, skip_serializing_if = "SmolStr::is_empty")]
    pub(super) namespace: SmolStr,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) installation: Option<Installation>,
    pub digest: Digest,
    pub key: Key,
    pub(super) config: Box<RawValue>,
    pub(super) memory_bytes: u64,
    pub(super) timeout_ms: u64,
    /// How many values have stand-ins.
    pub redacted: usize,
    /// What the host drew for WASI's `insecure-seed` as it made the instance.
    pub(super) seed: Blob,
    pub(super) calls: Vec<RecordedCall>,
    pub outcome: Value,
}

/// Objects stay text, so that a replay sees their members in the order that the reconcile did.
#[derive(Serialize, Deserialize)]
pub(super) struct RecordedCall {
    pub(super) call: String,
    pub(super) question: Box<RawValue>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) answer: Option<Box<RawValue>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) error: Option<RecordedError>,
    /// How many of the calls that follow the host made for this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) steps: Option<usize>,
    /// The reconcile ended before the answer came.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) unanswered: bool,
}

impl RecordedCall {
    pub(super) fn answer(&self) -> &str {
        self.answer.as_deref().map_or("null", RawValue::get)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    #[error("it is empty")]
    Empty,
    #[error("it is not a Pintle recording")]
    Foreign,
    #[error("it is truncated: it ends in the middle of line {0}")]
    Truncated(usize),
    #[error("it is in version {0} of the format, and this program reads up to version {VERSION}: upgrade Pintle")]
    Newer(u64),
    #[error("it is damaged: {0}")]
    Damaged(String),
}

impl Recording {
    pub fn parse(bytes: &[u8]) -> Result<Self, ParseError> {
        #[derive(Deserialize)]
        struct Header {
            format: Option<Value>,
            version: Option<Value>,
        }

        let looks_like_one = memchr::memmem::find(bytes, FORMAT.as_bytes()).is_some();
        let header: Header = serde_json::from_slice(bytes).map_err(|error| match error {
            _ if bytes.trim_ascii().is_empty() => ParseError::Empty,
            _ if error.is_eof() => ParseError::Truncated(error.line()),
            _ if looks_like_one => ParseError::Damaged(error.to_string()),
            _ => ParseError::Foreign,
        })?;
        match header.version.as_ref().and_then(Value::as_u64) {
            _ if header.format.is_none_or(|format| format != FORMAT) => Err(ParseError::Foreign),
            Some(VERSION) => serde_json::from_slice(bytes).map_err(|error| ParseError::Damaged(error.to_string())),
            Some(newer) if newer > VERSION => Err(ParseError::Newer(newer)),
            _ => Err(ParseError::Damaged("it has no valid version".into())),
        }
    }

    pub fn call_count(&self) -> usize {
        self.calls.len()
    }
}

/// A line about a call, as `{call, question}`, or about an end, as `{outcome}`.
pub fn summary(step: &Value) -> String {
    let join = |object: &Value, names: &[&str], glue: &str| {
        names.iter().filter_map(|name| object[name].as_str()).collect::<Vec<_>>().join(glue)
    };
    let (question, outcome) = (&step["question"], &step["outcome"]);
    let parts = match step["call"].as_str() {
        Some(call) => vec![
            call.into(),
            join(question, &["kind", "group"], "."),
            join(question, &["namespace", "name", "subresource"], "/"),
            join(question, &["method", "url"], " "),
        ],
        None => vec!["the outcome".into(), join(outcome, &["result", "reason", "message"], ": ")],
    };
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}
