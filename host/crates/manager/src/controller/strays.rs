//! Finds the objects that hold one of the controller's finalizers, and left its watch while no host looked.
//!
//! No event will ever come for them, so their deletion would hang. Waking their keys lets the plugin's
//! clean-up take the finalizer off.

use std::sync::Arc;

use pintle_core::{Access, Key, Projection, Query};
use pintle_kube::InformerSpec;
use pintle_runtime::{
    apply::Stored,
    keys::{Priority, WakeReason},
};

use crate::{
    plugin::{Plugin, Source, Version},
    queue::Queue,
};

/// Lists the kind once without the watch's selectors, if the watch has any and the grants allow.
pub(super) fn search(plugin: &Arc<Plugin>, queue: &Arc<Queue>, version: &Version, source: &Arc<Source>) {
    let InformerSpec { resource, query, .. } = source.informer.spec().clone();
    let access = Access::to(&source.cluster_name, "list", &resource, &query.namespace, "");
    let may_have_strays =
        query.has_selectors() && !version.description().finalizers.is_empty() && version.routes_to_self(source);
    if !may_have_strays || !plugin.permissions.allows(&version.spec, &access) {
        return;
    }
    let cluster = version.clusters[&source.cluster_name].cluster.clone();
    let (owned, queue, description, source) =
        (plugin.clone(), queue.clone(), version.description().clone(), source.clone());
    plugin.spawn(async move {
        let all = Query { namespace: query.namespace, ..Query::default() };
        let projection = Projection { metadata_only: true, managed_fields: true };
        let mut failures = 0;
        let objects = loop {
            match cluster.client().list(&resource, &all, projection).await {
                Ok(objects) => break objects,
                Err(error) if error.is_forbidden() || error.is_not_found() => {
                    return tracing::warn!(
                        controller = owned.name.as_str(),
                        "cannot search {resource} for stray finalizers: {error}"
                    );
                }
                Err(_) => tokio::time::sleep(owned.services.backoff.delay(failures)).await,
            }
            failures = failures.saturating_add(1);
        };
        for object in objects {
            let is_outside = matches!(source.informer.get(object.namespace(), object.name()), Ok(None));
            let has_ours = |stored: Stored| {
                let fields = stored.fields(&owned.field_manager);
                let mut managers = description.finalizers.iter().flat_map(|name| fields.managers_of_finalizer(name));
                managers.any(|manager| manager == owned.field_manager)
            };
            if is_outside && Stored::new(object.clone()).is_ok_and(has_ours) {
                queue.add(&Key::of(&source.cluster_name, &object), Priority::Low, WakeReason::Swap);
            }
            tokio::task::consume_budget().await;
        }
    });
}
