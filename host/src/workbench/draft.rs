//! A manifest that a command proposes, for people to review and keep.

use std::collections::BTreeMap;

use anyhow::Context;
use pintle_core::{
    Grant,
    manifest::{
        self, AdmissionRule, ClusterSource, ComponentSource, Flaw, GROUP, KIND, LeaseRef, Limits, ServiceAccount,
        VERSION,
    },
};
use serde::Serialize;
use serde_json::{Value, json};
use serde_saphyr::FlowMap;
use smol_str::SmolStr;

use crate::printable;

/// The namespace of the install guide.
pub const HOME: &str = "pintle-system";

pub struct ManifestDraft<C> {
    pub reconciler: ComponentSource,
    pub config: Option<C>,
    pub clusters: BTreeMap<String, ClusterSource>,
    pub grants: Vec<Grant>,
    pub admission: Vec<AdmissionRule>,
    pub conversion: Vec<SmolStr>,
    pub lease: Option<LeaseRef>,
    pub limits: Option<Limits>,
}

/// The fields are in the order in which people expect them.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<C> {
    api_version: String,
    kind: &'static str,
    metadata: Value,
    spec: Spec<C>,
}

/// Leaves out all that has a default, so that the manifest follows the host's.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Spec<C> {
    reconciler: ComponentSource,
    service_account: FlowMap<ServiceAccount>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lease: Option<FlowMap<LeaseRef>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    limits: Option<FlowMap<Limits>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    config: Option<C>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    clusters: BTreeMap<String, FlowMap<ClusterSource>>,
    grants: Vec<FlowMap<Grant>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    admission: Vec<FlowMap<AdmissionRule>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    conversion: Vec<SmolStr>,
}

impl<C: Serialize> ManifestDraft<C> {
    /// YAML, below the notes.
    pub fn text(self, name: &str, notes: &[String]) -> anyhow::Result<String> {
        let spec = Spec {
            reconciler: self.reconciler,
            service_account: FlowMap(ServiceAccount { namespace: HOME.into(), name: format!("plugin-{name}") }),
            lease: self.lease.map(FlowMap),
            limits: self.limits.map(FlowMap),
            config: self.config,
            clusters: self.clusters.into_iter().map(|(name, source)| (name, FlowMap(source))).collect(),
            grants: self.grants.into_iter().map(FlowMap).collect(),
            admission: self.admission.into_iter().map(FlowMap).collect(),
            conversion: self.conversion,
        };
        let verdict = Flaw::unless_shaped::<manifest::Spec>(&json!(spec)).and_then(|spec| spec.validate());
        verdict.context("the plugin asks for what no manifest can give")?;
        with_notes(
            notes,
            &Document { api_version: format!("{GROUP}/{VERSION}"), kind: KIND, metadata: json!({"name": name}), spec },
        )
    }
}

pub fn with_notes(notes: &[String], document: &impl Serialize) -> anyhow::Result<String> {
    let comments: String = notes.iter().map(|note| format!("# {}\n", printable::line(note))).collect();
    Ok(comments + &serde_saphyr::to_string(document).context("could not write YAML")?)
}
