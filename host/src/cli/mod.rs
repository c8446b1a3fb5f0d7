//! The command line. Each subcommand is a file with its `Args` and its `run`.

mod cluster;
mod crd;
mod logs;
mod printable;
mod push;
mod rbac;
mod release;
mod remote;
mod run;
mod status;

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::Context;
use clap::{Parser, Subcommand};

use crate::cluster::kubeconfig;

/// A Kubernetes controller host whose predicates and reconcilers are WebAssembly components.
#[derive(Parser)]
// The last of a repeated flag wins, so that a chart's extra arguments can replace its own.
#[command(name = "pintle", version, args_override_self = true, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the host
    Run(Box<run::Args>),
    /// Show what a running host's controllers are doing
    Status(status::Args),
    /// Upload a component to an OCI registry, and print the reference that pins it
    Push(push::Args),
    /// Print the CustomResourceDefinition of Controller objects
    Crd,
    /// Print the RBAC that the host needs to run a manifest
    Rbac(rbac::Args),
    /// Remove the finalizer of a plugin that is gone from every object that has it
    Release(release::Args),
    /// Run a throwaway Kubernetes control plane on loopback, with no nodes
    Cluster(cluster::Args),
}

impl Command {
    async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Run(args) => run::run(*args).await,
            Self::Status(args) => status::run(args).await,
            Self::Push(args) => push::run(args).await,
            Self::Crd => crd::run(),
            Self::Rbac(args) => rbac::run(args),
            Self::Cluster(args) => cluster::run(args).await,
            Self::Release(args) => release::run(args).await,
        }
    }
}

pub fn main() -> ExitCode {
    let Err(error) = execute(Cli::parse().command) else { return ExitCode::SUCCESS };
    if tracing::dispatcher::has_been_set() {
        tracing::error!("{error:#}");
    } else {
        eprintln!("error: {}", printable::indented(&format!("{error:#}"), "  "));
    }
    ExitCode::FAILURE
}

fn execute(command: Command) -> anyhow::Result<()> {
    // This fails only if the process has a provider already, which serves as well.
    #[expect(deprecated, reason = "ring is the provider that this build has")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let runtime = tokio::runtime::Runtime::new().context("could not start the runtime")?;
    let outcome = runtime.block_on(command.run());
    // A compilation that nobody waits for any more must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

/// Writes to standard output. Unlike `print!`, it does not mind a reader that has left, as `head` does.
fn print(text: &str) -> anyhow::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error).context("could not write the output"),
        _ => Ok(()),
    }
}

#[derive(clap::Args)]
struct KubeconfigArgs {
    /// The cluster to use [default: $KUBECONFIG, else the pod's ServiceAccount, else ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

impl KubeconfigArgs {
    async fn load(&self) -> anyhow::Result<kube::Config> {
        kubeconfig::load(self.kubeconfig.as_deref()).await
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn the_flags_are_consistent() {
        Cli::command().debug_assert();
    }
}
