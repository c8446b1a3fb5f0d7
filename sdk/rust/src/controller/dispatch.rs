//! A declared controller at work: its description, its callbacks, and a key's way to its function.

use std::any::Any;
use std::rc::Rc;

use serde_json::json;

use super::hooks::Hook;
use super::{Action, Callbacks, Context, Controller, OnKey, Primary, Reconciler, Route};
use crate::backend::backend;
use crate::client::{Cluster, NOTES, Scope};
use crate::model::{AnyObject, Error, Event, FromObject, Key, Object, Result};
use crate::runtime;

pub(crate) struct Running {
    pub description: String,
    callbacks: Callbacks,
    /// Watches of one kind come before wildcards, so that they get the keys that both cover.
    primaries: Vec<Primary>,
    other_keys: Option<OnKey>,
    pub declared: Rc<Declarations>,
    pub hooks: Vec<Hook>,
    pub config: &'static dyn Any,
}

/// The parts of the description by which the host keeps children. The test kit does too.
#[derive(Default)]
pub(crate) struct Declarations {
    /// Each with whether it prunes on leave.
    #[cfg(not(target_family = "wasm"))]
    pub primaries: Vec<(Scope, bool)>,
    pub children: Vec<Scope>,
    pub finalizers: Vec<String>,
}

impl Running {
    pub fn new(controller: Controller, config: &'static dyn Any) -> Result<Self> {
        if let Some(mistake) = controller.mistake {
            return Err(mistake);
        }
        let mut callbacks = Callbacks::default();
        let description = describe(&controller, &mut callbacks)?;
        let Controller { mut primaries, secondaries, other_keys, finalizers, hooks, .. } = controller;
        let children = secondaries.into_iter().filter(|it| matches!(it.route, Some(Route::Children)));
        let declared = Rc::new(Declarations {
            #[cfg(not(target_family = "wasm"))]
            primaries: primaries.iter().map(|it| (it.watch.scope.clone(), it.watch.prune_on_leave)).collect(),
            children: children.map(|it| it.scope).collect(),
            finalizers,
        });
        let wildcards: Vec<_> = primaries.extract_if(.., |it| it.watch.scope.is_wildcard()).collect();
        primaries.extend(wildcards);
        Ok(Self { description, callbacks, primaries, other_keys, declared, hooks, config })
    }

    pub fn accept(&self, callback: &str, event: &Event) -> Result<bool> {
        find(&self.callbacks.predicates, callback)?(event)
    }

    pub fn map(&self, callback: &str, event: &Event) -> Result<Vec<Key>> {
        find(&self.callbacks.mappers, callback)?(event)
    }

    #[cfg(target_family = "wasm")]
    pub fn hook(&self, callback: &str) -> Result<&Hook> {
        callback.parse().ok().and_then(|index: usize| self.hooks.get(index)).ok_or_else(super::hooks::miscalled)
    }

    pub fn reconcile(&self, key: &Key) -> Result<Action> {
        NOTES.take();
        let mut cx =
            Context { key: key.clone(), cluster: Cluster::named(&key.cluster), config: self.config, watched: None };
        for primary in self.primaries.iter().filter(|it| it.watch.scope.covers(key)) {
            cx.watched = Some(primary.watch.scope.clone());
            match &primary.reconciler {
                Reconciler::Keys(reconcile) => return reconcile(&cx, key),
                Reconciler::Objects { reconcile, finalize } => {
                    if let Some(object) = cx.object::<Object>()? {
                        let deleting = object.deleting();
                        let result = reconcile_object(&cx, object, reconcile, finalize.as_ref());
                        return if deleting { self.clean_up(key, result) } else { result };
                    }
                }
            }
        }
        let result = match (&cx.watched, &self.other_keys) {
            (Some(_), _) => Ok(Action::Done),
            (None, Some(reconcile)) => reconcile(&cx, key),
            (None, None) => {
                // Routine after a swap that dropped a watch: the host queues every key that it knew.
                runtime::debug("no primary watch covers this key");
                Ok(Action::Done)
            }
        };
        if key.kind.is_empty() { result } else { self.clean_up(key, result) }
    }

    /// Ends the reconcile of an object that is absent, terminating or in no watch.
    fn clean_up(&self, key: &Key, result: Result<Action>) -> Result<Action> {
        if self.declared.children.is_empty() && self.declared.finalizers.is_empty() {
            return result;
        }
        match (result, backend().clean_up(key)) {
            // A terminal error must not hide a failed clean-up, which needs its retry.
            (Err(error), _) if !error.is_terminal() => Err(error),
            (result, cleaned) => cleaned.and(result),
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
    if !controller.hooks.is_empty() {
        description["hooks"] = controller.hooks.iter().enumerate().map(|(index, hook)| hook.describe(index)).collect();
    }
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
        return (reconcile.call)(cx, &object);
    };
    if !object.deleting() {
        if !object.has_finalizer(finalizer) {
            // Nothing could take the finalizer off an object that does not parse.
            (reconcile.check)(cx, &object)?;
            (cleanup.check)(cx, &object)?;
        }
        return (reconcile.call)(cx, &cx.hold(&object, finalizer)?.unwrap_or(object));
    }
    if !object.has_finalizer(finalizer) {
        return Ok(Action::Done);
    }
    let action = (cleanup.call)(cx, &object)?;
    if action == Action::Done {
        cx.remove_finalizer(&object, finalizer)?;
    }
    Ok(action)
}

/// A function of the plugin that takes an object as a type of its choice.
pub(super) struct OnObject {
    call: Box<Call>,
    /// Only parses the object.
    check: fn(&Context, &Object) -> Result<()>,
}

type Call = dyn Fn(&Context, &Object) -> Result<Action>;

impl OnObject {
    pub fn new<T: FromObject>(function: impl Fn(&Context, &T) -> Result<Action> + 'static) -> Self {
        Self {
            call: Box::new(move |cx, object| function(cx, &parse(cx, object)?)),
            check: |cx, object| parse::<T>(cx, object).map(drop),
        }
    }
}

/// Whoever wrote a malformed object may not see the host's log, so it gets an Event.
fn parse<T: FromObject>(cx: &Context, object: &Object) -> Result<T> {
    T::from_object(object).map_err(|error| {
        cx.warning(object, "Malformed", error.message());
        error.terminal("Malformed")
    })
}

fn find<'a, F>(table: &'a [(String, F)], name: &str) -> Result<&'a F> {
    let found = table.iter().find(|(it, _)| it == name).map(|(_, function)| function);
    found.ok_or_else(|| Error::new("InvalidArgument", format!("the controller has no callback {name:?}")))
}
