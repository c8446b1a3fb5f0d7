//! The metrics that lasting instances keep by themselves.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use pintle_runtime::{
    api::HostApi,
    gathered::{self, Gathered},
};
use tokio::time::timeout;

use crate::{
    Host,
    api::{ClusterApi, Offline},
    plugin::{Plugin, Version},
};

/// In the order of a version's metrics.
const INSTANCES: [&str; 3] = ["reconcile", "admission", "conversion"];
/// How long a scrape waits for an instance that is busy.
const PATIENCE: Duration = Duration::from_secs(1);

pub async fn encode(page: &mut String, host: &Host) {
    let controllers = host.controllers();
    let running = controllers.iter().filter_map(|it| Some((&it.plugin, it.plugin.running()?)));
    let lasting: Vec<_> = running.filter(|(_, version)| version.lasting.is_some()).collect();
    let instances =
        || lasting.iter().flat_map(|(plugin, version)| (0..INSTANCES.len()).map(move |at| (*plugin, version, at)));
    drop(timeout(PATIENCE, join_all(instances().map(|(plugin, version, at)| refresh(plugin, version, at)))).await);

    let last = |version: &Version, at: usize| Some(version.lasting.as_ref()?.metrics[at].last.lock().clone());
    let all: Vec<_> = instances().filter_map(|(plugin, version, at)| Some((plugin, at, last(version, at)?))).collect();
    let all = all.iter().map(|(plugin, at, families)| Gathered {
        controller: &plugin.name,
        instance: INSTANCES[*at],
        families,
    });
    gathered::encode(page, all);
}

/// The call is a task, since one that is dropped costs the instance.
async fn refresh(plugin: &Arc<Plugin>, version: &Arc<Version>, at: usize) -> Option<()> {
    let (admitter, converter) = (version.admitter.as_ref(), version.converter.as_ref());
    let guests = [Some(&version.reconciler), admitter.map(|it| &it.guest), converter.map(|it| &it.guest)];
    let guest = guests[at].filter(|guest| guest.has_metrics())?.clone();
    let asking = &version.lasting.as_ref()?.metrics[at].asking;
    if let Ok(turn) = asking.clone().try_lock_owned() {
        // A converter's read might wait for that converter.
        let api: Arc<dyn HostApi> = match INSTANCES[at] {
            "conversion" => Offline::logging_for(plugin.clone()),
            _ => ClusterApi::for_event(plugin, version),
        };
        let (owner, version) = (plugin.clone(), version.clone());
        plugin.spawn(async move {
            let failed = |fault: &_| tracing::warn!(controller = owner.name.as_str(), "gather failed: {fault}");
            let mut families = guest.gather(api).await.inspect_err(failed).unwrap_or_default();
            owner.metrics.guest.refused.inc_by(gathered::keep_valid(&mut families) as u64);
            version.lasting.as_ref().inspect(|lasting| *lasting.metrics[at].last.lock() = families.into());
            drop(turn);
        });
    }
    drop(asking.lock().await);
    Some(())
}
