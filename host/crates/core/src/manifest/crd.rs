//! The CustomResourceDefinitions of `Controller` and `NamespacedController`, generated from [`Spec`] and the status types.

#![expect(dead_code, reason = "the structs here exist for their schemas")]

use std::sync::Arc;

use schemars::{
    JsonSchema, Schema,
    generate::SchemaSettings,
    transform::{RecursiveTransform, Transform},
};
use serde_json::{Map, Value, json};

use super::{GROUP, KIND, NAMESPACED_KIND, Spec, VERSION, limits::MAX_NAME_BYTES};
use crate::{
    Resource,
    status::{AcceptedSignature, CanaryStatus, Degradation, Fight},
};

const REFUSED: &str = "Only a Controller may have this.";
const OWN_NAMESPACE: &str = "Its own namespace, which is also the default.";

pub fn crd() -> Value {
    definition(KIND, "Cluster", schema())
}

pub fn namespaced_crd() -> Value {
    definition(NAMESPACED_KIND, "Namespaced", namespaced_schema())
}

/// Of [`KIND`] or [`NAMESPACED_KIND`].
pub fn resource(kind: &str) -> Arc<Resource> {
    let (plural, namespaced) = (format!("{}s", kind.to_lowercase()).into(), kind == NAMESPACED_KIND);
    Arc::new(Resource { group: GROUP.into(), version: VERSION.into(), kind: kind.into(), plural, namespaced })
}

fn definition(kind: &str, scope: &str, schema: Value) -> Value {
    let singular = kind.to_lowercase();
    let ready = |field| format!(r#".status.conditions[?(@.type=="Ready")].{field}"#);
    let columns = json!([
        {"name": "Ready", "type": "string", "jsonPath": ready("status")},
        {"name": "Reason", "type": "string", "jsonPath": ready("reason")},
        {
            "name": "Wanted",
            "type": "integer",
            "jsonPath": ".metadata.generation",
            "description": "The newest generation.",
        },
        {
            "name": "Running",
            "type": "integer",
            "jsonPath": ".status.running.generation",
            "description": "The generation that runs.",
        },
        {"name": "Failing", "type": "integer", "jsonPath": ".status.degraded.keys"},
        {"name": "Cause", "type": "string", "jsonPath": ".status.degraded.cause"},
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        {"name": "Digest", "type": "string", "priority": 1, "jsonPath": ".status.running.digest"},
        {"name": "Message", "type": "string", "priority": 1, "jsonPath": ready("message")},
    ]);
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{singular}s.{GROUP}")},
        "spec": {
            "group": GROUP,
            "names": {
                "kind": kind,
                "listKind": format!("{kind}List"),
                "plural": format!("{singular}s"),
                "singular": singular,
                "categories": ["pintle"],
            },
            "scope": scope,
            "versions": [{
                "name": VERSION,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}

fn schema() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
        settings.transforms = vec![Box::new(RecursiveTransform(make_structural))];
    });
    let mut schema = settings.into_generator().into_root_schema_for::<Controller>().to_value();
    // Without it, kstatus would take an object that no host has seen yet for ready.
    schema["properties"]["status"]["default"] = json!({"observedGeneration": 0});
    schema
}

/// What a tenant may not use stays in it, so that the host can refuse that by name. The server would drop it.
fn namespaced_schema() -> Value {
    let text = |description| json!({"type": "string", "description": description});
    let mut schema = schema();
    schema["description"] = "A WebAssembly reconciler that runs as a ServiceAccount of its own namespace.".into();

    let spec = &mut schema["properties"]["spec"]["properties"];
    spec["serviceAccountName"] = text("The account that its requests go out as. The one named default if left out.");
    for source in ["/reconciler", "/predicates/items"] {
        let fields = &mut spec.pointer_mut(source).expect("a spec has sources")["properties"];
        fields["file"]["description"] = REFUSED.into();
        make_namespace_optional(&mut fields["configMap"]);
        make_namespace_optional(&mut fields["pullSecret"]);
    }
    make_namespace_optional(&mut spec["secrets"]["additionalProperties"]);
    make_namespace_optional(&mut spec["lease"]);
    spec["grants"]["items"]["properties"]["namespaces"]["description"] = OWN_NAMESPACE.into();
    for field in ["serviceAccount", "clusters"] {
        spec[field] = json!({"type": "object", "description": REFUSED, "x-kubernetes-preserve-unknown-fields": true});
    }
    spec["shards"]["description"] = "Refused above 1: the leader runs all of a NamespacedController's keys.".into();
    for field in ["admission", "conversion"] {
        spec[field] = json!({"description": REFUSED, "x-kubernetes-preserve-unknown-fields": true});
    }

    let status = &mut schema["properties"]["status"]["properties"];
    status["lastError"] = text("The latest failure among the keys whose last reconcile failed.");
    status["warnings"] =
        json!({"type": "array", "items": {"type": "string"}, "description": "Troubles that leave it ready."});
    schema
}

fn make_namespace_optional(reference: &mut Value) {
    reference["required"].as_array_mut().expect("it has required fields").retain(|field| field != "namespace");
    reference["properties"]["namespace"]["description"] = OWN_NAMESPACE.into();
}

/// Turns one node of a JSON Schema into what the API server takes.
fn make_structural(schema: &mut Schema) {
    let node = schema.ensure_object();
    node.retain(|keyword, value| match keyword.as_str() {
        "title" => false,
        // The host applies the defaults. The server would write them into users' objects.
        "default" => false,
        // The server prunes unknown fields, and refuses `false` here.
        "additionalProperties" => value.is_object(),
        // It does not know Rust's unsigned integers.
        "format" => !value.as_str().is_some_and(|format| format.starts_with("uint")),
        _ => true,
    });
    // An `Option` is `[TYPE, "null"]`. The server drops a null, as if the field were left out.
    if let Some(types) = node.get_mut("type").filter(|types| types.is_array()) {
        *types = types[0].take();
    }
    // A `Value` has no type.
    if !node.contains_key("type") && !node.contains_key("anyOf") {
        node.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
    }
    if let Some(Value::String(description)) = node.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    // A field's doc comment is written for users. That of an element's type is not.
    for keyword in ["items", "additionalProperties"] {
        if let Some(Value::Object(element)) = node.get_mut(keyword) {
            element.remove("description");
        }
    }
}

/// The server should store whatever counts the host reports.
fn remove_bounds(schema: &mut Schema) {
    RecursiveTransform(|node: &mut Schema| {
        node.remove("minimum");
        node.remove("maximum");
    })
    .transform(schema);
}

/// A WebAssembly reconciler for a Pintle host to run. Whoever may write one can use all of the host's RBAC.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
struct Controller {
    api_version: Option<String>,
    kind: Option<String>,
    metadata: Option<Metadata>,
    /// What to run, and what it may do.
    spec: Spec,
    /// What the leading host has made of the spec.
    #[schemars(transform = remove_bounds)]
    status: Option<Status>,
}

#[derive(JsonSchema)]
struct Metadata {
    #[schemars(length(max = MAX_NAME_BYTES))]
    name: Option<String>,
}

// The host edits a status as JSON, to keep the fields of later releases. The server prunes a field
// that is missing here.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
struct Status {
    /// The generation that the conditions speak of.
    observed_generation: Option<i64>,
    /// The one installation that runs it.
    installation: Option<String>,
    /// Another that selects it too. That one takes over, unless the first removes this in time.
    contender: Option<String>,
    /// One of three is true. Ready: this generation runs. Reconciling: it is on its way. Stalled: it
    /// cannot run until something is fixed. Degraded is apart from them: some keys keep failing.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    conditions: Option<Vec<Condition>>,
    /// What the newest generation's sources came to. Every host takes a tag's digest from here.
    wanted: Option<VersionSummary>,
    /// The version that serves.
    running: Option<VersionSummary>,
    /// Under a trust policy, who signed that version's components.
    signatures: Option<Vec<AcceptedSignature>>,
    /// How the wanted version's canary stands, or how it ended. Every host takes a verdict from here.
    #[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
    canary: Option<VersionCanary>,
    /// The keys that have been failing for a while.
    degraded: Option<Degradation>,
    /// Up to ten objects that the controller keeps putting back as they were.
    fights: Option<Vec<Fight>>,
    /// The newest version that has run. A host falls back to it when the wanted one cannot.
    last_good: Option<LastGood>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
struct Condition {
    /// Ready, Reconciling, Stalled or Degraded.
    r#type: String,
    /// Whether it holds.
    #[schemars(extend("enum" = ["True", "False", "Unknown"]))]
    status: String,
    /// One word for the controller's state.
    reason: String,
    /// The same for people.
    message: String,
    /// The generation that it speaks of.
    observed_generation: Option<i64>,
    /// When its status last changed.
    #[schemars(extend("format" = "date-time"))]
    last_transition_time: String,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
struct VersionSummary {
    /// The generation of its spec.
    generation: Option<i64>,
    /// The SHA-256 of its reconciler.
    digest: Option<String>,
    /// The same for each predicate that is not built in, in order.
    predicate_digests: Option<Vec<String>>,
}

#[derive(JsonSchema)]
struct VersionCanary {
    /// A hash of the spec and the components that it is about.
    id: Option<String>,
    #[schemars(flatten)]
    status: CanaryStatus,
}

#[derive(JsonSchema)]
struct LastGood {
    #[schemars(flatten)]
    version: VersionSummary,
    /// That generation's spec, with its defaults.
    #[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
    spec: Option<Map<String, Value>>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_server_fills_in_no_default_of_the_spec() {
        let spec = schema()["properties"]["spec"].to_string();
        assert!(spec.contains(r#""workers":"#) && !spec.contains(r#""default":"#), "{spec}");
    }

    #[test]
    fn the_schema_and_the_host_agree_on_what_a_spec_may_be() {
        let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
        compiler.add_resource("urn:crd", schema()).unwrap();
        let root = compiler.compile("urn:crd", &mut schemas).unwrap();
        let every_kind = json!([{"group": "*", "kind": "*"}]);
        for (field, good, bad) in [
            ("workers", json!(256), json!(257)),
            ("shards", json!(64), json!(65)),
            ("shards", json!(1), json!(0)),
            ("limits", json!({"memory": "1.5Gi"}), json!({"memory": "64MB"})),
            ("limits", json!({"timeout": "1m.5s"}), json!({"timeout": "30"})),
            ("limits", json!({"writesPerMinute": 1}), json!({"writesPerMinute": 0})),
            ("canary", json!({"percent": 100}), json!({"percent": 101})),
            ("canary", json!({"maxFailedKeys": 0}), json!({"minKeys": 0})),
            ("allowedHosts", json!(vec!["a.test"; 256]), json!(vec!["a.test"; 257])),
            ("clusters", json!({"hub": {"kubeconfig": "a"}}), json!({"hub": {}})),
            (
                "predicates",
                json!([{"builtin": "labels-changed", "kinds": every_kind}]),
                json!([{"builtin": "label-changed", "kinds": every_kind}]),
            ),
        ] {
            for (value, is_valid) in [(good, true), (bad, false)] {
                let object = json!({"spec": {"reconciler": {"file": "a.wasm"}, field: value}});
                let spec = serde_json::from_value::<Spec>(object["spec"].clone());
                assert_eq!(spec.is_ok_and(|spec| spec.validate().is_ok()), is_valid, "the host: {object}");
                assert_eq!(schemas.validate(&object, root).is_ok(), is_valid, "the schema: {object}");
            }
        }
    }
}
