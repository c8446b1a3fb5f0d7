//! Pintle: a Kubernetes controller host whose predicates and reconcilers are WebAssembly components.

// These panic when their reader has left.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod cli;
mod install;
mod package;
mod printable;
mod rbac;
mod stderr;
mod workbench;

pub use cli::main;
