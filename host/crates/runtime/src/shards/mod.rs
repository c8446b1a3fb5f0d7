//! Which replica runs which of a controller's keys, so that no key runs on two at once.
//!
//! Two Leases hold all that the replicas share, however many controllers there are.
//!
//! - The election's Lease has the [`ShardPlan`]: which controllers are sharded, and into how many shards. Only the leader
//!   writes it. A controller that is not in the plan is the leader's alone.
//! - The shards' Lease has each replica's [`ShardReport`], with its claims.
//!
//! In each round, a [`Replica`] publishes its report, gets everyone's in the answer, and then reads the plan. So it
//! writes first and reads second, as in Dekker's algorithm: of two that want the same keys, at least one sees the other.
//!
//! 1. A replica runs a shard once it has claimed it, and has then seen no rival claim, and the same count in the plan.
//! 2. It keeps the claim until the shard is drained. Its writes stop at a deadline that comes before its report expires.
//! 3. The leader drains a controller before it adds it to the plan.
//! 4. To take it out, the leader sets its count to 1, and then waits until it sees no claim.
//!
//! Safety rests on these alone. `balance.rs` only chooses what to claim, and replicas may disagree about that.

mod balance;
mod deletes;
mod holding;
mod peers;
mod relay;
mod replica;
mod report;
mod share;
#[cfg(test)]
mod tests;

pub use deletes::RecentDeletes;
pub use holding::Local;
pub use relay::Relay;
pub use replica::{MAX_SHARDED_CONTROLLERS, Replica, ReportUpdate, ShardPlan, Timing};
pub use report::{Message, ReportEntry, ReportId, ShardLoad, ShardOffer, ShardReport};
pub use share::{ShardSet, Share};
