//! `pintle status`: what a running host says of itself.

use std::time::Duration;

use clap::ValueEnum;
use pintle_core::status::{
    CanaryPhase, ControllerStatus, FailingKey, HostStatus, InformerStatus, PredicateStatus, ReplicaStatus,
    ShardsStatus, Tally, Usage, reason,
};
use serde_json::{Value, json};

use super::{
    figures::{self, table},
    monitor::Monitor,
    remote::AdminArgs,
    stdout::{self, print},
};
use crate::printable;

const WATCH_PERIOD: Duration = Duration::from_secs(1);
const MARGIN: &str = "    ";
const HEADER: [&str; 8] = ["CONTROLLER", "READY", "REASON", "DIGEST", "SWAPS", "QUEUED", "ACTIVE", "FAILING"];
const FAILING_KEYS_SHOWN: usize = 10;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pintle status                                    a host on this machine, or else the cluster's leader
  pintle status greeter --watch                    one controller and its failing keys, again at each change
  pintle status --leader-election-namespace ops    the leader of the installation there
  pintle status --admin 127.0.0.1:9000 -o json")]
pub struct Args {
    /// Show only this controller, with its predicates and its failing keys
    name: Option<String>,

    /// Print it again whenever it changes, until Ctrl-C
    #[arg(short, long)]
    watch: bool,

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

pub async fn run(Args { name, watch, admin, output }: Args) -> anyhow::Result<()> {
    let mut monitor = Monitor::connect(admin).await?;
    let mut last = report(&mut monitor, name.as_deref()).await?;
    print(last.text(output))?;
    while watch && stdout::has_reader() {
        tokio::time::sleep(WATCH_PERIOD).await;
        match report(&mut monitor, name.as_deref()).await {
            Ok(new) if new.state == last.state => {}
            Ok(new) => {
                print(&format!("\n{}", new.text(output)))?;
                last = new;
            }
            Err(error) => {
                let trouble = format!("{error:#}");
                if std::mem::replace(&mut last.state, trouble.clone()) != trouble {
                    stdout::note(&format!("{trouble}; still trying"));
                }
            }
        }
    }
    Ok(())
}

struct Report {
    /// A watch prints when this changes. It leaves out what changes all the time in a healthy host, such as queues.
    state: String,
    text: String,
    json: String,
}

impl Report {
    fn text(&self, output: Output) -> &str {
        match output {
            Output::Text => &self.text,
            Output::Json => &self.json,
        }
    }
}

async fn report(monitor: &mut Monitor, name: Option<&str>) -> anyhow::Result<Report> {
    let (status, json) = monitor.status().await?;
    let Some(name) = name else {
        let state = heading(&status) + &String::from_iter(status.controllers.iter().map(state_of));
        return Ok(Report { state, text: describe(&status), json: printable::json(&json) + "\n" });
    };
    let Some(index) = status.controllers.iter().position(|it| it.name == name) else {
        // The host's refusal lists the controllers that it has.
        monitor.failures(name).await?;
        anyhow::bail!("{name} has only just come: try again");
    };
    let failures = monitor.all_failures(&status.controllers[index]).await?;
    let mut entry = serde_json::from_str::<Value>(&json)?["controllers"][index].take();
    entry["failures"] = json!(failures);

    let controller = &status.controllers[index];
    let keys = failures.first.iter().map(|failing| format!("{}: {}\n", failing.key, failing.cause));
    let state = heading(&status) + &state_of(controller) + &String::from_iter(keys);
    // The failing keys have the last error.
    let notes = describe_notes(&ControllerStatus { last_error: None, ..controller.clone() });
    let summary = table(HEADER, [controller_row(controller)].into_iter()) + &notes;
    let mut text = [heading(&status), summary, describe_usage(controller.usage)].join("\n");
    if !controller.predicates.is_empty() {
        let rows = controller.predicates.iter().map(predicate_row);
        text += &format!("\n{}", table(["PREDICATE", "DIGEST", "PASSED", "REFUSED"], rows));
    }
    if let Some(shards) = &controller.shards {
        let header = ["REPLICA", "SHARDS", "QUEUED", "ACTIVE", "FAILING"];
        text += &format!("\n{}", table(header, shards.replicas.iter().map(replica_row)));
    }
    if failures.count > 0 {
        let rows = failures.first.iter().take(FAILING_KEYS_SHOWN).map(failure_row);
        text += &format!("\n{}", table(FAILURE_HEADER, rows));
    }
    if let more @ 1.. = failures.count.saturating_sub(FAILING_KEYS_SHOWN) {
        text += &format!("and {more} more\n");
    }
    Ok(Report { state, text, json: printable::json(&format!("{entry:#}")) + "\n" })
}

fn state_of(controller: &ControllerStatus) -> String {
    let ControllerStatus { name, digest, swaps, failing, message, degraded, canary, .. } = controller;
    let shards = Vec::from_iter(controller.shards.iter().flat_map(|it| &it.replicas).map(|replica| &replica.shards));
    format!("{:?}\n", (shards, name, controller.shown_reason(), digest, swaps, failing, message, degraded, canary))
}

pub(super) fn heading(status: &HostStatus) -> String {
    let role = match status.leader {
        true => "leader",
        false if status.controllers.iter().any(|it| it.shards.is_some()) => "standby: it reconciles only its shards",
        false => "standby: it reconciles nothing",
    };
    format!("Pintle {}, {role}\n", printable::line(&status.version))
}

fn describe_usage(Usage { reconciles, errors, cpu_seconds, memory_bytes, cache_bytes, .. }: Usage) -> String {
    let (cpu, [memory, cache]) = (figures::duration(cpu_seconds), [memory_bytes, cache_bytes].map(figures::bytes));
    format!("{reconciles} reconcile(s), {errors} failed; {cpu} of CPU; {memory} of memory; {cache} of cache\n")
}

fn predicate_row(PredicateStatus { name, digest, passed, refused }: &PredicateStatus) -> [String; 4] {
    let digest = digest.map_or("built-in".into(), |digest| figures::digest(Some(digest)));
    [name.clone(), digest, passed.to_string(), refused.to_string()]
}

fn replica_row(ReplicaStatus { name, shards, queued, active, failing }: &ReplicaStatus) -> [String; 5] {
    let shards = Vec::from_iter(shards.iter().map(u32::to_string)).join(",");
    [name.clone(), shards, queued.to_string(), active.to_string(), failing.to_string()]
}

pub(super) const FAILURE_HEADER: [&str; 4] = ["FAILING KEY", "FOR", "CAUSE", "ERROR"];

pub(super) fn failure_row(FailingKey { key, cause, message, seconds_failing }: &FailingKey) -> [String; 4] {
    let error = figures::one_line(message.strip_prefix(&format!("{cause}: ")).unwrap_or(message));
    [key.to_string(), figures::duration(*seconds_failing), cause.clone(), format!("{error:.500}")]
}

fn describe(status: &HostStatus) -> String {
    let mut sections = vec![heading(status)];
    if status.controllers.is_empty() {
        sections.push("No controllers.\n".into());
    } else {
        sections.push(table(HEADER, status.controllers.iter().map(controller_row)));
        sections.push(status.controllers.iter().map(describe_notes).collect());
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
        yes_or_no(controller.ready && controller.shown_reason() != reason::ALL_KEYS_FAIL),
        controller.shown_reason().into(),
        figures::digest(controller.digest),
        controller.swaps.to_string(),
        controller.queued.to_string(),
        controller.active.to_string(),
        controller.failing.to_string(),
    ]
}

pub(super) fn controller_notes(controller: &ControllerStatus) -> impl Iterator<Item = String> {
    let message = Some(controller.message.clone()).filter(|message| !message.is_empty());
    let last_error = controller.last_error.as_ref().map(|error| format!("last error: {error}"));
    let canary = controller.canary.as_ref().filter(|canary| canary.phase == CanaryPhase::Running).and_then(|canary| {
        let (digest, Tally { passed, failed, excused }) = (canary.digest?.hex(), canary.keys?);
        Some(format!("canary {}: {passed} key(s) passed, {failed} failed, {excused} excused", &digest[..12]))
    });
    let degraded = controller.degraded.as_ref().map(ToString::to_string);
    let shards = controller.shards.as_ref().map(|ShardsStatus { count, replicas }| {
        let held = replicas.iter().map(|replica| replica.shards.len()).filter(|held| *held > 0);
        match count {
            0 => "its keys are with the leader, or on their way from or to it".into(),
            _ => format!("{} of {count} shards run, on {} replica(s)", held.clone().sum::<usize>(), held.count()),
        }
    });
    message.into_iter().chain(shards).chain(degraded).chain(canary).chain(last_error)
}

fn describe_notes(controller: &ControllerStatus) -> String {
    controller_notes(controller).map(|text| note(&controller.name, &text)).collect()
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
