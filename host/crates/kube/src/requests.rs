//! Builds HTTP requests. Every name from a guest passes through here on its way into a URL.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use http::{Method, Request, header};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use pintle_core::{
    ApiError, Projection, Query, Resource,
    request::{FieldValidation, Propagation, Target, Verb, Write},
};
use serde_json::{Map, Value, json, value::RawValue};

const JSON: &str = "application/json";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');

type Built = Result<Request<Bytes>, ApiError>;

pub(crate) fn get(resource: &Resource, target: &Target, projection: Projection) -> Built {
    read(object_path(resource, target)?, &[], accept(projection, "PartialObjectMetadata"))
}

/// `next` is the previous page's continue token.
pub(crate) fn list(resource: &Resource, query: &Query, projection: Projection, limit: usize, next: &str) -> Built {
    let limit = limit.to_string();
    let extra = [("limit", limit.as_str()), ("continue", next)];
    read_collection(resource, query, &extra, accept(projection, "PartialObjectMetadataList"))
}

pub(crate) fn watch(
    resource: &Resource,
    query: &Query,
    projection: Projection,
    from: &str,
    lasting: Duration,
) -> Built {
    let seconds = lasting.as_secs().to_string();
    let extra =
        [("watch", "true"), ("allowWatchBookmarks", "true"), ("resourceVersion", from), ("timeoutSeconds", &seconds)];
    read_collection(resource, query, &extra, accept(projection, "PartialObjectMetadata"))
}

pub(crate) fn write(resource: &Resource, write: &Write, field_manager: &str) -> Built {
    let Write { verb, target, options, .. } = write;
    let misplaced = [
        ("force", options.force && *verb != Verb::Apply),
        ("fieldManager", options.field_manager.is_some() && *verb == Verb::Delete),
        ("fieldValidation", options.field_validation.is_some() && *verb == Verb::Delete),
        ("propagation", options.propagation.is_some() && *verb != Verb::Delete),
        ("gracePeriodSeconds", options.grace_period_seconds.is_some() && *verb != Verb::Delete),
        ("reason", options.reason.is_some() && *verb != Verb::Delete),
        ("uid", options.uid.is_some() && *verb == Verb::Create),
        ("resourceVersion", options.resource_version.is_some() && *verb == Verb::Create),
    ];
    if let Some((option, _)) = misplaced.iter().find(|(_, misplaced)| *misplaced) {
        return Err(ApiError::invalid(format_args!("the option {option} does not apply to {verb:?}")));
    }

    let path = if *verb == Verb::Create && target.subresource.is_empty() {
        resource.check_scope(&target.namespace)?;
        collection_path(resource, &target.namespace)?
    } else {
        object_path(resource, target)?
    };
    let (method, content_type) = match verb {
        Verb::Create => (Method::POST, JSON),
        Verb::Update => (Method::PUT, JSON),
        Verb::Apply => (Method::PATCH, "application/apply-patch+yaml"),
        Verb::MergePatch => (Method::PATCH, "application/merge-patch+json"),
        Verb::JsonPatch => (Method::PATCH, "application/json-patch+json"),
        Verb::StrategicPatch => (Method::PATCH, "application/strategic-merge-patch+json"),
        Verb::Delete => (Method::DELETE, JSON),
    };
    let body = match verb {
        Verb::Delete => Ok(delete_options(write)),
        Verb::JsonPatch => guarded_operations(write),
        Verb::Apply => completed_object(resource, write).map(|json| as_yaml(&json)),
        _ => completed_object(resource, write),
    };
    let body = body.map_err(|error| {
        let shape = if *verb == Verb::JsonPatch { "a JSON array" } else { "a JSON object" };
        ApiError::invalid(format_args!("the body is not {shape} of the right shape, at column {}", error.column()))
    })?;
    let parameters = [
        (
            "fieldManager",
            if *verb == Verb::Delete { "" } else { options.field_manager.as_deref().unwrap_or(field_manager) },
        ),
        ("fieldValidation", options.field_validation.map_or("", FieldValidation::name)),
        ("force", if options.force { "true" } else { "" }),
        ("dryRun", if options.dry_run { "All" } else { "" }),
    ];
    let request = Request::builder().method(method).uri(url(path, &parameters));
    request
        .header(header::ACCEPT, JSON)
        .header(header::CONTENT_TYPE, content_type)
        .body(body.into())
        .map_err(ApiError::invalid)
}

/// The metadata that the stored object must have.
fn preconditions(write: &Write) -> Map<String, Value> {
    [("uid", &write.options.uid), ("resourceVersion", &write.options.resource_version)]
        .into_iter()
        .filter_map(|(name, value)| Some((name.into(), value.as_deref()?.into())))
        .collect()
}

fn delete_options(write: &Write) -> String {
    let propagation = write.options.propagation.unwrap_or(Propagation::Background);
    json!({
        "preconditions": preconditions(write),
        "propagationPolicy": Some(propagation).filter(|policy| *policy != Propagation::Default),
        "gracePeriodSeconds": write.options.grace_period_seconds,
        // A delete that has a body ignores its query.
        "dryRun": write.options.dry_run.then_some(["All"]),
    })
    .to_string()
}

fn guarded_operations(write: &Write) -> serde_json::Result<String> {
    let mut operations: Vec<Box<RawValue>> = serde_json::from_str(&write.body)?;
    if let Some(uid) = &write.options.uid {
        operations.insert(0, raw(&json!({"op": "test", "path": "/metadata/uid", "value": uid}))?);
    }
    // Setting a stale version gives the usual Conflict, where a failed test would not. It is last, so that nothing undoes it.
    if let Some(version) = &write.options.resource_version {
        operations.push(raw(&json!({"op": "add", "path": "/metadata/resourceVersion", "value": version}))?);
    }
    serde_json::to_string(&operations)
}

fn completed_object(resource: &Resource, write: &Write) -> serde_json::Result<String> {
    let Write { verb, target, .. } = write;
    let mut members: BTreeMap<String, Box<RawValue>> = serde_json::from_str(&write.body)?;
    let metadata: Option<Map<String, Value>> =
        serde_json::from_str(members.get("metadata").map_or("null", |raw| raw.get()))?;
    let mut metadata = metadata.unwrap_or_default();
    metadata.extend(preconditions(write));
    if matches!(verb, Verb::Create | Verb::Update | Verb::Apply) {
        for (name, value) in [("name", &target.name), ("namespace", &target.namespace)] {
            if !value.is_empty() {
                metadata.entry(name).or_insert_with(|| value.as_str().into());
            }
        }
        // Other subresources take other kinds, such as Scale and Eviction.
        if matches!(target.subresource.as_str(), "" | "status") {
            members.entry("apiVersion".into()).or_insert(raw(&resource.api_version())?);
            members.entry("kind".into()).or_insert(raw(&resource.kind)?);
        }
    }
    members.insert("metadata".into(), raw(&metadata)?);
    serde_json::to_string(&members)
}

/// The server reads an apply as YAML, which differs from JSON in its strings: it refuses or folds some
/// characters unless they are escaped, and knows neither `\/` nor surrogate pairs.
fn as_yaml(json: &str) -> String {
    let needs_escape =
        |c| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    let (mut yaml, mut rest) = (String::with_capacity(json.len()), json);
    while let Some((at, c)) = rest.char_indices().find(|(_, c)| *c == '\\' || needs_escape(*c)) {
        let found = &rest[at..];
        let pair = || serde_json::from_str::<char>(&format!("\"{}\"", found.get(..12)?)).ok();
        let (length, spelling) = match found.as_bytes() {
            [b'\\', b'/', ..] => (2, "/".into()),
            [b'\\', b'u', b'd' | b'D', ..] if let Some(astral) = pair() => (12, astral.into()),
            [b'\\', escaped, ..] => (2, format!("\\{}", char::from(*escaped))),
            _ => (c.len_utf8(), format!("\\u{:04x}", u32::from(c))),
        };
        yaml.extend([&rest[..at], &spelling]);
        rest = &found[length..];
    }
    yaml + rest
}

fn raw(value: &impl serde::Serialize) -> serde_json::Result<Box<RawValue>> {
    serde_json::value::to_raw_value(value)
}

fn read_collection(resource: &Resource, query: &Query, extra: &[(&str, &str)], accept: String) -> Built {
    let (labels, fields) = (query.labels.to_string(), query.fields.to_string());
    let parameters = [&[("labelSelector", labels.as_str()), ("fieldSelector", fields.as_str())], extra].concat();
    read(collection_path(resource, &query.namespace)?, &parameters, accept)
}

fn read(path: String, parameters: &[(&str, &str)], accept: String) -> Built {
    Request::get(url(path, parameters)).header(header::ACCEPT, accept).body(Bytes::new()).map_err(ApiError::invalid)
}

/// An aggregated API may know nothing of partial metadata, so whole objects are welcome too.
fn accept(projection: Projection, partial_kind: &str) -> String {
    match projection.metadata_only {
        true => format!("{JSON};as={partial_kind};g=meta.k8s.io;v=v1,{JSON}"),
        false => JSON.into(),
    }
}

/// Leaves out the parameters that are empty.
fn url(path: String, parameters: &[(&str, &str)]) -> String {
    let given = parameters.iter().filter(|(_, value)| !value.is_empty());
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish() {
        query if query.is_empty() => path,
        query => format!("{path}?{query}"),
    }
}

fn object_path(resource: &Resource, target: &Target) -> Result<String, ApiError> {
    resource.check_scope(&target.namespace)?;
    let mut path = collection_path(resource, &target.namespace)?;
    push_segment(&mut path, "name", &target.name)?;
    if !target.subresource.is_empty() {
        push_segment(&mut path, "subresource", &target.subresource)?;
        // Under a Namespace, any other word would address the objects in it.
        let is_namespace = resource.group.is_empty() && resource.plural == "namespaces";
        if is_namespace && !matches!(target.subresource.as_str(), "status" | "finalize") {
            return Err(ApiError::invalid(format_args!("a Namespace has no subresource {:?}", target.subresource)));
        }
    }
    Ok(path)
}

fn collection_path(resource: &Resource, namespace: &str) -> Result<String, ApiError> {
    resource.check_namespace(namespace)?;
    let root = if resource.group.is_empty() { "api" } else { "apis" };
    let mut path = format!("/{root}/{}", resource.api_version());
    if !namespace.is_empty() {
        path.push_str("/namespaces");
        push_segment(&mut path, "namespace", namespace)?;
    }
    push_segment(&mut path, "resource", &resource.plural)?;
    Ok(path)
}

fn push_segment(path: &mut String, role: &str, segment: &str) -> Result<(), ApiError> {
    if matches!(segment, "" | "." | "..") || segment.contains(['/', '%']) {
        return Err(ApiError::invalid(format_args!("{segment:?} cannot be a {role}")));
    }
    path.push('/');
    path.extend(utf8_percent_encode(segment, ESCAPED));
    Ok(())
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::{ConfigMap, Namespace};

    use super::*;
    use crate::resource_of;

    fn patch(namespace: &str, name: &str) -> Write {
        Write::new(Verb::MergePatch, &resource_of::<ConfigMap>(), namespace, name, &json!({}))
    }

    fn build(request: &Write) -> Built {
        write(&resource_of::<ConfigMap>(), request, "")
    }

    fn body(request: &Write) -> Value {
        serde_json::from_slice(build(request).unwrap().body()).unwrap()
    }

    #[test]
    fn a_name_cannot_change_the_path() {
        for (namespace, name) in
            [("a", "../secrets"), ("a", ".."), ("a", "%2e%2e"), ("a", ""), ("../b", "a"), ("", "a")]
        {
            assert_eq!(build(&patch(namespace, name)).unwrap_err().reason, "InvalidArgument", "{namespace} {name}");
        }
        assert_eq!(build(&patch("a", "b?c#d e")).unwrap().uri(), "/api/v1/namespaces/a/configmaps/b%3Fc%23d%20e");
    }

    #[test]
    fn a_subresource_cannot_reach_into_a_namespace() {
        let target = Target { subresource: "secrets".into(), ..patch("", "kube-system").target };
        assert!(get(&resource_of::<Namespace>(), &target, Projection::default()).is_err());
    }

    #[test]
    fn an_apply_spells_its_strings_as_both_json_and_yaml_read_them() {
        let json = "[\"\u{7f}\u{85}\u{2028}é\", \"\\ud83d\\ude00\\ud7ff\\/\\\\/\\n\"]";
        assert_eq!(as_yaml(json), r#"["\u007f\u0085\u2028é", "😀\ud7ff/\\/\n"]"#);
        assert_eq!(
            serde_json::from_str::<Value>(&as_yaml(json)).unwrap(),
            serde_json::from_str::<Value>(json).unwrap()
        );
    }

    #[test]
    fn a_json_patch_cannot_remove_its_precondition() {
        let removal = json!({"op": "remove", "path": "/metadata/resourceVersion"});
        let mut request = Write { verb: Verb::JsonPatch, body: json!([removal]).to_string(), ..patch("a", "b") };
        request.options.resource_version = Some("7".into());
        assert_eq!(body(&request), json!([removal, {"op": "add", "path": "/metadata/resourceVersion", "value": "7"}]));
    }

    #[test]
    fn every_verb_carries_its_preconditions() {
        let mut request = patch("a", "b");
        request.options.uid = Some("u".into());
        assert_eq!(body(&request), json!({"metadata": {"uid": "u"}}));
        assert_eq!(
            body(&Write { verb: Verb::Apply, ..request.clone() }),
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "a", "name": "b", "uid": "u"}})
        );
        assert_eq!(
            body(&Write { verb: Verb::JsonPatch, body: "[]".into(), ..request.clone() }),
            json!([{"op": "test", "path": "/metadata/uid", "value": "u"}])
        );
        assert_eq!(body(&Write { verb: Verb::Delete, ..request.clone() })["preconditions"], json!({"uid": "u"}));
        assert!(build(&Write { verb: Verb::Create, ..request }).unwrap_err().message.contains("uid does not apply"));
    }
}
