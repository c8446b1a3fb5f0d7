//! The task that takes keys from the queue and reconciles them.

use std::{collections::HashMap, sync::Arc, time::Instant};

use parking_lot::Mutex;
use pintle_core::{Key, request::Outcome};
use pintle_runtime::{
    fault::{Fault, FaultKind},
    keys::{Begun, Content, Ended, Finished, Next, PendingWrite, Priority, Taken, WakeReason, cause_of},
};
use tokio::sync::{oneshot, watch};
use tracing::Instrument;

use crate::{
    activity,
    api::ClusterApi,
    plugin::{Plugin, Source, Version},
    queue::Queue,
    recording::{self, Recording, RecordingTooLarge},
    traces::Span,
};

type Recorded = Result<Recording, RecordingTooLarge>;

pub(crate) struct Workers {
    plugin: Arc<Plugin>,
    queue: Arc<Queue>,
    /// The reconciles in flight. The limit is read for each, since a swap may change it.
    busy: watch::Sender<u32>,
    /// Who waits for a recording of which key's next reconcile.
    recordings: Mutex<HashMap<Key, oneshot::Sender<Recorded>>>,
}

/// The right to run one reconcile at a time.
struct Slot(watch::Sender<u32>);

struct Job {
    key: Arc<Key>,
    pending_writes: Vec<PendingWrite<Arc<Source>>>,
    /// None if it cannot start yet.
    start: Option<(Slot, Arc<Version>)>,
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.send_modify(|busy| *busy -= 1);
    }
}

impl Workers {
    pub(super) fn new(plugin: Arc<Plugin>, queue: Arc<Queue>) -> Arc<Self> {
        Arc::new(Self { plugin, queue, busy: watch::Sender::new(0), recordings: Mutex::default() })
    }

    pub fn busy(&self) -> usize {
        *self.busy.borrow() as usize
    }

    pub async fn idle(&self) {
        drop(self.busy.subscribe().wait_for(|busy| *busy == 0).await);
    }

    /// Queues the key, and records its next reconcile. None if someone already waits for that.
    pub fn record_next(&self, key: &Key) -> Option<oneshot::Receiver<Recorded>> {
        let (sender, receiver) = oneshot::channel();
        let mut recordings = self.recordings.lock();
        recordings.retain(|_, sender| !sender.is_closed());
        if recordings.contains_key(key) {
            return None;
        }
        recordings.insert(key.clone(), sender);
        self.queue.add(key, Priority::High, WakeReason::Recording);
        Some(receiver)
    }

    pub(super) async fn run(self: Arc<Self>) {
        loop {
            // A key is taken only when it can start, so that a later change can still overtake it.
            self.when_ready(|version| self.has_room(*self.busy.borrow(), &version).then_some(())).await;
            let taken = tokio::select! {
                biased;
                () = self.plugin.until(|| self.ready().is_none().then_some(())) => continue,
                taken = self.queue.take() => taken,
            };
            self.plugin.spawn(self.clone().work(self.assign(taken, None)));
        }
    }

    /// A key that must wait for the cache gets no slot meanwhile.
    fn assign(&self, Taken { key, mut pending_writes, .. }: Taken<Arc<Source>>, slot: Option<Slot>) -> Job {
        pending_writes.retain(|write| !write.source.informer.has_seen(&write.version));
        // The version is picked after the key is taken. So a swap comes before, or finds the key and queues it again.
        let version = self.ready().filter(|_| pending_writes.is_empty());
        let start = version.and_then(|version| Some((slot.or_else(|| self.try_slot(&version))?, version)));
        Job { key, pending_writes, start }
    }

    /// The active version, if its watches are synced and well.
    fn ready(&self) -> Option<Arc<Version>> {
        self.plugin.active().filter(|version| version.watches.blocker().is_none())
    }

    /// Waits until the controller can work and `check` gives something. Asks again as slots free up.
    async fn when_ready<T>(&self, check: impl Fn(Arc<Version>) -> Option<T>) -> T {
        let mut busy = self.busy.subscribe();
        loop {
            tokio::select! {
                biased;
                value = self.plugin.until(|| self.ready().and_then(&check)) => return value,
                _ = busy.changed() => {}
            }
        }
    }

    fn has_room(&self, busy: u32, version: &Version) -> bool {
        // More would only wait for a lasting instance, and a more urgent key could not overtake them.
        let workers = if version.lasting.is_some() { 1 } else { version.spec.workers };
        !self.plugin.draining.is_cancelled() && busy < workers
    }

    fn try_slot(&self, version: &Version) -> Option<Slot> {
        let mut is_granted = false;
        // Nobody waits for a slot to be taken, so this need wake no one.
        self.busy.send_if_modified(|busy| {
            is_granted = self.has_room(*busy, version);
            *busy += u32::from(is_granted);
            false
        });
        is_granted.then(|| Slot(self.busy.clone()))
    }

    /// Goes on while keys are due, since handing the slot back would wake another thread for each key.
    async fn work(self: Arc<Self>, mut job: Job) {
        loop {
            let slot = self.work_on(job).await;
            tokio::task::yield_now().await;
            let others = *self.busy.borrow() - 1;
            let may_go_on = self.ready().is_some_and(|version| self.has_room(others, &version));
            let Some(taken) = may_go_on.then(|| self.queue.try_take()).flatten() else { return };
            job = self.assign(taken, Some(slot));
        }
    }

    async fn work_on(&self, Job { key, pending_writes, start }: Job) -> Slot {
        for PendingWrite { source, version, deadline } in pending_writes {
            source.informer.wait_until(deadline.into(), |informer| informer.has_seen(&version)).await;
            // If the write's event is dispatched before the run begins, it causes no further run.
            tokio::task::yield_now().await;
        }
        let (slot, version) = match start {
            Some(start) => start,
            None => self.when_ready(|version| Some((self.try_slot(&version)?, version))).await,
        };
        let trace = Span::reconcile(self.plugin.services.traces(), &self.plugin.name, &key);
        let span = tracing::error_span!(
            parent: None,
            "reconcile",
            controller = self.plugin.name.as_str(),
            kind = key.kind.as_str(),
            namespace = key.namespace.as_str(),
            name = key.name.as_str(),
            reconcileID = format_args!("{:032x}", trace.trace_id().unwrap_or_else(|| fastrand::u128(..))),
        );
        self.reconcile(&version, &key, trace).instrument(span).await;
        slot
    }

    async fn reconcile(&self, running: &Arc<Version>, key: &Arc<Key>, trace: Span) {
        let Self { plugin, queue, .. } = self;
        let begun = queue.update(|keys, now| {
            (!keys.abandon_if_foreign(key)).then(|| (keys.begin(key, now), plugin.ownership.shard_gate()))
        });
        let Some((Begun { canary, is_control, stale_runs }, shard_gate)) = begun else { return };
        let version = canary.as_ref().unwrap_or(running);
        let content = || plugin.sources.object_of(key).as_deref().map(Content::of);
        if canary.is_some() {
            let content = content();
            queue.update(|keys, _| keys.canary.iter_mut().for_each(|canary| canary.note_content(key, content)));
        }
        let started = Instant::now();
        let api = ClusterApi::for_reconcile(plugin, version, queue, key, stale_runs, shard_gate, trace.clone());
        let result = self.call(version, api.clone(), key).await;
        let took = started.elapsed();
        plugin.metrics.count_reconcile(&result, took);
        // A key that fails under a canary runs again on the old version.
        if canary.is_none() && queue.read().records.would_give_up(key, &result) {
            Box::pin(api.report_giving_up(cause_of(&result))).await;
        }
        drop(api);
        trace.end_reconcile(&result, version.digest());

        let (is_object_gone, is_kind_gone) = (version.is_object_gone(key, &plugin.sources), version.is_kind_gone(key));
        let content = is_control.then(content).flatten();
        let ended = Ended { result: &result, digest: version.digest(), is_object_gone, is_kind_gone, content };
        let Finished { next, failure, .. } = queue.finish(key, ended);
        activity::reconciled(key, &result, next, took);
        if let Some(failure) = failure.filter(|_| plugin.log_limits.failures.admit()) {
            log_failure(&failure, result.err(), next);
        }
    }

    /// Calls the reconciler, through a recorder if someone waits for this key.
    async fn call(&self, version: &Version, api: Arc<ClusterApi>, key: &Key) -> Result<Outcome, Fault> {
        let (reconciler, description) = (&version.reconciler, version.description());
        let waiter =
            self.recordings.lock().remove(key).filter(|waiter| !waiter.is_closed() && !reconciler.is_lasting());
        let Some(waiter) = waiter else { return reconciler.reconcile(api, description, key).await };
        // Boxed, so that the future of every other reconcile is no larger for it.
        let (result, recording) = Box::pin(recording::record(reconciler, api, description, key)).await;
        drop(waiter.send(recording));
        result
    }
}

fn log_failure(failure: &str, fault: Option<Fault>, next: Next) {
    let backtrace = fault.filter(|fault| fault.kind == FaultKind::Trap).and_then(|fault| fault.backtrace);
    match next {
        Next::Retry(delay) => tracing::error!(retryIn = ?delay, backtrace, "reconcile failed: {failure}"),
        _ => tracing::error!(backtrace, "reconcile failed, and will not be retried: {failure}"),
    }
}
