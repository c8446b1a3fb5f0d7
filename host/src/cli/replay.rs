//! `pintle replay`: runs a recorded reconcile again, with no cluster, and shows where it departs.

use std::{path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::{Context, ensure};
use pintle_manager::{
    recording::{self, Divergence, Recording, Replayed},
    source,
};
use pintle_runtime::delta;
use pintle_testenv::tools::user_cache_dir;
use pintle_wasm::{MAX_COMPONENT_BYTES, Sandbox, Wasm};
use serde_json::Value;

use super::stdout::print;
use crate::printable;

/// Leaves room for the largest recording to have been laid out anew.
const MAX_FILE_BYTES: usize = 256 << 20;

const AFTER_HELP: &str = "\
Exits with 0 if the plugin does as recorded, 1 if it departs, and 2 on any error.

Examples:
  pintle replay settings.recording.json --plugin namespace.wasm
  pintle replay settings.recording.json --plugin fixed.wasm --log";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// What `pintle record` saved
    file: PathBuf,

    /// The reconciler to run: the recorded one, or any other version
    #[arg(long, value_name = "FILE")]
    plugin: PathBuf,

    /// Print what the plugin logs, at every level
    #[arg(long)]
    log: bool,

    /// Where to keep compiled code [default: pintle in the user's cache folder]
    #[arg(long, value_name = "DIR")]
    cache_dir: Option<PathBuf>,
}

pub async fn run(Args { file, plugin, log, cache_dir }: Args) -> anyhow::Result<ExitCode> {
    let unusable = || format!("cannot replay {}", file.display());
    let bytes = source::read_file(&file, MAX_FILE_BYTES).with_context(unusable)?;
    let recording = Arc::new(Recording::parse(&bytes).with_context(unusable)?);

    let sandbox = Sandbox::new(cache_dir.or_else(user_cache_dir).as_deref(), super::resources::memory_limits(None))?;
    let load = async {
        let code = sandbox.load(&Wasm::new(source::read_file(&plugin, MAX_COMPONENT_BYTES)?.into())).await?;
        ensure!(code.is_controller(), "the component does not export pintle:plugin/controller");
        Ok(code)
    };
    let code = load.await.with_context(|| format!("cannot load {}", plugin.display()))?;
    let is_same_code = code.digest() == recording.digest;
    let replay = recording::replay(recording.clone(), &sandbox, code).await.with_context(unusable)?;

    let Recording { controller, key, recorded_at, .. } = &*recording;
    let which = if is_same_code { "the recorded plugin" } else { "another plugin than was recorded" };
    let mut lines = vec![format!("Replaying {key} of {controller}, from {recorded_at}, on {which}")];
    lines.extend(replay.log.iter().filter(|_| log).map(log_line));
    lines.extend(verdict(&recording, &replay, is_same_code));
    print(&lines.iter().map(|line| printable::line(line) + "\n").collect::<String>())?;
    Ok(u8::from(replay.departure.is_some()).into())
}

fn log_line(entry: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let fields =
        entry["fields"].as_array().into_iter().flatten().map(|pair| format!(" {}={}", text(&pair[0]), pair[1]));
    format!("  {}: {}{}", text(&entry["level"]), text(&entry["message"]), fields.collect::<String>())
}

fn verdict(recording: &Recording, replay: &Replayed, is_same_code: bool) -> Vec<String> {
    let calls = recording.call_count();
    let backtrace = replay.backtrace.iter().flat_map(|backtrace| backtrace.lines().map(String::from));
    let Some(Divergence { after, recorded, replayed }) = &replay.departure else {
        let outcome = recording::summary(&serde_json::json!({"outcome": recording.outcome}));
        return [format!("Identical: {calls} call(s), and {outcome}")].into_iter().chain(backtrace).collect();
    };
    let mut lines = vec![
        format!("Departs after {after} of {calls} call(s):"),
        format!("--- recorded: {}", recording::summary(recorded)),
        format!("+++ replayed: {}", recording::summary(replayed)),
    ];
    lines.extend(delta::unified(recorded, replayed).lines().map(String::from).chain(backtrace));
    if recording.redacted > 0 {
        let cause = if is_same_code { "The code is the same, so that is the likely cause" } else { "That may be why" };
        lines.extend([
            String::new(),
            format!("The recording has stand-ins for {} secret value(s). {cause}:", recording.redacted),
            "a plugin that parses, hashes or makes up such a value, and does not just copy it, gets another result."
                .into(),
            "To replay such a plugin, record with --show-secrets.".into(),
        ]);
    }
    lines
}
