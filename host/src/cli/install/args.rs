//! The flags of `pintle install`.

use std::path::PathBuf;

use clap::ValueEnum;
use pintle_registry::Registries;

use crate::{
    cli::{consent::Consent, remote::AdminArgs},
    rbac,
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pintle install . --registry registry.example.com/team
  pintle install registry.example.com/team/greeter:v2 --set salutation=Hi --diff
  pintle install registry.example.com/team/greeter:v2 -o yaml > greeter.yaml")]
pub struct Args {
    /// A package in a registry, a plugin's folder, or what `pintle pack` has made of one
    #[arg(value_name = "REF|DIR|FILE")]
    pub(super) package: String,

    /// Where a folder or a file is pushed first. The plugin's name is added to it
    #[arg(long, value_name = "REGISTRY[/PATH]", env = "PINTLE_REGISTRY")]
    pub(super) registry: Option<String>,

    /// The Controller's name [default: the package's]
    #[arg(long)]
    pub(super) name: Option<String>,

    /// Set one key of the plugin's config. Later installs keep it. Repeatable
    #[arg(long = "set", value_name = "KEY[.KEY]=VALUE")]
    pub(super) settings: Vec<String>,

    /// Set the keys in this YAML file, before those of --set. Repeatable
    #[arg(short = 'f', long = "values", value_name = "FILE")]
    pub(super) value_files: Vec<PathBuf>,

    /// Drop the values of earlier installs, and all edits to the Controller but suspend
    #[arg(long)]
    pub(super) reset_values: bool,

    /// The namespace of the plugin's account [default: the manifest's if it exists, or else the host's]
    #[arg(short, long, value_name = "NAMESPACE")]
    pub(super) namespace: Option<String>,

    /// The name of the plugin's account, which may exist already [default: the manifest's, or plugin-NAME]
    #[arg(long, value_name = "NAME")]
    pub(super) account: Option<String>,

    /// The Secret with which the host logs in to the registry. Later installs keep it
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    pub(super) pull_secret: Option<String>,

    /// Label the Controller, as an installation's selector asks. Repeatable
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = parse_label)]
    pub(super) labels: Vec<(String, String)>,

    /// Leave the package's CRDs out
    #[arg(long)]
    pub(super) skip_crds: bool,

    /// Change a CRD although another tool manages it
    #[arg(long, conflicts_with = "skip_crds")]
    pub(super) force_conflicts: bool,

    /// Install it suspended, with no webhooks and no CRDs, so that `pintle diff` can try it. The next install starts it
    #[arg(long, conflicts_with_all = ["diff", "force_conflicts"])]
    pub(super) suspended: bool,

    /// Before asking, show what the new version would change, as `pintle diff` does
    #[arg(long, conflicts_with = "output")]
    pub(super) diff: bool,

    /// Print the objects, and write nothing to the cluster
    #[arg(short, long, value_name = "FORMAT")]
    pub(super) output: Option<PrintFormat>,

    /// With --output, do not ask the cluster for its API groups or the host's account
    #[arg(long, requires = "output", conflicts_with_all = ["kubeconfig", "context"])]
    pub(super) offline: bool,

    #[command(flatten)]
    pub(super) consent: Consent,

    #[command(flatten)]
    pub(super) rbac: rbac::Options,

    #[command(flatten)]
    pub(super) admin: AdminArgs,

    #[command(flatten)]
    pub(super) registries: Registries,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum PrintFormat {
    Yaml,
}

fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("it must be KEY=VALUE")
}
