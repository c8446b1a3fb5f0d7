//! Passes the events of namespaces that Config Sync does not manage.

use pintle_sdk::prelude::*;

#[predicate]
fn accept(event: &Event) -> bool {
    matches!(event, Event::Delete { .. }) || !event.objects().all(is_managed)
}

/// The ID must be the namespace's own: tools that clone a namespace copy its annotations.
fn is_managed(namespace: &Object) -> bool {
    let id = namespace.annotation("configsync.gke.io/resource-id");
    namespace.annotation("configmanagement.gke.io/managed") == Some("enabled")
        && id.and_then(|id| id.strip_prefix("_namespace_")) == Some(namespace.name())
}
