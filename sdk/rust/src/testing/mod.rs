//! Unit tests for plugins: an in-memory cluster and clock, under plain `cargo test`.
//!
//! ```
//! use pintle_sdk::k8s_openapi::api::core::v1::ConfigMap;
//! use pintle_sdk::prelude::*;
//! use pintle_sdk::serde_json::json;
//! use pintle_sdk::testing::TestCluster;
//!
//! #[controller]
//! fn stamper() -> Controller {
//!     Controller::of::<ConfigMap>(|cx, map| {
//!         if map.label("seen").is_none() {
//!             cx.patch(map, &json!({"metadata": {"labels": {"seen": "yes"}}}))?;
//!         }
//!         Ok(Action::Done)
//!     })
//! }
//!
//! let cluster = TestCluster::new();
//! let map = cluster.put(ConfigMap { metadata: named("shop", "prices"), ..Default::default() });
//! cluster.load(stamper, json!({})).unwrap().settle().unwrap();
//! assert_eq!(cluster.get(&map)["metadata"]["labels"]["seen"], "yes");
//! ```
//!
//! It models UIDs, resource versions, generations, preconditions, dry runs, finalizers, selectors,
//! the status subresource, a cache that lags, the garbage collector and the host's rules for children.
//! Shared cases hold it and a real API server to the same answers.
//!
//! It does not model grants, `allowedHosts`, subscriptions, back-off, the built-in predicates,
//! validation, defaults, foreground deletion, conversion between versions, strategic patches or
//! other subresources. An apply replaces lists whole, and never conflicts with another manager.
//! Every kind and namespace exists, and every kind has a status subresource. Nothing runs by
//! itself, and predicates, mappers and webhooks run only when a test asks them.

mod apply;
mod carry_over;
mod children;
mod edits;
mod handle;
mod hooks;
mod outside;
mod recording;
mod store;
mod world;

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use self::handle::Json;
pub use self::hooks::{Admitted, TestRequest};
pub use self::recording::{Departure, Recording, Replay};
pub use self::world::{RecordedEvent, Request};
use self::world::{Run, World};
use crate::backend::{Level, Propagation, ServedKind, WriteOptions, native};
use crate::controller::{Action, Running};
use crate::model::{AnyObject, Error, Event, Key, Kind, Object, Result};
use crate::plugin::{ControllerFn, Plugin, PredicateFn};

/// More rounds of writes than this mean that the controller never comes to rest.
const MAX_ROUNDS: usize = 50;

/// The cluster that this thread's plugin code talks to, until another is made. The controller's
/// name is `test`. Its methods act as a user would, and panic where the server would refuse.
pub struct TestCluster(Rc<World>);

impl Default for TestCluster {
    fn default() -> Self {
        Self::new()
    }
}

/// Loading plugins.
impl TestCluster {
    pub fn new() -> Self {
        let world = Rc::new(World::default());
        native::CURRENT.set(Some(world.clone()));
        Self(world)
    }

    /// Loads a `#[controller]` function. An error is what would refuse the load.
    pub fn load<S>(&self, controller: impl ControllerFn<S>, config: Value) -> Result<TestController> {
        self.0.state().config = config;
        let Plugin::Controller(running) = controller.load()?.0 else { unreachable!() };
        Ok(TestController { running, world: self.0.clone() })
    }

    /// Loads a `#[predicate]` function.
    pub fn load_predicate<S>(&self, predicate: impl PredicateFn<S>, config: Value) -> Result<TestPredicate> {
        self.0.state().config = config;
        Ok(TestPredicate(predicate.load()?.0))
    }
}

/// Objects.
impl TestCluster {
    /// Creates or replaces an object, status and all. It may be typed, or JSON.
    pub fn put(&self, object: impl Serialize) -> Key {
        self.put_in("", object)
    }

    /// As [`put`](Self::put), in a named cluster.
    pub fn put_in(&self, cluster: &str, object: impl Serialize) -> Key {
        let object = Json::new(cluster, object);
        let key = Object::new(object.clone()).key();
        self.0.state().store.put(&key, object.value, self.0.time());
        key
    }

    /// A merge patch of any part of the object.
    pub fn patch(&self, key: &Key, patch: Value) {
        let mut object = self.get(key);
        assert!(!object.is_null(), "there is no {key}");
        json_patch::merge(&mut object, &patch);
        self.put_in(&key.cluster, object);
    }

    /// An object with finalizers stays until the last is removed. Then the garbage collector deletes
    /// the objects that only it owned.
    pub fn delete(&self, key: &Key) {
        self.delete_with(key, Propagation::Background);
    }

    /// Deletes as `kubectl delete --cascade=orphan` does.
    pub fn orphan(&self, key: &Key) {
        self.delete_with(key, Propagation::Orphan);
    }

    fn delete_with(&self, key: &Key, propagation: Propagation) {
        let options = WriteOptions { propagation: Some(propagation), ..WriteOptions::default() };
        self.0.state().store.delete(key, &options, self.0.time()).unwrap();
    }

    /// `null` if there is no such object, so that indexing goes on working.
    pub fn get(&self, key: &Key) -> Value {
        self.0.state().store.objects.get(key).cloned().unwrap_or_default()
    }

    /// The objects of a kind or pattern, in every cluster.
    pub fn keys(&self, kind: &Kind) -> Vec<Key> {
        self.0.state().store.objects.keys().filter(|key| kind.matches(&key.kind())).cloned().collect()
    }

    /// Has [`Cluster::kinds`](crate::Cluster::kinds) list a kind, as granted and synced. Serving
    /// it again adds a version, which is less preferred.
    pub fn serve(&self, kind: &Kind, plural: &str, namespaced: bool) {
        let served = &mut self.0.state().served;
        if let Some(known) = served.iter_mut().find(|it| it.kind.group == kind.group && it.plural == plural) {
            return known.versions.push(kind.version.clone());
        }
        let verbs = ["create", "delete", "get", "list", "patch", "update", "watch"];
        served.push(ServedKind {
            kind: kind.clone(),
            plural: plural.into(),
            namespaced,
            versions: vec![kind.version.clone()],
            verbs: verbs.map(Into::into).into(),
            crd_labels: None,
            stale: false,
            granted: true,
            forbidden: false,
            synced: true,
        });
    }

    /// Gives the CRD of a [served](Self::serve) kind just these labels.
    pub fn label_crd(&self, kind: &Kind, labels: &[(&str, &str)]) {
        let served = &mut self.0.state().served;
        let served = served.iter_mut().find(|it| kind.matches(&it.kind)).expect("the kind must be served first");
        served.crd_labels = Some(labels.iter().map(|&(key, value)| (key.into(), value.into())).collect());
    }
}

/// Time and trouble.
impl TestCluster {
    /// The clock starts at 2030-01-01T00:00:00Z, and moves only here.
    pub fn advance(&self, time: Duration) {
        self.0.elapsed.set(self.0.elapsed.get() + time);
    }

    /// From now on, cached reads see the objects as they are at this moment. As in the host, a
    /// reconcile that read something stale prunes nothing, and its key then reads from the server.
    pub fn freeze_cache(&self) {
        let state = &mut *self.0.state();
        state.bypassing.clear();
        state.frozen = Some(state.store.objects.clone());
    }

    pub fn thaw_cache(&self) {
        self.0.state().frozen = None;
    }

    /// Runs before each read and write of the plugin, in place of any earlier hook. An error fails
    /// the request. The hook may also change the cluster, to stage a race.
    pub fn intercept(&self, hook: impl Fn(&TestCluster, &Request) -> Result<()> + 'static) {
        let world = Rc::downgrade(&self.0);
        let hook = move |request: &Request| hook(&Self(world.upgrade().expect("it is calling")), request);
        self.0.state().hook = Some(Rc::new(hook));
    }
}

/// What the plugin did. Each `take_` gives what is new since it was last called.
impl TestCluster {
    /// The writes that were sent, failed ones too, such as `apply ConfigMap shop/prices`.
    pub fn take_writes(&self) -> Vec<String> {
        std::mem::take(&mut self.0.state().writes)
    }

    pub fn take_events(&self) -> Vec<RecordedEvent> {
        std::mem::take(&mut self.0.state().events)
    }

    pub fn take_log(&self) -> Vec<(Level, String)> {
        std::mem::take(&mut self.0.state().log)
    }

    /// With their delays.
    pub fn take_enqueued(&self) -> Vec<(Key, Duration)> {
        std::mem::take(&mut self.0.state().enqueued)
    }

    /// A counter or gauge.
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        self.0.state().metrics.get(&world::series(name, labels)).copied()
    }
}

/// An object for an [`Event`], from a typed one or from JSON.
pub fn object(object: impl Serialize) -> Object {
    Object::new(Json::new("", object))
}

/// A loaded predicate.
pub struct TestPredicate(Plugin);

impl TestPredicate {
    pub fn accepts(&self, event: &Event) -> Result<bool> {
        let Plugin::Predicate(accept) = &self.0 else { unreachable!() };
        accept(event)
    }
}

/// A loaded controller.
pub struct TestController {
    running: Box<Running>,
    world: Rc<World>,
}

impl TestController {
    /// What it tells the host to watch.
    pub fn description(&self) -> Value {
        serde_json::from_str(&self.running.description).expect("the SDK wrote it")
    }

    pub fn reconcile(&self, key: &Key) -> Result<Action> {
        self.run(key, None)
    }

    /// A reconcile that gets these events from [`Context::changes`](crate::Context::changes). Any other gets none.
    pub fn reconcile_changes(&self, key: &Key, changes: Vec<Event>) -> Result<Action> {
        self.run(key, Some(changes))
    }

    fn run(&self, key: &Key, changes: Option<Vec<Event>>) -> Result<Action> {
        self.world.state().run = Run::new(key.clone(), self.running.declared.clone(), changes);
        let result = self.running.reconcile(key);
        self.world.state().run = Run::default();
        result
    }

    /// Reconciles every object of the primary watches, the owner of every child, and every key
    /// enqueued with no delay, until a round changes nothing. The error is that round's first.
    pub fn settle(&self) -> Result<()> {
        for _ in 0..MAX_ROUNDS {
            let before = self.world.state().store.version;
            let results: Vec<_> = self.due().iter().map(|key| self.reconcile(key)).collect();
            let state = self.world.state();
            if state.store.version == before && state.enqueued.iter().all(|(_, delay)| !delay.is_zero()) {
                return results.into_iter().try_for_each(|result| result.map(drop));
            }
        }
        Err(Error::new("NeverSettles", format!("the controller is still busy after {MAX_ROUNDS} rounds")))
    }

    fn due(&self) -> BTreeSet<Key> {
        let mut state = self.world.state();
        let enqueued = state.enqueued.extract_if(.., |(_, delay)| delay.is_zero());
        let mut due: BTreeSet<_> = enqueued.map(|(key, _)| key).collect();
        let objects = &state.store.objects;
        let is_primary = |key: &&Key| self.running.declared.primaries.iter().any(|(scope, _)| scope.covers(key));
        due.extend(objects.keys().filter(is_primary).cloned());
        due.extend(objects.values().filter_map(|value| children::marked_owner(&object(value))));
        due
    }

    /// Asks the closure that [`Predicate::new`](crate::Predicate::new) gave this name.
    pub fn accepts(&self, predicate: &str, event: &Event) -> Result<bool> {
        self.running.accept(predicate, event)
    }

    /// Puts a request to the hooks of its kind and version: first those that mutate, then those that
    /// validate. It stores nothing. An error is a hook's failure, and no refusal.
    pub fn admit(&self, request: TestRequest) -> Result<Admitted> {
        hooks::admit(&self.running, request)
    }

    /// Converts an object to a version such as `v2`, directly or by way of one other.
    pub fn convert(&self, object: impl Serialize, version: &str) -> Result<Value> {
        hooks::convert(&self.running, Json::new("", object).value, version)
    }

    /// Asks a watch's map function. The first is named `map`, the second `map-2`, and so on.
    pub fn map(&self, mapper: &str, event: &Event) -> Result<Vec<Key>> {
        self.running.map(mapper, event)
    }
}
