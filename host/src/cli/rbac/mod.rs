//! `pintle rbac`: the least RBAC with which a manifest works.

mod documents;
mod needs;
mod survey;

use std::path::PathBuf;

use anyhow::{Context, ensure};
use pintle_core::{
    Grant,
    manifest::{Manifest, ServiceAccount},
};
use pintle_manager::source;

use self::{
    documents::{Document, Holder},
    needs::Needs,
    survey::Survey,
};
use super::{kubeconfig::KubeconfigArgs, printable, stdout::print};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pintle rbac controller.yaml | kubectl apply -f -
  pintle rbac controller.yaml --offline --service-account pintle-system:pintle")]
pub struct Args {
    /// Files with Controller or NamespacedController manifests
    #[arg(required = true, value_name = "MANIFEST")]
    manifests: Vec<PathBuf>,

    /// The host's own account [default: that of each installation whose chart aggregates roles, or else
    /// pintle-system:pintle]
    #[arg(long, value_name = "NAMESPACE:NAME", value_parser = parse_account)]
    service_account: Option<ServiceAccount>,

    /// Print the rules for this entry of spec.clusters, to be applied there [default: the host's own cluster]
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,

    /// Keep "*" in apiGroups, so that it covers groups that are added later, and pintle.dev too [default: name the groups]
    #[arg(long)]
    all_groups: bool,

    /// Do not ask the cluster for its API groups, the host's account, or roles that are no longer needed
    #[arg(long, conflicts_with_all = ["kubeconfig", "context"])]
    offline: bool,

    #[command(flatten)]
    kubeconfig: KubeconfigArgs,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (cluster, mut manifests) = (args.cluster.as_deref().unwrap_or_default(), Vec::new());
    for path in &args.manifests {
        let in_file = source::read_manifests(path)?;
        ensure!(!in_file.is_empty(), "{} holds no Controller", path.display());
        manifests.extend(in_file);
    }
    for Manifest { id, spec, .. } in &manifests {
        let is_known = cluster.is_empty() || spec.clusters.contains_key(cluster);
        ensure!(is_known, "the controller {id} has no cluster {cluster:?} in spec.clusters");
    }

    let survey = args.survey(&manifests).await?;
    let mut documents = Vec::new();
    for manifest in &manifests {
        args.documents_for(manifest, &survey).into_iter().for_each(|it| it.add_to(&mut documents));
    }
    let is_aggregated = cluster.is_empty() && !survey.hosts.is_empty();
    for existing in survey.roles_and_bindings {
        // A role that is printed with no binding, and that nothing aggregates, was bound by hand.
        if !is_aggregated && documents.iter().any(|role| existing.binds(role)) {
            continue;
        }
        existing.emptied().add_to(&mut documents);
    }
    for document in documents {
        print(&format!("---\n{}", serde_saphyr::to_string(&document).context("could not write YAML")?))?;
    }
    Ok(())
}

impl Args {
    /// The usual kubeconfig says nothing about another cluster.
    async fn survey(&self, manifests: &[Manifest]) -> anyhow::Result<Survey> {
        if self.offline || (self.cluster.is_some() && !self.kubeconfig.is_given()) {
            return Ok(Survey::default());
        }
        let of_controllers = manifests.iter().filter(|manifest| !manifest.id.is_tenant());
        let names: Vec<_> = of_controllers.flat_map(|manifest| role_names(&manifest.id.name)).collect();
        match Survey::take(&self.kubeconfig, &names).await {
            Err(error) if !self.kubeconfig.is_given() => {
                note(&format!("roles that are no longer needed stay, since the cluster could not be asked: {error:#}"));
                Ok(Survey::default())
            }
            taken => taken.context("could not ask the cluster"),
        }
    }

    fn documents_for(&self, Manifest { id, spec, .. }: &Manifest, survey: &Survey) -> Vec<Document> {
        let cluster = self.cluster.as_deref().unwrap_or_default();
        let mut needs = Needs::of(&id.name, spec, cluster);
        if let Some(Grant { cluster: other, .. }) =
            spec.grants.0.iter().find(|it| cluster.is_empty() && !it.cluster.is_empty())
        {
            note(&format!("{id}: the grants for the cluster {other} are left out; --cluster {other} prints them"));
        }
        if !self.all_groups && needs.name_groups(survey.groups.as_deref()) {
            let groups =
                if survey.groups.is_some() { "the groups that are served now" } else { "Kubernetes' own groups" };
            note(&format!(
                "{id}: \"*\" stands for {groups}, since RBAC cannot leave pintle.dev out; --all-groups keeps it"
            ));
        }

        let [of_plugin, of_host] = role_names(&id.name);
        let given = self.service_account.as_slice();
        let hosts = if given.is_empty() && cluster.is_empty() { &survey.hosts_or_usual() } else { given };
        let host = Holder { accounts: hosts, is_aggregated: given.is_empty() && cluster.is_empty() };
        let is_bound = needs.account.is_some() || needs.plugin.iter().any(|rule| !rule.namespaces.is_empty());
        if host.is_aggregated && is_bound && survey.hosts.is_empty() && !id.is_tenant() {
            note(&format!("{id}: the host's account is taken to be {}; --service-account names another", hosts[0]));
        }
        let Some(account) = &needs.account else { return host.documents(&of_plugin, &needs.plugin) };
        let plugin = Holder { accounts: std::slice::from_ref(account), is_aggregated: false };
        let mut documents = vec![Document::account(account)];
        match id.is_tenant() {
            // The chart has given the host all that it needs.
            true => documents.extend(plugin.in_namespace(
                &format!("pintle-tenant-{}", id.name),
                &id.namespace,
                &needs.plugin,
            )),
            false => documents
                .extend([plugin.documents(&of_plugin, &needs.plugin), host.documents(&of_host, &needs.host)].concat()),
        }
        documents
    }
}

/// Of the roles for what the plugin does, and for what the host does on an account's behalf.
fn role_names(controller: &str) -> [String; 2] {
    ["plugin", "host"].map(|holder| format!("pintle-{holder}-{controller}"))
}

fn note(text: &str) {
    crate::stderr::write(&(printable::line(&format!("note: {text}")) + "\n"));
}

fn parse_account(text: &str) -> Result<ServiceAccount, &'static str> {
    match text.split(':').collect::<Vec<_>>()[..] {
        [namespace, name] if !namespace.is_empty() && !name.is_empty() => {
            Ok(ServiceAccount { namespace: namespace.into(), name: name.into() })
        }
        _ => Err("it must be NAMESPACE:NAME"),
    }
}
