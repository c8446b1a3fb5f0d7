//! `pintle record`: has the host reconcile one key now, and saves all that it asked and was told.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use pintle_manager::{
    debug::admin::actions::{RECORD_PATH, RecordOrder},
    recording::{self, Recording},
};
use reqwest::Method;
use serde_json::json;
use tempfile::NamedTempFile;

use super::{
    remote::{Admin, AdminArgs, HostLocation, Misdirected},
    stdout::print,
};
use crate::printable;

const AFTER_HELP: &str = "\
The reconcile is a real one, and its writes are sent.

Examples:
  pintle record namespace configmap/settings -n platform
  pintle record import-policy PediaClusterLifecycle/edge --file tests/edge.json
  pintle replay tests/edge.json --plugin import-policy.wasm";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The running controller
    name: String,

    /// One of its keys, as [KIND/][NAMESPACE/]NAME. KIND is what kubectl takes
    key: String,

    /// The key's namespace [default: any]
    #[arg(short, long, value_name = "NAMESPACE")]
    namespace: Option<String>,

    /// The key's cluster, by its name in the manifest's clusters [default: any]
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,

    /// Where to save it, or - for standard output [default: NAME-KEY.recording.json]
    #[arg(short, long, value_name = "FILE")]
    file: Option<PathBuf>,

    /// Do not redact Secrets' values
    #[arg(long)]
    show_secrets: bool,

    #[command(flatten)]
    admin: AdminArgs,
}

pub async fn run(Args { name, key, namespace, cluster, file, show_secrets, admin }: Args) -> anyhow::Result<()> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '.';
    let stem = format!("{name}-{key}").replace(|c| !is_plain(c), "-");
    let file = file.unwrap_or_else(|| format!("{stem:.200}.recording.json").into());
    // First, since a reconcile that cannot be saved would have run for nothing.
    let unwritable = || format!("cannot write {}", file.display());
    let draft = (file != Path::new("-")).then(|| draft_of(&file)).transpose().with_context(unwritable)?;

    let order = RecordOrder { controller: name, key, namespace, cluster, show_secrets };
    let (json, host) = ask_holder(&admin.locate().await?, &order).await?;
    let json = printable::json(&json) + "\n";
    let recording = Recording::parse(json.as_bytes()).with_context(|| format!("the answer from {}", host.place()))?;
    let Some(mut draft) = draft else { return print(&json) };
    draft.write_all(json.as_bytes()).with_context(unwritable)?;
    draft.persist(&file).with_context(unwritable)?;

    let secrets = match recording.redacted {
        _ if show_secrets => "Secrets' values are NOT redacted".into(),
        count => format!("{count} secret value(s) redacted"),
    };
    let (calls, outcome) = (recording.call_count(), recording::summary(&json!({"outcome": recording.outcome})));
    let lines = [
        format!("Recorded {}: {calls} call(s), and {outcome}", recording.key),
        format!("Saved {} ({secrets})", file.display()),
    ];
    print(&lines.map(|line| printable::line(&line) + "\n").concat())
}

/// Only the replica that holds the key's shard records it.
async fn ask_holder(first: &HostLocation, order: &RecordOrder) -> anyhow::Result<(String, Admin)> {
    let ask = async |location: &HostLocation| {
        let host = location.connect()?;
        anyhow::Ok((host.send(host.request(Method::POST, RECORD_PATH).json(order)).await?, host))
    };
    let mut refusal = match ask(first).await {
        Err(error) if error.is::<Misdirected>() => error,
        answer => return answer,
    };
    for other in first.others().await {
        match ask(&other).await {
            Err(error) if error.is::<Misdirected>() => {}
            Err(error) => refusal = error,
            answer => return answer,
        }
    }
    Err(refusal)
}

/// A file that only this user can read, to be renamed to `file`.
fn draft_of(file: &Path) -> anyhow::Result<NamedTempFile> {
    ensure!(!file.exists() || file.is_file(), "it is not a regular file");
    Ok(NamedTempFile::new_in(std::path::absolute(file)?.with_file_name(""))?)
}
