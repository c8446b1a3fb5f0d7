//! Objects that stay in the host, and the events that carry them.

use std::cell::OnceCell;
use std::fmt;
use std::rc::Rc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::resource::sealed::Sealed;
use super::{AnyObject, Error, FromObject, Kind, Result, StringMap};

/// The contract's resource `object`.
pub(crate) trait Handle {
    /// With the name of its cluster.
    fn kind(&self) -> (String, Kind);
    fn name(&self) -> String;
    fn namespace(&self) -> String;
    fn uid(&self) -> String;
    fn resource_version(&self) -> String;
    fn generation(&self) -> i64;
    fn label(&self, key: &str) -> Option<String>;
    fn labels(&self) -> StringMap;
    fn annotation(&self, key: &str) -> Option<String>;
    fn annotations(&self) -> StringMap;
    fn owners(&self) -> Vec<OwnerReference>;
    fn finalizers(&self) -> Vec<String>;
    fn deleting(&self) -> bool;
    fn field(&self, pointer: &str) -> Option<String>;
    fn to_json(&self) -> String;
}

/// One version of an object of any kind. It stays in the host: each accessor of [`AnyObject`]
/// copies only its own answer, once. Cloning is cheap.
///
/// After a cached read in a reconcile, only a change of those answers wakes the key.
///
/// It is good until the reconcile, predicate or mapper that got it returns.
#[derive(Clone)]
pub struct Object(Rc<Lazy>);

struct Lazy {
    handle: Box<dyn Handle>,
    seen: Seen,
}

#[derive(Default)]
struct Seen {
    kind: OnceCell<(String, Kind)>,
    name: OnceCell<String>,
    namespace: OnceCell<String>,
    uid: OnceCell<String>,
    resource_version: OnceCell<String>,
    label: Lookups,
    labels: OnceCell<StringMap>,
    annotation: Lookups,
    annotations: OnceCell<StringMap>,
    owners: OnceCell<Vec<OwnerReference>>,
    finalizers: OnceCell<Vec<String>>,
}

/// The keys asked for so far. A list that only grows can lend out its values through `&self`.
#[derive(Default)]
struct Lookups(OnceCell<Box<(String, Option<String>, Lookups)>>);

impl Lookups {
    fn get(&self, key: &str, fetch: &dyn Fn() -> Option<String>) -> Option<&str> {
        let mut rest = self;
        loop {
            let entry = rest.0.get_or_init(|| Box::new((key.into(), fetch(), Self::default())));
            if entry.0 == key {
                return entry.1.as_deref();
            }
            rest = &entry.2;
        }
    }
}

impl Object {
    pub(crate) fn new(handle: impl Handle + 'static) -> Self {
        Self(Rc::new(Lazy { handle: Box::new(handle), seen: Seen::default() }))
    }

    /// The whole object as any serde type. Fails with the reason `Malformed`.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let json = self.to_json();
        serde_json::from_str(&json).map_err(|error| self.malformed(&path_to_error::<T>(&json), &error))
    }

    /// The value at a JSON pointer, such as `/spec/replicas`. Fails with the reason `Malformed`.
    pub fn field<T: DeserializeOwned>(&self, pointer: &str) -> Result<Option<T>> {
        let Some(json) = self.field_json(pointer) else {
            return Ok(None);
        };
        serde_json::from_str(&json).map_err(|error| self.malformed(pointer, &error))
    }

    /// The same, unparsed.
    pub fn field_json(&self, pointer: &str) -> Option<String> {
        self.0.handle.field(pointer)
    }

    pub fn to_json(&self) -> String {
        self.0.handle.to_json()
    }

    fn cluster_and_kind(&self) -> &(String, Kind) {
        self.0.seen.kind.get_or_init(|| self.0.handle.kind())
    }

    fn malformed(&self, path: &str, error: &serde_json::Error) -> Error {
        let key = self.key();
        let at = if path.is_empty() { "" } else { " at " };
        let mut message = format!("{key} has an unexpected shape{at}{path}");
        // serde quotes the value that it could not use, and this message goes to the log and to Events.
        if !(key.group.is_empty() && key.kind == "Secret") {
            let cause = error.to_string();
            let position = format!(" at line {} column {}", error.line(), error.column());
            message = format!("{message}: {}", cause.trim_end_matches(&position));
        }
        Error::new("Malformed", message)
    }
}

/// Such as `spec.ports[0].port`. Tracking the path is slow, so only a parse that failed is repeated
/// with it.
#[cold]
fn path_to_error<T: DeserializeOwned>(json: &str) -> String {
    match serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(json)) {
        Err(error) if error.path().iter().next().is_some() => error.path().to_string(),
        _ => String::new(),
    }
}

impl Sealed for Object {}

impl AnyObject for Object {
    fn kind(&self) -> Kind {
        self.cluster_and_kind().1.clone()
    }

    fn name(&self) -> &str {
        self.0.seen.name.get_or_init(|| self.0.handle.name())
    }

    fn namespace(&self) -> &str {
        self.0.seen.namespace.get_or_init(|| self.0.handle.namespace())
    }

    fn uid(&self) -> &str {
        self.0.seen.uid.get_or_init(|| self.0.handle.uid())
    }

    fn resource_version(&self) -> &str {
        self.0.seen.resource_version.get_or_init(|| self.0.handle.resource_version())
    }

    fn generation(&self) -> i64 {
        self.0.handle.generation()
    }

    fn labels(&self) -> &StringMap {
        self.0.seen.labels.get_or_init(|| self.0.handle.labels())
    }

    fn annotations(&self) -> &StringMap {
        self.0.seen.annotations.get_or_init(|| self.0.handle.annotations())
    }

    fn owners(&self) -> &[OwnerReference] {
        self.0.seen.owners.get_or_init(|| self.0.handle.owners())
    }

    fn finalizers(&self) -> &[String] {
        self.0.seen.finalizers.get_or_init(|| self.0.handle.finalizers())
    }

    fn deleting(&self) -> bool {
        self.0.handle.deleting()
    }

    fn to_value(&self) -> Result<Value> {
        self.parse()
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.0.seen.label.get(key, &|| self.0.handle.label(key))
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        match self.0.seen.annotations.get() {
            Some(all) => all.get(key).map(String::as_str),
            None => self.0.seen.annotation.get(key, &|| self.0.handle.annotation(key)),
        }
    }

    fn value_at(&self, pointer: &str) -> Result<Option<Value>> {
        self.field(pointer)
    }

    fn origin(&self) -> Option<&str> {
        Some(&self.cluster_and_kind().0)
    }
}

impl FromObject for Object {
    fn from_object(object: &Object) -> Result<Self> {
        Ok(object.clone())
    }
}

/// Names the object and shows none of it, as it may be a Secret.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} at version {}", self.key(), self.resource_version())
    }
}

/// What a predicate or a mapper is asked about.
///
/// An object that enters or leaves a watch's selectors is created or deleted, as far as that watch
/// can tell. A new UID under an old name is a delete and a create.
#[derive(Clone, Debug)]
pub enum Event {
    Create {
        object: Object,
        /// It was there when the watch began, or when a new version of the plugin did.
        initial_list: bool,
    },
    /// When the plugin lags, several changes arrive as one.
    Update { old: Object, new: Object },
    Delete {
        /// The last state that the host saw.
        object: Object,
        /// The watch missed the deletion, so the object may have changed before it went.
        final_state_unknown: bool,
    },
    /// A periodic resync.
    Generic { object: Object },
}

impl Event {
    /// The newest state of the object.
    pub fn object(&self) -> &Object {
        match self {
            Self::Create { object, .. }
            | Self::Update { new: object, .. }
            | Self::Delete { object, .. }
            | Self::Generic { object } => object,
        }
    }

    /// Old and new for an update, and otherwise the one object.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        let old = match self {
            Self::Update { old, .. } => Some(old),
            _ => None,
        };
        old.into_iter().chain([self.object()])
    }
}
