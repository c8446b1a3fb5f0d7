//! Turns the ways in which a call can fail into a [`Fault`].

use std::time::Duration;

use pintle_runtime::fault::{Fault, FaultKind};
use wasmtime::WasmBacktrace;

use crate::limits::clip;

pub fn refused(message: String) -> Fault {
    Fault::new(FaultKind::Refused, clip(message))
}

pub fn timeout(limit: Duration) -> Fault {
    Fault::new(FaultKind::Timeout, format!("timed out after {limit:?} (limits.timeout)"))
}

/// A panic is only "unreachable" to the engine; its message is in the guest's `last_words`.
pub fn trap(error: &wasmtime::Error, last_words: Option<String>) -> Fault {
    let backtrace = error.downcast_ref::<WasmBacktrace>().map(|backtrace| clip(backtrace.to_string()));
    let cause = match backtrace {
        Some(_) => error.root_cause().to_string(),
        None => format!("{error:#}"),
    };
    let message = match last_words {
        Some(words) => format!("trapped ({cause}) after: {words}"),
        None => format!("trapped: {cause}"),
    };
    Fault { kind: FaultKind::Trap, message, backtrace }
}
