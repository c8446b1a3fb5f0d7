//! Takes back all that an installation has registered, before its hosts go for good.

use anyhow::{Context, ensure};
use k8s_openapi::api::{
    admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
    coordination::v1::Lease,
    core::v1::Secret,
};
use pintle_core::{
    ApiError, Projection,
    request::{Verb, Write},
};
use pintle_kube::{Client, resource_of};
use serde_json::Value;

use super::{
    crds::{self, Crd},
    owned::FIELD_MANAGER,
};

/// A running leader may write the same objects meanwhile.
const TRIES: usize = 5;

/// Returns a line for each thing that it did. While objects need a converter it changes nothing, unless `leave_needed`
/// has it go on, and leave those CRDs as they are.
pub async fn unregister(
    client: &Client,
    namespace: &str,
    name: &str,
    leave_needed: bool,
) -> anyhow::Result<Vec<String>> {
    let (mut unneeded, mut needs, mut done) = (Vec::new(), Vec::new(), Vec::new());
    let marked = client.list(&crds::resource(), &crds::marked(name), Projection::default()).await;
    for crd in marked.context("could not list the CRDs")?.into_iter().map(Crd::new) {
        match crd.need(client).await {
            Some(need) => needs.push(need),
            None => unneeded.push(crd),
        }
    }
    ensure!(leave_needed || needs.is_empty(), "nothing was removed: {}", needs.join("\n"));

    // These go first. A leader that cannot make them again registers nothing more.
    let objects = [
        (resource_of::<ValidatingWebhookConfiguration>(), ""),
        (resource_of::<MutatingWebhookConfiguration>(), ""),
        (resource_of::<Secret>(), namespace),
        (resource_of::<Lease>(), namespace),
    ];
    for (resource, namespace) in objects {
        match client
            .write(&resource, &Write::new(Verb::Delete, &resource, namespace, name, &Value::Null), FIELD_MANAGER)
            .await
        {
            Err(error) if error.is_not_found() => {}
            deleted => done.push(
                deleted
                    .map(|_| format!("deleted {resource} {name}"))
                    .with_context(|| format!("could not delete {resource} {name}"))?,
            ),
        }
    }
    for crd in unneeded {
        let (crd, controller) = (crd.object.name(), crd.conversion().controller);
        let mut tries = 1..TRIES;
        while let Err(error) = release(client, crd, &controller, needs.is_empty()).await {
            ensure!(error.is_conflict() && tries.next().is_some(), "could not release {crd}: {error}");
        }
        done.push(format!("{crd} no longer has a converter"));
    }
    ensure!(needs.is_empty(), "these CRDs still need the conversion webhook: {}", needs.join("\n"));
    Ok(done)
}

/// An installation that may not read its configuration has never had one.
pub async fn is_registered(client: &Client, name: &str) -> Result<bool, ApiError> {
    match client.look_up(&resource_of::<ValidatingWebhookConfiguration>(), "", name, Projection::METADATA).await {
        Ok(Some(_)) => Ok(true),
        Err(error) if !error.is_forbidden() => Err(error),
        _ => Ok(!client.list(&crds::resource(), &crds::marked(name), Projection::METADATA).await?.is_empty()),
    }
}

/// Why a controller that converts this CRD cannot go.
pub async fn converter_need(client: &Client, crd: &str, controller: &str) -> Result<Option<String>, ApiError> {
    let found = client.look_up(&crds::resource(), "", crd, Projection::default()).await?.map(Crd::new);
    let Some(crd) = found.filter(|crd| crd.conversion().controller == controller) else { return Ok(None) };
    Ok(crd.need(client).await)
}

async fn release(client: &Client, crd: &str, controller: &str, frees_controller: bool) -> Result<(), ApiError> {
    if let Some(crd) = client.look_up(&crds::resource(), "", crd, Projection::default()).await? {
        Crd::new(crd).release(client).await?;
    }
    match crds::find_controller(client, controller).await? {
        Some(controller) if frees_controller => crds::set_finalizer(client, &controller, false).await,
        _ => Ok(()),
    }
}
