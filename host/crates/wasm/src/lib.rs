//! Wasm, with no Kubernetes client: the engine, compiled code, instances and their limits.
//!
//! A guest reaches the outside only through the [`HostApi`](pintle_runtime::api::HostApi) that each call is given.

mod admission;
mod allowance;
mod bindings;
mod budget;
mod call;
mod code;
mod compile_cache;
mod compile_memory;
pub mod compiler;
mod faults;
mod guest;
mod handles;
mod imports;
mod instance;
mod lasting;
mod limits;
mod sandbox;
mod settings;
mod state;
mod stopwatch;
mod ticker;
mod wasi;
mod wasi_http;

pub use admission::{AdmissionAnswer, AdmissionRequest};
pub use budget::{Budget, MemoryLimits};
pub use code::{Code, CodeError, MAX_COMPONENT_BYTES, Wasm, componentize};
pub use guest::Guest;
pub use limits::{Breaches, Limit, clip};
pub use sandbox::Sandbox;
pub use settings::{GuestUsage, Settings};
pub use stopwatch::Stopwatch;
