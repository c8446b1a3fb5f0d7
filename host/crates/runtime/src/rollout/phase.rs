//! The states of a rollout.

use std::time::Instant;

use super::{
    load::{Attempt, Load},
    messages::AttemptId,
    version::ResolvedVersion,
};

/// How far the wanted version has got.
#[derive(Debug)]
pub(super) enum Phase {
    /// A new manifest's restriction is being written, so that a restart cannot bring back rights that it removed.
    StoringRestriction,
    /// Only a new manifest ends this.
    Invalid,
    /// The components' digests are not known yet, or cannot be read.
    Resolving,
    Loading(Load),
    /// Loaded, but the version that its canary is to be compared with does not run yet.
    AwaitingBaseline {
        attempt: Attempt,
        give_up_at: Option<Instant>,
    },
    Canary(Attempt),
    /// Cleared to run, and waiting for an earlier write to end.
    Approved(Attempt),
    /// Being written, and then flipped in.
    Storing(ResolvedVersion),
    /// The same spec and bytes run already. Only its generation has to be stored.
    Adopting(ResolvedVersion),
    Running(ResolvedVersion),
    /// The verdict is being written, so that a rollback that users have seen outlasts a restart.
    RollingBack(ResolvedVersion),
    RolledBack(ResolvedVersion),
    /// The manifest is gone, and its record is being deleted so that a restart does not bring it back.
    Removing,
    Removed,
}

impl Phase {
    pub fn version(&self) -> Option<&ResolvedVersion> {
        match self {
            Self::Storing(version)
            | Self::Adopting(version)
            | Self::Running(version)
            | Self::RollingBack(version)
            | Self::RolledBack(version) => Some(version),
            _ => self.attempt().map(|attempt| &attempt.version),
        }
    }

    /// The attempt that leaving this phase early would abandon.
    pub fn attempt(&self) -> Option<&Attempt> {
        match self {
            Self::Loading(Load { attempt, .. })
            | Self::AwaitingBaseline { attempt, .. }
            | Self::Canary(attempt)
            | Self::Approved(attempt) => Some(attempt),
            _ => None,
        }
    }

    /// Whether the components' digests are being followed.
    pub fn is_resolving(&self) -> bool {
        matches!(self, Self::Resolving) || self.version().is_some()
    }

    pub fn is_removed(&self) -> bool {
        matches!(self, Self::Removing | Self::Removed)
    }

    /// Whether the wanted version runs, or is sure to.
    pub fn is_cleared(&self) -> bool {
        matches!(self, Self::Approved(_) | Self::Storing(_) | Self::Adopting(_) | Self::Running(_))
    }
}

/// How far the last good version has got, while it is needed in place of the wanted one.
#[derive(Debug)]
pub(super) enum Fallback {
    /// Not needed, or already being stored or running.
    Idle,
    Loading(Load),
    /// Waiting for an earlier write to end.
    Loaded(Attempt),
}

impl Fallback {
    pub fn attempt(&self) -> Option<&Attempt> {
        match self {
            Self::Idle => None,
            Self::Loading(Load { attempt, .. }) | Self::Loaded(attempt) => Some(attempt),
        }
    }

    pub fn load_mut(&mut self, id: AttemptId) -> Option<&mut Load> {
        match self {
            Self::Loading(load) if load.attempt.id == id => Some(load),
            _ => None,
        }
    }
}
