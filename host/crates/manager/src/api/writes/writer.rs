//! What each decorator of a write is.

use std::sync::Arc;

use pintle_core::{ApiError, Object, Resource, request::Write};
use pintle_kube::Cluster;

use crate::api::call::Call;

/// Only a delete may give no object.
pub type WriteResult = Result<Option<Arc<Object>>, ApiError>;

pub(super) struct Request<'a> {
    pub call: &'a Call,
    pub write: &'a Write,
    pub cluster: &'a Arc<Cluster>,
    pub resource: Arc<Resource>,
}

pub(super) trait Writer: Sync {
    fn write(&self, request: &Request<'_>) -> impl Future<Output = WriteResult> + Send;
}
