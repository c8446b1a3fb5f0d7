//! Records a key's next reconcile. It goes through the queue like any other, and so never overlaps one.

use std::collections::BTreeSet;

use anyhow::{Context, bail, ensure};
use pintle_core::Key;

use crate::{controller::Controller, plugin::Plugin, recording::Recording};

/// The one key that `[KIND/][NAMESPACE/]NAME` stands for. A key that the controller has never
/// run and does not watch is refused: its plugin may not expect it.
pub fn find_key(
    controller: &Controller,
    text: &str,
    namespace: Option<&str>,
    cluster: Option<&str>,
) -> anyhow::Result<Key> {
    // First, since a controller that cannot work may know no keys.
    if let Some(obstacle) = obstacle(&controller.plugin) {
        bail!(obstacle);
    }
    let version =
        controller.plugin.running().with_context(|| format!("no version of {} is running", controller.name()))?;
    let is_of_kind = |key: &Key, kind: &str| {
        let served = version.cluster(&key.cluster).and_then(|cluster| cluster.current_catalog().find(kind));
        key.kind == kind || served.is_ok_and(|served| key.is_of(&key.cluster, served.preferred()))
    };
    let parts: Vec<_> = text.split('/').collect();
    let is_meant = |key: &Key| {
        let is_named = match parts[..] {
            [first, name] if key.name == name => key.namespace == first || is_of_kind(key, first),
            [kind, namespace, name] if key.name == name => key.namespace == namespace && is_of_kind(key, kind),
            _ => key.name == text,
        };
        is_named && namespace.is_none_or(|it| key.namespace == it) && cluster.is_none_or(|it| key.cluster == it)
    };
    let known = controller.queue.read().records.known_keys();
    let mut meant: BTreeSet<_> = known.iter().map(|key| Key::clone(key)).filter(is_meant).collect();
    for source in version.watches.sources().iter().filter(|source| version.routes_to_self(source)) {
        let objects = source.informer.snapshot().unwrap_or_default();
        meant.extend(objects.iter().map(|object| Key::of(&source.cluster_name, object)).filter(is_meant));
    }
    let examples: Vec<_> = meant.iter().take(3).map(Key::to_string).collect();
    ensure!(meant.len() <= 1, "{text:?} may mean several keys, such as {}", examples.join(" or "));
    let key = meant.pop_first().with_context(|| format!("{} has no key {text:?}", controller.name()))?;
    misplacement(&controller.plugin, &key).map_or(Ok(key), |why| bail!(why))
}

/// The recording is not redacted yet. Dropping the future leaves the key queued, and a
/// reconcile that has begun runs on.
pub async fn record(controller: &Controller, key: &Key) -> anyhow::Result<Recording> {
    let plugin = &controller.plugin;
    let recorded = controller.workers.record_next(key);
    let recorded = recorded.with_context(|| format!("someone else is waiting for a recording of {key}"))?;
    tokio::select! {
        biased;
        recording = recorded => Ok(recording.context("the reconcile was abandoned")??),
        obstacle = plugin.until(|| misplacement(plugin, key).or_else(|| obstacle(plugin))) => bail!(obstacle),
        () = plugin.removed.cancelled() => bail!("{} has been removed", plugin.name),
    }
}

fn misplacement(plugin: &Plugin, key: &Key) -> Option<String> {
    Some(format!("this host does not reconcile {key}: {}", plugin.ownership.elsewhere(key)?))
}

fn obstacle(plugin: &Plugin) -> Option<String> {
    let why = match plugin.running() {
        None => "no version of it is running".into(),
        Some(_) if !plugin.is_ours_to_run() => match plugin.ownership.share().is_whole() {
            true => "this host is a standby; ask the leader".into(),
            false => "this host holds none of its shards".into(),
        },
        Some(version) if plugin.permissions.is_suspended(&version.spec) => "it is suspended".into(),
        Some(version) if version.lasting.is_some() => {
            return Some(format!("{} keeps state in memory, which a recording cannot hold", plugin.name));
        }
        Some(version) => version.watches.blocker().or(plugin.lease.obstacle())?.message,
    };
    Some(format!("{} cannot reconcile now: {why}", plugin.name))
}
