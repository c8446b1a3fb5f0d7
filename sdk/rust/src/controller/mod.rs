//! Declaring a controller: what it watches, and which function gets which key.

pub(crate) mod admission;
mod context;
mod dispatch;
mod grant;
pub(crate) mod hooks;
mod predicate;
mod watch;

use std::time::Duration;

use serde::Serialize;

pub use admission::{Admission, Operation, User};
pub use context::{Action, Context};
#[cfg(not(target_family = "wasm"))]
pub(crate) use dispatch::Declarations;
pub(crate) use dispatch::Running;
pub use grant::Grant;
pub use predicate::{Predicate, Verdict};
pub use watch::Watch;

use self::dispatch::OnObject;
use self::hooks::Hook;
use self::predicate::Accept;
use self::watch::{Map, Route};
use crate::model::{Error, FromObject, Key, Kind, Resource, Result, Selector};

type OnKey = Box<dyn Fn(&Context, &Key) -> Result<Action>>;

/// What a [`#[controller]`](macro@crate::controller) function returns.
#[derive(Default)]
#[must_use]
pub struct Controller {
    primaries: Vec<Primary>,
    secondaries: Vec<Watch>,
    gates: Vec<(Vec<Kind>, Predicate)>,
    other_keys: Option<OnKey>,
    finalizers: Vec<String>,
    grants: Vec<Grant>,
    hooks: Vec<Hook>,
    resync: Option<Duration>,
    /// The first misuse of the builder, which refuses the load.
    mistake: Option<Error>,
}

/// A watch whose objects are keys, with the function that reconciles them.
struct Primary {
    watch: Watch,
    reconciler: Reconciler,
}

enum Reconciler {
    Objects { reconcile: OnObject, finalize: Option<(String, OnObject)> },
    Keys(OnKey),
}

impl Controller {
    /// A controller that watches nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reconciles every object of one kind.
    pub fn of<T: Resource>(reconcile: impl Fn(&Context, &T) -> Result<Action> + 'static) -> Self {
        Self::new().reconcile(Watch::of::<T>(), reconcile)
    }

    /// Reconciles the objects of a watch, as a [`Resource`], an [`Object`] or a
    /// [`Dynamic`](crate::Dynamic). A controller may have several such primary watches.
    ///
    /// The function is not called for an object that is gone or has left the watch: the host deals
    /// with its children. One that does not parse as `T` gets the Warning Event `Malformed`, and is a
    /// terminal error of its own key.
    pub fn reconcile<T: FromObject>(
        self,
        watch: Watch,
        reconcile: impl Fn(&Context, &T) -> Result<Action> + 'static,
    ) -> Self {
        self.primary(watch, Reconciler::Objects { reconcile: OnObject::new(reconcile), finalize: None })
    }

    /// Reconciles the keys of a watch, whether or not their objects exist. The SDK reads and prunes
    /// nothing: see [`Context::object`] and [`Context::children_of`].
    pub fn reconcile_keys(self, watch: Watch, reconcile: impl Fn(&Context, &Key) -> Result<Action> + 'static) -> Self {
        self.primary(watch, Reconciler::Keys(Box::new(reconcile)))
    }

    /// Reconciles the keys that belong to no primary watch, such as [synthetic](Key::synthetic) ones.
    pub fn other_keys(mut self, reconcile: impl Fn(&Context, &Key) -> Result<Action> + 'static) -> Self {
        self.other_keys = Some(Box::new(reconcile));
        self
    }

    fn primary(mut self, watch: Watch, reconciler: Reconciler) -> Self {
        if watch.route.is_some() {
            return self.refuse("a primary watch wakes its own keys: give a routed one to `watch`");
        }
        self.primaries.push(Primary { watch, reconciler });
        self
    }

    /// Narrows the latest primary watch: see [`Watch::in_namespace`].
    pub fn in_namespace(self, namespace: &str) -> Self {
        self.edit_primary(|watch| watch.in_namespace(namespace))
    }

    /// Narrows the latest primary watch: see [`Watch::labels`].
    pub fn labels(self, selector: &Selector) -> Self {
        self.edit_primary(|watch| watch.labels(selector))
    }

    /// Filters the latest primary watch: see [`Watch::filter`].
    pub fn filter(self, predicate: Predicate) -> Self {
        self.edit_primary(|watch| watch.filter(predicate))
    }

    /// For the latest primary watch: see [`Watch::prune_on_leave`].
    pub fn prune_on_leave(self) -> Self {
        self.edit_primary(Watch::prune_on_leave)
    }

    fn edit_primary(mut self, edit: impl FnOnce(Watch) -> Watch) -> Self {
        let Some(Primary { watch, reconciler }) = self.primaries.pop() else {
            return self.refuse("`in_namespace`, `labels`, `filter` and `prune_on_leave` must follow a primary watch");
        };
        self.primary(edit(watch), reconciler)
    }

    /// Puts a finalizer on each object of the latest primary watch before it is first reconciled.
    /// Once the object is being deleted, `cleanup` runs in place of the reconciler, and the
    /// finalizer goes when it returns [`Action::Done`]. An object that either function's type cannot
    /// parse gets no finalizer, and is not reconciled.
    pub fn finalize<T: FromObject>(
        mut self,
        name: &str,
        cleanup: impl Fn(&Context, &T) -> Result<Action> + 'static,
    ) -> Self {
        match self.primaries.last_mut().map(|primary| &mut primary.reconciler) {
            Some(Reconciler::Objects { finalize: slot @ None, .. }) => {
                *slot = Some((name.into(), OnObject::new(cleanup)));
                self.finalizer(name)
            }
            _ => self.refuse("`finalize` must follow `of` or `reconcile`, once"),
        }
    }

    /// Declares a finalizer that the plugin adds and removes itself, so that no predicate can hide
    /// the deletion of an object that holds it.
    pub fn finalizer(mut self, name: &str) -> Self {
        if !self.finalizers.iter().any(|declared| declared == name) {
            self.finalizers.push(name.into());
        }
        self
    }

    /// Lets [`Context::children`] make objects of this kind, in any namespace of the host's cluster.
    pub fn owns<T: Resource>(self) -> Self {
        self.owns_watch(Watch::of::<T>())
    }

    /// As [`owns`](Self::owns), for any kind, cluster or namespace. Only this controller's children
    /// are watched, and each wakes its owner.
    pub fn owns_watch(self, mut watch: Watch) -> Self {
        watch.route = Some(Route::Children);
        self.watch(watch)
    }

    /// Adds a watch that wakes other keys than its own. With no route it wakes none, and keeps an
    /// informer ready for reads. Most controllers need neither, since reads subscribe.
    pub fn watch(mut self, mut watch: Watch) -> Self {
        if watch.prune_on_leave {
            return self.refuse("`prune_on_leave` is for a primary watch");
        }
        watch.route.get_or_insert(Route::None);
        self.secondaries.push(watch);
        self
    }

    /// Gates every event of these kinds (or patterns), even those that would wake a key that read
    /// the object.
    pub fn gate(mut self, kinds: impl IntoIterator<Item = Kind>, predicate: Predicate) -> Self {
        self.gates.push((kinds.into_iter().collect(), predicate));
        self
    }

    /// Sends a generic event for every watched object this often, rounded up to whole seconds.
    pub fn resync(mut self, period: Duration) -> Self {
        self.resync = Some(period);
        self
    }

    /// Judges each request for this kind that the manifest's `admission` covers. For a delete it gets
    /// the object that is to go.
    ///
    /// [`Error::refusal`], or any other terminal error, refuses the request. So does an object that does
    /// not parse as `T`. After any other error, the manifest's `failurePolicy` decides.
    pub fn validate<T: Resource>(self, validate: impl Fn(&Admission, &T) -> Result<()> + 'static) -> Self {
        self.validate_kind(Kind::of::<T>(), validate)
    }

    /// The same for a kind or a pattern, as an [`Object`](crate::Object) or any other type.
    pub fn validate_kind<T: FromObject>(
        mut self,
        kind: Kind,
        validate: impl Fn(&Admission, &T) -> Result<()> + 'static,
    ) -> Self {
        self.hooks.push(Hook::validate(kind, validate));
        self
    }

    /// Changes an object before it is validated and stored, where an entry of `admission` has `mutate`.
    /// Fields that `T` lacks stay as they are. It may be called again on its own result.
    pub fn mutate<T: Resource>(self, mutate: impl Fn(&Admission, &mut T) -> Result<()> + 'static) -> Self {
        self.mutate_kind(Kind::of::<T>(), mutate)
    }

    /// The same for a kind or a pattern, as a [`Dynamic`](crate::Dynamic) or any other type.
    pub fn mutate_kind<T: FromObject + Serialize>(
        mut self,
        kind: Kind,
        mutate: impl Fn(&Admission, &mut T) -> Result<()> + 'static,
    ) -> Self {
        self.hooks.push(Hook::mutate(kind, mutate));
        self
    }

    /// Converts one version of a kind to another, for a CRD in the manifest's `conversion`. Declare both
    /// directions. The host chains them, so each version needs a way to and from only one other.
    ///
    /// A server-side apply converts parts of objects too, so both types must parse with any field absent.
    pub fn convert<A: Resource, B: Resource>(mut self, convert: impl Fn(A) -> Result<B> + 'static) -> Self {
        let (from, to) = (Kind::of::<A>(), Kind::of::<B>());
        if (&from.group, &from.kind) != (&to.group, &to.kind) || from == to {
            return self.refuse("`convert` takes two versions of one kind");
        }
        self.hooks.push(Hook::convert(convert));
        self
    }

    /// Refuses the load unless the manifest grants this. List and watch on each watch of one kind
    /// go without saying.
    pub fn needs(mut self, grant: Grant) -> Self {
        self.grants.push(grant);
        self
    }

    fn refuse(mut self, mistake: &str) -> Self {
        self.mistake.get_or_insert(Error::new("InvalidController", mistake));
        self
    }
}

/// The closures of a description, by the names under which the host calls back.
#[derive(Default)]
struct Callbacks {
    predicates: Vec<(String, Accept)>,
    mappers: Vec<(String, Map)>,
}

/// Adds a closure under this name, or under `NAME-2` and so on if the name is taken.
fn register<F>(table: &mut Vec<(String, F)>, name: &str, function: F) -> String {
    let mut unique = name.to_owned();
    for suffix in 2.. {
        if !unique.is_empty() && table.iter().all(|(taken, _)| *taken != unique) {
            break;
        }
        unique = format!("{name}-{suffix}");
    }
    table.push((unique.clone(), function));
    unique
}
