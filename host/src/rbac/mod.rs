//! The least RBAC with which a manifest works.

mod documents;
mod needs;
mod survey;

use pintle_core::{
    ControllerId, Grant,
    manifest::{ServiceAccount, Spec},
};
use serde::{Deserialize, Serialize};

pub use self::{documents::RbacObject, survey::Survey};
use self::{
    documents::{Holder, role_names},
    needs::Needs,
};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default, rename_all = "camelCase")]
#[command(about = None, long_about = None)]
pub struct Options {
    /// The host's own account [default: that of each installation whose chart aggregates roles, or else
    /// pintle-system:pintle]
    #[arg(long, value_name = "NAMESPACE:NAME", value_parser = parse_account)]
    pub service_account: Option<ServiceAccount>,

    /// Keep "*" in apiGroups, so that it covers groups that are added later, and pintle.dev too [default: name the groups]
    #[arg(long)]
    all_groups: bool,
}

impl Options {
    /// With what an earlier install was given, where these say nothing.
    pub fn or(&self, earlier: &Self) -> Self {
        let service_account = self.service_account.clone().or_else(|| earlier.service_account.clone());
        Self { service_account, all_groups: self.all_groups || earlier.all_groups }
    }
}

#[derive(Default)]
pub struct Rbac {
    /// In an order in which they can be applied.
    pub wanted: Vec<RbacObject>,
    /// Those in the cluster that are needed no more.
    pub obsolete: Vec<RbacObject>,
    /// What the user should know.
    pub notes: Vec<String>,
    existing: Vec<RbacObject>,
}

impl Rbac {
    /// `cluster` is an entry of `spec.clusters`, or empty for the host's own.
    pub fn of(controllers: &[(&ControllerId, &Spec)], cluster: &str, options: &Options, survey: Survey) -> Self {
        let mut rbac = Self::default();
        for (id, spec) in controllers {
            let documents = rbac.documents_for(id, spec, cluster, options, &survey);
            documents.into_iter().for_each(|document| document.add_to(&mut rbac.wanted));
        }
        let is_aggregated = cluster.is_empty() && !survey.hosts.is_empty();
        rbac.existing = survey.roles_and_bindings;
        // A role that is wanted with no binding, and that nothing aggregates, was bound by hand.
        let is_needed = |it: &&RbacObject| {
            rbac.wanted.iter().any(|wanted| wanted.is_namesake(it) || (!is_aggregated && it.binds(wanted)))
        };
        rbac.obsolete = rbac.existing.iter().filter(|it| !is_needed(it)).cloned().collect();
        rbac
    }

    /// A wanted role or binding, with the rules or subjects that it has now too.
    pub fn widened(&self, wanted: &RbacObject) -> RbacObject {
        self.existing.iter().filter(|it| it.is_namesake(wanted)).fold(wanted.clone(), RbacObject::joined_with)
    }

    fn documents_for(
        &mut self,
        id: &ControllerId,
        spec: &Spec,
        cluster: &str,
        options: &Options,
        survey: &Survey,
    ) -> Vec<RbacObject> {
        let mut needs = Needs::of(&id.name, spec, cluster);
        if let Some(Grant { cluster: other, .. }) =
            spec.grants.0.iter().find(|it| cluster.is_empty() && !it.cluster.is_empty())
        {
            self.notes.push(format!(
                "{id}: the grants for the cluster {other} are left out; `pintle rbac --cluster {other}` prints them"
            ));
        }
        if !options.all_groups && needs.name_groups(survey.groups.as_deref()) {
            let groups =
                if survey.groups.is_some() { "the groups that are served now" } else { "Kubernetes' own groups" };
            self.notes.push(format!(
                "{id}: \"*\" stands for {groups}, since RBAC cannot leave pintle.dev out; --all-groups keeps it"
            ));
        }

        let [of_plugin, of_host] = role_names(&id.name);
        let given = options.service_account.as_slice();
        let hosts = if given.is_empty() && cluster.is_empty() { &survey.hosts_or_usual() } else { given };
        let host = Holder { accounts: hosts, is_aggregated: given.is_empty() && cluster.is_empty() };
        let is_bound = needs.account.is_some() || needs.plugin.iter().any(|rule| !rule.namespaces.is_empty());
        if host.is_aggregated && is_bound && survey.hosts.is_empty() && !id.is_tenant() {
            self.notes
                .push(format!("{id}: the host's account is taken to be {}; --service-account names another", hosts[0]));
        }
        let Some(account) = &needs.account else { return host.documents(&of_plugin, &needs.plugin) };
        let plugin = Holder { accounts: std::slice::from_ref(account), is_aggregated: false };
        let mut documents = vec![RbacObject::account(account)];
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

fn parse_account(text: &str) -> Result<ServiceAccount, &'static str> {
    match text.split(':').collect::<Vec<_>>()[..] {
        [namespace, name] if !namespace.is_empty() && !name.is_empty() => {
            Ok(ServiceAccount { namespace: namespace.into(), name: name.into() })
        }
        _ => Err("it must be NAMESPACE:NAME"),
    }
}
