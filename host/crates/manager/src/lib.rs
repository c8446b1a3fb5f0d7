//! Joins clusters, the sandbox and the runtime's rules into controllers.

pub mod admin;
pub mod controller;
pub mod debug;
pub mod recording;
pub mod source;
