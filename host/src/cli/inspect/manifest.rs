//! `pintle inspect -o yaml`: a manifest for a component.

use std::collections::BTreeSet;

use pintle_core::{
    KindPattern,
    manifest::{ClusterSource, ComponentSource, KeyRef, PredicateSpec},
};
use serde_json::Value;

use crate::workbench::{
    draft::{HOME, ManifestDraft, with_notes},
    inspect::Inspection,
};

pub fn of_controller(
    inspection: &Inspection,
    name: &str,
    reconciler: ComponentSource,
    config: Option<Value>,
) -> anyhow::Result<String> {
    let clusters = inspection.grants.iter().map(|grant| grant.cluster.as_str());
    let clusters: BTreeSet<_> = clusters.filter(|cluster| !cluster.is_empty()).collect();
    let kubeconfig_of = |cluster: &str| {
        let name = format!("{cluster}-kubeconfig");
        ClusterSource::Secret(KeyRef { namespace: HOME.into(), name, key: "kubeconfig".into() })
    };
    let draft = ManifestDraft {
        reconciler,
        config,
        clusters: clusters.iter().map(|&cluster| (cluster.into(), kubeconfig_of(cluster))).collect(),
        grants: inspection.grants.clone(),
        admission: inspection.admission.clone(),
        conversion: inspection.conversion.clone(),
        lease: None,
        limits: None,
    };
    let mut notes = vec![
        "The grants are what the plugin declares, and what its watches imply. Review them.".into(),
        "`pintle rbac` prints the account, and gives it those grants.".into(),
    ];
    notes.extend(inspection.notes.iter().cloned());
    notes.extend(clusters.iter().map(|cluster| format!("Say where the kubeconfig of the cluster {cluster} is.")));
    draft.text(name, &notes)
}

/// A manifest needs a reconciler, so a predicate gets only its entry in one.
pub fn of_predicate(source: ComponentSource, config: Option<Value>) -> anyhow::Result<String> {
    let every_kind = KindPattern { group: "*".into(), version: "".into(), kind: "*".into() };
    let entry = PredicateSpec {
        builtin: None,
        source: Some(source),
        kinds: vec![every_kind],
        config: config.unwrap_or_default(),
    };
    with_notes(&["Put this under spec.predicates in a controller's manifest, and narrow its kinds.".into()], &[entry])
}
