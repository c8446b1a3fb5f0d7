//! The rules by which one controller gets to the version that its manifest asks for.
//!
//! [`Rollout::step`] takes an [`Input`] and the time, and returns the [`Effect`]s to carry out. Their results come back
//! as further inputs. Nothing here does I/O or reads a clock.
//!
//! ```text
//! restrict -> resolve -> fetch -> prepare -> sync -> [canary] -> store -> flip
//! ```
//!
//! A newer manifest or component abandons the version that is on its way, unless the store has begun to write it.
//! While the wanted version is stuck, or needs a baseline for its canary, the last good version is loaded beside it.

mod canary;
mod claim;
mod desired;
mod load;
mod machine;
mod messages;
mod phase;
mod record;
mod storage;
#[cfg(test)]
mod tests;
mod version;

pub use canary::{CanaryEvent, CanaryRecord};
pub use claim::{Claim, Contest, Move};
pub use desired::{DesiredState, ManifestRevision, Origin};
pub use load::wrong_artifact_backoff;
pub use machine::Rollout;
pub use messages::{AttemptId, AttemptUpdate, Effect, Input, LogEntry, RolloutStatus};
pub use record::LastGoodRecord;
pub use version::{Digests, ResolvedVersion};
