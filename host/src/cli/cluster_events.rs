//! For `pintle dev`: the Events of Kubernetes' own controllers, such as a ReplicaSet's that cannot create its Pods.

use std::{convert::Infallible, time::Duration};

use futures::TryStreamExt;
use k8s_openapi::api::core::v1::Event;
use kube::api::{Api, WatchEvent, WatchParams};
use pintle_runtime::apply::MANAGER_PREFIX;
use tracing::info;

const RETRY_DELAY: Duration = Duration::from_secs(1);

pub(super) async fn show(config: kube::Config) -> Infallible {
    loop {
        // The session reports a local cluster that fails, and ends.
        drop(watch(config.clone()).await);
        tokio::time::sleep(RETRY_DELAY).await;
    }
}

/// From now until the first failure.
async fn watch(config: kube::Config) -> kube::Result<()> {
    let events = Api::<Event>::all(config.try_into()?);
    let mut version = events.list(&kube::api::ListParams::default().limit(1)).await?.metadata.resource_version;
    loop {
        let changes = events.watch(&WatchParams::default(), version.as_deref().unwrap_or_default()).await?;
        let mut changes = std::pin::pin!(changes);
        while let Some(change) = changes.try_next().await? {
            match change {
                WatchEvent::Added(event) => {
                    version.clone_from(&event.metadata.resource_version);
                    print(event);
                }
                WatchEvent::Bookmark(bookmark) => version = Some(bookmark.metadata.resource_version),
                WatchEvent::Modified(_) | WatchEvent::Deleted(_) => {}
                WatchEvent::Error(_) => return Ok(()),
            }
        }
    }
}

fn print(Event { involved_object: object, reporting_component, type_, reason, message, .. }: Event) {
    let [source, kind, namespace, name, type_, reason, message] =
        [reporting_component, object.kind, object.namespace, object.name, type_, reason, message]
            .map(Option::unwrap_or_default);
    // The host shows a plugin's own as it records them, on any cluster.
    if !source.starts_with(MANAGER_PREFIX) {
        let slash = if namespace.is_empty() { "" } else { "/" };
        info!("Event for {kind} {namespace}{slash}{name}: {type_} {reason}: {message}");
    }
}
