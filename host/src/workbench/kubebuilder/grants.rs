//! The grants that stand for the RBAC of the operator's account.

use k8s_openapi::{
    api::rbac::v1::{PolicyRule, RoleRef, Subject},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use pintle_core::{Access, Grant, Grants};
use serde::{Deserialize, de::IgnoredAny};
use smol_str::SmolStr;

use super::{notes::Remarks, program::ManagerProgram, rendered::Rendered};

/// They let it check who reads its metrics, which the host now serves.
const METRICS_ROLES: [&str; 2] = ["metrics-auth-role", "proxy-role"];

/// A Role or a ClusterRole.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Role {
    metadata: ObjectMeta,
    rules: Option<Vec<PolicyRule>>,
    aggregation_rule: Option<IgnoredAny>,
}

/// A RoleBinding or a ClusterRoleBinding.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Binding {
    metadata: ObjectMeta,
    role_ref: RoleRef,
    #[serde(default)]
    subjects: Vec<Subject>,
}

pub fn of(rendered: &Rendered, program: &ManagerProgram, notes: &mut Remarks) -> anyhow::Result<Grants> {
    let mut grants = Grants::default();
    let (cluster_roles, roles) = (rendered.all::<Role>("ClusterRole")?, rendered.all::<Role>("Role")?);
    for kind in ["ClusterRoleBinding", "RoleBinding"] {
        for binding in rendered.all::<Binding>(kind)? {
            let (name, namespace) =
                (&binding.role_ref.name, binding.metadata.namespace.filter(|_| kind == "RoleBinding"));
            let is_account = |it: &Subject| {
                it.kind == "ServiceAccount"
                    && it.name == program.account
                    && it.namespace.as_ref().or(namespace.as_ref()) == Some(&program.namespace)
            };
            if !binding.subjects.iter().any(is_account) || METRICS_ROLES.iter().any(|end| name.ends_with(end)) {
                continue;
            }
            let is_named = |role: &&Role| role.metadata.name.as_ref() == Some(name);
            let role = match binding.role_ref.kind.as_str() {
                "Role" => roles.iter().filter(is_named).find(|role| role.metadata.namespace == namespace),
                _ => cluster_roles.iter().find(is_named),
            };
            match role.filter(|role| role.aggregation_rule.is_none()) {
                None => notes.push(format!(
                    "The rules of the role {name} are known only to the cluster. Add them to the grants."
                )),
                Some(role) => {
                    let rules = role.rules.iter().flatten();
                    grants.0.extend(rules.filter_map(|rule| grant_of(rule, namespace.as_deref(), notes)));
                }
            }
        }
    }
    add_core_events(&mut grants);
    Ok(grants)
}

fn grant_of(rule: &PolicyRule, namespace: Option<&str>, notes: &mut Remarks) -> Option<Grant> {
    if let Some(urls) = &rule.non_resource_urls {
        notes
            .push(format!("The rule for {} is left out, since a component asks only for objects.", urls.join(" and ")));
        return None;
    }
    let list = |items: &Option<Vec<String>>| Vec::from_iter(items.iter().flatten().map(SmolStr::new));
    let has = |verb| rule.verbs.iter().any(|it| it == verb);
    // A read from the host's cache needs get. A collection is deleted one object at a time. Neither allows more than before.
    let implied =
        [("get", has("list") && has("watch")), ("list", has("deletecollection")), ("delete", has("deletecollection"))];
    let added = implied.into_iter().filter(|(verb, is_implied)| *is_implied && !has(verb)).map(|(verb, _)| verb);
    Some(Grant {
        api_groups: list(&rule.api_groups),
        resources: list(&rule.resources),
        verbs: rule.verbs.iter().map(String::as_str).chain(added).map(SmolStr::new).collect(),
        resource_names: list(&rule.resource_names),
        namespaces: namespace.into_iter().map(SmolStr::new).collect(),
        ..Grant::default()
    })
}

/// The host records every Event in the core group.
fn add_core_events(grants: &mut Grants) {
    for namespace in Vec::from_iter([SmolStr::default()].iter().chain(grants.namespaces()).cloned()) {
        let access = |group, verb| Access {
            cluster: "",
            verb,
            group,
            resource: "events",
            subresource: "",
            namespace: &namespace,
            name: "",
        };
        if ["", "events.k8s.io"].iter().any(|group| grants.allows(&access(group, "create"))) {
            allow(grants, &["create", "patch"].map(|verb| access("", verb)));
        }
    }
}

/// Adds one grant for those that are missing. They must differ in their verbs and names alone.
pub fn allow(grants: &mut Grants, accesses: &[Access<'_>]) {
    let missing = Vec::from_iter(accesses.iter().filter(|access| !grants.allows(access)));
    if let Some(Access { group, resource, namespace, .. }) = missing.first() {
        grants.0.push(Grant {
            api_groups: vec![SmolStr::new(group)],
            resources: vec![SmolStr::new(resource)],
            verbs: missing.iter().map(|access| access.verb.into()).collect(),
            namespaces: Vec::from_iter(Some(SmolStr::new(namespace)).filter(|it| !it.is_empty())),
            ..Grant::default()
        });
    }
}
