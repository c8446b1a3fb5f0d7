//! `pintle status`: what a running host says of itself.

use std::time::Duration;

use anyhow::Context;
use clap::ValueEnum;
use pintle_core::status::{CanaryPhase, ControllerStatus, HostStatus, InformerStatus, Tally};
use pintle_manager::debug::admin;
use reqwest::Method;

use super::{printable, remote::AdminArgs, stdout::print};

const TIMEOUT: Duration = Duration::from_secs(30);
const MARGIN: &str = "    ";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pintle status                                    a host on this machine, or else the cluster's leader
  pintle status --leader-election-namespace ops    the leader of the installation there
  pintle status --admin 127.0.0.1:9000 -o json")]
pub struct Args {
    #[command(flatten)]
    admin: AdminArgs,

    /// How to print it. JSON has every detail
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Output,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Output {
    Text,
    Json,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let host = args.admin.connect().await?;
    let address = host.place();
    let json = host.send(host.request(Method::GET, admin::STATUS_PATH).timeout(TIMEOUT)).await?;
    let status: HostStatus =
        serde_json::from_str(&json).with_context(|| format!("what answers at {address} is not a Pintle host"))?;
    print(&match args.output {
        Output::Text => describe(&status),
        // As it came, since a newer host may say more than this program knows of.
        Output::Json => printable::json(&json) + "\n",
    })
}

fn describe(status: &HostStatus) -> String {
    let role = if status.leader { "leader" } else { "standby: it reconciles nothing" };
    let mut sections = vec![format!("Pintle {}, {role}\n", printable::line(&status.version))];
    if status.controllers.is_empty() {
        sections.push("No controllers.\n".into());
    } else {
        let header = ["CONTROLLER", "READY", "REASON", "DIGEST", "SWAPS", "QUEUED", "ACTIVE", "FAILING"];
        sections.push(table(header, status.controllers.iter().map(controller_row)));
        sections.push(status.controllers.iter().flat_map(controller_notes).collect());
    }
    if !status.informers.is_empty() {
        let header = ["INFORMER", "SYNCED", "USERS", "OBJECTS", "KIB", "SCOPE"];
        sections.push(table(header, status.informers.iter().map(informer_row)));
        let failure = |informer: &InformerStatus| Some(note(&informer_name(informer), informer.error.as_ref()?));
        sections.push(status.informers.iter().filter_map(failure).collect());
    }
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

fn controller_row(controller: &ControllerStatus) -> [String; 8] {
    [
        controller.name.clone(),
        yes_or_no(controller.ready),
        controller.reason.clone(),
        controller.digest.as_ref().map_or("-".into(), |digest| digest.hex()[..12].into()),
        controller.swaps.to_string(),
        controller.queued.to_string(),
        controller.active.to_string(),
        controller.failing.to_string(),
    ]
}

fn controller_notes(controller: &ControllerStatus) -> impl Iterator<Item = String> {
    let message = Some(controller.message.clone()).filter(|message| !message.is_empty());
    let last_error = controller.last_error.as_ref().map(|error| format!("last error: {error}"));
    let canary = controller.canary.as_ref().filter(|canary| canary.phase == CanaryPhase::Running).and_then(|canary| {
        let (digest, Tally { passed, failed, excused }) = (canary.digest?.hex(), canary.keys?);
        Some(format!("canary {}: {passed} key(s) passed, {failed} failed, {excused} excused", &digest[..12]))
    });
    message.into_iter().chain(canary).chain(last_error).map(|text| note(&controller.name, &text))
}

fn informer_name(informer: &InformerStatus) -> String {
    let dot = if informer.group.is_empty() { "" } else { "." };
    format!("{}{dot}{}/{}", informer.resource, informer.group, informer.version)
}

fn informer_row(informer: &InformerStatus) -> [String; 6] {
    let limits = [
        ("cluster ", informer.cluster.as_str()),
        ("namespace ", &informer.namespace),
        ("labels ", &informer.label_selector),
        ("fields ", &informer.field_selector),
        ("", if informer.metadata_only { "metadata only" } else { "" }),
    ];
    let limits = limits.into_iter().filter(|(_, value)| !value.is_empty());
    let scope = limits.map(|(name, value)| [name, value].concat()).collect::<Vec<_>>().join("; ");
    [
        informer_name(informer),
        yes_or_no(informer.synced),
        informer.users.to_string(),
        informer.objects.to_string(),
        informer.bytes.div_ceil(1024).to_string(),
        if scope.is_empty() { "all".into() } else { scope },
    ]
}

fn note(subject: &str, text: &str) -> String {
    format!("{}: {}\n", printable::line(subject), printable::indented(text, MARGIN))
}

fn yes_or_no(answer: bool) -> String {
    if answer { "yes" } else { "no" }.into()
}

fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut lines = vec![header.map(String::from)];
    lines.extend(rows.map(|row| row.map(|cell| printable::line(&cell))));
    let widths: [usize; N] =
        std::array::from_fn(|column| lines.iter().map(|cells| cells[column].chars().count()).max().unwrap_or(0));
    let pad = |cells: &[String; N]| {
        let padded =
            cells.iter().zip(widths).map(|(cell, width)| cell.clone() + &" ".repeat(width - cell.chars().count()));
        padded.collect::<Vec<_>>().join("   ").trim_end().to_owned() + "\n"
    };
    lines.iter().map(pad).collect()
}
