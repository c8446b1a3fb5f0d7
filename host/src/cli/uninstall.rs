//! `pintle uninstall`: removes a Controller, and then the rights that it had. It deletes nothing that holds users' data.

use std::{collections::BTreeMap, time::Instant};

use anyhow::{Context, bail, ensure};
use k8s_openapi::api::{
    admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
    core::v1::ServiceAccount,
};
use pintle_core::{Access, LabelSelector, Object, Projection, Query, Resource, Timers, manifest::validate_name};
use pintle_kube::{Client, Cluster, resource_of};
use pintle_manager::webhook;
use pintle_runtime::{apply::field_manager, hooks::registration::HookRoute};
use serde_json::Value;

use super::{
    consent::Consent,
    holders,
    kubeconfig::KubeconfigArgs,
    stdout::{note, print},
};
use crate::{
    install::{ACCOUNT_LABEL, Installed, POLL_INTERVAL, controllers, delete},
    rbac::{RbacObject, Survey},
};

/// Of the objects that one finalizer holds.
const MAX_NAMED: usize = 20;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pintle uninstall greeter")]
pub struct Args {
    /// The Controller
    name: String,

    #[command(flatten)]
    consent: Consent,

    #[command(flatten)]
    kubeconfig: KubeconfigArgs,
}

pub async fn run(Args { name, consent, kubeconfig }: Args) -> anyhow::Result<()> {
    validate_name(&name)?;
    let cluster = Cluster::start("", kubeconfig.load().await?, Timers::default()).await?;
    let (client, installed) = (cluster.client(), Installed::find(cluster.client(), &name).await?);
    for crd in installed.iter().flat_map(|it| &it.spec.conversion) {
        if let Some(need) = webhook::converter_need(client, crd, &name).await? {
            bail!("nothing was removed: {need}");
        }
    }
    let mut rights = Survey::take(client, &[&name]).await.context("could not ask the cluster")?.roles_and_bindings;
    rights.extend(own_accounts(client, &name).await?);
    ensure!(installed.is_some() || !rights.is_empty(), "there is no Controller {name}, and nothing left of one");

    let doomed = installed.iter().map(|_| format!("Controller {name}")).chain(rights.iter().map(RbacObject::to_string));
    print(&format!("This deletes:\n{}", doomed.map(|it| format!("  {it}\n")).collect::<String>()))?;
    consent.ask()?;
    if let Some(installed) = &installed {
        delete(client, &controllers(), "", &name).await?;
        name_held_objects(&cluster, &name, installed).await?;
    }
    // The host needs its rights for as long as it takes the converters off their CRDs.
    let (deadline, may_have_hooks) =
        (Instant::now() + consent.timeout, installed.is_none_or(|it| !it.spec.admission.is_empty()));
    while Installed::find(client, &name).await?.is_some() || (may_have_hooks && has_hooks(client, &name).await?) {
        let advice = "start one, or see `pintle unregister`, and run this again";
        ensure!(Instant::now() < deadline, "no host has taken the webhooks of {name} away; {advice}");
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    for document in &rights {
        delete(client, &document.resource(), document.namespace(), document.name()).await?;
    }
    print(&format!("{name} is uninstalled. Its CRDs, their objects and its children stay.\n"))
}

/// Those that an install has made for it, and that no other Controller has taken up.
async fn own_accounts(client: &Client, name: &str) -> anyhow::Result<Vec<RbacObject>> {
    let marked = Query { labels: LabelSelector::default().and_equals(ACCOUNT_LABEL, name), ..Query::default() };
    let mut accounts = client.list(&resource_of::<ServiceAccount>(), &marked, Projection::METADATA).await?;
    for other in client.list(&controllers(), &Query::default(), Projection::default()).await? {
        let used = ["namespace", "name"].map(|field| other.scalar(&format!("spec.serviceAccount.{field}")));
        accounts.retain(|account| other.name() == name || used != [account.namespace(), account.name()]);
    }
    let account = |it: &Object| pintle_core::manifest::ServiceAccount {
        namespace: it.namespace().into(),
        name: it.name().into(),
    };
    Ok(accounts.iter().map(|it| RbacObject::account(&account(it))).collect())
}

async fn has_hooks(client: &Client, name: &str) -> anyhow::Result<bool> {
    for resource in [resource_of::<MutatingWebhookConfiguration>(), resource_of::<ValidatingWebhookConfiguration>()] {
        for configuration in client.list(&resource, &Query::default(), Projection::default()).await? {
            let configuration: Value = configuration.decode()?;
            let mut hooks = configuration["webhooks"].as_array().into_iter().flatten();
            if hooks.any(|hook| HookRoute::of(&hook["clientConfig"]).is_some_and(|route| route.controller == name)) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// A finalizer is the plugin's if it has declared it, or if its field manager has added it.
async fn name_held_objects(cluster: &Cluster, name: &str, installed: &Installed) -> anyhow::Result<()> {
    let (declared, manager) = (installed.record.as_ref().map_or(&[][..], |it| &it.finalizers), field_manager(name));
    let finalizers_of = |object: &Object| {
        let mut finalizers = object.details().finalizers;
        let whole: Value = if finalizers.is_empty() { Value::Null } else { object.decode().unwrap_or_default() };
        let entries = whole["metadata"]["managedFields"].as_array().into_iter().flatten();
        let own: Vec<_> = entries
            .filter(|it| it["manager"] == manager)
            .map(|it| &it["fieldsV1"]["f:metadata"]["f:finalizers"])
            .collect();
        finalizers.retain(|it| {
            declared.contains(it)
                || own.iter().any(|fields| fields.get(format!("v:{}", Value::from(it.as_str()))).is_some())
        });
        finalizers
    };
    let was_writable = |resource: &Resource| {
        let accesses = installed.spec.grants.0.iter().flat_map(|grant| grant.accesses());
        let covers = |it: &Access<'_>| {
            ["*", &resource.group].contains(&it.group) && ["*", &resource.plural].contains(&it.resource)
        };
        accesses.filter(covers).any(|it| it.cluster.is_empty() && ["*", "create", "update", "patch"].contains(&it.verb))
    };
    let (objects, failures) =
        holders::search(cluster, "", was_writable, |object| !finalizers_of(object).is_empty()).await?;
    failures.iter().for_each(|failure| note(failure));
    if !installed.spec.clusters.is_empty() {
        note("its other clusters were not searched for finalizers");
    }

    let mut held = BTreeMap::<_, Vec<_>>::new();
    for object in &objects {
        finalizers_of(object).into_iter().for_each(|it| held.entry(it).or_default().push(holders::name_of(object)));
    }
    for (finalizer, names) in held {
        let mut text = format!("The finalizer {finalizer} still holds these, until `pintle release {finalizer}`:\n");
        text.extend(names.iter().take(MAX_NAMED).map(|name| format!("  {name}\n")));
        text.extend((names.len() > MAX_NAMED).then(|| format!("  and {} more\n", names.len() - MAX_NAMED)));
        print(&text)?;
    }
    Ok(())
}
