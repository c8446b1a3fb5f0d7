//! What goes into a rollout, and what comes out.

use std::sync::Arc;

use pintle_core::{
    manifest::{CanarySpec, Spec},
    status::{CanaryStatus, Problem},
};

use super::{
    canary::{CanaryEvent, CanaryRecord},
    desired::{DesiredState, ManifestRevision, Origin},
    record::LastGoodRecord,
    version::ResolvedVersion,
};

/// Names one attempt to bring up a version, from its first fetch until it is flipped in or abandoned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AttemptId(pub(super) u64);

#[derive(Clone, Debug)]
pub enum Input {
    /// The manifest changed, or the status of its object.
    Desired(Box<DesiredState>),
    /// The manifest is gone.
    Removed,
    /// Whether this host leads. Sent when that changes, and on each renewal of the Lease.
    Leading(bool),
    /// This controller's annotation on the Lease, as it now stands.
    LeaseNote(Option<String>),
    /// An answer to [`Effect::Resolve`]. Another comes whenever a component changes.
    Resolved(Result<ResolvedVersion, Problem>),
    /// Ignored if the attempt has been abandoned.
    Attempt(AttemptId, AttemptUpdate),
    /// An [`Effect::Store`] has ended. A failed write counts too, since a broken cache must not stop a swap.
    Stored,
    /// [`Rollout::next_deadline`](super::Rollout::next_deadline) has passed.
    Timer,
}

#[derive(Clone, Debug)]
pub enum AttemptUpdate {
    Fetched,
    FetchFailed(Problem),
    Prepared,
    PrepareFailed(Problem),
    /// Its informers have not synced yet. More updates follow.
    Blocked(Problem),
    Synced,
    /// A step of its canary. The last one is the verdict.
    Canary(CanaryStatus),
}

/// To be carried out in order. None has to be waited for: results come back as an [`Input`].
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Limit whichever version runs to this spec's rights and `suspend`.
    Restrict(Arc<Spec>),
    /// Follow the digests of this spec's components. `known` are versions that have run on this host, the least trusted first.
    Resolve {
        revision: ManifestRevision,
        spec: Arc<Spec>,
        known: Vec<ResolvedVersion>,
    },
    StopResolving,
    Fetch {
        attempt: AttemptId,
        origin: Origin,
        version: ResolvedVersion,
    },
    /// Compile what was fetched, and check its config and grants.
    Prepare(AttemptId),
    AwaitSync(AttemptId),
    StartCanary(AttemptId, CanarySpec),
    /// Stop scoring. The candidate keeps its share of the keys until it is flipped in or abandoned.
    StopCanary(AttemptId),
    /// Cancel the attempt's work, and drop what it has loaded.
    Abandon(AttemptId),
    /// Replace the last-good record, and save the components of the given attempt. Only one runs at a time.
    Store {
        old: Option<Box<LastGoodRecord>>,
        new: Option<Box<LastGoodRecord>>,
        components: Option<AttemptId>,
    },
    Flip(AttemptId),
    /// Set or remove this controller's annotation on the Lease.
    SetLeaseNote(Option<String>),
    Log(LogEntry),
}

#[derive(Clone, Debug, PartialEq)]
pub enum LogEntry {
    Stalled(Problem),
    FallbackStalled(Problem),
    FellBack,
    Canary(CanaryEvent),
}

/// What users are shown of a rollout.
#[derive(Clone, Debug, PartialEq)]
pub struct RolloutStatus {
    /// Of the manifest that `wanted` and `problem` are about.
    pub generation: i64,
    pub wanted: Option<ResolvedVersion>,
    /// Why the wanted version does not run.
    pub problem: Option<Problem>,
    pub running: Option<ResolvedVersion>,
    /// Why the last good version does not run instead.
    pub fallback_problem: Option<Problem>,
    /// Of `wanted`. While there is none, the verdict on the previous one stays.
    pub canary: Option<CanaryRecord>,
    pub warnings: Vec<String>,
}
