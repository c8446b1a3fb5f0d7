//! Label selectors, in the syntax of `kubectl get -l`.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::requirement::{self, Requirement, Test};

#[derive(Debug, thiserror::Error)]
#[error("invalid selector {selector:?}: {cause}")]
pub struct SelectorError {
    pub(crate) selector: String,
    pub(crate) cause: String,
}

/// Requirements that must all hold. They are kept sorted, so equal selectors share an informer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct LabelSelector(Vec<Requirement<SmolStr>>);

impl LabelSelector {
    fn sorted(mut requirements: Vec<Requirement<SmolStr>>) -> Self {
        for requirement in &mut requirements {
            if let Test::In(values) | Test::NotIn(values) = &mut requirement.test {
                values.sort();
                values.dedup();
            }
        }
        requirements.sort();
        requirements.dedup();
        Self(requirements)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn and_equals(mut self, key: &str, value: &str) -> Self {
        self.0.push(Requirement { key: key.into(), test: Test::In(vec![value.into()]) });
        Self::sorted(self.0)
    }

    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|requirement| requirement.test.passes(label(&requirement.key)))
    }

    /// Whether all that `self` matches, `wider` does too. It may say no when unsure.
    pub fn implies(&self, wider: &Self) -> bool {
        wider.0.iter().all(|wide| self.0.iter().any(|own| own.key == wide.key && own.test.implies(&wide.test)))
    }

    /// The labels that every match has, each with its value if only one will do.
    pub fn required(&self) -> impl Iterator<Item = (&SmolStr, Option<&SmolStr>)> {
        self.0.iter().filter(|requirement| !requirement.test.passes(None)).map(|Requirement { key, test }| match test {
            Test::In(values) if values.len() == 1 => (key, values.first()),
            _ => (key, None),
        })
    }
}

impl Test<SmolStr> {
    fn implies(&self, wider: &Self) -> bool {
        match (self, wider) {
            (Self::In(values), _) => values.iter().all(|value| wider.passes(Some(value))),
            (Self::Absent, _) => wider.passes(None),
            (Self::NotIn(own), Self::NotIn(wide)) => wide.iter().all(|value| own.contains(value)),
            _ => self == wider,
        }
    }
}

impl FromStr for LabelSelector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        Requirement::parse_all(text).map(Self::sorted).map_err(|cause| SelectorError { selector: text.into(), cause })
    }
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        requirement::write_all(f, &self.0)
    }
}

impl TryFrom<String> for LabelSelector {
    type Error = SelectorError;

    fn try_from(text: String) -> Result<Self, SelectorError> {
        text.parse()
    }
}

impl From<LabelSelector> for String {
    fn from(selector: LabelSelector) -> Self {
        selector.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(selector: &str, labels: &[(&str, &str)]) -> bool {
        let selector: LabelSelector = selector.parse().unwrap();
        selector.matches(|key| labels.iter().find(|(name, _)| *name == key).map(|(_, value)| *value))
    }

    #[test]
    fn every_operator_matches_as_in_kubernetes() {
        let labels = [("app", "web"), ("example.com/size", "3"), ("empty", "")];
        for passing in [
            "",
            "app",
            "app==web",
            " app = web ,!tier",
            "tier!=db",
            "app in (db, web)",
            "tier notin(a)",
            "empty=",
            "example.com/size>2",
        ] {
            assert!(matches(passing, &labels), "{passing}");
        }
        for failing in
            ["tier", "!app", "app=db", "app!=web", "app notin (web,db)", "tier=", "example.com/size<3", "app>0"]
        {
            assert!(!matches(failing, &labels), "{failing}");
        }
    }

    #[test]
    fn a_bad_selector_names_the_bad_part() {
        for (selector, cause) in [
            ("a=b,", "\"\" is not a valid label key"),
            ("a=b c", "\"b c\" is not a valid label value"),
            ("a in b", "parentheses"),
            ("a in (b", "parentheses"),
            ("a like b", "expected =, !="),
            ("Example.com/a", "not a valid label key"),
            ("a>b", "expected an integer"),
        ] {
            let error = selector.parse::<LabelSelector>().unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn spellings_of_one_selector_are_equal() {
        let parse = |text: &str| text.parse::<LabelSelector>().unwrap();
        assert_eq!(parse("b in (y,x,y), a == 1, a=1"), parse("a in (1),b in (x,y)"));
    }
}
