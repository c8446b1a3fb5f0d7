//! Shows what an install, a rollback or an uninstall would do, asks, and waits for the outcome.

use std::{collections::BTreeSet, io, time::Duration};

use anyhow::{bail, ensure};
use pintle_core::{manifest::Spec, units::parse_duration};
use pintle_kube::Client;
use serde_json::Value;

use super::stdout::{note, print, say};
use crate::install::{CrdChange, Plan, rights};
use crate::printable;

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Consent {
    /// Go on without asking
    #[arg(short, long)]
    yes: bool,

    /// How long to wait for the host, beside the time of a canary
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_timeout)]
    pub timeout: Duration,
}

impl Consent {
    pub fn ask(&self) -> anyhow::Result<()> {
        if self.yes {
            return Ok(());
        }
        crate::stderr::write("Go on? [y/N] ");
        let mut answer = String::new();
        ensure!(io::stdin().read_line(&mut answer)? > 0, "nothing was changed, since no answer came; --yes gives one");
        ensure!(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()), "nothing was changed");
        Ok(())
    }

    /// `way_out` is what to tell the user if the plugin does not become ready.
    pub async fn carry_out(&self, plan: &Plan, client: &Client, way_out: &str) -> anyhow::Result<()> {
        match plan.carry_out(client, self.timeout, |state| say(&format!("Waiting: {state}"))).await {
            Ok(message) => print(&(printable::line(&format!("{} is ready: {message}", plan.name)) + "\n")),
            Err(error) => bail!("{error:#}\n{way_out}"),
        }
    }
}

pub fn show(plan: &Plan) -> anyhow::Result<()> {
    let (old, new) = (plan.installed.as_ref().map(|it| &it.spec), plan.spec()?);
    let rights::RightsChange { added, kept, removed } = rights::compare(old, &new)?;
    let actor = new.service_account.as_ref().map_or("the host itself".into(), |it| format!("the account {it}"));
    let (mut lines, name) = (Vec::new(), &plan.name);
    let mut section = |heading: String, entries: Vec<String>| {
        lines.extend((!entries.is_empty()).then_some(heading));
        lines.extend(entries.iter().map(|entry| format!("  {entry}")));
    };
    let code = |spec: &Spec| Vec::from_iter(spec.sources().map(ToString::to_string));
    section(format!("{name} runs now:"), old.map(code).filter(|old| *old != code(&new)).unwrap_or_default());
    section(format!("{name} will run, as {actor}:"), code(&new));
    let has_news = !added.is_empty();
    section(if old.is_some() { "New rights. It may now:" } else { "It may:" }.into(), added);
    section(format!("{}s before, it may:", if has_news { "A" } else { "It gets no new right. A" }), kept);
    section("It may no longer:".into(), removed);
    let crd = |change: &CrdChange| format!("{} ({})", change.crd.name(), if change.is_new { "new" } else { "changed" });
    section("CRDs:".into(), plan.crds.iter().map(crd).collect());
    let labels = plan.installed.as_ref().map(|it| &it.object["metadata"]["labels"]).unwrap_or(&Value::Null);
    section(
        "Labels, which say what installation runs it:".into(),
        differences("labels", labels, &plan.controller["metadata"]["labels"]),
    );
    if let Some(installed) = &plan.installed {
        let settings = ["config", "workers", "shards", "limits", "canary", "lease", "suspend"].into_iter();
        let changes = settings
            .flat_map(|field| differences(field, &installed.object["spec"][field], &plan.controller["spec"][field]));
        section("Settings:".into(), changes.collect());
    }
    plan.rbac.notes.iter().for_each(|text| note(text));
    lines.iter().try_for_each(|line| print(&(printable::line(line) + "\n")))
}

fn differences(path: &str, old: &Value, new: &Value) -> Vec<String> {
    let maps = [old, new].map(|value| value.as_object());
    if old == new {
        return Vec::new();
    }
    if maps.iter().zip([old, new]).any(|(map, value)| map.is_none() && !value.is_null()) {
        let [old, new] = [old, new].map(|value| if value.is_null() { "unset".into() } else { value.to_string() });
        return vec![format!("{path}: {old} -> {new}")];
    }
    let keys = BTreeSet::from_iter(maps.into_iter().flatten().flat_map(|map| map.keys()));
    keys.into_iter().flat_map(|key| differences(&format!("{path}.{key}"), &old[key], &new[key])).collect()
}

fn parse_timeout(text: &str) -> Result<Duration, String> {
    let timeout = parse_duration(text).map_err(|error| error.to_string())?;
    (timeout <= Duration::from_secs(168 * 3600)).then_some(timeout).ok_or("it must be at most 168h".into())
}
