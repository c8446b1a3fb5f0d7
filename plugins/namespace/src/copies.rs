//! The copies of one source.

use std::collections::BTreeSet;

use pintle_sdk::k8s_openapi::api::core::v1::{Namespace, Secret};
use pintle_sdk::prelude::*;

use crate::config::Config;
use crate::selectors::{self, NamespaceSelector};

/// On a source, the name of its NamespaceSelector.
const SELECTOR: &str = "configmanagement.gke.io/namespace-selector";

/// So many names fit in the options of one sync.
const MAX_CHANGED: usize = 100;

pub fn is_or_was_source(event: &Event) -> bool {
    event.objects().any(|object| object.annotation(SELECTOR).is_some())
}

pub fn sync(cx: &Context, source: &Object) -> Result<Action> {
    let mut copies = cx.children(source);
    // Another kind may have fields that controllers fill in, or state that deleting it would lose.
    if Config::default().kinds.iter().any(|plain| plain.matches(&source.kind())) {
        copies.exact().replace_immutable();
    }

    if let Some(selector) = selector_of(cx, source)? {
        let matching = || cx.objects(&Kind::of::<Namespace>()).labels(&selector).metadata_only();
        let mut namespaces = Vec::new();
        match changed_namespaces(cx, source) {
            Some(names) if names.is_empty() => return Ok(Action::Done),
            Some(names) => {
                // Lists, since the plugin is not granted the verb get on namespaces.
                for name in &names {
                    namespaces.extend(matching().fields(&format!("metadata.name={name}")).list()?);
                }
                copies.only_in(names);
            }
            None => namespaces.extend(matching().list()?),
        }
        let picked = namespaces.iter().filter(|it| selectors::picks(&selector, it)).map(Object::name);
        copies.add_copies(source, picked.filter(|name| *name != source.namespace()));
    }

    let report = copies.sync_and_report();
    for foreign in &report.foreign {
        let message = format!(
            "{} is not a copy of {}, and is left alone. Delete or rename it to get the copy",
            foreign.key(),
            source.key(),
        );
        // Its tenant may be unable to see the source, and the other way round.
        cx.warning(source, "NameConflict", &message);
        cx.warning(foreign, "NameConflict", &message);
    }
    if let Err(error) = report.into_result() {
        cx.warning(source, "CopyFailed", error.message());
        return Err(error);
    }
    Ok(Action::Done)
}

/// The namespaces that have changed since the last sync, or whose copy has. `None` if all must be synced.
fn changed_namespaces(cx: &Context, source: &Object) -> Option<BTreeSet<String>> {
    let namespace_of = |event: &Event| match event.object() {
        namespace if Kind::of::<Namespace>().matches(&namespace.kind()) => Some(namespace.name().to_owned()),
        copy if !["", source.namespace()].contains(&copy.namespace()) => Some(copy.namespace().to_owned()),
        _ => None,
    };
    let names: Option<BTreeSet<_>> = cx.changes()?.iter().map(namespace_of).collect();
    let names = names.filter(|names| names.len() <= MAX_CHANGED);
    if names.is_none() {
        cx.discard_changes();
    }
    names
}

/// `None` if the object should have no copies. An error leaves those that it has as they are.
fn selector_of(cx: &Context, source: &Object) -> Result<Option<Selector>> {
    let Some(name) = source.annotation(SELECTOR).filter(|_| !source.deleting()) else {
        return Ok(None);
    };
    if is_token(source)? {
        let message = "A service account token is valid in its own namespace alone. Remove the annotation";
        cx.warning(source, "NotCopyable", &format!("{message} {SELECTOR}"));
        return Ok(None);
    }
    let found = match cx.objects(&Kind::of::<NamespaceSelector>()).get(name) {
        Err(error) if error.is("InvalidArgument") => None,
        found => found?,
    };
    let Some(selector) = found else {
        let message =
            format!("There is no NamespaceSelector {name:?}. Create it, or correct the annotation {SELECTOR}");
        cx.warning(source, "UnknownSelector", &message);
        // It may be a typo, or a selector that the cache has yet to see.
        return Err(Error::new("UnknownSelector", message).terminal("UnknownSelector"));
    };
    selectors::labels_of(&selector).map(Some).map_err(|error| {
        cx.warning(source, error.reason(), error.message());
        error.clone().terminal(error.reason())
    })
}

/// Kubernetes deletes a token that has no account in its namespace, so a copy would never last.
fn is_token(source: &Object) -> Result<bool> {
    Ok(Kind::of::<Secret>().matches(&source.kind())
        && source.field::<String>("/type")?.as_deref() == Some("kubernetes.io/service-account-token"))
}
