//! `pintle pack`: writes a package as one file.

use std::{fs, path::PathBuf};

use anyhow::{Context, ensure};

use super::stdout::print;
use crate::package::{self, Package};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pintle pack greeter greeter.tar

`pintle push` and `pintle install` take the file as they take the folder.")]
pub struct Args {
    /// A plugin's folder
    dir: PathBuf,

    /// The OCI archive to write, named *.tar
    file: PathBuf,
}

pub fn run(Args { dir, file }: &Args) -> anyhow::Result<()> {
    ensure!(package::is_archive(file), "{} must be a file whose name ends in .tar", file.display());
    let Package { artifact, .. } = Package::read(dir).with_context(|| format!("cannot pack {}", dir.display()))?;
    let mut archive = Vec::new();
    artifact.write_archive(&mut archive)?;
    fs::write(file, archive).with_context(|| format!("could not write {}", file.display()))?;
    print(&format!("{}\n", artifact.manifest.digest))
}
