//! Field selectors, in the syntax of `kubectl get --field-selector`.

use std::{collections::BTreeSet, fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::SelectorError;

/// Terms that must all hold. They are kept sorted, so equal selectors share an informer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct FieldSelector(Vec<Term>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Term {
    path: SmolStr,
    value: SmolStr,
    equal: bool,
}

const ESCAPED: [char; 3] = ['\\', ',', '='];

impl FieldSelector {
    pub fn named(name: &str) -> Self {
        Self(vec![Term { path: "metadata.name".into(), value: name.into(), equal: true }])
    }

    pub fn and_named(self, name: &str) -> Self {
        self.and_equals("metadata.name", name)
    }

    pub fn and_equals(self, path: &str, value: &str) -> Self {
        let term = Term { path: path.into(), value: value.into(), equal: true };
        let terms: BTreeSet<_> = self.0.into_iter().chain([term]).collect();
        Self(terms.into_iter().collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, field: impl Fn(&str) -> SmolStr) -> bool {
        self.0.iter().all(|term| (field(&term.path) == term.value) == term.equal)
    }

    pub fn implies(&self, wider: &Self) -> bool {
        wider.0.iter().all(|term| self.0.contains(term))
    }

    /// The terms that are left to check once `applied` has been.
    pub fn beyond(&self, applied: &Self) -> Self {
        Self(self.0.iter().filter(|term| !applied.0.contains(term)).cloned().collect())
    }

    /// Each term's path, and the value that it is compared with.
    pub fn comparisons(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|term| (term.path.as_str(), term.value.as_str()))
    }

    /// The paths that every match has one value at.
    pub fn required(&self) -> impl Iterator<Item = (&SmolStr, &SmolStr)> {
        self.0.iter().filter(|term| term.equal).map(|term| (&term.path, &term.value))
    }

    /// The one name that can match, if there is only one.
    pub fn name(&self) -> Option<&str> {
        self.required().find(|(path, _)| *path == "metadata.name").map(|(_, name)| name.as_str())
    }

    pub fn reads_only_metadata(&self) -> bool {
        self.0.iter().all(|term| term.path.starts_with("metadata."))
    }
}

impl FromStr for FieldSelector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        let mut escaping = false;
        let between_terms = |c| {
            let escaped = escaping;
            escaping = c == '\\' && !escaped;
            c == ',' && !escaped
        };
        let terms: Result<BTreeSet<_>, _> =
            text.split(between_terms).filter(|text| !text.is_empty()).map(term).collect();
        match terms {
            Ok(terms) => Ok(Self(terms.into_iter().collect())),
            Err(cause) => Err(SelectorError { selector: text.into(), cause }),
        }
    }
}

fn term(text: &str) -> Result<Term, String> {
    let (left, right) = text.split_once('=').ok_or_else(|| format!("{text:?} has no = or !="))?;
    let (path, value, equal) = match left.strip_suffix('!') {
        Some(path) => (path.trim(), right, false),
        None => (left.trim(), right.strip_prefix('=').unwrap_or(right), true),
    };
    let is_step = |step: &str| !step.is_empty() && step.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    if !path.split('.').all(is_step) {
        return Err(format!("{path:?} is not a dotted path"));
    }
    Ok(Term { path: path.into(), value: unescape(value)?, equal })
}

fn unescape(text: &str) -> Result<SmolStr, String> {
    let mut chars = text.chars();
    let mut plain = String::new();
    while let Some(c) = chars.next() {
        let next = match c {
            '\\' => chars.next().filter(|escaped| ESCAPED.contains(escaped)),
            '=' => None,
            c => Some(c),
        };
        plain.push(
            next.ok_or_else(|| format!("in {text:?}, a backslash must come before each of \\ , = and nothing else"))?,
        );
    }
    Ok(plain.into())
}

impl fmt::Display for FieldSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, Term { path, value, equal }) in self.0.iter().enumerate() {
            write!(f, "{}{path}{}", if index == 0 { "" } else { "," }, if *equal { "=" } else { "!=" })?;
            for c in value.chars() {
                write!(f, "{}{c}", if ESCAPED.contains(&c) { "\\" } else { "" })?;
            }
        }
        Ok(())
    }
}

impl TryFrom<String> for FieldSelector {
    type Error = SelectorError;

    fn try_from(text: String) -> Result<Self, SelectorError> {
        text.parse()
    }
}

impl From<FieldSelector> for String {
    fn from(selector: FieldSelector) -> Self {
        selector.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_add_a_term() {
        let selector = FieldSelector::named(r"a,type=b\");
        assert_eq!(selector.to_string(), r"metadata.name=a\,type\=b\\");
        assert_eq!(selector.to_string().parse::<FieldSelector>().unwrap(), selector);
    }

    #[test]
    fn terms_must_all_hold() {
        let selector: FieldSelector = "spec.nodeName==a,status.phase!=Failed".parse().unwrap();
        let pod =
            |phase: &'static str| move |path: &str| SmolStr::new(if path == "spec.nodeName" { "a" } else { phase });
        assert!(selector.matches(pod("Running")));
        assert!(!selector.matches(pod("Failed")));
    }
}
