//! How a call can fail to give an answer.

use std::time::Duration;

use wasmtime::WasmBacktrace;

use crate::limits::clip;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// The guest returned an error.
    Refused,
    /// A panic, a stack overflow, or a limit.
    Trap,
    Timeout,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub kind: FaultKind,
    pub message: String,
    /// The guest's function names, innermost first.
    pub backtrace: Option<String>,
}

impl Fault {
    pub fn refused(message: String) -> Self {
        Self { kind: FaultKind::Refused, message: clip(message), backtrace: None }
    }

    pub(crate) fn timeout(limit: Duration) -> Self {
        Self {
            kind: FaultKind::Timeout,
            message: format!("timed out after {limit:?} (limits.timeout)"),
            backtrace: None,
        }
    }

    /// A panic is only "unreachable" to the engine; its message is in the guest's `last_words`.
    pub(crate) fn trap(error: &wasmtime::Error, last_words: Option<String>) -> Self {
        let backtrace = error.downcast_ref::<WasmBacktrace>().map(|backtrace| clip(backtrace.to_string()));
        let cause = match backtrace {
            Some(_) => error.root_cause().to_string(),
            None => format!("{error:#}"),
        };
        let message = match last_words {
            Some(words) => format!("trapped ({cause}) after: {words}"),
            None => format!("trapped: {cause}"),
        };
        Self { kind: FaultKind::Trap, message, backtrace }
    }
}
