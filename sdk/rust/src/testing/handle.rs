//! An object handle over a JSON value.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{Handle, Kind, StringMap};

#[derive(Clone)]
pub struct Json {
    cluster: String,
    pub value: Value,
}

impl Json {
    pub fn new(cluster: &str, object: impl Serialize) -> Self {
        let value = serde_json::to_value(object).expect("an object is JSON");
        assert!(
            value["apiVersion"].is_string() && value["kind"].is_string(),
            "an object needs apiVersion and kind, which `to_value` adds to a type of your own: {value}"
        );
        Self { cluster: cluster.into(), value }
    }

    fn meta<T: DeserializeOwned + Default>(&self, field: &str) -> T {
        let parsed = Option::<T>::deserialize(&self.value["metadata"][field]);
        parsed.unwrap_or_else(|error| panic!("metadata.{field}: {error}")).unwrap_or_default()
    }
}

impl Handle for Json {
    fn kind(&self) -> (String, Kind) {
        let text = |field| self.value[field].as_str().unwrap_or_default();
        (self.cluster.clone(), Kind::from_api_version(text("apiVersion"), text("kind")))
    }

    fn name(&self) -> String {
        self.meta("name")
    }

    fn namespace(&self) -> String {
        self.meta("namespace")
    }

    fn uid(&self) -> String {
        self.meta("uid")
    }

    fn resource_version(&self) -> String {
        self.meta("resourceVersion")
    }

    fn generation(&self) -> i64 {
        self.meta("generation")
    }

    fn label(&self, key: &str) -> Option<String> {
        self.labels().remove(key)
    }

    fn labels(&self) -> StringMap {
        self.meta("labels")
    }

    fn annotation(&self, key: &str) -> Option<String> {
        self.annotations().remove(key)
    }

    fn annotations(&self) -> StringMap {
        self.meta("annotations")
    }

    fn owners(&self) -> Vec<OwnerReference> {
        self.meta("ownerReferences")
    }

    fn finalizers(&self) -> Vec<String> {
        self.meta("finalizers")
    }

    fn deleting(&self) -> bool {
        !self.value["metadata"]["deletionTimestamp"].is_null()
    }

    fn field(&self, pointer: &str) -> Option<String> {
        self.value.pointer(pointer).map(Value::to_string)
    }

    fn to_json(&self) -> String {
        self.value.to_string()
    }
}
