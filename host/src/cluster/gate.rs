//! Whether this host may write.

use std::time::Instant;

use tokio::sync::watch;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    Never,
    /// The clock is monotonic and runs while the process is stopped, so a leader that was paused
    /// finds the gate shut before it has heard that it lost the Lease.
    Until(Instant),
    Always,
}

/// Clones are the same gate.
#[derive(Clone)]
pub struct WriteGate(watch::Sender<Permission>);

impl WriteGate {
    /// For a host that holds no election.
    pub fn open() -> Self {
        Self(watch::Sender::new(Permission::Always))
    }

    pub fn closed() -> Self {
        Self(watch::Sender::new(Permission::Never))
    }

    pub fn open_until(&self, deadline: Instant) {
        self.0.send_replace(Permission::Until(deadline));
    }

    pub fn close(&self) {
        self.0.send_replace(Permission::Never);
    }

    pub fn is_open(&self) -> bool {
        self.0.borrow().holds()
    }

    pub async fn opened(&self) {
        drop(self.changes().wait_for(|permission| permission.holds()).await);
    }

    /// Ticks on each renewal and on closing, but not when a deadline merely passes.
    pub fn changes(&self) -> watch::Receiver<Permission> {
        self.0.subscribe()
    }
}

impl Permission {
    fn holds(self) -> bool {
        match self {
            Self::Never => false,
            Self::Until(deadline) => Instant::now() < deadline,
            Self::Always => true,
        }
    }
}
