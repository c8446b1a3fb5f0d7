//! Puts one event to one version: its grants, its predicates and its routes.
//!
//! Most events end at a predicate, so up to there nothing is allocated that a guest does not need.

use std::{collections::HashSet, sync::Arc};

use pintle_core::{Access, Event, Key, description::Route};
use pintle_wasm::{Fault, FaultKind};
use smol_str::SmolStr;

use super::{
    Controller, Feed, Version, activity,
    live::Live,
    mailbox::Origin,
    predicates::{Chain, Predicate, Test},
    routes,
};

pub(super) struct Hearing<'a> {
    controller: &'a Controller,
    version: &'a Arc<Version>,
    feed: &'a Arc<Feed>,
    event: &'a Event,
    /// The event is made up, so verdicts are neither counted nor logged.
    is_rehearsal: bool,
    world: Option<Arc<Live>>,
    finding: Finding,
}

#[derive(Default)]
pub(super) struct Finding {
    /// Whether the event could have woken a key. If not, no predicate was asked.
    pub is_heeded: bool,
    pub keys: HashSet<Key>,
    /// The predicate that kept it from the object's own key, or from all.
    pub refused_by: Option<SmolStr>,
    /// The object is a key, and has been deleted.
    pub ends_a_key: bool,
    /// One that failed, and so let the event through.
    pub failed_predicate: Option<SmolStr>,
    pub map_fault: Option<Fault>,
    /// Of a predicate or of `map`.
    pub trap: Option<String>,
}

impl<'a> Hearing<'a> {
    pub fn new(controller: &'a Controller, version: &'a Arc<Version>, feed: &'a Arc<Feed>, event: &'a Event) -> Self {
        Self { controller, version, feed, event, is_rehearsal: false, world: None, finding: Finding::default() }
    }

    pub fn rehearsal(self) -> Self {
        Self { is_rehearsal: true, ..self }
    }

    pub async fn hold(mut self, origin: &Origin) -> Finding {
        let Self { controller, version, feed, event, .. } = self;
        let (object, cluster) = (event.object(), &feed.cluster_name);
        let served = version.watches.served_by(feed);
        let served = served.as_deref().unwrap_or_default();
        let route_of = |number: usize| {
            Some(&version.description.watches[number].route).filter(|route| match route {
                Route::None {} => false,
                Route::Map { .. } => true,
                _ => !matches!(origin, Origin::Retry(_)),
            })
        };
        let find_readers = || match origin {
            Origin::Change(_) => controller.subscriptions.lock().readers(feed, event.versions()),
            _ => HashSet::new(),
        };
        // With a watch to wake, the readers need not be looked up for an event that is then refused.
        let readers = served.iter().all(|number| route_of(*number).is_none()).then(find_readers);
        let access = Access::to(cluster, "watch", object.resource(), object.namespace(), object.name());
        if readers.as_ref().is_some_and(HashSet::is_empty) || !controller.allows(version, &access) {
            return self.finding;
        }
        self.finding.is_heeded = true;
        self.finding.ends_a_key = matches!(event, Event::Delete { .. })
            && served.iter().any(|number| route_of(*number) == Some(&Route::Own {}));

        let must_pass = self.awaits_our_finalizer();
        if !must_pass && let Some(name) = self.first_to_refuse(&version.by_kind).await {
            self.finding.refused_by = Some(name.clone());
            return self.finding;
        }
        self.finding.keys.extend(readers.unwrap_or_else(find_readers).iter().map(|key| Key::clone(key)));
        let (mut refused_own, mut refused_other) = (None, None);
        for &number in served {
            let Some(route) = route_of(number) else { continue };
            let refusal = if must_pass { None } else { self.first_to_refuse(&version.by_watch[number]).await };
            match (refusal, route) {
                (None, _) => self.follow(route).await,
                (Some(_), Route::Own {}) => refused_own = refused_own.or(refusal),
                (Some(_), _) => refused_other = refused_other.or(refusal),
            }
        }
        let refusal = match &self.finding.keys {
            keys if keys.is_empty() => refused_own.or(refused_other),
            keys => refused_own.filter(|_| !keys.contains(&Key::of(cluster, object))),
        };
        Finding { refused_by: refusal.cloned(), ..self.finding }
    }

    /// Whether the event would reach the keys that read its object, were there any.
    pub async fn for_readers(mut self) -> Finding {
        let (version, object) = (self.version, self.event.object());
        let access = Access::to(&self.feed.cluster_name, "watch", object.resource(), object.namespace(), object.name());
        self.finding.is_heeded = self.controller.allows(version, &access);
        if self.finding.is_heeded && !self.awaits_our_finalizer() {
            self.finding.refused_by = self.first_to_refuse(&version.by_kind).await.cloned();
        }
        self.finding
    }

    /// Where the watches would send the event if no predicate stood in the way.
    pub async fn trace_routes(mut self) -> Finding {
        let (version, served) = (self.version, self.version.watches.served_by(self.feed).unwrap_or_default());
        for &number in served.iter() {
            self.follow(&version.description.watches[number].route).await;
        }
        self.finding
    }

    /// If a predicate could hide such an object, its deletion would hang for ever.
    fn awaits_our_finalizer(&self) -> bool {
        let (object, ours) = (self.event.object(), &self.version.description.finalizers);
        object.is_deleting() && !ours.is_empty() && object.details().finalizers.iter().any(|held| ours.contains(held))
    }

    async fn first_to_refuse(&mut self, chain: &'a Chain) -> Option<&'a SmolStr> {
        for predicate in chain.predicates() {
            if predicate.applies_to(self.event) && !self.passes(predicate).await {
                return Some(&predicate.name);
            }
        }
        None
    }

    /// One that fails lets the event through: a needless reconcile is better than a missed one.
    async fn passes(&mut self, Predicate { name, test, verdicts, .. }: &Predicate) -> bool {
        let (cluster, event) = (&self.feed.cluster_name, self.event);
        let verdict = match test {
            Test::Builtin(builtin) => Ok(builtin.accepts(event)),
            Test::Guest { guest, callback } => guest.accept(self.world(), callback, cluster, event).await,
        };
        if !self.is_rehearsal {
            activity::judged(name, cluster, event, &verdict);
            match &verdict {
                Ok(true) => verdicts.accepted.inc(),
                Ok(false) => verdicts.rejected.inc(),
                Err(fault) => {
                    self.world().report(format_args!("the predicate {name} failed, so the event passes"), event, fault);
                    self.note_trap(name, fault);
                    verdicts.failed.inc()
                }
            };
        }
        if verdict.is_err() {
            self.finding.failed_predicate = Some(name.clone());
        }
        verdict.unwrap_or(true)
    }

    async fn follow(&mut self, route: &Route) {
        match self.route(route).await {
            Ok(keys) => self.finding.keys.extend(keys),
            Err(fault) => {
                self.note_trap("map", &fault);
                self.finding.map_fault = Some(fault);
            }
        }
    }

    async fn route(&mut self, route: &Route) -> Result<Vec<Key>, Fault> {
        let Self { controller, version, feed, event, .. } = *self;
        let cluster = &feed.cluster_name;
        Ok(match route {
            Route::None {} => Vec::new(),
            Route::Own {} => {
                let key = Key::of(cluster, event.object());
                // The name now stands for another object, or for none.
                if matches!(event, Event::Create { initial_list: false, .. } | Event::Delete { .. }) {
                    controller.queue.reset_backoff(&key);
                }
                vec![key]
            }
            Route::Owner { group, kind, any_owner } => {
                let template =
                    Key { cluster: cluster.clone(), group: group.clone(), kind: kind.clone(), ..Key::default() };
                let catalog = version.clusters[cluster].cluster.current_catalog();
                event
                    .versions()
                    .flat_map(|object| routes::by_reference(object, &template, *any_owner, &catalog))
                    .collect()
            }
            Route::OwnerLabel {} | Route::Children {} => {
                event.versions().filter_map(|object| routes::by_label(object, &controller.name)).collect()
            }
            Route::Map { callback } => {
                let keys = version.reconciler.map(self.world(), callback, cluster, event).await?;
                keys.iter()
                    .try_for_each(|key| controller.check_room_for(key))
                    .map_err(|full| Fault::refused(full.message))?;
                keys
            }
        })
    }

    fn note_trap(&mut self, culprit: &str, fault: &Fault) {
        if fault.kind != FaultKind::Refused {
            self.finding.trap = Some(format!("{culprit} {fault}"));
        }
    }

    fn world(&mut self) -> Arc<Live> {
        self.world.get_or_insert_with(|| Live::for_event(self.controller, self.version)).clone()
    }
}
