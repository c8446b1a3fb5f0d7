//! A declared controller at work: its description, its callbacks, and a key's way to its function.

use std::any::Any;
use std::rc::Rc;

use serde_json::json;

use super::{Action, Callbacks, Context, Controller, OnKey, OnObject, Primary, Reconciler};
use crate::client::{Cluster, NOTES, Scope};
use crate::model::{AnyObject, Error, Event, Key, Object, Result};
use crate::runtime;

pub(crate) struct Running {
    pub description: String,
    callbacks: Callbacks,
    /// Watches of one kind come before wildcards, so that they get the keys that both cover.
    primaries: Vec<Primary>,
    other_keys: Option<OnKey>,
    owned: Rc<[Scope]>,
    config: &'static dyn Any,
}

impl Running {
    pub fn new(controller: Controller, config: &'static dyn Any) -> Result<Self> {
        if let Some(mistake) = controller.mistake {
            return Err(mistake);
        }
        let mut callbacks = Callbacks::default();
        let description = describe(&controller, &mut callbacks)?;
        let Controller { mut primaries, other_keys, owned, .. } = controller;
        let wildcards: Vec<_> = primaries.extract_if(.., |it| it.watch.scope.is_wildcard()).collect();
        primaries.extend(wildcards);
        Ok(Self { description, callbacks, primaries, other_keys, owned: owned.into(), config })
    }

    #[cfg(not(target_family = "wasm"))]
    pub fn is_primary(&self, key: &Key) -> bool {
        self.primaries.iter().any(|primary| primary.watch.scope.covers(key))
    }

    pub fn accept(&self, callback: &str, event: &Event) -> Result<bool> {
        find(&self.callbacks.predicates, callback)?(event)
    }

    pub fn map(&self, callback: &str, event: &Event) -> Result<Vec<Key>> {
        find(&self.callbacks.mappers, callback)?(event)
    }

    pub fn reconcile(&self, key: &Key) -> Result<Action> {
        NOTES.take();
        let mut cx = Context {
            key: key.clone(),
            cluster: Cluster::named(&key.cluster),
            config: self.config,
            watched: None,
            owned: self.owned.clone(),
        };
        for primary in self.primaries.iter().filter(|it| it.watch.scope.covers(key)) {
            cx.watched = Some(primary.watch.scope.clone());
            match &primary.reconciler {
                Reconciler::Keys(reconcile) => return reconcile(&cx, key),
                Reconciler::Objects { reconcile, finalize } => {
                    if let Some(object) = cx.object::<Object>()? {
                        return reconcile_object(&cx, object, reconcile, finalize.as_ref());
                    }
                }
            }
        }
        if cx.watched.is_some() {
            return cx.children_of(key).sync().map(|_| Action::Done);
        }
        match &self.other_keys {
            Some(reconcile) => reconcile(&cx, key),
            None => {
                // Routine after a swap that dropped a watch: the host queues every key that it knew.
                runtime::debug("no primary watch covers this key");
                Ok(Action::Done)
            }
        }
    }
}

fn describe(controller: &Controller, callbacks: &mut Callbacks) -> Result<String> {
    let mut watches = Vec::new();
    for watch in controller.primaries.iter().map(|it| &it.watch).chain(&controller.secondaries) {
        watches.push(watch.describe(callbacks)?);
    }
    let mut gates = Vec::new();
    for (kinds, predicate) in &controller.gates {
        let mut gate = predicate.describe(callbacks)?;
        gate["kinds"] = json!(kinds);
        gates.push(gate);
    }
    let mut description = json!({
        "watches": watches,
        "predicates": gates,
        "finalizers": controller.finalizers,
        "grants": controller.grants,
    });
    if let Some(period) = controller.resync {
        let seconds = period.as_secs() + u64::from(period.subsec_nanos() > 0);
        description["resyncSeconds"] = seconds.max(1).into();
    }
    Ok(description.to_string())
}

fn reconcile_object(
    cx: &Context,
    object: Object,
    reconcile: &OnObject,
    finalize: Option<&(String, OnObject)>,
) -> Result<Action> {
    let Some((finalizer, cleanup)) = finalize else {
        return reconcile(cx, &object);
    };
    if !object.deleting() {
        return reconcile(cx, &cx.hold(&object, finalizer)?.unwrap_or(object));
    }
    if !object.has_finalizer(finalizer) {
        return Ok(Action::Done);
    }
    let action = cleanup(cx, &object)?;
    if action == Action::Done {
        cx.remove_finalizer(&object, finalizer)?;
    }
    Ok(action)
}

fn find<'a, F>(table: &'a [(String, F)], name: &str) -> Result<&'a F> {
    let found = table.iter().find(|(it, _)| it == name).map(|(_, function)| function);
    found.ok_or_else(|| Error::new("InvalidArgument", format!("the controller has no callback {name:?}")))
}
