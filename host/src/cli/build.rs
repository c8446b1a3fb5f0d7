//! `pintle build`: compiles a project to `NAME.wasm`.

use std::path::PathBuf;

use anyhow::bail;

use super::{resources::memory_limits, signals::StopSignals, stdout::print};
use crate::workbench::Project;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pintle build
  pintle build greeter && cp greeter/greeter.wasm /opt/plugins/")]
pub struct Args {
    /// The project's folder
    #[arg(default_value = ".")]
    dir: PathBuf,
}

pub async fn run(Args { dir }: Args) -> anyhow::Result<()> {
    let project = Project::open(&dir)?;
    let mut signals = StopSignals::listen()?;
    let file = tokio::select! {
        built = project.build(memory_limits(None)) => dir.join(built?),
        signal = signals.next() => bail!("{signal} stopped the build"),
    };
    print(&format!("Built {}\n", file.strip_prefix(".").unwrap_or(&file).display()))
}
