//! The admin routes that do something: `pintle diff`, `record` and `logs`. docs/security.md has their rules.
//!
//! Each does its work in its handler or its response, which are dropped when the client goes.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use axum::{
    Router,
    body::{Body, to_bytes},
    extract::{Request, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::post,
};
use bytes::Bytes;
use futures::StreamExt;
use pintle_core::{manifest::Spec, units::format_quantity};
use pintle_registry::Evidence;
use pintle_wasm::{MAX_COMPONENT_BYTES, Wasm};
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    task::spawn_blocking,
    time::timeout,
};
use tracing::info;

use super::response::{ErrorResponse, find, respond};
use crate::{
    Host,
    debug::{
        diff::{self, Proposal},
        journal::{JOURNAL, LogsOrder},
        record,
    },
};

pub const DIFF_PATH: &str = "/v1/diff";
pub const LOGS_PATH: &str = "/v1/logs";
pub const RECORD_PATH: &str = "/v1/record";
/// A [`DiffOrder`] as one line of JSON, and then the components that it announces.
pub const CANDIDATE_TYPE: &str = "application/vnd.pintle.candidate";

/// For a body to arrive, so that a stalled client does not keep the next one out for ever.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_ORDER_BYTES: usize = 4 << 20;

static DIFF: Action = Action::new("diff", CANDIDATE_TYPE, MAX_COMPONENT_BYTES + (32 << 20), 1);
static LOGS: Action = Action::new("log stream", "application/json", 16 << 10, 16);
static RECORD: Action = Action::new("recording", "application/json", 16 << 10, 4);

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct DiffOrder {
    pub controller: String,
    /// None for a lone component.
    pub spec: Option<Spec>,
    pub file_name: String,
    /// Of each component, in the order of [`Spec::sources`]. None for one that is not sent.
    pub sizes: Vec<Option<usize>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<Evidence>,
    pub show_secrets: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RecordOrder {
    pub controller: String,
    pub key: String,
    pub namespace: Option<String>,
    pub cluster: Option<String>,
    pub show_secrets: bool,
}

pub(super) fn routes<S>(host: Arc<Host>) -> Router<S> {
    Router::new()
        .route(DIFF_PATH, post(diff))
        .route(RECORD_PATH, post(record))
        .route(LOGS_PATH, post(logs))
        .with_state(host)
}

async fn diff(State(host): State<Arc<Host>>, request: Request) -> Result<Response, ErrorResponse> {
    let (_turn, body) = DIFF.admit(request).await?;
    let (name, proposal) = spawn_blocking(move || unpack(body)).await.context("cannot read the candidate")??;
    let controller = find(&host, &name)?;
    info!(controller = name, showSecrets = proposal.show_secrets, "running a candidate in shadow");
    let report = diff::diff(&host, &controller, proposal).await?;
    Ok(respond("application/json", serde_json::to_string_pretty(&report)))
}

async fn record(State(host): State<Arc<Host>>, request: Request) -> Result<Response, ErrorResponse> {
    let (_turn, body) = RECORD.admit(request).await?;
    let order: RecordOrder = serde_json::from_slice(&body).context("the request is malformed")?;
    let controller = find(&host, &order.controller)?;
    let key = record::find_key(&controller, &order.key, order.namespace.as_deref(), order.cluster.as_deref());
    let key = key.map_err(|error| match controller.plugin.ownership.share().is_whole() {
        true => error.into(),
        // Another replica may have the key.
        false => ErrorResponse(StatusCode::MISDIRECTED_REQUEST, format!("{error:#}")),
    })?;
    info!(controller = order.controller, %key, showSecrets = order.show_secrets, "recording a reconcile");
    let mut recording = record::record(&controller, &key).await?;
    let file = spawn_blocking(move || {
        if !order.show_secrets {
            recording.redact();
        }
        serde_json::to_string_pretty(&recording)
    });
    Ok(respond("application/json", file.await.context("cannot redact the recording")?))
}

async fn logs(State(host): State<Arc<Host>>, request: Request) -> Result<Response, ErrorResponse> {
    let (turn, body) = LOGS.admit(request).await?;
    let order: LogsOrder = serde_json::from_slice(&body).context("the request is malformed")?;
    // The last lines of a controller that has been removed may be the ones that matter.
    if !JOURNAL.has_lines_of(&order.controller) {
        find(&host, &order.controller)?;
    }
    let lines = JOURNAL.read(order, &host.home().current_catalog())?.map(move |line| {
        let _held_by_the_stream = &turn;
        Ok::<_, Infallible>(line)
    });
    Ok(([(header::CONTENT_TYPE, "text/plain; charset=utf-8")], Body::from_stream(lines)).into_response())
}

fn unpack(mut body: Bytes) -> anyhow::Result<(String, Proposal)> {
    let end = body.iter().take(MAX_ORDER_BYTES).position(|byte| *byte == b'\n');
    let line = body.split_to(end.context("the request does not start with a line of JSON")? + 1);
    let DiffOrder { controller, spec, file_name, sizes, evidence, show_secrets } =
        serde_json::from_slice(&line).context("the request is malformed")?;
    let announced = sizes.iter().flatten().copied().fold(0, usize::saturating_add);
    ensure!(announced == body.len(), "the request announces {announced} bytes of components, and has {}", body.len());
    let components = sizes.into_iter().map(|size| size.map(|size| Wasm::new(body.split_to(size)))).collect();
    Ok((controller, Proposal { spec, components, evidence, file_name, show_secrets }))
}

struct Action {
    name: &'static str,
    /// One that a browser sends to another origin only after a preflight, which nothing here answers.
    content_type: &'static str,
    max_bytes: usize,
    at_once: usize,
    turns: Semaphore,
}

impl Action {
    const fn new(name: &'static str, content_type: &'static str, max_bytes: usize, at_once: usize) -> Self {
        Self { name, content_type, max_bytes, at_once, turns: Semaphore::const_new(at_once) }
    }

    /// Takes a turn, and only then reads the body into memory.
    async fn admit(&self, request: Request) -> Result<(SemaphorePermit<'_>, Bytes), ErrorResponse> {
        let Self { name, content_type, max_bytes, at_once, .. } = *self;
        let (head, body) = request.into_parts();
        // Off loopback no Host header is checked, and a page whose name resolves to this address needs no preflight.
        if head.headers.contains_key(header::ORIGIN) {
            return Err(ErrorResponse(StatusCode::FORBIDDEN, "requests from web pages are refused".into()));
        }
        if head.headers.get(header::CONTENT_TYPE).is_none_or(|given| given != content_type) {
            return Err(ErrorResponse(StatusCode::UNSUPPORTED_MEDIA_TYPE, format!("the body must be {content_type}")));
        }
        let Ok(turn) = self.turns.try_acquire() else {
            discard(body).await;
            let why = format!("the host runs {at_once} {name}(s) at a time, and is busy: try again later");
            return Err(ErrorResponse(StatusCode::TOO_MANY_REQUESTS, why));
        };
        match timeout(UPLOAD_TIMEOUT, to_bytes(body, max_bytes)).await {
            Ok(Ok(body)) => Ok((turn, body)),
            Ok(Err(_)) => {
                let why = format!("the body must be whole, and at most {}", format_quantity(max_bytes as u64));
                Err(ErrorResponse(StatusCode::PAYLOAD_TOO_LARGE, why))
            }
            Err(_) => Err(ErrorResponse(StatusCode::REQUEST_TIMEOUT, format!("the body took over {UPLOAD_TIMEOUT:?}"))),
        }
    }
}

/// A client that is cut off while it uploads never reads why.
async fn discard(body: Body) {
    let mut chunks = body.into_data_stream();
    drop(timeout(UPLOAD_TIMEOUT, async { while let Some(Ok(_)) = chunks.next().await {} }).await);
}
