//! Keeps copies of a Secret in the namespaces that its annotation selects.

use pintle_sdk::k8s_openapi::api::core::v1::{Namespace, Secret};
use pintle_sdk::prelude::*;

/// On a Secret: a label selector for namespaces.
const REFLECT_TO: &str = "example.com/reflect-to";

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    source_namespace: String,
}

#[controller]
fn reflector(config: &Config) -> Controller {
    Controller::of::<Secret>(reflect).in_namespace(&config.source_namespace).owns::<Secret>()
}

fn reflect(cx: &Context, source: &Secret) -> Result<Action> {
    // With the annotation, a copy would be a source to the reflector of its own namespace.
    let mut copy = source.clone();
    copy.metadata.annotations.get_or_insert_default().remove(REFLECT_TO);

    let mut copies = cx.children(source);
    copies.add_copies(&copy, targets(cx, source)?.iter().map(Namespace::name));
    // This writes the copies that are missing or differ, and deletes those that we no longer added.
    // A Secret's type cannot change, so a copy of another type is made anew.
    copies.replace_immutable();
    for foreign in copies.sync()?.foreign {
        cx.warning(source, "NameConflict", &format!("{} is not a copy, and is left alone", foreign.key()));
    }
    Ok(Action::Done)
}

/// Nothing watches namespaces. Listing them is enough to run again when the answer changes.
fn targets(cx: &Context, source: &Secret) -> Result<Vec<Namespace>> {
    let Some(selector) = source.annotation(REFLECT_TO) else { return Ok(Vec::new()) };
    // The error ends the reconcile before it deletes anything, so a typo costs no copy.
    let selector = Selector::parse(selector)
        .inspect_err(|error| cx.warning(source, "InvalidSelector", error.message()))
        .terminal("InvalidSelector")?;
    let namespaces = cx.list::<Namespace>(&selector)?.into_iter();
    Ok(namespaces.filter(|namespace| namespace.name() != source.namespace() && !namespace.deleting()).collect())
}

#[cfg(test)]
mod tests;
