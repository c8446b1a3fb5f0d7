//! Whom a controller acts as, and who runs it: accounts, `pintle rbac`, tenants and installations.

mod accounts;
mod caps;
mod forged_status;
mod installations;
mod printed_rbac;
mod team;
mod tenants;

use base64::{Engine, prelude::BASE64_STANDARD};
pub use printed_rbac::WIDE_SPEC;

use crate::rig::*;

const ACCOUNT: &str = "plugin";
const WIDGETS: &str = "{apiGroups: [example.com], resources: [widgets, widgets/status], verbs: ['*']}";
const CONFIG_MAPS: &str = "{apiGroups: [''], resources: [configmaps, events], verbs: ['*']}";

/// Makes the namespace's `ACCOUNT`, and gives it just these rules there.
fn set_rights(api: &Api, rules: &[&str]) {
    let metadata = json!({"name": ACCOUNT});
    api.apply(json!({"kind": "ServiceAccount", "metadata": metadata}));
    api.apply(
        json!({"kind": "Role", "metadata": metadata, "rules": rules.iter().map(|rule| yaml(rule)).collect::<Value>()}),
    );
    let subjects = json!([{"kind": "ServiceAccount", "namespace": api.namespace, "name": ACCOUNT}]);
    let role = json!({"kind": "Role", "name": ACCOUNT});
    api.apply(json!({"kind": "RoleBinding", "metadata": metadata, "roleRef": role, "subjects": subjects}));
}

/// Stores a component as the key `wasm` of the ConfigMap `code`.
fn store_code(api: &Api, component: &Component) {
    let data = json!({"wasm": BASE64_STANDARD.encode(component)});
    api.apply(json!({"kind": "ConfigMap", "metadata": {"name": "code"}, "binaryData": data}));
}

fn store_secret(api: &Api, value: &str) {
    api.apply(json!({"kind": "Secret", "metadata": {"name": "keys"}, "stringData": {"token": value}}));
}

fn scripted(version: u16) -> Component {
    Component::fixture("scripted").version(version)
}

/// The reason of each result that is an error, and else `ok`.
fn outcomes(results: &Value) -> Vec<&str> {
    results.as_array().unwrap().iter().map(|result| result["error"].as_str().unwrap_or("ok")).collect()
}
