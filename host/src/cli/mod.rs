//! The command line. Each subcommand is a file with its `Args` and its `run`.

mod allocator;
mod build;
mod cluster;
mod cluster_events;
mod completions;
mod consent;
mod crd;
mod dev;
mod diff;
mod explain;
mod feed;
mod figures;
mod holders;
mod identity;
mod init;
mod inspect;
mod install;
mod kubeconfig;
mod log_sink;
mod logging;
mod logs;
mod monitor;
mod new;
mod pack;
mod progress;
mod pull;
mod push;
mod rbac;
mod record;
mod release;
mod remote;
mod replay;
mod resources;
mod retire;
mod rollback;
mod run;
mod signals;
mod status;
mod stdout;
mod top;
mod uninstall;
mod unregister;
mod webhooks;

use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand};
use pintle_wasm::compiler::{self, Compiler};

use crate::printable;

/// A Kubernetes controller host whose predicates and reconcilers are WebAssembly components.
#[derive(Parser)]
// The last of a repeated flag wins, so that a chart's extra arguments can replace its own.
#[command(name = "pintle", version, args_override_self = true, max_term_width = 110)]
#[command(after_help = "Examples:
  pintle new greeter --kind controller                          # write a plugin,
  pintle dev greeter                                            # try it on a local cluster as you edit,
  pintle install greeter --registry registry.example.com/team   # and install it on the cluster of your kubeconfig

Each command has examples of its own under --help.")]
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
    /// Watch each controller's rate, latency, failures and resources, live
    Top(top::Args),
    /// Print one controller's log lines from every replica, at any level, with no restart
    Logs(logs::Args),
    /// Tell why each controller has or has not reconciled an object
    Explain(explain::Args),
    /// Make a project for a new plugin
    New(new::Args),
    /// Prepare a kubebuilder or operator-sdk project to run as a plugin, with no change to its code
    Init(init::Args),
    /// Compile a project to NAME.wasm, and write the CRDs that follow from its types
    Build(build::Args),
    /// Run a project on a local cluster, swap it in at each save, and show what it does
    Dev(Box<dev::Args>),
    /// Show what a component exports, watches and needs, or print a manifest for it
    Inspect(inspect::Args),
    /// Show what a new version of a controller would change, without changing it
    Diff(diff::Args),
    /// Reconcile one key now, and save it with every answer that the host gave
    Record(record::Args),
    /// Run a recording again with no cluster, and show where it departs
    Replay(replay::Args),
    /// Upload a plugin's folder, a component or an archive to an OCI registry, and print the reference that pins it
    Push(push::Args),
    /// Write a plugin's folder as a package, in one file
    Pack(pack::Args),
    /// Install or upgrade a plugin, with its CRDs, account and RBAC, and wait until it is ready
    Install(Box<install::Args>),
    /// Return an installed plugin to the version before
    Rollback(rollback::Args),
    /// Remove a plugin and its rights. Its CRDs and the objects that it made stay
    Uninstall(uninstall::Args),
    /// Print the CustomResourceDefinition of Controller objects
    Crd(crd::Args),
    /// Print the account and the RBAC that a manifest needs
    Rbac(rbac::Args),
    /// Remove the finalizer of a plugin that is gone from every object that has it
    Release(release::Args),
    /// Take an installation's webhooks off the API server, before its hosts go for good
    Unregister(unregister::Args),
    /// Have the Controllers of an installation that is gone say that no host runs them
    Retire(retire::Args),
    /// Run a throwaway Kubernetes control plane on loopback, with no nodes
    Cluster(cluster::Args),
    /// Print the script that makes a shell complete these commands
    Completions(completions::Args),
    #[command(name = compiler::SUBCOMMAND, hide = true)]
    Compile {
        #[arg(long)]
        baseline: bool,
    },
}

impl Command {
    async fn run(self) -> anyhow::Result<ExitCode> {
        let done = match self {
            Self::Diff(args) => return diff::run(args).await,
            Self::Replay(args) => return replay::run(args).await,
            Self::Record(args) => record::run(args).await,
            Self::Run(args) => run::run(*args).await,
            Self::Status(args) => status::run(args).await,
            Self::Top(args) => top::run(args).await,
            Self::Logs(args) => logs::run(args).await,
            Self::Explain(args) => explain::run(args).await,
            Self::New(args) => new::run(args),
            Self::Init(args) => init::run(args).await,
            Self::Build(args) => build::run(args).await,
            Self::Dev(args) => dev::run(*args).await,
            Self::Inspect(args) => inspect::run(args).await,
            Self::Completions(args) => completions::run(args, Cli::command()),
            Self::Push(args) => push::run(args).await,
            Self::Pack(args) => pack::run(&args),
            Self::Install(args) => install::run(*args).await,
            Self::Rollback(args) => rollback::run(args).await,
            Self::Uninstall(args) => uninstall::run(args).await,
            Self::Retire(args) => retire::run(args).await,
            Self::Compile { baseline: true } => compiler::serve(Compiler::Baseline),
            Self::Compile { baseline: false } => compiler::serve(Compiler::Optimizing),
            Self::Crd(args) => crd::run(&args),
            Self::Rbac(args) => rbac::run(args).await,
            Self::Cluster(args) => cluster::run(args).await,
            Self::Release(args) => release::run(args).await,
            Self::Unregister(args) => unregister::run(args).await,
        };
        done.map(|()| ExitCode::SUCCESS)
    }

    /// For the commands that compare, 1 means a difference, as it does for `kubectl diff`.
    fn error_code(&self) -> ExitCode {
        if matches!(self, Self::Diff(_) | Self::Replay(_)) { ExitCode::from(2) } else { ExitCode::FAILURE }
    }
}

pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    let error_code = command.error_code();
    let outcome = execute(command).inspect_err(|error| match tracing::dispatcher::has_been_set() {
        true => tracing::error!("{error:#}"),
        false => crate::stderr::write(&format!("error: {}\n", printable::indented(&format!("{error:#}"), "  "))),
    });
    log_sink::flush();
    outcome.unwrap_or(error_code)
}

fn install_crypto_provider() {
    // This fails only if the process has a provider already, which serves as well.
    #[expect(deprecated, reason = "ring is the provider that this build has")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

fn execute(command: Command) -> anyhow::Result<ExitCode> {
    install_crypto_provider();
    resources::raise_file_limit();
    // The compiler is gone in a moment, and is better off with the default.
    if !matches!(command, Command::Compile { .. }) {
        allocator::give_large_blocks_back();
    }
    let runtime = tokio::runtime::Runtime::new().context("could not start the runtime")?;
    let outcome = runtime.block_on(command.run());
    // A compilation that nobody waits for any more must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_are_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn each_command_has_examples_and_they_parse() {
        let cli = Cli::command();
        for command in cli.get_subcommands().filter(|command| !command.is_hide_set()).chain([&cli]) {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let examples: Vec<_> = help.lines().map(str::trim).filter(|line| line.starts_with("pintle ")).collect();
            assert!(!examples.is_empty(), "{} has no examples", command.get_name());
            for example in examples {
                // Every other part is quoted, and so one word. Two spaces start a remark.
                let parts = example.split("  ").next().unwrap().split('\'').zip([false, true].into_iter().cycle());
                let words = parts.flat_map(|(part, quoted)| part.split(move |c| c == ' ' && !quoted));
                let words =
                    words.filter(|word| !word.is_empty()).take_while(|word| !word.starts_with(['|', '>', '&', '#']));
                Cli::try_parse_from(words).unwrap_or_else(|error| panic!("{example}: {error}"));
            }
        }
    }
}
