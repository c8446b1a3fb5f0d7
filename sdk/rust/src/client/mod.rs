//! Reading and writing one cluster.

mod edit;
mod read;
mod scope;
mod write;

use std::cell::RefCell;
use std::collections::BTreeSet;

#[cfg(not(target_family = "wasm"))]
pub(crate) use edit::{Edited, Part, STATUS};
pub use read::{List, Query};
pub use scope::EveryKind;
pub(crate) use scope::{Kinds, Scope};
pub use write::Write;

use crate::backend::Target;
pub use crate::backend::{Ensured, Propagation, ServedKind};
use crate::model::{AnyObject, Kind, Object};

/// One cluster, to read and write. A reconcile's [`Context`](crate::Context) is the cluster of its
/// key. Predicates and mappers may read through one too.
///
/// An [`Object`](crate::Object) is always written in the cluster that it came from. Typed and
/// dynamic objects do not remember theirs, and go to this one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cluster {
    name: String,
}

impl Cluster {
    /// The host's own cluster.
    pub fn local() -> Self {
        Self::named("")
    }

    /// One of the manifest's `clusters`.
    pub fn named(name: &str) -> Self {
        Self { name: name.into() }
    }

    pub(crate) fn target(&self, kind: &Kind, namespace: &str, name: &str) -> Target {
        Target {
            cluster: self.name.clone(),
            kind: kind.clone(),
            namespace: namespace.into(),
            name: name.into(),
            subresource: String::new(),
        }
    }

    pub(crate) fn target_of(&self, object: &dyn AnyObject) -> Target {
        let cluster = object.origin().unwrap_or(&self.name).into();
        Target { cluster, ..self.target(&object.kind(), object.namespace(), object.name()) }
    }
}

/// What the reconcile in progress has done that its later steps must allow for.
#[derive(Default)]
pub(crate) struct Notes {
    /// A typed list left out an object that it could not parse.
    pub partial_list: bool,
    /// The UIDs of the objects written, whose copies in the plugin's hands are out of date.
    pub written: BTreeSet<String>,
}

thread_local! {
    pub(crate) static NOTES: RefCell<Notes> = RefCell::default();
}

pub(crate) fn note_written(object: &Object) {
    let uid = object.uid().to_owned();
    NOTES.with_borrow_mut(|notes| notes.written.insert(uid));
}
