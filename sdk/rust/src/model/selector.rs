//! Label selectors, in the string form of `kubectl -l` and as `LabelSelector`.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use super::requirement::{self, Requirement, Test};
use super::{Error, Result, StringMap};

/// A valid label selector. The default has no requirements, and matches everything.
///
/// In a config it may be a string, or a map with `matchLabels` and `matchExpressions`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(Vec<Requirement<String>>);

impl Selector {
    pub fn everything() -> Self {
        Self::default()
    }

    /// Parses text such as `tier=web,env in (prod,stage),!legacy`.
    pub fn parse(text: &str) -> Result<Self> {
        Requirement::parse_all(text)
            .map(Self)
            .map_err(|cause| invalid(cause).context(format_args!("selector {text:?}")))
    }

    /// Requires each of these labels to have its value.
    pub fn from_labels<'a>(labels: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        let equals = |(key, value): (_, &str)| Requirement::new(key, Test::In(vec![value.into()]));
        labels.into_iter().map(equals).collect::<Result<_, _>>().map(Self).map_err(invalid)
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
            result.0.push(Requirement::new(key, test).map_err(invalid)?);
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
        self.0.iter().all(|Requirement { key, test }| test.passes(labels.get(key).map(String::as_str)))
    }
}

fn invalid(message: String) -> Error {
    Error::new("InvalidSelector", message)
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        requirement::write_all(f, &self.0)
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
