//! The annotations that say whose a placed object is.
//!
//! Several Works may hold one object, but one of them is its *keeper*: only that writes it. So Works
//! that disagree do not fight, and an object changes hands in a single write.

use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{Value, json};

/// The keeper, as `NAMESPACE/NAME` on the hub.
const KEEPER: &str = "pintle.dev/work";

/// The [hub](crate::hub) that the object was last applied for. No other can order it deleted.
const HUB: &str = "pintle.dev/hub";

/// The object was on the member first, so the agent never deletes it. A user may remove this to allow that.
pub const TAKEN_OVER: &str = "pintle.dev/taken-over";

/// The namespace and the name of the Work that an object is marked for.
pub fn marked_keeper(object: &Object) -> Option<(&str, &str)> {
    object.annotation(KEEPER)?.split_once('/')
}

/// The name of the Work that keeps an object. `None`: this agent did not place it.
///
/// `recorded_uid` is from the inventory of `work`, so that losing its annotations is only drift.
pub fn keeper<'a>(object: &'a Object, work: &'a Key, recorded_uid: Option<&str>) -> Option<&'a str> {
    match marked_keeper(object) {
        Some((namespace, name)) => (namespace == work.namespace).then_some(name),
        None => (recorded_uid == Some(object.uid())).then_some(&work.name),
    }
}

pub fn is_taken_over(object: &Object) -> bool {
    object.annotation(TAKEN_OVER).is_some()
}

/// The first release did not write this.
pub fn hub(object: &Object) -> Option<&str> {
    object.annotation(HUB)
}

pub fn mark(body: &mut Value, work: &Key, hub: Option<&str>, taken_over: bool) {
    annotate(body, KEEPER, format!("{}/{}", work.namespace, work.name));
    if let Some(hub) = hub {
        annotate(body, HUB, hub.into());
    }
    if taken_over {
        annotate(body, TAKEN_OVER, "true".into());
    }
}

/// The body's `metadata` must be a map.
pub fn annotate(body: &mut Value, name: &str, value: String) {
    let annotations = &mut body["metadata"]["annotations"];
    if !annotations.is_object() {
        *annotations = json!({});
    }
    annotations[name] = value.into();
}

/// The merge patch that makes another Work the keeper.
pub fn pass_to(namespace: &str, heir: &str) -> Value {
    json!({"metadata": {"annotations": {KEEPER: format!("{namespace}/{heir}")}}})
}

/// The merge patch that gives an object back to the member.
pub fn release() -> Value {
    json!({"metadata": {"annotations": {KEEPER: null, HUB: null, TAKEN_OVER: null}}})
}

/// Leaves a body with what its author wrote.
pub fn drop_all(body: &mut Value) {
    let Some(metadata) = body["metadata"].as_object_mut() else { return };
    if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
        annotations.retain(|name, _| !name.starts_with("pintle.dev/"));
        if annotations.is_empty() {
            metadata.remove("annotations");
        }
    }
}
