//! The task that takes events from the inbox, through the event handler, to the keys that they wake.

use std::{
    fmt::Display,
    sync::Arc,
    time::{Duration, Instant},
};

use pintle_core::{Event, Key, LabelSelector, Object, Query, description::Route, marks};
use pintle_runtime::{
    events::{Audience, Cause, PendingEvent, Replay, Routing},
    fault::Fault,
    keys::{EventKind, Priority, Trigger, WakeReason},
};

use super::{inbox::Inbox, routing::Router};
use crate::{
    activity,
    api::ClusterApi,
    plugin::{Plugin, Source, Version},
};

/// With the default back-off, the last try at a failing `map` comes after about an hour.
const MAX_MAP_ATTEMPTS: u32 = 20;
/// A worker that an event wakes waits on this task's thread, from which Tokio lets no other thread take it.
const LONGEST_TURN: Duration = Duration::from_millis(1);

type Pending = PendingEvent<Arc<Source>>;

/// A standby or a suspended controller would only pile events up in its queue. So it discards them,
/// and resyncs all objects when it becomes active.
pub(super) async fn run(inbox: Arc<Inbox>) {
    let plugin = &inbox.plugin;
    loop {
        plugin.until(|| plugin.active()).await;
        plugin.owners.lock().restart_grace_periods();
        inbox.open();
        inbox.resync_all();
        inbox.replay_deletes(plugin.ownership.share());
        let dispatch_all = async {
            let mut busy = Duration::ZERO;
            while let Some(pending) = inbox.next().await {
                let started = Instant::now();
                if let Some(version) = plugin.running() {
                    dispatch(&inbox, &version, pending).await;
                }
                busy += started.elapsed();
                if busy >= LONGEST_TURN {
                    busy = Duration::ZERO;
                    tokio::task::yield_now().await;
                }
            }
        };
        tokio::select! {
            () = plugin.until(|| plugin.active().is_none().then_some(())) => {
                inbox.close();
                // It will miss events, and another leader may act meanwhile.
                plugin.running().into_iter().chain(inbox.queue.canary()).for_each(|it| it.reconciler.forget_state());
            }
            () = dispatch_all => tracing::warn!("event buffer overflowed; resyncing all objects"),
        }
    }
}

async fn dispatch(inbox: &Inbox, version: &Arc<Version>, pending: Pending) {
    let (cluster, event) = (&pending.source.cluster_name, &pending.event);
    activity::heard(cluster, event);
    let mut routing = route(inbox, version, &pending).await;
    if let Some(canary) = inbox.queue.canary() {
        // Boxed, or every idle controller would hold room for a second routing.
        let new = Box::pin(route(inbox, &canary, &pending)).await;
        let wakes_old = !matches!(pending.cause, Cause::Replay(Replay::Canary));
        let has_trapped = new.last_trap().is_some();
        routing =
            inbox.queue.update(|keys, _| match keys.canary.as_mut().filter(|it| Arc::ptr_eq(&it.version, &canary)) {
                Some(canary) => Routing::split(routing, new, &Key::of(cluster, event.object()), canary, wakes_old),
                None => routing,
            });
        if has_trapped {
            inbox.queue.canary_results.notify_waiters();
        }
    }
    if let Cause::Replay(Replay::Shards(gained)) = pending.cause {
        routing.keys.retain(|key| gained.has(key));
    }
    let map_fault = routing.map_fault.take();
    if routing.is_relevant || !routing.keys.is_empty() || routing.ends_a_key {
        wake(inbox, version, &pending, routing);
    }
    if let Some(fault) = map_fault {
        retry_map(inbox, pending, &fault);
    }
}

/// Also counts and logs the predicates' verdicts.
async fn route(inbox: &Inbox, version: &Arc<Version>, pending: &Pending) -> Routing {
    let (plugin, PendingEvent { source, event, cause }) = (&inbox.plugin, pending);
    let audience = match cause {
        Cause::Change(_) | Cause::Replay(Replay::Doubtful) => Audience::All,
        Cause::Replay(_) => Audience::Watches,
        Cause::Retry(_) => Audience::Mappers,
    };
    let api = &|| ClusterApi::for_event(plugin, version) as _;
    let routing = Router { plugin, version, source, event, queue: Some(&inbox.queue), is_aside: false, api }
        .route(audience)
        .await;
    for verdict in &routing.verdicts {
        activity::judged(&verdict.predicate, &source.cluster_name, event, &verdict.result);
        version.verdicts[&verdict.predicate].count(&verdict.result);
    }
    for (name, fault) in routing.failed_predicates() {
        log_fault(plugin, format_args!("the predicate {name} failed, so the event passes"), event, fault);
    }
    routing
}

fn wake(inbox: &Inbox, version: &Arc<Version>, pending: &Pending, routing: Routing) {
    let Routing { is_relevant, keys: mut woken, readers, refused_by, ends_a_key, resets_backoff, .. } = routing;
    let (cluster, event, routed) = (&pending.source.cluster_name, &pending.event, woken.len());
    let own = (ends_a_key || routed > 0).then(|| Arc::new(Key::of(cluster, event.object())));
    // A key whose deletion a predicate hides has no last run, at whose end it would be forgotten.
    let mut is_forgotten = false;
    if let Some(own) = own.as_deref().filter(|own| ends_a_key && !woken.contains(*own)) {
        match leaves_something_behind(version, own, event.object()) {
            true => _ = woken.insert(own.clone()),
            false => is_forgotten = version.is_object_gone(own, &inbox.plugin.sources),
        }
    }
    let mut has_new_fan_out = false;
    inbox.queue.update(|keys, now| {
        if is_relevant {
            keys.history.record_event(Arc::as_ptr(version).addr(), (cluster, event), refused_by, routed, now);
        }
        if routing.is_hidden_from_readers {
            keys.records.note_hidden(&pending.source, event);
        }
        let Some(own) = own else { return };
        if is_forgotten {
            keys.forget(&own);
        }
        if resets_backoff {
            keys.records.reset_backoff(&own);
        }
        let Cause::Change(changes) = &pending.cause else {
            let priority = if event.is_change() { Priority::High } else { Priority::Low };
            for key in woken {
                let why = WakeReason::Event(EventKind::of(event), (key != *own).then(|| own.clone()));
                keys.add(&key, priority, Duration::ZERO, why, now);
            }
            return;
        };
        let (plugin, fan_outs) = (&inbox.plugin, keys.fan_outs());
        let trigger =
            Trigger { source: pending.source.clone(), object: own, event: event.clone(), changes: changes.clone() };
        keys.add_for_event(&trigger, woken, readers, now, |key| {
            plugin.services.traces().inspect(|traces| traces.causes.note_wake(&plugin.name, key, changes));
        });
        has_new_fan_out = keys.fan_outs() > fan_outs;
    });
    if has_new_fan_out {
        inbox.plugin.changed.send_replace(());
    }
}

fn retry_map(inbox: &Inbox, pending: Pending, fault: &Fault) {
    let plugin = &inbox.plugin;
    plugin.metrics.map_failures.inc();
    let earlier = if let Cause::Retry(failures) = pending.cause { failures } else { 0 };
    let (event, again) = (pending.event.clone(), PendingEvent { cause: Cause::Retry(earlier + 1), ..pending });
    let will_retry = earlier + 1 < MAX_MAP_ATTEMPTS && inbox.retry(again, plugin.services.backoff.delay(earlier));
    let not = if will_retry { "" } else { "not " };
    log_fault(plugin, format_args!("map failed, and will {not}be tried again"), &event, fault);
}

/// There may be one for each event, so the rate limit holds.
fn log_fault(plugin: &Plugin, what: impl Display, event: &Event, fault: &Fault) {
    if plugin.log_limits.failures.admit() {
        let object = event.object();
        let (kind, namespace, name) = (object.resource().kind.as_str(), object.namespace(), object.name());
        tracing::warn!(event = event.name(), kind, namespace, name, backtrace = fault.backtrace, "{what}: {fault}");
    }
}

/// Whether an object that has left its watch has children or one of our finalizers. No predicate may hide that.
fn leaves_something_behind(version: &Version, key: &Key, object: &Object) -> bool {
    let ours = &version.description().finalizers;
    if !object.is_deleting() && !ours.is_empty() && object.details().finalizers.iter().any(|held| ours.contains(held)) {
        return true;
    }
    version.description().has_children() && {
        let labels = LabelSelector::default().and_equals(marks::OWNER, &marks::digest(&key.path()));
        let mut sources = version.watches.sources().into_iter().filter(|it| version.routes(it, &Route::Children {}));
        let query = Query { labels, ..Query::default() };
        sources.any(|source| source.informer.list(&query).is_ok_and(|children| !children.is_empty()))
    }
}
