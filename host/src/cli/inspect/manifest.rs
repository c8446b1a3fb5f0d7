//! `pintle inspect -o yaml`: a manifest for a component.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use pintle_core::{
    Grant, KindPattern,
    manifest::{
        self, AdmissionRule, ClusterSource, Flaw, GROUP, KIND, KeyRef, PredicateSpec, ServiceAccount, Source, VERSION,
    },
};
use serde::Serialize;
use serde_json::{Value, json};
use serde_saphyr::FlowMap;

use crate::{cli::printable, workbench::inspect::Inspection};

/// The namespace of the install guide.
const HOME: &str = "pintle-system";

/// The fields are in the order in which people expect them.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    api_version: String,
    kind: &'a str,
    metadata: Value,
    spec: Spec<'a>,
}

/// Leaves out all that has a default, so that the manifest follows the host's.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Spec<'a> {
    reconciler: Source,
    service_account: FlowMap<ServiceAccount>,
    #[serde(skip_serializing_if = "Option::is_none")]
    config: Option<Value>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    clusters: BTreeMap<&'a str, FlowMap<ClusterSource>>,
    grants: Vec<FlowMap<&'a Grant>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    admission: Vec<FlowMap<&'a AdmissionRule>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    conversion: Vec<&'a str>,
}

pub fn of_controller(
    inspection: &Inspection,
    name: &str,
    reconciler: Source,
    config: Option<Value>,
) -> anyhow::Result<String> {
    let clusters = inspection.grants.iter().map(|grant| grant.cluster.as_str());
    let clusters: BTreeSet<_> = clusters.filter(|cluster| !cluster.is_empty()).collect();
    let kubeconfig_of = |cluster: &str| {
        let name = format!("{cluster}-kubeconfig");
        FlowMap(ClusterSource::Secret(KeyRef { namespace: HOME.into(), name, key: "kubeconfig".into() }))
    };
    let spec = Spec {
        reconciler,
        service_account: FlowMap(ServiceAccount { namespace: HOME.into(), name: format!("plugin-{name}") }),
        config,
        clusters: clusters.iter().map(|&cluster| (cluster, kubeconfig_of(cluster))).collect(),
        grants: inspection.grants.iter().map(FlowMap).collect(),
        admission: inspection.admission.iter().map(FlowMap).collect(),
        conversion: inspection.conversion.iter().map(|crd| crd.as_str()).collect(),
    };
    let verdict = Flaw::unless_shaped::<manifest::Spec>(&json!(spec)).and_then(|spec| spec.validate());
    verdict.context("the plugin asks for what no manifest can give")?;

    let mut notes = vec![
        "The grants are what the plugin declares, and what its watches imply. Review them.".into(),
        "`pintle rbac` prints the account, and gives it those grants.".into(),
    ];
    notes.extend(inspection.notes.iter().cloned());
    notes.extend(clusters.iter().map(|cluster| format!("Say where the kubeconfig of the cluster {cluster} is.")));
    let document =
        Document { api_version: format!("{GROUP}/{VERSION}"), kind: KIND, metadata: json!({"name": name}), spec };
    with_notes(&notes, &document)
}

/// A manifest needs a reconciler, so a predicate gets only its entry in one.
pub fn of_predicate(source: Source, config: Option<Value>) -> anyhow::Result<String> {
    let every_kind = KindPattern { group: "*".into(), version: "".into(), kind: "*".into() };
    let entry = PredicateSpec {
        builtin: None,
        source: Some(source),
        kinds: vec![every_kind],
        config: config.unwrap_or_default(),
    };
    with_notes(&["Put this under spec.predicates in a controller's manifest, and narrow its kinds.".into()], &[entry])
}

fn with_notes(notes: &[String], document: &impl Serialize) -> anyhow::Result<String> {
    let comments: String = notes.iter().map(|note| format!("# {}\n", printable::line(note))).collect();
    Ok(comments + &serde_saphyr::to_string(document).context("could not write YAML")?)
}
