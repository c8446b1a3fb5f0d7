//! From a template's output to a PediaCluster, or to a patch of one.
//!
//! The output holds credentials, and the YAML parser's errors quote it. So an error here tells only
//! a position, and such field names as the template itself spells out.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pintle_sdk::StringMap;
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{Map, Value, json};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_path_to_error::{Segment, Track};

use crate::api::pedia_clusters;
use crate::problem::blocked;
use crate::template::{Data, Template};

/// What stands for a field name that came from an object.
const COMPUTED: &str = "(computed)";

type Unknown = BTreeMap<String, IgnoredAny>;

/// Fields that go to the server as they are. Those that have a type here would otherwise take
/// `1234` or `no` for something other than text.
type Others = Map<String, Value>;

/// A missing value prints as nothing, which YAML reads as null: hence all the options.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rendered {
    api_version: Option<String>,
    kind: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    metadata: Metadata,
    spec: Spec,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Default, Deserialize)]
struct Metadata {
    name: Option<String>,
    labels: Option<BTreeMap<String, Option<String>>>,
    annotations: Option<BTreeMap<String, Option<String>>>,
    finalizers: Option<Vec<String>>,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    apiserver: Option<String>,
    kubeconfig: Option<String>,
    ca_data: Option<String>,
    token_data: Option<String>,
    cert_data: Option<String>,
    key_data: Option<String>,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "BTreeMap::is_empty")]
    authentication_from: BTreeMap<String, Option<SecretKey>>,
    #[serde(default, deserialize_with = "or_default")]
    sync_resources: Vec<SyncResources>,
    sync_all_custom_resources: Option<bool>,
    sync_resources_ref_name: Option<String>,
    sharding_name: Option<String>,
    #[serde(flatten)]
    others: Others,
}

#[derive(Serialize, Deserialize)]
struct SecretKey {
    name: Option<String>,
    key: Option<String>,
    #[serde(flatten)]
    others: Others,
}

#[derive(Serialize, Deserialize)]
struct SyncResources {
    #[serde(default, deserialize_with = "or_default")]
    group: String,
    versions: Option<Vec<String>>,
    #[serde(default, deserialize_with = "or_default")]
    resources: Vec<String>,
    #[serde(flatten)]
    others: Others,
}

fn or_default<'de, D: serde::Deserializer<'de>, T: Deserialize<'de> + Default>(from: D) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

impl Rendered {
    pub fn new(template: &Template, data: &Data) -> Result<Self> {
        let mut rendered = parse(&template.render(data)?, template)?;
        let kind = pedia_clusters();
        for (field, given, expected) in
            [("apiVersion", &rendered.api_version, kind.api_version()), ("kind", &rendered.kind, kind.kind)]
        {
            if given.as_ref().is_some_and(|given| *given != expected) {
                return Err(invalid(format!("{field} must be {expected}, or left out")));
            }
        }

        let spec = &mut rendered.spec;
        // As with the other credentials, one that the template leaves empty is absent.
        let is_empty =
            |secret: &SecretKey| secret.name.as_deref().unwrap_or_default().is_empty() && secret.others.is_empty();
        spec.authentication_from.retain(|_, secret| !secret.as_ref().is_none_or(is_empty));
        for (field, value) in [
            ("kubeconfig", &mut spec.kubeconfig),
            ("caData", &mut spec.ca_data),
            ("tokenData", &mut spec.token_data),
            ("certData", &mut spec.cert_data),
            ("keyData", &mut spec.key_data),
        ] {
            let Some(value) = value else { continue };
            value.retain(|c| !c.is_ascii_whitespace());
            if STANDARD.decode(&value).is_err() {
                return Err(invalid(format!(
                    "spec.{field} is not base64: a Secret's data already is, and other text needs b64enc"
                )));
            }
        }
        Ok(rendered)
    }

    /// With `authenticationFrom`, these follow the source after creation. An empty one counts as absent.
    fn connection_fields(&self) -> [(&'static str, Option<&str>); 6] {
        let spec = &self.spec;
        [
            ("apiserver", &spec.apiserver),
            ("kubeconfig", &spec.kubeconfig),
            ("caData", &spec.ca_data),
            ("tokenData", &spec.token_data),
            ("certData", &spec.cert_data),
            ("keyData", &spec.key_data),
        ]
        .map(|(field, value)| (field, value.as_deref().filter(|it| !it.is_empty())))
    }

    pub fn connection(&self) -> impl Iterator<Item = &str> {
        self.connection_fields().into_iter().filter_map(|(_, value)| value)
    }

    pub fn has_authentication_from(&self) -> bool {
        !self.spec.authentication_from.is_empty()
    }

    fn spec(&self) -> Value {
        let mut spec = json!(self.spec);
        drop_nulls(&mut spec);
        if let Value::Object(fields) = &mut spec {
            fields.retain(|_, value| value != "");
        }
        spec
    }

    /// The whole PediaCluster, to create.
    pub fn object(&self, name: &str) -> Dynamic {
        let mut object = Dynamic::new(&pedia_clusters(), "", name).with("spec", self.spec());
        object.metadata.labels = self.metadata.labels.as_ref().map(string_map);
        object.metadata.annotations = self.metadata.annotations.as_ref().map(string_map);
        object.metadata.finalizers = self.metadata.finalizers.clone();
        object
    }

    /// The merge patch for the connection fields that differ from those of an existing spec. An
    /// `authenticationFrom` that the template neither gives nor gave is a user's, and stays.
    pub fn changes(&self, current: &Value, gave_authentication_from: bool) -> Map<String, Value> {
        let fields = self.connection_fields().into_iter();
        let mut changes: Map<_, _> = fields
            .filter(|(field, wanted)| current[field].as_str().unwrap_or_default() != wanted.unwrap_or_default())
            .map(|(field, wanted)| (field.into(), json!(wanted)))
            .collect();
        let field = "authenticationFrom";
        let wanted = &self.spec()[field];
        if (gave_authentication_from || self.has_authentication_from()) && current[field] != *wanted {
            changes.insert(field.into(), replacing(&current[field], wanted));
        }
        changes
    }

    /// The paths of the fields outside the spec that a PediaCluster of this name does not get.
    pub fn ignored(&self, template: &Template, name: &str) -> Vec<String> {
        let mut paths = Vec::new();
        for (parent, unknown) in [("", &self.unknown), ("metadata.", &self.metadata.unknown)] {
            paths.extend(unknown.keys().map(|field| format!("{parent}{}", shown(field, template))));
        }
        if self.metadata.name.as_ref().is_some_and(|given| given != name) {
            paths.push("metadata.name".into());
        }
        paths.sort();
        paths.dedup();
        paths
    }

    /// The paths of the fields that a newly stored spec lacks, since the CRD does not have them.
    pub fn dropped(&self, stored: &Value, template: &Template) -> BTreeSet<String> {
        missing("spec", &self.spec(), stored, template)
    }
}

fn missing(path: &str, sent: &Value, stored: &Value, template: &Template) -> BTreeSet<String> {
    match sent {
        _ if stored.is_null() => [path.into()].into(),
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(field, it)| {
                missing(&format!("{path}.{}", shown(field, template)), it, &stored[field], template)
            })
            .collect(),
        Value::Array(items) => (items.iter().enumerate())
            .flat_map(|(index, it)| missing(&format!("{path}[]"), it, &stored[index], template))
            .collect(),
        _ => BTreeSet::new(),
    }
}

/// The merge patch that turns one value into another.
fn replacing(current: &Value, wanted: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (current, wanted) else { return wanted.clone() };
    old.keys().chain(new.keys()).map(|key| (key.clone(), replacing(&current[key], &wanted[key]))).collect()
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

fn parse(output: &str, template: &Template) -> Result<Rendered> {
    let position = |error: serde_saphyr::Error| match error.location() {
        Some(at) => format!(", at line {}, column {}", at.line(), at.column()),
        None => String::new(),
    };
    serde_saphyr::from_str::<IgnoredAny>(output)
        .map_err(|error| invalid(format!("the output is not one valid YAML document{}", position(error))))?;

    let mut track = Track::new();
    let parsed = serde_saphyr::with_deserializer_from_str(output, |yaml| {
        Rendered::deserialize(serde_path_to_error::Deserializer::new(yaml, &mut track))
    });
    parsed.map_err(|error| {
        let path = track.path();
        let fields = path.iter().filter_map(|segment| match segment {
            Segment::Map { key } => Some(shown(key, template)),
            _ => None,
        });
        invalid(match fields.collect::<Vec<_>>().join(".").as_str() {
            "" => "the output must be a YAML map with a spec".into(),
            path => format!("{path} has the wrong type{} of the output", position(error)),
        })
    })
}

fn shown<'a>(field: &'a str, template: &Template) -> &'a str {
    if template.mentions(field) { field } else { COMPUTED }
}

fn string_map(rendered: &BTreeMap<String, Option<String>>) -> StringMap {
    let entries = rendered.iter();
    entries.map(|(key, value)| (key.clone(), value.clone().unwrap_or_default())).collect()
}

fn invalid(problem: String) -> Error {
    blocked("TemplateError", format!("template: {problem}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(text: &str) -> Result<(Rendered, Template)> {
        let source = json!({"token": "c2Vj+/8=", "plain": "hunter2!", "yaml": "hunter2: [x"});
        let template = Template::required("template", text)?;
        Ok((Rendered::new(&template, &Data::of_json(source))?, template))
    }

    fn object(text: &str) -> Value {
        render(text).unwrap().0.object("edge").to_value().unwrap()
    }

    #[test]
    fn the_output_becomes_a_spec_without_its_empty_fields() {
        for (spec, expected) in [
            ("tokenData: {{ .source.token }}", json!({"tokenData": "c2Vj+/8="})),
            ("tokenData: 1234", json!({"tokenData": "1234"})),
            ("caData: |\n    c2Vj\n    +/8=", json!({"caData": "c2Vj+/8="})),
            ("caData: {{ .source.absent }}", json!({})),
            ("caData: '{{ .source.absent }}'", json!({})),
            ("syncResources: {{ .source.absent }}", json!({})),
            ("syncAllCustomResources: true", json!({"syncAllCustomResources": true})),
            (
                "syncResources: [{resources: [pods], eventsInvolvedResources: ['*']}]",
                json!({"syncResources": [{"group": "", "resources": ["pods"], "eventsInvolvedResources": ["*"]}]}),
            ),
            (
                "authenticationFrom: {token: {name: 1234, key: t}, ca: {name: '{{ .source.absent }}', key: c}, key: }",
                json!({"authenticationFrom": {"token": {"name": "1234", "key": "t"}}}),
            ),
            ("authenticationFrom: {{ .source.absent }}", json!({})),
            ("future: {limit: 3, paused: false, absent: }", json!({"future": {"limit": 3, "paused": false}})),
        ] {
            let mut expected = expected;
            // Clusterpedia's own schema requires the list.
            expected.as_object_mut().unwrap().entry("syncResources").or_insert(json!([]));
            assert_eq!(object(&format!("spec:\n  {spec}"))["spec"], expected, "{spec}");
        }
    }

    #[test]
    fn the_template_gives_labels_but_not_the_name() {
        let text = "metadata: {name: other, labels: {tier: 1, zone: }, finalizers: [a/b], uid: x}\nspec: {}";
        let metadata = &object(text)["metadata"];
        assert_eq!(metadata["name"], "edge");
        assert_eq!(metadata["finalizers"], json!(["a/b"]));
        assert_eq!(metadata["labels"], json!({"tier": "1", "zone": ""}));
        let (rendered, template) = render(text).unwrap();
        assert_eq!(rendered.ignored(&template, "edge"), ["metadata.name", "metadata.uid"]);
    }

    #[test]
    fn a_patch_holds_only_the_connection_fields_that_differ() {
        let (rendered, _) = render("spec: {apiserver: a, caData: YQ==, shardingName: s}").unwrap();
        let same = json!({"apiserver": "a", "caData": "YQ==", "keyData": "", "shardingName": "t"});
        assert!(rendered.changes(&same, false).is_empty());
        let stale = json!({"apiserver": "a", "caData": "Yg==", "tokenData": "Yg=="});
        assert_eq!(json!(rendered.changes(&stale, false)), json!({"caData": "YQ==", "tokenData": null}));
    }

    #[test]
    fn a_bad_output_is_explained_without_its_values() {
        for (text, expected) in [
            ("spec:\n  {{ .source.yaml }}", "not one valid YAML document, at line"),
            ("spec: {}\n---\nspec: {}", "not one valid YAML document"),
            ("{{ .source.plain }}", "must be a YAML map with a spec"),
            ("{{ .source.absent }}", "must be a YAML map with a spec"),
            ("spec: {{ .source.plain }}", "spec has the wrong type"),
            (
                "spec:\n  syncAllCustomResources: {{ .source.plain }}",
                "spec.syncAllCustomResources has the wrong type, at line 2",
            ),
            (
                "metadata:\n  labels:\n    {{ .source.plain }}: []\nspec: {}",
                "metadata.labels.(computed) has the wrong type",
            ),
            ("spec:\n  tokenData: {{ .source.plain }}", "spec.tokenData is not base64"),
            ("kind: {{ .source.plain }}\nspec: {}", "kind must be PediaCluster"),
        ] {
            let error = render(text).err().expect(text);
            assert!(error.message().contains(expected), "{text}: {error}");
            assert!(!error.message().contains("hunter2"), "{text}: {error}");
        }
    }

    #[test]
    fn a_dropped_field_is_named_unless_it_came_from_an_object() {
        let (rendered, template) =
            render("spec:\n  {{ .source.plain }}: 1\n  syncResources: [{resources: [pods], other: 1}]").unwrap();
        let stored = json!({"syncResources": [{"group": "", "resources": ["pods"]}]});
        let dropped = Vec::from_iter(rendered.dropped(&stored, &template));
        assert_eq!(dropped, ["spec.(computed)", "spec.syncResources[].other"]);
    }
}
