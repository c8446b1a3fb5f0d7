//! Label selectors, in the string form of `kubectl -l` and as `LabelSelector`.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use super::{Error, Result, StringMap};

/// A valid label selector. The default has no requirements, and matches everything.
///
/// In a config it may be a string, or a map with `matchLabels` and `matchExpressions`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(Vec<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Requirement {
    key: String,
    test: Test,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Test {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    Absent,
    Above(i64),
    Below(i64),
}

impl Selector {
    pub fn everything() -> Self {
        Self::default()
    }

    /// Parses text such as `tier=web,env in (prod,stage),!legacy`.
    pub fn parse(text: &str) -> Result<Self> {
        if text.trim().is_empty() {
            return Ok(Self::everything());
        }
        let mut in_parentheses = false;
        let terms = text.split(|c| {
            in_parentheses = c == '(' || (in_parentheses && c != ')');
            c == ',' && !in_parentheses
        });
        let requirements: Result<_> = terms.map(Requirement::parse).collect();
        requirements.map(Self).map_err(|error| error.context(format_args!("selector {text:?}")))
    }

    /// Requires each of these labels to have its value.
    pub fn from_labels<'a>(labels: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        let equals = |(key, value): (_, &str)| Requirement::new(key, Test::In(vec![value.into()]));
        labels.into_iter().map(equals).collect::<Result<_>>().map(Self)
    }

    pub fn from_label_selector(selector: &LabelSelector) -> Result<Self> {
        let labels = selector.match_labels.iter().flatten();
        let mut result = Self::from_labels(labels.map(|(key, value)| (&**key, &**value)))?;
        for expression in selector.match_expressions.iter().flatten() {
            let (key, operator) = (&expression.key, expression.operator.as_str());
            let values = expression.values.clone().unwrap_or_default();
            let wrong = |problem| invalid(format!("the operator {operator:?} on {key:?} {problem}"));
            let test = match (operator, values.is_empty()) {
                ("In", false) => Test::In(values),
                ("NotIn", false) => Test::NotIn(values),
                ("Exists", true) => Test::Exists,
                ("DoesNotExist", true) => Test::Absent,
                ("In" | "NotIn", true) => return Err(wrong("needs values")),
                ("Exists" | "DoesNotExist", false) => return Err(wrong("takes no values")),
                _ => return Err(wrong("is none of In, NotIn, Exists and DoesNotExist")),
            };
            result.0.push(Requirement::new(key, test)?);
        }
        Ok(result)
    }

    /// Requires both.
    pub fn and(mut self, other: &Selector) -> Self {
        self.0.extend_from_slice(&other.0);
        self
    }

    /// Whether it has no requirements, and so matches everything.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, labels: &StringMap) -> bool {
        self.0.iter().all(|Requirement { key, test }| {
            let value = labels.get(key);
            let number = || value.and_then(|value| value.parse::<i64>().ok());
            match test {
                Test::In(values) => value.is_some_and(|value| values.contains(value)),
                Test::NotIn(values) => value.is_none_or(|value| !values.contains(value)),
                Test::Exists => value.is_some(),
                Test::Absent => value.is_none(),
                Test::Above(bound) => number().is_some_and(|number| number > *bound),
                Test::Below(bound) => number().is_some_and(|number| number < *bound),
            }
        })
    }
}

impl Requirement {
    fn new(key: &str, test: Test) -> Result<Self> {
        let (prefix, name) = key.split_once('/').map_or((None, key), |(a, b)| (Some(a), b));
        if !is_name(name) || !prefix.is_none_or(is_dns_subdomain) {
            return Err(invalid(format!("{key:?} is not a valid label key")));
        }
        if let Test::In(values) | Test::NotIn(values) = &test
            && let Some(value) = values.iter().find(|value| !value.is_empty() && !is_name(value))
        {
            return Err(invalid(format!("{value:?} is not a valid label value")));
        }
        Ok(Self { key: key.into(), test })
    }

    fn parse(term: &str) -> Result<Self> {
        let term = term.trim();
        if let Some(key) = term.strip_prefix('!') {
            return Self::new(key.trim(), Test::Absent);
        }
        let key_end = term.find(|c: char| c.is_whitespace() || "=!<>(".contains(c));
        let (key, rest) = term.split_at(key_end.unwrap_or(term.len()));
        let after = |operator| rest.trim().strip_prefix(operator).map(str::trim);
        let set = |operator| {
            let values = after(operator)?.strip_prefix('(')?.strip_suffix(')')?;
            Some(values.split(',').map(|value| value.trim().to_owned()).collect())
        };
        let one = |operator| after(operator).map(|value| vec![value.to_owned()]);
        let number = |operator| after(operator)?.parse().ok().filter(|bound| *bound >= 0);

        let test = (rest.is_empty().then_some(Test::Exists))
            .or_else(|| one("==").or_else(|| one("=")).or_else(|| set("in")).map(Test::In))
            .or_else(|| one("!=").or_else(|| set("notin")).map(Test::NotIn))
            .or_else(|| number(">").map(Test::Above))
            .or_else(|| number("<").map(Test::Below))
            .ok_or_else(|| invalid(format!("expected =, !=, in (...) or notin (...) after {key:?}")))?;
        Self::new(key, test)
    }
}

fn invalid(message: String) -> Error {
    Error::new("InvalidSelector", message)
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

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (index, Requirement { key, test }) in self.0.iter().enumerate() {
            if index > 0 {
                f.write_str(",")?;
            }
            match test {
                Test::In(values) if values.len() == 1 => write!(f, "{key}={}", values[0]),
                Test::NotIn(values) if values.len() == 1 => write!(f, "{key}!={}", values[0]),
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
}

impl<'de> Deserialize<'de> for Selector {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let selector = match Value::deserialize(deserializer)? {
            Value::String(text) => Self::parse(&text),
            other => {
                // k8s-openapi skips a misspelt field, which would leave a selector of everything.
                const FIELDS: &[&str] = &["matchLabels", "matchExpressions"];
                let mut fields = other.as_object().into_iter().flat_map(|map| map.keys());
                if let Some(field) = fields.find(|field| !FIELDS.contains(&field.as_str())) {
                    return Err(de::Error::unknown_field(field, FIELDS));
                }
                Self::from_label_selector(&serde_json::from_value(other).map_err(de::Error::custom)?)
            }
        };
        selector.map_err(de::Error::custom)
    }
}
