//! The tools that look into a running host: `explain`, `diff` and `record`, and the routes that serve them.

pub mod admin;
pub mod diff;
pub mod explain;
mod record;
