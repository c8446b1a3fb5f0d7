//! Joins a cluster, a queue and a sandbox into controllers.
//!
//! ```text
//! informer -> feed -> mailbox -> dispatch: predicates, routes, subscriptions
//!                                   -> ledger -> queue -> worker -> guest -> live world
//! ```
//!
//! A [`Controller`] owns all that outlasts a swap. A [`Version`] is what a swap replaces.

pub mod activity;
mod brake;
mod canary;
mod candidate;
mod dispatch;
mod explain;
mod feed;
mod guest_metrics;
mod hearing;
mod history;
mod host;
mod ledger;
mod live;
mod log_limit;
mod mailbox;
mod metrics;
mod owners;
mod predicates;
mod record;
mod routes;
mod secrets;
mod shadow;
mod status;
mod strays;
mod subscriptions;
mod upkeep;
mod version;
mod watches;
mod worker;

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock, Weak},
};

use brake::{Brake, Fights};
use canary::Trial;
pub use candidate::Candidate;
use feed::{Feed, Feeds};
pub use guest_metrics::{GuestMetrics, Series, SeriesKind};
use history::{History, Wake};
pub use host::Host;
use host::Services;
use ledger::Ledger;
use live::Doubts;
use log_limit::LogLimit;
use mailbox::Mailbox;
pub use metrics::{Metrics, Verdicts};
use owners::Owners;
use parking_lot::{Mutex, RwLock};
use pintle_core::{
    Access, AllowedHosts, ApiError, Grants, Key,
    manifest::{KeyRef, Spec},
    reason,
    status::Problem,
};
use pintle_runtime::{
    apply,
    queue::{Priority, Queue},
};
use pintle_wasm::Limit;
pub use shadow::Proposal;
use smol_str::SmolStr;
use subscriptions::Subscriptions;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;
use version::Version;
pub use version::{Release, check_against};
use worker::Slots;

/// Queued or remembered. Beyond it guests can add no more, though watched objects still get theirs.
const MAX_KEYS_HELD: usize = 500_000;

pub struct Controller {
    name: SmolStr,
    field_manager: String,
    services: Arc<Services>,
    running: RwLock<Option<Arc<Version>>>,
    /// A canary, which has some of the keys.
    trial: RwLock<Option<Arc<Trial>>>,
    restriction: RwLock<Option<Restriction>>,
    report: Mutex<status::Report>,
    /// Set in a [shadow]'s twin, which has no right that this one lacks, and logs nothing.
    original: OnceLock<Arc<Self>>,

    feeds: Feeds,
    mailbox: Mailbox<Arc<Feed>>,
    subscriptions: Mutex<Subscriptions<Arc<Feed>>>,
    ledger: Ledger,
    owners: Owners,
    doubts: Doubts,
    queue: Queue<Key>,
    slots: Slots,
    brake: Brake,
    fights: Fights,
    history: History,
    orders: record::Orders,
    metrics: Metrics,
    /// For what guests log, and for the host's lines on their failures. Neither can crowd out the other.
    chatter_limit: LogLimit,
    failure_limit: LogLimit,

    /// Ticks when the watches need another look.
    stirred: watch::Sender<()>,
    /// Ticks when the version, or whether it may work, has changed.
    changed: watch::Sender<()>,
    stop: CancellationToken,
    me: Weak<Self>,
}

/// The parts of the newest spec that bind the running version, whichever that is.
struct Restriction {
    grants: Grants,
    secrets: BTreeMap<SmolStr, KeyRef>,
    allowed_hosts: AllowedHosts,
    suspend: bool,
    writes_per_minute: Option<u32>,
}

impl Restriction {
    fn of(spec: &Spec) -> Self {
        let (grants, secrets, allowed_hosts) = (spec.grants.clone(), spec.secrets.clone(), spec.allowed_hosts.clone());
        Self { grants, secrets, allowed_hosts, suspend: spec.suspend, writes_per_minute: spec.limits.writes_per_minute }
    }

    fn has_rights_of(&self, spec: &Spec) -> bool {
        self.grants == spec.grants && self.secrets == spec.secrets && self.allowed_hosts == spec.allowed_hosts
    }
}

impl Controller {
    fn start(name: &str, services: Arc<Services>) -> Arc<Self> {
        let (backoff, orphan_grace) = (services.backoff, services.timers.orphan_grace);
        let controller = Arc::new_cyclic(|me| Self {
            name: name.into(),
            field_manager: apply::field_manager(name),
            services,
            running: RwLock::default(),
            trial: RwLock::default(),
            restriction: RwLock::default(),
            report: Mutex::default(),
            original: OnceLock::new(),
            feeds: Feeds::default(),
            mailbox: Mailbox::default(),
            subscriptions: Mutex::default(),
            ledger: Ledger::new(backoff),
            owners: Owners::new(orphan_grace),
            doubts: Doubts::default(),
            queue: Queue::new(backoff),
            slots: Slots::default(),
            brake: Brake::default(),
            fights: Fights::default(),
            history: History::default(),
            orders: record::Orders::default(),
            metrics: Metrics::default(),
            chatter_limit: LogLimit::default(),
            failure_limit: LogLimit::default(),
            stirred: watch::Sender::new(()),
            changed: watch::Sender::new(()),
            stop: CancellationToken::new(),
            me: me.clone(),
        });
        controller.spawn(controller.clone().keep_up().instrument(controller.span()));
        controller.spawn(controller.clone().dispatch_for_ever().instrument(controller.span()));
        controller.spawn(controller.clone().work_for_ever());
        controller
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    pub fn queue(&self) -> &Queue<Key> {
        &self.queue
    }

    pub fn max_workers(&self) -> usize {
        self.running().map_or(0, |version| version.spec.workers as usize)
    }

    /// Whether any version has been flipped in.
    pub fn is_running(&self) -> bool {
        self.running.read().is_some()
    }

    /// Puts a new spec's `suspend`, brake and narrowed rights in force, whatever becomes of the rest of it.
    pub fn restrict(&self, spec: &Spec) {
        let earlier = self.restriction.write().replace(Restriction::of(spec));
        self.stirred.send_replace(());
        self.changed.send_replace(());
        // What the earlier restriction hid or denied may be allowed now.
        if let (Some(earlier), Some(version)) = (earlier, self.running())
            && !earlier.has_rights_of(spec)
            && !earlier.has_rights_of(&version.spec)
        {
            version.watches.forget_replays();
            self.judge_all_again();
        }
    }

    /// Does all of a swap that can fail for good, while the running version serves. Cancel safe.
    pub async fn prepare(&self, release: Release) -> Result<Candidate, Problem> {
        let version = Version::load(self, release).instrument(self.span()).await?;
        Ok(Candidate::new(self.shared(), version))
    }

    /// The swap. Calls in flight finish on the old version.
    pub fn flip(&self, candidate: Candidate) {
        let version = candidate.version().clone();
        self.metrics.set_verdicts(version.verdicts());
        let digest = version.reconciler.code().digest();
        let earlier = self.running.write().replace(version);
        drop(candidate);
        if earlier.is_some() {
            self.metrics.swaps.inc();
            self.judge_all_again();
        }
        self.changed.send_replace(());
        tracing::info!(controller = self.name(), %digest, "{}", if earlier.is_some() { "swapped" } else { "started" });
    }

    /// Queues every known key, and has the upkeep replay the watches whose objects are still to be shown.
    fn judge_all_again(&self) {
        self.stirred.send_replace(());
        let (known, controller) = (self.subscriptions.lock().keys(), self.shared());
        // There may be very many, and reconciles should go on meanwhile.
        self.spawn(async move {
            for key in known {
                controller.wake_for(Key::clone(&key), Priority::Low, Wake::Swap);
                tokio::task::consume_budget().await;
            }
        });
    }

    fn running(&self) -> Option<Arc<Version>> {
        self.running.read().clone()
    }

    fn is_suspended(&self, version: &Version) -> bool {
        self.restriction.read().as_ref().map_or(version.spec.suspend, |newest| newest.suspend)
    }

    /// The running version, unless it is suspended or this host is a standby.
    fn on_duty(&self) -> Option<Arc<Version>> {
        self.running().filter(|version| !self.is_suspended(version) && self.services.gate.is_open())
    }

    fn allows(&self, version: &Version, access: &Access<'_>) -> bool {
        version.spec.grants.allows(access)
            && self.restriction.read().as_ref().is_none_or(|newest| newest.grants.allows(access))
            && self.original.get().is_none_or(|it| it.running().is_some_and(|running| it.allows(&running, access)))
    }

    fn authorize(&self, version: &Version, access: &Access<'_>) -> Result<(), ApiError> {
        match self.allows(version, access) {
            true => Ok(()),
            false => Err(ApiError::new(reason::NOT_GRANTED, version::lacks_rule(access))),
        }
    }

    /// A guest can make up any number of keys, a few in each call, and each costs the host memory.
    fn check_room_for(&self, key: &Key) -> Result<(), ApiError> {
        let held = self.queue.waiting_count() + self.subscriptions.lock().key_count();
        if held < MAX_KEYS_HELD || self.queue.is_waiting(key) || self.subscriptions.lock().knows(key) {
            return Ok(());
        }
        let message = format_args!("the controller holds {MAX_KEYS_HELD} keys, and takes no new ones");
        Err(self.metrics.usage.breaches.refuse(Limit::Keys, message))
    }

    fn may_log_failure(&self) -> bool {
        self.failure_limit.admit(&self.metrics.dropped_log_lines)
    }

    /// Waits until `check` gives something, asking again whenever the controller or the gate changes.
    async fn until<T>(&self, mut check: impl FnMut() -> Option<T>) -> T {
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

    /// Runs `task` until the controller is removed.
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        pintle_supervisor::spawn("runs a controller", self.stop.clone().run_until_cancelled_owned(task));
    }

    /// At the level of errors, so that no log level strips the name from the lines that it shows.
    fn span(&self) -> tracing::Span {
        tracing::error_span!(parent: None, "controller", controller = self.name())
    }

    fn shared(&self) -> Arc<Self> {
        self.me.upgrade().expect("a controller is only ever made inside an Arc")
    }
}
