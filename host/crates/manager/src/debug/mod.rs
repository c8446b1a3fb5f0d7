//! The tools that look into a running host: `explain`, `diff`, `record` and `logs`, and the routes that serve them.

pub mod admin;
pub mod diff;
pub mod explain;
pub mod journal;
mod record;
