//! One requirement of a label selector, in the syntax of `kubectl -l`: parsing, matching and printing.
//!
//! The Pintle host compiles this file too, through a link, so it may use only the standard library.

use std::borrow::Borrow;
use std::fmt;

/// `S` is the string type.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Requirement<S> {
    pub key: S,
    pub test: Test<S>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Test<S> {
    In(Vec<S>),
    NotIn(Vec<S>),
    Exists,
    Absent,
    Above(i64),
    Below(i64),
}

impl<S: Borrow<str> + for<'a> From<&'a str>> Requirement<S> {
    /// Fails if the key or a value cannot be a label's.
    pub fn new(key: &str, test: Test<S>) -> Result<Self, String> {
        let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
        if !is_name(name) || !prefix.is_none_or(is_dns_subdomain) {
            return Err(format!("{key:?} is not a valid label key"));
        }
        if let Test::In(values) | Test::NotIn(values) = &test
            && let Some(value) = values.iter().map(S::borrow).find(|value| !value.is_empty() && !is_name(value))
        {
            return Err(format!("{value:?} is not a valid label value"));
        }
        Ok(Self { key: key.into(), test })
    }

    /// Parses a whole selector, such as `tier=web,env in (prod,stage),!legacy`, and keeps its order.
    pub fn parse_all(selector: &str) -> Result<Vec<Self>, String> {
        if selector.trim().is_empty() {
            return Ok(Vec::new());
        }
        let mut in_parentheses = false;
        let terms = selector.split(|c| {
            in_parentheses = c == '(' || (in_parentheses && c != ')');
            c == ',' && !in_parentheses
        });
        terms.map(|term| Self::parse(term.trim())).collect()
    }

    fn parse(term: &str) -> Result<Self, String> {
        if let Some(key) = term.strip_prefix('!') {
            return Self::new(key.trim(), Test::Absent);
        }
        let key_end = term.find(|c: char| c.is_whitespace() || "=!<>(".contains(c));
        let (key, rest) = term.split_at(key_end.unwrap_or(term.len()));
        let after = |operator| rest.trim_start().strip_prefix(operator).map(str::trim);
        let test = if rest.is_empty() {
            Test::Exists
        } else if let Some(value) = after("==").or_else(|| after("=")) {
            Test::In(vec![value.into()])
        } else if let Some(value) = after("!=") {
            Test::NotIn(vec![value.into()])
        } else if let Some(set) = after("in") {
            Test::In(parse_set(set)?)
        } else if let Some(set) = after("notin") {
            Test::NotIn(parse_set(set)?)
        } else if let Some(bound) = after(">") {
            Test::Above(parse_bound(bound)?)
        } else if let Some(bound) = after("<") {
            Test::Below(parse_bound(bound)?)
        } else {
            return Err(format!("expected =, !=, in, notin, < or > after {key:?}"));
        };
        Self::new(key, test)
    }
}

impl<S: Borrow<str>> Test<S> {
    /// `value` is the label's, or `None` if the object lacks the label.
    pub fn passes(&self, value: Option<&str>) -> bool {
        let is_among = |values: &[S]| values.iter().any(|listed| Some(listed.borrow()) == value);
        let number = || value?.parse::<i64>().ok();
        match self {
            Self::In(values) => is_among(values),
            Self::NotIn(values) => !is_among(values),
            Self::Exists => value.is_some(),
            Self::Absent => value.is_none(),
            Self::Above(bound) => number().is_some_and(|number| number > *bound),
            Self::Below(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

/// Prints a whole selector.
pub fn write_all<S: Borrow<str>>(f: &mut fmt::Formatter, requirements: &[Requirement<S>]) -> fmt::Result {
    for (index, Requirement { key, test }) in requirements.iter().enumerate() {
        let key: &str = key.borrow();
        f.write_str(if index == 0 { "" } else { "," })?;
        match test {
            Test::In(values) if values.len() == 1 => write!(f, "{key}={}", values[0].borrow()),
            Test::NotIn(values) if values.len() == 1 => write!(f, "{key}!={}", values[0].borrow()),
            Test::In(values) => write!(f, "{key} in ({})", values.join(",")),
            Test::NotIn(values) => write!(f, "{key} notin ({})", values.join(",")),
            Test::Exists => write!(f, "{key}"),
            Test::Absent => write!(f, "!{key}"),
            Test::Above(bound) => write!(f, "{key}>{bound}"),
            Test::Below(bound) => write!(f, "{key}<{bound}"),
        }?;
    }
    Ok(())
}

fn parse_set<S: for<'a> From<&'a str>>(text: &str) -> Result<Vec<S>, String> {
    let values = text.strip_prefix('(').and_then(|text| text.strip_suffix(')'));
    let values = values.ok_or_else(|| format!("expected values in parentheses, found {text:?}"))?;
    Ok(values.split(',').map(|value| value.trim().into()).collect())
}

/// The API server takes no minus sign, since a label's value cannot start with one.
fn parse_bound(text: &str) -> Result<i64, String> {
    let bound = text.parse().ok().filter(|bound| *bound >= 0);
    bound.ok_or_else(|| format!("expected an integer of 0 or more, found {text:?}"))
}

fn is_word(text: &str, edge: fn(char) -> bool, inner: &str) -> bool {
    text.starts_with(edge) && text.ends_with(edge) && text.chars().all(|c| edge(c) || inner.contains(c))
}

fn is_name(text: &str) -> bool {
    text.len() <= 63 && is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

fn is_dns_subdomain(text: &str) -> bool {
    let edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 253 && text.split('.').all(|part| is_word(part, edge, "-"))
}
