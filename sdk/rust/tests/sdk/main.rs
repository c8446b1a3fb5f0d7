//! The SDK as a plugin uses it, on the in-memory cluster.

mod children;
mod description;
mod dispatch;
mod edits;
mod hooks;
mod outside;
mod selectors;

use pintle_sdk::k8s_openapi::api::core::v1::ConfigMap;
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{Value, json};
use pintle_sdk::testing::{TestCluster, TestController};
use serde::{Deserialize, Serialize};

/// A type that knows nothing of its status.
#[derive(Debug, Resource, Serialize, Deserialize)]
#[resource(api_version = "example.com/v1")]
struct Widget {
    metadata: ObjectMeta,
    spec: WidgetSpec,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct WidgetSpec {
    size: u32,
    children: Vec<Dynamic>,
}

fn widget(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": named("shop", name), "spec": spec})
}

fn config_map(namespace: &str, name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": named(namespace, name), "data": data})
}

fn map_key(namespace: &str, name: &str) -> Key {
    Key::of::<ConfigMap>(namespace, name)
}

fn load(cluster: &TestCluster, controller: Controller) -> TestController {
    cluster.load(move || controller, json!({})).unwrap()
}

const NOTHING: [&str; 0] = [];
