//! Watches: which objects, which of their events, and whom those wake.

use std::rc::Rc;

use serde_json::{Value, json};

use super::{Callbacks, Predicate, register};
use crate::backend::ReadOptions;
use crate::client::{EveryKind, Kinds, Scope};
use crate::model::{Event, Key, Kind, Resource, Result, Selector};

pub(super) type Map = Rc<dyn Fn(&Event) -> Result<Vec<Key>>>;

/// A stream of events, to give to a [`Controller`](super::Controller).
#[derive(Clone)]
#[must_use]
pub struct Watch {
    pub(super) scope: Scope,
    pub(super) route: Option<Route>,
    pub(super) prune_on_leave: bool,
    predicates: Vec<Predicate>,
}

#[derive(Clone)]
pub(super) enum Route {
    None,
    Children,
    OwnerLabel,
    Owner { kind: Kind, any: bool },
    Map(Map),
}

impl Watch {
    pub fn of<T: Resource>() -> Self {
        Self::kind(&Kind::of::<T>())
    }

    /// The controller does not run until this kind is served and synced.
    pub fn kind(kind: &Kind) -> Self {
        Self::new(Kinds::One(kind.clone()))
    }

    pub fn every(kinds: EveryKind) -> Self {
        Self::new(Kinds::Every(kinds))
    }

    fn new(kinds: Kinds) -> Self {
        let (cluster, namespace) = Default::default();
        let scope = Scope { cluster, kinds, namespace, options: ReadOptions::default() };
        Self { scope, route: None, prune_on_leave: false, predicates: Vec::new() }
    }

    /// One of the manifest's `clusters`.
    pub fn in_cluster(mut self, cluster: &str) -> Self {
        self.scope.cluster = cluster.into();
        self
    }

    /// With [`every`](Self::every), this leaves out the cluster-scoped kinds.
    pub fn in_namespace(mut self, namespace: &str) -> Self {
        self.scope.namespace = namespace.into();
        self
    }

    /// The server sends only matching objects. One that stops matching is deleted, as far as the
    /// watch can tell.
    pub fn labels(mut self, selector: &Selector) -> Self {
        self.scope.options.label_selector = selector.to_string();
        self
    }

    /// As [`labels`](Self::labels), for the fields that the server indexes: `spec.nodeName=a`.
    pub fn fields(mut self, selector: &str) -> Self {
        self.scope.options.field_selector = selector.into();
        self
    }

    /// For a primary watch: an object that leaves the selectors loses its children, as if it had been
    /// deleted. Without this it keeps them.
    pub fn prune_on_leave(mut self) -> Self {
        self.prune_on_leave = true;
        self
    }

    pub fn metadata_only(mut self) -> Self {
        self.scope.options.metadata_only = true;
        self
    }

    /// Keeps `metadata.managedFields`.
    pub fn managed_fields(mut self) -> Self {
        self.scope.options.managed_fields = true;
        self
    }

    /// Gates this watch alone. With several, the first "no" ends it.
    pub fn filter(mut self, predicate: Predicate) -> Self {
        self.predicates.push(predicate);
        self
    }

    /// Wakes the object's controlling owner, if that is of this kind.
    pub fn to_owner(self, kind: &Kind) -> Self {
        self.routed(Route::Owner { kind: kind.clone(), any: false })
    }

    /// Wakes each of the object's owners of this kind.
    pub fn to_every_owner(self, kind: &Kind) -> Self {
        self.routed(Route::Owner { kind: kind.clone(), any: true })
    }

    /// Wakes the owner that the marks of [`Children`](crate::Children) name.
    pub fn to_marked_owner(self) -> Self {
        self.routed(Route::OwnerLabel)
    }

    /// Wakes one key, whatever the event.
    pub fn to_key(self, key: Key) -> Self {
        self.map(move |_| Ok(vec![key.clone()]))
    }

    /// Wakes the keys that the function returns. It may read through a [`Cluster`](crate::Cluster).
    /// After an error, the host tries the event again later.
    pub fn map(self, map: impl Fn(&Event) -> Result<Vec<Key>> + 'static) -> Self {
        self.routed(Route::Map(Rc::new(map)))
    }

    fn routed(self, route: Route) -> Self {
        Self { route: Some(route), ..self }
    }

    pub(super) fn describe(&self, callbacks: &mut Callbacks) -> Result<Value> {
        let Scope { cluster, kinds, namespace, options } = &self.scope;
        let mut watch = serde_json::to_value(options)?;
        let (member, mut kinds) = match kinds {
            Kinds::One(kind) => ("kind", json!(kind)),
            Kinds::Every(every) => ("everyKind", json!(every)),
        };
        if !cluster.is_empty() {
            kinds["cluster"] = json!(cluster);
        }
        watch[member] = kinds;
        if !namespace.is_empty() {
            watch["namespace"] = json!(namespace);
        }
        if self.prune_on_leave {
            watch["pruneOnLeave"] = true.into();
        }
        let predicates = self.predicates.iter().map(|predicate| predicate.describe(callbacks));
        watch["predicates"] = predicates.collect::<Result<_>>()?;
        watch["route"] = match &self.route {
            None => json!({ "to": "self" }),
            Some(Route::None) => json!({ "to": "none" }),
            Some(Route::Children) => json!({ "to": "children" }),
            Some(Route::OwnerLabel) => json!({ "to": "owner-label" }),
            Some(Route::Owner { kind, any }) => {
                json!({ "to": "owner", "group": kind.group, "kind": kind.kind, "anyOwner": any })
            }
            Some(Route::Map(map)) => {
                json!({ "to": "map", "callback": register(&mut callbacks.mappers, "map", map.clone()) })
            }
        };
        Ok(watch)
    }
}
