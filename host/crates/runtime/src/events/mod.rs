//! From an informer's event to the keys that it wakes.

mod buffer;
mod handler;
mod predicates;
mod routes;
#[cfg(test)]
mod tests;

pub use buffer::{Cause, EventBuffer, PendingEvent, Replay};
pub use handler::{Audience, Delivery, EventHandler, Lookups, Routing, Verdict};
pub use predicates::{Chain, Predicate, Test};
