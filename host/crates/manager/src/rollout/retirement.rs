//! What is left to do for an installation's objects once its hosts are gone.

use anyhow::Context;
use pintle_core::{
    ControllerId, Projection, Query,
    manifest::{self, KIND, NAMESPACED_KIND},
    marks,
};
use pintle_kube::Client;
use serde_json::{Value, json};

use super::{
    mirrors,
    object_status::retired_status,
    status_keeper::{FIELD_MANAGER, status_patch},
};

/// Deletes its mirrors, and has its other objects say that no host runs them. Returns a line for each.
pub async fn retire(client: &Client, installation: &str) -> anyhow::Result<Vec<String>> {
    let mut done = Vec::new();
    for resource in [KIND, NAMESPACED_KIND].map(manifest::resource) {
        let objects = match client.list(&resource, &Query::default(), Projection::default()).await {
            Err(error) if error.is_not_found() => continue,
            listed => listed.with_context(|| format!("could not list {resource}"))?,
        };
        for object in objects {
            let (id, status) =
                (ControllerId::new(object.namespace(), object.name()), &object.decode::<Value>()?["status"]);
            let (write, line) = if marks::mirror_holder(&object).is_some_and(|holder| holder == installation) {
                (mirrors::deletion(&object), format!("deleted the mirror {id}"))
            } else if status["installation"] == installation {
                let patch = json!([
                    {"op": "test", "path": "/status/installation", "value": installation},
                    {"op": "add", "path": "/status", "value": retired_status(status, object.generation(), installation)},
                ]);
                (status_patch(&object, &patch), format!("{id} has no host"))
            } else {
                continue;
            };
            match client.write(&resource, &write, FIELD_MANAGER).await {
                Err(error) if error.is_not_found() => {}
                written => done.push(written.map(|_| line).with_context(|| format!("could not retire {id}"))?),
            }
        }
    }
    Ok(done)
}
