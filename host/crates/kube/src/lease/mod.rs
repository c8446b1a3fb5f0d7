//! Leader election on a Lease, by client-go's algorithm and with its record.
//!
//! Its main output is the [`WriteGate`]. Each renewal opens the gate until a deadline that comes
//! before any standby may take over, so a leader that is stopped or cut off falls silent by itself.
//!
//! The election has a thread, a runtime and a connection of its own: busy guests and a long line of
//! writes cannot hold up a renewal.

mod candidate;
mod notes;
mod record;

use std::{sync::Arc, thread, time::Duration};

use anyhow::{Context, ensure};
use candidate::Candidate;
use k8s_openapi::api::coordination::v1::Lease;
pub use notes::Notes;
use pintle_core::{Projection, Query};
pub use record::hostname;
use tokio::sync::oneshot;

use super::{Cluster, InformerSpec, WriteGate};
use crate::resource_of;

/// A standby's tries are up to this many retry periods apart, so that standbys fall out of step.
const JITTER: f64 = 1.2;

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

    /// Short enough that a renewal that hangs leaves time for another.
    fn request_timeout(&self) -> Duration {
        self.renew_deadline / 2
    }
}

/// This host's part in an election, as leader or standby.
pub struct Election {
    stop: oneshot::Sender<()>,
    ended: oneshot::Receiver<()>,
}

impl Election {
    pub async fn join(
        cluster: &Arc<Cluster>,
        settings: Settings,
        gate: WriteGate,
        notes: Notes,
    ) -> anyhow::Result<Self> {
        let informer = cluster.informer(InformerSpec {
            resource: resource_of::<Lease>(),
            query: Query::one(&settings.namespace, &settings.name),
            projection: Projection::default(),
        });
        let (stop, stopped) = oneshot::channel();
        let (end, ended) = oneshot::channel();
        let (start, started) = oneshot::channel();
        let cluster = cluster.clone();
        let take_part = async move {
            let _sentinel = pintle_supervisor::Sentinel("holds the Lease");
            // Made here, because a client's background tasks run on the runtime that made it.
            let mut candidate = match cluster.separate_client() {
                Ok(client) => Candidate::new(client, informer, settings, gate, notes),
                Err(error) => return drop(start.send(Err(error))),
            };
            let _ = start.send(Ok(()));
            tokio::select! {
                () = candidate.campaign() => {}
                _ = stopped => {}
            }
            candidate.resign().await;
            let _ = end.send(());
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        thread::Builder::new().name("lease".into()).spawn(move || runtime.block_on(take_part))?;
        started.await?.context("could not make a client for the Lease")?;
        Ok(Self { stop, ended })
    }

    /// Closes the gate for good, and then releases the Lease if this host holds it.
    pub async fn leave(self) {
        drop(self.stop);
        let _ = self.ended.await;
    }
}
