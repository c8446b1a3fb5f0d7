//! Runs a candidate over a controller's live objects, and tells what it would do.
//!
//! ```text
//! proposal -> release, cut down to the running version's rights -> loaded into a confined plugin
//!    predicates: verdicts and keys -> each key behind the dry-run API -> drafts -> findings -> report
//! ```
//!
//! The confined plugin shares the informers, and has its own metrics and no queue. So it leaves no
//! trace on the controller.

mod agenda;
mod drafts;
mod dry_run;
mod findings;
mod footprint;
mod hooks;
mod pace;
mod predicates;
mod proposal;
pub mod report;
mod writes;

use std::{collections::HashSet, sync::Arc};

use anyhow::{Context, anyhow, ensure};
use pintle_core::{Digest, Key};
pub use proposal::Proposal;

use self::{
    agenda::Agenda,
    dry_run::DryRunApi,
    findings::Findings,
    hooks::{Found, HookTrial},
    pace::Pace,
    report::{DiffReport, DiffedWrite, Disagreement, Gap},
};
use crate::{
    Host,
    api::Offline,
    controller::Controller,
    plugin::{Plugin, Version, loader},
};

/// Of each of verdicts, gaps and the webhooks' findings.
const MAX_ENTRIES: usize = 10_000;
/// Of all the changes' diffs.
const MAX_DIFF_BYTES: usize = 16 << 20;
/// The live controller goes on writing, and may change an object under a key's dry runs.
const MAX_ATTEMPTS: u32 = 3;

/// Cancel safe: dropping the future ends all of it.
pub async fn diff(host: &Host, controller: &Controller, proposal: Proposal) -> anyhow::Result<DiffReport> {
    let (name, live) = (controller.name(), &controller.plugin);
    let running = live.running().with_context(|| format!("no version of {name} is running"))?;
    ensure!(host.gate().is_open(), "this host is a standby, which knows no keys: ask the leader");

    let show_secrets = proposal.show_secrets;
    let mut release = proposal.into_release(live, &running).await?;
    let withheld = proposal::confine(&mut release, live, &running)?;
    let (plugin, silent) = (Arc::new(live.confined_to(&running)), Arc::new(Offline::default()));
    let candidate = loader::load(&plugin, release, silent.clone()).await.map_err(|problem| {
        let notes: String = withheld.iter().map(|gap| format!("\n{}", gap.message)).collect();
        anyhow!("the candidate cannot be loaded: {problem}{notes}")
    })?;
    let running = loader::load(&plugin, proposal::release_of(&running), silent).await?;

    let mut pace = Pace::new(host);
    let compared = predicates::compare(controller, &plugin, [&running, &candidate], &mut pace).await;
    let mut builder = ReportBuilder::new(name, [&running, &candidate]);
    withheld.into_iter().chain(compared.gaps).for_each(|gap| builder.add_gap(gap));
    compared.verdicts.into_iter().for_each(|verdict| builder.add_verdict(verdict));

    let trial = HookTrial { live, plugin: &plugin, running: &running, candidate: &candidate, show_secrets };
    trial.run(&mut pace, |found| builder.add_of_hooks(found)).await;

    let runner = Runner { plugin, agenda: Arc::new(Agenda::new(compared.keys, live.ownership.share())), show_secrets };
    while let Some(key) = &runner.agenda.next() {
        let mut findings = runner.run(&candidate, key).await?;
        if findings.may_be_old_news() {
            findings.discount(&runner.run(&running, key).await?);
        }
        findings.changes.into_iter().for_each(|change| builder.add_change(change));
        findings.gaps.into_iter().for_each(|gap| builder.add_gap(gap));
        pace.give_way().await;
    }
    Ok(DiffReport { keys: runner.agenda.len(), ..builder.report })
}

struct Runner {
    plugin: Arc<Plugin>,
    agenda: Arc<Agenda>,
    show_secrets: bool,
}

impl Runner {
    /// One key's run, which sees its own writes and no other key's.
    async fn run(&self, version: &Arc<Version>, key: &Key) -> anyhow::Result<Findings> {
        let mut attempts = 1;
        let (mut footprint, result) = loop {
            let api = DryRunApi::new(&self.plugin, version, self.agenda.clone());
            let result = version.reconciler.reconcile(api.clone(), version.description(), key).await;
            let footprint = api.take_footprint();
            if !footprint.raced || attempts == MAX_ATTEMPTS {
                break (footprint, result);
            }
            attempts += 1;
        };
        footprint.end(&result);
        if footprint.is_blank() {
            return Ok(Findings::default());
        }
        let (key, show_secrets) = (key.clone(), self.show_secrets);
        Ok(tokio::task::spawn_blocking(move || Findings::new(footprint, &key, show_secrets)).await?)
    }
}

/// Keeps a report within its limits.
struct ReportBuilder {
    report: DiffReport,
    diff_bytes: usize,
    /// Several keys may want the same of one object.
    shown: HashSet<Digest>,
}

impl ReportBuilder {
    fn new(controller: &str, versions: [&Arc<Version>; 2]) -> Self {
        let [running, candidate] = versions.map(|version| version.digest());
        let (controller, (changes, verdicts, gaps, hooks)) = (controller.into(), Default::default());
        let report = DiffReport {
            controller,
            running,
            candidate,
            differs: false,
            keys: 0,
            changes,
            verdicts,
            gaps,
            hooks,
            hooked: 0,
            omitted: 0,
        };
        Self { report, diff_bytes: 0, shown: HashSet::new() }
    }

    fn add_change(&mut self, change: DiffedWrite) {
        let text = format!("{} {}\n{}", change.action, change.object, change.diff);
        self.report.differs = true;
        if self.diff_bytes > MAX_DIFF_BYTES {
            self.report.omitted += 1;
        } else if self.shown.insert(Digest::of(text.as_bytes())) {
            self.diff_bytes += text.len();
            self.report.changes.push(change);
        }
    }

    fn add_verdict(&mut self, verdict: Disagreement) {
        self.report.differs = true;
        match self.report.verdicts.len() {
            MAX_ENTRIES => self.report.omitted += 1,
            _ => self.report.verdicts.push(verdict),
        }
    }

    fn add_of_hooks(&mut self, found: Found) {
        let finding = match found {
            Found::Tried => return self.report.hooked += 1,
            Found::Gap(gap) => return self.add_gap(gap),
            Found::Finding(finding) => finding,
        };
        self.report.differs |= finding.differs;
        if self.diff_bytes > MAX_DIFF_BYTES || self.report.hooks.len() == MAX_ENTRIES {
            return self.report.omitted += 1;
        }
        self.diff_bytes += finding.diff.len();
        self.report.hooks.push(finding);
    }

    fn add_gap(&mut self, gap: Gap) {
        self.report.differs |= gap.differs;
        // Failures have room of their own, so that lesser gaps cannot crowd them out of the verdict.
        let room = if gap.is_new_failure() { 2 * MAX_ENTRIES } else { MAX_ENTRIES };
        match self.report.gaps.len() < room {
            true => self.report.gaps.push(gap),
            false => self.report.omitted += 1,
        }
    }
}
