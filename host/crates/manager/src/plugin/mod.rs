//! A plugin: its components, config, permissions and caches. It has no queue, and runs nothing by itself.
//!
//! A [`Plugin`] owns all that outlasts a swap. A [`Version`] is what a swap replaces.

mod creates;
mod guest_metrics;
mod hook_calls;
mod hooks;
mod lasting;
mod lease;
pub mod loader;
mod log_limit;
mod metrics;
mod ownership;
mod permissions;
mod secrets;
mod serving;
mod sources;
mod version;
mod watches;

use std::sync::{
    Arc, Weak,
    atomic::{AtomicBool, Ordering},
};

pub use guest_metrics::{GuestMetrics, Series, SeriesKind};
pub use hook_calls::{HookCall, HookCalls, HookResult, RouteMetrics};
pub(crate) use hooks::Converter;
pub(crate) use lease::Campaign;
pub use metrics::{CanaryStep, Metrics, Verdicts};
pub(crate) use ownership::{PLAN_PREFIX, ShardView};
use parking_lot::{Mutex, RwLock};
use pintle_core::{Access, ControllerId, Key, Object, status::Problem};
use pintle_kube::WriteGate;
use pintle_runtime::{apply, children::Owners, conflicts::ConflictTracker};
use smol_str::SmolStr;
pub(crate) use sources::{Source, Subscriber};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
pub(crate) use version::Version;
pub(crate) use watches::Binding;

use self::{
    creates::Creates,
    lease::LeaseState,
    log_limit::LogLimits,
    ownership::Ownership,
    permissions::Permissions,
    serving::{Converters, Prepared, Retired},
    sources::Sources,
};
use crate::{services::Services, throttle::Throttle};

pub(crate) struct Plugin {
    pub id: ControllerId,
    /// What status, logs and metrics call it.
    pub name: SmolStr,
    pub field_manager: String,
    pub services: Arc<Services>,
    running: RwLock<Option<Arc<Version>>>,
    is_held: AtomicBool,
    pub ownership: Ownership,
    pub permissions: Arc<Permissions>,
    pub lease: LeaseState,
    pub sources: Sources,
    pub converters: Converters,
    pub prepared: Prepared,
    pub retired: Retired,
    pub owners: Mutex<Owners>,
    pub throttle: Throttle,
    pub conflicts: Mutex<ConflictTracker>,
    pub creates: Creates,
    pub metrics: Metrics,
    pub log_limits: LogLimits,
    /// Ticks when the watches need another look.
    pub watches_dirty: watch::Sender<()>,
    /// Ticks when the version, its status or whether it may work has changed.
    pub changed: watch::Sender<()>,
    /// No new calls start once this is cancelled.
    pub draining: CancellationToken,
    pub removed: CancellationToken,
}

impl Plugin {
    /// `subscriber` hears of every change in the plugin's caches.
    pub fn new(id: &ControllerId, services: Arc<Services>, subscriber: Weak<dyn Subscriber>) -> Self {
        Self::with(id, services, Permissions::default(), Some(subscriber))
    }

    /// Another plugin of this name, which has no right that `running` lacks here, and shares only the informers.
    pub fn confined_to(&self, running: &Version) -> Self {
        let permissions = Permissions::within(self.permissions.clone(), running.spec.clone());
        Self::with(&self.id, self.services.clone(), permissions, None)
    }

    fn with(
        id: &ControllerId,
        services: Arc<Services>,
        permissions: Permissions,
        subscriber: Option<Weak<dyn Subscriber>>,
    ) -> Self {
        let (field_manager, metrics) = (apply::field_manager(&id.mark()), Metrics::default());
        Self {
            id: id.clone(),
            name: id.to_string().into(),
            running: RwLock::default(),
            is_held: AtomicBool::new(false),
            ownership: Ownership::new(id, services.clone()),
            permissions: Arc::new(permissions),
            lease: LeaseState::default(),
            sources: Sources::new(subscriber),
            converters: Converters::default(),
            prepared: Prepared::default(),
            retired: Retired::default(),
            owners: Owners::new(services.timers.orphan_grace).into(),
            throttle: Throttle::default(),
            conflicts: ConflictTracker::new(&field_manager, services.timers.fight_linger).into(),
            creates: Creates::default(),
            log_limits: LogLimits::new(services.timers.log_pace, &metrics.dropped_log_lines),
            watches_dirty: watch::Sender::new(()),
            changed: watch::Sender::new(()),
            draining: CancellationToken::new(),
            removed: CancellationToken::new(),
            field_manager,
            metrics,
            services,
        }
    }

    pub fn running(&self) -> Option<Arc<Version>> {
        self.running.read().clone()
    }

    /// The version whose admission hooks answer.
    pub fn judge(&self) -> Option<Arc<Version>> {
        self.running().or_else(|| self.prepared.newest())
    }

    /// Gives the version that ran until now.
    pub fn set_running(&self, version: Arc<Version>) -> Option<Arc<Version>> {
        self.metrics.set_verdicts(version.verdicts.clone());
        if let Some(earlier) = self.running() {
            if let (Some(new), Some(old), true) =
                (&version.admitter, &earlier.admitter, version.has_rights_of(&earlier))
            {
                new.sources.inherit(&old.sources);
            }
            if earlier.offer_id().is_some_and(|id| Some(id) != version.offer_id()) {
                self.retired.add(earlier);
            }
        }
        self.running.write().replace(version)
    }

    /// Whether this host is to run it: it leads or holds a shard, and a Controller object's status names its installation.
    pub fn is_ours_to_run(&self) -> bool {
        self.ownership.runs_any() && !self.is_held()
    }

    /// Whether a version has the right to an event of this object.
    pub fn may_see(&self, version: &Version, cluster: &str, object: &Object) -> bool {
        let access = Access::to(cluster, "watch", object.resource(), object.namespace(), object.name());
        self.permissions.allows(&version.spec, &access)
            && version.account_in(cluster).is_none_or(|account| account.may_see(object))
    }

    pub fn is_held(&self) -> bool {
        self.is_held.load(Ordering::Relaxed)
    }

    pub fn set_held(&self, is_held: bool) {
        if self.is_held.swap(is_held, Ordering::Relaxed) != is_held {
            self.changed.send_replace(());
            self.services.hooks_changed.notify_one();
        }
    }

    /// The running version, unless it is suspended or is not this host's to run.
    pub fn eligible(&self) -> Option<Arc<Version>> {
        // The shards outlast the change that rules them out, until they have drained.
        let fits_share = |version: &Version| self.ownership.share().is_whole() || self.may_be_sharded(version);
        self.running().filter(|it| !self.permissions.is_suspended(&it.spec) && self.is_ours_to_run() && fits_share(it))
    }

    /// A Lease applies as soon as a manifest names it, even to an older version that has shards.
    pub fn may_be_sharded(&self, version: &Version) -> bool {
        version.lasting.is_none() && self.lease_gate().is_none()
    }

    /// The same, if it also holds any Lease that its manifest names.
    pub fn active(&self) -> Option<Arc<Version>> {
        self.eligible().filter(|_| self.lease_gate().is_none_or(|gate| gate.is_open()))
    }

    /// None unless its manifest names a Lease.
    pub fn lease_gate(&self) -> Option<WriteGate> {
        self.permissions.newest()?.lease.as_ref().map(|lease| self.lease.gate_of(lease))
    }

    /// What the version's watches come to now. It starts the informers that they need.
    pub fn bind(&self, version: &Version) -> Binding {
        if let Some(problem) = self.unregistered_conversion(version) {
            return Binding::blocked(problem);
        }
        let Version { spec, clusters, account, .. } = version;
        Binding::new(spec, version.description(), clusters, account.as_deref(), &self.permissions, &self.sources)
    }

    /// Until a CRD names its converter, the server only relabels objects, and a cache would hold wrong ones.
    fn unregistered_conversion(&self, version: &Version) -> Option<Problem> {
        let (newest, registered) = (self.permissions.newest()?, self.services.registered());
        let is_registered = |crd| {
            registered.settled.contains(crd) && registered.conversions_by(&self.name).any(|(name, _)| name == crd)
        };
        let missing =
            version.spec.conversion.iter().find(|crd| newest.conversion.contains(crd) && !is_registered(*crd))?;
        Some(registered.waiting(&self.name, &format!("its converter for {missing}")))
    }

    /// Starts and releases informers as needed. Tells whether the blocker or the warnings changed.
    pub fn sync_watches(&self, version: &Version) -> bool {
        version.watches.replace(self.bind(version))
    }

    /// Completes on the first change after this call that may bear on `version`'s watches. Nothing tells when
    /// other controllers leave room for more, so it also completes after a while.
    pub fn next_watch_change(&self, version: &Version) -> impl Future<Output = ()> + use<> {
        let (mut dirty, outside_change) = (self.watches_dirty.subscribe(), version.outside_change());
        let patience = self.services.timers.rescan;
        async move {
            tokio::select! {
                _ = dirty.changed() => {}
                () = outside_change => {}
                () = tokio::time::sleep(patience) => {}
            }
        }
    }

    /// Waits until `check` gives something, asking again whenever the plugin or the leadership changes.
    pub async fn until<T>(&self, mut check: impl FnMut() -> Option<T>) -> T {
        let (mut changed, mut gate) = (self.changed.subscribe(), self.services.gate.changes());
        loop {
            if let Some(value) = check() {
                return value;
            }
            tokio::select! {
                _ = changed.changed() => {}
                _ = gate.changed() => {}
            }
        }
    }

    /// Runs `task` until the plugin is removed.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        pintle_supervisor::spawn("runs a controller", self.removed.clone().run_until_cancelled_owned(task));
    }

    /// At the level of errors, so that no log level strips the name from the lines that it shows.
    pub fn span(&self) -> tracing::Span {
        tracing::error_span!(parent: None, "controller", controller = self.name.as_str())
    }

    /// The same for a hook, whose lines are about one object.
    pub fn span_about(&self, object: &Key) -> tracing::Span {
        let [controller, kind, namespace, name] =
            [&self.name, &object.kind, &object.namespace, &object.name].map(SmolStr::as_str);
        tracing::error_span!(parent: None, "hook", controller, kind, namespace, name)
    }
}
