//! Finds the keys that one event wakes in one version of a plugin. It changes nothing, so `explain`
//! and `diff` can call it as the dispatcher does.
//!
//! Most events end at a predicate, so up to there nothing is allocated that a guest does not need.

use std::{collections::HashSet, sync::Arc};

use pintle_core::{
    Event, Key,
    description::{Description, Route},
};
use smallvec::SmallVec;
use smol_str::SmolStr;

use super::{Chain, Test, routes};
use crate::{
    fault::{Fault, FaultKind},
    keys::{Canary, Concerned},
};

/// `G` is a guest that can run a predicate.
pub struct EventHandler<G> {
    pub controller: SmolStr,
    pub description: Arc<Description>,
    /// The predicates that name kinds. They gate subscriptions too.
    pub by_kind: Chain<G>,
    /// One chain for each of the description's watches.
    pub by_watch: Vec<Chain<G>>,
}

#[derive(Clone, Copy)]
pub struct Delivery<'a> {
    pub cluster: &'a SmolStr,
    pub event: &'a Event,
    /// The numbers of the watches that its informer serves.
    pub watches: &'a [usize],
    pub audience: Audience,
}

/// Whom an event is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    /// The object changed: the watches, and the keys that have read it.
    All,
    /// It is only shown again, so nothing that was read has changed.
    Watches,
    /// The watches that route to `map`, which has failed on it.
    Mappers,
    /// A key that might have read it. This asks only whether the predicates would let it through.
    AnyReader,
    /// The watches, as if they had no predicates.
    Unfiltered,
}

/// What the handler has to ask about one event.
pub trait Lookups<G> {
    /// Whether the grants allow a watch of its object.
    fn is_granted(&self) -> bool;

    /// The keys that have read its object, and looked at something that it changes.
    fn readers(&self) -> Concerned;

    /// None if the kind is not served.
    fn is_namespaced(&self, group: &str, kind: &str) -> Option<bool>;

    fn accept(&self, guest: &G, callback: &str) -> impl Future<Output = Result<bool, Fault>> + Send;

    fn map(&self, callback: &str) -> impl Future<Output = Result<Vec<Key>, Fault>> + Send;
}

#[derive(Default)]
pub struct Routing {
    /// Whether the event could have woken a key. If not, no predicate was asked.
    pub is_relevant: bool,
    pub keys: HashSet<Key>,
    /// Those of the keys that no route gave.
    pub readers: Concerned,
    /// A predicate kept a change from the object's readers.
    pub is_hidden_from_readers: bool,
    /// Of each predicate that was asked, in order.
    pub verdicts: SmallVec<[Verdict; 2]>,
    /// The predicate that kept it from the object's own key, or from all.
    pub refused_by: Option<SmolStr>,
    /// The object is a key, and has been deleted.
    pub ends_a_key: bool,
    /// The object's key is woken, and its name now stands for another object or for none.
    pub resets_backoff: bool,
    pub map_fault: Option<Fault>,
}

pub struct Verdict {
    pub predicate: SmolStr,
    pub result: Result<bool, Fault>,
}

impl<G> EventHandler<G> {
    pub async fn handle(&self, delivery: Delivery<'_>, lookups: &impl Lookups<G>) -> Routing {
        let Delivery { cluster, event, watches, audience } = delivery;
        let mut routing = Routing::default();
        let route_of = |number: usize| match (&self.description.watches[number].route, audience) {
            (Route::None {}, _) | (_, Audience::AnyReader) => None,
            (route, Audience::Mappers) if !matches!(route, Route::Map { .. }) => None,
            (route, _) => Some(route),
        };
        let find_readers = || if audience == Audience::All { lookups.readers() } else { Concerned::new() };
        // With a watch to wake, the readers need not be looked up for an event that is then refused.
        let readers = watches.iter().all(|number| route_of(*number).is_none()).then(find_readers);
        let is_unread = audience != Audience::AnyReader && readers.as_ref().is_some_and(Concerned::is_empty);
        if is_unread || !lookups.is_granted() {
            return routing;
        }
        routing.is_relevant = true;
        routing.ends_a_key = matches!(event, Event::Delete { .. })
            && watches.iter().any(|number| route_of(*number) == Some(&Route::Own {}));

        let is_filtered = audience != Audience::Unfiltered && !self.awaits_our_finalizer(event);
        if is_filtered && let Some(name) = first_to_refuse(&self.by_kind, event, lookups, &mut routing).await {
            let is_hidden_from_readers = audience == Audience::All;
            return Routing { refused_by: Some(name.clone()), is_hidden_from_readers, ..routing };
        }
        let (mut refused_own, mut refused_other) = (None, None);
        for &number in watches {
            let Some(route) = route_of(number) else { continue };
            let refusal = match is_filtered {
                true => first_to_refuse(&self.by_watch[number], event, lookups, &mut routing).await,
                false => None,
            };
            match (refusal, route) {
                (None, _) => self.follow(route, delivery, lookups, &mut routing).await,
                (Some(_), Route::Own {}) => refused_own = refused_own.or(refusal),
                (Some(_), _) => refused_other = refused_other.or(refusal),
            }
        }
        routing.readers = readers.unwrap_or_else(find_readers);
        routing.readers.retain(|key, _| routing.keys.insert(Key::clone(key)));
        let refusal = match &routing.keys {
            keys if keys.is_empty() => refused_own.or(refused_other),
            keys => refused_own.filter(|_| !keys.contains(&Key::of(cluster, event.object()))),
        };
        Routing { refused_by: refusal.cloned(), ..routing }
    }

    pub fn chains(&self) -> impl Iterator<Item = &Chain<G>> {
        self.by_watch.iter().chain([&self.by_kind])
    }

    /// If a predicate could hide such an object, its deletion would hang for ever.
    fn awaits_our_finalizer(&self, event: &Event) -> bool {
        let (object, ours) = (event.object(), &self.description.finalizers);
        object.is_deleting() && !ours.is_empty() && object.details().finalizers.iter().any(|held| ours.contains(held))
    }

    async fn follow(&self, route: &Route, delivery: Delivery<'_>, lookups: &impl Lookups<G>, routing: &mut Routing) {
        let Delivery { cluster, event, .. } = delivery;
        match route {
            Route::None {} => {}
            Route::Own {} => {
                routing.resets_backoff =
                    matches!(event, Event::Create { initial_list: false, .. } | Event::Delete { .. });
                routing.keys.insert(Key::of(cluster, event.object()));
            }
            Route::Owner { group, kind, any_owner } => {
                // A reference does not say whether its owner is namespaced.
                let Some(is_namespaced) = lookups.is_namespaced(group, kind) else { return };
                let like = Key { cluster: cluster.clone(), group: group.clone(), kind: kind.clone(), ..Key::default() };
                for object in event.versions() {
                    routing.keys.extend(routes::by_reference(object, &like, is_namespaced, *any_owner));
                }
            }
            Route::OwnerLabel {} | Route::Children {} => {
                routing.keys.extend(event.versions().filter_map(|object| routes::by_label(object, &self.controller)));
            }
            Route::Map { callback } => match lookups.map(callback).await {
                Ok(keys) => routing.keys.extend(keys),
                Err(fault) => routing.map_fault = Some(fault),
            },
        }
    }
}

/// One that fails lets the event through: a needless reconcile is better than a missed one.
async fn first_to_refuse<'a, G>(
    chain: &'a Chain<G>,
    event: &Event,
    lookups: &impl Lookups<G>,
    routing: &mut Routing,
) -> Option<&'a SmolStr> {
    for predicate in chain.predicates() {
        let result = match &predicate.test {
            _ if !predicate.applies_to(event) => continue,
            Test::Builtin(builtin) => Ok(builtin.accepts(event)),
            Test::Guest { guest, callback } => lookups.accept(guest, callback).await,
        };
        let refuses = matches!(result, Ok(false));
        routing.verdicts.push(Verdict { predicate: predicate.name.clone(), result });
        if refuses {
            return Some(&predicate.name);
        }
    }
    None
}

impl Routing {
    /// The predicates that failed, and so let the event through.
    pub fn failed_predicates(&self) -> impl Iterator<Item = (&SmolStr, &Fault)> {
        self.verdicts.iter().filter_map(|verdict| Some((&verdict.predicate, verdict.result.as_ref().err()?)))
    }

    /// Joins the routings of the running version and of a canary, so that each wakes only its own keys.
    /// A trap that only the canary has counts against it. `object` is the event's.
    pub fn split<V>(mut old: Self, mut new: Self, object: &Key, canary: &mut Canary<V>, wakes_old: bool) -> Self {
        if let (Some(trap), None) = (new.last_trap(), old.last_trap()) {
            canary.mark_failed(object, &trap);
        }
        if !wakes_old {
            old = Self::default();
        }
        new.keys.retain(|key| canary.has(key));
        new.readers.retain(|key, _| canary.has(key));
        old.keys.retain(|key| !canary.has(key));
        old.readers.retain(|key, _| !canary.has(key));
        let (mut own, other) = if canary.has(object) { (new, old) } else { (old, new) };
        own.keys.extend(other.keys);
        own.readers.extend(other.readers);
        own.is_hidden_from_readers |= other.is_hidden_from_readers;
        own.ends_a_key |= other.ends_a_key;
        own.resets_backoff |= other.resets_backoff;
        Self { map_fault: own.map_fault.or(other.map_fault), ..own }
    }

    pub fn last_trap(&self) -> Option<String> {
        let predicates = self.failed_predicates().map(|(name, fault)| (name.as_str(), fault));
        let faults = predicates.chain(self.map_fault.iter().map(|fault| ("map", fault)));
        let (culprit, fault) = faults.filter(|(_, fault)| fault.kind != FaultKind::Refused).last()?;
        Some(format!("{culprit} {fault}"))
    }
}
