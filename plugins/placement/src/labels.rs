//! A label selector that refuses unknown fields. Kubernetes' own type would take a misspelt one to match everything.

use pintle_sdk::StringMap;
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{self, json};
use serde::{Deserialize, Serialize};

#[derive(Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Labels {
    match_labels: Option<StringMap>,
    match_expressions: Option<Vec<Expression>>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Expression {
    key: String,
    operator: String,
    values: Option<Vec<String>>,
}

impl Labels {
    pub fn selector(&self) -> Result<Selector> {
        Selector::from_label_selector(&serde_json::from_value(json!(self))?)
    }
}
