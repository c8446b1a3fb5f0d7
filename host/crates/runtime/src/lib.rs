//! The host's rules. Nothing here does I/O or reads a clock: it is told the time, and it reaches
//! the outside only through [`api::HostApi`]. Neither kube nor Wasmtime is linked.

pub mod api;
pub mod apply;
pub mod children;
pub mod conflicts;
pub mod delta;
pub mod edits;
pub mod escalation;
pub mod events;
pub mod fault;
pub mod gathered;
pub mod hooks;
pub mod keys;
pub mod memory;
pub mod redaction;
pub mod rights;
pub mod rollout;
pub mod shards;
pub mod tenants;
