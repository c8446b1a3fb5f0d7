//! The step function. It applies an input, and then takes every transition that has become possible.

use std::{mem, sync::Arc, time::Instant};

use pintle_core::{
    Backoff,
    manifest::Spec,
    status::{CanaryPhase, CanaryStatus, Problem, reason},
};

use super::{
    canary::{CanaryEvent, CanaryRecord, LeaseNote},
    desired::DesiredState,
    load::{Attempt, Load, loading},
    messages::{AttemptId, AttemptUpdate, Effect, Input, LogEntry, RolloutStatus},
    phase::{Fallback, Phase},
    record::LastGoodRecord,
    storage::{PendingFlip, Storage},
    version::ResolvedVersion,
};

/// The whole state of one controller's rollout.
#[derive(Debug)]
pub struct Rollout {
    name: String,
    fetch_backoff: Backoff,
    desired: DesiredState,
    /// The newest restriction. An invalid file has none of its own, so this one stays in force.
    restriction: Option<Arc<Spec>>,
    lease_note: LeaseNote,
    /// The version that an earlier run of the host left in the store.
    inherited: Option<ResolvedVersion>,

    phase: Phase,
    fallback: Fallback,
    storage: Storage,
    running: Option<ResolvedVersion>,
    canary: Option<CanaryRecord>,
    problem: Option<Problem>,
    fallback_problem: Option<Problem>,

    attempts_made: u64,
    /// Empty between steps.
    effects: Vec<Effect>,
}

impl Rollout {
    /// `record` is what an earlier run of the host stored for this controller.
    pub fn start(
        name: &str,
        desired: DesiredState,
        record: Option<LastGoodRecord>,
        fetch_backoff: Backoff,
        now: Instant,
    ) -> (Self, Vec<Effect>) {
        let mut rollout = Self {
            name: name.into(),
            fetch_backoff,
            desired,
            restriction: record.as_ref().map(|record| record.restriction.clone()),
            lease_note: LeaseNote::default(),
            inherited: record.as_ref().map(|record| record.version.clone()),
            phase: Phase::StoringRestriction,
            fallback: Fallback::Idle,
            running: None,
            canary: record.as_ref().and_then(|record| record.canary.clone()),
            problem: None,
            fallback_problem: None,
            attempts_made: 0,
            effects: record.iter().map(|record| Effect::Restrict(record.restriction.clone())).collect(),
            storage: Storage::new(record),
        };
        rollout.on_new_revision();
        let effects = rollout.advance(now);
        (rollout, effects)
    }

    pub fn step(&mut self, input: Input, now: Instant) -> Vec<Effect> {
        match input {
            Input::Stored => self.on_stored(),
            _ if self.phase.is_removed() => {}
            Input::Desired(desired) => {
                if mem::replace(&mut self.desired, *desired).revision != self.desired.revision {
                    self.on_new_revision();
                }
            }
            Input::Removed => {
                self.stop();
                self.set_lease_note(None);
                self.phase = Phase::Removing;
            }
            Input::Leading(is_leader) => self.lease_note.set_leader(is_leader),
            Input::LeaseNote(text) => self.lease_note.observe(text),
            Input::Resolved(answer) if self.phase.is_resolving() => self.on_resolved(answer, now),
            Input::Attempt(id, update) => self.on_attempt_update(id, update, now),
            Input::Resolved(_) | Input::Timer => {}
        }
        self.advance(now)
    }

    /// When to give it [`Input::Timer`].
    pub fn next_deadline(&self) -> Option<Instant> {
        let wanted = match &self.phase {
            Phase::Loading(load) => load.deadline(),
            Phase::AwaitingBaseline { give_up_at, .. } if self.is_fallback_stuck() && self.storage.is_idle() => {
                *give_up_at
            }
            _ => None,
        };
        let fallback = if let Fallback::Loading(load) = &self.fallback { load.deadline() } else { None };
        wanted.into_iter().chain(fallback).min()
    }

    /// Whether its manifest is gone and it has cleaned up.
    pub fn is_finished(&self) -> bool {
        matches!(self.phase, Phase::Removed)
    }

    /// The version whose components the store holds for this controller.
    pub fn stored(&self) -> Option<&ResolvedVersion> {
        self.storage.record().map(|record| &record.version)
    }

    /// The last good version, if this attempt is to replace it.
    pub fn predecessor_of(&self, id: AttemptId) -> Option<&ResolvedVersion> {
        let wanted = self.phase.attempt().filter(|attempt| attempt.id == id)?;
        self.last_good().filter(|good| !wanted.version.runs_like(good))
    }

    pub fn status(&self) -> RolloutStatus {
        RolloutStatus {
            generation: self.desired.revision.generation,
            wanted: self.phase.version().cloned(),
            problem: self.problem.clone(),
            running: self.running.clone(),
            fallback_problem: self.fallback_problem.clone(),
            canary: self.canary.clone(),
            warnings: self.desired.warnings.clone(),
        }
    }

    #[cfg(test)]
    pub(super) fn phase(&self) -> &Phase {
        &self.phase
    }

    // Inputs.

    fn on_new_revision(&mut self) {
        if let Some(restriction) = &self.desired.revision.restriction {
            self.effects.push(Effect::Restrict(restriction.clone()));
            self.restriction = Some(restriction.clone());
        }
        self.stop();
        self.problem = Some(loading());
        self.phase = Phase::StoringRestriction;
    }

    fn on_resolved(&mut self, answer: Result<ResolvedVersion, Problem>, now: Instant) {
        self.abandon_wanted();
        let version = match answer {
            Ok(version) => version,
            Err(problem) => {
                self.phase = Phase::Resolving;
                return self.set_problem(problem);
            }
        };
        self.canary = self.verdict_on(&version);
        if self.current().is_some_and(|current| current.runs_like(&version)) {
            self.phase = Phase::Adopting(version);
            return;
        }
        self.problem = Some(loading());
        self.phase = match self.rollback() {
            Some(_) => Phase::RollingBack(version),
            None => Phase::Loading(self.new_load(version, now)),
        };
    }

    fn on_attempt_update(&mut self, id: AttemptId, update: AttemptUpdate, now: Instant) {
        if let Some(load) = self.fallback.load_mut(id) {
            if let Some(problem) = load.update(update, now, &mut self.effects) {
                self.set_fallback_problem(problem);
            }
            return;
        }
        match (&mut self.phase, update) {
            (Phase::Loading(load), update) if load.attempt.id == id => {
                if let Some(problem) = load.update(update, now, &mut self.effects) {
                    self.set_problem(problem);
                }
            }
            (Phase::Canary(attempt), AttemptUpdate::Canary(status)) if attempt.id == id => {
                let attempt = attempt.clone();
                self.on_canary_step(attempt, status);
            }
            _ => {}
        }
    }

    fn on_canary_step(&mut self, attempt: Attempt, status: CanaryStatus) {
        let record = CanaryRecord { id: attempt.version.id(), status };
        if self.canary.as_ref() == Some(&record) {
            return;
        }
        let earlier = self.canary.as_ref().map(|earlier| earlier.status.phase);
        let event = CanaryEvent::of(&attempt.version, earlier, &record.status);
        self.effects.extend(event.map(|event| Effect::Log(LogEntry::Canary(event))));
        if record.is_verdict() {
            self.phase = self.conclude_canary(attempt, Some(record));
        } else {
            self.problem = Some(Problem::new(reason::CANARY, &record.status.message));
            self.canary = Some(record);
        }
    }

    fn on_stored(&mut self) {
        let Some(PendingFlip { attempt, is_fallback }) = self.storage.finish_write() else { return };
        self.effects.push(Effect::Flip(attempt.id));
        self.effects.extend(is_fallback.then_some(Effect::Log(LogEntry::FellBack)));
        (self.running, self.fallback_problem) = (Some(attempt.version), None);
    }

    // Transitions that depend on the state alone.

    fn advance(&mut self, now: Instant) -> Vec<Effect> {
        while let Some(next) = self.next_phase(now) {
            self.phase = next;
        }
        self.advance_fallback(now);
        if !self.phase.is_removed() {
            self.refresh_record();
            self.refresh_lease_note();
        }
        mem::take(&mut self.effects)
    }

    /// None while the phase waits for something.
    fn next_phase(&mut self, now: Instant) -> Option<Phase> {
        match &mut self.phase {
            Phase::StoringRestriction => self.refresh_record().then(|| self.begin_resolving()),
            Phase::Loading(load) => {
                load.fetch_if_due(&self.desired.revision.origin, now, &mut self.effects);
                let attempt = load.is_synced().then(|| load.attempt.clone())?;
                Some(match attempt.version.spec.canary {
                    Some(_) => Phase::AwaitingBaseline { attempt, give_up_at: None },
                    None => Phase::Approved(attempt),
                })
            }
            Phase::AwaitingBaseline { attempt, .. } => {
                let attempt = attempt.clone();
                self.skip_canary(&attempt).or_else(|| self.start_canary(attempt, now))
            }
            Phase::Canary(attempt) => {
                let attempt = attempt.clone();
                let next = self.skip_canary(&attempt)?;
                self.effects.extend(next.is_cleared().then_some(Effect::StopCanary(attempt.id)));
                Some(next)
            }
            Phase::Approved(attempt) if self.storage.is_idle() => {
                let attempt = attempt.clone();
                let next = Phase::Storing(attempt.version.clone());
                self.store_and_flip(PendingFlip { attempt, is_fallback: false });
                Some(next)
            }
            Phase::Storing(version) if self.storage.is_idle() => {
                let version = version.clone();
                Some(self.complete(version))
            }
            Phase::Adopting(version) => {
                let version = version.clone();
                let record = self.record_for(version.clone());
                self.storage.ensure(Some(record), &mut self.effects).then(|| self.complete(version))
            }
            Phase::RollingBack(version) => {
                let (version, problem) = (version.clone(), self.rollback()?);
                self.refresh_record().then(|| {
                    self.set_problem(problem);
                    Phase::RolledBack(version)
                })
            }
            Phase::Removing => self.storage.ensure(None, &mut self.effects).then_some(Phase::Removed),
            Phase::Approved(_) | Phase::Storing(_) | Phase::Resolving => None,
            Phase::Invalid | Phase::Running(_) | Phase::RolledBack(_) | Phase::Removed => None,
        }
    }

    fn begin_resolving(&mut self) -> Phase {
        let revision = self.desired.revision.clone();
        match revision.spec.clone() {
            Ok(spec) => {
                // Not the status's, which must not say what a pinned reference stands for.
                let known = self.inherited.iter().chain(self.current()).cloned().collect();
                self.effects.push(Effect::Resolve { revision, spec, known });
                Phase::Resolving
            }
            Err(problem) => {
                self.set_problem(problem);
                Phase::Invalid
            }
        }
    }

    fn new_load(&mut self, version: ResolvedVersion, now: Instant) -> Load {
        self.attempts_made += 1;
        Load::new(Attempt { id: AttemptId(self.attempts_made), version }, self.fetch_backoff, now)
    }

    fn complete(&mut self, version: ResolvedVersion) -> Phase {
        (self.running, self.problem, self.fallback_problem) = (Some(version.clone()), None, None);
        Phase::Running(version)
    }

    /// Stops all work on the present manifest. A flip whose write has begun still follows.
    fn stop(&mut self) {
        self.effects.extend(self.phase.is_resolving().then_some(Effect::StopResolving));
        self.abandon_wanted();
    }

    fn abandon_wanted(&mut self) {
        self.effects.extend(self.phase.attempt().map(|attempt| Effect::Abandon(attempt.id)));
        // A verdict stays, because the same version may be resolved again.
        self.canary.take_if(|canary| !canary.is_verdict());
    }

    /// The version that runs, or the one that is sure to replace it.
    fn current(&self) -> Option<&ResolvedVersion> {
        self.storage.incoming().or(self.running.as_ref())
    }

    /// Of an earlier run of the host, or of another host.
    fn last_good(&self) -> Option<&ResolvedVersion> {
        self.desired.last_good.iter().chain(&self.inherited).max_by_key(|good| good.generation)
    }

    /// Versions that have run, here or on another host, the least trusted first.
    fn good_versions(&self) -> impl Iterator<Item = &ResolvedVersion> {
        self.inherited.iter().chain(&self.desired.last_good).chain(self.current())
    }

    // The canary.

    /// Ends the canary early if it has a verdict already, or if the newest good version behaves the same.
    fn skip_canary(&mut self, attempt: &Attempt) -> Option<Phase> {
        let verdict = self.verdict_on(&attempt.version);
        // Of equals the last wins. So for a file, which has no generations, the running version is the newest.
        let newest = self.good_versions().max_by_key(|good| good.generation);
        let is_needless = newest.is_some_and(|newest| !attempt.version.needs_canary_after(newest));
        (verdict.is_some() || is_needless).then(|| self.conclude_canary(attempt.clone(), verdict))
    }

    /// After a restart, the baseline is still loading. The canary goes ahead without it only when it has been stuck
    /// for long enough to have been retried.
    fn start_canary(&mut self, attempt: Attempt, now: Instant) -> Option<Phase> {
        let (is_missing, is_stuck) = (self.fallback_version().is_some(), self.is_fallback_stuck());
        let Phase::AwaitingBaseline { give_up_at, .. } = &mut self.phase else { return None };
        let waits = is_missing && !(is_stuck && *give_up_at.get_or_insert(now + self.fetch_backoff.cap) <= now);
        // The write may be the baseline's, or may delete an old verdict that a restart must not revive.
        if waits || !self.refresh_record() {
            return None;
        }
        self.effects.push(Effect::StartCanary(attempt.id, attempt.version.spec.canary?));
        Some(Phase::Canary(attempt))
    }

    fn conclude_canary(&mut self, attempt: Attempt, verdict: Option<CanaryRecord>) -> Phase {
        self.canary = verdict;
        if self.rollback().is_none() {
            return Phase::Approved(attempt);
        }
        self.effects.push(Effect::Abandon(attempt.id));
        Phase::RollingBack(attempt.version)
    }

    fn verdict(&self) -> Option<&CanaryRecord> {
        self.canary.as_ref().filter(|canary| canary.is_verdict())
    }

    /// This host's verdict, or else one that a leader has shared.
    fn verdict_on(&self, version: &ResolvedVersion) -> Option<CanaryRecord> {
        let applies = |record: &&CanaryRecord| record.is_verdict_on(version);
        self.canary.as_ref().filter(applies).cloned().or_else(|| match self.desired.revision.origin.file() {
            Some(_) => self.lease_note.verdict_on(version),
            None => self.desired.canary.as_ref().filter(applies).cloned(),
        })
    }

    fn rollback(&self) -> Option<Problem> {
        let verdict = self.verdict().filter(|verdict| verdict.status.phase == CanaryPhase::RolledBack)?;
        Some(Problem::new(reason::ROLLED_BACK, &verdict.status.message))
    }

    /// Keeps a verdict on the Lease for as long as its version is wanted.
    fn refresh_lease_note(&mut self) {
        let Some(wanted) = self.phase.version() else { return };
        // A new replica has no earlier version by which to tell that this one needs no canary.
        let waiver = || (self.phase.is_cleared() && wanted.spec.canary.is_some()).then(|| CanaryRecord::waived(wanted));
        match self.verdict() {
            Some(verdict) => self.set_lease_note(serde_json::to_string(verdict).ok()),
            None if self.lease_note.verdict_on(wanted).is_some() => {}
            None => self.set_lease_note(waiver().and_then(|waiver| serde_json::to_string(&waiver).ok())),
        }
    }

    /// An object needs no note, since its status has the verdict.
    fn set_lease_note(&mut self, note: Option<String>) {
        if self.desired.revision.origin.file().is_some() && self.lease_note.request(&note) {
            self.effects.push(Effect::SetLeaseNote(note));
        }
    }

    // The fallback.

    fn advance_fallback(&mut self, now: Instant) {
        let needed = self.fallback_version();
        if needed != self.fallback.attempt().map(|attempt| &attempt.version) {
            let needed = needed.cloned();
            self.effects.extend(self.fallback.attempt().map(|attempt| Effect::Abandon(attempt.id)));
            self.fallback = needed.map_or(Fallback::Idle, |version| Fallback::Loading(self.new_load(version, now)));
        }
        if let Fallback::Loading(load) = &mut self.fallback {
            load.fetch_if_due(&self.desired.revision.origin, now, &mut self.effects);
            if load.is_synced() {
                self.fallback = Fallback::Loaded(load.attempt.clone());
            }
        }
        if let Fallback::Loaded(attempt) = &self.fallback
            && self.storage.is_idle()
        {
            self.store_and_flip(PendingFlip { attempt: attempt.clone(), is_fallback: true });
            self.fallback = Fallback::Idle;
        }
    }

    /// The last good version, if it should be brought up: the wanted one is stuck, or needs it as a baseline.
    fn fallback_version(&self) -> Option<&ResolvedVersion> {
        if self.phase.is_cleared() || self.phase.is_removed() {
            return None;
        }
        let last_good = self.last_good()?;
        let wanted = self.phase.version();
        let is_stuck = self.problem.as_ref().is_some_and(|problem| !reason::is_progress(problem.reason));
        let is_promoted = self.verdict().is_some_and(|verdict| verdict.status.phase == CanaryPhase::Promoted);
        let is_baseline = !is_promoted && wanted.is_some_and(|wanted| wanted.needs_canary_after(last_good));
        // A standby may have missed the version that the leader runs. Files have no generations to compare.
        let is_newer = self.current().is_none_or(|current| {
            current.generation != 0 && current.generation < last_good.generation && !current.runs_like(last_good)
        });
        let is_wanted = wanted.is_some_and(|wanted| wanted.runs_like(last_good));
        ((is_stuck || is_baseline) && is_newer && !is_wanted).then_some(last_good)
    }

    /// An outage does not count, since it says nothing about the version.
    fn is_fallback_stuck(&self) -> bool {
        self.fallback_problem.as_ref().is_some_and(|problem| problem.reason != pintle_core::reason::UNREACHABLE)
    }

    // The last-good record.

    fn store_and_flip(&mut self, flip: PendingFlip) {
        let record = self.record_for(flip.attempt.version.clone());
        self.storage.begin_flip(record, flip, &mut self.effects);
    }

    /// Stores the newest origin, restriction and verdict beside the stored version. Returns whether they are on disk.
    fn refresh_record(&mut self) -> bool {
        let record = self.storage.record().map(|record| self.record_for(record.version.clone()));
        self.storage.ensure(record, &mut self.effects)
    }

    fn record_for(&self, version: ResolvedVersion) -> LastGoodRecord {
        let restriction = self.restriction.as_ref().unwrap_or(&version.spec).clone();
        let (name, origin) = (self.name.clone(), self.desired.revision.origin.clone());
        LastGoodRecord { name, origin, version, restriction, canary: self.verdict().cloned() }
    }

    // Problems. Each is logged once, unless it is ordinary progress.

    fn set_problem(&mut self, problem: Problem) {
        if self.problem.as_ref() != Some(&problem) && !reason::is_progress(problem.reason) {
            self.effects.push(Effect::Log(LogEntry::Stalled(problem.clone())));
        }
        self.problem = Some(problem);
    }

    fn set_fallback_problem(&mut self, problem: Problem) {
        let problem = Some(problem).filter(|problem| !reason::is_progress(problem.reason));
        if self.fallback_problem != problem {
            self.effects.extend(problem.clone().map(|problem| Effect::Log(LogEntry::FallbackStalled(problem))));
        }
        self.fallback_problem = problem;
    }
}
