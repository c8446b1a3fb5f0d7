//! Rolls a Deployment when a ConfigMap that its Pods use changes.
//!
//! A plugin remembers nothing, and cannot tell a change from a restart of its host. So what was last
//! seen is kept on the Deployment itself, and only a difference from that rolls it.

use std::collections::BTreeMap;

use pintle_sdk::k8s_openapi::api::{apps::v1::Deployment, core::v1::ConfigMap};
use pintle_sdk::serde_json::{self, Value, json};
use pintle_sdk::{StringMap, prelude::*};
use sha2::{Digest, Sha256};

/// The label with which a Deployment asks to be rolled.
const OPT_IN: &str = "example.com/reload=true";
/// On the Deployment, where a change rolls nothing. The annotation has the digest of each ConfigMap,
/// by name, and the label has a [`checksum`] of that.
const SEEN: &str = "example.com/seen-config";
/// On its Pod template, where a change replaces the Pods.
const RELOADED_AT: &str = "example.com/reloaded-at";

#[controller]
fn reloader() -> Result<Controller> {
    Ok(Controller::new().reconcile(Watch::of::<Deployment>().labels(&Selector::parse(OPT_IN)?), reload))
}

fn reload(cx: &Context, deployment: &Object) -> Result<Action> {
    let noted: StringMap = deployment.annotation(SEEN).and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
    let label = deployment.label(SEEN);
    // `kubectl rollout undo` brings back the annotations of an old revision, and leaves the labels.
    let undone = label.filter(|label| *label != checksum(&noted));
    let mut before = if undone.is_some() { StringMap::new() } else { noted };

    let mut now = StringMap::new();
    for (name, optional) in config_maps_in(&deployment.field("/spec/template/spec")?.unwrap_or_default()) {
        // The read subscribes, also to a ConfigMap that is not there.
        let seen = match cx.get::<ConfigMap>(deployment.namespace(), name)? {
            Some(map) => Some(content_digest(map)),
            // New Pods could not start without it, so it counts as unchanged.
            None if !optional => before.get(name).cloned(),
            None => {
                if label.is_none() {
                    // An earlier version, which set no label, did not note that it went.
                    before.remove(name);
                }
                Some(content_digest(ConfigMap::default()))
            }
        };
        now.extend(seen.map(|digest| (name.into(), digest)));
    }
    let sum = checksum(&now);
    if now == before && label == Some(&sum) {
        return Ok(Action::Done);
    }

    let changed: Vec<_> = match undone {
        // The label still tells whether the same ConfigMaps have other content, though not which.
        Some(label) if label != sum && label.split('.').next() == sum.split('.').next() => now.keys().collect(),
        // A ConfigMap that is seen for the first time has not changed.
        _ => now.keys().filter(|name| before.get(*name).is_some_and(|digest| *digest != now[*name])).collect(),
    };
    let mut patch = json!({"metadata": {"labels": {SEEN: sum}, "annotations": {SEEN: json!(now).to_string()}}});
    if !changed.is_empty() {
        patch["spec"]["template"]["metadata"]["annotations"][RELOADED_AT] = runtime::now().to_string().into();
    }
    // One write, to the very version that was judged, so no crash or stale cache can roll it twice.
    cx.write(deployment).if_version(deployment.resource_version()).merge_patch(&patch)?;
    if !changed.is_empty() {
        let names = Vec::from_iter(changed.into_iter().cloned()).join(if undone.is_some() { " or " } else { ", " });
        cx.event(deployment, "Reloaded", &format!("Rolled out for a change of ConfigMap {names}"));
    }
    Ok(Action::Done)
}

/// Each name, with whether every use of it is optional. Volumes, projections, `envFrom` and `env` all
/// refer to a ConfigMap by one of three fields.
fn config_maps_in(spec: &Value) -> BTreeMap<&str, bool> {
    let uses = ["configMap", "configMapRef", "configMapKeyRef"].map(|field| &spec[field]);
    let here = uses.into_iter().filter_map(|it| Some((it["name"].as_str()?, it["optional"] == true)));
    let below = spec.as_array().into_iter().flatten().chain(spec.as_object().into_iter().flat_map(|it| it.values()));
    let mut found = BTreeMap::new();
    for (name, optional) in here.chain(below.flat_map(config_maps_in)) {
        *found.entry(name).or_insert(true) &= optional;
    }
    found
}

/// Of its content alone, so that a new label rolls nothing.
fn content_digest(map: ConfigMap) -> String {
    digest(&json!([map.data.unwrap_or_default(), map.binary_data.unwrap_or_default()]))
}

/// `NAMES.CONTENTS`, short enough for a label.
fn checksum(seen: &StringMap) -> String {
    format!("{}.{}", digest(&seen.keys().cloned().collect()), digest(&json!(seen)))
}

fn digest(value: &Value) -> String {
    Sha256::digest(value.to_string())[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests;
