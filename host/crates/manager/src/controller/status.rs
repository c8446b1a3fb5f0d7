//! A controller's account of itself.

use std::time::Instant;

use pintle_core::{
    HookRole,
    status::{CanaryPhase, CanaryStatus, ControllerStatus, FanOut, Fight, PredicateStatus, Problem, Usage, reason},
};
use pintle_runtime::{
    keys::{LONGEST_ROUND_PAUSE, Summary},
    shards::ShardLoad,
};

use super::inbox::Inbox;
use crate::plugin::{Plugin, Verdicts, Version};

/// The status lists them all.
const FIGHTS_IN_WARNINGS: usize = 3;
const MAX_HOOK_WARNINGS: usize = 10;

/// What the controller's rollout has to say.
#[derive(Clone, Default)]
pub(super) struct RolloutReport {
    pub problem: Option<Problem>,
    pub warnings: Vec<String>,
    pub canary: Option<CanaryStatus>,
}

/// The part of the status that is about this host's keys.
pub(super) fn load(Inbox { plugin, queue, .. }: &Inbox, keys: &Summary, active: usize) -> ShardLoad {
    let now = Instant::now();
    let (has_succeeded, degraded) = {
        let table = queue.read();
        (table.has_succeeded(), table.degradation(plugin.services.timers.failure_grace, now))
    };
    let fights = plugin.conflicts.lock().fights(now);
    let braked = plugin.throttle.waiting.lock().len();
    let uncovered = plugin.owners.lock().uncovered();
    ShardLoad {
        queued: keys.depth,
        active,
        failing: keys.failing,
        has_succeeded,
        degraded,
        fights,
        braked,
        looping: keys.looping.first().map(|first| (keys.looping.len(), first.clone())),
        uncovered,
        fan_outs: keys.fan_outs.clone(),
    }
}

/// `load` is this host's, or the sum of all replicas'.
pub(super) fn of(inbox: &Inbox, keys: &Summary, load: ShardLoad, rollout: RolloutReport) -> ControllerStatus {
    let Inbox { plugin, queue, .. } = inbox;
    let ShardLoad { queued, active, failing, degraded, fights, braked, looping, uncovered, fan_outs, .. } = load;
    let RolloutReport { problem, mut warnings, mut canary } = rollout;
    if let Some(canary) = canary.as_mut().filter(|canary| canary.phase == CanaryPhase::Running) {
        canary.keys = queue.read().canary.as_ref().map(|canary| canary.tally());
    }
    let version = plugin.running();
    let blocker = match &version {
        Some(version) => version.watches.blocker(),
        None => problem.is_none().then(|| Problem::new(reason::LOADING, "no version has been loaded yet")),
    };
    let limit = version.as_ref().and_then(|version| plugin.permissions.writes_per_minute(&version.spec));
    warnings.extend(version.iter().flat_map(|it| it.watches.warnings().into_iter().chain(it.secret_warnings())));
    warnings.extend(version.iter().flat_map(|version| hook_warnings(plugin, version)));
    warnings.extend(version.iter().flat_map(|version| lasting_warnings(version, queue.canary().is_some())));
    warnings.extend(looping.map(|(count, first)| {
        format!("throttled: {count} key(s), such as {first}, keep waking themselves with their own writes")
    }));
    warnings.extend(fan_outs.iter().map(fan_out_warning));
    warnings.extend(uncovered.iter().map(|(count, first)| {
        format!("{count} child(ren) have an owner that is in no watch, such as {first}; they go when it does")
    }));
    warnings.extend(throttle_warnings(&fights, braked, limit));

    let suspended = version.as_ref().is_some_and(|version| plugin.permissions.is_suspended(&version.spec));
    let unregistered = version.as_ref().and_then(|version| unregistered_admission(plugin, version));
    let mut of_lease = plugin.lease.obstacle();
    // That is how it is meant to wait, for days if need be.
    let waiting = of_lease.take_if(|obstacle| obstacle.reason == reason::WAITING_FOR_LEASE);
    warnings.extend(waiting.iter().map(|waiting| waiting.message.clone()));
    let usual = if suspended { "Suspended" } else { waiting.map_or("Running", |waiting| waiting.reason) };
    let asks_for_shards = version.as_ref().is_some_and(|it| it.spec.shards > 1) || !plugin.ownership.share().is_whole();
    let of_shards = plugin.ownership.view.lock().problem.clone().filter(|_| asks_for_shards);
    let problems: Vec<_> = [problem, blocker, unregistered, of_lease, of_shards].into_iter().flatten().collect();
    let mut sentences: Vec<_> = problems.iter().map(|problem| &problem.message).chain(&warnings).cloned().collect();
    sentences.dedup();
    ControllerStatus {
        name: plugin.name.to_string(),
        ready: problems.is_empty(),
        digest: version.as_ref().map(|version| version.digest()),
        reason: problems.first().map_or(usual, |it| it.reason).into(),
        message: sentences.join("; "),
        warnings,
        predicates: version.iter().flat_map(|version| predicates(version)).collect(),
        signatures: version.as_ref().map(|version| version.signatures.clone()).unwrap_or_default(),
        suspended,
        swaps: plugin.metrics.swaps.get(),
        queued,
        active,
        failing,
        last_error: keys.last_failure.clone(),
        degraded,
        mailbox: inbox.waiting(),
        subscriptions: keys.subscriptions,
        canary,
        braked,
        fights,
        uncovered_children: uncovered.map_or(0, |(count, _)| count),
        usage: usage(plugin),
        shards: None,
    }
}

fn predicates(version: &Version) -> impl Iterator<Item = PredicateStatus> {
    version.spec.predicates.iter().zip(&version.predicate_digests).map(|(spec, digest)| {
        let Verdicts { accepted, rejected, failed } = version.verdicts.get(&spec.name()).cloned().unwrap_or_default();
        let (passed, refused) = (accepted.get() + failed.get(), rejected.get());
        PredicateStatus { name: spec.name().into(), digest: *digest, passed, refused }
    })
}

fn usage(Plugin { metrics, sources, .. }: &Plugin) -> Usage {
    Usage {
        reconciles: metrics.successes.get() + metrics.requeues_after.get() + metrics.errors.get(),
        errors: metrics.errors.get(),
        reconcile_seconds: metrics.total_reconcile_seconds.get(),
        cpu_seconds: metrics.usage.cpu_seconds.get(),
        memory_bytes: metrics.usage.memory_bytes.get() as u64,
        cache_bytes: sources.all().iter().map(|source| source.informer.bytes_per_listener() as u64).sum(),
    }
}

fn unregistered_admission(plugin: &Plugin, version: &Version) -> Option<Problem> {
    let (id, registered) = (version.offer_id()?, plugin.services.registered());
    let is_wanted = plugin.permissions.newest().is_none_or(|newest| !newest.admission.is_empty());
    (is_wanted && registered.offers.get(&plugin.name) != Some(id))
        .then(|| registered.waiting(&plugin.name, "its admission hooks"))
}

fn hook_warnings(plugin: &Plugin, version: &Version) -> Vec<String> {
    let (hooks, registered) = (&version.description().hooks, plugin.services.registered());
    let mut warnings = match &version.admitter {
        Some(admitter) => {
            let catalog = plugin.services.home.current_catalog();
            admitter.offer.warnings(&Vec::from_iter(catalog.kinds().map(|kind| &**kind.preferred())))
        }
        None if hooks.iter().all(|hook| hook.role == HookRole::Convert) => Vec::new(),
        None => vec!["its admission hooks are not called: the manifest has no spec.admission".into()],
    };
    if version.converter.is_none() && version.description().hooks_to(HookRole::Convert).next().is_some() {
        warnings.push("its converters are not called: the manifest has no spec.conversion".into());
    }
    for (crd, conversion) in registered.conversions_by(&plugin.name) {
        let gap = conversion.definition.gap_in(hooks);
        warnings.extend(gap.map(|(from, to)| format!("it cannot convert {crd} from {from} to {to}")));
    }
    warnings.truncate(MAX_HOOK_WARNINGS);
    warnings
}

fn lasting_warnings(version: &Version, has_canary: bool) -> impl Iterator<Item = String> {
    let losses: u32 = version.guests().filter_map(|guest| guest.losses()).map(|losses| *losses.borrow()).sum();
    let lost = (losses > 0).then(|| format!("a trap or a timeout has cost it what it kept in memory {losses} time(s)"));
    let is_split = has_canary && version.lasting.is_some();
    lost.into_iter().chain(is_split.then(|| "during the canary, each version has its own state in memory".into()))
}

fn fan_out_warning(FanOut { object, keys }: &FanOut) -> String {
    let (kind, pause) = (&object.kind, LONGEST_ROUND_PAUSE);
    format!(
        "coalesced: the kind {kind} changes faster than the keys that it wakes can run, so they run in rounds, up to \
         {pause:?} apart. A change of {object} woke {keys} keys"
    )
}

fn throttle_warnings(fights: &[Fight], waiting: usize, limit: Option<u32>) -> impl Iterator<Item = String> {
    let of_fights = fights.iter().take(FIGHTS_IN_WARNINGS).map(move |fight| match limit {
        Some(_) => format!("throttled: {fight}"),
        None => format!("{fight}; not throttled, because limits.writesPerMinute is not set"),
    });
    let limit = limit.filter(|_| waiting > 0);
    of_fights.chain(limit.map(|limit| format!("throttled: {waiting} write(s) wait, at {limit} a minute")))
}
