//! Pintle: a Kubernetes controller host whose predicates and reconcilers are WebAssembly components.
//!
//! This library is the inside of the `pintle` binary, not a stable API. Imports point one way:
//!
//! ```text
//! cli -> workbench -> source, admin -> controller -> recording -> cluster, queue, sandbox
//!     -> children -> edits -> apply -> world -> model
//! ```

pub mod admin;
pub mod apply;
pub mod children;
pub mod cli;
pub mod cluster;
pub mod controller;
pub mod devcluster;
pub mod edits;
pub mod model;
pub mod queue;
pub mod recording;
pub mod sandbox;
pub mod source;
pub mod supervisor;
pub mod tools;
pub mod workbench;
pub mod world;
