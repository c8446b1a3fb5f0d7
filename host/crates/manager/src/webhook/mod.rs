//! Plugins, driven by the API server's requests. The rules are in [`pintle_runtime::hooks`].
//!
//! ```text
//! API server -> server -> admission, conversion -> guest
//!     ^
//!     +-------- registrar: certificates, configurations, CRDs, and what each replica can serve
//! ```

pub(crate) mod admission;
pub(crate) mod conversion;
pub(crate) mod outcome;
mod registrar;
mod server;
mod settings;
mod tls;

use std::{sync::Arc, time::Instant};

pub use registrar::{converter_need, is_registered, unregister};
pub use settings::Settings;
use tokio::{net::TcpListener, sync::oneshot};
use tokio_util::sync::CancellationToken;

use self::{registrar::Registrar, server::Server};
use crate::Host;

/// Serves and registers the host's webhooks until it is stopped.
pub struct Webhooks {
    host: Arc<Host>,
    server: Arc<Server>,
    stop: CancellationToken,
    registrar: oneshot::Receiver<Registrar>,
    draining_since: Option<Instant>,
}

impl Webhooks {
    /// The host's setup must have exemptions.
    pub fn start(host: Arc<Host>, settings: Settings, listener: TcpListener) -> anyhow::Result<Self> {
        let (server, stop) = (Server::start(host.clone(), listener)?, CancellationToken::new());
        let (mut registrar, (hand_back, handed_back)) =
            (Registrar::new(host.clone(), settings, server.clone()), oneshot::channel());
        let stopped = stop.clone();
        pintle_supervisor::spawn("registers the webhooks", async move {
            stopped.run_until_cancelled(registrar.run()).await;
            hand_back.send(registrar)
        });
        Ok(Self { host, server, stop, registrar: handed_back, draining_since: None })
    }

    /// From now on each answer closes its connection, so that the API server moves to another replica.
    pub fn begin_drain(&mut self) {
        self.server.begin_drain();
        self.draining_since.get_or_insert_with(Instant::now);
    }

    /// Serves until the Service has had time to let go of this replica.
    pub async fn drained(&self) {
        let (services, registered) = (self.host.services(), self.host.services().registered());
        if let Some(since) =
            self.draining_since.filter(|_| !registered.offers.is_empty() || !registered.conversions.is_empty())
        {
            tokio::time::sleep_until((since + services.timers.webhook_drain).into()).await;
        }
    }

    /// Lets the requests in flight finish. What is registered stays, for the other replicas or the next start.
    pub async fn stop(self) {
        self.stop.cancel();
        self.server.stop().await;
        if let Ok(registrar) = self.registrar.await {
            registrar.leave().await;
        }
    }
}
