//! From what a plugin gives to the body that is applied.

use base64::{Engine, engine::general_purpose::STANDARD};
use pintle_core::{ApiError, KindRef, marks, reason};
use serde_json::{Value, json};

use super::stored::{Stored, items};

/// More than the API server takes. Parsed, JSON can need twenty times its size.
const MAX_BYTES: usize = 4 << 20;

/// The parts of the metadata that the server sets, or the request's target does.
const NOT_APPLIED: [&str; 10] = [
    "name",
    "namespace",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
];

/// How the keys start by which deploy tools claim objects. docs/children.md says whose each is.
const CLAIM_PREFIXES: [&str; 8] = [
    "applyset.kubernetes.io/",
    "argocd.argoproj.io/",
    "kustomize.toolkit.fluxcd.io/",
    "helm.toolkit.fluxcd.io/",
    "meta.helm.sh/",
    "helm.sh/hook",
    "configmanagement.gke.io/",
    "configsync.gke.io/",
];
const CLAIM_KEYS: [&str; 3] = [
    "kubectl.kubernetes.io/last-applied-configuration",
    "app.kubernetes.io/instance",
    "config.k8s.io/owning-inventory",
];
const CLAIMING_MANAGERS: [&str; 2] = ["Helm", "configmanagement.gke.io"];

/// The parser's own message may quote a value.
pub fn parse(json: &str) -> Result<Value, ApiError> {
    if json.len() > MAX_BYTES {
        return Err(ApiError::new(
            reason::LIMIT_EXCEEDED,
            format_args!("an object may have {} MiB of JSON", MAX_BYTES >> 20),
        ));
    }
    serde_json::from_str(json).map_err(|error| {
        ApiError::invalid(format_args!("the JSON is malformed or nests too deep, at column {}", error.column()))
    })
}

/// Leaves out all that could never be read back as it was written. The result has a map for its
/// metadata, whose labels and annotations are maps or absent.
pub fn normalize(kind: &KindRef, mut body: Value) -> Result<Value, ApiError> {
    drop_nulls(&mut body);
    let not_a_map = |part| ApiError::invalid(format_args!("{part} must be a JSON object"));
    let fields = body.as_object_mut().ok_or_else(|| not_a_map("the body"))?;
    fields.retain(|name, _| !["apiVersion", "kind", "status"].contains(&name.as_str()));
    if kind.group.is_empty()
        && kind.kind == "Secret"
        && let Some(texts) = fields.remove("stringData")
    {
        let data = fields.entry("data").or_insert(json!({})).as_object_mut().ok_or_else(|| not_a_map("data"))?;
        for (name, text) in texts.as_object().ok_or_else(|| not_a_map("stringData"))? {
            data.insert(name.clone(), text.as_str().map_or_else(|| text.clone(), |text| STANDARD.encode(text).into()));
        }
    }
    let metadata =
        fields.entry("metadata").or_insert(json!({})).as_object_mut().ok_or_else(|| not_a_map("metadata"))?;
    metadata.retain(|name, _| !NOT_APPLIED.contains(&name.as_str()));
    if ["labels", "annotations"].iter().any(|part| metadata.get(*part).is_some_and(|it| !it.is_object())) {
        return Err(not_a_map("each of metadata.labels and metadata.annotations"));
    }
    if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
        annotations.retain(|key, _| ![marks::APPLIED_FIELDS, marks::REWRITTEN].contains(&key.as_str()));
    }
    Ok(body)
}

/// Leaves of another object's metadata what a copy may share.
pub fn strip_for_copy(body: &mut Value) {
    let is_claim = |key: &str, value: &Value| {
        CLAIM_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
            || CLAIM_KEYS.contains(&key)
            || marks::is_mark(key)
            || (key == "app.kubernetes.io/managed-by" && CLAIMING_MANAGERS.iter().any(|manager| value == manager))
    };
    let mut shared = json!({});
    for part in ["labels", "annotations"] {
        if let Value::Object(mut entries) = body["metadata"][part].take() {
            entries.retain(|key, value| !is_claim(key, value));
            shared[part] = entries.into();
        }
    }
    body["metadata"] = shared;
}

/// Notes which fields the body has, so that dropping one shows as a difference. The values are left
/// out, or whoever sees a Secret's metadata could test guesses at its data.
pub fn seal(body: &mut Value) {
    body["metadata"]["annotations"][marks::APPLIED_FIELDS] = "".into();
    let mut shape = shape(body);
    shape.sort_all_objects();
    body["metadata"]["annotations"][marks::APPLIED_FIELDS] = marks::digest(&shape.to_string()).into();
}

/// The document with every scalar blanked.
fn shape(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields.iter().map(|(name, field)| (name.clone(), shape(field))).collect(),
        Value::Array(items) => items.iter().map(shape).collect(),
        _ => Value::Null,
    }
}

/// The nearest that a merge patch comes to applying `body`. `removals` is a patch of nulls.
pub(super) fn as_merge_patch(mut body: Value, stored: &Stored, removals: &Value) -> Value {
    // A patch replaces a list whole, and these two hold the entries of others.
    for list in ["ownerReferences", "finalizers"] {
        if let Some(Value::Array(ours)) = body["metadata"].get_mut(list) {
            let is_same = |a: &Value, b: &Value| a == b || (a["uid"].is_string() && a["uid"] == b["uid"]);
            let mut theirs = items(&stored.value["metadata"][list]).to_vec();
            theirs.retain(|entry| !ours.iter().any(|own| is_same(own, entry)));
            ours.extend(theirs);
        }
    }
    let mut patch = removals.clone();
    json_patch::merge(&mut patch, &body);
    patch
}

/// Drops null members at any depth, as the server does.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn normalized(kind: &str, body: Value) -> Result<Value, ApiError> {
        normalize(&KindRef::new("", "v1", kind), body)
    }

    #[test]
    fn a_body_keeps_only_what_can_be_read_back() {
        let secret = json!({"kind": "Secret", "metadata": {"uid": "u", "name": "a", "labels": null},
            "stringData": {"a": "b"}, "status": {}});
        assert_eq!(normalized("Secret", secret).unwrap(), json!({"metadata": {}, "data": {"a": "Yg=="}}));
    }

    #[test]
    fn a_body_of_the_wrong_shape_is_refused_by_the_name_of_the_part() {
        for (body, part) in [
            (json!([]), "the body"),
            (json!({"metadata": 1}), "metadata"),
            (json!({"metadata": {"labels": []}}), "metadata.labels"),
            (json!({"stringData": "a"}), "stringData"),
        ] {
            assert!(normalized("Secret", body).unwrap_err().message.contains(part), "{part}");
        }
    }

    #[test]
    fn a_body_that_no_server_would_take_is_refused_unread() {
        assert_eq!(parse(&" ".repeat(MAX_BYTES + 1)).unwrap_err().reason, reason::LIMIT_EXCEEDED);
    }

    #[test]
    fn a_copy_has_no_claims_on_it() {
        let mut copy = json!({"metadata": {
            "finalizers": ["a/b"],
            "labels": {"app": "a", "applyset.kubernetes.io/part-of": "x", "app.kubernetes.io/managed-by": "Helm"},
            "annotations": {"app.kubernetes.io/managed-by": "us", "meta.helm.sh/release-name": "x", marks::OWNER_KEY: "x"},
        }});
        strip_for_copy(&mut copy);
        assert_eq!(
            copy["metadata"],
            json!({"labels": {"app": "a"}, "annotations": {"app.kubernetes.io/managed-by": "us"}})
        );
    }

    #[test]
    fn the_seal_follows_the_fields_and_not_their_values() {
        let sealed = |data: Value| {
            let mut body = json!({"metadata": {}, "data": data});
            seal(&mut body);
            body["metadata"].take()
        };
        assert_eq!(sealed(json!({"a": "1"})), sealed(json!({"a": "2"})));
        assert_ne!(sealed(json!({"a": "1"})), sealed(json!({"a": "1", "b": "2"})));
    }
}
