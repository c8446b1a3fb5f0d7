//! Built-in kinds, for which discovery need not be asked.

use std::sync::Arc;

use k8s_openapi::{ClusterResourceScope, NamespaceResourceScope};
use pintle_core::Resource;

pub fn resource_of<K: k8s_openapi::Resource<Scope: Scoped>>() -> Arc<Resource> {
    Arc::new(Resource {
        group: K::GROUP.into(),
        version: K::VERSION.into(),
        kind: K::KIND.into(),
        plural: K::URL_PATH_SEGMENT.into(),
        namespaced: <K::Scope as Scoped>::NAMESPACED,
    })
}

pub trait Scoped {
    const NAMESPACED: bool;
}

impl Scoped for NamespaceResourceScope {
    const NAMESPACED: bool = true;
}

impl Scoped for ClusterResourceScope {
    const NAMESPACED: bool = false;
}
