//! `pintle inspect`, for people.

use pintle_core::{
    KindPattern, KindRef,
    description::{DescribedPredicate, EveryKind, Kinds, Route, Watch},
};
use serde_json::Value;
use serde_saphyr::FlowMap;

use crate::printable;
use crate::workbench::inspect::Inspection;

pub fn of(inspection: &Inspection) -> anyhow::Result<String> {
    let Inspection { digest, bytes, contract, described, .. } = inspection;
    let schema = match &inspection.config_schema {
        Some(schema) => config(schema)?,
        None => vec!["publishes no schema".into()],
    };
    let grants = inspection.grants.iter().map(|grant| Ok(serde_saphyr::to_string(&FlowMap(grant))?.trim().into()));
    let rows = [
        ("Digest", vec![format!("{digest} ({} KiB)", bytes.div_ceil(1024))]),
        ("Contract", vec![contract.clone()]),
        ("Exports", interfaces(&inspection.exports)),
        ("Imports", interfaces(&inspection.imports)),
        ("Config", schema),
        ("Needs", inspection.config_error.iter().map(|cause| format!("a --config: {cause}")).collect()),
        ("Watches", described.watches.iter().map(watch).collect()),
        ("Predicates", described.predicates.iter().map(predicate).collect()),
        ("Hooks", described.hooks.iter().map(ToString::to_string).collect()),
        ("Finalizers", described.finalizers.clone()),
        ("Resync", described.resync_seconds.iter().map(|seconds| format!("every {seconds} s")).collect()),
        ("Grants", grants.collect::<anyhow::Result<_>>()?),
        ("Notes", inspection.notes.clone()),
    ];
    let mut text = String::new();
    for (heading, lines) in rows {
        for (index, line) in lines.iter().enumerate() {
            text += &format!("{:12}{}\n", if index == 0 { heading } else { "" }, printable::line(line));
        }
    }
    Ok(text)
}

/// In one line, and the contract's own by their short names.
fn interfaces(names: &[String]) -> Vec<String> {
    let short = names.iter().filter_map(|name| name.trim_start_matches("pintle:plugin/").split('@').next());
    Vec::from_iter((!names.is_empty()).then(|| short.collect::<Vec<_>>().join(", ")))
}

/// A line for each field, or else the schema as it is.
fn config(schema: &Value) -> anyhow::Result<Vec<String>> {
    let Some(fields) = schema["properties"].as_object() else {
        return Ok(serde_saphyr::to_string(schema)?.lines().map(Into::into).collect());
    };
    let line = |(name, field): (&String, &Value)| {
        let is_required = schema["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name));
        let traits = [
            field["type"].as_str().map(String::from),
            is_required.then(|| "required".into()),
            field.get("default").map(|default| format!("default {default}")),
        ];
        let traits = traits.into_iter().flatten().collect::<Vec<_>>().join(", ");
        let traits = if traits.is_empty() { traits } else { format!(" ({traits})") };
        let about = field["description"].as_str().map(|about| format!(": {about}")).unwrap_or_default();
        format!("{name}{traits}{about}")
    };
    Ok(fields.iter().map(line).collect())
}

fn watch(watch: &Watch) -> String {
    let mut parts = vec![match &watch.kinds {
        Kinds::One(kind) => kind.to_string(),
        Kinds::Every(every) => every_kind(every),
    }];
    let query = &watch.query;
    parts.extend((!query.namespace.is_empty()).then(|| format!("in namespace {}", query.namespace)));
    parts.extend((!query.labels.is_empty()).then(|| format!("labels {}", query.labels)));
    parts.extend((!query.fields.is_empty()).then(|| format!("fields {}", query.fields)));
    parts.extend(watch.projection.metadata_only.then(|| "metadata only".into()));
    parts.extend(watch.prune_on_leave.then(|| "prunes on leave".into()));
    parts.extend(watch.predicates.iter().map(|filter| format!("if {}", predicate(filter))));
    parts.push(match &watch.route {
        Route::Own {} => "wakes itself".into(),
        Route::None {} => "wakes its readers".into(),
        Route::OwnerLabel {} | Route::Children {} => "wakes its owner".into(),
        Route::Owner { group, kind, .. } => format!("wakes its {}", KindRef::new(group, "", kind)),
        Route::Map { .. } => "wakes what the plugin maps it to".into(),
    });
    parts.join("; ")
}

fn every_kind(every: &EveryKind) -> String {
    let mut parts = vec!["every kind".to_owned()];
    parts.extend((!every.cluster.is_empty()).then(|| format!("in cluster {}", every.cluster)));
    parts.extend(every.allow.as_ref().map(|allowed| format!("among {}", patterns(allowed))));
    parts.extend(every.crd_labels.as_ref().map(|labels| format!("whose CRD has {labels}")));
    parts.extend((!every.skip.is_empty()).then(|| format!("but {}", patterns(&every.skip))));
    parts.join(" ")
}

fn predicate(predicate: &DescribedPredicate) -> String {
    let name = predicate.builtin.as_deref().or(predicate.callback.as_deref()).unwrap_or_default();
    predicate.kinds.as_ref().map_or(name.into(), |kinds| format!("{name} on {}", patterns(kinds)))
}

fn patterns(patterns: &[KindPattern]) -> String {
    let kinds = patterns.iter().map(|it| KindRef::new(&it.group, &it.version, &it.kind).to_string());
    kinds.collect::<Vec<_>>().join(", ")
}
