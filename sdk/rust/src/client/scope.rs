//! Which objects a watch covers, and how to read them from that watch's own informer.

use serde::{Serialize, Serializer};

use super::{Cluster, Query, ServedKind};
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
    #[serde(skip_serializing_if = "Selector::is_empty", serialize_with = "as_text")]
    crd_labels: Selector,
}

fn as_text<S: Serializer>(selector: &Selector, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(selector)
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
        self.crd_labels = selector.clone();
        self
    }

    /// Whether the allow and skip lists let this kind in. [`pick`](Self::pick) knows CRD labels too.
    pub fn admits(&self, kind: &Kind) -> bool {
        let skips = |it: &Kind| it.matches(kind) && (it.version.is_empty() || it.version == kind.version);
        self.allows(kind) && !self.skip.iter().any(skips)
    }

    /// The version in which the host watches a served kind, if it is a member: the best one
    /// that is allowed.
    pub fn pick(&self, served: &ServedKind) -> Option<Kind> {
        let mut versions =
            served.versions.iter().map(|version| Kind { version: version.clone(), ..served.kind.clone() });
        let labelled =
            self.crd_labels.is_empty() || served.crd_labels.as_ref().is_some_and(|it| self.crd_labels.matches(it));
        versions.find(|kind| self.allows(kind)).filter(|kind| labelled && served.watchable() && self.admits(kind))
    }

    fn allows(&self, kind: &Kind) -> bool {
        self.allow.as_ref().is_none_or(|allow| allow.iter().any(|it| it.matches(kind)))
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

    /// The kind of a key that it covers, in the version in which it is watched. `None` if the
    /// kind is served but is no member, as when its CRD has lost a label.
    pub fn member(&self, key: &Key) -> Result<Option<Kind>> {
        let kind = key.kind();
        let pins = |pattern: &Kind| !pattern.version.is_empty() && pattern.matches(&kind);
        match &self.kinds {
            Kinds::One(kind) => Ok(Some(kind.clone())),
            Kinds::Every(every) if !every.crd_labels.is_empty() || every.allow.iter().flatten().any(pins) => {
                let served = Cluster::named(&self.cluster).kinds_in(&key.group)?;
                let found = served.iter().find(|served| served.kind.kind == key.kind);
                Ok(found.map_or(Some(kind), |served| every.pick(served)))
            }
            Kinds::Every(_) => Ok(Some(kind)),
        }
    }

    /// A cached read with the watch's selectors and projection, so that it starts no other informer.
    pub fn query(&self, member: &Kind) -> Query<Object> {
        Query::new(Cluster::named(&self.cluster).target(member, &self.namespace, ""), self.options.clone())
    }
}
