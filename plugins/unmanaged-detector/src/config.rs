//! The manifest's `config`. The defaults describe Config Connector.

use pintle_sdk::StringMap;
use pintle_sdk::prelude::*;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    crd_labels: StringMap,
    pub skipped_kinds: Vec<Kind>,
    pub operator_namespace: String,
    operator_labels: StringMap,
    namespace_label: String,
    pub follow_config_connector: bool,
    advice: String,
}

impl Default for Config {
    fn default() -> Self {
        let key = |name| format!("cnrm.cloud.google.com/{name}");
        Self {
            crd_labels: [(key("managed-by-kcc"), "true".into())].into(),
            skipped_kinds: ["ServiceMapping", "GameServicesRealm"].map(|kind| Kind::new("*", "", kind)).into(),
            operator_namespace: "cnrm-system".into(),
            operator_labels: [(key("component"), "cnrm-controller-manager".into())].into(),
            namespace_label: key("scoped-namespace"),
            follow_config_connector: true,
            advice: "Check that a ConfigConnectorContext exists in that namespace.".into(),
        }
    }
}

impl Config {
    pub fn validate(&self) -> Result<()> {
        let invalid = |message| Err(Error::new("InvalidConfig", message));
        if self.crd_labels.is_empty() {
            return invalid("crdLabels needs a label, or objects of every kind would be marked");
        }
        if self.operator_namespace.is_empty() {
            return invalid("operatorNamespace must name a namespace");
        }
        self.operator_selector("default").map(drop)
    }

    pub fn crd_selector(&self) -> Result<Selector> {
        selector(&self.crd_labels).context("crdLabels")
    }

    /// Picks the StatefulSet that serves a namespace.
    pub fn operator_selector(&self, namespace: &str) -> Result<Selector> {
        let scope = Selector::from_labels([(self.namespace_label.as_str(), namespace)]);
        let operator = selector(&self.operator_labels).context("operatorLabels")?;
        Ok(operator.and(&scope.context("namespaceLabel")?))
    }

    pub fn message(&self, namespace: &str) -> String {
        let advice = &self.advice;
        let message = format!("No controller serves the namespace {namespace}. {advice}");
        message.trim_end().into()
    }
}

fn selector(labels: &StringMap) -> Result<Selector> {
    Selector::from_labels(labels.iter().map(|(key, value)| (&**key, &**value)))
}

#[cfg(test)]
mod tests {
    use pintle_sdk::serde_json::{self, json};

    use super::*;

    #[test]
    fn a_bad_config_is_refused_by_field() {
        for (field, value) in [
            ("crdLabels", json!({})),
            ("crdLabels", json!({"a b": "c"})),
            ("operatorNamespace", json!("")),
            ("operatorLabels", json!({"a": "b,c"})),
            ("namespaceLabel", json!("")),
        ] {
            let config: Config = serde_json::from_value(json!({ field: value })).unwrap();
            let error = crate::unmanaged_detector(&config).err().expect(field);
            assert!(error.message().starts_with(field), "{field}: {error}");
        }
    }
}
