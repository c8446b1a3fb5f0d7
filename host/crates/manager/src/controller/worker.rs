//! Takes keys from the queue and reconciles them.

use std::{sync::Arc, time::Duration};

use pintle_core::{Key, KindRef, Query, reason, request::Outcome};
use pintle_kube::Cluster;
use pintle_runtime::queue::{Finish, Next, Priority};
use pintle_wasm::{Fault, FaultKind};
use tokio::{sync::watch, time::Instant};
use tracing::Instrument;

use super::{
    Controller, Feed, Version, activity,
    canary::Role,
    history::{Ending, Moment, Run, Wake},
    ledger::Unseen,
    live::Live,
    subscriptions::Settlement,
};

/// Counts the reconciles in flight. The limit comes with each request, since a swap may change it.
#[derive(Default)]
pub(super) struct Slots(watch::Sender<Occupancy>);

#[derive(Default)]
struct Occupancy {
    taken: u32,
    closed: bool,
}

/// The right to run one reconcile, on this version.
struct Slot {
    occupancy: watch::Sender<Occupancy>,
    version: Arc<Version>,
}

impl Occupancy {
    fn has_room(&self, version: &Version) -> bool {
        !self.closed && self.taken < version.spec.workers
    }
}

impl Slots {
    fn try_take(&self, version: Arc<Version>) -> Option<Slot> {
        let mut granted = false;
        // Nobody waits for a slot to be taken, so this need wake no one.
        self.0.send_if_modified(|occupancy| {
            granted = occupancy.has_room(&version);
            occupancy.taken += u32::from(granted);
            false
        });
        granted.then(|| Slot { occupancy: self.0.clone(), version })
    }

    pub fn taken(&self) -> usize {
        self.0.borrow().taken as usize
    }

    /// For good.
    pub fn close(&self) {
        self.0.send_modify(|occupancy| occupancy.closed = true);
    }

    pub async fn closed(&self) {
        drop(self.0.subscribe().wait_for(|occupancy| occupancy.closed).await);
    }

    pub async fn idle(&self) {
        drop(self.0.subscribe().wait_for(|occupancy| occupancy.taken == 0).await);
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.occupancy.send_modify(|occupancy| occupancy.taken -= 1);
    }
}

impl Controller {
    pub(super) async fn work_for_ever(self: Arc<Self>) {
        loop {
            // A key is taken only when it can start, so that a later change can still overtake it.
            self.when_workable(|version| self.slots.0.borrow().has_room(&version).then_some(())).await;
            let key = tokio::select! {
                biased;
                () = self.until(|| self.workable().is_none().then_some(())) => continue,
                key = self.queue.take() => key,
            };
            let mut unseen = self.ledger.take_unseen(&key);
            unseen.retain(|write| write.deadline > Instant::now() && !write.feed.informer.has_seen(&write.sighting));
            let slot = self.workable().filter(|_| unseen.is_empty()).and_then(|version| self.slots.try_take(version));
            self.spawn(self.clone().work_on(key, slot, unseen));
        }
    }

    /// The version on duty, if its watches are synced and well.
    fn workable(&self) -> Option<Arc<Version>> {
        self.on_duty().filter(|version| version.watches.blocker().is_none())
    }

    /// Waits until the controller can work and `check` gives something. Asks again as slots free up.
    async fn when_workable<T>(&self, check: impl Fn(Arc<Version>) -> Option<T>) -> T {
        let mut occupancy = self.slots.0.subscribe();
        loop {
            tokio::select! {
                biased;
                value = self.until(|| self.workable().and_then(&check)) => return value,
                _ = occupancy.changed() => {}
            }
        }
    }

    /// A key that waits for the cache holds no slot meanwhile.
    async fn work_on(self: Arc<Self>, key: Key, slot: Option<Slot>, unseen: Vec<Unseen>) {
        for Unseen { feed, sighting, deadline } in unseen {
            feed.informer.wait_until(deadline, |informer| informer.has_seen(&sighting)).await;
        }
        let slot = match slot {
            Some(slot) => slot,
            None => self.when_workable(|version| self.slots.try_take(version)).await,
        };
        let span = tracing::error_span!(
            parent: None,
            "reconcile",
            controller = self.name(),
            kind = key.kind.as_str(),
            namespace = key.namespace.as_str(),
            name = key.name.as_str(),
            reconcileID = format_args!("{:032x}", fastrand::u128(..)),
        );
        self.reconcile(&slot.version, &key).instrument(span).await;
    }

    async fn reconcile(&self, running: &Arc<Version>, key: &Key) {
        let cause = self.history.begin(key);
        self.ledger.begin(key);
        let shared_key = self.subscriptions.lock().begin(key);
        // After the key is known, so that a trial that starts just now queues it again.
        let trial = self.trial().and_then(|trial| Some((trial.begin(key)?, trial)));
        let version = match &trial {
            Some((Role::Subject, trial)) => &trial.version,
            _ => running,
        };
        let world = Live::for_reconcile(self, version, shared_key.clone());
        let started = Instant::now();
        let result = self.call_reconciler(version, world.clone(), key).await;
        let (took, ending) = (started.elapsed(), Ending::of(&result));
        self.metrics.count_reconcile(&result, took);

        let kind_is_gone = || is_unserved(version, key);
        let (finish, failure) = match &result {
            Ok(Outcome::Done) => (Finish::Success, None),
            Ok(Outcome::RequeueAfter(delay)) => (Finish::RequeueAfter(*delay), None),
            // Its objects went with it, and would otherwise be retried for ever.
            Ok(Outcome::Error { failure, .. }) if failure.reason == reason::UNKNOWN_KIND && kind_is_gone() => {
                (Finish::Success, None)
            }
            &Ok(Outcome::Error { ref failure, max_retries, min_delay }) => {
                (Finish::Failure { max_retries, min_delay }, Some(failure.to_string()))
            }
            Ok(Outcome::Terminal(failure)) => (Finish::Terminal, Some(failure.to_string())),
            Err(fault) => (Finish::Failure { max_retries: None, min_delay: Duration::ZERO }, Some(fault.to_string())),
        };

        // The queue comes last: until it is told, the key cannot run again.
        let is_last_run =
            self.queue.would_rest(key, finish) && (self.has_lost_its_object(version, key) || kind_is_gone());
        if is_last_run {
            self.doubts.take(key);
        }
        let settlement = match failure {
            _ if is_last_run => Settlement::Forget,
            Some(_) => Settlement::Add,
            None => Settlement::Replace,
        };
        self.subscriptions.lock().finish(&shared_key, world.take_reads(), settlement, Instant::now());
        let rewoken = self.ledger.finish(key, failure.clone().filter(|_| !is_last_run));
        let digest = version.reconciler.code().digest();
        let run = Run { ended: Moment::now(), seconds: took.as_secs_f32(), ending, digest, cause };
        self.history.finish(key, run, rewoken.is_some());
        let retrial = trial.as_ref().and_then(|(role, trial)| trial.finish(key, *role, ending, failure.as_deref()));
        if retrial == Some(Duration::ZERO) {
            self.history.woke(key, Wake::Canary);
        }
        if let Some(delay) = rewoken.into_iter().chain(retrial).min() {
            self.queue.add_after(key.clone(), Priority::High, delay);
        }
        // A swap queues the keys that it knows, and this may be the key's first run.
        if !is_last_run && !self.is_serving(version) {
            self.wake_for(key.clone(), Priority::Low, Wake::Swap);
        }
        let next = self.queue.finish(key, finish);
        activity::reconciled(key, &result, next, took);
        if let Some(failure) = failure.filter(|_| self.may_log_failure()) {
            log_failure(&failure, result.err(), next);
        }
    }

    /// Whether the key's object is in none of the controller's caches, and one of them would have it.
    pub(super) fn has_lost_its_object(&self, version: &Version, key: &Key) -> bool {
        let (feeds, wanted) =
            (self.feeds.of_kind(&key.cluster, &key.group, &key.kind), Query::one(&key.namespace, &key.name));
        let has_it = |feed: &Feed| feed.informer.get(&key.namespace, &key.name).map(|object| object.is_some());
        // An object that has left the selectors of its own watch is as good as gone.
        let would_have_it = |feed: &Feed| {
            let query = &feed.informer.spec().query;
            query.covers(&wanted)
                || (version.routes_to_self(feed) && ["", &key.namespace].contains(&query.namespace.as_str()))
        };
        feeds.iter().all(|feed| has_it(feed) != Ok(true))
            && feeds.iter().any(|feed| would_have_it(feed) && has_it(feed) == Ok(false))
    }
}

/// Whether the server is known not to serve the key's kind.
fn is_unserved(version: &Version, key: &Key) -> bool {
    let resolve = |cluster: &Arc<Cluster>| cluster.current_catalog().resolve(&KindRef::new(&key.group, "", &key.kind));
    !key.kind.is_empty()
        && version.cluster(&key.cluster).and_then(resolve).is_err_and(|error| error.reason == reason::UNKNOWN_KIND)
}

fn log_failure(failure: &str, fault: Option<Fault>, next: Next) {
    let backtrace = fault.filter(|fault| fault.kind == FaultKind::Trap).and_then(|fault| fault.backtrace);
    match next {
        Next::Retry(delay) => tracing::error!(retryIn = ?delay, backtrace, "reconcile failed: {failure}"),
        _ => tracing::error!(backtrace, "reconcile failed, and will not be retried: {failure}"),
    }
}
