//! Which of the hub's objects a placement selects.
//!
//! Not finding an object is not the same as finding that it is gone. So a selection also knows where
//! it could not look, and [`Selection::may_include`] keeps on the members whatever may be there.

mod manifest;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use fleet_api::{is_uninstalled, namespace_kind, work};
pub use manifest::manifest_changed;
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::Value;
use pintle_sdk::{LabelSelector, ServedKind};
use serde::Deserialize;

use crate::config::Config;

/// The reason of an error that only an edit of the placement, or a new kind, can cure.
pub const INVALID: &str = "InvalidResourceSelectors";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceSelector {
    group: String,
    version: String,
    kind: String,
    name: String,
    label_selector: LabelSelector,
    selection_scope: String,
}

pub struct Selection<'a> {
    hub: &'a Cluster,
    config: &'a Config,
    pub manifests: BTreeMap<Key, Value>,
    /// What could not be read, each with the reason in a word.
    pub problems: BTreeMap<String, String>,
    /// Those whose content is selected.
    namespaces: BTreeSet<String>,
    /// The namespaced kinds that the hub serves, each with the version to place, if it has one.
    served: BTreeMap<Kind, Option<Kind>>,
    /// Each kind that was listed in a namespace, as a key with no name.
    listed: BTreeSet<Key>,
    /// The cluster-scoped kinds that a selector names and that could not be read.
    unread_kinds: BTreeSet<Kind>,
    unread_objects: BTreeSet<Key>,
}

impl<'a> Selection<'a> {
    pub fn gather(hub: &'a Cluster, config: &'a Config, selectors: &[ResourceSelector]) -> Result<Self> {
        let mut selection = Self {
            hub,
            config,
            manifests: BTreeMap::new(),
            problems: BTreeMap::new(),
            namespaces: BTreeSet::new(),
            served: BTreeMap::new(),
            listed: BTreeSet::new(),
            unread_kinds: BTreeSet::new(),
            unread_objects: BTreeSet::new(),
        };
        for (index, selector) in selectors.iter().enumerate() {
            match selection.add_matches(selector) {
                Ok(()) => {}
                Err(error) if error.is(INVALID) => return Err(error.context(format!("resourceSelectors[{index}]"))),
                Err(error) => {
                    let kind = Kind::new(&selector.group, "", &selector.kind);
                    selection.note(&kind, error.reason());
                    selection.unread_kinds.insert(kind);
                }
            }
        }
        if !selection.namespaces.is_empty() {
            selection.add_contents()?;
        }
        Ok(selection)
    }

    /// Whether an object that was placed earlier, and was not found now, may be selected all the same.
    pub fn may_include(&mut self, placed: &Value) -> bool {
        let key = work::key_of(placed);
        let kind = key.kind();
        if self.unread_objects.contains(&key) {
            return true;
        }
        if key.namespace.is_empty() {
            return self.unread_kinds.contains(&kind);
        }
        if !self.namespaces.contains(&key.namespace) {
            return self.unread_kinds.iter().any(|unread| unread.matches(&namespace_kind()));
        }
        let (unknown, reason) = match self.served.get(&kind) {
            Some(Some(_)) => (!self.listed.contains(&Key::new(&kind, &key.namespace, "")), "NotGranted"),
            Some(None) => return false,
            None => {
                let gone = || is_uninstalled(self.hub, &kind).unwrap_or(false);
                (self.config.admits(&work::kind_of(placed)) && !gone(), "NotServed")
            }
        };
        if unknown {
            self.note(&kind, reason);
        }
        unknown
    }

    fn add_matches(&mut self, selector: &ResourceSelector) -> Result<()> {
        let kind = self.resolve(selector)?;
        let labels = Selector::from_label_selector(&selector.label_selector).map_err(invalid)?;
        let of_namespaces = namespace_kind().matches(&kind);
        let name = selector.name.as_str();
        if of_namespaces && self.config.reserves(name) {
            return Err(invalid(format!("the namespace {name} is reserved, and is never placed")));
        }
        let query = self.hub.objects(&kind).labels(&labels);
        let matches = match name {
            "" => query.list()?.complete()?,
            _ => match query.get(name) {
                Err(error) if error.is("InvalidArgument") => return Err(invalid(error)),
                found => Vec::from_iter(found?),
            },
        };
        for object in matches {
            if of_namespaces && (object.deleting() || self.config.reserves(object.name())) {
                continue;
            }
            if of_namespaces && selector.selection_scope != "NamespaceOnly" {
                self.namespaces.insert(object.name().into());
            }
            self.add(&object);
        }
        Ok(())
    }

    /// The kind that a selector names, if it can be read and placed.
    fn resolve(&self, selector: &ResourceSelector) -> Result<Kind> {
        let kind = Kind::new(&selector.group, &selector.version, &selector.kind);
        if !self.config.admits(&kind) {
            return Err(invalid(format!("{kind} is never placed: see the controller's skippedAPIs and allowedAPIs")));
        }
        let served = self.hub.kinds_in(&kind.group)?;
        let has_version = |served: &ServedKind| kind.version.is_empty() || served.versions.contains(&kind.version);
        match served.iter().find(|served| served.kind.kind == kind.kind && has_version(served)) {
            Some(served) if served.namespaced => Err(invalid(format!("{kind} is namespaced: select its namespace"))),
            Some(served) if !served.watchable() => Err(invalid(format!("{kind} cannot be listed and watched"))),
            Some(served) if !served.stale => Ok(kind),
            None if !self.hub.stale_groups()?.contains(&kind.group) => {
                Err(invalid(format!("the hub serves no {} in {}", kind.kind, kind.api_version())))
            }
            _ => Err(Error::new("Stale", format!("the API of {kind} is down"))),
        }
    }

    fn add_contents(&mut self) -> Result<()> {
        for group in self.hub.stale_groups()? {
            if self.config.admits_some_of(&group) {
                self.note(&group, "Stale");
            }
        }
        let namespaces = self.namespaces.clone();
        for served in self.hub.kinds()?.into_iter().filter(|served| served.namespaced) {
            let in_version = |version: &str| Kind { version: version.into(), ..served.kind.clone() };
            let mut versions = served.versions.iter().map(|version| in_version(version));
            let placed = versions.find(|kind| served.watchable() && self.config.admits(kind));
            self.served.insert(in_version(""), placed.clone());
            match placed {
                Some(kind) if served.stale => self.note(&kind, "Stale"),
                Some(kind) if served.granted => namespaces.iter().for_each(|namespace| self.add_all(&kind, namespace)),
                _ => {}
            }
        }
        Ok(())
    }

    fn add_all(&mut self, kind: &Kind, namespace: &str) {
        match self.hub.objects(kind).in_namespace(namespace).list() {
            Ok(objects) => {
                objects.iter().for_each(|object| self.add(object));
                self.listed.insert(Key::new(kind, namespace, ""));
            }
            Err(error) => self.note(kind, error.reason()),
        }
    }

    fn add(&mut self, object: &Object) {
        match manifest::of(self.hub, object) {
            Ok(manifest) => self.manifests.extend(manifest.map(|manifest| (object.key(), manifest))),
            Err(error) => {
                self.note(&object.key(), error.reason());
                self.unread_objects.insert(object.key());
            }
        }
    }

    fn note(&mut self, unread: &impl ToString, reason: &str) {
        self.problems.entry(unread.to_string()).or_insert_with(|| reason.into());
    }
}

fn invalid(problem: impl ToString) -> Error {
    Error::new(INVALID, problem.to_string())
}
