//! Leader election on a Lease, by client-go's algorithm and with its record.
//!
//! Its main output is the [`WriteGate`]. Each renewal opens the gate until a deadline that comes
//! before any standby may take over, so a leader that is stopped or cut off falls silent by itself.
//!
//! The election has a thread, a runtime and a connection of its own: busy guests and a long line of
//! writes cannot hold up a renewal. It renews only while the host's [`Health`] is good.

mod elector;
mod health;
mod lock;
mod notes;
mod record;
mod settings;

use std::{
    panic::{AssertUnwindSafe, resume_unwind},
    sync::Arc,
    thread,
};

use anyhow::Context;
use elector::Elector;
pub use elector::within;
use futures::FutureExt;
pub use health::{Health, Workload};
use k8s_openapi::api::coordination::v1::Lease;
pub use lock::{LeaseLock, LockState};
pub use notes::Notes;
use pintle_core::{Projection, Query};
pub use record::{hostname, own_hostname};
pub use settings::Settings;
use tokio::sync::oneshot;

use super::{Cluster, InformerSpec, WriteGate};
use crate::resource_of;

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
        health: Health,
    ) -> anyhow::Result<Self> {
        notes.expect_lease();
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
            let mut elector = match cluster.separate_client().await {
                Ok(client) => Elector::new(client, informer, settings, gate, notes, health),
                Err(error) => return drop(start.send(Err(error))),
            };
            let _ = start.send(Ok(()));
            let outcome = tokio::select! {
                outcome = AssertUnwindSafe(elector.campaign()).catch_unwind() => outcome,
                _ = stopped => Ok(()),
            };
            // Also after a panic, since no other thread could release the Lease.
            elector.resign().await;
            outcome.unwrap_or_else(|panic| resume_unwind(panic));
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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use pintle_core::{Timers, request::Target};
    use pintle_testenv::DevCluster;

    use super::*;

    /// The supervisor keeps the failure for the rest of the process, so no other test here may run under it.
    #[tokio::test]
    async fn a_panic_of_the_election_itself_releases_the_lease_and_stops_the_host() {
        let servers = DevCluster::start(pintle_testenv::Options::default()).await.unwrap();
        let config = crate::kubeconfig::from_secret(servers.kubeconfig(servers.admin()).as_bytes()).await.unwrap();
        let cluster = Cluster::start("", config, Timers::default()).await.unwrap();

        let minute = Duration::from_secs(60);
        let (namespace, name) = ("default".into(), "pintle".into());
        // `check` would refuse this deadline. It overflows the clock once the Lease is taken.
        let settings =
            Settings { namespace, name, lease_duration: minute, renew_deadline: Duration::MAX, retry_period: minute };
        let _election = Election::join(&cluster, settings, WriteGate::closed(), Notes::default(), Health::new(minute))
            .await
            .unwrap();

        let stop = tokio::time::timeout(minute, pintle_supervisor::run(std::future::pending())).await.unwrap();
        assert_eq!(stop.unwrap_err().to_string(), "the task that holds the Lease panicked, so this host stops");
        let resource = resource_of::<Lease>();
        let target = Target::of(&resource, "default", "pintle");
        let lease = cluster.client().get(&resource, &target, Projection::default()).await.unwrap().unwrap();
        assert_eq!(lease.decode::<Lease>().unwrap().spec.unwrap().holder_identity.as_deref(), Some(""));
    }
}
