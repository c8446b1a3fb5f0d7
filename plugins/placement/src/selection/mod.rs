//! Which of the hub's objects a placement selects.
//!
//! Not finding an object is not the same as finding that it is gone. So a selection also knows where
//! it could not look, and [`Selection::fate_of`] keeps on the members whatever may be there.

mod crds;
mod generated;
mod manifest;
mod selector;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub use crds::{CrdUids, Definitions, kind_defined_by};
use fleet_api::{namespace_kind, work};
pub use manifest::{manifest_changed, of as manifest_of};
use pintle_sdk::ServedKind;
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::Value;
pub use selector::{INVALID, ResourceSelector, any_selects};

use self::crds::Installation;
use self::selector::invalid;
use crate::config::Config;

pub type Manifests = BTreeMap<Key, Value>;

/// What becomes of a placed object that is no longer selected.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// It stays in the Works as it is, and is judged again.
    Keep,
    /// It leaves the Works, and stays on the members.
    Release,
    Delete,
}

pub struct Selection<'a> {
    hub: &'a Cluster,
    config: &'a Config,
    pub manifests: Manifests,
    /// What could not be read, each with the reason in a word.
    pub problems: BTreeMap<String, String>,
    /// Those whose content is selected.
    pub namespaces: BTreeSet<String>,
    /// The namespaced kinds that the hub serves, each with the version to place, if it has one.
    served: BTreeMap<Kind, Option<Kind>>,
    /// Each kind that was listed in a namespace, as a key with no name.
    listed: BTreeSet<Key>,
    /// The cluster-scoped kinds that a selector names and that could not be read.
    unread_kinds: BTreeSet<Kind>,
    unread_objects: BTreeSet<Key>,
    /// The objects that were found, and are never copied.
    withheld: BTreeSet<Key>,
    /// The kinds of the manifests.
    kinds: BTreeSet<Kind>,
    /// What the server said of each kind that it was asked about.
    installations: BTreeMap<Kind, Result<Installation>>,
    /// Why one of those questions got no answer.
    pub unanswered: Option<Error>,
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
            withheld: BTreeSet::new(),
            kinds: BTreeSet::new(),
            installations: BTreeMap::new(),
            unanswered: None,
        };
        for (index, selector) in selectors.iter().enumerate() {
            match selection.add_matches(selector) {
                Ok(()) => {}
                Err(error) if error.is(INVALID) => return Err(error.context(format!("resourceSelectors[{index}]"))),
                Err(error) => {
                    let kind = Kind { version: String::new(), ..selector.kind.clone() };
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

    /// What is to become of an object that was placed earlier, and is not among the manifests.
    pub fn fate_of(&mut self, placed: &Value, definitions: &Definitions) -> Fate {
        let key = work::key_of(placed);
        let kind = key.kind();
        let namespace = if namespace_kind().matches(&kind) { &key.name } else { &key.namespace };
        let is_skipped =
            !self.config.admits(&work::kind_of(placed)) && !matches!(self.served.get(&kind), Some(Some(_)));
        if is_skipped || self.config.reserves(namespace) || self.withheld.contains(&key) {
            return Fate::Release;
        }
        let keep_if = |unread: bool| if unread { Fate::Keep } else { Fate::Delete };
        if self.unread_objects.contains(&key) || self.unread_kinds.contains(&kind) || self.awaits_its_objects(placed) {
            return Fate::Keep;
        }
        if key.namespace.is_empty() {
            return self.fate_of_absent(&kind, definitions);
        }
        if !self.namespaces.contains(&key.namespace) {
            return keep_if(self.unread_kinds.iter().any(|unread| unread.matches(&namespace_kind())));
        }
        match self.served.get(&kind) {
            Some(None) => Fate::Release,
            Some(Some(_)) if !self.listed.contains(&Key::new(&kind, &key.namespace, "")) => {
                self.note(&kind, "NotGranted");
                Fate::Keep
            }
            _ => self.fate_of_absent(&kind, definitions),
        }
    }

    pub fn crd_uids(&self) -> CrdUids {
        crds::uids(self.hub, &self.kinds)
    }

    /// For an object that the hub does not have, or that is no longer selected.
    fn fate_of_absent(&mut self, kind: &Kind, definitions: &Definitions) -> Fate {
        let had = definitions.uids.get(&kind.to_string());
        let reason = match self.installation(kind) {
            Ok(Installation::BuiltIn) if had.is_none() => return Fate::Delete,
            Ok(Installation::Crd { uid }) if had.is_none_or(|had| *had == uid) => return Fate::Delete,
            Ok(Installation::BuiltIn | Installation::Crd { .. } | Installation::Removed) => {
                return if definitions.placed.contains(kind) { Fate::Delete } else { Fate::Release };
            }
            Ok(Installation::NotServed) => "NotServed".to_owned(),
            Err(error) => self.unanswered.insert(error).reason().to_owned(),
        };
        self.note(kind, &reason);
        Fate::Keep
    }

    /// A CRD that is being deleted leaves the Works with its last object, whose fate depends on finding it there.
    fn awaits_its_objects(&mut self, placed: &Value) -> bool {
        let Some(kind) = kind_defined_by(placed).filter(|kind| self.kinds.contains(kind)) else { return false };
        matches!(self.installation(&kind), Ok(Installation::Removed))
    }

    fn installation(&mut self, kind: &Kind) -> Result<Installation> {
        self.installations.entry(kind.clone()).or_insert_with(|| crds::installation(self.hub, kind)).clone()
    }

    fn add_matches(&mut self, selector: &ResourceSelector) -> Result<()> {
        let kind = self.resolve(selector)?;
        let of_namespaces = namespace_kind().matches(&kind);
        let name = selector.name.as_str();
        if of_namespaces && self.config.reserves(name) {
            return Err(invalid(format!("the namespace {name} is reserved, and is never placed")));
        }
        let query = self.hub.objects(&kind).labels(&selector.labels);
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
            if of_namespaces && selector.with_contents {
                self.namespaces.insert(object.name().into());
            }
            self.add(&object);
        }
        Ok(())
    }

    /// The kind that a selector names, if it can be read and placed.
    fn resolve(&self, selector: &ResourceSelector) -> Result<Kind> {
        let kind = selector.kind.clone();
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
            Ok(Some(manifest)) => {
                self.kinds.insert(object.key().kind());
                self.manifests.insert(object.key(), manifest);
            }
            Ok(None) => self.withheld.extend((!object.deleting()).then(|| object.key())),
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
