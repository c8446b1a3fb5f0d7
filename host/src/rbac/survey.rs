//! What only the cluster can tell. It is read, and never written.

use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding};
use pintle_core::{Projection, Query, manifest::ServiceAccount};
use pintle_kube::{Client, resource_of};
use smol_str::SmolStr;

use super::documents::{AGGREGATE_LABEL, RbacObject, role_names};

#[derive(Default)]
pub struct Survey {
    /// The served API groups. None if the cluster was not asked.
    pub groups: Option<Vec<SmolStr>>,
    /// The accounts that get the rules of a ClusterRole with [`AGGREGATE_LABEL`].
    pub hosts: Vec<ServiceAccount>,
    /// Those of the controllers that were asked for, in every namespace.
    pub roles_and_bindings: Vec<RbacObject>,
}

impl Survey {
    /// With no `controllers` it asks only for the groups, which anybody may.
    pub async fn take(client: &Client, controllers: &[&str]) -> anyhow::Result<Self> {
        let mut survey = Self { groups: Some(client.served_groups().await?), ..Self::default() };
        if !controllers.is_empty() {
            survey.hosts = hosts(client).await?;
        }
        let kinds = [
            resource_of::<ClusterRole>(),
            resource_of::<ClusterRoleBinding>(),
            resource_of::<Role>(),
            resource_of::<RoleBinding>(),
        ];
        for name in &Vec::from_iter(controllers.iter().flat_map(|name| role_names(name))) {
            for resource in &kinds {
                for object in client.list(resource, &Query::one("", name), Projection::default()).await? {
                    survey.roles_and_bindings.push(RbacObject::new(
                        &resource.kind,
                        object.namespace(),
                        name,
                        object.decode()?,
                    ));
                }
            }
        }
        Ok(survey)
    }

    /// The usual one is that of the install guide, and of the plain manifests.
    pub fn hosts_or_usual(&self) -> Vec<ServiceAccount> {
        match self.hosts.is_empty() {
            true => vec![ServiceAccount { namespace: "pintle-system".into(), name: "pintle".into() }],
            false => self.hosts.clone(),
        }
    }
}

async fn hosts(client: &Client) -> anyhow::Result<Vec<ServiceAccount>> {
    let all = async |resource| client.list(&resource, &Query::default(), Projection::default()).await;
    let mut aggregating = Vec::new();
    for role in all(resource_of::<ClusterRole>()).await? {
        let rule = role.decode::<ClusterRole>()?.aggregation_rule.unwrap_or_default();
        let mut labels = rule.cluster_role_selectors.into_iter().flatten().filter_map(|selector| selector.match_labels);
        aggregating.extend(labels.any(|labels| labels.contains_key(AGGREGATE_LABEL)).then(|| role.name().to_owned()));
    }
    let mut hosts = Vec::new();
    for binding in all(resource_of::<ClusterRoleBinding>()).await? {
        let ClusterRoleBinding { role_ref, subjects, .. } = binding.decode()?;
        let subjects = subjects
            .into_iter()
            .flatten()
            .filter(|it| it.kind == "ServiceAccount" && aggregating.contains(&role_ref.name));
        hosts.extend(subjects.map(|it| ServiceAccount { namespace: it.namespace.unwrap_or_default(), name: it.name }));
    }
    Ok(hosts)
}
