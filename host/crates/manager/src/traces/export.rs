//! Sets the exporter up from the standard variables. It sends on a thread of its own, and drops what it cannot hold.

use std::{
    env, fs,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use opentelemetry::KeyValue;
use opentelemetry_otlp::WithHttpConfig;
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    resource::EnvResourceDetector,
    trace::{SdkTracerProvider, SpanData, SpanExporter},
};
use reqwest::{Certificate, Url, blocking::Client};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) async fn provider() -> anyhow::Result<Option<SdkTracerProvider>> {
    let is_wanted = match variable("OTEL_TRACES_EXPORTER").as_deref() {
        _ if variable("OTEL_SDK_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true")) => false,
        None => otlp("ENDPOINT").is_some(),
        Some("none") => false,
        Some("otlp") => true,
        Some(other) => bail!("OTEL_TRACES_EXPORTER is {other:?}, but must be otlp or none"),
    };
    if !is_wanted {
        return Ok(None);
    }
    if let Some((name, protocol)) = otlp("PROTOCOL") {
        ensure!(protocol == "http/protobuf", "{name} is {protocol:?}; use http/protobuf, usually on port 4318");
    }
    if let Some((name, _)) = otlp("CLIENT_CERTIFICATE") {
        bail!("{name} is not supported; authenticate with OTEL_EXPORTER_OTLP_HEADERS");
    }
    let client = tokio::task::spawn_blocking(client).await??;
    let inner = opentelemetry_otlp::SpanExporter::builder().with_http().with_http_client(client).build()?;
    let exporter = Reporting { inner, is_failing: AtomicBool::new(false) };
    Ok(Some(SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource()).build()))
}

/// The library's own would ignore the variable for a certificate.
fn client() -> anyhow::Result<Client> {
    let mut client = Client::builder().timeout(DEFAULT_TIMEOUT);
    if let Some((name, millis)) = otlp("TIMEOUT") {
        client = client.timeout(Duration::from_millis(millis.parse().with_context(|| format!("{name} is no number"))?));
    }
    let (name, endpoint) = otlp("ENDPOINT").unwrap_or((String::new(), "http://localhost".into()));
    let endpoint = Url::parse(&endpoint).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let endpoint = endpoint.with_context(|| format!("{name} must be a URL that starts with http:// or https://"))?;
    if let Some((name, file)) = otlp("CERTIFICATE") {
        let pem = fs::read(&file).with_context(|| format!("cannot read {file} ({name})"))?;
        client = client.tls_certs_only(Certificate::from_pem_bundle(&pem)?);
    } else if endpoint.scheme() == "http" {
        // With no roots to load, this also works on a machine that has none.
        client = client.tls_certs_only([]);
    }
    Ok(client.build()?)
}

/// Later attributes replace earlier ones.
fn resource() -> Resource {
    let hostname = rustix::system::uname().nodename().to_string_lossy().into_owned();
    Resource::builder_empty()
        .with_service_name("pintle")
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
        .with_attribute(KeyValue::new("service.instance.id", hostname))
        .with_detector(Box::new(EnvResourceDetector::new()))
        .with_attributes(variable("OTEL_SERVICE_NAME").map(|name| KeyValue::new("service.name", name)))
        .build()
}

/// The name and value of the variable for traces, or else of the one for all signals.
fn otlp(setting: &str) -> Option<(String, String)> {
    let names = ["TRACES_", ""].map(|signal| format!("OTEL_EXPORTER_OTLP_{signal}{setting}"));
    names.into_iter().find_map(|name| variable(&name).map(|value| (name, value)))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Logs the start and the end of an outage. The library's own lines are kept out of the log.
#[derive(Debug)]
struct Reporting {
    inner: opentelemetry_otlp::SpanExporter,
    is_failing: AtomicBool,
}

impl SpanExporter for Reporting {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let result = self.inner.export(batch).await;
        match (&result, self.is_failing.swap(result.is_err(), Relaxed)) {
            (Err(error), false) => tracing::warn!(
                "cannot send traces, so spans are dropped; check the collector's address, certificate and headers: {error}"
            ),
            (Ok(()), true) => tracing::info!("sending traces again"),
            _ => {}
        }
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.inner.set_resource(resource);
    }
}
