//! What becomes of an object behind the watches: the predicates, the routes, the queue, and its last run.

use std::{collections::HashSet, sync::Arc, time::Duration};

use pintle_core::{Event, Key, Object};
use pintle_runtime::queue::Standing;
use smol_str::SmolStr;
use tokio::time::timeout;

use super::{Gate, Holding, Inquiry, PATIENCE, Stop};
use crate::{
    controller::{
        Controller, Feed, Version,
        hearing::Hearing,
        history::{
            Entry, {self},
        },
        ledger::Fingerprint,
        mailbox::Origin,
        subscriptions::Topic,
    },
    debug::explain::report::{Account, Excerpt, LastEvent, LastReconcile},
};

/// All that one controller knows of the object.
struct Case<'a> {
    controller: &'a Controller,
    /// The one that has its key.
    version: Arc<Version>,
    key: &'a Key,
    holdings: Vec<Holding>,
    past: Entry,
    standing: Standing,
    failure: Option<String>,
    /// The keys that a change to it is for.
    wakes: HashSet<Key>,
    map_failure: Option<String>,
}

impl Controller {
    pub(super) async fn account_for(&self, inquiry: &Inquiry) -> Account {
        let key = &inquiry.key;
        let on_trial = self.trial().filter(|trial| trial.takes(key)).map(|trial| trial.version.clone());
        let account = Account { name: self.name.to_string(), canary: on_trial.is_some(), ..Account::default() };
        let Some(version) = on_trial.or_else(|| self.running()) else {
            return conclude(account, Gate::Load.stop(format_args!("no version runs: {}", self.status().message)));
        };

        let reach = self.reach(&version, inquiry).await;
        let mut case = Case {
            controller: self,
            version,
            key,
            holdings: reach.holdings,
            past: self.history.of(key),
            standing: self.queue.standing(key),
            failure: self.ledger.failure(key),
            wakes: self.readers_of(key),
            map_failure: None,
        };
        case.trace_routes().await;
        // An object that no watch makes a key of may still be read, or be named by a map or an owner.
        let verdict = match reach.stop {
            Some(stop) if reach.is_meant_as_key || (!case.is_known_key() && case.wakes.is_empty()) => Err(stop),
            _ => case.judge().await,
        };
        conclude(case.describe(account), verdict)
    }

    fn readers_of(&self, object: &Key) -> HashSet<Key> {
        let mut readers = HashSet::new();
        for feed in self.feeds.of_kind(&object.cluster, &object.group, &object.kind) {
            let cached = feed.informer.get(&object.namespace, &object.name).ok().flatten();
            let subscriptions = self.subscriptions.lock();
            let found = match &cached {
                Some(cached) => subscriptions.readers(&feed, [cached]),
                None => subscriptions.readers_of_name(&feed, &Object::sort_key_of(&object.namespace, &object.name)),
            };
            readers.extend(found.iter().map(|key| Key::clone(key)));
        }
        readers
    }
}

impl Case<'_> {
    fn is_known_key(&self) -> bool {
        let Standing { is_running, due_in, .. } = self.standing;
        is_running
            || due_in.is_some()
            || self.failure.is_some()
            || self.past.run.is_some()
            || self.controller.subscriptions.lock().knows(self.key)
    }

    async fn trace_routes(&mut self) {
        for (feed, object) in &self.holdings {
            let event = as_listed(object);
            let hearing = Hearing::new(self.controller, &self.version, feed, &event).rehearsal();
            match timeout(PATIENCE, hearing.trace_routes()).await {
                Ok(finding) => {
                    self.wakes.extend(finding.keys);
                    self.map_failure = finding.map_fault.map(|fault| fault.message).or(self.map_failure.take());
                }
                Err(_) => self.map_failure = Some(format!("it gave no answer within {PATIENCE:?}")),
            }
        }
    }

    /// The gates behind the watches. If none stops the object, says how things stand.
    async fn judge(&self) -> Result<&'static str, Stop> {
        self.check_duty().await?;
        if let Some(progress) = self.check_queue()? {
            return Ok(progress);
        }
        if self.holdings.iter().any(|(feed, object)| self.controller.mailbox.holds(feed, object)) {
            let count = self.controller.mailbox.len();
            return Gate::Mailbox.stop(format_args!("its latest change is among {count} that wait for the predicates"));
        }
        self.check_predicates().await?;
        match &self.map_failure {
            Some(failure) => Gate::Route.stop(format_args!("map fails on it: {failure}")),
            None if self.past.run.is_some() => Ok("it has been reconciled"),
            None if self.is_known_key() || self.wakes.contains(self.key) => Ok("nothing stops it"),
            None if !self.wakes.is_empty() => Ok("it is not a key itself, and a change to it is for others"),
            None => Gate::Route.stop("its watch leads from it to no key, such as an owner's, and no key has read it"),
        }
    }

    /// Off duty no event is judged, and duty will begin with an initial list.
    async fn check_duty(&self) -> Result<(), Stop> {
        let controller = self.controller;
        if controller.on_duty().is_none() {
            self.rehearse_predicates().await?;
            return match controller.is_suspended(&self.version) {
                true => Gate::Suspend.stop("the controller is suspended"),
                false => Gate::Standby.stop("this host is a standby, and only the leader reconciles"),
            };
        }
        match controller.running().and_then(|running| running.watches.blocker()) {
            Some(blocker) => Gate::Parked.stop(format_args!("the controller waits for a watch: {blocker}")),
            None => Ok(()),
        }
    }

    /// A key that runs, is due or has failed got past the predicates, whatever they have refused since.
    fn check_queue(&self) -> Result<Option<&'static str>, Stop> {
        let Standing { is_running, due_in, failures } = self.standing;
        match (&self.failure, due_in) {
            _ if self.controller.brake.holds(self.key) => {
                Gate::Brake.stop("its reconcile has a write that waits for limits.writesPerMinute")
            }
            _ if is_running => Ok(Some("it is being reconciled")),
            (_, Some(Duration::ZERO)) => Ok(Some("it is queued, and waits for a worker")),
            (Some(failure), Some(_)) => {
                Gate::BackOff.stop(format_args!("it backs off after {} failure(s): {failure}", failures.max(1)))
            }
            (Some(failure), None) => {
                Gate::Terminal.stop(format_args!("it failed, and is not retried until something changes: {failure}"))
            }
            (None, Some(_)) if self.controller.ledger.is_resting(self.key) => {
                match self.controller.fights.over(self.key) {
                    Some(fight) => Gate::Brake.stop(format_args!("it is slowed: {fight}")),
                    None => Gate::Brake.stop("it is slowed, since it fights over an object that the status names"),
                }
            }
            (None, _) => Ok(None),
        }
    }

    async fn check_predicates(&self) -> Result<(), Stop> {
        let is_own_write = |(_, object): &Holding| Some(Fingerprint::of_version(object)) == self.past.own_write;
        match &self.past.heard {
            None => self.rehearse_predicates().await,
            Some(heard) if heard.is_overtaken || self.holdings.iter().any(is_own_write) => Ok(()),
            Some(heard) => heard.refused_by.as_ref().map_or(Ok(()), |name| {
                Err(refusal(name, format!("the predicate {name} refused {} of it", heard.occurrence)))
            }),
        }
    }

    /// What they say of the object as it is, for want of a record of what they said.
    async fn rehearse_predicates(&self) -> Result<(), Stop> {
        let mut refused_by = None;
        for (feed, object) in &self.holdings {
            let event = as_listed(object);
            let hearing = Hearing::new(self.controller, &self.version, feed, &event).rehearsal();
            let Ok(finding) = timeout(PATIENCE, hearing.hold(&Origin::Replay)).await else {
                return Gate::Mailbox.stop(format_args!("the predicates give no verdict on it within {PATIENCE:?}"));
            };
            if finding.keys.contains(self.key) {
                return Ok(());
            }
            refused_by = refused_by.or(finding.refused_by);
        }
        refused_by.map_or(Ok(()), |name| {
            Err(refusal(&name, format!("the predicate {name} refuses it as it is now, in an initial list")))
        })
    }

    fn describe(self, account: Account) -> Account {
        let matters = self.is_known_key() || !self.holdings.is_empty() || !self.wakes.is_empty();
        let Self { controller, key, past: Entry { heard, run, is_partial, .. }, wakes, .. } = self;
        let topics = controller.subscriptions.lock().topics_of(key);
        Account {
            history_dropped: is_partial && matters && (heard.is_none() || run.is_none()),
            last_event: heard.map(|heard| LastEvent {
                event: heard.occurrence.name().into(),
                seconds_ago: heard.at.seconds_ago(),
                refused_by: heard.refused_by.map(Into::into),
                keys_woken: heard.keys_woken,
            }),
            last_reconcile: run.map(|history::Run { ended, seconds, ending, digest, cause }| LastReconcile {
                result: ending.name().into(),
                seconds_ago: ended.seconds_ago(),
                seconds: (f64::from(seconds) * 1e6).round() / 1e6,
                digest: Some(digest),
                woken_by: cause.map(|cause| cause.to_string()),
            }),
            error: self.failure,
            due_in_seconds: self.standing.due_in.map(|time| time.as_secs_f64()),
            wakes: Excerpt::of(wakes.iter().filter(|other| *other != key).map(Key::to_string)),
            subscriptions: Excerpt::of(topics.iter().map(describe_topic)),
            ..account
        }
    }
}

fn conclude(account: Account, verdict: Result<&str, Stop>) -> Account {
    match verdict {
        Ok(message) => Account { message: message.into(), ..account },
        Err(Stop { gate, message, predicate }) => {
            Account { gate: Some(gate.name().into()), predicate: predicate.map(Into::into), message, ..account }
        }
    }
}

fn refusal(predicate: &SmolStr, message: String) -> Stop {
    Stop { gate: Gate::Predicate, message, predicate: Some(predicate.clone()) }
}

fn as_listed(object: &Arc<Object>) -> Event {
    Event::Create { object: object.clone(), initial_list: true }
}

fn describe_topic(topic: &Topic<Arc<Feed>>) -> String {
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
