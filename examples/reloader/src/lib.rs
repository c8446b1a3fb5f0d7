//! Rolls a Deployment when a ConfigMap that its Pods use changes.
//!
//! A plugin remembers nothing, and cannot tell a change from a restart of its host. So what was last
//! seen is kept on the Deployment itself, and only a difference from that rolls it.

use std::collections::BTreeSet;

use pintle_sdk::k8s_openapi::api::{apps::v1::Deployment, core::v1::ConfigMap};
use pintle_sdk::serde_json::{self, Value, json};
use pintle_sdk::{StringMap, prelude::*};
use sha2::{Digest, Sha256};

/// The label with which a Deployment asks to be rolled.
const OPT_IN: &str = "example.com/reload=true";
/// On the Deployment, where a change rolls nothing: the digest of each ConfigMap, by name.
const SEEN: &str = "example.com/seen-config";
/// On its Pod template, where a change replaces the Pods.
const RELOADED_AT: &str = "example.com/reloaded-at";

#[controller]
fn reloader() -> Result<Controller> {
    Ok(Controller::new().reconcile(Watch::of::<Deployment>().labels(&Selector::parse(OPT_IN)?), reload))
}

fn reload(cx: &Context, deployment: &Object) -> Result<Action> {
    let before: StringMap =
        deployment.annotation(SEEN).and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
    let mut now = StringMap::new();
    for name in config_maps_in(&deployment.field("/spec/template/spec")?.unwrap_or_default()) {
        // The read subscribes. A ConfigMap that is gone counts as unchanged: new Pods could not start.
        let found = cx.get::<ConfigMap>(deployment.namespace(), name)?;
        if let Some(digest) = found.map(digest).or_else(|| before.get(name).cloned()) {
            now.insert(name.into(), digest);
        }
    }
    if now == before {
        return Ok(Action::Done);
    }

    // A ConfigMap that is seen for the first time has not changed.
    let has_changed = |name: &&String| before.get(*name).is_some_and(|digest| *digest != now[*name]);
    let changed: Vec<_> = now.keys().filter(has_changed).cloned().collect();
    let mut patch = json!({"metadata": {"annotations": {SEEN: serde_json::to_string(&now)?}}});
    if !changed.is_empty() {
        patch["spec"]["template"]["metadata"]["annotations"][RELOADED_AT] = runtime::now().to_string().into();
    }
    // One write, to the very version that was judged, so no crash or stale cache can roll it twice.
    cx.write(deployment).if_version(deployment.resource_version()).merge_patch(&patch)?;
    if !changed.is_empty() {
        cx.event(deployment, "Reloaded", &format!("Rolled out for a change of ConfigMap {}", changed.join(", ")));
    }
    Ok(Action::Done)
}

/// Volumes, projections, `envFrom` and `env` all refer to a ConfigMap by one of three fields.
fn config_maps_in(spec: &Value) -> BTreeSet<&str> {
    let here = ["configMap", "configMapRef", "configMapKeyRef"].map(|field| spec[field]["name"].as_str());
    let below = spec.as_array().into_iter().flatten().chain(spec.as_object().into_iter().flat_map(|it| it.values()));
    here.into_iter().flatten().chain(below.flat_map(config_maps_in)).collect()
}

/// Of its content alone, so that a new label rolls nothing.
fn digest(map: ConfigMap) -> String {
    let content = json!([map.data.unwrap_or_default(), map.binary_data.unwrap_or_default()]);
    Sha256::digest(content.to_string())[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests;
