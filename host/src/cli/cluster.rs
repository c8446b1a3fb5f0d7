//! `pintle cluster`: a local control plane, in the foreground.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use pintle_testenv::{DevCluster, Options};
use tempfile::{NamedTempFile, TempPath};

use super::{progress, signals::StopSignals, stdout::print};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pintle cluster --write-kubeconfig /tmp/kubeconfig")]
pub struct Args {
    /// Where to write the administrator's kubeconfig. It must not exist. It appears once the cluster is
    /// ready, and goes when the cluster does
    #[arg(long, value_name = "FILE")]
    write_kubeconfig: PathBuf,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let mut signals = StopSignals::listen()?;
    // Dropping `serve` ends the servers and removes their files, however far it got.
    tokio::select! {
        failure = serve(&args.write_kubeconfig) => failure,
        _ = signals.next() => Ok(()),
    }
}

/// With garbage collection, which a person expects of a cluster.
pub(super) async fn start(workloads: bool) -> anyhow::Result<DevCluster> {
    let start = DevCluster::start(Options { controller_manager: true, workloads, ..Options::default() });
    Ok(progress::during("Starting a local cluster", start).await?)
}

async fn serve(kubeconfig: &Path) -> anyhow::Result<()> {
    let shown = kubeconfig.display();
    let not_written = || format!("could not write {shown}");
    ensure!(!kubeconfig.exists(), "{shown} exists already: remove it, or name another file");
    let path = std::path::absolute(kubeconfig).with_context(not_written)?;
    // Only its owner may read such a file.
    let mut draft = NamedTempFile::new_in(path.parent().unwrap_or(&path)).with_context(not_written)?;

    let mut cluster = start(false).await?;
    draft.write_all(cluster.kubeconfig(cluster.admin()).as_bytes()).with_context(not_written)?;
    draft.persist_noclobber(&path).with_context(not_written)?;
    let _removed_at_the_end = TempPath::try_from_path(&path)?;

    print(&format!("The cluster runs at {} until Ctrl-C.\nexport KUBECONFIG={}\n", cluster.url(), path.display()))?;
    Err(cluster.failure().await.into())
}
