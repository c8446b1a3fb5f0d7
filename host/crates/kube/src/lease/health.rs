//! Whether this host is fit to lead: it makes progress, and it can run all that the leader runs.
//!
//! The host reports here, and the election only reads. So a host that is stuck cannot hold up the
//! thread that must notice it.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use tokio::sync::watch;

/// The Lease's annotation with the names of the controllers that its holder runs, between commas.
pub(super) const ANNOTATION: &str = "pintle.dev/running";
/// So that they always fit among an object's annotations.
const MAX_NAMES: usize = 1000;

/// Clones are the same.
#[derive(Clone)]
pub struct Health {
    state: watch::Sender<HealthState>,
    stall: Duration,
}

/// The host's controllers, by name.
#[derive(Default, PartialEq)]
pub struct Workload {
    /// Those that are loaded and synced.
    pub running: BTreeSet<String>,
    /// Those that have a manifest. None while a manifest may be missing only because it has not been read.
    pub wanted: Option<BTreeSet<String>>,
}

pub struct HealthState {
    workload: Workload,
    last_progress: Instant,
    /// Why the last check failed.
    obstacle: Option<String>,
    /// What the Lease's last holder runs. None until the Lease has been read.
    leaders: Option<BTreeSet<String>>,
}

impl Health {
    /// The host is sick once it has reported no progress for `stall`.
    pub fn new(stall: Duration) -> Self {
        let state =
            HealthState { workload: Workload::default(), last_progress: Instant::now(), obstacle: None, leaders: None };
        Self { state: watch::Sender::new(state), stall }
    }

    /// An error is why the host cannot work, and is no progress.
    pub fn report(&self, check: Result<Workload, String>) {
        self.state.send_if_modified(|state| match check {
            Ok(workload) => {
                let is_news = workload != state.workload || state.last_progress.elapsed() >= self.stall;
                (state.workload, state.last_progress, state.obstacle) = (workload, Instant::now(), None);
                is_news
            }
            Err(obstacle) => state.obstacle.replace(obstacle).is_none(),
        });
    }

    pub fn sickness(&self) -> Option<String> {
        let (state, stall) = (self.state.borrow(), self.stall);
        (state.last_progress.elapsed() >= stall).then(|| match &state.obstacle {
            Some(obstacle) => format!("the host has made no progress for {stall:?}: {obstacle}"),
            None => format!("the host has made no progress for {stall:?}"),
        })
    }

    /// Why it should leave the Lease to other standbys. A controller whose manifest was removed is not missed.
    pub fn shortfall(&self) -> Option<String> {
        let HealthState { workload: Workload { running, wanted }, leaders, .. } = &*self.state.borrow();
        let Some(leaders) = leaders else { return Some("the Lease has not been read yet".into()) };
        let is_wanted = |name: &&String| wanted.as_ref().is_none_or(|wanted| wanted.contains(*name));
        let missing: Vec<_> = leaders.difference(running).filter(is_wanted).map(String::as_str).collect();
        (!missing.is_empty()).then(|| format!("the leader runs {}, and this host does not", missing.join(", ")))
    }

    pub(super) fn changes(&self) -> watch::Receiver<HealthState> {
        self.state.subscribe()
    }

    /// None if nothing runs.
    pub(super) fn annotation(&self) -> Option<String> {
        let state = self.state.borrow();
        let names: Vec<_> = state.workload.running.iter().take(MAX_NAMES).map(String::as_str).collect();
        (!names.is_empty()).then(|| names.join(","))
    }

    pub(super) fn observe(&self, annotation: Option<&str>) {
        let names = annotation.unwrap_or_default().split_terminator(',').map(String::from).collect();
        self.state.send_if_modified(|state| {
            state.leaders = Some(names);
            false
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(text: &str) -> BTreeSet<String> {
        text.split_terminator(',').map(String::from).collect()
    }

    #[test]
    fn a_standby_falls_short_by_what_the_leader_runs_unless_it_is_sure_that_the_manifest_is_gone() {
        let health = Health::new(Duration::MAX);
        health.observe(Some("a,b"));
        let shortfall = |running, wanted: Option<&str>| {
            health.report(Ok(Workload { running: names(running), wanted: wanted.map(names) }));
            health.shortfall()
        };
        assert_eq!(shortfall("a", Some("a,b")).unwrap(), "the leader runs b, and this host does not");
        assert_eq!(shortfall("", None).unwrap(), "the leader runs a, b, and this host does not");
        assert_eq!([shortfall("a", Some("a")), shortfall("a,b", Some("a,b,broken"))], [None, None]);
    }

    #[test]
    fn a_host_that_stops_reporting_is_sick() {
        let health = Health::new(Duration::from_secs(1));
        health.state.send_modify(|state| state.last_progress -= Duration::from_secs(1));
        assert_eq!(health.sickness().unwrap(), "the host has made no progress for 1s");
    }
}
