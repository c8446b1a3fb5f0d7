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
    /// Only lines whose `ts` is later than this one.
    pub after: String,
    /// At most this many of the recent lines.
    pub tail: Option<usize>,
    pub follow: bool,
}

/// A line of the log, with the fields that it is found by.
pub struct Line {
    pub time: SmolStr,
    pub level: Level,
    pub controller: SmolStr,
    pub kind: SmolStr,
    pub namespace: SmolStr,
    pub name: SmolStr,
    /// All of it, with its line break.
    pub json: Bytes,
}

impl Line {
    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>() + self.name.len() + self.json.len()
    }

    #[cfg(test)]
    pub(super) fn sample(controller: &str, json: &str) -> Self {
        let [time, controller, kind, namespace, name] = ["1", controller, "Widget", "shop", "web"].map(SmolStr::new);
        Self { time, level: Level::INFO, controller, kind, namespace, name, json: json.to_owned().into() }
    }
}

pub(super) struct Filter {
    controller: String,
    keys: Vec<KeyPattern>,
    level: Option<Level>,
    after: String,
}

impl Filter {
    pub fn new(order: &LogsOrder, catalog: &Catalog) -> anyhow::Result<Self> {
        Ok(Self {
            controller: order.controller.clone(),
            keys: order.keys.iter().map(|text| KeyPattern::new(text, catalog)).collect(),
            level: order.level.as_deref().map(str::parse).transpose().context("the level is unknown")?,
            after: order.after.clone(),
        })
    }

    /// Whether it asks for this level by name.
    pub fn raises(&self, controller: Option<&str>, level: Level) -> bool {
        controller.is_none_or(|it| it == self.controller) && self.level.is_some_and(|least| level <= least)
    }

    pub fn admits(&self, line: &Line, is_logged: bool) -> bool {
        line.controller == self.controller
            && self.level.map_or(is_logged, |least| line.level <= least)
            && *line.time > *self.after
            && (self.keys.is_empty() || self.keys.iter().any(|key| key.matches(line)))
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

    fn matches(&self, Line { kind, namespace, name, .. }: &Line) -> bool {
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
        let matches = |text| KeyPattern::new(text, &Catalog::default()).matches(&Line::sample("a", ""));
        assert_eq!(["web", "shop/web", "widget/web", "Widget/shop/web"].map(matches), [true; 4]);
        assert_eq!(["cobweb", "bank/web", "pod/shop/web", "widget/bank/web", ""].map(matches), [false; 5]);
    }
}
