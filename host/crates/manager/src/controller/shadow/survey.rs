//! Shows every object to two versions as a swap would, for their verdicts and the candidate's keys.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use pintle_core::{Event, Key, description::Route};
use smol_str::SmolStr;

use super::pace::Pace;
use crate::{
    controller::{Controller, Feed, MAX_KEYS_HELD, Version, hearing::Hearing, mailbox::Origin},
    debug::diff::report::{Gap, Verdict, gap},
};

pub(super) struct Survey {
    /// All that a swap would queue.
    pub keys: BTreeSet<Key>,
    pub verdicts: Vec<Verdict>,
    pub gaps: Vec<Gap>,
}

pub(super) async fn compare(
    original: &Controller,
    twin: &Controller,
    versions: [&Arc<Version>; 2],
    pace: &mut Pace<'_>,
) -> Survey {
    for version in versions {
        version.watches.refresh(twin, version);
        for feed in version.watches.feeds() {
            feed.informer.settle(twin.services.timers.request_timeout).await;
        }
        version.watches.refresh(twin, version);
    }
    // Predicates that name kinds also gate the objects that reconciles only read.
    let mut read: HashSet<_> = original.feeds.all().into_iter().chain(twin.feeds.all()).collect();
    read.retain(|feed| versions.iter().all(|version| !leads_to_keys(version, feed)));

    let [running, candidate] = versions;
    let before = Judge::new(twin, running).judge_all(&read, pace).await;
    let mut after = Judge::new(twin, candidate).judge_all(&read, pace).await;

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
        Some(Verdict { object, running, candidate, predicate: refusal.or(earlier.clone())?.into() })
    });
    let known = original.subscriptions.lock().keys();
    after.keys.extend(known.iter().map(|key| Key::clone(key)));
    Survey { keys: after.keys, verdicts: differing.collect(), gaps: gaps.collect() }
}

fn leads_to_keys(version: &Version, feed: &Feed) -> bool {
    let served = version.watches.served_by(feed).unwrap_or_default();
    served.iter().any(|number| version.description.watches[*number].route != Route::None {})
}

struct Judge<'a> {
    twin: &'a Controller,
    version: &'a Arc<Version>,
    /// The predicate that filters each object out, if any does.
    refusals: BTreeMap<Key, Option<SmolStr>>,
    keys: BTreeSet<Key>,
    /// By what failed: on how many objects, and the first of them.
    failures: BTreeMap<String, (usize, Key)>,
}

impl<'a> Judge<'a> {
    fn new(twin: &'a Controller, version: &'a Arc<Version>) -> Self {
        Self { twin, version, refusals: BTreeMap::new(), keys: BTreeSet::new(), failures: BTreeMap::new() }
    }

    async fn judge_all(mut self, read: &HashSet<Arc<Feed>>, pace: &mut Pace<'_>) -> Self {
        let mut feeds = self.version.watches.feeds();
        feeds.retain(|feed| leads_to_keys(self.version, feed));
        // The watches come first, since their verdict on an object is the one that counts.
        feeds.extend(read.iter().cloned());
        for feed in feeds {
            for object in feed.informer.snapshot().unwrap_or_default() {
                self.judge(&feed, read.contains(&feed), Event::Create { object, initial_list: true }).await;
                pace.give_way().await;
            }
        }
        self
    }

    async fn judge(&mut self, feed: &Arc<Feed>, is_only_read: bool, event: Event) {
        let key = Key::of(&feed.cluster_name, event.object());
        let hearing = Hearing::new(self.twin, self.version, feed, &event).rehearsal();
        let finding = match is_only_read {
            true if self.refusals.contains_key(&key) => return,
            true => hearing.for_readers().await,
            false => hearing.hold(&Origin::Replay).await,
        };
        let predicate = finding.failed_predicate.map(|name| format!("the predicate {name}"));
        for culprit in predicate.into_iter().chain(finding.map_fault.map(|_| "map".into())) {
            self.failures.entry(culprit).or_insert_with(|| (0, key.clone())).0 += 1;
        }
        self.keys.extend(finding.keys.into_iter().take(MAX_KEYS_HELD - self.keys.len()));
        // An object that one feed passes is not filtered out.
        if finding.is_heeded && self.refusals.get(&key).is_none_or(Option::is_some) {
            self.refusals.insert(key, finding.refused_by);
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
