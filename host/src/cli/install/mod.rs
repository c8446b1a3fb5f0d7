//! `pintle install`: from a package to a plugin that is ready, or to the objects that would make one.

mod args;
mod config;
mod origin;
mod planner;

use anyhow::{Context, ensure};
use pintle_core::manifest::{ArtifactRef, ComponentSource, Spec, validate_name};
use pintle_registry::Registries;

pub use self::args::Args;
use self::{args::PrintFormat, origin::PackageOrigin, planner::Planner};
use super::{
    consent,
    diff::{self, candidate::LocalCandidate},
    rbac::survey_if_reachable,
    status,
    stdout::{note, print_yaml},
};
use crate::{
    install::{CrdChange, Installed},
    rbac::Survey,
    workbench::crds::CrdFile,
};

pub async fn run(args: Args) -> anyhow::Result<()> {
    let origin = PackageOrigin::open(&args.package, args.registry.as_deref(), &args.registries).await?;
    let name = args.name.clone().unwrap_or_else(|| origin.package.manifest.id.name.to_string());
    validate_name(&name)?;
    match args.output {
        Some(PrintFormat::Yaml) => print_objects(&args, &origin, &name).await,
        None => install(&args, &origin, &name).await,
    }
}

async fn install(args: &Args, origin: &PackageOrigin, name: &str) -> anyhow::Result<()> {
    let client = args.admin.kubeconfig.connect().await?;
    let installed = Installed::find(&client, name).await?;
    if let Some(ComponentSource::Oci(old)) =
        installed.as_ref().map(|it| &it.spec.reconciler).filter(|_| args.name.is_none())
    {
        let place = installed.as_ref().and_then(|it| it.record.as_ref()).map_or(&old.reference, |it| &it.package);
        let [old, new] = [place, &origin.reference].map(|reference| ComponentSource::Oci(ArtifactRef::new(reference)));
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
async fn print_objects(args: &Args, origin: &PackageOrigin, name: &str) -> anyhow::Result<()> {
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

fn crds<'a>(args: &Args, origin: &'a PackageOrigin) -> &'a [CrdFile] {
    if args.skip_crds || args.suspended { &[] } else { &origin.package.crds }
}

async fn candidate(origin: &PackageOrigin, spec: Spec, registries: &Registries) -> anyhow::Result<LocalCandidate> {
    let mut candidate =
        LocalCandidate { evidence: Vec::from_iter(origin.evidence().await), ..LocalCandidate::default() };
    for source in spec.sources() {
        match source {
            ComponentSource::Oci(artifact) if artifact.reference == origin.reference => {
                candidate.components.push(Some(origin.package.component(artifact.component.as_deref())?.bytes));
            }
            ComponentSource::Oci(artifact) => drop(candidate.add_artifact(registries, artifact).await?),
            ComponentSource::File(_) | ComponentSource::ConfigMap(_) => candidate.components.push(None),
        }
    }
    Ok(LocalCandidate { spec: Some(spec), ..candidate })
}
