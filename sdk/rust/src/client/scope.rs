//! Which objects a watch covers, and how to read them from that watch's own informer.

use serde::Serialize;

use super::{Cluster, Query};
use crate::backend::{ReadOptions, is_default};
use crate::model::{Key, Kind, Object, Result, Selector};

/// Every served kind that can be listed and watched, as far as it is granted. Members join and
/// leave as the API changes, and none holds the controller up.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
pub struct EveryKind {
    #[serde(skip_serializing_if = "Option::is_none")]
    allow: Option<Vec<Kind>>,
    #[serde(skip_serializing_if = "is_default")]
    skip: Vec<Kind>,
    #[serde(skip_serializing_if = "is_default")]
    crd_labels: String,
}

impl EveryKind {
    pub fn new() -> Self {
        Self::default()
    }

    /// Only these kinds or patterns.
    pub fn allow(mut self, kinds: impl IntoIterator<Item = Kind>) -> Self {
        self.allow.get_or_insert_default().extend(kinds);
        self
    }

    /// Never these kinds or patterns.
    pub fn skip(mut self, kinds: impl IntoIterator<Item = Kind>) -> Self {
        self.skip.extend(kinds);
        self
    }

    /// Only kinds whose CRD has matching labels.
    pub fn crd_labels(mut self, selector: &Selector) -> Self {
        self.crd_labels = selector.to_string();
        self
    }

    /// Whether the allow and skip lists let this kind in. Only the host knows a CRD's labels.
    pub fn admits(&self, kind: &Kind) -> bool {
        // Skipping one version of a kind leaves the others.
        let skips = |it: &Kind| it.matches(kind) && (it.version.is_empty() || it.version == kind.version);
        self.allow.as_ref().is_none_or(|allow| allow.iter().any(|it| it.matches(kind))) && !self.skip.iter().any(skips)
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Kinds {
    One(Kind),
    Every(EveryKind),
}

#[derive(Clone, Debug)]
pub(crate) struct Scope {
    pub cluster: String,
    pub kinds: Kinds,
    pub namespace: String,
    pub options: ReadOptions,
}

impl Scope {
    pub fn is_wildcard(&self) -> bool {
        matches!(self.kinds, Kinds::Every(_))
    }

    pub fn covers(&self, key: &Key) -> bool {
        let kind = match &self.kinds {
            Kinds::One(kind) => kind.matches(&key.kind()),
            Kinds::Every(every) => !key.kind.is_empty() && every.admits(&key.kind()),
        };
        kind && self.cluster == key.cluster && (self.namespace.is_empty() || self.namespace == key.namespace)
    }

    /// The kinds that it stands for at present.
    pub fn members(&self) -> Result<Vec<Kind>> {
        let every = match &self.kinds {
            Kinds::One(kind) => return Ok(vec![kind.clone()]),
            Kinds::Every(every) => every,
        };
        let served = Cluster::named(&self.cluster).kinds()?.into_iter().filter(|served| {
            (served.granted && served.watchable() && every.admits(&served.kind))
                && (served.namespaced || self.namespace.is_empty())
                && (served.synced || every.crd_labels.is_empty())
        });
        Ok(served.map(|served| served.kind).collect())
    }

    /// A cached read with the watch's version, selectors and projection, so that it starts no
    /// other informer.
    pub fn query(&self, member: &Kind) -> Query<Object> {
        let kind = match &self.kinds {
            Kinds::One(kind) => kind,
            Kinds::Every(_) => member,
        };
        let target = Cluster::named(&self.cluster).target(kind, &self.namespace, "");
        Query::new(target, self.options.clone())
    }
}
