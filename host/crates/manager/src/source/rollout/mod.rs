//! Brings one controller to the version that its manifest wants: restrict, fetch, prepare, wait, try, flip.
//!
//! Each step is a future that is simply dropped when something newer comes along. Beside it, while
//! the wanted version is stuck or needs one to be compared with, the last good one is brought up in the same way.

mod canary;

use std::{collections::VecDeque, convert::Infallible, future::pending, iter, sync::Arc, time::Duration};

use pintle_core::{
    Backoff,
    status::{CanaryPhase, Problem, reason},
};
use pintle_kube::{WriteGate, lease::Notes};
use pintle_wasm::Wasm;
use tokio::sync::{Mutex, Notify, watch};

use super::{
    fetch::Fetcher,
    resolver::Resolver,
    store::{Record, Store},
    wanted::{Finding, Revision, Version, Wanted},
};
use crate::{controller::{Candidate, Controller}, plugin::Release};

/// Slow, since each try may take the host's memory to its limit again.
const COMPILE_BACKOFF: Backoff = Backoff { base: Duration::from_secs(2), cap: Duration::from_secs(600) };

/// What all rollouts share.
pub struct Services {
    pub fetcher: Fetcher,
    pub store: Store,
    /// Ticks after each scan of the plugin directories.
    pub scans: watch::Receiver<()>,
    /// Told whenever the progress or the status of any controller changes.
    pub news: Arc<Notify>,
    pub gate: WriteGate,
    pub lease_notes: Notes,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    /// Of the revision that `wanted` and `problem` speak of.
    pub generation: i64,
    pub wanted: Option<Version>,
    /// Why that is not the one that runs.
    pub problem: Option<Problem>,
    pub running: Option<Version>,
    /// Why the last good version does not run in its stead.
    pub fallback_problem: Option<Problem>,
    /// Of `wanted`. While there is none, a verdict on the one before stays.
    pub canary: Option<Finding>,
}

impl Progress {
    fn want(&mut self, version: Option<Version>) {
        let id = version.as_ref().map(Version::id);
        self.canary.take_if(|canary| !canary.status.phase.is_verdict() || id.is_some_and(|id| id != canary.id));
        self.wanted = version;
    }

    fn verdict(&self) -> Option<&Finding> {
        self.canary.as_ref().filter(|canary| canary.status.phase.is_verdict())
    }
}

pub struct Rollout {
    pub controller: Arc<Controller>,
    services: Arc<Services>,
    wanted: watch::Receiver<Wanted>,
    progress: watch::Sender<Progress>,
    /// What an earlier run of the host left in the store.
    inherited: Option<Version>,
    /// What the store holds. Locked across each flip, so that the two agree.
    record: Mutex<Option<Record>>,
    /// The steps of canaries that are still to become Events: a reason and a message.
    steps: parking_lot::Mutex<VecDeque<(&'static str, String)>>,
}

/// A version that is ready to be flipped in.
struct Staged {
    version: Version,
    candidate: Candidate,
    components: Vec<Wasm>,
}

impl Rollout {
    pub fn new(
        controller: Arc<Controller>,
        services: Arc<Services>,
        wanted: watch::Receiver<Wanted>,
        record: Option<Record>,
    ) -> Self {
        if let Some(record) = &record {
            controller.restrict(&record.binding);
        }
        let progress = watch::Sender::new(Progress {
            generation: 0,
            wanted: None,
            problem: Some(loading()),
            running: None,
            fallback_problem: None,
            canary: record.as_ref().and_then(|record| record.canary.clone()),
        });
        let inherited = record.as_ref().map(|record| record.version.clone());
        Self { controller, services, wanted, progress, inherited, record: record.into(), steps: Default::default() }
    }

    pub fn progress(&self) -> Progress {
        self.progress.borrow().clone()
    }

    pub async fn run(&self) -> Infallible {
        tokio::select! {
            biased;
            never = self.follow_manifest() => never,
            never = self.fall_back() => never,
            never = self.pass_on_news() => never,
            never = self.leave_word() => never,
        }
    }

    /// For when the manifest is gone, so that a restart does not bring it back.
    pub async fn forget(&self) {
        self.withdraw_word();
        let record = self.record.lock().await.take();
        self.services.store.remove(record).await;
    }

    async fn follow_manifest(&self) -> Infallible {
        let mut wanted = self.wanted.clone();
        loop {
            let revision = wanted.borrow_and_update().revision.clone();
            tokio::select! {
                biased;
                () = until(&mut wanted, |newer| newer.revision != revision) => {}
                never = self.roll_out(&revision) => return never,
            }
        }
    }

    async fn roll_out(&self, revision: &Revision) -> Infallible {
        if let Some(binding) = &revision.binding {
            self.controller.restrict(binding);
        }
        self.update(|progress| {
            progress.want(None);
            (progress.generation, progress.problem) = (revision.generation, Some(loading()));
        });
        self.refresh_record().await;

        let spec = match &revision.spec {
            Ok(spec) => spec,
            Err(problem) => return self.give_up(problem.clone()).await,
        };
        let Services { fetcher, scans, .. } = &*self.services;
        let earlier = [self.inherited.clone(), self.wanted.borrow().last_good.clone(), self.progress().running];
        let earlier: Vec<_> = earlier.into_iter().flatten().collect();
        let mut resolver = Resolver::new(fetcher, revision, spec, self.wanted.clone(), scans, &earlier);
        let mut resolved = resolver.next().await;
        loop {
            resolved = tokio::select! {
                newer = resolver.next() => newer,
                never = self.install(resolved) => return never,
            };
        }
    }

    async fn install(&self, resolved: Result<Version, Problem>) -> Infallible {
        let version = match resolved {
            Ok(version) => version,
            Err(problem) => return self.give_up(problem).await,
        };
        let is_running = self.progress().running.is_some_and(|running| running.runs_like(&version));
        self.update(|progress| {
            progress.want(Some(version.clone()));
            progress.canary = progress.canary.take().or_else(|| self.word_on(&version));
            if !is_running {
                progress.problem = Some(loading());
            }
        });
        if is_running {
            self.remember(&mut *self.record.lock().await, version.clone()).await;
            self.update(|progress| progress.running = Some(version));
        } else {
            match self.stage_and_try(version).await {
                Ok(staged) => self.flip(staged, &mut *self.record.lock().await).await,
                Err(rolled_back) => {
                    self.refresh_record().await;
                    self.set_problem(rolled_back);
                    return pending().await;
                }
            }
        }
        self.update(|progress| (progress.problem, progress.fallback_problem) = (None, None));
        pending().await
    }

    async fn give_up(&self, problem: Problem) -> Infallible {
        self.update(|progress| progress.want(None));
        self.set_problem(problem);
        pending().await
    }

    /// Tells each obstacle to `report`, and never returns if one is there for good.
    async fn stage(&self, version: Version, report: impl Fn(Problem)) -> Staged {
        let mut failures = 0;
        let (candidate, components) = loop {
            let release = self.fetch(&version, &report).await;
            report(loading());
            let components = iter::once(&release.reconciler).chain(release.predicates.iter().flatten());
            let components: Vec<Wasm> = components.cloned().collect();
            let problem = match self.controller.prepare(release).await {
                Ok(candidate) => break (candidate, components),
                Err(problem) => problem,
            };
            drop(components);
            let may_pass = problem.reason == reason::COMPILE_FAILED;
            report(problem);
            if !may_pass {
                return pending().await;
            }
            tokio::time::sleep(COMPILE_BACKOFF.delay(failures)).await;
            failures = failures.saturating_add(1);
        };
        while let Some(blocker) = candidate.blocker() {
            report(blocker);
            candidate.changed().await;
        }
        Staged { version, candidate, components }
    }

    async fn fetch(&self, version: &Version, report: &impl Fn(Problem)) -> Release {
        let (fetcher, mut failures) = (&self.services.fetcher, 0);
        loop {
            let origin = self.wanted.borrow().revision.origin.clone();
            match fetcher.release(&origin, version).await {
                Ok(release) => return release,
                Err(problem) => report(problem),
            }
            tokio::time::sleep(fetcher.backoff().delay(failures)).await;
            failures = failures.saturating_add(1);
        }
    }

    /// Stored first, so that whatever has been seen to run survives a crash. Once the write has begun, the
    /// flip follows even if this is cancelled: the store no longer has the version before.
    async fn flip(&self, Staged { version, candidate, components }: Staged, record: &mut Option<Record>) {
        let new = self.record_of(version.clone(), record.as_ref());
        let written = self.services.store.replace(record, Some(new), components).await;
        scopeguard::defer! {
            self.controller.flip(candidate);
            self.update(|progress| (progress.running, progress.fallback_problem) = (Some(version), None));
        }
        written.await;
    }

    /// Stores what has changed but for the version.
    async fn refresh_record(&self) {
        let mut record = self.record.lock().await;
        if let Some(version) = record.as_ref().map(|record| record.version.clone()) {
            self.remember(&mut record, version).await;
        }
    }

    /// For a version whose components are stored already.
    async fn remember(&self, record: &mut Option<Record>, version: Version) {
        let new = Some(self.record_of(version, record.as_ref()));
        if *record != new {
            self.services.store.replace(record, new, Vec::new()).await.await;
        }
    }

    fn record_of(&self, version: Version, earlier: Option<&Record>) -> Record {
        let Revision { origin, binding, .. } = self.wanted.borrow().revision.clone();
        let binding = binding.or_else(|| Some(earlier?.binding.clone())).unwrap_or_else(|| version.spec.clone());
        let canary = self.progress.borrow().verdict().cloned();
        Record { name: self.controller.name().into(), origin, version, binding, canary }
    }

    async fn fall_back(&self) -> Infallible {
        loop {
            let fallback = self.fallback();
            let bring_up = async {
                let Some(version) = fallback.clone() else { return pending().await };
                let staged = self.stage(version, |problem| self.set_fallback_problem(problem)).await;
                let mut record = self.record.lock().await;
                if self.fallback() == fallback {
                    self.flip(staged, &mut record).await;
                    tracing::warn!(controller = self.controller.name(), "fell back to the last good version");
                }
            };
            tokio::select! {
                biased;
                () = self.until_fallback_is_not(&fallback) => {}
                () = bring_up => {}
            }
        }
    }

    /// The version to run while the wanted one is stuck or on trial, unless this host has one as new.
    /// A standby may have missed the one that the leader runs. Files have no generations to compare.
    fn fallback(&self) -> Option<Version> {
        let progress = self.progress.borrow();
        let is_stuck = !reason::is_progress(progress.problem.as_ref()?.reason);
        let is_promoted = progress.verdict().is_some_and(|verdict| verdict.status.phase == CanaryPhase::Promoted);
        let is_control = |known: &Version| !is_promoted && progress.wanted.iter().any(|it| it.needs_trial_after(known));
        let known = self.wanted.borrow().last_good.clone().into_iter().chain(self.inherited.clone());
        known.max_by_key(|version| version.generation).filter(|known| is_stuck || is_control(known)).filter(|version| {
            progress.running.as_ref().is_none_or(|running| {
                running.generation != 0 && running.generation < version.generation && !running.runs_like(version)
            }) && !progress.wanted.as_ref().is_some_and(|wanted| wanted.runs_like(version))
        })
    }

    async fn until_fallback_is_not(&self, fallback: &Option<Version>) {
        let (mut wanted, mut progress) = (self.wanted.clone(), self.progress.subscribe());
        while self.fallback() == *fallback {
            tokio::select! {
                Ok(()) = wanted.changed() => {}
                _ = progress.changed() => {}
            }
        }
    }

    async fn pass_on_news(&self) -> Infallible {
        let (mut wanted, mut status) = (self.wanted.clone(), self.controller.status_changes());
        loop {
            tokio::select! {
                Ok(()) = wanted.changed() => self.show(),
                _ = status.changed() => self.services.news.notify_one(),
            }
        }
    }

    fn set_problem(&self, problem: Problem) {
        if self.progress.borrow().problem.as_ref() != Some(&problem) {
            self.log("the wanted version cannot run", &problem);
            self.update(|progress| progress.problem = Some(problem));
        }
    }

    fn set_fallback_problem(&self, problem: Problem) {
        let problem = Some(problem).filter(|problem| !reason::is_progress(problem.reason));
        if self.progress.borrow().fallback_problem != problem {
            problem.iter().for_each(|problem| self.log(NO_FALLBACK, problem));
            self.update(|progress| progress.fallback_problem = problem);
        }
    }

    fn log(&self, upshot: &str, problem: &Problem) {
        if !reason::is_progress(problem.reason) {
            tracing::warn!(controller = self.controller.name(), reason = problem.reason, "{upshot}: {problem}");
        }
    }

    fn update(&self, change: impl FnOnce(&mut Progress)) {
        self.progress.send_modify(change);
        self.show();
    }

    fn show(&self) {
        let Progress { problem, fallback_problem, canary, .. } = self.progress();
        let mut notes = self.wanted.borrow().notes.clone();
        notes.extend(fallback_problem.map(|problem| format!("{NO_FALLBACK}: {problem}")));
        self.controller.set_notes(notes);
        self.controller.set_canary(canary.map(|canary| canary.status));
        self.controller.set_problem(problem);
        self.services.news.notify_one();
    }
}

const NO_FALLBACK: &str = "the last good version cannot run either";

fn loading() -> Problem {
    Problem::new(reason::LOADING, "the wanted version is being loaded")
}

async fn until<T>(value: &mut watch::Receiver<T>, condition: impl FnMut(&T) -> bool) {
    if value.wait_for(condition).await.is_err() {
        pending().await
    }
}
