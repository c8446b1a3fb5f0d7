//! What a Lease says, and how each step of an election changes it. Nothing here does I/O.

use std::time::{Duration, Instant};

use k8s_openapi::{api::coordination::v1::LeaseSpec, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};

/// A record, and when this host first saw it.
///
/// The times in a record come from its holder's clock, so they only serve to make it differ from
/// the last one. Expiry is counted on our own clock, from the change.
pub struct Observation {
    record: LeaseSpec,
    /// The Lease has since been deleted.
    vanished: bool,
    since: Instant,
}

impl Observation {
    pub fn none(now: Instant) -> Self {
        Self { record: LeaseSpec::default(), vanished: true, since: now }
    }

    /// Deleting the Lease does not free it: its holder may still be writing, and will make it anew.
    pub fn update(&mut self, record: Option<&LeaseSpec>, now: Instant) {
        match record {
            Some(record) if self.vanished || *record != self.record => {
                *self = Self { record: record.clone(), vanished: false, since: now };
            }
            None if !self.vanished => (self.vanished, self.since) = (true, now),
            _ => {}
        }
    }

    pub fn holder(&self) -> Option<&str> {
        holder(&self.record)
    }

    pub fn since(&self) -> Instant {
        self.since
    }

    /// When the Lease may be taken from its holder. `usual` serves if the record states no duration.
    pub fn expiry(&self, usual: Duration) -> Instant {
        let stated = self.record.lease_duration_seconds.map(|seconds| Duration::from_secs(seconds.max(0) as u64));
        self.since + stated.unwrap_or(usual)
    }

    /// The record that takes or renews the Lease.
    pub fn claimed_by(&self, identity: &str, duration: Duration) -> LeaseSpec {
        let now = Some(MicroTime(Timestamp::now()));
        let mut next = self.record.clone();
        if self.holder() != Some(identity) {
            next.holder_identity = Some(identity.into());
            next.acquire_time = now.clone();
            next.lease_transitions = Some(next.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        // Rounded up, so that others never wait less than was asked for.
        next.lease_duration_seconds = Some(duration.as_secs_f64().ceil() as i32);
        next.renew_time = now;
        next
    }

    /// The record that lets anyone take the Lease at once.
    pub fn released(&self) -> LeaseSpec {
        let now = Some(MicroTime(Timestamp::now()));
        LeaseSpec {
            holder_identity: Some(String::new()),
            lease_duration_seconds: Some(1),
            acquire_time: now.clone(),
            renew_time: now,
            ..self.record.clone()
        }
    }
}

pub fn holder(record: &LeaseSpec) -> Option<&str> {
    record.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

/// The random part tells a restarted container from its former self.
pub fn new_identity() -> String {
    format!("{}_{:016x}", own_hostname(), fastrand::u64(..))
}

pub fn own_hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// Of the holder's machine, which in a cluster is the name of its Pod.
pub fn hostname(record: &LeaseSpec) -> Option<&str> {
    holder(record).map(|identity| identity.rsplit_once('_').map_or(identity, |(hostname, _)| hostname))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn seen(record: &LeaseSpec, now: Instant) -> Observation {
        let mut observation = Observation::none(now);
        observation.update(Some(record), now);
        observation
    }

    fn first_claim(now: Instant) -> LeaseSpec {
        Observation::none(now).claimed_by("a", SECOND * 15)
    }

    #[test]
    fn a_record_tells_its_holders_hostname() {
        let record = Observation::none(Instant::now()).claimed_by(&new_identity(), SECOND);
        assert_eq!(hostname(&record), rustix::system::uname().nodename().to_str().ok());
    }

    #[test]
    fn only_a_change_of_the_record_puts_off_its_expiry() {
        let start = Instant::now();
        let record = first_claim(start);
        let mut observation = seen(&record, start);
        observation.update(Some(&record), start + SECOND * 5);
        assert_eq!(observation.expiry(SECOND), start + SECOND * 15);

        let renewed = LeaseSpec { renew_time: Some(MicroTime(Timestamp::UNIX_EPOCH)), ..record };
        observation.update(Some(&renewed), start + SECOND * 6);
        assert_eq!(observation.expiry(SECOND), start + SECOND * 21);
    }

    #[test]
    fn a_deleted_lease_stays_its_holders_for_one_more_duration() {
        let start = Instant::now();
        let mut observation = seen(&first_claim(start), start);
        observation.update(None, start + SECOND * 5);
        observation.update(None, start + SECOND * 9);
        assert_eq!((observation.holder(), observation.expiry(SECOND)), (Some("a"), start + SECOND * 20));
    }

    #[test]
    fn a_new_holder_counts_as_a_transition_and_a_renewal_does_not() {
        let now = Instant::now();
        let first = first_claim(now);
        let renewed = seen(&first, now).claimed_by("a", SECOND * 5 / 2);
        assert_eq!((renewed.lease_transitions, renewed.lease_duration_seconds), (Some(0), Some(3)));
        assert_eq!(renewed.acquire_time, first.acquire_time);

        let released = seen(&seen(&renewed, now).released(), now);
        assert_eq!(released.holder(), None);
        assert_eq!(released.claimed_by("b", SECOND).lease_transitions, Some(1));
    }
}
