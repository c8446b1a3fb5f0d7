//! `pintle install`: from a package to a plugin that is ready, or to the objects that would make one.

mod config;
mod origin;

use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::ValueEnum;
use pintle_core::{
    ControllerId, Projection,
    manifest::{Artifact, ObjectRef, ServiceAccount, Source, validate_name},
    request::Target,
};
use pintle_kube::{Client, resource_of};
use pintle_registry::Registries;
use serde_json::{Value, json};

use self::{config::Reconciler, origin::Origin};
use super::{
    consent::{self, Consent},
    diff::{self, candidate::Candidate},
    rbac::survey_if_reachable,
    remote::AdminArgs,
    status,
    stdout::{note, print_yaml},
};
use crate::{
    install::{ACCOUNT_LABEL, CrdChange, Installed, Pin, Plan, Record, new_object, unpin, values::overlay, with_edits},
    rbac::{self, Rbac, Survey},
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
    let account = args.account(origin, name, installed.as_ref(), &survey, Some(&client)).await?;
    let mut plan = args.plan(origin, name, installed, account, survey).await?;
    let spec = plan.spec()?;
    for crd in args.crds(origin) {
        let change = CrdChange::plan(&client, crd, &spec, args.force_conflicts).await;
        plan.crds
            .extend(change.with_context(|| format!("nothing was changed: the CRD {} cannot be applied", crd.name()))?);
    }
    plan.rehearse(&client).await.context("nothing was changed")?;

    if args.diff && plan.installed.is_some() {
        diff::show(
            &args.admin,
            name.into(),
            candidate(origin, spec, &args.registries).await?,
            false,
            status::Output::Text,
        )
        .await?;
    } else if args.diff {
        note("there is no version to compare it with");
    }
    consent::show(&plan)?;
    args.consent.ask()?;
    origin.publish(&args.registries).await?;
    let way_out = match plan.installed {
        Some(_) => {
            format!("The last good version goes on if it can. `pintle rollback {name}` returns to the version before.")
        }
        None => format!("Mend that and run this again, or remove it with `pintle uninstall {name}`."),
    };
    args.consent.carry_out(&plan, &client, &way_out).await
}

/// They follow from the package and the flags, and not from a Controller that is there.
async fn print_objects(args: &Args, origin: &Origin, name: &str) -> anyhow::Result<()> {
    let kubeconfig = &args.admin.kubeconfig;
    let survey = if args.offline { Survey::default() } else { survey_if_reachable(kubeconfig, &[name]).await? };
    let client = if survey.groups.is_some() { Some(kubeconfig.connect().await?) } else { None };
    let account = args.account(origin, name, None, &survey, client.as_ref()).await?;
    let plan = args.plan(origin, name, None, account, survey).await?;
    origin.publish(&args.registries).await?;
    plan.rbac.notes.iter().for_each(|text| note(text));
    args.crds(origin).iter().try_for_each(|crd| print_yaml(crd.document()))?;
    plan.rbac.wanted.iter().try_for_each(print_yaml)?;
    print_yaml(&plan.controller)
}

impl Args {
    fn crds<'a>(&self, origin: &'a Origin) -> &'a [crate::workbench::crds::Crd] {
        if self.skip_crds { &[] } else { &origin.package.crds }
    }

    /// A plugin that is installed keeps its account. A second copy of a package gets one of its own.
    async fn account(
        &self,
        origin: &Origin,
        name: &str,
        installed: Option<&Installed>,
        survey: &Survey,
        client: Option<&Client>,
    ) -> anyhow::Result<ServiceAccount> {
        let manifest = &origin.package.manifest;
        let host = self.rbac.service_account.clone().unwrap_or_else(|| survey.hosts_or_usual().remove(0));
        let own = ServiceAccount { namespace: host.namespace.clone(), name: format!("plugin-{name}") };
        let mut account =
            match (installed.and_then(|it| it.spec.service_account.clone()), manifest.spec.service_account.clone()) {
                (Some(kept), _) => kept,
                (None, Some(named)) => {
                    let namespaces = resource_of::<k8s_openapi::api::core::v1::Namespace>();
                    let target = Target::of(&namespaces, "", &named.namespace);
                    let exists = match client {
                        Some(client) => client.get(&namespaces, &target, Projection::METADATA).await?.is_some(),
                        None => true,
                    };
                    let name = if manifest.id.name == name { named.name } else { own.name };
                    ServiceAccount { namespace: if exists { named.namespace } else { own.namespace }, name }
                }
                (None, None) => own,
            };
        account.namespace = self.namespace.clone().unwrap_or(account.namespace);
        // Its roles would widen the host's, and every plugin that acts as the host could use them.
        ensure!(
            account != host && !survey.hosts.contains(&account),
            "the account {account} is the host's own; give another --namespace"
        );
        Ok(account)
    }

    async fn plan(
        &self,
        origin: &Origin,
        name: &str,
        installed: Option<Installed>,
        account: ServiceAccount,
        mut survey: Survey,
    ) -> anyhow::Result<Plan> {
        let earlier = installed.as_ref().and_then(|it| it.record.clone());
        let reconciler = Reconciler::load(origin, name, &self.registries).await?;
        let given = reconciler.values(&self.value_files, &self.settings).await?;
        let mut record = Record {
            package: origin.reference.clone(),
            spec: origin.spec.clone(),
            ..earlier.clone().unwrap_or_default()
        };
        if self.reset_values || record.values.is_null() {
            record.values = json!({});
        }
        overlay(&mut record.values, &given, false);
        set_config(&mut record.spec, &record.values);
        record.spec["serviceAccount"] = json!(account);

        let mut spec = record.spec.clone();
        match installed.as_ref().map(|it| it.object["spec"].clone()) {
            Some(mut live) if !self.reset_values => {
                earlier.iter().for_each(|earlier| unpin(&mut live, &earlier.package));
                spec = with_edits(earlier.as_ref().map(|it| &it.spec), &live, &record.spec);
                set_config(&mut spec, &given);
            }
            Some(live) if live["suspend"] == true => spec["suspend"] = true.into(),
            _ => {}
        }
        let pin = Pin {
            reference: origin.reference.clone(),
            pull_secret: self.pull_secret(installed.as_ref(), &account, origin),
        };
        pin.apply(&origin.package, &mut spec);
        record.finalizers.extend(reconciler.check(&spec).await?);
        record.finalizers.sort();
        record.finalizers.dedup();

        let mut controller = match &installed {
            Some(installed) => installed.replaced(spec, Some(&record)),
            None => new_object(name, spec, &record),
        };
        let of_package = origin.package.manifest.labels.iter().filter(|_| installed.is_none());
        for (key, value) in of_package.chain(self.labels.iter().map(|(key, value)| (key, value))) {
            controller["metadata"]["labels"][key] = json!(value);
        }
        let mut plan = Plan { name: name.into(), installed, controller, crds: Vec::new(), rbac: Rbac::default() };
        let groups = origin.package.crds.iter().filter_map(|crd| crd.document()["spec"]["group"].as_str());
        survey.groups.iter_mut().for_each(|served| served.extend(groups.clone().map(Into::into)));
        plan.rbac = Rbac::of(&[(&ControllerId::new("", name), &plan.spec()?)], "", &self.rbac, survey);
        plan.rbac.wanted.iter_mut().filter(|it| it.is_account()).for_each(|it| it.set_label(ACCOUNT_LABEL, name));
        Ok(plan)
    }

    /// An earlier install's is kept only for the same registry.
    fn pull_secret(
        &self,
        installed: Option<&Installed>,
        account: &ServiceAccount,
        origin: &Origin,
    ) -> Option<ObjectRef> {
        if let Some(given) = &self.pull_secret {
            let (namespace, name) = given.split_once('/').unwrap_or((&account.namespace, given));
            return Some(ObjectRef { namespace: namespace.into(), name: name.into() });
        }
        installed?.spec.sources().find_map(|source| match source {
            Source::Oci(it) if it.reference.split('/').next() == origin.reference.split('/').next() => {
                it.pull_secret.clone()
            }
            _ => None,
        })
    }
}

fn set_config(spec: &mut Value, values: &Value) {
    if *values != json!({}) {
        overlay(&mut spec["config"], values, true);
    }
}

async fn candidate(
    origin: &Origin,
    spec: pintle_core::manifest::Spec,
    registries: &Registries,
) -> anyhow::Result<Candidate> {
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
