//! `pintle init`: prepares a kubebuilder project for `pintle build`.

use std::path::PathBuf;

use anyhow::bail;

use super::{signals::StopSignals, stdout::print};
use crate::printable;
use crate::workbench::kubebuilder;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pintle init
  pintle init my-operator && pintle dev my-operator")]
pub struct Args {
    /// The project's folder
    #[arg(default_value = ".")]
    dir: PathBuf,
}

pub async fn run(Args { dir }: Args) -> anyhow::Result<()> {
    let mut signals = StopSignals::listen()?;
    let done = tokio::select! {
        done = kubebuilder::init(&dir) => done?,
        signal = signals.next() => bail!("{signal} stopped it, and nothing is written"),
    };
    let mut text: String = done.written.iter().map(|file| format!("Wrote {}\n", file.display())).collect();
    if !done.notes.is_empty() {
        text += "\nNot carried over as it was:\n";
        text.extend(done.notes.iter().map(|note| format!("  - {}\n", printable::line(note))));
    }
    print(&format!("{text}\nNext, in the project:\n\n  pintle build\n  pintle dev\n"))
}
