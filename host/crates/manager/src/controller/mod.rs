//! A controller: a plugin, driven by a key table.
//!
//! ```text
//! informer -> inbox -> dispatcher -> queue -> workers -> guest -> api
//! ```
//!
//! The dispatcher, the workers, the watch sync and the health check are tasks. Each holds only the parts that it uses,
//! and nothing points back at the [`Controller`].

mod canary;
mod candidate;
mod dispatcher;
mod health;
mod inbox;
mod lease;
mod restarts;
mod routing;
mod sharding;
mod status;
mod strays;
mod watch_sync;
mod workers;

use std::{
    sync::{Arc, Once},
    time::{Duration, Instant},
};

pub use candidate::Candidate;
use parking_lot::Mutex;
use pintle_core::{
    ControllerId, Object,
    manifest::Spec,
    status::{CanaryStatus, ControllerStatus, Problem},
};
use pintle_runtime::{keys::Summary, shards::ShardLoad};
pub(crate) use routing::Router;
use tokio::sync::watch;
use tracing::Instrument;

use self::{inbox::Inbox, status::RolloutReport, workers::Workers};
use crate::{
    api::Offline,
    plugin::{
        Plugin,
        loader::{self, Release},
    },
    queue::Queue,
    services::Services,
};

pub struct Controller {
    pub(crate) plugin: Arc<Plugin>,
    pub(crate) inbox: Arc<Inbox>,
    pub(crate) queue: Arc<Queue>,
    pub(crate) workers: Arc<Workers>,
    rollout: Mutex<RolloutReport>,
    /// Most controllers name no Lease, and need no task for one.
    lease_task: Once,
    /// Its manifest, if that is an object.
    pub(crate) object: Mutex<Option<Arc<Object>>>,
}

impl Controller {
    pub(crate) fn start(id: &ControllerId, services: Arc<Services>) -> Arc<Self> {
        let inbox = Inbox::new(id, services);
        let (plugin, queue) = (inbox.plugin.clone(), inbox.queue.clone());
        queue.update(|keys, now| keys.set_share(plugin.ownership.share(), now));
        let workers = Workers::new(plugin.clone(), queue.clone());
        plugin.spawn(watch_sync::run(inbox.clone()).instrument(plugin.span()));
        plugin.spawn(dispatcher::run(inbox.clone()).instrument(plugin.span()));
        plugin.spawn(workers.clone().run());
        plugin.spawn(health::run(plugin.clone(), queue.clone()));
        Arc::new(Self {
            plugin,
            inbox,
            queue,
            workers,
            rollout: Mutex::default(),
            lease_task: Once::new(),
            object: Mutex::default(),
        })
    }

    pub fn id(&self) -> &ControllerId {
        &self.plugin.id
    }

    pub fn name(&self) -> &str {
        &self.plugin.name
    }

    /// Puts a new spec's `suspend`, write limit and narrowed rights in force, whatever becomes of the rest of it.
    pub fn restrict(&self, spec: &Spec) {
        let running = self.plugin.running();
        let has_regained = self.plugin.permissions.set_newest(spec, running.as_ref().map(|it| &*it.spec));
        if spec.lease.is_some() {
            let task = || lease::run(self.plugin.clone(), self.workers.clone()).instrument(self.plugin.span());
            self.lease_task.call_once(|| self.plugin.spawn(task()));
        }
        self.plugin.watches_dirty.send_replace(());
        self.plugin.changed.send_replace(());
        self.plugin.services.hooks_changed.notify_one();
        self.announce_shards();
        if let Some(running) = running.filter(|_| has_regained) {
            running.watches.forget_replays();
            self.inbox.resync_all();
        }
    }

    /// Does all of a swap that can fail for good, while the running version serves. Cancel safe.
    pub async fn prepare(&self, release: Release) -> Result<Candidate, Problem> {
        let api = Offline::logging_for(self.plugin.clone());
        let version = loader::load(&self.plugin, release, api).instrument(self.plugin.span()).await?;
        // A warm instance shortens a swap. At a start, the controller may well have nothing to do.
        if self.plugin.running().is_none() {
            version.guests().for_each(|guest| guest.trim(Duration::ZERO));
        }
        self.inbox.prepare_for(&version);
        self.plugin.prepared.add(&version);
        if let Some(converter) = version.converter.clone() {
            self.plugin.converters.add(converter);
        }
        self.plugin.services.hooks_changed.notify_one();
        Ok(Candidate::new(self.inbox.clone(), version))
    }

    /// The swap. Calls in flight finish on the old version.
    pub fn flip(&self, candidate: Candidate) {
        let digest = candidate.version().digest();
        let predicates = Vec::from_iter(candidate.version().spec.predicates.iter().map(|it| it.name())).join(",");
        self.queue.update(|keys, now| keys.start_version(now));
        let is_swap = self.plugin.set_running(candidate.version().clone()).is_some();
        if let Some(losses) = candidate.version().reconciler.losses() {
            self.plugin.spawn(restarts::run(self.inbox.clone(), losses).instrument(self.plugin.span()));
        }
        drop(candidate);
        if is_swap {
            self.plugin.metrics.swaps.inc();
            self.inbox.resync_all();
        }
        self.plugin.changed.send_replace(());
        self.plugin.services.hooks_changed.notify_one();
        self.announce_shards();
        tracing::info!(controller = self.name(), %digest, predicates, "{}", if is_swap { "swapped" } else { "started" });
    }

    /// Says why the wanted version is not the one that runs; none if it is.
    pub fn set_problem(&self, problem: Option<Problem>) {
        if std::mem::replace(&mut self.rollout.lock().problem, problem.clone()) != problem {
            self.plugin.changed.send_replace(());
        }
    }

    /// Adds the rollout's warnings to the status, in place of its earlier ones.
    pub fn set_notes(&self, notes: Vec<String>) {
        if std::mem::replace(&mut self.rollout.lock().warnings, notes.clone()) != notes {
            self.plugin.changed.send_replace(());
        }
    }

    pub fn set_canary(&self, canary: Option<CanaryStatus>) {
        self.rollout.lock().canary = canary;
    }

    /// Whether a version is loaded and synced. It takes the locks that the controller works under, so it never
    /// returns if the controller is stuck on one.
    pub(crate) fn check_health(&self) -> bool {
        drop(self.queue.read());
        self.inbox.waiting();
        self.plugin.running().is_some_and(|version| version.watches.blocker().is_none())
    }

    /// Ticks when anything in the status but its counts and its failing keys may have changed.
    pub fn status_changes(&self) -> watch::Receiver<()> {
        self.plugin.changed.subscribe()
    }

    /// A sharded controller's covers all replicas.
    pub fn status(&self) -> ControllerStatus {
        let (keys, own) = self.load();
        let (load, shards) = self.with_other_replicas(own);
        let rollout = self.rollout.lock().clone();
        ControllerStatus { shards, ..status::of(&self.inbox, &keys, load, rollout) }
    }

    /// Of this host alone, with the summary of the keys that it rests on.
    pub(crate) fn status_and_keys(&self) -> (ControllerStatus, Summary) {
        let (keys, load) = self.load();
        let rollout = self.rollout.lock().clone();
        (status::of(&self.inbox, &keys, load, rollout), keys)
    }

    /// It takes a scan of all keys.
    fn load(&self) -> (Summary, ShardLoad) {
        let keys = self.queue.read().summary(Instant::now());
        let load = status::load(&self.inbox, &keys, self.workers.busy());
        (keys, load)
    }
}
