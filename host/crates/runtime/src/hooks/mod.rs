//! The rules for webhooks: what a hook sees, what it changes, and what the API server is told of it.

// A link to the Rust SDK's file, so that its test kit mutates as the host does.
mod carry_over;
pub mod conversion;
pub mod coverage;
pub mod keyring;
pub mod mutation;
pub mod registration;
pub mod replicas;
