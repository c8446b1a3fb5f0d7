//! Whether this host may write.

use std::{future::poll_fn, task::Poll, time::Instant};

use pintle_core::{ApiError, reason};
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

    /// Runs `write` only while the gate is open. One that is still connecting when the gate is
    /// closed would otherwise go out under the next leader.
    pub async fn guard<T>(&self, write: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        if !self.is_open() {
            return Err(ApiError::new(reason::NOT_LEADER, "this host no longer holds the Lease"));
        }
        let mut changes = self.changes();
        let closed = async { drop(changes.wait_for(|permission| *permission == Permission::Never).await) };
        // A process that resumes from a pause may get here before anything has closed the gate.
        let expired = poll_fn(|_| if self.is_open() { Poll::Pending } else { Poll::Ready(()) });
        let lost = || Err(ApiError::new(reason::UNREACHABLE, "the Lease was lost before the answer came"));
        tokio::select! {
            biased;
            () = closed => lost(),
            () = expired => lost(),
            result = write => result,
        }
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

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    #[tokio::test]
    async fn closing_the_gate_abandons_a_write_in_progress_and_refuses_the_next() {
        let gate = WriteGate::open();
        let (abandoned, ()) = tokio::join!(biased; gate.guard::<()>(pending()), async { gate.close() });
        assert_eq!(abandoned.unwrap_err().reason, reason::UNREACHABLE);
        assert_eq!(gate.guard(async { Ok(()) }).await.unwrap_err().reason, reason::NOT_LEADER);
    }

    #[tokio::test]
    async fn a_write_that_waited_past_the_deadline_goes_no_further() {
        let gate = WriteGate::open();
        let write = async {
            gate.open_until(Instant::now());
            tokio::task::yield_now().await;
            Ok(())
        };
        assert_eq!(gate.guard(write).await.unwrap_err().reason, reason::UNREACHABLE);
    }
}
