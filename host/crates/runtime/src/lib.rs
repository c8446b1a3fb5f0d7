//! The host's rules, with no I/O: neither kube nor Wasmtime is linked here.

pub mod api;
pub mod apply;
pub mod children;
pub mod delta;
pub mod edits;
pub mod queue;
pub mod redaction;
