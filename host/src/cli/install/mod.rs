//! `pintle install`: from a package to a plugin that is ready, or to the objects that would make one.

mod config;
mod origin;
mod planner;

use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::ValueEnum;
use pintle_core::manifest::{Artifact, Source, Spec, validate_name};
use pintle_registry::Registries;

use self::{origin::Origin, planner::Planner};
use super::{
    consent::{self, Consent},
    diff::{self, candidate::Candidate},
    rbac::survey_if_reachable,
    remote::AdminArgs,
    status,
    stdout::{note, print_yaml},
};
use crate::{
    install::{CrdChange, Installed},
    rbac::{self, Survey},
    workbench::crds::Crd,
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pintle install . --registry registry.example.com/team
  pintle install registry.example.com/team/greeter:v2 --set salutation=Hi --diff
  pintle install registry.example.com/team/greeter:v2 -o yaml > greeter.yaml")]
pub struct Args {
    /// A package in a registry, a plugin's folder, or what `pintle pack` has made of one
    #[arg(value_name = "REF|DIR|FILE")]
    package: String,

    /// Where a folder or a file is pushed first. The plugin's name is added to it
    #[arg(long, value_name = "REGISTRY[/PATH]", env = "PINTLE_REGISTRY")]
    registry: Option<String>,

    /// The Controller's name [default: the package's]
    #[arg(long)]
    name: Option<String>,

    /// Set one key of the plugin's config. Later installs keep it. Repeatable
    #[arg(long = "set", value_name = "KEY[.KEY]=VALUE")]
    settings: Vec<String>,

    /// Set the keys in this YAML file, before those of --set. Repeatable
    #[arg(short = 'f', long = "values", value_name = "FILE")]
    value_files: Vec<PathBuf>,

    /// Drop the values of earlier installs, and all edits to the Controller but suspend
    #[arg(long)]
    reset_values: bool,

    /// The namespace of the plugin's account [default: the manifest's if it exists, or else the host's]
    #[arg(short, long, value_name = "NAMESPACE")]
    namespace: Option<String>,

    /// The name of the plugin's account, which may exist already [default: the manifest's, or plugin-NAME]
    #[arg(long, value_name = "NAME")]
    account: Option<String>,

    /// The Secret with which the host logs in to the registry. Later installs keep it
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    pull_secret: Option<String>,

    /// Label the Controller, as an installation's selector asks. Repeatable
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = parse_label)]
    labels: Vec<(String, String)>,

    /// Leave the package's CRDs out
    #[arg(long)]
    skip_crds: bool,

    /// Change a CRD although another tool manages it
    #[arg(long, conflicts_with = "skip_crds")]
    force_conflicts: bool,

    /// Install it suspended, with no webhooks and no CRDs, so that `pintle diff` can try it. The next install starts it
    #[arg(long, conflicts_with_all = ["diff", "force_conflicts"])]
    suspended: bool,

    /// Before asking, show what the new version would change, as `pintle diff` does
    #[arg(long, conflicts_with = "output")]
    diff: bool,

    /// Print the objects, and write nothing to the cluster
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Output>,

    /// With --output, do not ask the cluster for its API groups or the host's account
    #[arg(long, requires = "output", conflicts_with_all = ["kubeconfig", "context"])]
    offline: bool,

    #[command(flatten)]
    consent: Consent,

    #[command(flatten)]
    rbac: rbac::Options,

    #[command(flatten)]
    admin: AdminArgs,

    #[command(flatten)]
    registries: Registries,
}

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Yaml,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let origin = Origin::open(&args.package, args.registry.as_deref(), &args.registries).await?;
    let name = args.name.clone().unwrap_or_else(|| origin.package.manifest.id.name.to_string());
    validate_name(&name)?;
    match args.output {
        Some(Output::Yaml) => print_objects(&args, &origin, &name).await,
        None => install(&args, &origin, &name).await,
    }
}

async fn install(args: &Args, origin: &Origin, name: &str) -> anyhow::Result<()> {
    let client = args.admin.kubeconfig.connect().await?;
    let installed = Installed::find(&client, name).await?;
    if let Some(Source::Oci(old)) = installed.as_ref().map(|it| &it.spec.reconciler).filter(|_| args.name.is_none()) {
        let place = installed.as_ref().and_then(|it| it.record.as_ref()).map_or(&old.reference, |it| &it.package);
        let [old, new] = [place, &origin.reference].map(|reference| Source::Oci(Artifact::new(reference)));
        ensure!(
            old.is_same_place(&new),
            "a Controller named {name} comes from {old}; --name {name} replaces it, and another --name adds this one"
        );
    }
    let survey = Survey::take(&client, &[name]).await.context("could not ask the cluster")?;
    let mut plan = Planner { args, origin, name, installed, survey, client: Some(&client) }.plan().await?;
    let spec = plan.spec()?;
    for crd in crds(args, origin) {
        let change = CrdChange::plan(&client, crd, name, &spec, args.force_conflicts).await;
        plan.crds
            .extend(change.with_context(|| format!("nothing was changed: the CRD {} cannot be applied", crd.name()))?);
    }
    plan.rehearse(&client).await.context("nothing was changed")?;

    if args.diff && plan.installed.is_some() {
        let candidate = candidate(origin, spec, &args.registries).await?;
        diff::show(&args.admin, name.into(), candidate, false, status::Output::Text, diff::Detail::Grouped).await?;
    } else if args.diff {
        note("there is no version to compare it with");
    }
    consent::show(&plan)?;
    args.consent.ask()?;
    origin.publish(&args.registries).await?;
    let way_out = match plan.installed {
        Some(_) => {
            format!(
                "The last good version keeps running if it can. `pintle rollback {name}` returns to the version before."
            )
        }
        None => format!("Fix the error and try again, or run `pintle uninstall {name}`."),
    };
    args.consent.carry_out(&plan, &client, &way_out).await
}

/// They follow from the package and the flags, and not from a Controller that is there.
async fn print_objects(args: &Args, origin: &Origin, name: &str) -> anyhow::Result<()> {
    let kubeconfig = &args.admin.kubeconfig;
    let survey = if args.offline { Survey::default() } else { survey_if_reachable(kubeconfig, &[name]).await? };
    let client = if survey.groups.is_some() { Some(kubeconfig.connect().await?) } else { None };
    let plan = Planner { args, origin, name, installed: None, survey, client: client.as_ref() }.plan().await?;
    origin.publish(&args.registries).await?;
    plan.rbac.notes.iter().for_each(|text| note(text));
    crds(args, origin).iter().try_for_each(|crd| print_yaml(crd.document()))?;
    plan.rbac.wanted.iter().try_for_each(print_yaml)?;
    print_yaml(&plan.controller)
}

fn crds<'a>(args: &Args, origin: &'a Origin) -> &'a [Crd] {
    if args.skip_crds || args.suspended { &[] } else { &origin.package.crds }
}

async fn candidate(origin: &Origin, spec: Spec, registries: &Registries) -> anyhow::Result<Candidate> {
    let mut candidate = Candidate { evidence: Vec::from_iter(origin.evidence().await), ..Candidate::default() };
    for source in spec.sources() {
        match source {
            Source::Oci(artifact) if artifact.reference == origin.reference => {
                candidate.components.push(Some(origin.package.component(artifact.component.as_deref())?.bytes));
            }
            Source::Oci(artifact) => drop(candidate.add_artifact(registries, artifact).await?),
            Source::File(_) | Source::ConfigMap(_) => candidate.components.push(None),
        }
    }
    Ok(Candidate { spec: Some(spec), ..candidate })
}

fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("it must be KEY=VALUE")
}
