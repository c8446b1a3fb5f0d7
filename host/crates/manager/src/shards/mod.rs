//! Spreads sharded controllers over the replicas. The rules are in [`pintle_runtime::shards`]; this module does the
//! I/O that they call for.
//!
//! Like the election, it has a thread and a connection of its own, so that busy guests cannot hold up a renewal. Both
//! come only with the first sharded controller.

mod leases;
mod rounds;

use std::{sync::Arc, thread};

use pintle_kube::lease::Settings;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use self::rounds::{Rounds, until_needed};
use crate::Host;

/// This host's part in holding shards.
pub struct Membership {
    stop: CancellationToken,
    ended: oneshot::Receiver<()>,
}

impl Membership {
    /// `settings` are those of the election.
    pub fn join(host: Arc<Host>, settings: Settings) -> Self {
        let (stop, (end, ended)) = (CancellationToken::new(), oneshot::channel());
        let stopped = stop.clone();
        pintle_supervisor::spawn("waits for a sharded controller", async move {
            stopped.run_until_cancelled(until_needed(&host)).await?;
            let take_part = async move {
                let _sentinel = pintle_supervisor::Sentinel("holds the shards");
                Rounds::new(&host, settings).run(&stopped).await;
                end.send(())
            };
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let started = runtime
                .and_then(|it| thread::Builder::new().name("shards".into()).spawn(move || it.block_on(take_part)));
            Some(started.expect("a host that cannot start a thread should make way"))
        });
        Self { stop, ended }
    }

    /// Releases the shards. Call it once the host is drained. It may take as long as a hand-over does.
    pub async fn leave(self) {
        self.stop.cancel();
        let _ = self.ended.await;
    }
}
