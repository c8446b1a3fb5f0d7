//! Runs a candidate over a controller's live objects, and tells what it would do.
//!
//! ```text
//! proposal -> release, cut down to the running version's rights -> loaded into a twin
//!    survey: verdicts and keys -> each key in a shadow world -> drafts -> findings -> report
//! ```
//!
//! The *twin* is a second [`Controller`] of the same name that no host knows of and that never
//! works. It shares the informers, and has its own metrics, feeds and queue, so the code of the
//! live path serves unchanged, and leaves no trace on the original.

mod drafts;
mod findings;
mod pace;
mod proposal;
mod rehearsal;
mod survey;
mod world;

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use anyhow::{Context, anyhow, ensure};
use findings::Findings;
use pace::Pace;
use pintle_core::{Digest, Key};
pub use proposal::Proposal;
pub(super) use world::SAFE_SUBRESOURCES;
use world::Shadow;

use super::{Controller, Host, Version};
use crate::debug::diff::report::{Change, Gap, Report, Verdict};

/// Of verdicts, and of gaps.
const MAX_ENTRIES: usize = 10_000;
/// Of all the changes' diffs.
const MAX_DIFF_BYTES: usize = 16 << 20;
/// The live controller goes on writing, and may change an object under a key's dry runs.
const MAX_ATTEMPTS: u32 = 3;

impl Host {
    /// Cancel safe: dropping the future ends all of it.
    pub async fn diff(&self, original: &Arc<Controller>, proposal: Proposal) -> anyhow::Result<Report> {
        let name = original.name();
        let live = original.running().with_context(|| format!("no version of {name} is running"))?;
        ensure!(self.gate().is_open(), "this host is a standby, which knows no keys: ask the leader");

        let show_secrets = proposal.show_secrets;
        let mut release = proposal.into_release(original, &live).await?;
        let withheld = proposal::confine(&mut release, original, &live)?;
        let twin = original.twin();
        let candidate = Version::load(&twin, release).await.map_err(|problem| {
            let notes: String = withheld.iter().map(|gap| format!("\n{}", gap.message)).collect();
            anyhow!("the candidate cannot be loaded: {problem}{notes}")
        })?;
        let running = Version::load(&twin, proposal::again(&live)).await?;

        let mut pace = Pace::new(self);
        let survey = survey::compare(original, &twin, [&running, &candidate], &mut pace).await;
        let mut tally = Tally::new(name, [&running, &candidate], survey.keys.len());
        withheld.into_iter().chain(survey.gaps).for_each(|gap| tally.add_gap(gap));
        survey.verdicts.into_iter().for_each(|verdict| tally.add_verdict(verdict));

        let trial = Trial { twin, keys: Arc::new(survey.keys), show_secrets };
        for key in trial.keys.iter() {
            let mut findings = trial.run(&candidate, key).await?;
            if findings.may_be_old_news() {
                findings.discount(&trial.run(&running, key).await?);
            }
            findings.changes.into_iter().for_each(|change| tally.add_change(change));
            findings.gaps.into_iter().for_each(|gap| tally.add_gap(gap));
            pace.give_way().await;
        }
        Ok(tally.report)
    }
}

impl Controller {
    pub(super) fn is_twin(&self) -> bool {
        self.original.get().is_some()
    }

    fn twin(&self) -> Arc<Self> {
        let twin = Self::start(&self.name, self.services.clone());
        twin.stop.cancel();
        twin.original.get_or_init(|| self.shared());
        twin
    }
}

struct Trial {
    twin: Arc<Controller>,
    keys: Arc<BTreeSet<Key>>,
    show_secrets: bool,
}

impl Trial {
    /// One key's run, which sees its own writes and no other key's.
    async fn run(&self, version: &Arc<Version>, key: &Key) -> anyhow::Result<Findings> {
        let mut attempts = 1;
        let (mut traces, result) = loop {
            let world = Shadow::new(&self.twin, version, self.keys.clone());
            let result = version.reconciler.reconcile(world.clone(), &version.description, key).await;
            let traces = world.take_traces();
            if !traces.raced || attempts == MAX_ATTEMPTS {
                break (traces, result);
            }
            attempts += 1;
        };
        traces.end(&result);
        if traces.is_blank() {
            return Ok(Findings::default());
        }
        let (key, show_secrets) = (key.clone(), self.show_secrets);
        Ok(tokio::task::spawn_blocking(move || Findings::new(traces, &key, show_secrets)).await?)
    }
}

/// Keeps a report within its limits.
struct Tally {
    report: Report,
    diff_bytes: usize,
    /// Several keys may want the same of one object.
    shown: HashSet<Digest>,
}

impl Tally {
    fn new(controller: &str, versions: [&Arc<Version>; 2], keys: usize) -> Self {
        let [running, candidate] = versions.map(|version| version.reconciler.code().digest());
        let (controller, (changes, verdicts, gaps)) = (controller.into(), Default::default());
        let report =
            Report { controller, running, candidate, differs: false, keys, changes, verdicts, gaps, omitted: 0 };
        Self { report, diff_bytes: 0, shown: HashSet::new() }
    }

    fn add_change(&mut self, change: Change) {
        let text = format!("{} {}\n{}", change.action, change.object, change.diff);
        self.report.differs = true;
        if self.diff_bytes > MAX_DIFF_BYTES {
            self.report.omitted += 1;
        } else if self.shown.insert(Digest::of(text.as_bytes())) {
            self.diff_bytes += text.len();
            self.report.changes.push(change);
        }
    }

    fn add_verdict(&mut self, verdict: Verdict) {
        self.report.differs = true;
        match self.report.verdicts.len() {
            MAX_ENTRIES => self.report.omitted += 1,
            _ => self.report.verdicts.push(verdict),
        }
    }

    fn add_gap(&mut self, gap: Gap) {
        self.report.differs |= gap.differs;
        match self.report.gaps.len() {
            MAX_ENTRIES => self.report.omitted += 1,
            _ => self.report.gaps.push(gap),
        }
    }
}
