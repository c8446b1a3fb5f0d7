//! The host's three HTTP endpoints: probes, metrics, and the admin API that `pintle status` asks.
//!
//! Each has its own port, since each has its own audience: the kubelet, Prometheus and an operator.

mod access;
pub mod actions;
mod address;
mod metrics;
mod response;
mod socket_owner;

use std::{
    sync::{Arc, atomic::AtomicU64},
    time::Instant,
};

pub use address::BindAddress;
use anyhow::Context;
use axum::{
    Router, extract,
    http::StatusCode,
    middleware,
    response::{IntoResponse, Response},
    routing::get,
};
use parking_lot::Mutex;
use prometheus_client::{encoding::prometheus_text, registry::Registry};
use serde::Deserialize;
use tracing::{info, warn};

use self::{
    access::{Peer, Policy},
    response::{ErrorResponse, find, respond},
};
use crate::{
    Host,
    debug::explain::{self, report::ObjectQuery},
};

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:8082";
pub const EXPLAIN_PATH: &str = "/v1/explain";
pub const FAILURES_PATH: &str = "/v1/failures";
pub const STATUS_PATH: &str = "/v1/status";

const MAX_FAILURES_LISTED: usize = 100;

pub struct Endpoints {
    pub admin: BindAddress,
    /// The IDs of the users of this machine whom the admin endpoint admits.
    pub admin_users: Vec<u32>,
    pub metrics: BindAddress,
    pub health: BindAddress,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lifecycle {
    Starting,
    /// The plugin directories have been read once.
    Running,
    Stopping,
}

/// All that the endpoints tell of.
pub struct AdminState {
    host: Arc<Host>,
    registry: Registry,
    phase: Mutex<Lifecycle>,
}

type Shared = extract::State<Arc<AdminState>>;

impl AdminState {
    /// `lease` is the Lease's name, if there is an election.
    pub fn new(host: Arc<Host>, lease: Option<String>, dropped_log_lines: &'static AtomicU64) -> Arc<Self> {
        let registry = metrics::registry(host.clone(), lease, dropped_log_lines);
        Arc::new(Self { host, registry, phase: Mutex::new(Lifecycle::Starting) })
    }

    pub fn advance_to(&self, next: Lifecycle) {
        let mut phase = self.phase.lock();
        *phase = next.max(*phase);
    }

    /// Returns once all endpoints listen. They serve for as long as the runtime lasts.
    pub async fn serve(self: &Arc<Self>, addresses: &Endpoints) -> anyhow::Result<()> {
        let probes = Router::new().route("/healthz", get(liveness)).route("/readyz", get(readiness));
        let admin = Router::new()
            .route(STATUS_PATH, get(status))
            .route(EXPLAIN_PATH, get(explain))
            .route(FAILURES_PATH, get(failures))
            .merge(actions::routes(self.host.clone()));
        let endpoints = [
            ("health", "--health-probe-bind-address", &addresses.health, probes),
            ("metrics", "--metrics-bind-address", &addresses.metrics, Router::new().route("/metrics", get(scrape))),
            ("admin", "--admin-bind-address", &addresses.admin, admin),
        ];
        for (endpoint, flag, address, mut routes) in endpoints {
            let listener = address.bind().await.with_context(|| format!("could not listen on {address} ({flag})"))?;
            let Some(listener) = listener else { continue };
            let listening_on = listener.local_addr()?;
            if endpoint == "admin" && listening_on.ip().is_loopback() {
                let policy =
                    Policy { listening_on, bound_as: address.to_string(), users: addresses.admin_users.clone() };
                routes = routes.layer(middleware::from_fn_with_state(Arc::new(policy), access::guard));
            } else if endpoint == "admin" {
                warn!("{flag} is not on loopback, so whoever reaches it can run code here and read what plugins read");
            }
            info!(endpoint, address = %listening_on, "listening");
            let service = routes.with_state(self.clone()).into_make_service_with_connect_info::<Peer>();
            pintle_supervisor::spawn("serves an endpoint", axum::serve(listener, service).into_future());
        }
        Ok(())
    }
}

async fn liveness(state: Shared) -> (StatusCode, String) {
    verdict(state.host.health().sickness())
}

async fn readiness(state: Shared) -> (StatusCode, String) {
    let (host, phase) = (&state.host, *state.phase.lock());
    host.check_health();
    verdict(match phase {
        Lifecycle::Stopping => Some("stopping".into()),
        _ if !host.home().catalog().borrow().is_loaded() => Some("the API server has not answered yet".into()),
        Lifecycle::Starting => Some("reading the plugin directories".into()),
        Lifecycle::Running => host.unreadiness(),
    })
}

fn verdict(obstacle: Option<String>) -> (StatusCode, String) {
    obstacle.map_or((StatusCode::OK, "ok\n".into()), |obstacle| (StatusCode::SERVICE_UNAVAILABLE, obstacle + "\n"))
}

async fn scrape(state: Shared) -> Response {
    let mut page = String::new();
    metrics::lasting::encode(&mut page, &state.host).await;
    let encoded = prometheus_text::encode(&mut page, &state.registry);
    respond(prometheus_text::CONTENT_TYPE, encoded.map(|()| page))
}

async fn status(state: Shared) -> Response {
    respond("application/json", serde_json::to_string_pretty(&state.host.status()))
}

#[derive(Deserialize)]
struct Subject {
    controller: String,
}

async fn failures(state: Shared, extract::Query(subject): extract::Query<Subject>) -> Result<Response, ErrorResponse> {
    let failures =
        find(&state.host, &subject.controller)?.queue.read().records.failures(MAX_FAILURES_LISTED, Instant::now());
    Ok(respond("application/json", serde_json::to_string_pretty(&failures)))
}

async fn explain(state: Shared, extract::Query(question): extract::Query<ObjectQuery>) -> Response {
    match explain::explain(&state.host, &question).await {
        Ok(explanation) => respond("application/json", serde_json::to_string_pretty(&explanation)),
        Err(error) => (StatusCode::BAD_REQUEST, error.message).into_response(),
    }
}
