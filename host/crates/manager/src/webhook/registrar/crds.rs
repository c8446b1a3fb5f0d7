//! Points a CRD's conversion at an installation, and takes that back. A label marks such a CRD, so that it can be found again.

use std::sync::Arc;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use pintle_core::{
    ApiError, LabelSelector, Object, Projection, Query, Resource, manifest, marks,
    request::{Verb, Write},
};
use pintle_kube::{Client, resource_of};
use pintle_runtime::hooks::{conversion::Definition, registration::HookRoute};
use serde_json::{Value, json};
use smol_str::SmolStr;

use super::owned::FIELD_MANAGER;
use crate::registered::{CONVERTER_FINALIZER, Conversion, has_converter_finalizer, still_needed};

/// As a label, a digest of the webhooks' name. As an annotation, `NAME/CONTROLLER`.
const MARK: &str = "pintle.dev/converter";

/// Holds a [`Stamp`], as `CHECKED FLUSHED`.
const STAMP: &str = "pintle.dev/converter-stamp";

#[derive(Clone, Default, PartialEq)]
pub struct Stamp {
    /// The ID of a converter. The API server has cached nothing that this one would convert otherwise.
    pub checked: SmolStr,
    /// The prefix of the path. A new one has the API server drop its cache.
    pub flushed: SmolStr,
}

pub struct Crd {
    pub object: Arc<Object>,
    /// The webhooks' name and the controller that its mark gives.
    pub holder: Option<(SmolStr, SmolStr)>,
    pub definition: Definition,
    /// Null unless its strategy is Webhook.
    pub client_config: Value,
    pub stamp: Option<Stamp>,
}

pub fn resource() -> Arc<Resource> {
    resource_of::<CustomResourceDefinition>()
}

/// Those that are marked for the webhooks of this name.
pub fn marked(name: &str) -> Query {
    Query { labels: LabelSelector::default().and_equals(MARK, &marks::digest(name)), ..Query::default() }
}

impl Crd {
    pub fn new(object: Arc<Object>) -> Self {
        let mut value: Value = serde_json::from_str(&object.json()).unwrap_or_default();
        let mark = value["metadata"]["annotations"][MARK].as_str().and_then(|mark| mark.split_once('/'));
        let holder =
            mark.filter(|_| object.label(MARK).is_some()).map(|(name, controller)| (name.into(), controller.into()));
        let client_config =
            value.pointer_mut("/spec/conversion/webhook/clientConfig").map(Value::take).unwrap_or_default();
        let stamp = value["metadata"]["annotations"][STAMP].as_str().and_then(|stamp| stamp.split_once(' '));
        let stamp = stamp.map(|(checked, flushed)| Stamp { checked: checked.into(), flushed: flushed.into() });
        Self { holder, definition: Definition::of(&value), client_config, stamp, object }
    }

    pub fn conversion(&self) -> Conversion {
        let controller = self.holder.clone().unwrap_or_default().1;
        let is_in_force = HookRoute::of(&self.client_config).is_some_and(|route| route.controller == controller);
        Conversion { controller, definition: self.definition.clone(), is_in_force }
    }

    /// Why it cannot do without the host's converter. If its objects cannot be listed, they count as there.
    pub async fn need(&self, client: &Client) -> Option<String> {
        let needed = still_needed(self.object.name(), &self.definition);
        let has_another = !self.client_config.is_null() && HookRoute::of(&self.client_config).is_none();
        if self.definition.versions.len() < 2 || has_another {
            return None;
        }
        match client.has_any(&self.definition.resource).await {
            Ok(has_any) => has_any.then_some(needed),
            Err(error) => Some(format!("{needed}; they could not be listed: {}", error.message)),
        }
    }

    pub async fn register(
        &self,
        client: &Client,
        name: &str,
        controller: &str,
        client_config: &Value,
        stamp: &Stamp,
    ) -> Result<(), ApiError> {
        // One of `url` and `service` is null, and so removes what was there.
        let [url, service, bundle] = ["url", "service", "caBundle"].map(|field| &client_config[field]);
        let replaced = json!({"url": url, "service": service, "caBundle": bundle});
        let webhook = json!({"clientConfig": replaced, "conversionReviewVersions": ["v1"]});
        self.patch(client, Some((name, controller, stamp)), json!({"strategy": "Webhook", "webhook": webhook})).await
    }

    /// It leaves alone a conversion that someone has pointed elsewhere.
    pub async fn release(&self, client: &Client) -> Result<(), ApiError> {
        let conversion =
            if self.conversion().is_in_force { json!({"strategy": "None", "webhook": null}) } else { json!({}) };
        self.patch(client, None, conversion).await
    }

    async fn patch(
        &self,
        client: &Client,
        holder: Option<(&str, &str, &Stamp)>,
        conversion: Value,
    ) -> Result<(), ApiError> {
        let label = holder.map(|(name, ..)| marks::digest(name));
        let (mark, stamp) = holder
            .map(|(name, controller, it)| (format!("{name}/{controller}"), format!("{} {}", it.checked, it.flushed)))
            .unzip();
        let metadata = json!({"labels": {MARK: label}, "annotations": {MARK: mark, STAMP: stamp}});
        patch_as_read(client, &self.object, &json!({"metadata": metadata, "spec": {"conversion": conversion}})).await
    }
}

/// Has a Controller object hold the finalizer, or not.
pub async fn set_finalizer(client: &Client, controller: &Object, holds: bool) -> Result<(), ApiError> {
    if has_converter_finalizer(controller) == holds || (holds && controller.is_deleting()) {
        return Ok(());
    }
    let mut finalizers = controller.details().finalizers;
    finalizers.retain(|it| it != CONVERTER_FINALIZER);
    finalizers.extend(holds.then(|| CONVERTER_FINALIZER.into()));
    patch_as_read(client, controller, &json!({"metadata": {"finalizers": finalizers}})).await
}

pub async fn find_controller(client: &Client, name: &str) -> Result<Option<Arc<Object>>, ApiError> {
    client.look_up(&manifest::resource(manifest::KIND), "", name, Projection::default()).await
}

async fn patch_as_read(client: &Client, object: &Object, patch: &Value) -> Result<(), ApiError> {
    let mut write = Write::new(Verb::MergePatch, object.resource(), "", object.name(), patch);
    write.options.resource_version = Some(object.resource_version().into());
    client.write(object.resource(), &write, FIELD_MANAGER).await.map(drop)
}
