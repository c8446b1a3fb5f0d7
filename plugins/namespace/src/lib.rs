//! Keeps a copy of chosen objects in every namespace that a selector picks.
//!
//! Each source object is a key. Its reconcile reads its selector and the matching namespaces, and
//! so subscribes to both: there is no map function, and no polling. When only namespaces or copies
//! have changed, it syncs just those namespaces.

mod config;
mod copies;
mod selectors;
#[cfg(test)]
mod tests;

use pintle_sdk::k8s_openapi::api::core::v1::Namespace;
use pintle_sdk::prelude::*;

use crate::config::Config;
use crate::selectors::NamespaceSelector;

#[controller(schema = include_str!("config.schema.json"))]
fn namespace(config: &Config) -> Result<Controller> {
    config.validate()?;
    let namespaces = Kind::of::<Namespace>();
    let mut controller = Controller::new()
        .reconcile(Watch::of::<NamespaceSelector>(), selectors::check)
        .watch(Watch::kind(&namespaces).metadata_only())
        .gate([namespaces], Predicate::new("selection-changed", selectors::selection_changed))
        .needs(Grant::new("configmanagement.gke.io", &["namespaceselectors"], &["get"]))
        .needs(Grant::events());
    for kind in &config.kinds {
        controller = controller
            .reconcile(Watch::kind(kind).in_namespace(&config.source_namespace), copies::sync)
            .filter(Predicate::new(&format!("annotated-{kind}"), copies::is_or_was_source))
            .owns_watch(Watch::kind(kind));
    }
    Ok(controller)
}
