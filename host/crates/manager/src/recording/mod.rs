//! One reconcile, with every answer that the host gave it, as a file that can be run again.
//!
//! Recording and replaying are two [`HostApi`](pintle_runtime::api::HostApi)s. The first passes each question
//! on and notes the answer; the second answers from the notes.
//!
//! Users keep these files, so every later host must read version 1 as docs/recordings.md lays it
//! down. The Rust SDK has a reader of its own.

mod answers;
mod questions;
mod recorder;
mod redact;
mod replayer;

use answers::{Blob, Refusal};
use pintle_core::{Digest, Key};
pub use recorder::{TooLarge, record};
pub use replayer::{Divergence, Replay, replay};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

const FORMAT: &str = "pintle-recording";
const VERSION: u64 = 1;

/// Of all its questions and answers together.
const MAX_BYTES: usize = 32 << 20;
const MAX_CALLS: usize = 100_000;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recording {
    format: String,
    version: u64,
    host_version: String,
    pub recorded_at: String,
    pub controller: String,
    pub digest: Digest,
    pub key: Key,
    config: Box<RawValue>,
    memory_bytes: u64,
    timeout_ms: u64,
    /// How many values have stand-ins.
    pub redacted: usize,
    /// What the host drew for WASI's `insecure-seed` as it made the instance.
    seed: Blob,
    calls: Vec<Call>,
    pub outcome: Value,
}

/// Objects stay text, so that a replay sees their members in the order that the reconcile did.
#[derive(Serialize, Deserialize)]
struct Call {
    call: String,
    question: Box<RawValue>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    answer: Option<Box<RawValue>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    error: Option<Refusal>,
    /// How many of the calls that follow the host made for this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    steps: Option<usize>,
    /// The reconcile ended before the answer came.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    unanswered: bool,
}

impl Call {
    fn answer(&self) -> &str {
        self.answer.as_deref().map_or("null", RawValue::get)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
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
    pub fn parse(bytes: &[u8]) -> Result<Self, ReadError> {
        #[derive(Deserialize)]
        struct Header {
            format: Option<Value>,
            version: Option<Value>,
        }

        let looks_like_one = memchr::memmem::find(bytes, FORMAT.as_bytes()).is_some();
        let header: Header = serde_json::from_slice(bytes).map_err(|error| match error {
            _ if bytes.trim_ascii().is_empty() => ReadError::Empty,
            _ if error.is_eof() => ReadError::Truncated(error.line()),
            _ if looks_like_one => ReadError::Damaged(error.to_string()),
            _ => ReadError::Foreign,
        })?;
        match header.version.as_ref().and_then(Value::as_u64) {
            _ if header.format.is_none_or(|format| format != FORMAT) => Err(ReadError::Foreign),
            Some(VERSION) => serde_json::from_slice(bytes).map_err(|error| ReadError::Damaged(error.to_string())),
            Some(newer) if newer > VERSION => Err(ReadError::Newer(newer)),
            _ => Err(ReadError::Damaged("it has no valid version".into())),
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

fn raw(value: &impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect("plain data is JSON")
}
