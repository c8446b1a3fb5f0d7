//! What each informer holds, and how fresh that is.

use std::{collections::BTreeMap, fmt};

use pintle_core::status::InformerStatus;
use prometheus_client::metrics::{counter::ConstCounter, gauge::ConstGauge};

use super::page::{Exposition, Labels, flag, gauge, labels};

pub fn write(page: &mut Exposition, informers: &[InformerStatus]) -> fmt::Result {
    // An informer whose kind has gone may linger beside its successor, but a series must be unique.
    let mut informers = Vec::from_iter(informers);
    informers.sort_by_key(|informer| informer.synced);
    let informers: BTreeMap<_, _> = informers.into_iter().map(|informer| (identity(informer), informer)).collect();
    let each = || informers.iter().map(|(labels, informer)| (labels.clone(), informer));

    page.family(
        "pintle_informer_synced",
        "1 once the informer has listed its objects.",
        each().map(|(labels, it)| (labels, flag(it.synced))),
    )?;
    page.family(
        "pintle_informer_objects",
        "Objects in the informer's store.",
        each().map(|(labels, it)| (labels, gauge(it.objects))),
    )?;
    page.family(
        "pintle_informer_bytes",
        "Memory that those objects take, compressed.",
        each().map(|(labels, it)| (labels, gauge(it.bytes))),
    )?;
    page.family(
        "pintle_informer_seconds_since_contact",
        "Time since the informer last heard from the API server.",
        each().map(|(labels, it)| (labels, ConstGauge::new(it.seconds_since_contact))),
    )?;
    page.family(
        "pintle_informer_lists",
        "Lists that the informer has completed.",
        each().map(|(labels, it)| (labels, ConstCounter::new(it.lists))),
    )
}

/// Prometheus sets `namespace` to the pod's, and often `cluster` too, so ours have other names.
fn identity(informer: &InformerStatus) -> Labels {
    let projection = match (informer.metadata_only, informer.managed_fields) {
        (false, false) => "object",
        (false, true) => "object+managedFields",
        (true, false) => "metadata",
        (true, true) => "metadata+managedFields",
    };
    labels([
        ("group", &informer.group),
        ("version", &informer.version),
        ("resource", &informer.resource),
        ("watched_cluster", &informer.cluster),
        ("watched_namespace", &informer.namespace),
        ("label_selector", &informer.label_selector),
        ("field_selector", &informer.field_selector),
        ("projection", projection),
    ])
}
