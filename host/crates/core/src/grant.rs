//! What a plugin may touch: RBAC rules, checked by the host.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::Resource;

/// Whoever writes Controller objects can use all of the host's RBAC, so this group must be named.
pub const OWN_GROUP: &str = "pintle.dev";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Grant {
    /// "" is the core group. "*" is every group but pintle.dev.
    #[schemars(length(min = 1))]
    pub api_groups: Vec<SmolStr>,
    /// Plural names such as deployments or deployments/status, or "*".
    #[schemars(length(min = 1), inner(length(min = 1)))]
    pub resources: Vec<SmolStr>,
    /// Such as get, list, watch, create, update, patch and delete, or "*".
    #[schemars(length(min = 1))]
    pub verbs: Vec<SmolStr>,
    /// Only objects of these names. Every name if left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resource_names: Vec<SmolStr>,
    /// Only in these namespaces. Everywhere if left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<SmolStr>,
    /// One of spec.clusters. The host's own cluster if left out.
    #[serde(default, skip_serializing_if = "SmolStr::is_empty")]
    pub cluster: SmolStr,
}

impl Grant {
    fn allows(&self, access: &Access<'_>) -> bool {
        let lists = |list: &[SmolStr], item: &str| list.iter().any(|listed| listed == item);
        let is_resource = |listed: &SmolStr| match listed.split_once('/') {
            Some((resource, subresource)) => {
                (resource == "*" || resource == access.resource) && subresource == access.subresource
            }
            None => listed == "*" || (listed == access.resource && access.subresource.is_empty()),
        };
        self.cluster == access.cluster
            && (lists(&self.verbs, access.verb) || lists(&self.verbs, "*"))
            && (lists(&self.api_groups, access.group) || (lists(&self.api_groups, "*") && access.group != OWN_GROUP))
            && self.resources.iter().any(is_resource)
            && (self.namespaces.is_empty()
                || (!access.namespace.is_empty() && lists(&self.namespaces, access.namespace)))
            && (self.resource_names.is_empty() || (!access.name.is_empty() && lists(&self.resource_names, access.name)))
    }

    /// How many [`Self::accesses`] there are.
    pub fn access_count(&self) -> usize {
        let lists = [&self.api_groups, &self.resources, &self.verbs, &self.namespaces, &self.resource_names];
        lists.iter().fold(1, |count, list| count.saturating_mul(list.len().max(1)))
    }

    /// Each single thing that the rule allows, with wildcards left as they are.
    pub fn accesses(&self) -> Vec<Access<'_>> {
        fn or_all(list: &[SmolStr]) -> impl Iterator<Item = &str> {
            list.iter().map(SmolStr::as_str).chain(list.is_empty().then_some(""))
        }
        let mut accesses = Vec::new();
        for group in &self.api_groups {
            for path in &self.resources {
                let (resource, subresource) = path.split_once('/').unwrap_or((path, ""));
                for verb in &self.verbs {
                    for namespace in or_all(&self.namespaces) {
                        let cluster = &self.cluster;
                        let access = |name| Access { cluster, verb, group, resource, subresource, namespace, name };
                        accesses.extend(or_all(&self.resource_names).map(access));
                    }
                }
            }
        }
        accesses
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Grants(pub Vec<Grant>);

impl Grants {
    pub fn allows(&self, access: &Access<'_>) -> bool {
        self.0.iter().any(|grant| grant.allows(access))
    }

    /// Every namespace that some rule names.
    pub fn namespaces(&self) -> impl Iterator<Item = &SmolStr> {
        self.0.iter().flat_map(|grant| &grant.namespaces)
    }
}

/// One thing that a plugin wants to do. An empty namespace or name means all of them.
#[derive(Clone, Copy, Debug)]
pub struct Access<'a> {
    pub cluster: &'a str,
    pub verb: &'a str,
    pub group: &'a str,
    pub resource: &'a str,
    pub subresource: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
}

impl<'a> Access<'a> {
    pub fn to(cluster: &'a str, verb: &'a str, resource: &'a Resource, namespace: &'a str, name: &'a str) -> Self {
        Self { cluster, verb, group: &resource.group, resource: &resource.plural, subresource: "", namespace, name }
    }
}

/// The rule that would allow it, ready to paste into a manifest.
impl fmt::Display for Access<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cluster, verb, group, resource, subresource, namespace, .. } = self;
        let slash = if subresource.is_empty() { "" } else { "/" };
        let resource = format!("{resource}{slash}{subresource}");
        write!(f, "{{apiGroups: [{group:?}], resources: [{resource:?}], verbs: [{verb:?}]")?;
        if !namespace.is_empty() {
            write!(f, ", namespaces: [{namespace:?}]")?;
        }
        if !cluster.is_empty() {
            write!(f, ", cluster: {cluster:?}")?;
        }
        f.write_str("}")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const GET_POD: Access =
        Access { cluster: "", verb: "get", group: "", resource: "pods", subresource: "", namespace: "a", name: "web" };

    fn grants(rule: serde_json::Value) -> Grants {
        serde_json::from_value(json!([rule])).unwrap()
    }

    #[test]
    fn a_rule_covers_only_what_it_names() {
        let grants = grants(
            json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["get"], "namespaces": ["a"], "resourceNames": ["web"]}),
        );
        assert!(grants.allows(&GET_POD));
        for wider in [
            Access { cluster: "hub", ..GET_POD },
            Access { verb: "list", ..GET_POD },
            Access { group: "apps", ..GET_POD },
            Access { subresource: "exec", ..GET_POD },
            Access { namespace: "b", ..GET_POD },
            Access { namespace: "", ..GET_POD },
            Access { name: "", ..GET_POD },
        ] {
            assert!(!grants.allows(&wider), "{wider:?}");
        }
    }

    #[test]
    fn a_wildcard_covers_everything_but_our_own_group() {
        let grants = grants(json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}));
        assert!(grants.allows(&Access { subresource: "status", ..GET_POD }));
        assert!(!grants.allows(&Access { group: "pintle.dev", ..GET_POD }));
    }

    #[test]
    fn a_subresource_rule_leaves_out_the_object_itself() {
        let grants = grants(json!({"apiGroups": [""], "resources": ["*/status"], "verbs": ["get"]}));
        assert!(grants.allows(&Access { subresource: "status", ..GET_POD }));
        assert!(!grants.allows(&GET_POD));
    }

    #[test]
    fn the_rule_named_in_a_denial_would_allow_it() {
        let access = Access { cluster: "hub", subresource: "status", ..GET_POD };
        let rule: Grant = serde_saphyr::from_str(&access.to_string()).unwrap();
        assert!(rule.allows(&access));
    }
}
