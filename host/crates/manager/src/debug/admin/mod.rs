//! The host's three HTTP endpoints: probes, metrics, and the admin API that `pintle status` asks.
//!
//! Each has its own port, since each has its own audience: the kubelet, Prometheus and an operator.

pub mod actions;
mod address;
mod metrics;

use std::sync::Arc;

pub use address::BindAddress;
use anyhow::Context;
use axum::{
    Router, extract,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::get,
};
use parking_lot::Mutex;
use prometheus_client::{encoding::prometheus_text, registry::Registry};
use tracing::info;

use crate::{
    Host,
    debug::explain::{self, report::Question},
};

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:8082";
pub const EXPLAIN_PATH: &str = "/v1/explain";
pub const STATUS_PATH: &str = "/v1/status";

pub struct Addresses {
    pub admin: BindAddress,
    pub metrics: BindAddress,
    pub health: BindAddress,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Starting,
    /// The plugin directories have been read once.
    Running,
    Stopping,
}

/// All that the endpoints tell of.
pub struct State {
    host: Arc<Host>,
    registry: Registry,
    phase: Mutex<Phase>,
}

type Shared = extract::State<Arc<State>>;

impl State {
    /// `lease` is the Lease's name, if there is an election.
    pub fn new(host: Arc<Host>, lease: Option<String>) -> Arc<Self> {
        Arc::new(Self { registry: metrics::registry(host.clone(), lease), host, phase: Mutex::new(Phase::Starting) })
    }

    pub fn advance_to(&self, next: Phase) {
        let mut phase = self.phase.lock();
        *phase = next.max(*phase);
    }

    /// Returns once all endpoints listen. They serve for as long as the runtime lasts.
    pub async fn serve(self: &Arc<Self>, addresses: &Addresses) -> anyhow::Result<()> {
        let probes = Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(readiness));
        let admin =
            Router::new().route(STATUS_PATH, get(status)).route(EXPLAIN_PATH, get(explain)).merge(actions::routes());
        let endpoints = [
            ("health", "--health-probe-bind-address", &addresses.health, probes),
            ("metrics", "--metrics-bind-address", &addresses.metrics, Router::new().route("/metrics", get(scrape))),
            ("admin", "--admin-bind-address", &addresses.admin, admin),
        ];
        for (endpoint, flag, address, routes) in endpoints {
            let listener = address.bind().await.with_context(|| format!("could not listen on {address} ({flag})"))?;
            let Some(listener) = listener else { continue };
            info!(endpoint, address = %listener.local_addr()?, "listening");
            pintle_supervisor::spawn(
                "serves an endpoint",
                axum::serve(listener, routes.with_state(self.clone())).into_future(),
            );
        }
        Ok(())
    }
}

/// Speaks of the host alone. If a standby or a broken plugin failed it, a rollout would never end.
async fn readiness(state: Shared) -> (StatusCode, &'static str) {
    let obstacle = match *state.phase.lock() {
        Phase::Stopping => "stopping\n",
        _ if !state.host.home().catalog().borrow().is_loaded() => "the API server has not answered yet\n",
        Phase::Starting => "reading the plugin directories\n",
        Phase::Running => return (StatusCode::OK, "ok\n"),
    };
    (StatusCode::SERVICE_UNAVAILABLE, obstacle)
}

async fn scrape(state: Shared) -> Response {
    let mut page = String::new();
    let encoded = prometheus_text::encode(&mut page, &state.registry);
    respond(prometheus_text::CONTENT_TYPE, encoded.map(|()| page))
}

async fn status(state: Shared) -> Response {
    respond("application/json", serde_json::to_string_pretty(&state.host.status()))
}

async fn explain(state: Shared, extract::Query(question): extract::Query<Question>) -> Response {
    match explain::explain(&state.host, &question).await {
        Ok(explanation) => respond("application/json", serde_json::to_string_pretty(&explanation)),
        Err(error) => (StatusCode::BAD_REQUEST, error.message).into_response(),
    }
}

fn respond(content_type: &'static str, body: Result<String, impl ToString>) -> Response {
    match body {
        Ok(body) => ([(CONTENT_TYPE, content_type)], body).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
