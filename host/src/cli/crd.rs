//! `pintle crd`: the CustomResourceDefinition of `Controller`, or of `NamespacedController`.

use anyhow::Context;
use pintle_core::manifest;

use super::stdout::print;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pintle crd | kubectl apply -f -")]
pub struct Args {
    /// Print that of NamespacedController instead
    #[arg(long)]
    namespaced: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let crd = if args.namespaced { manifest::namespaced_crd() } else { manifest::crd() };
    print(&serde_saphyr::to_string(&crd).context("could not write YAML")?)
}
