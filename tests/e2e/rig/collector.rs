//! An OpenTelemetry collector on loopback, which keeps the spans that it gets over OTLP.

use std::collections::BTreeMap;

use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    common::v1::{KeyValue, any_value::Value},
    trace::v1::status::StatusCode,
};
use prost::Message;

use super::{Host, WebServer, eventually};

pub struct Collector(pub WebServer);

#[derive(Clone, Debug)]
pub struct Span {
    pub name: String,
    pub trace: String,
    pub id: String,
    /// Empty for a root.
    pub parent: String,
    /// The IDs of spans.
    pub links: Vec<String>,
    /// With those of its resource.
    pub attributes: BTreeMap<String, String>,
    pub has_failed: bool,
}

impl Collector {
    pub fn new() -> Self {
        Self(WebServer::answering(|_| Default::default()))
    }

    /// Has a host that is yet to start send its spans here, with little delay.
    pub fn attach(&self, host: Host) -> Host {
        host.env("OTEL_EXPORTER_OTLP_ENDPOINT", self.0.url("")).env("OTEL_BSP_SCHEDULE_DELAY", "50")
    }

    pub fn spans(&self) -> Vec<Span> {
        let mut spans = Vec::new();
        for visit in self.0.visits() {
            assert_eq!(visit.target, "/v1/traces");
            for batch in ExportTraceServiceRequest::decode(&*visit.body).unwrap().resource_spans {
                let resource = batch.resource.unwrap().attributes;
                spans.extend(batch.scope_spans.into_iter().flat_map(|scope| scope.spans).map(|span| Span {
                    name: span.name,
                    trace: hex::encode(span.trace_id),
                    id: hex::encode(span.span_id),
                    parent: hex::encode(span.parent_span_id),
                    links: span.links.iter().map(|link| hex::encode(&link.span_id)).collect(),
                    attributes: resource.iter().chain(&span.attributes).map(as_text).collect(),
                    has_failed: span.status.is_some_and(|status| status.code() == StatusCode::Error),
                }));
            }
        }
        spans
    }

    /// Waits for the first span of this name that is about an object of that one.
    pub fn wait_for(&self, name: &str, object: &str) -> Span {
        eventually(|| {
            let spans = self.spans();
            let is_about = |span: &Span| span.attributes.get("pintle.object.name").map_or("", |it| it) == object;
            let found = spans.iter().find(|span| span.name == name && is_about(span));
            found.cloned().unwrap_or_else(|| panic!("no span {name:?} of {object:?} in {spans:#?}"))
        })
    }

    /// Whether anything that it was sent has this text.
    pub fn has_seen(&self, text: &str) -> bool {
        self.0.visits().iter().any(|visit| memchr::memmem::find(&visit.body, text.as_bytes()).is_some())
    }
}

fn as_text(KeyValue { key, value, .. }: &KeyValue) -> (String, String) {
    let text = match value.clone().and_then(|value| value.value) {
        Some(Value::StringValue(text)) => text,
        Some(Value::IntValue(number)) => number.to_string(),
        other => panic!("{key} is {other:?}"),
    };
    (key.clone(), text)
}
