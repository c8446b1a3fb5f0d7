//! NamespaceSelectors, and which namespaces they pick.

use pintle_sdk::LabelSelector;
use pintle_sdk::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Resource, Serialize, Deserialize)]
#[resource(api_version = "configmanagement.gke.io/v1")]
pub struct NamespaceSelector {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Spec,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Spec {
    selector: LabelSelector,
    mode: String,
}

/// The label selector of a NamespaceSelector, or an error that tells the user what to do.
pub fn labels_of(object: &Object) -> Result<Selector> {
    let unusable = |reason, problem: &str| Error::new(reason, format!("NamespaceSelector {} {problem}", object.name()));
    let invalid = |error: Error| unusable("InvalidSelector", &format!("is invalid: {error}. Correct its spec"));
    let Spec { selector, mode } = object.parse::<NamespaceSelector>().map_err(invalid)?.spec;
    let selector = Selector::from_label_selector(&selector).map_err(invalid)?;
    if selector.is_empty() {
        let problem = "is empty. Give spec.selector matchLabels or matchExpressions";
        return Err(unusable("EmptySelector", problem));
    }
    match mode.as_str() {
        "dynamic" => Ok(selector),
        "" | "static" => {
            let problem = "is in static mode, which needs a Git repository. Set spec.mode to dynamic";
            Err(unusable("StaticMode", problem))
        }
        _ => Err(unusable("InvalidSelector", &format!("has the unknown mode {mode:?}. Set spec.mode to dynamic"))),
    }
}

/// Tells of a selector that cannot be used, even while no source names it.
pub fn check(cx: &Context, selector: &Object) -> Result<Action> {
    if let Err(error) = labels_of(selector) {
        cx.warning(selector, error.reason(), error.message());
    }
    Ok(Action::Done)
}

pub fn picks(selector: &Selector, namespace: &Object) -> bool {
    selector.matches(namespace.labels()) && !namespace.deleting() && !is_managed(namespace)
}

/// Whether Config Sync manages it. The ID must be the namespace's own: tools that clone a namespace
/// copy its annotations.
fn is_managed(namespace: &Object) -> bool {
    let id = namespace.annotation("configsync.gke.io/resource-id");
    namespace.annotation("configmanagement.gke.io/managed") == Some("enabled")
        && id.and_then(|id| id.strip_prefix("_namespace_")) == Some(namespace.name())
}

/// Passes a namespace event only if it changes the set of selectors that pick the namespace.
pub fn selection_changed(event: &Event) -> Result<bool> {
    let selectors = Cluster::local().objects(&Kind::of::<NamespaceSelector>()).list()?;
    let mut usable = selectors.iter().filter_map(|selector| labels_of(selector).ok());
    Ok(usable.any(|selector| match event {
        Event::Update { old, new } => picks(&selector, old) != picks(&selector, new),
        _ => picks(&selector, event.object()),
    }))
}
