//! How a canary's progress is recorded and shared. The controller runs the canary and scores its keys.
//!
//! Only the leader reaches a verdict. It keeps it in the last-good record for its own restart. Other hosts read it
//! from the object's status or, for a file, from a note on the Lease.

use pintle_core::{
    Digest,
    status::{CanaryPhase, CanaryStatus},
};
use serde::{Deserialize, Serialize};

use super::version::ResolvedVersion;

/// How one version's canary stands. Other releases read it, so it can only gain fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CanaryRecord {
    /// [`ResolvedVersion::id`].
    pub id: Digest,
    #[serde(flatten)]
    pub status: CanaryStatus,
}

impl CanaryRecord {
    pub(super) fn waived(version: &ResolvedVersion) -> Self {
        let (digest, message) =
            (Some(version.digests.digest), "it behaves as the version before, and needed no canary".into());
        let status = CanaryStatus { phase: CanaryPhase::Promoted, digest, percent: 100, keys: None, message };
        Self { id: version.id(), status }
    }

    /// Whether the canary has ended, in a promotion or a rollback.
    pub fn is_verdict(&self) -> bool {
        self.status.phase.is_verdict()
    }

    pub fn is_verdict_on(&self, version: &ResolvedVersion) -> bool {
        self.is_verdict() && version.spec.canary.is_some() && self.id == version.id()
    }
}

/// This controller's annotation on the Lease, which holds a [`CanaryRecord`] as JSON.
#[derive(Debug, Default)]
pub(super) struct LeaseNote {
    text: Option<String>,
    is_leader: bool,
    /// The last change asked for since the Lease was renewed.
    requested: Option<Option<String>>,
}

impl LeaseNote {
    pub fn observe(&mut self, text: Option<String>) {
        self.text = text;
    }

    pub fn set_leader(&mut self, is_leader: bool) {
        (self.is_leader, self.requested) = (is_leader, None);
    }

    pub fn verdict_on(&self, version: &ResolvedVersion) -> Option<CanaryRecord> {
        serde_json::from_str(self.text.as_ref()?).ok().filter(|record: &CanaryRecord| record.is_verdict_on(version))
    }

    /// Returns whether to write `text` now. A change is asked for once per renewal: if the API server refuses the
    /// note, the next renewal must go without it, or the Lease would be lost.
    pub fn request(&mut self, text: &Option<String>) -> bool {
        self.is_leader && self.text != *text && self.requested.replace(text.clone()).as_ref() != Some(text)
    }
}

/// A step of a canary that gets a log line and, on a Controller object, an Event.
#[derive(Clone, Debug, PartialEq)]
pub struct CanaryEvent {
    pub reason: &'static str,
    pub generation: i64,
    pub digest: Digest,
    pub message: String,
}

impl CanaryEvent {
    /// None for a rollback: that stalls the controller, which has its own Event and log line.
    pub(super) fn of(version: &ResolvedVersion, earlier: Option<CanaryPhase>, status: &CanaryStatus) -> Option<Self> {
        let reason = match (earlier, status.phase) {
            (Some(CanaryPhase::Running), CanaryPhase::Running) => "CanaryWidened",
            (_, CanaryPhase::Running) => "CanaryStarted",
            (_, CanaryPhase::Promoted) => "CanaryPromoted",
            _ => return None,
        };
        let (generation, digest) = (version.generation, version.digests.digest);
        Some(Self { reason, generation, digest, message: status.message.clone() })
    }
}
