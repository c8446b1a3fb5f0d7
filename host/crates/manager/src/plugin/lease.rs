//! Whether a plugin holds the Lease that its manifest names. `controller/lease.rs` campaigns for it.

use pintle_core::{manifest::LeaseRef, status::Problem};
use pintle_kube::WriteGate;
use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct LeaseState(pub watch::Sender<Option<Campaign>>);

/// It lasts until the Lease has been released.
pub(crate) struct Campaign {
    pub lease: LeaseRef,
    pub gate: WriteGate,
    /// Why the Lease is not held.
    pub obstacle: Option<Problem>,
}

impl LeaseState {
    /// Closed unless this very Lease is held.
    pub fn gate_of(&self, lease: &LeaseRef) -> WriteGate {
        let campaign = self.0.borrow();
        campaign.as_ref().filter(|it| it.lease == *lease).map_or_else(WriteGate::closed, |it| it.gate.clone())
    }

    pub fn obstacle(&self) -> Option<Problem> {
        self.0.borrow().as_ref()?.obstacle.clone()
    }

    pub async fn released(&self) {
        drop(self.0.subscribe().wait_for(Option::is_none).await);
    }
}
