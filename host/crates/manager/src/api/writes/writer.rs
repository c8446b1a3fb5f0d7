//! What each decorator of a write is.

use std::sync::Arc;

use pintle_core::{
    Access, ApiError, Object, Resource,
    request::{Verb, Write},
};
use pintle_kube::Cluster;

use crate::api::{call::Call, direct};

/// Only a delete may give no object.
pub type WriteResult = Result<Option<Arc<Object>>, ApiError>;

/// A stage that takes a write as the guest gave it.
pub(super) trait Writer: Sync {
    fn write(&self, call: &Call, write: &Write) -> impl Future<Output = WriteResult> + Send;
}

/// A write whose cluster and resource are known.
#[derive(Clone)]
pub(super) struct Request<'a> {
    pub call: &'a Call,
    pub write: &'a Write,
    pub cluster: &'a Arc<Cluster>,
    pub resource: Arc<Resource>,
}

impl Request<'_> {
    pub fn access(&self) -> Access<'_> {
        let Write { verb, target, .. } = self.write;
        let access = direct::access(verb.rbac(), &self.resource, target);
        // As in RBAC, a create has no name to check: that is in its body.
        Access { name: if *verb == Verb::Create && target.subresource.is_empty() { "" } else { access.name }, ..access }
    }
}

/// A stage that comes after [`Resolved`].
pub(super) trait Sender: Sync {
    fn send(&self, request: &Request<'_>) -> impl Future<Output = WriteResult> + Send;
}

/// Asks discovery where a write goes.
pub(super) struct Resolved<S>(pub S);

impl<S: Sender> Writer for Resolved<S> {
    async fn write(&self, call: &Call, write: &Write) -> WriteResult {
        let (cluster, resource) = call.resolve(&write.target.kind)?;
        self.0.send(&Request { call, write, cluster, resource }).await
    }
}
