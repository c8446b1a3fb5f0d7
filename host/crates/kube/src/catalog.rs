//! What a server serves, at one moment.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use pintle_core::{ApiError, KindRef, Resource, ServedKind, reason};
use smol_str::SmolStr;

#[derive(Debug, Default, PartialEq)]
pub struct Catalog {
    /// Empty until discovery has answered once.
    pub(crate) groups: BTreeMap<SmolStr, Group>,
    /// Why it never has.
    pub(crate) error: Option<ApiError>,
    /// That error is likely to end soon.
    pub(crate) is_error_passing: bool,
    /// Why the labels of CRDs are not known.
    pub(crate) crd_error: Option<ApiError>,
    /// By group and kind.
    pub(crate) listings: BTreeMap<(SmolStr, SmolStr), Listing>,
    /// Likewise.
    pub(crate) crd_generations: BTreeMap<(SmolStr, SmolStr), i64>,
}

/// What only people use of a kind's entry in discovery.
#[derive(Debug, PartialEq)]
pub(crate) struct Listing {
    /// Of its group, in the server's order of priority.
    pub place: usize,
    pub singular: SmolStr,
    pub short_names: Vec<SmolStr>,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Group {
    pub kinds: BTreeMap<SmolStr, Arc<ServedKind>>,
    /// Some version of it is down, so there may be kinds that we have never heard of.
    pub stale: bool,
}

impl Catalog {
    pub fn is_loaded(&self) -> bool {
        !self.groups.is_empty()
    }

    /// Why discovery has never answered.
    pub fn error(&self) -> Option<&ApiError> {
        self.error.as_ref()
    }

    /// Why it is not loaded. The reason `NotSynced` means that this is expected to pass.
    pub fn trouble(&self) -> Option<ApiError> {
        self.error.clone().filter(|_| !self.is_error_passing).or_else(|| self.require_loaded().err())
    }

    /// Why the labels of CRDs cannot be known, as when the host may not list them.
    pub fn crd_error(&self) -> Option<&ApiError> {
        self.crd_error.as_ref()
    }

    pub fn require_loaded(&self) -> Result<(), ApiError> {
        match &self.error {
            _ if self.is_loaded() => Ok(()),
            Some(error) => Err(ApiError::new(reason::NOT_SYNCED, &error.message)),
            None => Err(ApiError::new(reason::NOT_SYNCED, "the server's kinds are not known yet")),
        }
    }

    pub fn kind(&self, group: &str, kind: &str) -> Option<&Arc<ServedKind>> {
        self.groups.get(group)?.kinds.get(kind)
    }

    /// Sorted by group and kind.
    pub fn kinds(&self) -> impl Iterator<Item = &Arc<ServedKind>> {
        self.groups.values().flat_map(|group| group.kinds.values())
    }

    pub fn stale_groups(&self) -> impl Iterator<Item = &SmolStr> {
        self.groups.iter().filter(|(_, group)| group.stale).map(|(name, _)| name)
    }

    pub fn resolve(&self, wanted: &KindRef) -> Result<Arc<Resource>, ApiError> {
        self.require_loaded()?;
        let versions = self.kind(&wanted.group, &wanted.kind).map_or(&[][..], |kind| &kind.versions);
        if let Some(resource) =
            versions.iter().find(|resource| wanted.version.is_empty() || resource.version == wanted.version)
        {
            return Ok(resource.clone());
        }
        if self.is_stale(&wanted.group) {
            let message = format!("cannot tell whether {wanted} is served: the API of its group is down");
            return Err(ApiError::new(reason::NOT_SYNCED, message));
        }
        let served: Vec<_> = versions.iter().map(|resource| resource.version.as_str()).collect();
        let hint = match served.is_empty() {
            true => "is its CRD installed?".into(),
            false => format!("its versions are {}", served.join(", ")),
        };
        Err(ApiError::new(reason::UNKNOWN_KIND, format_args!("the server does not serve {wanted}; {hint}")))
    }

    /// The kind that kubectl takes `text` for: a kind, plural, singular or short name in any case,
    /// perhaps followed by `.GROUP`, the start of that, or `.VERSION.GROUP`.
    pub fn find(&self, text: &str) -> Result<Arc<ServedKind>, ApiError> {
        self.require_loaded()?;
        let lower = text.to_lowercase();
        let (name, qualifier) = lower.split_once('.').map_or((&*lower, None), |(name, rest)| (name, Some(rest)));
        // The least wins.
        let rank = |served: &ServedKind| {
            let Resource { group, kind, plural, .. } = &**served.preferred();
            let listing = self.listings.get(&(group.clone(), kind.clone()));
            let is_full = kind.eq_ignore_ascii_case(name)
                || plural == name
                || listing.is_some_and(|listing| !name.is_empty() && listing.singular == name);
            let is_short = listing.is_some_and(|listing| listing.short_names.iter().any(|short| short == name));
            let has_version = |given| served.versions.iter().any(|it| format!("{}.{group}", it.version) == given);
            let is_abridged = match qualifier {
                _ if !is_full && !is_short => return None,
                Some(given) if given != group && !has_version(given) => group.starts_with(given).then_some(true)?,
                _ => false,
            };
            Some((is_abridged, !is_full, listing.map_or(usize::MAX, |listing| listing.place)))
        };
        let best = self.kinds().filter_map(|kind| Some((rank(kind)?, kind))).min_by_key(|(rank, _)| *rank);
        best.map(|(_, kind)| kind.clone()).ok_or_else(|| {
            ApiError::new(
                reason::UNKNOWN_KIND,
                format_args!("the server has no kind {text:?}; see `kubectl api-resources`"),
            )
        })
    }

    /// Refuses a kind that discovery offers no watch for.
    pub fn require_watchable(&self, resource: &Resource) -> Result<(), ApiError> {
        match self.kind(&resource.group, &resource.kind) {
            Some(kind) if !kind.is_watchable() => Err(resource.unwatchable()),
            _ => Ok(()),
        }
    }

    /// None for a kind that is built in, or if the CRDs cannot be listed.
    pub(crate) fn crd_generation(&self, resource: &Resource) -> Option<i64> {
        self.crd_generations.get(&(resource.group.clone(), resource.kind.clone())).copied()
    }

    /// An aggregated API has a store of its own, which need not follow the server's rules.
    pub fn is_in_etcd(&self, resource: &Resource) -> bool {
        let is_built_in = !resource.group.contains('.') || resource.group.ends_with(".k8s.io");
        is_built_in || self.crd_generation(resource).is_some()
    }

    /// Whether it is certain that the server does not serve this.
    pub(crate) fn lacks(&self, resource: &Arc<Resource>) -> bool {
        match self.kind(&resource.group, &resource.kind) {
            Some(kind) => !kind.versions.contains(resource),
            None => self.is_loaded() && !self.is_stale(&resource.group),
        }
    }

    fn is_stale(&self, group: &str) -> bool {
        self.groups.get(group).is_some_and(|group| group.stale)
    }

    /// The groups that came, went or changed since `earlier`.
    pub fn groups_changed_since<'a>(&'a self, earlier: &'a Self) -> BTreeSet<&'a SmolStr> {
        let names = self.groups.keys().chain(earlier.groups.keys());
        names.filter(|name| self.groups.get(*name) != earlier.groups.get(*name)).collect()
    }
}
