//! Refuses a field selector whose path no object of its kind can have, going by the server's OpenAPI.
//!
//! The cache takes any path, so a misspelt one would otherwise read as "there are none".

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use http::{Request, header};
use parking_lot::Mutex;
use pintle_core::{ApiError, FieldSelector, Resource, ServerField};
use serde::Deserialize;
use smol_str::SmolStr;
use tokio::time::{Instant, timeout};

use crate::link::Link;

/// A guest's call waits for this, and can do without.
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);

/// By API version. Each is fetched when a selector first needs it.
#[derive(Default)]
pub(crate) struct Schemas(Mutex<HashMap<String, Arc<tokio::sync::Mutex<Option<Fetched>>>>>);

struct Fetched {
    /// None if the server has never given one. Any path passes then.
    document: Option<Document>,
    at: Instant,
}

impl Schemas {
    pub async fn check(&self, link: &Link, resource: &Resource, fields: &FieldSelector) -> Result<(), ApiError> {
        let is_the_servers =
            |path| matches!(path, "metadata.name" | "metadata.namespace") || ServerField::of(resource, path).is_some();
        for (path, value) in fields.comparisons().filter(|(path, _)| !is_the_servers(path)) {
            let slot = self.0.lock().entry(resource.api_version()).or_default().clone();
            let mut slot = slot.lock().await;
            let verdict = |fetched: &Fetched| fetched.document.as_ref()?.check(resource, path, value);
            // A CRD may have gained the field since.
            if slot.as_ref().is_none_or(|it| verdict(it) != Some(Ok(())) && it.at.elapsed() >= link.timers.retry_cap) {
                let document = fetch(link, resource).await.or_else(|| slot.take()?.document);
                *slot = Some(Fetched { document, at: Instant::now() });
            }
            if let Some(Err(cause)) = slot.as_ref().and_then(verdict) {
                return Err(ApiError::invalid(format_args!("{resource} cannot be selected by {path}: {cause}")));
            }
        }
        Ok(())
    }
}

async fn fetch(link: &Link, resource: &Resource) -> Option<Document> {
    let root = if resource.group.is_empty() { "api" } else { "apis" };
    let request = Request::get(format!("/openapi/v3/{root}/{}", resource.api_version()));
    let request = request.header(header::ACCEPT, "application/json").body(Bytes::new()).ok()?;
    let response = timeout(FETCH_TIMEOUT, link.client.fetch(request)).await.ok()?.ok()?;
    serde_json::from_slice(response.body()).ok()
}

#[derive(Deserialize)]
struct Document {
    components: Components,
}

#[derive(Deserialize)]
struct Components {
    schemas: HashMap<String, Schema>,
}

/// Only what tells which paths exist.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Schema {
    r#type: SmolStr,
    properties: BTreeMap<SmolStr, Schema>,
    additional_properties: Option<Additional>,
    #[serde(rename = "$ref")]
    reference: Option<Box<str>>,
    all_of: Vec<Schema>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    keeps_unknown_fields: bool,
    #[serde(rename = "x-kubernetes-group-version-kind")]
    kinds: Vec<GroupKind>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Additional {
    Any(bool),
    Like(Box<Schema>),
}

#[derive(Deserialize)]
struct GroupKind {
    group: SmolStr,
    kind: SmolStr,
}

impl Document {
    /// None if it does not describe the kind.
    fn check(&self, resource: &Resource, path: &str, value: &str) -> Option<Result<(), String>> {
        let is_wanted = |it: &GroupKind| it.group == resource.group && it.kind == resource.kind;
        let mut schema = self.components.schemas.values().find(|schema| schema.kinds.iter().any(is_wanted))?;
        let mut name = resource.kind.as_str();
        for step in path.split('.') {
            let is_free_form = schema.properties.is_empty() && matches!(schema.r#type.as_str(), "" | "object");
            let next = match (schema.properties.get(step), &schema.additional_properties) {
                (Some(next), _) => next,
                (None, Some(Additional::Like(next))) => next,
                (None, Some(Additional::Any(true))) => return Some(Ok(())),
                _ if schema.keeps_unknown_fields || is_free_form => return Some(Ok(())),
                _ if schema.r#type == "array" => return Some(Err(format!("{name} is a list"))),
                _ => return Some(Err(format!("{name} has no field {step}"))),
            };
            (schema, name) = (self.resolve(next)?, step);
        }
        // Compared with nothing, it asks whether the field is there.
        Some(match schema.r#type.as_str() {
            "array" | "object" if !value.is_empty() => Err(format!("{name} is no single value")),
            _ => Ok(()),
        })
    }

    /// The server wraps a reference in `allOf`, so that the field can have a description of its own.
    fn resolve<'a>(&'a self, schema: &'a Schema) -> Option<&'a Schema> {
        match [schema].into_iter().chain(&schema.all_of).find_map(|it| it.reference.as_ref()) {
            Some(reference) => self.components.schemas.get(reference.rsplit('/').next()?),
            None => Some(schema),
        }
    }
}
