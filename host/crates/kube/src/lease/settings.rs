//! Which Lease to hold, and the timing of the election.

use std::time::Duration;

use anyhow::ensure;

/// A standby's tries are up to this many retry periods apart, so that standbys fall out of step.
pub(super) const JITTER: f64 = 1.2;

#[derive(Clone, Debug)]
pub struct Settings {
    pub namespace: String,
    pub name: String,
    /// How long standbys wait after the last change that they saw.
    pub lease_duration: Duration,
    /// How long the gate stays open after a renewal was sent.
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

impl Settings {
    pub fn check(&self) -> anyhow::Result<()> {
        let Self { namespace, name, lease_duration, renew_deadline, retry_period } = self;
        for (what, text) in [("namespace", namespace), ("name", name)] {
            let is_label = |label: &str| {
                let known = label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
                known && !label.is_empty() && label.trim_matches('-') == label
            };
            ensure!(text.split('.').all(is_label), "the Lease's {what} {text:?} is not a lower-case DNS name");
        }
        ensure!(!retry_period.is_zero(), "the retry period cannot be zero");
        ensure!(lease_duration.as_secs() < i32::MAX as u64, "the lease duration {lease_duration:?} is too long");
        ensure!(
            lease_duration > renew_deadline,
            "the lease duration ({lease_duration:?}) must be longer than the renew deadline ({renew_deadline:?})"
        );
        ensure!(
            renew_deadline.div_f64(JITTER) > *retry_period,
            "the renew deadline ({renew_deadline:?}) must be longer than {JITTER} retry periods ({retry_period:?} each)"
        );
        Ok(())
    }

    /// Of the Lease, in the same namespace, through which the replicas hold shards.
    pub fn shards_name(&self) -> String {
        format!("{}-shards", self.name)
    }

    /// Short enough that a renewal that hangs leaves time for another.
    pub fn request_timeout(&self) -> Duration {
        self.renew_deadline / 2
    }
}
