//! Records a key's next reconcile. It goes through the queue like any other, and so never overlaps one.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use anyhow::{Context, bail, ensure};
use parking_lot::Mutex;
use pintle_core::{Key, request::Outcome};
use pintle_runtime::queue::Priority;
use pintle_wasm::Fault;
use tokio::sync::oneshot;

use super::{Controller, Version, history::Wake, live::Live};
use crate::recording::{
    Recording, TooLarge, {self},
};

/// Who waits for which key's next reconcile.
#[derive(Default)]
pub(super) struct Orders(Mutex<HashMap<Key, oneshot::Sender<Result<Recording, TooLarge>>>>);

impl Controller {
    /// The one key that `[KIND/][NAMESPACE/]NAME` stands for. A key that the controller has never
    /// run and does not watch is refused: its plugin may not expect it.
    pub fn key_to_record(&self, text: &str, namespace: Option<&str>, cluster: Option<&str>) -> anyhow::Result<Key> {
        // First, since a controller that cannot work may know no keys.
        if let Some(obstacle) = self.obstacle_to_recording() {
            bail!(obstacle);
        }
        let version = self.running().with_context(|| format!("no version of {} is running", self.name))?;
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
        let known = self.subscriptions.lock().keys();
        let mut meant: BTreeSet<_> = known.iter().map(|key| Key::clone(key)).filter(is_meant).collect();
        for feed in version.watches.feeds().iter().filter(|feed| version.routes_to_self(feed)) {
            let objects = feed.informer.snapshot().unwrap_or_default();
            meant.extend(objects.iter().map(|object| Key::of(&feed.cluster_name, object)).filter(is_meant));
        }
        let examples: Vec<_> = meant.iter().take(3).map(Key::to_string).collect();
        ensure!(meant.len() <= 1, "{text:?} may mean several keys, such as {}", examples.join(" or "));
        meant.pop_first().with_context(|| format!("{} has no key {text:?}", self.name))
    }

    /// The recording is not redacted yet. Dropping the future leaves the key queued, and a
    /// reconcile that has begun runs on.
    pub async fn record(&self, key: &Key) -> anyhow::Result<Recording> {
        let (order, recorded) = oneshot::channel();
        {
            let mut orders = self.orders.0.lock();
            orders.retain(|_, order| !order.is_closed());
            ensure!(!orders.contains_key(key), "someone else is waiting for a recording of {key}");
            orders.insert(key.clone(), order);
        }
        self.wake_for(key.clone(), Priority::High, Wake::Recording);
        tokio::select! {
            biased;
            recording = recorded => Ok(recording.context("the reconcile was abandoned")??),
            obstacle = self.until(|| self.obstacle_to_recording()) => bail!(obstacle),
            () = self.stop.cancelled() => bail!("{} has been removed", self.name),
        }
    }

    fn obstacle_to_recording(&self) -> Option<String> {
        let why = match self.running() {
            None => "no version of it is running".into(),
            Some(_) if !self.services.gate.is_open() => "this host is a standby; ask the leader".into(),
            Some(version) if self.is_suspended(&version) => "it is suspended".into(),
            Some(version) => version.watches.blocker()?.message,
        };
        Some(format!("{} cannot reconcile now: {why}", self.name))
    }

    /// Calls the reconciler, through a recorder if someone waits for this key.
    pub(super) async fn call_reconciler(
        &self,
        version: &Version,
        world: Arc<Live>,
        key: &Key,
    ) -> Result<Outcome, Fault> {
        let order = self.orders.0.lock().remove(key).filter(|order| !order.is_closed());
        let Some(order) = order else { return version.reconciler.reconcile(world, &version.description, key).await };
        // Boxed, so that the future of every other reconcile is no larger for it.
        let (result, recording) =
            Box::pin(recording::record(&version.reconciler, world, &version.description, key)).await;
        drop(order.send(recording));
        result
    }
}
