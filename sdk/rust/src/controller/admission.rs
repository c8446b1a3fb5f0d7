//! What an admission hook is given.

use std::any::Any;
use std::cell::RefCell;

use serde::{Deserialize, Serialize};

use super::context::config_as;
use crate::client::Cluster;
use crate::model::{FromObject, Object, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    #[default]
    Create,
    Update,
    Delete,
    Connect,
}

/// Who has made a request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct User {
    pub username: String,
    pub groups: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Details {
    pub operation: Operation,
    pub sub_resource: String,
    pub namespace: String,
    pub name: String,
    pub user_info: User,
    pub dry_run: bool,
}

/// One request to the API server. It derefs to the host's [`Cluster`], from which a hook may read.
/// It may not write.
pub struct Admission {
    pub(super) details: Details,
    pub(super) old: Option<Object>,
    pub(super) warnings: RefCell<Vec<String>>,
    pub(super) cluster: Cluster,
    pub(super) config: &'static dyn Any,
}

impl Admission {
    pub fn operation(&self) -> Operation {
        self.details.operation
    }

    pub fn user(&self) -> &User {
        &self.details.user_info
    }

    /// Whether the server will store nothing.
    pub fn is_dry_run(&self) -> bool {
        self.details.dry_run
    }

    /// Such as `status`. Empty for the object itself.
    pub fn subresource(&self) -> &str {
        &self.details.sub_resource
    }

    /// The namespace and the name that the request is for. A subresource's object may lack them.
    pub fn target(&self) -> (&str, &str) {
        (&self.details.namespace, &self.details.name)
    }

    /// The object as it is stored, for an update or a delete.
    pub fn old<T: FromObject>(&self) -> Result<Option<T>> {
        self.old.as_ref().map(T::from_object).transpose()
    }

    /// Shows a warning to whoever made the request, whether or not it is admitted.
    pub fn warn(&self, message: impl Into<String>) {
        self.warnings.borrow_mut().push(message.into());
    }

    /// The config, as the type that the `#[controller]` function takes. Any other type panics.
    pub fn config<C: 'static>(&self) -> &'static C {
        config_as(self.config)
    }
}

impl std::ops::Deref for Admission {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}
