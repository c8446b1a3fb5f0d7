//! The rules of docs/children.md, on a real server with the real garbage collector.
//!
//! tests/fixtures/family has the controller, and says how objects are named and matched. What its
//! cases.json shows is not repeated here.

mod adoption;
mod cases;
mod comparison;
mod deletion;
mod family;
mod limits;
mod owners;
#[path = "../../fixtures/family/src/pattern.rs"]
mod pattern;
mod requests;
mod stale_caches;

use self::family::{Family, Namespaces, OWNER};
use crate::rig::*;

/// A child that can have an owner reference.
const NEAR: &str = "ConfigMap ns1/near";
/// One that cannot.
const FAR: &str = "Secret ns2/far";

fn impatient(host: Host) -> Host {
    host.timer("orphan-grace", "500ms")
}

fn uid(pattern: &str) -> Value {
    json!({"metadata": {"uid": pattern}})
}

/// A Deployment's body, with these further fields in its one container.
fn deployment(mut container: Value) -> Value {
    container["name"] = json!("app");
    container["image"] = json!("app:1");
    let labels = json!({"app": "web"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    json!({"apiVersion": "apps/v1", "spec": {"selector": {"matchLabels": labels}, "template": template}})
}

/// A pattern or a merge patch for a Deployment's containers.
fn containers(list: Value) -> Value {
    json!({"spec": {"template": {"spec": {"containers": list}}}})
}

const DEPLOYMENT: &str = "Deployment ns1/web";
const OWNS_DEPLOYMENTS: &str = "owns: [{group: apps, kind: Deployment}]";
