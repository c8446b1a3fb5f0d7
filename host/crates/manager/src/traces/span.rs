//! The spans, with their names and attributes. docs/observing.md lists them.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::SystemTime,
};

use http::Method;
use opentelemetry::{
    Context, KeyValue,
    trace::{SpanBuilder, SpanKind, SpanRef, Status, TraceContextExt, Tracer},
};
use pintle_core::{ApiError, Digest, HookRole, Key, request::Outcome};
use pintle_runtime::{
    api::http::HttpResponse,
    fault::Fault,
    keys::{Changes, Fingerprint, RunResult, cause_of},
};
use reqwest::Url;
use smol_str::SmolStr;
use tokio_util::sync::DropGuard;

use super::Traces;

/// So that one reconcile with thousands of children does not fill the exporter's queue.
const MAX_REQUEST_SPANS: usize = 256;

/// Empty while traces are off or the trace is not sampled. Nothing is then computed.
#[derive(Clone, Default)]
pub(crate) struct Span(Option<Arc<Sampled>>);

struct Sampled {
    traces: Arc<Traces>,
    context: Context,
    requests: AtomicUsize,
    /// The changes that woke a reconcile.
    woken_by: Option<Changes>,
}

impl Span {
    pub fn reconcile(traces: Option<&Arc<Traces>>, controller: &SmolStr, key: &Key) -> Self {
        let Some(traces) = traces else { return Self::default() };
        let builder = SpanBuilder::from_name(format!("reconcile {controller}"))
            .with_attributes(object(key).chain([text("pintle.controller", controller)]));
        Self::start(traces, builder, &Context::new(), traces.causes.take_changes(controller, key))
    }

    pub fn hook(traces: Option<&Arc<Traces>>, controller: &str, role: HookRole) -> Self {
        let Some(traces) = traces else { return Self::default() };
        let builder = SpanBuilder::from_name(format!("{role} {controller}")).with_kind(SpanKind::Server);
        Self::start(traces, builder.with_attributes([text("pintle.controller", controller)]), &Context::new(), None)
    }

    /// A request to an API server. A list's key has no name.
    pub fn api_request(&self, verb: &str, key: impl FnOnce() -> Key) -> Self {
        self.request(|| {
            let key = key();
            SpanBuilder::from_name(format!("{verb} {:.63}", key.kind).trim_end().to_owned())
                .with_attributes(object(&key))
        })
    }

    /// A path or a query may hold a credential, so it has only the server.
    pub fn http_request(&self, method: &Method, url: &Url) -> Self {
        self.request(|| {
            let port = url.port_or_known_default().map(|port| KeyValue::new("server.port", i64::from(port)));
            let attributes = [
                text("http.request.method", method.as_str()),
                text("server.address", url.host_str().unwrap_or_default()),
            ];
            SpanBuilder::from_name(format!("{:.16}", method.as_str()))
                .with_attributes(attributes.into_iter().chain(port))
        })
    }

    fn request(&self, describe: impl FnOnce() -> SpanBuilder) -> Self {
        match self.0.as_deref().filter(|parent| parent.requests.fetch_add(1, Relaxed) < MAX_REQUEST_SPANS) {
            Some(parent) => Self::start(&parent.traces, describe().with_kind(SpanKind::Client), &parent.context, None),
            None => Self::default(),
        }
    }

    fn start(traces: &Arc<Traces>, builder: SpanBuilder, parent: &Context, woken_by: Option<Changes>) -> Self {
        let context = parent.with_span(traces.tracer.build_with_context(builder, parent));
        let is_sampled = context.span().is_recording();
        Self(is_sampled.then(|| Arc::new(Sampled { traces: traces.clone(), context, requests: 0.into(), woken_by })))
    }

    fn inner(&self) -> Option<SpanRef<'_>> {
        self.0.as_ref().map(|sampled| sampled.context.span())
    }

    pub fn trace_id(&self) -> Option<u128> {
        self.inner().map(|span| u128::from_be_bytes(span.span_context().trace_id().to_bytes()))
    }

    pub fn set(&self, name: &'static str, value: &str) {
        self.inner().filter(|_| !value.is_empty()).inspect(|span| span.set_attribute(text(name, value)));
    }

    pub fn set_object(&self, key: &Key) {
        self.inner().inspect(|span| span.set_attributes(object(key)));
    }

    /// `cause` is one word.
    pub fn fail(&self, cause: &str) {
        self.set("error.type", cause);
        self.inner().inspect(|span| span.set_status(Status::error(cause.to_owned())));
    }

    /// Hold it from before a reconcile's write is sent until after [`Self::note_write`].
    pub fn begin_write(&self) -> Option<DropGuard> {
        self.0.as_ref().map(|sampled| sampled.traces.causes.begin_write())
    }

    /// The reconciles that these events wake will link to this one.
    pub fn note_write(&self, events: [Fingerprint; 2]) {
        self.0.as_ref().inspect(|it| it.traces.causes.note_write(events, it.context.span().span_context()));
    }

    /// Gives the result back.
    pub fn end_request<T>(self, result: Result<T, ApiError>) -> Result<T, ApiError> {
        result.inspect_err(|error| self.fail(&error.reason))
    }

    pub fn end_http_request(self, result: Result<HttpResponse, ApiError>) -> Result<HttpResponse, ApiError> {
        if let (Some(span), Ok(HttpResponse { status, .. })) = (self.inner(), &result) {
            span.set_attribute(KeyValue::new("http.response.status_code", i64::from(*status)));
            if *status >= 400 {
                self.fail(&status.to_string());
            }
        }
        self.end_request(result)
    }

    pub fn end_reconcile(self, result: &Result<Outcome, Fault>, digest: Digest) {
        let Some(sampled) = self.0.clone() else { return };
        self.set("pintle.digest", &digest.to_string());
        self.set("pintle.result", RunResult::of(result).name());
        if !matches!(result, Ok(Outcome::Done | Outcome::RequeueAfter(_))) {
            self.fail(cause_of(result));
        }
        let ended = SystemTime::now();
        tokio::spawn(async move {
            let Sampled { traces, context, requests, woken_by } = &*sampled;
            let writers = traces.causes.writers_of(woken_by.as_ref().unwrap_or(&Changes::default())).await;
            let span = context.span();
            writers.into_iter().for_each(|writer| span.add_link(writer, Vec::new()));
            span.set_attribute(KeyValue::new("pintle.requests", requests.load(Relaxed) as i64));
            span.end_with_timestamp(ended);
        });
    }
}

fn object(Key { cluster, group, kind, namespace, name }: &Key) -> impl Iterator<Item = KeyValue> {
    let parts = [
        ("pintle.object.cluster", cluster),
        ("pintle.object.group", group),
        ("pintle.object.kind", kind),
        ("pintle.object.namespace", namespace),
        ("pintle.object.name", name),
    ];
    parts.into_iter().filter(|(_, part)| !part.is_empty()).map(|(name, part)| text(name, part))
}

/// Cut short, since a guest chooses some of them.
fn text(name: &'static str, value: &str) -> KeyValue {
    KeyValue::new(name, format!("{value:.253}"))
}
