//! Label selectors, in the syntax of `kubectl get -l`.

use std::{collections::BTreeSet, fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

#[derive(Debug, thiserror::Error)]
#[error("invalid selector {selector:?}: {cause}")]
pub struct SelectorError {
    pub(crate) selector: String,
    pub(crate) cause: String,
}

/// Requirements that must all hold. They are kept sorted, so equal selectors share an informer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct LabelSelector(Vec<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Requirement {
    key: SmolStr,
    test: Test,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Test {
    In(BTreeSet<SmolStr>),
    NotIn(BTreeSet<SmolStr>),
    Exists,
    Absent,
    Above(i64),
    Below(i64),
}

impl LabelSelector {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn and_equals(self, key: &str, value: &str) -> Self {
        let added = Requirement { key: key.into(), test: Test::In([value.into()].into()) };
        Self(Vec::from_iter(BTreeSet::from_iter(self.0.into_iter().chain([added]))))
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

impl Test {
    fn passes(&self, value: Option<&str>) -> bool {
        let number = || value?.parse::<i64>().ok();
        match self {
            Self::In(values) => value.is_some_and(|value| values.contains(value)),
            Self::NotIn(values) => value.is_none_or(|value| !values.contains(value)),
            Self::Exists => value.is_some(),
            Self::Absent => value.is_none(),
            Self::Above(bound) => number().is_some_and(|number| number > *bound),
            Self::Below(bound) => number().is_some_and(|number| number < *bound),
        }
    }

    fn implies(&self, wider: &Self) -> bool {
        match (self, wider) {
            (Self::In(values), _) => values.iter().all(|value| wider.passes(Some(value))),
            (Self::Absent, _) => wider.passes(None),
            (Self::NotIn(own), Self::NotIn(wide)) => own.is_superset(wide),
            _ => self == wider,
        }
    }
}

impl FromStr for LabelSelector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let between_requirements = |c| {
            in_set = (in_set || c == '(') && c != ')';
            c == ',' && !in_set
        };
        let requirements: Result<BTreeSet<_>, _> = text.split(between_requirements).map(requirement).collect();
        match requirements {
            Ok(requirements) => Ok(Self(requirements.into_iter().collect())),
            Err(cause) => Err(SelectorError { selector: text.into(), cause }),
        }
    }
}

fn requirement(text: &str) -> Result<Requirement, String> {
    let text = text.trim();
    if let Some(absent) = text.strip_prefix('!') {
        return Ok(Requirement { key: key(absent.trim())?, test: Test::Absent });
    }
    let (name, rest) =
        text.split_at(text.find(|c: char| c.is_whitespace() || "=!<>(".contains(c)).unwrap_or(text.len()));
    let key = key(name)?;
    let after = |operator| rest.trim_start().strip_prefix(operator).map(str::trim);
    // The API server takes no minus sign, since a label's value cannot start with one.
    let number = |text: &str| {
        text.parse().ok().filter(|bound| *bound >= 0).ok_or_else(|| format!("{text:?} is not an integer of 0 or more"))
    };
    let test = if rest.is_empty() {
        Test::Exists
    } else if let Some(one) = after("==").or_else(|| after("=")) {
        Test::In([value(one)?].into())
    } else if let Some(one) = after("!=") {
        Test::NotIn([value(one)?].into())
    } else if let Some(set) = after("in") {
        Test::In(values(set)?)
    } else if let Some(set) = after("notin") {
        Test::NotIn(values(set)?)
    } else if let Some(bound) = after(">") {
        Test::Above(number(bound)?)
    } else if let Some(bound) = after("<") {
        Test::Below(number(bound)?)
    } else {
        return Err(format!("expected =, !=, in, notin, < or > after {name:?}"));
    };
    Ok(Requirement { key, test })
}

fn values(text: &str) -> Result<BTreeSet<SmolStr>, String> {
    let inner = text.strip_prefix('(').and_then(|text| text.strip_suffix(')'));
    let inner = inner.ok_or_else(|| format!("expected values in parentheses, found {text:?}"))?;
    inner.split(',').map(|one| value(one.trim())).collect()
}

fn key(text: &str) -> Result<SmolStr, String> {
    let is_domain = |prefix: &str| {
        let is_part = |part: &str| is_word(part, "-") && !part.contains(char::is_uppercase);
        prefix.len() <= 253 && prefix.split('.').all(is_part)
    };
    let valid = match text.split_once('/') {
        Some((prefix, name)) => is_domain(prefix) && is_name(name),
        None => is_name(text),
    };
    if valid { Ok(text.into()) } else { Err(format!("{text:?} is not a label key")) }
}

fn value(text: &str) -> Result<SmolStr, String> {
    if text.is_empty() || is_name(text) { Ok(text.into()) } else { Err(format!("{text:?} is not a label value")) }
}

fn is_name(text: &str) -> bool {
    text.len() <= 63 && is_word(text, "-_.")
}

/// Letters and digits, with `punctuation` allowed between them.
fn is_word(text: &str, punctuation: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|c| alphanumeric(c) || punctuation.contains(c))
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joined = |values: &BTreeSet<SmolStr>| values.iter().map(SmolStr::as_str).collect::<Vec<_>>().join(",");
        for (index, Requirement { key, test }) in self.0.iter().enumerate() {
            f.write_str(if index == 0 { "" } else { "," })?;
            match test {
                Test::In(values) if values.len() == 1 => write!(f, "{key}={}", joined(values)),
                Test::NotIn(values) if values.len() == 1 => write!(f, "{key}!={}", joined(values)),
                Test::In(values) => write!(f, "{key} in ({})", joined(values)),
                Test::NotIn(values) => write!(f, "{key} notin ({})", joined(values)),
                Test::Exists => write!(f, "{key}"),
                Test::Absent => write!(f, "!{key}"),
                Test::Above(bound) => write!(f, "{key}>{bound}"),
                Test::Below(bound) => write!(f, "{key}<{bound}"),
            }?;
        }
        Ok(())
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
            ("a=b,", "\"\" is not a label key"),
            ("a=b c", "\"b c\" is not a label value"),
            ("a in b", "parentheses"),
            ("a in (b", "parentheses"),
            ("a like b", "expected =, !="),
            ("Example.com/a", "not a label key"),
            ("a>b", "not an integer"),
        ] {
            let error = selector.parse::<LabelSelector>().unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn spellings_of_one_selector_are_equal() {
        let parse = |text: &str| text.parse::<LabelSelector>().unwrap();
        assert_eq!(parse("b in (y,x), a == 1"), parse("a in (1),b in (x,y)"));
    }
}
