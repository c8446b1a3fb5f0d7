//! What becomes of an object behind the watches: the predicates, the routes, the queue, and its last run.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use pintle_core::{Event, Key, Object};
use pintle_runtime::{
    events::{Audience, Routing},
    keys::{Fingerprint, KeyState, Past, RunRecord, Subscription, Topic},
};
use smol_str::SmolStr;
use tokio::time::timeout;

use super::{
    hooks,
    inquiry::{CachedCopy, Gate, Inquiry, Stop, TIMEOUT},
    reach::reach,
    report::{ControllerExplanation, Excerpt, LastEvent, LastReconcile},
};
use crate::{
    api::ClusterApi,
    controller::{Controller, Router},
    plugin::{Source, Version},
};

/// All that one controller knows of the object.
struct Case<'a> {
    controller: &'a Controller,
    /// The one that has its key.
    version: Arc<Version>,
    key: &'a Key,
    holdings: Vec<CachedCopy>,
    past: Past,
    state: KeyState<Arc<Source>>,
    /// The keys that a change to it is for.
    wakes: HashSet<Key>,
    map_failure: Option<String>,
}

pub(super) async fn of(controller: &Controller, inquiry: &Inquiry) -> ControllerExplanation {
    let (Controller { plugin, queue, .. }, key) = (controller, &inquiry.key);
    let canary = queue.read().canary.as_ref().filter(|canary| canary.has(key)).map(|canary| canary.version.clone());
    let account = ControllerExplanation {
        name: plugin.name.to_string(),
        canary: canary.is_some(),
        holds_shard: Some(plugin.ownership.share()).filter(|share| !share.is_whole()).map(|share| share.has(key)),
        hooks: hooks::of(plugin, inquiry),
        ..ControllerExplanation::default()
    };
    let Some(version) = canary.or_else(|| plugin.running()) else {
        return conclude(account, Gate::Load.stop(format_args!("no version runs: {}", controller.status().message)));
    };

    let reach = reach(plugin, &version, inquiry).await;
    let (past, state) = {
        let keys = queue.read();
        (keys.history.of(key), keys.records.state_of(key, Instant::now()))
    };
    let (holdings, wakes) = (reach.holdings, readers_of(controller, key));
    let mut case = Case { controller, version, key, holdings, past, state, wakes, map_failure: None };
    case.trace_routes().await;
    // An object that no watch makes a key of may still be read, or be named by a map or an owner.
    let verdict = match reach.stop {
        Some(stop) if reach.is_meant_as_key || (!case.is_known_key() && case.wakes.is_empty()) => Err(stop),
        _ => case.check_gates().await,
    };
    let predicate = verdict.as_ref().err().and_then(|stop| stop.predicate.clone());
    let predicate_index = case.version.spec.predicates.iter().position(|it| Some(it.name()) == predicate);
    let see_also = stuck_keys(controller, key, &case.wakes);
    conclude(case.describe(ControllerExplanation { predicate_index, see_also, ..account }), verdict)
}

/// People ask about the object that is wrong, which is often a child. Its owner is among the keys that it wakes, and if
/// it could not be created, the owner's failure names it.
fn stuck_keys(controller: &Controller, object: &Key, wakes: &HashSet<Key>) -> Excerpt {
    let (keys, mention, now) = (controller.queue.read(), format!("{object}:"), Instant::now());
    let others = wakes.iter().chain(keys.records.failing_with(&mention)).filter(|other| *other != object);
    Excerpt::of(others.filter_map(|other| {
        if let Some(failure) = keys.records.state_of(other, now).failure {
            return Some(format!("{other} failed: {failure:.500}"));
        }
        let event = keys.history.of(other).event.filter(|event| !event.was_run_since)?;
        Some(format!("{other}: the predicate {} refused {} of it", event.refused_by?, event.kind))
    }))
}

fn readers_of(controller: &Controller, object: &Key) -> HashSet<Key> {
    let mut readers = HashSet::new();
    for source in controller.plugin.sources.of_key(object) {
        let cached = source.informer.get(&object.namespace, &object.name).ok().flatten();
        let keys = controller.queue.read();
        let found = match &cached {
            Some(cached) => keys.records.subscriptions().readers(&source, cached),
            None => keys
                .records
                .subscriptions()
                .readers_of_name(&source, &Object::sort_key_of(&object.namespace, &object.name)),
        };
        readers.extend(found.iter().map(|key| Key::clone(key)));
    }
    readers
}

impl Case<'_> {
    fn is_known_key(&self) -> bool {
        self.state.is_known || self.state.due_in.is_some() || self.past.run.is_some()
    }

    /// What the object would wake if it came in an initial list now. None if that takes too long to find.
    async fn route(&self, (source, object): &CachedCopy, audience: Audience) -> Option<Routing> {
        let (plugin, version) = (&self.controller.plugin, &self.version);
        let event = &Event::Create { object: object.clone(), initial_list: true };
        let api = &|| ClusterApi::for_event(plugin, version) as _;
        timeout(TIMEOUT, Router { plugin, version, source, event, queue: None, is_aside: true, api }.route(audience))
            .await
            .ok()
    }

    async fn trace_routes(&mut self) {
        for holding in &self.holdings {
            match self.route(holding, Audience::Unfiltered).await {
                Some(routing) => {
                    self.wakes.extend(routing.keys);
                    self.map_failure = routing.map_fault.map(|fault| fault.message).or(self.map_failure.take());
                }
                None => self.map_failure = Some(format!("it gave no answer within {TIMEOUT:?}")),
            }
        }
    }

    /// The gates behind the watches. If none stops the object, says how things stand.
    async fn check_gates(&self) -> Result<&'static str, Stop> {
        self.check_active().await?;
        if let Some(progress) = self.check_queue()? {
            return Ok(progress);
        }
        if self.holdings.iter().any(|(source, object)| self.controller.inbox.has_change_of(source, object)) {
            let count = self.controller.inbox.waiting();
            return Gate::Mailbox.stop(format_args!("its latest change is among {count} that wait for the predicates"));
        }
        self.check_predicates().await?;
        match &self.map_failure {
            Some(failure) => Gate::Route.stop(format_args!("map fails on it: {failure}")),
            None if self.past.run.is_some() => Ok("it has been reconciled"),
            None if self.is_known_key() || self.wakes.contains(self.key) => Ok("nothing stops it"),
            None if !self.wakes.is_empty() => Ok("it is not reconciled itself; a change to it queues other keys"),
            None => Gate::Route
                .stop("its events map to no key (it may lack a matching owner), and no reconcile has read it"),
        }
    }

    /// A standby or a suspended controller handles no event, and will begin with an initial list.
    async fn check_active(&self) -> Result<(), Stop> {
        let plugin = &self.controller.plugin;
        // Of an object that only wakes other keys, every replica can tell.
        let is_key = self.wakes.contains(self.key) || self.wakes.is_empty();
        if let Some(why) = plugin.ownership.elsewhere(self.key).filter(|_| is_key || !plugin.is_ours_to_run()) {
            return Gate::Shard.stop(why);
        }
        if plugin.active().is_none() {
            self.ask_predicates().await?;
            return match (plugin.permissions.is_suspended(&self.version.spec), plugin.lease.obstacle()) {
                (true, _) => Gate::Suspend.stop("the controller is suspended"),
                (false, Some(obstacle)) => Gate::Standby.stop(obstacle),
                (false, None) => Gate::Standby.stop("this host is a standby, and only the leader reconciles"),
            };
        }
        match plugin.running().and_then(|running| running.watches.blocker()) {
            Some(blocker) => Gate::Parked.stop(format_args!("the controller waits for a watch: {blocker}")),
            None => Ok(()),
        }
    }

    /// A key that runs, is due or has failed got past the predicates, whatever they have refused since.
    fn check_queue(&self) -> Result<Option<&'static str>, Stop> {
        let (plugin, KeyState { is_running, due_in, retries, is_slowed, .. }) = (&self.controller.plugin, &self.state);
        match (&self.state.failure, *due_in) {
            _ if plugin.throttle.waiting.lock().iter().any(|key| **key == *self.key) => {
                Gate::Brake.stop("its reconcile has a write that waits for limits.writesPerMinute")
            }
            _ if *is_running => Ok(Some("it is being reconciled")),
            (_, Some(Duration::ZERO)) => Ok(Some("it is queued, and waits for a worker")),
            (Some(failure), Some(_)) => {
                Gate::BackOff.stop(format_args!("it backs off after {} failure(s): {failure}", retries.max(&1)))
            }
            (Some(failure), None) => {
                Gate::Terminal.stop(format_args!("it failed, and is not retried until something changes: {failure}"))
            }
            (None, Some(_)) if *is_slowed => match plugin.conflicts.lock().fight_over(self.key, Instant::now()) {
                Some((fight, _)) => Gate::Brake.stop(format_args!("it is slowed: {fight}")),
                None => Gate::Brake.stop("it is slowed, since it fights over an object that the status names"),
            },
            (None, _) => Ok(None),
        }
    }

    async fn check_predicates(&self) -> Result<(), Stop> {
        let is_own_write = |(_, object): &CachedCopy| Some(Fingerprint::of_version(object)) == self.past.own_write;
        match &self.past.event {
            None => self.ask_predicates().await,
            Some(event) if event.was_run_since || self.holdings.iter().any(is_own_write) => Ok(()),
            Some(event) => event.refused_by.as_ref().map_or(Ok(()), |name| {
                Err(refusal(name, format!("the predicate {name} refused {} of it", event.kind)))
            }),
        }
    }

    /// What they say of the object as it is, for want of a record of what they said.
    async fn ask_predicates(&self) -> Result<(), Stop> {
        let mut refused_by = None;
        for holding in &self.holdings {
            let Some(routing) = self.route(holding, Audience::Watches).await else {
                return Gate::Mailbox.stop(format_args!("the predicates give no verdict on it within {TIMEOUT:?}"));
            };
            if routing.keys.contains(self.key) {
                return Ok(());
            }
            refused_by = refused_by.or(routing.refused_by);
        }
        refused_by.map_or(Ok(()), |name| {
            Err(refusal(&name, format!("the predicate {name} refuses it as it is now, in an initial list")))
        })
    }

    fn describe(self, account: ControllerExplanation) -> ControllerExplanation {
        let matters = self.is_known_key() || !self.holdings.is_empty() || !self.wakes.is_empty();
        let Self { controller, key, past: Past { event, run, is_partial, .. }, state, wakes, .. } = self;
        let now = controller.queue.read().history.moment(Instant::now());
        ControllerExplanation {
            history_dropped: is_partial && matters && (event.is_none() || run.is_none()),
            last_event: event.map(|event| LastEvent {
                event: event.kind.name().into(),
                seconds_ago: event.at.seconds_before(now),
                refused_by: event.refused_by.map(Into::into),
                keys_woken: event.keys_woken,
            }),
            last_reconcile: run.map(|RunRecord { ended, seconds, result, digest, woken_by }| LastReconcile {
                result: result.name().into(),
                seconds_ago: ended.seconds_before(now),
                seconds: (f64::from(seconds) * 1e6).round() / 1e6,
                digest: Some(digest),
                woken_by: woken_by.map(|why| why.to_string()),
            }),
            error: state.failure,
            due_in_seconds: state.due_in.map(|time| time.as_secs_f64()),
            wakes: Excerpt::of(wakes.iter().filter(|other| *other != key).map(Key::to_string)),
            subscriptions: Excerpt::of(state.topics.iter().map(describe_subscription)),
            ..account
        }
    }
}

fn conclude(account: ControllerExplanation, verdict: Result<&str, Stop>) -> ControllerExplanation {
    match verdict {
        Ok(message) => ControllerExplanation { message: message.into(), ..account },
        Err(Stop { gate, message, predicate }) => ControllerExplanation {
            gate: Some(gate.name().into()),
            predicate: predicate.map(Into::into),
            message,
            ..account
        },
    }
}

fn refusal(predicate: &SmolStr, message: String) -> Stop {
    Stop { gate: Gate::Predicate, message, predicate: Some(predicate.clone()) }
}

fn describe_subscription(Subscription { topic, fields }: &Subscription<Arc<Source>>) -> String {
    let Some(fields) = fields else { return describe_topic(topic) };
    let pointers = if fields.pointers().is_empty() { "the name".into() } else { fields.pointers().join(", ") };
    match fields.whole_objects() {
        0 => format!("{} (only {pointers})", describe_topic(topic)),
        whole => format!("{} ({whole} whole, and of the rest only {pointers})", describe_topic(topic)),
    }
}

fn describe_topic(topic: &Topic<Arc<Source>>) -> String {
    let within = |cluster: &str| if cluster.is_empty() { String::new() } else { format!(" in cluster {cluster}") };
    match topic {
        Topic::Object { source, sort_key } | Topic::OwnObject { source, sort_key } => {
            let (resource, (namespace, name)) =
                (&source.informer.spec().resource, sort_key.split_once('\0').unwrap_or_default());
            let (cluster, group, kind) = (source.cluster_name.clone(), resource.group.clone(), resource.kind.clone());
            Key { cluster, group, kind, namespace: namespace.into(), name: name.into() }.to_string()
        }
        Topic::List { source, query } => {
            let limits = [
                ("in namespace", query.namespace.to_string()),
                ("with labels", query.labels.to_string()),
                ("with fields", query.fields.to_string()),
            ];
            let limits = limits.iter().filter(|(_, value)| !value.is_empty());
            let limits: String = limits.map(|(words, value)| [" ", words, " ", value].concat()).collect();
            format!("all {}{limits}{}", source.informer.spec().resource, within(&source.cluster_name))
        }
        Topic::Secret(entry) => format!("the key {} of Secret {}/{}", entry.key, entry.namespace, entry.name),
        Topic::Discovery { cluster, group: None } => format!("the served kinds{}", within(cluster)),
        Topic::Discovery { cluster, group: Some(group) } => {
            format!("the served kinds of the group {group:?}{}", within(cluster))
        }
    }
}
