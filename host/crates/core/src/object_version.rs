//! A state of one object that a cache can be expected to reach.

use crate::Object;

#[derive(Clone)]
pub struct ObjectVersion {
    pub sort_key: String,
    pub uid: String,
    /// Empty for a deletion.
    pub resource_version: String,
}

impl ObjectVersion {
    pub fn of_version(object: &Object) -> Self {
        Self {
            sort_key: object.sort_key().into(),
            uid: object.uid().into(),
            resource_version: object.resource_version().into(),
        }
    }

    pub fn of_deletion(namespace: &str, name: &str, uid: &str) -> Self {
        Self { sort_key: Object::sort_key_of(namespace, name), uid: uid.into(), resource_version: String::new() }
    }
}
