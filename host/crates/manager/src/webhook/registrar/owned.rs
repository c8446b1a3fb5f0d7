//! One of the installation's own objects: followed by name, and written only when it must change.

use std::sync::Arc;

use pintle_core::{
    ApiError, Object, Projection, Query, Resource,
    request::{Verb, Write},
};
use pintle_kube::{Cluster, InformerHandle, InformerSpec};
use pintle_runtime::apply::ONLY_IF_ABSENT;
use serde_json::Value;

use crate::Host;

pub const FIELD_MANAGER: &str = "pintle";

pub struct Owned {
    pub informer: InformerHandle,
    namespace: String,
    name: String,
    stored: Option<Arc<Object>>,
    /// `stored` as JSON, or null.
    pub value: Value,
    /// The last body that was applied, and the resource versions before and after.
    applied: Option<(Value, [String; 2])>,
}

impl Owned {
    pub fn follow(cluster: &Cluster, resource: Arc<Resource>, namespace: &str, name: &str) -> Self {
        let informer = cluster.informer(InformerSpec {
            resource,
            query: Query::one(namespace, name),
            projection: Projection::default(),
        });
        Self {
            informer,
            namespace: namespace.into(),
            name: name.into(),
            stored: None,
            value: Value::Null,
            applied: None,
        }
    }

    /// Brings [`Self::value`] up to date with the cache.
    pub fn refresh(&mut self) -> Result<(), ApiError> {
        let cached =
            self.informer.get(&self.namespace, &self.name).map_err(|error| self.informer.trouble().unwrap_or(error))?;
        if cached.as_ref().map(Arc::as_ptr) != self.stored.as_ref().map(Arc::as_ptr) {
            self.value = cached.as_ref().and_then(|it| serde_json::from_str(&it.json()).ok()).unwrap_or_default();
            self.stored = cached;
        }
        Ok(())
    }

    pub fn write(&self, verb: Verb, body: &Value) -> Write {
        Write::new(verb, &self.informer.spec().resource, &self.namespace, &self.name, body)
    }

    /// For the leader. It fails unless the object is still as [`Self::value`] has it.
    pub async fn apply(&mut self, host: &Host, body: Value) -> Result<(), ApiError> {
        let version = self.stored.as_ref().map_or(ONLY_IF_ABSENT, |stored| stored.resource_version()).to_owned();
        let is_done = |(applied, [before, after]): &(Value, [String; 2])| {
            // An object that we made and that is absent again may have been deleted since.
            *applied == body && (*after == version || (*before == version && self.stored.is_some()))
        };
        if self.applied.as_ref().is_some_and(is_done) {
            return Ok(());
        }
        let mut write = self.write(Verb::Apply, &body);
        (write.options.force, write.options.resource_version) = (true, Some(version.clone()));
        let stored = host
            .gate()
            .guard(host.home().client().write(&self.informer.spec().resource, &write, FIELD_MANAGER))
            .await?;
        self.applied = stored.map(|stored| (body, [version, stored.resource_version().into()]));
        Ok(())
    }
}
