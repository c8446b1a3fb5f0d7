//! An object as the server has it, parsed.

use std::sync::Arc;

use pintle_core::{ApiError, Object};
use serde_json::Value;

use super::fields::ManagedFields;

pub struct Stored {
    pub object: Arc<Object>,
    pub value: Value,
}

impl Stored {
    pub fn new(object: Arc<Object>) -> Result<Self, ApiError> {
        let value = object.decode().map_err(|_| ApiError::invalid("the stored object nests too deep to compare"))?;
        Ok(Self { object, value })
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.value["metadata"]["annotations"][key].as_str()
    }

    pub fn owners(&self) -> &[Value] {
        items(&self.value["metadata"]["ownerReferences"])
    }

    /// Its `managedFields`, as `manager` sees them.
    pub fn fields<'a>(&'a self, manager: &'a str) -> ManagedFields<'a> {
        ManagedFields { entries: items(&self.value["metadata"]["managedFields"]), manager }
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
