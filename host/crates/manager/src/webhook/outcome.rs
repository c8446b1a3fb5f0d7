//! How a request to a webhook ends, and the note that is kept of that.

use std::{fmt::Display, sync::Arc, time::Instant};

use http::StatusCode;
use pintle_core::{Object, Packer, Projection, Resource};
use pintle_runtime::{
    fault::{Fault, FaultKind},
    hooks::registration::HookRoute,
};

use crate::{
    activity,
    plugin::{HookCall, HookResult, Plugin, RouteMetrics},
    traces::Span,
};

/// An answer that is no review. The API server takes it for a failure of the webhook.
pub(crate) struct Rejection(pub StatusCode, pub String);

impl Rejection {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self(status, message.to_string())
    }

    pub fn malformed(cause: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, format_args!("the request is malformed: {cause}"))
    }

    pub fn not_loaded(plugin: &str) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, format_args!("this replica has not loaded the plugin {plugin}"))
    }
}

/// Without `managedFields`, as in a cache.
pub(crate) fn parse_object(resource: &Arc<Resource>, json: &str) -> Result<Arc<Object>, String> {
    Object::parse(resource, json, Projection::default(), &mut Packer::default())
        .map(Arc::new)
        .map_err(|it| it.to_string())
}

/// A guest's answer that the host cannot use.
pub(super) fn unusable(cause: impl Display) -> Fault {
    Fault::new(FaultKind::Refused, format!("its answer cannot be used: {cause}"))
}

/// One request in flight. If the API server gives up on it, it counts as failed.
pub(super) struct RequestInFlight<'a> {
    plugin: &'a Plugin,
    metrics: Arc<RouteMetrics>,
    started: Instant,
    span: Span,
    pub result: HookResult,
}

impl<'a> RequestInFlight<'a> {
    pub fn begin(plugin: &'a Plugin, route: &HookRoute) -> Self {
        let metrics = plugin.metrics.hooks.metrics_of(route);
        metrics.in_flight.inc();
        let span = Span::hook(plugin.services.traces(), &plugin.name, route.role);
        Self { plugin, metrics, started: Instant::now(), span, result: HookResult::Failed }
    }

    pub fn note(&mut self, call: HookCall, fault: Option<&Fault>) {
        let _span = self.plugin.span_about(&call.object).entered();
        activity::hooked(&call);
        if let Some(fault) = fault.filter(|_| self.plugin.log_limits.failures.admit()) {
            let HookCall { role, object, message, .. } = &call;
            tracing::warn!(backtrace = fault.backtrace.as_deref(), "could not {role} {object}: {message}");
        }
        self.metrics.traps.inc_by(fault.is_some_and(|fault| fault.kind == FaultKind::Trap).into());
        self.result = call.result;
        self.span.set_object(&call.object);
        self.plugin.metrics.hooks.remember(call);
    }
}

impl Drop for RequestInFlight<'_> {
    fn drop(&mut self) {
        self.span.set("pintle.result", self.result.name());
        if self.result == HookResult::Failed {
            self.span.fail("Failed");
        }
        self.metrics.in_flight.dec();
        self.metrics.seconds.observe(self.started.elapsed().as_secs_f64());
        self.metrics.results[self.result as usize].inc();
    }
}
