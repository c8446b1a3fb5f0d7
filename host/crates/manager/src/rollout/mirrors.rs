//! Shows each manifest file as a Controller object, as the kubelet shows a static pod. No host runs such a mirror, and
//! the leader undoes edits to it.

use std::{collections::HashMap, convert::Infallible, path::PathBuf, sync::Arc, time::Instant};

use pintle_core::{
    ApiError, LabelSelector, Object, Projection, Query,
    manifest::{self, Spec},
    marks,
    request::{Verb, Write},
};
use pintle_kube::InformerSpec;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};

use super::{
    handle::RolloutHandle,
    object_status::mirrored_status,
    status_keeper::{FIELD_MANAGER, status_patch},
    status_writer::PAUSE,
};
use crate::Host;

/// A file's controller.
#[derive(Clone)]
pub struct Original {
    pub file: PathBuf,
    /// None while the file is broken.
    pub spec: Option<Arc<Spec>>,
    pub handle: Arc<RolloutHandle>,
}

/// `statuses` ticks when that of any controller may have changed.
pub async fn keep(
    host: &Host,
    mut originals: watch::Receiver<Vec<Original>>,
    mut statuses: watch::Receiver<()>,
) -> Infallible {
    let (services, resource) = (host.services(), manifest::resource(manifest::KIND));
    let kind = pintle_core::KindRef::of("", &resource);
    drop(host.home().catalog().wait_for(|catalog| catalog.resolve(&kind).is_ok()).await);
    let labels = LabelSelector::default().and_equals(marks::MIRROR, &marks::digest(&services.setup.installation));
    let query = Query { labels, ..Query::default() };
    let informer = host.home().informer(InformerSpec { resource, query, projection: Projection::default() });
    // When each name that could not be mirrored was last tried.
    let (mut changes, mut failures) = (informer.changes(), HashMap::<String, Instant>::new());
    loop {
        host.gate().opened().await;
        let (wanted, is_complete) = (originals.borrow_and_update().clone(), host.knows_every_name());
        if let Ok(mut mirrors) = informer.snapshot() {
            mirrors.retain(|mirror| {
                marks::mirror_holder(mirror).is_some_and(|holder| holder == services.setup.installation)
            });
            for original in &wanted {
                let name = original.handle.controller.name();
                let mirror = mirrors.iter().position(|it| it.name() == name).map(|index| mirrors.swap_remove(index));
                if failures.get(name).is_some_and(|at| at.elapsed() < services.timers.rescan) {
                    continue;
                }
                match update(host, original, mirror.as_deref()).await {
                    Err(error) if !error.is_conflict() => {
                        if failures.insert(name.into(), Instant::now()).is_none() {
                            tracing::warn!(
                                controller = name,
                                "cannot mirror the file as a Controller object: {}",
                                error.message
                            );
                        }
                    }
                    _ => drop(failures.remove(name)),
                }
            }
            // A broken file may be the one that a mirror shows.
            for mirror in mirrors.iter().filter(|it| is_complete && host.find(it.name()).is_none()) {
                drop(send(host, &deletion(mirror)).await);
            }
        }
        sleep(PAUSE).await;
        tokio::select! {
            Ok(()) = originals.changed() => {}
            Ok(()) = statuses.changed() => {}
            Ok(()) = changes.changed() => {}
            () = sleep(services.timers.rescan) => {}
        }
    }
}

/// Takes one step. The informer's event brings on the next.
async fn update(host: &Host, original: &Original, mirror: Option<&Object>) -> Result<(), ApiError> {
    let Some(mirror) = mirror else { return create(host, original).await };
    let stored: Value = mirror.decode().map_err(ApiError::invalid)?;
    let installation = &host.services().setup.installation;
    let mut write = match &original.spec {
        Some(spec) if Spec::deserialize(&stored["spec"]).ok().as_ref() != Some(&**spec) => {
            let patch = json!([{"op": "add", "path": "/spec", "value": spec}]);
            Write::new(Verb::JsonPatch, mirror.resource(), "", mirror.name(), &patch)
        }
        _ => match mirrored_status(
            &original.handle,
            &original.file,
            mirror.generation(),
            &stored["status"],
            installation,
        ) {
            Some(status) if status != stored["status"] => {
                status_patch(mirror, &json!([{"op": "add", "path": "/status", "value": status}]))
            }
            _ => return Ok(()),
        },
    };
    write.options.resource_version = Some(mirror.resource_version().into());
    send(host, &write).await
}

/// By an apply, since RBAC can limit only that kind of create to a name. So it looks for a namesake first.
async fn create(host: &Host, Original { spec, handle, .. }: &Original) -> Result<(), ApiError> {
    let Some(spec) = spec else { return Ok(()) };
    let (name, installation) = (handle.controller.name(), &host.services().setup.installation);
    let resource = manifest::resource(manifest::KIND);
    if let Some(namesake) = host.home().client().look_up(&resource, "", name, Projection::METADATA).await? {
        let is_ours = marks::mirror_holder(&namesake).is_some_and(|holder| holder == *installation);
        return is_ours.then_some(()).ok_or_else(|| ApiError::invalid("another object has that name"));
    }
    let metadata = json!({
        "name": name,
        "labels": {marks::MIRROR: marks::digest(installation)},
        "annotations": {marks::MIRROR: format!("{name}@{installation}")},
    });
    let object =
        json!({"apiVersion": resource.api_version(), "kind": resource.kind, "metadata": metadata, "spec": spec});
    send(host, &Write::new(Verb::Apply, &resource, "", name, &object)).await
}

pub fn deletion(mirror: &Object) -> Write {
    let mut write = Write::new(Verb::Delete, mirror.resource(), "", mirror.name(), &Value::Null);
    write.options.resource_version = Some(mirror.resource_version().into());
    write
}

async fn send(host: &Host, write: &Write) -> Result<(), ApiError> {
    let resource = manifest::resource(manifest::KIND);
    host.gate().guard(host.home().client().write(&resource, write, FIELD_MANAGER)).await.map(drop)
}
