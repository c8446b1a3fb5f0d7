//! OpenTelemetry traces: a span for each reconcile and hook, with its requests under it.
//!
//! Spans name objects, and give a failure as one word. They hold no body, message, selector or path.

mod causes;
mod export;
mod span;

use std::{sync::Arc, time::Duration};

use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};
pub(crate) use span::Span;

use self::causes::Causes;

/// How long the last spans may keep the process from ending.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Traces {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
    pub(crate) causes: Causes,
}

impl Traces {
    /// None unless the `OTEL_` variables ask for traces. A wrong one is logged, since it is no reason not to reconcile.
    pub async fn from_env() -> Option<Arc<Self>> {
        let provider =
            export::provider().await.inspect_err(|error| tracing::error!("traces are off: {error:#}")).ok()??;
        tracing::info!("sending traces");
        Some(Arc::new(Self { tracer: provider.tracer("pintle"), provider, causes: Causes::default() }))
    }

    /// Sends the spans that still wait.
    pub async fn flush(self: Arc<Self>) {
        // The exporter logs its own failures.
        drop(tokio::task::spawn_blocking(move || self.provider.shutdown_with_timeout(FLUSH_TIMEOUT)).await);
    }
}
