//! Guesses what a live get would find, so that a conditional write can go without one.

use pintle_core::request::Target;
use pintle_runtime::api::Guess;

use super::{call::Call, direct::access};

pub(super) fn guess(call: &Call, target: &Target) -> Option<Guess> {
    let run = call.reconcile.as_deref().filter(|run| run.reads.stale_runs == 0)?;
    let cluster = call.version.cluster(&target.kind.cluster).ok()?;
    let catalog = cluster.current_catalog();
    let resource = catalog.resolve(&target.kind).ok().filter(|resource| catalog.is_in_etcd(resource))?;
    // The grants that a plugin needs must not depend on its luck.
    if !call.allows(&access("get", &resource, target)) {
        return None;
    }

    let sources = call.plugin.sources.of_kind(&target.kind.cluster, &resource.group, &resource.kind);
    let informers = sources.iter().filter(|source| source.is_from(cluster)).map(|source| &source.informer);
    let mut held = informers
        .filter_map(|informer| Some((informer.spec(), informer.get(&target.namespace, &target.name).ok()??)))
        .peekable();
    if held.peek().is_none() {
        return call.plugin.creates.find_names_free().then_some(Guess::Absent);
    }
    let (_, object) = held.find(|(spec, _)| spec.resource == resource && !spec.projection.metadata_only)?;
    (!run.tracked.lock().may_be_uncached(target)).then_some(Guess::Present(object))
}
