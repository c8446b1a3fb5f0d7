//! Which lines a client of `pintle logs` wants.

use anyhow::Context;
use bytes::Bytes;
use pintle_kube::Catalog;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use tracing::Level;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LogsOrder {
    pub controller: String,
    /// Each as `[KIND/][NAMESPACE/]NAME`. Empty: every line.
    pub keys: Vec<String>,
    /// The least severe level. None: the host's own.
    pub level: Option<String>,
    /// Only the lines after this cursor.
    pub after: u64,
    /// At most this many of the recent lines.
    pub tail: Option<usize>,
    pub follow: bool,
}

/// The fields that a line is found by.
pub struct LineFields {
    pub level: Level,
    pub controller: SmolStr,
    pub kind: SmolStr,
    pub namespace: SmolStr,
    pub name: SmolStr,
}

pub(super) struct Line {
    pub subject: LineFields,
    pub cursor: u64,
    /// As it is sent.
    pub text: Bytes,
}

impl Line {
    pub fn new(subject: LineFields, cursor: u64, json: &str) -> Self {
        Self { subject, cursor, text: format!("{cursor} {json}\n").into_bytes().into_boxed_slice().into() }
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.subject.name.len() + self.text.len()
    }
}

#[cfg(test)]
impl LineFields {
    pub(super) fn sample(controller: &str) -> Self {
        let [controller, kind, namespace, name] = [controller, "Widget", "shop", "web"].map(SmolStr::new);
        Self { level: Level::INFO, controller, kind, namespace, name }
    }
}

pub(super) struct Filter {
    controller: String,
    keys: Vec<KeyPattern>,
    level: Option<Level>,
    after: u64,
}

impl Filter {
    pub fn new(order: &LogsOrder, catalog: &Catalog) -> anyhow::Result<Self> {
        Ok(Self {
            controller: order.controller.clone(),
            keys: order.keys.iter().map(|text| KeyPattern::new(text, catalog)).collect(),
            level: order.level.as_deref().map(str::parse).transpose().context("the level is unknown")?,
            after: order.after,
        })
    }

    /// Whether it asks for this level by name.
    pub fn raises(&self, controller: Option<&str>, level: Level) -> bool {
        controller.is_none_or(|it| it == self.controller) && self.level.is_some_and(|least| level <= least)
    }

    pub fn admits(&self, Line { subject, cursor, .. }: &Line, is_logged: bool) -> bool {
        subject.controller == self.controller
            && self.level.map_or(is_logged, |least| subject.level <= least)
            && *cursor > self.after
            && (self.keys.is_empty() || self.keys.iter().any(|key| key.matches(subject)))
    }
}

struct KeyPattern {
    text: String,
    /// The kind that kubectl would take its first part for.
    kind: Option<SmolStr>,
}

impl KeyPattern {
    fn new(text: &str, catalog: &Catalog) -> Self {
        let served = text.split_once('/').and_then(|(first, _)| catalog.find(first).ok());
        Self { text: text.into(), kind: served.map(|served| served.preferred().kind.clone()) }
    }

    fn matches(&self, LineFields { kind, namespace, name, .. }: &LineFields) -> bool {
        let is_kind = |given: &str| self.kind.as_ref() == Some(kind) || kind.eq_ignore_ascii_case(given);
        match self.text.strip_suffix(name.as_str()).filter(|_| !name.is_empty()) {
            Some("") => true,
            Some(before) => before.strip_suffix('/').is_some_and(|before| match before.split_once('/') {
                Some((first, second)) => is_kind(first) && second == namespace,
                None => is_kind(before) || before == namespace,
            }),
            None => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_given_by_its_name_with_or_without_its_kind_and_namespace() {
        let matches = |text| KeyPattern::new(text, &Catalog::default()).matches(&LineFields::sample("a"));
        assert_eq!(["web", "shop/web", "widget/web", "Widget/shop/web"].map(matches), [true; 4]);
        assert_eq!(["cobweb", "bank/web", "pod/shop/web", "widget/bank/web", ""].map(matches), [false; 5]);
    }
}
