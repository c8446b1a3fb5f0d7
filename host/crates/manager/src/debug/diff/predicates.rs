//! Shows every object to two versions as a swap would, for their verdicts and the candidate's keys.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use pintle_core::{Event, Key, description::Route};
use pintle_runtime::{events::Audience, keys::MAX_KEYS_HELD};
use smol_str::SmolStr;

use super::{
    dry_run::DryRunApi,
    pace::Pace,
    report::{Disagreement, Gap, gap},
};
use crate::{
    controller::{Controller, Router},
    plugin::{Plugin, Source, Version},
};

pub(super) struct Comparison {
    /// All that a swap would queue.
    pub keys: BTreeSet<Key>,
    pub verdicts: Vec<Disagreement>,
    pub gaps: Vec<Gap>,
}

pub(super) async fn compare(
    controller: &Controller,
    plugin: &Arc<Plugin>,
    versions: [&Arc<Version>; 2],
    pace: &mut Pace<'_>,
) -> Comparison {
    for version in versions {
        // The account itself is asked about first, and then its watches.
        for account in [&version.account; 2].into_iter().flatten() {
            plugin.sync_watches(version);
            account.settle().await;
        }
        plugin.sync_watches(version);
        for source in version.watches.sources() {
            source.informer.settle(plugin.services.timers.request_timeout).await;
        }
        plugin.sync_watches(version);
    }
    // Predicates that name kinds also gate the objects that reconciles only read.
    let mut read: HashSet<_> = controller.plugin.sources.all().into_iter().chain(plugin.sources.all()).collect();
    read.retain(|source| versions.iter().all(|version| !leads_to_keys(version, source)));

    let [running, candidate] = versions;
    let before = InitialList::new(plugin, running).show_all(&read, pace).await;
    let mut after = InitialList::new(plugin, candidate).show_all(&read, pace).await;

    let old = before.troubles();
    // Its keys were not run, so it is no comfort that the running version is as blind.
    let is_blocked = candidate.watches.blocker().is_some();
    let gaps = after.troubles().into_iter().map(|trouble| {
        let differs = !old.contains(&trouble) || (is_blocked && trouble.0 == gap::UNREAD);
        Gap { differs, ..Gap::new(trouble.0, trouble.1) }
    });
    let differing = after.refusals.into_iter().filter_map(|(object, refusal)| {
        let earlier = before.refusals.get(&object).filter(|earlier| earlier.is_some() != refusal.is_some())?;
        let (running, candidate) = (earlier.is_none(), refusal.is_none());
        Some(Disagreement { object, running, candidate, predicate: refusal.or(earlier.clone())?.into() })
    });
    let known = controller.queue.read().records.known_keys();
    after.keys.extend(known.iter().map(|key| Key::clone(key)).chain(candidate.description().start_key()));
    Comparison { keys: after.keys, verdicts: differing.collect(), gaps: gaps.collect() }
}

fn leads_to_keys(version: &Version, source: &Source) -> bool {
    let served = version.watches.served_by(source).unwrap_or_default();
    served.iter().any(|number| version.description().watches[*number].route != Route::None {})
}

/// What one version makes of every object.
struct InitialList<'a> {
    plugin: &'a Arc<Plugin>,
    version: &'a Arc<Version>,
    /// The predicate that filters each object out, if any does.
    refusals: BTreeMap<Key, Option<SmolStr>>,
    keys: BTreeSet<Key>,
    /// By what failed: on how many objects, and the first of them.
    failures: BTreeMap<String, (usize, Key)>,
}

impl<'a> InitialList<'a> {
    fn new(plugin: &'a Arc<Plugin>, version: &'a Arc<Version>) -> Self {
        Self { plugin, version, refusals: BTreeMap::new(), keys: BTreeSet::new(), failures: BTreeMap::new() }
    }

    async fn show_all(mut self, read: &HashSet<Arc<Source>>, pace: &mut Pace<'_>) -> Self {
        let mut sources = self.version.watches.sources();
        sources.retain(|source| leads_to_keys(self.version, source));
        // The watches come first, since their verdict on an object is the one that counts.
        sources.extend(read.iter().cloned());
        for source in sources {
            for object in source.informer.snapshot().unwrap_or_default() {
                self.show(&source, read.contains(&source), Event::Create { object, initial_list: true }).await;
                pace.give_way().await;
            }
        }
        self
    }

    async fn show(&mut self, source: &Arc<Source>, is_only_read: bool, event: Event) {
        let key = Key::of(&source.cluster_name, event.object());
        if is_only_read && self.refusals.contains_key(&key) {
            return;
        }
        let (plugin, version) = (self.plugin, self.version);
        let api = &|| DryRunApi::new(plugin, version, Arc::default()) as _;
        let router = Router { plugin, version, source, event: &event, queue: None, is_aside: false, api };
        let routing = router.route(if is_only_read { Audience::AnyReader } else { Audience::Watches }).await;
        let predicate = routing.failed_predicates().last().map(|(name, _)| format!("the predicate {name}"));
        for culprit in predicate.into_iter().chain(routing.map_fault.map(|_| "map".into())) {
            self.failures.entry(culprit).or_insert_with(|| (0, key.clone())).0 += 1;
        }
        self.keys.extend(routing.keys.into_iter().take(MAX_KEYS_HELD - self.keys.len()));
        // An object that one source passes is not filtered out.
        if routing.is_relevant && self.refusals.get(&key).is_none_or(Option::is_some) {
            self.refusals.insert(key, routing.refused_by);
        }
    }

    /// Each with its reason.
    fn troubles(&self) -> Vec<(&'static str, String)> {
        let watches = &self.version.watches;
        let unwatched = watches.blocker().map(|problem| problem.message).into_iter().chain(watches.warnings());
        let mut troubles: Vec<_> =
            unwatched.map(|why| (gap::UNREAD, format!("a watch could not be followed: {why}"))).collect();
        for (culprit, (count, first)) in &self.failures {
            troubles.push((gap::FAILED, format!("{culprit} failed on {count} object(s), such as {first}")));
        }
        if self.keys.len() == MAX_KEYS_HELD {
            troubles.push((gap::UNREAD, format!("only the first {MAX_KEYS_HELD} keys were run")));
        }
        troubles
    }
}
