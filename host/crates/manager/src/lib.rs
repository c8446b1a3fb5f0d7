//! Joins clusters, the sandbox and the runtime's rules into controllers. Imports point one way:
//!
//! ```text
//! debug, rollout -> source, webhook, shards -> host -> controller -> recording, api -> queue -> plugin -> services
//! services -> accounts, registered, traces
//! ```

mod accounts;
pub mod activity;
mod api;
pub mod controller;
pub mod debug;
mod host;
pub mod plugin;
mod queue;
pub mod recording;
mod registered;
pub mod rollout;
mod services;
mod shards;
pub mod source;
mod throttle;
mod traces;
pub mod webhook;

pub use api::Offline;
pub use host::Host;
pub use services::Setup;
pub use shards::Membership;
pub use traces::Traces;
