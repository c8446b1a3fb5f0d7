//! The key table: all that a controller knows of each key that it runs, in one record. [`Sharding`] has the keys
//! that are on their way to other replicas.
//!
//! A key's life is [`add`](KeyTable::add), [`take`](KeyTable::take), [`begin`](KeyTable::begin) and
//! [`finish`](KeyTable::finish). Each is one step, so a caller that keeps the table behind one lock
//! has no order of calls to get wrong. In between, a running key's reads and writes are noted in the table's [`Records`].

mod canary;
mod change_log;
mod effect;
mod expectations;
mod fan_out;
mod health;
mod history;
mod messages;
mod queue;
mod quota;
mod record;
mod records;
mod sharding;
mod subscriptions;
mod table;
#[cfg(test)]
mod tests;
mod trigger;

pub use canary::{Canary, Content, Review};
pub use change_log::Events;
pub use effect::WriteEffect;
pub use expectations::{Changes, Fingerprint, PendingWrite};
pub use fan_out::LONGEST_ROUND_PAUSE;
pub use health::cause_of;
pub use history::{EventKind, EventRecord, History, Moment, Past, RunRecord, RunResult, WakeReason};
pub use messages::{Begun, Ended, Finished, Full, KeyState, Summary, Taken};
pub use queue::Priority;
pub use record::Next;
pub use records::Records;
pub use sharding::Sharding;
pub use subscriptions::{
    Concern, Concerned, Fields, Lent, Look, Looks, MAX_SUBSCRIPTIONS, Narrowed, Readers, Reads, Subscription,
    Subscriptions, Topic,
};
pub use table::{KeyTable, MAX_KEYS_HELD};
pub use trigger::Trigger;
